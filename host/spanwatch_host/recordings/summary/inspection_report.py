"""Examinations as one HTML file."""

from collections.abc import Sequence
from html import escape

import numpy as np
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from spanwatch_host.recordings.summary.measuring import Examination
from spanwatch_host.recordings.summary.words import channel_table, facts, figures
from spanwatch_host.reporting.documents import render_page
from spanwatch_host.reporting.figures import COLOURS
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_shared.signal.units import GRAVITY

_MOST_CHANNELS = 16


def render_report(examinations: Sequence[Examination]) -> str:
    sections = []
    for found in examinations:
        summary = figures(found)
        unit = "m/s²" if found.recording.calibrated else found.recording.unit
        shown = (
            f" The first {_MOST_CHANNELS} channels."
            if len(found.recording.channels) > _MOST_CHANNELS
            else ""
        )
        sections += [
            Section(found.recording.name, table=Table(("", ""), facts(summary)[1:])),
            Section(
                "Quality",
                f"Shares of frames of {summary['frame_s']:.3g} s.",
                Table(*channel_table(summary)),
            ),
            Section(
                "Signal",
                f"The lowest and highest values, in {unit}. Gaps are blank.{shown}",
                figure=_signal(found),
            ),
            Section(
                "Spectrum", f"The mean over the usable frames.{shown}", figure=_spectrum(found)
            ),
        ]
    return render_page("What Spanwatch reads", sections)


def _signal(found: Examination) -> Figure:
    channels = found.recording.channels
    names = [escape(name) for name in channels[:_MOST_CHANNELS]]
    gaps = np.flatnonzero(np.diff(found.trace[:, 0]) > 2 * found.trace_step_s) + 1
    trace = np.insert(found.trace, gaps, np.nan, axis=0)
    figure = make_subplots(
        len(names), shared_xaxes=True, subplot_titles=names, vertical_spacing=0.3 / len(names)
    )
    for place in range(len(names)):
        swings = trace[:, [1 + place, 1 + len(channels) + place]].ravel().astype(np.float32)
        line = {"width": 1, "color": COLOURS[place % len(COLOURS)]}
        figure.add_scatter(
            x=trace[:, 0].repeat(2),
            y=swings,
            mode="lines",
            line=line,
            name="",
            row=place + 1,
            col=1,
        )
    figure.update_xaxes(title="Seconds from the start", row=len(names), col=1).update_annotations(
        font_size=13
    )
    return figure.update_yaxes(exponentformat="e").update_layout(
        showlegend=False, height=100 + 130 * len(names)
    )


def _spectrum(found: Examination) -> Figure:
    figure = Figure()
    factor, unit = (
        (1e6 / GRAVITY, "µg") if found.recording.calibrated else (1, escape(found.recording.unit))
    )
    for name, density in zip(
        found.recording.channels[:_MOST_CHANNELS], found.density, strict=False
    ):
        level = (density * factor).astype(np.float32)
        figure.add_scatter(
            x=found.frequencies_hz, y=level, mode="lines", line={"width": 1.2}, name=escape(name)
        )
    figure.update_xaxes(title="Frequency (Hz)", type="log", dtick="D2")
    return figure.update_yaxes(title=f"{unit}/√Hz", type="log", dtick=1).update_layout(
        showlegend=True, height=450
    )
