"""Fit each kind of `Course` to one component's history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from spanwatch_host.forecast.models.calibration import Calibration, Drift
from spanwatch_host.forecast.models.change import (
    FOLDS,
    LASTING_INPUTS,
    SEARCHES,
    USUAL_SETTINGS,
    Change,
    Examples,
    Inputs,
    fit_change,
    search_settings,
    seeing_only,
)
from spanwatch_host.forecast.models.course import Course
from spanwatch_host.forecast.models.deterioration import find_repairs, fit_deterioration
from spanwatch_host.forecast.models.history import (
    MAX_HORIZON,
    Pairs,
    horizons_vary,
    recency,
)
from spanwatch_host.forecast.models.paper import AgeModel
from spanwatch_host.forecast.models.spread import Spread
from spanwatch_host.forecast.models.transitions import Transitions
from spanwatch_shared.arrays import Floats, Ints

MAX_PAIRS = 150_000
LEAST_PAIRS = 30
_SCATTER_DATING = 4
"""Scatter dates this many times as fast as the mean does."""
_FEWER_PAIRS = 40_000
_FALL_SHARE = 0.25
"""As `Transitions` has it. A lower mean mostly stands for fewer repairs, which makes few more structures poor."""
_LONG_TRIAL = 0.5
_SHORT_TRIAL = 0.2
"""The shares of the history's years that are held out. A drift takes years to show; scatter dates quickly."""
_TRIAL_PAIRS = 10_000
_LEAST_TRIAL_PAIRS = 200
_AGE_REACH = 10
"""Without a history, a structure is taken to stray as far in this many years as its like differ among themselves."""


def fit_as_before(
    history: pd.DataFrame,
    pairs: Pairs,
    inputs: Inputs,
    do_nothing: Course | None,
    steps: int,
    poor: float,
    rng: Generator,
) -> tuple[Course, Change, float]:
    """Fit the course with upkeep as before, and calibrate it on held-out years.

    Also gives the model that sees the rating alone, and the error on structures left out of the fit.
    """
    examples = _examples(history, pairs, inputs, rng)
    settings = np.array([search_settings(examples, inputs, rng) for _ in range(SEARCHES)])
    course, left_out = _fit_course(examples, inputs, settings, do_nothing, steps, rng)
    found = history["condition"].to_numpy()[pairs.end]
    rmse = float(np.sqrt(np.mean((found - left_out) ** 2)))
    plain = seeing_only(
        ("condition", "rank"), np.append(np.zeros(settings.shape[1] - 2), settings[0, -2:])
    )
    by_rating, _ = fit_change(_fewer(examples), inputs, plain[None], steps, rng)

    def trial(share: float) -> _Trial | None:
        if not (split := _split(history, pairs, share)):
            return None
        earlier, later = split
        known = _examples(history, earlier, inputs, rng)
        then, _ = _fit_course(known, inputs, settings[:1], do_nothing, steps, rng)
        ahead = later.years_apart(history)
        mean = _expected(then, history.iloc[later.start], ahead)
        return _Trial.of(then, do_nothing, history, later, mean)

    long = trial(_LONG_TRIAL)
    short = trial(_SHORT_TRIAL)
    if long and short:
        course = replace(course, drift=_drift([long, short]))
    if not short:  # With no years to hold out, the structures that were left out stand in.
        some = np.arange(min(len(found), _TRIAL_PAIRS))
        short = _Trial.of(course, do_nothing, history, pairs.where(some), left_out[some])
    course = replace(course, calibration=short.calibration(course.drift, poor))
    return course, by_rating, rmse


def _examples(history: pd.DataFrame, pairs: Pairs, inputs: Inputs, rng: Generator) -> Examples:
    year = history["year"].to_numpy()
    condition = history["condition"].to_numpy()
    rows = history.iloc[pairs.start]
    return Examples(
        inputs.with_ages(rows, rng),
        pairs.years_apart(history),
        condition[pairs.end] - condition[pairs.start],
        pd.factorize(rows["structure"])[0] % FOLDS,
        recency(year[pairs.end]),
    )


def _fewer(examples: Examples) -> Examples:
    return examples.where(np.arange(min(len(examples.years), _FEWER_PAIRS)))


def _fit_course(
    examples: Examples,
    inputs: Inputs,
    settings: Floats,
    do_nothing: Course | None,
    steps: int,
    rng: Generator,
) -> tuple[Course, Floats]:
    """Fit the course at the given settings, and give each example's mean from a fit without its structure."""
    years = examples.years
    start = examples.rows["condition"].to_numpy()
    end = start + examples.change
    change, left_out = fit_change(examples, inputs, settings, steps, rng)
    stride, reach = map(int, np.quantile(years, [0.5, 0.995], method="lower"))
    left_out = np.clip(start + left_out, 0, 1)
    fewer = _fewer(examples)
    # Searched gains fit one stride a little better, but their errors add up over several.
    lasting = np.array([seeing_only(LASTING_INPUTS, USUAL_SETTINGS)] * min(2, len(settings)))
    onward, _ = fit_change(fewer, inputs, lasting, steps, rng)
    course = Course(change, None, stride, None, onward=onward)
    if steps:
        moves = _transitions(start, years, end, examples.weight, steps, reach)
        moves = replace(moves, fall_share=_FALL_SHARE)
        return replace(course, transitions=moves, far_apart=not horizons_vary(years)), left_out
    years = fewer.years
    start = start[:_FEWER_PAIRS]
    end = end[:_FEWER_PAIRS]
    errors = end - left_out[:_FEWER_PAIRS]
    far = np.flatnonzero(years > stride)
    errors[far] = end[far] - _expected(course, fewer.rows.iloc[far], years[far])
    if do_nothing:  # As in a forecast, where it is the least that is expected.
        errors = np.minimum(errors, end - _expected(do_nothing, fewer.rows, years))
    # The newest outcomes set the scatter, unless they are few.
    weight = fewer.weight**_SCATTER_DATING + fewer.weight * 100 / len(years)
    return replace(course, spread=Spread.fit(start, years, errors, weight, reach)), left_out


def _expected(course: Course, rows: pd.DataFrame, years: Ints) -> Floats:
    return np.asarray(course.path(rows, years)[np.arange(len(years)), years])


def _split(history: pd.DataFrame, pairs: Pairs, share: float) -> tuple[Pairs, Pairs] | None:
    """Hold out a share of the years: give the pairs known before, and those from each last rating into them."""
    year = history["year"].to_numpy()
    span = min(year.max() - np.quantile(year, 0.01), MAX_HORIZON)
    origin = year.max() - round(share * span)
    known = np.flatnonzero(year[pairs.end] <= origin)[:_TRIAL_PAIRS]
    if len(known) < _LEAST_TRIAL_PAIRS:
        return None
    from_last = (year[pairs.start] <= origin) & (year[pairs.start + 1] > origin)
    # A model that had to guess the nearer years says nothing of one that has seen them.
    ahead = pairs.years_apart(history)
    seen = ahead >= np.quantile(ahead[known], 0.1)
    # Else the split may only part the structures of odd years from those of even ones.
    followed = history["step"].notna().to_numpy()[pairs.start]
    held = np.flatnonzero(from_last & seen & followed)[:_TRIAL_PAIRS]
    return (pairs.where(known), pairs.where(held)) if len(held) >= _LEAST_TRIAL_PAIRS else None


@dataclass(frozen=True)
class _Trial:
    """A course, its forecasts of outcomes that it has not seen, and what the inspectors found."""

    course: Course
    structure: Ints
    start: Floats
    ahead: Ints
    mean: Floats
    year: Ints
    found: Floats

    @classmethod
    def of(
        cls,
        course: Course,
        do_nothing: Course | None,
        history: pd.DataFrame,
        later: Pairs,
        mean: Floats,
    ) -> "_Trial":
        rows = history.iloc[later.start]
        year = history["year"].to_numpy()[later.end]
        ahead = later.years_apart(history)
        if do_nothing:
            mean = np.maximum(mean, _expected(do_nothing, rows, ahead))
        found = history["condition"].to_numpy()[later.end]
        start = rows["condition"].to_numpy()
        return cls(course, rows["structure"].to_numpy(), start, ahead, mean, year, found)

    def calibration(self, drift: Drift, poor: float) -> Calibration:
        """Calibrate the chance of poor that the course would have given, had it allowed for the drift."""
        mean = np.clip(self.mean + drift.over(MAX_HORIZON)[self.ahead], 0, 1)
        no_tail = np.zeros(len(mean))
        scatter = self.course.about(mean[:, None], self.start, self.ahead[:, None], no_tail, poor)
        weight = recency(self.year) ** _SCATTER_DATING
        # A structure's outcomes repeat one another, so together they count once.
        weight = weight / weight.mean() / np.bincount(self.structure)[self.structure]
        return Calibration.fit(poor, scatter.chance[:, 0], self.found <= poor, weight)


def _drift(trials: Sequence[_Trial]) -> Drift:
    return Drift.fit(
        np.concatenate([trial.found - trial.mean for trial in trials]),
        np.concatenate([trial.ahead for trial in trials]),
        np.concatenate([trial.year for trial in trials]),
    )


def fit_do_nothing(
    history: pd.DataFrame, pairs: Pairs, inputs: Inputs, steps: int, rng: Generator
) -> Course | None:
    repaired = find_repairs(history, 1 / steps if steps else 0, rng)
    if not (deterioration := fit_deterioration(history, repaired, inputs, steps, rng, MAX_PAIRS)):
        return None
    year = history["year"].to_numpy()
    condition = history["condition"].to_numpy()
    repairs = np.cumsum(repaired)
    # The scatter too is taken from where repairs hide little of it.
    keep = repairs[pairs.end] == repairs[pairs.start]
    sound = keep & (condition[pairs.start] >= deterioration.censored_below)
    first, last = (
        ends[sound if sound.sum() >= LEAST_PAIRS else keep] for ends in (pairs.start, pairs.end)
    )
    start = condition[first]
    years = year[last] - year[first]
    change = pd.Series(condition[last] - condition[first])
    weight = recency(year[last])
    reach = int(np.quantile(years, 0.995, method="lower"))
    if steps:
        # Each worse rating is given the moves of the lowest sound one.
        lent = np.flatnonzero(start < start.min() + 0.5 / steps)
        worse = np.arange(round(start.min() * steps)).repeat(len(lent)) / steps
        rows = np.append(np.arange(len(start)), np.resize(lent, len(worse)))
        start = np.append(start, worse)
        moves = _transitions(
            start, years[rows], start + change.to_numpy()[rows], weight[rows], steps, reach
        )
        return Course(None, None, deterioration.step, None, moves, deterioration)
    band = np.searchsorted(np.quantile(start, [0.2, 0.4, 0.6, 0.8]), start)
    errors = (change - change.groupby([band, years]).transform("mean")).to_numpy()
    return Course(
        None,
        None,
        deterioration.step,
        Spread.fit(start, years, errors, weight, reach),
        None,
        deterioration,
    )


def _transitions(
    start: Floats, years: Ints, end: Floats, weight: Floats, steps: int, reach: int
) -> Transitions:
    near = years <= reach
    before, after = (
        np.rint(condition[near].clip(0, 1) * steps).astype(int) for condition in (start, end)
    )
    return Transitions.fit(before, years[near], after, weight[near], steps)


def fit_ageing(rows: pd.DataFrame, rng: Generator) -> Course:
    ageing = AgeModel.fit(rows, rng)
    errors = rows["condition"].to_numpy() - ageing.condition(rows)
    spread = Spread.fit(
        np.zeros(len(rows)), np.full(len(rows), _AGE_REACH), errors, np.ones(len(rows)), _AGE_REACH
    )
    return Course(None, ageing, _AGE_REACH, spread)
