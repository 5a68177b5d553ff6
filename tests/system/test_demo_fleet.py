import shutil

import psutil

from spanwatch_host.demo import DAMAGED_NODE, show_fleet


def test_the_demo_ends_with_one_damage_alert_and_leaves_nothing_running(span, tmp_path, capfd):
    shutil.copy(span.model, tmp_path / "bridge.swm")
    before = set(psutil.Process().children())
    show_fleet(tmp_path, print)
    _header, alert = capfd.readouterr().out.rpartition("$ spanwatch alerts")[2].partition("\n\n")[0].splitlines()[1:]
    report = (tmp_path / "structure.html").read_text()
    assert "needs an inspection" in report and "Forecast: deck" in report
    assert alert.split()[1:4] == [DAMAGED_NODE, "alarm", "damage"]
    assert set(psutil.Process().children()) <= before
