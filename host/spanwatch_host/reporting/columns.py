"""The fields of a report, as the columns of tables and the lines of plots.

A new field of `Report` appears by itself in the hub's download. List it here to have `score` write it too, to give it
a column for each channel or mode, or to have the hub keep its history for plots.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from spanwatch_shared.detector.reports import Report


@dataclass(frozen=True)
class Field:
    name: str
    """As in `Report`."""
    per: Literal["report", "channel", "mode"] = "report"
    """What it has one value for."""
    heading: str = ""
    """Of each of its columns if it has several, with `{}` for the channel's name or the mode's number."""
    is_plotted: bool = False
    """Whether the hub keeps the history of this one number, under the field's name."""

    def headings(self, channels: Iterable[str], modes: Iterable[int]) -> list[str]:
        """Name its columns, in a table of these channels and mode numbers."""
        if self.per == "report":
            return [self.name]
        return [self.heading.format(each) for each in (modes if self.per == "mode" else channels)]


FIELDS = (
    Field("end_s"),
    Field("score", is_plotted=True),
    Field("state"),
    Field("time"),
    Field("novelty"),
    Field("stretch"),
    Field("good_share"),
    Field("temperature_c", is_plotted=True),
    Field("rms", "channel", "rms_{}"),
    Field("peak", "channel", "peak_{}"),
    Field("frequencies_hz", "mode", "mode{}_hz"),
    Field("sensor_health"),
    Field("reason"),
    Field("indicator"),
    Field("held"),
    Field("tilt_deg", is_plotted=True),
    Field("ppv_mm_s", is_plotted=True),
    Field("ppv_hz"),
    Field("amplitudes_um_s2", "mode", "mode{}_um_s2"),
    Field("shocks"),
    Field("shock_m_s2"),
    Field("shock_channel"),
    Field("shock_age_s"),
)
"""In the order in which `score` writes them."""
PER_CHANNEL = tuple(field for field in FIELDS if field.per == "channel")
PER_MODE = tuple(field for field in FIELDS if field.per == "mode")
PLOTTED = tuple(field.name for field in FIELDS if field.is_plotted)

OTHER_FIGURES = ("mean", "lowest", "highest")
"""What a report gives of each of the source's other measurements."""

DOWNLOAD_LEADING = ("end_s", "score", "state")
"""The hub's download opens with the time and these. The levels of each channel follow."""
_PLACED = {"time", "others", *DOWNLOAD_LEADING, *(field.name for field in PER_CHANNEL + PER_MODE)}
DOWNLOAD_REMAINING = tuple(
    field.name
    for field in dataclasses.fields(Report)
    # The frequencies also come as one cell, in the order of the model that measured them.
    if field.name not in _PLACED or field.name == "frequencies_hz"
)


def headings(fields: Iterable[Field], channels: Sequence[str], modes: Sequence[int]) -> list[str]:
    """Name the columns of some fields, in a table of these channels and mode numbers."""
    return [heading for field in fields for heading in field.headings(channels, modes)]


def other_headings(titles: Iterable[str]) -> list[str]:
    """Name the columns of a source's other measurements."""
    return [f"{figure}_{title}" for title in titles for figure in OTHER_FIGURES]
