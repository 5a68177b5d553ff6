"""The cells of an inspection file, as text, under the row that is its header."""

import csv
import io
import re
import zipfile
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from spanwatch_host.forecast.inventory.inspections import MAX_INSPECTIONS
from spanwatch_host.forecast.inventory.reading import snbi
from spanwatch_host.forecast.inventory.reading.columns import (
    NBI_FORMAT,
    FieldColumns,
    find_columns,
    lacking,
)
from spanwatch_host.reading import delimited_layout
from spanwatch_shared.errors import InputError

MAX_BYTES = 1 << 30
"""Of a text file, or of a workbook once unpacked. A year of the whole US inventory is under a third of it."""
_HEADER_ROWS = 30
_SUBMITTAL = re.compile(r'\s*(\[\s*)?{\s*"')
_APOSTROPHE_CELL = r"(?:^|{0})('.*?'(?={0}|$)|[^{0}]*)"


@dataclass(frozen=True)
class Sheet:
    columns: FieldColumns
    cells: pd.DataFrame
    """The used columns, labelled by their places. The index is each row's number in the file."""
    decimal: str


def read_sheet(path: Path, mapping: Mapping[str, str]) -> Sheet:
    _check_size(path, path.stat().st_size)
    if _is_workbook(path):
        return _read_workbook(path, mapping)
    text, _ = delimited_layout.decode(path.read_bytes(), path.name)
    if _SUBMITTAL.match(text):
        header, cells = snbi.flatten(text, path.name)
        columns = find_columns(header, mapping)
        _check_header(columns, path)
        cells = cells.reindex(columns=[header[place] for place in columns.used], fill_value="")
        return Sheet(columns, cells.set_axis(columns.used, axis=1).set_axis(cells.index + 1), ".")
    check_rows(path.name, max(text.count("\n"), text.count("\r")) - _HEADER_ROWS)
    layout = delimited_layout.layout_of(text, path.name)
    place, columns = _find_header([row.cells for row in layout.rows], mapping)
    _check_header(columns, path)
    if place + 1 == len(layout.rows):
        raise InputError(f"{path.name} has a header but no inspections.")
    first = layout.rows[place + 1].line
    above = islice(re.finditer(r"\r\n?|\n", text), first - 2, None)
    body = text[next(above).end() :]
    del text
    if layout.separator == delimited_layout.WHITESPACE:
        cells = _frame(
            list(delimited_layout.split_rows(body.splitlines(), layout.separator)),
            columns,
            path,
            ragged=False,
        )
    else:
        cells = _split(body, layout.separator, columns, path)
    # A spreadsheet shows a heading that spans lines as one row.
    first -= sum(cell.count("\n") for row in layout.rows[: place + 1] for cell in row.cells)
    return Sheet(columns, cells.set_axis(cells.index + first - 1), layout.decimal)


def sheet_of(table: pd.DataFrame, name: str, mapping: Mapping[str, str]) -> Sheet:
    """A pandas table, read as its CSV file would be. Its rows count from 0."""
    table = table.reset_index(
        drop=not any(table.index.names) or not set(table.index.names).isdisjoint(table)
    )
    columns = find_columns([str(heading) for heading in table], mapping)
    _check_header(columns, Path(name))
    cells = table.iloc[:, columns.used].convert_dtypes().astype("str").fillna("")
    return Sheet(columns, cells.set_axis(columns.used, axis=1), ".")


def read_header(path: Path, mapping: Mapping[str, str]) -> FieldColumns:
    """Whatever it lacks. Of a table, only the head is read."""
    if _is_workbook(path):
        return _read_workbook(path, mapping, rows=_HEADER_ROWS, check=False).columns
    head, _ = delimited_layout.read_head(path)
    if _SUBMITTAL.match(head):
        items = dict.fromkeys(re.findall(r'"(B[A-Z]{1,2}\d\d)"\s*:', head))
        return find_columns(list(items), mapping)
    return _find_header([row.cells for row in delimited_layout.read_layout(path).rows], mapping)[1]


def _split(body: str, separator: str, columns: FieldColumns, path: Path) -> pd.DataFrame:
    # The inventory wraps text in apostrophes and escapes none, and its " means inches: no quote can be trusted.
    unquoted = columns.format == NBI_FORMAT and not body.startswith('"')
    if not unquoted and f'{separator} "' in body:
        return _frame(
            list(delimited_layout.split_rows(body.splitlines(True), separator)), columns, path
        )
    uneven: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number] = row.text
        return "skip"

    used = [str(place) for place in columns.used]
    try:
        if (
            not unquoted and body.count('"') % 2
        ):  # Arrow would let an open quote swallow the rest of the file.
            deque(
                csv.reader(io.StringIO(body, newline=None), delimiter=separator, strict=True),
                maxlen=0,
            )
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(
                column_names=[str(place) for place in range(len(columns.header))], use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=False if unquoted else '"',
                newlines_in_values=not unquoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=used, column_types=dict.fromkeys(used, pa.string())
            ),
        )
        width = len(columns.header)
        rows = [
            delimited_layout.Row(at, tuple(_split_again(line, separator, width, unquoted)))
            for at, line in uneven.items()
        ]
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(
            f"{path.name} is not a table: {error}. Look for a quote that is never closed."
        ) from error
    cells: pd.DataFrame = table.to_pandas().set_axis(columns.used, axis=1)
    cells.index = pd.RangeIndex(1, len(cells) + len(uneven) + 1).difference(list(uneven))
    rows = [
        row
        for row in rows
        if any(cell.strip() for cell in row.cells) and not row.cells[0].startswith("#")
    ]
    return pd.concat([cells, _frame(rows, columns, path)]).sort_index() if rows else cells


def _split_again(line: str, separator: str, width: int, apostrophes: bool) -> Sequence[str]:
    if (
        apostrophes
        and len(cells := re.findall(_APOSTROPHE_CELL.format(re.escape(separator)), line)) == width
    ):
        return cells
    return next(csv.reader(io.StringIO(line, newline=None), delimiter=separator, strict=True), [])


def _frame(
    numbered: Sequence[delimited_layout.Row],
    columns: FieldColumns,
    path: Path,
    *,
    ragged: bool = True,
) -> pd.DataFrame:
    width = len(columns.header)
    rows = [row.cells for row in numbered]
    for row in rows:
        if any(cell.strip() for cell in row[width:]) or (not ragged and len(row) < width):
            raise InputError(
                f"{path.name} has {width} columns, but the row that starts {', '.join(row[:3])!r} has {len(row)} "
                "cells. Put quotes round any cell that holds the separator."
            )
    used = columns.used
    cells = [[row[at] if at < len(row) else "" for at in used] for row in rows]
    return pd.DataFrame(cells, np.array([row.line for row in numbered], int), used, dtype=str)


def _is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path.name} is an old or protected Excel file. Save it as .xlsx or CSV.")
    return magic == b"PK\x03\x04"


def _read_workbook(
    path: Path, mapping: Mapping[str, str], *, rows: int | None = None, check: bool = True
) -> Sheet:
    """Every sheet that has the columns of the likeliest one, so that a sheet per year loses no year."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        book = pd.read_excel(
            path, None, header=None, dtype=str, nrows=rows, na_filter=False, engine="openpyxl"
        )
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise InputError(
            f"{path.name} is not an Excel workbook. If it is an archive, unpack it first."
        ) from error
    book = {name: cells.fillna("#ERROR") for name, cells in book.items()}
    sheets = [
        (cells, *_find_header(cells.head(_HEADER_ROWS).to_numpy().tolist(), mapping))
        for cells in book.values()
    ]
    columns = max((found for _, _, found in sheets), key=_fitness)
    if check:
        _check_header(columns, path)
    parts = []
    for name, (cells, place, found) in zip(book, sheets, strict=True):
        if (found.places.keys(), found.years.keys()) == (
            columns.places.keys(),
            columns.years.keys(),
        ):
            moved = {found.places[field]: at for field, at in columns.places.items()}
            moved |= {found.years[year]: at for year, at in columns.years.items()}
            parts.append(cells.iloc[place + 1 :][list(moved)].rename(columns=moved))
        elif check and not lacking(found):
            raise InputError(
                f"{path.name}: the sheet {name!r} has other columns than the rest. Save it on its own."
            )
    cells = pd.concat(parts).rename(index=lambda row: row + 1)
    head = [
        delimited_layout.Row(0, tuple(row))
        for row in cells.head(delimited_layout.HEAD_ROWS).to_numpy()
    ]
    return Sheet(columns, cells, delimited_layout.decimal_mark(head, ","))


def _find_header(
    rows: Sequence[Sequence[str]], mapping: Mapping[str, str]
) -> tuple[int, FieldColumns]:
    """The row that names the most fields."""
    candidates = [find_columns(row, mapping) for row in rows[:_HEADER_ROWS] or [[]]]
    return max(enumerate(candidates), key=lambda candidate: _fitness(candidate[1]))


def _fitness(columns: FieldColumns) -> tuple[bool, int]:
    return not lacking(columns), len(columns.places)


def _check_header(columns: FieldColumns, path: Path) -> None:
    headings = [heading.strip().casefold() for heading in columns.header]
    for place in columns.used:
        if headings.count(headings[place]) > 1:
            raise InputError(
                f"{path.name} has two columns called {columns.header[place]!r}. Rename one."
            )
    if missing := lacking(columns):
        names = [" ".join(heading.split()) for heading in columns.header if heading]
        raise InputError(
            f"{path.name} has no column known as {' or '.join(missing).replace('overall', 'a rating')}; "
            f"its columns are {', '.join(names[:20])}{', …' * (len(names) > 20)}. "
            f"Name it with {' '.join(f'`columns` {field}=HEADING' for field in missing)}"
            f"{', or give the year of all the inspections in place of its heading' * ('year' in missing)}."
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
