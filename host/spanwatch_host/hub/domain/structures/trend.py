"""Finds the day on which a lasting rise began, so that it is not learnt as normal."""

import numpy as np

from spanwatch_shared.arrays import Floats

_LEAST_DAYS = 3
"""Any two days lie on a line."""


def steady_days(days: Floats, values: Floats, *, least_rise: float, sigmas: float) -> int:
    """Count the first days, up to the start of any rise of over `least_rise` and of `sigmas` standard errors.

    `days` ascends. `values` has shape (days, series), and NaN for what was not measured.
    """
    count = len(days)
    while starts := [
        start
        for series in values[:count].T
        if (start := _start_of_rise(days[:count], series, least_rise, sigmas)) is not None
    ]:
        count = int(np.searchsorted(days, min(starts), side="right"))
    return count


def _start_of_rise(days: Floats, values: Floats, least_rise: float, sigmas: float) -> float | None:
    """Fit a level, a slope and a second level, with the slope between each pair of days, and judge the best fit."""
    is_known = np.isfinite(values)
    if is_known.sum() < _LEAST_DAYS:
        return None
    days = days[is_known]
    deviations = values[is_known] - values[is_known].mean()
    starts, ends = days[np.array(np.triu_indices(len(days), 1))]
    ramps = ((days - starts[:, None]) / (ends - starts)[:, None]).clip(0, 1)
    ramps -= ramps.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(ramps, axis=1)
    best = int(np.argmax(ramps @ deviations / lengths))
    rise = ramps[best] @ deviations / lengths[best] ** 2
    error = _long_run_scatter(deviations - rise * ramps[best]) / lengths[best]
    return float(starts[best]) if rise > max(least_rise, sigmas * error) else None


def _long_run_scatter(residuals: Floats) -> float:
    """Widen the scatter by how much each day resembles the last, since weather lasts for days."""
    squares = residuals @ residuals
    correlation = max(float(residuals[1:] @ residuals[:-1] / (squares + 1e-300)), 0.0)
    return float(np.sqrt(squares / (len(residuals) - 2) * (1 + correlation) / (1 - correlation)))
