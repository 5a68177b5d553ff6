"""What a column's first values look like, by which a guess from its name is checked."""

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.units import GRAVITY

_FEW_VALUES = 8
_TREND_ROWS = 12
"""Rows this far apart are the same sensor's, where two, three, four or six take turns."""
_GRAVITY_LEVELS = np.array([1.0, GRAVITY, 1000.0])
"""In g, m/s² and mg."""
_GRAVITY_TOLERANCE = 0.05


def rises(values: Floats) -> bool:
    """Tell whether these finite values go up in nearly every row, as times do."""
    steps = np.diff(values)
    return bool(
        len(steps) >= _FEW_VALUES and (steps >= 0).mean() > 0.98 and (steps > 0).mean() > 0.9
    )


def never_falls(values: Floats) -> bool:
    """Tell whether these finite values go up now and then and never down, as times cut to the second do."""
    steps = np.diff(values)
    return bool((steps > 0).any() and (steps >= 0).all())


def trends(values: Floats) -> bool:
    """Tell whether these finite values move one way on the whole, as times do even if they jitter or run back."""
    lag = max(1, min(_TREND_ROWS, len(values) // 3))
    moves = np.sign(values[lag:] - values[:-lag])
    return bool(abs(moves.sum()) > np.abs(moves).sum() / 2)


def are_distinct(values: Floats) -> bool:
    """Tell whether no value comes twice, as among times that were shuffled."""
    return len(np.unique(values)) == len(values)


def counts(values: Floats) -> bool:
    """Tell whether these finite values are whole numbers that move by one step, and perhaps start over."""
    if len(values) <= _FEW_VALUES or (values[:_FEW_VALUES] % 1).any() or (values % 1).any():
        return False
    steps = np.diff(values)
    moves = steps[steps != 0]
    if len(moves) < 2:
        return False
    step = np.median(moves)
    restarts = moves[moves != step]
    span = np.ptp(values)
    return bool(span > abs(step) > 0 and (restarts == -np.sign(step) * span).all())


def oscillates(values: Floats) -> bool:
    """Tell whether these finite values take many levels, and go down about as often as up."""
    steps = np.diff(values)
    ups = int((steps > 0).sum())
    downs = int((steps < 0).sum())
    return min(ups, downs) > len(steps) / 4 and len(np.unique(values)) >= _FEW_VALUES


def rests_at_zero(values: Floats) -> bool:
    """Tell whether these finite values swing to both sides of zero."""
    return bool(abs(values.mean()) < values.std() and values.min() < 0 < values.max())


def rests_at_1_g(values: Floats) -> bool:
    """Tell whether these finite values lie about gravity, in one of the usual units."""
    return bool((np.abs(abs(values.mean()) / _GRAVITY_LEVELS - 1) < _GRAVITY_TOLERANCE).any())


def rests_below_1_g(values: Floats) -> bool:
    """Tell whether these finite values lie where a tilted axis does, in g."""
    return bool(abs(values.mean()) < 1)


def keeps_its_sign(values: Floats) -> bool:
    """Tell whether there are values, and all lie to one side of zero."""
    return bool(len(values) and not ((values < 0).any() and (values > 0).any()))


def is_magnitude(values: Floats, axes: Floats) -> bool:
    """Whether it is the length of the vector of those three, to within its rounding."""
    if not len(values) or (values < 0).any():
        return False
    known = np.isfinite(values + axes.sum(axis=1))
    values = values[known]
    axes = axes[known]
    levels = np.unique(values)
    if len(levels) < 8:
        return False
    error = np.abs(np.linalg.norm(axes, axis=1) - values)
    nearest_axis = np.abs(np.abs(axes) - values[:, None]).mean(axis=0).min()
    return bool(
        error.max() <= 2 * np.diff(levels).min() + 1e-6 * levels[-1] and error.mean() < nearest_axis
    )
