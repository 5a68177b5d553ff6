"""A column of a file: its name, and the unit that its heading states."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spanwatch_host.recordings import heading_words
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.column_words import words_of
from spanwatch_shared.signal.units import (
    COLDEST_C,
    HOTTEST_C,
    OTHER_UNIT,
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

_JUDGED_CHARACTERS = 256
"""Of a name. Matching words takes time that grows faster than its length."""
_WIDE_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d\u3010\u3011", "()[][]")
_BRACKETS = re.compile(r"(.*?)\s*[(\[{]([^()\[\]{}]*)[)\]}]")
_LETTERED = re.compile(r"(.*?)(?: ?[(\[]([A-Z])[)\]]|[_ ]([A-Za-z]))")
_SUFFIX = re.compile(r".+?(?:[_ ]| in | ?/ ?)(m/s\^?[2²]|m_s2|[a-zµμ°]+2?)", re.IGNORECASE)
TEMPERATURE_UNIT = re.compile(
    r"(°|º|deg\.? ?)[cf]|[cfk]|celsius|fahrenheit|kelvin|℃", re.IGNORECASE
)
_OF_INSPECTIONS = [
    re.compile(pattern)
    for pattern in (
        r"\b(bridge|struct\w*|asset) ?(id|no|number)\b",
        r"\b(rating|cond(ition)?|bci|(health|sufficiency) (index|score))\b",
        r"\binspect",
        r"built\b",
        r"^year$|^year of (?!built)|\b(data|survey|report) year$",
    )
]
_OF_RECORDINGS = re.compile(r"a?_?[xyz]|acc(el\w*)?([\W_\d].*)?|hour", re.IGNORECASE)
_RAW_UNIT = re.compile(r"-?|m?v|volts?|counts?|lsb", re.IGNORECASE)
_SPECTRUM = re.compile(r"freq\w*|period|f|k?hz", re.IGNORECASE)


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
    is_name_spare: bool = False
    """A lone variable's name, which names a channel only if further ones turn up beside it."""
    sensitivity: float = 1.0
    """Stored values per `unit`."""
    labels: dict[str, int] | None = field(default=None, compare=False)
    """In a column of labels, the number that stands for each. It fills as the file is read."""

    @property
    def words(self) -> str:
        return words_of((self.name or "")[:_JUDGED_CHARACTERS])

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
        if is_unit(bracketed[2].strip()) or heading_words.TIME.search(words_of(bracketed[1])):
            name = bracketed[1] or name
            unit = bracketed[2]
    elif not unit:
        unit = _unit_at_end(name)
    return Column(
        name or None,
        unit.strip(" ()[]{}-") or None,
        heading=None if apart and name == spelled else spelled,
    )


def _unit_at_end(name: str) -> str:
    """Find the unit in `z_g`, `timestampms` or `TempF`. That of a time or a temperature needs the word too."""
    suffixed = _SUFFIX.fullmatch(name)
    words = words_of(name)
    before, _, last_word = words.rpartition(" ")
    suffix = suffixed[1].replace("_", "/") if suffixed else last_word
    if suffixed and known_unit(suffix):
        return suffix
    if suffix.lower() in SECONDS and heading_words.TIME.search(words if suffixed else before):
        return suffix
    if TEMPERATURE_UNIT.fullmatch(suffix) and heading_words.TEMPERATURE.search(before):
        return suffix
    return ""


def with_letters_as_names(columns: Sequence[Column]) -> list[Column]:
    """Take a last letter for part of the name, and for no unit, beside a column that differs in that letter alone.

    Beside `pier (S)`, `pier (N)` is no force in newtons. Beside `Girder F`, `Girder G` is not in g.
    """
    lettered: dict[str, dict[int, str]] = {}
    for place, column in enumerate(columns):
        if found := _LETTERED.fullmatch(column.title):
            lettered.setdefault(found[1], {})[place] = found[2] or found[3]
    named = list(columns)
    for letters in lettered.values():
        is_a_list = any(
            letter == "S" or not columns[place].unit for place, letter in letters.items()
        )
        if is_a_list and len(set(letters.values())) > 1:
            for place, letter in letters.items():
                column = columns[place]
                if column.unit == letter:
                    named[place] = replace(column, name=column.title, unit=None)
    return named


def says_acceleration(column: Column) -> bool:
    if column.is_acceleration is not None:
        return column.is_acceleration
    return bool(known_unit(column.unit or ""))


def is_inspection_table(headings: Sequence[str]) -> bool:
    """Whether they name two things that only inventories and inspections have, and no acceleration or axis."""
    names = [words_of(heading) for heading in headings]
    if sum(any(map(pattern.search, names)) for pattern in _OF_INSPECTIONS) < 2:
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


def place_of(wanted: str, columns: Sequence[Column], argument: str, name: str) -> int:
    """Find the column that the user names in the option `argument`."""
    names = column_names(columns)
    for place, column in enumerate(columns):
        if wanted.casefold() in (names[place].casefold(), column.title.casefold()):
            return place
    listed = ", ".join(names)
    raise InputError(f"`{argument}` is {wanted!r}, but {name} has {listed}.")


def is_time_heading(heading: str) -> bool:
    """Tell whether a heading suggests times or row numbers, and states no unit of acceleration."""
    column = parse_heading(heading)
    if says_acceleration(column):
        return False
    return bool(heading_words.TIME.search(column.words)) or is_counter_name(column)


def is_counter_name(column: Column) -> bool:
    return column.name == "#" or bool(heading_words.COUNTER.fullmatch(column.words))


def is_chosen(column: Column, channels: Sequence[str] | None) -> bool:
    """Tell whether the user names this column among the channels, with or without its unit."""
    spellings = ((column.name or "").casefold(), column.title.casefold())
    return any(channel.casefold() in spellings for channel in channels or ())


def is_given_time(column: Column, time_column: str | None) -> bool:
    """Tell whether the user names this column as the one that times the samples."""
    return time_column is not None and is_chosen(column, [time_column])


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
    others = (TEMPERATURE_UNIT, OTHER_UNIT, _RAW_UNIT)
    return bool(
        known_unit(text)
        or text.lower() in SECONDS
        or any(pattern.fullmatch(text) for pattern in others)
    )
