"""MATLAB files, through SciPy. Those of version 7.3 are HDF5."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.recordings.contents import Contents, check_loadable
from spanwatch_host.recordings.formats.variables import Variable, from_variables, is_signal
from spanwatch_host.recordings.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Contents:
    with path.open("rb") as file:
        if file.read(10) == b"MATLAB 7.3":
            from spanwatch_host.recordings.formats import hdf5

            return hdf5.read(path, options)
    check_loadable(path)
    variables: list[Variable] = []
    notes: dict[str, dict[str, Any]] = {}
    for place, value in _load(path).items():
        if is_signal(value.shape, value.dtype):
            variables.append(Variable(place, value.shape))
        else:
            group, _, name = place.rpartition("/")
            notes.setdefault(group, {})[name] = value
    return from_variables(str(path), variables, notes, options, lambda: nullcontext(_load(path)))


def _load(path: Path) -> dict[str, Any]:
    status = path.stat()
    return _load_once(path.resolve(), status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=1)
def _load_once(path: Path, changed_ns: int, size: int) -> dict[str, Any]:
    from scipy.io.matlab import loadmat

    return dict(_flatten(loadmat(path, simplify_cells=True), ""))


def _flatten(struct: Mapping[str, Any], group: str) -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{group}{name}/")
        elif isinstance(value, np.ndarray | str | int | float) and not name.startswith("__"):
            yield group + name, np.asarray(value)
