"""`read`: whatever a user has, as recordings."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from numbers import Real
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from spanwatch._arguments import FileOptions, Signal
from spanwatch_host.reading.times import parse_moment, utc_seconds
from spanwatch_host.recordings import (
    ReadOptions,
    Recording,
    from_array,
    from_frame,
    open_recordings,
)
from spanwatch_host.recordings.finding import as_asked
from spanwatch_host.recordings.left_out import columns_left_out
from spanwatch_host.recordings.streams import with_channels
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import COUNTS

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 10


class Recordings(list[Recording]):
    """A list of recordings, as `read` gives it.

    Files are read piece by piece when they are used, so they can be larger than memory. Each recording has a `name`,
    `channels`, `rate_hz`, `unit`, and a `start` in Unix seconds or None. Its `other_columns` has the name and the use
    of each column or variable that is no channel.
    """

    def to_frame(self) -> "pd.DataFrame":
        """Load all samples into one table, which `read`, `fit` and `score` take with no options.

        Returns:
            A column for each channel, in m/s² or, without a sensitivity, in counts: `attrs["unit"]` says which. Any
            temperature is the column `temperature_c`. The index is UTC if all recordings are dated, and else seconds.

        Raises:
            InputError: A file cannot be read, or lacks a channel that the first one has.
        """
        import pandas as pd

        parts = []
        done_s = 0.0
        dated = all(each.start is not None for each in self)
        for block in (
            block for each in with_channels(self, self[0].channels) for block in each.blocks()
        ):
            start_s = (
                block.time
                if dated and block.time is not None
                else done_s + block.lost / block.rate_hz
            )
            seconds = start_s + np.arange(len(block.samples)) / block.rate_hz
            index = (
                pd.to_datetime(np.rint(seconds * 1e6), unit="us", utc=True)
                if dated
                else pd.Index(seconds)
            )
            parts.append(pd.DataFrame(block.samples, index.rename("time"), self[0].channels))
            if block.temperature_c is not None:
                parts[-1]["temperature_c"] = block.temperature_c
            done_s = start_s + len(block.samples) / block.rate_hz
        frame = pd.concat(parts)
        frame.attrs["unit"] = "m/s2" if all(each.calibrated for each in self) else COUNTS
        return frame

    def __repr__(self) -> str:
        lines = [
            f"{each.name}: {', '.join(each.channels)} at {each.rate_hz:g} Hz, in {each.unit}"
            + ("" if each.start is None else f", from {np.datetime64(round(each.start), 's')} UTC")
            + (f"; not channels: {listed}" if (listed := columns_left_out(each)) else "")
            for each in self[:_SHOWN]
        ]
        return "\n".join(
            [
                f"{len(self)} recording{'' if len(self) == 1 else 's'}",
                *lines,
                *(["..."] if len(self) > _SHOWN else []),
            ]
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def read(
    source: Signal,
    *,
    rate_hz: float | None = None,
    unit: str | None = None,
    channels: str | Sequence[str] | None = None,
    start: str | datetime | None = None,
    **options: Unpack[FileOptions],
) -> Recordings:
    """Read accelerations from files, folders, globs, an array, a DataFrame, or a list of these.

    Args:
        source: An array has shape (samples, channels). A DataFrame is read as a file is: its times give the rate,
            and headings such as `z (g)` give the unit.
        rate_hz: Samples a second, where the source does not say.
        unit: Such as `m/s2`, `g` or `counts`, where the source does not say.
        channels: Selects among named channels, or names unnamed ones.
        start: When an array's first sample was taken; UTC unless it says.
        **options: Any of the keyword arguments below.

    Keyword Args:
        since (str | datetime): The first moment to read; UTC unless it says.
        until (str | datetime): The first moment to leave out.
        day_first (bool): How to read a date such as 01/02/2026.
        temperature (str | Path): A table of times and temperatures, in place of any in the recordings.
        sensitivity (float | Sequence[float]): Counts or volts per `unit`: one number, or one for each channel.
        stations (str | Path): A StationXML file, with the sensitivity of seismic channels.
        time_column (str): The column that times the samples.
        label_column (str): The column of a long table that says which channel each row is of.
        header_row (int): The line that names the columns, from 1; 0 if none does.
        decimal (str): The decimal mark. The other mark then groups thousands.
        wrapped (bool): Whether the numbers of a text file are one series, written several to a line.
        separate (bool): Keep files that overlap in time apart, and not as the sensors of one recording.

    Returns:
        The recordings. A file's samples are read when they are used.

    Raises:
        InputError: A source is missing or cannot be understood, its rate or unit is not known, or an option is wrong.

    Examples:
        >>> sw.read("june/*.csv", channels="x,y,z")
        >>> sw.read(np.load("deck.npy"), rate_hz=100, unit="g", start="2026-06-01 12:00")
    """
    asked = read_options({**options, "rate_hz": rate_hz, "unit": unit, "channels": channels})
    sources = as_list(source)
    if not sources:
        raise InputError("No recording was given: the list is empty.")
    if start is not None and not (len(sources) == 1 and isinstance(sources[0], np.ndarray)):
        raise InputError(
            "`start` dates one array. A file is dated by its times or its name, a DataFrame by its index."
        )
    if all(isinstance(each, str | os.PathLike) for each in sources):
        return Recordings(open_recordings(sources, asked))
    recordings = Recordings()
    for number, each in enumerate(sources, start=1):
        suffix = f" {number}" if len(sources) > 1 else ""
        recordings.extend(_read_one(each, suffix, asked, start))
    return recordings


def read_options(options: Mapping[str, Any]) -> ReadOptions:
    """Check the keyword arguments that say how to read."""
    known = {field.name for field in fields(ReadOptions)}
    if unknown := options.keys() - known:
        raise InputError(
            f"There is no option `{min(unknown)}`. Those for reading are {', '.join(sorted(known))}."
        )
    if not isinstance(rate_hz := options.get("rate_hz"), Real | None):
        raise InputError(f"`rate_hz` is {rate_hz!r}; it must be a number.")
    if not isinstance(options.get("temperature"), str | os.PathLike | None):
        raise InputError(
            "`temperature` is the path of a table. In a DataFrame, give a column such as `temperature_c`."
        )
    # ReadOptions turns each option's text into the type of its field.
    return ReadOptions(**options)


def as_list(source: Any) -> list[Any]:
    """List one source, or several."""
    is_several = (
        isinstance(source, Iterable)
        and not isinstance(source, str | bytes | dict)
        and not hasattr(source, "shape")
    )
    return list(source) if is_several else [source]


def _read_one(
    source: Any, suffix: str, asked: ReadOptions, start: str | datetime | None
) -> list[Recording]:
    if isinstance(source, str | os.PathLike):
        return open_recordings([os.fspath(source)], asked)
    if isinstance(source, Recording):
        return as_asked(
            with_channels([source], asked.channels) if asked.channels else [source], asked
        )
    if hasattr(source, "iloc"):
        return [from_frame(source, asked, name=f"DataFrame{suffix}")]
    if not isinstance(source, np.ndarray):
        raise InputError(
            f"A {type(source).__name__} is no recording. Give paths, NumPy arrays or DataFrames."
        )
    if asked.rate_hz is None or asked.unit is None:
        raise InputError("An array needs `rate_hz` and `unit`, as in rate_hz=100, unit='m/s2'.")
    samples = source if asked.sensitivity is None else source / np.asarray(asked.sensitivity)
    start_s = (
        None
        if start is None
        else utc_seconds(parse_moment(start) if isinstance(start, str) else start)
    )
    name = f"array{suffix}"
    array = from_array(
        samples,
        rate_hz=asked.rate_hz,
        unit=asked.unit,
        channels=asked.channels,
        name=name,
        start=start_s,
    )
    return as_asked([array], asked)
