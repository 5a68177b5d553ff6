"""Sends each recipient what is pending for it until it has taken it. The store knows that, or else the standby."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import httpx
from sqlalchemy.exc import SQLAlchemyError

from spanwatch_host.hub.domain.alerts.records import PendingNotification
from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.hub.services.notifications.message import Notification, compose
from spanwatch_host.hub.services.notifications.recipients import Recipient
from spanwatch_host.hub.services.notifications.standby import Standby
from spanwatch_host.hub.services.notifications.targets import Target
from spanwatch_host.hub.store import deliveries
from spanwatch_host.hub.store.database import Database
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError

GATHER_S = 2.0
ALARM_SPACING_S = 10.0
WARNING_SPACING_S = 60.0
"""After a message, what follows is gathered for this long."""
LONGEST_RETRY_S = 120.0
HEARTBEAT_S = 60.0
COPY_EVERY_S = 2.0
"""Of what the standby needs from the store."""
SHORT_BYTES = 300
"""After two refusals the next try is this short, in case it is the length that is refused."""
_RECOVERED = (
    "Messages to here failed for a while. The alerts of that time have been handled or have passed."
)

log = logging.getLogger(__name__)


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
    pending_since: float | None = None
    sent: float = -math.inf
    retry_at: float = -math.inf
    failures: int = 0
    refusals: int = 0
    failed: float = 0.0
    sender: threading.Thread | None = None
    unrecorded: dict[tuple[int | None, int], tuple[PendingNotification, float]] = field(
        default_factory=dict
    )
    """What was sent and when, by alert and notice, until the store has taken that."""


class Notifier:
    def __init__(
        self, site: Site, database: Database, standby: Standby, is_well: Callable[[], bool]
    ) -> None:
        self._site = site
        self._settings = site.settings()
        self._database = database
        self._is_well = is_well
        self._standby = standby
        self._copy_due = 0.0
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
            found.append(
                f"Nobody is being notified of alerts. An administrator can {first}send a test, in Settings."
            )
        for target in listed:
            if self._is_failing(target):
                found.append(f"Notifications to {target.label} are failing, and are being retried.")
            elif target.test_failed:
                found.append(f"The last test of {target.label} failed.")
        return (
            [*found, "The heartbeat is not getting through."] if self._heartbeat_failing else found
        )

    def faults(self) -> list[str]:
        """List what makes the hub itself unwell. Anybody may read these, so they name nothing."""
        return ["The hub cannot read its list of whom to notify."] if self._unreadable else []

    def status(self) -> NotifierStatus:
        notifications = self._notifications
        listed = [
            TargetStatus(
                each.key, each.label, each.tested, each.test_failed or self._is_failing(each)
            )
            for each in notifications.targets
        ]
        return NotifierStatus(
            self.problems(), listed, notifications.repeat_minutes, bool(notifications.heartbeat_url)
        )

    def step(self) -> None:
        """Each send has a thread, so that a target that hangs delays no other."""
        self.reload()
        if time.monotonic() >= self._copy_due:
            self._copy_due = time.monotonic() + COPY_EVERY_S
            with suppress(SQLAlchemyError), self._database.reading() as connection:
                self._standby.copy_from(connection)
        for target in self._notifications.targets:
            if target.key not in self._lines:
                self._lines[target.key] = list(map(_Line, target.recipients()))
            for line in self._lines[target.key]:
                if (line.sender and line.sender.is_alive()) or time.monotonic() < line.retry_at:
                    continue
                pending = self._pending(target, line)
                # Only a message shows that a line works again, so one goes even if its alerts need none by now.
                if self._is_ripe(line, pending) or (
                    not pending and line.failed > (target.tested or 0)
                ):
                    line.sender = threading.Thread(
                        target=self._deliver, args=[target, line, pending], daemon=True
                    )
                    line.sender.start()
        self._standby.save()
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
            line.failed > (target.tested or 0)
            for target in listed
            for line in self._lines.get(target.key, ())
        )

    def _pending(self, target: Target, line: _Line) -> list[PendingNotification]:
        key = line.recipient.key
        repeat_s = 60 * self._notifications.repeat_minutes
        self._record(line)
        try:
            stored = self._stored_pending(target, line.recipient, repeat_s)
        except SQLAlchemyError:
            stored = self._standby.stored_pending(key)
        for each in stored:
            if self._standby.has_told(key, each):
                line.unrecorded.setdefault((each.id, each.notice), (each, time.time()))
        recent = {
            identity
            for identity, (_, sent) in line.unrecorded.items()
            if abs(time.time() - sent) < repeat_s
        }
        stored = [each for each in stored if (each.id, each.notice) not in recent]
        self._standby.note_stored_pending(key, stored)
        return [*stored, *self._placed(self._standby.pending(key, repeat_s))]

    def _stored_pending(
        self, target: Target, recipient: Recipient, repeat_s: float
    ) -> list[PendingNotification]:
        now = time.time()
        with self._database.reading() as connection:
            found = deliveries.pending(connection, recipient.key, now, repeat_s, target.added)
            for key in recipient.former_keys if found else ():
                former = {
                    each.id: each
                    for each in deliveries.pending(connection, key, now, repeat_s, target.added)
                }
                found = [
                    each if each.is_repeat else former[each.id]
                    for each in found
                    if each.id in former
                ]
        return found

    def _placed(self, unstored: list[PendingNotification]) -> list[PendingNotification]:
        """Give each its structure, from the site's file."""
        if not unstored:
            return []
        with suppress(InputError, OSError):
            self._settings = self._site.settings()
        structures = {name: member.structure for name, member in self._settings.nodes.items()}
        return [replace(each, structure=structures.get(each.node, "")) for each in unstored]

    def _record(self, line: _Line) -> None:
        if line.unrecorded:
            with suppress(SQLAlchemyError):
                with self._database.writing() as connection:
                    for each, sent in line.unrecorded.values():
                        deliveries.record(connection, line.recipient.key, [each], sent)
                line.unrecorded = {}

    def _is_ripe(self, line: _Line, pending: list[PendingNotification]) -> bool:
        now = time.monotonic()
        line.pending_since = (line.pending_since or now) if pending else None
        spacing_s = (
            ALARM_SPACING_S
            if any(alert.severity == "alarm" for alert in pending)
            else WARNING_SPACING_S
        )
        return line.pending_since is not None and now >= max(
            line.pending_since + GATHER_S, line.sent + spacing_s
        )

    def _deliver(self, target: Target, line: _Line, pending: list[PendingNotification]) -> None:
        settings = self._settings
        recipient = line.recipient
        line.retry_at = time.monotonic() + min(2.0 ** min(line.failures + 1, 10), LONGEST_RETRY_S)
        message = Notification(f"Spanwatch ({settings.name}): notifications work again", _RECOVERED)
        if pending:
            most_bytes = (
                min(recipient.most_bytes, SHORT_BYTES)
                if line.refusals % 3 == 2
                else recipient.most_bytes
            )
            message = compose(
                pending, settings.name, settings.public_url or settings.hub_url, most_bytes
            )
        if failure := recipient.send(message):
            if not line.failures:
                log.error(
                    "Notifying %s failed, and will be retried. `spanwatch notify test` says why.",
                    target.label,
                )
            line.failures = line.failures + 1
            line.failed = time.time()
            line.refusals = line.refusals + 1 if failure.is_refusal else 0
            return
        self._standby.record(recipient.key)
        self._standby.note_stored_pending(recipient.key, [])
        line.unrecorded |= {
            (each.id, each.notice): (each, time.time()) for each in pending if each.id is not None
        }
        self._record(line)
        self._standby.save()
        line.sent = time.monotonic()
        line.pending_since = None
        line.retry_at = -math.inf
        line.failures = line.refusals = 0
        line.failed = 0.0
        if target.test_failed or not target.reached:
            with suppress(InputError, OSError):
                targets.note_arrival(self._site, target.key)

    def _beat(self, url: str) -> None:
        try:
            self._heartbeat_failing = not httpx.get(
                url, timeout=20, follow_redirects=True
            ).is_success
        except (httpx.HTTPError, httpx.InvalidURL):
            self._heartbeat_failing = True
