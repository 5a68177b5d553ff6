"""Dates and times of day, as files spell them."""

import re
import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

StampParser: TypeAlias = Callable[["pd.Series[str]"], Floats]

_STAMP = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}\b|\d{1,2}[-/ ][a-z]{3,9}[-/ ]\d{2,4}|.{0,24}\d:\d\d(:\d\d)?", re.IGNORECASE
)
_TIME_OF_DAY = re.compile(r"\d+:\d\d:\d\d([.,]\d+)?")
_EITHER_WAY = re.compile(r"(\d{1,2})[-/](\d{1,2})[-/]\d{2,4}")
_DAY_S = 86400


def looks_like_stamp(cell: str) -> bool:
    return _STAMP.match(cell) is not None


def stamp_parser(samples: Sequence[str], day_first: bool | None, name: str) -> StampParser:
    """What turns a column spelled like these samples into Unix time, or into seconds if it has no date."""
    if _TIME_OF_DAY.fullmatch(samples[0]):
        first_s = pd.Timedelta(samples[0].replace(",", ".")).total_seconds()

        def since_start(cells: "pd.Series[str]") -> Floats:
            seconds = pd.to_timedelta(cells.str.replace(",", "."), errors="coerce").dt.total_seconds().to_numpy()
            return np.where(seconds < first_s - 60, seconds + _DAY_S, seconds)

        return since_start

    if day_first is None:
        day_first = _is_day_first(samples, name)
    pattern = "ISO8601" if re.match(r"\d{4}-\d\d-\d\d", samples[0]) and samples[0][-1] != "M" else None
    with warnings.catch_warnings(action="ignore"):
        whole = re.sub(r"(:\d\d)[.,]\d+", r"\1", samples[0])
        pattern = pattern or guess_datetime_format(whole, dayfirst=day_first and not whole[:4].isdigit()) or "mixed"

    def unix_time(cells: "pd.Series[str]") -> Floats:
        fractions: Floats | float = 0.0
        if pattern != "ISO8601" or any("," in sample for sample in samples):
            # Split off, fractions may come and go, and the whole seconds repeat, which makes them quick to parse.
            parts = cells.str.extract(r"^(.*?:\d\d)(?:[.,](\d+))?( ?[APap][Mm]| ?Z| ?UTC| ?[-+]\d\d:?\d\d)?\s*$")
            cells, fractions = (
                (parts[0] + parts[2].fillna("")).fillna(cells),
                ("0." + parts[1].fillna("0")).to_numpy(float),
            )
        stamps = pd.to_datetime(cells, format=pattern, dayfirst=bool(day_first), utc=True, errors="coerce")
        seconds: Floats = (stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy() + fractions
        unread = np.flatnonzero(np.isnan(seconds) & cells.notna().to_numpy())
        # The very last line may be cut short, where a logger lost its power.
        if len(unread) and unread[0] < len(cells) - 1:
            raise InputError(
                f"{name} has the time {cells.iloc[unread[0]]!r}, which is not spelled like {samples[0]!r}."
            )
        return seconds

    return unix_time


def _is_day_first(samples: Sequence[str], name: str) -> bool:
    dates = [(int(found[1]), int(found[2])) for sample in samples if (found := _EITHER_WAY.match(sample))]
    if not dates or any(first > 12 for first, _ in dates):
        return True
    if any(second > 12 for _, second in dates):
        return False
    raise InputError(f"{name} has the date {samples[0]!r}, which reads two ways. Give --day-first or --month-first.")
