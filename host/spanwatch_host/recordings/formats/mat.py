"""MATLAB files, through SciPy. Those of version 7.3 are HDF5."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.recordings.contents import MAX_LOADED_BYTES, Contents
from spanwatch_host.recordings.formats.variables import Variable, from_variables, is_signal
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError

_HEADER_BYTES = 128
_TAG_BYTES = 8
_COMPRESSED = 15
_BYTE_ORDERS = {b"IM": "<", b"MI": ">"}


def read(path: Path, options: ReadOptions) -> Contents:
    with path.open("rb") as file:
        if file.read(10) == b"MATLAB 7.3":
            from spanwatch_host.recordings.formats import hdf5

            return hdf5.read(path, options)
    if (size := max(path.stat().st_size, sum(_unpacked_sizes(path)))) > MAX_LOADED_BYTES:
        raise InputError(
            f"{path} unpacks to {size / 2**30:.2f} GiB, over the limit of {MAX_LOADED_BYTES // 2**30} GiB for its "
            "version. Save it with -v7.3."
        )
    variables: list[Variable] = []
    notes: dict[str, dict[str, Any]] = {}
    for place, value in _load(path).items():
        if is_signal(value.shape, value.dtype):
            variables.append(Variable(place, value.shape))
        else:
            group, _, name = place.rpartition("/")
            notes.setdefault(group, {})[name] = value
    return from_variables(str(path), variables, notes, options, lambda: nullcontext(_load(path)))


def _unpacked_sizes(path: Path) -> Iterator[int]:
    """Of each variable, from its tag. SciPy's `whosmat` does not look inside structs."""
    with path.open("rb") as file:
        order = _BYTE_ORDERS.get(file.read(_HEADER_BYTES)[-2:])
        while order and len(tag := file.read(_TAG_BYTES)) == _TAG_BYTES:
            kind, size = struct.unpack(f"{order}II", tag)
            end = file.tell() + size
            if kind == _COMPRESSED:
                _, size = struct.unpack(
                    f"{order}II", zlib.decompressobj().decompress(file.read(1024), _TAG_BYTES)
                )
            yield size
            file.seek(end)


def _load(path: Path) -> dict[str, Any]:
    status = path.stat()
    return _load_once(path.resolve(), status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=1)
def _load_once(path: Path, changed_ns: int, size: int) -> dict[str, Any]:
    from scipy.io.matlab import loadmat

    _load_once.cache_clear()  # Or the last file would be held while this one loads.
    return dict(_flatten(loadmat(path, simplify_cells=True), ""))


def _flatten(fields: Mapping[str, Any], group: str) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{group}{name}/")
        elif isinstance(value, np.ndarray | str | int | float) and not name.startswith("__"):
            yield group + name, np.asarray(value)
