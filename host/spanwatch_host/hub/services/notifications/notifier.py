"""Sends each target what it is owed until it has taken it. What is owed is in the store, so a restart loses nothing."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
from sqlalchemy.exc import SQLAlchemyError

from spanwatch_host.hub.domain.alerts.records import PendingNotification
from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.hub.services.notifications.message import Notification, compose
from spanwatch_host.hub.services.notifications.recipients import Recipient
from spanwatch_host.hub.services.notifications.targets import Target
from spanwatch_host.hub.store import deliveries
from spanwatch_host.hub.store.database import Database, storable
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import Alert

GATHER_S = 2.0
ALARM_SPACING_S = 10.0
WARNING_SPACING_S = 60.0
"""After a message, what follows is gathered for this long."""
LONGEST_RETRY_S = 120.0
HEARTBEAT_S = 60.0
SHORT_BYTES = 300
"""After two refusals the next try is this short, in case it is the length that is refused."""
_RECOVERED = "Messages to here failed for a while. The alerts of that time have been handled or have passed."

log = logging.getLogger(__name__)

Unstored = Mapping[tuple[str, str], tuple[Alert, float]]


@dataclass(frozen=True)
class TargetStatus:
    key: str | None
    """None for those who may not see it."""
    label: str
    tested: float | None
    failing: bool


@dataclass(frozen=True)
class NotifierStatus:
    problems: list[str]
    targets: list[TargetStatus]
    repeat_minutes: float
    heartbeat: bool


@dataclass
class _Line:
    """How sending to one recipient stands. Times are monotonic, but for `failed`."""

    recipient: Recipient
    owed_since: float | None = None
    sent: float = -math.inf
    retry_at: float = -math.inf
    failures: int = 0
    refusals: int = 0
    failed: float = 0.0
    sender: threading.Thread | None = None
    unrecorded: dict[tuple[object, ...], float] = field(default_factory=dict)
    """When each alert was sent, of those whose sending the store could not take."""


class Notifier:
    def __init__(
        self, site: Site, database: Database, is_well: Callable[[], bool], unstored: Callable[[], Unstored]
    ) -> None:
        self._site = site
        self._settings = site.settings()
        self._database = database
        self._is_well = is_well
        self._unstored = unstored
        self._notifications = targets.load_last_good(site)
        self._unreadable = ""
        self._lines: dict[str, list[_Line]] = {}
        self._heartbeat_due = 0.0
        self._heartbeat_failing = False
        self.reload()

    def problems(self) -> list[str]:
        """What every page must say."""
        listed = self._notifications.targets
        found = [self._unreadable] if self._unreadable else []
        if not any(target.tested or target.reached for target in listed):
            first = "" if listed else "add a target and "
            found.append(f"Nobody is being notified of alerts. An administrator can {first}send a test, in Settings.")
        for target in listed:
            if self._is_failing(target):
                found.append(f"Notifications to {target.label} are failing, and are being retried.")
            elif target.test_failed:
                found.append(f"The last test of {target.label} failed.")
        return [*found, "The heartbeat is not getting through."] if self._heartbeat_failing else found

    def faults(self) -> list[str]:
        """List what makes the hub itself unwell. Anybody may read these, so they name nothing."""
        return ["The hub cannot read its list of whom to notify."] if self._unreadable else []

    def status(self) -> NotifierStatus:
        notifications = self._notifications
        listed = [
            TargetStatus(each.key, each.label, each.tested, each.test_failed or self._is_failing(each))
            for each in notifications.targets
        ]
        return NotifierStatus(self.problems(), listed, notifications.repeat_minutes, bool(notifications.heartbeat_url))

    def step(self) -> None:
        """Each send has a thread, so that a target that hangs delays no other."""
        self.reload()
        for target in self._notifications.targets:
            if target.key not in self._lines:
                self._lines[target.key] = list(map(_Line, target.recipients()))
            for line in self._lines[target.key]:
                if (line.sender and line.sender.is_alive()) or time.monotonic() < line.retry_at:
                    continue
                owed = self._owed(line)
                # Only a message shows that a line works again, so one goes even if its alerts need none by now.
                if self._is_ripe(line, owed) or (not owed and line.failed > (target.tested or 0)):
                    line.sender = threading.Thread(target=self._deliver, args=[target, line, owed], daemon=True)
                    line.sender.start()
        url = self._notifications.heartbeat_url
        self._heartbeat_failing &= bool(url)
        is_well = self._is_well() and not self.faults() and not self._reaches_nobody()
        if url and is_well and time.monotonic() >= self._heartbeat_due:
            self._heartbeat_due = time.monotonic() + HEARTBEAT_S
            threading.Thread(target=self._beat, args=[url], daemon=True).start()

    def reload(self) -> None:
        """Read the targets again. While their file is damaged, the last good ones stay."""
        try:
            found = targets.load(self._site)
        except (InputError, OSError) as error:
            if not self._unreadable:
                log.error("%s The hub goes on with the targets that it knew.", error)
            self._unreadable = str(error)
            return
        if found != self._notifications:
            targets.keep_last_good(self._site, found)
        self._notifications = found
        self._unreadable = ""

    def _is_failing(self, target: Target) -> bool:
        return any(line.failed > (target.tested or 0) for line in self._lines.get(target.key, ()))

    def _reaches_nobody(self) -> bool:
        """Then the heartbeat's silence is the only way left to tell anyone."""
        listed = self._notifications.targets
        return bool(listed) and all(
            line.failed > (target.tested or 0) for target in listed for line in self._lines[target.key]
        )

    def _owed(self, line: _Line) -> list[PendingNotification]:
        owed, repeat_s = [], 60 * self._notifications.repeat_minutes
        with suppress(SQLAlchemyError), self._database.reading() as connection:
            owed = deliveries.pending(connection, line.recipient.key, time.time(), repeat_s)
            for key in line.recipient.former_keys if owed else ():
                untold = {each.id for each in deliveries.pending(connection, key, time.time(), repeat_s)}
                owed = [each for each in owed if each.id in untold]
        if unstored := dict(self._unstored()):
            with suppress(InputError, OSError):
                self._settings = self._site.settings()
            structures = {name: member.structure for name, member in self._settings.nodes.items()}
            owed += [
                PendingNotification(
                    None,
                    node,
                    structures.get(node, ""),
                    storable(kind, 64),
                    alert.severity,
                    storable(alert.message),
                    moment,
                )
                for (node, kind), (alert, moment) in unstored.items()
            ]
        line.unrecorded = {key: sent for key, sent in line.unrecorded.items() if time.monotonic() < sent + repeat_s}
        return [each for each in owed if _identity(each) not in line.unrecorded]

    def _is_ripe(self, line: _Line, owed: list[PendingNotification]) -> bool:
        now = time.monotonic()
        line.owed_since = (line.owed_since or now) if owed else None
        spacing_s = ALARM_SPACING_S if any(alert.severity == "alarm" for alert in owed) else WARNING_SPACING_S
        return line.owed_since is not None and now >= max(line.owed_since + GATHER_S, line.sent + spacing_s)

    def _deliver(self, target: Target, line: _Line, owed: list[PendingNotification]) -> None:
        settings, recipient = self._settings, line.recipient
        line.retry_at = time.monotonic() + min(2.0 ** min(line.failures + 1, 10), LONGEST_RETRY_S)
        message = Notification(f"Spanwatch ({settings.name}): notifications work again", _RECOVERED)
        if owed:
            most_bytes = min(recipient.most_bytes, SHORT_BYTES) if line.refusals % 3 == 2 else recipient.most_bytes
            message = compose(owed, settings.name, settings.public_url or settings.hub_url, most_bytes)
        if failure := recipient.send(message):
            if not line.failures:
                log.error("Notifying %s failed, and will be retried. `spanwatch notify test` says why.", target.label)
            line.failures, line.failed = line.failures + 1, time.time()
            line.refusals = line.refusals + 1 if failure.is_refusal else 0
            return
        unrecorded = [each for each in owed if each.id is None]
        try:
            with self._database.writing() as connection:
                deliveries.record(connection, recipient.key, owed, time.time())
        except SQLAlchemyError:
            unrecorded = owed
        line.unrecorded |= dict.fromkeys(map(_identity, unrecorded), time.monotonic())
        line.sent, line.owed_since, line.retry_at = time.monotonic(), None, -math.inf
        line.failures = line.refusals = 0
        line.failed = 0.0
        if target.test_failed or not target.reached:
            with suppress(InputError, OSError):
                targets.note_arrival(self._site, target.key)

    def _beat(self, url: str) -> None:
        try:
            self._heartbeat_failing = not httpx.get(url, timeout=20, follow_redirects=True).is_success
        except (httpx.HTTPError, httpx.InvalidURL):
            self._heartbeat_failing = True


def _identity(alert: PendingNotification) -> tuple[object, ...]:
    return alert.id, alert.node, alert.kind, alert.notice
