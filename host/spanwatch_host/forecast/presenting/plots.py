"""Figures of forecasts, for reports and the dashboard."""

from html import escape

import pandas as pd
import plotly.graph_objects as go

from spanwatch_host.forecast.answers.question import SCENARIOS, next_year
from spanwatch_host.forecast.answers.tables import ASSUMES_REPAIR
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_host.forecast.planning.funding import OBJECTIVES, Funding
from spanwatch_host.forecast.presenting.bridge_phrases import money
from spanwatch_host.reporting.figures import COLOURS

_COLOUR = dict(zip(SCENARIOS, COLOURS, strict=False))
_GUIDE = {"dash": "dot", "color": "#555", "width": 1}


def curve_figure(
    forecast: pd.DataFrame, past: pd.DataFrame, component: str, scale: Scale, threshold: float
) -> go.Figure:
    """One structure's component: `past` is its rows of the inspections' table, and `forecast` what `predict` gave."""
    past = past.dropna(subset=component)
    figure = go.Figure()
    for scenario, rows in forecast[forecast["component"] == component].groupby(
        "scenario", observed=True
    ):
        years, mean, low, high = (
            [past[start].iloc[-1], *rows[name]]
            for start, name in (
                ("year", "year"),
                (component, "mean"),
                (component, "low"),
                (component, "high"),
            )
        )
        shared = {"name": scenario, "legendgroup": scenario, "mode": "lines"}
        colour = _COLOUR[str(scenario)]
        figure.add_scatter(
            x=years + years[::-1], y=low + high[::-1], fill="toself", fillcolor=colour, opacity=0.13,
            line_width=0, hoverinfo="skip", showlegend=False, **shared,
        )  # fmt: skip
        figure.add_scatter(x=years, y=mean, line_color=colour, **shared)
        if len(lifted := rows[rows["note"].str.contains(ASSUMES_REPAIR, regex=False)]):
            marker = {"symbol": "triangle-up-open", "color": colour, "size": 8}
            figure.add_scatter(
                x=lifted["year"],
                y=lifted["mean"],
                mode="markers",
                marker=marker,
                name="repair assumed",
            )
    figure.add_scatter(
        x=past["year"],
        y=past[component],
        mode="markers",
        marker_color="#1a1a1a",
        name="inspections",
    )
    figure.add_hline(y=threshold, line=_GUIDE, opacity=1, annotation_text="poor")
    figure.update_layout(
        height=340, xaxis_title="Year", yaxis_title=f"{component.capitalize()} rating"
    )
    figure.update_yaxes(autorange=True if scale.best > scale.worst else "reversed")
    if scale.grades:
        numbers = list(range(1, len(scale.grades) + 1))
        figure.update_yaxes(
            tickvals=numbers, ticktext=[escape(scale.label(each)) for each in numbers]
        )
    return figure


def outlook_figure(outlook: pd.DataFrame) -> go.Figure:
    figure = go.Figure()
    for scenario, rows in outlook.groupby("scenario", sort=False):
        figure.add_scatter(
            x=rows["year"], y=rows["poor_share"], name=scenario, line_color=_COLOUR[str(scenario)]
        )
    if outlook["year"].min() < (today := next_year() - 1) < outlook["year"].max():
        figure.add_vline(x=today, line=_GUIDE, opacity=1, annotation_text="today")
    figure.update_layout(
        height=360, xaxis_title="Year", yaxis_title="Deck area that is poor", showlegend=True
    )
    figure.update_yaxes(tickformat=".1%", rangemode="tozero")
    return figure


def budgets_figure(
    outlook: pd.DataFrame, funding: Funding, holding_budget: float | None
) -> go.Figure:
    """A plan's outlook, with a line for each budget."""
    figure = go.Figure()
    others = zip(COLOURS[1:], ("dash", "dot", "dashdot", "longdash"), strict=False)
    for budget in outlook["budget"].unique():
        rows = outlook[outlook["budget"] == budget]
        own = budget == funding.budget
        colour, dash = (COLOURS[0], "solid") if own else next(others)
        name = money(budget)
        if own:
            name += ", this plan"
        if budget == holding_budget:
            name += ", holds today's"
        line = {"color": colour, "dash": dash, "width": 3.5 if own else 2}
        figure.add_scatter(x=rows["year"], y=rows["poor_share"], name=name, mode="lines", line=line)
    title = OBJECTIVES[funding.objective].capitalize()
    figure.update_layout(
        height=380, xaxis_title="Year", yaxis_title=title, legend_title="Yearly budget"
    )
    figure.update_yaxes(tickformat=".1%", rangemode="tozero")
    return figure
