"""Files of different sensors that overlap in time, side by side as the channels of one recording."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import check_width
from spanwatch_host.recordings.formats import format_of, read_contents
from spanwatch_host.recordings.formats.packed import plain_name
from spanwatch_host.recordings.formats.series import SAME_RATE, StoredSeries, side_by_side
from spanwatch_host.recordings.opening import recording_of
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import Recording
from spanwatch_host.recordings.time_base import NAMED_START
from spanwatch_host.recordings.timing import RATE_TOLERANCE
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MissingChannelError, find_columns
from spanwatch_shared.signal.units import COUNTS

LEAST_OVERLAP = 0.25
"""Of the shorter file. One sensor's files may overlap a little at their ends."""


@dataclass(frozen=True, eq=False)
class SensorFile:
    path: Path
    recording: Recording
    duration_s: float
    """Roughly, and without its gaps."""
    station: str | None
    lacking: MissingChannelError | None
    """The channels that were asked for are not all here, so it has all of its own. Another file may have the rest."""

    @property
    def start(self) -> float:
        return self.recording.start or 0

    @property
    def sensor(self) -> str:
        """The same for all files of one sensor, as far as their names show."""
        if self.station:
            return f"{self.station} {' '.join(self.recording.channels)}"
        return NAMED_START.sub("", plain_name(self.path).with_suffix("").as_posix())


def open_sensor_file(path: Path, others: Sequence[Path], options: ReadOptions) -> SensorFile:
    """Open one file, with `others` if its format keeps each channel in a file of its own.

    Every recording on disk is opened here. `finding` only lists the files, and `joined` only combines them.
    """

    def opened(options: ReadOptions, lacking: MissingChannelError | None = None) -> SensorFile:
        contents = read_contents(path, options, others)
        recording = recording_of(contents, options, str(path))
        labels = max((len(column.labels or ()) for column in contents.columns), default=0) or 1
        return SensorFile(
            path, recording, contents.rows / labels / recording.rate_hz, contents.sensor, lacking
        )

    try:
        return opened(options)
    except MissingChannelError as lacking:
        try:
            return opened(replace(options, channels=None), lacking)
        except InputError:
            raise lacking from None


def joined(
    files: Sequence[SensorFile], options: ReadOptions, passed_over: Callable[[Path, str], None]
) -> list[Recording]:
    """One recording for each set of files that overlap, in the order of their first files."""
    groups = {file: [file] for file in files}
    running: list[SensorFile] = []
    for file in sorted(files, key=lambda file: file.start):
        if options.separate or file.recording.start is None:
            continue
        running = [each for each in running if each.start + each.duration_s > file.start]
        overlapping = [each for each in running if _overlap(each, file)]
        if original := next((each for each in overlapping if _is_copy(each, file)), None):
            passed_over(file.path, f"{file.path} is a copy of {original.path}.")
            del groups[file]
            continue
        if partner := next((each for each in overlapping if each.sensor != file.sensor), None):
            groups[file] = groups[partner]
            groups[file].append(file)
        check_width(
            len(running), f"The recording made of {file.path} and the files that overlap it"
        )
        running.append(file)
    return [_as_one(group, options) for file, group in groups.items() if group[0] is file]


def _overlap(first: SensorFile, second: SensorFile) -> bool:
    shared_s = min(first.start + first.duration_s - second.start, second.duration_s)
    return (
        format_of(first.path) == format_of(second.path)
        and abs(first.recording.rate_hz / second.recording.rate_hz - 1) <= RATE_TOLERANCE
        and shared_s > LEAST_OVERLAP * min(first.duration_s, second.duration_s)
    )


def _is_copy(first: SensorFile, second: SensorFile) -> bool:
    """As a file is of itself compressed or in a zip, or with words added to its name: `pier (1)`, `Copy of pier`."""
    fewer, more = sorted(
        (set(re.findall(r"[^\W_]+", plain_name(each.path).name)) for each in (first, second)),
        key=len,
    )
    if not fewer <= more or (first.start, first.duration_s) != (second.start, second.duration_s):
        return False
    heads = [next(each.recording.blocks()).samples for each in (first, second)]
    return np.array_equal(heads[0], heads[1], equal_nan=True)


def _as_one(group: Sequence[SensorFile], options: ReadOptions) -> Recording:
    first = group[0]
    if len(group) == 1:
        if first.lacking:
            raise first.lacking
        return first.recording
    sensors = _by_sensor(group)
    for file in group:
        if abs(file.recording.rate_hz / first.recording.rate_hz - 1) > SAME_RATE:
            raise InputError(
                f"{first.path} and {file.path} overlap in time, so they are two sensors, but their rates differ: "
                f"{first.recording.rate_hz:.6g} and {file.recording.rate_hz:.6g} Hz. Read one sensor at a time, "
                "or give `separate=True`."
            )
    name = f"{first.path} and {len(group) - 1} more"
    uses = Counter(channel for files in sensors.values() for channel in files[0].recording.channels)
    found = [
        _series(files, prefix, {channel for channel, count in uses.items() if count > 1})
        for files, prefix in zip(sensors.values(), _prefixes(sensors), strict=True)
    ]
    whole = recording_of(side_by_side(name, found, ReadOptions()), ReadOptions(), name)
    units = dict.fromkeys(unit for file in group for unit in file.recording.unit.split(", "))
    other_columns = dict.fromkeys(each for file in group for each in file.recording.other_columns)
    whole = replace(whole, unit=", ".join(units), other_columns=tuple(other_columns))
    if options.channels and any(file.lacking for file in group):
        return whole.select(
            find_columns(options.channels, whole.channels, len(whole.channels), name),
            options.channels,
        )
    return whole


def _by_sensor(group: Sequence[SensorFile]) -> dict[str, list[SensorFile]]:
    """A number in their names may count one sensor's files and not the sensors, as in `pier2_007`."""
    names = [re.split(r"(\d+)", file.sensor) for file in group]
    counters = [] if group[0].station else range(2, max(map(len, names)) + 1, 2)
    for counter in (*counters, None):
        sensors: dict[str, list[SensorFile]] = {}
        for file, parts in sorted(zip(group, names, strict=True), key=lambda pair: pair[0].start):
            kept = (part for from_end, part in enumerate(reversed(parts), 1) if from_end != counter)
            sensors.setdefault("".join(reversed([*kept])), []).append(file)
        in_turn = not any(_overlap(*pair) for files in sensors.values() for pair in pairwise(files))
        if in_turn and len(sensors) < len({file.sensor for file in group}):
            break
    return dict(sorted(sensors.items()))


def _prefixes(sensors: Mapping[str, Sequence[SensorFile]]) -> list[str]:
    """What tells each sensor from the others: its station, or the words of its path that not all of them have."""
    files = [each[0] for each in sensors.values()]
    paths = [name.lstrip("/") for name in sensors]
    folder = posixpath.commonpath(paths)
    words = [
        [word for word in re.split(r"[/_ .-]+", path.removeprefix(folder)) if word]
        for path in paths
    ]
    shared = set.intersection(*map(set, words))
    own = ["_".join(word for word in each if word not in shared) for each in words]
    own = own if all(own) and len(set(own)) == len(own) else ["_".join(each) for each in words]
    return [
        f"{file.station}." if file.station else f"{label}/"
        for file, label in zip(files, own, strict=True)
    ]


def _series(files: Sequence[SensorFile], prefix: str, clashing: set[str]) -> StoredSeries:
    """One sensor's channels, other measurements and temperature."""
    first = files[0].recording
    for file in files:
        if file.recording.channels != first.channels:
            raise InputError(
                f"{file.path} has other channels than {files[0].path}, which is of the same sensor."
            )
    block = next(first.blocks())
    others = list(block.others)
    has_temperature = block.temperature_c is not None
    # The samples have been converted as far as they can be, and counts are left as they are.
    names = [prefix + name if name in clashing else name for name in first.channels]
    columns = [Column(name, COUNTS, is_acceleration=True) for name in names]
    columns += [Column(prefix + title, is_acceleration=False) for title in others]
    if has_temperature:
        columns.append(Column(f"{prefix}temperature", "°C"))
    return StoredSeries(
        columns=columns,
        length=max(2, round(sum(file.duration_s for file in files) * first.rate_hz)),
        runs=partial(_runs, [file.recording for file in files], others, has_temperature),
        rate_hz=first.rate_hz,
        start=first.start,
    )


def _runs(
    recordings: Sequence[Recording],
    others: Sequence[str],
    has_temperature: bool,
    _file: None,
    _rows: int,
) -> Iterator[tuple[int, Any]]:
    first = recordings[0]
    for recording in recordings:
        number = round(((recording.start or 0) - (first.start or 0)) * first.rate_hz)
        for block in recording.blocks():
            count = len(block.samples)
            number = number + block.lost
            beside = [block.others.get(title, np.full(count, np.nan)) for title in others]
            if has_temperature:
                beside.append(np.full(count, block.temperature_c, dtype=np.float64))
            yield number, np.column_stack([block.samples, *beside]) if beside else block.samples
            number += count
