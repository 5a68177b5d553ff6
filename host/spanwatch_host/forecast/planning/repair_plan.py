"""A plan of repairs for a yearly budget, and what other budgets would buy."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from spanwatch_host.forecast.answers.question import Question, next_year
from spanwatch_host.forecast.answers.tables import chances
from spanwatch_host.forecast.inventory.inspections import KEY, WHEREABOUTS, Inspections
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_host.forecast.presenting.bridge_phrases import money
from spanwatch_host.reporting.wording import counted
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.errors import InputError

OBJECTIVES = {"area": "deck area that is poor", "traffic": "traffic that is on poor structures"}
MAX_PLAN_YEARS = 50
PLAN_COLUMNS = (
    "id", "jurisdiction", "year", "action", "cost", "area_m2", "traffic", "inspected", "rating", "chance_poor",
    *WHEREABOUTS,
)  # fmt: skip
_COMPARED = (0, 0.5, 1, 2)
"""Multiples of the budget."""
_HOLDING_TOLERANCE = 1.04


@dataclass(frozen=True)
class Funding:
    """Amounts are in any one currency, at today's prices."""

    budget: float
    """For each year. What a year does not spend is not carried over."""
    cost_poor: float = 2000.0
    """To repair a square metre of a poor structure's deck area. The defaults are round figures, and no agency's."""
    cost_fair: float = 1000.0
    """The same before it is poor."""
    objective: str = "area"
    start: int | None = None
    """The first year of works. By default next year."""

    def __post_init__(self) -> None:
        for name in ("budget", "cost_poor", "cost_fair"):
            amount = getattr(self, name)
            least = 0 if name == "budget" else 1e-6
            if not least <= amount < 1e18:
                raise InputError(f"`{name}` is {amount:g}. Give an amount of money above 0.")
        if self.objective not in OBJECTIVES:
            raise InputError(
                f"there is no `objective` {self.objective!r}. Choose from {', '.join(OBJECTIVES)}."
            )


@dataclass(frozen=True)
class RepairPlan:
    works: pd.DataFrame
    """`PLAN_COLUMNS`, by year. `chance_poor` is that of the year, without the repair."""
    outlook: pd.DataFrame
    """By `budget` and `year`: the `poor_share` of the objective, the number of `repairs`, and what is `spent`."""
    holding_budget: float | None
    """The least yearly budget whose plan ends no worse than it starts; None if there is none."""
    summary: list[str]
    """What was assumed and found, in sentences."""


def plan_repairs(
    model: ForecastModel,
    inspections: Inspections,
    question: Question,
    funding: Funding,
    alarmed: Collection[str] = (),
) -> RepairPlan:
    """Choose at most one repair for each structure in service, for the least poor share summed over the years.

    Nothing else is repaired, from each structure's last inspection on. Of the question, `until`, `threshold` and
    `repair_to` count. The ids in `alarmed` lead the works, to be inspected.
    """
    serving = inspections.in_service()
    options = Options.of(model, serving, question, funding)
    choose = cache(options.choose)
    holding = options.holding_budget(choose)
    budgets = sorted({*(funding.budget * times for times in _COMPARED), holding or 0})
    outlook = pd.concat(
        [options.outlook(budget, choose(budget)) for budget in budgets], ignore_index=True
    )
    chosen = choose(funding.budget)
    rows = np.flatnonzero(chosen >= 0)
    year = chosen[rows]
    works = _described(serving, rows).assign(
        year=options.years[year],
        action="repair",
        cost=options.cost[rows, year],
        chance_poor=options.untouched[rows, year].astype(float).round(3),
    )
    works = works.sort_values(["year", "chance_poor", "cost"], ascending=[True, False, False])
    summary = _summary(inspections, question, funding, options, chosen, holding)
    return RepairPlan(
        inspections_first(works[list(PLAN_COLUMNS)], inspections, alarmed),
        outlook,
        holding,
        summary,
    )


def inspections_first(
    works: pd.DataFrame, inspections: Inspections, alarmed: Collection[str]
) -> pd.DataFrame:
    """An alarm changes no forecast, but its structure is inspected now, whether or not it has one."""
    if not alarmed:
        return works.reset_index(drop=True)
    known = _described(inspections, np.flatnonzero(inspections.newest["id"].isin(alarmed)))
    first = pd.DataFrame({"id": sorted(set(alarmed))}).merge(
        known.astype(dict.fromkeys(KEY, "str")), how="left"
    )
    first = first.assign(year=next_year() - 1, action="inspect", cost=0.0).fillna(
        {"jurisdiction": ""}
    )
    return pd.concat([first, works], ignore_index=True)[list(PLAN_COLUMNS)].astype(
        {"inspected": "Int64"}
    )


@dataclass(frozen=True)
class Options:
    """Each structure's repair in each year of the plan. Arrays are (structures, years)."""

    years: Ints
    weight: Floats
    """Each structure's share of the objective."""
    today: float
    """The expected poor share in the year before the first."""
    untouched: Floats
    """The chance of poor without a repair."""
    repaired: Floats
    """The same 0, 1, … years after one."""
    gain: Floats
    cost: Floats
    repair_to: dict[str, float]

    @classmethod
    def of(
        cls, model: ForecastModel, inspections: Inspections, question: Question, funding: Funding
    ) -> "Options":
        first = funding.start or max(next_year(), inspections.last_year + 1)
        if first <= inspections.last_year:
            raise InputError(
                f"`start` is {first}, but the inspections reach {inspections.last_year}. Start later."
            )
        if not first <= question.until < first + MAX_PLAN_YEARS:
            last = first + MAX_PLAN_YEARS - 1
            raise InputError(
                f"the plan starts in {first}, so `until` can be {first} to {last}, not {question.until}."
            )
        if funding.objective == "traffic" and inspections.newest["traffic"].isna().all():
            raise InputError(
                "these inspections give no traffic. Name its column, or plan for the `objective` area."
            )
        question = Question(
            question.until, ["do_nothing"], None, question.threshold, None, question.repair_to
        )
        years = np.arange(first, question.until + 1)
        untouched = _chances(model, inspections, question, np.append(first - 1, years))
        ratings = _repaired_ratings(model, inspections, question)
        newest = inspections.newest.assign(year=first, repaired=np.nan, rebuilt=np.nan)
        newest = newest.assign(
            **{name: newest[name] * 0 + rating for name, rating in ratings.items()}
        )
        repaired = _chances(
            model, replace(inspections, table=newest), replace(question, until=years[-1] + 1), years
        )
        weight = inspections.usual(funding.objective) / inspections.usual(funding.objective).sum()
        today = float(weight @ untouched[:, 0])
        untouched = untouched[:, 1:]
        saved = [
            (untouched[:, at:] - repaired[:, : len(years) - at]).clip(0).sum(axis=1)
            for at in years - first
        ]
        unit = funding.cost_fair + (funding.cost_poor - funding.cost_fair) * untouched.astype(float)
        cost = np.maximum((inspections.usual("area")[:, None] * unit).round(2), 0.01)
        return cls(
            years,
            weight,
            today,
            untouched,
            repaired,
            weight[:, None] * np.column_stack(saved),
            cost,
            ratings,
        )

    def choose(self, budget: float) -> Ints:
        """Each structure's year as a place in `years`, or −1."""
        from spanwatch_host.forecast.planning.scheduling import (
            schedule,  # SciPy's solvers take half a second to import.
        )

        return schedule(self.gain, self.cost, budget)

    def shares(self, chosen: Ints) -> Floats:
        rows = np.flatnonzero(chosen >= 0)
        since = np.arange(len(self.years)) - chosen[rows, None]
        saved = self.untouched[rows] - np.take_along_axis(
            self.repaired[rows], since.clip(0), axis=1
        )
        return np.asarray(
            self.weight @ self.untouched - self.weight[rows] @ (saved.clip(0) * (since >= 0))
        )

    def holding_budget(self, choose: Callable[[float], Ints]) -> float | None:
        """To three figures. It is sought from below: ample money repairs so early that the last year can suffer."""

        def holds(budget: float) -> bool:
            return bool(self.shares(choose(budget))[-1] <= self.today)

        if holds(0):
            return 0.0
        low = float(self.cost.min())
        everything = self.cost.max(axis=1).sum()
        for high in (_rounded_up(everything / 2**halvings) for halvings in range(9, -1, -1)):
            if holds(high):
                break
            low = high
        else:
            return None
        while high > _HOLDING_TOLERANCE * low:
            middle = _rounded_up(math.sqrt(low * high))
            low, high = (low, middle) if holds(middle) else (middle, high)
        return high

    def outlook(self, budget: float, chosen: Ints) -> pd.DataFrame:
        rows = np.flatnonzero(chosen >= 0)
        count = len(self.years)
        return pd.DataFrame(
            {
                "budget": float(budget),
                "year": np.append(self.years[0] - 1, self.years),
                "poor_share": np.append(self.today, self.shares(chosen)).round(4),
                "repairs": np.bincount(chosen[rows] + 1, minlength=count + 1),
                "spent": np.bincount(
                    chosen[rows] + 1, self.cost[rows, chosen[rows]], count + 1
                ).round(2),
            }
        )


def _chances(
    model: ForecastModel, inspections: Inspections, question: Question, years: Ints
) -> Floats:
    found = np.zeros((inspections.structures, len(years)), np.float32)
    for _, structure, chance in chances(model, inspections, question, years):
        found[structure] = chance
    return found


def _repaired_ratings(
    model: ForecastModel, inspections: Inspections, question: Question
) -> dict[str, float]:
    """By default, what the history's repairs made of a component that had just become poor."""
    scale = model.scale
    poor = question.poor_on(model.scale)
    if question.repair_to is not None:
        if scale.condition(question.repair_to) <= scale.condition(poor):
            raise InputError(
                f"`repair_to` is {question.repair_to:g}, which is still poor. Give a better rating."
            )
        return dict.fromkeys(inspections.components, question.repair_to)
    lines = {name: model.of(name).repair for name in inspections.components}
    reached = {
        name: (level + slope * scale.condition(poor)).clip(0, 1)
        for name, (level, slope) in lines.items()
    }
    ratings = {
        name: round(float(scale.rating(each)), 0 if model.whole_numbers else 1)
        for name, each in reached.items()
    }
    if "overall" in ratings and "overall" not in model.components and len(ratings) > 1:
        ratings["overall"] = np.nan  # It is the lowest of the others.
    return ratings


def _rounded_up(amount: float) -> float:
    unit = 10.0 ** (math.floor(math.log10(amount)) - 2)
    return math.ceil(amount / unit) * unit


def _described(inspections: Inspections, rows: Ints) -> pd.DataFrame:
    newest = inspections.newest.iloc[rows]
    return newest[[*KEY, *WHEREABOUTS, "traffic"]].assign(
        area_m2=inspections.usual("area")[rows].round(1),
        inspected=newest["year"],
        rating=inspections.ratings[rows],
    )


def _summary(
    inspections: Inspections,
    question: Question,
    funding: Funding,
    options: Options,
    chosen: Ints,
    held: float | None,
) -> list[str]:
    serving = inspections.in_service()
    scale = inspections.scale
    (first, last) = options.years[[0, -1]]
    found = options.weight @ (
        scale.condition(serving.ratings) <= scale.condition(question.poor_on(scale))
    )
    reached = " or ".join(
        f"{each:g}" for each in sorted(set(options.repair_to.values())) if not math.isnan(each)
    )
    # Rounded as the outlook's table is, so that the two agree.
    today, planned, idle = np.round(
        [options.today, options.shares(chosen)[-1], options.weight @ options.untouched[:, -1]], 4
    )
    lines = [
        f"{money(funding.budget)} a year pays for {counted((chosen >= 0).sum(), 'repair')} in {first}–{last}. "
        f"The share of {OBJECTIVES[funding.objective]} goes from {today:.1%} in {first - 1} to "
        f"{planned:.1%}; with no repair it reaches {idle:.1%}.",
        "No budget holds today's condition, with one repair of each structure."
        if held is None
        else f"{money(held)} a year holds today's condition, so that {last} is no worse than {first - 1}.",
        f"A repair brings each component to {reached}. A square metre of deck costs {money(funding.cost_poor)} "
        f"once it is poor ({question.poor_on(scale):g} or worse), and {money(funding.cost_fair)} before.",
        f"The last inspections found {found:.1%} poor, and no repair since then is assumed.",
    ]
    unsized = serving.newest[["length_m", "width_m"]].isna().any(axis=1)
    counts = {
        "Likely to be poor, but dearer than a year's budget": (
            (options.cost.min(axis=1) > funding.budget) & (options.untouched[:, -1] > 0.5)
        ).sum(),
        "Costed at a usual length or width, for lack of their own": unsized.sum(),
        "Left out, because their inspections stopped long before the others'": inspections.overdue.sum(),
    }
    return lines + [
        f"{what}: {counted(count, 'structure')}." for what, count in counts.items() if count
    ]
