"""`spanwatch load`: a node that starts with its logger's past."""

import shutil
import subprocess
import sys
import time

import pytest

from spanwatch_host.following.archive import load_archive
from spanwatch_host.recordings import ReadOptions
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.topics import Kind
from tests.logger import START, dated, enrolled, put, scored, table
from tests.models import CHANNELS, signal, small_bundle
from tests.rig import a_report, an_entry

_PROGRAM = """
import signal
from spanwatch_host.following import arrivals, source, turns
arrivals.SETTLE_S = turns.CALM_S = source._COMMIT_EVERY_S = 0
{}
from spanwatch_host.cli import main
main()
"""
_STOP_AFTER_ONE_FILE = """
start_work = source.FolderSource._start_work
def stop(self):
    if self._turns.position.end is None:
        return start_work(self)
    if self.uplink.is_settled and not self.uplink.backlog:
        signal.raise_signal(signal.SIGTERM)
source.FolderSource._start_work = stop
"""


def test_an_archive_is_judged_once_through_a_stop_and_its_alarm_is_in_the_past(rig):
    folder = rig.folder / "logger"
    files = {
        START: signal(12, damage=0.3),
        START + 7200: signal(20)[:72_000],
        time.time() - 900: signal(20)[:42_000],
    }
    for start, samples in files.items():
        put(folder / dated(start), table(samples, CHANNELS), is_old=True)
    model = put(rig.folder / "model.swm", small_bundle().encoded)
    expected = [report.state for report in scored(small_bundle(), folder)]
    assert expected[11] == "alarm"

    rig.start_broker().start_hub()
    config = enrolled(rig, "pier")
    unready = enrolled(rig, "deck")
    rig.deliver("deck", Kind.REPORTS, [an_entry(1, a_report())])

    def load(prelude):
        program = [sys.executable, "-c", _PROGRAM.format(prelude)]
        flags = ["--config", config, "--site", rig.site.folder, "--model", model]
        command = [*program, "load", folder, *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)

    stopped = load(_STOP_AFTER_ONE_FILE)
    assert stopped.returncode != 0
    assert "was stopped before its last file" in stopped.stderr
    done = load("source.LISTEN_S = 0")
    assert done.returncode == 0, done.stderr
    assert "damage 1" in done.stdout
    assert [row["state"] for row in rig.reports("pier")] == expected
    assert [each["state"] for each in rig.api.get("/api/nodes/pier/flashes")] == ["done"]
    assert rig.node("pier")["state"] == "healthy"
    assert not rig.node("pier")["status"]["is_behind"]
    assert not rig.alerts("pier")

    shutil.rmtree(config.parent / "state")
    for refused, words in ((unready, "already reported"), (config, "stored twice")):
        with pytest.raises(InputError, match=words):
            load_archive(folder, refused, ReadOptions(), model, site=rig.site, hub=rig.api)
