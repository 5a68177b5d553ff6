"""Frequencies against those of a few minutes before. It needs no thermometer, and works from the first day.

Once a step has passed the limit for `alarm`, what came before it stays the reference until it is undone.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.indicators import Reading, reading
from spanwatch_shared.detector.indicators.frequencies import (
    LEAST_FOR_MEDIAN,
    Comparison,
    Series,
    median_of,
    wait_s,
)
from spanwatch_shared.detector.indicators.phrases import drop_in_percent, subject
from spanwatch_shared.detector.memory import Memory, Rise, Sample, Step

NAME = "sudden_change"
_CHANCE_SHARE = 0.5
"""A step must last for several windows, over which chance evens out."""
_RISEN_SHARE = 0.7
"""Of the limit on a drop. A rise this large is remembered, so that its end is not taken for a drop."""
_UNDONE_SHARE = 0.5
"""Of the limit for `alarm`."""


@dataclass(frozen=True, slots=True)
class _Limits:
    """For `alarm`, before any allowance for a gap."""

    together: float
    as_only_mode: list[float]
    """For each mode, where it is the only one that can be compared."""
    among_others: list[float]


@dataclass(frozen=True, slots=True)
class _Reference:
    ratios: list[float]
    drift: float
    """How far the temperature could have moved the modes in a gap since."""


@dataclass(slots=True)
class _Drop:
    size: float
    limit: float
    mode: int | None
    """None if it is of all modes together."""


def read(series: Series, compared: Comparison, memory: Memory, rule: Rule) -> list[Reading | None]:
    errors = _CHANCE_SHARE * compared.errors[0]
    ratios = series.ratios
    if not ratios.shape[1]:  # A model with no modes follows its whole band.
        ratios = compared.common_change[:, None]
        errors = errors[[0, 0]]
    common_error, *mode_errors = errors.tolist()
    limits = _Limits(
        together=math.hypot(rule.frequency.sudden_drop, common_error),
        as_only_mode=[math.hypot(rule.frequency.sudden_drop, each) for each in mode_errors],
        among_others=[math.hypot(rule.frequency.sudden_drop_of_one, each) for each in mode_errors],
    )
    samples = map(Sample, series.times_s.tolist(), ratios.tolist(), series.temperatures_c.tolist())
    return [_read_one(sample, series.window_s, limits, memory, rule) for sample in samples]


def explain(reading: Reading, changes: Floats, modes_hz: Sequence[float]) -> str:
    drop = drop_in_percent(reading.value)
    limit = drop_in_percent(reading.limit)
    mode = reading.mode if modes_hz else None
    return f"{subject(mode, modes_hz)} {drop} lower after a sudden change (limit {limit})."


def _read_one(
    now: Sample, window_s: float, limits: _Limits, memory: Memory, rule: Rule
) -> Reading | None:
    gap_s = now.time_s - memory.recent[-1].time_s if memory.recent else 0.0
    earlier = _remember(now, window_s, memory, rule)
    _age_step(gap_s, memory, rule)
    if memory.step:
        reference = _Reference(memory.step.before, memory.step.drift)
    elif len(earlier) >= rule.least_measurements:
        reference = _reference(earlier, now, window_s, limits, memory, rule)
    else:
        return None

    sizes = {mode: before - now.ratios[mode] for mode, before in enumerate(reference.ratios)}
    sizes = {mode: size for mode, size in sizes.items() if not math.isnan(size)}
    if not sizes:
        return None
    drop = _worst(sizes, limits, reference.drift)
    if memory.step and memory.step.has_lasted:
        # What the temperature adds later is no part of the step.
        drop.size = min(drop.size, memory.step.limit_share * drop.limit)

    can_be_a_slip = drop.mode is not None or len(sizes) < LEAST_FOR_MEDIAN
    wait = wait_s(drop.size, rule.lasting_s, can_be_a_slip, rule)
    if drop.size >= drop.limit:
        _hold_step(reference, drop, now.time_s, gap_s, wait, memory, rule)
    elif (
        memory.step
        and drop.size < _UNDONE_SHARE * drop.limit
        and memory.step.mode in (None, *sizes)
    ):
        memory.step = None
    return reading(NAME, drop.size, rule.watch_share * drop.limit, drop.limit, wait, drop.mode)


def _remember(now: Sample, window_s: float, memory: Memory, rule: Rule) -> list[Sample]:
    """Keep a measurement, and give those of the last minutes before its window."""
    recent = memory.recent
    count = len(recent)
    recent.append(now)
    while count and recent[count - 1].time_s > now.time_s - window_s:
        count -= 1
    oldest_s = recent[count - 1].time_s - rule.frequency.sudden_reference_s
    while count > rule.least_measurements and recent[0].time_s < oldest_s:
        del recent[0]
        count -= 1
    return recent[:count]


def _reference(
    earlier: Sequence[Sample],
    now: Sample,
    window_s: float,
    limits: _Limits,
    memory: Memory,
    rule: Rule,
) -> _Reference:
    """Take each mode's median before the window or, if it has suddenly risen within a day, its level before that."""
    drift = _drift(earlier, now.time_s - window_s, rule)
    columns = zip(*[sample.ratios for sample in earlier], strict=True)
    levels = [median_of(column) for column in columns]

    memory.rises = [rise for rise in memory.rises if abs(now.time_s - rise.time_s) < DAY_S]
    for rise in memory.rises:
        levels[rise.mode] = min(levels[rise.mode], rise.before)
    for mode, level in enumerate(levels):
        has_risen = now.ratios[mode] - level > _RISEN_SHARE * (limits.as_only_mode[mode] + drift)
        if has_risen and all(rise.mode != mode for rise in memory.rises):
            memory.rises.append(Rise(mode, level, now.time_s))
    return _Reference(levels, drift)


def _drift(earlier: Sequence[Sample], time_s: float, rule: Rule) -> float:
    """Say how far the temperature could have moved the modes in any gap since the reference, or within it."""
    middle = earlier[(len(earlier) - 1) // 2]
    gap_since_s = time_s - earlier[-1].time_s
    gap_within_s = time_s - middle.time_s - rule.frequency.sudden_reference_s
    return rule.frequency.fastest_drift_per_hour * max(gap_since_s, gap_within_s) / 3600


def _worst(sizes: Mapping[int, float], limits: _Limits, drift: float) -> _Drop:
    """Find the drop that is largest beside its limit."""
    if len(sizes) == 1:
        [(mode, size)] = sizes.items()
        return _Drop(size, limits.as_only_mode[mode] + drift, mode)
    worst = _Drop(median_of(sizes.values()), limits.together + drift, None)
    for mode, size in sizes.items():
        limit = limits.among_others[mode] + drift
        if size / limit > worst.size / worst.limit:
            worst = _Drop(size, limit, mode)
    return worst


def _hold_step(
    reference: _Reference,
    drop: _Drop,
    time_s: float,
    gap_s: float,
    wait: float,
    memory: Memory,
    rule: Rule,
) -> None:
    """Keep the reference of a drop that is over its limit, and note once that has lasted."""
    if memory.step is None:
        patience_s = max(rule.frequency.sudden_reference_s, rule.least_measurements * gap_s)
        memory.step = Step(reference.ratios, reference.drift, drop.mode, time_s, patience_s)
    step = memory.step
    step.mode = drop.mode
    step.count += 1
    step.limit_share = max(step.limit_share, drop.size / drop.limit)
    step.under_s = 0.0
    if step.count >= rule.least_measurements and time_s - step.first_s + gap_s >= wait:
        step.has_lasted = True


def _age_step(gap_s: float, memory: Memory, rule: Rule) -> None:
    """Forget a step that ended before it had lasted, so that later days are not measured against it."""
    step = memory.step
    if step is None or step.has_lasted:
        return
    is_too_old = gap_s > max(step.patience_s, rule.window.longest_s)
    if is_too_old or step.under_s > step.patience_s:
        memory.step = None
    else:
        step.under_s += min(gap_s, step.patience_s / rule.least_measurements)
