"""Parquet, through Arrow."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyarrow.parquet import ParquetFile

from spanwatch_host.recordings.contents import Contents, check_width
from spanwatch_host.recordings.formats.notes import Notes
from spanwatch_host.recordings.formats.records import HEAD_ROWS, decoded, from_batches
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError


def read(path: Path, options: ReadOptions) -> Contents:
    with _open(path) as file:
        check_width(len(file.schema_arrow), str(path))
        head = next(file.iter_batches(HEAD_ROWS, use_threads=False), None)
        rows = file.metadata.num_rows
        metadata = decoded(file.schema_arrow.metadata)
    if head is None:
        raise InputError(f"{path} has no rows.")

    def batches(rows: int, fields: list[str]) -> Iterator[Any]:
        with _open(path) as file:
            yield from file.iter_batches(rows, columns=fields, use_threads=False)

    notes = Notes(metadata, json.loads(metadata.get("PANDAS_ATTRS", "{}")))
    return replace(from_batches(str(path), head, batches, notes, options), rows=rows)


def _open(path: Path) -> Any:
    # Unbuffered, Arrow loads a whole row group.
    return ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
