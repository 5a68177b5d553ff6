"""Writes a triaxial signal in g, at 100 Hz, as each kind of file that the readers take."""

import gzip
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

RATE_HZ = 100
START = datetime(2026, 3, 25, 14, 5, tzinfo=UTC)
NAMES = ("x", "y", "z")
COUNTS_PER_G = 1e6
_SEGMENT = 6000


def _times(count: int) -> np.ndarray:
    return np.datetime64(START.replace(tzinfo=None), "ms") + np.arange(count) * (1000 // RATE_HZ)


def _rows(columns: list, separator: str = ",") -> bytes:
    sink = pa.BufferOutputStream()
    table = pa.table(columns, names=[str(place) for place in range(len(columns))])
    csv.write_csv(
        table,
        sink,
        csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none"),
    )
    return sink.getvalue().to_pybytes()


def iso_csv(path: Path, values: np.ndarray) -> None:
    path.write_bytes(b"time,x (g),y (g),z (g)\n" + _rows([_times(len(values)), *values.T]))


def german_csv(path: Path, values: np.ndarray) -> None:
    rows = _rows([_times(len(values)), *values.T], ";").replace(b".", b",").replace(b"\n", b"\r\n")
    for day in pd.date_range(START, periods=2 + len(values) // (86400 * RATE_HZ)):
        rows = rows.replace(f"{day:%Y-%m-%d} ".encode(), f"{day:%d.%m.%Y};".encode())
    path.write_bytes(b"Datum;Zeit;x [g];y [g];z [g]\r\n" + rows)


def blank_separated(path: Path, values: np.ndarray) -> None:
    rows = _rows([np.arange(len(values)) / RATE_HZ, *values.T]).replace(b",", b"   ")
    path.write_bytes(b"time_s  x (g)  y (g)  z (g)\n" + rows)


def gzipped_csv(path: Path, values: np.ndarray) -> None:
    iso_csv(path, values)
    path.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1))


def long_csv(path: Path, values: np.ndarray) -> None:
    labels = np.tile([f"{name} (g)" for name in NAMES], len(values))
    path.write_bytes(
        b"time,channel,value\n" + _rows([_times(len(values)).repeat(3), labels, values.ravel()])
    )


def npy(path: Path, values: np.ndarray) -> None:
    np.save(path, values)


def mat(path: Path, values: np.ndarray) -> None:
    from scipy.io import savemat

    savemat(
        path,
        {
            "data": values,
            "fs": RATE_HZ,
            "unit": "g",
            "channels": list(NAMES),
            "start": START.isoformat(),
        },
    )


def hdf5(path: Path, values: np.ndarray) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.attrs["start_time"] = START.isoformat()
        file.create_dataset("pier/acc", data=values).attrs.update(
            sampling_rate=RATE_HZ, units="g", channels=NAMES
        )


def parquet_file(path: Path, values: np.ndarray) -> None:
    table = pa.table(
        [_times(len(values)), *values.T], names=["time", *(f"{name} (g)" for name in NAMES)]
    )
    parquet.write_table(table, path)


def tdms(path: Path, values: np.ndarray) -> None:
    from nptdms import ChannelObject, TdmsWriter

    properties = {
        "unit_string": "g",
        "wf_increment": 1 / RATE_HZ,
        "wf_start_time": _times(1)[0].astype("M8[us]"),
    }
    with TdmsWriter(path) as writer:
        for first in range(0, len(values), _SEGMENT):
            runs = zip(NAMES, values[first : first + _SEGMENT].T, strict=True)
            writer.write_segment(
                [
                    ChannelObject("pier", name, run, {} if first else properties)
                    for name, run in runs
                ]
            )


def miniseed(path: Path, values: np.ndarray) -> None:
    from pymseed import MS3TraceList

    traces = MS3TraceList()
    for name, run in zip("ENZ", values.T, strict=True):
        counts = np.rint(run * COUNTS_PER_G).astype(np.int32)
        traces.add_data(
            f"FDSN:XX_PIER__H_N_{name}", counts, "i", RATE_HZ, starttime_seconds=START.timestamp()
        )
    traces.to_file(path, overwrite=True, format_version=2)


def uff(path: Path, values: np.ndarray, binary: bool = True) -> None:
    import pyuff

    path.unlink(missing_ok=True)
    for direction, run in enumerate(values.T, 1):
        function = {
            "type": 58,
            "binary": int(binary),
            "func_type": 1,
            "rsp_node": 7,
            "rsp_dir": direction,
            "ref_node": 0,
        }
        function |= {
            "ref_dir": 0,
            "data": run.astype(float),
            "x": np.arange(len(run)) / RATE_HZ,
            "abscissa_spacing": 1,
        }
        function |= {"ordinate_axis_units_lab": "g", "id3": f"{START:%d-%b-%y %H:%M:%S}"}
        function |= {
            "abscissa_spec_data_type": 17,
            "ordinate_spec_data_type": 12,
            "orddenom_spec_data_type": 0,
        }
        pyuff.UFF(str(path)).write_sets(function, mode="add")


def lvm_header(start: str = "14:05:00", x0: float = 0) -> str:
    fields = {
        "Date": "2026/03/25",
        "Time": start,
        "Y_Unit_Label": "g",
        "X_Dimension": "Time",
        "X0": x0,
    }
    lines = [
        f"{key}\t{value}\t{value}\t{value}\t"
        for key, value in (fields | {"Delta_X": 1 / RATE_HZ}).items()
    ]
    return "\n".join(
        [
            "\t",
            "Channels\t3\t\t\t",
            *lines,
            "***End_of_Header***\t\t\t\t",
            "X_Value\tx\ty\tz\tComment\n",
        ]
    )


def lvm(path: Path, values: np.ndarray) -> None:
    head = "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t.\nX_Columns\tOne\n***End_of_Header***\t\n"
    path.write_bytes(
        (head + lvm_header()).encode() + _rows([np.arange(len(values)) / RATE_HZ, *values.T], "\t")
    )


def aaa_channel(
    run: np.ndarray, starts: tuple[str, ...] = (f"{START:%a %b %d %H:%M:%S %Y}",)
) -> bytes:
    footer = "".join(
        f"Segment #{number} Start :{start}\n" for number, start in enumerate(starts, 1)
    )
    head = f"hour.aaa|8Averages\n{len(run)}\n{1 / RATE_HZ}\n"
    return (
        head.encode()
        + _rows([run])
        + f"Timehistories end here\nSamples are in g's\n{footer}".encode()
    )


def aaa_zip(path: Path, values: np.ndarray, hours_later: int = 0) -> None:
    starts = (f"{START + timedelta(hours=hours_later):%a %b %d %H:%M:%S %Y}",)
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for number, run in zip(("03", "05", "07"), values.T, strict=True):
            archive.writestr(f"01C14{number}.aaa", aaa_channel(run, starts))


WRITERS: dict[str, Callable[[Path, np.ndarray], None]] = {
    "iso.csv": iso_csv,
    "german.csv": german_csv,
    "blanks.txt": blank_separated,
    "a.csv.gz": gzipped_csv,
    "long.csv": long_csv,
    "a.npy": npy,
    "a.mat": mat,
    "a.h5": hdf5,
    "a.parquet": parquet_file,
    "a.tdms": tdms,
    "a.mseed": miniseed,
    "a.uff": uff,
    "text.uff": partial(uff, binary=False),
    "a.lvm": lvm,
    "a.zip": aaa_zip,
}
