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


@dataclass
class _Transaction:
    """What one call of `store` has gathered."""

    connection: Connection
    now: float
    limits: dict[str, list[OwnLimit]]
    report_rows: list[dict[str, Any]] = field(default_factory=list)
    newest: list[dict[str, Any]] = field(default_factory=list)
    has_episodes: bool = False


class EntryWriter:
    """It must be replaced if a transaction fails. The nodes must exist."""

    def __init__(self) -> None:
        self._runs = Runs()
        self._modes = ModeWriter()
        self._episodes = facts.EpisodeWriter()
        self.latest: dict[str, tuple[float, Entry[Any], Report]] = {}
        """Each node's latest report since the start, and its time."""

    def store(self, connection: Connection, batches: Sequence[ReceivedBatch], now: float) -> None:
        if not (batches := [batch for batch in batches if batch.entries]):
            return
        for batch in batches:
            self._learn_time(connection, batch)
        own_limits = limits.of_nodes(connection, list({batch.node for batch in batches}))
        taken = _Transaction(connection, round(now, 3), own_limits)
        for batch in batches:
            self._store_batch(taken, batch)
        entries.add_reports(connection, taken.report_rows)
        verdicts.advance(connection, taken.newest)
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
        connection = taken.connection
        node = batch.node
        run = self._runs.find(connection, node, batch.run)
        said: list[tuple[int, float, Report | Alert]] = []
        found: dict[int, NodeVerdict] = {}
        channels: list[str] | None = None
        channels_text = ""
        for entry, body, text in batch.entries:
            row = entries.row_of(node, run, entry, text, taken.now)
            time = min(
                row["time"], taken.now
            )  # Nothing was made after it arrived, whatever its node's clock says.
            if isinstance(body, Report):
                if entry.channels != channels:
                    channels = entry.channels
                    channels_text = msgspec.json.encode(channels).decode()
                row["channels"] = channels_text
                taken.report_rows.append(row)
                if node not in self.latest or time >= self.latest[node][0]:
                    self.latest[node] = time, entry, body
                if body.frequencies_hz:
                    self._modes.note(connection, node, entry.model_id, body, row["time"], taken.now)
                said.append((entry.seq, time, body))
                found[entry.seq] = NodeVerdict(
                    body.state, time, body.score, body.reason, bool(entry.model_id)
                )
            elif isinstance(body, Alert):
                if entries.add_alert(connection, row, body):
                    said.append((entry.seq, time, body))
                if body.state is not None:
                    found[entry.seq] = NodeVerdict(
                        body.state, time, body.score, body.message, bool(entry.model_id)
                    )
            else:
                _store_other(taken, row, body, entry.channels)
        if said:
            self._note_episodes(taken, node, run, said)
        if found:
            taken.newest.append(verdicts.newest_of(node, run, found))

    def _note_episodes(
        self,
        taken: _Transaction,
        node: str,
        run: KnownRun,
        said: Sequence[tuple[int, float, Report | Alert]],
    ) -> None:
        own_limits = taken.limits.get(node, ())
        of_run = (run.era, run.number, run.id)
        is_settled = self._episodes.is_settled(
            taken.connection, node, (*of_run, min(seq for seq, _, _ in said))
        )
        is_calm = all(isinstance(body, Report) and body.state in ENDS_ALARM for _, _, body in said)
        if is_settled and is_calm and not own_limits:
            return
        for limit in own_limits:
            if times := [
                time for _, time, body in said if isinstance(body, Report) and limit.values(body)
            ]:
                limits.note_measured(taken.connection, node, limit.measure, max(times))
        sightings = [
            Sighting(observation, (*of_run, seq), time, isinstance(body, Report))
            for seq, time, body in said
            for observation in observe(body, own_limits)
        ]
        if not is_settled or any(sighting.observation.holds for sighting in sightings):
            # The episodes go by the node's newest verdict, which an earlier batch of this transaction may hold.
            verdicts.advance(taken.connection, taken.newest)
            taken.newest.clear()
            reports: dict[Place, float] = {
                (*of_run, seq): time for seq, time, body in said if isinstance(body, Report)
            }
            self._episodes.add(taken.connection, node, sightings, reports)
            taken.has_episodes = True

    def _learn_time(self, connection: Connection, batch: ReceivedBatch) -> None:
        """The first synchronised entry of a boot says when that boot was, which dates all its other entries."""
        if synced := next(
            (each.entry for each in batch.entries if each.entry.clock is ClockQuality.SYNCED), None
        ):
            self._runs.date_boot(connection, batch.node, batch.run, synced.time - synced.uptime_s)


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
