"""Every report reaches the store exactly once, whatever is killed."""

import csv
import json
import random
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest

from tests.commands import spanwatch
from tests.rig import a_batch, a_report, a_run, an_entry, noise_file
from tests.services import wait_for


@pytest.fixture(scope="module")
def scored(span, tmp_path_factory):
    """A recording that goes from healthy to damaged, and what `spanwatch score` makes of it."""
    folder = tmp_path_factory.mktemp("scored")
    np.save(folder / "signal.npy", np.concatenate([span.healthy, span.damaged] * 3))
    flags = ["--rate", span.rate_hz, "--unit", "m/s2"]
    spanwatch("score", span.model, folder / "signal.npy", "--out", folder / "scores.csv", *flags)
    with (folder / "scores.csv").open() as file:
        return folder / "signal.npy", list(csv.DictReader(file))


def assert_same(stored, expected):
    assert {"healthy", "alarm"} <= {row["state"] for row in expected}
    assert [(float(row["end_s"]), row["state"]) for row in stored] == [
        (float(row["end_s"]), row["state"]) for row in expected
    ]
    scores = [[float(row["score"] or "nan") for row in rows] for rows in (stored, expected)]
    np.testing.assert_allclose(*scores, rtol=1e-3)


def test_stored_reports_equal_score_though_the_broker_and_hub_are_killed_at_random(
    rig, span, scored
):
    recording, expected = scored
    rig.start_broker().start_hub()
    speed, rng = len(expected) * 60 / 14, random.Random(3)
    node = rig.start_node(
        "pier", "--model", span.model, "--replay", recording, "--speed", speed, rate=span.rate_hz
    )
    wait_for(lambda: rig.reports("pier"))
    for victim in [rig.hub, rig.broker, rig.hub, rig.hub, rig.broker, rig.hub]:
        time.sleep(rng.uniform(0.1, 2.0))
        victim.kill()
        time.sleep(rng.uniform(0, 0.3))
        victim.start()
    assert node.wait() == 0
    rig.hub.kill()  # What was acknowledged must already be on disk.
    rig.hub.start().wait_until_listening(rig.port)
    assert_same(rig.reports("pier"), expected)
    [alert] = rig.api.get("/api/alerts")
    entered = sum(now["state"] == "alarm" != before["state"] for before, now in pairwise(expected))
    assert (alert["kind"], alert["times_raised"]) == ("damage", entered)


def test_stored_reports_equal_score_after_an_outage_that_overflows_the_brokers_queue(
    rig, span, scored
):
    recording, expected = scored
    rig.start_broker("max_queued_messages 5").start_hub()
    rig.hub.child.send_signal(signal.SIGSTOP)
    neighbour, batch = (
        rig.connect(),
        a_batch(a_run(), [an_entry(seq, a_report()) for seq in range(400)]),
    )

    def overflows():
        neighbour.publish("spanwatch/default/neighbour/reports", batch)
        return "messages are being dropped" in rig.broker.log

    wait_for(overflows, every_s=0.005)
    node = rig.start_node(
        "pier", "--model", span.model, "--replay", recording, "--speed", 0, rate=span.rate_hz
    )
    wait_for(lambda: "replay has ended" in node.log)
    time.sleep(1)
    assert node.alive
    rig.hub.child.send_signal(signal.SIGCONT)
    assert node.wait() == 0
    assert_same(rig.reports("pier"), expected)


def test_whatever_a_killed_node_had_in_its_outbox_arrives(rig, tmp_path):
    rig.start_broker().start_hub().broker.kill()
    for pause_s in (0.5, 0.93, 0.71):
        node = rig.start_node(
            "pier", "--replay", noise_file(tmp_path / "long.npy", 300), "--speed", 3000
        )
        wait_for(lambda node=node: "state is now" in node.log)
        time.sleep(pause_s)
        node.kill()
    copy = shutil.copytree(
        tmp_path / "pier", tmp_path / "copy"
    )  # Opening the original would recover it.
    with closing(sqlite3.connect(copy / "outbox.db")) as outbox:
        rows = outbox.execute(
            "SELECT run, seq FROM letters WHERE kind = 'reports' ORDER BY id"
        ).fetchall()
    waiting = [(json.loads(run)["id"], str(seq)) for run, seq in rows]
    rig.broker.start()
    assert (
        rig.start_node(
            "pier", "--replay", noise_file(tmp_path / "short.npy", 1), "--speed", 0
        ).wait()
        == 0
    )
    assert len({run for run, _ in waiting}) == 3
    assert [(report["run"], report["seq"]) for report in rig.reports("pier")][:-1] == waiting


def test_a_store_that_cannot_commit_says_try_later(rig, tmp_path):
    rig.start_broker().start_hub()
    listener = rig.connect("spanwatch/default/pier/ack")
    resource.prlimit(rig.hub.child.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    node = rig.start_node("pier", "--replay", noise_file(tmp_path / "a.npy", 5), "--speed", 0)
    ack = json.loads(listener.inbox.get(timeout=30)[1])
    assert ack["later"] and "stored" not in ack and node.alive
    resource.prlimit(rig.hub.child.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert node.wait() == 0 and len(rig.reports("pier")) == 5
