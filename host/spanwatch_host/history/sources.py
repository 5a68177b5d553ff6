"""What an archive holds: each file's start and length, and which files must be read together."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from spanwatch_host.history.cache import fingerprint
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.recordings.formats.packed import holder_of
from spanwatch_host.recordings.sensors import LEAST_OVERLAP, open_sensor_file
from spanwatch_host.running.runner import Failure, attempt


@dataclass(frozen=True)
class StoredFile:
    """One file or, where a format keeps each channel apart, the files of one recording."""

    paths: tuple[Path, ...]
    stamp: str
    """Changes when one of them is written to."""


class FileHead(msgspec.Struct, frozen=True, array_like=True):
    """What the first rows of a file tell."""

    stamp: str
    start: float | None
    duration_s: float
    """Roughly, and without its gaps."""
    rate_hz: float


@dataclass(frozen=True)
class Source:
    """Files that overlap in time, as those of several sensors do. Most hold one file."""

    files: tuple[StoredFile, ...]
    start: float | None
    duration_s: float

    @property
    def paths(self) -> list[Path]:
        return [path for file in self.files for path in file.paths]


def stored_file(paths: Sequence[Path]) -> StoredFile:
    """Stamp files by name, size and time of writing. Their paths are made absolute, for workers elsewhere."""
    statuses = [(holder_of(path) or path).stat() for path in paths]
    absolute = tuple(path.absolute() for path in paths)
    return StoredFile(
        absolute,
        fingerprint([*map(str, absolute)], [(each.st_size, each.st_mtime_ns) for each in statuses]),
    )


def read_heads(files: Sequence[StoredFile], options: ReadOptions) -> list[FileHead | Failure]:
    """Open each file as far as its first rows. One that cannot be opened does not stop the others."""
    with logged_warnings():
        return [attempt(partial(_read_head, file, options)) for file in files]


def _read_head(file: StoredFile, options: ReadOptions) -> FileHead:
    opened = open_sensor_file(file.paths[0], file.paths[1:], options)
    recording = opened.recording
    start = None if recording.start is None else float(recording.start)
    return FileHead(file.stamp, start, float(opened.duration_s), float(recording.rate_hz))


def dated_sources(heads: dict[StoredFile, FileHead]) -> list[Source]:
    """Put dated files in time order, and group those that overlap."""
    groups: list[list[StoredFile]] = []
    ends: list[float] = []
    latest_s = 0.0
    for file, head in sorted(heads.items(), key=lambda item: item[1].start or 0):
        start = head.start or 0
        end = start + head.duration_s
        if groups and ends[-1] - start > LEAST_OVERLAP * min(latest_s, head.duration_s):
            groups[-1].append(file)
        else:
            groups.append([file])
            ends.append(start)
        if end >= ends[-1]:
            ends[-1] = end
            latest_s = head.duration_s
    starts = [heads[group[0]].start or 0 for group in groups]
    return [
        Source(tuple(group), start, end - start)
        for group, start, end in zip(groups, starts, ends, strict=True)
    ]


def rate_notes(heads: Mapping[StoredFile, FileHead]) -> list[str]:
    """Tell of each sample rate that is not that of most files."""
    by_rate: dict[str, list[StoredFile]] = {}
    for file, head in heads.items():
        by_rate.setdefault(f"{float(f'{head.rate_hz:.3g}'):g} Hz", []).append(file)
    usual = max(by_rate, key=lambda rate: len(by_rate[rate]))
    return [
        f"In {len(files):,} of the files (first: {files[0].paths[0]}) the rate is {rate}, and not {usual}."
        for rate, files in by_rate.items()
        if rate != usual
    ]


@contextmanager
def logged_warnings() -> Iterator[list[str]]:
    """Collect what the readers warn of, which would be lost in a worker, or repeated for each time a file is opened."""
    messages: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    log = logging.getLogger("spanwatch_host.recordings")
    handler = Collector(logging.WARNING)
    propagates = log.propagate
    log.addHandler(handler)
    log.propagate = False
    try:
        yield messages
    finally:
        log.removeHandler(handler)
        log.propagate = propagates
