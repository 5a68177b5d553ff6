"""A drop of all frequencies that would be an alarm, but that the baseline may have been frozen."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.frost import may_be_frozen
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators import Reading, reading, without_alarm
from spanwatch_shared.detector.indicators.common_drop import common_drop_limits
from spanwatch_shared.detector.indicators.frequencies import Comparison, Series
from spanwatch_shared.detector.indicators.phrases import drop_in_percent
from spanwatch_shared.detector.memory import Memory

NAME = "drop_or_thaw"


def fit(series: Series, model: FrequencyModel, rule: Rule) -> FrequencyModel:
    compared = series.against(model, rule)
    low, high = np.quantile(np.nan_to_num(compared.common_change), [0.05, 0.95])
    swing = math.sqrt(max((high - low) ** 2 - compared.errors[0, 0] ** 2, 0))
    times = series.times_s if series.is_dated else np.empty(0)
    return replace(
        model, may_be_frozen=may_be_frozen(model.range_c, model.days, swing, times, rule.frequency)
    )


def read(series: Series, compared: Comparison, memory: Memory, rule: Rule) -> list[Reading | None]:
    if not compared.model.may_be_frozen:
        return [None] * len(series.times_s)
    _, unguarded = common_drop_limits(compared, rule, allow_for_thaw=False)
    _, guarded = common_drop_limits(compared, rule)
    rows = zip(
        (-compared.common_change).tolist(), unguarded.tolist(), guarded.tolist(), strict=True
    )
    return [
        without_alarm(reading(NAME, drop, least, most, rule.lasting_s))
        if least < drop < most
        else None
        for drop, least, most in rows
    ]


def explain(reading: Reading, changes: Floats, modes_hz: Sequence[float]) -> str:
    return (
        f"A drop of over {drop_in_percent(reading.limit)} is either damage or a thaw, "
        "since the baseline may have been recorded in frost."
    )
