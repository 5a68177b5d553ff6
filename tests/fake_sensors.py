"""Stand-ins for sensors, written from their makers' and the kernel's documents. None was compared with hardware."""

import ctypes
import os
import struct
import threading
from collections import deque
from contextlib import suppress


class FakeAdxl355:
    """Takes the place of `fcntl.ioctl` on a spidev device."""

    def __init__(self):
        self.registers = bytearray(0x30)
        self.registers[:3] = [0xAD, 0x1D, 0xED]
        self.registers[6:8] = (1885 + 181).to_bytes(2)  # 5 °C.
        self.registers[0x2C:0x2E] = [0x83, 0x00]  # Left measuring, at ±8 g, by some other program.
        self.fifo = deque([b"\x11\x11\x11", b"\x22\x22\x20", b"\x33\x33\x30"], maxlen=96)
        self.plugged_in = True
        self._lock = threading.Lock()

    def measure(self, *counts, first_axis=0):
        """Each count is one axis's, in turn."""
        with self._lock:
            for place, count in enumerate(counts, first_axis):
                self.registers[4] |= 0x04 if len(self.fifo) == 96 else 0
                self.fifo.append(((count & 0xFFFFF) << 4 | (place % 3 == 0)).to_bytes(3))

    def ioctl(self, _descriptor, request, argument):
        assert request & 0xFF00 == ord("k") << 8 and request >> 16 == 0x4000 | len(argument)
        if request & 0xFF == 1:
            assert argument == b"\0", "the chip speaks SPI mode 0"
            return
        sending, receiving, length, speed_hz = struct.unpack_from("=QQII", argument)
        assert 100e3 <= speed_hz <= 10e6
        with self._lock:
            answer = (
                self._answer(ctypes.string_at(sending, length))
                if self.plugged_in
                else b"\xff" * length
            )
        ctypes.memmove(receiving, answer, length)

    def _answer(self, sent):
        register, count = sent[0] >> 1, len(sent) - 1
        if not sent[0] & 1:
            if register == 0x2D or self.registers[0x2D] & 1:
                self.registers[register] = sent[1]
            return bytes(len(sent))
        if register == 0x11:
            assert count % 9 == 0, "a read must not stop inside a sample"
            return b"\0" + b"".join(
                self.fifo.popleft() if self.fifo else b"\0\0\2" for _ in range(count // 3)
            )
        self.registers[5] = len(self.fifo)
        answer = b"\0" + bytes(self.registers[register : register + count])
        if register <= 4 < register + count:
            self.registers[4] = 0
        return answer


def epson_packet(counts, counter, temperature=5272):
    """By default at 15 °C."""
    body = struct.pack(">4iH", temperature, *counts, counter % 2**16)
    checksum = sum(high * 256 + low for high, low in zip(body[::2], body[1::2], strict=True))
    return b"\x80" + body + (checksum % 2**16).to_bytes(2) + b"\r"


class FakeEpson:
    """An M-A352 on a pseudo-terminal."""

    def __init__(self, product=b"A352"):
        self._line, self._port = os.openpty()
        self.device = os.ttyname(self._port)
        self.windows = [bytearray(128), bytearray(128)]
        self.windows[1][0x6A:0x6E] = product
        self.windows[1][0] = 0xE4  # Left giving tilt.
        self._window, self.sampling = 0, True
        threading.Thread(target=self._serve, daemon=True).start()

    def send(self, data):
        settings = self.windows[1]
        assert (
            self.sampling
            and settings[8] & 1
            and settings[12:14] == b"\x03\x47"
            and settings[0] == 0x04
        )
        os.write(self._line, data)

    def unplug(self):
        os.close(self._port)

    def _serve(self):
        with suppress(OSError), os.fdopen(self._line, "rb", buffering=0) as line:
            while first := line.read(1):
                if first != b"\r":
                    value, end = line.read(1), line.read(1)
                    assert end == b"\r"
                    self._obey(first[0], value[0])

    def _obey(self, address, value):
        registers = self.windows[self._window]
        if address == 0xFE:
            self._window = value
        elif (self._window, address) == (0, 0x83):
            self.sampling = value == 1
        elif address & 0x80 and not self.sampling:
            registers[address & 0x7F] = value
        elif not self.sampling:
            os.write(self._line, bytes([address, registers[address + 1], registers[address], 0x0D]))


def fake_iio(folder, name, channels, attributes, *, modern=True):
    """Makes `sys` and `dev`, and returns the descriptor to write scans to. `channels` has their types, by index."""
    elements, buffer = ("buffer0", "buffer0") if modern else ("scan_elements", "buffer")
    files = {
        "name": name,
        f"{buffer}/enable": 1,
        f"{buffer}/length": 2,
        "trigger/current_trigger": "",
        **attributes,
    }
    for index, (channel, kind) in enumerate(channels.items()):
        files |= {
            f"{elements}/in_{channel}_{key}": value
            for key, value in (("index", index), ("type", kind), ("en", 1))
        }
    files = {f"iio:device3/{path}": value for path, value in files.items()}
    files |= {
        "trigger0/name": "other-dev0",
        "trigger1/name": f"{name}-dev3",
        "iio:device0/name": "other",
    }
    files |= {"trigger2/name": "timer", "trigger2/sampling_frequency": 100}
    for path, value in files.items():
        (folder / "sys" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "sys" / path).write_text(f"{value}\n")
    (folder / "dev").mkdir()
    os.mkfifo(folder / "dev/iio:device3")
    return os.open(folder / "dev/iio:device3", os.O_RDWR)
