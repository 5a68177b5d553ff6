"""A study's tables and figures, as one page."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Bar, Figure, Scatter

from spanwatch_host.reporting.documents import render_page
from spanwatch_host.reporting.figures import COLOURS
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_host.workbench.ledger import shown
from spanwatch_host.workbench.studies.design import Base, Cell, Grid, Study
from spanwatch_shared.arrays import Floats

_HEADINGS = {"loss": "Validation loss", "mebibytes": "Memory (MiB)", "f1": "F1", "auc": "AUC"}
_RATES = {"detection_rate": "Damaged rows flagged", "false_alarm_rate": "Healthy rows flagged"}
_CHOICES = ["model", "span", "method", "layer", "proportion"]
_STAGES = {"pruned": "before fine-tuning", "fine-tuned": "after fine-tuning"}
_DASHES = ("solid", "dash", "dot", "dashdot")
_RUNS_DRAWN = 6
_ARROW = "\N{NO-BREAK SPACE}→\N{NO-BREAK SPACE}"


def render_report(
    study: Study,
    rows: Sequence[Mapping[str, Any]],
    done: Mapping[Base | Cell, Any],
    failures: Mapping[str, str],
) -> str:
    frame = pd.DataFrame(rows)
    sections = [Section("About these data", study.note)] if study.note else []
    if failures:
        sections.append(
            Section("Failed", table=Table(["Experiment", "Reason"], list(failures.items())))
        )
    sections += _bases(study, frame[frame.stage == "base"], done)
    for grid in study.grids:
        if len(results := frame[frame.grid == grid.name]):
            sections += _grid(grid, results)
            sections += _convergence(study, grid, done) if grid.seeds > 1 else []
    return render_page(study.title, sections)


def _bases(study: Study, frame: pd.DataFrame, done: Mapping[Base | Cell, Any]) -> list[Section]:
    columns = {"model": "Model", "span": "Span", **_HEADINGS, **_RATES}
    counts = {base.span: done[base]["rows"] for base in study.bases}
    figure = Figure(
        layout={"xaxis_title": "Healthy rows flagged", "yaxis_title": "Damaged rows flagged"}
    )
    for base in study.bases:
        caught = done[base]["roc"]
        name = escape(f"{base.name}, {base.span}")
        figure.add_scatter(x=np.linspace(0, 1, len(caught)), y=caught, name=name, mode="lines")
    figure.add_scatter(
        x=[0, 1], y=[0, 1], name="chance", mode="lines", line={"color": "#999", "dash": "dot"}
    )
    return [
        Section(
            "Rows",
            f"Features: {study.features.kind}. Each channel's window is a row of its own."
            if study.features.kind == "waveform"
            else "Features: spectrum.",
            Table(
                ["Span", "Training", "Validation", "Healthy test", "Damaged test"],
                [
                    [span, *(f"{count:,}" for count in each.values())]
                    for span, each in counts.items()
                ],
            ),
        ),
        Section(
            "Base models",
            "Each row is judged alone, by its reconstruction error. F1 and the rates are at Youden's threshold, which "
            "uses the test labels and so flatters. F1 also follows the share of damaged rows: read AUC first, where "
            "0.5 is chance.",
            Table(
                list(columns.values()),
                [list(map(shown, row)) for row in frame[list(columns)].to_numpy().tolist()],
            ),
            figure,
        ),
    ]


def _grid(grid: Grid, results: pd.DataFrame) -> Iterator[Section]:
    means = results.groupby([*_CHOICES, "stage"], sort=False)[list(_HEADINGS)].mean().reset_index()
    if len(grid.proportions) > 1 or len(grid.layers) > 1:
        for stage, part in means.groupby("stage", sort=False):
            for name in ("loss", "f1", "auc") if len(grid.proportions) > 1 else ("loss",):
                figure = _lines(part, name) if len(grid.proportions) > 1 else _bars(part, name)
                yield Section(
                    f"{grid.name}: {_HEADINGS[name]}, {_STAGES[str(stage)]}", figure=figure
                )
    table = []
    for choices, part in means.groupby(_CHOICES, sort=False):
        figures = (
            _ARROW.join(map(shown, part[name].tolist()[: 1 if name == "mebibytes" else 2]))
            for name in _HEADINGS
        )
        table.append([*map(shown, choices), *figures])
    text = "Before → after fine-tuning." if grid.fine_tune else "Without fine-tuning."
    if grid.seeds > 1:
        text += f" The mean of {grid.seeds} seeds."
    yield Section(
        grid.name, text, Table([*map(str.capitalize, _CHOICES), *_HEADINGS.values()], table)
    )


def _lines(means: pd.DataFrame, name: str) -> Figure:
    figure = Figure(
        layout={"xaxis_title": "Proportion of the layer kept", "yaxis_title": _HEADINGS[name]}
    )
    colours = means.groupby(["model", "span", "layer"], sort=False).ngroup()
    dashes = means.groupby("method", sort=False).ngroup()
    for labels, part in means.sort_values("proportion", kind="stable").groupby(
        _CHOICES[:-1], sort=False
    ):
        line = {
            "color": COLOURS[colours[part.index[0]] % len(COLOURS)],
            "dash": _DASHES[dashes[part.index[0]]],
        }
        figure.add_scatter(
            x=part.proportion, y=part[name], name=escape(", ".join(map(str, labels))), line=line
        )
    return figure


def _bars(means: pd.DataFrame, name: str) -> Figure:
    bars = [
        Bar(x=(part.model + ", " + part.span).map(escape), y=part[name], name=f"{method}, {layer}")
        for (method, layer), part in means.groupby(["method", "layer"], sort=False)
    ]
    return Figure(bars, layout={"yaxis_title": _HEADINGS[name]})


def _convergence(study: Study, grid: Grid, done: Mapping[Base | Cell, Any]) -> Iterator[Section]:
    groups: dict[str, list[Any]] = {}
    for cell in study.cells(grid):
        if cell.method == "ga" and cell in done:
            name = f"{cell.base.name}, {cell.base.span}, {cell.layer} at {cell.proportion:g}"
            groups.setdefault(name, []).append(done[cell])
    for name, runs in groups.items():
        if len(runs) < 2:
            continue
        finals = np.array([run["stages"]["pruned"]["loss"] for run in runs])
        curves = _curves([run["history"] for run in runs], study.evolution.penalty)
        gained = np.nanmax(curves, axis=1, keepdims=True) - curves
        figures = {
            "Mean": finals.mean(),
            "Standard deviation": finals.std(ddof=1),
            "Minimum": finals.min(),
            "Maximum": finals.max(),
            "Median": np.median(finals),
            "Generations to 90% of the gain (median)": np.median(
                (gained >= 0.9 * gained[:, -1:]).argmax(axis=1) + 1
            ),
        }
        yield Section(
            f"{grid.name}: convergence of {name}",
            f"The final validation loss of {len(runs)} runs, before fine-tuning, and the best fitness by generation.",
            Table(list(figures), [[shown(float(value)) for value in figures.values()]]),
            _band(curves),
        )


def _curves(histories: Sequence[Sequence[float]], penalty: float) -> Floats:
    """A run that stopped early keeps its last value. While every mask is over the limit there is no loss yet."""
    longest = max(map(len, histories))
    curves = np.array(
        [np.pad(history, (0, longest - len(history)), mode="edge") for history in histories]
    )
    return np.where(curves >= penalty, np.nan, curves)


def _band(curves: Floats) -> Figure:
    x = np.arange(1, curves.shape[1] + 1)
    mean = curves.mean(axis=0)
    spread = curves.std(axis=0, ddof=1)
    edge = {"x": x, "mode": "lines", "line": {"width": 0}}
    traces = [
        Scatter(**edge, y=mean - spread, showlegend=False),
        Scatter(
            **edge,
            y=mean + spread,
            fill="tonexty",
            fillcolor="rgba(0,114,178,.2)",
            name="±1 standard deviation",
        ),
        *(
            Scatter(
                x=x,
                y=curve,
                line={"color": "#999", "width": 0.7},
                name="single runs",
                showlegend=not place,
            )
            for place, curve in enumerate(curves[:_RUNS_DRAWN])
        ),
        Scatter(x=x, y=mean, line={"color": COLOURS[0], "width": 2.5}, name="mean"),
    ]
    return Figure(traces, layout={"xaxis_title": "Generation", "yaxis_title": "Best fitness"})
