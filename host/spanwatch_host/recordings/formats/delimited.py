"""The rows of a text table as numbers: Arrow parses regular pieces, and the few lines that it refuses are repaired.

pandas would take ragged lines as they are, but loading it costs 0.24 s of CPU, in which `_tidied` and Arrow read
300,000 of them: more than most files have.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from spanwatch_host.reading.delimited_layout import (
    COMMENT,
    WHITESPACE,
    is_number,
    reads_two_ways,
    split_rows,
    to_number,
)
from spanwatch_host.recordings.formats.arrow import (
    as_codes,
    as_floats,
    as_seconds,
    as_strings,
    joined,
)
from spanwatch_host.recordings.formats.stamps import Stamps, looks_like_stamp
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

MISSING = (
    "", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "#NV", "null", "NULL", "None", "-", "--",
    "inf", "-inf", "Inf", "-Inf", "INF", "-INF", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?",
)  # fmt: skip
MAX_LINE = 1 << 20
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(Z|[-+]\d\d:?\d\d)?")
_QUOTED = re.compile(rb'"[^"]*"')
_COMMENT_LINE = re.compile(rf"\n{COMMENT.pattern}.*".encode())
_EMPTY_ROW = re.compile(rb'^[ \t,;|"]+$', re.MULTILINE)
_FOOTER_ROWS = 100
_RAGGED_CELLS = 8
_PIECE_CHARACTERS = 1 << 21
_REPAIRED_CHARACTERS = 1 << 14


@dataclass(frozen=True, kw_only=True)
class RowFormat:
    name: str
    separator: str
    decimal: str
    width: int
    numbers: Sequence[int]
    """The places of the columns to read as numbers."""
    unimportant: frozenset[int] = frozenset()
    """Those among them in which text counts as a missing value."""
    stamps: Sequence[int] = ()
    """The places that spell the time, such as a date and a time of day. It comes first in the result."""
    labels: Mapping[int, dict[str, int]] = field(default_factory=dict)
    """The places of labels, which come last in the result, each with the numbers that stand for them."""
    other_marks: Mapping[int, str] = field(default_factory=dict)
    """By place, the decimal mark to assume for a cell such as 1,033 in a table of decimal points."""
    first_stamp: str = ""
    day_first: bool | None = None
    headers: frozenset[tuple[str, ...]] = frozenset()
    """The filled cells of each line above the samples, which a logger that restarts may write again."""


def pieces_of_text(path: Path, encoding: str, first_line: int = 1) -> Iterator[str]:
    """The text from that line on, in runs of whole lines."""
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


class Parser:
    """Follows one table from its first sample on."""

    def __init__(self, form: RowFormat, first_line: int) -> None:
        self.line = self._first_line = first_line
        self._form = form
        self._stamps = Stamps(form.first_stamp, form.day_first)
        self._empty_rows = self._stray_rows = 0
        self._stray: str | None = None
        # Arrow reads ISO 8601 by itself, in a third of the time.
        iso = _ISO.fullmatch(form.first_stamp) if len(form.stamps) == 1 else None
        self._iso_type = pa.timestamp("ns", "UTC" if iso[1] else None) if iso else None

    def parse(self, text: str) -> Floats:
        """The values in these whole lines, shape (rows, columns)."""
        values = None
        content = text.replace("−", "-").encode()
        if not self._stray and not self._empty_rows:
            values = self._regular(content)
            if values is None and (tidied := _tidied(content, self._form)) not in (content, b""):
                values = self._regular(tidied)
        if values is None:
            middle = text.find("\n", len(text) // 2, -1) + 1
            if len(text) > _REPAIRED_CHARACTERS and middle:
                return np.concatenate([self.parse(text[:middle]), self.parse(text[middle:])])
            values = self._line_by_line(text)
        self.line += int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
        if self._form.stamps:
            values[:, 0] = self._stamps.unwrap(values[:, 0])
        return values

    def _regular(self, content: bytes) -> Floats | None:
        form = self._form
        content = (_single_blanks(content) if form.separator == WHITESPACE else content).lstrip(
            b"\n"
        )
        width = _QUOTED.sub(b"", content[: content.find(b"\n")]).count(form.separator.encode()) + 1
        names = [
            str(place)
            for place in range(max(width, max([*form.numbers, *form.stamps, *form.labels]) + 1))
        ]
        spare = names[form.width :]
        types = {names[place]: pa.float64() for place in form.numbers}
        types |= {
            names[place]: self._iso_type or pa.string() for place in form.stamps
        } | dict.fromkeys(spare, pa.null())
        types |= {names[place]: pa.dictionary(pa.int32(), pa.string()) for place in form.labels}
        try:
            table = csv.read_csv(
                pa.BufferReader(content),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
                csv.ParseOptions(delimiter=form.separator),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=MISSING,
                    decimal_point=form.decimal,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [as_floats(table[names[place]]) for place in form.numbers]
        columns += [as_codes(table[names[place]], codes) for place, codes in form.labels.items()]
        if self._iso_type:
            columns.insert(0, as_seconds(table[names[form.stamps[0]]]))
        elif form.stamps:
            columns.insert(
                0, self._stamps.seconds(joined([table[names[place]] for place in form.stamps]))
            )
        values = np.array(columns).T
        if np.isnan(values[:, 0]).any() and (form.stamps or _EMPTY_ROW.search(content)):
            return None
        return values

    def _line_by_line(self, text: str) -> Floats:
        form = self._form
        rows = list(split_rows(text.splitlines(keepends=True), form.separator, keep_empty=True))
        table = [(*row.cells, *[""] * (form.width - len(row.cells))) for row in rows]
        stamps = [" ".join(cells[place] for place in form.stamps).strip() for cells in table]
        times = self._stamps.seconds(as_strings(stamps)).tolist()
        values: list[list[float]] = []
        missing = [np.nan] * (len(form.numbers) + len(form.labels) + bool(form.stamps))
        for row, cells, stamp, time in zip(rows, table, stamps, times, strict=True):
            if not any(cells):
                self._empty_rows += 1
                continue
            if COMMENT.match(cells[0]):
                continue
            if tuple(filter(None, cells)) in form.headers:
                self._empty_rows = max(2, self._empty_rows)
                continue
            line = self.line + row.line - 1
            numbers, stray = self._numbers(cells, line)
            if stamp and stamp not in MISSING and time != time:
                fault = (
                    "cannot be read"
                    if stamp == form.first_stamp
                    else f"is not spelled like {form.first_stamp!r}"
                )
                stray = f"the time {stamp[:60]!r} in line {line}, which {fault}"
            elif stray:
                stray = f"{stray[:60]!r} in line {line}, where a number should be"
            if stray:
                # A few lines of text may follow the last sample, as a footer does, but no sample may follow text.
                self._stray = self._stray or stray
                self._stray_rows = self._stray_rows + 1
                if self._stray_rows <= _FOOTER_ROWS and line > self._first_line:
                    continue
            if self._stray:
                raise InputError(f"{form.name} has {self._stray}. Fix or empty that cell.")
            if any(map(is_number, cells[form.width :])):
                raise InputError(
                    f"Line {line} of {form.name} has more than the {form.width} values of its first rows."
                )
            # One row of empty cells is a spreadsheet's blank line; more stand for samples that are missing.
            values += [missing] * (self._empty_rows if self._empty_rows > 1 else 0)
            numbers += [
                codes.setdefault(cells[place], len(codes)) for place, codes in form.labels.items()
            ]
            values.append([time, *numbers] if form.stamps else numbers)
            self._empty_rows = 0
        return np.array(values, dtype=np.float64).reshape(len(values), len(missing))

    def _numbers(self, cells: Sequence[str], line: int) -> tuple[list[float], str | None]:
        """The values, and a cell that should be one and is not."""
        form = self._form
        numbers = []
        stray = None
        for place in form.numbers:
            decimal: str | None = form.decimal
            if form.decimal not in cells[place] and reads_two_ways(cells[place]):
                decimal = form.other_marks.get(place)
            if decimal is None and place not in form.unimportant:
                raise InputError(
                    f"{form.name} mixes decimal marks, or groups thousands: line {line} has {cells[place]!r}, and "
                    f"other numbers have the mark {form.decimal!r}. Use one mark, or give `decimal='{form.decimal}'` "
                    "if it is a thousand or more."
                )
            number = (
                np.nan
                if cells[place] in MISSING or not decimal
                else to_number(cells[place], decimal)
            )
            if number is None and place not in form.unimportant:
                stray = stray or cells[place]
            numbers.append(np.nan if number is None else number)
        return numbers, stray


def is_data(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    values = sum(is_number(cell) or looks_like_stamp(cell) or is_value(cell) for cell in filled)
    return values >= 2 * len(filled) / 3 or (values >= 2 and any(map(is_number, filled)))


def is_value(cell: str) -> bool:
    return cell in MISSING or to_number(cell, ".") is not None or to_number(cell, ",") is not None


def _tidied(content: bytes, form: RowFormat) -> bytes:
    """Without comments or a blank after each separator, and with ragged lines padded to the same number of cells."""
    content = _COMMENT_LINE.sub(b"", b"\n" + content)[1:]
    mark = form.separator.encode()
    if form.separator == WHITESPACE or form.separator in form.first_stamp:
        return content
    content = content.replace(mark + b" ", mark)
    lines = list(filter(None, content.split(b"\n")))
    counts = [line.count(mark) for line in lines]
    if not lines or not min(counts) < (most := max(counts)) <= min(counts) + _RAGGED_CELLS:
        return content
    return (
        b"\n".join(
            [line + mark * (most - count) for line, count in zip(lines, counts, strict=True)]
        )
        + b"\n"
    )


def _single_blanks(content: bytes) -> bytes:
    """One blank between cells, and none before the first."""
    letters: Any = np.frombuffer(content.replace(b"\t", b" "), np.uint8)
    spare = letters == 32
    spare[1:] &= letters[:-1] <= 32
    return bytes(letters[~spare].data) if spare.any() else bytes(letters.data)
