"""A plan of repairs for a yearly budget, and what other budgets would buy."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import pandas as pd

from spanwatch_host.forecast.answers.question import Question, next_year
from spanwatch_host.forecast.answers.tables import records
from spanwatch_host.forecast.inventory.fields import KEY, WHEREABOUTS
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_host.forecast.planning.funding import OBJECTIVES, Funding
from spanwatch_host.forecast.planning.options import Options, repaired_ratings
from spanwatch_host.forecast.presenting.bridge_phrases import label, last_rating, money, whereabouts
from spanwatch_host.reporting.wording import counted
from spanwatch_shared.arrays import Ints

if TYPE_CHECKING:
    from spanwatch_host.forecast.planning.budgets import Outcome

PLAN_COLUMNS = (
    "id", "jurisdiction", "year", "action", "cost", "area_m2", "traffic", "inspected", "rating", "chance_poor",
    *WHEREABOUTS, "guessed_size", "second_repair",
)  # fmt: skip
TOO_DEAR = "Likely to be poor, but dearer than a year's budget"
_MOST_NAMED = 5
_COMPARED = (0, 0.5, 1, 2)
"""Multiples of the budget."""


@dataclass(frozen=True)
class Basis:
    """What a plan rests on."""

    funding: Funding
    structures: int
    """In service."""
    last_inspected: int
    threshold: float
    repair_to: list[float]
    """The ratings that a repair gives the components."""


@dataclass(frozen=True)
class TooDear:
    """A structure that is likely to be poor at the plan's end, and whose repair no year's budget pays for."""

    structure: str
    whereabouts: str
    last_rating: str
    cost: float
    """In the year in which it is least."""
    guessed_size: bool


@dataclass(frozen=True)
class _Notes:
    holding_budget: float | None
    summary: list[str]
    basis: Basis
    too_dear: str = "[]"
    """As JSON, since pandas copies every item of `attrs` at each step."""


@dataclass(frozen=True)
class RepairPlan:
    works: pd.DataFrame
    """`PLAN_COLUMNS`, by year. `chance_poor` is that of the year, without the repair."""
    outlook: pd.DataFrame
    """By `budget` and `year`: the `poor_share` of the objective, the number of `repairs`, and what is `spent`."""
    holding_budget: float | None
    """The least yearly budget whose plan ends no worse than it starts; None if there is none."""
    summary: list[str]
    """What was assumed and found, in sentences. The first is the headline."""
    basis: Basis
    too_dear: list[TooDear]
    """The likeliest to be poor comes first."""

    def yearly(self) -> pd.DataFrame:
        """Total each `year`: `repairs`, `spent`, `spent_on_guessed_sizes`, `poor_share` and `poor_share_unrepaired`."""
        outlook = self.outlook.set_index("year")
        own = outlook[outlook["budget"] == self.basis.funding.budget].iloc[1:]
        guessed = self.works[self.works["guessed_size"]].groupby("year")["cost"].sum()
        totals = own[["repairs", "spent"]].assign(
            spent_on_guessed_sizes=guessed.reindex(own.index, fill_value=0.0).round(2),
            poor_share=own["poor_share"],
            poor_share_unrepaired=outlook.loc[outlook["budget"] == 0, "poor_share"].iloc[1:],
        )
        return totals.reset_index()

    def to_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give the works and the outlook, whose `attrs` hold the rest, for two Parquet files."""
        outlook = self.outlook.copy()
        too_dear = msgspec.json.encode(self.too_dear).decode()
        notes = _Notes(self.holding_budget, self.summary, self.basis, too_dear)
        outlook.attrs = msgspec.to_builtins(notes)
        return self.works, outlook

    @classmethod
    def from_tables(cls, works: pd.DataFrame, outlook: pd.DataFrame) -> "RepairPlan":
        """Restore a plan from what `to_tables` gave."""
        notes = msgspec.convert(outlook.attrs, _Notes)
        too_dear = msgspec.json.decode(notes.too_dear, type=list[TooDear])
        return cls(works, outlook, notes.holding_budget, notes.summary, notes.basis, too_dear)


def plan_repairs(
    model: ForecastModel,
    inspections: Inspections,
    question: Question,
    funding: Funding,
    alarmed: Collection[str] = (),
) -> RepairPlan:
    """Choose up to two repairs for each structure in service, for the least poor share over the years and at their end.

    A larger budget never gives a larger share in the last year, nor a larger mean share. Nothing else is repaired,
    from each structure's last inspection on. Of the question, `until`, `threshold` and `repair_to` count. The ids in
    `alarmed` lead the works, to be inspected.
    """
    # SciPy's solvers take half a second to import.
    from spanwatch_host.forecast.planning.budgets import Budgets

    serving = inspections.in_service()
    options = Options.of(model, serving, question, funding)
    budgets = Budgets(options)
    holding = budgets.holding()
    compared = sorted({*(funding.budget * times for times in _COMPARED), holding or 0})
    outcomes = {budget: budgets.at(budget) for budget in compared}
    outlook = pd.concat(
        [_outlook(options, budget, outcome) for budget, outcome in outcomes.items()],
        ignore_index=True,
    )
    works = _works(serving, options, outcomes[funding.budget].chosen)
    ratings = repaired_ratings(model, serving, question).values()
    basis = Basis(
        funding,
        serving.structures,
        serving.last_year,
        float(question.poor_on(model.scale)),
        sorted({float(rating) for rating in ratings if not math.isnan(rating)}),
    )
    too_dear = _too_dear(serving, options)
    summary = [
        *_findings(basis, outlook, holding),
        *_assumptions(basis, serving),
        *_cautions(inspections, too_dear, works),
    ]
    return RepairPlan(
        inspections_first(works, inspections, alarmed), outlook, holding, summary, basis, too_dear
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
    first = first.assign(
        year=next_year() - 1,
        action="inspect",
        cost=0.0,
        guessed_size=first["guessed_size"].eq(True),
        second_repair=False,
    ).fillna({"jurisdiction": ""})
    return pd.concat([first, works], ignore_index=True)[list(PLAN_COLUMNS)].astype(
        {"inspected": "Int64"}
    )


def mean_shares(outlook: pd.DataFrame) -> "pd.Series[float]":
    """Give each budget's poor share as a mean over the years of works."""
    working = outlook[outlook["year"] > outlook["year"].min()]
    means: pd.Series[float] = working.groupby("budget")["poor_share"].mean()
    return means


def _works(inspections: Inspections, options: Options, chosen: Ints) -> pd.DataFrame:
    repairs = options.repairs(chosen)
    works = _described(inspections, repairs.structure).assign(
        year=options.years[repairs.year],
        action="repair",
        cost=repairs.cost,
        chance_poor=repairs.chance_poor.round(3),
        second_repair=repairs.is_second.astype(bool),
    )
    works = works.sort_values(["year", "chance_poor", "cost"], ascending=[True, False, False])
    return works[list(PLAN_COLUMNS)]


def _outlook(options: Options, budget: float, outcome: "Outcome") -> pd.DataFrame:
    repairs = options.repairs(outcome.chosen)
    years = np.append(options.years[0] - 1, options.years)
    return pd.DataFrame(
        {
            "budget": float(budget),
            "year": years,
            "poor_share": np.append(options.today, outcome.shares),
            "repairs": np.bincount(repairs.year + 1, minlength=len(years)),
            "spent": np.bincount(repairs.year + 1, repairs.cost, len(years)).round(2),
        }
    )


def _described(inspections: Inspections, rows: Ints) -> pd.DataFrame:
    newest = inspections.newest.iloc[rows].reset_index(drop=True)
    return newest[[*KEY, *WHEREABOUTS, "traffic"]].assign(
        area_m2=inspections.usual("area")[rows].round(1),
        guessed_size=inspections.size_is_guessed[rows],
        inspected=newest["year"],
        rating=inspections.ratings[rows],
    )


def _findings(basis: Basis, outlook: pd.DataFrame, holding: float | None) -> list[str]:
    funding = basis.funding
    own = outlook[outlook["budget"] == funding.budget]
    before, last = own["year"].iloc[[0, -1]]
    today, planned = own["poor_share"].iloc[[0, -1]]
    idle = outlook.loc[outlook["budget"] == 0, "poor_share"].iloc[-1]
    return [
        f"{money(funding.budget)} a year pays for {counted(own['repairs'].sum(), 'repair')} in {before + 1}–{last}. "
        f"The share of {OBJECTIVES[funding.objective]} goes from {today:.1%} in {before} to {planned:.1%} in {last}, "
        f"and is {mean_shares(outlook)[funding.budget]:.1%} on average; with no repair it reaches {idle:.1%}.",
        "No budget holds today's condition, with two repairs of each structure."
        if holding is None
        else f"{money(holding)} a year holds today's condition, so that {last} is no worse than {before}.",
    ]


def _assumptions(basis: Basis, serving: Inspections) -> list[str]:
    funding = basis.funding
    is_poor = serving.scale.condition(serving.ratings) <= serving.scale.condition(basis.threshold)
    found = np.average(is_poor, weights=serving.usual(funding.objective))
    reached = " or ".join(f"{rating:g}" for rating in basis.repair_to)
    return [
        f"A repair brings each component to {reached}. A square metre of deck costs {money(funding.cost_poor)} "
        f"once it is poor ({basis.threshold:g} or worse), and {money(funding.cost_fair)} before.",
        f"The last inspections found {found:.1%} poor, and no repair since then is assumed.",
    ]


def _too_dear(serving: Inspections, options: Options) -> list[TooDear]:
    cost = options.first_repairs.cost.min(axis=1)
    chance = options.untouched[:, -1]
    rows = np.flatnonzero((cost > options.funding.budget) & (chance > 0.5))
    rows = rows[np.argsort(-chance[rows], kind="stable")]
    return [
        TooDear(label(row), whereabouts(row), last_rating(row), row["cost"], row["guessed_size"])
        for row in records(_described(serving, rows).assign(cost=cost[rows].round(2)))
    ]


def _cautions(inspections: Inspections, too_dear: list[TooDear], works: pd.DataFrame) -> list[str]:
    lines = []
    if len(guessed := works[works["guessed_size"]]):
        lines.append(
            f"{money(guessed['cost'].sum())} of the {money(works['cost'].sum())} spent rests on a guessed size: "
            f"{counted(len(guessed), 'repair')} for which the inspections give no area, and no length or no width."
        )
    if too_dear:
        names = ", ".join(each.structure for each in too_dear[:_MOST_NAMED])
        which = "among them " if len(too_dear) > _MOST_NAMED else ""
        lines.append(f"{TOO_DEAR}: {counted(len(too_dear), 'structure')} ({which}{names}).")
    if overdue := inspections.overdue.sum():
        lines.append(
            f"Left out, because their inspections stopped long before the others': {counted(overdue, 'structure')}."
        )
    return lines
