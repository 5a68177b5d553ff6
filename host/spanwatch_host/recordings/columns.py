"""What each column of a file holds, judged by its heading and its first values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from string import ascii_lowercase

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import (
    COLDEST_C,
    HOTTEST_C,
    OTHER_UNIT,
    is_other_measurement,
    known_unit,
)

SECONDS = {
    "s": 1.0,
    "sec": 1.0,
    "secs": 1.0,
    "seconds": 1.0,
    "ms": 1e-3,
    "msec": 1e-3,
    "millis": 1e-3,
}
SECONDS |= {
    "milliseconds": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "micros": 1e-6,
    "ns": 1e-9,
    "min": 60.0,
}

_WIDE_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d\u3010\u3011", "()[][]")
_BRACKETS = re.compile(r"(.*?)\s*[(\[{]([^()\[\]{}]*)[)\]}]")
_SUFFIX = re.compile(r".+?(?:[_ ]| in | ?/ ?)(m/s\^?[2²]|m_s2|[a-zµμ°]+2?)", re.IGNORECASE)
_TIME = re.compile(
    r"^(t|ts|[mun]?secs?|ms|seconds|millis|micros|nanos\w*)$|^t[_ ](?!\d)|time|date|zeit|epoch|elapsed|^utc",
    re.IGNORECASE,
)
_COUNTER = re.compile(
    r"^(#|index|idx|row|no\.?|nr\.?|sample|seq|sequence|count|counter|record|scan|unnamed: 0)([_ ]?(no|nr|number))?$",
    re.IGNORECASE,
)
_TEMPERATURE = re.compile(r"temp(?!s)|^tmp$", re.IGNORECASE)
_TEMPERATURE_UNIT = re.compile(
    r"(°|º|deg\.? ?)[cf]|[cfk]|celsius|fahrenheit|kelvin|℃", re.IGNORECASE
)
_ACCELERATION = re.compile(
    r"acc(?![uo]|ess)|beschl|acelera|g[-_ ]?force|^gf[_ ]?[xyz]$|^ac[_ ]?[xyz]", re.IGNORECASE
)
_LETTER_AND_AXIS = re.compile(
    r"([a-z])[_ .-]?[xyz](?:[_ ]?\d+)?|([a-z])\d+[_ .-]?[xyz]", re.IGNORECASE
)
_ONE_OF_SEVERAL = re.compile(r"([xyz\d]|\b[a-z])$|^[xyz]\b", re.IGNORECASE)
_NOTE = re.compile(
    r"rssi|covariance|status|flag|comment|(^|[_ ])id$"
    r"|^(year|month|day|hour|min|minute|notes?|remarks?|label|lat|latitude|lon|longitude|altitude)$"
    r"|^(class|activity|subject|user|crc|checksum|dt)$",
    re.IGNORECASE,
)
_OF_INSPECTIONS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(bridge|struct\w*|asset)[ _.]?(id|no|number)",
        r"(?<![a-z])(rating|cond(ition)?|bci)(?![a-z])",
        r"inspect",
        r"built",
        r"^year$",
    )
]
_OF_RECORDINGS = re.compile(r"a?_?[xyz]|acc(el\w*)?([\W_\d].*)?|hour", re.IGNORECASE)
_RAW_UNIT = re.compile(r"-?|m?v|volts?|counts?|lsb", re.IGNORECASE)
_DERIVED = re.compile(
    r"\b(absolute|magnitude|resultant)\b|(?<![a-z])(rms|peak|min|max|std)(?![a-z])", re.IGNORECASE
)
_ALSO_IN_G = re.compile(
    r"(?<![a-z])mag(net[a-z]*|[xyz]?(?![a-z]))|^(weight|mass|load)$|gravity[\W_]?[xyz]?$",
    re.IGNORECASE,
)
"""A field in gauss, a mass in grams, and a phone's estimate of where down is."""
_AXIS = re.compile(r"(?i:(?<![a-z])[xyz](?![a-z])|^(ch|channel|ai|sensor)[_ ]?\d)|[a-z][XYZ]$")
_SPECTRUM = re.compile(r"freq\w*|period|f|k?hz", re.IGNORECASE)


class ColumnRole(Enum):
    SIGNAL = auto()
    TIME = auto()
    COUNTER = auto()
    TEMPERATURE = auto()
    OTHER = auto()
    """A measurement that is no acceleration."""
    NOTE = auto()
    """No measurement: an id, a flag, or what was worked out from other columns."""


@dataclass(frozen=True)
class Column:
    name: str | None = None
    unit: str | None = None
    """As the file spells it."""
    shared_unit: str | None = None
    """The unit of the whole matrix or group that the column is in."""
    heading: str | None = None
    """Name and unit together, where the file spells them so."""
    is_acceleration: bool | None = None
    """Where the format says, whatever the unit."""
    sensitivity: float = 1.0
    """Stored values per `unit`."""
    labels: dict[str, int] | None = field(default=None, compare=False)
    """In a column of labels, the number that stands for each. It fills as the file is read."""

    @property
    def title(self) -> str:
        return self.heading or (f"{self.name} ({self.unit})" if self.unit else self.name or "")


SAMPLE_TIMES = Column("time", "s")
"""The column that a reader adds, where a format gives a start and a rate in place of times."""


def parse_heading(heading: str, unit: str = "") -> Column:
    """`z [g]` and `z (g)` are channel `z` in g; `z_g` is channel `z_g` in g. `unit` is the cell of a unit row."""
    heading = heading.translate(_WIDE_BRACKETS)
    name = spelled = heading.lstrip("#%; ").strip() or heading.strip()
    apart = bool(unit)
    if bracketed := _BRACKETS.fullmatch(name):
        if is_unit(bracketed[2].strip()) or _TIME.search(bracketed[1]):
            name = bracketed[1] or name
            unit = bracketed[2]
    elif not unit and (suffixed := _SUFFIX.fullmatch(name)):
        suffix = suffixed[1].replace("_", "/")
        if (
            known_unit(suffix)
            or (suffix.lower() in SECONDS and _TIME.search(name))
            or _TEMPERATURE.search(name)
        ):
            unit = suffix
    return Column(
        name or None,
        unit.strip(" ()[]{}-") or None,
        heading=None if apart and name == spelled else spelled,
    )


def find_roles(columns: Sequence[Column], head: Floats) -> list[ColumnRole]:
    """Guess each column's role: first by itself, then beside the others. `head` has shape (rows, columns)."""
    roles = [_role(column, values) for column, values in zip(columns, head.T, strict=True)]
    for place in _idle_columns(columns, places_with(roles, ColumnRole.SIGNAL), head):
        roles[place] = ColumnRole.NOTE

    signals = places_with(roles, ColumnRole.SIGNAL)
    if known := _known_accelerations([columns[place] for place in signals]):
        for number, place in enumerate(signals):
            if number not in known:
                roles[place] = ColumnRole.OTHER
    for place in _magnitudes(signals, head):
        roles[place] = ColumnRole.NOTE
    return roles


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
        if any(_is_magnitude(head[:, place], head[:, axes]) for axes in triples):
            found.append(place)
    return found


def _known_accelerations(columns: Sequence[Column]) -> set[int]:
    """Those that say so by their unit or, if none does, by their name. Beside them, the rest are something else."""
    names = [(column.name or "").casefold() for column in columns]
    if stated := {place for place, column in enumerate(columns) if says_acceleration(column)}:
        # Beside `Girder F`, though, `Girder G` says nothing of a unit.
        lettered = {name[:-1] for name in names if name.endswith((" g", "_g"))}
        return stated | {place for place, name in enumerate(names) if name[:-1] in lettered}
    letters = [
        (found[1] or found[2]) if (found := _LETTER_AND_AXIS.fullmatch(name)) else ""
        for name in names
    ]
    used = "".join(sorted(set(letters)))
    # In `ax` beside `gx`, the letter is the quantity; beside `bx` and `cx`, it is the sensor.
    quantity = len(used) > 1 and not ascii_lowercase.startswith(used)
    named = {
        place
        for place, name in enumerate(names)
        if _ACCELERATION.search(name) or (quantity and letters[place] == "a")
    }
    if named or not {"x", "y", "z"} <= set(names):
        return named
    # Beside a bare x, y and z, only further axes are more of the same.
    return {
        place
        for place, column in enumerate(columns)
        if not column.name or _AXIS.search(column.name)
    }


def says_acceleration(column: Column) -> bool:
    return bool(column.is_acceleration or known_unit(column.unit or ""))


def _is_magnitude(values: Floats, axes: Floats) -> bool:
    """Whether it is the length of the vector of those three, to within its rounding."""
    if not len(values) or (values < 0).any():
        return False
    known = np.isfinite(values + axes.sum(axis=1))
    values = values[known]
    axes = axes[known]
    levels = np.unique(values)
    if len(levels) < 8:
        return False
    error = np.abs(np.linalg.norm(axes, axis=1) - values)
    nearest_axis = np.abs(np.abs(axes) - values[:, None]).mean(axis=0).min()
    return bool(
        error.max() <= 2 * np.diff(levels).min() + 1e-6 * levels[-1] and error.mean() < nearest_axis
    )


def is_inspection_table(headings: Sequence[str]) -> bool:
    """Whether they name two things that only inventories and inspections have, and no acceleration or axis."""
    if sum(any(map(pattern.search, headings)) for pattern in _OF_INSPECTIONS) < 2:
        return False
    return not any(
        says_acceleration(parse_heading(each)) or _OF_RECORDINGS.fullmatch(each)
        for each in headings
    )


def is_spectrum(first: Column, values: Floats) -> bool:
    """Whether a table's first column holds rising frequencies or periods, where a recording's has times."""
    return bool(
        (_SPECTRUM.fullmatch(first.name or "") or first.unit == "Hz")
        and (np.diff(values) > 0).all()
    )


def find_time_column(columns: Sequence[Column], wanted: str | None, name: str) -> int | None:
    """The place of the column that the user has named, if one was."""
    if wanted is None or columns[0] is SAMPLE_TIMES:
        return None
    return place_of(wanted, columns, "time_column", name)


def column_names(columns: Sequence[Column]) -> list[str]:
    """List the names by which the user knows the columns: their own, or `column 1` and so on."""
    return [column.name or f"column {number}" for number, column in enumerate(columns, 1)]


def places_with(roles: Sequence[ColumnRole], *wanted: ColumnRole) -> list[int]:
    """List the places of the columns that have one of these roles."""
    return [place for place, role in enumerate(roles) if role in wanted]


def place_of(wanted: str, columns: Sequence[Column], argument: str, name: str) -> int:
    """Find the column that the user names in the option `argument`."""
    names = column_names(columns)
    for place, column in enumerate(columns):
        if wanted.casefold() in (names[place].casefold(), column.title.casefold()):
            return place
    listed = ", ".join(names)
    raise InputError(f"`{argument}` is {wanted!r}, but {name} has {listed}.")


def is_time_heading(heading: str) -> bool:
    return bool(_TIME.search(name := parse_heading(heading).name or "") or _COUNTER.search(name))


def to_celsius(values: Floats, unit: str | None) -> Floats:
    letter = re.sub(r"^(°|º|deg\.? ?)", "", (unit or "c").lower())[:1]
    celsius = values
    if letter == "f":
        celsius = (values - 32) / 1.8
    elif letter == "k":
        celsius = values - 273.15
    return np.where((celsius > COLDEST_C) & (celsius < HOTTEST_C), celsius, np.nan)


def is_raw_unit(text: str) -> bool:
    """Whether readings in it take a sensitivity to become accelerations."""
    return bool(text and (_RAW_UNIT.fullmatch(text) or OTHER_UNIT.fullmatch(text)))


def is_unit(text: str) -> bool:
    others = (_TEMPERATURE_UNIT, OTHER_UNIT, _RAW_UNIT)
    return bool(
        known_unit(text)
        or text.lower() in SECONDS
        or any(pattern.fullmatch(text) for pattern in others)
    )


def _role(column: Column, values: Floats) -> ColumnRole:
    name = column.name or ""
    unit = column.unit or ""
    if column.labels is not None:
        return ColumnRole.NOTE
    if column.is_acceleration is False:
        return ColumnRole.OTHER
    if column.is_acceleration:
        return ColumnRole.SIGNAL
    if says_acceleration(column):
        if _ALSO_IN_G.search(name) and not _ACCELERATION.search(name):
            return ColumnRole.OTHER
        return ColumnRole.NOTE if _DERIVED.search(name) else ColumnRole.SIGNAL
    if _TEMPERATURE.search(name) or _TEMPERATURE_UNIT.fullmatch(unit):
        return ColumnRole.TEMPERATURE
    steps = np.diff(values[np.isfinite(values)])
    rising = len(steps) >= 8 and (steps >= 0).mean() > 0.98 and (steps > 0).mean() > 0.9
    if unit.lower() in SECONDS or (
        _TIME.search(name) and (len(name) > 1 or rising or not len(values))
    ):
        return ColumnRole.TIME
    if _COUNTER.search(name) and (steps == 1).any():
        return ColumnRole.COUNTER
    if _NOTE.search(name):
        return ColumnRole.NOTE
    if is_other_measurement(name, unit):
        return ColumnRole.OTHER
    if rising:
        return ColumnRole.COUNTER if np.median(steps) == 1 else ColumnRole.TIME
    return ColumnRole.SIGNAL
