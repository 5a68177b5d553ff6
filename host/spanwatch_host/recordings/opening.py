"""From a file's contents and the user's options to a recording."""

import logging
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from spanwatch_host.recordings import plausibility
from spanwatch_host.recordings.columns import (
    SAMPLE_TIMES,
    Column,
    ColumnRole,
    find_roles,
    find_time_column,
    is_inspection_table,
    is_raw_unit,
    is_spectrum,
    to_celsius,
)
from spanwatch_host.recordings.contents import Contents, InspectionTableError, NoAccelerationError
from spanwatch_host.recordings.options import ReadOptions, check_rate
from spanwatch_host.recordings.recording import Recording
from spanwatch_host.recordings.timing import (
    EARLIEST_DATE,
    RATE_TOLERANCE,
    Clock,
    GapFinder,
    Rollover,
    read_clock,
)
from spanwatch_host.running.threads import read_ahead
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import TEMPERATURE_EVERY_S, Block
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS, default_names, find_columns
from spanwatch_shared.signal.units import COUNTS, known_unit, metres_per_s2

log = logging.getLogger(__name__)

_CHECKED_ROWS = 400
_ROLE_ROWS = 2000
_CLOCK_ROWS = 1 << 15
NAMED_START = re.compile(
    r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)[T_ -]?(\d\d)[-_:.]?(\d\d)(?:[-_:.]?(\d\d))?(?!\d)"
)
_OTHER_SENSOR = re.compile(
    r"(?!.*acc).*(gyro|magnetomet|orientation|compass|gravity)", re.IGNORECASE
)
_LATEST_DATE = 3e9
"""As Unix time, 2065. A larger number of seconds counts from another year, as LabVIEW's do from 1904."""
_COARSEST_COUNT = metres_per_s2("mg")
"""A `unit` up to this can be the size of one count. No converter's step is as coarse as 1 g or 1 m/s²."""


def recording_of(contents: Contents, options: ReadOptions, name: str) -> Recording:
    if not options.channels and is_inspection_table(contents.headings):
        raise InspectionTableError(f"{name} is a table of inspections, not a recording.")
    if any(column.labels is not None for column in contents.columns):
        from spanwatch_host.recordings.formats.long_tables import pivoted

        contents = pivoted(contents, options, name)
    columns = contents.columns
    ahead = contents.chunks()
    head = _extended(np.empty((0, len(contents.columns))), ahead, _ROLE_ROWS)
    if len(head) < 2:
        raise InputError(f"{name} holds no signal: it has fewer than two samples.")
    if len(columns) > max(len(head), MAX_CHANNELS) and not any(column.name for column in columns):
        raise InputError(
            f"{name} has {len(head)} rows of {len(columns)} numbers. Save it with a row per sample."
        )
    if not options.time_column and is_spectrum(columns[0], head[:, 0]):
        raise NoAccelerationError(
            f"{name} holds a spectrum, as its column {columns[0].title} shows, not a recording."
        )
    roles = find_roles(columns, head[:_ROLE_ROWS])
    named_time = find_time_column(columns, options.time_column, name)
    roles = [ColumnRole.TIME if place == named_time else role for place, role in enumerate(roles)]
    signals, channels = _choose_signals(columns, roles, options.channels, name)
    stated_hz = contents.rate_hz or options.rate_hz or contents.usual_rate_hz
    also = "" if stated_hz or ColumnRole.TIME in roles else ", and the sample rate, `rate_hz`"
    firsts = head[:_CHECKED_ROWS, signals]
    if contents.headings and not any(contents.headings):
        plausibility.refuse_settings(firsts, name)
    if roles[0] is ColumnRole.TIME and not columns[0].name and named_time is None:
        plausibility.refuse_spectrum(head[:, signals[0]], name)
    units, factors = _units(
        contents, signals, plausibility.steady_levels(firsts), options, name, also
    )
    least_fill = plausibility.least_fill(firsts, factors) if contents.headings else None

    counters = [place for place, role in enumerate(roles) if role is ColumnRole.COUNTER]
    # Row numbers make a clock only with a stated rate.
    clocks = [place for place, role in enumerate(roles) if role is ColumnRole.TIME] or counters[
        : bool(stated_hz)
    ]
    clocks = (
        _own_clock(columns, clocks, signals, head, name) if named_time is None else [named_time]
    )
    ticks = ColumnRole.TIME in roles
    timed, clock = (
        _timing(columns, clocks, ticks, head, ahead, stated_hz, name) if clocks else (None, None)
    )
    if clock and not (stated_hz and abs(clock.rate_hz / stated_hz - 1) <= RATE_TOLERANCE):
        plausibility.refuse_sensors_in_turn(head[:_CHECKED_ROWS, timed], firsts, name)
    rate_hz = _rate(contents.rate_hz, clock, options.rate_hz, contents.usual_rate_hz, name)
    first_s = float(np.nanmin(head[:64, timed])) * clock.scale + clock.shift if clock else 0.0
    dates = [
        place for place, role in enumerate(roles) if role is ColumnRole.TIME and place != timed
    ]
    start = first_s if EARLIEST_DATE < first_s < _LATEST_DATE else None
    start = start or contents.start or _start_in(head[0, dates]) or _start_in_name(name)
    thermometer = roles.index(ColumnRole.TEMPERATURE) if ColumnRole.TEMPERATURE in roles else None
    others = {
        column.title: place
        for place, (column, role) in enumerate(zip(columns, roles, strict=True))
        if role in (ColumnRole.OTHER, ColumnRole.TEMPERATURE)
        and column.name
        and place != thermometer
        and place not in signals
    }
    uses = {timed: "time", thermometer: "temperature"} | dict.fromkeys(
        others.values(), "other measurement"
    )

    def blocks() -> Iterator[Block]:
        done = 0
        finder = clock and GapFinder(clock, name)
        rollover = Rollover(ticks=ticks)
        for values in read_ahead(contents.chunks()):
            gaps: dict[int, int] = {}
            seconds = None
            if clock and finder:
                if not (dated := np.isfinite(values[:, timed])).all():
                    values = values[dated]
                seconds = rollover.unwrap(values[:, timed]) * clock.scale + clock.shift
                gaps = dict(finder.find(seconds)) if len(values) else {}
            samples = plausibility.without_fill_values(values[:, signals], least_fill) * factors
            stride = (
                len(values) + 1 if thermometer is None else round(TEMPERATURE_EVERY_S * rate_hz)
            )
            for first, stop in pairwise(
                sorted({*range(0, len(values), stride), *gaps, len(values)})
            ):
                elapsed_s = (
                    (done + first) / rate_hz if seconds is None else float(seconds[first]) - first_s
                )
                temperature_c = None
                if thermometer is not None:
                    temperature_c = _mean(
                        to_celsius(values[first:stop, thermometer], columns[thermometer].unit)
                    )
                time = None if start is None else start + elapsed_s
                beside = {title: values[first:stop, place] for title, place in others.items()}
                yield Block(
                    samples[first:stop], rate_hz, time, gaps.get(first, 0), temperature_c, beside
                )
            done += len(values)

    return Recording(
        name=name,
        rate_hz=rate_hz,
        unit=", ".join(dict.fromkeys(units)),
        channels=channels or default_names(len(signals)),
        named=channels is not None,
        start=start,
        other_columns=tuple(
            (column.name or f"column {place + 1}", uses.get(place, "not used"))
            for place, column in enumerate(columns)
            if place not in signals and column is not SAMPLE_TIMES
        ),
        others=tuple(others),
        blocks=blocks,
    )


def _extended(head: Floats, ahead: Iterator[Floats], rows: int) -> Floats:
    """With further chunks, until it has at least that many rows."""
    parts = [head]
    count = len(head)
    while count < rows and (values := next(ahead, None)) is not None:
        parts.append(values)
        count += len(values)
    return np.concatenate(parts)


def _own_clock(
    columns: Sequence[Column], clocks: list[int], signals: list[int], head: Floats, name: str
) -> list[int]:
    """Where a time column stands before each channel, that of these channels. Otherwise all of `clocks`."""
    titles = {re.sub(r"[\W\d_]", "", columns[place].title) for place in clocks}
    if (
        len(clocks) < 2
        or len(titles) > 1
        or clocks[-1] - clocks[0] < len(clocks)
        or min(signals) < clocks[0]
    ):
        return clocks
    own = sorted({max(place for place in clocks if place < signal) for signal in signals})
    times = head[np.isfinite(head[:, own]).all(axis=1)][:, own]
    if len(times) > 1 and np.ptp(times, axis=1).max() > np.ptp(times[:, 0]) / (len(times) - 1):
        raise InputError(
            f"The channels of {name} each have a column of times, and these differ. "
            "Choose those that were sampled together with `channels`."
        )
    return own[:1]


def _timing(
    columns: Sequence[Column],
    places: list[int],
    ticks: bool,
    head: Floats,
    ahead: Iterator[Floats],
    stated_hz: float | None,
    name: str,
) -> tuple[int, Clock]:
    """Which of the columns at these places times the samples, and its clock."""

    def unwrapped(times: Floats) -> Floats:
        return Rollover(ticks=ticks).unwrap(times[np.isfinite(times)])

    ahead = (values[:, places] for values in ahead)
    times = _extended(head[:, places], ahead, _CLOCK_ROWS)
    best = (
        _steadiest([unwrapped(column) for column in times[:_CLOCK_ROWS].T])
        if len(places) > 1
        else 0
    )
    # A heading such as `millis` is its own unit.
    unit = columns[places[best]].unit or columns[places[best]].name
    clock = read_clock(unwrapped(times[:_CLOCK_ROWS, best]), unit, stated_hz, name)
    if len(times) >= _CLOCK_ROWS and clock.longest_step_s * clock.rate_hz > 2:
        # Coarse or jittered times need a longer run to give the rate.
        longer = _extended(times, ahead, 8 * _CLOCK_ROWS)[: 8 * _CLOCK_ROWS, best]
        clock = read_clock(unwrapped(longer), unit, stated_hz, name)
    return places[best], clock


def _steadiest(times: Sequence[Floats]) -> int:
    """Of several columns of times, the first that rises steadily: a date or a count of milliseconds does not."""

    def rank(steps: Floats) -> int:
        return int((steps > 0).any() and not (steps < 0).any()) * (
            1 + int((steps > 0).mean() > 0.9)
        )

    return int(np.argmax([rank(np.diff(column)) if len(column) > 1 else 0 for column in times]))


def _start_in(firsts: Floats) -> float | None:
    """From a column of coarse dates beside the one that times the samples."""
    return next((float(first) for first in firsts if EARLIEST_DATE < first < _LATEST_DATE), None)


def _choose_signals(
    columns: Sequence[Column],
    roles: Sequence[ColumnRole],
    wanted: tuple[str, ...] | None,
    name: str,
) -> tuple[list[int], tuple[str, ...] | None]:
    """The columns to read, and their names if they have any."""
    signals = [place for place, role in enumerate(roles) if role is ColumnRole.SIGNAL]
    names = [column.name or f"column {place + 1}" for place, column in enumerate(columns)]
    named = any(columns[place].name for place in signals) or not signals
    if wanted and named:
        choice = [
            place
            for place, role in enumerate(roles)
            if role in (ColumnRole.SIGNAL, ColumnRole.OTHER, ColumnRole.NOTE)
        ]
        found = find_columns(wanted, [names[place] for place in choice], len(choice), name)
        return [choice[column] for column in found], wanted
    if wanted:
        return [
            signals[column] for column in find_columns(wanted, None, len(signals), name)
        ], wanted
    bare = all(
        names[place].lower() in ("x", "y", "z") and not columns[place].unit for place in signals
    )
    if bare and _OTHER_SENSOR.match(Path(name).stem):
        raise NoAccelerationError(
            f"{name} is named for another kind of sensor. Choose accelerations with `channels`."
        )
    if not signals:
        raise NoAccelerationError(
            f"{name} has no column of accelerations among {', '.join(names)}. Choose them with `channels`."
        )
    return signals, tuple(names[place] for place in signals) if named else None


def _units(
    contents: Contents,
    signals: Sequence[int],
    levels: Floats,
    options: ReadOptions,
    name: str,
    also: str,
) -> tuple[list[str], Floats]:
    """Each channel's unit, and the factor that makes m/s² of it. With no sensitivity, raw readings stay so."""
    sensitivities = np.ravel(1.0 if options.sensitivity is None else options.sensitivity)
    if len(sensitivities) not in (1, len(signals)):
        raise InputError(
            f"{name} has {len(signals)} channels, but `sensitivity` has {len(sensitivities)} numbers."
        )
    given = options.unit
    units = []
    columns = [contents.columns[place] for place in signals]
    stored = np.array([column.sensitivity for column in columns])
    levels = levels / stored
    spellings = [each.unit or each.shared_unit or contents.unit or "" for each in columns]
    if (steady_g := _steady_g(levels, spellings)) > plausibility.MOST_STEADY_G:
        # The file's own unit cannot be right, as when it has a scale beside it, so the user may overrule it.
        if options.sensitivity is None and (
            not given or known_unit(given) in {*map(known_unit, spellings)} - {None}
        ):
            raise InputError(
                f"In the unit that {name} states, a channel rests at {steady_g:,.0f} g, where gravity gives 1 g. "
                "Give the true `unit`, with `sensitivity` if the numbers are scaled, or `unit='counts'`."
            )
        spellings = [""] * len(signals)
    for spelled in spellings:
        if stated := known_unit(spelled):
            if options.sensitivity is not None:
                raise InputError(f"{name} says that it is in {stated}. Leave `sensitivity` out.")
            if given and (given == COUNTS or metres_per_s2(given) != metres_per_s2(stated)):
                raise InputError(
                    f"{name} says that it is in {stated}, but `unit` is {given}. Leave it out."
                )
            units.append(stated)
        elif is_raw_unit(spelled) and options.sensitivity is None:
            sized = given if given not in (None, COUNTS) else None
            if sized and not (
                spelled.lower() in (COUNTS, "lsb") and metres_per_s2(sized) <= _COARSEST_COUNT
            ):
                _warn_once(
                    f"Readings in {spelled} stay so, whatever the unit, unless a sensitivity is given too."
                )
                sized = None
            units.append(sized or spelled)
        elif unit := given or contents.usual_unit:
            units.append(unit)
        else:
            found = (
                f"is in {spelled}, which is no known unit" if spelled else "does not say its unit"
            )
            raise InputError(f"{name} {found}. Give `unit`, such as g, m/s2 or counts{also}.")
    if _steady_g(levels / sensitivities, units) > plausibility.MOST_STEADY_G:
        _warn_once(
            f"In the unit that was given, a channel rests at over {plausibility.MOST_STEADY_G:g} g, so RMS and noise "
            "figures are wrong. Check the unit and the sensitivity."
        )
    factors = np.array([metres_per_s2(unit) if known_unit(unit) else 1.0 for unit in units])
    return units, factors / sensitivities / stored


def _steady_g(levels: Floats, units: Sequence[str]) -> float:
    sizes = [metres_per_s2(unit) if known_unit(unit) else 0.0 for unit in units]
    return float((levels * sizes).max()) / metres_per_s2("g")


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def _rate(
    stated_hz: float | None,
    clock: Clock | None,
    given_hz: float | None,
    usual_hz: float | None,
    name: str,
) -> float:
    measured_hz = (
        clock.rate_hz
        if clock and not (stated_hz and abs(clock.rate_hz / stated_hz - 1) < 3e-5)
        else None
    )
    rate_hz = next(
        (rate for rate in (measured_hz, stated_hz, given_hz, usual_hz) if rate is not None), None
    )
    if rate_hz is None:
        raise InputError(f"{name} does not say its sample rate. Give `rate_hz`.")
    check_rate(rate_hz, name)
    if given_hz is not None and not abs(given_hz / rate_hz - 1) <= RATE_TOLERANCE:
        raise InputError(
            f"{name} is sampled at {rate_hz:.6g} Hz, but `rate_hz` is {given_hz:g}. Leave it out."
        )
    return rate_hz


def _start_in_name(name: str) -> float | None:
    found = NAMED_START.search(Path(name).stem)
    try:
        return (
            datetime.strptime("".join(found.groups("00")), "%Y%m%d%H%M%S")
            .replace(tzinfo=UTC)
            .timestamp()
            if found
            else None
        )
    except ValueError:
        return None


def _mean(values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else None
