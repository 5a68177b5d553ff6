"""Simulated signals whose peaks are hard to tell apart."""

import numpy as np
from scipy.signal import iirpeak, lfilter


def cable_hz(first_hz, count):
    numbers = np.arange(1, count + 1)
    return first_hz * numbers * np.sqrt(1 + 2e-4 * numbers**2)


def cable(hertz, *, damping=0.002, minutes=30, rate_hz=100, places=(0.02, 0.035, 0.05), seed=0):
    """Simulate sensors near a cable's anchor, where all its modes have much the same shape."""
    rng = np.random.default_rng(seed)
    count = round(60 * minutes * rate_hz)
    responses = [
        lfilter(*iirpeak(each, 0.5 / damping, rate_hz), rng.normal(size=count + 300 * rate_hz))[
            -count:
        ]
        for each in hertz
    ]
    shapes = np.sin(np.pi * np.outer(np.arange(1, len(hertz) + 1), places))
    signal = np.transpose(responses) @ shapes
    return signal + rng.normal(0, 0.02 * signal.std(), signal.shape)


def joined_records(hertz, shapes, *, length=819, count=150, seed=0):
    """Simulate records of one hit each at 100 Hz, joined end to end, each with its own offset and slow tail."""
    rng = np.random.default_rng(seed)
    seconds = np.arange(length)[:, None] / 100
    phases = 2 * np.pi * np.array(hertz) * seconds
    decays = np.exp(-0.02 * phases) * np.sin(phases)
    records = [
        decays * rng.lognormal(0, 0.3, len(hertz)) @ np.array(shapes)
        + rng.normal(0, 0.02, 3)
        + rng.normal(0.05, 0.02, 3) * np.exp(-seconds / 2)
        for _ in range(count)
    ]
    return np.concatenate(records) + rng.normal(0, 1e-3, (length * count, 3))
