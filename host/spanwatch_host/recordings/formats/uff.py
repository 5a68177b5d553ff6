"""Time responses in Universal File Format (data set 58, text or binary).

pyuff reads the headers. It would load a whole file, at several times its size, so the samples are read here in pieces.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from pyuff import UFF

from spanwatch_host.reading.delimited_layout import decode
from spanwatch_host.recordings.columns import SECONDS, Column
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.formats.notes import Notes
from spanwatch_host.recordings.formats.series import StoredSeries, distinct, side_by_side
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import known_unit

_TIME_RESPONSE = 1
_TIME = 17
_ACCELERATION = 12
_UNSPECIFIED = (0, 1)
_SINGLE = 2
_DOUBLE = 4
_D_AS_E = bytes.maketrans(b"Dd", b"Ee")
_DIRECTIONS = {1: "+X", 2: "+Y", 3: "+Z", -1: "-X", -2: "-Y", -3: "-Z"}
_ROTATIONS = {4: "+RX", 5: "+RY", 6: "+RZ", -4: "-RX", -5: "-RY", -6: "-RZ"}
_DELIMITER = re.compile(rb"    -1(?: {74}| *[\r\n]| *\Z)")
_HEADER_LINES = 13
_HEADER_BYTES = 4096
_SCAN_BYTES = 1 << 22
_SHORT_CELL = 13
_LONG_CELL = 20
_TIME_ROUNDING = 1.5e-5
"""Times have six digits, and so has the step that is measured on them."""


@dataclass(frozen=True)
class _Function:
    head: Mapping[str, Any]
    body: range
    """Where its samples lie in the file."""

    @property
    def has_times(self) -> bool:
        """Whether each sample follows its own time."""
        return bool(self.head["abscissa_spacing"] == 0)


@dataclass(frozen=True)
class _Spacing:
    """In the unit of a function's abscissa."""

    first: float
    step: float


def read(path: Path, options: ReadOptions) -> Contents:
    functions = [function for function in _functions(path) if _is_time_response(function.head)]
    heads = [function.head for function in functions]
    if not heads:
        raise InputError(
            f"{path} holds no time response (data set 58, function type 1). Export the time signals."
        )
    directions = _DIRECTIONS | _ROTATIONS
    points = [f"{head['rsp_node']}{directions.get(head['rsp_dir'], '')}" for head in heads]
    names = distinct(points, [f"{point} ({number})" for number, point in enumerate(points, 1)])
    # Each function has the date at which it was written, which does not say that they start apart.
    start = Notes({"start": heads[0]["id3"]}).start(options, str(path))
    spacings = [
        _spacing(path, function, name) for function, name in zip(functions, names, strict=True)
    ]
    earliest = min(spacing.first for spacing in spacings)
    found = [
        StoredSeries(
            columns=[_column(name, head)],
            length=head["num_pts"],
            runs=partial(_runs, function, round((spacing.first - earliest) / spacing.step)),
            rate_hz=Notes(
                {"dt": spacing.step * SECONDS.get(head["abscissa_axis_units_lab"], 1)}
            ).rate_hz(),
            start=start,
        )
        for function, head, name, spacing in zip(functions, heads, names, spacings, strict=True)
    ]
    return side_by_side(str(path), found, options, lambda: path.open("rb"))


def _spacing(path: Path, function: _Function, name: str) -> _Spacing:
    """Take the header's spacing, or else measure it on the samples' own times."""
    if not function.has_times:
        if not function.head["abscissa_inc"] > 0:
            raise InputError(f"{path} gives no time step for {name}. Export it again.")
        return _Spacing(function.head["abscissa_min"], function.head["abscissa_inc"])
    with path.open("rb") as file:
        times = np.concatenate([run[:, 0] for run in _records(function, file, _SCAN_BYTES // 32)])
    times = times.astype(np.float64)
    step = float(f"{(times[-1] - times[0]) / max(len(times) - 1, 1):.6g}")
    off = np.abs(times - times[0] - step * np.arange(len(times)))
    if not (step > 0 and (off <= step / 4 + _TIME_ROUNDING * np.abs(times)).all()):
        raise InputError(
            f"The samples of {name} in {path} are unevenly spaced, most of all near sample {off.argmax() + 1:,}. "
            "Export them with an even spacing."
        )
    return _Spacing(float(times[0]), step)


def _column(name: str, head: Mapping[str, Any]) -> Column:
    unit = head["ordinate_axis_units_lab"]
    quantity = head["ordinate_spec_data_type"]
    unit = None if unit in ("NONE", "") else unit
    if head["rsp_dir"] in _ROTATIONS:
        return Column(name, unit, is_acceleration=False)
    is_acceleration = (
        None if quantity in _UNSPECIFIED or known_unit(unit or "") else quantity == _ACCELERATION
    )
    return Column(name, unit, is_acceleration=is_acceleration)


def _is_time_response(head: Mapping[str, Any]) -> bool:
    over_time = head["func_type"] == _TIME_RESPONSE or (
        head["func_type"],
        head["abscissa_spec_data_type"],
    ) == (
        0,
        _TIME,
    )
    return over_time and head["ord_data_type"] in (_SINGLE, _DOUBLE)


def _functions(path: Path) -> list[_Function]:
    headers = []
    bodies = []
    with path.open("rb") as file:
        for start, stop in pairwise([*_delimiters(file), path.stat().st_size]):
            file.seek(start)
            lines = file.read(min(stop - start, _HEADER_BYTES)).splitlines(keepends=True)[
                :_HEADER_LINES
            ]
            if len(lines) > 1 and lines[1][:6].strip() == b"58":
                if len(lines) < _HEADER_LINES:
                    raise InputError(
                        f"{path} has a data set 58 whose header is cut short. Copy or export it again."
                    )
                bodies.append(range(start + sum(map(len, lines)), stop))
                lines[8] = lines[8].translate(_D_AS_E)
                # pyuff takes UTF-8 alone, and Windows programs write m/s² in their own code page.
                headers.append(
                    b"".join(line if line.isascii() else _in_utf_8(line, path) for line in lines)
                )
    with TemporaryDirectory() as folder:
        (outline := Path(folder, "headers.uff")).write_bytes(
            b"".join(header + b"    -1\n" for header in headers)
        )
        sets = UFF(str(outline))
        return [
            _Function(sets.read_sets(place, header_only=True), body)
            for place, body in enumerate(bodies)
        ]


def _in_utf_8(line: bytes, path: Path) -> bytes:
    return decode(line, str(path))[0].encode()


def _delimiters(file: BinaryIO) -> Iterator[int]:
    offset = 0
    while content := file.read(_SCAN_BYTES + _HEADER_BYTES):
        yield from (
            offset + found.start()
            for found in _DELIMITER.finditer(content)
            if found.start() < _SCAN_BYTES
        )
        offset = file.seek(offset + _SCAN_BYTES)


def _runs(function: _Function, first: int, file: BinaryIO, rows: int) -> Iterator[tuple[int, Any]]:
    for run in _records(function, file, rows):
        yield first, run[:, -1]
        first += len(run)


def _records(function: _Function, file: BinaryIO, rows: int) -> Iterator[Any]:
    """Read the samples, each in a row after its time if it has one."""
    done = 0
    count = function.head["num_pts"]
    for run in (_binary if function.head["binary"] else _text)(function, file, rows):
        yield run[: count - done]
        done += len(run)
        if done >= count:
            return
    raise ValueError(f"a function has {done:,} of its {count:,} samples")


def _binary(function: _Function, file: BinaryIO, rows: int) -> Iterator[Any]:
    order = "<" if function.head["byte_ordering"] == 1 else ">"
    sizes = [4 if function.head["ord_data_type"] == _SINGLE else 8]
    if function.has_times:
        # The standard has times in single precision, but some programs give them that of the samples.
        is_wide = len(function.body) >= 2 * sizes[0] * function.head["num_pts"]
        sizes.insert(0, sizes[0] if is_wide else 4)
    kind = np.dtype([(f"f{place}", f"{order}f{size}") for place, size in enumerate(sizes)])
    for offset in function.body[:: rows * kind.itemsize]:
        file.seek(offset)
        count = min(rows, (function.body.stop - offset) // kind.itemsize)
        yield structured_to_unstructured(np.fromfile(file, kind, count))


def _text(function: _Function, file: BinaryIO, rows: int) -> Iterator[Any]:
    widths = [_SHORT_CELL if function.head["ord_data_type"] == _SINGLE else _LONG_CELL]
    if function.has_times:
        widths.insert(0, _SHORT_CELL)
    kind = np.dtype([(f"f{place}", f"S{width}") for place, width in enumerate(widths)])
    offset = function.body.start
    while offset < function.body.stop:
        file.seek(offset)
        content = file.read(min(rows * kind.itemsize, function.body.stop - offset))
        # A line that is cut in two waits for the next piece.
        content = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1] or content
        offset += len(content)
        lines = (line.rstrip() for line in content.translate(_D_AS_E).splitlines())
        cells = b"".join([line + b" " * (-len(line) % kind.itemsize) for line in lines])
        yield structured_to_unstructured(np.frombuffer(cells, kind), np.float64)
