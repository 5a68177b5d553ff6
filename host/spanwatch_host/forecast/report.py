"""A forecast as one page: the network's outlook, the structures most at risk, and their curves."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from spanwatch_host.forecast.answers import outlook, rank, what_if
from spanwatch_host.forecast.curves import Question
from spanwatch_host.forecast.inspections import Inspections
from spanwatch_host.forecast.model import ForecastModel
from spanwatch_host.forecast.plots import curve_figure, outlook_figure
from spanwatch_host.pages import Section, Table, render_page

_LISTED = 20
_DRAWN = 5


def forecast_page(model: ForecastModel, inspections: Inspections, question: Question) -> str:
    threshold = model.scale.poor if question.threshold is None else question.threshold
    ranked = rank(model, inspections, question)
    sections = [
        Section(
            "Likeliest to be poor",
            f"Under {question.scenarios[0]}, by {question.until}. Poor is a rating of {threshold:g} or worse. "
            "A forecast helps to plan inspections and works; it replaces no inspection.",
            ranking_table(ranked.head(_LISTED)),
        )
    ]
    if inspections.structures > 1 and question.until > inspections.last_year:
        network = replace(question, scenarios=[name for name in question.scenarios if name != "repair"] or ["repair"])
        text = f"The expected share of poor deck area among the {len(ranked):,} structures in service."
        sections.insert(
            0, Section("Network outlook", text, figure=outlook_figure(outlook(model, inspections, network)))
        )
    for row in ranked.head(_DRAWN).to_dict("records"):
        chosen = inspections.select([row["id"]], row["jurisdiction"])
        forecast = what_if(model, chosen, row["id"], question)
        for component in forecast["component"].unique() if len(ranked) == 1 else [row["component"]]:
            figure = curve_figure(forecast, chosen.table, component, model.scale, threshold)
            sections.append(Section(f"{_label(row)}: {component}", "Means, with their 80% intervals.", figure=figure))
    return render_page(f"Condition forecast to {question.until}", sections)


def ranking_table(ranked: pd.DataFrame) -> Table:
    return Table(
        ["Structure", "Component", "Inspected", "Rating", "At the end", "Top chance of poor", "Years to poor", "Note"],
        [
            [
                _label(row),
                row["component"],
                row["inspected"],
                f"{row['rating']:g}",
                f"{row['mean']:.1f}",
                f"{row['chance_poor']:.0%}",
                "–" if pd.isna(row["years_to_poor"]) else f"{row['years_to_poor']:.0f}",
                row["note"],
            ]
            for row in ranked.to_dict("records")
        ],
    )


def _label(row: dict[Hashable, Any]) -> str:
    name = f" ({row['name']})" if pd.notna(row["name"]) else ""
    return f"{row['jurisdiction']} {row['id']}{name}".strip()
