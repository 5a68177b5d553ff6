"""A report's tables and plots. On a screen, each table downloads as CSV."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from spanwatch_host.building.detects import statement
from spanwatch_host.hub.store.hours import HOUR_S
from spanwatch_host.hub.web.report import display, node_history, story
from spanwatch_host.hub.web.report.findings import Findings, NodeFindings
from spanwatch_host.reporting.documents import PRINTABLE_HEIGHT_PX
from spanwatch_host.reporting.figures import PlainFigure
from spanwatch_host.reporting.history import Axis, Marks, plot_history
from spanwatch_host.reporting.local_time import in_local, zone_at
from spanwatch_host.reporting.quantities import DEFINITIONS
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_host.reporting.wording import (
    STATES,
    kind_in_words,
    number_text,
    percent,
)
from spanwatch_shared.detector.reports import State

if TYPE_CHECKING:
    from spanwatch_host.hub.services.forecasts.views import Bridge

_POINTS = 500
_FORECAST_HEADINGS = [
    "Component",
    "Scenario",
    "Year",
    "Rating",
    "80% interval",
    "Chance of poor",
    "Poor from",
]


def of_events(found: Findings) -> Iterator[Section]:
    if found.nodes:
        yield _what_happened(found)
        yield _alerts(found)


def of_monitoring(found: Findings) -> Iterator[Section]:
    if not found.nodes:
        return
    now = [each.node for each in found.nodes]
    rows = [[node.id, node.state_in_words, in_local(node.last_seen), node.why] for node in now]
    yield tabled("Nodes", "As this report is issued.", ["Node", "State", "Last heard", "Why"], rows)
    yield from _data(found.installed)
    yield from _trends(found)
    yield from _detects(found.installed)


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
            *(number_text(row[name], "g") for name in bridge.ever_rated),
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
    return Section(title, text, Table(header, rows), has_csv=True)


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


def _trends(found: Findings) -> Iterator[Section]:
    installed = found.installed
    rows = [
        [
            each.node.id,
            trend.title,
            number_text(trend.latest.baseline_hz),
            number_text(trend.latest.measured_hz),
            number_text(trend.first_hz),
            number_text(trend.last_hz),
            number_text(trend.lowest_hz),
            number_text(trend.highest_hz),
            _in_percent(trend.latest.against_baseline),
            _in_percent(trend.worst.against_baseline),
        ]
        for each in installed
        for trend in each.trends
    ]
    header = [
        "Node",
        "Mode",
        "Baseline",
        "Latest",
        "Mean of first day",
        "Mean of last day",
        "Lowest",
        "Highest",
        "Latest against baseline, %",
        "Worst against baseline, %",
    ]
    text = f"In Hz, as measured: temperature moves them too. {DEFINITIONS}"
    if unknown := [each.node.id for each in installed if each.trends and each.model is None]:
        text += f" The hub does not hold the model of {', '.join(unknown)}, so that baseline is from its first report."
    yield tabled("Frequencies", text, header, rows)
    for each in installed:
        if each.series.count("score").any() or each.trends:
            text = (
                "The lowest and the highest at each time. A mode's limits hold if it drops alone."
            )
            marks = display.marks(found.details, each.node.id) if found.details else []
            yield Section(f"{each.node.id} over time", text, figure=_plot(each, marks))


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


def _in_percent(share: float) -> float | str:
    """Keep a share a number, so that a spreadsheet does not take its sign for a formula."""
    return (round(100 * share, 2) or 0.0) if np.isfinite(share) else ""


def _plot(found: NodeFindings, marks: Sequence[Marks]) -> PlainFigure:
    zone, offset_s = zone_at(found.end)
    thinned = found.series.lines(_POINTS, gap_s=HOUR_S)
    titles = {trend.name: trend.title for trend in found.trends}
    panels = [
        node_history.score_panel(thinned["lines"]),
        *node_history.mode_panels(thinned["lines"], titles, found.baselines.along(thinned)),
    ]
    axis = Axis(f"Time, {zone}", np.array(thinned["time"]), offset_s, (found.start, found.end))
    return plot_history(axis, panels, marks, most_height_px=PRINTABLE_HEIGHT_PX)


def _alerts(found: Findings) -> Section:
    rows = [
        [
            alert.id,
            in_local(alert.occurred),
            alert.node,
            alert.severity,
            f"{kind_in_words(alert.kind).capitalize()}. {story.quoted(alert.message)}".strip(),
            alert.status,
        ]
        for alert in found.alerts
    ]
    header = ["Alert", "Occurred", "Node", "Severity", "What", "Now"]
    return tabled("Alerts", "Those that were open at any time in the period.", header, rows)


def _what_happened(found: Findings) -> Section:
    rows = [
        [in_local(each.time), each.node, each.alert or "", each.what, each.person, each.reason]
        for each in story.happenings(found)
    ]
    text = "Alerts, what was done about them and to the nodes, and new baselines, in order."
    return tabled("What happened", text, ["When", "Node", "Alert", "What", "By", "Reason"], rows)


def _forecast_row(end: dict[str, Any]) -> list[object]:
    which = [end["component"], kind_in_words(end["scenario"]), end["year"]]
    figures = [
        f"{end['mean']:.1f}",
        f"{end['low']:.3g} to {end['high']:.3g}",
        percent(end["chance_poor"]),
    ]
    return [*which, *figures, number_text(end["poor_year"], "g")]
