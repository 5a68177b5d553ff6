"""Stores what nodes send, and the episodes that it shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.episodes import Place, Sighting
from spanwatch_host.hub.domain.alerts.observations import observe
from spanwatch_host.hub.domain.limits import OwnLimit
from spanwatch_host.hub.domain.nodes import NodeVerdict
from spanwatch_host.hub.services.alerts import facts
from spanwatch_host.hub.services.alerts.reconciler import reconcile_due
from spanwatch_host.hub.store import entries, episodes, flashes, limits, raw_signal, verdicts
from spanwatch_host.hub.store.modes import ModeWriter
from spanwatch_host.hub.store.runs import KnownRun, Runs
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import duration
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.protocol.captures import Piece
from spanwatch_shared.protocol.messages import (
    ENDS_ALARM,
    Alert,
    ClockQuality,
    Entry,
    FlashResult,
    Run,
    Status,
)

CLOCK_TOLERANCE_S = 90.0
"""Far more than a status takes to arrive, and too little to make a new verdict look old."""
_TWINS = (
    "Two machines are running under this node's name, as from a cloned card, and their reports are stored together. "
    "Enrol one of them under a name of its own, and empty its state folder."
)
_LOST_FLASH = "The node has lost its last flash, as when an old image of its card is put back. It is flashed again."
_TOO_MUCH_SIGNAL = (
    f"The node sends over {raw_signal.UNORDERED_BYTES_PER_DAY / 1e6:g} MB a day of raw signal that nobody ordered, "
    "and the hub is dropping the excess. Lower its sample_mb_per_day."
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


class DatedReport(NamedTuple):
    time: float
    entry: Entry[Any]
    report: Report


class _Finding(NamedTuple):
    """A report or an alert, which may start or end an episode."""

    seq: int
    time: float
    body: Report | Alert


@dataclass
class _Transaction:
    """What one call of `store` has gathered."""

    connection: Connection
    now: float
    limits: dict[str, list[OwnLimit]]
    report_rows: list[dict[str, Any]] = field(default_factory=list)
    newest_verdicts: list[dict[str, Any]] = field(default_factory=list)
    has_episodes: bool = False


class EntryWriter:
    """It must be replaced if a transaction fails. The nodes must exist."""

    def __init__(self) -> None:
        self._runs = Runs()
        self._modes = ModeWriter()
        self._episodes = facts.EpisodeWriter()
        self.latest: dict[str, DatedReport] = {}
        """Each node's latest report since the hub started."""

    def store(self, connection: Connection, batches: Sequence[ReceivedBatch], now: float) -> None:
        """Store the entries, move each node's verdict on, and raise or end the alerts that follow."""
        batches = [batch for batch in batches if batch.entries]
        if not batches:
            return
        for batch in batches:
            self._learn_time(connection, batch)
        own_limits = limits.of_nodes(connection, list({batch.node for batch in batches}))
        taken = _Transaction(connection, round(now, 3), own_limits)
        for batch in batches:
            self._store_batch(taken, batch)
        entries.add_reports(connection, taken.report_rows)
        verdicts.advance(connection, taken.newest_verdicts)
        if taken.has_episodes:
            reconcile_due(connection, taken.now)

    def note_status(self, connection: Connection, node: str, status: Status, now: float) -> None:
        """Take one that has just been sent. It shows a node that is doubled, has lost its model or is misdated."""
        if status.version and flashes.offer_again_if_lost(connection, node, status.flash_counter):
            facts.warn(connection, node, "model", _LOST_FLASH, now)
            reconcile_due(connection, now)
        if status.run:
            if self._runs.announce(connection, node, status.run):
                facts.warn(connection, node, "duplicate_node", _TWINS, now)
                reconcile_due(connection, now)
            problem = _clock_problem(status, now)
            if problem and status.clock is ClockQuality.UNSYNCED:
                self._runs.date_boot(connection, node, status.run, round(now - status.uptime_s, 3))
            if problem or episodes.standing_one(connection, node, "wrong_clock", ""):
                facts.follow(connection, node, "wrong_clock", problem, now)
                reconcile_due(connection, now)

    def _store_batch(self, taken: _Transaction, batch: ReceivedBatch) -> None:
        node = batch.node
        run = self._runs.find(taken.connection, node, batch.run)
        findings: list[_Finding] = []
        verdict_by_seq: dict[int, NodeVerdict] = {}
        for entry, body, text in batch.entries:
            row = entries.row_of(node, run, entry, text, taken.now)
            # Nothing was made after it arrived, whatever its node's clock says.
            time = min(row["time"], taken.now)
            has_model = bool(entry.model_id)
            if isinstance(body, Report):
                self._add_report(taken, row, DatedReport(time, entry, body))
                findings.append(_Finding(entry.seq, time, body))
                verdict_by_seq[entry.seq] = NodeVerdict(
                    body.state, time, body.score, body.reason, has_model
                )
            elif isinstance(body, Alert):
                is_new = entries.add_alert(taken.connection, row, body)
                if is_new:
                    findings.append(_Finding(entry.seq, time, body))
                if body.state is not None:
                    verdict_by_seq[entry.seq] = NodeVerdict(
                        body.state, time, body.score, body.message, has_model
                    )
            else:
                _store_other(taken, row, body, entry.channels)
        if findings:
            self._note_episodes(taken, node, run, findings)
        if verdict_by_seq:
            taken.newest_verdicts.append(verdicts.newest_of(node, run, verdict_by_seq, taken.now))

    def _add_report(self, taken: _Transaction, row: dict[str, Any], dated: DatedReport) -> None:
        """Queue a report's row, to be inserted with all the others of the transaction."""
        time, entry, report = dated
        node = row["node"]
        row["channels"] = msgspec.json.encode(entry.channels).decode()
        taken.report_rows.append(row)
        if node not in self.latest or time >= self.latest[node].time:
            self.latest[node] = dated
        if report.frequencies_hz:
            self._modes.note(taken.connection, node, entry.model_id, report, row["time"], taken.now)

    def _note_episodes(
        self, taken: _Transaction, node: str, run: KnownRun, findings: Sequence[_Finding]
    ) -> None:
        """Start, extend and end the node's episodes. Most batches change none, and return early."""
        own_limits = taken.limits.get(node, ())
        of_run = (run.era, run.number, run.id)
        first_place = (*of_run, min(each.seq for each in findings))
        is_settled = self._episodes.is_settled(taken.connection, node, first_place)
        is_calm = all(
            isinstance(each.body, Report) and each.body.state in ENDS_ALARM for each in findings
        )
        if is_settled and is_calm and not own_limits:
            return
        for limit in own_limits:
            measured_times = [
                time
                for _, time, body in findings
                if isinstance(body, Report) and limit.values(body)
            ]
            if measured_times:
                limits.note_measured(taken.connection, node, limit.measure, max(measured_times))
        sightings = [
            Sighting(observation, (*of_run, seq), time, isinstance(body, Report))
            for seq, time, body in findings
            for observation in observe(body, own_limits)
        ]
        if is_settled and not any(sighting.observation.holds for sighting in sightings):
            return
        # The episodes go by the node's newest verdict, which an earlier batch of this transaction may hold.
        verdicts.advance(taken.connection, taken.newest_verdicts)
        taken.newest_verdicts.clear()
        report_times: dict[Place, float] = {
            (*of_run, seq): time for seq, time, body in findings if isinstance(body, Report)
        }
        self._episodes.add(taken.connection, node, sightings, report_times)
        taken.has_episodes = True

    def _learn_time(self, connection: Connection, batch: ReceivedBatch) -> None:
        """Date a boot, and so all its entries, by the first one that has a synchronised clock."""
        for entry, _, _ in batch.entries:
            if entry.clock is ClockQuality.SYNCED:
                self._runs.date_boot(connection, batch.node, batch.run, entry.time - entry.uptime_s)
                return


def _store_other(
    taken: _Transaction, row: dict[str, Any], body: FlashResult | Piece, channels: list[str]
) -> None:
    connection = taken.connection
    node = row["node"]
    if isinstance(body, FlashResult):
        if flashes.record_result(connection, node, body, taken.now):
            facts.warn(connection, node, "flash", f"A flash failed. {body.reason}", taken.now)
            taken.has_episodes = True
    elif raw_signal.store_piece(connection, row, body, channels):
        facts.warn(connection, node, "raw_signal", _TOO_MUCH_SIGNAL, taken.now)
        taken.has_episodes = True


def _clock_problem(status: Status, now: float) -> str:
    if abs(error_s := status.time - now) <= CLOCK_TOLERANCE_S:
        return ""
    return (
        f"The node's clock is {duration(abs(error_s))} {'ahead of' if error_s > 0 else 'behind'} the hub's: "
        f"it says {in_local(status.time)}. Turn NTP on, on both."
    )
