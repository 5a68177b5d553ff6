"""Scored recordings as one HTML file, for someone with a logger and no hub."""

from pathlib import Path

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from spanwatch_host.building.summary import in_words, summarise
from spanwatch_host.evaluation.verdicts import HEADER, Verdicts
from spanwatch_host.pages import COLOURS, Section, Table, render_page
from spanwatch_shared.bundle import Bundle

_MOST_POINTS = 20_000
_LIMIT_LINE = {"dash": "dash", "width": 1, "color": "black"}


def render_scores(bundle: Bundle, scores_file: Path, verdicts: Verdicts) -> str:
    """`scores_file` is the CSV that `write_scores` wrote."""
    modes = {
        f"mode{number}_hz": mode.frequency_hz
        for number, mode in enumerate(bundle.baseline.modes, start=1)
    }
    table = pd.read_csv(scores_file, usecols=["time", "score", "state", "temperature_c", *modes])
    dated = bool(table["time"].notna().all())
    table.index = pd.to_datetime(table["time"], format="ISO8601") if dated else table.index + 1
    # Of each run of minutes, the one with the highest score stands for the rest.
    runs = np.arange(len(table)) * _MOST_POINTS // max(len(table), _MOST_POINTS)
    table = table.iloc[
        pd.Series(table["score"].fillna(-1).to_numpy()).groupby(runs).idxmax().to_numpy()
    ]
    along = "Time (UTC)" if dated else "Minutes of signal, file after file"
    limits = "A score over 1 is watch. A score that stays over 2 is alarm, which calls for an inspection."
    sections = [
        Section("Verdicts", table=Table(HEADER, verdicts.rows)),
        Section("Score", limits, figure=_scores(table).update_xaxes(title=along)),
    ]
    if modes:
        figure = _frequencies(table, modes, along)
        sections.append(
            Section("Frequencies", "The dashed lines are the baseline's.", figure=figure)
        )
    sections.append(Section("The model", table=Table(("", ""), in_words(summarise(bundle)))))
    return render_page(f"Scores of model {bundle.model_id}", sections)


def _scores(table: pd.DataFrame) -> Figure:
    figure = Figure()
    looks = {
        "healthy": (2, "circle"),
        "out_of_range": (5, "square"),
        "watch": (3, "diamond"),
        "alarm": (1, "x"),
    }
    for state, (colour, symbol) in looks.items():
        part = table[table["state"] == state]
        marker = {"color": COLOURS[colour], "symbol": symbol, "size": 5}
        figure.add_scatter(
            x=part.index,
            y=part["score"],
            name=state.replace("_", " "),
            mode="markers",
            marker=marker,
        )
    for limit, name in ((1, "watch"), (2, "alarm")):
        figure.add_hline(
            limit, line=_LIMIT_LINE, opacity=1, annotation_text=name, annotation_position="top left"
        )
    return figure.update_yaxes(
        title="Score", range=[0, 1.1 * np.nanmax([2.2, table["score"].max()])]
    )


def _frequencies(table: pd.DataFrame, modes: dict[str, float], along: str) -> Figure:
    titles = {column: f"{hertz:#.3g} Hz mode" for column, hertz in modes.items()}
    titles |= {"temperature_c": "°C"} if table["temperature_c"].notna().any() else {}
    figure = make_subplots(len(titles), 1, shared_xaxes=True)
    for row, (column, title) in enumerate(titles.items(), start=1):
        marker = {"size": 3, "color": COLOURS[0]}
        figure.add_scatter(
            x=table.index,
            y=table[column],
            mode="markers",
            marker=marker,
            name=title,
            row=row,
            col=1,
        )
        figure.update_yaxes(title=title, row=row)
        if column in modes:
            figure.add_hline(modes[column], line=_LIMIT_LINE, opacity=1, row=row, col=1)
    return figure.update_xaxes(title=along, row=len(titles)).update_layout(
        height=120 + 150 * len(titles), showlegend=False
    )
