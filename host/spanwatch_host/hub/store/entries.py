"""Stores what nodes send, each entry once."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, func, select

from spanwatch_host.hub.store import flashes, levels, limits
from spanwatch_host.hub.store.alerts import follow, keep_open, raise_alert
from spanwatch_host.hub.store.database import INSERTS, execute_many, storable, upsert
from spanwatch_host.hub.store.history import maintenance_until
from spanwatch_host.hub.store.hours import HOUR_S, mark_stale
from spanwatch_host.hub.store.modes import ModeWriter
from spanwatch_host.hub.store.runs import NEWEST_FIRST, KnownRun, Runs
from spanwatch_host.hub.store.schema import node_alerts, reports, runs
from spanwatch_host.hub.store.signals import store_piece
from spanwatch_host.hub.store.verdicts import NodeVerdict, advance, newest_of
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import duration
from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.protocol.captures import Piece
from spanwatch_shared.protocol.messages import (
    ENDS_ALARM,
    SHOCK,
    Alert,
    ClockQuality,
    Entry,
    FlashResult,
    Run,
    Severity,
    Status,
)

CLOCK_TOLERANCE_S = 90.0
"""Far more than a status takes to arrive, and too little to make a new verdict look old."""
_ADD_REPORTS = {name: insert(reports).on_conflict_do_nothing() for name, insert in INSERTS.items()}
_TWINS = (
    "Two machines are running under this node's name, as from a cloned card, and their reports are stored together. "
    "Enrol one of them under a name of its own, and empty its state folder."
)


class ReceivedEntry(NamedTuple):
    entry: Entry[Any]
    body: Report | Alert | FlashResult | Piece
    text: str
    """The body as it was sent, with any fields that only a newer node knows."""


@dataclass(frozen=True)
class ReceivedBatch:
    node: str
    run: Run
    entries: list[ReceivedEntry]


class EntryWriter:
    """It must be replaced if a transaction fails. The nodes must exist."""

    def __init__(self) -> None:
        self._runs = Runs()
        self._modes = ModeWriter()
        self.latest: dict[str, tuple[float, Entry[Any], Report]] = {}
        """Each node's latest report since the start, and its time."""

    def store(self, connection: Connection, batches: Sequence[ReceivedBatch], now: float) -> None:
        batches, now = [batch for batch in batches if batch.entries], round(now, 3)
        for batch in batches:
            self._learn_time(connection, batch)
        report_rows, newest, alarms = [], [], []
        made: dict[str, list[tuple[float, Report]]] = {}
        for batch in batches:
            run = self._runs.find(connection, batch.node, batch.run)
            verdicts: dict[int, NodeVerdict] = {}
            channels: tuple[list[str] | None, str] = (None, "")
            for entry, body, text in batch.entries:
                if isinstance(body, FlashResult):
                    flashes.record_result(connection, batch.node, body, now)
                    continue
                row = _row(batch.node, run, entry, text, now)
                if isinstance(body, Piece):
                    store_piece(connection, row, body, entry.channels)
                    continue
                if isinstance(body, Report):
                    if entry.channels != channels[0]:
                        channels = entry.channels, msgspec.json.encode(entry.channels).decode()
                    row["channels"], reason = channels[1], body.reason
                    report_rows.append(row)
                    made.setdefault(batch.node, []).append((time := _made(row), body))
                    if batch.node not in self.latest or time >= self.latest[batch.node][0]:
                        self.latest[batch.node] = time, entry, body
                    if body.frequencies_hz:
                        self._modes.note(connection, batch.node, entry.model_id, body, row["time"], now)
                else:
                    _store_alert(connection, row, body, now)
                    reason = body.message
                if body.state is not None:
                    verdicts[entry.seq] = NodeVerdict(body.state, _made(row), body.score, reason, bool(entry.model_id))
            if verdicts:
                newest.append(newest_of(batch.node, run, verdicts))
            if alarming := [each for each in verdicts.values() if each.state is State.ALARM and each.score]:
                alarms.append((batch.node, max(alarming, key=lambda verdict: verdict.score or 0)))
        if report_rows:
            execute_many(connection, _ADD_REPORTS[connection.dialect.name], report_rows)
            mark_stale(connection, {(row["node"], int(row["time"] // HOUR_S)) for row in report_rows})
            limits.check(connection, made, now)
        advance(connection, newest)
        for node, verdict in alarms:
            levels.follow_alarm(connection, node, verdict, now)

    def note_status(self, connection: Connection, node: str, status: Status, now: float) -> None:
        """One that has just been sent. It shows a node that is doubled, has lost its model, or has the wrong date."""
        if status.version:
            flashes.offer_again_if_lost(connection, node, status.flash_counter, now)
        if status.run is None:
            return
        if self._runs.announce(connection, node, status.run):
            keep_open(connection, node, Alert("duplicate_node", Severity.WARNING, _TWINS), now)
        problem = ""
        if abs(error_s := status.time - now) > CLOCK_TOLERANCE_S:
            problem = (
                f"The node's clock is {duration(abs(error_s))} {'ahead of' if error_s > 0 else 'behind'} the hub's: "
                f"it says {in_local(status.time)}. Turn NTP on, on both."
            )
            if status.clock is ClockQuality.UNSYNCED:
                self._runs.date_boot(connection, node, status.run, round(now - status.uptime_s, 3))
        follow(connection, node, "wrong_clock", problem, "The node's clock agrees with the hub's again.", now)

    def _learn_time(self, connection: Connection, batch: ReceivedBatch) -> None:
        """The first synchronised entry of a boot says when that boot was, which dates all its other entries."""
        if synced := next((each.entry for each in batch.entries if each.entry.clock is ClockQuality.SYNCED), None):
            self._runs.date_boot(connection, batch.node, batch.run, synced.time - synced.uptime_s)


def count_alerts(connection: Connection, node: str) -> int:
    return connection.scalar(select(func.count()).where(node_alerts.c.node == node)) or 0


def latest_alerts(connection: Connection, node: str, limit: int | None, offset: int = 0) -> list[dict[str, Any]]:
    """The last `limit` alerts that `node` sent, oldest first."""
    rows = connection.execute(_newest_first(node).limit(limit).offset(offset))
    shown = ("time", "clock", "received", "model_id")
    return [
        asdict(msgspec.json.decode(row["body"], type=Alert)) | {name: row[name] for name in shown}
        for row in rows.mappings()
    ][::-1]


def _newest_first(node: str) -> Any:
    return (
        select(node_alerts)
        .join(runs)
        .where(node_alerts.c.node == node)
        .order_by(*NEWEST_FIRST, node_alerts.c.seq.desc())
    )


def _row(node: str, run: KnownRun, entry: Entry[Any], text: str, now: float) -> dict[str, Any]:
    time, clock = entry.time, entry.clock
    if clock is ClockQuality.UNSYNCED and run.boot_time is not None:
        time, clock = round(run.boot_time + entry.uptime_s, 3), ClockQuality.RETIMED
    return {
        "run": run.id,
        "seq": entry.seq,
        "node": node,
        "time": time,
        "uptime_s": entry.uptime_s,
        "clock": clock.value,
        "received": now,
        "model_id": entry.model_id,
        "body": text,
    }


def _made(row: dict[str, Any]) -> float:
    """Nothing was made after it arrived, whatever its node's clock says."""
    return float(min(row["time"], row["received"]))


def _store_alert(connection: Connection, row: dict[str, Any], alert: Alert, now: float) -> None:
    node, state = row["node"], alert.state and alert.state.value
    repeats_alarm = alert.state is State.ALARM and _was_in_alarm(connection, node)
    adding = upsert(connection, node_alerts).on_conflict_do_nothing().returning(node_alerts.c.seq)
    is_new = connection.execute(adding, row | {"kind": storable(alert.kind, 64), "state": state, "score": alert.score})
    if is_new.first() is None or alert.severity is Severity.INFO:
        return
    # Works never quiet a shock, nor an alert that was raised before them or that arrives after them.
    if alert.kind == SHOCK or not all(maintenance_until(connection, node, moment) for moment in (row["time"], now)):
        raise_alert(connection, node, alert, now, _made(row), only_if_none=repeats_alarm)


def _was_in_alarm(connection: Connection, node: str) -> bool:
    """A node of 0.2.0 raises its remembered alarm afresh at each restart."""
    decisive = node_alerts.c.state.in_([state.value for state in (State.ALARM, *ENDS_ALARM)])
    last = connection.execute(_newest_first(node).where(decisive).limit(1)).first()
    return last is not None and last.state == State.ALARM
