"""The hub's one loop over MQTT: take messages, commit them, and only then answer."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sqlalchemy.exc import SQLAlchemyError

from spanwatch_host.hub.services.alerts import facts
from spanwatch_host.hub.services.alerts.reconciler import reconcile_due
from spanwatch_host.hub.services.ingest.claim import Claimant
from spanwatch_host.hub.services.ingest.decoding import MALFORMED, read_batch, read_message
from spanwatch_host.hub.services.ingest.dispatch import Dispatcher
from spanwatch_host.hub.services.ingest.inbox import Inbox, Incoming
from spanwatch_host.hub.services.ingest.writer import DatedReport, EntryWriter, ReceivedBatch
from spanwatch_host.hub.services.notifications.standby import Standby
from spanwatch_host.hub.store import history, nodes
from spanwatch_host.hub.store.database import Database
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.link import Broker, Link
from spanwatch_shared.protocol.messages import (
    Ack,
    Fetch,
    Hello,
    NewerFormatError,
    Status,
    encode,
)
from spanwatch_shared.protocol.topics import ACKNOWLEDGED, FROM_NODE, HUB, Kind, topic
from spanwatch_shared.systemd import Watchdog

_UPKEEP_EVERY_S = 0.5
_STUCK_AFTER_S = 60.0
_ORDERS_EVERY_S = 2.0
_ORDER_AGAIN_S = 600.0
_GAVE_WAY = "Another hub serves this site on the same broker, so this one has left it. Stop one, and restart the other."
_RIVAL = "A second hub, such as a restored copy of this site, has connected to this broker. Stop it, or move it."

log = logging.getLogger(__name__)


@dataclass
class _Round:
    """What one transaction stores."""

    batches: list[ReceivedBatch] = field(default_factory=list)
    rejected: list[list[int]] = field(default_factory=list)
    """For each batch, the sequence numbers of its malformed entries."""
    statuses: dict[str, Status] = field(default_factory=dict)
    live_statuses: list[tuple[str, Status]] = field(default_factory=list)
    """Not those that the broker had retained."""
    heard: set[str] = field(default_factory=set)


class Ingest:
    def __init__(self, site: Site, database: Database, broker: Broker, standby: Standby) -> None:
        self._site = site
        self._name = site.settings().name
        self._database = database
        self._inbox = Inbox()
        self._writer = EntryWriter()
        self._members_version: tuple[int, int] | None = None
        self._lately_heard: set[str] = set()
        """Since the last upkeep, so that a busy node's row is not rewritten at every message."""
        self._orders_due = 0.0
        self._ordered: dict[str, tuple[int, float]] = {}
        self._standby = standby
        self._was_out_of_reach = standby.is_active
        """If so, any answer shows that the store works again. After a full disk, only storing something does."""
        self._stopping = threading.Event()
        self._advanced = time.monotonic()
        self.stored = 0
        """Entries since the start, repeats included."""
        self.dispatcher = Dispatcher(database, site.bundles, self._publish)
        self._claim_topic = topic(self._name, HUB, Kind.CLAIM)
        self.claimant = Claimant(
            site.folder, lambda claim: self.link.publish(self._claim_topic, claim, retain=True)
        )
        self._owes_hello = False
        self._has_left = False
        self.link: Link = Link(
            broker,
            f"spanwatch-{self._name}-{HUB}",
            [self._claim_topic, *(topic(self._name, "+", kind) for kind in FROM_NODE)],
            self._on_message,
            self._on_connect,
        )
        self._attempt(self._read_members)

    @property
    def latest(self) -> dict[str, DatedReport]:
        return dict(self._writer.latest)

    def problems(self) -> list[str]:
        """Why reports are not being stored. Anybody may read these, so they name nothing."""
        found = {
            _GAVE_WAY: self._has_left,
            "The hub is not connected to its broker, so it hears no node.": not (
                self.link.connected or self._has_left
            ),
            "The hub is waiting to see whether another hub serves this site.": self.claimant.on_probation,
            "The hub's store is failing, so nodes are keeping their reports.": self._standby.is_active,
            "The hub has stopped taking reports.": time.monotonic()
            > self._advanced + _STUCK_AFTER_S,
        }
        return [problem for problem, holds in found.items() if holds]

    def serve(self, watchdog: Watchdog) -> None:
        self.link.start()
        upkeep_due = 0.0
        try:
            while not self._stopping.is_set():
                self._advanced = time.monotonic()
                watchdog.feed()
                self._follow_claim()
                if not self.claimant.serving:
                    self._stopping.wait(0.02)
                    self._attempt(self._reread_members)
                    continue
                if messages := self._inbox.take(0.05):
                    self._take(messages)
                if time.monotonic() >= upkeep_due or self.dispatcher.changed.is_set():
                    upkeep_due = time.monotonic() + _UPKEEP_EVERY_S
                    self._attempt(self._keep_up)
        finally:
            self.claimant.release()
            self.link.stop()

    def stop(self) -> None:
        self._stopping.set()

    def _on_message(self, name: str, payload: bytes, retained: bool) -> None:
        if name == self._claim_topic:
            self.claimant.hear(payload)
        else:
            self._inbox.put(name, payload, retained)

    def _on_connect(self) -> None:
        self.claimant.connected()
        self._owes_hello = True

    def _follow_claim(self) -> None:
        claimant = self.claimant
        claimant.step()
        if claimant.gave_way and not self._has_left:
            claimant.give_way()
            self.link.stop()
            self._has_left = True
            self._tell_of_rival(_GAVE_WAY)
        elif claimant.serving and claimant.has_rival:
            claimant.has_rival = False
            self._tell_of_rival(_RIVAL)
        if claimant.serving and self._owes_hello:
            self._owes_hello = False
            self._publish(HUB, Kind.HELLO, encode(Hello(time.time())))

    def _tell_of_rival(self, message: str) -> None:
        def store() -> None:
            with self._database.writing() as connection:
                facts.warn(connection, HUB, "duplicate_hub", message, time.time())
                reconcile_due(connection, time.time())

        log.error(message)
        self._attempt(store)

    def _take(self, messages: list[Incoming]) -> None:
        """Decode the messages, store them in one transaction, and answer each batch."""
        taken = _Round()
        for message in messages:
            try:
                self._read(message, taken)
            except MALFORMED:
                self._inbox.refuse(message.node, "malformed")
            except NewerFormatError:
                self._inbox.refuse(message.node, "newer_format")
        if not (taken.heard or taken.statuses or taken.batches):
            return
        is_stored = self._attempt(lambda: self._commit(taken))
        now = round(time.time(), 3)
        self._tell_standby(taken)
        for batch, rejected in zip(taken.batches, taken.rejected, strict=True):
            seqs = [each.entry.seq for each in batch.entries]
            if is_stored:
                ack = Ack(batch.run.id, now, stored=seqs, rejected=rejected)
            else:
                ack = Ack(batch.run.id, now, later=seqs, rejected=rejected)
            self._publish(batch.node, Kind.ACK, encode(ack))

    def _tell_standby(self, taken: _Round) -> None:
        for batch in taken.batches:
            self._standby.hear(batch.node, ((each.entry.time, each.body) for each in batch.entries))
        for node, status in taken.live_statuses:
            if status.state:
                self._standby.hear_state(node, status.state)

    def _read(self, message: Incoming, taken: _Round) -> None:
        node, kind, payload, retained = message
        if kind in ACKNOWLEDGED:
            batch, bad = read_batch(node, kind, payload)
            for _ in bad:
                self._inbox.refuse(node, "malformed")
            taken.batches.append(batch)
            taken.rejected.append([seq for seq in bad if seq is not None])
            if batch.entries:
                taken.heard.add(node)
        elif kind is Kind.FETCH:
            self.dispatcher.serve(node, read_message(Fetch, payload))
        elif payload:  # An empty status is how an operator clears a retained one.
            status = read_message(Status, payload)
            is_last_will = not status.version  # It says only that the node is offline.
            details = taken.statuses.get(node, status) if is_last_will else status
            taken.statuses[node] = replace(details, online=status.online)
            if status.online and not retained:
                taken.heard.add(node)
                taken.live_statuses.append((node, status))
                self.dispatcher.remind(node)
                self._ordered.pop(node, None)
                if status.file_interval_s:  # Under cron it is about to leave again.
                    self._orders_due = 0.0
                    self.dispatcher.changed.set()

    def _commit(self, taken: _Round) -> None:
        with self._database.writing() as connection:
            now = time.time()
            news = taken.heard - self._lately_heard
            nodes.mark_heard(connection, news, now)
            nodes.store_statuses(connection, taken.statuses, now)
            for node, status in taken.live_statuses:
                self._writer.note_status(connection, node, status, now)
            self._writer.store(connection, taken.batches, now)
        self.stored += sum(len(batch.entries) for batch in taken.batches)
        self._lately_heard |= news
        self._lately_heard.difference_update(taken.statuses)
        self._note_store_works()

    def _note_store_works(self) -> None:
        self._was_out_of_reach = False
        if self._standby.is_active:
            self._standby.hand_back()
            log.warning("The store works again.")

    def _keep_up(self) -> None:
        self._lately_heard.clear()
        self.dispatcher.offer()
        self._send_orders()
        self._reread_members()
        if refused := self._inbox.take_refusals():
            with self._database.writing() as connection:
                nodes.count_refusals(connection, refused)
        if self._was_out_of_reach:
            self._note_store_works()

    def _send_orders(self) -> None:
        if time.monotonic() >= self._orders_due:
            self._orders_due = time.monotonic() + _ORDERS_EVERY_S
            with self._database.writing() as connection:
                orders = history.due_orders(connection, time.time())
            for node, order in orders.items():
                order_id, due = self._ordered.get(node, (0, 0.0))
                if order.id != order_id or time.monotonic() >= due:
                    self._ordered[node] = (order.id, time.monotonic() + _ORDER_AGAIN_S)
                    self._publish(node, Kind.ORDER, encode(order))

    def _reread_members(self) -> None:
        try:
            self._read_members()
        except (InputError, OSError) as error:
            log.error("%s The hub goes on with the nodes that it knew.", error)

    def _read_members(self) -> None:
        """`enroll` and `revoke` write the site's file, and need no running hub."""
        version = (0, 0)
        if self._site.settings_file.exists():
            found = self._site.settings_file.stat()
            version = (found.st_ino, found.st_mtime_ns)
        if version != self._members_version:
            self._members_version = version
            members = self._site.settings().nodes
            self._inbox.revoked = frozenset(
                name for name, member in members.items() if member.revoked
            )
            with self._database.writing() as connection:
                nodes.store_members(connection, members)

    def _attempt(self, job: Callable[[], None]) -> bool:
        """Run a job on the store, and say whether it worked. If not, the standby tells people of alarms."""
        try:
            job()
        except SQLAlchemyError as error:
            if not self._standby.is_active:
                log.error(
                    "The store has failed, so nodes keep their messages: %s",
                    getattr(error, "orig", error),
                )
            self._standby.take_over()
            self._was_out_of_reach = self._database.outage is not None
            self._writer = EntryWriter()
            self._members_version = None
            return False
        return True

    def _publish(self, node: str, kind: Kind, payload: bytes) -> None:
        self.link.publish(topic(self._name, node, kind), payload)
