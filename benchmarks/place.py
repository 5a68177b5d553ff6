"""How often `spanwatch modes --against` names the right span of a simulated beam, or a place on a healthy one.

Each trial draws its spans, damping and traffic. Nine sensors stand at the quarter points, and record for an hour. All
frequencies differ from the healthy hour's by up to 2%. The damage is 15% of the stiffness over 3 m.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.fft import irfft, rfft, rfftfreq

from spanwatch_host.modal.comparison import compare_modes
from spanwatch_host.modal.mode_sets import find_mode_set
from spanwatch_host.recordings import from_array
from spanwatch_host.simulation.beam import Beam, Damage, find_modes
from spanwatch_shared.signal.units import GRAVITY

RATE_HZ, NOISE_UG = 100, 5
PLACES = {"middle half of a span": (0.25, 0.75), "anywhere": (0, 1)}


def record(beam, damping, minutes, rng):
    """Vehicles of very uneven weight cross, each a random force that moves along the deck."""
    modes, length_m, count = find_modes(beam), sum(beam.spans_m), round(minutes * 60 * RATE_HZ)
    deck = modes.shapes(np.linspace(0, length_m, 512)).T
    forces = 25 * deck.std() * rng.standard_normal((len(deck), count))
    for _ in range(rng.poisson(6 * minutes)):
        path = np.linspace(0, 511, round(length_m / rng.uniform(10, 30) * RATE_HZ)).astype(int)[
            :: rng.choice([1, -1])
        ]
        start = rng.integers(count - len(path))
        forces[:, start : start + len(path)] += deck[:, path] * rng.normal(
            0, 250 * rng.lognormal(), len(path)
        )
    ratios = rfftfreq(count, 1 / RATE_HZ) / (
        modes.frequencies_hz[:, None] * rng.uniform(0.98, 1.02)
    )
    responses = irfft(
        rfft(forces) * -(ratios**2) / (1 - ratios**2 + 2j * damping[:, None] * ratios), count
    )
    ends_m = np.cumsum([0, *beam.spans_m])
    samples = responses.T @ modes.shapes(np.linspace(ends_m[:-1], ends_m[1:], 5)[1:4].T.ravel()).T
    samples += rng.normal(0, NOISE_UG * 1e-6 * GRAVITY * np.sqrt(RATE_HZ / 2), samples.shape)
    return from_array(samples, rate_hz=RATE_HZ, unit="m/s2")


def trial(rng):
    """Each case's name, the damaged span (from 0) or None, and the comparison."""
    spans_m = rng.uniform([16, 24, 16], [28, 36, 28])
    beam = Beam(tuple(spans_m[[0, 1, rng.choice([0, 2])]])).tuned_to(rng.uniform(2, 5))
    damping = rng.uniform(0.008, 0.025, 8)
    healthy = find_mode_set([record(beam, damping, 60, rng)])
    yield "healthy", None, compare_modes(healthy, find_mode_set([record(beam, damping, 60, rng)]))
    for name, (first, last) in PLACES.items():
        half = 1.5 / beam.spans_m[span := int(rng.integers(3))]
        centre = rng.uniform(max(first, half), min(last, 1 - half))
        damaged = replace(beam, damage=Damage(0.15, span + 1, (centre - half, centre + half)))
        yield name, span, compare_modes(healthy, find_mode_set([record(damaged, damping, 60, rng)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    chosen, outcomes = parser.parse_args(), {}
    for number in range(chosen.trials):
        for name, span, comparison in trial(np.random.default_rng([chosen.seed, number])):
            sensor, changed = comparison.location.sensor, comparison.changed
            outcome = "changed, with no place" if changed else "no change"
            outcome = (
                outcome if sensor is None else "right span" if sensor // 3 == span else "wrong span"
            )
            outcomes.setdefault(name, Counter())[outcome] += 1
    for name, counts in outcomes.items():
        print(
            f"{name}: {', '.join(f'{outcome} {count}' for outcome, count in counts.most_common())}"
        )


if __name__ == "__main__":
    main()
