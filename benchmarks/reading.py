"""`score` on a minute and on hours of triaxial 100 Hz signal in each format, and the CSV reader beside pandas."""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# A child's peak memory starts from its parent's, so this process stays small and does its heavy work in others.
OPTIONS = {"a.npy": ("--rate", "100", "--unit", "g"), "a.mseed": ("--unit", "ug")}
CHANNELS = {"a.mseed": "HNE,HNN,HNZ", "a.zip": "03,05,07"} | dict.fromkeys(
    ("a.uff", "text.uff"), "7+X,7+Y,7+Z"
)
Z24_SAMPLES = 65536


def apart(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def prepare(folder: Path) -> list[str]:
    import numpy as np

    from benchmarks.logger_files import WRITERS
    from spanwatch_host.simulation import Scene, simulate

    recording = simulate(Scene(), 60, 0)
    values = np.concatenate([block.samples for block in recording.blocks()]) / 9.80665
    np.save(folder / "hour.npy", values.round(6))
    return list(WRITERS)


def write(folder: Path, name: str, hours: float) -> None:
    import numpy as np

    from benchmarks.logger_files import WRITERS

    (folder / name).unlink(missing_ok=True)
    values = np.resize(np.load(folder / "hour.npy"), (round(hours * 360_000), 3))
    if name != "a.zip" or len(values) < Z24_SAMPLES:
        WRITERS[name](folder / name, values)
        return
    for number, first in enumerate(range(0, len(values), Z24_SAMPLES)):
        (folder / name / str(number)).mkdir(parents=True)
        WRITERS[name](
            folder / name / str(number) / "01C14.zip", values[first : first + Z24_SAMPLES], number
        )


def beside_pandas(path: Path) -> tuple[float, float]:
    import pandas as pd

    from spanwatch_host.recordings import open_recordings

    start = time.process_time()
    rows = sum(len(block.samples) for block in open_recordings(path)[0].blocks())
    middle = time.process_time()
    assert rows == len(pd.read_csv(path, parse_dates=["time"], date_format="ISO8601"))
    return middle - start, time.process_time() - middle


def spanwatch(*words) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak megabytes."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("spanwatch"), *map(str, words)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    said = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(said.decode())
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument(
        "--model", type=Path, help="a bundle for three channels at 100 Hz; by default one is built"
    )
    parser.add_argument("files", nargs="*", help="only these, such as iso.csv")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        names, model = apart(prepare, folder), options.model or folder / "m.swm"
        if not options.model:
            spanwatch("build", folder / "hour.npy", *OPTIONS["a.npy"], "--out", model)
        hours = options.hours
        print(
            "| File | 1 minute: CPU s, MB | Hours | CPU s | Wall s | MB | × real time, by CPU time |"
        )
        for name in options.files or names:
            words = (
                "score",
                model,
                folder / name,
                *OPTIONS.get(name, ()),
                "--channels",
                CHANNELS.get(name, "x,y,z"),
            )
            words += ("--out", folder / "scores.csv")
            apart(write, folder, name, 1.1 / 60)
            small_s, _, small_mb = min(spanwatch(*words) for _ in range(2))
            apart(write, folder, name, hours)
            cpu_s, wall_s, megabytes = spanwatch(*words)
            figures = f"{cpu_s:.2f} | {wall_s:.2f} | {megabytes:.0f} | {hours * 3600 / cpu_s:,.0f}"
            print(f"| {name} | {small_s:.2f}, {small_mb:.0f} | {hours:g} | {figures} |", flush=True)
            if name == "iso.csv":
                ours_s, theirs_s = apart(beside_pandas, folder / name)
                print(
                    f"Reading it alone: {ours_s:.2f} s; pandas.read_csv {theirs_s:.2f} s ({theirs_s / ours_s:.1f}×)"
                )
            shutil.rmtree(folder / name) if (folder / name).is_dir() else (folder / name).unlink()
        print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
