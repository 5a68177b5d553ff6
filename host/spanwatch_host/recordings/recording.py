"""The one type that every reader gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spanwatch_host.recordings.options import channel_names, check_rate
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS, default_names
from spanwatch_shared.signal.units import COUNTS, known_unit, metres_per_s2

_CHUNK_ROWS = 1 << 17
_CHUNK_VALUES = 1 << 21


def chunk_rows(width: int) -> int:
    """How many rows to read at once, so that memory does not grow with the number of columns."""
    return max(1, min(_CHUNK_ROWS, _CHUNK_VALUES // width))


@dataclass(frozen=True, kw_only=True)
class Recording:
    name: str
    rate_hz: float
    unit: str
    """As the file has it. Blocks are in m/s² if it is `calibrated`."""
    channels: tuple[str, ...]
    named: bool = True
    """False if the channels' names are only `ch1`, `ch2` and so on."""
    start: float | None = None
    """Unix time of the first sample."""
    node: str | None = None
    """The node that recorded it."""
    other_columns: tuple[tuple[str, str], ...] = ()
    """The file's columns that are no channels: each one's name, and what it was taken for."""
    others: tuple[str, ...] = ()
    """The titles of its blocks' other measurements."""
    blocks: Callable[[], Iterator[Block]]
    """Reads the signal from its start, each time that it is called."""

    @property
    def calibrated(self) -> bool:
        """False for raw readings, such as counts or volts: blocks hold them as they are, and not in m/s²."""
        return all(known_unit(unit) for unit in self.unit.split(", "))

    def select(self, columns: Sequence[int], names: Sequence[str]) -> "Recording":
        def blocks() -> Iterator[Block]:
            return (replace(block, samples=block.samples[:, columns]) for block in self.blocks())

        whole = list(columns) == list(range(len(self.channels)))
        return replace(
            self, channels=tuple(names), named=True, blocks=self.blocks if whole else blocks
        )


def from_array(
    samples: Floats,
    *,
    rate_hz: float,
    unit: str,
    channels: Sequence[str] | None = None,
    name: str = "array",
    start: float | None = None,
    temperature_c: float | None = None,
) -> Recording:
    """A recording of samples in memory, shape (samples, channels) or (samples,). `unit` may be `counts`."""
    table = np.asarray(samples)
    factor = 1.0 if unit == COUNTS else metres_per_s2(unit)
    check_rate(rate_hz, name)
    if table.dtype.kind not in "fiu" or table.ndim not in (1, 2) or not table.size:
        raise InputError(
            f"`samples` holds {table.dtype} values of shape {table.shape}. Give numbers of shape (samples, channels)."
        )
    table = table.reshape(len(table), -1)
    if table.shape[1] > max(len(table), MAX_CHANNELS):
        raise InputError(
            f"`samples` has shape {table.shape}. Transpose it, so that each column is a channel."
        )
    channels = None if channels is None else channel_names(channels)
    if channels is not None and len(channels) != table.shape[1]:
        raise InputError(
            f"`samples` has {table.shape[1]} columns, but `channels` has {len(channels)} names."
        )

    def blocks() -> Iterator[Block]:
        for first in range(0, len(table), rows := chunk_rows(table.shape[1])):
            values = np.multiply(table[first : first + rows], factor, dtype=np.float64)
            yield Block(
                values,
                rate_hz,
                None if start is None else start + first / rate_hz,
                0,
                temperature_c,
            )

    names = tuple(channels or default_names(table.shape[1]))
    return Recording(
        name=name,
        rate_hz=rate_hz,
        unit=unit,
        channels=names,
        named=bool(channels),
        start=start,
        blocks=blocks,
    )
