"""A logger's folder as a node, from enrolment to an alarm, with `--once` alone."""

import sys

from tests.commands import SPANWATCH, spanwatch
from tests.logger import START, as_scored, dated, enrolled, on_hub, put, scored, table
from tests.models import CHANNELS, small_bundle
from tests.services import Process, wait_for

# The hub's extra has no TensorFlow. Shorter waits keep the test quick; the hub's orders still get theirs.
_PROGRAM = """
import os, sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
from spanwatch_host.following import arrivals, journal, turns
arrivals.SETTLE_S = turns.CALM_S = 0
{}
from spanwatch_host.cli import main
main()
"""
_DIE_AFTER_THE_COMMIT = """
hand_over = journal.JournalledUplink._hand_over
def die(self, entries):
    if any(each.kind == "reports" for each in entries):
        os._exit(9)
    hand_over(self, entries)
journal.JournalledUplink._hand_over = die
"""


def test_a_folder_is_recorded_flashed_and_judged_by_cron(rig, span):
    rig.start_hub(embedded=True)
    config = enrolled(rig, "pier")
    folder = rig.folder / "logger"

    def once(fault=""):
        program = (sys.executable, "-c", _PROGRAM.format(fault))
        return rig.own(Process(*program, "follow", folder, "--config", config, "--once"))

    put(folder / dated(START), table(span.healthy[:18_000], CHANNELS))
    spanwatch("record", "--node", "pier", "--minutes", 2, "--site", rig.site.folder)
    assert once().wait() == 0
    assert rig.node("pier")["status"]["file_interval_s"] == 180
    [capture] = rig.api.get("/api/nodes/pier/captures")
    assert (capture["cause"], capture["time"]) == ("record", START)
    assert capture["seconds"] >= 120

    damaged = put(folder / dated(START + 180), table(span.damaged, CHANNELS))
    words = ("flash", span.model, "--node", "pier", "--site", rig.site.folder)
    flashing = rig.own(Process(SPANWATCH, *words))
    wait_for(lambda: rig.api.get("/api/nodes/pier/flashes"))
    assert once(_DIE_AFTER_THE_COMMIT).wait() == 9
    assert once().wait() == 0
    assert flashing.wait() == 0, flashing.log
    assert on_hub(rig, "pier")[3:] == as_scored(scored(small_bundle(), damaged))
    assert len(rig.events("pier", "damage")) == 1


def test_a_run_that_names_no_model_uses_the_one_given_before(rig, span):
    rig.start_hub(embedded=True)
    config = enrolled(rig, "pier")
    folder = rig.folder / "logger"
    folder.mkdir()
    program = (
        sys.executable,
        "-c",
        _PROGRAM.format("import spanwatch_host.following.source as s; s.LISTEN_S = 0"),
    )
    words = ("follow", folder, "--config", config, "--once")
    assert rig.own(Process(*program, *words, "--model", span.model)).wait() == 0
    damaged = put(folder / dated(START), table(span.damaged, CHANNELS))
    assert rig.own(Process(*program, *words)).wait() == 0
    assert on_hub(rig, "pier") == as_scored(scored(small_bundle(), damaged))
