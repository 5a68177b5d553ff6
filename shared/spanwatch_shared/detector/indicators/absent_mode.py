"""A mode that has not been found for more days than the baseline ever showed, while others have."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.days import replay_days
from spanwatch_shared.detector.indicators import Reading, reading, without_alarm
from spanwatch_shared.detector.indicators.frequencies import Series
from spanwatch_shared.detector.indicators.phrases import mode_name
from spanwatch_shared.detector.memory import Memory

NAME = "absent_mode"
_FOR_EVER_DAYS = 1_000_000
"""Of a column that the baseline's table left blank."""


def fit(series: Series, model: FrequencyModel, rule: Rule) -> FrequencyModel:
    if not series.is_dated:
        return model
    counts = [memory.absent_days for memory in replay_days(series, rule.slow) if memory.absent_days]
    longest = np.where(
        np.isfinite(series.ratios).any(axis=0), np.max(counts, axis=0), _FOR_EVER_DAYS
    )
    return replace(model, longest_absences=tuple(longest.tolist()))


def read(today: Series, memory: Memory, model: FrequencyModel, rule: Rule) -> Reading | None:
    """A quiet week hides a faint mode too, so it raises no alarm."""
    longest = model.longest_absences
    absent_days = memory.absent_days
    if not longest or not absent_days:
        return None
    limits = [rule.slow.days + rule.slow.absence_margin * count for count in longest]
    mode = max(range(len(limits)), key=lambda each: absent_days[each] / limits[each])
    if absent_days[mode] <= limits[mode]:
        return None
    return without_alarm(
        reading(NAME, absent_days[mode], limits[mode], 2 * limits[mode], 0.0, mode)
    )


def explain(reading: Reading, changes: Floats, modes_hz: Sequence[float]) -> str:
    assert reading.mode is not None
    return f"The {mode_name(modes_hz[reading.mode])} has not been found for {reading.value:.0f} days, while others have."
