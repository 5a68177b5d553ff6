"""A forecast or a plan of repairs as one page, and their tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from spanwatch_host.forecast.answers.question import SCENARIOS, Question
from spanwatch_host.forecast.answers.tables import outlook, rank, records, what_if
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_host.forecast.planning.repair_plan import Funding, RepairPlan
from spanwatch_host.forecast.presenting.bridge_phrases import group_title, money, whereabouts
from spanwatch_host.forecast.presenting.plots import budgets_figure, curve_figure, outlook_figure
from spanwatch_host.reporting.documents import render_page
from spanwatch_host.reporting.sections import Section, Table

_LISTED = 20
_DRAWN = 5
_WORKS_LISTED = 2000


def forecast_page(model: ForecastModel, inspections: Inspections, question: Question) -> str:
    ranked = rank(model, inspections, question, left_out=True)
    sections = [
        Section(
            "What is assumed",
            f"{question.assumptions(model.scale)} A forecast helps to plan inspections and works; it replaces no "
            "inspection.",
        )
    ]
    if inspections.structures > 1 and question.until > inspections.last_year:
        scenarios = [name for name in question.scenarios if name != "repair"] or SCENARIOS[:1]
        figure = outlook_figure(outlook(model, inspections, replace(question, scenarios=scenarios)))
        text = f"The expected share of poor deck area among the {(~inspections.overdue).sum():,} structures in service."
        sections.append(Section("Network outlook", text, figure=figure))
    for group, rows in ranked.groupby("group", observed=True):
        text = f"{min(len(rows), _LISTED)} of {len(rows):,}, under {question.scenarios[0]}."
        title = group_title(str(group), question.until)
        sections.append(Section(title, text, ranking_table(rows.head(_LISTED), question.until)))
    for row in records(ranked.head(_DRAWN)):
        chosen = inspections.select([row["id"]], row["jurisdiction"])
        forecast = what_if(model, chosen, row["id"], question)
        for component in forecast["component"].unique() if len(ranked) == 1 else [row["component"]]:
            figure = curve_figure(
                forecast, chosen.table, component, model.scale, question.poor_on(model.scale)
            )
            text = f"{whereabouts(row)}. Means, with their 80% intervals.".removeprefix(". ")
            sections.append(Section(f"{_label(row)}: {component}", text, figure=figure))
    return render_page(f"Condition forecast to {question.until}", sections)


def ranking_table(ranked: pd.DataFrame, until: int) -> Table:
    return Table(
        [
            "Structure",
            "Weakest",
            "Rating",
            f"In {until}",
            "Chance of poor",
            "Poor from",
            "Where",
            "Note",
        ],
        [
            [
                _label(row),
                row["component"],
                _last_rating(row),
                f"{row['mean']:.1f}",
                f"{row['chance_poor']:.0%}",
                row["poor_year"] or "–",
                whereabouts(row),
                row["note"],
            ]
            for row in records(ranked)
        ],
    )


def plan_page(plan: RepairPlan, funding: Funding) -> str:
    figure = budgets_figure(plan.outlook, funding, plan.holding_budget)
    works = Table(
        ["Year", "Action", "Structure", "Cost", "Rating", "Where"],
        [
            [
                row["year"],
                row["action"],
                _label(row),
                money(row["cost"]),
                _last_rating(row),
                whereabouts(row),
            ]
            for row in records(plan.works.head(_WORKS_LISTED))
        ],
    )
    sections = [
        Section(
            "What the budget buys", " ".join(plan.summary), budgets_table(plan.outlook), figure
        ),
        Section(
            "Works",
            f"{len(works.rows):,} of {len(plan.works):,}. Inspect before you design a repair.",
            works,
        ),
    ]
    return render_page(f"Plan of repairs to {plan.outlook['year'].max()}", sections)


def budgets_table(outlook: pd.DataFrame) -> Table:
    years = outlook["year"].unique()
    shown = sorted({*years[::5], years[-1]})
    totals = outlook.groupby("budget")[["repairs", "spent"]].sum()
    shares = outlook.pivot(index="budget", columns="year", values="poor_share")[shown]
    return Table(
        ["Yearly budget", "Repairs", "Spent in all", *(f"Poor in {year}" for year in shown)],
        [
            [money(budget), f"{repairs:,}", money(spent), *(f"{share:.1%}" for share in row)]
            for (budget, repairs, spent), row in zip(
                totals.itertuples(), shares.to_numpy(), strict=True
            )
        ],
    )


def _last_rating(row: Mapping[str, Any]) -> str:
    return "–" if row["rating"] is None else f"{row['rating']:g} in {row['inspected']}"


def _label(row: Mapping[str, Any]) -> str:
    return f"{row['jurisdiction']} {row['id']}".strip()
