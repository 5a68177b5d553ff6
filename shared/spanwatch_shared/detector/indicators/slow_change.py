"""Small and lasting changes, up or down: the latest days' medians against limits learnt from the baseline's days.

Temperature and the other modes predict much of a day's frequency. What is left is the change of each mode alone, and
of all together, as generalised least squares estimates it from the days' joint mean and covariance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle.frequency_model import TEMPERATURE_TERMS, DailyModel, FrequencyModel
from spanwatch_shared.bundle.rule import Rule, SlowRule
from spanwatch_shared.calendar_units import DAY_S, YEAR_DAYS
from spanwatch_shared.detector.days import as_rows, replay_days
from spanwatch_shared.detector.indicators import ALARM_SCORE, Reading, reading, without_alarm
from spanwatch_shared.detector.indicators.frequencies import Series, median
from spanwatch_shared.detector.indicators.phrases import below_or_above, drop_in_percent, subject
from spanwatch_shared.detector.memory import Memory

NAME = "slow_change"
_MOST_FOLDS = 12
_ROUNDS = 12
_ODD_SIGMAS = 3.0
_LEAST_SCATTER = 2e-4
_LEAST_SCATTER_C = 0.3
"""Of a day's frequency and of its temperature, so that no two are ever taken to move exactly together."""
_SEASON_DAYS = 7
"""A day of the baseline stands for those this near it."""


@dataclass(frozen=True)
class _Changes:
    """Shape (days, directions): all modes together, and then each alone. NaN where a day cannot tell."""

    sizes: Floats
    standard_errors: Floats


def fit(series: Series, model: FrequencyModel, rule: Rule) -> FrequencyModel:
    """Learn how the days scatter, and set the limits on whole weeks that are left out of the fit."""
    if not series.is_dated or model.days <= rule.slow.first_days:
        return model
    by_number = {
        memory.days[-1].number: memory.days[-1]
        for memory in replay_days(series, rule.slow)
        if memory.days
    }
    rows = as_rows(list(by_number.values()))
    if model.range_c is None:
        rows[:, -TEMPERATURE_TERMS:] = np.nan
    is_thawed = ~_is_frozen(rows, rule.slow)
    numbers = np.array(list(by_number))[is_thawed]
    rows = rows[is_thawed]
    if len(rows) < rule.slow.first_days:
        return model

    # A short baseline is cut in four at least, so that each fit has most of it.
    block_days = min(rule.slow.block_days, (numbers[-1] - numbers[0]) // 4 + 1)
    folds = np.unique((numbers - numbers[0]) // block_days, return_inverse=True)[1] % _MOST_FOLDS
    in_errors = np.full((len(rows), 1 + series.ratios.shape[1]), np.nan)
    for fold in range(folds.max() + 1):
        held_out = folds == fold
        changes = _changes(rows[held_out], *_fit_usual_days(rows[~held_out]))
        in_errors[held_out] = changes.sizes / changes.standard_errors
    limits = _limits(in_errors, rule.slow)

    celsius = rows[:, -TEMPERATURE_TERMS]
    range_c = (
        (float(np.nanmin(celsius)), float(np.nanmax(celsius)))
        if np.isfinite(celsius).any()
        else None
    )
    days_of_year = np.unique(np.floor(numbers % YEAR_DAYS))
    return replace(model, daily=DailyModel(*_fit_usual_days(rows), limits, days_of_year, range_c))


def read(today: Series, memory: Memory, model: FrequencyModel, rule: Rule) -> Reading | None:
    daily = model.daily
    days = memory.days
    if daily is None or len(days) < rule.slow.least_days:
        return None
    rows = as_rows(days)
    if daily.range_c is None:
        rows[:, -TEMPERATURE_TERMS:] = np.nan
    numbers = np.array([day.number for day in days])
    cover = _cover(numbers, rows[:, -TEMPERATURE_TERMS], model, today.is_dated, rule.slow)
    ages = today.times_s[0] // DAY_S - numbers
    is_recent = (ages > 0) & (ages <= rule.slow.oldest_days)
    judged = np.flatnonzero(is_recent & (cover > 0) & ~_is_frozen(rows, rule.slow))[
        -rule.slow.days :
    ]
    if len(judged) < rule.slow.least_days:
        return None
    rows = rows[judged]

    changes = _changes(rows, daily.mean, daily.covariance)
    learnt = np.maximum(daily.limits * changes.standard_errors, rule.slow.least_change)
    constant = np.maximum(_constant_limits(rows, model, rule), learnt)
    limits = learnt * (constant / learnt) ** (1 - cover[judged, None])
    shares = _lasting((changes.sizes / limits).T, rule.slow)
    if np.isnan(shares).all():
        return None

    # A change shows in several directions. Of those in the gravest state, the one that explains it best is named.
    states = np.floor(np.minimum(np.abs(shares), ALARM_SCORE))
    merits = np.abs(
        median((changes.sizes / changes.standard_errors).T) if np.nanmax(states) else shares
    )
    worst = int(np.nanargmax(np.where(states == np.nanmax(states), merits, np.nan)))
    change = float(median(changes.sizes[:, worst]))
    limit = (
        abs(change / shares[worst]) if change * shares[worst] else float(median(limits[:, worst]))
    )
    found = reading(NAME, abs(change), limit, 2 * limit, 0.0, worst - 1 if worst else None)
    # Frost stiffens some modes more than others, and so leaves the rest looking low beside them.
    has_dropped = change < 0 and _is_under_usual(rows, daily, worst)
    found = found if has_dropped and not model.may_be_frozen else without_alarm(found)
    return found and replace(found, value=-change)


def explain(reading: Reading, changes: Floats, modes_hz: Sequence[float]) -> str:
    expected = (
        "what the baseline expects"
        if reading.mode is None
        else "what the baseline and the other modes predict"
    )
    return (
        f"{subject(reading.mode, modes_hz)} {below_or_above(-reading.value)} {expected}, "
        f"over the last few days (limit {drop_in_percent(reading.limit)})."
    )


def _is_frozen(rows: Floats, rule: SlowRule) -> Mask:
    return np.asarray((rows[:, -TEMPERATURE_TERMS:-1] < rule.frozen_c).any(axis=1))


def _precisions(known: Mask, covariance: Floats) -> Floats:
    """Invert, for each day, the covariance of what it has. The rest is 0. Shape (days, terms, terms)."""
    both = known[:, :, None] & known[:, None, :]
    return np.asarray(np.linalg.inv(np.where(both, covariance, np.eye(len(covariance)))) * both)


def _fit_usual_days(rows: Floats) -> tuple[Floats, Floats]:
    """Estimate the mean and covariance again without the odd days, which would blur how the modes go together."""
    changes = _changes(rows, *_mean_and_covariance(rows))
    is_odd = (np.abs(changes.sizes) > _ODD_SIGMAS * changes.standard_errors).any(axis=1)
    return _mean_and_covariance(rows[~is_odd])


def _mean_and_covariance(rows: Floats) -> tuple[Floats, Floats]:
    """Estimate both from rows with blanks, by expectation and maximisation."""
    known = np.isfinite(rows)
    counts = np.maximum(known.sum(axis=0), 1)
    mode_count = rows.shape[1] - TEMPERATURE_TERMS
    floor = np.repeat([_LEAST_SCATTER, _LEAST_SCATTER_C], [mode_count, TEMPERATURE_TERMS]) ** 2
    mean = np.nansum(rows, axis=0) / counts
    variances = np.nansum((rows - mean) ** 2, axis=0) / counts
    # A term that was seldom seen is trusted less, so that a few days cannot make it predict the others.
    prior = np.diag(floor + variances / counts)
    covariance = np.diag(variances) + prior
    patterns, which = np.unique(known, axis=0, return_inverse=True)
    for _ in range(_ROUNDS):
        gains = covariance @ _precisions(patterns, covariance)
        filled = mean + np.einsum("dij,dj->di", gains[which], np.where(known, rows - mean, 0))
        unexplained = (
            covariance - np.average(gains, axis=0, weights=np.bincount(which)) @ covariance
        )
        mean = filled.mean(axis=0)
        covariance = np.cov(filled.T, bias=True) + unexplained + prior
    return mean, (covariance + covariance.T) / 2


def _changes(rows: Floats, mean: Floats, covariance: Floats) -> _Changes:
    mode_count = rows.shape[1] - TEMPERATURE_TERMS
    each_mode = np.eye(mode_count, rows.shape[1])
    directions = np.vstack([each_mode.sum(axis=0), each_mode])
    weights = directions @ _precisions(np.isfinite(rows), covariance.astype(float))
    information = np.einsum("dkt,kt->dk", weights, directions)
    information[information <= 0] = np.nan
    sizes = np.einsum("dkt,dt->dk", weights, np.nan_to_num(rows - mean)) / information
    return _Changes(sizes, information**-0.5)


def _lasting(values: Floats, rule: SlowRule) -> Floats:
    """Take the median over the days, which are the last axis. NaN where too few of them tell."""
    return np.where(np.isfinite(values).sum(axis=-1) >= rule.least_days, median(values), np.nan)


def _limits(in_errors: Floats, rule: SlowRule) -> Floats:
    """Set each direction's limit from held-out days' changes, in standard errors."""
    lasting = _lasting(np.lib.stride_tricks.sliding_window_view(in_errors, rule.days, axis=0), rule)
    counts = np.isfinite(lasting).sum(axis=0)
    # Until many days show otherwise, a lasting change scatters as much as a single day's.
    scatter = np.sqrt((np.nansum(lasting**2, axis=0) + rule.days) / (counts + rule.days))
    return np.asarray(
        np.maximum(
            rule.sigmas * scatter, rule.over_worst * np.nan_to_num(np.abs(lasting)).max(axis=0)
        )
    )


def _cover(
    numbers: Floats, celsius: Floats, model: FrequencyModel, is_dated: bool, rule: SlowRule
) -> Floats:
    """Say how far the baseline has seen each day's conditions, from 0 to 1."""
    assert model.daily
    apart_days = np.abs(
        (numbers[:, None] - model.daily.days_of_year + YEAR_DAYS / 2) % YEAR_DAYS - YEAR_DAYS / 2
    )
    seen = (
        np.clip(1 - (apart_days.min(axis=1) - _SEASON_DAYS) / rule.season_reach_days, 0, 1)
        * is_dated
    )
    if model.daily.range_c:
        outside_c = np.abs(celsius - celsius.clip(*model.daily.range_c))
        by_temperature = np.maximum(seen, rule.temperature_share) * np.maximum(
            1 - outside_c / rule.temperature_reach_c, 0
        )
        seen = np.where(np.isnan(celsius), seen, by_temperature)
    maturity = min((model.days - rule.first_days) / (rule.mature_days - rule.first_days), 1)
    return np.asarray(seen * maturity)


def _constant_limits(rows: Floats, model: FrequencyModel, rule: Rule) -> Floats:
    """Give the limits for `watch` under conditions that the baseline has not seen, shape (days, directions)."""
    limits = rule.frequency
    together = np.where(
        np.isnan(rows[:, -TEMPERATURE_TERMS]), limits.season_drop, limits.common_drop
    )
    alone = np.maximum(limits.pattern, limits.sigmas * model.standard_errors[1:])
    return np.asarray(
        rule.watch_share * np.column_stack([together, np.tile(alone, (len(rows), 1))])
    )


def _is_under_usual(rows: Floats, daily: DailyModel, direction: int) -> bool:
    """Say whether the frequencies of a direction lie under those that temperature alone predicts."""
    if direction:
        alone = np.full_like(rows, np.nan)
        kept = [direction - 1, *range(-TEMPERATURE_TERMS, 0)]
        alone[:, kept] = rows[:, kept]
        return bool(median(_changes(alone, daily.mean, daily.covariance).sizes[:, direction]) < 0)
    return any(_is_under_usual(rows, daily, each) for each in range(1, len(daily.limits)))
