"""How to parse each column of a text table: as timestamps, numbers or labels, or not at all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from spanwatch_host.reading.delimited_layout import (
    WHITESPACE,
    TableLayout,
    is_number,
    padded,
    reads_two_ways,
)
from spanwatch_host.recordings.columns import (
    SECONDS,
    Column,
    column_names,
    is_chosen,
    is_time_heading,
    parse_heading,
    place_of,
)
from spanwatch_host.recordings.contents import NoAccelerationError, check_width
from spanwatch_host.recordings.formats.headers import Parts, is_key, names_and_units
from spanwatch_host.recordings.formats.long_tables import label_places
from spanwatch_host.recordings.formats.stamps import looks_like_stamp
from spanwatch_host.recordings.formats.text_rows import is_value
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.roles import ColumnRole, roles_by_name
from spanwatch_shared.signal.units import known_unit

_JUDGED_CELLS = 50
_TIME_OF_DAY = re.compile(r"\d+:")
_AFTER_A_TIME = re.compile(r"[AP]M|UTC|[-+]\d\d:\d\d")
_TWO_OR_THREE_DIGITS = re.compile(r"[-+]?\d{2,3}")


@dataclass(frozen=True, kw_only=True)
class TextColumns:
    """The columns of a text table, judged by its first rows. A place counts columns from 0."""

    names: Sequence[str]
    """The headings as the file has them; empty where there is none."""
    columns: Sequence[Column]
    cells: Sequence[Sequence[str]]
    """The first cells of each column."""
    stamps: Sequence[int]
    """The places that together spell the time, such as a date and a time of day."""
    first_stamp: str
    time: int | None
    """The place that times the samples, in timestamps or in numbers."""
    numbers: Sequence[int]
    labels: dict[int, dict[str, int]]
    """The places of labels, each with the numbers that will stand for them."""

    @property
    def width(self) -> int:
        return len(self.columns)

    def unimportant(self, channels: Sequence[str] | None) -> frozenset[int]:
        """Find the numbers that their headings show to be neither signal, time nor temperature."""
        columns = [self.columns[place] for place in self.numbers]
        roles = roles_by_name(columns)
        return frozenset(
            place
            for place, role in zip(self.numbers, roles, strict=True)
            if role in (ColumnRole.OTHER, ColumnRole.NOTE)
            and self.names[place]
            and not is_chosen(self.columns[place], channels)
        )

    def left_out(self) -> list[str]:
        """List the names of the columns that are not parsed, such as those of remarks."""
        parsed = {*self.stamps, *self.numbers, *self.labels}
        return [
            name
            for place, name in enumerate(column_names(self.columns))
            if place not in parsed and any(self.cells[place]) and not is_key(self.cells[place])
        ]

    def other_marks(self, decimal: str, given: str | None) -> dict[int, str]:
        """Find the decimal mark by which to read 1,033 among decimal points, in each column that settles it."""
        if given:
            return dict.fromkeys(self.numbers, given)
        marks = {place: _other_mark(self.cells[place], decimal) for place in self.numbers}
        return {place: mark for place, mark in marks.items() if mark}


def find_text_columns(
    parts: Parts,
    layout: TableLayout,
    last_row: Sequence[str] | None,
    options: ReadOptions,
    name: str,
    keys: Sequence[str] = (),
) -> TextColumns:
    """Name the columns and sort them by what they hold. `last_row` comes from the end of the file.

    `keys` name the last columns, in place of a header.
    """
    width = parts.width
    check_width(width, name)
    rows = [row.cells for row in parts.body]
    cells = _by_column(rows, width)
    filled = [[cell for cell in column if cell] for column in cells]
    stamps = _stamp_places(filled, layout.separator)

    names: Sequence[str] = [""] * width
    units: Sequence[str] = [""] * width
    if keys:
        names = [*names, *keys][-width:]
    elif options.header_row != 0:
        is_given = options.header_row is not None
        names, units = names_and_units(parts, layout, filled, stamps, name, given=is_given)
    columns = [parse_heading(heading, unit) for heading, unit in zip(names, units, strict=True)]

    time: int | None
    if options.time_column:
        time = place_of(options.time_column, columns, "time_column", name)
        if time not in stamps and _holds_stamps(filled[time]):
            stamps = [time]
    elif stamps:
        time = stamps[-1]
    else:
        time = next((place for place in range(width) if is_time_heading(names[place])), None)

    # A table that is sorted by channel shows a second one only further down.
    with_last = _by_column([*rows, last_row], width) if last_row else cells
    times = [] if time is None else with_last[time]
    labels = label_places(names, with_last, times, options, name)
    numbers = [
        place
        for place in range(width)
        if place not in (*stamps, *labels)
        and _holds_numbers(filled[place], names[place], columns[place])
    ]
    if not numbers:
        raise NoAccelerationError(f"{name} has no column of numbers.")
    return TextColumns(
        names=names,
        columns=columns,
        cells=cells,
        stamps=stamps,
        first_stamp=" ".join(filled[place][0] for place in stamps),
        time=time,
        numbers=numbers,
        labels={place: {} for place in labels if place not in stamps},
    )


def _by_column(rows: Sequence[Sequence[str]], width: int) -> list[Sequence[str]]:
    return list(zip(*(padded(row, width) for row in rows), strict=True))


def _holds_stamps(filled: Sequence[str]) -> bool:
    return bool(filled) and looks_like_stamp(filled[0])


def _stamp_places(filled: Sequence[Sequence[str]], separator: str) -> list[int]:
    """Find the columns that spell the time: one, or a date and a time of day, and then perhaps AM or a zone."""
    found = [place for place, column in enumerate(filled) if _holds_stamps(column)]
    clocks = [place for place in found if ":" in filled[place][0]]
    dates = [place for place in found if place not in clocks]
    if not clocks:
        return dates[:1]

    # Of several, that which changes most often times the samples; the others may bound a query or date a batch.
    clocks.sort(key=lambda place: len(set(filled[place])), reverse=True)
    dated_clocks = [place for place in clocks if not _TIME_OF_DAY.match(filled[place][0])]
    places = dated_clocks[:1] or [*dates[:1], clocks[0]]

    following = places[-1] + 1
    cells_after = filled[following] if following < len(filled) else []
    if separator == WHITESPACE and cells_after and _AFTER_A_TIME.fullmatch(cells_after[0]):
        places.append(following)
    return places


def _holds_numbers(filled: Sequence[str], heading: str, column: Column) -> bool:
    """Count a column that is headed as a measurement even if it is text, so that it is refused and not passed over."""
    if not filled:
        return bool(heading)
    unit = column.unit or ""
    if known_unit(unit) or unit.lower() in SECONDS:
        return True
    judged = filled[:_JUDGED_CELLS]
    return sum(map(is_value, judged)) > len(judged) / 2


def _other_mark(cells: Sequence[str], decimal: str) -> str | None:
    """Tell whether the mark that is not `decimal` is this column's decimal mark, or groups its thousands."""
    other = "," if decimal == "." else "."
    unambiguous = [
        cell for cell in cells if other in cell and is_number(cell) and not reads_two_ways(cell)
    ]
    if any(decimal not in cell and cell.count(other) == 1 for cell in unambiguous):
        return other
    if unambiguous:
        return decimal
    has_decimals = any(decimal in cell for cell in cells)
    if not has_decimals and any(map(_TWO_OR_THREE_DIGITS.fullmatch, cells)):
        return decimal  # Whole numbers, some of which pass a thousand.
    return None
