"""A drop of all frequencies that would be an alarm, but that the baseline may have been frozen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators import Reading, reading, without_alarm
from spanwatch_shared.detector.indicators.common_drop import common_drop_limits
from spanwatch_shared.detector.indicators.frequencies import Comparison, Series
from spanwatch_shared.detector.indicators.phrases import drop_in_percent
from spanwatch_shared.detector.memory import DAY_S, Memory

NAME = "drop_or_thaw"
_YEAR_DAYS = 365.2425
_WINTER_BEGINS, _WINTER_DAYS = 334, 105
"""From December to the middle of March, where most bridges that freeze stand. Elsewhere the swings must tell."""
_THAWED_SHARE = 0.05
"""A baseline has seen the structure thawed if this share of it lies outside the winter."""


def fit(series: Series, model: FrequencyModel, rule: Rule) -> FrequencyModel:
    return replace(model, may_be_frozen=_may_be_frozen(series, model, rule))


def _may_be_frozen(series: Series, model: FrequencyModel, rule: Rule) -> bool:
    """Say whether ice may have stiffened a whole baseline: by the user's word, its temperatures, swings or dates."""
    if (frozen := frozen_by_temperature(model, rule)) is not None:
        return frozen
    if model.days > _WINTER_DAYS:
        return False
    # Ice that comes and goes moves all modes by more than a new day can.
    compared = series.against(model, rule)
    low, high = np.nanquantile(compared.common_change, [0.05, 0.95])
    if high - low > np.hypot(rule.frequency.common_drop, compared.errors[0, 0]):
        return True
    days_into_winter = (series.times_s / DAY_S - _WINTER_BEGINS) % _YEAR_DAYS
    return series.is_dated and bool(np.mean(days_into_winter > _WINTER_DAYS) < _THAWED_SHARE)


def frozen_by_temperature(model: FrequencyModel, rule: Rule) -> bool | None:
    """Go by the user's word, or else by the thermometer. None if there is neither."""
    limits = rule.frequency
    if limits.frost != "auto":
        return limits.frost == "possible"
    if model.range_c is None:
        return None
    # Ice melts more slowly than the air warms, so a cold baseline's own temperatures do not show that it had thawed.
    coldest_c, warmest_c = model.range_c
    return coldest_c < limits.freezing_c and warmest_c < limits.thawed_c


def read(series: Series, compared: Comparison, memory: Memory, rule: Rule) -> list[Reading | None]:
    if not compared.model.may_be_frozen:
        return [None] * len(series.times_s)
    _, unguarded = common_drop_limits(compared, rule, allow_for_thaw=False)
    _, guarded = common_drop_limits(compared, rule)
    rows = zip((-compared.common_change).tolist(), unguarded.tolist(), guarded.tolist(), strict=True)
    return [
        without_alarm(reading(NAME, drop, least, most, rule.lasting_s)) if least < drop < most else None
        for drop, least, most in rows
    ]


def explain(reading: Reading, changes: Floats, modes_hz: Sequence[float]) -> str:
    return (
        f"A drop of over {drop_in_percent(reading.limit)} is either damage or a thaw, "
        "since the baseline may have been recorded in frost."
    )
