"""Delimited text, as loggers and spreadsheets write it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from spanwatch_host.reading.delimited_layout import (
    WHITESPACE,
    TableLayout,
    is_number,
    layout_of,
    read_head,
    reads_two_ways,
    split_rows,
    to_number,
)
from spanwatch_host.recordings.columns import (
    SECONDS,
    Column,
    ColumnRole,
    find_roles,
    is_time_heading,
    parse_heading,
    place_of,
)
from spanwatch_host.recordings.contents import Contents, NoAccelerationError, check_width
from spanwatch_host.recordings.formats import lvm, wrapped
from spanwatch_host.recordings.formats.delimited import (
    Parser,
    RowFormat,
    is_data,
    is_value,
    pieces_of_text,
)
from spanwatch_host.recordings.formats.headers import names_and_units, parts_of
from spanwatch_host.recordings.formats.long_tables import label_places
from spanwatch_host.recordings.formats.stamps import (
    has_year_last,
    is_day_first,
    looks_like_stamp,
    zone_in,
)
from spanwatch_host.recordings.formats.titles import (
    check_same_rate,
    other_unit_in,
    rate_in,
    start_in,
    unit_in,
    zone_title,
)
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import known_unit

_TITLE_CHARACTERS = 1 << 14
_TAIL_BYTES = 1 << 12
_TERMINAL_STAMP = re.compile(
    r"^\[?((?:[-\d/.]{8,10}[ T])?\d\d:\d\d:\d\d[.:]\d+)(?:\]:?| ?-?>|:) ", re.MULTILINE
)
"""The time that a serial terminal puts before each line that it receives."""


def read(path: Path, options: ReadOptions) -> Contents:
    name = str(path)
    (head, encoding) = read_head(path)
    top = re.sub(r"\r\n?", "\n", head[:_TITLE_CHARACTERS])
    if options.wrapped or (options.wrapped is None and wrapped.declares_one_series(top)):
        return wrapped.read(path, options)
    if lvm.has_headers(top):
        return lvm.read(path, options)
    layout, prepare = _layout(head, top, encoding, path.name, options)
    parts = parts_of(layout, name)
    width = max(len(row.cells) for row in parts.body)
    check_width(width, name)
    grid = _by_column([row.cells for row in parts.body], width)
    cells = [[cell for cell in column if cell] for column in grid]
    stamps = _stamp_places(cells, layout.separator)
    names, units = (
        ([""] * width, [""] * width)
        if options.header_row == 0
        else names_and_units(parts, layout, cells, stamps, name, given=bool(options.header_row))
    )
    headed = [parse_heading(*pair) for pair in zip(names, units, strict=True)]
    timed = next((place for place, heading in enumerate(names) if is_time_heading(heading)), None)
    timed = stamps[-1] if stamps else timed
    if options.time_column:
        timed = place_of(options.time_column, headed, "time_column", name)
        if timed not in stamps and cells[timed] and looks_like_stamp(cells[timed][0]):
            stamps = [timed]

    # A table that is sorted by channel shows a second one only further down.
    sample = _by_column(
        [*(row.cells for row in parts.body), *_last_row(path, layout, width)], width
    )
    labels = label_places(names, sample, [] if timed is None else sample[timed], options, name)
    codes: dict[int, dict[str, int]] = {place: {} for place in labels if place not in stamps}
    numbers = [
        place
        for place in range(width)
        if place not in (*stamps, *codes)
        and _holds_numbers(cells[place], names[place], units[place])
    ]
    if not numbers:
        raise NoAccelerationError(f"{path} has no column of numbers.")
    columns = [headed[place] for place in numbers]
    roles = find_roles(columns, np.empty((0, len(columns))))

    # A recording is kept for each file of a folder, so it must not hold on to the layout's rows.
    first_line = parts.first_line
    rows = max(head.count("\n"), 1) * path.stat().st_size / len(head.encode(encoding))
    first_stamp = " ".join(cells[place][0] for place in stamps)
    day_first = options.day_first
    if day_first is None and has_year_last(first_stamp):
        # A slow table, as of temperatures, reaches the 13th of a month only far down.
        day_first = is_day_first(islice(pieces_of_text(path, encoding, first_line), 2), name)
    above = [*split_rows(layout.titles, layout.separator), *parts.above]
    marks = {
        place: options.decimal or _other_mark(cells[place], layout.decimal) for place in numbers
    }
    form = RowFormat(
        name=name,
        separator=layout.separator,
        decimal=layout.decimal,
        width=width,
        numbers=numbers,
        unimportant=frozenset(
            place
            for place, role in zip(numbers, roles, strict=True)
            if role in (ColumnRole.OTHER, ColumnRole.NOTE) and names[place]
        ),
        stamps=stamps,
        labels=codes,
        other_marks={place: mark for place, mark in marks.items() if mark},
        first_stamp=first_stamp,
        day_first=day_first,
        headers=frozenset(tuple(filter(None, row.cells)) for row in above),
    )

    titles = "\n".join([*layout.titles, *("\t".join(row.cells) for row in parts.above)])
    zone_s = zone_in(
        " ".join([*(names[place] for place in stamps), zone_title(titles)]), first_stamp, day_first
    )
    rate_hz = rate_in(titles, layout.decimal)
    decimal = layout.decimal

    def chunks() -> Iterator[Floats]:
        parser = Parser(form, first_line)
        for text in pieces_of_text(path, encoding, first_line):
            if rate_hz and timed is None:
                check_same_rate(text, rate_hz, decimal, name)
            if not len(values := parser.parse(prepare(text))):
                continue
            if zone_s:
                values[:, 0] -= zone_s
            yield values

    if other_unit := other_unit_in(titles):
        columns = [each if each.unit else replace(each, unit=other_unit) for each in columns]
    if options.wrapped is None and len(numbers) == width > 2 and not any(names):
        values = np.array(
            [[to_number(cell, layout.decimal) or 0 for cell in column] for column in grid]
        ).T[:-1]
        if len(values) > 1 and wrapped.looks_wrapped(values, titles, rows - first_line + 1):
            raise InputError(
                f"{path} looks like one series written {width} numbers to a line, not like {width} channels. "
                "Give `wrapped=True` or `wrapped=False`."
            )
    when = (
        [
            Column(
                headed[timed if timed is not None and timed in stamps else stamps[-1]].name
                or "time",
                "s",
            )
        ]
        if stamps
        else []
    )
    return Contents(
        columns=[
            *when,
            *columns,
            *(replace(headed[place], labels=known) for place, known in codes.items()),
        ],
        chunks=chunks,
        rate_hz=rate_hz,
        start=None if stamps else start_in(titles, options, name),
        unit=unit_in(titles),
        rows=rows,
        headings=names,
    )


def _layout(
    head: str, top: str, encoding: str, name: str, options: ReadOptions
) -> tuple[TableLayout, Callable[[str], str]]:
    """The layout, and what makes rows of the table of the file's lines."""
    titles: list[str] = []
    if options.header_row:
        *titles, rest = re.sub(r"\r\n?", "\n", head).split("\n", options.header_row - 1)
        if len(titles) < options.header_row - 1:
            raise InputError(
                f"`header_row` is {options.header_row}, but the head of {name} has fewer lines."
            )
        head = "\n" * len(titles) + rest
    prepare: Callable[[str], str] = str
    if len(_TERMINAL_STAMP.findall(top)) > top.count("\n") / 2:
        separator = layout_of(_TERMINAL_STAMP.sub("", top), name).separator
        prepare = partial(_TERMINAL_STAMP.sub, rf"\1{separator}")
    layout = layout_of(prepare(head), name, encoding)
    return replace(
        layout, titles=(*titles, *layout.titles), decimal=options.decimal or layout.decimal
    ), prepare


def _by_column(rows: Sequence[Sequence[str]], width: int) -> list[Sequence[str]]:
    return list(zip(*((*row, *[""] * (width - len(row))) for row in rows), strict=True))


def _last_row(path: Path, layout: TableLayout, width: int) -> list[Sequence[str]]:
    """The last that is surely whole, if there is one."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        lines = file.read().decode(layout.encoding, errors="replace").splitlines()[1:-1]
    rows = (row.cells for line in reversed(lines) for row in split_rows([line], layout.separator))
    return list(islice((row for row in rows if len(row) == width and is_data(row)), 1))


def _stamp_places(cells: Sequence[Sequence[str]], separator: str) -> list[int]:
    """The columns that spell the time: one, or a date and a time of day, and then perhaps AM or a zone."""
    found = [place for place, column in enumerate(cells) if column and looks_like_stamp(column[0])]
    # Of several, that which changes most often times the samples; the others may bound a query or date a batch.
    clocks = sorted(
        (place for place in found if ":" in cells[place][0]),
        key=lambda place: -len(set(cells[place])),
    )
    dates = [place for place in found if place not in clocks]
    if not clocks:
        return dates[:1]
    whole = [place for place in clocks if not re.match(r"\d+:", cells[place][0])]
    places = whole[:1] or [*dates[:1], clocks[0]]
    after = cells[places[-1] + 1 : places[-1] + 2]
    if (
        separator == WHITESPACE
        and after
        and after[0]
        and re.fullmatch(r"[AP]M|UTC|[-+]\d\d:\d\d", after[0][0])
    ):
        places.append(places[-1] + 1)
    return places


def _holds_numbers(cells: Sequence[str], name: str, unit: str) -> bool:
    """A column headed as a measurement counts even if it is text, so that it is refused and not passed over."""
    if not cells:
        return bool(name)
    unit = parse_heading(name, unit).unit or ""
    return (
        sum(map(is_value, cells[:50])) > len(cells[:50]) / 2
        or bool(known_unit(unit))
        or unit.lower() in SECONDS
    )


def _other_mark(cells: Sequence[str], decimal: str) -> str | None:
    """The decimal mark by which to read 1,033 in a table of decimal points, if the column's other cells settle it."""
    other = "," if decimal == "." else "."
    sure = [
        cell for cell in cells if other in cell and is_number(cell) and not reads_two_ways(cell)
    ]
    if any(decimal not in cell and cell.count(other) == 1 for cell in sure):
        return other
    whole = not any(decimal in cell for cell in cells) and any(
        re.fullmatch(r"[-+]?\d{2,3}", cell) for cell in cells
    )
    return decimal if sure or whole else None
