"""Gives the files that wait their turns, in time order, and each moment of signal to the detector once."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

import numpy as np

from spanwatch_edge.clock import spell
from spanwatch_host.following.arrivals import PATIENCE_S, Arrivals, blaming, check_date
from spanwatch_host.following.folders import Folder
from spanwatch_host.following.ledger import Change, Ledger, LedgerRow, Outcome
from spanwatch_host.following.notices import Notice, Notices
from spanwatch_host.following.position import FileLayout, Position
from spanwatch_host.following.rhythm import Rhythm
from spanwatch_host.reading.times import utc_seconds
from spanwatch_host.recordings import ReadOptions, Recording
from spanwatch_host.recordings.contents import MAX_COLUMNS
from spanwatch_host.recordings.finding import natural_order, open_files, trim
from spanwatch_host.recordings.formats import by_recording
from spanwatch_host.recordings.left_out import LeftOutWarner
from spanwatch_host.recordings.sensors import SensorFile, joined
from spanwatch_host.recordings.streams import (
    JOIN_S,
    MOST_OVERLAP_S,
    SignalEnd,
    for_model,
    in_sequence,
    with_channels,
)
from spanwatch_host.recordings.temperatures import with_temperatures
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS

CALM_S = 5.0
"""After a gap, the next file waits until none has appeared for this long: the missing one may be among them."""
LONGEST_HOLD_S = 600.0
"""The longest that a file waits for another that is still being written."""
_OWN_SHARE = 0.75
"""A file that starts within this share of another may belong with it."""


class Hold(Enum):
    """Why the next file is not judged yet."""

    BRIEF = "another may be about to appear"
    WRITING = "another is being written"


@dataclass(frozen=True)
class _Candidate:
    recording: Recording
    rows: list[LedgerRow]
    duration_s: float


class Turns:
    def __init__(
        self,
        folder: Folder,
        ledger: Ledger,
        arrivals: Arrivals,
        options: ReadOptions,
        notices: Notices,
    ) -> None:
        self.position = ledger.recall(Position)
        self.rhythm = ledger.recall(Rhythm)
        self.bundle: Bundle | None = None
        self.hold: Hold | None = None
        self._folder = folder
        self._ledger = ledger
        self._arrivals = arrivals
        self._options = options
        self._notices = notices
        self._left_out = LeftOutWarner(options)
        self._outcomes: dict[str, Outcome] = {}
        self._failures: dict[str, OSError] = {}
        self._judged_from: float | None = None

    def take(self) -> Iterator[Block] | None:
        """Give the blocks of the files whose turn it is, if there are any. The ledger follows as they are read."""
        rows = self._next_rows()
        self.hold = self._hold(rows) if rows else None
        return self._blocks(rows) if rows and not self.hold else None

    def _next_rows(self) -> list[LedgerRow]:
        """List the earliest file that waits, with all that may be other channels of the same recording."""
        if (first := self._ledger.earliest_waiting()) is None:
            return []
        rows = [first]
        while True:
            reach = max(row.start + _OWN_SHARE * (row.end - row.start) for row in rows)
            found = self._ledger.starting_between(first.start - JOIN_S, reach, MAX_COLUMNS)
            if len(found) <= len(rows):
                return rows
            rows = found

    def _hold(self, rows: Sequence[LedgerRow]) -> Hold | None:
        arrivals = self._arrivals
        position = self.position
        first = rows[0]
        waited_s = abs(time.time() - max(row.seen for row in rows))
        if waited_s > LONGEST_HOLD_S:
            return None
        if any(arrivals.is_changing(row.name) for row in rows):
            return Hold.WRITING
        if first.end <= position.time + JOIN_S:
            return None
        if len(rows) < position.file_count:  # A channel's file is missing.
            if waited_s < PATIENCE_S:
                return Hold.BRIEF
            return Hold.WRITING if arrivals.is_expecting() else None
        if first.start - position.time <= position.pause_s + MOST_OVERLAP_S:
            return None
        if time.monotonic() - arrivals.last_found_at < CALM_S:
            return Hold.BRIEF
        return Hold.WRITING if arrivals.is_expecting(before=first.name) else None

    def _blocks(self, rows: Sequence[LedgerRow]) -> Iterator[Block]:
        self._outcomes = {}
        self._failures = {}
        for row in rows:
            self._tell_change(row)
        for candidate in self._candidates(rows):
            self._judged_from = None
            try:
                with blaming(candidate.recording.name):
                    yield from self._read(candidate)
            except (InputError, OSError) as error:
                self._refuse(candidate.rows, Outcome.UNREAD, error)
            if self._judged_from is not None:
                self._ledger.note_judged(self._judged_from, self.position.time)
                self.rhythm.note_recording(self._judged_from, self.position.time)
        for row in rows:
            self._folder.release(row.name)
            if row.name in self._failures:
                self._arrivals.retry(row, self._failures[row.name])
                continue
            unused = Outcome.JUDGED if row.change else Outcome.LEFT_OUT
            outcome = self._outcomes.get(row.name, unused)
            self._ledger.put(replace(row, outcome=outcome, change=Change.NONE))

    def _candidates(self, rows: Sequence[LedgerRow]) -> list[_Candidate]:
        """Open the files, and join them as `score` does. Those that make no sense together are tried alone."""
        files: dict[SensorFile, LedgerRow] = {}
        for row in sorted(rows, key=lambda row: len(row.name)):
            try:
                with blaming(self._folder.root / row.name):
                    files |= dict.fromkeys(self._open(row, files), row)
            except (InputError, OSError) as error:
                self._refuse([row], Outcome.UNREAD, error)
        try:
            with blaming(self._folder.root / rows[0].name):
                return self._joined(files)
        except (InputError, OSError) as error:
            failure = error
        candidates = []
        for file, row in files.items():
            try:
                with blaming(file.path):
                    candidates += self._joined({file: row})
            except (InputError, OSError):
                self._refuse([row], Outcome.UNFIT, failure)
        return sorted(candidates, key=lambda each: each.recording.start or 0)

    def _open(self, row: LedgerRow, others: Collection[SensorFile]) -> Iterator[SensorFile]:
        """Open what a file holds, but for copies of `others`, which `score` would take for another sensor's."""
        path = self._folder.fetch(row.name, row.stamp)
        for file in open_files(path, self._options, lambda *_: None):
            if original := next((each for each in others if _is_same(each, file)), None):
                self._tell_copy(file.path, f"{file.path} is a copy of {original.path}.")
            else:
                yield file

    def _joined(self, files: dict[SensorFile, LedgerRow]) -> list[_Candidate]:
        paths = [self._folder.root / row.name for row in dict.fromkeys(files.values())]
        opened = list(files)
        if len(paths) > 1 and any(len(group) > 1 for group in by_recording(paths)):
            opened = open_files(paths, self._options, lambda *_: None)
        opened.sort(key=lambda file: natural_order(file.path))
        recordings = joined(opened, self._options, self._tell_copy)
        self._left_out.warn(recordings)
        candidates = []
        for recording in sorted(recordings, key=lambda each: each.start or 0):
            self._fitted(recording)
            start = recording.start or 0
            nearest = min(files, key=lambda file: abs(file.start - start))
            own = [file for file in files if file.recording is recording] or [
                file for file in files if abs(file.start - start) < _OWN_SHARE * nearest.duration_s
            ]
            rows = list(dict.fromkeys(files[file] for file in own))
            candidates.append(_Candidate(recording, rows, nearest.duration_s))
        return candidates

    def _fitted(self, recording: Recording) -> Recording:
        """Give the model's channels. Without a model, keep to the order of the channels before, if they are the same."""
        if self.bundle:
            return for_model([recording], self.bundle, mapped=bool(self._options.channels))[0]
        earlier = self.position.layout.channels or []
        if sorted(earlier) == sorted(recording.channels):
            return with_channels([recording], earlier)[0]
        if len(recording.channels) > MAX_CHANNELS:
            raise InputError(
                f"{recording.name} has {len(recording.channels)} channels; a node takes at most "
                f"{MAX_CHANNELS}. Choose some with `channels`."
            )
        return recording

    def _read(self, candidate: _Candidate) -> Iterator[Block]:
        position = self.position
        whole = candidate.recording
        start = whole.start or 0
        goes_on = position.start is not None and abs(start - position.start) <= JOIN_S
        recording = self._as_asked(self._fitted(whole))
        is_overlapping = position.time - start > min(MOST_OVERLAP_S, candidate.duration_s / 2)
        if goes_on:
            recording = _after_samples(recording, position.sample_count)
        elif is_overlapping:
            recording = trim(recording, position.time - 0.5 / recording.rate_hz, math.inf)
        if goes_on or is_overlapping:
            self._tell_overlap(candidate)

        for number, segment in enumerate(in_sequence([recording], position.end)):
            block = segment.block
            assert block.time is not None
            check_date(whole.name, block.time)
            pause_s = None if segment.pause_s == math.inf else segment.pause_s
            if number == 0:
                self._judged_from = block.time
                self._note_channels(whole, recording)
                self._outcomes |= {row.name: Outcome.JUDGED for row in candidate.rows}
                position.pause_s = pause_s or 0.0
                if not goes_on:
                    position.start = None if is_overlapping else start
                    position.sample_count = 0
                    position.file_count = len(candidate.rows)
            end = block.time + len(block.samples) / block.rate_hz
            position.end = SignalEnd(Path(whole.name).name, end, block.rate_hz)
            position.sample_count += len(block.samples)
            yield replace(block, pause_s=pause_s)

    def _note_channels(self, whole: Recording, fitted: Recording) -> None:
        channels = whole.channels if self.bundle else fitted.channels
        self.position.layout = FileLayout(
            "The logger's latest file",
            list(channels) if whole.named else None,
            len(channels),
            0.0,
            is_mapped=bool(self._options.channels),
            recorded_hz=whole.rate_hz,
        )

    def _as_asked(self, recording: Recording) -> Recording:
        options = self._options
        if options.temperature:
            try:
                [recording] = with_temperatures(
                    [recording], options.temperature, options, must_match=False
                )
            except (InputError, OSError) as error:
                message = f"{recording.name} was judged without its temperatures. {error}"
                self._notices.add(Notice.UNREADABLE, message)
        if options.since is None and options.until is None:
            return recording
        first = -math.inf if options.since is None else utc_seconds(options.since)
        last = math.inf if options.until is None else utc_seconds(options.until)
        return trim(recording, first, last)

    def _refuse(self, rows: Sequence[LedgerRow], outcome: Outcome, error: Exception) -> None:
        if isinstance(error, OSError):
            self._failures |= {row.name: error for row in rows}
            return
        has_begun = any(self._outcomes.get(row.name) is Outcome.JUDGED for row in rows)
        opening = "A file was judged only in part." if has_begun else "A file was not judged."
        self._notices.add(Notice.UNREADABLE, f"{opening} {error}")
        for row in rows:
            self._outcomes.setdefault(row.name, outcome)

    def _tell_copy(self, _path: Path, reason: str) -> None:
        self._notices.add(Notice.REPEATED, f"{reason} It was not judged again.")

    def _tell_change(self, row: LedgerRow) -> None:
        path = self._folder.root / row.name
        since = spell(self.position.time) if row.change else ""
        if row.change is Change.GROWN:
            message = (
                f"{path} has grown since it was judged. What it holds after {since} is judged now."
            )
            self._notices.add(Notice.GROWN, message)
        elif row.change is Change.REWRITTEN:
            message = (
                f"{path} was rewritten after it was judged. The reports up to {since} stand, and only "
                "later signal is judged. Check the new file with `spanwatch score`."
            )
            self._notices.add(Notice.REWRITTEN, message)

    def _tell_overlap(self, candidate: _Candidate) -> None:
        """Tell of signal that lies before the position: judged already, or come too late for that."""
        name = candidate.recording.name
        start = candidate.recording.start or 0
        reached = self.position.time
        length_s = min(candidate.duration_s, reached - start)
        moments = start + length_s * np.linspace(0.05, 0.95, 10)
        if not all(map(self._ledger.was_judged, moments.tolist())):
            message = (
                f"{name} came late: it starts at {spell(start)}, and the signal up to {spell(reached)} has been "
                "judged. What it holds before then was not judged. Check it with `spanwatch score`."
            )
            self._notices.add(Notice.LATE, message)
        elif not any(row.change for row in candidate.rows):
            message = f"{name} repeats the time from {spell(start)}, which was not judged again."
            self._notices.add(Notice.REPEATED, message)


def _is_same(first: SensorFile, second: SensorFile) -> bool:
    """Tell whether two files begin with the same moving signal at the same time, whatever their names."""
    if first.start != second.start or first.station != second.station:
        return False
    if first.recording.channels != second.recording.channels:
        return False
    ours, theirs = (next(each.recording.blocks()).samples for each in (first, second))
    is_moving = bool((ours != ours[0]).any())
    return is_moving and np.array_equal(ours, theirs, equal_nan=True)


def _after_samples(recording: Recording, count: int) -> Recording:
    def blocks() -> Iterator[Block]:
        left = count
        for block in recording.blocks():
            if left < len(block.samples):
                yield block.part(left, len(block.samples))
            left = max(left - len(block.samples), 0)

    return replace(recording, blocks=blocks)
