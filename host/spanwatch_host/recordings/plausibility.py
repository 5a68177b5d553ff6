"""Values that cannot be one sensor's accelerations in their unit, whatever the headings say."""

import numpy as np

from spanwatch_host.recordings.contents import NoAccelerationError
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import GRAVITY

CHECKED_ROWS = 400
"""How many of a file's first rows these checks are given."""
MOST_STEADY_G = 5.0
"""A sensor on a structure rests at up to 1 g, and its offset. Readings in m/s² that are taken for g rest at 9.8."""
_FILL_VALUES = (
    -999,
    -999.9,
    -999.99,
    -6999,
    -7999,
    -9999,
    -9999.9,
    -9999.99,
    -99999,
    -999999,
    7999,
    9999,
    99999,
)
_LEAST_FILL_G = 50.0
_SETTING_ROWS = 10
_FAR_TIMES = 20
_MOST_SENSORS = 16
_FEW_ROWS = 100


def steady_levels(values: Floats) -> Floats:
    """The size of each column's level, where it is far larger than the swings about it; otherwise 0."""
    known = values[np.isfinite(values).all(axis=1)]
    if len(known) < _FEW_ROWS:
        return np.zeros(values.shape[1])
    low, middle, high = np.sort(known, axis=0)[
        [len(known) // 10, len(known) // 2, -len(known) // 10]
    ]
    # One that never moves is a dead sensor, which is a fault of that channel alone.
    return np.where((high > low) & (np.abs(middle) > 3 * (high - low)), np.abs(middle), 0.0)


def least_fill(values: Floats, factors: Floats) -> Floats:
    """For each column, the size past which a number such as -9999 is no reading. Among counts, it may well be one."""
    usual = np.sort(np.nan_to_num(np.abs(values)), axis=0)[len(values) * 9 // 10]
    return np.asarray(np.maximum(_FAR_TIMES * usual, _LEAST_FILL_G * GRAVITY / np.abs(factors)))


def without_fill_values(values: Floats, least: Floats | None) -> Floats:
    """A logger's mark for no reading becomes NaN."""
    if least is not None and (huge := np.abs(values) > least).any():
        return np.where(huge & np.isin(values, _FILL_VALUES), np.nan, values)
    return values


def refuse_settings(values: Floats, name: str) -> None:
    """For a table with no header, whose first rows may hold a start or a rate."""
    if len(values) < _FEW_ROWS:
        return
    largest = np.fmax.reduce(np.abs(values[_SETTING_ROWS:]), axis=0)
    if ((np.abs(values[0]) > _FAR_TIMES * largest) & (largest > 0)).any():
        raise InputError(
            f"{name} begins with {', '.join(f'{each:.10g}' for each in values[0, :8])}, far from all that follows, "
            "as a row of settings is. Delete any such rows, or put # before them."
        )


def refuse_spectrum(values: Floats, name: str) -> None:
    """For a column beside unnamed rising numbers. Vibration swings both ways; amplitudes stand up from near zero."""
    known = values[np.isfinite(values)]
    if len(known) < _FEW_ROWS:
        return
    low, middle, high = np.quantile(known, [0, 0.5, 1])
    if 0 <= low < 0.75 * middle and high - middle > 3 * (middle - low):
        raise NoAccelerationError(
            f"{name} looks like a spectrum: it has peaks, and no value below zero. "
            "If its first column holds times, name it with `time_column`, as 'column 1'."
        )


def refuse_sensors_in_turn(times: Floats, values: Floats, name: str) -> None:
    """Rounded times repeat too. But then each row is most like the next, and not like one further on."""
    if len(times) < _FEW_ROWS:
        return
    count = round(len(times) / len(np.unique(times)))
    if not 1 < count <= _MOST_SENSORS:
        return
    next_row, next_time = (
        np.nansum(np.abs(values[lag:] - values[:-lag]), axis=0) for lag in (1, count)
    )
    if (next_time < 0.7 * next_row).any():
        raise InputError(
            f"{name} has {count} rows at each time, which look like those of {count} sensors in turn. Add a column "
            "that names each row's sensor. If they are one sensor's with rounded times, give its rate, `rate_hz`."
        )
