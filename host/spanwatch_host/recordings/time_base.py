"""A recording's sample rate and start: from a column of times, the file's header, its name or the user."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from spanwatch_host.recordings import plausibility
from spanwatch_host.recordings.column_choice import ColumnChoice
from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents, read_at_least
from spanwatch_host.recordings.options import ReadOptions, check_rate
from spanwatch_host.recordings.timing import (
    EARLIEST_DATE,
    RATE_TOLERANCE,
    Clock,
    Rollover,
    counter_period,
    read_clock,
)
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

NAMED_START = re.compile(
    r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)[T_ -]?(\d\d)[-_:.]?(\d\d)(?:[-_:.]?(\d\d))?(?!\d)"
)
_CLOCK_ROWS = 1 << 15
_COARSE_CLOCK_ROWS = 8 * _CLOCK_ROWS
"""Coarse or jittered times need a longer run to give the rate."""
_START_ROWS = 64
_EXACT_RATE_TOLERANCE = 3e-5
"""A measured rate that is this near to the one in the file's header only confirms it."""
_LATEST_DATE = 3e9
"""As Unix time, 2065. A larger number of seconds counts from another year, as LabVIEW's do from 1904."""


@dataclass(frozen=True, kw_only=True)
class TimeColumn:
    """The column that times the samples."""

    place: int
    clock: Clock
    holds_times: bool
    """False if it holds row numbers."""
    period: float | None
    """After how many its row numbers start over, if that was seen."""
    first_s: float
    """The time of the first sample, by this column."""


@dataclass(frozen=True, kw_only=True)
class TimeBase:
    rate_hz: float
    start: float | None
    """Unix time of the first sample."""
    column: TimeColumn | None


def declared_rate(contents: Contents, options: ReadOptions) -> float | None:
    """Return the rate that is known without measuring: the file's, the user's, or the format's usual one."""
    return contents.rate_hz or options.rate_hz or contents.usual_rate_hz


def find_time_base(
    contents: Contents,
    choice: ColumnChoice,
    head: Floats,
    later_chunks: Iterator[Floats],
    options: ReadOptions,
    name: str,
) -> TimeBase:
    """Settle the rate and the start. `later_chunks` follow `head`, and are read as far as the clock needs."""
    declared_hz = declared_rate(contents, options)
    column = _find_time_column(contents.columns, choice, head, later_chunks, declared_hz, name)
    if column and not _agree(column.clock.rate_hz, declared_hz, RATE_TOLERANCE):
        checked = head[: plausibility.CHECKED_ROWS]
        plausibility.refuse_sensors_in_turn(
            checked[:, column.place], checked[:, choice.signals], name
        )
        if not column.holds_times:
            column = None  # It counts something other than the samples, such as their packets.
    return TimeBase(
        rate_hz=_choose_rate(contents, column, options, name),
        start=_choose_start(contents, choice, column, head[0], name),
        column=column,
    )


def _find_time_column(
    columns: Sequence[Column],
    choice: ColumnChoice,
    head: Floats,
    later_chunks: Iterator[Floats],
    declared_hz: float | None,
    name: str,
) -> TimeColumn | None:
    """Pick the column that times the samples, if there is one, and measure its clock."""
    if choice.given_time is not None:
        places = [choice.given_time]
    elif choice.times:
        places = _times_of_the_signals(columns, choice, head, name)
    elif choice.counters and declared_hz:
        places = choice.counters[:1]  # Row numbers make a clock only with a known rate.
    else:
        return None
    holds_times = bool(choice.times)

    later_times = (values[:, places] for values in later_chunks)
    times = read_at_least(_CLOCK_ROWS, head[:, places], later_times)
    period = None if holds_times else counter_period(times[np.isfinite(times)])

    def unwrapped(values: Floats) -> Floats:
        return Rollover(ticks=holds_times, period=period).unwrap(values[np.isfinite(values)])

    candidates = [unwrapped(values) for values in times[:_CLOCK_ROWS].T]
    best = int(np.argmax([_steadiness(values) for values in candidates]))
    place = places[best]

    # A heading such as `millis` is its own unit.
    unit = columns[place].unit or columns[place].name
    clock = read_clock(candidates[best], unit, declared_hz, name)
    is_coarse = clock.longest_step_s * clock.rate_hz > 2
    if is_coarse and len(times) >= _CLOCK_ROWS:
        times = read_at_least(_COARSE_CLOCK_ROWS, times, later_times)
        clock = read_clock(unwrapped(times[:_COARSE_CLOCK_ROWS, best]), unit, declared_hz, name)

    first_s = float(np.nanmin(head[:_START_ROWS, place])) * clock.scale + clock.shift
    return TimeColumn(
        place=place, clock=clock, holds_times=holds_times, period=period, first_s=first_s
    )


def _times_of_the_signals(
    columns: Sequence[Column], choice: ColumnChoice, head: Floats, name: str
) -> list[int]:
    """List the columns that may time the signals: all, unless each channel has its own before it."""
    places = choice.times
    titles = {re.sub(r"[\W\d_]", "", columns[place].title) for place in places}
    are_alike = len(titles) == 1
    stand_apart = places[-1] - places[0] >= len(places)
    come_first = places[0] <= min(choice.signals)
    if not (are_alike and stand_apart and come_first):
        return places

    own = sorted({max(place for place in places if place < signal) for signal in choice.signals})
    times = head[:, own]
    times = times[np.isfinite(times).all(axis=1)]
    if len(times) > 1:
        step = np.ptp(times[:, 0]) / (len(times) - 1)
        if np.ptp(times, axis=1).max() > step:
            raise InputError(
                f"The channels of {name} each have a column of times, and these differ. "
                "Choose those that were sampled together with `channels`."
            )
    return own[:1]


def _steadiness(times: Floats) -> int:
    """Rank a column of times: 2 if it rises in nearly every row, 1 if now and then, as a date does, else 0."""
    steps = np.diff(times)
    rises = steps > 0
    if not rises.any() or (steps < 0).any():
        return 0
    return 2 if rises.mean() > 0.9 else 1


def _choose_rate(
    contents: Contents, column: TimeColumn | None, options: ReadOptions, name: str
) -> float:
    """Trust the times before any declared rate, and refuse a given rate that the file belies."""
    if column and not _agree(column.clock.rate_hz, contents.rate_hz, _EXACT_RATE_TOLERANCE):
        rate_hz: float | None = column.clock.rate_hz
    elif contents.rate_hz is not None:
        rate_hz = contents.rate_hz
    else:
        rate_hz = options.rate_hz or contents.usual_rate_hz
    if rate_hz is None:
        raise InputError(f"{name} does not say its sample rate. Give `rate_hz`.")
    check_rate(rate_hz, name)
    if options.rate_hz is not None and not _agree(options.rate_hz, rate_hz, RATE_TOLERANCE):
        raise InputError(
            f"{name} is sampled at {rate_hz:.6g} Hz, but `rate_hz` is {options.rate_hz:g}. Leave it out."
        )
    return rate_hz


def _agree(rate_hz: float, reference_hz: float | None, tolerance: float) -> bool:
    if not reference_hz:
        return False
    return abs(rate_hz / reference_hz - 1) <= tolerance


def _choose_start(
    contents: Contents,
    choice: ColumnChoice,
    column: TimeColumn | None,
    first_row: Floats,
    name: str,
) -> float | None:
    """Take the start from the samples' times, else the header, a column of coarse dates, or the file's name."""
    if column and _is_date(column.first_s):
        return column.first_s
    if contents.start:
        return contents.start
    for place in choice.times:
        if column and place != column.place and _is_date(first_row[place]):
            return float(first_row[place])
    return _start_in_name(name)


def _is_date(seconds: float) -> bool:
    return EARLIEST_DATE < seconds < _LATEST_DATE


def _start_in_name(name: str) -> float | None:
    found = NAMED_START.search(Path(name).stem)
    if found is None:
        return None
    digits = "".join(found.groups(default="00"))
    try:
        return datetime.strptime(digits, "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None
