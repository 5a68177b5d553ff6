"""The figures of a modal report: spectra, stabilisation diagram, shapes, MAC matrix and the likely place."""

import html
import math

import numpy as np
from plotly.graph_objects import Figure, Heatmap
from plotly.subplots import make_subplots

from spanwatch_host.modal import sentences
from spanwatch_host.modal.analysis import ModalAnalysis
from spanwatch_host.modal.cable import Tension
from spanwatch_host.modal.comparison import ModeComparison
from spanwatch_host.modal.covariances import PADDED_S
from spanwatch_host.modal.identification import distances
from spanwatch_host.modal.matching import mac
from spanwatch_host.modal.mode_sets import ModeSet
from spanwatch_host.modal.octaves import HIGHEST_SHARE
from spanwatch_host.reporting.documents import PRINTABLE_HEIGHT_PX
from spanwatch_host.reporting.figures import COLOURS
from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.units import DECIBELS

_POINTS = 700
_COLUMNS = 3
_ON_A_SHEET = 12
_HEALTHY = "#999999"
_LEGEND_BELOW = {"orientation": "h", "y": -0.2, "yanchor": "top"}


def draw_spectra(analysis: ModalAnalysis) -> Figure:
    figure = Figure()
    edges = _edges(analysis.present)
    for name, levels in zip(analysis.channels, _levels(analysis.present, edges), strict=True):
        figure.add_scatter(
            x=_centres_hz(edges), y=levels, name=html.escape(name), line={"width": 1}
        )
    if analysis.comparison:
        edges = edges[edges < len(analysis.comparison.healthy.spectra.frequencies_hz)]
        for place, levels in enumerate(_levels(analysis.comparison.healthy, edges)):
            look = {
                "line": {"width": 1, "color": _HEALTHY},
                "opacity": 0.5,
                "showlegend": not place,
                "zorder": -1,
            }
            figure.add_scatter(
                x=_centres_hz(edges), y=levels, name="healthy", legendgroup="healthy", **look
            )
    return _along_frequency(figure, analysis.present).update_yaxes(
        title="Power (dB from the highest)"
    )


def _edges(modes: ModeSet) -> Floats:
    """Of narrow bands from half the lowest peak to twice the highest, in bins."""
    peaks_hz = [*modes.frequencies_hz, *(load.frequency_hz for load in modes.identification.loads)]
    ends_hz = min(peaks_hz) / 2, min(2 * max(peaks_hz), HIGHEST_SHARE * modes.spectra.rate_hz)
    return np.unique(np.rint(np.geomspace(*ends_hz, _POINTS) * PADDED_S))


def _centres_hz(edges: Floats) -> Floats:
    return np.asarray((edges[:-1] + edges[1:] - 1) / 2 / PADDED_S)


def _levels(modes: ModeSet, edges: Floats) -> Floats:
    power = np.add.reduceat(modes.spectra.power, edges.astype(int), axis=1)[:, :-1] / np.diff(edges)
    return np.asarray(DECIBELS * np.log(power / power.max() + 1e-30), dtype=np.float32)


def _along_frequency(figure: Figure, modes: ModeSet) -> Figure:
    line = {"dash": "dot", "width": 1, "color": "black"}
    marks = [
        {
            "type": "line",
            "x0": hertz,
            "x1": hertz,
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "line": line,
            "opacity": 0.6,
        }
        for hertz in modes.frequencies_hz
    ]
    ends = np.log10(_edges(modes)[[0, -1]] / PADDED_S)
    ticks_hz = np.outer(10.0 ** np.arange(-2, 5), [1, 1.5, 2, 3, 4, 5, 7]).ravel()
    figure.update_xaxes(
        title="Frequency (Hz)", type="log", range=ends, tickvals=ticks_hz, tickformat="~g"
    )
    return figure.update_layout(shapes=marks, height=370, legend=_LEGEND_BELOW)


def draw_stabilisation(modes: ModeSet) -> Figure:
    figure = Figure()
    found = modes.identification.poles
    apart = [
        distances(modes.frequencies_hz, modes.damping, modes.shapes / modes.spectra.scales, each)
        for each in found
    ]
    of_mode = np.concatenate([each.min(axis=0) < 1 for each in apart])
    hertz, orders, damping = np.concatenate(
        [[each.frequencies_hz, each.orders, each.damping] for each in found], axis=1
    )
    hover = "%{x:.3f} Hz, damping %{customdata:.2%}, order %{y}<extra></extra>"
    for name, which, marker in (
        ("other poles", ~of_mode, {"color": _HEALTHY, "symbol": "x-thin-open", "size": 4}),
        ("poles of a mode", of_mode, {"color": COLOURS[0], "size": 6}),
    ):
        look = {"name": name, "mode": "markers", "marker": marker, "hovertemplate": hover}
        figure.add_scatter(x=hertz[which], y=orders[which], customdata=damping[which], **look)
    edges = _edges(modes)
    line = {"width": 1, "color": COLOURS[1]}
    figure.add_scatter(
        x=_centres_hz(edges),
        y=_levels(modes, edges).max(axis=0),
        yaxis="y2",
        name="spectrum",
        line=line,
    )
    figure.update_layout(
        yaxis={"title": "Model order"}, yaxis2={"overlaying": "y", "visible": False}
    )
    return _along_frequency(figure, modes)


def _lines(analysis: ModalAnalysis) -> dict[str, list[int]]:
    """The channels that one line joins, in order along the structure."""
    if not analysis.sensors:
        return {"now": list(range(len(analysis.channels)))}
    lines: dict[str, list[int]] = {}
    offset = len({(sensor.y_m, sensor.z_m) for sensor in analysis.sensors}) > 1
    for place, sensor in sorted(enumerate(analysis.sensors), key=lambda each: each[1].x_m):
        name = f"along {sensor.axis}"
        if offset:
            name += f", y = {sensor.y_m:g} m, z = {sensor.z_m:g} m"
        lines.setdefault(name, []).append(place)
    return lines


def _along(analysis: ModalAnalysis, figure: Figure) -> Floats:
    """Where each channel stands on the figure's horizontal axes."""
    if analysis.sensors:
        return np.array([sensor.x_m for sensor in analysis.sensors])
    names = [html.escape(name) for name in analysis.channels]
    figure.update_xaxes(tickvals=list(range(len(names))), ticktext=names)
    return np.arange(len(names), dtype=float)


def draw_shapes(analysis: ModalAnalysis) -> list[Figure]:
    """Draw the shapes in as many figures as it takes for each to fit on a sheet."""
    count = len(analysis.present.frequencies_hz)
    return [
        _shapes(analysis, range(first, min(first + _ON_A_SHEET, count)))
        for first in range(0, count, _ON_A_SHEET)
    ]


def _shapes(analysis: ModalAnalysis, modes: range) -> Figure:
    present = analysis.present
    compared = analysis.comparison
    titles = sentences.mode_names(analysis)[modes.start : modes.stop]
    rows = math.ceil(len(titles) / _COLUMNS)
    figure = make_subplots(rows, _COLUMNS, subplot_titles=titles, vertical_spacing=0.36 / rows)
    figure.update_annotations(font_size=12)
    along = _along(analysis, figure)
    names = np.array([html.escape(name) for name in analysis.channels])
    matched = [mode for mode in modes if compared and mode in compared.changes]
    signs = np.array([sensor.sign for sensor in analysis.sensors or ()] or 1)
    for slot, mode in enumerate(modes):
        shape = present.shapes[mode] * signs
        errors = present.scatter.shapes[mode]
        cell = {"row": slot // _COLUMNS + 1, "col": slot % _COLUMNS + 1}
        for number, (name, places) in enumerate(_lines(analysis).items()):
            if compared and (change := compared.changes.get(mode)):
                healthy = compared.healthy.shapes[change.healthy] * signs
                healthy = healthy * (healthy @ shape) / (healthy @ healthy)
                look = {
                    "line": {"color": _HEALTHY, "dash": "dash"},
                    "showlegend": not number and mode == matched[0],
                }
                figure.add_scatter(
                    x=along[places],
                    y=healthy[places],
                    name="healthy",
                    legendgroup="healthy",
                    mode="lines",
                    **look,
                    **cell,
                )
            look = {
                "line": {"color": COLOURS[number % len(COLOURS)]},
                "showlegend": not slot,
                "text": names[places],
            }
            look |= {
                "error_y": {"array": 2 * errors[places], "thickness": 1},
                "name": name,
                "legendgroup": name,
            }
            figure.add_scatter(
                x=along[places], y=shape[places], mode="lines+markers", **look, **cell
            )
    figure.update_xaxes(ticksuffix=" m" if analysis.sensors else "").update_yaxes(
        range=[-1.2, 1.2], zeroline=True, zerolinecolor="#ccc"
    )
    return figure.update_layout(
        height=90 + 180 * rows, showlegend=bool(compared) or len(_lines(analysis)) > 1
    )


def draw_mac_matrix(analysis: ModalAnalysis) -> Figure:
    present = analysis.present
    other = analysis.comparison.healthy if analysis.comparison else present
    values = mac(present.shapes, other.shapes).round(3)
    figure = Figure(Heatmap(z=values, zmin=0, zmax=1, colorscale="Blues", texttemplate="%{z:.2f}"))
    for update, modes, title in (
        (figure.update_xaxes, other, "Healthy mode (Hz)" if analysis.comparison else "Mode (Hz)"),
        (figure.update_yaxes, present, "Mode (Hz)"),
    ):
        ticks = [f"{hertz:.4g}" for hertz in modes.frequencies_hz]
        update(title=title, tickvals=list(range(len(ticks))), ticktext=ticks)
    height = min(160 + 30 * len(values), PRINTABLE_HEIGHT_PX)
    return figure.update_yaxes(autorange="reversed").update_layout(height=height)


def draw_rises(analysis: ModalAnalysis, compared: ModeComparison) -> Figure:
    figure = Figure()
    location = compared.location
    figure.add_scatter(
        x=_along(analysis, figure),
        y=100 * location.rises,
        error_y={"array": 200 * location.errors, "thickness": 1},
        mode="markers+text" if analysis.sensors else "markers",
        text=[" " + html.escape(name) for name in analysis.channels],
        textposition="middle right",
        marker={
            "size": 10,
            "color": [COLOURS[place == location.sensor] for place in range(len(analysis.channels))],
        },
    )
    figure.update_xaxes(title="Along the structure (m)" if analysis.sensors else "Channel")
    return figure.update_yaxes(
        title="Rise in flexibility (%)", zeroline=True, zerolinecolor="#ccc"
    ).update_layout(height=340)


def draw_series(tension: Tension) -> Figure:
    """Draw each of a cable's frequencies over its number, beside the fitted series."""
    own = tension.numbers > 0
    numbers = tension.numbers[own]
    figure = Figure()
    figure.add_scatter(
        x=numbers,
        y=tension.series_hz[own] / numbers,
        name="fitted series",
        mode="lines",
        line={"color": _HEALTHY},
    )
    figure.add_scatter(
        x=numbers,
        y=tension.frequencies_hz[own] / numbers,
        name="identified",
        mode="markers",
        marker={"color": COLOURS[0], "size": 8},
    )
    figure.update_xaxes(title="Number of the cable's mode", tickvals=numbers)
    return figure.update_yaxes(title="Frequency over number (Hz)").update_layout(height=280)
