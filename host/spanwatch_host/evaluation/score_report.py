"""Scored recordings as one HTML file, for someone with a logger and no hub."""

from pathlib import Path

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from spanwatch_host.building.summary import in_words, summarise
from spanwatch_host.evaluation.verdicts import HEADER, SHOCK_HEADER, Verdicts
from spanwatch_host.reporting.documents import render_page
from spanwatch_host.reporting.figures import COLOURS, PlainFigure
from spanwatch_host.reporting.history import (
    SCORE_LIMITS,
    Axis,
    Line,
    Panel,
    bin_extremes,
    plot_history,
)
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_shared.bundle import Bundle

_MOST_POINTS = 20_000
_BINS = 2000
_LIMIT_LINE = {"dash": "dash", "width": 1, "color": "black"}


def render_scores(bundle: Bundle, scores_file: Path, verdicts: Verdicts) -> str:
    """`scores_file` is the CSV that `write_scores` wrote."""
    modes = {
        f"mode{number}_hz": mode.frequency_hz
        for number, mode in enumerate(bundle.baseline.modes, start=1)
    }
    table = pd.read_csv(
        scores_file, usecols=["time", "score", "state", "temperature_c", "shock_m_s2", *modes]
    )
    dated = bool(table["time"].notna().all())
    table.index = pd.to_datetime(table["time"], format="ISO8601") if dated else table.index + 1
    # Of each run of minutes, the one with the highest score stands for the rest.
    runs = np.arange(len(table)) * _MOST_POINTS // max(len(table), _MOST_POINTS)
    highest = table.iloc[
        pd.Series(table["score"].fillna(-1).to_numpy()).groupby(runs).idxmax().to_numpy()
    ]
    along = "Time (UTC)" if dated else "Minutes of signal, file after file"
    limits = "A score over 1 is watch. A score that stays over 2 is alarm, which calls for an inspection."
    sections = [
        Section("Verdicts", table=Table(HEADER, verdicts.rows)),
        Section("Score", limits, figure=_scores(highest).update_xaxes(title=along)),
    ]
    if verdicts.shocks:
        listed = Table(SHOCK_HEADER, verdicts.shock_rows)
        figure = _shocks(table).update_xaxes(title=along)
        sections.insert(1, Section("Shocks", verdicts.shock_summary, listed, figure))
    if modes:
        text = "The lowest and the highest at each time, in Hz."
        sections.append(Section("Frequencies", text, figure=_frequencies(table, modes, along)))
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
    for name, limit in SCORE_LIMITS.items():
        figure.add_hline(
            limit, line=_LIMIT_LINE, opacity=1, annotation_text=name, annotation_position="top left"
        )
    return figure.update_yaxes(
        title="Score", range=[0, 1.1 * np.nanmax([2.2, table["score"].max()])]
    )


def _shocks(table: pd.DataFrame) -> Figure:
    peaks = table["shock_m_s2"].dropna().nlargest(_MOST_POINTS)
    marker = {"color": COLOURS[1], "symbol": "star", "size": 10}
    figure = Figure().add_scatter(x=peaks.index, y=peaks, mode="markers", marker=marker)
    figure.update_xaxes(autorangeoptions_include=[table.index.min(), table.index.max()])
    figure.update_yaxes(title="Peak in each minute, m/s²", range=[0, 1.2 * peaks.max()])
    return figure.update_layout(height=280)


def _frequencies(table: pd.DataFrame, modes: dict[str, float], along: str) -> PlainFigure:
    titles = {column: f"{hertz:#.3g} Hz mode" for column, hertz in modes.items()}
    if table["temperature_c"].notna().any():
        titles["temperature_c"] = "Temperature, °C"
    if isinstance(table.index, pd.DatetimeIndex):
        places = table.index.to_numpy("datetime64[ms]").astype(float) / 1000
        offset_s = 0.0
    else:
        places = table.index.to_numpy(float)
        offset_s = None
    middles, lows, highs = bin_extremes(places, table[list(titles)].to_numpy(float), _BINS)
    panels = [
        Panel(
            title,
            [Line(title, lows[:, at], highs[:, at])],
            {"baseline": modes[column]} if column in modes else {},
        )
        for at, (column, title) in enumerate(titles.items())
    ]
    return plot_history(Axis(along, middles, offset_s), panels)
