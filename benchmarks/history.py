"""`spanwatch history`: its speed beside pyOMA2, its cost for a year, and how often a mode gets the right number.

`peer` needs pyOMA2, and `z24` the folder of that bridge's tests. All else is simulated.
"""

import argparse
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.signal import lfilter

import spanwatch as sw
from benchmarks import timing, z24
from benchmarks.modes import Z24_CHANNELS, peer
from spanwatch_host.modal.octaves import BLOCK_ROWS, ORDERS
from spanwatch_host.recordings import from_array
from spanwatch_host.running.threads import one_thread
from spanwatch_host.simulation import Scene, climate, simulate

RATE_HZ = 100
NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
DISTINCT_HOURS = 48
RIGHT = 0.02
"""A frequency is a mode's if it lies this close to the truth."""
Z24_BANDS_HZ = ((3.6, 4.05), (4.6, 5.25), (9.1, 10.0), (9.6, 10.6))
"""Its first four modes, in all states. The last two overlap, so their order is checked too."""


def hour_name(hour, suffix):
    return f"deck_{datetime.fromtimestamp(NEW_YEAR + 3600 * hour, UTC):%Y-%m-%dT%H%M}{suffix}"


def make_archive(folder, name, hours, suffix):
    """Link hourly files to 48 simulated hours from all over the year, each at the temperature nearest its own."""
    stock = folder / "stock"
    stock.mkdir(parents=True, exist_ok=True)
    celsius = np.array([climate.temperature_c(NEW_YEAR + 3600 * hour) for hour in range(8760)])
    chosen = np.argsort(celsius)[np.linspace(0, 8759, DISTINCT_HOURS).astype(int)]
    archive = folder / name
    archive.mkdir(exist_ok=True)
    for hour in range(hours):
        twin = int(chosen[np.abs(celsius[chosen] - celsius[hour % 8760]).argmin()])
        file = stock / f"{twin}{suffix}"
        if not file.exists():
            recording = simulate(Scene(weather=True), 60, twin, start=NEW_YEAR + 3600 * twin)
            samples = np.concatenate([block.samples for block in recording.blocks()])
            if suffix == ".npy":
                np.save(file, samples.astype(np.float32))
            else:
                np.savetxt(file, samples, "%.5g", ",", header="z,y,x", comments="")
        if not (link := archive / hour_name(hour, suffix)).exists():
            os.link(file, link)
    return archive


def run_history(archive, out):
    """Run the command. CPU time and memory are summed over all of its processes."""
    words = ["history", archive, "--rate", RATE_HZ, "--unit", "m/s2", "--out", out]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start = time.perf_counter()
    command = psutil.Popen(
        [sys.executable, "-m", "spanwatch_host.cli", *map(str, words)], stdout=subprocess.DEVNULL
    )
    megabytes = 0
    while True:
        try:
            processes = [command, *command.children(recursive=True)]
            megabytes = max(megabytes, sum(each.memory_info().rss for each in processes) / 1e6)
        except psutil.NoSuchProcess:
            pass
        try:
            if command.wait(0.1):
                sys.exit("The command failed.")
            break
        except psutil.TimeoutExpired:
            continue
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return timing.Cost(time.perf_counter() - start, cpu_s, megabytes)


def size(folder, days, suffix):
    for hours in (round(days * 2.4), round(days * 24)):
        archive = make_archive(folder, f"{hours}-hours{suffix}.d", hours, suffix)
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch) / "history.csv"
            first = run_history(archive, out)
            second = run_history(archive, out)
            found = pd.read_csv(out).filter(like="_hz").notna().mean()
        print(
            f"{hours} hourly {suffix} files: {first}, {1000 * first.cpu_s / hours:.0f} ms of CPU an hour; "
            f"again: {second}; modes found in {' '.join(f'{share:.0%}' for share in found)}"
        )


def beside_peer(folder, hours):
    """The peer has our lags and orders, at one sample rate. Its imports are not timed; our start-up is."""
    archive = make_archive(folder, f"{hours}-hours.npy.d", hours, ".npy")
    files = sorted(archive.iterdir())

    def loop(files):
        for file in files:
            peer(np.load(file).astype(float), RATE_HZ, BLOCK_ROWS, ORDERS)

    with one_thread():
        loop(files[:1])
    with one_thread():
        theirs = timing.of_call(lambda: loop(files))
    with tempfile.TemporaryDirectory() as scratch:
        ours = run_history(archive, Path(scratch) / "history.csv")
    print(
        f"{hours} hours: {ours}; pyOMA2 {theirs}: {theirs.wall_s / ours.wall_s:.1f} times as fast, "
        f"{theirs.cpu_s / ours.cpu_s:.1f} by CPU time"
    )


def frost_and_crossing(seed, hours, channel_count):
    """Make five modes, ten minutes of each hour, with frosts of 10 to 15% and a gap of three months halfway.

    The third mode hardly feels the frost, so the second crosses it at each one. The fifth is silent at night.
    """
    rng = np.random.default_rng(seed)
    usual_hz = rng.uniform(2, 4) * np.array([1, 1.6, 1.6 * rng.uniform(1.04, 1.07), 2.9, 4.1])
    by_frost = rng.uniform(0.10, 0.15, 5) * [1, 1, 0.1, 1, 1]
    by_degree = rng.uniform(-0.0015, -0.0005, 5)
    damping = rng.uniform(0.007, 0.02, 5)
    shapes = rng.uniform(0.4, 1, (5, 3)) * [
        [1, 1, 1],
        [1, -1, 1],
        [1, 1, -1],
        [1, -1, -1],
        [1, 1, 1],
    ]
    phase = rng.uniform(0, 2 * np.pi)
    recordings = []
    truth = []
    for row in range(hours):
        hour = row + 2160 * (row >= hours // 2)
        celsius = 4 + 7 * np.sin(hour / 19 + phase) + 3 * np.sin(2 * np.pi * hour / 24)
        hertz = usual_hz * (1 + by_degree * celsius + by_frost * np.clip(-celsius / 3, 0, 1))
        if hour % 24 < 6:
            hertz[4] = np.nan
        samples = 0.03 * rng.standard_normal((600 * RATE_HZ, 3))
        for mode in np.flatnonzero(np.isfinite(hertz)):
            pole = np.exp(2 * np.pi * hertz[mode] / RATE_HZ * (1j - damping[mode]))
            response = lfilter(
                [1, 0, -1], np.poly([pole, pole.conj()]), rng.normal(size=len(samples))
            )
            samples += np.outer(response / response.std() * rng.lognormal(0, 0.3), shapes[mode])
        recordings.append(
            from_array(
                samples[:, :channel_count].astype(np.float32),
                rate_hz=RATE_HZ,
                unit="m/s2",
                start=NEW_YEAR + 3600 * hour,
            )
        )
        truth.append(hertz)
    return recordings, np.array(truth)


def count_right(found_hz, true_hz):
    """Give each true mode its best column. Count right, blank and wrong cells, and the columns that are left over."""
    is_near = np.abs(found_hz[:, None, :] / true_hz[:, :, None] - 1) < RIGHT
    columns = is_near.sum(axis=0).argmax(axis=1)
    is_right = is_near[:, np.arange(len(columns)), columns]
    is_blank = np.isnan(found_hz[:, columns])
    return (
        is_right.sum(),
        (is_blank & np.isfinite(true_hz)).sum(),
        (~is_blank & ~is_right).sum(),
        found_hz.shape[1] - len(set(columns)),
    )


def numbers(seeds, hours):
    for channel_count in (3, 1):
        totals = np.zeros(4, int)
        for seed in seeds:
            recordings, truth = frost_and_crossing(seed, hours, channel_count)
            totals += count_right(sw.history(recordings).filter(like="_hz").to_numpy(), truth)
        right, blank, wrong = totals[:3] / totals[:3].sum()
        print(
            f"{channel_count} channels, {len(seeds)} structures of {hours} hours: {right:.2%} right, "
            f"{blank:.2%} blank, {wrong:.2%} wrong; {totals[3]} columns too many"
        )


def z24_evenings(folder):
    """Each state's recordings are one period, and the states are a week apart."""
    for channels in (Z24_CHANNELS, z24.CHANNELS):
        signals = z24.load(folder, channels)
        recordings = [
            z24.as_recording(samples, key, start=NEW_YEAR + 7 * 86400 * key[0] + 700 * key[1])
            for key, samples in signals.items()
        ]
        table = sw.history(recordings, every_minutes=120)
        hertz = table[[f"mode{number}_hz" for number in range(1, 5)]].to_numpy()
        low, high = np.transpose(Z24_BANDS_HZ)
        is_right = (hertz > low) & (hertz < high)
        is_right[hertz[:, 2] >= hertz[:, 3], 2:] = False
        print(table.filter(like="_hz").round(2).to_string())
        print(
            f"{', '.join(channels)}: right on {is_right.sum(axis=0)} of {len(table)} evenings, "
            f"wrong on {(np.isfinite(hertz) & ~is_right).sum(axis=0)}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=["size", "peer", "numbers", "z24"])
    parser.add_argument("--days", type=float, default=365, help="for size, which runs a tenth too")
    parser.add_argument("--suffix", choices=[".npy", ".csv"], default=".npy")
    parser.add_argument("--hours", type=int, default=240, help="for peer and numbers")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 105))
    parser.add_argument("--folder", type=Path, help="keeps the simulated files for the next run")
    parser.add_argument("--z24", type=Path)
    chosen = parser.parse_args()
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        folder = chosen.folder or Path(scratch)
        if "size" in chosen.jobs:
            size(folder, chosen.days, chosen.suffix)
        if "peer" in chosen.jobs:
            beside_peer(folder, chosen.hours)
    if "numbers" in chosen.jobs:
        numbers(chosen.seeds, chosen.hours)
    if "z24" in chosen.jobs:
        z24_evenings(chosen.z24)
    print(f"Load average {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
