"""Runs jobs and keeps their records, so that each ends as done or failed, also across a restart."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from spanwatch_host.hub.services.jobs.processes import Processes
from spanwatch_host.hub.services.jobs.records import Job, JobKind, JobState, Request, describe_error
from spanwatch_host.hub.services.jobs.recurring import RecurringTasks
from spanwatch_host.reporting.local_time import in_local
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import SpanwatchError

MOST_STARTS = 2
"""A job that was running each time that the hub died may be what kills it."""
SHOWN_FOR_S = 7 * 86400
"""How long every page shows a failure that no later job has put right."""

log = logging.getLogger(__name__)


class Jobs:
    """The hub's background work. Register each kind, and then `resume` what the last run left."""

    def __init__(self, folder: Path) -> None:
        self.processes = Processes()
        self.recurring = RecurringTasks()
        self._folder = folder
        self._lock = threading.Lock()
        self._kinds: dict[str, JobKind[Any]] = {}
        self._queues: dict[str, ThreadPoolExecutor] = {}
        self._jobs = {(job.kind, job.subject): job for job in _read_jobs(folder)}
        self._left_over = [job for job in self.all() if not job.has_ended]
        self._closed = False

    def register(self, kind: JobKind[Any]) -> None:
        self._kinds[kind.name] = kind
        self._queues[kind.name] = ThreadPoolExecutor(1, kind.name)

    def resume(self) -> None:
        """Queue or fail each job that had not ended when the hub last stopped."""
        with self._lock:
            for job in filter(self._is_latest, self._left_over):
                kind = self._kinds.get(job.kind)
                if kind is None:
                    self._end(job, "This release of the hub has no such job.")
                elif job.state is JobState.RUNNING and (
                    job.starts >= MOST_STARTS or not kind.can_repeat
                ):
                    self._end(
                        job,
                        "The hub stopped while it ran. See the hub's log and memory, and start it again.",
                    )
                else:
                    self._queue(self._note(replace(job, state=JobState.WAITING, progress="")))
            self._left_over = []

    def submit(self, kind: JobKind[Request], subject: str, request: Request) -> Job:
        """Store a job and queue it, unless the same one has yet to end.

        It takes the place of a waiting job of its kind and subject, and follows a running one.
        """
        job = Job(
            kind.name, subject, msgspec.json.decode(msgspec.json.encode(request)), time.time()
        )
        with self._lock:
            if self._closed:
                raise SpanwatchError("The hub is stopping. Try again when it is back.")
            last = self.latest(kind.name, subject)
            if last and not last.has_ended and last.request == job.request:
                return last
            self._write(job)
            self._jobs[job.kind, job.subject] = job
            self._queue(job)
        return job

    def latest(self, kind: str, subject: str = "") -> Job | None:
        return self._jobs.get((kind, subject))

    def all(self) -> list[Job]:
        """List the last job of each kind and subject, oldest first."""
        return sorted(self._jobs.copy().values(), key=attrgetter("created"))

    def problems(self, now: float) -> list[str]:
        """Word the failures that every page shows."""
        elsewhere = {kind.name for kind in self._kinds.values() if kind.has_own_page}
        failed = [
            job for job in self.all() if job.state is JobState.FAILED and job.kind not in elsewhere
        ]
        recent = [job for job in failed if now - (job.finished or 0) < SHOWN_FOR_S]
        sentences = [
            f"The {_title(job)} failed at {in_local(job.finished)}. {job.error}" for job in recent
        ]
        return sentences + self.recurring.problems(now)

    def close(self) -> None:
        """Stop all work. What has not ended stays on record, for `resume`."""
        with self._lock:
            self._closed = True
        self.recurring.stop()
        self.processes.close()
        for queue in self._queues.values():
            queue.shutdown(cancel_futures=True)

    def _queue(self, job: Job) -> None:
        self._queues[job.kind].submit(self._run, job)

    def _run(self, waiting: Job) -> None:
        with self._lock:
            if self._closed or not self._is_latest(waiting):
                return
            job = self._note(replace(waiting, state=JobState.RUNNING, starts=waiting.starts + 1))

        def show_progress(message: str) -> None:
            with self._lock:
                if self._is_latest(job):
                    self._jobs[job.kind, job.subject] = replace(job, progress=message)

        kind = self._kinds[job.kind]
        try:
            kind.run(msgspec.convert(job.request, kind.request_type), show_progress)
        except Exception as error:
            with self._lock:
                if self._closed:
                    self._note(replace(job, starts=waiting.starts))
                else:
                    self._end(
                        job,
                        describe_error(error),
                        None if isinstance(error, SpanwatchError) else error,
                    )
        else:
            with self._lock:
                self._note(replace(job, state=JobState.DONE, finished=time.time()))

    def _end(self, job: Job, error: str, unexpected: Exception | None = None) -> None:
        log.error("The %s has failed. %s", _title(job), error, exc_info=unexpected)
        self._note(replace(job, state=JobState.FAILED, error=error, finished=time.time()))

    def _is_latest(self, job: Job) -> bool:
        last = self._jobs[job.kind, job.subject]
        return (last.created, last.request) == (job.created, job.request)

    def _note(self, job: Job) -> Job:
        """Record a job's new state, unless another has taken its place. A full disk must not leave it running."""
        if self._is_latest(job):
            try:
                self._write(job)
            except OSError as error:
                log.error("The record of the %s cannot be written: %s", _title(job), error)
            self._jobs[job.kind, job.subject] = job
        return job

    def _write(self, job: Job) -> None:
        name = quote(f"{job.kind}+{job.subject}", safe="+")
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._folder / f"{name}.json", msgspec.json.encode(job))


def _title(job: Job) -> str:
    return f"{job.kind} for {job.subject}" if job.subject else job.kind


def _read_jobs(folder: Path) -> list[Job]:
    jobs = []
    for path in folder.glob("*.json"):
        try:
            jobs.append(msgspec.json.decode(path.read_bytes(), type=Job))
        except (OSError, ValueError) as error:
            log.error("%s cannot be read, so its job is not resumed: %s", path, error)
    return jobs
