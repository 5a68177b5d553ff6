"""One page on a user's own model and its smaller networks: detection against size, multiplications and latency."""

import platform
from collections.abc import Sequence

import numpy as np
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from spanwatch_host.evaluation.own_model import Findings, Judged, NetworkFigures
from spanwatch_host.networks.pruning.detector import CLEARLY_WORSE_AUC
from spanwatch_host.reporting.documents import render_page
from spanwatch_host.reporting.figures import COLOURS, GREY, as_label
from spanwatch_host.reporting.sections import Section, Table

_BINS = 40
_DETECTION_COLUMNS = ("Network", "Size", "AUC", "Threshold", "Found", "Loss")
_COST_COLUMNS = ("Network", "Widths", "Parameters", "TFLite KB", "Multiplications", "Latency µs")
_SYMBOLS = ("circle", "diamond")


def figures_table(networks: Sequence[Judged]) -> Table:
    """Lay out each network's figures, for a page or a terminal."""
    header = (
        "Network", "Widths", "Parameters", "Size", "TFLite KB", "Multiplications",
        "Latency µs", "Loss", "AUC", "Threshold", "Found",
    )  # fmt: skip
    return Table(header, [_cells(each.figures) for each in networks])


def render_findings(findings: Findings) -> str:
    """Render the page."""
    networks = findings.networks
    table = figures_table(networks)
    sections = [
        Section("Result", " ".join(findings.verdicts)),
        Section("Detection", " ".join(findings.notes), _only(table, _DETECTION_COLUMNS)),
    ]
    costs = (
        "Multiplications and latency are for one input. Latency was measured with LiteRT on one thread of this "
        f"computer ({platform.machine()}), on the float32 file. A board will differ."
    )
    sections.append(Section("Cost", costs, _only(table, _COST_COLUMNS)))
    if len(networks) > 1:
        lines = f"The solid line is the base model's AUC, and the dotted one is {CLEARLY_WORSE_AUC} under it."
        sections.insert(1, Section("Detection against cost", lines, figure=_costs(networks)))
    shown = [networks[0], findings.chosen] if findings.chosen else networks[:1]
    text = "An input's score is its mean squared error. Inputs to the right of the dashed threshold are flagged."
    sections.append(Section("Scores", text, figure=_scores(shown)))
    return render_page(findings.title, sections)


def _only(table: Table, header: Sequence[str]) -> Table:
    places = [table.header.index(name) for name in header]
    return Table(header, [[row[place] for place in places] for row in table.rows])


def _cells(figures: NetworkFigures) -> list[str]:
    return [
        figures.method,
        figures.widths,
        f"{figures.parameters:,}",
        f"{figures.size:.1%}",
        "" if figures.tflite_bytes is None else f"{figures.tflite_bytes / 1000:,.1f}",
        f"{figures.multiplications:,}",
        "" if figures.latency_us is None else f"{figures.latency_us:,.1f}",
        "" if figures.loss is None else f"{figures.loss:.4g}",
        f"{figures.auc:.3f}",
        f"{figures.threshold:.4g}",
        f"{figures.detection_rate:.0%}",
    ]


def _costs(networks: Sequence[Judged]) -> Figure:
    axes = {
        "parameters": "Parameters",
        "multiplications": "Multiplications",
        "latency_us": "Latency, µs",
    }
    figure = make_subplots(1, len(axes), shared_yaxes=True, horizontal_spacing=0.04)
    methods = dict.fromkeys(each.figures.method for each in networks)
    base_auc = networks[0].figures.auc
    for column, (cost, title) in enumerate(axes.items(), start=1):
        for place, method in enumerate(methods):
            points = [each.figures for each in networks if each.figures.method == method]
            turn, colour = divmod(place, len(COLOURS))
            figure.add_scatter(
                x=[getattr(point, cost) for point in points],
                y=[point.auc for point in points],
                text=[point.widths for point in points],
                mode="markers",
                marker={
                    "size": 10,
                    "color": COLOURS[colour],
                    "symbol": _SYMBOLS[turn % len(_SYMBOLS)],
                },
                name=as_label(method),
                legendgroup=str(place),
                showlegend=column == 1,
                row=1,
                col=column,
            )
        figure.update_xaxes(
            title=title, type="log", dtick="D2", minorloglabels="complete", row=1, col=column
        )
    for auc, dash in ((base_auc, "solid"), (base_auc - CLEARLY_WORSE_AUC, "dot")):
        figure.add_hline(auc, line={"color": GREY, "dash": dash, "width": 1}, opacity=1)
    figure.update_yaxes(title="AUC", row=1, col=1)
    return figure.update_layout(
        height=380, legend={"orientation": "h", "y": 1.02, "yanchor": "bottom"}
    )


def _scores(networks: Sequence[Judged]) -> Figure:
    titles = [
        f"{as_label(each.figures.method)}, {each.figures.parameters:,} parameters"
        for each in networks
    ]
    figure = make_subplots(len(networks), 1, shared_xaxes=True, subplot_titles=titles)
    scores = np.concatenate(
        [np.append(each.healthy_scores, each.anomalous_scores) for each in networks]
    )
    positive = scores[scores > 0].astype(float) if scores.any() else np.ones(1)
    edges = np.geomspace(positive.min() / 1.05, positive.max() * 1.05, _BINS + 1)
    for row, judged in enumerate(networks, start=1):
        sides = {"healthy": judged.healthy_scores, "anomalous": judged.anomalous_scores}
        for colour, (name, side) in zip(COLOURS, sides.items(), strict=False):
            shares = np.histogram(np.maximum(side, positive.min()), edges)[0] / len(side)
            figure.add_scatter(
                x=edges,
                y=np.append(shares, 0),
                mode="lines",
                line={"shape": "hv", "color": colour},
                fill="tozeroy",
                name=name,
                legendgroup=name,
                showlegend=row == 1,
                row=row,
                col=1,
            )
        line = {"color": "black", "dash": "dash", "width": 1.5}
        figure.add_vline(judged.figures.threshold, line=line, opacity=1, row=row, col=1)
    figure.update_xaxes(type="log", minorloglabels="complete")
    figure.update_xaxes(title="Score", row=len(networks), col=1)
    figure.update_yaxes(title="Share of inputs", tickformat=".0%")
    return figure.update_layout(height=100 + 200 * len(networks))
