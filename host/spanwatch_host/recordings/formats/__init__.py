"""One module for each file format. Each has `read(path, options) -> Contents`, and is imported when it is needed.

Where a format keeps each channel in a file of its own, its `read` takes the other files after the options.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.formats.calendar import with_calendar_joined
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_SUFFIXES = {
    "text": ".csv .tsv .txt .dat",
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
    return "miniseed" if _SEED_DAY_FILE.search(path.name) else MODULES.get(path.suffix.lower())


def is_recording(path: Path) -> bool:
    """Whether a search of a folder takes this file."""
    if path.suffix.lower() == ".zip":
        return Z24_HOUR.fullmatch(path.stem) is not None
    return format_of(path) is not None and not path.name.lower().endswith("car.aaa")


def by_recording(paths: Iterable[Path]) -> list[list[Path]]:
    """The files of each recording: one, or those whose names differ only in the channel."""
    groups: dict[object, list[Path]] = {}
    for path in paths:
        key: object = path
        if format_of(path) == "miniseed":
            key = _SEED_CHANNEL.sub(r"\1?", str(path))
        elif path.suffix.lower() == ".aaa" and Z24_HOUR.fullmatch(path.stem):
            key = (path.parent, path.stem[:5].upper())
        groups.setdefault(key, []).append(path)
    return list(groups.values())


def read_contents(path: Path, options: ReadOptions, others: Sequence[Path] = ()) -> Contents:
    for each in (path, *others):
        if not each.stat().st_size:
            raise InputError(f"{each} is empty.")
    module = format_of(path)
    if module is None:
        advice = "Save the sheet as CSV." if ".xls" in path.suffix.lower() else f"It reads {', '.join(MODULES)}."
        raise InputError(f"{path} is not a recording that Spanwatch reads. {advice}")
    reader = import_module(f"{__name__}.{module}")
    with _blaming(path):
        contents: Contents = reader.read(path, options, *others)

    def chunks() -> Iterator[Floats]:
        with _blaming(path):
            yield from contents.chunks()

    return with_calendar_joined(replace(contents, chunks=chunks))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """The formats' libraries meet a broken file with every kind of exception, the bare one included."""
    try:
        yield
    except (InputError, PermissionError, ImportError):
        raise
    except Exception as error:
        detail = str(error)[:200] or type(error).__name__
        raise InputError(f"{path} is not a whole {path.suffix} file ({detail}). Copy or export it again.") from error
