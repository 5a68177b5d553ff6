"""What `build` states that a model detects, against what then happens on other days.

The drops are made without the product's code. A simulated structure's resonators are retuned, with other seeds.
Z24's unseen evening cannot be retuned: a plain filter moves one mode's poles, and a lower sample rate all of them.
"""

import argparse
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import iirpeak, lfilter

from benchmarks import z24
from spanwatch_host.building.detects.trials import with_detects
from spanwatch_host.building.pipeline import make_bundle, smaller_network
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.evaluation.scores import score
from spanwatch_host.networks.training.fit import fit, new_network
from spanwatch_host.recordings import from_array
from tests.models import QUICK
from tests.structures import DAY_S, JUNE, RATE_HZ, Structure

GOAL = 1.2
FACTORS = GOAL ** np.arange(-3, 3.1, 0.5)
"""Of the stated drop. The true one is sought among these."""
CABLE_HZ = tuple(1.1 * number * np.sqrt(1 + 0.001 * number**2) for number in range(1, 13))


@dataclass(frozen=True)
class Site:
    structure: Structure
    days: int
    minutes_a_day: int
    scatter: float = 0.001
    """Of each mode from day to day."""
    per_degree: float = 0.0
    """If it is not 0, the temperature is recorded."""
    noise: float = 0.0

    def day(self, number, minutes, factors=1.0):
        rng = np.random.default_rng([1, number])
        celsius = 18 + 5 * np.sin(number / 3) + rng.normal(0, 1.5)
        weather = (
            1
            - self.per_degree * (celsius - 18)
            + rng.normal(0, self.scatter, len(self.structure.hertz))
        )
        samples = self.structure.times(*weather * factors).samples(minutes, number)
        return from_array(
            samples + rng.normal(0, self.noise, samples.shape),
            rate_hz=RATE_HZ,
            unit="m/s2",
            name=str(number),
            start=JUNE + number * DAY_S,
            temperature_c=celsius if self.per_degree else None,
        )


SITES = {
    "one day": Site(Structure(), 1, 120),
    "noisy": Site(Structure(), 3, 40, noise=3e-3),
    "trains": Site(Structure(load="trains"), 2, 300),
    "hammer": Site(Structure(load="hits"), 1, 60),
    "cable": Site(
        Structure(CABLE_HZ, (0.002,) * 12, np.random.default_rng(0).uniform(-1, 1, (12, 3))), 1, 180
    ),
    "season": Site(Structure(), 100, 8, per_degree=0.001),
    "year": Site(Structure(), 365, 8, per_degree=0.001),
}


def built(recordings, plan):
    """Build as `build` does, and time the test alone."""
    rng = np.random.default_rng(0)
    prepared = prepare(recordings, plan, rng)
    base = fit(
        new_network(prepared.features.input_count, plan.training, rng),
        prepared.rows,
        plan.training,
        rng,
    )
    network = smaller_network(prepared, base, plan.pruning, rng)[0] if plan.pruning else base
    bundle = make_bundle(prepared, network, base)
    started = time.process_time()
    bundle = with_detects(bundle, prepared)
    print(
        f"  {len(bundle.baseline.modes)} modes tested in {time.process_time() - started:.2f} s of CPU",
        flush=True,
    )
    return bundle


def simulated(site, bundle, mode, after_s, drop):
    """Make other days with the drop: a fortnight of them if it is said to take days, or else part of one."""
    hertz = np.array(site.structure.hertz)
    factors = np.full(len(hertz), 1 - drop)
    if mode is not None:
        moved = np.abs(hertz - bundle.baseline.modes[mode].frequency_hz).argmin()
        factors = np.where(np.arange(len(hertz)) == moved, factors, 1)
    if after_s > DAY_S / 2:
        return [site.day(site.days + day, site.minutes_a_day, factors) for day in range(14)]
    return [site.day(site.days + 1 + (mode or 0), max(30, round(2 * after_s / 60)), factors)]


def unseen_evening(samples, bundle, mode, _after_s, drop):
    if mode is None:
        return [from_array(samples, rate_hz=z24.RATE_HZ * (1 - drop), unit="m/s2")]
    moved = bundle.baseline.modes[mode]
    old, new = (
        iirpeak(moved.frequency_hz * each, 0.5 / moved.damping, z24.RATE_HZ)[1]
        for each in (1, 1 - drop)
    )
    shape = np.array(moved.shape) / np.linalg.norm(moved.shape)
    along = samples @ shape
    return [
        z24.as_recording(samples + np.outer(lfilter(old, new, along) - along, shape), "lowered")
    ]


def true_factor(bundle, lowered, stated, state):
    """Find the least multiple of the stated drop that holds the state for half of the later reports."""

    def holds(factor):
        reports = [
            each.report
            for each in score(bundle, lowered(stated * factor))
            if each.report.score is not None
        ]
        later = reports[len(reports) * 2 // 3 :]
        return bool(later) and np.mean([each.state in (state, "alarm") for each in later]) >= 0.5

    low, high = -1, len(FACTORS)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(FACTORS[middle]) else (middle, high)
    return FACTORS[0] * GOAL ** ((low + high) / 4)


def compare(bundle, lowered, most_modes):
    count = len(bundle.baseline.modes)
    factors = []
    for mode in (
        None,
        *np.unique(np.linspace(0, count - 1, most_modes).round().astype(int)).tolist(),
    ):
        least = (bundle.detects.even if mode is None else bundle.detects.modes[mode]).lasting
        line = "all modes" if mode is None else f"{bundle.baseline.modes[mode].frequency_hz:.3g} Hz"
        for state in ("watch", "alarm"):
            if (stated := getattr(least, state)) is None:
                line += f"; no {state}"
                continue
            after_s = getattr(least, f"{state}_after_s")
            factors.append(
                true_factor(bundle, partial(lowered, bundle, mode, after_s), stated, state)
            )
            line += (
                f"; {state} stated {stated:.2%} in {after_s / 60:.0f} min, true x{factors[-1]:.2f}"
            )
        print(f"  {line}", flush=True)
    return factors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", nargs="*", choices=SITES, default=list(SITES))
    parser.add_argument("--z24", type=Path, help="The folder of Z24's progressive damage tests.")
    parser.add_argument(
        "--modes", type=int, default=3, help="How many single modes to check, of each model."
    )
    parser.add_argument(
        "--quick", action="store_true", help="Train a small network, and do not prune it."
    )
    options = parser.parse_args()
    plan = replace(Plan(), training=QUICK, pruning=None) if options.quick else Plan()
    factors = []
    for name in options.sites:
        print(f"Simulated, {name}")
        site = SITES[name]
        bundle = built([site.day(day, site.minutes_a_day) for day in range(site.days)], plan)
        factors += compare(bundle, partial(simulated, site), options.modes)
    for trial in z24.unseen_evening_protocol(z24.load(options.z24)) if options.z24 else ():
        print(f"Z24, {trial.name}")
        samples = np.concatenate([block.samples for block in trial.healthy[0].blocks()])
        first_hour = samples[: round(3600 * z24.RATE_HZ)]
        factors += compare(
            built(trial.training, plan), partial(unseen_evening, first_hour), options.modes
        )
    within = np.abs(np.log(factors)) <= np.log(GOAL)
    print(
        f"{within.sum()} of {len(within)} within a factor of {GOAL}: x{min(factors):.2f} to x{max(factors):.2f}"
    )


if __name__ == "__main__":
    main()
