"""Excel workbooks, read row by row with openpyxl."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from spanwatch_host.reading.delimited_layout import padded
from spanwatch_shared.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm")
"""The suffixes of their files."""
_ERROR_CODES = frozenset(["#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A"])
_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_EXCEL_SIGNATURE = b"\xd0\xcf\x11\xe0"


class Workbook:
    """An open workbook, as `open_workbook` gives it."""

    def __init__(self, book: Any) -> None:
        self._book = book

    @property
    def sheet_names(self) -> list[str]:
        return [sheet.title for sheet in self._book.worksheets]

    def rows(self, sheet_name: str) -> Iterator[tuple[object, ...]]:
        """Yield a sheet's rows from its first, each up to its last cell.

        An empty cell is None, a formula is its stored result, and an error is its code, such as `#N/A`.
        """
        sheet = self._book[sheet_name]
        sheet.reset_dimensions()  # Some programs state them wrongly.
        yield from map(tuple, sheet.iter_rows(values_only=True))

    def text_rows(self, sheet_name: str, most_rows: int | None = None) -> list[tuple[str, ...]]:
        """Read a sheet as text, up to its last filled row and column. All rows are of one width."""
        rows = []
        for values in islice(self.rows(sheet_name), most_rows):
            cells = [_text_of(value) for value in values]
            while cells and not cells[-1]:
                cells.pop()
            rows.append(cells)
        while rows and not rows[-1]:
            rows.pop()
        width = max(map(len, rows), default=0)
        return [padded(cells, width) for cells in rows]


@contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    """Open a workbook, whatever its name ends in. A sheet is loaded only as far as it is read."""
    from openpyxl import load_workbook

    with path.open("rb") as file:
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            yield Workbook(book)


def is_workbook(path: Path) -> bool:
    """Tell a workbook from text by its first bytes, and refuse the kinds that cannot be read."""
    with path.open("rb") as file:
        signature = file.read(len(_ZIP_SIGNATURE))
    if signature == _OLD_EXCEL_SIGNATURE:
        raise InputError(f"{path.name} is an old or protected Excel file. Save it as .xlsx or CSV.")
    return signature == _ZIP_SIGNATURE


def _text_of(value: object) -> str:
    if value is None:
        return ""
    if value in _ERROR_CODES:
        return "#ERROR"  # A formula that fails does not say "not applicable", as a typed N/A does.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
