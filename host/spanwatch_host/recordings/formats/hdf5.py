"""HDF5, and MAT files of version 7.3, through h5py."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from spanwatch_host.recordings.contents import MAX_LOADED_BYTES, Contents
from spanwatch_host.recordings.formats.variables import Variable, from_variables, is_signal
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError

MAX_OBJECTS = 10_000
_NOTE_BYTES = 1 << 16
_MOST_COMPRESSION = 10_000
_PLAIN_TILE_ROWS = 1024
"""A chunk that is not compressed can be read in parts."""


def read(path: Path, options: ReadOptions) -> Contents:
    variables: list[Variable] = []
    with h5py.File(path, "r") as file:
        notes = {"": _attributes(file)}
        seen = 0

        def visit(place: str, item: Any) -> None:
            nonlocal seen
            if (seen := seen + 1) > MAX_OBJECTS:
                raise InputError(
                    f"{path} holds over {MAX_OBJECTS:,} groups and data sets. Save the signals alone."
                )
            group, _, name = place.rpartition("/")
            if isinstance(item, h5py.Group):
                notes[place] = _attributes(item)
            elif place.startswith("#") or not isinstance(item, h5py.Dataset) or item.shape is None:
                return
            elif item.external or item.is_virtual:
                raise InputError(
                    f"{path} keeps {place} in other files. Save it whole, as h5repack does."
                )
            elif is_signal(item.shape, item.dtype) and item.attrs.get("MATLAB_class") != b"char":
                variables.append(_variable(item, place, path))
            elif item.nbytes <= _NOTE_BYTES:
                notes[group][name] = _note(item)

        file.visititems(visit)
    return from_variables(str(path), variables, notes, options, lambda: h5py.File(path, "r"))


def _variable(item: Any, place: str, path: Path) -> Variable:
    length = max(item.shape)
    if item.nbytes > _MOST_COMPRESSION * path.stat().st_size:
        raise InputError(f"{path} claims {length:,} samples in {place}, but does not hold them.")
    tile_rows = item.chunks[item.shape.index(length)] if item.chunks else None
    if (
        tile_rows
        and item.compression
        and item.nbytes // length * min(tile_rows, length) > MAX_LOADED_BYTES
    ):
        raise InputError(
            f"{path} keeps {place} in chunks of {tile_rows:,} samples, which unpack to over "
            f"{MAX_LOADED_BYTES // 2**30} GiB at once. Save it in shorter chunks, as h5repack can."
        )
    if tile_rows and not item.compression:
        tile_rows = min(tile_rows, _PLAIN_TILE_ROWS)
    fields = [part for part in item.dtype.names or () if item.dtype[part].kind in "fiu"]
    return Variable(place, item.shape, fields, _attributes(item), tile_rows)


def _attributes(item: Any) -> dict[str, Any]:
    return {name: value for name, value in item.attrs.items() if not isinstance(value, h5py.Empty)}


def _note(item: Any, inside_cell: bool = False) -> Any:
    kind = item.attrs.get("MATLAB_class")
    if kind == b"char":
        return ["".join(map(chr, row)) for row in np.atleast_2d(item[()].T)]
    if kind == b"cell" and not inside_cell and h5py.check_ref_dtype(item.dtype):
        cells = [item.file[reference] for reference in item[()].ravel()]
        small = [
            cell for cell in cells if isinstance(cell, h5py.Dataset) and cell.nbytes <= _NOTE_BYTES
        ]
        return [str(np.ravel(_note(cell, inside_cell=True))[0]) for cell in small]
    return item[()]
