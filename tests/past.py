"""A simulated site with a past, behind a running hub."""

import threading
import time
from dataclasses import replace

import msgspec
import numpy as np

from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan
from spanwatch_host.demo.bridge import NODES
from spanwatch_host.simulation import Scene, simulate
from spanwatch_shared.protocol.messages import VERSION, Batch
from tests.commands import spanwatch
from tests.models import QUICK
from tests.once import once_a_run


@once_a_run
def bridge_models():
    """A small model for each node of the demo's bridge."""
    plan = Plan(training=QUICK, pruning=None)
    baselines = [
        replace(simulate(Scene(places_m=(place,)), 60, 0), node=name)
        for name, place in NODES.items()
    ]
    return {
        baseline.node: build([baseline], plan, np.random.default_rng(0)) for baseline in baselines
    }


def import_inspections(rig, bridges=60):
    """Their ids include those of the history's structures."""
    spanwatch("forecast", "simulate", "--bridges", bridges, "--out", rig.folder / "inventory.csv")
    spanwatch("inspections", "import", rig.folder / "inventory.csv", "--site", rig.site.folder)


def keep_reporting(rig, history):
    """Each node repeats its last report now and once a minute, until the rig ends, so that none falls silent."""
    link = rig.connect()
    ending = threading.Event()

    def repeat():
        for minute in range(1, 10**6):
            for name, node in history.nodes.items():
                last = node.last_report
                now = time.time()
                entry = replace(
                    last, seq=last.seq + minute, time=now, uptime_s=last.uptime_s + now - last.time
                )
                batch = Batch(VERSION, node.last_run, [entry])
                link.publish(f"spanwatch/default/{name}/reports", msgspec.json.encode(batch))
            if ending.wait(60):
                return

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    rig.callback(thread.join)
    rig.callback(ending.set)
