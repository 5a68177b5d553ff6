"""What a format's reader finds in a file, before the user's options are applied."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanwatch_host.recordings.columns import Column
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

MAX_LOADED_BYTES = 2 * 2**30


@dataclass(frozen=True, kw_only=True)
class Contents:
    columns: Sequence[Column]
    chunks: Callable[[], Iterator[Floats]]
    """Float64 values of shape (rows, columns), from the start. Dates are Unix time, in a column whose unit is `s`."""
    rate_hz: float | None = None
    start: float | None = None
    unit: str | None = None
    """Of the columns that give none."""
    usual_rate_hz: float | None = None
    usual_unit: str | None = None
    """What files of this layout have by convention, though they do not say; options override these."""


def orient(matrix: Any, name: str) -> Any:
    """A numeric matrix or vector as (samples, columns): time runs along the longer side."""
    if matrix.dtype.kind not in "fiu" or sum(size > 1 for size in matrix.shape) > 2 or not matrix.size:
        raise InputError(f"{name} holds {matrix.dtype} values of shape {matrix.shape}, not a matrix of real samples.")
    matrix = matrix.squeeze()
    matrix = matrix.reshape(-1, 1) if matrix.ndim < 2 else matrix
    return matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T


def check_loadable(path: Path) -> None:
    """For a format whose library loads the whole file."""
    if path.stat().st_size > MAX_LOADED_BYTES:
        raise InputError(
            f"{path} is over {MAX_LOADED_BYTES // 2**30} GiB, the limit for its format. Split it, or save it as HDF5."
        )
