"""An evaluation as one HTML file."""

from html import escape

import numpy as np
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from spanwatch_host.building.summary import in_words, summarise
from spanwatch_host.evaluation.metrics import Evaluation, Side, headlines, roc, threshold_table
from spanwatch_host.reporting.documents import render_page
from spanwatch_host.reporting.figures import COLOURS
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.detector.reports import State
from spanwatch_shared.signal.features import SpectrumFeatures

_COLOUR = {"healthy": COLOURS[0], "damaged": COLOURS[1]}
_MOST_CHANNELS = 4


def render_report(bundle: Bundle, evaluation: Evaluation) -> str:
    sides = (evaluation.healthy, evaluation.damaged)
    figures = evaluation.figures
    youden = "Youden's threshold is picked with the labels, so no deployed model can count on it."
    return render_page(
        f"Evaluation of model {bundle.model_id}",
        [
            Section(
                "Result",
                "An alarm calls for an inspection and replaces none.",
                Table(("", ""), headlines(figures)),
            ),
            Section("Reports over the threshold", youden, Table(*threshold_table(figures))),
            Section("ROC curve", figure=_roc(evaluation)),
            Section("Scores", "The dashed line is the limit for watch.", figure=_histograms(sides)),
            Section(
                "Timeline",
                "Recordings end to end, healthy ones first. Gaps have no score.",
                figure=_timeline(sides),
            ),
            Section(
                "Input against reconstruction",
                "The last window of each set.",
                figure=_reconstruction(bundle, sides),
            ),
            Section(
                "Where in the spectrum the error lies",
                "The mean over all windows.",
                figure=_errors(bundle, sides),
            ),
            Section("The model", table=Table(("", ""), in_words(summarise(bundle)))),
        ],
    )


def _roc(evaluation: Evaluation) -> Figure:
    _, false, caught = roc(evaluation.healthy.scores, evaluation.damaged.scores)
    figure = Figure().add_scatter(
        x=false, y=caught, mode="lines", name=f"AUC {evaluation.figures['auc']:.3f}"
    )
    figure.add_scatter(
        x=[0, 1], y=[0, 1], mode="lines", name="chance", line={"dash": "dot", "color": "grey"}
    )
    for name, symbol in (("deployed", "circle"), ("youden", "x-thin-open")):
        at = evaluation.figures[name]
        marker = {"size": 13, "symbol": symbol}
        figure.add_scatter(
            x=[at["false_alarm_rate"]],
            y=[at["detection_rate"]],
            mode="markers",
            name=name,
            marker=marker,
        )
    figure.update_xaxes(title="Healthy reports over the threshold", tickformat=".0%")
    return figure.update_yaxes(title="Damaged reports over it", tickformat=".0%")


def _histograms(sides: tuple[Side, Side]) -> Figure:
    edges = np.histogram_bin_edges(np.concatenate([*(side.scores for side in sides), [0, 1]]), 60)
    figure = Figure()
    for side, pattern in zip(sides, ("", "/"), strict=True):
        shares = np.histogram(side.scores, edges)[0] / len(side.scores)
        marker = {"color": _COLOUR[side.label], "pattern": {"shape": pattern}}
        figure.add_bar(
            x=(edges[1:] + edges[:-1]) / 2, y=shares, name=side.label, marker=marker, opacity=0.7
        )
    figure.add_vline(1, line={"dash": "dash", "width": 2, "color": "black"}, opacity=1)
    figure.update_yaxes(title="Share of reports", tickformat=".0%")
    return figure.update_layout(barmode="overlay", bargap=0, xaxis_title="Score")


def _timeline(sides: tuple[Side, Side]) -> Figure:
    figure = Figure()
    done = 0
    for side in sides:
        minutes = done + 1 + np.arange(len(side.scored))
        scores = np.array([each.report.score for each in side.scored], dtype=float)
        notes = [
            escape(f"{each.file} at {each.report.end_s:g} s: {each.report.state}")
            for each in side.scored
        ]
        figure.add_scatter(
            x=minutes,
            y=scores,
            name=side.label,
            mode="lines",
            hovertext=notes,
            line_color=_COLOUR[side.label],
        )
        alarms = np.array([each.report.state is State.ALARM for each in side.scored])
        if alarms.any():
            marker = {"symbol": "triangle-up", "size": 6, "color": "black"}
            figure.add_scatter(
                x=minutes[alarms],
                y=scores[alarms],
                name=f"alarm, {side.label}",
                mode="markers",
                marker=marker,
            )
        done += len(side.scored)
    figure.add_hline(1, line={"dash": "dash", "width": 2, "color": "black"}, opacity=1)
    return figure.update_layout(
        xaxis_title="Minutes of signal", yaxis_title="Score", yaxis_rangemode="tozero"
    )


def _reconstruction(bundle: Bundle, sides: tuple[Side, Side]) -> Figure:
    features = bundle.features
    normaliser = bundle.normaliser
    channels = bundle.channels[:_MOST_CHANNELS]
    figure = make_subplots(
        len(channels),
        2,
        shared_xaxes=True,
        shared_yaxes=True,
        column_titles=[side.label for side in sides],
    )
    for column, side in enumerate(sides, start=1):
        assert side.trace.example is not None
        for values, name, dash in zip(
            side.trace.example, ("input", "reconstruction"), ("solid", "dot"), strict=True
        ):
            if isinstance(features, SpectrumFeatures):
                along = features.bins_hz
                units = ("Hz", "dB")
                curves = (
                    (
                        values.mean(axis=0).reshape(normaliser.mean.shape) * normaliser.scale
                        + normaliser.mean
                    )
                    * 10
                    / np.log(10)
                )
            else:
                along = np.arange(features.window) / features.rate_hz
                units = ("Seconds", "m/s²")
                windows = features.from_network(values)[: features.channel_count]
                curves = windows * normaliser.scale + normaliser.mean
            line = {
                "dash": dash,
                "color": _COLOUR[side.label] if name == "input" else "black",
                "width": 1.5,
            }
            for row, channel in enumerate(channels, start=1):
                figure.add_scatter(
                    x=along,
                    y=curves[row - 1],
                    name=f"{side.label} {name}",
                    line=line,
                    showlegend=row == 1,
                    row=row,
                    col=column,
                )
                figure.update_yaxes(title=f"{escape(channel)} ({units[1]})", row=row, col=1)
            figure.update_xaxes(title=units[0], row=len(channels))
    return figure.update_layout(height=120 + 170 * len(channels))


def _errors(bundle: Bundle, sides: tuple[Side, Side]) -> Figure:
    features = bundle.features
    spectral = features == bundle.spectrum
    channels = bundle.channels[:_MOST_CHANNELS] if spectral else ("all channels",)
    names = [*channels, "coherences"] if spectral and len(bundle.channels) > 1 else channels
    figure = make_subplots(len(names), 1, shared_xaxes=True)
    for side, dash in zip(sides, ("dot", "solid"), strict=True):
        errors = np.asarray(side.trace.squares) / side.trace.windows
        if isinstance(features, SpectrumFeatures):
            hertz = features.bins_hz
            curves = (errors * bundle.errors.weights / bundle.errors.usual_error).reshape(
                -1, len(hertz)
            )
            lines = [
                *curves[: len(channels)],
                curves[min(features.channel_count, len(curves) - 1) :].mean(axis=0),
            ]
        else:
            hertz = np.fft.rfftfreq(features.window, 1 / features.rate_hz)
            lines = [errors]
        for row, name in enumerate(names, start=1):
            line = {"dash": dash, "color": _COLOUR[side.label]}
            figure.add_scatter(
                x=hertz,
                y=lines[row - 1],
                name=side.label,
                line=line,
                showlegend=row == 1,
                row=row,
                col=1,
            )
            figure.update_yaxes(title=escape(name), row=row, col=1)
    return figure.update_xaxes(title="Hz", row=len(names)).update_layout(
        height=160 + 130 * len(names)
    )
