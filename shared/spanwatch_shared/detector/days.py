"""Each day's median frequencies and mean temperature. A median passes over blanks, and over slips of the tracker."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.rule import SlowRule
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.indicators.frequencies import Series, median
from spanwatch_shared.detector.memory import Day, Memory, Sample

_LAG_DAYS = 3
_MILD_C = 15.0
"""It keeps the term for curvature near the size of a temperature, and apart from it."""


def add_to_today(series: Series, memory: Memory, rule: SlowRule) -> None:
    """Keep a sample of measurements that all lie in one day. If that is a new one, end the last."""
    times_s = series.times_s
    if memory.today and memory.today[-1].time_s // DAY_S != times_s[0] // DAY_S:
        end_today(memory, rule)
    # The last of each slot is kept, since the first after a pause has only part of a window.
    slots = (times_s // rule.sample_s).tolist()
    if memory.today and memory.today[-1].time_s // rule.sample_s == slots[0]:
        memory.today.pop()
    for row in {slot: row for row, slot in enumerate(slots)}.values():
        memory.today.append(
            Sample(
                float(times_s[row]), series.ratios[row].tolist(), float(series.temperatures_c[row])
            )
        )


def end_today(memory: Memory, rule: SlowRule) -> None:
    samples = memory.today
    memory.today = []
    medians = median(np.array([sample.ratios for sample in samples]).T).tolist()
    if all(map(math.isnan, medians)):
        return
    day = Day(
        int(samples[0].time_s // DAY_S),
        medians,
        _mean([sample.temperature_c for sample in samples]),
    )
    absent_days = memory.absent_days or [0] * len(medians)
    memory.absent_days = [
        count + 1 if math.isnan(ratio) else 0
        for count, ratio in zip(absent_days, medians, strict=True)
    ]
    # By count and not by date, so that a clock that was wrong for a day costs no other.
    others = [each for each in memory.days if each.number != day.number]
    memory.days = [*others[-rule.oldest_days - _LAG_DAYS :], day]


def day_slices(times_s: Floats) -> Iterator[slice]:
    """Cut times that are in order into their days."""
    starts = (1 + np.flatnonzero(np.diff(times_s // DAY_S))).tolist()
    return map(slice, [0, *starts], [*starts, len(times_s)])


def replay_days(series: Series, rule: SlowRule) -> Iterator[Memory]:
    """Give the memory that a detector would have at the end of each day of a baseline."""
    memory = Memory()
    for rows in day_slices(series.times_s):
        add_to_today(series.part(rows), memory, rule)
        end_today(memory, rule)
        yield memory


def as_rows(days: Sequence[Day]) -> Floats:
    """Lay days out as `DailyModel` has them, with NaN for what is not known."""
    celsius = {day.number: day.temperature_c for day in days}
    rows = []
    for day in days:
        before_c = [celsius.get(day.number - lag, math.nan) for lag in range(1, _LAG_DAYS + 1)]
        curvature = (day.temperature_c - _MILD_C) ** 2 / _MILD_C
        rows.append([*day.medians, day.temperature_c, before_c[0], _mean(before_c), curvature])
    return np.array(rows)


def _mean(values: Sequence[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return sum(known) / len(known) if known else math.nan
