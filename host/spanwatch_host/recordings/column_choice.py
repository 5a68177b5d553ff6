"""Which column of a file is what: the user's choice, or else the roles, and the questions that these leave open."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from spanwatch_host.recordings import column_values, heading_words
from spanwatch_host.recordings.columns import (
    SAMPLE_TIMES,
    Column,
    column_names,
    find_time_column,
    says_acceleration,
)
from spanwatch_host.recordings.contents import Contents, NoAccelerationError
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.roles import (
    ColumnRole,
    find_roles,
    find_thermometer,
    known_accelerations,
    places_with,
)
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import find_columns
from spanwatch_shared.signal.column_words import any_word, words_of

log = logging.getLogger(__name__)

TIME_USE = "time"
TEMPERATURE_USE = "temperature"
_NO_USE = "not used"
_OTHER_SENSOR = any_word(
    r"gyro\w*|magnetomet\w*|orientation|compass|gravity(?! (?!sensor|data)[a-z])"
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
    contents: Contents, head: Floats, options: ReadOptions, name: str
) -> ColumnChoice:
    """Decide what each column is used for. `head` holds the first values, shape (rows, columns)."""
    columns = contents.columns
    given_time = find_time_column(columns, options.time_column, name)
    given = {} if given_time is None else {given_time: ColumnRole.TIME}
    roles = find_roles(columns, head, given, is_recording=True)
    settings = _constant_settings(contents, roles, head)

    channels = options.channels
    if channels:
        signals = _given_signals(columns, roles, settings, channels, name)
        if given_time in signals:
            raise InputError("`time_column` is also among `channels`. Leave it out of one.")
        for place in signals:
            roles[place] = ColumnRole.SIGNAL
    else:
        signals = _guessed_signals(columns, roles, name)
        signals = [place for place in signals if place not in settings]
        channels = _names_of(columns, signals)
        _ask_about_thermometers(columns, roles, head, name)
        _ask_about_missing_units(contents, signals, options, name)

    temperature = find_thermometer(columns, roles)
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
    contents: Contents, choice: ColumnChoice, time_place: int | None
) -> tuple[tuple[str, str], ...]:
    """List the name and the use of each of the file's columns that is no channel."""
    columns = contents.columns
    uses = {time_place: TIME_USE, choice.temperature: TEMPERATURE_USE}
    for place in choice.others.values():
        uses[place] = "other measurement"
    read = tuple(
        (name, uses.get(place, _NO_USE))
        for place, name in enumerate(column_names(columns))
        if place not in choice.signals and columns[place] is not SAMPLE_TIMES
    )
    return read + tuple((name, _NO_USE) for name in contents.left_out)


def _given_signals(
    columns: Sequence[Column],
    roles: Sequence[ColumnRole],
    settings: Sequence[int],
    wanted: tuple[str, ...],
    name: str,
) -> list[int]:
    """Find the channels that the user asks for: by name, whatever their roles, or else unnamed ones in order."""
    own = [place for place, column in enumerate(columns) if column is not SAMPLE_TIMES]
    names = column_names(columns)
    asked = {channel.casefold() for channel in wanted}
    for place in own:
        if columns[place].title.casefold() in asked:
            names[place] = columns[place].title

    signals = places_with(roles, ColumnRole.SIGNAL)
    if asked <= {names[place].casefold() for place in own}:
        candidates = own
    elif signals and _names_of(columns, signals) is None:
        # The number of names tells whether the columns that never change, or that count, are meant too.
        live = [place for place in signals if place not in settings]
        unnamed = [place for place in own if not columns[place].name]
        fitting = (each for each in (live, signals, unnamed) if len(each) == len(wanted))
        candidates = next(fitting, live)
        return [candidates[found] for found in find_columns(wanted, None, len(candidates), name)]
    else:
        candidates = places_with(roles, ColumnRole.SIGNAL, ColumnRole.OTHER, ColumnRole.NOTE)
    offered = [names[place] for place in candidates]
    return [candidates[found] for found in find_columns(wanted, offered, len(candidates), name)]


def _constant_settings(contents: Contents, roles: Sequence[ColumnRole], head: Floats) -> list[int]:
    """List the columns of a table with no header that never change, as an id or a range does not.

    One that could be a dead axis stays a channel: it lies among the live ones or makes up their three, at their scale.
    A positive whole number before them is an id.
    """
    signals = places_with(roles, ColumnRole.SIGNAL)
    clocks = places_with(roles, ColumnRole.TIME, ColumnRole.COUNTER)
    # A matrix that holds its own times is a table too.
    is_table = contents.headings or any(not contents.columns[place].name for place in clocks)
    if not is_table or _names_of(contents.columns, signals):
        return []
    constant = [place for place in signals if (head[:, place] == head[0, place]).all()]
    live = [place for place in signals if place not in constant]
    if not constant or not live:
        return []
    largest = np.abs(np.nan_to_num(head[:, live])).max()
    lacks_an_axis = len(live) % 3 == 2
    settings = []
    for place in constant:
        is_among = live[0] < place < live[-1]
        is_id = place < live[0] and head[0, place] > 0 and head[0, place] % 1 == 0
        is_beside = place in (live[0] - 1, live[-1] + 1) and not is_id
        is_in_scale = abs(head[0, place]) <= 2 * largest
        if not (is_in_scale and (is_among or (is_beside and lacks_an_axis))):
            settings.append(place)
    return settings


def _ask_about_thermometers(
    columns: Sequence[Column], roles: Sequence[ColumnRole], head: Floats, name: str
) -> None:
    """Warn of a thermometer that may be a channel: a `temp` that vibrates, or a restless `temp_support`.

    Refuse the latter if it vibrates at up to 1 g, where nothing marks the channels either.
    """
    signals = [columns[place] for place in places_with(roles, ColumnRole.SIGNAL)]
    for place in places_with(roles, ColumnRole.TEMPERATURE):
        column = columns[place]
        values = head[np.isfinite(head[:, place]), place]
        if column.unit or not column_values.oscillates(values):
            continue
        may_be_temporary = heading_words.TEMPORARY.search(column.words)
        vibrates = column_values.rests_at_1_g(values) or column_values.rests_below_1_g(values)
        if may_be_temporary and vibrates and not known_accelerations(signals):
            raise InputError(
                f"Column {column.name} of {name} is named like a temperature, but vibrates as an acceleration does. "
                "Name the accelerations with `channels`."
            )
        if may_be_temporary or vibrates:
            _warn_of_thermometer(column.title)


@cache
def _warn_of_thermometer(title: str) -> None:
    log.warning(
        "%s is taken for a temperature, by its name. If it is a channel, choose it with `channels`.",
        title,
    )


def _ask_about_missing_units(
    contents: Contents, signals: Sequence[int], options: ReadOptions, name: str
) -> None:
    """Refuse channels that state no unit beside those that do."""
    columns = [contents.columns[place] for place in signals]
    if options.unit or contents.unit or contents.usual_unit:
        return
    bare = [column.title for column in columns if not (column.unit or column.shared_unit)]
    if bare and any(says_acceleration(column) and column.unit for column in columns):
        raise InputError(
            f"{name} does not say the unit of {', '.join(bare)}, as it does for its other channels. "
            "Give `unit`, or choose among them with `channels`."
        )


def _guessed_signals(
    columns: Sequence[Column], roles: Sequence[ColumnRole], name: str
) -> list[int]:
    """Take every column that looks like an acceleration, unless the file's name belies it."""
    signals = places_with(roles, ColumnRole.SIGNAL)
    names = column_names(columns)
    only_axes = all(
        names[place].lower() in ("x", "y", "z") and not columns[place].unit for place in signals
    )
    words = words_of(Path(name).stem)
    is_other = _OTHER_SENSOR.search(words) and not heading_words.ACCELERATION.search(words)
    if only_axes and is_other:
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
    if all(columns[place].is_name_spare or not columns[place].name for place in places):
        return None
    names = column_names(columns)
    return tuple(names[place] for place in places)
