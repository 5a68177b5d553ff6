"""The cells of an inspection file, as text, under the row that is its header."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inventory.inspections import MAX_INSPECTIONS
from spanwatch_host.forecast.inventory.reading import snbi
from spanwatch_host.forecast.inventory.reading.columns import (
    NBI_FORMAT,
    FieldColumns,
    find_columns,
    lacking,
)
from spanwatch_host.reading import delimited_layout
from spanwatch_host.reading.delimited import read_text_columns
from spanwatch_host.reading.delimited_layout import WHITESPACE, Row, padded
from spanwatch_host.reading.workbooks import is_workbook, open_workbook, unpacked_size
from spanwatch_shared.errors import InputError

MAX_BYTES = 1 << 30
"""Of a text file, or of a workbook once unpacked. A year of the whole US inventory is under a third of it."""
_HEADER_ROWS = 30
_SUBMITTAL = re.compile(r'\s*(\[\s*)?{\s*"')
_LINE_END = re.compile(r"\r\n?|\n")
_LISTED_HEADINGS = 20


@dataclass(frozen=True)
class Sheet:
    columns: FieldColumns
    cells: pd.DataFrame
    """The used columns, labelled by their places. The index is each row's number in the file."""
    decimal: str
    passed_over: tuple[str, ...] = ()
    """What else was not read: columns without a heading, and other sheets or their columns."""


@dataclass(frozen=True)
class _Worksheet:
    """One sheet of a workbook."""

    name: str
    columns: FieldColumns
    body: pd.DataFrame
    """All the cells under the header. The index is each row's number in the sheet."""


def read_sheet(path: Path, mapping: Mapping[str, str]) -> Sheet:
    """Open one inspection file: a workbook, an SNBI submittal in JSON, or delimited text."""
    _check_size(path, path.stat().st_size)
    if is_workbook(path):
        return _read_workbook(path, mapping)
    text, _ = delimited_layout.decode(path.read_bytes(), path.name)
    if _SUBMITTAL.match(text):
        return _read_submittal(text, path.name, mapping)

    line_count = max(text.count("\n"), text.count("\r"))
    check_rows(path.name, line_count - _HEADER_ROWS)
    layout = delimited_layout.layout_of(text, path.name)
    header_place, columns = _find_header([row.cells for row in layout.rows], mapping)
    _check_header(columns, path.name)
    if header_place + 1 == len(layout.rows):
        raise InputError(f"{path.name} has a header but no inspections.")
    first_line = layout.rows[header_place + 1].line
    text = _from_line(text, first_line)  # A large file is not held twice.
    cells = _read_body(text, layout.separator, columns, path.name)

    # A spreadsheet shows a heading that spans lines as one row.
    above = layout.rows[: header_place + 1]
    breaks_in_cells = sum(cell.count("\n") for row in above for cell in row.cells)
    rows_above = first_line - 1 - breaks_in_cells
    unheaded = _unheaded(columns, [row.cells for row in layout.rows[header_place + 1 :]])
    return Sheet(columns, cells.set_axis(cells.index + rows_above), layout.decimal, unheaded)


def _unheaded(columns: FieldColumns, rows: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Name the columns that have no heading, but a value in one of these rows."""
    return tuple(
        f"column {place + 1} (no heading)"
        for place, heading in enumerate(columns.header)
        if not heading.strip() and any(place < len(row) and row[place].strip() for row in rows)
    )


def sheet_of(table: pd.DataFrame, name: str, mapping: Mapping[str, str]) -> Sheet:
    """A pandas table, read as its CSV file would be. Its rows count from 0."""
    table = table.reset_index(
        drop=not any(table.index.names) or not set(table.index.names).isdisjoint(table)
    )
    columns = find_columns([str(heading) for heading in table], mapping)
    _check_header(columns, name)
    cells = table.iloc[:, columns.used].convert_dtypes().astype("str").fillna("")
    return Sheet(columns, cells.set_axis(columns.used, axis=1), ".")


def read_header(path: Path, mapping: Mapping[str, str]) -> FieldColumns:
    """Find a file's columns from its head alone, whatever fields it lacks."""
    if is_workbook(path):
        return _likeliest_columns(_read_worksheets(path, mapping, most_rows=_HEADER_ROWS))
    head, _ = delimited_layout.read_head(path)
    if _SUBMITTAL.match(head):
        items = dict.fromkeys(re.findall(r'"(B[A-Z]{1,2}\d\d)"\s*:', head))
        return find_columns(list(items), mapping)
    return _find_header([row.cells for row in delimited_layout.read_layout(path).rows], mapping)[1]


def _read_submittal(text: str, name: str, mapping: Mapping[str, str]) -> Sheet:
    header, cells = snbi.flatten(text, name)
    columns = find_columns(header, mapping)
    _check_header(columns, name)
    cells = cells.reindex(columns=[header[place] for place in columns.used], fill_value="")
    return Sheet(columns, cells.set_axis(columns.used, axis=1).set_axis(cells.index + 1), ".")


def _from_line(text: str, line: int) -> str:
    """Return the text from that line on, which is not the first."""
    end_of_previous = next(islice(_LINE_END.finditer(text), line - 2, None))
    return text[end_of_previous.end() :]


def _read_body(body: str, separator: str, columns: FieldColumns, name: str) -> pd.DataFrame:
    """Read the used columns of the rows under the header, which are numbered from 1."""
    width = len(columns.header)
    used = columns.used
    # The inventory wraps text in apostrophes and escapes none, and its " means inches: no quote can be trusted.
    apostrophes = columns.format == NBI_FORMAT and not body.startswith('"')
    found = read_text_columns(
        body, used, separator=separator, width=width, name=name, apostrophes=apostrophes
    )
    cells: pd.DataFrame = found.regular.to_pandas().set_axis(used, axis=1)
    set_aside = [*found.skipped, *(row.line for row in found.irregular)]
    if len(cells):
        cells.index = pd.RangeIndex(1, len(cells) + len(set_aside) + 1).difference(set_aside)

    rows = found.irregular
    if not rows:
        return cells
    for row in rows:
        _check_width(row, width, separator, name)
    whole_rows = (padded(row.cells, width) for row in rows)
    repaired = pd.DataFrame(
        [[row[place] for place in used] for row in whole_rows],
        index=np.array([row.line for row in rows], int),
        columns=used,
        dtype=str,
    )
    return pd.concat([cells, repaired]).sort_index()


def _check_width(row: Row, width: int, separator: str, name: str) -> None:
    is_too_long = any(cell.strip() for cell in row.cells[width:])
    # Between blanks, nothing shows which of the cells is missing.
    is_too_short = separator == WHITESPACE and len(row.cells) < width
    if is_too_long or is_too_short:
        raise InputError(
            f"{name} has {width} columns, but the row that starts {', '.join(row.cells[:3])!r} has "
            f"{len(row.cells)} cells. Put quotes round any cell that holds the separator."
        )


def _read_workbook(path: Path, mapping: Mapping[str, str]) -> Sheet:
    """Join every sheet that has the columns of the likeliest one, so that a sheet per year loses no year."""
    worksheets = _read_worksheets(path, mapping)
    columns = _likeliest_columns(worksheets)
    _check_header(columns, path.name)
    parts = []
    others: list[str] = []
    for sheet in worksheets:
        own = sheet.columns
        if own.places.keys() == columns.places.keys() and own.years.keys() == columns.years.keys():
            moved = {own.places[field]: place for field, place in columns.places.items()}
            moved |= {own.years[year]: place for year, place in columns.years.items()}
            parts.append(sheet.body[list(moved)].rename(columns=moved))
            others += [name for name in own.passed_over if name not in columns.passed_over]
            first_rows = sheet.body.head(delimited_layout.HEAD_ROWS).fillna("")
            others += _unheaded(own, first_rows.to_numpy().tolist())
        elif not lacking(own):
            raise InputError(
                f"{path.name}: the sheet {sheet.name!r} has other columns than the rest. Save it on its own."
            )
        elif len(sheet.body):
            others.append(f"the sheet {sheet.name!r}")
    cells = pd.concat(parts)
    head = [Row(0, tuple(row)) for row in cells.head(delimited_layout.HEAD_ROWS).to_numpy()]
    return Sheet(
        columns, cells, delimited_layout.decimal_mark(head, ","), tuple(dict.fromkeys(others))
    )


def _read_worksheets(
    path: Path, mapping: Mapping[str, str], most_rows: int | None = None
) -> list[_Worksheet]:
    _check_size(path, unpacked_size(path))
    with open_workbook(path) as book:
        rows_by_sheet = {name: book.text_rows(name, most_rows) for name in book.sheet_names}
    worksheets = []
    for name, rows in rows_by_sheet.items():
        header_place, columns = _find_header(rows, mapping)
        cells = pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1), dtype=str)
        worksheets.append(_Worksheet(name, columns, cells.iloc[header_place + 1 :]))
    return worksheets


def _likeliest_columns(worksheets: Sequence[_Worksheet]) -> FieldColumns:
    return max((sheet.columns for sheet in worksheets), key=_fitness)


def _find_header(
    rows: Sequence[Sequence[str]], mapping: Mapping[str, str]
) -> tuple[int, FieldColumns]:
    """Find the row that names the most fields: its place among `rows`, and its columns."""
    candidates = [find_columns(row, mapping) for row in rows[:_HEADER_ROWS] or [[]]]
    return max(enumerate(candidates), key=lambda candidate: _fitness(candidate[1]))


def _fitness(columns: FieldColumns) -> tuple[bool, int]:
    return not lacking(columns), len(columns.places)


def _check_header(columns: FieldColumns, name: str) -> None:
    headings = [heading.strip().casefold() for heading in columns.header]
    for place in columns.used:
        if headings.count(headings[place]) > 1:
            raise InputError(
                f"{name} has two columns called {columns.header[place]!r}. Rename one."
            )
    missing = lacking(columns)
    if not missing:
        return
    wanted = " or ".join(missing).replace("overall", "a rating")
    listed = [" ".join(heading.split()) for heading in columns.header if heading]
    if len(listed) > _LISTED_HEADINGS:
        listed = [*listed[:_LISTED_HEADINGS], "…"]
    advice = " ".join(f"`columns` {field}=HEADING" for field in missing)
    if "year" in missing:
        advice += ", or give the year of all the inspections in place of its heading"
    raise InputError(
        f"{name} has no column known as {wanted}; its columns are {', '.join(listed)}. Name it with {advice}."
    )


def check_rows(name: str, count: int) -> None:
    if count > MAX_INSPECTIONS:
        raise InputError(
            f"{name} holds over {MAX_INSPECTIONS:,} inspections, the limit for a file. Split it by year."
        )


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path.name} holds {size >> 20:,} MiB; the limit is {MAX_BYTES >> 20:,}. Split it by year."
        )
