"""Excel workbooks, in which numbers are numbers and no text is taken for a formula."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

from spanwatch_shared.errors import InputError

_MOST_ROWS = 1_048_575
"""Excel's limit, less the headings."""
_CREATOR = "Spanwatch"
_WRAPPED = Alignment(horizontal="left", vertical="top", wrap_text=True)


@dataclass(frozen=True)
class Column:
    heading: str
    width: int = 13
    """In characters."""
    number_format: str = ""
    is_prose: bool = False


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[object]]
    is_list: bool = True
    """A list has filters, and its headings stay in view."""


def render_workbook(sheets: Sequence[Sheet]) -> bytes:
    """Render sheets as an `.xlsx` file. A cell is text, a number or None."""
    for sheet in sheets:
        if len(sheet.rows) > _MOST_ROWS:
            raise InputError(
                f"The sheet {sheet.name} has {len(sheet.rows):,} rows, and Excel holds {_MOST_ROWS:,}. Use the CSV file."
            )
    workbook = Workbook(write_only=True)
    workbook.properties.creator = _CREATOR
    for sheet in sheets:
        _write(workbook.create_sheet(sheet.name), sheet)
    file = BytesIO()
    workbook.save(file)
    return file.getvalue()


def is_own_workbook(path: Path) -> bool:
    """Tell whether `render_workbook` made this file."""
    try:
        with ZipFile(path) as archive:
            return f">{_CREATOR}</dc:creator>".encode() in archive.read("docProps/core.xml")
    except (OSError, BadZipFile, KeyError):
        return False


def _write(worksheet: Any, sheet: Sheet) -> None:
    for number, column in enumerate(sheet.columns, 1):
        worksheet.column_dimensions[get_column_letter(number)].width = column.width
    if sheet.is_list:
        worksheet.freeze_panes = "A2"
        last_column = get_column_letter(len(sheet.columns))
        worksheet.auto_filter.ref = f"A1:{last_column}{len(sheet.rows) + 1}"
    worksheet.page_setup.orientation = "landscape"
    worksheet.page_setup.fitToHeight = 0
    worksheet.sheet_properties.pageSetUpPr.fitToPage = True
    headings = [_text(worksheet, column.heading) for column in sheet.columns]
    for heading in headings:
        heading.font = Font(bold=True)
        heading.alignment = _WRAPPED
    worksheet.append(headings)
    for row in sheet.rows:
        worksheet.append([_cell(worksheet, *each) for each in zip(row, sheet.columns, strict=True)])


def _cell(worksheet: Any, value: object, column: Column) -> Any:
    if value is None or value == "":
        return None
    if isinstance(value, str):
        cell = _text(worksheet, value)
    else:
        cell = WriteOnlyCell(worksheet, value)
        if column.number_format:
            cell.number_format = column.number_format
    if column.is_prose:
        cell.alignment = _WRAPPED
    return cell


def _text(worksheet: Any, text: str) -> Any:
    # XML has no place for control characters, nor for the last two of the basic plane.
    text = ILLEGAL_CHARACTERS_RE.sub(" ", text).translate({0xFFFE: " ", 0xFFFF: " "})
    cell = WriteOnlyCell(worksheet, text)
    if cell.data_type != "s":  # openpyxl takes `=…` for a formula, and `#N/A` for an error.
        cell.data_type = "s"
        cell.quotePrefix = True
    return cell
