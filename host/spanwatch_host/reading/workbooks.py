"""Excel workbooks, read row by row with openpyxl."""

import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from spanwatch_host.reading.delimited_layout import padded
from spanwatch_shared.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm")
"""The suffixes of their files."""
_ERROR_CODES = frozenset(["#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A"])
_FREELY_READ_CELLS = 1 << 20
_MOST_CELLS_PER_VALUE = 100
"""In a larger sheet. A table is never so empty, and the empty cells cost memory though the file holds none."""
_MOST_EMPTY_COLUMNS = 1024
"""Each heading is searched for words, so a column costs more than its cells do."""
_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_EXCEL_SIGNATURE = b"\xd0\xcf\x11\xe0"
_BROKEN_FILE_ERRORS = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # From the zip.
    *(SyntaxError, ValueError, TypeError, LookupError, OverflowError),  # From the XML in it.
)


class Workbook:
    """An open workbook, as `open_workbook` gives it."""

    def __init__(self, book: Any, path: Path) -> None:
        self._book = book
        self._path = path

    @property
    def sheet_names(self) -> list[str]:
        return [sheet.title for sheet in self._book.worksheets]

    def rows(self, sheet_name: str) -> Iterator[tuple[object, ...]]:
        """Yield a sheet's rows from its first to its last with a value, each up to its last value.

        An empty cell is None, a formula is its stored result, and an error is its code, such as `#N/A`.
        A row whose cells have only formatting is one empty cell, and a row with no cells is empty.
        """
        formatted_rows = set()
        height = 0
        width = 0
        value_count = 0
        for number, cells in self._stored_rows(sheet_name):
            values = {cell["column"]: cell["value"] for cell in cells if _has_value(cell)}
            if not values:
                if cells:
                    formatted_rows.add(number)
                continue
            last_column = max(values)
            width = max(width, last_column)
            value_count += len(values)
            skipped = range(height + 1, number)
            height = max(number, height + 1)  # A row that is out of order takes a place too.
            if _is_mostly_empty(height, width, value_count):
                raise self._stray_value_error(sheet_name, height, width)
            for between in skipped:
                yield (None,) if between in formatted_rows else ()
            yield tuple(map(values.get, range(1, last_column + 1)))

    def _stored_rows(self, sheet_name: str) -> Iterator[tuple[int, list[dict[str, Any]]]]:
        """Yield the rows that the file holds, each with its number and the cells that it holds."""
        # openpyxl's `iter_rows` makes up every row and cell between those, however far apart they are.
        from openpyxl.worksheet._reader import WorkSheetParser

        sheet = self._book[sheet_name]
        with _blaming(self._path), sheet._get_source() as source:
            yield from WorkSheetParser(
                source,
                sheet._shared_strings,
                data_only=True,
                epoch=self._book.epoch,
                date_formats=self._book._date_formats,
                timedelta_formats=self._book._timedelta_formats,
            ).parse()

    def _stray_value_error(self, sheet_name: str, row: int, column: int) -> InputError:
        return InputError(
            f"The sheet {sheet_name!r} of {self._path.name} has values as far as column {column:,} "
            f"and row {row:,}, but nearly all of those cells are empty. "
            "Delete the stray cells, or copy the table to a new workbook."
        )

    def text_rows(self, sheet_name: str, most_rows: int | None = None) -> list[tuple[str, ...]]:
        """Read a sheet as text, up to its last filled row and column. All rows are of one width."""
        rows = [list(map(_text_of, values)) for values in islice(self.rows(sheet_name), most_rows)]
        width = max(map(len, rows), default=0)
        return [padded(cells, width) for cells in rows]


@contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    """Open a workbook, whatever its name ends in. A sheet is loaded only as far as it is read."""
    from openpyxl import load_workbook

    with path.open("rb") as file:
        with _blaming(path):
            book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            workbook = Workbook(book, path)
            names = workbook.sheet_names
            if not names or len(set(names)) < len(names):
                raise InputError(
                    f"{path.name} has no sheet, or two of one name. Save it again from a spreadsheet."
                )
            yield workbook


def unpacked_size(path: Path) -> int:
    """Give the bytes that a workbook says it holds, without unpacking any."""
    with _blaming(path), ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Report what openpyxl raises for a broken file. It has no exception of its own for that."""
    try:
        yield
    except _BROKEN_FILE_ERRORS as error:
        raise InputError(
            f"{path.name} is not an Excel workbook, or is damaged ({str(error)[:100]}). "
            "If it is an archive, unpack it first."
        ) from error


def is_workbook(path: Path) -> bool:
    """Tell a workbook from text by its first bytes, and refuse the kinds that cannot be read."""
    with path.open("rb") as file:
        signature = file.read(len(_ZIP_SIGNATURE))
    if signature == _OLD_EXCEL_SIGNATURE:
        raise InputError(f"{path.name} is an old or protected Excel file. Save it as .xlsx or CSV.")
    return signature == _ZIP_SIGNATURE


def _is_mostly_empty(height: int, width: int, value_count: int) -> bool:
    most_cells = max(_FREELY_READ_CELLS, _MOST_CELLS_PER_VALUE * value_count)
    return height * width > most_cells or width > value_count + _MOST_EMPTY_COLUMNS


def _has_value(cell: dict[str, Any]) -> bool:
    return cell["value"] is not None and cell["value"] != ""


def _text_of(value: object) -> str:
    if value is None:
        return ""
    if value in _ERROR_CODES:
        return "#ERROR"  # A formula that fails does not say "not applicable", as a typed N/A does.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
