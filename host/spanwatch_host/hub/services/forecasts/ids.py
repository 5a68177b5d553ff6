"""Checks a structure's id against the hub's inspections, without loading them."""

import difflib
from pathlib import Path

from pyarrow.parquet import ParquetFile


def nearest_id(inspections: Path, structure: str) -> str | None:
    """`structure` itself, if the inspections have it; or else one that it may be a slip for."""
    chunks = ParquetFile(inspections).read(["id"])["id"].chunks
    ids: set[str] = {name for chunk in chunks for name in chunk.dictionary.to_pylist()}
    if structure in ids:
        return structure
    head = structure[: len(structure) // 2]
    tail = structure[len(structure) // 2 :]
    alike = sorted(name for name in ids if name.startswith(head) or name.endswith(tail))
    return next(iter(difflib.get_close_matches(structure, alike[:20_000], 1, 0.8)), None)
