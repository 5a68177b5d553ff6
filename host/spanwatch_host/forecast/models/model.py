"""A forecast model: for each component, what happens with upkeep as before, without any, and at a repair."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from spanwatch_host.forecast.inventory.inspections import (
    CATEGORIES,
    COMPONENTS,
    MEASURES,
    PARTS,
    Inspections,
)
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_host.forecast.learning.encoding import Encoder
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
from spanwatch_host.forecast.models.deterioration import (
    Deterioration,
    find_repairs,
    fit_deterioration,
)
from spanwatch_host.forecast.models.history import (
    REPAIR_RISE,
    Pairs,
    carried_on,
    history_of,
    pairs_of,
    recency,
)
from spanwatch_host.forecast.models.paper import AgeModel
from spanwatch_host.forecast.models.spread import Spread
from spanwatch_host.forecast.models.transitions import Transitions
from spanwatch_host.running.threads import in_parallel, one_thread
from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.errors import InputError

MAX_PAIRS = 150_000
LEAST_PAIRS = 30
LEAST_RATINGS = 20
_DRIFT_POWER = 0.4
"""Errors within the history lack the drift between it and the future; this allows for it beyond the first stride."""
_FEWER_PAIRS = 40_000
_AGE_ROWS = 4000
_AGE_REACH = 10
"""Without a history, a structure is taken to stray as far in this many years as its like differ among themselves."""
_USUAL_REPAIR = (0.55, 0.4)
_USUAL_NEW = 0.95
_USUAL_TOGETHER = 0.4
_FOREIGN_TRUST = 1 / 3
"""For another owner's structures, how far the whole model counts beside the one that sees the rating alone."""


@dataclass(frozen=True)
class Course:
    """How condition runs under one kind of upkeep: by `deterioration` or `change`, or without a history by `ageing`."""

    change: Change | None
    ageing: AgeModel | None
    stride: int
    """The years ahead for which the history has plenty of examples."""
    spread: Spread | None
    transitions: Transitions | None = None
    """In place of `spread`, on a scale of whole ratings."""
    deterioration: Deterioration | None = None
    onward: Change | None = None
    """In place of `change`, from a starting point that is itself a forecast."""

    @property
    def reach(self) -> int:
        """The years ahead for which it has any to speak of."""
        if self.transitions:
            return len(self.transitions.counts) - 1
        assert self.spread
        return int(self.spread.quantiles.shape[1])

    def path(self, rows: pd.DataFrame, years: Ints, by_rating: Change | None = None) -> Floats:
        """(rows, most years + 1): mean condition 0, 1, … years after each inspection; each as far as its `years`."""
        if self.deterioration:
            return self.deterioration.path(rows, years)
        if self.change:
            path = _walk(self.change, self.onward or self.change, self.stride, rows, years)
            if by_rating and (foreign := rows["foreign"].to_numpy()).any():
                plain = _walk(by_rating, by_rating, self.stride, rows[foreign], years[foreign])
                path[foreign, : plain.shape[1]] *= _FOREIGN_TRUST
                path[foreign, : plain.shape[1]] += (1 - _FOREIGN_TRUST) * plain
            return path
        assert self.ageing
        change = self.ageing.predict(rows, int(years.max(initial=0)))
        return np.asarray(np.clip(rows["condition"].to_numpy(np.float32)[:, None] + change, 0, 1))


@dataclass(frozen=True)
class ComponentModel:
    as_before: Course
    do_nothing: Course
    repair: tuple[float, float]
    """Condition after a repair is the first, plus the second times condition before it."""
    known: Encoder
    """The ranges and categories of the training rows."""
    ratings: int
    pairs: int
    validation_rmse: float | None
    """In condition, on structures left out of the fit."""
    new: float = _USUAL_NEW
    """The condition of a new structure."""
    jurisdictions: list[str] = field(default_factory=list)
    """Those that had a history."""
    by_rating: Change | None = None
    """What `as_before` would say from the rating alone."""

    def is_foreign(self, jurisdictions: "pd.Series[str]") -> Mask:
        named = bool(self.jurisdictions) and "" not in self.jurisdictions
        return np.asarray(~jurisdictions.isin([*self.jurisdictions, ""]).to_numpy() & named)

    @property
    def age_based(self) -> bool:
        return self.as_before.ageing is not None


@dataclass(frozen=True)
class ForecastModel:
    scale: Scale
    whole_numbers: bool
    last_year: int
    columns: dict[str, str]
    """The column mapping of the files that it was fitted on."""
    components: dict[str, ComponentModel]
    own_overall: bool = False
    """Whether `overall` is a rating of its own, and not the lowest component's."""
    together: float = _USUAL_TOGETHER
    """From 0 if a structure's components change independently, to 1 if they all fare alike."""

    def of(self, component: str) -> ComponentModel:
        """A component that had too few ratings borrows the first model."""
        return self.components.get(component) or next(iter(self.components.values()))

    def summary(self) -> dict[str, dict[str, object]]:
        return {
            name: {
                "method": "age-based" if model.age_based else "from the last inspection",
                "ratings": model.ratings,
                "pairs": model.pairs,
                "history_years": None if model.age_based else model.as_before.reach,
                "validation_rmse": model.validation_rmse
                and round(model.validation_rmse * self.scale.span, 3),
            }
            for name, model in self.components.items()
        }


@one_thread()
def fit(inspections: Inspections, *, seed: int = 0) -> ForecastModel:
    table = inspections.table
    scale = inspections.scale
    whole = (
        not any((table[name] % 1 > 0).any() for name in inspections.components)
        and 2 <= scale.span <= 20
    )
    rated = table["overall"].notna().to_numpy()
    lowest = inspections.overall_is_lowest
    both = rated & table[list(PARTS)].notna().any(axis=1).to_numpy()
    own_overall = bool((both & ~lowest).sum() > 0.05 * both.sum())
    derived = not own_overall and (rated & ~lowest).sum() < max(LEAST_RATINGS, 0.01 * rated.sum())
    names = [name for name in inspections.components if not (name == "overall" and derived)]

    def fit_one(name: str) -> ComponentModel | None:
        rng = np.random.default_rng([seed, COMPONENTS.index(name)])
        return _fit_component(history_of(inspections, name), round(scale.span) * whole, rng)

    models = {
        name: model for name, model in zip(names, in_parallel(fit_one, names), strict=True) if model
    }
    if not models:
        raise InputError(
            f"{len(inspections):,} inspections of {inspections.structures:,} structures are too few to fit on. "
            f"It takes {LEAST_PAIRS} pairs of an earlier and a later inspection among {FOLDS} or more structures, "
            f"or else {LEAST_RATINGS} ratings at different ages, with the year built."
        )
    mapping = dict(inspections.mapping)
    return ForecastModel(
        scale, whole, inspections.last_year, mapping, models, own_overall, _together(inspections)
    )


def _together(inspections: Inspections) -> float:
    """Among structures that were rated alike, where the next lowest rating lies between those two cases."""
    names = [name for name in PARTS[:3] if name in inspections.components]
    condition = inspections.scale.condition(inspections.table[names].to_numpy())
    year = inspections.table["year"]
    rated = np.isnan(condition).sum(axis=1) == 0
    ends = np.flatnonzero((np.diff(inspections.structure) == 0) & rated[1:] & rated[:-1]) + 1
    ends = ends[:: 1 + len(ends) // MAX_PAIRS]
    if len(names) < 2 or len(ends) < LEAST_PAIRS:
        return _USUAL_TOGETHER
    starts = np.column_stack([np.rint(condition[ends - 1] * 9), year.diff().to_numpy()[ends]])
    like = np.unique(starts, axis=0, return_inverse=True)[1].ravel()
    after = condition[ends]
    rng = np.random.default_rng(0)
    alike, apart = (
        np.min([each[np.lexsort((order(each), like))] for each in after.T], axis=0).mean()
        for order in (np.asarray, lambda each: rng.random(len(each)))
    )
    return (
        float(np.clip((after.min(axis=1).mean() - apart) / (alike - apart), 0, 1))
        if alike > apart
        else 1.0
    )


def _fit_component(history: pd.DataFrame, steps: int, rng: Generator) -> ComponentModel | None:
    """`steps` is the span of a scale of whole ratings, and 0 for any other."""
    known = Encoder.fit(
        history.rename(columns={"condition": "rating"}),
        ["rating", "age", *MEASURES, *CATEGORIES],
        least_values=1,
    )
    pairs = pairs_of(history, rng, MAX_PAIRS)
    followed = history["structure"].iloc[pairs.start].nunique()
    dated = history[history["age"].notna()]
    can_age = len(dated) >= LEAST_RATINGS and dated["age"].nunique() > 2
    # The few structures that one edition lists twice are those in trouble, and no sample of the rest.
    enough = max(FOLDS, min(200, history["structure"].nunique() // 10) if can_age else 0)
    young = history.loc[history["age"].between(1, 3), "condition"]
    new = float(young.median()) if len(young) >= LEAST_RATINGS else _USUAL_NEW
    counts = (_repair(history), known, len(history), len(pairs.start))
    if len(pairs.start) >= LEAST_PAIRS and followed >= enough:
        inputs = Inputs.fit(history.iloc[pairs.start])
        do_nothing = _fit_do_nothing(history, pairs, inputs, steps, rng)
        as_before, by_rating, rmse = _fit_as_before(history, pairs, inputs, do_nothing, steps, rng)
        places = history["jurisdiction"].iloc[pairs.start].value_counts()
        followed_places = sorted(map(str, places.index[places >= LEAST_PAIRS]))
        return ComponentModel(
            as_before, do_nothing or as_before, *counts, rmse, new, followed_places, by_rating
        )
    if can_age:
        course = _fit_ageing(dated.sample(min(len(dated), _AGE_ROWS), random_state=rng), rng)
        return ComponentModel(course, course, *counts, None, new)
    return None


def _fit_as_before(
    history: pd.DataFrame,
    pairs: Pairs,
    inputs: Inputs,
    do_nothing: Course | None,
    steps: int,
    rng: Generator,
) -> tuple[Course, Change, float]:
    """With the model that sees the rating alone, and the error on structures left out of the fit."""
    year = history["year"].to_numpy()
    condition = history["condition"].to_numpy()
    rows = history.iloc[pairs.start]
    start = condition[pairs.start]
    end = condition[pairs.end]
    years = year[pairs.end] - year[pairs.start]
    fold = pd.factorize(rows["structure"])[0] % FOLDS
    examples = Examples(
        inputs.with_ages(rows, rng), years, end - start, fold, recency(year[pairs.end])
    )
    settings = np.array([search_settings(examples, inputs, rng) for _ in range(SEARCHES)])
    change, left_out = fit_change(examples, inputs, settings, steps, rng)
    stride, reach = map(int, np.quantile(years, [0.5, 0.995], method="lower"))
    errors = end - np.clip(start + left_out, 0, 1)
    rmse = float(np.sqrt(np.mean(errors**2)))
    fewer = examples.where(np.arange(min(len(years), _FEWER_PAIRS)))
    plain = seeing_only(
        ("condition", "rank"), np.append(np.zeros(settings.shape[1] - 2), settings[0, -2:])
    )
    by_rating, _ = fit_change(fewer, inputs, plain[None], steps, rng)
    # Searched gains fit one stride a little better, but their errors add up over several.
    lasting = np.array([seeing_only(LASTING_INPUTS, USUAL_SETTINGS)] * 2)
    onward, _ = fit_change(fewer, inputs, lasting, steps, rng)
    course = Course(change, None, stride, None, onward=onward)
    if steps:
        moves = _transitions(start, years, end, examples.weight, steps, reach)
        return replace(course, transitions=moves), by_rating, rmse
    years, start, end, errors = (each[:_FEWER_PAIRS] for each in (years, start, end, errors))
    far = np.flatnonzero(years > stride)
    errors[far] = (
        end[far] - course.path(fewer.rows.iloc[far], years[far])[np.arange(len(far)), years[far]]
    )
    if do_nothing:  # As in a forecast, where it is the least that is expected.
        errors = np.minimum(
            errors, end - do_nothing.path(fewer.rows, years)[np.arange(len(years)), years]
        )
    errors *= np.maximum(years / stride, 1) ** _DRIFT_POWER
    # Scatter dates faster than the mean does, so the newest outcomes set it, unless they are few.
    weight = fewer.weight**4 + fewer.weight * 100 / len(years)
    return replace(course, spread=Spread.fit(start, years, errors, weight, reach)), by_rating, rmse


def _fit_do_nothing(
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


def _walk(change: Change, onward: Change, stride: int, rows: pd.DataFrame, years: Ints) -> Floats:
    """After each stride the forecast starts afresh from its own mean.

    Only the oldest inspections have outcomes far ahead, so short steps learnt from all of them validate better.
    """
    longest = int(years.max(initial=0))
    condition = np.repeat(rows["condition"].to_numpy(np.float32)[:, None], longest + 1, axis=1)
    for done in range(0, longest, stride):
        going = np.flatnonzero(years > done)
        step = min(stride, longest - done)
        start = rows.iloc[going]
        # What a region or a type adds is mostly a campaign of works, which does not repeat stride after stride.
        if done:
            ahead = onward.predict(carried_on(start, condition[going, done], done), step)
        else:
            ahead = change.predict(start, step) + change.effect(start, step)
        condition[going, done : done + step + 1] = np.clip(
            condition[going, done, None] + ahead, 0, 1
        )
    return condition


def _fit_ageing(rows: pd.DataFrame, rng: Generator) -> Course:
    ageing = AgeModel.fit(rows, rng)
    errors = rows["condition"].to_numpy() - ageing.condition(rows)
    spread = Spread.fit(
        np.zeros(len(rows)), np.full(len(rows), _AGE_REACH), errors, np.ones(len(rows)), _AGE_REACH
    )
    return Course(None, ageing, _AGE_REACH, spread)


def _repair(history: pd.DataFrame) -> tuple[float, float]:
    """The line through the history's repairs, drawn towards a usual one as far as they are few."""
    repaired = history[history["step"] > 2.5 * REPAIR_RISE]
    after = repaired["condition"].to_numpy()
    before = after - repaired["step"].to_numpy()
    usual = np.array([0.2, 0.4, 0.6, 0.8])
    slope, level = np.polyfit(
        np.append(before, usual), np.append(after, _USUAL_REPAIR[0] + _USUAL_REPAIR[1] * usual), 1
    )
    return float(level), float(slope)
