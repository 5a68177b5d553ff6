"""Commands and a hub at and just past their limits, each under a cap on memory and time. All input is simulated."""

import argparse
import re
import resource
import shlex
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest

from benchmarks.inputs import LAST_YEAR, frequency_table
from benchmarks.timing import Cost, of_call, of_command
from spanwatch_host.forecast import simulate_inspections, write_inspections
from spanwatch_host.recordings.writing import write_recording
from spanwatch_host.simulation import Beam, Scene, simulate
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.commands import SPANWATCH, SPANWATCH_NODE
from tests.models import small_bundle
from tests.rig import Rig, a_batch, a_run, an_entry, noise_file, seasonal_reports
from tests.services import wait_for

MEMORY_BYTES, SECONDS = 10 * 2**30, 600
_BARE = "--rate 100 --unit m/s2"
_BUILD = f"{_BARE} --out m.swm"
_WIDE = "120-minutes.npy --hidden {0},{0} --epochs 2"
CASES = {
    "Channels": (f"build {{}}-channels.npy {_BUILD}", 64, 65),
    "--decision": (f"build 600-minutes.npy --decision {{}} {_BUILD}", 7200, 7201),
    "--frame": (f"build 600-slow.npy --frame {{}} --band 0.1,0.6 --decision 7200 --epochs 5 {_BUILD}", 600, 601),
    "Cycles in a frame": (f"build 600-minutes.npy --frame 40 --decision 3600 --band 2,{{}} {_BUILD}", 20.4, 20.6),
    "Parameters trained, two layers of": (f"build {_WIDE} {_BUILD}", 3400, 4400),
    "Parameters bundled, two layers of": (f"train {_WIDE} {_BUILD}", 1800, 2200),
    "A bundle, MiB": (f"score {{}}-mebibytes.swm 10-minutes.npy {_BARE} --out s.csv", 63, 65),
    "Frequencies, rows of 6": ("frequencies {0}-rows.csv --healthy {0}-rows.csv --out j.csv", 3_333_000, 3_334_000),
    "--until": ("forecast predict f.swf 5000-bridges.csv --until {} --out f.csv", LAST_YEAR + 100, LAST_YEAR + 101),
    "Ratings compared": ("forecast compare 5000-bridges.csv --component deck --rows {}", 20_000, 20_001),
    "Simulated bridges, of 10 inspections": ("forecast simulate --bridges {} --out i.csv", 1_000_000, 1_000_001),
    "Inspections in a file": ("inspect {}-inspections.csv", 10_000_000, 10_050_000),
}  # fmt: skip


def make(path, amount, kind):
    if kind == "channels":
        write_recording(simulate(Scene(channel_count=min(amount, 64)), 30, 0), path)
        np.save(path, np.load(path)[:, np.arange(amount) % 64])
    elif kind == "minutes":
        write_recording(simulate(Scene(), amount, 0), path)
    elif kind == "slow":
        write_recording(simulate(Scene(beam=Beam().tuned_to(0.15)), amount, 0), path)
    elif kind == "mebibytes":
        path.write_bytes(
            replace(small_bundle(), onnx=np.random.default_rng(0).bytes(amount * 2**20)).encoded
        )
    elif kind == "rows":
        frequency_table(amount, "1min").to_csv(path, index=False, float_format="%.5g")
    elif kind == "bridges":
        write_inspections(simulate_inspections(amount, last_year=LAST_YEAR), path)
        of_command(SPANWATCH, "forecast", "fit", path, "--out", path.with_name("f.swf"))
    else:
        write_inspections(simulate_inspections(5000, last_year=LAST_YEAR), path)
        header, body = path.read_bytes().split(b"\n", 1)
        with path.open("wb") as file:
            file.write(header + b"\n")
            for copy in range(amount // body.count(b"\n")):
                file.write(body.replace(b"SIM", b"%03x" % copy))


def capped(words, folder, *, expect=0):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))

    for word in map(str, words):
        if (made := re.fullmatch(r"(\d+)-([a-z]+)\.\w+", word)) and not (folder / word).exists():
            make(folder / word, int(made[1]), made[2])
    return of_command("timeout", SECONDS, *words, expect=expect, cwd=folder, preexec_fn=cap)


def node_at_its_fastest_rate(folder):
    """Ten minutes of signal, scored and delivered."""
    (folder / "small.swm").write_bytes(small_bundle().encoded)
    replay = (
        "--model",
        "small.swm",
        "--replay",
        noise_file(folder / "fast.npy", 10, rate_hz=20_000),
        "--speed",
        0,
    )
    with Rig(folder) as rig:
        rig.start_broker().start_hub()
        at, past = (
            [SPANWATCH_NODE, "run", *rig.node_flags("fast", rate), *replay]
            for rate in (20_000, 20_001)
        )
        return capped(at, folder), capped(past, folder, expect=2)


def hub_at_its_limits(folder):
    """Each is a request or message at the limit, and one past it."""
    with Rig(folder) as rig:
        hub = psutil.Process(rig.start_broker().start_hub().hub.child.pid)
        hub.rlimit(psutil.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        rig.deliver("pier", "reports", seasonal_reports(7 * 1440, time.time()))
        alerts = [Alert(f"kind-{number}", Severity.WARNING, "Told.") for number in range(10_001)]
        rig.deliver("pier", "alerts", map(an_entry, count(), alerts))
        link, run, seen = (
            rig.connect("spanwatch/default/pier/ack"),
            a_run(2),
            {"person": "A", "reason": "Seen."},
        )

        def send(entries):
            link.publish(
                "spanwatch/default/pier/reports",
                a_batch(run, seasonal_reports(entries, time.time())),
            )
            return (
                link.inbox.get(timeout=60)
                if entries <= 500
                else wait_for(lambda: rig.refusals("pier"))
            )

        jobs = {
            "Entries in a batch": (500, send),
            "Points in a series": (
                10_000,
                lambda points: rig.api.get("/api/nodes/pier/series", points=points),
            ),
            "Alerts handled at once": (
                10_000,
                lambda most: rig.api.post(
                    "/api/alerts/close", seen | {"alerts": list(range(1, most + 1))}
                ),
            ),
            "An uploaded bundle, bytes": (64 * 2**20, lambda size: rig.api.upload(bytes(size))),
        }
        for limit, (most, job) in jobs.items():
            at = of_call(partial(job, most), cpu_clock=lambda: sum(hub.cpu_times()[:2]))
            past = of_call(
                partial(job if job is send else partial(pytest.raises, InputError, job), most + 1)
            )
            yield limit, most, replace(at, megabytes=hub.memory_info().rss / 1e6), Cost(past.wall_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the limits to try")
    only = parser.parse_args().only
    print("| Limit | At | Done in | Past it, refused in |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        for limit, (line, *sizes) in CASES.items():
            if re.search(only, limit):
                at, past = ([SPANWATCH, *shlex.split(line.format(size))] for size in sizes)
                costs = capped(at, Path(name)), capped(past, Path(name), expect=2)
                print(f"| {limit} | {sizes[0]:,} | {costs[0]} | {costs[1]} |", flush=True)
        if re.search(only, limit := "A node's rate"):
            print("| {} | 20,000 | {} | {} |".format(limit, *node_at_its_fastest_rate(Path(name))))
        if re.search(only, "The hub"):
            for row in hub_at_its_limits(Path(name)):
                print("| {} | {:,} | {} | {} |".format(*row))


if __name__ == "__main__":
    main()
