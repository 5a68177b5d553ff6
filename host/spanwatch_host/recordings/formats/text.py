"""Delimited text, as loggers and spreadsheets write it.

`read` looks at the head of the file: where the samples begin, what the columns are called and hold
(`text_columns`), and what the titles above them say. `text_rows` parses the samples when they are asked for.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from spanwatch_host.reading.delimited import pieces_of_text
from spanwatch_host.reading.delimited_layout import (
    TableLayout,
    layout_of,
    read_head,
    split_rows,
    to_number,
)
from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.formats import lvm, wrapped
from spanwatch_host.recordings.formats.headers import Parts, parts_of
from spanwatch_host.recordings.formats.stamps import has_year_last, is_day_first, zone_in
from spanwatch_host.recordings.formats.text_columns import TextColumns, find_text_columns
from spanwatch_host.recordings.formats.text_keys import find_keyed_rows
from spanwatch_host.recordings.formats.text_rows import Parser, RowFormat, is_data
from spanwatch_host.recordings.formats.titles import (
    check_same_rate,
    other_unit_in,
    rate_in,
    rate_unless_overruled,
    start_in,
    unit_in,
    zone_title,
)
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_TITLE_CHARACTERS = 1 << 14
_TAIL_BYTES = 1 << 12
_LINE_END = re.compile(r"\r\n?")
_TERMINAL_STAMP = re.compile(
    r"^\[?((?:[-\d/.]{8,10}[ T])?\d\d:\d\d:\d\d[.:]\d+)(?:\]:?| ?-?>|:) ", re.MULTILINE
)
"""The time that a serial terminal puts before each line that it receives."""


def read(path: Path, options: ReadOptions) -> Contents:
    """Read a text file: a table, or else one of the formats that share its suffixes."""
    head, encoding = read_head(path)
    top = _top_of(head)
    if options.wrapped or (options.wrapped is None and wrapped.declares_one_series(top)):
        return wrapped.read(path, options)
    if lvm.has_headers(top):
        return lvm.read(path, options)
    return _read_table(path, head, encoding, options)


def _read_table(path: Path, head: str, encoding: str, options: ReadOptions) -> Contents:
    name = str(path)
    keyed = find_keyed_rows(_top_of(head))
    as_table = _terminal_stamps_as_cells(keyed.without_keys(head) if keyed else head, path.name)
    if keyed:
        as_table = partial(_in_turn, keyed.without_keys, as_table)
    layout = _find_layout(head, as_table, encoding, path.name, options)
    parts = parts_of(layout, name)
    last_row = _last_row(path, layout, parts.width)
    keys = keyed.headings() if keyed else ()
    table = find_text_columns(parts, layout, last_row, options, name, keys)
    day_first = _is_day_first(path, encoding, parts.first_line, table.first_stamp, options)

    titles = "\n".join([*layout.titles, *("\t".join(row.cells) for row in parts.above)])
    zone_text = " ".join([*(table.names[place] for place in table.stamps), zone_title(titles)])
    zone_s = zone_in(zone_text, table.first_stamp, day_first)
    has_times = table.time is not None
    rate_hz = rate_unless_overruled(titles, layout.decimal, options, has_times=has_times)
    lines = max(head.count("\n"), 1) * path.stat().st_size / len(head.encode(encoding))
    if options.wrapped is None:
        _refuse_wrapped_series(table, layout.decimal, titles, lines - parts.first_line + 1, name)

    body = _Body(
        path=path,
        encoding=encoding,
        first_line=parts.first_line,
        as_table=as_table,
        form=_row_format(table, layout, parts, day_first, options, name),
        zone_s=zone_s,
        counted_rate_hz=None if has_times else rate_in(titles, layout.decimal),
    )
    return Contents(
        columns=_parsed_columns(table, other_unit_in(titles)),
        chunks=body.chunks,
        rate_hz=rate_hz,
        start=None if table.stamps else start_in(titles, options, name),
        unit=unit_in(titles),
        rows=lines,
        headings=table.names,
        left_out=table.left_out(),
    )


@dataclass(frozen=True, kw_only=True)
class _Body:
    """What it takes to read the samples. One is kept for each file of a folder, so it holds none of the rows."""

    path: Path
    encoding: str
    first_line: int
    as_table: Callable[[str], str]
    form: RowFormat
    zone_s: float | None
    """How far the times are ahead of UTC."""
    counted_rate_hz: float | None
    """The title's rate, if nothing else times the samples. A title further down must not state another."""

    def chunks(self) -> Iterator[Floats]:
        parser = Parser(self.form, self.first_line)
        for text in pieces_of_text(self.path, self.encoding, self.first_line):
            if self.counted_rate_hz:
                check_same_rate(text, self.counted_rate_hz, self.form.decimal, self.form.name)
            values = parser.parse(self.as_table(text))
            if not len(values):
                continue
            if self.zone_s:
                values[:, 0] -= self.zone_s
            yield values


def _in_turn(first: Callable[[str], str], second: Callable[[str], str], text: str) -> str:
    return second(first(text))


def _top_of(head: str) -> str:
    return _LINE_END.sub("\n", head[:_TITLE_CHARACTERS])


def _terminal_stamps_as_cells(head: str, name: str) -> Callable[[str], str]:
    """Return a function that makes a cell of the time before each line. Without such times, it changes nothing."""
    top = _top_of(head)
    if len(_TERMINAL_STAMP.findall(top)) <= top.count("\n") / 2:
        return str
    separator = layout_of(_TERMINAL_STAMP.sub("", top), name).separator
    return partial(_TERMINAL_STAMP.sub, rf"\1{separator}")


def _find_layout(
    head: str, as_table: Callable[[str], str], encoding: str, name: str, options: ReadOptions
) -> TableLayout:
    """Find the layout, with the header's line and the decimal mark as the user gives them."""
    titles: list[str] = []
    if options.header_row:
        lines_above = options.header_row - 1
        *titles, rest = _LINE_END.sub("\n", head).split("\n", lines_above)
        if len(titles) < lines_above:
            raise InputError(
                f"`header_row` is {options.header_row}, but the head of {name} has fewer lines."
            )
        head = "\n" * lines_above + rest  # The rows keep their line numbers.
    layout = layout_of(as_table(head), name, encoding)
    return replace(
        layout, titles=(*titles, *layout.titles), decimal=options.decimal or layout.decimal
    )


def _last_row(path: Path, layout: TableLayout, width: int) -> Sequence[str] | None:
    """Return the cells of the file's last row of samples that is surely whole."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        tail = file.read().decode(layout.encoding, errors="replace")
    for line in reversed(tail.splitlines()[1:-1]):
        for row in split_rows([line], layout.separator):
            if len(row.cells) == width and is_data(row.cells):
                return row.cells
    return None


def _is_day_first(
    path: Path, encoding: str, first_line: int, first_stamp: str, options: ReadOptions
) -> bool | None:
    """Tell how to read a date such as 01/02/2024, or return None if the dates are not spelled so."""
    if options.day_first is not None or not has_year_last(first_stamp):
        return options.day_first
    # A slow table, as of temperatures, reaches the 13th of a month only far down.
    return is_day_first(islice(pieces_of_text(path, encoding, first_line), 2), str(path))


def _refuse_wrapped_series(
    table: TextColumns, decimal: str, titles: str, lines: float, name: str
) -> None:
    """Ask the user about a table of bare numbers that may be one series, written several to a line."""
    width = table.width
    if width <= 2 or len(table.numbers) < width or any(table.names):
        return
    by_column = [[to_number(cell, decimal) or 0 for cell in column] for column in table.cells]
    values = np.array(by_column).T[:-1]  # The last line may be short.
    if len(values) > 1 and wrapped.looks_wrapped(values, titles, lines):
        raise InputError(
            f"{name} looks like one series written {width} numbers to a line, not like {width} channels. "
            "Give `wrapped=True` or `wrapped=False`."
        )


def _row_format(
    table: TextColumns,
    layout: TableLayout,
    parts: Parts,
    day_first: bool | None,
    options: ReadOptions,
    name: str,
) -> RowFormat:
    above = [*split_rows(layout.titles, layout.separator), *parts.above]
    return RowFormat(
        name=name,
        separator=layout.separator,
        decimal=layout.decimal,
        width=table.width,
        numbers=table.numbers,
        unimportant=table.unimportant(options.channels),
        stamps=table.stamps,
        labels=table.labels,
        other_marks=table.other_marks(layout.decimal, options.decimal),
        first_stamp=table.first_stamp,
        day_first=day_first,
        headers=frozenset(tuple(filter(None, row.cells)) for row in above),
    )


def _parsed_columns(table: TextColumns, unit_in_title: str | None) -> list[Column]:
    """List the columns in the order that the parser gives them: the timestamps, the numbers, the labels."""
    columns = []
    if table.stamps:
        place = table.stamps[-1]
        if table.time is not None and table.time in table.stamps:
            place = table.time
        columns.append(Column(table.columns[place].name or "time", "s"))
    for place in table.numbers:
        column = table.columns[place]
        if unit_in_title and not column.unit:
            column = replace(column, unit=unit_in_title)
        columns.append(column)
    for place, codes in table.labels.items():
        columns.append(replace(table.columns[place], labels=codes))
    return columns
