"""A structure's tables and plots, the same on its page and in its report."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from spanwatch_host.hub.domain.limits import TILT, VELOCITY
from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.domain.structures.records import Finding
from spanwatch_host.hub.services.structures import sentences
from spanwatch_host.hub.services.structures.details import Details, MeasureDetails, ModeDetails
from spanwatch_host.hub.services.structures.overview import Overview
from spanwatch_host.reporting.figures import (
    AMBER,
    COLOURS,
    GREEN,
    GREY,
    RED,
    PlainFigure,
    as_label,
    as_points,
)
from spanwatch_host.reporting.history import Axis, Line, Marks, Panel, plot_history
from spanwatch_host.reporting.local_time import in_local, zone_at
from spanwatch_host.reporting.quantities import DEFINITIONS
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_host.reporting.wording import (
    counted,
    duration,
    kind_in_words,
    number_text,
    percent_change,
    span_in_words,
)

_MARKERS = {
    "alarm": ("triangle-up", RED),
    "watch": ("diamond", AMBER),
    "healthy": ("circle", GREEN),
}
_MOST_MEASURES = 12


def along_the_structure(nodes: Sequence[Node], finding: Finding) -> Section:
    placed = all(node.position_m is not None for node in nodes)
    nodes = sorted(
        nodes,
        key=lambda node: (node.position_m or 0.0, "") if placed else (0.0, node.span.zfill(40)),
    )
    places = [(node.position_m or 0.0) if placed else at for at, node in enumerate(nodes)]
    rises = 100 * np.array([finding.rises.get(node.id, (np.nan, np.nan)) for node in nodes])
    symbols, colours = zip(
        *(_MARKERS.get("alarm" if node.in_alarm else node.state, ("x", GREY)) for node in nodes),
        strict=True,
    )
    names = [node.id for node in nodes]
    sensors = {
        "x": places,
        "y": [0] * len(nodes),
        "mode": "markers+text" if len(nodes) <= 12 else "markers",
        "text": names,
        "textposition": ["bottom center", "top center"] * len(nodes)
        if len(nodes) > 4
        else "bottom center",
        "hovertext": [f"{node.id}: {node.state_in_words}" for node in nodes],
        "hoverinfo": "text",
        "marker": {"symbol": symbols, "color": colours, "size": 14},
    }
    margin = (places[-1] - places[0]) / max(len(nodes) - 1, 1) / 2 or 1
    edges = [
        places[0] - margin,
        *((left + right) / 2 for left, right in pairwise(places)),
        places[-1] + margin,
    ]
    axis = {"title": {"text": "Position, m"}} if placed else {"showticklabels": False, "ticks": ""}
    layout: dict[str, Any] = {
        "height": 340 if finding.rises else 170,
        "showlegend": False,
        "xaxis": axis | {"range": [edges[0], edges[-1]], "showgrid": False, "fixedrange": True},
        "yaxis": {
            "domain": [0, 0.3 if finding.rises else 1],
            "range": [-1, 1],
            "visible": False,
            "fixedrange": True,
        },
        "shapes": [
            {
                "type": "line",
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "y0": 0,
                "y1": 0,
                "layer": "below",
                "line": {"color": "#8793a0", "width": 4},
            }
        ],
        "annotations": [],
    }
    for number, (span, group) in enumerate(groupby(range(len(nodes)), lambda at: nodes[at].span)):
        members = list(group)
        is_likely = any(names[at] == finding.nearest for at in members)
        if span:
            ends = {"x0": edges[members[0]], "x1": edges[members[-1] + 1]}
            colour = "#fdeeeb" if is_likely else ("#f4f6f8", "#e8ecf0")[number % 2]
            band = {
                "type": "rect",
                "yref": "paper",
                "y0": 0,
                "y1": 1,
                "layer": "below",
                "opacity": 1,
                "line": {"width": 0},
            }
            layout["shapes"].insert(0, band | ends | {"fillcolor": colour})
            title = as_label(span_in_words(span)) + (": <b>likely place</b>" if is_likely else "")
            above = {"yref": "paper", "y": 1, "yanchor": "bottom", "showarrow": False}
            layout["annotations"].append(above | {"x": sum(ends.values()) / 2, "text": title})
    data: list[dict[str, Any]] = [sensors]
    text = "▲ alarm, ◆ watch, ● healthy, ✕ no verdict. A span's shading ends midway between sensors, not at its supports."
    if finding.rises:
        bars = {
            "type": "bar",
            "x": places,
            "y": as_points(rises[:, 0]),
            "yaxis": "y2",
            "width": margin / 2,
        }
        errors = {"array": as_points(rises[:, 1]), "color": "#17212b", "thickness": 1}
        colour_of_each = [RED if name == finding.nearest else COLOURS[0] for name in names]
        data.append(
            bars
            | {
                "error_y": errors,
                "marker": {"color": colour_of_each},
                "hovertext": names,
                "hoverinfo": "text+y",
            }
        )
        reach = max(1.15 * float(np.nanmax(np.abs(rises).sum(axis=1))), 3)
        title = "Rise in flexibility, %"
        layout["yaxis2"] = {
            "domain": [0.33, 1],
            "range": [-reach, reach],
            "zeroline": True,
            "fixedrange": True,
            "title": {"text": title},
        }
        text += (
            f" Flexibility rises most near lost stiffness. The bars, each with its standard error, are of the hour to "
            f"{in_local(finding.time)}, against a baseline of {counted(finding.hours, 'hour')} from "
            f"{counted(finding.days, 'day')}."
        )
    if not (placed and all(node.span for node in nodes)):
        text += " To place a node: `spanwatch link NODE --position METRES --span NAME`."
    return Section("Sensors along the structure", text, figure={"data": data, "layout": layout})


def of_period(found: Details, node_count: int, most_height_px: float = np.inf) -> Iterator[Section]:
    if found.modes:
        yield _modes(found, node_count, most_height_px)
    if found.measures:
        yield _measures(found, most_height_px)


def changes(found: Overview) -> Section:
    rows: list[list[object]] = [
        [
            mode.name,
            *map(number_text, (mode.first_hz, mode.last_hz)),
            percent_change(mode.last_hz / mode.first_hz - 1),
        ]
        for mode in found.modes
    ]
    others = [("Temperature, °C", ".1f", *found.temperatures_c)]
    for each in sorted(found.measures, key=lambda each: each.name != TILT):
        if each.name != VELOCITY:
            title, pattern = (
                (f"Tilt at {each.node}, °", ".3f")
                if each.name == TILT
                else (f"{each.title} at {each.node}", ".5g")
            )
            others.append((title, pattern, each.first, each.last))
    for title, pattern, first, last in others:
        if np.isfinite([first, last]).any():
            rows.append(
                [
                    title,
                    number_text(first, pattern),
                    number_text(last, pattern),
                    number_text(last - first, f"+z{pattern}"),
                ]
            )
    text = (
        f"The means of the {duration(found.grid.compared_s[0])} from {in_local(found.start)}, and of the "
        f"{duration(found.grid.compared_s[1])} to {in_local(found.end)}. Temperature moves frequencies too. "
        + sentences.ratios_over_period(found)
    )
    return Section(
        "What has changed",
        text.strip(),
        Table(["What", "At the start", "At the end", "Change"], rows),
    )


def marks(found: Details, node: str | None = None) -> list[Marks]:
    """Mark a structure's alarms, and its new baselines or one node's."""
    start = found.overview.start
    alarms = found.alarms
    baselines = [each for each in found.overview.baselines if node in (None, each.node)]
    kinds = [
        Marks(
            "Alarm",
            "triangle-down",
            RED,
            [max(each.occurred, start) for each in alarms],
            [
                f"{kind_in_words(each.kind)} at {each.node}, since {in_local(each.occurred)}"
                for each in alarms
            ],
        ),
        Marks(
            "New baseline",
            "square",
            "#14283c",
            [each.time for each in baselines],
            [f"{sentences.baseline_change(each)} at {each.node}" for each in baselines],
        ),
    ]
    return [each for each in kinds if each.places]


def _modes(found: Details, node_count: int, most_height_px: float) -> Section:
    header = [
        "Mode",
        "Followed by",
        "Latest, Hz",
        "Baseline, Hz",
        "Limit for alarm, Hz",
        "Latest against baseline",
        "Worst against baseline",
        "Worst at",
    ]
    rows = [_mode_row(each, node_count) for each in found.modes]
    panels = [
        Panel(each.mode.name, [Line(each.mode.name, each.lows_hz, each.highs_hz)], each.levels_hz)
        for each in found.modes
    ]
    text = (
        f"{DEFINITIONS} Where several nodes follow a mode, each is of the node that is lowest. "
        "The plot has the lowest and the highest at each time. A mode's limits hold if it drops alone."
    )
    if not all("alarm" in mode.levels_hz for mode in found.modes):
        text += " The hub knows the limits only of models that were flashed."
    return Section("Modes", text, Table(header, rows), _over_time(found, panels, most_height_px))


def _mode_row(found: ModeDetails, node_count: int) -> list[object]:
    mode = found.mode
    latest = mode.latest.reading
    worst = found.worst.reading
    return [
        mode.name,
        "all" if len(mode.nodes) == node_count > 1 else ", ".join(mode.nodes),
        number_text(latest.measured_hz),
        number_text(latest.baseline_hz),
        number_text(latest.alarm_hz),
        percent_change(latest.against_baseline),
        percent_change(worst.against_baseline),
        f"{in_local(worst.time)}, {found.worst.node}",
    ]


def _measures(found: Details, most_height_px: float) -> Section:
    nodes = list(dict.fromkeys(each.measure.node for each in found.measures))
    measures = sorted(found.measures, key=lambda each: each.measure.title)
    panels = [
        Panel(title, [_measure_line(each, nodes.index(each.measure.node)) for each in alike])
        for title, alike in groupby(measures, lambda each: each.measure.title)
    ]
    header = ["What", "Node", "Lowest", "Highest", "Highest around", "Limit"]
    return Section(
        "Tilt, velocity and other measurements",
        "Tilt is from the model's baseline. `spanwatch limit` sets a limit.",
        Table(header, [_measure_row(each) for each in measures]),
        _over_time(found, panels[:_MOST_MEASURES], most_height_px),
    )


def _measure_line(found: MeasureDetails, style: int) -> Line:
    limit = found.measure.limit
    levels = [] if limit is None or limit.at_hz else [*limit.above, limit.below]
    limits = [level for level in levels if level is not None]
    return Line(
        found.measure.node, found.lows, found.highs, in_legend=True, style=style, limits=limits
    )


def _measure_row(found: MeasureDetails) -> list[object]:
    measure = found.measure
    limit = str(measure.limit or "")
    if found.peak_time is None:
        return [measure.title, measure.node, "", "not measured", "", limit]
    highest = f"{np.nanmax(found.highs):.5g}" + (
        f" at {found.peak_hz:g} Hz" if found.peak_hz else ""
    )
    when = in_local(found.peak_time)
    return [measure.title, measure.node, f"{np.nanmin(found.lows):.5g}", highest, when, limit]


def _over_time(found: Details, panels: Sequence[Panel], most_height_px: float) -> PlainFigure:
    zone, offset_s = zone_at(found.overview.end)
    axis = Axis(f"Time, {zone}", found.overview.grid.times, offset_s)
    return plot_history(axis, panels, marks(found), most_height_px=most_height_px)
