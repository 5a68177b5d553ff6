"""The units, the Compose file and the scripts under their own tools, and the node as a service sees it."""

import json
import os
import re
import socket

import psutil
import pytest

from tests.arm.emulation import CHECKOUT, run
from tests.commands import SPANWATCH, SPANWATCH_NODE
from tests.rig import noise_file
from tests.services import Process, find_program, free_port, wait_for

DEPLOY = CHECKOUT / "deploy"


@pytest.mark.parametrize("name", ["node", "follow", "hub", "mosquitto"])
def test_systemd_accepts_a_unit_and_finds_it_confined(tmp_path, name):
    analyze, unit = (
        find_program("systemd-analyze", "systemd"),
        tmp_path / f"spanwatch-{name}.service",
    )
    unit.write_text(re.sub(r"(?m)^(Exec\w+=)\S+", r"\1/bin/true", (DEPLOY / unit.name).read_text()))
    assert unit.name not in run(analyze, "verify", "--recursive-errors=no", unit).stderr
    run(analyze, "security", "--offline=true", "--threshold=30", unit)


def forbidden_calls(unit, summary):
    """The system calls in strace's summary that the unit's filter would refuse."""
    analyze = find_program("systemd-analyze", "systemd")

    def calls(name):
        if not name.startswith("@"):
            return {name}
        members = re.findall(r"(?m)^ +([@\w-]+)$", run(analyze, "syscall-filter", name).stdout)
        return set().union(*map(calls, members))

    filters = re.findall(
        r"(?m)^SystemCallFilter=(.*)", (DEPLOY / f"spanwatch-{unit}.service").read_text()
    )
    made = set(re.findall(r"(?m)^\w+", summary.read_text())) - {"syscall", "total"}
    assert "connect" in made
    # NumPy's BLAS asks for its memory's place, and goes on if it is refused.
    return made.difference(*map(calls, " ".join(filters).split()), {"mbind"})


def traced(summary):
    return find_program("strace", "strace"), "-fc", "-U", "name", "-o", summary


def test_the_nodes_unit_allows_every_system_call_that_it_makes(site, span, tmp_path):
    source = ["--model", span.model, "--replay", noise_file(tmp_path / "a.npy", 2), "--speed", 0]
    run(*traced(tmp_path / "calls"), SPANWATCH_NODE, "run", *site.node_flags("traced"), *source)
    assert not forbidden_calls("node", tmp_path / "calls")


def test_the_hubs_unit_allows_every_system_call_that_it_makes(tmp_path):
    flags = [
        "--site",
        tmp_path / "site",
        "--port",
        0,
        "--broker",
        f"mqtt://127.0.0.1:{free_port()}",
    ]
    tracer = Process(*traced(tmp_path / "calls"), SPANWATCH, "hub", *flags).start()
    try:
        wait_for(lambda: "No connection to" in tracer.log, 90)
    finally:
        psutil.Process(tracer.child.pid).children()[0].terminate()
        tracer.wait()
    assert not forbidden_calls("hub", tmp_path / "calls")


def test_compose_accepts_its_file():
    compose = find_program("docker-compose", "docker-compose")
    services = run(
        compose, "-f", CHECKOUT / "docker/compose.yaml", "config", "--services"
    ).stdout.split()
    assert sorted(services) == ["hub", "mosquitto", "pier-1", "pier-2", "setup"]


def test_shellcheck_accepts_the_scripts():
    run(
        find_program("shellcheck", "shellcheck"),
        *DEPLOY.glob("*.sh"),
        DEPLOY / "spanwatch-node",
        CHECKOUT / ".ci/run",
    )


def test_the_watchdog_is_fed_with_no_sensor_and_no_broker(rig, tmp_path):
    rig.broker_url = f"mqtt://127.0.0.1:{free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0spanwatch-{os.getpid()}")
        manager.settimeout(40)
        environment = os.environ | {
            "NOTIFY_SOCKET": f"@spanwatch-{os.getpid()}",
            "WATCHDOG_USEC": "400000",
        }
        node = rig.start_node("a", "--adxl355", tmp_path / "absent", rate=125, env=environment)
        wait_for(lambda: "sensor_fault" in node.log)
        assert [manager.recv(99) for _ in range(5)] == [b"READY=1", *[b"WATCHDOG=1"] * 4]


def test_a_temperature_file_reaches_check_and_the_hub(site, tmp_path):
    (tmp_path / "temp1_input").write_text("-3250\n")
    flags = [
        "--replay",
        noise_file(tmp_path / "a.npy", 2),
        "--speed",
        0,
        "--temperature-file",
        tmp_path / "temp1_input",
    ]
    assert "says -3.2 °C" in run(SPANWATCH_NODE, "check", *site.node_flags("cold"), *flags).stdout
    assert site.start_node("cold", *flags).wait() == 0
    assert [float(report["temperature_c"]) for report in site.reports("cold")] == [-3.25, -3.25]


def test_bench_measures_each_engine_apart(span):
    costs = json.loads(run(SPANWATCH_NODE, "bench", "--model", span.model, "--json").stdout)[
        "engines"
    ]
    assert [(cost["engine"], cost["problem"]) for cost in costs] == [
        ("litert", ""),
        ("onnxruntime", ""),
        ("numpy", ""),
    ]
    assert all(cost["report_ms"] > 0 and cost["load_percent"] > 0 for cost in costs)
    assert 20 < costs[2]["memory_mb"] < costs[1]["memory_mb"]
    assert "no model to time" in run(SPANWATCH_NODE, "bench", expect=2).stderr
