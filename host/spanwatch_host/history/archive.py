"""From an archive's files to the modes of each period, doing only the work that has not been done before."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from spanwatch_host.history.cache import WorkCache, fingerprint
from spanwatch_host.history.periods import Period
from spanwatch_host.history.sources import (
    FileHead,
    Source,
    StoredFile,
    dated_sources,
    rate_notes,
    read_heads,
    stored_file,
)
from spanwatch_host.history.tasks import (
    ENDLESS,
    Task,
    TaskResult,
    dated_tasks,
    in_jobs,
    run_job,
    undated_tasks,
)
from spanwatch_host.reading.times import utc_seconds
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.recordings.finding import list_files
from spanwatch_host.recordings.formats import by_recording
from spanwatch_host.running.pool import LocalPool
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.runner import Failure, Runner, Workers
from spanwatch_shared.errors import InputError, SpanwatchError

_Result = TypeVar("_Result")
_FORMAT = 1
"""Raise it when a period's result would differ. The version of Spanwatch is part of the cache's key as well."""
_FILES_IN_A_JOB = 32
_FEW_FILES = 64
_FEW_HOURS = 12
"""Opening so many files, or identifying so many periods of up to an hour, takes less time than starting workers."""
_PROGRESS_S = 10.0


@dataclass(frozen=True, kw_only=True)
class HistoryPlan:
    every_minutes: float = 60
    reading: ReadOptions = field(default_factory=ReadOptions)
    workers: Workers = field(default_factory=Workers)
    cache: Path | None = None
    """The file in which finished work is kept."""
    leave_out: tuple[Path, ...] = ()
    """Files among the recordings that are none, such as the table of an earlier run."""

    def __post_init__(self) -> None:
        if not 1 <= self.every_minutes < math.inf:
            raise InputError(
                f"A period of {self.every_minutes:g} minutes is not possible. Give 1 or more."
            )

    @property
    def every_s(self) -> float:
        return 60.0 * self.every_minutes


@dataclass
class IdentifiedArchive:
    periods: list[Period] = field(default_factory=list)
    """In time order, or in the order of undated files."""
    recordings: list[str] = field(default_factory=list)
    """If they are undated, the name of the one that each period is of."""
    notes: list[str] = field(default_factory=list)
    """A sentence on each file that was not used in full, and on each change of the logger's settings."""
    reused: int = 0
    """How many of the periods came from the cache."""


def identify_archive(
    places: Sequence[Path], plan: HistoryPlan, progress: Progress = silent
) -> IdentifiedArchive:
    """Identify the modes of each period in these files, folders and globs."""
    runner = Runner(plan.workers, 1) if plan.workers.scheduler else LocalPool(plan.workers.count)
    with closing(WorkCache(plan.cache)) as cache, closing(runner):
        return _Run(plan, cache, runner, progress).identify(places)


class _Run:
    def __init__(
        self, plan: HistoryPlan, cache: WorkCache, runner: Runner | LocalPool, progress: Progress
    ) -> None:
        self._plan = plan
        self._cache = cache
        self._runner = runner
        self._progress = progress
        self._found = IdentifiedArchive()
        # The dates and the table of temperatures apply to finished periods, so they may change from run to run.
        stations = plan.reading.stations and plan.reading.stations.absolute()
        self._options = replace(
            plan.reading, since=None, until=None, temperature=None, stations=stations
        )
        self._settings = fingerprint(
            _FORMAT, version("spanwatch"), self._options, stations and stored_file([stations]).stamp
        )

    def identify(self, places: Sequence[Path]) -> IdentifiedArchive:
        heads = self._heads(self._files(places))
        self._found.notes += rate_notes(heads)
        tasks = self._plan_tasks(heads)
        wanted = self._wanted_periods()
        tasks = [task for task in tasks if task.first < wanted.stop and task.stop > wanted.start]
        kept = [self._cache.get(self._slot(task), TaskResult) for task in tasks]
        results = {
            task.place: result
            for task, result in zip(tasks, kept, strict=True)
            if result and result.serves(task)
        }
        reused = set(results)
        results |= self._do([task for task in tasks if task.place not in reused])
        found = self._found
        for task in tasks:
            result = results[task.place]
            periods = [
                each for each in result.periods if each.number < task.stop and each.number in wanted
            ]
            found.periods += periods
            found.notes += result.notes
            if task.place in reused:
                found.reused += len(periods)
            if not task.is_dated:
                found.recordings += [str(task.sources[0].paths[0])] * len(periods)
        found.notes = list(dict.fromkeys(found.notes))
        return found

    def _files(self, places: Sequence[Path]) -> list[StoredFile]:
        notes = self._found.notes
        own = {path.absolute() for path in self._plan.leave_out}

        def pass_over(path: Path, reason: str) -> None:
            if path.absolute() not in own:
                notes.append(reason)

        paths, _ = list_files(places, self._plan.reading, pass_over)
        files = []
        for group in by_recording(path for path in paths if path.absolute() not in own):
            try:
                files.append(stored_file(group))
            except OSError as error:
                notes.append(f"{group[0]}: {error.strerror}.")
        return files

    def _heads(self, files: Sequence[StoredFile]) -> dict[StoredFile, FileHead]:
        slots = {file: fingerprint(self._settings, str(file.paths[0])) for file in files}
        heads: dict[StoredFile, FileHead | Failure] = {}
        for file, slot in slots.items():
            if (kept := self._cache.get(slot, FileHead)) and kept.stamp == file.stamp:
                heads[file] = kept
        new = [file for file in files if file not in heads]
        batches = [new[at : at + _FILES_IN_A_JOB] for at in range(0, len(new), _FILES_IN_A_JOB)]
        jobs = [partial(read_heads, batch, self._options) for batch in batches]
        for place, opened in self._run(jobs, "Opening the files", is_brief=len(new) <= _FEW_FILES):
            fresh = dict(zip(batches[place], opened, strict=True))
            heads |= fresh
            self._cache.put(
                {slots[file]: head for file, head in fresh.items() if isinstance(head, FileHead)}
            )
        reasons = [head.reason for file in files if isinstance(head := heads[file], Failure)]
        if len(reasons) == len(files):
            raise InputError([*reasons, *self._found.notes, "There is no recording."][0])
        self._found.notes += reasons
        return {file: head for file in files if isinstance(head := heads[file], FileHead)}

    def _plan_tasks(self, heads: Mapping[StoredFile, FileHead]) -> list[Task]:
        dated = {file: head for file, head in heads.items() if head.start is not None}
        undated = [file for file in heads if file not in dated]
        if not dated:
            _refuse_dates(self._plan.reading, str(undated[0].paths[0]))
            sources = [Source((file,), None, heads[file].duration_s) for file in undated]
            return undated_tasks(sources, self._plan.every_s)
        self._found.notes += [
            f"{file.paths[0]} has no date, and is left out. Put its start in its name: 2026-05-01T1200."
            for file in undated
        ]
        return dated_tasks(dated_sources(dated), self._plan.every_s)

    def _wanted_periods(self) -> range:
        """Give the numbers of the periods that start in the range of dates."""
        reading = self._plan.reading
        first, stop = (
            unbounded if moment is None else math.ceil(utc_seconds(moment) / self._plan.every_s)
            for moment, unbounded in ((reading.since, -ENDLESS), (reading.until, ENDLESS))
        )
        return range(first, stop)

    def _do(self, tasks: Sequence[Task]) -> dict[str, TaskResult]:
        batches = in_jobs(tasks)
        jobs = [partial(run_job, batch, self._options, self._plan.every_s) for batch in batches]
        results: dict[str, TaskResult] = {}
        hours = sum(task.expected for task in tasks) * max(self._plan.every_s / 3600, 1)
        for place, done in self._run(jobs, "Identifying the modes", is_brief=hours <= _FEW_HOURS):
            pairs = list(zip(batches[place], done, strict=True))
            results |= {task.place: result for task, result in pairs}
            self._cache.put({self._slot(task): result for task, result in pairs if result.is_whole})
        return results

    def _slot(self, task: Task) -> str:
        return fingerprint(self._settings, self._plan.every_s, task.place)

    def _run(
        self, jobs: Sequence[Callable[[], _Result]], doing: str, *, is_brief: bool
    ) -> Iterator[tuple[int, _Result]]:
        """Give each job's place and result. A job that fails is raised once all the others are done and kept."""
        named = {str(place): job for place, job in enumerate(jobs)}
        stays_here = is_brief and self._plan.workers == Workers()
        results = (LocalPool(1) if stays_here else self._runner).run(named)
        failure = None
        told_at = time.monotonic()
        for count, (name, result) in enumerate(results, start=1):
            if isinstance(result, Failure):
                failure = result
            else:
                yield int(name), result
            if time.monotonic() - told_at > _PROGRESS_S:
                self._progress(f"{doing}: {count / len(jobs):.0%}")
                told_at = time.monotonic()
        if failure:
            raise SpanwatchError(f"{doing} failed ({failure.reason}). What is done is kept.")


def _refuse_dates(reading: ReadOptions, name: str) -> None:
    """Refuse the options that need dates, for a recording that has none."""
    if reading.since or reading.until or reading.temperature:
        raise InputError(
            f"{name} has no date, which `since`, `until` and `temperature` need. "
            "Put its start in its name: 2026-05-01T1200."
        )
