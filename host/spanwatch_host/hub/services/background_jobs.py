"""What the hub does beside ingest: notifications, silent nodes, structures, packing, summaries, retention."""

import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from spanwatch_host.hub.services import upkeep
from spanwatch_host.hub.services.alerts.reconciler import reconcile
from spanwatch_host.hub.services.alerts.triage import TriageWriter
from spanwatch_host.hub.services.jobs.recurring import Task
from spanwatch_host.hub.services.report_mail import ReportMailer
from spanwatch_host.hub.services.running_hub import Services
from spanwatch_host.hub.services.structures.judging import StructureJudge
from spanwatch_host.hub.store import hours, modes, raw_signal, reports, retention
from spanwatch_host.hub.store.schema import nodes
from spanwatch_shared.protocol.link import Broker


class BackgroundJobs:
    """`watch`, `triage`, `judge`, `tidy`, `pack` and `mail` each take a thread, so that no tidying delays an alert."""

    def __init__(
        self,
        hub: Services,
        broker: Broker,
        keep_days: int,
        on_renewal: Callable[[], None],
        mailer: ReportMailer,
    ) -> None:
        self._hub = hub
        self._database = hub.database
        self._check_certificate = partial(
            upkeep.check_certificate, hub.site, hub.database, broker, on_renewal
        )
        self._mailer = mailer
        self._keep_days = keep_days
        self._started = time.time()
        self._tasks = hub.jobs.recurring

    def watch(self) -> None:
        tasks = [
            Task("update alerts", self._reconcile, 2),
            Task("send notifications", self._hub.notifier.step, 0),
        ]
        self._tasks.repeat(tasks, SQLAlchemyError)

    def triage(self) -> None:
        writer = TriageWriter(self._database)
        self._tasks.repeat(
            [
                Task(
                    "write triage notes",
                    lambda: self._tasks.in_steps(writer.write_due(time.time())),
                    0,
                )
            ]
        )

    def judge(self) -> None:
        judge = StructureJudge(self._database)
        tasks = [
            Task(
                "read models", lambda: modes.read_bundles(self._database, self._hub.site.bundles), 2
            ),
            Task(
                "assess structures", lambda: self._tasks.in_steps(judge.judge_due(time.time())), 2
            ),
        ]
        self._tasks.repeat(tasks)

    def tidy(self) -> None:
        """Nothing that goes wrong here may stop the hub."""
        tasks = [
            Task("check its certificate", lambda: self._check_certificate(time.time()), 3600),
            Task(
                "check its disk",
                lambda: upkeep.check_disk(self._hub.site, self._database, time.time()),
                600,
            ),
            Task("summarise reports", self._summarise, 0),
            Task("delete old measurements", self._delete_old, 3600),
        ]
        self._tasks.repeat(tasks)

    def pack(self) -> None:
        tasks = [
            Task(
                "compress reports",
                lambda: self._tasks.in_steps(reports.pack_due(self._database, time.time())),
                5,
            ),
            Task(
                "compress raw signal",
                lambda: self._tasks.in_steps(iter(self._pack_old_pieces, 0)),
                3600,
            ),
        ]
        self._tasks.repeat(tasks)

    def mail(self) -> None:
        self._tasks.repeat([Task("mail monthly reports", self._mail_reports, 10)])

    def stop(self) -> None:
        self._tasks.stop()

    def _reconcile(self) -> None:
        if not self._hub.ingest.claimant.gave_way:
            with self._database.writing() as connection:
                reconcile(connection, time.time(), self._started)

    def _mail_reports(self) -> None:
        if not self._hub.ingest.claimant.gave_way:
            self._tasks.in_steps(self._mailer.send_due(time.time, self._started))

    def _summarise(self) -> None:
        self._tasks.in_steps(iter(lambda: hours.refresh(self._database, time.time()), 0))

    def _pack_old_pieces(self) -> int:
        with self._database.writing() as connection:
            return raw_signal.pack_old_pieces(connection)

    def _delete_old(self) -> None:
        if self._keep_days:
            with self._database.reading() as connection:
                names = connection.scalars(select(nodes.c.id)).all()
            for name in names:
                self._tasks.in_steps(iter(partial(self._delete_some, name), 0))

    def _delete_some(self, node: str) -> int:
        with self._database.writing() as connection:
            return retention.delete_some(connection, node, time.time() - self._keep_days * 86400)
