"""MATLAB files: the Z24 bridge's labelled layout, or any single matrix."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import MatReadError, loadmat

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents, chunks_of, orient
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_RATE_NAMES = ("fs", "rate", "rate_hz", "samplerate", "sample_rate", "sampling_rate")


def read(path: Path, options: ReadOptions) -> Contents:
    variables = _load(path)
    labelled = "data" in variables and "labelshulp" in variables
    matrices = ["data"] if labelled else [name for name, value in variables.items() if _is_signal(value)]
    if len(matrices) != 1:
        found = f"several ({', '.join(matrices)})" if matrices else "none"
        raise InputError(f"{path} should hold one matrix of samples, and holds {found}. Save that matrix alone.")
    width = orient(variables[matrices[0]], str(path)).shape[1]
    columns = (
        [Column(str(label).strip()) for label in variables["labelshulp"].ravel()] if labelled else [Column()] * width
    )
    if len(columns) != width:
        raise InputError(f"{path} has {width} channels but {len(columns)} labels.")
    scalars = {name.lower(): value.item() for name, value in variables.items() if value.size == 1}
    rates = [scalars[name] for name in _RATE_NAMES if isinstance(scalars.get(name), int | float)]

    def chunks() -> Iterator[Floats]:
        return chunks_of(orient(_load(path)[matrices[0]], str(path)))

    return Contents(
        columns=columns,
        chunks=chunks,
        rate_hz=float(rates[0]) if rates else None,
        unit=scalars["unit"] if isinstance(scalars.get("unit"), str) else None,
        usual_rate_hz=100.0 if labelled else None,
        usual_unit="g" if labelled else None,
    )


def _load(path: Path) -> dict[str, Any]:
    try:
        return {name: value for name, value in loadmat(path).items() if isinstance(value, np.ndarray)}
    except NotImplementedError as error:
        raise InputError(f"{path} is a version 7.3 MAT file. Save it with -v7.") from error
    except (MatReadError, ValueError, OSError, TypeError, IndexError, zlib.error) as error:
        raise InputError(f"{path} is not a whole MAT file: {error}") from error


def _is_signal(value: Any) -> bool:
    return bool(value.dtype.kind in "fiu" and max(value.shape) > 64)
