"""Times that a file spreads over columns for the year, month, day, hour and so on, or seconds and their fraction."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spanwatch_host.recordings.columns import Column, is_time_heading
from spanwatch_host.recordings.contents import Contents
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


def with_calendar_joined(contents: Contents) -> Contents:
    """The same, with one column of times first in place of those; unchanged if it has none."""

    def place_of(pattern: str) -> int | None:
        names = (column.name or "" for column in contents.columns)
        return next(
            (
                place
                for place, name in enumerate(names)
                if re.fullmatch(pattern, name, re.IGNORECASE)
            ),
            None,
        )

    date = [place for pattern in _DATE if (place := place_of(pattern)) is not None]
    clock = {
        place: seconds
        for pattern, seconds in _SECONDS.items()
        if (place := place_of(pattern)) is not None
    }
    if len(date) < len(_DATE) or 3600.0 not in clock.values():
        return _with_fraction_joined(contents)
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
        columns=[Column("time", "s"), *(contents.columns[place] for place in rest)],
        chunks=chunks,
    )


def _with_fraction_joined(contents: Contents) -> Contents:
    """Whole seconds, and beside them the milliseconds or less that start over with each."""
    columns = contents.columns
    for place in range(1, len(columns)):
        last_word = re.split(r"[._ ]", (columns[place].name or "").lower())[-1]
        unit_s = next(
            (unit_s for pattern, unit_s in _FRACTIONS.items() if re.fullmatch(pattern, last_word)),
            None,
        )
        before = columns[place - 1].name or ""
        if unit_s and (
            is_time_heading(before) or re.search(r"sec(ond)?s?$", before, re.IGNORECASE)
        ):
            break
    else:
        return contents
    whole, fraction = next(contents.chunks(), np.empty((0, len(columns))))[
        :, place - 1 : place + 1
    ].T
    if (whole % 1 > 0).any() or (fraction * unit_s >= 1).any() or not (np.diff(fraction) < 0).any():
        return contents

    def chunks() -> Iterator[Floats]:
        for values in contents.chunks():
            joined = np.delete(values, place, axis=1)
            joined[:, place - 1] += values[:, place] * unit_s
            yield joined

    return replace(
        contents,
        columns=[*columns[: place - 1], Column("time", "s"), *columns[place + 1 :]],
        chunks=chunks,
    )
