"""Small good files for the fuzzer to spoil: at least one for each parser of our own, with the way to read it."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import soundfile

from benchmarks.logger_files import WRITERS, aaa_channel
from spanwatch_host.forecast import Scale, is_inspection_file, read_inspections
from spanwatch_host.modal.positions import sensors_at
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.recordings.formats import format_of
from spanwatch_host.recordings.temperatures import read_temperatures
from spanwatch_shared.errors import InputError

_LARGEST_SEED = 100_000
_PARSED_BY_LIBRARIES = ("mat", "hdf5", "parquet", "seismic")


@dataclass(frozen=True)
class Seed:
    name: str
    content: bytes
    read: Callable[[Path], object]
    """Reads such a file to its end."""


def _read_inspections(path: Path, scale: Scale | None = None) -> None:
    is_inspection_file(path)
    read_inspections(path, scale=scale).account()


def _read_recording(path: Path, options: ReadOptions) -> None:
    for recording in open_recordings(path, options):
        for _ in recording.blocks():
            pass


_READERS = (
    _read_inspections,
    partial(_read_recording, options=ReadOptions()),
    partial(_read_recording, options=ReadOptions(unit="g")),
    partial(_read_recording, options=ReadOptions(rate_hz=100, unit="g")),
)
_READER_OF = {
    "grades.csv": partial(_read_inspections, scale=Scale.parse("D:A")),
    "positions.csv": partial(sensors_at, channels=["a1", "a2"]),
    "temperatures.csv": partial(read_temperatures, options=ReadOptions()),
    "wrapped.txt": partial(_read_recording, options=ReadOptions(wrapped=True)),
}


def own_seeds(folder: Path) -> list[Seed]:
    """Write a file of each kind. One that is refused is an error, since spoiling it would try nothing."""
    values = np.random.default_rng(0).normal(scale=0.01, size=(120, 3)).round(5)
    _write_recordings(folder, values)
    for name, text in (_recording_texts(values) | _inspection_texts() | _side_tables()).items():
        (folder / name).write_text(text)
    pd.read_csv(folder / "bridges.csv").to_excel(folder / "bridges.xlsx", index=False)
    return [_seed_of(path) for path in _candidates(folder)]


def found_seeds(folder: Path) -> list[Seed]:
    """List the small files in a folder that read well."""
    seeds = []
    for path in _candidates(folder):
        with suppress(InputError):
            seeds.append(_seed_of(path))
    return list(dict.fromkeys(seeds))


def _candidates(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(filter(Path.is_file, folder.rglob("*")))
        if path.stat().st_size <= _LARGEST_SEED and format_of(path) not in _PARSED_BY_LIBRARIES
    ]


def _seed_of(path: Path) -> Seed:
    """Find the first reader that takes the file."""
    for read in [_READER_OF[path.name]] if path.name in _READER_OF else _READERS:
        with suppress(InputError):
            read(path)
            return Seed(path.name, path.read_bytes(), read)
    raise InputError(f"no reader takes {path.name}.")


def _write_recordings(folder: Path, values: np.ndarray) -> None:
    for name, write in WRITERS.items():
        write(folder / name, values)
    (folder / "01C1403.aaa").write_bytes(aaa_channel(values[:, 0]))
    soundfile.write(folder / "a.wav", values, 100, "PCM_16")
    pd.read_csv(folder / "iso.csv").to_excel(folder / "a.xlsx", index=False)
    with ZipFile(folder / "export.zip", "w") as archive:
        archive.write(folder / "german.csv", "pier/german.csv")


def _recording_texts(values: np.ndarray) -> dict[str, str]:
    start = "Start time:  3/25/26, 14:05: 1.0 UTC\n"
    series = "".join("".join(f"{x:9.5f}" for x in row) + "\n" for row in values.reshape(-1, 8))
    rows = "".join(f"{x},{y},{z}\n" for x, y, z in values)
    v2_title = " 360 points of accel data equally spaced at  .010 sec, in cm/sec2. (8f9.5)\n"
    return {
        "a.at2": f"PEER\nPier, 3/25/2026, Deck, UP\nUNITS OF G\nNPTS= 360, DT= .0100 SEC\n{series}",
        "a.v1": f"{start} 360 Accelerogram points at 100 pts/sec in units of g. (8f9.5)\n{series}",
        "a.v2": 2 * f"{start}{v2_title}{series}/& End of data\n",
        "wrapped.txt": f"Sample rate: 100 Hz\nUnits: g\n{series}",
        "titles.csv": f"# Sample rate: 100 Hz\n# Units: g\n# {start}x,y,z\n{rows}",
        "no_header.csv": "".join(f"{n},7,{row}\n" for n, row in enumerate(rows.split())),
        "labels.txt": "".join(f"X:{x},Y:{y},Z:{z}\n" for x, y, z in values),
        "time_pairs.uff": _uff_with_times(values[:, 0]),
    }


def _uff_with_times(run: np.ndarray) -> str:
    pairs = np.column_stack([np.arange(len(run)) / 100, run])
    lines = [
        *("    -1", "    58", "Time response", *["NONE"] * 4),
        "    1         1    0         0 NONE               1  -3 NONE               0   0",
        f"         2{len(run):10}         0" + "  0.00000E+00" * 3,
        "        17    0    0    0 Time                 s                   ",
        "        12    1    0    0 Acceleration         g                   ",
        *["         0    0    0    0 NONE                 NONE                "] * 2,
        *("".join(f"{x:13.5E}" for x in row) for row in pairs.reshape(-1, 6)),
        "    -1\n",
    ]
    return "\n".join(lines)


def _inspection_texts() -> dict[str, str]:
    submittal = [
        {"BID01": f"A{n}", "BW01": 1985, "BC01": "7", "Inspections": [{"BIE02": "20240325"}]}
        for n in range(3)
    ]
    return {
        "bridges.csv": _table(
            "id,date,built,length (m),traffic,rating", "B{n},201{n}-03-25,1970,12.5,1200,8{n}.5"
        ),
        "grades.csv": _table(
            "State,County,Bridge ID,Year,Age,Maintenance,Deck,Super",
            "Ohio,Ash {n},1,202{n},3{n},yes,B,C",
        ),
        "years.csv": _table(
            "ID,Latitude,Longitude,Span details,Last major rehab,Current BCI,2019,2021",
            "1 - 3{n}/,45.{n},-80.{n},Total=30 (1)=10;(2)=20;,200{n},7{n},8{n},7{n}",
        ),
        "nbi.txt": _table(
            "STATE_CODE_001,STRUCTURE_NUMBER_008,RECORD_TYPE_005A,COUNTY_CODE_003,LAT_016,LONG_017,"
            "YEAR_BUILT_027,STRUCTURE_KIND_043A,DECK_COND_058,DATE_OF_INSPECT_090",
            "24,'A{n}',1,003,39050000,076300000,1985,{n},{n},{n}21",
        ),
        "infobridge.csv": _table(
            "Year,1 - State Name,8 - Structure Number,49 - Structure Length (ft.),58 - Deck Condition Rating",
            "202{n},Maryland,A1,12{n},{n}",
        ),
        "snbi.json": json.dumps(submittal),
    }


def _side_tables() -> dict[str, str]:
    return {
        "positions.csv": _table("channel,x (m),y,z,span,direction", "a{n},{n}.5,0,0,north,-z"),
        "temperatures.csv": _table("time,temperature (degC)", "2026-03-25 0{n}:00:00,1{n}.5"),
    }


def _table(header: str, row: str) -> str:
    return "".join(f"{line}\n" for line in [header, *(row.format(n=n) for n in range(1, 6))])
