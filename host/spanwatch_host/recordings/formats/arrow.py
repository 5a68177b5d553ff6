"""Between Arrow and NumPy by way of buffers. Arrow's own conversions import pandas, which would double the start-up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spanwatch_shared.arrays import Floats

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def as_floats(column: Any) -> Floats:
    """A column of numbers, with NaN for each null."""
    array = _whole(column)
    if array.type == pa.int64() and len(array) and not array.null_count:
        return np.frombuffer(array.buffers()[1], np.int64, len(array), 8 * array.offset).astype(
            np.float64
        )
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    if not len(array):
        return np.empty(0)
    valid, data = array.buffers()
    values = np.frombuffer(data, np.float64, len(array), 8 * array.offset)
    if not array.null_count:
        return values
    known = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")[array.offset :][
        : len(array)
    ]
    return np.where(known, values, np.nan)


def as_seconds(column: Any) -> Floats:
    """A column of timestamps or durations."""
    array = _whole(column)
    return as_floats(array.view(pa.int64())) / _PER_SECOND[array.type.unit]


def as_codes(column: Any, codes: dict[str, int]) -> Floats:
    """A column of labels as the numbers that `codes` has for them. New labels are added to it."""
    array = _whole(column)
    array = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    known = [
        codes.setdefault(str(label).strip(), len(codes)) for label in array.dictionary.to_pylist()
    ]
    return np.array([*known, np.nan])[
        np.nan_to_num(as_floats(array.indices), nan=-1).astype(np.int64)
    ]


def as_strings(texts: Sequence[str]) -> Any:
    cells = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, cells)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(cells), pa.py_buffer(ends), pa.py_buffer(b"".join(cells))
    )


def joined(columns: Sequence[Any]) -> Any:
    """Columns of strings as one, with a blank between the cells of a row."""
    if len(columns) == 1:
        return _whole(columns[0])
    from pyarrow.compute import binary_join_element_wise

    return _whole(binary_join_element_wise(*columns, as_strings([" "])[0]))


def _whole(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
