"""`spanwatch fleet build` against `spanwatch build` in a loop, on two simulated hours for each node."""

import argparse
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from spanwatch_host.recordings.writing import write_recording
from spanwatch_host.simulation import Scene, simulate

SPANWATCH = Path(sys.executable).with_name("spanwatch")
READING = ("--rate", "100", "--unit", "m/s2")


def timed(*words):
    """Seconds by the clock and of CPU, the command's own children included."""
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([SPANWATCH, *words, *READING], check=True, capture_output=True)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=20)
    parser.add_argument("--looped", type=int, default=3, help="how many of them the loop builds")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        root, out = Path(folder) / "nodes", Path(folder) / "models"
        for node in range(options.nodes):
            write_recording(
                simulate(Scene(), 120 + node % 7, node), root / f"n{node}" / "signal.npy"
            )
        loop = [
            timed("build", root / f"n{node}", "--out", out / "one.swm")
            for node in range(options.looped)
        ]
        fleet, rerun = (timed("fleet", "build", root, "--out", out) for _ in range(2))
    for place, clock in enumerate(("wall", "CPU")):
        looped, each = sum(run[place] for run in loop) / len(loop), fleet[place] / options.nodes
        print(f"{clock} seconds a model: loop {looped:.1f}, fleet {each:.1f}: {looped / each:.1f}x")
    print(
        f"A rerun takes {rerun[0]:.1f} s. Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
    )


if __name__ == "__main__":
    main()
