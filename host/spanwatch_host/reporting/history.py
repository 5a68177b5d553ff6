"""The one plot of measurements over time: panels of frequency, score or temperature on a shared axis.

A line is a band from the lowest to the highest value of each bin, so that no dip or peak is hidden.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spanwatch_host.reporting.figures import (
    AMBER,
    COLOURS,
    GREY,
    RED,
    PlainFigure,
    as_label,
    as_points,
)
from spanwatch_shared.arrays import Floats

SCORE_LIMITS = {"watch": 1.0, "alarm": 2.0}

_Trace = dict[str, Any]
_LEVELS = {
    "baseline": ("Baseline", {"color": GREY, "width": 1}),
    "watch": ("Watch limit", {"color": AMBER, "width": 1, "dash": "dot"}),
    "alarm": ("Alarm limit", {"color": RED, "width": 1, "dash": "dash"}),
}
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
_FRAME_PX = 100
_PANEL_PX = 115
_LEAST_PANEL_PX = 55
_TITLE_PX = 20
_FEWEST_FOR_A_LINE = 3
_MOST_RULED_MARKS = 30
_GAP_STEPS = 2.5
"""A line breaks where measurements are so many of their usual steps apart."""


@dataclass(frozen=True)
class Axis:
    """The shared axis. Its places are Unix times or, if `offset_s` is None, plain numbers."""

    title: str
    places: Floats
    """One for each bin."""
    offset_s: float | None = None
    """One offset from UTC holds throughout, so that the axis never runs back when the clocks change."""
    extent: tuple[float, float] | None = None

    def labels(self, places: ArrayLike) -> list[Any]:
        """Write places as Plotly takes them."""
        numbers = np.asarray(places, float)
        if self.offset_s is None:
            return list(numbers.tolist())
        moments = (1000 * (numbers + self.offset_s)).astype("datetime64[ms]")
        return list(np.datetime_as_string(moments).tolist())


@dataclass(frozen=True)
class Line:
    """The lowest and the highest value in each bin. NaN is a gap."""

    name: str
    lows: Floats
    highs: Floats
    in_legend: bool = False
    style: int = 0
    """Lines in one panel differ in colour and dash by this number."""
    limits: Sequence[float] = ()
    """Its own, drawn in its colour."""


@dataclass(frozen=True)
class Panel:
    title: str
    lines: Sequence[Line]
    levels: Mapping[str, ArrayLike] = field(default_factory=dict)
    """`baseline`, `watch` and `alarm`: each one number, or one for each bin."""
    top: float | None = None
    """If given, the panel runs from 0 to this."""
    share: float = 1.0
    """Its height against the others'."""
    least_range: Sequence[float] = ()
    """Values that its axis always reaches, so that a change of no account does not fill the panel."""


@dataclass(frozen=True)
class Marks:
    """Events of one kind, shown along the top of the first panel."""

    name: str
    symbol: str
    colour: str
    places: Sequence[float]
    labels: Sequence[str]


def bin_extremes(places: Floats, values: Floats, bins: int) -> tuple[Floats, Floats, Floats]:
    """Thin `values`, of shape (places, columns), to about `bins` rows, with a row of NaN in each gap.

    Returns each bin's place, and its lowest and highest values.
    """
    if len(places) < 2:
        return places, values, values
    order = np.argsort(places, kind="stable")
    places = places[order]
    values = values[order]
    width = (places[-1] - places[0]) / bins or 1.0
    steps = np.diff(places)
    is_gap = steps > max(_GAP_STEPS * float(np.median(steps)), width)
    starts = np.flatnonzero(np.append(True, np.diff(places // width) != 0))
    middles = (places[starts] + np.maximum.reduceat(places, starts)) / 2
    breaks = np.flatnonzero(np.append(False, is_gap)[starts])
    return (
        np.insert(middles, breaks, middles[breaks - 1]),
        np.insert(np.fmin.reduceat(values, starts), breaks, np.nan, axis=0),
        np.insert(np.fmax.reduceat(values, starts), breaks, np.nan, axis=0),
    )


def plot_history(
    axis: Axis,
    panels: Sequence[Panel],
    marks: Sequence[Marks] = (),
    *,
    most_height_px: float = np.inf,
) -> PlainFigure:
    """Draw panels one above another. They shrink to fit `most_height_px`, as far as they stay legible."""
    shares = sum(panel.share for panel in panels)
    share_px = float(np.clip((most_height_px - _FRAME_PX) / shares, _LEAST_PANEL_PX, _PANEL_PX))
    layout = _frame(axis, round(_FRAME_PX + share_px * shares))
    labels = np.array([*axis.labels(axis.places), None], object)
    ends = axis.labels(axis.extent or [*axis.places[:1], *axis.places[-1:]])
    data: list[_Trace] = []
    top = 1.0
    for number, panel in enumerate(panels, start=1):
        suffix = str(number) if number > 1 else ""
        bottom = max(top - panel.share / shares, 0)
        under_title = top - _TITLE_PX / (share_px * shares)
        layout[f"yaxis{suffix}"] = _y_axis(panel, bottom, under_title)
        layout["annotations"].append(_title(panel, under_title))
        # The levels come first, so that they lie under the measurements.
        traces = [*_levels(panel, labels[:-1].tolist(), ends)]
        traces += [_band(line, labels) for line in panel.lines]
        data += [trace | {"yaxis": f"y{suffix}", "yhoverformat": ".5g"} for trace in traces]
        top = bottom
    for each in marks:
        data.append(_markers(each, axis, _marks_height(panels[0])))
        layout["shapes"] += _rules(each, axis)
    _list_once_in_legend(data)
    return {"data": data, "layout": layout}


def _frame(axis: Axis, height_px: int) -> dict[str, Any]:
    x_axis: dict[str, Any] = {
        "type": "linear" if axis.offset_s is None else "date",
        "title": {"text": axis.title, "font": {"size": 11}},
        "anchor": "free",
        "position": 0,
        "showspikes": True,
        "spikemode": "across",
        "spikethickness": 1,
    }
    if axis.extent:
        x_axis["range"] = axis.labels(axis.extent)
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    return {
        "height": height_px,
        "xaxis": x_axis,
        "showlegend": True,
        "legend": legend | {"tracegroupgap": 0, "traceorder": "normal"},
        "annotations": [],
        "shapes": [],
    }


def _y_axis(panel: Panel, bottom: float, top: float) -> dict[str, Any]:
    y_axis = {"domain": [bottom, top], "fixedrange": True, "nticks": 4, "tickfont": {"size": 10}}
    if panel.least_range:
        y_axis["autorangeoptions"] = {"include": list(panel.least_range)}
    return y_axis if panel.top is None else y_axis | {"range": [0, panel.top]}


def _title(panel: Panel, height: float) -> dict[str, Any]:
    """Set a title above its panel. Along the axis, it would run into the next one's."""
    return {
        "text": f"<b>{as_label(panel.title)}</b>",
        "font": {"size": 11},
        "xref": "paper",
        "yref": "paper",
        "x": 0,
        "y": height,
        "xanchor": "left",
        "yanchor": "bottom",
        "borderpad": 0,
        "showarrow": False,
    }


def _levels(panel: Panel, labels: list[Any], ends: list[Any]) -> Iterator[_Trace]:
    for kind, level in panel.levels.items():
        name, style = _LEVELS[kind]
        values = np.asarray(level, float)
        trace = {"name": name, "legendgroup": kind, "mode": "lines", "line": style}
        if values.ndim:
            # In frost these swing as widely as the measurements do, so they are faint.
            yield trace | {"x": labels, "y": as_points(values), "opacity": 0.55}
        else:
            yield trace | {"x": ends, "y": [float(values)] * len(ends)}
    for line in panel.lines:
        name = f"limit of {as_label(line.name)}"
        style = {"color": _colour(line), "width": 1, "dash": "dash"}
        trace = {"name": name, "legendgroup": name, "mode": "lines", "line": style}
        for limit in line.limits:
            yield trace | {"x": ends, "y": [limit] * len(ends)}


def _band(line: Line, labels: Any) -> _Trace:
    """Draw each unbroken run as a closed shape, out along the highs and back along the lows."""
    is_known = np.isfinite(line.highs)
    is_band = bool((line.lows != line.highs)[is_known].any())
    runs = np.flatnonzero(np.diff(is_known, prepend=False, append=False)).reshape(-1, 2)
    highs = as_points(line.highs)
    lows = as_points(line.lows) if is_band else highs
    bins: list[int] = []
    values: list[float | None] = []
    sizes: list[int] = []
    for start, end in runs.tolist():
        bins += range(start, end)
        values += highs[start:end]
        if is_band:
            bins += [*reversed(range(start, end)), start]
            values += [*reversed(lows[start:end]), highs[start]]
        bins.append(-1)  # The last label is None, which ends a shape.
        values.append(None)
        size = 5 if end - start < _FEWEST_FOR_A_LINE else 0
        sizes += [size] * (len(bins) - len(sizes))
    colour = _colour(line)
    red, green, blue = bytes.fromhex(colour[1:])
    dash = _DASHES[line.style % len(_DASHES)]
    return {
        "x": labels[bins].tolist(),
        "y": values,
        "name": as_label(line.name),
        "legendgroup": line.name,
        "showlegend": line.in_legend,
        "mode": "lines+markers" if any(sizes) else "lines",
        "hoveron": "points",
        "marker": {"size": sizes if any(sizes) else None, "opacity": 1, "line": {"width": 0}},
        "line": {"color": colour, "width": 1 if is_band else 1.6, "dash": dash},
        "fill": "toself" if is_band else "none",
        "fillcolor": f"rgba({red},{green},{blue},0.35)",
    }


def _colour(line: Line) -> str:
    return COLOURS[line.style % len(COLOURS)]


def _marks_height(panel: Panel) -> float:
    if panel.top is not None:
        return 0.92 * panel.top
    values = np.concatenate([each for line in panel.lines for each in (line.lows, line.highs)])
    known = values[np.isfinite(values)]
    return float(known.max() + 0.2 * np.ptp(known)) if len(known) else 1.0


def _markers(marks: Marks, axis: Axis, height: float) -> _Trace:
    return {
        "x": axis.labels(marks.places),
        "y": [height] * len(marks.places),
        "text": [as_label(label) for label in marks.labels],
        "name": marks.name,
        "legendgroup": marks.name,
        "mode": "markers",
        "hoverinfo": "x+text",
        "marker": {"symbol": marks.symbol, "color": marks.colour, "size": 10},
    }


def _rules(marks: Marks, axis: Axis) -> list[dict[str, Any]]:
    """Rule a line through all panels at each mark, unless they would crowd the plot."""
    if len(marks.places) > _MOST_RULED_MARKS:
        return []
    style = {"color": marks.colour, "width": 1, "dash": "dot"}
    rule = {"type": "line", "name": marks.name, "yref": "paper", "y0": 0, "y1": 1, "opacity": 0.5}
    return [rule | {"x0": at, "x1": at, "line": style} for at in axis.labels(marks.places)]


def _list_once_in_legend(data: Sequence[_Trace]) -> None:
    listed = set()
    for trace in data:
        trace["showlegend"] = trace.get("showlegend", True) and trace["legendgroup"] not in listed
        listed.add(trace["legendgroup"])
