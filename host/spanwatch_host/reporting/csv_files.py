"""Writes every CSV file and download. A spreadsheet takes none of their text for a formula.

Tables are written a column at a time, because spelling numbers is most of the cost, and a column takes one call.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.atomic import atomic_path

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

FILE_LINE_END = "\n"
DOWNLOAD_LINE_END = "\r\n"

_NUMBERS = {int, float, type(None)}
_NEEDS_QUOTES = frozenset(',"\r\n')
_BATCH_ROWS = 1000
_ARROW_BATCH_ROWS = 16_384
_RECORD_DIGITS = 7


class Spelled(list[str]):
    """A column whose cells are written as they are. Users' text must not go into one."""


def as_text(cell: str) -> str:
    """Put an apostrophe in front of a cell that a spreadsheet would otherwise run as a formula."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if is_formula else cell


def significant(values: Floats, digits: int) -> Spelled:
    """Spell a column of numbers to so many significant digits, with a blank for NaN."""
    pattern = f"%.{digits}g," * len(values)
    text = pattern % tuple(values.tolist())
    return Spelled(text.replace("nan", "").split(",")[:-1])


def utc_seconds(times: Floats) -> Spelled:
    """Spell a column of Unix times as `2027-01-15T08:00:00Z`, with a blank for NaN."""
    texts = np.datetime_as_string(times.round().astype("M8[s]"), timezone="UTC").tolist()
    return Spelled("" if text == "NaT" else text for text in texts)


def utc_milliseconds(times: Floats) -> Spelled:
    """Spell a column of Unix times as `2027-01-15T08:00:00.250+00:00`, with a blank for NaN."""
    texts = np.datetime_as_string((times * 1e6).round().astype("M8[us]"), "ms").tolist()
    return Spelled("" if text == "NaT" else f"{text}+00:00" for text in texts)


def columns_csv(columns: Iterable[Sequence[Any]], line_end: str = DOWNLOAD_LINE_END) -> str:
    """Give the lines of columns of one length. None is a blank, and a list's items are joined by semicolons."""
    rows = zip(*map(_spell_column, columns), strict=True)
    return line_end.join([*map(",".join, rows), ""])


def rows_csv(rows: Iterable[Iterable[object]], line_end: str = DOWNLOAD_LINE_END) -> str:
    """Give the lines of rows of one length, spelled as in `columns_csv`."""
    return columns_csv(zip(*rows, strict=True), line_end)


def arrow_csv(table: "pa.Table", *, with_header: bool) -> bytes:
    """Give the lines of an Arrow table of numbers and times, such as a block of samples."""
    titled = table.rename_columns([as_text(name) for name in table.column_names])
    return _arrow_lines(titled, include_header=with_header)


def columns_of(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Turn records into a column for each name that any of them has."""
    names = dict.fromkeys(chain.from_iterable(records))
    return {name: [record.get(name) for record in records] for name in names}


def write_columns(
    path: Path, header: Iterable[object], batches: Iterable[Iterable[Sequence[Any]]]
) -> None:
    """Write a file, whole or not at all. Each batch holds the columns of some rows."""
    with atomic_path(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        file.write(rows_csv([header], FILE_LINE_END))
        for columns in batches:
            file.write(columns_csv(columns, FILE_LINE_END))


def write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Write a file, whole or not at all. The first row is its header."""
    remaining = iter(rows)
    header = next(remaining)

    def batches() -> Iterator[Iterable[Sequence[object]]]:
        while batch := list(islice(remaining, _BATCH_ROWS)):
            yield zip(*batch, strict=True)

    write_columns(path, header, batches())


def write_records(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write a row for each record of figures, which are rounded to seven digits."""

    def spell(value: object) -> str:
        return f"{value:.{_RECORD_DIGITS}g}" if isinstance(value, float) else _spell_cell(value)

    columns = columns_of(records)
    write_columns(path, columns, [[Spelled(map(spell, cells)) for cells in columns.values()]])


def write_frames(path: Path, frames: "Iterable[pd.DataFrame]") -> int:
    """Write data frames with the same columns one after another, whole or not at all. Return the number of rows."""
    rows = 0
    with atomic_path(path) as draft, draft.open("wb") as file:
        for frame in frames:
            if not file.tell():
                file.write(rows_csv([frame.columns], FILE_LINE_END).encode())
            file.write(_frame_lines(frame))
            rows += len(frame)
    return rows


def _spell_column(column: Sequence[Any]) -> Sequence[str]:
    if isinstance(column, Spelled) or not column:
        return column
    kinds = set(map(type, column))
    if kinds <= _NUMBERS:
        return _numbers_json(column)[1:-1].split(",")
    if kinds == {list} and set(map(type, chain.from_iterable(column))) <= _NUMBERS:
        return _spell_distinct(_numbers_json(column)[2:-2].replace(",", ";").split("];["))
    if kinds == {bool} or all(issubclass(kind, str) for kind in kinds):
        return _spell_distinct(column)
    return [_spell_cell(cell) for cell in column]


def _numbers_json(column: Sequence[Any]) -> str:
    return msgspec.json.encode(column).decode().replace("null", "")


def _spell_distinct(column: Sequence[object]) -> list[str]:
    """Spell each distinct cell once, since states, names and reasons repeat."""
    spellings = {cell: _spell_cell(cell) for cell in set(column)}
    return list(map(spellings.__getitem__, column))


def _spell_cell(cell: object) -> str:
    if cell is None:
        return ""
    if isinstance(cell, list):
        cell = ";".join(map(str, cell))
    text = as_text(cell) if isinstance(cell, str) else str(cell)
    if _NEEDS_QUOTES.isdisjoint(text):
        return text
    return '"' + text.replace('"', '""') + '"'


def _frame_lines(frame: "pd.DataFrame") -> bytes:
    """Spell each distinct value of a column once, since ratings and names repeat."""
    import pandas as pd
    import pyarrow as pa

    columns = {}
    quoting = "none"
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            distinct = pa.array(column).dictionary_encode()
            columns[name] = distinct.dictionary.cast(pa.string()).take(distinct.indices)
            continue
        categories = column.astype("category").cat
        texts = [as_text(text) for text in categories.categories.tolist()]
        codes = categories.codes.to_numpy()
        columns[name] = pa.array(texts, pa.string()).take(pa.array(codes, mask=codes < 0))
        if not _NEEDS_QUOTES.isdisjoint("".join(texts)):
            quoting = "needed"
    return _arrow_lines(
        pa.table(columns), include_header=False, batch_size=_ARROW_BATCH_ROWS, quoting_style=quoting
    )


def _arrow_lines(table: "pa.Table", **options: object) -> bytes:
    from pyarrow.csv import WriteOptions, write_csv

    lines = io.BytesIO()
    write_csv(table, lines, WriteOptions(**options))
    return lines.getvalue()
