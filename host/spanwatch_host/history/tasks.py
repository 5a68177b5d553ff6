"""The work on an archive, in tasks whose results hold for as long as their own files are unchanged."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise, takewhile

import msgspec

from spanwatch_host.history.cache import fingerprint
from spanwatch_host.history.periods import (
    Period,
    Piece,
    cut_into_periods,
    identify_periods,
    period_of,
)
from spanwatch_host.history.sources import Source, logged_warnings
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.errors import InputError

ENDLESS = 2**62
_JOB_PERIODS = 24
"""At most. A kill loses the jobs that are running, and a file that two jobs share is read twice."""
_LEAST_JOBS = 16
_LONG_FILE_PERIODS = 48
_LONG_FILE_PARTS = 4
"""A long file is shared among so many tasks and no more, since each must read it from its start."""


@dataclass(frozen=True)
class Task:
    """Consecutive periods that draw on the same sources."""

    first: int
    stop: int
    sources: tuple[Source, ...]
    expected: int
    """About how many of the periods have signal."""

    @property
    def is_dated(self) -> bool:
        return self.sources[0].start is not None

    @property
    def place(self) -> str:
        """Tells it from the archive's other tasks, and stays the same when its files change."""
        return str(self.first) if self.is_dated else f"{self.first} {self.sources[0].paths[0]}"

    @cached_property
    def stamp(self) -> str:
        return fingerprint([file.stamp for source in self.sources for file in source.files])


class TaskResult(msgspec.Struct, frozen=True, array_like=True):
    stamp: str
    stop: int
    periods: list[Period]
    notes: list[str]
    is_whole: bool
    """False if a file could not be read to its end. The next run then tries it again."""

    def serves(self, task: Task) -> bool:
        return self.stamp == task.stamp and self.stop >= task.stop


def dated_tasks(sources: Sequence[Source], every_s: float) -> list[Task]:
    """Plan a task for each period in which a source starts, and others for the periods up to the next such one.

    Where a file ends is known only when it has been read, so it is taken to reach as far as the next one's start.
    """
    groups = [
        (number, tuple(group))
        for number, group in groupby(sources, key=lambda each: period_of(each.start or 0, every_s))
    ]
    stops = [*(number for number, _ in groups[1:]), ENDLESS]
    tasks = []
    before: tuple[Source, ...] = ()
    for (number, group), stop in zip(groups, stops, strict=True):
        starts_late = (group[0].start or 0) > number * every_s
        tasks.append(Task(number, number + 1, (*before, *group) if starts_late else group, 1))
        tasks += _tasks_of_one(group[-1], number + 1, stop, every_s)
        before = group[-1:]
    return tasks


def undated_tasks(sources: Sequence[Source], every_s: float) -> list[Task]:
    """Plan each source by itself, with periods that count from its own start."""
    return [task for source in sources for task in _tasks_of_one(source, 0, ENDLESS, every_s)]


def _tasks_of_one(source: Source, first: int, stop: int, every_s: float) -> list[Task]:
    end = math.ceil(((source.start or 0) + source.duration_s) / every_s)
    step = max(_LONG_FILE_PERIODS, math.ceil((end - first) / _LONG_FILE_PARTS))
    starts = [start for start in range(first, max(end, first + 1), step) if start < stop]
    return [
        Task(start, until, (source,), max(0, min(until, end) - start))
        for start, until in pairwise([*starts, stop])
    ]


def in_jobs(tasks: Sequence[Task]) -> list[list[Task]]:
    """Group tasks for the workers, so that each job reads its files once and in order."""
    size = min(_JOB_PERIODS, max(1, sum(task.expected for task in tasks) // _LEAST_JOBS))
    jobs: list[list[Task]] = []
    room = 0
    for task in tasks:
        follows = bool(jobs) and jobs[-1][-1].stop == task.first
        has_same_sources = follows and jobs[-1][-1].sources[-1] is task.sources[-1]
        if not follows or (room <= 0 and task.expected and not (has_same_sources and room > -size)):
            jobs.append([])
            room = size
        jobs[-1].append(task)
        room -= task.expected
    return jobs


def run_job(tasks: Sequence[Task], options: ReadOptions, every_s: float) -> list[TaskResult]:
    """Identify the periods of consecutive tasks."""
    reader = _JobReader(tasks, options, every_s)
    firsts = [task.first for task in tasks]
    periods: list[list[Period]] = [[] for _ in tasks]
    with one_thread():
        for period in identify_periods(reader.pieces()):
            periods[bisect_right(firsts, period.number) - 1].append(period)
    return [
        TaskResult(
            task.stamp,
            task.stop,
            found,
            [note for source in task.sources for note in reader.notes[source]],
            reader.broken.isdisjoint(task.sources),
        )
        for task, found in zip(tasks, periods, strict=True)
    ]


class _JobReader:
    """Reads each source once. What goes wrong with one is noted, and the next is read."""

    def __init__(self, tasks: Sequence[Task], options: ReadOptions, every_s: float) -> None:
        self.notes: dict[Source, list[str]] = {
            source: [] for task in tasks for source in task.sources
        }
        self.broken: set[Source] = set()
        self._numbers = range(tasks[0].first, tasks[-1].stop)
        self._options = options
        self._every_s = every_s

    def pieces(self) -> Iterator[Piece]:
        sources = list(self.notes)
        next_starts = [*(source.start or 0 for source in sources[1:]), math.inf]
        for source, next_start in zip(sources, next_starts, strict=True):
            with logged_warnings() as warnings:
                try:
                    yield from self._pieces_of(source, next_start)
                except (InputError, OSError) as error:
                    self.notes[source].append(str(error))
                    self.broken.add(source)
            self.notes[source] += warnings

    def _pieces_of(self, source: Source, next_start: float) -> Iterator[Piece]:
        tell = self.notes[source].append
        recordings = open_recordings(
            source.paths, self._options, passed_over=lambda _, reason: tell(reason)
        )
        pieces = cut_into_periods(recordings, self._every_s, tell)
        for piece in takewhile(lambda piece: piece.number < self._numbers.stop, pieces):
            if piece.end > next_start:
                count = round((next_start - piece.time) * piece.block.rate_hz)
                if count <= 0:
                    return
                piece = Piece(piece.number, piece.time, piece.channels, piece.block.part(0, count))
            if piece.number in self._numbers:
                yield piece
