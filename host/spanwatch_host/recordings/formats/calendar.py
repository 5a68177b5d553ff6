"""Times that a file spreads over columns for the year, month, day, hour and so on."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents
from spanwatch_shared.arrays import Floats

_DATE = ("year|yyyy|yr", "month|mo", "day|dd")
_SECONDS = {"hours?|hh|hr": 3600.0, "minutes?|min": 60.0, "seconds?|sec|ss": 1.0, "milliseconds?|msec|ms": 1e-3}


def with_calendar_joined(contents: Contents) -> Contents:
    """The same, with one column of times first in place of those; unchanged if it has none."""

    def place_of(pattern: str) -> int | None:
        names = (column.name or "" for column in contents.columns)
        return next((place for place, name in enumerate(names) if re.fullmatch(pattern, name, re.IGNORECASE)), None)

    date = [place for pattern in _DATE if (place := place_of(pattern)) is not None]
    clock = {place: seconds for pattern, seconds in _SECONDS.items() if (place := place_of(pattern)) is not None}
    if len(date) < len(_DATE) or 3600.0 not in clock.values():
        return contents
    rest = [place for place in range(len(contents.columns)) if place not in date and place not in clock]

    def chunks() -> Iterator[Floats]:
        for values in contents.chunks():
            year, month, day = values[:, date].T
            months = (year + 2000 * (year < 100) - 1970) * 12 + month - 1
            first_days = np.nan_to_num(months).astype(np.int64).astype("M8[M]").astype("M8[D]").astype(np.int64)
            seconds = (first_days + day - 1) * 86400 + (values[:, list(clock)] * list(clock.values())).sum(axis=1)
            yield np.column_stack([np.where(np.isnan(months), np.nan, seconds), values[:, rest]])

    return replace(contents, columns=[Column("time", "s"), *(contents.columns[place] for place in rest)], chunks=chunks)
