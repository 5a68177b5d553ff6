"""The body of a delimited table, parsed by Arrow. `delimited_layout` finds its separator and its first row.

Arrow takes only rows of the table's width. The others are split by Python's `csv`, and padded. pandas would take
them as they are, but loading it costs 0.24 s of CPU, in which 300,000 are repaired: more than most files have.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from spanwatch_host.reading.delimited_layout import COMMENT, WHITESPACE, Row, split_rows
from spanwatch_shared.errors import InputError

MAX_LINE = 1 << 20
_PIECE_CHARACTERS = 1 << 21
_RAGGED_CELLS = 8
_COMMENT_LINE = re.compile(rf"\n{COMMENT.pattern}.*".encode())
_APOSTROPHE_CELL = r"(?:^|{0})('.*?'(?={0}|$)|[^{0}]*)"


@dataclass(frozen=True)
class TextCells:
    """A table's body as text. Rows are numbered from 1."""

    regular: pa.Table
    """The wanted columns of the rows that Arrow took, in order."""
    irregular: list[Row]
    """The rows that it did not take, with all their cells."""
    skipped: Sequence[int] = ()
    """The numbers of those that are empty or comments, and are left out of `irregular`."""


def pieces_of_text(path: Path, encoding: str, first_line: int = 1) -> Iterator[str]:
    """Yield a file's text from that line on, in runs of whole lines."""
    with path.open(encoding=encoding, errors="replace") as file:
        for _ in range(first_line - 1):
            file.readline(MAX_LINE)
        while text := file.read(_PIECE_CHARACTERS):
            rest = file.readline(MAX_LINE)
            if len(rest) == MAX_LINE and rest.strip("\0"):
                raise InputError(
                    f"{path} has a line of over {MAX_LINE:,} characters. Save it with a row per sample."
                )
            # A card that loses its power leaves zeros at the end, and DOS left a Ctrl-Z.
            yield (text + rest).rstrip("\0\x1a")


def read_typed_columns(
    content: bytes,
    types: Mapping[int, pa.DataType],
    *,
    separator: str,
    width: int,
    decimal: str,
    missing: Sequence[str],
) -> dict[int, pa.ChunkedArray] | None:
    """Parse the columns at the places in `types`, or return None if any row or cell does not fit.

    `missing` lists the spellings of a missing value.
    """
    try:
        table = _parse(
            content,
            types,
            width,
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(null_values=missing, decimal_point=decimal),
            block_bytes=len(content) + 1,
        )
    except pa.ArrowInvalid:
        return None
    return dict(zip(types, table.columns, strict=True))


def read_text_columns(
    body: str,
    places: Sequence[int],
    *,
    separator: str,
    width: int,
    name: str,
    apostrophes: bool = False,
) -> TextCells:
    """Parse the columns at these places as text.

    With `apostrophes`, text is wrapped in those and none is escaped, and a double quote is a plain character.
    """
    has_blank_before_quote = not apostrophes and f'{separator} "' in body
    if separator == WHITESPACE or has_blank_before_quote:  # Arrow knows neither.
        no_rows = pa.table({str(place): pa.nulls(0, pa.string()) for place in places})
        return TextCells(no_rows, list(split_rows(body.splitlines(keepends=True), separator)))

    refused: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        refused[row.number] = row.text
        return "skip"

    syntax = pyarrow.csv.ParseOptions(
        delimiter=separator,
        quote_char=False if apostrophes else '"',
        newlines_in_values=not apostrophes,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    types = dict.fromkeys(places, pa.string())
    try:
        if not apostrophes and body.count('"') % 2:
            # Arrow would let an open quote swallow the rest of the file; `csv` raises an error.
            deque(_strict_rows(body, separator), maxlen=0)
        regular = _parse(body.encode(), types, width, syntax, pyarrow.csv.ConvertOptions())
        rows = [
            Row(number, _split_line(line, separator, width, apostrophes=apostrophes))
            for number, line in refused.items()
        ]
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(
            f"{name} is not a table: {error}. Look for a quote that is never closed."
        ) from error
    irregular = [row for row in rows if not _is_empty_or_comment(row)]
    skipped = [row.line for row in rows if _is_empty_or_comment(row)]
    return TextCells(regular, irregular, skipped)


def without_comments(content: bytes) -> bytes:
    """Drop the lines that are comments."""
    return _COMMENT_LINE.sub(b"", b"\n" + content)[1:]


def with_even_lines(content: bytes, separator: str) -> bytes:
    """Drop a blank after each separator, and pad lines that lack a few cells to the width of the longest."""
    mark = separator.encode()
    content = content.replace(mark + b" ", mark)
    lines = list(filter(None, content.split(b"\n")))
    counts = [line.count(mark) for line in lines]
    most = max(counts, default=0)
    most_lacking = most - min(counts, default=0)
    if not 0 < most_lacking <= _RAGGED_CELLS:
        return content
    even = [line + mark * (most - count) for line, count in zip(lines, counts, strict=True)]
    return b"\n".join(even) + b"\n"


def _parse(
    content: bytes,
    types: Mapping[int, pa.DataType],
    width: int,
    syntax: pyarrow.csv.ParseOptions,
    conversion: pyarrow.csv.ConvertOptions,
    block_bytes: int | None = None,
) -> pa.Table:
    """Have Arrow parse UTF-8 text. The result has the columns of `types`, in that order."""
    conversion.column_types = {str(place): kind for place, kind in types.items()}
    conversion.include_columns = [str(place) for place in types]
    conversion.check_utf8 = False
    reading = pyarrow.csv.ReadOptions(
        column_names=[str(place) for place in range(width)],
        use_threads=False,
        block_size=block_bytes,
    )
    return pyarrow.csv.read_csv(pa.BufferReader(content), reading, syntax, conversion)


def _split_line(line: str, separator: str, width: int, *, apostrophes: bool) -> tuple[str, ...]:
    if apostrophes:
        cells = re.findall(_APOSTROPHE_CELL.format(re.escape(separator)), line)
        if len(cells) == width:
            return tuple(cells)
    return tuple(next(_strict_rows(line, separator), []))


def _is_empty_or_comment(row: Row) -> bool:
    return not any(cell.strip() for cell in row.cells) or row.cells[0].startswith("#")


def _strict_rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, strict=True)
