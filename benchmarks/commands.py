"""Wall time and peak memory of `build`, `score` and `--help`, as users run them."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from spanwatch_host.recordings.writing import write_recording
from spanwatch_host.simulation import Scene, simulate

DAY_S = 86400


def run(label, *words, signal_s=None, repeats=1):
    results = []
    for _ in range(repeats):
        start = time.perf_counter()
        child = subprocess.Popen(
            [Path(sys.executable).with_name("spanwatch"), *map(str, words)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        said = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(said.decode())
        results.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    seconds, megabytes = min(results)
    speed = f", {signal_s / seconds:,.0f}x real time" if signal_s else ""
    print(f"{label}: {seconds:.2f} s, {megabytes:,.0f} MB{speed}", flush=True)


def month(folder, day):
    """One file: a simulated day, thirty times over."""
    samples = np.load(day)
    with (folder / "month.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (30 * len(samples), 3)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(30):
            samples.tofile(file)
    return folder / "month.npy"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--z24", type=Path)
    parser.add_argument("--month", action="store_true", help="also build from 30 days, which takes 3 GB of disk")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, bare = Path(name), ("--rate", 100, "--unit", "m/s2")
        model, scores = folder / "m.swm", ("--out", folder / "scores.csv")
        run("--help", "--help", repeats=5)
        if options.z24:
            fold = options.z24 / "0[128]" / "avt" / "*setup0[235689].mat"
            run("build, a Z24 fold", "build", fold, "--channels", "R2L,R2T,R2V", "--out", model)
            run("score, all of Z24", "score", model, options.z24, *scores, signal_s=152 * 655)
        for file, minutes, start in (
            ("base.csv", 120, None),
            ("short.npy", 1, None),
            ("short.csv", 1, None),
            ("day.npy", 1440, None),
            ("day.csv", 1440, 1.8e9),
        ):
            write_recording(simulate(Scene(), minutes, 0, start=start), folder / file)
        run("build, 2 simulated hours", "build", folder / "base.csv", "--out", model)
        for file, signal_s in (("short.npy", None), ("short.csv", None), ("day.npy", DAY_S), ("day.csv", DAY_S)):
            run(f"score, {file}", "score", model, folder / file, *scores, *bare, signal_s=signal_s, repeats=3)
        if options.month:
            run("build, 30 simulated days", "build", month(folder, folder / "day.npy"), "--out", model, *bare)
    print(f"Load average {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
