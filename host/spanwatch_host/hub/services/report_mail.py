"""Mails each structure's report to its recipients, once for each month. What is owed follows from the store."""

import logging
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection

from spanwatch_host.hub.domain.report_mail import Month, ReportRecipient
from spanwatch_host.hub.services.jobs.records import describe_error
from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.hub.services.notifications.message import Notification
from spanwatch_host.hub.services.notifications.recipients import Recipient, client
from spanwatch_host.hub.store import nodes, report_mail
from spanwatch_host.hub.store.database import Database
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError

BACKLOG_S = 3600
"""A report waits so long, after its month's end or the hub's start, for nodes to deliver the rest of the month."""
_sending = threading.Lock()
"""Keeps "send now" and the monthly round from both mailing what is owed."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MonthlyReport:
    title: str
    summary: Sequence[str]
    file_name: str
    pdf: bytes


@dataclass(frozen=True)
class Delivery:
    address: str
    month: str
    problem: str
    """Empty if the mail server took it."""


MakeReport = Callable[[str, str | None, Month], MonthlyReport]
"""Takes a structure, its jurisdiction and a month."""


class ReportMailer:
    def __init__(self, site: Site, database: Database, make_report: MakeReport) -> None:
        self._site = site
        self._database = database
        self._make_report = make_report
        self._made: dict[tuple[str, str | None, Month], MonthlyReport | str] = {}
        """The report in hand, or why it could not be made."""
        self._unrecorded: set[tuple[str, str, Month]] = set()
        """The mails that arrived while the store took no writes, by structure, address and month."""

    def send_due(self, clock: Callable[[], float], started: float) -> Iterator[None]:
        """Mail what is owed, yielding after each mail. `started` is when the hub started.

        Each month that is owed is tried, so that one which always fails holds up no later one.
        """
        with self._database.reading() as connection:
            owed = [
                (each.structure, month, each.address)
                for each in report_mail.list_recipients(connection)
                if not each.is_resting(clock())
                for month in each.owed(clock())
            ]
        try:
            for structure, month, address in sorted(owed):
                with _sending:
                    recipient = self._if_due(structure, month, address, clock(), started)
                    if recipient is None:
                        continue
                    self._send(recipient, month, clock())
                yield
        finally:
            self._made.clear()

    def send_now(self, structure: str, addresses: Sequence[str], now: float) -> list[Delivery]:
        """Mail last month's report at once, to some of a structure's recipients or else to all.

        Whoever is still owed it has then had it, and does not get it again.
        """
        mail_server(self._site)
        month = Month.at(now).previous
        with _sending:
            with self._database.reading() as connection:
                chosen = among(connection, structure, addresses)
            return [
                Delivery(each.address, str(month), self._send(each, month, now)) for each in chosen
            ]

    def _if_due(
        self, structure: str, month: Month, address: str, now: float, started: float
    ) -> ReportRecipient | None:
        """Read a recipient afresh, since they may have been removed, or have just been mailed."""
        with self._database.reading() as connection:
            listed = report_mail.list_recipients(connection, structure)
            recipient = next((each for each in listed if each.address == address), None)
            if recipient is None or month not in recipient.owed(now):
                return None
            fleet = nodes.list_nodes(connection, now, structure=structure)
        is_behind = any(
            node.state != "revoked" and node.verdict_time and node.verdict_time < month.end
            for node in fleet
        )
        return None if is_behind and 0 <= now - max(month.end, started) < BACKLOG_S else recipient

    def _send(self, recipient: ReportRecipient, month: Month, now: float) -> str:
        """Mail one report, record the outcome, and give the problem, if any."""
        mail = (recipient.structure, recipient.address, month)
        problem = "" if mail in self._unrecorded else self._deliver(recipient, month)
        if not problem:
            self._unrecorded.add(mail)
        with self._database.writing() as connection:
            if problem:
                report_mail.note_failure(connection, recipient, problem, now)
            else:
                report_mail.note_arrival(connection, recipient, month, now)
        self._unrecorded.discard(mail)
        return problem

    def _deliver(self, recipient: ReportRecipient, month: Month) -> str:
        try:
            service = client(mail_server(self._site))
        except InputError as error:
            return str(error)
        report = self._report(recipient, month)
        if isinstance(report, str):
            return report
        vars(service[0]).update(targets=[(False, recipient.address)], cc=set(), bcc=set())
        body = [*report.summary, "The report is attached. No engineer has signed it."]
        title = f"{_as_subject(report.title)}: monitoring report for {month}"
        with TemporaryDirectory() as folder:
            file = Path(folder, report.file_name)
            file.write_bytes(report.pdf)
            message = Notification(title, "\n\n".join(body), attachment=str(file))
            failure = Recipient(recipient.address, service).send(message)
        if failure and failure.is_refusal:
            return "The mail server refused the address, or the message."
        return failure.reason if failure else ""

    def _report(self, recipient: ReportRecipient, month: Month) -> MonthlyReport | str:
        key = (recipient.structure, recipient.jurisdiction, month)
        if key not in self._made:
            try:
                self._made = {key: self._make_report(*key)}
            except Exception as error:  # One structure's report must not hold up another's.
                reason = describe_error(error)
                log.error("The report on %r could not be made. %s", recipient.structure, reason)
                self._made = {key: f"The report could not be made. {reason}"}
        return self._made[key]


def mail_server(site: Site) -> str:
    """Give the URL of the site's first mail target, through whose server reports are sent."""
    from apprise.plugins.email import NotifyEmail

    for target in targets.load(site).targets:
        if any(isinstance(plugin, NotifyEmail) for plugin in client(target.url)):
            return target.url
    raise InputError(
        "The hub has no mail server. Add a mail target (mailtos://…) in Settings, or with `spanwatch notify add`."
    )


def among(
    connection: Connection, structure: str, addresses: Sequence[str]
) -> list[ReportRecipient]:
    """Find these recipients of a structure's report or, with no addresses, all of them."""
    listed = {each.address: each for each in report_mail.list_recipients(connection, structure)}
    if unknown := [address for address in addresses if address not in listed]:
        raise InputError(f"The report on {structure} is not mailed to {', '.join(unknown)}.")
    if not listed:
        raise InputError(f"The report on {structure} is mailed to nobody. Add an address first.")
    return [listed[address] for address in addresses or listed]


def is_retried(recipient: ReportRecipient) -> bool:
    """Say whether a mail failed while one was owed. One that was only asked for is not tried again."""
    return recipient.failed is not None and bool(recipient.owed(recipient.failed))


def problems(connection: Connection) -> list[str]:
    """Say, for a banner that anybody may read, which reports have not arrived."""
    if not report_mail.list_failing(connection):
        return []
    failing = list(filter(is_retried, report_mail.list_recipients(connection)))
    if not failing:
        return []
    structures = list(dict.fromkeys(each.structure for each in failing))
    named = ", ".join(structures[:5]) + (", …" if structures[5:] else "")
    last = max(each.failed or 0 for each in failing)
    return [
        f"The monthly report on {named} could not be mailed to everybody, last at {in_local(last)}. "
        "The hub keeps trying. The structure's page tells an administrator why."
    ]


def _as_subject(text: str) -> str:
    """Keep a name on one line, and from being decoded as a header's encoded word."""
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).replace("=?", "= ?")[:120]
