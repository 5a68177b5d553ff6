"""NumPy's `.npy`: one matrix."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents, orient
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import CHUNK_SAMPLES
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError


def read(path: Path, options: ReadOptions) -> Contents:
    count, width = orient(open_npy(path), str(path)).shape

    def chunks() -> Iterator[Floats]:
        # A new mapping for each chunk lets go of the pages already read.
        for first in range(0, count, CHUNK_SAMPLES):
            yield np.array(orient(open_npy(path), str(path))[first : first + CHUNK_SAMPLES], dtype=np.float64)

    return Contents(columns=[Column()] * width, chunks=chunks)


def open_npy(path: Path) -> Any:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, TokenError, OverflowError) as error:
        raise InputError(f"{path} is not a whole NumPy array of numbers: {error}") from error
