"""What each column holds. The order of trust is here, in `find_roles`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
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
from spanwatch_host.recordings.timing import EARLIEST_DATE
from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.column_words import OTHER_QUANTITY
from spanwatch_shared.signal.units import OTHER_UNIT

_LETTER_AND_AXIS = re.compile(
    r"([a-z])[_ .-]?[xyz](?:[_ ]?\d+)?|([a-z])\d+[_ .-]?[xyz]", re.IGNORECASE
)
_OTHER_LETTERS = frozenset("gwrmhvd")
"""Of a gyroscope, a rotation, a magnetic field, a velocity and a displacement."""
_LONGEST_INITIALS = 3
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
    for place in _axes_of_signals(columns, roles):
        roles[place] = ColumnRole.SIGNAL
    if is_recording:
        clocks = places_with(roles, ColumnRole.TIME, ColumnRole.COUNTER)
        for place in _false_clocks(columns, clocks, head):
            roles[place] = ColumnRole.NOTE
    for place in _drifts(columns, places_with(roles, ColumnRole.TIME), head):
        roles[place] = ColumnRole.NOTE
    for place in _statistics(columns, places_with(roles, ColumnRole.SIGNAL), head):
        roles[place] = ColumnRole.NOTE
    for place in _idle_columns(columns, places_with(roles, ColumnRole.SIGNAL), head):
        roles[place] = ColumnRole.NOTE

    signals = places_with(roles, ColumnRole.SIGNAL)
    for place in _unmarked(columns, signals):
        roles[place] = ColumnRole.OTHER
    for place in _magnitudes(signals, head):
        roles[place] = ColumnRole.NOTE
    for place, role in (given or {}).items():
        roles[place] = role
    return roles


def roles_by_name(
    columns: Sequence[Column], given: Mapping[int, ColumnRole] | None = None
) -> list[ColumnRole]:
    """Decide the roles as `find_roles` does, before any value has been read."""
    return find_roles(columns, np.empty((0, len(columns))), given)


def places_with(roles: Sequence[ColumnRole], *wanted: ColumnRole) -> list[int]:
    """List the places of the columns that have one of these roles."""
    return [place for place, role in enumerate(roles) if role in wanted]


def find_thermometer(columns: Sequence[Column], roles: Sequence[ColumnRole]) -> int | None:
    """Find the first column of temperatures. A dew point, or a processor's temperature, comes last."""
    return min(
        places_with(roles, ColumnRole.TEMPERATURE),
        key=lambda place: bool(heading_words.OTHER_TEMPERATURE.search(columns[place].words)),
        default=None,
    )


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


@dataclass(frozen=True)
class _Guess:
    """Whether a column's words suggest each role, and its values agree."""

    column: Column
    values: Floats
    """Its finite values."""
    has_rows: bool
    is_recording: bool

    @cached_property
    def words(self) -> str:
        return self.column.words

    @cached_property
    def has_axis(self) -> bool:
        return bool(heading_words.AXIS.search(self.words))

    @cached_property
    def rises(self) -> bool:
        return column_values.rises(self.values)

    @cached_property
    def oscillates(self) -> bool:
        return self.is_recording and column_values.oscillates(self.values)

    @property
    def swings(self) -> bool:
        return self.oscillates and column_values.rests_at_zero(self.values)

    @property
    def feels_gravity(self) -> bool:
        return self.oscillates and column_values.rests_at_1_g(self.values)

    @property
    def is_tilted(self) -> bool:
        return self.oscillates and column_values.rests_below_1_g(self.values)

    @property
    def vibrates(self) -> bool:
        is_marked = self.has_axis or bool(heading_words.ACCELERATION.search(self.words))
        return (self.oscillates and is_marked) or self.swings or self.feels_gravity

    def is_temperature(self) -> bool:
        if not heading_words.TEMPERATURE.search(self.words):
            return False
        if self.has_axis:
            names_a_place = len(self.words.split()) > 2
            return not (names_a_place or self.swings or self.feels_gravity or self.is_tilted)
        if not heading_words.TEMPORARY.search(self.words):
            return True  # A thermometer may read 0, 1 or 9.8 for hours.
        is_named = heading_words.ACCELERATION.search(self.words)
        return not (self.swings or (is_named and self.feels_gravity))

    def is_time_step(self) -> bool:
        return bool(heading_words.TIME_STEP.fullmatch(self.words)) and not (
            self.rises or self.swings
        )

    def is_time(self) -> bool:
        if not heading_words.TIME.search(self.words):
            is_named = heading_words.ENDS_IN_TIME.search(self.words)
            return bool(is_named) and column_values.never_falls(self.values)
        if self.words == "t":
            return self.rises or not self.has_rows
        if self.has_axis:
            return self.rises
        # As initials, `MS` may also be the midspan.
        is_spelled_out = _is_only_time(self.column) and len(self.words) > _LONGEST_INITIALS
        return is_spelled_out or not self.vibrates

    def is_counter(self) -> bool:
        if not is_counter_name(self.column):
            return False
        return bool((np.diff(self.values) == 1).any()) and not self.vibrates

    def is_note(self) -> bool:
        if not heading_words.NOTE.search(self.words):
            return False
        return not (self.vibrates or self.is_tilted)

    def is_other(self) -> bool:
        # A gyroscope swings about zero too, so only gravity on an axis belies the word, as in `wind_brace_z`.
        is_named = OTHER_QUANTITY.search(self.words)
        return bool(is_named) and not (self.has_axis and self.feels_gravity)


def _guessed_role(column: Column, values: Floats, *, is_recording: bool) -> ColumnRole:
    known = values[np.isfinite(values)]
    guess = _Guess(column, known, has_rows=len(values) > 0, is_recording=is_recording)
    if guess.is_temperature():
        return ColumnRole.TEMPERATURE
    if guess.is_time_step():
        return ColumnRole.NOTE
    if guess.is_time():
        return ColumnRole.TIME
    if guess.is_counter():
        return ColumnRole.COUNTER
    if guess.is_note():
        return ColumnRole.NOTE
    if guess.is_other():
        return ColumnRole.OTHER
    if guess.rises:
        return ColumnRole.COUNTER if np.median(np.diff(known)) == 1 else ColumnRole.TIME
    if is_recording and column_values.counts(known):
        return ColumnRole.NOTE
    return ColumnRole.SIGNAL


def _axes_of_signals(columns: Sequence[Column], roles: Sequence[ColumnRole]) -> list[int]:
    """List the other axes of a sensor such as `wind_brace`, which gravity on one axis shows to be an accelerometer."""
    sensors = {
        place: heading_words.AXIS.sub("", column.words)
        for place, column in enumerate(columns)
        if _names_a_place(column) and not column.unit and column.is_acceleration is None
    }
    accelerometers = {name for place, name in sensors.items() if roles[place] is ColumnRole.SIGNAL}
    return [
        place
        for place, name in sensors.items()
        if name in accelerometers and roles[place] is ColumnRole.OTHER
    ]


def _false_clocks(columns: Sequence[Column], clocks: Sequence[int], head: Floats) -> list[int]:
    """List the times and counts whose values can time no samples, such as `latency (ms)` or a `count` of vehicles.

    A column that is plainly headed as the time stays so, to be refused if it does not rise.
    """
    found = []
    for place in clocks:
        if heading_words.ONLY_TIME.fullmatch(columns[place].words):
            continue
        values = head[np.isfinite(head[:, place]), place]
        is_dated = (values > EARLIEST_DATE).all()
        if not (is_dated or column_values.trends(values) or column_values.are_distinct(values)):
            found.append(place)
    return found


def _drifts(columns: Sequence[Column], times: Sequence[int], head: Floats) -> list[int]:
    """List the columns that only rise as times do, beside one that rises and is headed as a time."""
    if len(times) < 2:
        return []
    headed = [place for place in times if columns[place].unit or _has_time_word(columns[place])]
    if not any(column_values.rises(head[np.isfinite(head[:, place]), place]) for place in headed):
        return []
    # Unix time under any heading still dates the recording.
    return [place for place in times if place not in headed and head[0, place] < EARLIEST_DATE]


def _has_time_word(column: Column) -> bool:
    words = column.words
    return bool(heading_words.TIME.search(words) or heading_words.ENDS_IN_TIME.search(words))


def _unmarked(columns: Sequence[Column], signals: Sequence[int]) -> list[int]:
    """List the signals that do not say that they are accelerations, if others do."""
    known = known_accelerations([columns[place] for place in signals])
    return [place for number, place in enumerate(signals) if known and number not in known]


def _statistics(columns: Sequence[Column], signals: Sequence[int], head: Floats) -> list[int]:
    """List the signals that sum up others, as an RMS does. They keep to one side of zero, and a word says so.

    `max` or `peak` may also be part of a place's name. It counts only if the rest of the name is another column's, or
    names no place, or if the whole table is of such columns. The same goes for `std_girder_z`, if it rests at 1 g.
    """
    names = {place: columns[place].words for place in signals}
    found = []
    doubtful = []
    for place, words in names.items():
        is_statistic = heading_words.STATISTIC.search(words)
        is_extreme = heading_words.EXTREME.search(words)
        if not (is_statistic or is_extreme) or not column_values.keeps_its_sign(head[:, place]):
            continue
        bare = heading_words.STATISTIC.sub("", heading_words.EXTREME.sub("", words))
        subject = " ".join(bare.split())
        rest = heading_words.ACCELERATION.sub("", subject).strip()
        is_placed = heading_words.PLACE_AND_AXIS.fullmatch(rest)
        may_be_a_sensor = is_placed and column_values.rests_at_1_g(head[:, place])
        if not rest or subject in names.values() or (is_statistic and not may_be_a_sensor):
            found.append(place)
        elif (
            is_statistic
            or heading_words.AXIS.fullmatch(rest)
            or heading_words.EXTREME.match(words.split()[-1])
        ):
            doubtful.append(place)
    return found + doubtful if len(found) + len(doubtful) == len(signals) else found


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
    return _marked_by_unit(columns) or _marked_by_name(columns, names) or _bare_axes(columns, names)


def _marked_by_unit(columns: Sequence[Column]) -> set[int]:
    stated = {place for place, column in enumerate(columns) if says_acceleration(column)}
    # Beside `deck_z (g)`, `pier_z` is one more sensor, whose unit was left off.
    placed = {place for place, column in enumerate(columns) if _names_a_place(column)}
    return stated | placed if stated & placed else stated


def _marked_by_name(columns: Sequence[Column], names: Sequence[str]) -> set[int]:
    letters = [_letter_before_axis(name) for name in names]
    used = "".join(sorted(set(letters)))
    # In `ax` beside `gx`, the letter is the quantity; beside `bx` and `cx`, or a pier's `P1x`, it is the sensor.
    is_quantity = not _OTHER_LETTERS.isdisjoint(used) and not ascii_lowercase.startswith(used)
    return {
        place
        for place, column in enumerate(columns)
        if heading_words.ACCELERATION.search(column.words)
        or (is_quantity and letters[place] == "a")
    }


def _letter_before_axis(name: str) -> str:
    found = _LETTER_AND_AXIS.fullmatch(name)
    return (found[1] or found[2]) if found else ""


def _bare_axes(columns: Sequence[Column], names: Sequence[str]) -> set[int]:
    """Beside a bare x, y and z, only further axes are more of the same."""
    if not {"x", "y", "z"} <= set(names):
        return set()
    return {
        place
        for place, column in enumerate(columns)
        if not column.name or _AXIS.search(column.name)
    }


def _names_a_place(column: Column) -> bool:
    words = column.words
    is_named = heading_words.ACCELERATION.search(words)
    return bool(heading_words.PLACE_AND_AXIS.fullmatch(words)) and not is_named
