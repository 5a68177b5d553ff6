"""A node goes on monitoring through faults of its own, and says what happened."""

import json
import resource
import shlex
import subprocess
import sys
import time
from datetime import datetime

import numpy as np
import pytest

from spanwatch_host.recordings import from_array
from spanwatch_host.recordings.writing import write_replay
from tests.commands import SPANWATCH_NODE
from tests.rig import noise_file
from tests.services import free_port, wait_for

WRONG_CLOCK = """
import pathlib, time
from spanwatch_edge import clock
true_time, setting = time.time, pathlib.Path({path!r})
time.time = lambda: true_time() + float(setting.read_text())
clock.is_synchronised = lambda: float(setting.read_text()) == 0
"""


def set_clock(path, error_s):
    path.with_suffix(".new").write_text(str(error_s))
    path.with_suffix(".new").replace(path)
    return WRONG_CLOCK.format(path=str(path))


def minutes(reports):
    return [round(float(report["end_s"]) / 60) for report in reports]


@pytest.mark.parametrize("at_start", [True, False])
def test_a_full_disk_loses_nothing(site, tmp_path, at_start):
    name = f"full-{at_start}"
    no_room = (
        0,
        resource.RLIM_INFINITY,
    )  # Writes then fail as they do on a full disk, and it needs no mount.
    prelude = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, {no_room})" if at_start else ""
    )
    node = site.start_node(
        name, "--replay", noise_file(tmp_path / "a.npy", 30), "--speed", 900, prelude=prelude
    )
    if not at_start:
        wait_for(lambda: site.reports(name))
        resource.prlimit(node.child.pid, resource.RLIMIT_FSIZE, no_room)
    assert node.wait() == 0
    assert minutes(site.reports(name)) == list(range(1, 31))
    assert any(
        "outbox cannot be written" in event["message"] for event in site.events(name, "disk")
    )


def test_what_waited_in_memory_is_saved_once_the_disk_has_room(site, tmp_path):
    prelude = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, {resource.RLIM_INFINITY}))"
    )
    flags = ["--replay", noise_file(tmp_path / "a.npy", 5), "--speed", 0]
    node = site.start_node(
        "freed", *flags, "--broker", f"mqtt://127.0.0.1:{free_port()}", prelude=prelude
    )
    wait_for(lambda: "replay has ended" in node.log and "cannot be written" in node.log)
    resource.prlimit(node.child.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert node.stop() == 0
    assert site.start_node("freed", *flags).wait() == 0
    assert minutes(site.reports("freed")) == [1, 2, 3, 4, 5] * 2


def test_after_its_state_is_corrupted_no_new_report_is_taken_for_a_repeat(site, tmp_path):
    flags = ["--replay", noise_file(tmp_path / "a.npy", 4), "--speed", 0]
    assert site.start_node("corrupt", *flags).wait() == 0
    for name in ("outbox.db", "node.json"):
        (site.folder / "corrupt" / name).write_bytes(b"\x00junk" * 3000)
    assert site.start_node("corrupt", *flags).wait() == 0
    assert minutes(site.reports("corrupt")) == [1, 2, 3, 4] * 2
    assert "outbox was corrupt" in site.events("corrupt", "outbox")[0]["message"]
    assert "node.json was corrupt" in site.events("corrupt", "disk")[0]["message"]


def test_a_boot_in_the_past_and_a_jump_are_reported_and_retimed(site, tmp_path):
    started, setting = time.time(), tmp_path / "clock"
    flags = ["--replay", noise_file(tmp_path / "a.npy", 600), "--speed", 600]
    # The first run's clock is right but unsynchronised, so that the hub cannot date this boot yet.
    node = site.start_node("clock", *flags, prelude=set_clock(setting, 0.001))
    wait_for(lambda: site.reports("clock"))
    node.stop()
    node = site.start_node("clock", *flags, prelude=set_clock(setting, -1e9))
    wait_for(lambda: len({report["run"] for report in site.reports("clock")}) == 2)
    for error_s, news in ((-2e8, "jumped by +800000000 s"), (0, "was set by +200000000 s")):
        set_clock(setting, error_s)
        wait_for(
            lambda news=news: any(
                news in event["message"] for event in site.events("clock", "clock")
            )
        )
    wait_for(lambda: site.reports("clock")[-1]["clock"] == "synced")
    reports = site.reports("clock")
    times = [datetime.fromisoformat(report["time"]).timestamp() for report in reports]
    assert (
        started < min(times) and max(times) < time.time() + 1 and reports[0]["clock"] == "retimed"
    )
    second_run = [report for report in reports if report["run"] == reports[-1]["run"]]
    assert minutes(second_run) == list(range(1, len(second_run) + 1))
    assert "date is in the past" in site.events("clock", "clock")[0]["message"]


def test_lines_are_reported_in_physical_units_and_a_stall_is_a_sensor_fault(site):
    flags = ["--stdin", "--channels", "x,y", "--unit", "g", "--stall-s", 1]
    node = site.start_node("lines", *flags, stdin=subprocess.PIPE)
    minute = b"".join(
        b"%g,%g\n" % (0.001 * (-1) ** i, 1 + (i * 7919 % 101) / 1e4) for i in range(6000)
    )
    node.child.stdin.write(minute)
    node.child.stdin.flush()
    wait_for(lambda: site.events("lines", "sensor_fault"))
    assert float(site.reports("lines")[0]["rms_x"]) == pytest.approx(0.00980665, rel=1e-3)
    assert "no usable sample" in site.events("lines", "sensor_fault")[0]["message"]
    assert site.node("lines")["state"] == "sensor_fault"
    node.child.stdin.write(minute)
    node.child.stdin.close()
    wait_for(lambda: len(site.reports("lines")) == 2)
    assert node.alive


def test_two_nodes_cannot_share_a_state_folder(site, tmp_path):
    flags = ["--replay", noise_file(tmp_path / "a.npy", 4)]
    first = site.start_node("twin", *flags)
    wait_for(lambda: "is running" in first.log)
    second = site.start_node("twin", *flags)
    assert second.wait() == 2 and "Another node is running" in second.log


def check(site, *flags):
    words = [SPANWATCH_NODE, "check", "--json", *site.node_flags("checked"), *flags]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=60)
    return done.returncode, {
        each["part"]: (each["verdict"], each["message"]) for each in json.loads(done.stdout)
    }


def test_check_passes_a_sound_node_and_stores_nothing(site, tmp_path):
    code, found = check(site, "--replay", noise_file(tmp_path / "a.npy", 1), "--speed", 0)
    assert code == 0 and [found[part][0] for part in ("config", "sensor", "model", "broker")] == [
        "ok",
        "ok",
        "warn",
        "ok",
    ]
    assert not site.node("checked")


def test_check_says_what_to_fix(site, tmp_path):
    (tmp_path / "m.swm").write_text("not a model")
    flags = ["--command", "no-such-reader", "--channels", "x", "--model", tmp_path / "m.swm"]
    code, found = check(site, *flags, "--broker", f"mqtt://127.0.0.1:{free_port()}")
    assert code == 1 and {found[part][0] for part in ("sensor", "model", "broker")} == {"FAIL"}
    assert (
        "no-such-reader" in found["sensor"][1]
        and "Check that the broker runs" in found["broker"][1]
    )


@pytest.mark.parametrize(("unit", "verdict"), [("g", "ok"), ("m/s2", "warn")])
def test_check_weighs_gravity(site, unit, verdict):
    lines = "import time\nfor n in range(9999): print(n%2/99, n%3/99, 1 + n%5/99, flush=True); time.sleep(.001)"
    command = shlex.join([sys.executable, "-c", lines])
    _, found = check(site, "--command", command, "--channels", "x,y,z", "--unit", unit)
    assert found["sensor"][0] == verdict and ("0.104 g" in found["sensor"][1]) == (
        verdict == "warn"
    )


def test_a_converted_recording_reaches_the_hub_with_its_own_dates(site, tmp_path):
    start = 60 * (time.time() // 60) - 3 * 86400
    noise = np.random.default_rng(0).normal(0, 0.01, (12_000, 3))
    write_replay(
        [from_array(noise, rate_hz=100, unit="g", start=start + s) for s in (0, 7200)],
        tmp_path / "a.npy",
    )
    assert (
        site.start_node(
            "dated", "--replay", tmp_path / "a.npy", "--speed", 0, "--keep-dates"
        ).wait()
        == 0
    )
    times = [
        datetime.fromisoformat(report["time"]).timestamp() - start
        for report in site.reports("dated")
    ]
    assert times == pytest.approx([60, 120, 7260, 7320], abs=1)
