"""NumPy's `.npy`: one matrix, or records with a field for each column."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from spanwatch_host.recordings.columns import Column, parse_heading
from spanwatch_host.recordings.contents import Contents, check_width
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import chunk_rows
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError


def read(path: Path, options: ReadOptions) -> Contents:
    fields = open_npy(path).dtype.names or ()
    count, width = (len(open_npy(path)), len(fields)) if fields else _matrix(path).shape
    check_width(width, str(path))

    def chunks() -> Iterator[Floats]:
        # A new mapping for each chunk lets go of the pages already read.
        for first in range(0, count, rows := chunk_rows(width)):
            run = (open_npy(path) if fields else _matrix(path))[first : first + rows]
            yield (
                np.array([run[name] for name in fields], np.float64).T
                if fields
                else np.array(run, np.float64)
            )

    return Contents(
        columns=[*map(parse_heading, fields)] or [Column()] * width, chunks=chunks, rows=count
    )


def _matrix(path: Path) -> Any:
    """Shape (samples, columns): time runs along the longer side."""
    matrix = open_npy(path)
    if (
        matrix.dtype.kind not in "fiu"
        or sum(size > 1 for size in matrix.shape) > 2
        or not matrix.size
    ):
        raise InputError(
            f"{path} holds {matrix.dtype} values of shape {matrix.shape}, not a matrix of real samples."
        )
    matrix = np.atleast_2d(matrix.squeeze())
    return matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T


def open_npy(path: Path) -> Any:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, TokenError, OverflowError) as error:
        raise InputError(f"{path} is not a whole NumPy array of numbers: {error}") from error
