"""Keeps a longer baseline from absorbing damage: the days whose frequencies have drifted from the old model's."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby

import numpy as np

from spanwatch_host.building.excerpts import measure_windows
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.finding import between
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators.pattern import pattern
from spanwatch_shared.detector.measurement import Measurement, Meter
from spanwatch_shared.errors import InputError

_MOST_OF_A_DAY = 0.25
"""A day has drifted if more than this share of its windows have."""


def without_drift(
    recordings: Sequence[Recording], meter: Meter, decision_s: float
) -> tuple[list[Recording], list[str]]:
    """Dated recordings without the days that have drifted, and a sentence on each run of those.

    Damage does not heal. So a day at a temperature that the old model never saw shares the fate of the next day that
    can be compared or, if there is none, of the last.
    """
    days: dict[date, list[Measurement]] = defaultdict(list)
    for measured in measure_windows(
        recordings, meter, meter.spectrum, decision_s, overlapping=False
    ):
        days[
            datetime.fromtimestamp((measured.window.minutes[-1].time or 0) - 1, UTC).date()
        ].append(measured)
    findings = {day: _drift(days[day], meter.rule) for day in sorted(days)}
    verdict = next((each for each in reversed(findings.values()) if each is not None), "")
    for day in reversed(findings):
        findings[day] = verdict = verdict if (found := findings[day]) is None else found

    kept = list[Recording]()
    left_out = []
    since: datetime | None = None
    for drifted, group in groupby(findings, key=lambda day: bool(findings[day])):
        run = list(group)
        if drifted:
            kept += _part(recordings, since, datetime.combine(run[0], time(), UTC))
            since = datetime.combine(run[-1] + timedelta(days=1), time(), UTC)
            when = f"{run[0]} to {run[-1]}" if len(run) > 1 else run[0]
            left_out.append(f"{when}, which has drifted from the old model: {findings[run[-1]]}")
    return kept + _part(recordings, since, None), left_out


def _drift(day: Sequence[Measurement], rule: Rule) -> str | None:
    """What has drifted; empty if nothing has, and None if the temperature leaves that open."""
    gaps = [each for window in day for each in pattern(window.comparison, rule) if each]
    if gaps and np.mean([each.score > 1 for each in gaps]) > _MOST_OF_A_DAY:
        return f"its modes have moved {max(each.value for each in gaps):.1%} against one another"
    compared = [each.comparison for each in day]
    compared = [
        each for each in compared if each.expected.season_known[0] and each.expected.in_range[0]
    ]
    if not compared:
        return None
    # A day's worth of windows at a known temperature shows half the drop that one window needs.
    limits = [
        math.hypot(rule.frequency.common_drop / 2, each.expected.below[0, 0]) for each in compared
    ]
    drops = -np.array([each.common_change[0] for each in compared])
    if np.mean(over := ~(drops <= limits)) <= _MOST_OF_A_DAY:
        return ""
    lowest = np.nanmax([0, *drops[over]])
    return (
        f"its frequencies are up to {lowest:.1%} lower at the same temperature"
        if lowest
        else "its modes are gone"
    )


def _part(
    recordings: Sequence[Recording], since: datetime | None, until: datetime | None
) -> list[Recording]:
    with suppress(InputError):  # There is no signal between those dates.
        return between(recordings, since, until)
    return []
