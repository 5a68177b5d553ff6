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

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from spanwatch_host import tables
from spanwatch_host.forecast.inspections import MAX_INSPECTIONS
from spanwatch_host.forecast.reading.columns import NBI_FORMAT, Columns, find_columns, lacking
from spanwatch_shared.errors import InputError

MAX_BYTES = 1 << 30
"""Of a text file, or of a workbook once unpacked. A year of the whole US inventory is under a third of it."""
_HEADER_ROWS = 30
_APOSTROPHE_CELL = r"(?:^|{0})('.*?'(?={0}|$)|[^{0}]*)"


@dataclass(frozen=True)
class Sheet:
    columns: Columns
    cells: pd.DataFrame
    """The used columns, labelled by their places."""
    decimal: str


def read_sheet(path: Path, mapping: Mapping[str, str]) -> Sheet:
    _check_size(path, path.stat().st_size)
    if _is_workbook(path):
        return _read_workbook(path, mapping)
    text, _ = tables.decode(path.read_bytes(), path.name)
    check_rows(path.name, max(text.count("\n"), text.count("\r")) - _HEADER_ROWS)
    layout = tables.layout_of(text, path.name)
    place, columns = _find_header([row.cells for row in layout.rows], mapping)
    _check_header(columns, path)
    if place + 1 == len(layout.rows):
        raise InputError(f"{path.name} has a header but no inspections.")
    above = islice(re.finditer(r"\r\n?|\n", text), layout.rows[place + 1].line - 2, None)
    body = text[next(above).end() :]
    del text
    if layout.separator == tables.WHITESPACE:
        rows = [row.cells for row in tables.split_rows(body.splitlines(), layout.separator)]
        return Sheet(columns, _frame(rows, columns, path, ragged=False), layout.decimal)
    return Sheet(columns, _split(body, layout.separator, columns, path), layout.decimal)


def has_inspection_header(path: Path) -> bool:
    if _is_workbook(path):
        return not lacking(_read_workbook(path, {}, rows=_HEADER_ROWS, check=False).columns)
    return not lacking(_find_header([row.cells for row in tables.read_layout(path).rows], {})[1])


def _split(body: str, separator: str, columns: Columns, path: Path) -> pd.DataFrame:
    # The inventory wraps text in apostrophes and escapes none, and its " means inches: no quote can be trusted.
    unquoted = columns.format == NBI_FORMAT and not body.startswith('"')
    if not unquoted and f'{separator} "' in body:
        return _frame([row.cells for row in tables.split_rows(body.splitlines(True), separator)], columns, path)
    uneven: list[str] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row.text)
        return "skip"

    used = [str(place) for place in columns.used]
    try:
        if not unquoted and body.count('"') % 2:  # Arrow would let an open quote swallow the rest of the file.
            deque(csv.reader(io.StringIO(body, newline=None), delimiter=separator, strict=True), maxlen=0)
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(
                column_names=[str(place) for place in range(len(columns.header))], use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=False if unquoted else '"',
                newlines_in_values=not unquoted,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(include_columns=used, column_types=dict.fromkeys(used, pa.string())),
        )
        rows = [_split_again(line, separator, len(columns.header), unquoted) for line in uneven]
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"{path.name} is not a table: {error}. Look for a quote that is never closed.") from error
    cells: pd.DataFrame = table.to_pandas().set_axis(columns.used, axis=1)
    rows = [row for row in rows if any(cell.strip() for cell in row) and not row[0].startswith("#")]
    return pd.concat([cells, _frame(rows, columns, path)], ignore_index=True) if rows else cells


def _split_again(line: str, separator: str, width: int, apostrophes: bool) -> Sequence[str]:
    if apostrophes and len(cells := re.findall(_APOSTROPHE_CELL.format(re.escape(separator)), line)) == width:
        return cells
    return next(csv.reader(io.StringIO(line, newline=None), delimiter=separator, strict=True), [])


def _frame(rows: Sequence[Sequence[str]], columns: Columns, path: Path, *, ragged: bool = True) -> pd.DataFrame:
    width = len(columns.header)
    for row in rows:
        if any(cell.strip() for cell in row[width:]) or (not ragged and len(row) < width):
            raise InputError(
                f"{path.name} has {width} columns, but the row that starts {', '.join(row[:3])!r} has {len(row)} "
                "cells. Put quotes round any cell that holds the separator."
            )
    used = columns.used
    return pd.DataFrame([[row[at] if at < len(row) else "" for at in used] for row in rows], columns=used, dtype=str)


def _is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path.name} is an old or protected Excel file. Save it as .xlsx or CSV.")
    return magic == b"PK\x03\x04"


def _read_workbook(path: Path, mapping: Mapping[str, str], *, rows: int | None = None, check: bool = True) -> Sheet:
    """Every sheet that has the columns of the likeliest one, so that a sheet per year loses no year."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        book = pd.read_excel(path, None, header=None, dtype=str, nrows=rows, na_filter=False, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise InputError(f"{path.name} is not an Excel workbook. If it is an archive, unpack it first.") from error
    book = {name: cells.fillna("#ERROR") for name, cells in book.items()}
    sheets = [(cells, *_find_header(cells.head(_HEADER_ROWS).to_numpy().tolist(), mapping)) for cells in book.values()]
    columns = max((found for _, _, found in sheets), key=_fitness)
    if check:
        _check_header(columns, path)
    parts = []
    for name, (cells, place, found) in zip(book, sheets, strict=True):
        if (found.places.keys(), found.years.keys()) == (columns.places.keys(), columns.years.keys()):
            moved = {found.places[field]: at for field, at in columns.places.items()}
            moved |= {found.years[year]: at for year, at in columns.years.items()}
            parts.append(cells.iloc[place + 1 :][list(moved)].rename(columns=moved))
        elif check and not lacking(found):
            raise InputError(f"{path.name}: the sheet {name!r} has other columns than the rest. Save it on its own.")
    cells = pd.concat(parts, ignore_index=True)
    head = [tables.Row(0, tuple(row)) for row in cells.head(tables.HEAD_ROWS).to_numpy()]
    return Sheet(columns, cells, tables.decimal_mark(head, ","))


def _find_header(rows: Sequence[Sequence[str]], mapping: Mapping[str, str]) -> tuple[int, Columns]:
    """The row that names the most fields."""
    candidates = [find_columns(row, mapping) for row in rows[:_HEADER_ROWS] or [[]]]
    return max(enumerate(candidates), key=lambda candidate: _fitness(candidate[1]))


def _fitness(columns: Columns) -> tuple[bool, int]:
    return not lacking(columns), len(columns.places)


def _check_header(columns: Columns, path: Path) -> None:
    headings = [heading.strip().casefold() for heading in columns.header]
    for place in columns.used:
        if headings.count(headings[place]) > 1:
            raise InputError(f"{path.name} has two columns called {columns.header[place]!r}. Rename one.")
    if missing := lacking(columns):
        names = [" ".join(heading.split()) for heading in columns.header if heading]
        raise InputError(
            f"{path.name} has no column known as {' or '.join(missing).replace('overall', 'a rating')}; "
            f"its columns are {', '.join(names[:20])}{', …' * (len(names) > 20)}. "
            f"Name it with {' '.join(f'--column {field}=HEADING' for field in missing)}."
        )


def check_rows(name: str, count: int) -> None:
    if count > MAX_INSPECTIONS:
        raise InputError(f"{name} holds over {MAX_INSPECTIONS:,} inspections, the limit for a file. Split it by year.")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path.name} holds {size >> 20:,} MiB; the limit is {MAX_BYTES >> 20:,}. Split it by year.")
