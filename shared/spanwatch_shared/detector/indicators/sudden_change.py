"""Frequencies against those of a few minutes before. It needs no thermometer, and works from the first day.

Once a step has passed the limit for `alarm`, what came before it stays the reference until it is undone.
"""

import math
from collections.abc import Sequence

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.indicators import ALARM_SCORE, Reading, reading
from spanwatch_shared.detector.indicators.frequencies import Comparison, Series, median_of, wait_s
from spanwatch_shared.detector.indicators.phrases import drop_in_percent, subject
from spanwatch_shared.detector.memory import Memory, Rise, Sample, Step

NAME = "sudden_change"
_CHANCE_SHARE = 0.5
"""A step must last for several windows, over which chance evens out."""
_RISEN_SHARE = 0.7
_UNDONE_SHARE = 0.5
"""Of the limit for `alarm`."""


def read(series: Series, compared: Comparison, memory: Memory, rule: Rule) -> list[Reading | None]:
    limits = rule.frequency
    errors = _CHANCE_SHARE * compared.errors[0]
    ratios = series.ratios
    if not ratios.shape[1]:  # A model with no modes follows its whole band.
        ratios = compared.common_change[:, None]
        errors = errors[[0, 0]]
    of_all = [math.hypot(limits.sudden_drop, error) for error in errors.tolist()]
    of_one = [math.hypot(limits.sudden_drop_of_one, error) for error in errors[1:].tolist()]
    samples = map(Sample, series.times_s.tolist(), ratios.tolist(), series.temperatures_c.tolist())
    return [_read_one(sample, series.window_s, of_all, of_one, memory, rule) for sample in samples]


def explain(reading: Reading, changes: Floats, modes_hz: Sequence[float]) -> str:
    drop = drop_in_percent(reading.value)
    limit = drop_in_percent(reading.limit)
    mode = reading.mode if modes_hz else None
    return f"{subject(mode, modes_hz)} {drop} lower after a sudden change (limit {limit})."


def _read_one(
    now: Sample,
    window_s: float,
    of_all: Sequence[float],
    of_one: Sequence[float],
    memory: Memory,
    rule: Rule,
) -> Reading | None:
    """`of_all` is the limit on a common drop as all modes show it, then as each does. `of_one` is each mode's own."""
    earlier = _remember(now, window_s, memory, rule)
    gap_s = now.time_s - memory.recent[-2].time_s if len(memory.recent) > 1 else 0.0
    if memory.step and _was_a_dip(memory.step, gap_s, rule):
        memory.step = None
    if memory.step:
        before = memory.step.before
        drift = memory.step.drift
        memory.step.under_s += min(gap_s, memory.step.patience_s / rule.least_measurements)
    elif len(earlier) >= rule.least_measurements:
        drift = _drift(earlier, now.time_s - window_s, rule)
        before = _reference(earlier, now, of_all[1:], drift, memory)
    else:
        return None

    drops = {mode: then - now.ratios[mode] for mode, then in enumerate(before)}
    drops = {mode: drop for mode, drop in drops.items() if not math.isnan(drop)}
    if not drops:
        return None
    drop, limit, mode = _worst(drops, of_all, of_one, drift)
    if (
        memory.step and memory.step.has_lasted
    ):  # What the weather adds later is no part of the step.
        drop = min(drop, memory.step.limit_share * limit)
    wait = wait_s(drop, rule.lasting_s, mode is not None or len(drops) < 3, rule)
    found = reading(NAME, drop, rule.watch_share * limit, limit, wait, mode)

    if found and found.score >= ALARM_SCORE:
        patience_s = max(rule.frequency.sudden_reference_s, rule.least_measurements * gap_s)
        step = memory.step = memory.step or Step(before, drift, mode, now.time_s, patience_s)
        step.mode = mode
        step.count += 1
        step.limit_share = max(step.limit_share, drop / limit)
        step.under_s = 0.0
        step.has_lasted |= (
            step.count >= rule.least_measurements and now.time_s - step.first_s + gap_s >= wait
        )
    elif memory.step and drop < _UNDONE_SHARE * limit and memory.step.mode in (None, *drops):
        memory.step = None
    return found


def _remember(now: Sample, window_s: float, memory: Memory, rule: Rule) -> list[Sample]:
    """Keep a measurement, and give those of the last minutes before its window."""
    recent = memory.recent
    recent.append(now)
    count = len(recent) - 1
    while count and recent[count - 1].time_s > now.time_s - window_s:
        count -= 1
    while (
        count > rule.least_measurements
        and recent[0].time_s < recent[count - 1].time_s - rule.frequency.sudden_reference_s
    ):
        del recent[0]
        count -= 1
    return recent[:count]


def _reference(
    earlier: Sequence[Sample], now: Sample, limits: Sequence[float], drift: float, memory: Memory
) -> list[float]:
    """Take each mode's median before the window or, if it has suddenly risen within a day, its level before that."""
    levels = [
        median_of(column) for column in zip(*[sample.ratios for sample in earlier], strict=True)
    ]
    memory.rises = [rise for rise in memory.rises if abs(now.time_s - rise.time_s) < DAY_S]
    for rise in memory.rises:
        levels[rise.mode] = min(levels[rise.mode], rise.before)
    for mode, level in enumerate(levels):
        has_risen = now.ratios[mode] - level > _RISEN_SHARE * (limits[mode] + drift)
        if has_risen and all(rise.mode != mode for rise in memory.rises):
            memory.rises.append(Rise(mode, level, now.time_s))
    return levels


def _drift(earlier: Sequence[Sample], time_s: float, rule: Rule) -> float:
    """Say how far the temperature could have moved the modes in any gap since the reference, or within it."""
    since_middle_s = (
        time_s - earlier[(len(earlier) - 1) // 2].time_s - rule.frequency.sudden_reference_s
    )
    return (
        rule.frequency.fastest_drift_per_hour
        * max(time_s - earlier[-1].time_s, since_middle_s)
        / 3600
    )


def _was_a_dip(step: Step, gap_s: float, rule: Rule) -> bool:
    """Say whether a step ended before it had lasted, so that the weather must not be measured against it for good."""
    is_too_old = gap_s > max(step.patience_s, rule.window.longest_s)
    return not step.has_lasted and (step.under_s > step.patience_s or is_too_old)


def _worst(
    drops: dict[int, float], of_all: Sequence[float], of_one: Sequence[float], drift: float
) -> tuple[float, float, int | None]:
    """Find the drop that is largest beside its limit: that drop, the limit, and its mode unless it is common."""
    if len(drops) == 1:
        [(only, drop)] = drops.items()
        return drop, of_all[1 + only] + drift, only
    worst: tuple[float, float, int | None] = (median_of(drops.values()), of_all[0] + drift, None)
    for mode, drop in drops.items():
        if drop / (of_one[mode] + drift) > worst[0] / worst[1]:
            worst = (drop, of_one[mode] + drift, mode)
    return worst
