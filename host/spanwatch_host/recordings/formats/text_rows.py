"""The rows of a text table as numbers: regular pieces at once, and the few other lines one by one."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from spanwatch_host.reading.delimited import read_typed_columns, with_even_lines, without_comments
from spanwatch_host.reading.delimited_layout import (
    COMMENT,
    WHITESPACE,
    is_number,
    padded,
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
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(Z|[-+]\d\d:?\d\d)?")
_QUOTED = re.compile(rb'"[^"]*"')
_EMPTY_ROW = re.compile(rb'^[ \t,;|"]+$', re.MULTILINE)
_FOOTER_ROWS = 100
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


class Parser:
    """Follows one table from its first sample on."""

    def __init__(self, form: RowFormat, first_line: int) -> None:
        self.line = first_line
        self._first_line = first_line
        self._form = form
        self._stamps = Stamps(form.first_stamp, form.day_first)
        self._empty_rows = 0
        self._stray_rows = 0
        self._stray: str | None = None
        # Arrow reads ISO 8601 by itself, in a third of the time.
        iso = _ISO.fullmatch(form.first_stamp) if len(form.stamps) == 1 else None
        self._iso_type = pa.timestamp("ns", "UTC" if iso[1] else None) if iso else None

    def parse(self, text: str) -> Floats:
        """Return the values in these whole lines, shape (rows, columns).

        Text that is not regular is halved until the irregular part is short enough to go through line by line.
        """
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
        """Parse all the lines at once, or return None if any needs a closer look."""
        form = self._form
        if form.separator == WHITESPACE:
            content = _single_blanks(content)
        content = content.lstrip(b"\n")
        first_row = _QUOTED.sub(b"", content[: content.find(b"\n")])
        last_used = max([*form.numbers, *form.stamps, *form.labels])
        width = max(first_row.count(form.separator.encode()), last_used) + 1
        parsed = read_typed_columns(
            content,
            self._types(width),
            separator=form.separator,
            width=width,
            decimal=form.decimal,
            missing=MISSING,
        )
        if parsed is None:
            return None

        columns = []
        if self._iso_type:
            columns.append(as_seconds(parsed[form.stamps[0]]))
        elif form.stamps:
            columns.append(self._stamps.seconds(joined([parsed[place] for place in form.stamps])))
        columns += [as_floats(parsed[place]) for place in form.numbers]
        columns += [as_codes(parsed[place], codes) for place, codes in form.labels.items()]
        values = np.array(columns).T
        if np.isnan(values[:, 0]).any() and (form.stamps or _EMPTY_ROW.search(content)):
            return None
        return values

    def _types(self, width: int) -> dict[int, pa.DataType]:
        """Give each column that is read its type. Those past the table's own width must be empty."""
        form = self._form
        return {
            **dict.fromkeys(form.numbers, pa.float64()),
            **dict.fromkeys(form.stamps, self._iso_type or pa.string()),
            **dict.fromkeys(range(form.width, width), pa.null()),
            **dict.fromkeys(form.labels, pa.dictionary(pa.int32(), pa.string())),
        }

    def _line_by_line(self, text: str) -> Floats:
        form = self._form
        rows = list(split_rows(text.splitlines(keepends=True), form.separator, keep_empty=True))
        table = [padded(row.cells, form.width) for row in rows]
        stamps = [" ".join(cells[place] for place in form.stamps).strip() for cells in table]
        times = self._stamps.seconds(as_strings(stamps)).tolist()
        values: list[list[float]] = []
        missing = [np.nan] * (len(form.numbers) + len(form.labels))
        if form.stamps:
            missing.append(np.nan)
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
            if stamp and stamp not in MISSING and math.isnan(time):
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
            if self._empty_rows > 1:
                values += [missing] * self._empty_rows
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
    """Repair what can be repaired without looking at single lines."""
    content = without_comments(content)
    if form.separator == WHITESPACE or form.separator in form.first_stamp:
        return content
    return with_even_lines(content, form.separator)


def _single_blanks(content: bytes) -> bytes:
    """One blank between cells, and none before the first."""
    letters: Any = np.frombuffer(content.replace(b"\t", b" "), np.uint8)
    spare = letters == 32
    spare[1:] &= letters[:-1] <= 32
    return bytes(letters[~spare].data) if spare.any() else bytes(letters.data)
