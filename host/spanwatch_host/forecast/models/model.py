"""A forecast model: for each component, what happens with upkeep as before, without any, and at a repair."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.random import Generator

from spanwatch_host.forecast.inventory.fields import CATEGORIES, COMPONENTS, MEASURES, PARTS
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_host.forecast.learning.encoding import Encoder
from spanwatch_host.forecast.models.change import FOLDS, Change, Inputs
from spanwatch_host.forecast.models.course import Course
from spanwatch_host.forecast.models.fitting import (
    LEAST_PAIRS,
    MAX_PAIRS,
    fit_ageing,
    fit_as_before,
    fit_do_nothing,
)
from spanwatch_host.forecast.models.history import REPAIR_RISE, history_of, pairs_of
from spanwatch_host.reporting.wording import counted
from spanwatch_host.running.threads import in_parallel, one_thread
from spanwatch_shared.arrays import Mask
from spanwatch_shared.errors import InputError

LEAST_RATINGS = 20
_AGE_ROWS = 4000
_USUAL_REPAIR = (0.55, 0.4)
_USUAL_NEW = 0.95
_USUAL_TOGETHER = 0.4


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


def poor_condition(scale: Scale, rating: float, *, whole: bool) -> float:
    """Give the highest condition that would be written down as `rating` or worse."""
    condition = float(scale.condition(rating)) + 1e-6
    return float((np.floor(condition * scale.span) + 0.5) / scale.span) if whole else condition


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
    poor = poor_condition(scale, scale.poor, whole=whole)

    def fit_one(name: str) -> ComponentModel | None:
        rng = np.random.default_rng([seed, COMPONENTS.index(name)])
        return _fit_component(history_of(inspections, name), round(scale.span) * whole, poor, rng)

    models = {
        name: model for name, model in zip(names, in_parallel(fit_one, names), strict=True) if model
    }
    if not models:
        raise InputError(
            f"{counted(len(inspections), 'inspection')} of {counted(inspections.structures, 'structure')} "
            f"{'is' if len(inspections) == 1 else 'are'} too few to fit on. "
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


def _fit_component(
    history: pd.DataFrame, steps: int, poor: float, rng: Generator
) -> ComponentModel | None:
    """`steps` is the span of a scale of whole ratings, and 0 for any other. `poor` is a condition."""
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
        do_nothing = fit_do_nothing(history, pairs, inputs, steps, rng)
        as_before, by_rating, rmse = fit_as_before(
            history, pairs, inputs, do_nothing, steps, poor, rng
        )
        places = history["jurisdiction"].iloc[pairs.start].value_counts()
        followed_places = sorted(map(str, places.index[places >= LEAST_PAIRS]))
        return ComponentModel(
            as_before, do_nothing or as_before, *counts, rmse, new, followed_places, by_rating
        )
    if can_age:
        course = fit_ageing(dated.sample(min(len(dated), _AGE_ROWS), random_state=rng), rng)
        return ComponentModel(course, course, *counts, None, new)
    return None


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
