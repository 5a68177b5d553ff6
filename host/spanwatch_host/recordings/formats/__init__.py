"""One module for each file format. Each has `read(path, options) -> Contents`, and is imported when it is needed.

Where a format keeps each channel in a file of its own, its `read` takes the other files after the options.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

from spanwatch_host.reading.workbooks import WORKBOOKS
from spanwatch_host.recordings.contents import Contents, NoAccelerationError
from spanwatch_host.recordings.formats.calendar import with_calendar_joined
from spanwatch_host.recordings.formats.packed import holder_of, is_packed, plain_name
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

OBSPY_FORMATS = {
    ".sac": "SAC",
    ".evt": "KINEMETRICS_EVT",
    ".gcf": "GCF",
    ".gse": "GSE2",
    ".gse2": "GSE2",
}
OBSPY_FORMATS |= {".seg2": "SEG2", ".sg2": "SEG2", ".segy": "SEGY", ".sgy": "SEGY", ".knet": "KNET"}
OBSPY_FORMATS |= {
    f".{direction}{depth}": "KNET" for direction in ("ew", "ns", "ud") for depth in ("", "1", "2")
}
_SUFFIXES = {
    "text": ".csv .tsv .txt .dat .asc",
    "wrapped": ".at2 .v1 .v2",
    "wav": ".wav",
    "seismic": " ".join(OBSPY_FORMATS),
    "mat": ".mat",
    "npy": ".npy",
    "hdf5": ".h5 .hdf5 .hdf",
    "parquet": ".parquet .pq",
    "tdms": ".tdms",
    "lvm": ".lvm",
    "miniseed": ".mseed .miniseed .msd .ms .mseed3",
    "uff": ".uff .unv .uff58",
    "aaa": ".aaa .zip",
}
MODULES = {suffix: module for module, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
Z24_HOUR = re.compile(r"(\d\d)([A-G])([01]\d|2[0-3])(\d\d)?", re.IGNORECASE)
"""The stem of a long-term Z24 file: week, day, hour and, for one channel's file, its number."""

_SEED_DAY_FILE = re.compile(r"\.D\.\d{4}\.\d{3}$")
_SEED_CHANNEL = re.compile(r"(?<![A-Za-z0-9])([BCDEFGHS][A-Z])[ENZXY123](?![A-Za-z0-9])")


def format_of(path: Path) -> str | None:
    path = plain_name(path)
    return "miniseed" if _SEED_DAY_FILE.search(path.name) else MODULES.get(path.suffix.lower())


def is_recording(path: Path) -> bool:
    """Whether a search of a folder takes this file."""
    if path.suffix.lower() in (".zip", *WORKBOOKS):
        return holder_of(path) is None
    return format_of(path) is not None and not path.name.lower().endswith("car.aaa")


def files_in(path: Path) -> list[Path] | None:
    """What a zip or a workbook holds, if it is read as a folder is. A zip of `.aaa` files is one recording."""
    if path.suffix.lower() not in (".zip", *WORKBOOKS) or Z24_HOUR.fullmatch(path.stem):
        return None
    from spanwatch_host.recordings.formats.unpacking import members_of

    with _blaming(path):
        members = members_of(path)
    return None if any(member.suffix.lower() == ".aaa" for member in members) else members


def by_recording(paths: Iterable[Path]) -> list[list[Path]]:
    """The files of each recording: one, or those whose names differ only in the channel."""
    groups: dict[object, list[Path]] = {}
    for path in dict.fromkeys(paths):
        key: object = path
        if format_of(path) == "miniseed":
            key = _SEED_CHANNEL.sub(r"\1?", str(path))
        elif path.suffix.lower() == ".aaa" and Z24_HOUR.fullmatch(path.stem):
            key = (path.parent, path.stem[:5].upper())
        groups.setdefault(key, []).append(path)
    return list(groups.values())


def read_contents(path: Path, options: ReadOptions, others: Sequence[Path] = ()) -> Contents:
    """Open a file with its format's reader. Of a workbook, read the first sheet."""
    if path.suffix.lower() in WORKBOOKS:
        path = (files_in(path) or [path])[0]
    module = format_of(path)
    if module is None:
        advice = (
            "Save it as .xlsx."
            if ".xls" in path.suffix.lower()
            else f"It reads {', '.join(MODULES)} and .xlsx."
        )
        raise NoAccelerationError(f"{path} is not a recording that Spanwatch reads. {advice}")
    reader = import_module(f"{__name__}.{module}")
    paths = [path, *others]
    with _opened(reader, paths, options) as first_reading:
        contents = first_reading

    def chunks_of_plain_files() -> Iterator[Floats]:
        with _blaming(path):
            yield from contents.chunks()

    def chunks_of_packed_files() -> Iterator[Floats]:
        # What was unpacked is not kept, or a folder of compressed files would fill the disk.
        with _opened(reader, paths, options) as again:
            yield from again.chunks()
            for ours, theirs in zip(contents.columns, again.columns, strict=True):
                if ours.labels is not None and theirs.labels is not None:
                    ours.labels.update(theirs.labels)

    chunks = chunks_of_packed_files if any(map(is_packed, paths)) else chunks_of_plain_files
    return with_calendar_joined(replace(contents, chunks=chunks), options)


@contextmanager
def _opened(reader: ModuleType, paths: Sequence[Path], options: ReadOptions) -> Iterator[Contents]:
    """Give the files to a format's reader. Packed ones stay unpacked until the block ends."""
    files = paths
    if any(map(is_packed, paths)):
        from spanwatch_host.recordings.formats.unpacking import unpacked

        with _blaming(paths[0]):
            kept = [unpacked(path) for path in paths]
        files = [each.path for each in kept]
    for path, file in zip(paths, files, strict=True):
        if not file.stat().st_size:
            fault = NoAccelerationError if holder_of(path) else InputError
            raise fault(f"{path} is empty.")
    with _blaming(paths[0], files[0]):
        yield reader.read(files[0], options, *files[1:])


@contextmanager
def _blaming(path: Path, stand_in: Path | None = None) -> Iterator[None]:
    """The formats' libraries meet a broken file with every kind of exception, the bare one included."""
    try:
        yield
    except InputError as error:
        error.args = (str(error).replace(str(stand_in or path), str(path)),)
        raise
    except (PermissionError, FileNotFoundError, ImportError):
        raise
    except Exception as error:
        detail = str(error)[:200] or type(error).__name__
        raise InputError(
            f"{path} is not a whole {path.suffix} file ({detail}). Copy or export it again."
        ) from error
