"""Analog Devices' ADXL355 over SPI, at ±2 g, through its FIFO."""

import queue
import threading
import time
from contextlib import suppress

import numpy as np

from spanwatch_edge.sources.gaps import LONGEST_GAP_S, gap
from spanwatch_edge.sources.spi import SpiDevice
from spanwatch_edge.sources.temperature import mean_temperature
from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.units import GRAVITY

RATES_HZ = {500.0: 3, 250.0: 4, 125.0: 5, 62.5: 6, 31.25: 7}
"""And their codes. The chip's faster ones fill its FIFO sooner than Linux can be trusted to empty it."""

_SPEED_HZ = 2_000_000
_IDENTITY = b"\xad\x1d\xed"
_TEMPERATURE = 0x06
_FIFO_DATA = 0x11
_FILTER = 0x28
_SYNC = 0x2B
_RANGE = 0x2C
_POWER = 0x2D
_SELF_TEST = 0x2E
_OFFSETS = range(0x1E, 0x24)
_MEASURE = 0x00
_STANDBY = 0x01
_TWO_G = 0x81
_OVERRUN = 0x04
_X_MARK = 0x01
_EMPTY = 0x02
_FIFO_ENTRIES = 96
_METRES_PER_S2 = 3.9e-6 * GRAVITY


class Adxl355:
    """The FIFO holds 32 samples, a quarter of a second at 125 Hz. A thread empties it while the node scores."""

    complaint = "; it answers, but does not measure"

    def __init__(self, path: str, rate_hz: float) -> None:
        self.temperature_c: float | None = None
        self._rate_hz = rate_hz
        self._entries = np.empty((0, 3), dtype=np.uint8)
        self._pieces: queue.SimpleQueue[Floats | OSError] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._spi = SpiDevice(path, _SPEED_HZ)
        try:
            self._start()
        except OSError:
            self._spi.close()
            raise
        self._thread = threading.Thread(target=self._keep_emptying, name="adxl355", daemon=True)
        self._thread.start()

    def read(self, timeout_s: float) -> Floats:
        pieces: list[Floats] = [np.empty((0, 3))]
        with suppress(queue.Empty):
            while len(pieces) == 1 or not self._pieces.empty():
                if isinstance(piece := self._pieces.get(timeout=timeout_s), OSError):
                    raise piece
                pieces.append(piece)
        return np.concatenate(pieces)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        with suppress(OSError):
            self._set(_POWER, _STANDBY)
        self._spi.close()

    def _start(self) -> None:
        self._status()
        self._set(_POWER, _STANDBY)  # It takes settings only in standby.
        for register in (*_OFFSETS, _SYNC, _SELF_TEST):
            self._set(register, 0)
        self._set(_RANGE, _TWO_G)
        self._set(_FILTER, RATES_HZ[self._rate_hz])
        self._get(_FIFO_DATA, 3 * _FIFO_ENTRIES)
        self._status()
        self._set(_POWER, _MEASURE)
        self._emptied_at = time.monotonic()

    def _keep_emptying(self) -> None:
        every_s = _FIFO_ENTRIES / 3 / self._rate_hz / 4
        try:
            while not self._closed.wait(every_s):
                if self._pieces.qsize() * every_s > LONGEST_GAP_S:
                    raise OSError("the node has fallen a minute behind it")
                self._measure_temperature()
                self._pieces.put(self._empty_fifo())
        except OSError as error:
            self._pieces.put(error)

    def _empty_fifo(self) -> Floats:
        overran_before, entries = self._status()
        # A read that stops inside a sample gives spikes.
        data = self._get(_FIFO_DATA, entries // 3 * 9)
        overran_meanwhile, waiting = self._status()
        now = time.monotonic()
        waited_s = now - self._emptied_at
        self._emptied_at = now
        if (
            overran_before or overran_meanwhile
        ):  # Nothing says where the break lies, so no entry is used.
            self._get(_FIFO_DATA, waiting // 3 * 9)
            self._entries = self._entries[:0]
            return gap(waited_s * self._rate_hz, 3, self._rate_hz)
        fresh = np.frombuffer(data, np.uint8).reshape(-1, 3)
        return self._samples(np.concatenate([self._entries, fresh[fresh[:, 2] & _EMPTY == 0]]))

    def _samples(self, entries: np.ndarray) -> Floats:
        """An entry is one axis: 20 bits, and flags. A sample starts at an x; one that is not yet whole is kept."""
        starts = np.flatnonzero(entries[:, 2] & _X_MARK)
        lengths = np.diff(starts, append=len(entries))
        self._entries = entries[:0]
        if len(starts) and lengths[-1] < 3:
            self._entries = entries[starts[-1] :]
            starts = starts[:-1]
            lengths = lengths[:-1]
        high, middle, low = entries.astype(np.int32).T
        values = (high << 24 | middle << 16 | low << 8) >> 12
        samples: Floats = values[starts[:, None] + np.arange(3)] * _METRES_PER_S2
        samples[lengths != 3] = np.nan
        return samples

    def _measure_temperature(self) -> None:
        # The two bytes are not latched together, so a reading can be torn; two whose high bytes agree are not.
        first = self._get(_TEMPERATURE, 2)
        second = self._get(_TEMPERATURE, 2)
        if first[0] == second[0]:
            raw = int.from_bytes(first) & 0xFFF
            self.temperature_c = mean_temperature(np.array([25 - (raw - 1885) / 9.05]))

    def _status(self) -> tuple[bool, int]:
        """Whether the FIFO has overrun since this was last asked, and how many entries it holds."""
        registers = self._get(0, 6)
        if registers[:3] != _IDENTITY:
            found = registers[:3].hex(" ")
            expected = _IDENTITY.hex(" ")
            raise OSError(
                f"its id reads {found}, where an ADXL355's is {expected}; check its wiring and power"
            )
        return bool(registers[4] & _OVERRUN), min(registers[5] & 0x7F, _FIFO_ENTRIES)

    def _get(self, register: int, count: int) -> bytes:
        return self._spi.exchange(bytes([register << 1 | 1]) + bytes(count))[1:] if count else b""

    def _set(self, register: int, value: int) -> None:
        self._spi.exchange(bytes([register << 1, value]))
