"""Where a text table's samples begin, and which line above them names its columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from spanwatch_host.reading.delimited_layout import (
    WHITESPACE,
    Row,
    TableLayout,
    is_number,
    padded,
    split_rows,
    to_number,
)
from spanwatch_host.recordings.columns import is_time_heading, is_unit, parse_heading
from spanwatch_host.recordings.contents import NoAccelerationError
from spanwatch_host.recordings.formats.stamps import looks_like_stamp
from spanwatch_host.recordings.formats.text_rows import is_data, is_value
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import known_unit

_MARKED = re.compile(r"[#%;]|.*:$")
_RULED = re.compile(r"[-=*_]{4,}\W*")
_SETTING = re.compile(r"[^:]+:( |$)")
_REMARK = re.compile(r"(comment|note|remark|event|marker|label|annotation)s?", re.IGNORECASE)


@dataclass(frozen=True)
class Parts:
    above: Sequence[Row]
    """The rows above the samples."""
    headers: Sequence[Row]
    """The last of those, among which the names and units are."""
    body: Sequence[Row]
    first_line: int

    @property
    def width(self) -> int:
        return max(len(row.cells) for row in self.body)


def parts_of(layout: TableLayout, name: str) -> Parts:
    """The samples begin below the last heading that comes before the first row shaped like the later ones."""
    rows = layout.rows
    samples = [row for row in rows if is_data(row.cells) and any(map(_is_reading, row.cells))]
    if not samples:
        last = rows[-1]
        raise NoAccelerationError(
            f"{name} has no rows of numbers: line {last.line} holds {' | '.join(last.cells)[:80]!r}."
        )
    usual = samples[len(samples) * 3 // 4]
    readings = [place for place, cell in enumerate(usual.cells) if _is_reading(cell)]

    def is_sample(row: Row) -> bool:
        cells = [row.cells[place] for place in readings if place < len(row.cells)]
        return len(cells) == len(readings) and all(
            is_value(cell) or _is_reading(cell) for cell in cells
        )

    first = next(
        place
        for place, row in enumerate(rows)
        if is_sample(row) and any(map(_is_reading, row.cells))
    )
    heading = [_is_header(row, readings) for row in rows[:first]]
    begin = max((place + 1 for place in range(first) if heading[place]), default=0)
    top = max((place + 1 for place in range(begin) if not heading[place]), default=0)
    return Parts(
        rows[:begin],
        rows[top:begin],
        [row for row in rows[begin:] if is_data(row.cells)],
        rows[begin].line,
    )


def _is_reading(cell: str) -> bool:
    return is_number(cell) or (looks_like_stamp(cell) and "=" not in cell)


def _is_header(row: Row, readings: Sequence[int]) -> bool:
    """`readings` are the columns of numbers or times: a word in the first marks `Gain,1,1` as a header too."""
    key, *rest = ("".join(row.cells[place : place + 1]) for place in readings)
    if "=" in key or (key and not is_value(key) and not re.search(r"\b\d", key)):
        return True
    if (
        rest
        and not is_number(key)
        and not any(is_value(cell) or re.search(r"\b\d", cell) for cell in rest)
    ):
        return True
    return not is_data(row.cells) and not any(map(_is_reading, row.cells[: readings[0] + 2]))


def names_and_units(
    parts: Parts,
    layout: TableLayout,
    cells: Sequence[Sequence[str]],
    stamps: Sequence[int],
    name: str,
    *,
    given: bool,
) -> tuple[Sequence[str], Sequence[str]]:
    """One of each for every column. If the header's line was `given`, it is the first."""
    width = len(cells)
    rows = [
        list(row.cells)
        for row in parts.headers
        if given or not all("=" in cell for cell in row.cells if cell)
    ]
    # Of several comments, only the last can be the header.
    rows = [row for row in rows if row is rows[-1] or given or not _MARKED.match(row[0])]
    rows = [row for row in rows if given or not _RULED.fullmatch("".join(row))]
    if not rows and layout.titles and not _RULED.fullmatch(last := layout.titles[-1].strip()):
        rows = _header_among_titles(last, layout.separator, width)
    # Above a single column, a setting is as wide as a header.
    if (
        rows
        and width == 1
        and not given
        and _SETTING.match(rows[-1][0])
        and not parse_heading(rows[-1][0]).unit
    ):
        rows = []
    if not rows:
        return _keys_in_rows(cells), [""] * width
    # A table of settings may stand above, with a header of its own.
    if (
        not given
        and len(rows[-1]) == width
        and is_time_heading(rows[-1][0])
        and len(rows[0]) != width
    ):
        rows = [row for row in rows if len(row) == width]
    place = next((place for place in range(1, len(rows)) if _are_units(rows[place])), None)
    names = max(
        reversed(rows),
        key=lambda row: len(
            {cell for cell in row[:width] if not is_value(cell) and not _is_reading(cell)}
        ),
    )
    names = rows[0] if given else rows[place - 1] if place else names
    matched = _matched(names, cells, stamps, name)
    if len(set(matched)) < width:
        lines = [
            list(row.cells) for row in (*split_rows(layout.titles, layout.separator), *parts.above)
        ]
        matched = _grouped(
            matched, next((above for above, line in pairwise(lines) if line == names), [])
        )
    return matched, _matched(rows[place], cells, stamps, name) if place else [""] * width


def _grouped(names: list[str], above: Sequence[str]) -> list[str]:
    """Names that repeat take the heading over them, which a spreadsheet writes only above the first of its columns."""
    groups: Iterable[str] = accumulate(
        padded(above, len(names))[: len(names)], lambda left, own: own or left
    )
    full = [
        f"{group} {name}".strip()
        if name and names.count(name) > 1 and not is_time_heading(name)
        else name
        for group, name in zip(groups, names, strict=True)
    ]
    return full if len(set(full)) > len(set(names)) else names


def is_key(column: Sequence[str]) -> bool:
    """Tell whether these cells all give the name of the next column, as `ax:` does."""
    return len(set(column)) == 1 and column[0].endswith((":", "="))


def _keys_in_rows(cells: Sequence[Sequence[str]]) -> list[str]:
    """The names that every row repeats before its values, as in `ax: 0.01 gx: 2.5`."""
    keys = [column[0] if is_key(column) else "" for column in cells]
    return ["", *(key.rstrip(":= ") for key in keys[:-1])]


def _header_among_titles(title: str, separator: str, width: int) -> list[list[str]]:
    """NumPy writes the header as a comment, and one that is not as wide as the table passes for a title."""
    line = title.lstrip("#% ")
    names = [cell for row in split_rows([line], separator) for cell in row.cells]
    if separator == WHITESPACE and len(spaced := re.split(r"\s{2,}|\t", line)) == width:
        names = spaced
    if not names or any(is_number(cell) or "=" in cell for cell in names):
        return []
    has_unit = any(parse_heading(cell).unit for cell in names)
    if len(names) == width:
        return [names] if width > 1 or has_unit else []
    timed = is_time_heading(names[0]) and not _MARKED.match(names[0])
    listed = separator != WHITESPACE and (
        has_unit or (len(names) == width - 1 and " " not in "".join(names))
    )
    return [names] if len(names) > 1 and (timed or listed) else []


def _matched(
    header: list[str], cells: Sequence[Sequence[str]], stamps: Sequence[int], name: str
) -> list[str]:
    width = len(cells)
    names = list(header)
    filled = max(place for place, column in enumerate(cells, 1) if any(column))
    while len(names) > width and (not names[-1] or _REMARK.fullmatch(names[-1])):
        names.pop()
    if len(names) == width + 1 and _MARKED.match(names[0]) and not is_time_heading(names[0]):
        del names[0]  # It says that the line is the header.
    elif len(names) < filled and len(stamps) > 1 and len(names) + len(stamps) - 1 == filled:
        # A date and a time of day stand under one heading.
        names[stamps[0] : stamps[0]] = [""] * (len(stamps) - 1)
    elif len(names) == filled - 1 and _has_row_names(cells, names, stamps):
        names.insert(0, "")
    if not filled <= len(names) <= width:
        last_cell = next(filter(None, cells[filled - 1]))
        raise InputError(
            f"The header of {name} has {len(names)} names ({', '.join(names)[:80]}), but its rows have {filled} "
            f"columns, the last with {last_cell[:40]!r}. Fix it, give the right line as `header_row`, or give "
            "`header_row=0` and name the signals with `channels`."
        )
    return list(padded(names, width))


def _has_row_names(
    cells: Sequence[Sequence[str]], names: Sequence[str], stamps: Sequence[int]
) -> bool:
    """R gives them no heading. Were the missing name another's, the time's would come to stand over a signal."""
    first = cells[0]
    second = [to_number(cell, ".") or 0 for cell in cells[1]]
    are_whole = bool(first) and all(map(str.isdigit, first))
    counting = are_whole and int(first[-1]) - int(first[0]) == len(first) - 1
    timed = not is_time_heading(names[0]) or 1 in stamps or second == sorted(set(second))
    return (counting or 0 in stamps) and timed


def _are_units(row: Sequence[str]) -> bool:
    filled = [bare for cell in row if (bare := cell.strip("()[] "))]
    return any(map(known_unit, filled)) or (
        bool(filled) and sum(map(is_unit, filled)) >= len(filled) / 2
    )
