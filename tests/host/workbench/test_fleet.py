"""Fleet builds in this process, on local workers, and on a real scheduler with two worker processes."""

import os
import signal as signals
import sys
import threading
import time
from contextlib import closing

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from spanwatch_host.building.plan import Plan
from spanwatch_host.networks.pruning import Evolution, Pruning
from spanwatch_host.networks.training.fit import Training
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.running.runner import Failure, Runner, Workers
from spanwatch_host.site.flashing import match_bundles
from spanwatch_host.workbench.fleet import build_fleet
from spanwatch_host.workbench.sources import at_hub, in_folders
from spanwatch_host.workbench.studies.design import load_study
from spanwatch_host.workbench.studies.running import run_study
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.errors import InputError
from tests.commands import spanwatch
from tests.models import signal
from tests.rig import Rig
from tests.services import Process, free_port, wait_for

READING, HERE = ReadOptions(rate_hz=100.0, unit="m/s2"), Workers(count=1)
PRUNING = Pruning(size=0.5, evolution=Evolution(generations=2), fine_tuning=Training(epochs=0))
PLAN = Plan(training=Training(hidden=(12, 8, 12), epochs=3), pruning=PRUNING)
NODES = ("east", "pier", "west")


def build(root, out, workers=HERE, plan=PLAN):
    return {
        row["node"]: row for row in build_fleet(in_folders(root, out), out, READING, plan, workers)
    }


def statuses(rows):
    return [row["status"] for row in rows.values()]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    root = tmp_path_factory.mktemp("fleet")
    for node, seed in zip(NODES, (1, 3, 4), strict=True):
        (root / node).mkdir()
        np.save(root / node / "signal.npy", signal(30, seed=seed))
    (root / "dead").mkdir()
    np.save(root / "dead" / "signal.npy", np.zeros((180_000, 3), dtype=np.float32))
    return root, build(root, root / ".models")


@pytest.fixture
def cluster():
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    dask, local = (sys.executable, "-m", "dask"), ("--host", "127.0.0.1", "--no-dashboard")
    local += ("--dashboard-address", "127.0.0.1:0")
    processes = [Process(*dask, "scheduler", "--port", port, *local).start()]
    try:
        processes += [
            Process(*dask, "worker", address, "--nthreads", 1, "--no-nanny", *local).start()
            for _ in range(2)
        ]
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client
    finally:
        for process in processes:
            process.stop(signals.SIGKILL)


def test_bad_data_fails_its_node_alone_and_each_bundle_goes_to_its_own_node(fleet):
    root, rows = fleet
    assert statuses(rows) == ["failed", "built", "built", "built"]
    assert "flat" in rows["dead"]["note"]
    assert len({rows[node]["model_id"] for node in NODES}) == 3
    assert sorted(match_bundles(sorted((root / ".models").glob("*.swm")), [], force=False)) == list(
        NODES
    )


def test_a_rerun_builds_only_what_is_missing_or_changed(fleet):
    root, rows = fleet
    out = root / ".models"
    again = build(root, out)
    assert statuses(again) == ["failed", "kept", "kept", "kept"]
    hidden = load_bundle(out / "pier.swm").network.widths[1:-1]
    assert again["pier"]["widths"] == rows["pier"]["widths"] == "{}x{}x{}".format(*hidden)
    (out / "east.swm").write_bytes(b"cut short")
    os.utime(root / "west" / "signal.npy", (0, 0))
    assert statuses(build(root, out)) == ["failed", "built", "kept", "built"]
    assert load_bundle(out / "east.swm").model_id == rows["east"]["model_id"]


def test_the_command_says_which_node_failed(fleet, tmp_path):
    done = spanwatch("fleet", "build", fleet[0], "--node", "dead", "--out", tmp_path, expect=1)
    assert "1 of 1 nodes failed" in done.stderr
    assert "`unit`" in (tmp_path / "fleet.csv").read_text()


def test_a_cluster_gives_the_local_results_even_when_a_worker_is_killed(
    fleet, cluster, data, tmp_path
):
    root, rows = fleet
    workers, pids, killed = Workers(scheduler=cluster.scheduler.address), cluster.run(os.getpid), []

    def kill_a_busy_worker():
        busy = wait_for(
            lambda: [worker for worker, tasks in cluster.processing().items() if len(tasks) > 1]
        )
        os.kill(pids[busy[0]], signals.SIGKILL)
        killed.append(busy[0])

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    assert build(root, tmp_path / "models", workers) == rows
    killer.join()
    assert set(cluster.run(os.getpid)) == set(pids) - {killed[0]}

    (tmp_path / "study.toml").write_text("""
        title = "Simulated"
        models = [[12, 8, 12]]
        spans.all.files = ["validation.npy"]
        healthy.files = ["healthy.npy"]
        damaged.files = ["damaged.npy"]
        recordings = { rate_hz = 100, unit = "m/s2" }
        training.epochs = 2
        evolution.generations = 10
        grids = [{ name = "seeds", proportions = [0.5], seeds = 3, fine_tune = false }]
    """)
    study = load_study(tmp_path / "study.toml")
    there, here = (
        run_study(study, data, tmp_path / str(each.count), each).rows for each in (workers, HERE)
    )
    assert [row | {"cpu_s": 0} for row in there] == [row | {"cpu_s": 0} for row in here]


def test_local_workers_last_between_jobs_listen_on_loopback_alone_and_end_with_the_run():
    environment = dict(os.environ)
    with closing(Runner(Workers(count=2), 20)) as runner:
        assert len(dict(runner.run({str(job): os.getpid for job in range(50)}))) == 50
        pids = {
            pid
            for _ in range(2)
            for _, pid in runner.run({str(job): os.getpid for job in range(10)})
        }
        [(_, failure)] = runner.run({"wrong": os.chdir})
        sockets = [
            each for pid in (*pids, os.getpid()) for each in psutil.Process(pid).net_connections()
        ]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert not any(map(psutil.pid_exists, pids))
    assert len(pids) <= 2
    assert dict(os.environ) == environment
    assert os.getpid() not in pids
    assert isinstance(failure, Failure)


def test_a_job_that_kills_its_workers_takes_no_other_job_with_it():
    def fatal():
        time.sleep(0.5)
        os._exit(1)

    options = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(
            **options, scheduler_kwargs={"allowed_failures": 0, "dashboard": False}
        ) as cluster,
        closing(Runner(Workers(scheduler=cluster.scheduler_address), 2)) as runner,
    ):
        results = dict(runner.run({"fatal": fatal, "harmless": lambda: 1}))
    assert results["harmless"] == 1
    assert "died" in results["fatal"].reason


def test_a_scheduler_that_is_no_address_is_refused():
    with (
        closing(Runner(Workers(scheduler="nonsense://127.0.0.1:1"), 1)) as runner,
        pytest.raises(InputError),
    ):
        list(runner.run({"job": os.getpid}))


def test_a_fleet_is_built_from_what_the_hub_holds(tmp_path):
    def replay(node, samples, speed):
        np.save(tmp_path / "signal.npy", samples)
        process = rig.start_node(
            node,
            "--replay",
            tmp_path / "signal.npy",
            "--rate",
            100,
            "--unit",
            "m/s2",
            "--speed",
            speed,
        )
        wait_for(lambda: not process.alive, 90)
        assert process.child.returncode == 0, process.log

    with Rig(tmp_path) as rig:
        rig.start_broker().start_hub()
        for node in ("idle", "pier"):
            replay(node, signal(1), 0)
        rig.api.post(
            "/api/nodes/pier/history",
            {"action": "record", "person": "a", "minutes": 25, "minutes_per_hour": 60},
        )
        replay("pier", signal(90), 900)
        first, again = (
            build_fleet(at_hub(rig.site), tmp_path / "out", ReadOptions(), PLAN, HERE)
            for _ in range(2)
        )
    assert [row["status"] for row in first + again] == ["failed", "built", "failed", "kept"]
    assert load_bundle(tmp_path / "out" / "pier.swm").node == "pier"
