"""What a format's reader finds in a file, before the user's options are applied."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.recording import CHUNK_SAMPLES
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError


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
    matrix = np.atleast_2d(matrix.squeeze())
    return matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T


def chunks_of(matrix: Any) -> Iterator[Floats]:
    for first in range(0, len(matrix), CHUNK_SAMPLES):
        yield np.asarray(matrix[first : first + CHUNK_SAMPLES], dtype=np.float64)
