"""Epson's M-A352 on a serial port, sending each sample unasked."""

import struct
import termios
import time
from contextlib import suppress

import numpy as np

from spanwatch_edge.sources.gaps import with_gaps
from spanwatch_edge.sources.ports import Stream, open_port
from spanwatch_edge.sources.temperature import mean_temperature
from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.units import GRAVITY

RATES_HZ = {1000.0: (2, 10), 500.0: (3, 9), 200.0: (4, 8), 100.0: (5, 7), 50.0: (6, 6)}
"""And the codes of each and of Epson's filter for it, which cuts off at 460, 210, 60, 16 and 9 Hz."""
FACTORY_BAUD = 460800

# Registers, as (window, address). Each has 16 bits, which are read at once and written a byte at a time.
_MODE = (0, 0x02)
_DIAGNOSIS = (0, 0x04)
_SIGNALS, _TRIGGER, _RATE, _FILTER, _UART, _COMMAND, _BURST = (
    (1, address) for address in range(0, 14, 2)
)
_PRODUCT = [(1, 0x6A), (1, 0x6C)]
_WINDOW = 0x7E
_SAMPLING = 1
_CONFIGURING = 2
_NOT_READY = 0x400
_FILTER_BUSY = 0x20
_HARDWARE_ERROR = 0x60
_START = 0x80
_END = 0x0D

_PACKET = struct.Struct(">B4i2HB")
"""Start, temperature, x, y, z, counter, checksum, end."""
_WORDS = struct.Struct(">x9H")
_METRES_PER_S2 = GRAVITY / 2**24
_FIRST_PACKETS = 16
_PATIENCE_S = 2.0


class PacketReader:
    """A packet that is garbled or lost leaves a gap, which the next one's counter measures."""

    def __init__(self, rate_hz: float) -> None:
        self.temperature_c: float | None = None
        self._rate_hz = rate_hz
        self._rest = b""
        self._packets: list[tuple[int, ...]] = []
        self._counter: int | None = None
        self._step = 0

    def parse(self, data: bytes) -> Floats:
        data = self._rest + data
        at = 0
        while at + _PACKET.size <= len(data):
            start, *fields, checksum, end = _PACKET.unpack_from(data, at)
            if (start, end) == (_START, _END) and sum(
                _WORDS.unpack_from(data, at)
            ) % 2**16 == checksum:
                self._packets.append(tuple(fields))
                at += _PACKET.size
            else:
                at += 1
        self._rest = data[at:]
        if len(self._packets) < (1 if self._step else _FIRST_PACKETS):
            return np.empty((0, 3))
        packets = np.array(self._packets, dtype=np.int64)
        self._packets = []
        counters = packets[:, 4]
        # The counter runs at the sensor's inner rate, so its step from one sample to the next is learnt.
        self._step = self._step or int(np.sort(np.diff(counters) % 2**16)[len(counters) // 2])
        if self._step == 0:
            raise OSError("its sample counter stands still")
        steps = (
            np.diff(counters, prepend=counters[0] if self._counter is None else self._counter)
            % 2**16
        )
        self._counter = int(counters[-1])
        self.temperature_c = mean_temperature(34.987 - 0.0037918 * packets[:, 0])
        return with_gaps(
            packets[:, 1:4] * _METRES_PER_S2, np.ceil(steps / self._step) - 1, self._rate_hz
        )


class EpsonSensor:
    complaint = "; it was set up, but sends no sound packet"

    def __init__(self, device: str, baud: int, rate_hz: float) -> None:
        self.temperature_c: float | None = None
        self._port = open_port(device, baud)
        try:
            self._start(rate_hz)
        except (OSError, termios.error) as error:
            self._port.close()
            raise OSError(*error.args) from error
        self._stream = Stream(self._port.fileno(), lambda: "it was unplugged")
        self._packets = PacketReader(rate_hz)

    def read(self, timeout_s: float) -> Floats:
        samples = self._packets.parse(self._stream.read(timeout_s))
        self.temperature_c = self._packets.temperature_c
        return samples

    def close(self) -> None:
        with suppress(OSError):
            self._set(_MODE, high=_CONFIGURING)
        self._port.close()

    def _start(self, rate_hz: float) -> None:
        """Nothing is written to the sensor's flash, so it is as it was after a power cut."""
        self._send(_END)  # This ends whatever command a killed program left half sent.
        self._set(_MODE, high=_CONFIGURING)
        time.sleep(0.2)
        self._port.reset_input_buffer()
        self._wait_until_clear(_COMMAND, _NOT_READY)
        product = b"".join(self._get(each).to_bytes(2, "little") for each in _PRODUCT).decode(
            errors="replace"
        )
        if product != "A352":
            raise OSError(f"it is an Epson {product!r}, not an A352")
        if self._get(_DIAGNOSIS) & _HARDWARE_ERROR:
            raise OSError("it reports a hardware error")
        rate, low_pass = RATES_HZ[rate_hz]
        self._set(
            _TRIGGER, low=self._get(_TRIGGER) & 0x06
        )  # Its own clock, not an external trigger.
        self._set(_SIGNALS, low=self._get(_SIGNALS) & 0x1F)  # Acceleration on each axis, not tilt.
        self._set(_RATE, high=rate)
        self._set(_FILTER, low=low_pass)
        self._wait_until_clear(_FILTER, _FILTER_BUSY)
        self._set(_UART, low=0x01)
        self._set(_BURST, low=0x03, high=0x47)  # The fields of _PACKET.
        self._set(_MODE, high=_SAMPLING)

    def _wait_until_clear(self, register: tuple[int, int], bit: int) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while self._get(register) & bit:
            if time.monotonic() > deadline:
                raise OSError("it stays busy; switch its power off and on")

    def _get(self, register: tuple[int, int]) -> int:
        window, address = register
        self._send(_WINDOW | 0x80, window, _END)
        self._send(address, 0, _END)
        answer = self._port.read(4)
        if len(answer) < 4 or (answer[0], answer[3]) != (address, _END):
            raise OSError(
                f"no Epson sensor answers at {self._port.baudrate} baud; check its wiring and `baud`"
            )
        return int.from_bytes(answer[1:3])

    def _set(
        self, register: tuple[int, int], *, low: int | None = None, high: int | None = None
    ) -> None:
        window, address = register
        self._send(_WINDOW | 0x80, window, _END)
        for place, value in ((address, low), (address + 1, high)):
            if value is not None:
                self._send(place | 0x80, value, _END)

    def _send(self, *command: int) -> None:
        self._port.write(bytes(command))
        time.sleep(
            0.002
        )  # It needs 350 µs between commands, and a USB adapter sends once a millisecond.
