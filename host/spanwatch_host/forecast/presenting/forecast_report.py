"""A forecast as one page, and its ranked list as a table."""

from dataclasses import replace

import pandas as pd

from spanwatch_host.forecast.answers.question import SCENARIOS, Question
from spanwatch_host.forecast.answers.tables import outlook, rank, records, what_if
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_host.forecast.presenting.bridge_phrases import (
    group_title,
    label,
    last_rating,
    whereabouts,
)
from spanwatch_host.forecast.presenting.plots import curve_figure, outlook_figure
from spanwatch_host.reporting.documents import render_page
from spanwatch_host.reporting.sections import Section, Table

_LISTED = 20
_DRAWN = 5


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
            sections.append(Section(f"{label(row)}: {component}", text, figure=figure))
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
                label(row),
                row["component"],
                last_rating(row),
                f"{row['mean']:.1f}",
                f"{row['chance_poor']:.0%}",
                row["poor_year"] or "–",
                whereabouts(row),
                row["note"],
            ]
            for row in records(ranked)
        ],
    )
