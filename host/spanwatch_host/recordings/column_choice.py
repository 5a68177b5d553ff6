"""Which column of a file is what: the one place where the user's options meet the roles that headings suggest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spanwatch_host.recordings.columns import (
    SAMPLE_TIMES,
    Column,
    ColumnRole,
    column_names,
    find_roles,
    find_time_column,
    places_with,
)
from spanwatch_host.recordings.contents import NoAccelerationError
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.channels import find_columns

_OTHER_SENSOR = re.compile(
    r"(?!.*acc).*(gyro|magnetomet|orientation|compass|gravity)", re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True)
class ColumnChoice:
    """The places, from 0, of the columns that make a recording."""

    signals: list[int]
    channels: tuple[str, ...] | None
    """The names of the signals, if the file or the user gives any."""
    times: list[int]
    """Every column of times or dates."""
    given_time: int | None
    """The one among them that the user named."""
    counters: list[int]
    """The columns of row numbers."""
    temperature: int | None
    others: dict[str, int]
    """The other measurements, by their titles."""


def choose_columns(
    columns: Sequence[Column], head: Floats, options: ReadOptions, name: str
) -> ColumnChoice:
    """Decide what each column is used for. `head` holds the first values, shape (rows, columns)."""
    roles = find_roles(columns, head)
    given_time = find_time_column(columns, options.time_column, name)
    if given_time is not None:
        roles[given_time] = ColumnRole.TIME

    channels = options.channels
    if channels:
        signals = _given_signals(columns, roles, channels, name)
    else:
        signals = _guessed_signals(columns, roles, name)
        channels = _names_of(columns, signals)

    temperature = next(iter(places_with(roles, ColumnRole.TEMPERATURE)), None)
    others = {
        columns[place].title: place
        for place in places_with(roles, ColumnRole.OTHER, ColumnRole.TEMPERATURE)
        if columns[place].name and place != temperature and place not in signals
    }
    return ColumnChoice(
        signals=signals,
        channels=channels,
        times=places_with(roles, ColumnRole.TIME),
        given_time=given_time,
        counters=places_with(roles, ColumnRole.COUNTER),
        temperature=temperature,
        others=others,
    )


def describe_other_columns(
    columns: Sequence[Column], choice: ColumnChoice, time_place: int | None
) -> tuple[tuple[str, str], ...]:
    """List the name and the use of each of the file's columns that is no channel."""
    uses = {time_place: "time", choice.temperature: "temperature"}
    for place in choice.others.values():
        uses[place] = "other measurement"
    return tuple(
        (name, uses.get(place, "not used"))
        for place, name in enumerate(column_names(columns))
        if place not in choice.signals and columns[place] is not SAMPLE_TIMES
    )


def _given_signals(
    columns: Sequence[Column], roles: Sequence[ColumnRole], wanted: tuple[str, ...], name: str
) -> list[int]:
    """Find the channels that the user asks for: by name or, if the signals have no names, in order."""
    signals = places_with(roles, ColumnRole.SIGNAL)
    if signals and _names_of(columns, signals) is None:
        candidates = signals
        offered = None
    else:
        candidates = places_with(roles, ColumnRole.SIGNAL, ColumnRole.OTHER, ColumnRole.NOTE)
        names = column_names(columns)
        offered = [names[place] for place in candidates]
    return [candidates[found] for found in find_columns(wanted, offered, len(candidates), name)]


def _guessed_signals(
    columns: Sequence[Column], roles: Sequence[ColumnRole], name: str
) -> list[int]:
    """Take every column that looks like an acceleration, unless the file's name belies it."""
    signals = places_with(roles, ColumnRole.SIGNAL)
    names = column_names(columns)
    only_axes = all(
        names[place].lower() in ("x", "y", "z") and not columns[place].unit for place in signals
    )
    if only_axes and _OTHER_SENSOR.match(Path(name).stem):
        raise NoAccelerationError(
            f"{name} is named for another kind of sensor. Choose accelerations with `channels`."
        )
    if not signals:
        raise NoAccelerationError(
            f"{name} has no column of accelerations among {', '.join(names)}. Choose them with `channels`."
        )
    return signals


def _names_of(columns: Sequence[Column], places: Sequence[int]) -> tuple[str, ...] | None:
    """Return the names of these columns, or None if the file names none of them."""
    if not any(columns[place].name for place in places):
        return None
    names = column_names(columns)
    return tuple(names[place] for place in places)
