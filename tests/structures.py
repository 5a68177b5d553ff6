"""Simulated structures that share no code with the product's simulator: resonators, and what shakes them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import iirpeak, lfilter

from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan
from spanwatch_host.evaluation.scores import score
from spanwatch_host.recordings import from_array
from tests.models import QUICK
from tests.once import once_a_run

RATE_HZ, NOISE = 100.0, 1e-4
JUNE, DAY_S = 1_780_272_000, 86400
SHAPES = ((1.0, 0.2, 0.5), (0.3, -1.0, 0.4), (-0.6, 0.5, 0.8), (0.7, 0.6, -0.6))


@dataclass(frozen=True)
class Structure:
    hertz: tuple = (3.1, 4.4, 7.3, 11.2)
    damping: tuple = (0.015, 0.012, 0.02, 0.015)
    shapes: tuple = SHAPES
    load: str = "traffic"

    def times(self, *factors):
        return replace(self, hertz=tuple(np.multiply(self.hertz, factors)))

    def samples(self, minutes, seed=0):
        rng, seconds = np.random.default_rng(seed), np.arange(-20, 60 * minutes, 1 / RATE_HZ)
        forces = rng.standard_normal((len(self.hertz), len(seconds)))
        if self.load == "hits":
            forces = np.tile(30.0 * (np.arange(len(seconds)) % 700 == 0), (len(forces), 1))
        elif self.load == "trains":
            forces *= 5 * (seconds % 600 < 30)
        else:
            forces *= np.exp(
                np.interp(seconds, seconds[::500], rng.normal(0, 0.8, len(seconds[::500])))
            )
        modes = zip(self.hertz, self.damping, forces, strict=True)
        responses = [
            lfilter(*iirpeak(hertz, 0.5 / zeta, RATE_HZ), force) for hertz, zeta, force in modes
        ]
        signal = 0.03 * np.array(responses).T @ np.array(self.shapes) + rng.normal(
            0, NOISE, (len(seconds), 3)
        )
        return signal[seconds > -0.001]


def wave(samples, hertz, size, *, wander_hz=0.0, on_s=None):
    """Adds a machine's tone or, if it wanders, a walker's pace."""
    seconds, rng = np.arange(len(samples)) / RATE_HZ, np.random.default_rng(9)
    drift, swell = (
        np.interp(seconds, seconds[::1500], rng.normal(size=len(seconds[::1500]))) for _ in range(2)
    )
    phase = 2 * np.pi * np.cumsum(hertz + wander_hz * drift) / RATE_HZ
    tone = (
        np.sin(phase)
        if not wander_hz
        else np.exp(swell / 2) * (np.sin(phase) + 0.3 * np.sin(2 * phase))
    )
    running = 1 if on_s is None else seconds % (2 * on_s) < on_s
    return samples + size * samples.std() * (tone * running)[:, None] * [1, 0.6, 0.4]


def recorded(samples, start=None):
    return from_array(samples, rate_hz=RATE_HZ, unit="m/s2", start=start, name=str(start))


def built(recordings, **plan):
    return build(recordings, Plan(training=QUICK, pruning=None, **plan), np.random.default_rng(0))


@once_a_run
def model(days=1):
    """Of the plain structure."""
    return built(
        [
            recorded(Structure().samples(max(10, 40 // days), day), JUNE + day * DAY_S)
            for day in range(days)
        ]
    )


def reports(bundle, *recordings):
    return [
        each.report
        for each in score(
            bundle, [recorded(x) if isinstance(x, np.ndarray) else x for x in recordings]
        )
    ]
