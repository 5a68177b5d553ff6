"""Recording, maintenance and a new baseline, with a real node, broker and hub."""

import json
import os
import time
from datetime import UTC, datetime

import numpy as np
import pytest

from spanwatch_host.site.hub_recordings import healthy_recordings
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.errors import InputError
from tests.commands import spanwatch
from tests.models import signal, small_bundle
from tests.rig import Rig
from tests.services import wait_for


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "m.swm").write_bytes(small_bundle().encoded)
    with Rig(tmp_path) as rig:
        yield rig.start_broker().start_hub()


def replay(rig, samples, *flags, speed=0):
    np.save(rig.folder / "signal.npy", samples)
    node = rig.start_node(
        "pier",
        "--replay",
        rig.folder / "signal.npy",
        "--model",
        rig.folder / "m.swm",
        "--speed",
        speed,
        *flags,
    )
    wait_for(lambda: not node.alive, 90)
    assert node.child.returncode == 0, node.log


def command(rig, *words, **more):
    return spanwatch(*words, "--node", "pier", "--site", rig.site.folder, **more)


def open_kinds(rig):
    return sorted(
        alert["kind"] for alert in rig.api.get("/api/alerts") if alert["kind"] != "silent"
    )


def test_a_node_records_on_its_return_and_a_baseline_is_built_from_the_hub(rig):
    replay(rig, signal(1))
    command(rig, "record", "--minutes", 25, "--by", "=Site 1")
    replay(rig, signal(90), speed=600)
    [recording] = healthy_recordings(rig.api, "pier").recordings
    samples = np.concatenate([block.samples for block in recording.blocks()])
    start = int(np.abs(signal(90) - samples[0]).sum(axis=1).argmin())
    np.testing.assert_allclose(samples, signal(90)[start : start + 150_100], atol=1e-5)

    built = json.loads(
        command(rig, "build", "--out", rig.folder / "z.swm", "--channels", "z", "--json").stdout
    )
    assert (built["node"], built["channels"], built["minutes"]) == ("pier", ["z"], 25)

    out = rig.folder / "new.swm"
    command(rig, "baseline", "extend", "--out", out, "--reason", "first winter")
    told = json.loads(command(rig, "baseline", "history", "--json").stdout)
    assert (load_bundle(out).node, load_bundle(out).channels) == ("pier", ("z", "y", "x"))
    assert [(deed["action"], deed["model_id"]) for deed in told["history"]] == [
        ("record", ""),
        ("extend", load_bundle(out).model_id),
    ]
    assert told["signal_minutes"]["record"] == pytest.approx(25, abs=0.1)
    assert rig.node("pier")["status"]["model_id"] == small_bundle().model_id


def test_a_replacement_outlives_a_killed_hub_and_changes_nothing_once_discarded(rig):
    replay(rig, signal(1))
    command(rig, "record", "--minutes", 25)
    since = time.time() - 86400
    replay(rig, signal(40), speed=600)
    before = rig.api.get("/api/nodes/pier/baseline")
    rig.api.post(
        "/api/nodes/pier/build", {"person": "Site 1", "reason": "Repaired", "since": since}
    )
    wait_for(lambda: rig.api.get("/api/jobs")["jobs"][0]["progress"], 60)
    rig.hub.kill()
    rig.start_hub()
    wait_for(lambda: rig.api.get("/api/jobs")["jobs"][0]["finished"], 180)
    assert [(job["state"], job["error"]) for job in rig.api.get("/api/jobs")["jobs"]] == [
        ("done", "")
    ]

    model_id = rig.api.get("/api/nodes/pier/commissioning")["built"]["model_id"]
    rig.api.post("/api/nodes/pier/build/discard", {"person": "Site 1", "model_id": model_id})
    assert [each["action"] for each in rig.api.get("/api/nodes/pier/history")] == [
        "record",
        "replace",
        "discard",
    ]
    assert rig.api.get("/api/nodes/pier/baseline") == before
    assert healthy_recordings(rig.api, "pier").since == 0


def test_a_command_reads_a_time_in_the_zone_of_the_hub_and_not_of_the_workstation(tmp_path):
    with Rig(tmp_path) as rig:
        rig.start_broker().start_hub(env=os.environ | {"TZ": "Asia/Tokyo"})
        words = (
            "baseline",
            "replace",
            "--out",
            tmp_path / "x.swm",
            "--reason",
            "Repaired",
            "--since",
        )
        workstation = os.environ | {"TZ": "America/Toronto"}
        for typed in ("2026-05-01T18:00", "2026-05-01T09:00Z"):
            assert (
                "since 2026-05-01 18:00 JST"
                in command(rig, *words, typed, env=workstation, expect=2).stderr
            )


def test_signal_from_an_alarm_is_left_out_until_a_person_replaces_the_baseline(rig):
    samples = signal(40, damage=0.3).copy()
    samples[20_000, 0] = 9.0
    replay(rig, samples, "--sample-mb-per-day", 30)
    assert open_kinds(rig) == ["damage", "event"]
    captures = {each["cause"]: each for each in rig.api.get("/api/nodes/pier/captures")}
    waveform = rig.api.get(f"/api/nodes/pier/captures/{captures['event']['id']}")
    assert (
        waveform["channels"],
        np.argmax(waveform["samples"][0]),
        captures["alarm"]["seconds"] // 60,
    ) == (
        ["z", "y", "x"],
        1000,
        20,
    )

    with pytest.raises(InputError, match=r"left out: [\d.]+ min in alarm"):
        healthy_recordings(rig.api, "pier")
    assert len(healthy_recordings(rig.api, "pier", replacing_since=0).recordings) == 2
    rig.api.post(
        "/api/nodes/pier/history",
        {"action": "replace", "person": "a", "reason": "repair", "since": 0, "until": time.time()},
    )
    with pytest.raises(
        InputError, match="in alarm"
    ):  # The node runs no new model, so nothing has changed.
        healthy_recordings(rig.api, "pier")
    assert (
        "--reason"
        in command(
            rig,
            "baseline",
            "replace",
            "--out",
            rig.folder / "x.swm",
            "--since",
            "2026-01-01",
            "--reason",
            " ",
            expect=2,
        ).stderr
    )


def test_maintenance_quiets_a_node_and_an_alarm_that_outlasts_it_is_raised(rig):
    replay(rig, signal(1))
    assert (
        "between now and" in command(rig, "maintenance", "--until", "2001-01-01", expect=2).stderr
    )
    command(
        rig,
        "maintenance",
        "--until",
        datetime.fromtimestamp(time.time() + 3600, UTC).isoformat(),
        "--reason",
        "resurfacing",
    )
    replay(rig, signal(10, damage=0.3))
    assert (open_kinds(rig), len(rig.events("pier", "damage"))) == ([], 1)
    command(rig, "maintenance", "--until", "now")
    wait_for(lambda: open_kinds(rig) == ["damage"])
