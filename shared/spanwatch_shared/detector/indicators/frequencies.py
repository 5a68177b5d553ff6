"""The modes' frequencies against the baseline's: their common drop and their pattern, for many rows at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators import Indicator, Reading, to_score
from spanwatch_shared.detector.temperature import Expectation, expect


@dataclass(frozen=True)
class Comparison:
    """Logarithms, with a row for each measurement and NaN for what was not measured."""

    expected: Expectation
    changes: Floats
    """Of each mode from its expected frequency, shape (measurements, modes)."""
    common_change: Floats
    """The median of those."""
    errors: Floats
    """How far chance alone could move each series, shape (measurements, series)."""
    novelty: float
    """1 for a baseline of a day, and 0 for one that has seen the year."""

    @property
    def stiffening(self) -> Floats:
        """How far all modes lie above any that the baseline showed at this temperature."""
        return np.asarray(self.common_change - self.expected.above[:, 0])


def compare(model: FrequencyModel, ratios: Floats, temperatures_c: Floats, coverage: float, rule: Rule) -> Comparison:
    """`ratios` has shape (measurements, series), in logarithms. The band's stands in if no mode is found."""
    found = np.isfinite(ratios[:, 1:]).any(axis=1)
    expected = expect(model, temperatures_c, np.where(found, median(ratios[:, 1:]), ratios[:, 0]), rule.frequency)
    changes = ratios - expected.centre
    errors = np.broadcast_to(rule.frequency.sigmas * model.standard_errors / np.sqrt(coverage), ratios.shape)
    novelty = max(0.0, 1 - model.days / rule.frequency.mature_days)
    return Comparison(expected, changes[:, 1:], np.where(found, median(changes[:, 1:]), changes[:, 0]), errors, novelty)


def common_drop_limits(compared: Comparison, rule: Rule) -> tuple[Floats, Floats]:
    """The limits for `watch` and for `alarm`."""
    limits, expected = rule.frequency, compared.expected
    usual = np.maximum(expected.below[:, 0], compared.errors[:, 0])
    alarm = np.hypot(limits.common_drop * _narrowing(compared, rule), usual)
    watch = np.maximum(rule.watch_share * alarm, (usual + alarm) / 2)
    outside = np.maximum(
        limits.drop_per_degree_warmer * expected.degrees_outside,
        -limits.drop_per_degree_colder * expected.degrees_outside,
    )
    # However long a baseline is, it has seen a thaw only if it has seen warm days too.
    unseen = np.where(expected.season_known, 0, limits.seasonal_drop * compared.novelty)
    return watch + outside, np.maximum(alarm, unseen) + outside


def common_drop(compared: Comparison, rule: Rule) -> list[Reading | None]:
    """Uniform softening. Without a thermometer a season can do as much, so its limit for `alarm` is far wider."""
    drop = -compared.common_change
    waits_s = np.where(drop > rule.frequency.grave_drop, 0, rule.lasting_s)
    return _readings(Indicator.COMMON_DROP, drop, *common_drop_limits(compared, rule), waits_s)


def pattern(compared: Comparison, rule: Rule) -> list[Reading | None]:
    """How far a mode has moved against the others. Local damage does that; temperature moves them together."""
    changes, below, limits = compared.changes, compared.expected.below, rule.frequency
    count = changes.shape[1]
    if count < 2:
        return [None] * len(changes)
    others = median(np.where(np.eye(count, dtype=bool), np.nan, changes[:, None, :]))
    # Frost stiffens some modes more than others, so a gap counts only as far as its lower side has dropped.
    gaps = np.minimum(np.abs(others - changes), -np.minimum(changes, others))
    own = np.maximum(np.sqrt(np.maximum(below[:, 1:] ** 2 - below[:, :1] ** 2, 0)), compared.errors[:, 1:])
    uneven = np.hypot(
        limits.uneven_share * np.where(others == others, others, 0), limits.uneven_swing_share * below[:, :1]
    )
    alarm = np.hypot(np.maximum(limits.pattern * _narrowing(compared, rule), own / rule.watch_share), uneven)
    shares = np.fmax(gaps / alarm, -np.inf)
    modes, worst = shares.argmax(axis=1), shares.max(axis=1, initial=1e-9)
    # Several modes that drop against the rest are a stronger case than one, so their limit is lower.
    together = (np.where((changes < others) & (shares > 0), shares, 0) ** 4).sum(axis=1) ** 0.25
    alarm = np.maximum(
        alarm * (worst / np.maximum(together, worst))[:, None], np.hypot(own, uneven) / rule.watch_share**0.5
    )
    gap, own, uneven, alarm = (each[np.arange(len(modes)), modes] for each in (gaps, own, uneven, alarm))
    watch = np.maximum(rule.watch_share * alarm, (np.hypot(own, uneven) + alarm) / 2)
    waits_s = np.where(gap > limits.grave_drop, 0, rule.quick_s)
    return _readings(Indicator.PATTERN, gap, watch, alarm, waits_s, modes.tolist())


def median(values: Floats) -> Floats:
    """Along the last axis, passing over NaN. NumPy's `nanmedian` takes ten times as long, and warns of empty rows."""
    if values.size == values.shape[-1]:
        return np.full(values.shape[:-1], median_of(values.ravel().tolist()))
    if not values.shape[-1]:
        return np.full(values.shape[:-1], np.nan)
    ordered = np.sort(values.reshape(-1, values.shape[-1]), axis=1)
    rows, counts = np.arange(len(ordered)), np.isfinite(ordered).sum(axis=1)
    return np.asarray((ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2).reshape(values.shape[:-1])


def median_of(values: Iterable[float]) -> float:
    """The same for a few plain numbers. `statistics` would cost a node a megabyte."""
    known = sorted(value for value in values if value == value)
    return (known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2 if known else np.nan


def _narrowing(compared: Comparison, rule: Rule) -> float:
    return rule.frequency.mature_share + (1 - rule.frequency.mature_share) * compared.novelty


def _readings(
    indicator: Indicator,
    values: Floats,
    watch: Floats,
    alarm: Floats,
    waits_s: Floats,
    modes: list[int] | None = None,
) -> list[Reading | None]:
    scores = to_score(values, watch, alarm)
    columns = (each.tolist() for each in (scores, values, np.where(scores >= 2, alarm, watch), waits_s))
    concerned: Sequence[int | None] = modes if modes else [None] * len(values)
    rows = zip(*columns, concerned, strict=True)
    return [Reading(indicator, *row) if row[1] == row[1] else None for row in rows]
