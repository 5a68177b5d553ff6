"""A structure's tables and plots, the same on its page and in its report. A figure is what Plotly takes, as a dict."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from spanwatch_host.hub.domain.limits import TILT, VELOCITY
from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.domain.structures.records import Finding
from spanwatch_host.hub.services.structures import sentences
from spanwatch_host.hub.services.structures.overview import Measure, Overview
from spanwatch_host.reporting.local_time import in_local, zone_at
from spanwatch_host.reporting.wording import STATES, counted, duration, span_in_words
from spanwatch_shared.arrays import Floats

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_RED = "#b3200e"
_AMBER = "#b07500"
_GREY = "#566370"
_MARKERS = {
    "alarm": ("triangle-up", _RED),
    "watch": ("diamond", _AMBER),
    "healthy": ("circle", "#0b7a52"),
}
_LINES: dict[str, dict[str, Any]] = {
    "measured": {"color": _COLOURS[0], "width": 1.8},
    "baseline": {"color": _GREY, "width": 1},
    "watch": {"color": _AMBER, "width": 1, "dash": "dot"},
    "alarm": {"color": _RED, "width": 1, "dash": "dash"},
}
_LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
_MOST_PANELS = 12


@dataclass(frozen=True)
class Part:
    title: str
    text: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    figure: dict[str, Any] | None = None


def along_the_structure(nodes: Sequence[Node], finding: Finding) -> Part:
    placed = all(node.position_m is not None for node in nodes)
    nodes = sorted(
        nodes,
        key=lambda node: (node.position_m or 0.0, "") if placed else (0.0, node.span.zfill(40)),
    )
    places = [(node.position_m or 0.0) if placed else at for at, node in enumerate(nodes)]
    rises = 100 * np.array([finding.rises.get(node.id, (np.nan, np.nan)) for node in nodes])
    symbols, colours = zip(
        *(_MARKERS.get("alarm" if node.in_alarm else node.state, ("x", _GREY)) for node in nodes),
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
        "hovertext": [f"{node.id}: {STATES[node.state].name}" for node in nodes],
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
            title = _plain(span_in_words(span)) + (": <b>likely place</b>" if is_likely else "")
            above = {"yref": "paper", "y": 1, "yanchor": "bottom", "showarrow": False}
            layout["annotations"].append(above | {"x": sum(ends.values()) / 2, "text": title})
    data: list[dict[str, Any]] = [sensors]
    text = "▲ alarm, ◆ watch, ● healthy, ✕ no verdict. A span's shading ends midway between sensors, not at its supports."
    if finding.rises:
        bars = {
            "type": "bar",
            "x": places,
            "y": _listed(rises[:, 0]),
            "yaxis": "y2",
            "width": margin / 2,
        }
        errors = {"array": _listed(rises[:, 1]), "color": "#17212b", "thickness": 1}
        colour_of_each = [_RED if name == finding.nearest else _COLOURS[0] for name in names]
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
    return Part("Sensors along the structure", text, figure={"data": data, "layout": layout})


def of_period(found: Overview, node_count: int) -> Iterator[Part]:
    if found.modes:
        yield _modes(found, node_count)
    if found.measures:
        yield _measures(found)


def changes(found: Overview) -> Part:
    rows: list[list[object]] = [
        [
            mode.name,
            *map(_figure, (mode.first_hz, mode.last_hz)),
            _percent(mode.last_hz / mode.first_hz - 1),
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
                    _figure(first, pattern),
                    _figure(last, pattern),
                    _figure(last - first, f"+z{pattern}"),
                ]
            )
    text = (
        f"The means of the {duration(found.compared_s[0])} from {in_local(found.start)}, and of the "
        f"{duration(found.compared_s[1])} to {in_local(found.end)}. Temperature moves frequencies too. "
        + sentences.ratios_over_period(found)
    )
    return Part(
        "What has changed", text.strip(), ["What", "At the start", "At the end", "Change"], rows
    )


def _modes(found: Overview, node_count: int) -> Part:
    rows = [
        [
            mode.name,
            "all" if len(mode.nodes) == node_count > 1 else ", ".join(mode.nodes),
            *(_figure(mode.latest(line)) for line in ("measured", "baseline", "alarm")),
            _percent(mode.latest("measured") / mode.latest("baseline") - 1),
        ]
        for mode in found.modes
    ]
    panels = {
        mode.name.replace(" (", "<br>("): [
            {"y": _listed(hertz), "name": kind, "line": _LINES[kind]}
            for kind, hertz in mode.lines.items()
        ]
        for mode in found.modes
    }
    header = [
        "Mode",
        "Followed by",
        "Latest, Hz",
        "Baseline, Hz",
        "Limit for alarm, Hz",
        "Against baseline",
    ]
    text = "Each is the median of the nodes that follow it. Its limits hold if it drops alone."
    if not all("alarm" in mode.lines for mode in found.modes):
        text += " The hub knows the limits only of models that were flashed."
    return Part("Modes", text, header, rows, _over_time(found, panels))


def _measures(found: Overview) -> Part:
    names = list(dict.fromkeys(each.node for each in found.measures))
    panels: dict[str, list[dict[str, Any]]] = {}
    for each in sorted(found.measures, key=lambda each: each.title):
        line = {"color": _COLOURS[names.index(each.node) % len(_COLOURS)], "width": 1.3}
        traces = panels.setdefault(_plain(each.title).replace("y, ", "y,<br>"), [])
        for values in [each.highs] if each.name in (TILT, VELOCITY) else [each.highs, each.lows]:
            traces.append({"y": _listed(values), "name": each.node, "line": line})
        levels = (
            [] if each.limit is None or each.limit.at_hz else [*each.limit.above, each.limit.below]
        )
        for level in (level for level in levels if level is not None):
            traces.append(
                {
                    "y": [level] * len(found.times),
                    "name": f"limit of {each.node}",
                    "line": line | {"dash": "dash"},
                }
            )
    rows = [
        _measure_row(found, each) for each in sorted(found.measures, key=lambda each: each.title)
    ]
    text = "Tilt is from the model's baseline. `spanwatch limit` sets a limit."
    header = ["What", "Node", "Lowest", "Highest", "Highest around", "Limit"]
    return Part(
        "Tilt, velocity and other measurements", text, header, rows, _over_time(found, panels)
    )


def _measure_row(found: Overview, measure: Measure) -> list[object]:
    limit = str(measure.limit or "")
    if np.isnan(measure.highs).all():
        return [measure.title, measure.node, "", "not measured", "", limit]
    highest = f"{np.nanmax(measure.highs):.5g}" + (
        f" at {measure.peak_hz:g} Hz" if measure.peak_hz else ""
    )
    when = in_local(found.times[np.nanargmax(measure.highs)])
    return [measure.title, measure.node, f"{np.nanmin(measure.lows):.5g}", highest, when, limit]


def _over_time(found: Overview, panels: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """The axis keeps one offset from UTC, so that it never runs back when the clocks change."""
    zone, offset_s = zone_at(found.end)
    first = f"{datetime.fromtimestamp(found.times[0] + offset_s, UTC):%Y-%m-%d %H:%M:%S}"
    along = {
        "x0": first,
        "dx": 1000 * float(np.diff(found.times[:2]).sum() or 1),
        "yhoverformat": ".5g",
    }
    shown = list(panels.items())[:_MOST_PANELS]
    axis = {"type": "date", "anchor": "free", "position": 0, "title": {"text": f"Time, {zone}"}}
    layout: dict[str, Any] = {
        "height": min(130 + 95 * len(shown), 880),
        "legend": _LEGEND,
        "xaxis": axis,
    }
    data: list[dict[str, Any]] = []
    for row, (title, traces) in enumerate(shown, 1):
        domain = [1 - row / len(shown), 1 - (row - 0.88) / len(shown)]
        suffix = row if row > 1 else ""
        layout[f"yaxis{suffix}"] = {
            "domain": domain,
            "title": {"text": title, "font": {"size": 11}},
            "nticks": 4,
            "fixedrange": True,
        }
        for trace in traces:
            is_sparse = sum(value is not None for value in trace["y"]) < 3
            style = {
                "mode": "lines+markers" if is_sparse else "lines",
                "yaxis": f"y{suffix}",
                "legendgroup": trace["name"],
            }
            data.append(
                trace
                | along
                | style
                | {"showlegend": all(each["name"] != trace["name"] for each in data)}
            )
    return {"data": data, "layout": layout}


def _listed(values: Floats) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values.tolist()]


def _figure(value: float, pattern: str = "#.4g") -> str:
    return format(value, pattern) if np.isfinite(value) else ""


def _percent(share: float) -> str:
    return _figure(share, "+.2%")


def _plain(text: str) -> str:
    """Plotly reads its labels as markup."""
    return html.escape(text, quote=False).replace("%", "&#37;")
