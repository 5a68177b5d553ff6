"""A recording as a file that the readers take back."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow.csv import CSVWriter

from spanwatch_host.recordings.recording import Recording
from spanwatch_shared.atomic import atomic_path
from spanwatch_shared.errors import InputError
from spanwatch_shared.spreadsheet import as_text


def write_recording(recording: Recording, path: Path) -> None:
    """CSV holds times, names, units and temperatures; NPY holds the samples alone, in m/s², with NaN for a gap."""
    if path.suffix.lower() not in (".csv", ".npy"):
        raise InputError(f"{path} should end in .csv or .npy.")
    with atomic_path(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".npy":
            _write_npy(recording, file)
            return
        tables = _tables(recording)
        first = next(tables)
        with CSVWriter(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write(table)


def _write_npy(recording: Recording, file: BinaryIO) -> None:
    def write_header(count: int) -> None:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, len(recording.channels))}
        np.lib.format.write_array_header_1_0(file, header)

    # NumPy leaves room in its header for the number of rows to grow.
    write_header(count := 0)
    for block in recording.blocks():
        np.full((block.lost, len(recording.channels)), np.nan, "<f4").tofile(file)
        block.samples.astype("<f4").tofile(file)
        count += block.lost + len(block.samples)
    file.seek(0)
    write_header(count)


def _tables(recording: Recording) -> Iterator[pa.Table]:
    done, with_temperature = 0, None
    for block in recording.blocks():
        done += block.lost
        count = len(block.samples)
        columns: dict[str, np.ndarray]
        if block.time is None:
            columns = {"time (s)": np.round((done + np.arange(count)) / block.rate_hz, 6)}
        else:
            offsets_us = np.rint(np.arange(count) * 1e6 / block.rate_hz).astype(np.int64)
            columns = {"time": (round(block.time * 1e6) + offsets_us).astype("datetime64[us]")}
        for channel, samples in zip(recording.channels, block.samples.T, strict=True):
            columns[as_text(f"{channel} (m/s2)")] = samples.astype(np.float32)
        with_temperature = block.temperature_c is not None if with_temperature is None else with_temperature
        if with_temperature:
            columns["temperature (degC)"] = np.full(count, block.temperature_c, dtype=np.float32).round(2)
        yield pa.table(columns)
        done += count
