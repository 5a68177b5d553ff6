"""A node's measurements as panels of the history plot, for its page and for the owner's report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spanwatch_host.reporting.figures import RED
from spanwatch_host.reporting.history import SCORE_LIMITS, Line, Marks, Panel

_Lines = Mapping[str, Mapping[str, Sequence[float]]]
"""The `lines` that `Series.lines` gives."""
_TITLES = {"rms": "RMS, m/s²", "ppv_mm_s": "Velocity, mm/s", "tilt_deg": "Tilt, °"}
_MARKS = {"alert": ("triangle-down", RED), "flash": ("square", "#14283c")}


def score_panel(lines: _Lines) -> Panel:
    """Make the panel of the score, which shows both limits even if there is no score."""
    scores = [_line("Score", lines["score"])] if "score" in lines else []
    highest = np.nanmax(np.concatenate([[SCORE_LIMITS["alarm"]], *(s.highs for s in scores)]))
    return Panel("Score", scores, SCORE_LIMITS, top=1.25 * float(highest), share=1.4)


def mode_panels(
    lines: _Lines, titles: Mapping[str, str], levels: Mapping[str, Mapping[str, ArrayLike]]
) -> Iterator[Panel]:
    """Make a panel for each mode in `titles` that was measured, and one for the temperature."""
    for name, title in {**titles, "temperature_c": "Temperature, °C"}.items():
        if name in lines:
            yield Panel(title, [_line(title, lines[name])], levels.get(name, {}))


def other_panels(lines: _Lines) -> Iterator[Panel]:
    """Make the panels of RMS, velocity, tilt and the node's other measurements."""
    channels = [name for name in lines if name.startswith("rms:")]
    if channels:
        levels = [
            _line(f"RMS {name.removeprefix('rms:')}", lines[name], style, in_legend=True)
            for style, name in enumerate(channels)
        ]
        yield Panel(_TITLES["rms"], levels)
    for name, extremes in lines.items():
        if name in _TITLES or name.startswith("other:"):
            title = _TITLES.get(name, name.removeprefix("other:"))
            yield Panel(title, [_line(title, extremes)])


def marks_by_kind(marks: Sequence[Mapping[str, Any]]) -> Iterator[Marks]:
    """Group a timeline's marks into alerts and flashes."""
    for kind, (symbol, colour) in _MARKS.items():
        times = [mark["time"] for mark in marks if mark["type"] == kind]
        labels = [mark["label"] for mark in marks if mark["type"] == kind]
        yield Marks(kind.capitalize(), symbol, colour, times, labels)


def _line(
    name: str, extremes: Mapping[str, Sequence[float]], style: int = 0, *, in_legend: bool = False
) -> Line:
    return Line(name, np.array(extremes["low"]), np.array(extremes["high"]), in_legend, style)
