"""Files, folders and globs; the range of dates; the same channels from each."""

import glob
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from spanwatch_host.recordings.formats import MODULES, by_recording, is_recording
from spanwatch_host.recordings.opening import open_file
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import Recording
from spanwatch_host.times import utc_seconds
from spanwatch_shared.blocks import Block
from spanwatch_shared.errors import InputError

_NOTES = re.compile(r"readme|licen[cs]e|notes?\b", re.IGNORECASE)


def open_recordings(places: Iterable[str | Path] | str | Path, options: ReadOptions | None = None) -> list[Recording]:
    """The recordings in these files, folders and globs: by start time if all have one, else in the order given."""
    options = options or ReadOptions()
    paths = find_files([places] if isinstance(places, str | Path) else places)
    if options.temperature:
        paths = [path for path in paths if path.resolve() != options.temperature.resolve()]
    recordings = [open_file(path, options, others) for path, *others in by_recording(paths)]
    if all(recording.start is not None for recording in recordings):
        recordings.sort(key=lambda recording: recording.start or 0)
    return as_asked(recordings, options)


def as_asked(recordings: Sequence[Recording], options: ReadOptions) -> list[Recording]:
    """With the temperatures that `options` name, and cut to their range of dates."""
    if options.temperature:
        from spanwatch_host.recordings.temperatures import with_temperatures

        recordings = with_temperatures(recordings, options.temperature, options)
    return between(recordings, options.since, options.until)


def find_files(places: Iterable[str | Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for place in map(Path, places):
        matches = [place] if place.exists() else map(Path, glob.glob(str(place), recursive=True))  # noqa: PTH207
        files = [file for match in matches for file in (_recordings_in(match) if match.is_dir() else [match])]
        if not files:
            raise InputError(
                f"{place} holds no recording ({', '.join(MODULES)})."
                if place.exists()
                else f"There is no file {place}."
            )
        for file in sorted(files, key=_natural_order):
            found.setdefault(file.resolve(), file)
    return list(found.values())


def between(recordings: Sequence[Recording], since: datetime | None, until: datetime | None) -> list[Recording]:
    """The parts of these recordings from `since` up to `until`."""
    if since is None and until is None:
        return list(recordings)
    first = -math.inf if since is None else utc_seconds(since)
    last = math.inf if until is None else utc_seconds(until)
    kept = []
    for recording in recordings:
        if recording.start is None:
            raise InputError(
                f"{recording.name} has no date, so it cannot be chosen by one. Put its start in its name: "
                "2026-05-01T1200."
            )
        part = _trim(recording, first, last)
        if recording.start < last and (block := next(part.blocks(), None)):
            kept.append(replace(part, start=block.time))
    if not kept:
        raise InputError("No recording has signal in that range of dates.")
    return kept


def _trim(recording: Recording, first: float, last: float) -> Recording:
    def blocks() -> Iterator[Block]:
        begun = False
        for block in recording.blocks():
            assert block.time is not None
            if block.time >= last:
                return
            offsets = ((moment - block.time) * block.rate_hz for moment in (first, last))
            start, stop = (math.ceil(min(max(offset - 1e-3, 0), len(block.samples))) for offset in offsets)
            if start < stop:
                time = block.time + start / block.rate_hz
                yield replace(block, samples=block.samples[start:stop], time=time, lost=block.lost if begun else 0)
                begun = True

    return replace(recording, blocks=blocks)


def _recordings_in(folder: Path) -> Iterator[Path]:
    for path in folder.rglob("*"):
        hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
        if is_recording(path) and path.is_file() and not hidden and not _NOTES.match(path.name):
            yield path


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
