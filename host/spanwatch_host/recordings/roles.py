"""What each column holds. The order of trust is here, in `find_roles`."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from string import ascii_lowercase

import numpy as np

from spanwatch_host.recordings import column_values, heading_words
from spanwatch_host.recordings.columns import (
    SECONDS,
    TEMPERATURE_UNIT,
    Column,
    is_counter_name,
    says_acceleration,
)
from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.column_words import OTHER_QUANTITY
from spanwatch_shared.signal.units import OTHER_UNIT

_LETTER_AND_AXIS = re.compile(
    r"([a-z])[_ .-]?[xyz](?:[_ ]?\d+)?|([a-z])\d+[_ .-]?[xyz]", re.IGNORECASE
)
_ONE_OF_SEVERAL = re.compile(r"([xyz\d]|\b[a-z])$|^[xyz]\b", re.IGNORECASE)
_AXIS = re.compile(r"(?i:(?<![a-z])[xyz](?![a-z])|^(ch|channel|ai|sensor)[_ ]?\d)|[a-z][XYZ]$")


class ColumnRole(Enum):
    SIGNAL = auto()
    TIME = auto()
    COUNTER = auto()
    TEMPERATURE = auto()
    OTHER = auto()
    """A measurement that is no acceleration."""
    NOTE = auto()
    """No measurement: an id, a flag, or what was worked out from other columns."""


def find_roles(
    columns: Sequence[Column],
    head: Floats,
    given: Mapping[int, ColumnRole] | None = None,
    *,
    is_recording: bool = False,
) -> list[ColumnRole]:
    """Decide each column's role. `head` holds the first values, shape (rows, columns), and may have no rows.

    The user comes first: `given` has roles by place. Then comes what the file states, such as a unit. Last comes a
    guess from a whole word of the name, if the values agree. Only in a recording do values that vibrate speak against
    a word: in a slow table, a temperature may well swing about zero.
    """
    roles = [
        _stated_role(column) or _guessed_role(column, values, is_recording=is_recording)
        for column, values in zip(columns, head.T, strict=True)
    ]
    for place in _statistics(columns, places_with(roles, ColumnRole.SIGNAL), head):
        roles[place] = ColumnRole.NOTE
    for place in _idle_columns(columns, places_with(roles, ColumnRole.SIGNAL), head):
        roles[place] = ColumnRole.NOTE

    signals = places_with(roles, ColumnRole.SIGNAL)
    if known := known_accelerations([columns[place] for place in signals]):
        for number, place in enumerate(signals):
            if number not in known:
                roles[place] = ColumnRole.OTHER
    for place in _magnitudes(signals, head):
        roles[place] = ColumnRole.NOTE
    return [(given or {}).get(place, role) for place, role in enumerate(roles)]


def places_with(roles: Sequence[ColumnRole], *wanted: ColumnRole) -> list[int]:
    """List the places of the columns that have one of these roles."""
    return [place for place, role in enumerate(roles) if role in wanted]


def _stated_role(column: Column) -> ColumnRole | None:
    """Return the role that the format or the column's own unit gives it."""
    unit = column.unit or ""
    if column.labels is not None:
        return ColumnRole.NOTE
    if column.is_acceleration is not None:
        return ColumnRole.SIGNAL if column.is_acceleration else ColumnRole.OTHER
    if says_acceleration(column):
        is_other = heading_words.ALSO_IN_G.search(column.words)
        is_named = heading_words.ACCELERATION.search(column.words)
        return ColumnRole.OTHER if is_other and not is_named else ColumnRole.SIGNAL
    if TEMPERATURE_UNIT.fullmatch(unit):
        return ColumnRole.TEMPERATURE
    if unit.lower() in SECONDS:
        return ColumnRole.TIME
    # A bare `deg` or `°` may be a temperature's.
    is_degrees = unit.lower() in ("deg", "°") and heading_words.TEMPERATURE.search(column.words)
    if OTHER_UNIT.fullmatch(unit) and not is_degrees and not _is_only_time(column):
        return ColumnRole.OTHER
    return None


def _is_only_time(column: Column) -> bool:
    return len(column.words) > 1 and bool(heading_words.ONLY_TIME.fullmatch(column.words))


def _guessed_role(column: Column, values: Floats, *, is_recording: bool) -> ColumnRole:
    words = column.words
    known = values[np.isfinite(values)]
    is_rising = column_values.rises(known)
    has_axis = bool(heading_words.AXIS.search(words))

    def vibrates() -> bool:
        if not is_recording or not column_values.oscillates(known):
            return False
        return has_axis or column_values.rests_at_zero(known) or column_values.rests_at_1_g(known)

    if heading_words.TEMPERATURE.search(words) and not has_axis:
        # A thermometer may read 1 or 9.8 for hours, so only swings about zero belie the word.
        is_belied = "rat" not in words and vibrates() and column_values.rests_at_zero(known)
        if not is_belied:
            return ColumnRole.TEMPERATURE
    if heading_words.TIME.search(words):
        if words == "t":
            is_time = is_rising or not len(values)
        elif has_axis:
            is_time = is_rising
        else:
            is_time = _is_only_time(column) or not vibrates()
        if is_time:
            return ColumnRole.TIME
    if is_counter_name(column) and (np.diff(known) == 1).any() and not vibrates():
        return ColumnRole.COUNTER
    if heading_words.NOTE.search(words) and not vibrates():
        return ColumnRole.NOTE
    if OTHER_QUANTITY.search(words):
        # A gyroscope swings about zero too, so only gravity on an axis belies the word, as in `wind_brace_z`.
        is_belied = has_axis and vibrates() and column_values.rests_at_1_g(known)
        if not is_belied:
            return ColumnRole.OTHER
    if is_rising:
        return ColumnRole.COUNTER if np.median(np.diff(known)) == 1 else ColumnRole.TIME
    if is_recording and column_values.counts(known):
        return ColumnRole.NOTE
    return ColumnRole.SIGNAL


def _statistics(columns: Sequence[Column], signals: Sequence[int], head: Floats) -> list[int]:
    """List the signals that sum up others, as an RMS does. They keep to one side of zero, and a word says so.

    `max` or `peak` may also be part of a place's name. It counts only if the rest of the name is another column's, or
    names no place, or if the whole table is of such columns.
    """
    names = {place: columns[place].words for place in signals}
    found = []
    extremes = []
    for place, words in names.items():
        is_statistic = heading_words.STATISTIC.search(words)
        is_extreme = heading_words.EXTREME.search(words)
        if not (is_statistic or is_extreme) or not column_values.keeps_its_sign(head[:, place]):
            continue
        subject = " ".join(heading_words.EXTREME.sub("", words).split())
        rest = heading_words.ACCELERATION.sub("", subject).strip()
        if is_statistic or not rest or subject in names.values():
            found.append(place)
        elif heading_words.AXIS.fullmatch(rest) or heading_words.EXTREME.match(words.split()[-1]):
            extremes.append(place)
    return found + extremes if len(found) + len(extremes) == len(signals) else found


def _idle_columns(columns: Sequence[Column], signals: Sequence[int], head: Floats) -> list[int]:
    """List the signals that are no sensors.

    One that never changes is a dead sensor, unless it is empty or its name sets it apart from x, y and z.
    """
    if not len(head) or len(signals) < 2:
        return []
    set_apart = [place for place in signals if _is_set_apart(columns[place])]
    empty = [place for place in set_apart if np.isnan(head[:, place]).all()]
    are_all_constant = all(
        place in empty or (head[:, place] == head[0, place]).all() for place in set_apart
    )
    if are_all_constant and len(set_apart) < len(signals):
        return set_apart
    return empty


def _is_set_apart(column: Column) -> bool:
    return bool(column.name and not column.unit and not _ONE_OF_SEVERAL.search(column.name))


def _magnitudes(signals: list[int], head: Floats) -> list[int]:
    """List the signals that are the magnitude of the three before them, or of the three after."""
    found = []
    for number, place in enumerate(signals):
        before = signals[max(0, number - 3) : number]
        after = signals[number + 1 : number + 4]
        triples = [axes for axes in (before, after) if len(axes) == 3]
        if any(column_values.is_magnitude(head[:, place], head[:, axes]) for axes in triples):
            found.append(place)
    return found


def known_accelerations(columns: Sequence[Column]) -> set[int]:
    """Those that say so by their unit or, if none does, by their name. Beside them, the rest are something else."""
    names = [(column.name or "").casefold() for column in columns]
    if stated := {place for place, column in enumerate(columns) if says_acceleration(column)}:
        # Beside `Girder F`, though, `Girder G` says nothing of a unit.
        lettered = {name[:-1] for name in names if name.endswith((" g", "_g"))}
        stated |= {place for place, name in enumerate(names) if name[:-1] in lettered}
        # Beside `deck_z (g)`, `pier_z` is one more sensor, whose unit was left off.
        placed = {place for place, column in enumerate(columns) if _names_a_place(column)}
        return stated | placed if stated & placed else stated
    letters = [
        (found[1] or found[2]) if (found := _LETTER_AND_AXIS.fullmatch(name)) else ""
        for name in names
    ]
    used = "".join(sorted(set(letters)))
    # In `ax` beside `gx`, the letter is the quantity; beside `bx` and `cx`, it is the sensor.
    quantity = len(used) > 1 and not ascii_lowercase.startswith(used)
    named = {
        place
        for place, column in enumerate(columns)
        if heading_words.ACCELERATION.search(column.words) or (quantity and letters[place] == "a")
    }
    if named or not {"x", "y", "z"} <= set(names):
        return named
    # Beside a bare x, y and z, only further axes are more of the same.
    return {
        place
        for place, column in enumerate(columns)
        if not column.name or _AXIS.search(column.name)
    }


def _names_a_place(column: Column) -> bool:
    words = column.words
    is_named = heading_words.ACCELERATION.search(words)
    return bool(heading_words.PLACE_AND_AXIS.fullmatch(words)) and not is_named
