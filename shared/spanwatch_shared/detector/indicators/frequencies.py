"""The modes' frequencies against those that the baseline expects, for many measurements at once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators import ALARM_SCORE, Reading, to_score
from spanwatch_shared.detector.temperature import Expectation, expect

LEAST_FOR_MEDIAN = 3
"""One mode whose tracker has slipped moves the median of two, and not that of three."""


@dataclass(frozen=True)
class Comparison:
    """Logarithms, with a row for each measurement and NaN for what was not measured."""

    model: FrequencyModel
    expected: Expectation
    changes: Floats
    """Of each mode from its expected frequency, shape (measurements, modes)."""
    common_change: Floats
    """The median of those."""
    errors: Floats
    """How far chance alone could move each series, shape (measurements, series)."""
    own_swings: Floats
    """How far each mode can move by itself, in the baseline or by chance, shape (measurements, modes)."""
    unseen_share: float
    """Of a year: 1 for a baseline of a day, and 0 for one that has seen every season."""

    @property
    def stiffening(self) -> Floats:
        """How far all modes lie above any that the baseline showed at this temperature."""
        return np.asarray(self.common_change - self.expected.above[:, 0])

    def narrowing(self, rule: Rule) -> float:
        """Give the share of a new day's allowance that is still needed, which falls as the baseline grows."""
        return rule.frequency.mature_share + (1 - rule.frequency.mature_share) * self.unseen_share

    def swing_margin(self, rule: Rule) -> float:
        """Give the least limit for `alarm`, in the baseline's swings. It grows as `slow_change` takes over."""
        return 1 + (rule.frequency.swing_margin - 1) * (1 - self.unseen_share)


@dataclass(frozen=True)
class Series:
    """Measured frequencies in time order."""

    times_s: Floats
    is_dated: bool
    """Whether those are Unix times, and so tell the season."""
    ratios: Floats
    """The logarithm of each mode's frequency over the baseline's, shape (measurements, modes). NaN if not found."""
    temperatures_c: Floats
    window_s: float
    """The time that one measurement takes in."""

    def part(self, rows: slice) -> "Series":
        return Series(
            self.times_s[rows],
            self.is_dated,
            self.ratios[rows],
            self.temperatures_c[rows],
            self.window_s,
        )

    def against(self, model: FrequencyModel, rule: Rule) -> Comparison:
        return compare(
            model,
            np.column_stack([median(self.ratios), self.ratios]),
            self.temperatures_c,
            1.0,
            rule,
        )


def compare(
    model: FrequencyModel, ratios: Floats, temperatures_c: Floats, coverage: float, rule: Rule
) -> Comparison:
    """Compare log ratios of shape (measurements, series) with the model. The band's stands in if no mode is found."""
    found = np.isfinite(ratios[:, 1:]).any(axis=1)
    expected = expect(
        model, temperatures_c, np.where(found, median(ratios[:, 1:]), ratios[:, 0]), rule.frequency
    )
    changes = ratios - expected.centre
    errors = np.broadcast_to(
        rule.frequency.sigmas * model.standard_errors / np.sqrt(coverage), ratios.shape
    )
    beyond_common = np.sqrt(np.maximum(expected.below[:, 1:] ** 2 - expected.below[:, :1] ** 2, 0))
    return Comparison(
        model=model,
        expected=expected,
        changes=changes[:, 1:],
        common_change=np.where(found, median(changes[:, 1:]), changes[:, 0]),
        errors=errors,
        own_swings=np.maximum(beyond_common, errors[:, 1:]),
        unseen_share=max(0.0, 1 - model.days / rule.frequency.mature_days),
    )


def median(values: Floats) -> Floats:
    """Take the median along the last axis, passing over NaN. NumPy's `nanmedian` takes ten times as long, and warns."""
    if values.size == values.shape[-1]:
        return np.full(values.shape[:-1], median_of(values.ravel().tolist()))
    if not values.shape[-1]:
        return np.full(values.shape[:-1], np.nan)
    ordered = np.sort(values.reshape(-1, values.shape[-1]), axis=1)
    rows = np.arange(len(ordered))
    counts = np.isfinite(ordered).sum(axis=1)
    return np.asarray((ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2).reshape(
        values.shape[:-1]
    )


def median_of(values: Iterable[float]) -> float:
    """Take the median of a few plain numbers, passing over NaN. `statistics` would cost a node a megabyte."""
    known = sorted([value for value in values if not math.isnan(value)])
    return (known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2 if known else math.nan


def median_of_others(values: Floats) -> Floats:
    """Take, for each column of each row, the median of the row's other columns."""
    return median(np.where(np.eye(values.shape[1], dtype=bool), np.nan, values[:, None, :]))


def wait_s(drop: float, usual_s: float, can_be_a_slip: bool, rule: Rule) -> float:
    """Say how long a drop must last for an alarm. It `can_be_a_slip` of the tracker if one mode could make it."""
    least_s = rule.slip_s if can_be_a_slip else 0.0
    return least_s if drop > rule.frequency.grave_drop else max(least_s, usual_s)


def drop_readings(
    indicator: str,
    drops: Floats,
    watch: Floats,
    alarm: Floats,
    waits_s: Iterable[float],
    modes: Iterable[int | None],
) -> list[Reading | None]:
    """Score a drop in each measurement."""
    scores = to_score(drops, watch, alarm)
    limits = np.where(scores >= ALARM_SCORE, alarm, watch)
    rows = zip(scores.tolist(), drops.tolist(), limits.tolist(), waits_s, modes, strict=True)
    return [
        None if math.isnan(drop) else Reading(indicator, score, drop, limit, wait, mode)
        for score, drop, limit, wait, mode in rows
    ]
