"""Sensors that print a line of numbers for each sample: on standard input, from a command or over a serial port."""

import math
import os
import re
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from spanwatch_edge.sources.columns import Columns
from spanwatch_edge.sources.ports import Stream, open_port
from spanwatch_edge.sources.standard_input import standard_input
from spanwatch_shared.arrays import Floats

_LONGEST_LINE = 4096
_NO_SAMPLE = re.compile(rb"\s*#|\D*$")


class LineParser:
    """A garbled line is a sample that was taken but is unusable. Comments, headings and blank lines are not samples."""

    def __init__(self, count: int, names: Sequence[str] = (), *, mid_line: bool = False) -> None:
        self.complaint = ""
        self._count = count
        self._names = [name.casefold() for name in names]
        self._misorder = ""
        self._rest = b""
        self._mid_line = mid_line
        self._begun = False

    def parse(self, data: bytes) -> Floats:
        *lines, rest = (self._rest + data).replace(b"\r", b"\n").split(b"\n")
        self._rest = rest if len(rest) <= _LONGEST_LINE else b"?"
        if lines and self._mid_line:
            lines = lines[1:]
            self._mid_line = False
        rows = [
            row for line in lines if line and (row := self._row(line.removeprefix(b"\xef\xbb\xbf")))
        ]
        if self._misorder:
            raise OSError(self._misorder)
        samples = np.array(rows, dtype=np.float64).reshape(len(rows), self._count)
        samples[np.isinf(samples)] = np.nan
        return samples

    def _row(self, line: bytes) -> list[float] | None:
        cells = line.replace(b",", b" ").split()
        if b";" in line or (
            b"\t" in line and len(cells) != self._count
        ):  # Here a comma is the decimal mark.
            cells = line.replace(b",", b".").replace(b";", b" ").split()
        with suppress(ValueError):
            if len(cells) == self._count:
                row = [float(cell.strip(b'"')) for cell in cells]
                self._begun = True
                self.complaint = ""
                return row
        text = line[:60].decode(errors="replace")
        headings = [cell.strip(b'"').decode(errors="replace").casefold() for cell in cells]
        if headings != self._names and sorted(headings) == sorted(self._names):
            self._misorder = f"its columns are headed {text!r}; give `channels` in that order"
        self.complaint = (
            f"; expected {self._count} numbers a line, one for each of `channels`, and got {text!r}"
        )
        return [math.nan] * self._count if self._begun and not _NO_SAMPLE.match(line) else None


class LineSensor:
    def __init__(
        self, stream: Stream, parser: LineParser, columns: Columns, close: Callable[[], None]
    ) -> None:
        self.complaint = ""
        self.temperature_c: float | None = None
        self._stream = stream
        self._parser = parser
        self._columns = columns
        self._close = close

    def read(self, timeout_s: float) -> Floats:
        samples, self.temperature_c = self._columns.split(
            self._parser.parse(self._stream.read(timeout_s))
        )
        self.complaint = self._parser.complaint
        return samples

    def close(self) -> None:
        self._close()


def open_stdin(parser: LineParser, columns: Columns) -> LineSensor:
    """The parser outlives a stall, as the stream does: half a line may be waiting in it."""
    return LineSensor(standard_input(), parser, columns, lambda: None)


def open_command(words: list[str], columns: Columns, headings: Sequence[str] = ()) -> LineSensor:
    process = subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
    )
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

    return LineSensor(
        Stream(output.fileno(), ended), LineParser(columns.count, headings), columns, close
    )


def open_serial(
    device: str, baud: int, columns: Columns, headings: Sequence[str] = ()
) -> LineSensor:
    port = open_port(device, baud)
    stream = Stream(port.fileno(), lambda: "it was unplugged")
    return LineSensor(
        stream, LineParser(columns.count, headings, mid_line=True), columns, port.close
    )
