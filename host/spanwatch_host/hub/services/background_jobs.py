"""What the hub does beside ingest: notifications, silent nodes, structures, packing, summaries, retention."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from spanwatch_host.hub.services import upkeep
from spanwatch_host.hub.services.alerts.reconciler import reconcile
from spanwatch_host.hub.services.running import Services
from spanwatch_host.hub.services.structures.judging import StructureJudge
from spanwatch_host.hub.store import hours, modes, reports, retention, signals
from spanwatch_host.hub.store.schema import nodes
from spanwatch_shared.protocol.link import Broker

_TICK_S = 0.5

log = logging.getLogger(__name__)


@dataclass
class _Task:
    run: Callable[[], object]
    every_s: float
    due: float = 0.0
    failing: bool = False


class BackgroundJobs:
    """`watch`, `judge`, `tidy` and `pack` each take a thread, so that no tidying delays an alert."""

    def __init__(self, hub: Services, broker: Broker, keep_days: int, on_renewal: Callable[[], None]) -> None:
        self._hub = hub
        self._database = hub.database
        self._check_certificate = partial(upkeep.check_certificate, hub.site, hub.database, broker, on_renewal)
        self._keep_days = keep_days
        self._started = time.time()
        self._stopping = threading.Event()

    def watch(self) -> None:
        self._repeat([_Task(self._reconcile, 2), _Task(self._hub.notifier.step, 0)], SQLAlchemyError)

    def judge(self) -> None:
        judge = StructureJudge(self._database)
        tasks = [
            _Task(lambda: modes.read_bundles(self._database, self._hub.site.bundles), 2),
            _Task(lambda: self._in_steps(judge.judge_due(time.time())), 2),
        ]
        self._repeat(tasks, Exception)

    def tidy(self) -> None:
        """Nothing that goes wrong here may stop the hub."""
        tasks = [
            _Task(lambda: self._check_certificate(time.time()), 3600),
            _Task(lambda: upkeep.check_disk(self._hub.site, self._database, time.time()), 600),
            _Task(lambda: self._in_steps(iter(lambda: hours.refresh(self._database, time.time()), 0)), 0),
            _Task(self._delete_old, 3600),
        ]
        self._repeat(tasks, Exception)

    def pack(self) -> None:
        tasks = [
            _Task(lambda: self._in_steps(reports.pack_due(self._database, time.time())), 5),
            _Task(lambda: self._in_steps(iter(self._pack_old_pieces, 0)), 3600),
        ]
        self._repeat(tasks, Exception)

    def stop(self) -> None:
        self._stopping.set()

    def _repeat(self, tasks: Sequence[_Task], tolerated: type[Exception]) -> None:
        while not self._stopping.wait(_TICK_S):
            for task in tasks:
                if time.monotonic() < task.due:
                    continue
                try:
                    task.run()
                    task.failing = False
                except tolerated as error:
                    if not task.failing:
                        log.error("A background job has failed, and will be retried: %s", getattr(error, "orig", error))
                    task.failing = True
                task.due = time.monotonic() + (min(task.every_s, 60) if task.failing else task.every_s)

    def _reconcile(self) -> None:
        if not self._hub.ingest.claimant.gave_way:
            with self._database.writing() as connection:
                reconcile(connection, time.time(), self._started)

    def _pack_old_pieces(self) -> int:
        with self._database.writing() as connection:
            return signals.pack_old_pieces(connection)

    def _delete_old(self) -> None:
        if self._keep_days:
            with self._database.reading() as connection:
                names = connection.scalars(select(nodes.c.id)).all()
            for name in names:
                self._in_steps(iter(partial(self._delete_some, name), 0))

    def _delete_some(self, node: str) -> int:
        with self._database.writing() as connection:
            return retention.delete_some(connection, node, time.time() - self._keep_days * 86400)

    def _in_steps(self, steps: Iterable[object]) -> None:
        """Rests after each step as long as it took, to leave ingest its share."""
        started = time.monotonic()
        for _ in steps:
            if self._stopping.wait(time.monotonic() - started):
                return
            started = time.monotonic()
