"""Files, folders and globs; the range of dates; the same channels from each."""

import glob
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from spanwatch_host.reading.times import utc_seconds
from spanwatch_host.reading.workbooks import WORKBOOKS
from spanwatch_host.recordings.contents import NoAccelerationError
from spanwatch_host.recordings.formats import MODULES, by_recording, files_in, is_recording
from spanwatch_host.recordings.formats.packed import holder_of
from spanwatch_host.recordings.left_out import LeftOutWarner
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import Recording
from spanwatch_host.recordings.sensors import SensorFile, joined, open_sensor_file
from spanwatch_shared.blocks import Block
from spanwatch_shared.errors import InputError

log = logging.getLogger(__name__)

_NOTES = re.compile(r"readme|licen[cs]e|notes?\b", re.IGNORECASE)

PassedOver = Callable[[Path, str], None]
"""Is told each file in a folder, zip or workbook that is not read, and a sentence that says why."""


def _warn(path: Path, reason: str) -> None:
    log.warning("Passed over: %s", reason)


def open_recordings(
    places: Iterable[str | Path] | str | Path,
    options: ReadOptions | None = None,
    *,
    passed_over: PassedOver = _warn,
) -> list[Recording]:
    """The recordings in these files, folders and globs: by start time if all have one, else in the order given.

    Files of different sensors that overlap in time are one recording.
    """
    options = options or ReadOptions()
    recordings = joined(open_files(places, options, passed_over), options, passed_over)
    LeftOutWarner(options).warn(recordings)
    if all(recording.start is not None for recording in recordings):
        recordings.sort(key=lambda recording: recording.start or 0)
    return as_asked(recordings, options)


def open_files(
    places: Iterable[str | Path] | str | Path, options: ReadOptions, passed_over: PassedOver
) -> list[SensorFile]:
    """Open each file by itself, those in zips and workbooks included."""
    places = [Path(each) for each in ([places] if isinstance(places, str | Path) else places)]
    paths, named = list_files(places, options, passed_over)
    files = []
    unread = []
    for path, *others in by_recording(paths):
        try:
            files.append(open_sensor_file(path, others, options))
        except NoAccelerationError as error:
            if path in named:
                raise
            unread.append((path, error))
    if not files:
        raise unread[0][1] if unread else _nothing_in(", ".join(map(str, places)))
    for path, reason in unread:
        passed_over(path, str(reason).split(". ")[0].removesuffix(".") + ".")
    return files


def list_files(
    places: Sequence[Path], options: ReadOptions, passed_over: PassedOver
) -> tuple[list[Path], set[Path]]:
    """List the files to open, those in zips and workbooks included, and the ones among them that the user named."""
    side_files = {each.resolve() for each in (options.temperature, options.stations) if each}
    paths = []
    named = set()
    for path, is_from_folder in _search(places).items():
        if path.resolve() in side_files:
            continue
        try:
            members = files_in(path) if not is_from_folder or is_wanted(path) else None
        except InputError as error:
            if not is_from_folder:
                raise
            passed_over(path, str(error))
            continue
        files = [path]
        if members is not None:
            files = sorted(_visible(members, path), key=natural_order)
        elif not is_from_folder:
            named.add(path)
        for file in files:
            if file in named or is_wanted(file):
                paths.append(file)
            elif file.suffix.lower() in (".zip", *WORKBOOKS):
                passed_over(file, f"{file} is packed twice: unpack the outer file.")
            else:
                passed_over(file, f"{file} is no recording, by its name.")
    return paths, named


def as_asked(recordings: Sequence[Recording], options: ReadOptions) -> list[Recording]:
    """With the temperatures that `options` name, and cut to their range of dates."""
    if options.temperature:
        from spanwatch_host.recordings.temperatures import with_temperatures

        recordings = with_temperatures(recordings, options.temperature, options)
    return between(recordings, options.since, options.until)


def find_files(places: Iterable[str | Path]) -> list[Path]:
    """The files on disk that `open_recordings` would open."""
    found = _search(map(Path, places))
    return [path for path, searched in found.items() if not searched or is_wanted(path)]


def _search(places: Iterable[Path]) -> dict[Path, bool]:
    """Each file once, and whether it was found in a folder."""
    found: dict[Path, tuple[Path, bool]] = {}
    for place in places:
        holder = holder_of(place)
        exists = place in (files_in(holder) or ()) if holder else place.exists()
        matches = [place] if exists else map(Path, glob.glob(str(place), recursive=True))  # noqa: PTH207
        files: dict[Path, bool] = {}
        for match in matches:
            inside = (
                filter(Path.is_file, _visible(match.rglob("*"), match))
                if match.is_dir()
                else [match]
            )
            files |= dict.fromkeys(inside, match.is_dir())
        if not files:
            raise (
                _nothing_in(str(place))
                if place.exists()
                else InputError(f"There is no file {place}.")
            )
        if not any(not searched or is_wanted(path) for path, searched in files.items()):
            raise _nothing_in(f"{place}, with {next(iter(files)).name},")
        for file in sorted(files, key=natural_order):
            found.setdefault(file.resolve(), (file, files[file]))
    return dict(found.values())


def _nothing_in(place: str) -> InputError:
    return NoAccelerationError(f"{place} holds no recording ({', '.join(MODULES)}, .xlsx).")


def is_wanted(path: Path) -> bool:
    return is_recording(path) and not _NOTES.match(path.name)


def between(
    recordings: Sequence[Recording], since: datetime | None, until: datetime | None
) -> list[Recording]:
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
        part = trim(recording, first, last)
        if recording.start < last and (block := next(part.blocks(), None)):
            kept.append(replace(part, start=block.time))
    if not kept:
        raise InputError("No recording has signal in that range of dates.")
    return kept


def trim(recording: Recording, first: float, last: float) -> Recording:
    def blocks() -> Iterator[Block]:
        begun = False
        for block in recording.blocks():
            assert block.time is not None
            if block.time >= last:
                return
            offsets = ((moment - block.time) * block.rate_hz for moment in (first, last))
            start, stop = (
                math.ceil(min(max(offset - 1e-3, 0), len(block.samples))) for offset in offsets
            )
            if start < stop:
                yield replace(block.part(start, stop), lost=block.lost if begun else 0)
                begun = True

    return replace(recording, blocks=blocks)


def _visible(paths: Iterable[Path], folder: Path) -> Iterator[Path]:
    for path in paths:
        if not any(map(is_hidden, path.relative_to(folder).parts)):
            yield path


def is_hidden(name: str) -> bool:
    """Tell whether a search passes over a file or folder of this name without a word."""
    return name.startswith((".", "~$", "__MACOSX"))


def natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
