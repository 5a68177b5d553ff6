"""A comparison as one page, with the paper's table and plots."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots
from scipy.stats import gaussian_kde

from spanwatch_host.forecast.learning.screening import THRESHOLD
from spanwatch_host.forecast.validation.compare import (
    METHODS,
    METRICS,
    OURS,
    UNSCREENED,
    PaperExperiment,
)
from spanwatch_host.reporting.documents import render_page
from spanwatch_host.reporting.figures import COLOURS
from spanwatch_host.reporting.sections import Section, Table

_DRAWN = METHODS[:5]


def metrics_table(comparison: PaperExperiment) -> Table:
    return Table(
        ["Method", "MAE", "MRE (%)", "RMSE", "R", "RMSE of the best split"],
        [
            [
                method,
                *(f"{found[name]:.3f} ± {found[f'{name}_sd']:.3f}" for name in METRICS),
                f"{found['RMSE_best']:.3f}",
            ]
            for method, found in comparison.summary().items()
        ],
    )


def comparison_page(comparisons: Sequence[PaperExperiment]) -> str:
    sections = []
    for found in comparisons:
        name = found.component.capitalize()
        text = (
            f"Mean and standard deviation over ten splits of {found.rows:,} ratings, with each bridge on one side. "
            "The best split is what the paper reports; it is optimistic for every method."
        )
        sections.append(Section(f"{name}: errors on unseen bridges", text, metrics_table(found)))
        for title, text, draw in (
            ("rating against each factor", "", _factors),
            ("associations", "Pearson's r, eta squared or Cramér's V, by the kinds of the two factors.", _associations),
            ("screening", f"Either measure must reach {THRESHOLD}. Age and maintenance always stay.", _screening),
            ("with and without screening", "Quantiles of the predictions, equal on the line.", _quantiles),
            ("activation and neurons", "Plain ELMs, validated inside the training rows.", _sweep),
            ("WOA's progress", "A line for each split.", _progress),
            ("predictions and errors", "The first split's test rows, in the order of their ratings.", _series),
            ("predicted against observed", "All ten splits.", _scatter),
            ("distribution of errors", "All ten splits.", _errors),
        ):  # fmt: skip
            sections.append(Section(f"{name}: {title}", text, figure=draw(found)))
    return render_page("WOA-ELM beside other learners", sections)


def _factors(found: PaperExperiment) -> go.Figure:
    names = list(found.sample.columns[1:])
    rows = (len(names) + 3) // 4
    figure = make_subplots(rows, 4, subplot_titles=names, shared_yaxes=True)
    for place, name in enumerate(names):
        known = found.sample[[name, "rating"]].dropna()
        marker = {"size": 4, "opacity": 0.4, "color": COLOURS[0]}
        cell = {"row": place // 4 + 1, "col": place % 4 + 1}
        figure.add_scatter(
            x=known[name], y=known["rating"], mode="markers", marker=marker, name=name, **cell
        )
        figure.update_xaxes(showticklabels=known[name].dtype != "category", **cell)
    return figure.update_layout(height=60 + 200 * rows, showlegend=False)


def _associations(found: PaperExperiment) -> go.Figure:
    names = list(found.associations)
    cells = go.Heatmap(
        z=found.associations,
        x=names,
        y=names,
        zmin=-1,
        zmax=1,
        colorscale="RdBu",
        texttemplate="%{z:.2f}",
    )
    return go.Figure(cells).update_layout(height=480, yaxis_autorange="reversed")


def _screening(found: PaperExperiment) -> go.Figure:
    names = [factor.factor for factor in found.screening]
    figure = go.Figure()
    figure.add_bar(
        x=names,
        y=[abs(factor.association) for factor in found.screening],
        name="statistical coefficient",
    )
    figure.add_bar(
        x=names, y=[factor.information for factor in found.screening], name="mutual information"
    )
    return figure.add_hline(y=THRESHOLD, line={"dash": "dot", "width": 1}, opacity=1).update_layout(
        height=320
    )


def _quantiles(found: PaperExperiment) -> go.Figure:
    every, kept = (
        found.predictions[name].quantile(np.linspace(0.01, 0.99, 99)) for name in (UNSCREENED, OURS)
    )
    figure = go.Figure(
        [go.Scatter(x=every, y=kept, mode="markers"), _diagonal(every.min(), every.max())]
    )
    return figure.update_layout(
        height=340, xaxis_title="All factors", yaxis_title="Screened factors", showlegend=False
    )


def _sweep(found: PaperExperiment) -> go.Figure:
    groups = found.sweep.groupby("activation", sort=False)
    figure = go.Figure(
        [go.Scatter(x=rows["neurons"], y=rows["rmse"], name=name) for name, rows in groups]
    )
    return figure.update_layout(height=320, xaxis_title="Hidden neurons", yaxis_title="RMSE")


def _progress(found: PaperExperiment) -> go.Figure:
    figure = go.Figure(
        [
            go.Scatter(y=run, mode="lines", line={"color": COLOURS[0], "width": 1})
            for run in found.progress
        ]
    )
    return figure.update_layout(
        height=300, xaxis_title="Iteration", yaxis_title="Training RMSE", showlegend=False
    )


def _series(found: PaperExperiment) -> go.Figure:
    rows = found.predictions[found.predictions["split"] == 0].sort_values("observed")
    figure = make_subplots(2, 1, shared_xaxes=True, vertical_spacing=0.05)
    for name, colour in zip(_DRAWN, COLOURS, strict=False):
        style = {
            "mode": "markers",
            "marker": {"color": colour, "size": 5},
            "name": name,
            "legendgroup": name,
            "col": 1,
        }
        figure.add_scatter(y=rows[name], row=1, **style)
        figure.add_scatter(y=rows[name] - rows["observed"], row=2, showlegend=False, **style)
    figure.add_scatter(
        y=rows["observed"], name="observed", line_color="#1a1a1a", mode="lines", row=1, col=1
    )
    return figure.update_layout(
        height=520, yaxis_title="Rating", yaxis2_title="Error", xaxis2_title="Test row"
    )


def _scatter(found: PaperExperiment) -> go.Figure:
    observed = found.predictions["observed"]
    figure = make_subplots(1, len(_DRAWN), subplot_titles=_DRAWN, shared_yaxes=True)
    for place, (name, colour) in enumerate(zip(_DRAWN, COLOURS, strict=False), 1):
        marker = {"color": colour, "size": 3, "opacity": 0.4}
        figure.add_scatter(
            x=observed, y=found.predictions[name], mode="markers", marker=marker, row=1, col=place
        )
        figure.add_trace(_diagonal(observed.min(), observed.max()), row=1, col=place)
    return figure.update_layout(
        height=290, showlegend=False, yaxis_title="Predicted", xaxis3_title="Observed"
    )


def _errors(found: PaperExperiment) -> go.Figure:
    figure = make_subplots(1, 2)
    for name, colour in zip(_DRAWN, COLOURS, strict=False):
        errors = (found.predictions[name] - found.predictions["observed"]).to_numpy()
        if np.ptp(errors) > 1e-9:
            axis = np.linspace(errors.min(), errors.max(), 200)
            figure.add_scatter(
                x=axis, y=gaussian_kde(errors)(axis), name=name, line_color=colour, row=1, col=1
            )
        figure.add_box(
            y=errors, name=name, marker={"color": colour, "size": 3}, showlegend=False, row=1, col=2
        )
    return figure.update_layout(
        height=360, xaxis_title="Error", yaxis_title="Density", yaxis2_title="Error"
    )


def _diagonal(low: float, high: float) -> go.Scatter:
    return go.Scatter(
        x=[low, high], y=[low, high], mode="lines", line={"color": "#555", "width": 1}
    )
