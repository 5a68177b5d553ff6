"""Keeps the place in time of samples that a sensor took but the node never got."""

import numpy as np

from spanwatch_shared.arrays import Floats

LONGEST_GAP_S = 60.0


def with_gaps(samples: Floats, missing: Floats, rate_hz: float) -> Floats:
    """`samples`, each behind as many rows of NaN as were `missing` just before it."""
    places = np.cumsum(np.maximum(np.rint(missing), 0))
    if len(samples) == 0 or places[-1] == 0:
        return samples
    rows = np.concatenate(
        [gap(places[-1], samples.shape[1], rate_hz), np.full_like(samples, np.nan)]
    )
    rows[places.astype(int) + np.arange(len(samples))] = samples
    return rows


def gap(missing: float, count: int, rate_hz: float) -> Floats:
    """At least one row of NaN. A very long gap is a fault, for which the sensor is opened afresh."""
    if missing > LONGEST_GAP_S * rate_hz:
        raise OSError(f"{missing / rate_hz:.0f} s of samples were lost")
    return np.full((max(round(missing), 1), count), np.nan)
