"""`spanwatch load`: a node that starts with its logger's past."""

import shutil
import subprocess
import time

from spanwatch_shared.protocol.topics import Kind
from tests.commands import SPANWATCH
from tests.logger import START, dated, enrolled, put, scored, table
from tests.models import CHANNELS, signal, small_bundle
from tests.rig import Rig, a_report, an_entry


def load(rig, folder, config, *flags):
    command = [SPANWATCH, "load", folder, "--config", config, "--site", rig.site.folder, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_an_archive_is_flashed_and_judged_once_and_its_alarm_is_in_the_past(tmp_path):
    folder = tmp_path / "logger"
    files = {START: signal(12, damage=0.3), time.time() - 1800: signal(20)}
    for start, samples in files.items():
        put(folder / dated(start), table(samples, CHANNELS), is_old=True)
    model = put(tmp_path / "model.swm", small_bundle().encoded)
    expected = [report.state for report in scored(small_bundle(), folder)]
    assert "alarm" in expected

    with Rig(tmp_path) as rig:
        rig.start_broker().start_hub()
        config = enrolled(rig, "pier")
        unready = enrolled(rig, "deck")
        rig.deliver("deck", Kind.REPORTS, [an_entry(1, a_report())])
        assert "--healthy-until" in load(rig, folder, config).stderr
        assert "already reported" in load(rig, folder, unready, "--model", model).stderr

        for _ in range(2):
            done = load(rig, folder, config, "--model", model)
            assert done.returncode == 0, done.stderr
            assert "damage 1" in done.stdout
        shutil.rmtree(config.parent / "state")
        assert "stored twice" in load(rig, folder, config, "--model", model).stderr
        assert [row["state"] for row in rig.reports("pier")] == expected
        assert [each["state"] for each in rig.api.get("/api/nodes/pier/flashes")] == ["done"]
        assert rig.node("pier")["state"] == "healthy"
        assert not rig.alerts("pier")
