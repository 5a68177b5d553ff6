"""Typed tables in Arrow's batches, as Parquet files and DataFrames give them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from spanwatch_host.recordings.columns import (
    Column,
    is_time_heading,
    parse_heading,
    says_acceleration,
)
from spanwatch_host.recordings.contents import Contents, NoAccelerationError, check_width
from spanwatch_host.recordings.formats.arrow import as_codes, as_floats, as_seconds
from spanwatch_host.recordings.formats.long_tables import label_places
from spanwatch_host.recordings.formats.notes import Notes
from spanwatch_host.recordings.formats.stamps import (
    Stamps,
    has_year_last,
    is_day_first,
    looks_like_stamp,
)
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import chunk_rows
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

HEAD_ROWS = 200


def from_batches(
    name: str,
    head: Any,
    batches: Callable[[int, list[str]], Iterator[Any]],
    notes: Notes,
    options: ReadOptions,
) -> Contents:
    """`head` has the first rows. `batches` gives all of them, so many at a time, for the named fields."""
    check_width(head.num_columns, name)
    headings = [
        "index" if each.startswith("__index_level") else "" if each.isdigit() else each
        for each in head.schema.names
    ]
    cells = [_spelled(column) for column in head.columns]
    timed = next((place for place, field in enumerate(head.schema) if _is_time(field.type)), None)
    timed = (
        next((place for place, each in enumerate(headings) if is_time_heading(each)), None)
        if timed is None
        else timed
    )
    times = [] if timed is None else _spelled(head.column(timed), floats=True)
    labels = label_places(headings, cells, times, options, name)
    columns = {}
    first_stamp = ""
    day_first = options.day_first
    for place, (field, heading) in enumerate(zip(head.schema, headings, strict=True)):
        column = parse_heading(heading, Notes(decoded(field.metadata)).units(1)[0])
        cell = "".join(cells[place][:1])
        when = Column("time" if heading in ("index", "") else heading, "s")
        if _is_time(field.type):
            columns[field.name] = when
        elif place in labels:
            columns[field.name] = replace(column, labels={})
        elif _is_number(field.type):
            columns[field.name] = column
        elif not first_stamp and ":" in cell and looks_like_stamp(cell):
            columns[field.name] = when
            first_stamp = cell
        elif says_acceleration(column):
            raise InputError(
                f"Column {heading!r} of {name} holds {field.type} values such as {cell!r}, not numbers."
            )
    if not columns:
        raise NoAccelerationError(f"{name} has no column of numbers.")
    if day_first is None and has_year_last(first_stamp):
        day_first = is_day_first([first_stamp], name)

    def chunks() -> Iterator[Floats]:
        stamps = Stamps(first_stamp, day_first)
        for batch in batches(chunk_rows(len(columns)), list(columns)):
            yield np.array(
                [_numbers(batch[field], column, stamps) for field, column in columns.items()]
            ).T

    rate = notes.rate(options, name)
    return Contents(
        columns=list(columns.values()),
        chunks=chunks,
        rate_hz=rate.unless_overruled(options) if rate else None,
        start=notes.start(options, name),
        unit=notes.units(1)[0] or None,
        headings=headings,
        left_out=[field for field in head.schema.names if field not in columns],
    )


def decoded(metadata: Mapping[bytes, bytes] | None) -> dict[str, str]:
    return {
        key.decode(errors="replace"): value.decode(errors="replace")
        for key, value in (metadata or {}).items()
    }


def _spelled(column: Any, *, floats: bool = False) -> list[str]:
    """Its cells as text. Fractions and times are no labels, so they have none unless `floats` are asked for."""
    if _is_time(column.type) or pa.types.is_floating(column.type):
        return (
            list(map(str, (as_seconds if _is_time(column.type) else as_floats)(column)))
            if floats
            else []
        )
    return ["" if cell is None else str(cell) for cell in column.to_pylist()]


def _is_time(kind: Any) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_duration(kind))


def _is_number(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _numbers(cells: Any, column: Column, stamps: Stamps) -> Floats:
    if column.labels is not None:
        return as_codes(cells, column.labels)
    if _is_time(cells.type):
        return as_seconds(cells)
    if _is_number(cells.type):
        return as_floats(cells)
    return stamps.unwrap(stamps.seconds(cells.cast(pa.string())))
