"""A recording, played as if it were a sensor: a plain NumPy array, or the records that `spanwatch convert` writes."""

import math
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from spanwatch_edge.sources.columns import Columns
from spanwatch_edge.sources.temperature import Latest
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import RECORD_TIME, TEMPERATURE_EVERY_S, Block
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS, find_columns

_BLOCK_VALUES = 18_000
_BEAT_S = 0.1
_LONGEST_GAP_S = 600.0
"""A longer gap is a pause between recordings: it breaks the signal, but its empty minutes are not reported."""
_YEAR_S = 365 * 86400
_CONVERT = "Make one of any recording with: spanwatch convert RECORDING --out FILE.npy"


class Replay:
    """Reads the file piece by piece, since the pages of a memory map would count as the node's memory."""

    live = False
    fault = ""

    def __init__(
        self,
        path: Path,
        rate_hz: float | None,
        scale: float | None,
        speed: float,
        channels: list[str] | None,
        *,
        keep_dates: bool = False,
    ) -> None:
        try:
            array = npy.open_memmap(path, mode="r")
        except (ValueError, EOFError) as error:
            raise InputError(f"{path} is not a whole .npy file of numbers. {_CONVERT}") from error
        self._fields = array.dtype.names or ()
        if self._fields[:1] == (RECORD_TIME,) and array.ndim == 1 and len(array) > 1:
            self._describe_records(path, array, rate_hz, channels)
        else:
            self._describe_array(path, array, rate_hz, scale, channels)
        if self.layout.count > MAX_CHANNELS:
            raise InputError(
                f"{path} has {self.layout.count} channels; expected at most {MAX_CHANNELS}."
            )
        if keep_dates and not (self._fields and array[0][RECORD_TIME] > _YEAR_S):
            raise InputError(
                f"`keep_dates` is set, but {path} has no dates. Convert a recording that has them."
            )
        self._dtype = array.dtype
        self._offset = array.offset
        self._file = path.open("rb")
        self._speed = speed
        self._keep_dates = keep_dates
        self._temperature = Latest()
        self._position = 0
        self._started: float | None = None
        self._due_s: float | None = None

    def read(self) -> Block | None:
        if self._position == self._rows:
            return None
        rate_hz = self.layout.rate_hz
        rows = min(_BLOCK_VALUES // self._columns.count, self._rows - self._position)
        if self._columns.thermometer is not None:
            stride = round(TEMPERATURE_EVERY_S * rate_hz)
            rows = min(rows, stride - self._position % stride)
        if self._speed and math.isfinite(self._speed):
            rows = min(rows, self._wait_for(rows))
        values, first_s, lost = (
            self._load_records(rows) if self._fields else (self._load_array(rows), None, 0)
        )
        values, temperature_c = self._columns.split(values)
        self._position += len(values)
        played_s = self._position / rate_hz if self._due_s is None else self._due_s
        self._temperature.note(temperature_c, played_s)
        block = Block(
            values,
            rate_hz,
            first_s if self._keep_dates else None,
            lost,
            self._temperature.at(played_s),
        )
        return self.layout.with_others_apart(block)

    def close(self) -> None:
        self._file.close()

    def _describe_array(
        self,
        path: Path,
        array: Any,
        rate_hz: float | None,
        scale: float | None,
        channels: list[str] | None,
    ) -> None:
        if array.ndim not in (1, 2) or array.dtype.kind not in "fiu" or array.size == 0:
            raise InputError(
                f"{path} holds {array.dtype} of shape {array.shape}; expected samples × channels. {_CONVERT}"
            )
        if rate_hz is None or scale is None:
            raise InputError(
                f"{path} does not say its rate and unit. Set `rate` and `unit`: --rate 100 --unit g."
            )
        shape = array.shape if array.ndim == 2 else (len(array), 1)
        self._rows = max(shape)
        count = min(shape)
        if channels and len(channels) != count:
            raise InputError(
                f"{path} has {count} channels; expected the {len(channels)} that `channels` names."
            )
        self._columns = Columns(count, scale, channels)
        self.layout = self._columns.layout(str(path), rate_hz)
        self._by_channel = (shape[0] < shape[1]) == array.flags.c_contiguous

    def _describe_records(
        self, path: Path, array: Any, rate_hz: float | None, channels: list[str] | None
    ) -> None:
        steps_s = np.diff(array[:_BLOCK_VALUES][RECORD_TIME])
        if not steps_s.min() > 0:
            raise InputError(f"The times in {path} do not rise. {_CONVERT}")
        found_hz = float(f"{1 / steps_s[steps_s < 1.5 * steps_s.min()].mean():.7g}")
        if rate_hz is not None and abs(rate_hz / found_hz - 1) > 0.02:
            raise InputError(
                f"{path} is sampled at {found_hz:g} Hz, but `rate` is {rate_hz:g}. Leave it out."
            )
        # Every acceleration has its unit in its name.
        self._rows = len(array)
        self._columns = Columns(len(self._fields) - 1, None, self._fields[1:])
        self.layout = self._columns.layout(str(path), found_hz)
        if channels:
            find_columns(
                Columns(len(channels), 1, channels).names,
                self.layout.channels,
                self.layout.count,
                str(path),
            )

    def _wait_for(self, rows: int) -> int:
        """Sleep until `rows` are due, or for one beat; how many are due then."""
        if self._started is None:
            self._started = time.monotonic()
        per_s = self._speed * self.layout.rate_hz
        time.sleep(
            min(max(self._started + (self._position + rows) / per_s - time.monotonic(), 0), _BEAT_S)
        )
        return int((time.monotonic() - self._started) * per_s) - self._position

    def _load_array(self, rows: int) -> Floats:
        count = self._columns.count
        if self._by_channel:
            values = np.column_stack(
                [self._items(i * self._rows + self._position, rows) for i in range(count)]
            )
            return values.astype(np.float64)
        return (
            self._items(self._position * count, rows * count)
            .reshape(rows, count)
            .astype(np.float64)
        )

    def _load_records(self, rows: int) -> tuple[Floats, float | None, int]:
        """The rows up to the next gap, the time of the first, and how many samples were lost before it."""
        records = self._items(self._position, rows)
        rate_hz = self.layout.rate_hz
        if len(jumps := np.flatnonzero(np.diff(records[RECORD_TIME]) > 1.5 / rate_hz)):
            records = records[: jumps[0] + 1]
        values = np.column_stack([records[name] for name in self._fields[1:]]).astype(np.float64)
        if not rows:
            return values, None, 0
        first_s = float(records[RECORD_TIME][0])
        gap_s = 0.0 if self._due_s is None else max(first_s - self._due_s, 0.0)
        self._due_s = float(records[RECORD_TIME][-1]) + 1 / rate_hz
        return values, first_s, 1 if gap_s > _LONGEST_GAP_S else round(gap_s * rate_hz)

    def _items(self, start: int, count: int) -> np.ndarray:
        self._file.seek(self._offset + start * self._dtype.itemsize)
        data = self._file.read(count * self._dtype.itemsize)
        if len(data) < count * self._dtype.itemsize:
            raise InputError(f"{self.layout.name} was cut short during the replay.")
        return np.frombuffer(data, self._dtype)
