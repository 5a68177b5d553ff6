"""The one rule that turns readings into a verdict.

An indicator that cannot measure neither adds to the case for an alarm, nor takes from it, nor ends one.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators import ALARM_SCORE, WATCH_SCORE, Reading
from spanwatch_shared.detector.memory import Case, Cause, Memory
from spanwatch_shared.detector.reports import REPORT_S, State

_ROUNDING_S = 1e-6


@dataclass(frozen=True, slots=True)
class Verdict:
    state: State
    score: float
    deciding: Reading
    """The reading with the highest score."""
    held: bool
    """Whether an alarm stands only because it has not yet been cleared."""
    readings: Sequence[Reading]


def joint_score(readings: Iterable[Reading]) -> float:
    """Take the highest score. While all are under 1 they add up, as chances do, and so never reach it together."""
    scores = [reading.score for reading in readings]
    highest = max(scores)
    return highest if highest >= WATCH_SCORE else 1 - math.prod([1 - score for score in scores])


def decide(
    readings: Iterable[Reading | None],
    time_s: float,
    memory: Memory,
    rule: Rule,
    *,
    changes: Sequence[float] = (),
    in_range: bool = True,
) -> Verdict | None:
    """Judge one measurement, and keep its part in the case for an alarm in `memory`.

    `changes` is each mode's from its expected frequency, or NaN if it was not found. `in_range` is whether the baseline
    has seen this temperature. The result is None if nothing was measured.
    """
    measured = [reading for reading in readings if reading]
    if not measured:
        return None
    missing = [mode for mode, change in enumerate(changes) if math.isnan(change)]
    deciding = measured[0]
    for reading in measured:
        if reading.score > deciding.score:
            deciding = reading
        if reading.score >= ALARM_SCORE:
            if _add_to_case(reading, time_s, memory, rule):
                _raise_alarm(reading, changes, memory, rule)
        elif (case := memory.cases.get(reading.indicator)) and case.mode not in missing:
            del memory.cases[reading.indicator]
    memory.time_s = time_s
    is_calm = deciding.score <= WATCH_SCORE
    if memory.causes:
        _count_calm(measured if is_calm else None, missing, memory, rule)

    if memory.causes:
        state = State.ALARM
    elif not in_range:
        state = State.OUT_OF_RANGE
    else:
        state = State.HEALTHY if is_calm else State.WATCH
    held = state is State.ALARM and deciding.score < ALARM_SCORE
    return Verdict(state, joint_score(measured), deciding, held, measured)


def _add_to_case(reading: Reading, time_s: float, memory: Memory, rule: Rule) -> bool:
    """Count the time for which the reading has been over its limit, and say whether that is enough for an alarm."""
    previous_s = time_s - REPORT_S if memory.time_s is None else memory.time_s
    case = memory.cases.setdefault(reading.indicator, Case(reading.mode, previous_s))
    # Short blanks count, if the mode was low on both sides of them. No one measurement vouches for a long gap.
    since_s = case.last_s if time_s - case.last_s <= reading.wait_s else previous_s
    case.lasted_s += min(max(time_s - since_s, 0), reading.wait_s / rule.least_measurements)
    case.count += 1
    case.mode = reading.mode
    case.last_s = time_s
    return case.count >= rule.least_measurements and case.lasted_s >= reading.wait_s - _ROUNDING_S


def _raise_alarm(reading: Reading, changes: Sequence[float], memory: Memory, rule: Rule) -> None:
    """Note what must be calm for the alarm to end: this indicator, and every mode that is low."""
    causes: list[tuple[str | None, int | None]] = [(reading.indicator, reading.mode)]
    causes += [
        (None, mode) for mode, change in enumerate(changes) if change < -rule.frequency.common_drop
    ]
    known = {(cause.indicator, cause.mode) for cause in memory.causes}
    memory.causes += [Cause(*cause) for cause in causes if cause not in known]


def _count_calm(
    calm: Sequence[Reading] | None, missing: Collection[int], memory: Memory, rule: Rule
) -> None:
    """Count a measurement for each cause that it speaks of. `calm` is its readings, or None if one is in `watch`."""
    for cause in memory.causes:
        if calm is None:
            cause.calm_count = 0
        elif cause.mode not in missing and any(
            cause.indicator in (None, reading.indicator) for reading in calm
        ):
            cause.calm_count += 1
    if all(cause.calm_count >= rule.calm_measurements for cause in memory.causes):
        memory.causes.clear()
