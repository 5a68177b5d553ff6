"""One mode's history, taken apart into what temperature explains and lasting steps.

A step is sought in daily medians. It must be far larger than what the same record does elsewhere in the same length
of time, so weather, seasons and gaps set their own limits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtri, ndtri

from spanwatch_host.building.temperature import fit_curves
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.temperature import knot_weights

DAY_S = 86400.0
WEEK_DAYS = 7
MONTH_DAYS = 30
"""Levels are compared over a week, for a sudden step, and over a month, for one that takes weeks."""
LEAST_DAYS = 6 * WEEK_DAYS
"""A shorter record does not show how far its weeks differ by chance."""
_RULE = Rule()
_SIGMAS = 5.0
"""Ten years of 24 modes hold some 12,000 weeks, and chance should make a step of none."""
_CONFIDENCE = 0.8
_SPREAD_SHARE = 0.8
"""The spread is taken from this quantile: high enough to feel the weather's tails, and under any other steps."""
_LEAST_KEPT = 0.6
"""A step lasts if the months on either side differ by this share of it."""
_LEAST_SHARE = 0.6
"""Without a temperature, the lowest days, up to this share, are taken to be free of frost."""
_THAW_DAYS = 3
_LONGEST_FROST_DAYS = 270
"""The longest winter, and still short of the next one."""
_FROST_MONTHS = (11, 12, 1, 2, 3, 4)
_MOST_STEPS = 20


@dataclass(frozen=True)
class Step:
    last_before_s: float
    first_after_s: float
    """The starts of the days on either side that could be searched."""
    change: float
    """The logarithm of the frequency after it over that before."""
    may_be_frost: bool = False


@dataclass(frozen=True)
class ModeHistory:
    steps: list[Step]
    days_searched: int
    least_step: float
    """The smallest sudden change that would be found away from gaps and frost. Infinite if none was sought."""
    curve: FrequencyModel | None
    """The logarithm of the frequency against temperature, before the first step. None without a temperature."""
    compensated_hz: Floats
    """Each row's frequency at `reference_c`, with the steps left in."""
    reference_c: float


@dataclass(frozen=True)
class _Days:
    numbers: Floats
    logs: Floats
    temperatures_c: Floats
    """All 0 if there is none."""

    @property
    def has_temperature(self) -> bool:
        return bool(self.temperatures_c.any())


@dataclass(frozen=True)
class _Medians:
    middles: Floats
    """Their days' numbers."""
    levels: Floats


@dataclass(frozen=True)
class _Jump:
    place: int
    """Of the first day after it."""
    change: float
    score: float
    """Its size over the limit."""


def analyse_mode(
    times_s: Floats, frequencies_hz: Floats, temperatures_c: Floats, *, is_dated: bool
) -> ModeHistory:
    """Find a mode's steps, and compensate it for temperature without losing them. Missing values are NaN."""
    logs = np.log(frequencies_hz)
    has_both = np.isfinite(logs + temperatures_c)
    plain = _daily(times_s, logs, np.zeros(len(logs)))
    if 2 * has_both.sum() <= np.isfinite(logs).sum():
        steps = _with_frost_marked(_find_steps(plain), plain, is_dated=is_dated)
        return ModeHistory(
            steps, len(plain.numbers), _least_step(plain, steps), None, frequencies_hz, np.nan
        )

    measured = _daily(times_s, logs, temperatures_c)
    thawed = _without_frost(measured)
    steps = _find_steps(thawed)
    unmeasured = np.setdiff1d(plain.numbers, measured.numbers)
    if len(unmeasured) >= WEEK_DAYS:  # The thermometer failed, and the accelerometer went on.
        steps += [
            step
            for step in _with_frost_marked(_find_steps(plain), plain, is_dated=is_dated)
            if step.first_after_s / DAY_S in unmeasured
            and not any(_overlap(step, other) for other in steps)
        ]
        steps.sort(key=lambda step: step.first_after_s)

    starts_s = [step.first_after_s for step in steps if not step.may_be_frost]
    stretches = np.searchsorted(starts_s, times_s[has_both], side="right")
    curve = _fit_beside_steps(logs[has_both], temperatures_c[has_both], stretches)
    reference_c = float(np.round(np.nanmedian(temperatures_c)))
    effect = on_curve(curve, temperatures_c) - on_curve(curve, np.array([reference_c]))
    searched = len(thawed.numbers) + len(unmeasured)
    return ModeHistory(
        steps, searched, _least_step(thawed, steps), curve, np.exp(logs - effect), reference_c
    )


def on_curve(curve: FrequencyModel, temperatures_c: Floats) -> Floats:
    """Give the logarithm of the frequency that a mode's curve expects at each temperature."""
    return np.asarray(np.interp(temperatures_c, curve.knots_c, curve.centres[0]))


def _least_step(days: _Days, steps: Sequence[Step]) -> float:
    if len(days.numbers) < LEAST_DAYS:
        return np.inf
    places = np.searchsorted(days.numbers * DAY_S, [step.first_after_s for step in steps]).tolist()
    edges = sorted({0, *places, len(days.numbers)})
    lag = WEEK_DAYS * float(np.median(np.diff(days.numbers)))
    share = 1.0 if days.has_temperature else _LEAST_SHARE
    medians = _medians(days, _residuals(days, places), edges, WEEK_DAYS, share)
    return _limit(days, medians, WEEK_DAYS, lag)


def _overlap(step: Step, other: Step) -> bool:
    margin_s = WEEK_DAYS * DAY_S
    return other.last_before_s - margin_s <= step.first_after_s <= other.first_after_s + margin_s


def _daily(times_s: Floats, logs: Floats, temperatures_c: Floats) -> _Days:
    rows = pd.DataFrame({"day": times_s // DAY_S, "log": logs, "celsius": temperatures_c})
    days = rows.dropna().groupby("day").median()
    return _Days(days.index.to_numpy(), days["log"].to_numpy(), days["celsius"].to_numpy())


def _without_frost(days: _Days) -> _Days:
    """Leave out cold days and those just after: ice stiffens a structure by its own laws."""
    cold = days.numbers[days.temperatures_c < _RULE.slow.frozen_c]
    kept = ~np.isin(days.numbers, cold[:, None] + np.arange(_THAW_DAYS + 1))
    return _Days(days.numbers[kept], days.logs[kept], days.temperatures_c[kept])


def _fit_beside_steps(logs: Floats, temperatures_c: Floats, stretches: Ints) -> FrequencyModel:
    """Fit one curve and a level for each stretch between steps, together, so that the curve takes up no step.

    The curve's fit is linear in its values. So the levels follow from what it leaves of the frequencies, and of
    each stretch's indicator (Frisch and Waugh).
    """
    later = (stretches[:, None] == np.unique(stretches)[1:]).astype(float)
    series = np.column_stack([logs, later])
    model = fit_curves(series, temperatures_c, np.zeros(series.shape[1]), 0.0, _RULE)
    left = series - knot_weights(temperatures_c, model.knots_c) @ model.centres.T
    levels = np.linalg.lstsq(later.T @ left[:, 1:], later.T @ left[:, 0], rcond=None)[0]
    return replace(model, centres=model.centres[:1] - levels @ model.centres[1:])


def _residuals(days: _Days, places: Sequence[int]) -> Floats:
    """Take temperature out of the days, given steps at these places."""
    if not days.has_temperature:
        return days.logs
    stretches = np.searchsorted(sorted(places), np.arange(len(days.logs)), side="right")
    curve = _fit_beside_steps(days.logs, days.temperatures_c, stretches)
    return days.logs - on_curve(curve, days.temperatures_c)


def _find_steps(days: _Days) -> list[Step]:
    """Add the clearest step while there is one; then drop any that the others have explained."""
    if len(days.numbers) < LEAST_DAYS:
        return []
    places: list[int] = []
    while len(places) < _MOST_STEPS:
        jumps = [
            _measure(days, _residuals(days, [*places, place]), place, places)
            for place in _candidates(days.numbers, _residuals(days, places), places)
        ]
        best = max(jumps, key=lambda jump: jump.score, default=None)
        if best is None or best.score < 1:
            break
        places = sorted([*places, best.place])
    while places:
        values = _residuals(days, places)
        jumps = [
            _measure(days, values, place, [each for each in places if each != place])
            for place in places
        ]
        weakest = min(jumps, key=lambda jump: jump.score)
        if weakest.score >= 1:
            starts_s = (days.numbers * DAY_S).tolist()
            return [
                Step(starts_s[each.place - 1], starts_s[each.place], each.change) for each in jumps
            ]
        places.remove(weakest.place)
    return []


def _candidates(numbers: Floats, values: Floats, places: Sequence[int]) -> set[int]:
    """Propose, in each stretch, the largest jumps that last, and the largest for the time that they took."""
    found = set()
    for start, stop in pairwise([0, *places, len(values)]):
        if stop - start < 2 * WEEK_DAYS:
            continue
        part = values[start:stop]
        weekly = _jumps(part, WEEK_DAYS)
        monthly = _jumps(part, MONTH_DAYS)
        lasting = np.minimum(np.abs(weekly), np.abs(monthly))
        speeds = lasting / _jumps(numbers[start:stop], WEEK_DAYS)
        for sizes in (lasting, speeds, np.abs(monthly)):
            found.add(start + _best_split(part, int(np.nanargmax(sizes))))
    return found


def _jumps(values: Floats, width: int) -> Floats:
    """Take the median of the days from each one on, less that of the days before it."""
    before = pd.Series(values).rolling(width, WEEK_DAYS).median().shift().to_numpy()
    after = pd.Series(values[::-1]).rolling(width, WEEK_DAYS).median().to_numpy()[::-1]
    return np.asarray(after - before)


def _best_split(values: Floats, near: int) -> int:
    """Find the day that best divides the level before from the level after. Medians alone blur it."""
    start = max(0, near - MONTH_DAYS)
    part = values[start : near + MONTH_DAYS]
    before = np.median(values[start:near])
    after = np.median(values[near : near + MONTH_DAYS])
    misfit = np.cumsum(np.abs(part - before) - np.abs(part - after))
    return int(np.clip(start + 1 + misfit.argmin(), WEEK_DAYS, len(values) - WEEK_DAYS))


def _measure(days: _Days, values: Floats, place: int, others: Sequence[int]) -> _Jump:
    """Score a jump over weeks and over months, and keep the clearer. Neither reaches past another step."""
    edges = sorted([0, place, *others, len(values)])
    start = edges[edges.index(place) - 1]
    stop = edges[edges.index(place) + 1]
    jumps = []
    for width in (WEEK_DAYS, MONTH_DAYS):
        before = slice(max(start, place - width), place)
        after = slice(place, min(stop, place + width))
        change = float(np.median(values[after]) - np.median(values[before]))
        lag = float(np.median(days.numbers[after]) - np.median(days.numbers[before]))
        shortest = min(width, place - start, stop - place)
        share = 1.0
        if not days.has_temperature:
            # Frost only raises a frequency, so its swings say nothing of a step below their level.
            side, stretch = (
                (after, values[place:stop]) if change > 0 else (before, values[start:place])
            )
            share = max(_LEAST_SHARE, float(np.mean(stretch <= values[side].max())))
        limit = _limit(days, _medians(days, values, edges, shortest, share), shortest, lag)
        jumps.append(_Jump(place, change, abs(change) / limit))
    weekly, monthly = jumps
    if monthly.change * weekly.change < _LEAST_KEPT * weekly.change**2:
        return monthly
    return max(jumps, key=lambda jump: jump.score)


def _limit(days: _Days, stretches: Sequence[_Medians], width: int, lag: float) -> float:
    """Say how far two medians of `width` days, `lag` days apart, can differ with no step between them.

    It is never more than the limit of a shorter lag, grown in proportion. That serves where the record has few such
    pairs, as beside a long gap. With temperature taken out, the longest lag that it has grows as a random walk does.
    """
    spacing = float(np.median(np.diff(days.numbers)))
    limits: list[float] = []
    tried = lag
    while tried >= width * spacing / 2:
        differences = np.concatenate(
            [_differences(each, tried, width * spacing / 2) for each in stretches]
        )
        independent = len(differences) * spacing / tried
        if independent >= 2:
            sigma = np.quantile(differences, _SPREAD_SHARE) / ndtri((1 + _SPREAD_SHARE) / 2)
            # A spread that is known from few pairs is widened to its upper confidence limit.
            widening = np.sqrt(independent / chdtri(independent, _CONFIDENCE))
            power = 0.5 if days.has_temperature and not limits else 1.0
            limits.append(float(_SIGMAS * widening * sigma * (lag / tried) ** power))
        tried /= 1.5
    return max(min(limits, default=np.inf), _RULE.slow.least_change)


def _medians(
    days: _Days, values: Floats, edges: Sequence[int], width: int, share: float
) -> list[_Medians]:
    """Take running medians in each stretch between steps, and keep the lowest `share` of them."""
    stretches = []
    for start, stop in pairwise(edges):
        part = np.stack([days.numbers[start:stop], values[start:stop]])
        middles, levels = np.median(sliding_window_view(part, min(width, stop - start), 1), axis=2)
        is_kept = levels <= np.quantile(levels, share)
        stretches.append(_Medians(middles[is_kept], levels[is_kept]))
    return stretches


def _differences(medians: _Medians, lag: float, tolerance: float) -> Floats:
    middles = medians.middles
    later = np.minimum(np.searchsorted(middles, middles + lag), len(middles) - 1)
    is_pair = np.abs(middles[later] - middles - lag) <= min(tolerance, lag / 4)
    return np.asarray(np.abs(medians.levels[later] - medians.levels)[is_pair])


def _with_frost_marked(steps: list[Step], days: _Days, *, is_dated: bool) -> list[Step]:
    """Mark what the weather could do where no thermometer shows it: a higher level that comes and goes in one winter.

    The record may also start or end frozen, which only the dates of a northern winter can suggest.
    """
    times_s = days.numbers * DAY_S
    weekly = pd.Series(days.logs).rolling(WEEK_DAYS, center=True).median().to_numpy()

    def may_be_frost(step: Step) -> bool:
        is_rise = step.change > 0
        place = int(np.searchsorted(times_s, step.first_after_s))
        lower = days.logs[place - WEEK_DAYS : place] if is_rise else days.logs[place:][:WEEK_DAYS]
        apart_s = times_s - step.first_after_s if is_rise else step.last_before_s - times_s
        is_in_reach = (apart_s >= 0) & (apart_s < _LONGEST_FROST_DAYS * DAY_S)
        if (weekly[is_in_reach] < np.median(lower) + (1 - _LEAST_KEPT) * abs(step.change)).any():
            return True
        edge = -1 if is_rise else 0
        is_winter = is_dated and _is_winter(times_s[edge]) and _is_winter(times_s[place - 1])
        return bool(is_in_reach[edge] and is_winter)

    return [replace(step, may_be_frost=may_be_frost(step)) for step in steps]


def _is_winter(time_s: float) -> bool:
    return datetime.fromtimestamp(time_s, UTC).month in _FROST_MONTHS
