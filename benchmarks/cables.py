"""Tension on simulated finite-element cables: its error, its uncertainty's coverage, and how often it is withheld.

The method was developed on seeds under 1000. The figures in the docs are of seeds from 1000.
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np

import spanwatch as sw
from spanwatch_host.modal.cable import Tension, find_tension
from spanwatch_host.modal.cable_options import Cable, Ends
from spanwatch_host.running.threads import one_thread
from tests.host.modal.finite_cable import CLAMPED, FiniteCable

PATTERNS = (
    "first two hidden",
    "mid-length",
    "a third",
    "gaps and deck",
    "four modes",
    "any few",
    "high modes",
)
GROSS = 0.15
"""An error past this share and past four standard errors is a confident wrong tension."""


@dataclass(frozen=True)
class Result:
    error: float = np.nan
    std: float = np.nan


def draw_cable(rng):
    """Draw a steel stay of 15 to 450 m, and its ends: pinned, clamped, or held by a spring."""
    length_m = np.exp(rng.uniform(np.log(15), np.log(450)))
    area_m2 = np.exp(rng.uniform(np.log(1e-3), np.log(1.5e-2)))
    ends = list(Ends)[rng.integers(3)]
    springs = {Ends.PINNED: 0, Ends.CLAMPED: CLAMPED, Ends.UNKNOWN: rng.lognormal(0.5, 1)}
    cable = FiniteCable(
        length_m=length_m,
        mass_kg_m=7850 * area_m2 * rng.uniform(1.05, 1.3),
        tension_kn=area_m2 * rng.uniform(250e3, 800e3),
        bending_kn_m2=195e6 * area_m2**2 / (4 * np.pi) * rng.uniform(0.3, 1.5),
        end_spring=springs[ends],
        axial_kn=195e6 * area_m2,
        slope_deg=rng.uniform(15, 70),
    )
    return cable, ends


def draw_peaks(hertz, pattern, rng):
    """Draw the peaks that a sensor shows. Each is 0.15% off, of which its standard error owns to 0.1%."""
    numbers = np.arange(1, len(hertz) + 1)
    seen = (numbers > 2) & (numbers <= rng.integers(9, len(hertz) + 1))
    if pattern == "mid-length":
        seen &= numbers % 2 > 0
    if pattern == "a third":
        seen &= numbers % 3 > 0
    if pattern == "four modes":
        seen &= numbers <= 6
    if pattern == "any few":
        seen = np.isin(numbers, rng.choice(12, rng.integers(3, 7), replace=False) + 1)
    if pattern == "high modes":
        seen = numbers >= rng.integers(7, 13)
    peaks = hertz[seen]
    if pattern == "gaps and deck":
        deck = hertz[0] * rng.uniform(0.3, 8, rng.integers(1, 6))
        peaks = np.append(peaks[rng.random(len(peaks)) > 0.25], deck)
    return peaks * rng.normal(1, 0.0015, len(peaks))


def from_peaks(cable, peaks, ends):
    described = Cable(cable.length_m, cable.mass_kg_m, ends)
    return score(find_tension(peaks, 0.001 * peaks, described), cable)


def from_signal(cable, ends, rng):
    """Identify the modes in 20 minutes from one sensor, and give the result by default and with the ends given."""
    first_hz = cable.modes(1)[0][0]
    signal = cable.signal(
        rng,
        place=rng.choice([rng.uniform(0.02, 0.1), 1 / 3, 1 / 2], p=[0.6, 0.2, 0.2]),
        count=14,
        deck_hz=rng.uniform(0.3, 5, rng.integers(3)),
        minutes=20,
        rate_hz=int(np.clip(50 * first_hz, 25, 200)),
    )
    modes = sw.identify_modes(signal, rate_hz=len(signal) / 1200, unit="m/s2").analysis.present
    results = []
    for each in (Ends.UNKNOWN, ends):
        described = Cable(cable.length_m, cable.mass_kg_m, each)
        found = find_tension(modes.frequencies_hz, modes.scatter.frequencies_hz, described)
        results.append(score(found, cable))
    return results


def score(found, cable):
    if not isinstance(found, Tension):
        return Result()
    return Result(found.kn / cable.tension_kn - 1, found.std_kn / cable.tension_kn)


def show(name, results):
    errors = np.abs([each.error for each in results])
    given = np.isfinite(errors)
    errors = errors[given]
    stds = np.array([each.std for each in results])[given]
    print(
        f"{name:44} {given.sum():3} of {len(results):3} given; within 2%: {np.mean(errors < 0.02):4.0%}, "
        f"median {np.median(errors):.2%}, worst {errors.max():.1%}; "
        f"within 2 standard errors: {np.mean(errors < 2 * stds):4.0%}; "
        f"confidently wrong: {np.sum((errors > GROSS) & (errors > 4 * stds))}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--cables", type=int, default=200)
    parser.add_argument("--signals", type=int, default=40)
    options = parser.parse_args()
    rows = {}
    false_cables = 0
    started = time.process_time()
    for count in range(options.cables):
        rng = np.random.default_rng(options.first_seed + count)
        cable, ends = draw_cable(rng)
        hertz, _ = cable.modes(16)
        for pattern in PATTERNS:
            peaks = draw_peaks(hertz, pattern, rng)
            result = from_peaks(cable, peaks, Ends.UNKNOWN)
            rows.setdefault(f"{pattern}, by default", []).append(result)
            if pattern != PATTERNS[0]:
                continue
            size = "over" if cable.length_m > 60 else "under"
            rows.setdefault(f"{pattern}, by default, {size} 60 m", []).append(result)
            if ends is not Ends.UNKNOWN:
                rows.setdefault(f"{pattern}, ends given", []).append(from_peaks(cable, peaks, ends))
        deck = rng.uniform(1, 5, rng.integers(3, 16)) ** 2
        false_cables += np.isfinite(from_peaks(cable, deck, Ends.UNKNOWN).error)
        if count < options.signals:
            by_default, ends_given = from_signal(cable, ends, rng)
            rows.setdefault("signal, by default", []).append(by_default)
            if ends is not Ends.UNKNOWN:
                rows.setdefault("signal, ends given", []).append(ends_given)
    for name, results in sorted(rows.items()):
        show(name, results)
    print(f"Random peaks taken for a cable: {false_cables} of {options.cables}")
    print(f"{time.process_time() - started:.0f} s of CPU")


if __name__ == "__main__":
    with one_thread():
        main()
