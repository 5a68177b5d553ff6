"""What all figures share: their colours, and the form in which Plotly takes text and numbers."""

import html
import math
from typing import Any

from spanwatch_shared.arrays import Floats

PlainFigure = dict[str, Any]
"""Plotly's `data` and `layout` as JSON values, which the hub can make without importing Plotly."""

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#555555")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""
RED = "#b3200e"
AMBER = "#b07500"
GREEN = "#0b7a52"
GREY = "#566370"


def as_label(text: str) -> str:
    """Escape text, since Plotly reads its labels as markup."""
    return html.escape(text, quote=False).replace("%", "&#37;")


def as_points(values: Floats) -> list[float | None]:
    """Round values to six digits, with None where a line has a gap."""
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values.tolist()]


def pack(figure: PlainFigure) -> PlainFigure:
    """Shrink a figure for the dashboard, by listing each x value once. `static/plots.js` unpacks it."""
    places: dict[object, int] = {}
    data = [
        trace | {"x": [places.setdefault(value, len(places)) for value in trace["x"]]}
        for trace in figure["data"]
    ]
    return {"data": data, "layout": figure["layout"], "x_values": list(places)}
