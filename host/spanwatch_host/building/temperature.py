"""Fits a baseline's frequencies to temperature, and lets each indicator learn from them."""

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators.frequencies import Series, median, median_of_others
from spanwatch_shared.detector.indicators.registry import SERIES_INDICATORS
from spanwatch_shared.detector.temperature import knot_weights

_KNOTS_C = (-10.0, -4.0, -2.0, 0.0, 2.0, 10.0, 20.0, 30.0)
_LEAST_IN_REGIME = 30
_SIGMAS_IN_MEDIAN_STEP = 0.954
"""Two normal draws lie so many standard deviations apart, in the median."""
_TAIL = 0.995
_DAYS_STOOD_FOR = 7


def fit_frequencies(
    values: Floats, temperatures_c: Floats, times: Floats, errors: Floats, rule: Rule
) -> FrequencyModel:
    """Learn all that the indicators of frequency need.

    `values` are logarithms of frequency, shape (observations, series), with NaN where one is missing, as in
    `temperatures_c` and `times`. With under half of the temperatures, none is used.
    """
    model = fit_curves(values, temperatures_c, errors, days_covered(times), rule)
    is_dated = bool(np.isfinite(times).all())
    order = np.argsort(times, kind="stable")
    series = Series(
        np.nan_to_num(times[order]),
        is_dated,
        values[order, 1:],
        temperatures_c[order],
        rule.quick_s,
    )
    for indicator in SERIES_INDICATORS:
        if indicator.fit:
            model = indicator.fit(series, model, rule)
    return model


def fit_curves(
    values: Floats, temperatures_c: Floats, errors: Floats, days: float, rule: Rule
) -> FrequencyModel:
    """Fit curves that may bend sharply near freezing and only gently elsewhere."""
    dated = np.isfinite(temperatures_c)
    if dated.mean() < 0.5:
        temperatures_c = np.zeros(len(values))
        knots_c = np.zeros(1)
    else:
        values = values[dated]
        temperatures_c = temperatures_c[dated]
        coldest = temperatures_c.min()
        warmest = max(temperatures_c.max(), temperatures_c.min() + 0.5)
        inner = [knot for knot in _KNOTS_C if coldest + _room(knot) < knot < warmest - _room(knot)]
        knots_c = np.array([coldest, *inner, warmest])

    basis = knot_weights(temperatures_c, knots_c)
    slopes = np.diff(np.eye(len(knots_c)), axis=0) / np.diff(knots_c)[:, None]
    bends = np.diff(slopes, axis=0) * np.where(np.abs(knots_c[1:-1]) <= 4, 1.0, 10.0)[:, None]
    penalty = slopes.T @ slopes + bends.T @ bends
    frost_c = 2 * rule.frequency.freezing_c
    centres, below, above = np.zeros((3, values.shape[1], len(knots_c)))
    for series, column in enumerate(values.T):
        known = np.isfinite(column)
        if not known.any():
            continue
        centres[series] = np.linalg.solve(
            basis[known].T @ basis[known] + penalty, basis[known].T @ column[known]
        )
        residuals = column - basis @ centres[series]
        for knot, knot_c in enumerate(knots_c):
            # Ice comes and goes more slowly than the air cools, so frost scatters more than warmth does.
            regime = known & ((temperatures_c < frost_c) == (knot_c < frost_c))
            tails = np.quantile(
                residuals[regime if regime.sum() >= _LEAST_IN_REGIME else known], [1 - _TAIL, _TAIL]
            )
            below[series, knot] = max(-tails[0], 0)
            above[series, knot] = max(tails[1], 0)
    return FrequencyModel(knots_c, centres, below, above, errors, days)


def compensated(values: Floats, temperatures_c: Floats, rule: Rule) -> Floats:
    """Take from each series what temperature explains, so that a warm afternoon is not taken for scatter."""
    curves = fit_curves(values, temperatures_c, np.zeros(values.shape[1]), 1, rule)
    if curves.range_c is None:
        return values
    return np.asarray(values - knot_weights(temperatures_c, curves.knots_c) @ curves.centres.T)


def standard_errors(steps: Floats) -> Floats:
    """Of one measurement of each series, from the steps between independent ones, shape (steps, series).

    Where hours lie between them, the weather moves all modes together, and that is no error of any one.
    """
    modes = steps[:, 1:]
    apart = modes - median_of_others(modes)
    sizes = median(np.abs(steps).T)
    sizes[1:] = np.fmin(sizes[1:], median(np.abs(apart).T))
    return np.asarray(np.nan_to_num(sizes) / _SIGMAS_IN_MEDIAN_STEP)


def confusion_errors(modes_hz: Floats, rule: Rule) -> Floats:
    """The least standard error of each mode: one that is taken for its close neighbour below seems to drop."""
    spacings = np.log(modes_hz[:, None] / modes_hz)
    return np.asarray(
        np.where(spacings < rule.tracking.close_modes, spacings, 0).max(axis=1)
        / rule.frequency.sigmas
    )


def days_covered(times: Floats) -> float:
    """Each day with signal stands for those up to the next one, but for a week at most. Undated signal is one day."""
    days = np.unique(times[np.isfinite(times)] // 86400)
    return 1.0 + float(np.minimum(np.diff(days), _DAYS_STOOD_FOR).sum())


def _room(knot_c: float) -> float:
    """The degrees of baseline that a knot needs on each side."""
    return 1.0 if abs(knot_c) <= 4 else 3.0
