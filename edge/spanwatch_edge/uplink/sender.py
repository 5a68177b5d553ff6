"""The thread that does the node's writing and sending, so that acquisition waits for neither."""

import itertools
import logging
import queue
import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from spanwatch_edge import __version__, clock, heap
from spanwatch_edge.config import Config
from spanwatch_edge.monitoring.memory import MEMORY_FILE, MonitorMemory
from spanwatch_edge.state import StateStore
from spanwatch_edge.uplink.delivery import Delivery
from spanwatch_edge.uplink.outbox import Outbox
from spanwatch_edge.uplink.spool import OutboxEntry
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.detector.reports import State
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.link import Link
from spanwatch_shared.protocol.messages import (
    Ack,
    Alert,
    ClockQuality,
    Entry,
    Run,
    Severity,
    Status,
    decode,
    encode,
    to_json,
)
from spanwatch_shared.protocol.topics import BULK, HUB, TO_NODE, Kind, split_topic, topic

STATUS_EVERY_S = 600.0
_GATHER_S = 0.05
"""The least time between commits of reports, so that a fast replay does not wait for the disk at each one."""
_MOST_WAITING = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NodeFacts:
    """What the rest of the node tells the uplink about itself."""

    state: State | None = None
    alarmed: bool = False
    model_id: str = ""
    engine: str = ""
    channels: list[str] = field(default_factory=list)


class Uplink:
    """All that is public is for any thread; the rest runs in `serve`."""

    def __init__(self, config: Config, store: StateStore) -> None:
        self.handlers: dict[Kind, Callable[[bytes], None]] = {
            Kind.ACK: self._on_ack,
            Kind.HELLO: self._on_hello,
        }
        self.flash_counter = 0
        self.file_interval_s: float | None = None
        self.is_behind = False
        self.replayed_time: float | None = None
        """Where a replay that keeps its dates has got to. It dates what is posted."""
        self._config = config
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._unwritten: list[OutboxEntry] = []
        self._sequence = itertools.count(1)
        self._store = store
        self._unkept_memory: bytes | None = None
        self._clock = clock.ClockWatcher()
        self._status_due = self._write_due = 0.0
        self._announced: object = None
        self._finishing = self._stopping = False
        subscriptions = [topic(config.site, config.id, kind) for kind in TO_NODE]
        self._link = Link(
            config.open_broker(),
            f"spanwatch-{config.site}-{config.id}",
            [*subscriptions, topic(config.site, HUB, Kind.HELLO)],
            self._on_message,
            lambda: self._jobs.put(self._on_hello),
            will=(topic(config.site, config.id, Kind.STATUS), encode(Status(online=False))),
        )
        state = store.state
        self._run = Run(secrets.token_hex(8), state.run_number, state.install, clock.boot_id())
        self._encoded_run = to_json(self._run)
        self.facts = NodeFacts(alarmed=state.alarmed)
        self.doubtful_minutes = state.doubtful_minutes
        self._outbox = Outbox(config.state_folder, int(config.outbox_mb * 1e6), self.say)
        self._delivery = Delivery(self._outbox, self.publish)
        for alert in filter(
            None, [*store.alerts, clock.behind(state.last_time, self._clock.moment)]
        ):
            self.say(alert)

    def post(self, kind: Kind, body: object, subject: str = "") -> None:
        """Have `body` delivered to the hub, however long that takes."""
        self.enqueue([self.seal(kind, body, subject)])

    def seal(self, kind: Kind, body: object, subject: str) -> OutboxEntry:
        """Date and number a message. The hub stores it once, however often it is then enqueued."""
        moment = clock.now()
        if self.replayed_time is not None:
            moment = replace(moment, time=self.replayed_time, quality=ClockQuality.RETIMED)
        facts = self.facts
        seq = next(self._sequence)
        channels = facts.channels if kind in BULK else []
        when = round(moment.time, 3), round(moment.uptime_s, 3)
        entry = Entry(seq, *when, moment.quality, body, facts.model_id, channels)
        return OutboxEntry(kind.value, subject, self._encoded_run, seq, to_json(entry))

    def enqueue(self, entries: list[OutboxEntry], then: Callable[[], None] | None = None) -> None:
        """Have sealed messages put in the outbox. The uplink's thread calls `then` once they are."""
        self._jobs.put(partial(self._gather, entries, then))

    def say(self, alert: Alert) -> None:
        log.log(logging.INFO if alert.severity is Severity.INFO else logging.WARNING, alert.message)
        self.post(Kind.ALERTS, alert, f"{alert.kind} {alert.state}")

    def keep_memory(self, memory: MonitorMemory) -> None:
        """Have the monitor's memory written, once the reports that it has counted are in the outbox."""
        self._jobs.put(partial(setattr, self, "_unkept_memory", memory.encode()))

    def publish(self, kind: Kind, payload: bytes) -> None:
        self._link.publish(
            topic(self._config.site, self._config.id, kind), payload, retain=kind is Kind.STATUS
        )

    @property
    def swamped(self) -> bool:
        return self._jobs.qsize() > _MOST_WAITING

    @property
    def connected(self) -> bool:
        return self._link.connected

    @property
    def backlog(self) -> int:
        return len(self._outbox)

    @property
    def crowded(self) -> bool:
        """Whether the outbox has too little room left for raw recording."""
        return self._outbox.crowded

    def note_stopped_recording(self) -> None:
        what = "raw recordings were stopped because the outbox is filling"
        self._jobs.put(partial(self._outbox.note_loss, "stopped_recordings", 1, what))

    def finish(self) -> None:
        """Make `serve` return once the hub has everything."""
        log.info("The replay has ended; waiting until the hub has all of it.")
        self._jobs.put(partial(setattr, self, "_finishing", True))

    def stop(self) -> None:
        """Make `serve` return once everything is in the outbox."""
        self._jobs.put(partial(setattr, self, "_stopping", True))

    def serve(self) -> None:
        self._save_state()
        self._link.start()
        wait_s = 0.0
        while not self._stopping and not (self._finishing and self._is_empty()):
            with suppress(queue.Empty):
                self._jobs.get(timeout=wait_s)()
                for _ in range(self._jobs.qsize()):
                    self._jobs.get_nowait()()
            if alert := self._clock.check():
                self.say(alert)
            self._write()
            self._save_state()
            wait_s = _GATHER_S if self._unwritten else 1.0
            if self._link.connected:
                self._announce()
                wait_s = min(wait_s, self._delivery.send())
        self._write_due = 0.0
        self._write()
        self._save_state(at_once=True)
        self.publish(Kind.STATUS, encode(replace(self._status(), online=False)))
        self._outbox.close()
        self._link.stop()

    def _is_empty(self) -> bool:
        return not self._unwritten and len(self._outbox) == 0 and self._jobs.empty()

    def _gather(self, entries: list[OutboxEntry], then: Callable[[], None] | None) -> None:
        self._unwritten += entries
        if then or any(entry.kind not in BULK for entry in entries):
            self._write_due = 0.0
        if then:
            self._write()
            then()

    def _write(self) -> None:
        if self._unwritten and (
            time.monotonic() >= self._write_due or len(self._unwritten) > _MOST_WAITING
        ):
            self._outbox.add(self._unwritten)
            self._unwritten = []
            self._write_due = time.monotonic() + _GATHER_S

    def _save_state(self, *, at_once: bool = False) -> None:
        alarmed = self.facts.alarmed
        minutes = self.doubtful_minutes
        now = self._clock.moment.time
        if alert := self._store.save(
            alarmed=alarmed, doubtful_minutes=minutes, last_time=now, at_once=at_once
        ):
            self.say(alert)
        if self._unkept_memory and not self._unwritten:
            with suppress(
                OSError
            ):  # The outbox and the node's state tell of a disk that cannot be written.
                write_atomically(self._config.state_folder / MEMORY_FILE, self._unkept_memory)
            self._unkept_memory = None

    def _announce(self) -> None:
        facts = (
            self.facts
        )  # A status tells of an alarm even to a hub that cannot store the alerts before it.
        quality = self._clock.moment.quality
        has_backlog = len(self._outbox) > 10
        news = (
            facts.model_id,
            facts.state is State.ALARM,
            self.flash_counter,
            quality,
            has_backlog,
            self.file_interval_s,
            self.is_behind,
        )
        if news != self._announced or time.monotonic() >= self._status_due:
            self._announced = news
            self._status_due = time.monotonic() + STATUS_EVERY_S
            self.publish(Kind.STATUS, encode(self._status()))

    def _status(self) -> Status:
        memory_mb = disk_free_mb = None
        with suppress(OSError):
            disk_free_mb = round(shutil.disk_usage(self._config.state_folder).free / 1e6)
            memory_mb = round(heap.resident_mb(), 1)
        moment = clock.now()
        return Status(
            online=True,
            version=__version__,
            state=self.facts.state,
            model_id=self.facts.model_id,
            engine=self.facts.engine,
            flash_counter=self.flash_counter,
            clock=moment.quality,
            memory_mb=memory_mb,
            disk_free_mb=disk_free_mb,
            backlog=len(self._outbox),
            dropped=dict(self._outbox.dropped),
            run=self._run,
            time=round(moment.time, 3),
            uptime_s=round(moment.uptime_s, 3),
            file_interval_s=self.file_interval_s,
            is_behind=self.is_behind,
        )

    def _on_message(self, name: str, payload: bytes, _retained: bool) -> None:
        if self._jobs.qsize() < 4 * _MOST_WAITING:
            self._jobs.put(partial(self._handle, split_topic(name)[1], payload))

    def _handle(self, kind: Kind, payload: bytes) -> None:
        try:
            self.handlers[kind](payload)
        except InputError as error:
            log.warning("Ignored a message on %s: %s", kind, error)

    def _on_ack(self, payload: bytes) -> None:
        self._delivery.acknowledge(decode(Ack, payload))

    def _on_hello(self, _payload: bytes = b"") -> None:
        self._delivery.restart()
        self._announced = None
