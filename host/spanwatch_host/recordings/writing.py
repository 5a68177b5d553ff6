"""A recording as a file that the readers take back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from spanwatch_host.recordings.formats.series import SAME_RATE
from spanwatch_host.recordings.recording import Recording
from spanwatch_host.recordings.streams import in_sequence, with_channels
from spanwatch_host.reporting.csv_files import arrow_csv
from spanwatch_shared.atomic import atomic_path
from spanwatch_shared.blocks import RECORD_TIME
from spanwatch_shared.errors import InputError


def write_recording(recording: Recording, path: Path) -> None:
    """CSV holds times, names, units and temperatures; NPY holds the samples alone, in m/s², with NaN for a gap."""
    if path.suffix.lower() not in (".csv", ".npy"):
        raise InputError(f"{path} should end in .csv or .npy.")
    with atomic_path(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".npy":
            _write_npy(recording, file)
            return
        file.writelines(csv_parts(recording))


def csv_parts(recording: Recording) -> Iterator[bytes]:
    for number, table in enumerate(_tables(recording)):
        yield arrow_csv(table, with_header=number == 0)


def write_replay(recordings: Sequence[Recording], path: Path) -> int:
    """One after another, as the NumPy records that a node plays and the readers take back. Returns their number.

    The fields are `time (s)`, each channel in m/s², the other measurements and the temperature. Times are Unix times
    if all the recordings are dated, and a jump in them is a gap.
    """
    first = recordings[0]
    for each in recordings:
        if not each.calibrated:
            raise InputError(
                f"{each.name} is in {each.unit}. A node needs accelerations: give `sensitivity` and `unit`."
            )
        if abs(each.rate_hz / first.rate_hz - 1) > SAME_RATE:
            raise InputError(
                f"{each.name} is at {each.rate_hz:g} Hz, but {first.name} at {first.rate_hz:g} Hz."
            )
    dated = all(each.start is not None for each in recordings)
    block = next(first.blocks())
    others = list(block.others)
    has_temperature = block.temperature_c is not None
    fields = [f"{channel} (m/s2)" for channel in first.channels] + others
    if has_temperature:
        fields.append("temperature (degC)")
    kind = np.dtype([(RECORD_TIME, "<f8"), *((name, "<f4") for name in fields)])

    def parts() -> Iterator[Any]:
        origin_s = min(each.start or 0.0 for each in recordings) * dated
        done = 0
        for segment in in_sequence(with_channels(recordings, first.channels)):
            block = segment.block
            count = len(segment.block.samples)
            paused = segment.pause_s is not None
            if dated and paused and block.time is not None:
                done = max(done, round((block.time - origin_s) * first.rate_hz))
            # Undated recordings do not go on from one another, so a gap stands between them.
            done += block.lost or (done > 0 and paused and not dated)
            columns = [origin_s + (done + np.arange(count)) / first.rate_hz, *block.samples.T]
            columns += [block.others.get(title, np.full(count, np.nan)) for title in others]
            if has_temperature:
                columns.append(np.full(count, block.temperature_c, dtype=np.float64))
            yield np.rec.fromarrays(columns, dtype=kind)
            done += count

    with atomic_path(path) as draft, draft.open("wb") as file:
        return _write_rows(parts(), kind, (), file)


def _write_npy(recording: Recording, file: BinaryIO) -> None:
    width = len(recording.channels)
    parts = (
        part
        for block in recording.blocks()
        for part in (np.full((block.lost, width), np.nan), block.samples)
    )
    _write_rows(parts, np.dtype("<f4"), (width,), file)


@dataclass(frozen=True, repr=False)
class _Escaped:
    """NumPy writes a header as Latin-1, which has no room for a name such as `strain (με)`."""

    value: Any

    def __repr__(self) -> str:
        return ascii(self.value)


def _write_rows(parts: Iterable[Any], kind: Any, row_shape: tuple[int, ...], file: BinaryIO) -> int:
    def write_header(count: int) -> None:
        header = {"descr": _Escaped(np.lib.format.dtype_to_descr(kind)), "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *row_shape)})

    # NumPy leaves room in its header for the number of rows to grow.
    write_header(count := 0)
    for part in parts:
        part.astype(kind).tofile(file)
        count += len(part)
    file.seek(0)
    write_header(count)
    return count


def _tables(recording: Recording) -> Iterator[pa.Table]:
    done = 0
    with_temperature = None
    unit = "m/s2" if recording.calibrated else recording.unit
    for block in recording.blocks():
        done += block.lost
        count = len(block.samples)
        columns: dict[str, Any]
        if block.time is None:
            columns = {"time (s)": np.round((done + np.arange(count)) / block.rate_hz, 6)}
        else:
            offsets_us = np.rint(np.arange(count) * 1e6 / block.rate_hz).astype(np.int64)
            columns = {
                "time": pa.array(round(block.time * 1e6) + offsets_us, pa.timestamp("us", "UTC"))
            }
        for channel, samples in zip(recording.channels, block.samples.T, strict=True):
            columns[f"{channel} ({unit})"] = samples.astype(np.float32)
        columns |= block.others
        with_temperature = (
            block.temperature_c is not None if with_temperature is None else with_temperature
        )
        if with_temperature:
            columns["temperature (degC)"] = np.full(
                count, block.temperature_c, dtype=np.float32
            ).round(2)
        yield pa.table(columns)
        done += count
