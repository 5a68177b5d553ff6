"""Delimited text, as loggers and spreadsheets write it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from spanwatch_host.recordings.columns import Column, parse_heading
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.formats.stamps import StampParser, looks_like_stamp, stamp_parser
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import CHUNK_SAMPLES
from spanwatch_host.tables import WHITESPACE, Layout, Row, is_number, read_layout
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.units import known_unit

_MISSING = ("", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "inf", "-inf")
_RATE = re.compile(
    r"\b(?:(?:sampl\w*[ _]?)?rate|sampl\w*[ _]?freq\w*|fs|odr)(?:_hz| ?[(\[]hz[)\]])?"
    r"[\s:=,;\"]+(\d+(?:[.,]\d+)?) ?(khz)?",
    re.IGNORECASE,
)
_UNIT = re.compile(r"\bunits?[\s:=,;\"]+([^\s,;\"]+)", re.IGNORECASE)


@dataclass(frozen=True)
class _Plan:
    layout: Layout
    first_line: int
    width: int
    numbers: list[int]
    stamps: list[int]
    """The columns that spell the time: one, or a date and a time of day."""


def read(path: Path, options: ReadOptions) -> Contents:
    layout = read_layout(path)
    headers = list(takewhile(lambda row: not _is_data(row), layout.rows))
    body = [row for row in layout.rows[len(headers) :] if _is_data(row)]
    if not body:
        raise InputError(f"{path} has no rows of numbers.")
    width = max(len(row.cells) for row in body)
    cells = [[row.cells[place] for row in body if row.cells[place : place + 1] > ("",)] for place in range(width)]
    names, units = _header_rows(headers, width)
    stamps = [place for place in range(width) if cells[place] and looks_like_stamp(cells[place][0])][:2]
    if len(stamps) == 2 and (":" in cells[stamps[0]][0]) == (":" in cells[stamps[1]][0]):
        stamps.pop()
    stamps.sort(key=lambda place: ":" in cells[place][0])
    numbers = [place for place in range(width) if place not in stamps and _holds_numbers(cells[place], names[place])]
    plan = _Plan(layout, body[0].line, width, numbers, stamps)

    columns = [parse_heading(names[place], units[place]) for place in numbers]
    samples = [" ".join(parts) for parts in zip(*(cells[place] for place in stamps), strict=False)]
    parse = stamp_parser(samples, options.day_first, str(path)) if stamps else None
    notes = "\n".join([*layout.titles, *(" ".join(row.cells) for row in headers)])
    rate, unit = _RATE.search(notes), _UNIT.search(notes)
    return Contents(
        columns=[Column("time", "s"), *columns] if stamps else columns,
        chunks=lambda: _chunks(path, plan, parse),
        rate_hz=float(rate[1].replace(",", ".")) * (1000 if rate[2] else 1) if rate else None,
        unit=known_unit(unit[1]) if unit else None,
    )


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell in _MISSING


def _is_data(row: Row) -> bool:
    cells = [cell for cell in row.cells if cell]
    values = sum(_is_value(cell) or looks_like_stamp(cell) for cell in cells)
    return values >= 2 * len(cells) / 3 or (values >= 2 and any(map(is_number, cells)))


def _holds_numbers(cells: Sequence[str], name: str) -> bool:
    return sum(map(_is_value, cells)) > len(cells) / 2 if cells else bool(name)


def _header_rows(headers: Sequence[Row], width: int) -> tuple[Sequence[str], Sequence[str]]:
    """The names and the units, each padded to the table's width."""
    rows = [(*row.cells, *[""] * width)[:width] for row in headers]
    units = next((row for row in rows[1:] if any(known_unit(cell.strip("()[] ")) for cell in row)), None)
    blank = [""] * width
    if units:
        return rows[rows.index(units, 1) - 1], units
    return max(reversed(rows), key=lambda row: len(set(row)), default=blank), blank


def _chunks(path: Path, plan: _Plan, parse: StampParser | None) -> Iterator[Floats]:
    layout = plan.layout
    stray: str | None = None
    try:
        with path.open(encoding=layout.encoding, errors="replace") as file:
            for _ in range(plan.first_line - 1):
                file.readline()
            for frame in pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
                decimal=layout.decimal,
                names=range(plan.width + 1),
                index_col=False,
                dtype=dict.fromkeys(plan.stamps, object),
                na_values=list(_MISSING),
                skipinitialspace=True,
                comment="#",
                chunksize=CHUNK_SAMPLES,
                low_memory=False,
            ):
                values, text = _numbers(frame[plan.numbers], layout.decimal)
                # Text may follow the last sample, as a footer does, but no sample may follow text.
                first = 0 if stray else int(text.any(axis=1).argmax()) if text.any() else len(values)
                if first < len(values):
                    stray = stray or f"{frame[plan.numbers].to_numpy()[text][0]!r} in data row {frame.index[first] + 1}"
                    if np.isfinite(values[first:]).all(axis=1).any():
                        raise InputError(f"{path} has {stray}, where a number should be. Mend or empty that cell.")
                if pd.to_numeric(frame[plan.width][:first], errors="coerce").notna().any():
                    raise InputError(
                        f"{path} has rows with more than the {plan.width} values that its first rows have."
                    )
                if parse is not None:
                    spelled = frame[plan.stamps[0]][:first]
                    times = parse(spelled + " " + frame[plan.stamps[1]][:first] if plan.stamps[1:] else spelled)
                    values = np.column_stack([times, values[:first]])
                if first:
                    yield values[:first]
    except pd.errors.ParserError as error:
        raise InputError(
            f"{path} is not a regular table (lines count from its first sample): {error}".strip()
        ) from error


def _numbers(frame: pd.DataFrame, decimal: str) -> tuple[Floats, np.ndarray]:
    """The values, and which cells hold text that is no number."""
    numbers = frame.copy(deep=False)
    for place in frame.select_dtypes(exclude="number"):
        spelled = frame[place].astype(str).str.strip().str.replace(decimal, ".").str.replace("−", "-")
        numbers[place] = pd.to_numeric(spelled, errors="coerce")
    values = numbers.to_numpy(dtype=np.float64)
    return values, np.isnan(values) & frame.notna().to_numpy()
