"""A report's tables and plots. On a screen, each table downloads as CSV."""

import base64
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.subplots import make_subplots

from spanwatch_host.building.detects import statement
from spanwatch_host.hub.store.hours import HOUR_S
from spanwatch_host.hub.web.report.findings import Findings, NodeFindings
from spanwatch_host.pages import COLOURS, Section, Table
from spanwatch_host.reporting.csv_files import rows_csv
from spanwatch_host.reporting.local_time import as_end, in_local, zone_at
from spanwatch_host.reporting.wording import (
    DONE,
    HISTORY,
    STATES,
    kind_in_words,
    signed,
    states_in_words,
)
from spanwatch_shared.detector.reports import State

if TYPE_CHECKING:
    from spanwatch_host.hub.services.forecasts.views import Bridge

_POINTS = 500
_LEVELS = {
    "baseline": {"color": "#566370"},
    "watch": {"color": "#b07500", "dash": "dot"},
    "alarm": {"color": "#b3200e", "dash": "dash"},
}
_LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
_FORECAST_HEADINGS = [
    "Component",
    "Scenario",
    "Year",
    "Rating",
    "80% interval",
    "Chance of poor",
    "Poor from",
]


def of_monitoring(found: Findings) -> Iterator[Section]:
    if not found.nodes:
        return
    now = [each.node for each in found.nodes]
    rows = [[node.id, STATES[node.state].name, in_local(node.last_seen), node.why] for node in now]
    yield tabled("Nodes", "As this report is issued.", ["Node", "State", "Last heard", "Why"], rows)
    yield from _data(found.installed)
    yield from _trends(found.installed)
    yield from _detects(found.installed)
    yield from _alerts(found)


def of_forecast(bridge: "Bridge | None") -> Iterator[Section]:
    if bridge is None:
        yield Section(
            "Forecast",
            "The hub has no forecast for this id, or has one in each of several jurisdictions.",
        )
        return
    ends = bridge.ends()
    text = f"From inspections alone. {bridge.question.assumptions(bridge.scale)}"
    yield tabled("Forecast", text, _FORECAST_HEADINGS, list(map(_forecast_row, ends)))
    for component in bridge.components:
        notes = (
            note
            for end in ends
            if end["component"] == component
            for note in (end["note"] or "").split("; ")
        )
        text = " ".join(f"{note[0].upper()}{note[1:]}." for note in dict.fromkeys(notes) if note)
        yield Section(
            f"Forecast: {component}",
            text,
            figure=bridge.figure(component).update_layout(height=300),
        )
    rows = [
        [
            row["year"],
            *(_figure(row[name], "g") for name in bridge.ever_rated),
            "yes" if row["maintained"] else "",
        ]
        for row in bridge.inspections()
    ]
    yield tabled(
        "Inspections", "", ["Year", *map(str.capitalize, bridge.ever_rated), "Work done"], rows
    )


def tabled(
    title: str, text: str, header: Sequence[str], rows: Sequence[Sequence[object]]
) -> Section:
    if not rows:
        return Section(title, f"{text} Nothing is on record.")
    content = base64.b64encode(rows_csv([header, *rows]).encode("utf-8-sig")).decode()
    name = title.lower().replace(" ", "-")
    link = Markup('{} <a download="{}.csv" href="data:text/csv;base64,{}">CSV</a>').format(
        text, name, content
    )
    return Section(title, link, Table(header, rows))


def _data(installed: list[NodeFindings]) -> Iterator[Section]:
    rows = [
        [
            each.node.id,
            in_local(each.start),
            each.minutes(),
            int(each.series.count("score").sum()),
            round(100 * each.reported_s / (each.end - each.start), 1),
            round(each.longest_gap_s / HOUR_S, 1),
        ]
        for each in installed
    ]
    header = [
        "Node",
        "Counted from",
        "Reports",
        "With a score",
        "Available, %",
        "Longest gap, hours",
    ]
    yield tabled(
        "Data availability",
        "A node reports once a minute, from when it is installed.",
        header,
        rows,
    )
    rows = [[each.node.id, *map(each.minutes, State)] for each in installed]
    yield tabled(
        "States", "Minutes in each state.", ["Node", *(STATES[state].name for state in State)], rows
    )


def _trends(installed: list[NodeFindings]) -> Iterator[Section]:
    rows = [
        [
            each.node.id,
            trend.title,
            *map(
                _figure,
                (
                    trend.baseline_hz,
                    trend.first_hz,
                    trend.last_hz,
                    trend.lowest_hz,
                    trend.highest_hz,
                ),
            ),
            "" if trend.change is None else round(100 * trend.change, 2) or 0.0,
        ]
        for each in installed
        for trend in each.trends
    ]
    header = [
        "Node",
        "Mode",
        "Baseline",
        "First day",
        "Last day",
        "Lowest",
        "Highest",
        "Last day against baseline, %",
    ]
    text = "In Hz, as measured: temperature moves them too. A day's figure is its mean."
    if unknown := [each.node.id for each in installed if each.trends and each.model is None]:
        text += f" The hub does not hold the model of {', '.join(unknown)}, so that baseline is from its first report."
    yield tabled("Frequencies", text, header, rows)
    for each in installed:
        if each.series.count("score").any() or each.trends:
            text = (
                "The lowest and the highest at each time. A mode's limits hold if it drops alone."
            )
            yield Section(f"{each.node.id} over time", text, figure=_plot(each))


def _detects(installed: list[NodeFindings]) -> Iterator[Section]:
    models = {each.node.id: each.model["detects"] for each in installed if each.model}
    if not models:
        return
    tested = {node: detects for node, detects in models.items() if detects}
    sentences = [
        "The least lasting drop of frequency that gives each state, and how soon, as tested on each model's own "
        "healthy signal. A smaller drop can pass as healthy, and so can damage that lowers no frequency."
    ]
    for node, detects in tested.items():
        if advice := statement.improvements(detects):
            sentences.append(f"{node} would detect smaller drops with {advice}.")
    if untested := [node for node in models if node not in tested]:
        sentences.append(
            f"The model of {', '.join(untested)} is from an older release, and was not tested."
        )
    rows = [[node, *row] for node, detects in tested.items() for row in statement.rows(detects)]
    yield tabled("What the models detect", " ".join(sentences), ["Node", *statement.HEADINGS], rows)


def _plot(found: NodeFindings) -> go.Figure:
    """The axis keeps one offset from UTC, so that it never runs back when the clocks change."""
    zone, offset_s = zone_at(found.end)
    modes = {each.name: each.title.replace(" (", "<br>(") for each in found.trends}
    panels = {"score": "Score", **modes, "temperature_c": "°C"}
    titles = {name: title for name, title in panels.items() if found.series.count(name).any()}
    thinned = found.series.lines(_POINTS, gap_s=HOUR_S)
    levels = found.baselines.along(thinned)
    moments = (found.start, found.end, *thinned["time"])
    start, end, *times = (
        f"{datetime.fromtimestamp(each + offset_s, UTC):%Y-%m-%d %H:%M}" for each in moments
    )
    style = {"line": {"color": COLOURS[0], "width": 1}, "marker_size": 4, "showlegend": False}
    style["mode"] = "lines+markers" if len(times) < 100 else "lines"
    figure = make_subplots(len(titles), 1, shared_xaxes=True, vertical_spacing=0.03)
    for row, (name, title) in enumerate(titles.items(), 1):
        for which, values in thinned["lines"][name].items():
            figure.add_scatter(x=times, y=values, name=which, **style, row=row, col=1)
        for kind, hertz in (
            {"watch": [1, 1], "alarm": [2, 2]} if name == "score" else levels.get(name, {})
        ).items():
            along = [start, end] if name == "score" else times
            line = {
                "line": _LEVELS[kind] | {"width": 1},
                "showlegend": all(each.name != kind for each in figure.data),
            }
            figure.add_scatter(x=along, y=hertz, name=kind, mode="lines", **line, row=row, col=1)
        figure.update_yaxes(title_text=title, title_font_size=10, nticks=4, row=row, col=1)
    figure.update_xaxes(range=[start, end]).update_xaxes(
        title_text=f"Time, {zone}", row=len(titles), col=1
    )
    return figure.update_layout(height=min(90 + 90 * len(titles), 880), legend=_LEGEND)


def _alerts(found: Findings) -> Iterator[Section]:
    rows = [
        [
            alert.id,
            in_local(alert.occurred),
            alert.node,
            alert.severity,
            f"{kind_in_words(alert.kind).capitalize()}. {states_in_words(alert.message)}",
            alert.status,
        ]
        for alert in found.alerts
    ]
    header = ["Alert", "Occurred", "Node", "Severity", "What", "Now"]
    yield tabled("Alerts", "Those that were open at any time in the period.", header, rows)
    header = ["When", "Node", "Alert", "Action", "By", "Reason"]
    yield tabled(
        "What was done",
        "About those alerts, and to the nodes.",
        header,
        list(map(_action_row, found.actions)),
    )


def _action_row(action: dict[str, Any]) -> list[object]:
    what = (DONE | HISTORY)[action["action"]].lower()
    if action["action"] in ("shelve", "maintenance"):
        what += f" until {as_end(action['until'])}"
    who = signed(action["person"], action["account"]) if "alert" in action else action["person"]
    return [
        in_local(action["time"]),
        action["node"],
        action.get("alert", ""),
        what,
        who,
        action["reason"],
    ]


def _forecast_row(end: dict[str, Any]) -> list[object]:
    which = [end["component"], kind_in_words(end["scenario"]), end["year"]]
    figures = [
        f"{end['mean']:.1f}",
        f"{end['low']:.3g} to {end['high']:.3g}",
        f"{end['chance_poor']:.0%}",
    ]
    return [*which, *figures, _figure(end["poor_year"], "g")]


def _figure(number: float | None, pattern: str = "#.4g") -> str:
    return "" if number is None else format(number, pattern)
