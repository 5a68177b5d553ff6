"""Dates and times of day, as files spell them.

Arrow reads ISO 8601, and dateutil each new hour of any other spelling. Minutes and seconds are taken from the bytes
here, because libraries are too slow: 300,000 stamps such as `14.05.2026 18:00:00.010` take 0.03 s of CPU, against
0.18 s with Arrow's `extract_regex` and `strptime` and 0.79 s with `pandas.to_datetime`; the whole file takes 0.13 s.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from spanwatch_host.reading.times import utc_seconds
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_MOST_DIGITS = 9
"""Of a second's fraction."""
_COMPACT = r"(?:19|20)\d\d[01]\d[0-3]\d[T_ -]?[0-2]\d(?=[0-5]\d[0-5]\d(?!\d))"
_STAMP = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2})(?![\d,])|\d\d?[-/. ]+[a-z]{3,9}[-/., ]+\d{2,4}"
    rf"|[a-z]{{3,9}}\.? \d\d?,? \d{{4}}|.{{0,32}}\d:\d\d|{_COMPACT}",
    re.IGNORECASE,
)
_PAST_THE_HOUR = (
    re.compile(r"\d:(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"),
    re.compile(_COMPACT + r"(?P<minute>\d\d)(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?"),
    re.compile(r"[T_ ]\d\d[-.](?P<minute>\d\d)[-.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?"),
)
_MINUTES_ONLY = re.compile(r"(?P<minute>\d\d?):(?P<second>\d\d)[.,](?P<fraction>\d+)")
_HOUR_ONLY = re.compile(r"(\d+):00(?::00)? ?(?:([ap])m)?", re.IGNORECASE)
_YEAR_LAST = re.compile(r"(?<![\d./-])(\d\d?)([-/.])(\d\d?)\2\d{2,4}(?!\d)")
_ZONES_H = {
    "UTC": 0,
    "GMT": 0,
    "Z": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "MEZ": 1,
    "CEST": 2,
    "MESZ": 2,
    "EET": 2,
}
_ZONES_H |= {
    "EEST": 3,
    "JST": 9,
    "KST": 9,
    "EST": -5,
    "EDT": -4,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}
_OFFSET = re.compile(r"(?:UTC|GMT|\() ?([-+])(\d\d?):?([0-5]\d)?\b")
_PLACE = re.compile(r"[A-Z][a-z]+(?:/[A-Z][A-Za-z_]{1,30}){1,2}")
_STAMP_WITH_NO_ZONE = re.compile(r".*[T _]\d\d?([-:.])\d\d(\1\d\d([.,:]\d+)?)?( ?[AaPp][Mm])?")
_BLANK_FOR_ZERO = re.compile(r"(?<=\d[:/]) (?=\d(?!\d))|(?<=\d:) (?= \.\d)|(?<=\d: ) (?=\.\d)")
_LONGEST = 80
_DAY_S = 86400


def looks_like_stamp(cell: str) -> bool:
    return _STAMP.match(cell) is not None


def zero_padded(text: str) -> str:
    """Put back the leading zeros that Fortran writes as blanks in dates and times, as in `10:34: 1.0`."""
    return _BLANK_FOR_ZERO.sub("0", text)


def is_day_first(texts: Iterable[str], name: str) -> bool:
    """The order of day and month, from the first date in these texts that shows it."""
    doubtful = None
    for date in (found for text in texts for found in _YEAR_LAST.finditer(text)):
        if int(date[3]) > 12:
            return False
        if int(date[1]) > 12 or date[2] == ".":
            return True
        doubtful = doubtful or date[0]
    if doubtful:
        raise InputError(
            f"{name} has the date {doubtful!r}, which reads two ways. Give `day_first=True` or `day_first=False`."
        )
    return True


def has_year_last(stamp: str) -> bool:
    return _YEAR_LAST.search(stamp) is not None


def unix_time(stamp: str, day_first: bool | None) -> float:
    """One date and time, or NaN if it is none. With no zone, it is UTC."""
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        from dateutil import parser

        date = _YEAR_LAST.search(stamp)
        if date and int(date[3 if day_first else 1]) > 12:
            return np.nan
        # To dateutil, as to POSIX, UTC+2 lies west of Greenwich.
        stamp = re.sub(r"(UTC|GMT)(?=[-+])", "", stamp).replace("_", " ")
        try:
            moment = parser.parse(
                stamp, default=datetime(1, 1, 1), dayfirst=bool(date and day_first), tzinfos=_zone
            )
        except (ValueError, OverflowError, KeyError):
            return np.nan
    return utc_seconds(moment) if moment.year > 1 else np.nan


def zone_in(heading: str, first_stamp: str, day_first: bool | None) -> float:
    """Seconds ahead of UTC, from a heading such as `Time (UTC+2)`, if the stamps have a date but no zone."""
    if not _STAMP_WITH_NO_ZONE.fullmatch(first_stamp) or re.match(r"\d+:", first_stamp):
        return 0
    if (place := _PLACE.search(heading)) and (
        seconds := unix_time(first_stamp, day_first)
    ) == seconds:
        with suppress(ZoneInfoNotFoundError):
            return (
                seconds
                - datetime.fromtimestamp(seconds, UTC)
                .replace(tzinfo=ZoneInfo(place[0]))
                .timestamp()
            )
    if offset := _OFFSET.search(heading):
        return int(f"{offset[1]}1") * (3600 * int(offset[2]) + 60 * int(offset[3] or 0))
    return 3600 * next(
        (_ZONES_H[word] for word in re.findall("[A-Z]+", heading) if word in _ZONES_H), 0
    )


def _zone(name: str | None, offset_s: int | None) -> int:
    return offset_s if offset_s is not None else 3600 * _ZONES_H[name or "UTC"]


class Stamps:
    """Turns a column of stamps into Unix time, or into seconds if they have no date. Give it the rows in order."""

    def __init__(self, first: str, day_first: bool | None) -> None:
        self._day_first = day_first
        self._period_s = (
            3600 if _MINUTES_ONLY.fullmatch(first) else _DAY_S if re.match(r"\d+:", first) else None
        )
        if self._period_s and re.search(r"\s.*\d{4}", first):
            self._period_s = None
        self._last_s: float | None = None

    def seconds(self, cells: Any) -> Floats:
        """From an Arrow array of strings; NaN for a cell that is no time."""
        letters = _letters(cells)
        seconds = np.full(len(letters), np.nan)
        if not letters.size:
            return seconds
        # Rows with digits in the same places are read together, and only each new hour goes through a date parser.
        shapes = _rows((letters - 48 < 10).view(np.uint8))
        starts = np.flatnonzero(np.r_[True, shapes[1:] != shapes[:-1]])
        if len(starts) < 16:
            groups: Iterable[Any] = (
                slice(first, stop) for first, stop in pairwise([*starts, len(shapes)])
            )
        else:
            kinds = np.repeat(
                np.unique(shapes[starts], return_inverse=True)[1],
                np.diff(starts, append=len(shapes)),
            )
            order = kinds.argsort(kind="stable")
            groups = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
        for rows in groups:
            seconds[rows] = self._alike(letters[rows])
        return seconds

    def unwrap(self, seconds: Floats) -> Floats:
        """Lets times of day run on past midnight."""
        known = np.flatnonzero(np.isfinite(seconds))
        if self._period_s and len(known):
            times = seconds[known]
            steps = np.diff(times, prepend=times[0] if self._last_s is None else self._last_s)
            turns = np.where(
                steps < -self._period_s / 2, np.ceil(-steps / self._period_s - 0.25), 0
            )
            seconds[known] = times + self._period_s * turns.cumsum()
            self._last_s = float(seconds[known[-1]])
        return seconds

    def _alike(self, letters: Any) -> Floats:
        as_written = _text(letters[0])
        first = zero_padded(as_written)
        if first != as_written:
            blanks = [place for place, letter in enumerate(first) if letter != as_written[place]]
            letters = letters.copy()
            letters[:, blanks] = ord("0")
        patterns = (_MINUTES_ONLY,) if self._period_s == 3600 else _PAST_THE_HOUR
        found = next(filter(None, (pattern.search(first) for pattern in patterns)), None)
        seconds = np.zeros(len(letters))
        (start, stop) = (0, 0)
        if found:
            start = found.start("minute")
            stop = found.end()
            fraction_s = 10.0 ** -min(len(found["fraction"] or ""), _MOST_DIGITS)
            for part, last_digit_s in (("minute", 60.0), ("second", 1.0), ("fraction", fraction_s)):
                places = range(*found.span(part))[:_MOST_DIGITS]
                for place in places:
                    seconds += (letters[:, place] - 48) * (
                        last_digit_s * 10.0 ** (places[-1] - place)
                    )
        if self._period_s == 3600:
            return seconds if found else seconds * np.nan
        rest = letters.copy()
        rest[:, start:stop] = 0
        hours = _rows(rest)
        starts = np.flatnonzero(np.r_[True, hours[1:] != hours[:-1]])
        zeros = "" if not found else "00:00" if found.re is _PAST_THE_HOUR[0] else ":00:00"
        lead = start - (found is not None and found.re is _PAST_THE_HOUR[2])
        if found and found.re is _PAST_THE_HOUR[1]:
            zeros = "0000"
        whole = [
            self._hour((text := _text(letters[row]))[:lead] + zeros + text[stop:]) for row in starts
        ]
        result: Floats = np.repeat(whole, np.diff(starts, append=len(letters))) + seconds
        return result

    def _hour(self, stamp: str) -> float:
        if not self._period_s:
            return unix_time(stamp.strip(), self._day_first)
        found = _HOUR_ONLY.fullmatch(stamp.strip())
        if not found:
            return np.nan
        return 3600.0 * (
            int(found[1]) % 12 + 12 * (found[2] in "pP") if found[2] else int(found[1])
        )


def _letters(cells: Any) -> Any:
    """The strings as bytes, shape (rows, longest), padded with zeros."""
    _, offsets, data = cells.buffers()
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    if ends[-1] == ends[0]:
        return np.zeros((len(cells), 0), np.uint8)
    letters = np.frombuffer(data, np.uint8)[ends[0] : ends[-1]]
    lengths = np.diff(ends)
    if lengths.min() == lengths.max():
        return letters.reshape(len(cells), -1)
    if lengths.max() > _LONGEST:
        letters = letters[np.repeat(lengths <= _LONGEST, lengths)]
        lengths = np.where(lengths > _LONGEST, 0, lengths)
    padded = np.zeros((len(cells), lengths.max()), np.uint8)
    padded[np.arange(lengths.max()) < lengths[:, None]] = letters
    return padded


def _rows(letters: Any) -> Any:
    return letters.view(f"S{letters.shape[1]}")[:, 0]


def _text(letters: Any) -> str:
    return bytes(letters).rstrip(b"\0").decode("latin_1")
