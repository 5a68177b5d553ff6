"""Draws Plotly's figures for paper, with Matplotlib, since Plotly itself needs a browser.

It knows what Spanwatch's figures use: lines, bands, markers and bars, on panels that share an x axis.
"""

import base64
import html
import io
import re
import threading
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import dates, rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import blended_transform_factory

from spanwatch_host.reporting.figures import COLOURS, GREY, PlainFigure
from spanwatch_shared.arrays import Floats

_Spec = Mapping[str, Any]
"""A trace, an axis, a shape or an annotation, as Plotly's JSON has it."""

_PX_PER_INCH = 96
_POINTS_PER_PX = 0.75
_LEFT_PX = 60
_RIGHT_PX = 12
_TOP_PX = 42
_BOTTOM_PX = 44
_STYLE: Any = {
    "font.size": 8,
    "text.parse_math": False,
    "svg.fonttype": "none",  # The PDF's own fonts then set the text, in any script.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.edgecolor": GREY,
    "date.converter": "concise",
}
_DASHES = {"solid": "-", "dot": ":", "dash": "--", "longdash": "--"}
_SYMBOLS = {"triangle-up": "^", "triangle-down": "v", "diamond": "D", "square": "s", "x": "X"}
_drawing = threading.Lock()
"""Matplotlib's style is the whole process's."""


def as_svg(figure: PlainFigure, width_px: int) -> str:
    """Draw a figure as SVG, which refers to nothing outside itself."""
    with _drawing, rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        file = io.StringIO()
        _Sheet(figure, width_px).figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()


class _Sheet:
    def __init__(self, source: PlainFigure, width_px: int) -> None:
        self._layout = layout = source["layout"]
        height_px = layout.get("height", 400)
        self.figure = Figure((width_px / _PX_PER_INCH, height_px / _PX_PER_INCH))
        self._paper = self.figure.add_axes(
            (
                _LEFT_PX / width_px,
                _BOTTOM_PX / height_px,
                1 - (_LEFT_PX + _RIGHT_PX) / width_px,
                1 - (_TOP_PX + _BOTTOM_PX) / height_px,
            )
        )
        self._paper.yaxis.set_visible(False)
        self._paper.spines["left"].set_visible(False)
        self._panels: dict[str, Axes] = {}
        self._legend: dict[str, Line2D] = {}
        for number, trace in enumerate(source["data"]):
            self._trace(trace, COLOURS[number % len(COLOURS)])
        for shape in layout.get("shapes", ()):
            self._shape(shape)
        for note in layout.get("annotations", ()):
            self._annotation(note)
        self._finish()

    def _panel(self, name: str) -> Axes:
        if name not in self._panels:
            bottom, top = self._y_axis(name).get("domain", (0, 1))
            whole = self._paper.get_position()
            place = (whole.x0, whole.y0 + bottom * whole.height)
            size = (whole.width, (top - bottom) * whole.height)
            panel = self.figure.add_axes((*place, *size), sharex=self._paper, facecolor="none")
            panel.xaxis.set_visible(False)
            panel.spines["bottom"].set_visible(False)
            self._panels[name] = panel
        return self._panels[name]

    def _y_axis(self, name: str) -> _Spec:
        axis: _Spec = self._layout.get(name.replace("y", "yaxis"), {})
        return axis

    def _x(self, values: Any) -> Any:
        if self._layout.get("xaxis", {}).get("type") == "date":
            return dates.date2num(np.array(values, "datetime64[ms]"))  # type: ignore[no-untyped-call]
        return _numbers(values)

    def _trace(self, trace: _Spec, usual_colour: str) -> None:
        panel = self._panel(trace.get("yaxis", "y"))
        x = self._x(trace["x"])
        y = _numbers(trace["y"])
        line = trace.get("line", {})
        marker = trace.get("marker", {})
        colour = marker.get("color") or line.get("color") or usual_colour
        if trace.get("type") == "bar":
            errors = _numbers(trace.get("error_y", {}).get("array", np.nan))
            panel.bar(x, y, trace.get("width", 0.8), color=colour, yerr=errors)
            return
        mode = trace.get("mode", "lines")
        opacity = trace.get("opacity", 1)
        key = Line2D([], [], linestyle="none")
        if trace.get("fill") == "toself":
            fill = _colour(trace.get("fillcolor", colour), opacity)
            for run in np.split(np.arange(len(y)), np.flatnonzero(np.isnan(y))):
                known = run[np.isfinite(y[run])]
                panel.fill(x[known], y[known], color=fill, linewidth=0)
        if "markers" in mode:
            key = _markers(panel, x, y, marker, colour)
        if "lines" in mode:
            [key] = panel.plot(x, y, **_stroke(line, colour, opacity))
        if "text" in mode:
            _labels(panel, x, y, trace)
        if trace.get("showlegend", True) and trace.get("name"):
            self._legend.setdefault(_plain(trace["name"]), key)

    def _transform(self, spec: _Spec) -> tuple[Axes, Any, bool]:
        """Find the panel on which a shape or an annotation lies, its coordinates, and whether its x is data."""
        across = spec.get("xref", "x")
        upward = spec.get("yref", "y")
        is_data = across == "x"
        panel = self._paper if upward == "paper" else self._panel(upward.split()[0])
        transform = blended_transform_factory(
            panel.transData if is_data else panel.transAxes,
            panel.transAxes if upward == "paper" or "domain" in upward else panel.transData,
        )
        return panel, transform, is_data

    def _shape(self, shape: _Spec) -> None:
        panel, transform, is_data = self._transform(shape)
        x = [shape["x0"], shape["x1"]]
        x = self._x(x) if is_data else x
        y = [shape["y0"], shape["y1"]]
        opacity = shape.get("opacity", 1)
        if shape["type"] == "rect":
            fill = _colour(shape.get("fillcolor", GREY), opacity)
            size = (x[1] - x[0], y[1] - y[0])
            panel.add_artist(Rectangle((x[0], y[0]), *size, fc=fill, transform=transform))
        else:
            stroke = _stroke(shape.get("line", {}), GREY, opacity)
            panel.add_line(Line2D(x, y, transform=transform, zorder=1, **stroke))

    def _annotation(self, note: _Spec) -> None:
        panel, transform, is_data = self._transform(note)
        panel.text(
            self._x([note["x"]])[0] if is_data else note["x"],
            note["y"],
            _plain(note["text"]),
            transform=transform,
            ha=note.get("xanchor", "center"),
            va=note.get("yanchor", "center").replace("middle", "center"),
            weight="bold" if "<b>" in note["text"] else "normal",
        )

    def _finish(self) -> None:
        across = self._layout.get("xaxis", {})
        self._paper.set_xlabel(_title(across))
        if across.get("type") == "date":
            self._paper.xaxis_date()
        if "range" in across:
            self._paper.set_xlim(*self._x(across["range"]))
        if not across.get("showticklabels", True):
            self._paper.set_xticks([])
        for name, panel in self._panels.items():
            _set_y_axis(panel, self._y_axis(name))
        if self._legend and self._layout.get("showlegend", True):
            self.figure.legend(
                list(self._legend.values()),
                list(self._legend),
                loc="upper left",
                ncols=5,
                frameon=False,
                borderaxespad=0,
                bbox_to_anchor=(self._paper.get_position().x0, 1),
            )


def _numbers(values: Any) -> Floats:
    """Read a list, in which None is a gap, or an array as Plotly encodes it."""
    if isinstance(values, dict):
        values = np.frombuffer(base64.b64decode(values["bdata"]), values["dtype"])
    return np.array(values, float)


def _set_y_axis(panel: Axes, axis: _Spec) -> None:
    panel.set_ylabel(_title(axis))
    panel.yaxis.set_major_locator(ticker.MaxNLocator(axis.get("nticks", 6), steps=[1, 2, 5, 10]))
    panel.autoscale_view()
    if axis.get("tickformat", "").endswith("%"):
        panel.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    if axis.get("rangemode") == "tozero":
        panel.set_ylim(bottom=0)
    if "range" in axis:
        panel.set_ylim(*axis["range"])
    if axis.get("autorange") == "reversed":
        panel.invert_yaxis()
    if axis.get("zeroline"):
        panel.axhline(0, color=GREY, linewidth=0.5)
    if not axis.get("visible", True):
        panel.set_axis_off()


def _markers(panel: Axes, x: Any, y: Any, marker: _Spec, colour: Any) -> Line2D:
    """Draw each marker, and give one for the legend."""
    sizes = np.broadcast_to(marker.get("size") or 6, len(y)) * _POINTS_PER_PX
    symbols = np.broadcast_to(marker.get("symbol", "circle"), len(y))
    colours = np.broadcast_to(colour, len(y))
    key = Line2D([], [])
    for at in np.flatnonzero((sizes > 0) & np.isfinite(y)):
        [key] = panel.plot(
            x[at],
            y[at],
            linestyle="none",
            clip_on=False,
            marker=_SYMBOLS.get(symbols[at].removesuffix("-open"), "o"),
            markersize=0.8 * sizes[at],
            color=str(colours[at]),
            fillstyle="none" if symbols[at].endswith("-open") else "full",
        )
    return key


def _labels(panel: Axes, x: Any, y: Any, trace: _Spec) -> None:
    places = np.resize(trace.get("textposition", "bottom center"), len(y))
    for at, text in enumerate(trace["text"]):
        offset = (0, 12 if places[at].startswith("top") else -12)
        panel.annotate(
            _plain(text),
            (x[at], y[at]),
            offset,
            textcoords="offset points",
            ha="center",
            va="center",
        )


def _stroke(line: _Spec, colour: str, opacity: float) -> dict[str, Any]:
    return {
        "color": _colour(line.get("color", colour), opacity),
        "linewidth": line.get("width", 2) * _POINTS_PER_PX,
        "linestyle": _DASHES.get(line.get("dash", "solid"), "-."),
    }


def _colour(colour: str, opacity: float) -> tuple[float, float, float, float]:
    if not colour.startswith("rgba("):
        return to_rgba(colour, opacity)
    red, green, blue, alpha = map(float, colour[5:-1].split(","))
    return red / 255, green / 255, blue / 255, alpha * opacity


def _title(axis: _Spec) -> str:
    return _plain(axis.get("title", {}).get("text", ""))


def _plain(label: str) -> str:
    """Undo `as_label`, and drop Plotly's markup and the characters that XML cannot hold."""
    text = html.unescape(re.sub(r"<[^>]*>", "", label))
    return re.sub("[\x00-\x1f\ufffe\uffff]", " ", text)
