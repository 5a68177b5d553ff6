"""`read`: whatever a user has, as recordings."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import datetime
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from spanwatch_host.reading.times import parse_moment, utc_seconds
from spanwatch_host.recordings import (
    ReadOptions,
    Recording,
    from_array,
    from_frame,
    open_recordings,
)
from spanwatch_host.recordings.finding import as_asked
from spanwatch_host.recordings.streams import with_channels
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import COUNTS

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 10


class Recordings(list[Recording]):
    """A list of recordings. Files are read piece by piece when they are used, so they can be larger than memory."""

    def to_frame(self) -> "pd.DataFrame":
        """All samples in m/s², a column for each channel, indexed by time: UTC if dated, and else seconds.

        Any temperature is the column `temperature_c`. `read`, `fit` and `score` take the frame with no options.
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
            for each in self[:_SHOWN]
        ]
        return "\n".join(
            [
                f"{len(self)} recording{'s' * (len(self) != 1)}",
                *lines,
                *["..."] * (len(self) > _SHOWN),
            ]
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def read(
    source: Any,
    *,
    rate_hz: float | None = None,
    unit: str | None = None,
    channels: str | Sequence[str] | None = None,
    start: str | datetime | None = None,
    **options: Any,
) -> Recordings:
    """Read accelerations from files, folders, globs, an array, a DataFrame, or a list of these.

    Args:
        source: An array has shape (samples, channels). A DataFrame is read as a file is: its times give the rate,
            and headings such as `z (g)` give the unit.
        rate_hz: Samples a second, where the source does not say.
        unit: Such as `m/s2`, `g` or `counts`, where the source does not say.
        channels: Selects among named channels, or names unnamed ones.
        start: When an array's first sample was taken; UTC unless it says.
        options: Any other field of `spanwatch_host.recordings.ReadOptions`, such as `since`, or `temperature`: the
            path of a table of times and temperatures.

    Example:
        >>> sw.read("june/*.csv", channels="x,y,z")
        >>> sw.read(np.load("deck.npy"), rate_hz=100, unit="g", start="2026-06-01 12:00")
    """
    if unknown := options.keys() - (known := {field.name for field in fields(ReadOptions)}):
        raise InputError(
            f"There is no option `{min(unknown)}`. Those for reading are {', '.join(sorted(known))}."
        )
    if not isinstance(rate_hz, Real | None):
        raise InputError(f"`rate_hz` is {rate_hz!r}; it must be a number.")
    if not isinstance(options.get("temperature"), str | os.PathLike | None):
        raise InputError(
            "`temperature` is the path of a table. In a DataFrame, give a column such as `temperature_c`."
        )
    options["channels"] = channels
    asked = ReadOptions(rate_hz=rate_hz, unit=unit, **options)
    sources = list(source) if _is_several(source) else [source]
    if not sources:
        raise InputError("No recording was given: the list is empty.")
    if start is not None and not (len(sources) == 1 and isinstance(sources[0], np.ndarray)):
        raise InputError(
            "`start` dates one array. A file is dated by its times or its name, a DataFrame by its index."
        )
    if all(isinstance(each, str | os.PathLike) for each in sources):
        return Recordings(open_recordings(sources, asked))
    numbers = [f" {number}" * (len(sources) > 1) for number in range(1, len(sources) + 1)]
    return Recordings(
        one for each in zip(sources, numbers, strict=True) for one in _read_one(*each, asked, start)
    )


def _is_several(source: Any) -> bool:
    return (
        isinstance(source, Iterable)
        and not isinstance(source, str | bytes | dict)
        and not hasattr(source, "shape")
    )


def _read_one(
    source: Any, number: str, asked: ReadOptions, start: str | datetime | None
) -> list[Recording]:
    if isinstance(source, str | os.PathLike):
        return open_recordings([os.fspath(source)], asked)
    if isinstance(source, Recording):
        return as_asked(
            with_channels([source], asked.channels) if asked.channels else [source], asked
        )
    if hasattr(source, "iloc"):
        return [from_frame(source, asked, name=f"DataFrame{number}")]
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
    name = f"array{number}"
    array = from_array(
        samples,
        rate_hz=asked.rate_hz,
        unit=asked.unit,
        channels=asked.channels,
        name=name,
        start=start_s,
    )
    return as_asked([array], asked)
