"""Formats that store each channel by itself: which channels belong together, and those side by side."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from spanwatch_host.recordings.columns import (
    SAMPLE_TIMES,
    Column,
    is_chosen,
    is_given_time,
    says_acceleration,
)
from spanwatch_host.recordings.contents import (
    MAX_COLUMNS,
    Contents,
    NoAccelerationError,
    check_width,
)
from spanwatch_host.recordings.formats.notes import NotedRate
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import chunk_rows
from spanwatch_host.recordings.roles import ColumnRole, roles_by_name
from spanwatch_host.recordings.timing import EARLIEST_DATE
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_SLOW_SAMPLES = 1 << 22
_NEVER_LEFT_OUT = (ColumnRole.TIME, ColumnRole.COUNTER, ColumnRole.TEMPERATURE)
SAME_RATE = 1e-3
"""Measured rates that differ by no more than this share are one rate."""


@dataclass(frozen=True, kw_only=True, eq=False)
class StoredSeries:
    columns: Sequence[Column]
    length: int
    runs: Callable[[Any, int], Iterator[tuple[int, Any]]]
    """Given the open file and a length to aim at: runs of samples in order, each with its first sample's number."""
    rate_hz: float | None = None
    start: float | None = None
    """Unix time or, in a file with no date, seconds from its beginning."""
    group: str = ""
    noted_rate: NotedRate | None = None
    """The property that gives `rate_hz`, if one does."""


def in_memory(runs: Sequence[tuple[int, Any]]) -> Callable[[Any, int], Iterator[tuple[int, Any]]]:
    return lambda _file, _rows: iter(runs)


def loaded_whole(
    name: str, load: Callable[[], Sequence[StoredSeries]], options: ReadOptions
) -> Contents:
    """`side_by_side` for series in memory. A folder's recordings are all kept, so only the last one's samples are."""

    def runs(place: int, loaded: Sequence[StoredSeries], rows: int) -> Iterator[tuple[int, Any]]:
        return loaded[place].runs(None, rows)

    found = [
        replace(series, runs=partial(runs, place))
        for place, series in enumerate(_last_loaded(load))
    ]
    return side_by_side(name, found, options, lambda: nullcontext(_last_loaded(load)))


@lru_cache(maxsize=1)
def _last_loaded(load: Callable[[], Sequence[StoredSeries]]) -> Sequence[StoredSeries]:
    return load()


def side_by_side(
    name: str,
    found: Sequence[StoredSeries],
    options: ReadOptions,
    open_file: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> Contents:
    """The accelerations among a file's series, with their time and temperature. A hole in one of them is NaN."""
    chosen = _choose(name, [series for series in found if series.length > 1], options)
    read = set(chosen)
    chosen = [
        replace(series, rate_hz=series.noted_rate.unless_overruled(options))
        if series.noted_rate
        else series
        for series in chosen
    ]
    rate_hz = next((series.rate_hz for series in chosen if series.rate_hz), None)
    start = min((series.start for series in chosen if series.start is not None), default=None)
    columns = [column for series in chosen for column in series.columns]
    check_width(len(columns), name)
    rows = chunk_rows(len(columns))
    roles = roles_by_name([column for column in columns if not is_chosen(column, options.channels)])
    has_given_time = any(is_given_time(column, options.time_column) for column in columns)
    timed = rate_hz is not None and ColumnRole.TIME not in roles and not has_given_time
    slow = None
    if timed and ColumnRole.TEMPERATURE not in roles:
        unread = (series for series in found if series not in read)
        slow = next(filter(_is_thermometer, unread), None)

    def lead_s(series: StoredSeries) -> float:
        return 0.0 if start is None or series.start is None else series.start - start

    def chunks() -> Iterator[Floats]:
        with open_file() as file:
            if slow and slow.rate_hz:
                readings = np.concatenate([run for _, run in slow.runs(file, rows)]).ravel()
                read_at = lead_s(slow) + np.arange(len(readings)) / slow.rate_hz
            cursors = [
                _Cursor(
                    _at_rate(series.runs(file, rows), series.rate_hz, rate_hz),
                    round(lead_s(series) * (rate_hz or 0)),
                )
                for series in chosen
            ]
            edges = np.cumsum([int(timed), *(len(series.columns) for series in chosen)])
            while waiting := [cursor.first for cursor in cursors if cursor.run is not None]:
                first = min(waiting)
                table = np.full((edges[-1] + bool(slow), rows), np.nan).T
                present = np.zeros(rows, dtype=bool)
                for cursor, left, right in zip(cursors, edges, edges[1:], strict=False):
                    cursor.fill(table[:, left:right], present, first)
                if timed and rate_hz:
                    table[:, 0] = np.arange(first, first + rows) / rate_hz
                if slow:
                    table[:, -1] = np.interp(table[:, 0], read_at, readings)
                count = int(present.sum())
                yield table[:count] if present[:count].all() else table[present]

    time_columns = [SAMPLE_TIMES] if timed else []
    return Contents(
        columns=[*time_columns, *columns, *(slow.columns if slow else ())],
        chunks=chunks,
        rate_hz=rate_hz,
        start=start if start and start > EARLIEST_DATE else None,
        rows=max(series.length for series in chosen),
        left_out=[
            column.name or series.group or "unnamed"
            for series in found
            if series not in read and series is not slow
            for column in series.columns
        ],
    )


def _at_rate(
    runs: Iterator[tuple[int, Any]], own_hz: float | None, rate_hz: float | None
) -> Iterator[tuple[int, Any]]:
    """Now and then a sample is dropped or taken twice, so that a series whose clock is a little off stays in step."""
    if not own_hz or not rate_hz or own_hz == rate_hz:
        yield from runs
        return
    ratio = rate_hz / own_hz
    for number, run in runs:
        first, stop = (math.ceil((edge - 0.5) * ratio) for edge in (number, number + len(run)))
        nearest = np.rint(np.arange(first, stop) / ratio).astype(np.int64) - number
        yield first, run[nearest.clip(0, len(run) - 1)]


class _Cursor:
    """Where the reading of one series stands."""

    def __init__(self, runs: Iterator[tuple[int, Any]], lead: int) -> None:
        self._runs = runs
        self._lead = lead
        self.first = 0
        self.run: Any = None
        self._advance(0)

    def fill(self, table: Floats, present: Any, first: int) -> None:
        while self.run is not None and (row := self.first - first) < len(table):
            count = min(len(self.run), len(table) - row)
            table[row : row + count] = self.run[:count].reshape(count, -1)
            present[row : row + count] = True
            self.first = self.first + count
            self.run = self.run[count:]
            if not len(self.run):
                self._advance(self.first)

    def _advance(self, reached: int) -> None:
        self.run = None
        for number, run in self._runs:
            repeated = max(0, reached - number - self._lead)
            if repeated < len(run):
                self.first = number + self._lead + repeated
                self.run = run[repeated:]
                return


def _is_thermometer(series: StoredSeries) -> bool:
    return (
        bool(series.rate_hz)
        and 0 < series.length <= _SLOW_SAMPLES
        and roles_by_name(series.columns) == [ColumnRole.TEMPERATURE]
    )


def _choose(name: str, found: Sequence[StoredSeries], options: ReadOptions) -> list[StoredSeries]:
    """List the series to read, in the file's order: the signals, and what was sampled with them."""
    asked = [
        series
        for series in found
        if any(is_chosen(column, options.channels) for column in series.columns)
    ]
    signals = asked or _likely_signals(found)
    if not signals:
        raise NoAccelerationError(f"{name} holds no series of samples.")
    _check_sampled_together(name, signals)

    first = signals[0]
    taken = set(signals)
    beside = [series for series in found if series not in taken and _goes_with(series, first)]
    # Unless the user chose, a name alone leaves nothing out: the values may show it to be a channel.
    if asked:
        beside = [series for series in beside if _is_of_use(series, first, options)]
    # Times and temperatures come first, so that only other measurements can be left out of a very wide file.
    beside.sort(key=lambda series: roles_by_name(series.columns)[0] not in _NEVER_LEFT_OUT)
    room = MAX_COLUMNS - sum(len(series.columns) for series in signals)
    taken.update(beside[: max(len(_NEVER_LEFT_OUT), room)])
    return [series for series in found if series in taken]


def _likely_signals(found: Sequence[StoredSeries]) -> list[StoredSeries]:
    """List the series that state an acceleration's unit or, if none does, the longest that could be signals."""
    if stated := [series for series in found if any(map(says_acceleration, series.columns))]:
        return stated

    def with_role(role: ColumnRole) -> list[StoredSeries]:
        return [series for series in found if role in roles_by_name(series.columns)]

    signals = with_role(ColumnRole.SIGNAL) or with_role(ColumnRole.OTHER)[:MAX_COLUMNS]
    # The values may yet show a `time_history` to be the signal.
    signals = signals or sorted(found, key=lambda series: -series.length)[:1]
    longest = max((series.length for series in signals), default=0)
    return [series for series in signals if series.length > longest / 2]


def _check_sampled_together(name: str, signals: Sequence[StoredSeries]) -> None:
    sets: dict[tuple[str, float], list[StoredSeries]] = {}
    for series in signals:
        # With no rate to go by, only equal lengths show that series were sampled together.
        pace = series.rate_hz or -series.length
        near = (known for _, known in sets if known > 0 and abs(pace / known - 1) <= SAME_RATE)
        sets.setdefault((series.group, next(near, pace)), []).append(series)
    if len(sets) > 1:
        listed = "; ".join(_in_words(members) for members in list(sets.values())[:8])
        raise InputError(
            f"{name} holds {len(sets)} sets of channels: {listed}. Choose from one with `channels`."
        )


def _goes_with(series: StoredSeries, signal: StoredSeries) -> bool:
    """Tell whether it is one column, sampled with the signal, that states no acceleration's unit."""
    if series.group != signal.group or series.length != signal.length:
        return False
    if series.rate_hz and abs(series.rate_hz / (signal.rate_hz or math.inf) - 1) > SAME_RATE:
        return False
    return len(series.columns) == 1 and not says_acceleration(series.columns[0])


def _is_of_use(series: StoredSeries, signal: StoredSeries, options: ReadOptions) -> bool:
    """Tell whether a series that the user did not choose is a time, a temperature or another measurement."""
    [column] = series.columns
    role = roles_by_name([signal.columns[0], column])[-1]
    is_spare = role in (ColumnRole.SIGNAL, ColumnRole.NOTE)
    return not is_spare or is_given_time(column, options.time_column)


def _in_words(members: Sequence[StoredSeries]) -> str:
    names = ", ".join(
        [column.name or "unnamed" for series in members for column in series.columns][:8]
    )
    return names + (
        f" at {members[0].rate_hz:g} Hz"
        if members[0].rate_hz
        else f" of {members[0].length:,} samples"
    )


def distinct(short: Sequence[str], long: Sequence[str]) -> list[str]:
    """Each short name, or the long one where short ones clash."""
    counts = Counter(short)
    return [name if counts[name] == 1 else full for name, full in zip(short, long, strict=True)]
