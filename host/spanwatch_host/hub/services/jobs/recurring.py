"""Repeats tasks for as long as the hub runs, and knows which of them keep failing."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from spanwatch_host.hub.services.jobs.records import describe_error
from spanwatch_host.reporting.local_time import in_local

RETRY_S = 60
SHOWN_AFTER_FAILURES = 3
"""Fewer are a passing fault, such as a store that is busy."""
RECOVERY_S = 300
"""A task has recovered after so long without a failure. One that fails on one node of many succeeds in between."""
_TICK_S = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    name: str
    """What it does, to follow "failed to", such as `compress reports`."""
    run: Callable[[], object]
    every_s: float
    first_after_s: float = 0.0


@dataclass(frozen=True)
class TaskFailure:
    """A task's failures since it last recovered."""

    task: str
    first: float
    last: float
    count: int
    error: str
    has_succeeded_since: bool = False

    def has_recovered(self, now: float) -> bool:
        return self.has_succeeded_since and now - self.last >= RECOVERY_S


class RecurringTasks:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._failures: dict[str, TaskFailure] = {}

    def repeat(self, tasks: Sequence[Task], tolerated: type[Exception] = Exception) -> None:
        """Run tasks in turn on this thread until `stop`. An error that is not `tolerated` is raised."""
        due = [time.monotonic() + task.first_after_s for task in tasks]
        while not self._stopping.wait(_TICK_S):
            for place, task in enumerate(tasks):
                if time.monotonic() >= due[place]:
                    succeeded = self.attempt(task, time.time(), tolerated)
                    due[place] = time.monotonic() + (
                        task.every_s if succeeded else min(task.every_s, RETRY_S)
                    )

    def attempt(self, task: Task, now: float, tolerated: type[Exception] = Exception) -> bool:
        """Run a task once, and return whether it succeeded. Only the first of a run of failures is logged."""
        before = self._failures.get(task.name)
        try:
            task.run()
        except tolerated as error:
            reason = describe_error(error)
            if before is None or before.has_recovered(now):
                log.error(
                    "A background job has failed to %s, and will be retried. %s", task.name, reason
                )
                self._failures[task.name] = TaskFailure(task.name, now, now, 1, reason)
            else:
                self._failures[task.name] = TaskFailure(
                    task.name, before.first, now, before.count + 1, reason
                )
            return False
        if before and not before.has_succeeded_since:
            self._failures[task.name] = replace(before, has_succeeded_since=True)
        return True

    def in_steps(self, steps: Iterable[object]) -> None:
        """Take steps until `stop`. Rest after each as long as it took, to leave ingest its share."""
        started = time.monotonic()
        for _ in steps:
            if self._stopping.wait(time.monotonic() - started):
                return
            started = time.monotonic()

    def failing(self, now: float) -> list[TaskFailure]:
        """List the tasks that keep failing."""
        failures = self._failures.copy().values()
        return [
            each
            for each in failures
            if each.count >= SHOWN_AFTER_FAILURES and not each.has_recovered(now)
        ]

    def problems(self, now: float) -> list[str]:
        return [
            f"The hub has failed to {each.task} {each.count:,} times since {in_local(each.first)}, "
            f"last at {in_local(each.last)}. It keeps trying. {each.error}"
            for each in self.failing(now)
        ]

    def stop(self) -> None:
        self._stopping.set()
