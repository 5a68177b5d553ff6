"""Parquet, through Arrow."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from spanwatch_host.recordings.columns import Column, parse_heading
from spanwatch_host.recordings.contents import Contents, check_width
from spanwatch_host.recordings.formats.arrow import as_floats, as_seconds
from spanwatch_host.recordings.formats.notes import Notes
from spanwatch_host.recordings.formats.stamps import Stamps, has_year_last, is_day_first, looks_like_stamp
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import chunk_rows
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError


def read(path: Path, options: ReadOptions) -> Contents:
    with _open(path) as file:
        check_width(len(schema := file.schema_arrow), str(path))
        head = next(file.iter_batches(1, use_threads=False), None)
    if head is None:
        raise InputError(f"{path} has no rows.")
    columns, first_stamp, day_first = {}, "", options.day_first
    for field, cells in zip(schema, head.columns, strict=True):
        if pa.types.is_timestamp(field.type) or pa.types.is_duration(field.type):
            columns[field.name] = Column("time", "s")
        elif _is_number(field.type):
            heading = "index" if field.name.startswith("__index_level") else "" if field.name.isdigit() else field.name
            columns[field.name] = parse_heading(heading, Notes(_decoded(field.metadata)).units(1)[0])
        elif not first_stamp and isinstance(cell := cells[0].as_py(), str) and ":" in cell and looks_like_stamp(cell):
            columns[field.name], first_stamp = Column("time", "s"), cell
    if not columns:
        raise InputError(f"{path} has no column of numbers.")
    if day_first is None and has_year_last(first_stamp):
        day_first = is_day_first([first_stamp], str(path))

    def chunks() -> Iterator[Floats]:
        stamps = Stamps(first_stamp, day_first)
        with _open(path) as file:
            for batch in file.iter_batches(chunk_rows(len(columns)), columns=list(columns), use_threads=False):
                yield np.array([_numbers(batch[name], stamps) for name in columns]).T

    metadata = _decoded(schema.metadata)
    notes = Notes(metadata, json.loads(metadata.get("PANDAS_ATTRS", "{}")))
    return Contents(
        columns=list(columns.values()),
        chunks=chunks,
        rate_hz=notes.rate_hz(),
        start=notes.start(options, str(path)),
        unit=notes.units(1)[0] or None,
    )


def _open(path: Path) -> Any:
    # Unbuffered, Arrow loads a whole row group.
    return ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)


def _decoded(metadata: Mapping[bytes, bytes] | None) -> dict[str, str]:
    return {key.decode(errors="replace"): value.decode(errors="replace") for key, value in (metadata or {}).items()}


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _numbers(cells: Any, stamps: Stamps) -> Floats:
    if pa.types.is_temporal(cells.type):
        return as_seconds(cells)
    if _is_number(cells.type):
        return as_floats(cells)
    return stamps.unwrap(stamps.seconds(cells.cast(pa.string())))
