"""What a user can tell the readers."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from spanwatch_host.reading.times import parse_moment
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import COUNTS, metres_per_s2

RATES_HZ = (1.0, 100_000.0)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    rate_hz: float | None = None
    unit: str | None = None
    channels: tuple[str, ...] | None = None
    """Selects among named channels, or names unnamed ones."""
    since: datetime | None = None
    until: datetime | None = None
    """The first moment left out."""
    day_first: bool | None = None
    """How to read a date such as 01/02/2024."""
    temperature: Path | None = None
    """A table of times and temperatures, which takes the place of any in the recordings."""
    sensitivity: tuple[float, ...] | float | None = None
    """Raw readings per `unit`, as 256000 counts per g: one for all channels, or one for each."""
    stations: Path | None = None
    """A StationXML file, which gives the sensitivity of seismic channels."""
    time_column: str | None = None
    label_column: str | None = None
    """The column of a long table that says which channel each row is of."""
    header_row: int | None = None
    """The line of a text table that names its columns, from 1; 0 if none does."""
    decimal: str | None = None
    """The decimal mark. The other mark then groups thousands."""
    wrapped: bool | None = None
    """Whether the numbers of a text file are one series, written several to a line."""
    separate: bool = False
    """Keep files that overlap in time apart, and not as sensors of one recording."""

    def __post_init__(self) -> None:
        """From Python, each may be spelled as on the command line."""
        for name, read in (
            ("since", parse_moment),
            ("until", parse_moment),
            ("temperature", Path),
            ("stations", Path),
            ("sensitivity", sensitivities),
        ):
            if isinstance(text := getattr(self, name), str):
                object.__setattr__(self, name, read(text))
        if self.channels is not None:
            object.__setattr__(self, "channels", channel_names(self.channels))
        if self.rate_hz is not None:
            check_rate(self.rate_hz, "The recording")
        if self.unit not in (None, COUNTS):
            metres_per_s2(str(self.unit))
        if self.sensitivity is not None and self.unit in (None, COUNTS):
            raise InputError(
                "`sensitivity` is in readings per unit of acceleration. Give that too, as `unit='g'`."
            )
        if self.sensitivity is not None and not np.all(
            np.isfinite(self.sensitivity) & (np.abs(self.sensitivity) > 0)
        ):
            raise InputError(
                f"`sensitivity` is {self.sensitivity}; it must be a number other than 0."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"`decimal` is {self.decimal!r}; it must be a point or a comma.")
        if (self.header_row or 0) < 0:
            raise InputError(
                f"`header_row` is {self.header_row}; lines count from 1, and 0 stands for no header."
            )


def sensitivities(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError as error:
        raise InputError(
            f"`sensitivity` is {text!r}. Give a number, or one for each channel: 0.1,0.1,0.5."
        ) from error


def channel_names(given: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(
        str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)
    )
    if len(set(names)) < len(names) or not all(names):
        raise InputError(f"`channels` is {given!r}. Name each channel once, as in x,y,z.")
    return names


def check_rate(rate_hz: float, name: str) -> None:
    if not RATES_HZ[0] <= rate_hz <= RATES_HZ[1]:
        raise InputError(
            f"{name} has a sample rate of {rate_hz:.6g} Hz; `rate_hz` must be {RATES_HZ[0]:g} to {RATES_HZ[1]:g} Hz."
        )
