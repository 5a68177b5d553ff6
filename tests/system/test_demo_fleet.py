import os
import subprocess
import sys

import psutil
import pytest

from spanwatch_host.demo.bridge import BRIDGE
from spanwatch_host.demo.fleet import SITE
from spanwatch_host.demo.history.story import LEAST_DAYS
from spanwatch_host.demo.tour import show_fleet
from spanwatch_host.hub.services.forecasts.inventory import Inventory
from spanwatch_host.hub.services.forecasts.jobs import Files
from spanwatch_host.site.folder import Site
from spanwatch_shared.bundle import save_bundle
from tests.commands import spanwatch
from tests.past import bridge_models

NOT_POSIX = """
import os, sys
sys.modules.update(dict.fromkeys(["fcntl", "termios", "resource", "pwd", "grp"]))
for name in ("geteuid", "fork", "nice", "killpg"):
    delattr(os, name)
"""


@pytest.fixture
def without_posix(tmp_path, monkeypatch):
    """Every new process lacks some of what Windows lacks."""
    (tmp_path / "sitecustomize.py").write_text(NOT_POSIX)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))


def test_a_site_is_set_up_without_posix(without_posix, tmp_path):
    assert subprocess.run([sys.executable, "-c", "import fcntl"], capture_output=True).returncode
    spanwatch("site", "init", tmp_path / "site", "--address", "localhost")
    assert Site(tmp_path / "site").certificate.exists()


def test_the_demo_ends_with_one_alert_that_names_the_span_and_leaves_nothing_running(
    without_posix, tmp_path, capfd
):
    for name, bundle in bridge_models().items():
        save_bundle(bundle, tmp_path / "models" / f"{name}.swm")
    before = set(psutil.Process().children())
    show_fleet(tmp_path, print, days=LEAST_DAYS)
    _header, alert = (
        capfd.readouterr()
        .out.rpartition("$ spanwatch alerts")[2]
        .partition("\n\n")[0]
        .splitlines()[1:]
    )
    inventory = Inventory.load(Files(Site(tmp_path / SITE).forecast))
    assert BRIDGE in set(inventory.inspections.newest["id"])
    assert alert.split()[2:4] == ["alarm", "damage"]
    assert "The likely place is in span 2, near span-2 at 32 m." in alert
    assert set(psutil.Process().children()) <= before
