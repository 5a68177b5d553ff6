"""Sensors that print a line of numbers for each sample: on standard input, from a command or over a serial port."""

import math
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from spanwatch_shared.arrays import Floats

_LONGEST_LINE = 4096
_GATHER_S = 0.05
_NO_SAMPLE = re.compile(rb"\s*#|\D*$")


class LineParser:
    """A garbled line is a sample that was taken but is unusable. Comments, headings and blank lines are not samples."""

    def __init__(self, count: int, *, mid_line: bool = False) -> None:
        self.complaint = ""
        self._count = count
        self._rest = b""
        self._mid_line = mid_line
        self._begun = False

    def parse(self, data: bytes) -> Floats:
        *lines, rest = (self._rest + data).replace(b"\r", b"\n").split(b"\n")
        self._rest = rest if len(rest) <= _LONGEST_LINE else b"?"
        if lines and self._mid_line:
            lines, self._mid_line = lines[1:], False
        rows = [row for line in lines if line and (row := self._row(line.removeprefix(b"\xef\xbb\xbf")))]
        samples = np.array(rows, dtype=np.float64).reshape(len(rows), self._count)
        samples[np.isinf(samples)] = np.nan
        return samples

    def _row(self, line: bytes) -> list[float] | None:
        cells = line.replace(b",", b" ").split()
        if b";" in line or (b"\t" in line and len(cells) != self._count):  # Here a comma is the decimal mark.
            cells = line.replace(b",", b".").replace(b";", b" ").split()
        with suppress(ValueError):
            if len(cells) == self._count:
                row = [float(cell.strip(b'"')) for cell in cells]
                self._begun, self.complaint = True, ""
                return row
        text = line[:60].decode(errors="replace")
        self.complaint = f"; expected {self._count} numbers a line, one for each of `channels`, and got {text!r}"
        return [math.nan] * self._count if self._begun and not _NO_SAMPLE.match(line) else None


class LineSensor:
    def __init__(
        self, descriptor: int, parser: LineParser, scale: float, close: Callable[[], None], ended: Callable[[], str]
    ) -> None:
        self.complaint = ""
        self._descriptor = descriptor
        self._parser = parser
        self._scale = scale
        self._close = close
        self._ended = ended
        self._keeping_up = False

    def read(self, timeout_s: float) -> Floats:
        if self._keeping_up:
            time.sleep(_GATHER_S)  # Waking for every line would cost more than all the scoring.
        data = b""
        if select.select([self._descriptor], [], [], timeout_s)[0]:
            data = os.read(self._descriptor, 65536)
            if not data:
                raise OSError(self._ended())
        self._keeping_up = 0 < len(data) < 1024
        samples = self._parser.parse(data) * self._scale
        self.complaint = self._parser.complaint
        return samples

    def close(self) -> None:
        self._close()


def open_stdin(parser: LineParser, scale: float) -> LineSensor:
    """The parser outlives a stall, as the stream does: half a line may be waiting in it."""
    return LineSensor(0, parser, scale, lambda: None, lambda: "it has ended")


def open_command(words: list[str], count: int, scale: float) -> LineSensor:
    process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True)
    output = process.stdout
    assert output is not None

    def close() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        output.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)

    def ended() -> str:
        with suppress(subprocess.TimeoutExpired):
            return f"it exited with status {process.wait(0.2)}"
        return "it closed its output"

    return LineSensor(output.fileno(), LineParser(count), scale, close, ended)


def open_serial(device: str, baud: int, count: int, scale: float) -> LineSensor:
    import serial

    try:
        port = serial.Serial(device, baud, exclusive=True)
    except ValueError as error:
        raise OSError(str(error)) from error
    return LineSensor(port.fileno(), LineParser(count, mid_line=True), scale, port.close, lambda: "it was unplugged")
