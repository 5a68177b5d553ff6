"""Times that a file spreads over columns for the year, month, day, hour and so on, or seconds and their fraction."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from spanwatch_host.recordings.columns import (
    Column,
    is_chosen,
    is_given_time,
    is_time_heading,
    says_acceleration,
)
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.arrays import Floats

_DATE = ("year|yyyy|yr", "month|mo", "day|dd")
_SECONDS = {
    "hours?|hh|hr": 3600.0,
    "minutes?|min": 60.0,
    "seconds?|sec|ss": 1.0,
    "milliseconds?|msec|ms": 1e-3,
}
_FRACTIONS = {
    "milli(second)?s?|msecs?|ms": 1e-3,
    "micro(second)?s?|usecs?|us": 1e-6,
    "nano(sec(ond)?)?s?|nsecs?|ns": 1e-9,
}


def with_calendar_joined(contents: Contents, options: ReadOptions) -> Contents:
    """The same, with one column of times first in place of those; unchanged if it has none."""
    # A channel is no part of a time, whatever its name.
    names = [
        ""
        if says_acceleration(column) or is_chosen(column, options.channels)
        else column.name or ""
        for column in contents.columns
    ]

    def place_of(pattern: str) -> int | None:
        matches = (re.fullmatch(pattern, name, re.IGNORECASE) for name in names)
        return next((place for place, match in enumerate(matches) if match), None)

    date = [place for pattern in _DATE if (place := place_of(pattern)) is not None]
    clock = {
        place: seconds
        for pattern, seconds in _SECONDS.items()
        if (place := place_of(pattern)) is not None
    }
    if len(date) < len(_DATE) or 3600.0 not in clock.values():
        return _with_fraction_joined(contents, names, options)
    parts = [contents.columns[place] for place in (*date, *clock)]
    rest = [
        place for place in range(len(contents.columns)) if place not in date and place not in clock
    ]

    def chunks() -> Iterator[Floats]:
        for values in contents.chunks():
            year, month, day = values[:, date].T
            months = (year + 2000 * (year < 100) - 1970) * 12 + month - 1
            first_days = (
                np.nan_to_num(months)
                .astype(np.int64)
                .astype("M8[M]")
                .astype("M8[D]")
                .astype(np.int64)
            )
            seconds = (first_days + day - 1) * 86400 + (
                values[:, list(clock)] * list(clock.values())
            ).sum(axis=1)
            yield np.column_stack([np.where(np.isnan(months), np.nan, seconds), values[:, rest]])

    return replace(
        contents,
        columns=[_joined_column(parts, options), *(contents.columns[place] for place in rest)],
        chunks=chunks,
    )


def _joined_column(parts: Sequence[Column], options: ReadOptions) -> Column:
    """Name the times as the user does, if one of their parts is the given column of times."""
    is_given = any(is_given_time(part, options.time_column) for part in parts)
    return Column(options.time_column if is_given else "time", "s")


def _with_fraction_joined(
    contents: Contents, names: Sequence[str], options: ReadOptions
) -> Contents:
    """Whole seconds, and beside them the milliseconds or less that start over with each."""
    columns = contents.columns
    for place in range(1, len(columns)):
        last_word = re.split(r"[._ ]", names[place].lower())[-1]
        unit_s = next(
            (unit_s for pattern, unit_s in _FRACTIONS.items() if re.fullmatch(pattern, last_word)),
            None,
        )
        before = names[place - 1]
        if unit_s and (
            is_time_heading(before) or re.search(r"sec(ond)?s?$", before, re.IGNORECASE)
        ):
            break
    else:
        return contents
    head = next(contents.chunks(), np.empty((0, len(columns))))
    if not _is_fraction(head[:, place] * unit_s, head[:, place - 1]):
        return contents
    time = _joined_column(columns[place - 1 : place + 1], options)

    def chunks() -> Iterator[Floats]:
        for values in contents.chunks():
            joined = np.delete(values, place, axis=1)
            joined[:, place - 1] += values[:, place] * unit_s
            yield joined

    return replace(
        contents,
        columns=[*columns[: place - 1], time, *columns[place + 1 :]],
        chunks=chunks,
    )


def _is_fraction(fraction_s: Floats, whole_s: Floats) -> bool:
    """Tell whether these start over with the whole seconds, as a north-south channel `pier_NS` does not."""
    if (whole_s % 1 > 0).any() or (fraction_s < 0).any() or (fraction_s >= 1).any():
        return False
    falls = np.diff(fraction_s) < 0
    ticks = np.diff(whole_s) != 0
    return bool(falls.any() and ticks[falls].mean() > 0.5 and not ticks.all())
