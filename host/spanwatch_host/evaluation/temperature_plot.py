"""One mode against temperature, before and after compensation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spanwatch_host.evaluation.steps import ModeHistory
from spanwatch_host.reporting.figures import COLOURS, PlainFigure, as_label, as_points
from spanwatch_shared.arrays import Floats, Ints

_HEIGHT_PX = 330
_CELLS_IN_BIN = 8
"""The grid has so many cells for each bin of the plot over time, and a cloud fills a third of them or so."""


def plot_against_temperature(
    temperatures_c: Floats,
    frequencies_hz: Floats,
    history: ModeHistory,
    stretches: Ints,
    names: Sequence[str],
    bins: int,
) -> PlainFigure:
    """Draw the two clouds side by side. `stretches` gives each row's place in `names`, and so its colour."""
    assert history.curve
    known = np.isfinite(temperatures_c + frequencies_hz)
    side = round(math.sqrt(_CELLS_IN_BIN * bins))
    data: list[dict[str, Any]] = []
    for axis, values in (("x", frequencies_hz), ("x2", history.compensated_hz)):
        cells = np.full(len(values), -1)
        cells[known] = _cells(temperatures_c[known], side) * (side + 1) + _cells(
            values[known], side
        )
        for number, name in enumerate(names):
            rows = np.flatnonzero(known & (stretches == number))
            # One row stands for its cell, so a crowd is thinned and a lone row is kept.
            rows = rows[np.unique(cells[rows], return_index=True)[1]]
            data.append(
                {
                    "x": as_points(temperatures_c[rows].round(2)),
                    "y": as_points(values[rows]),
                    "xaxis": axis,
                    "name": as_label(name),
                    "legendgroup": name,
                    "showlegend": axis == "x" and len(names) > 1,
                    "mode": "markers",
                    "marker": {"size": 4, "opacity": 0.55, "color": COLOURS[number % len(COLOURS)]},
                }
            )
    data.append(
        {
            "x": as_points(history.curve.knots_c),
            "y": as_points(np.exp(history.curve.centres[0])),
            "name": "Fitted curve",
            "mode": "lines",
            "line": {"color": "black", "width": 1.5},
        }
    )
    layout = {
        "height": _HEIGHT_PX,
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": {"domain": [0, 0.48], "title": {"text": "Measured, against °C"}},
        "xaxis2": {"domain": [0.52, 1], "title": {"text": "Compensated, against °C"}},
        "yaxis": {"title": {"text": "Hz"}},
    }
    return {"data": data, "layout": layout}


def _cells(values: Floats, count: int) -> Ints:
    return np.asarray((values - values.min()) * count / (np.ptp(values) or 1.0)).astype(int)
