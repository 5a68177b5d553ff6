"""Plays a story through the hub's own code, with the clock set to each moment at which something happens."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from sqlalchemy import Connection

from spanwatch_host.demo.history.archive import write_blocks, write_hours
from spanwatch_host.demo.history.messages import Outbox
from spanwatch_host.demo.history.reports import STATES
from spanwatch_host.demo.history.story import HOUR_S, Story
from spanwatch_host.hub.domain.alerts.conditions import ALERT_AFTER_S
from spanwatch_host.hub.domain.structures.joining import STEP_S
from spanwatch_host.hub.services.alerts.reconciler import reconcile
from spanwatch_host.hub.services.ingest.decoding import read_batch
from spanwatch_host.hub.services.ingest.writer import EntryWriter, ReceivedBatch
from spanwatch_host.hub.services.structures.judging import StructureJudge
from spanwatch_host.hub.store import hours, modes, nodes, reports
from spanwatch_host.hub.store.database import Database
from spanwatch_host.site.folder import Site
from spanwatch_shared.detector.reports import REPORT_S, State
from spanwatch_shared.protocol.captures import Piece
from spanwatch_shared.protocol.messages import (
    MAX_ENTRIES,
    VERSION,
    Alert,
    Batch,
    ClockQuality,
    Entry,
    FlashResult,
    Status,
)
from spanwatch_shared.protocol.topics import Kind

Deed = Callable[[Connection, float], object]
"""What a person does, given the time."""

_STEPS_TO_ALARM = 8
_STEPS_TO_CALM = 12
"""So many verdicts on a structure's ratios are enough to raise an alarm, and to end it."""
_KINDS = {Alert: Kind.ALERTS, Piece: Kind.CAPTURES, FlashResult: Kind.RESULTS}


class Player:
    """Between moments, reports go straight into blocks. The latest, and all that is not healthy, is ingested too."""

    def __init__(self, site: Site, database: Database, outboxes: Sequence[Outbox]) -> None:
        self._site = site
        self._database = database
        self._outboxes = outboxes
        self._writer = EntryWriter()
        self._judge = StructureJudge(database)
        self._sent = {outbox.reports.node: 0 for outbox in outboxes}

    def play(self, story: Story, deeds: Sequence[tuple[float, Deed]]) -> None:
        due: defaultdict[float, list[Deed]] = defaultdict(list)
        for moment, deed in deeds:
            due[moment].append(deed)
        with self._database.writing() as connection:
            for outbox in self._outboxes:
                write_hours(connection, outbox.reports)
        for now in sorted({*due, *self._moments(story)}):
            self._advance(now)
            with self._database.writing() as connection:
                for deed in due[now]:
                    deed(connection, now)
        list(reports.pack_due(self._database, story.period.end))
        while hours.refresh(self._database, story.period.end):
            pass

    def _moments(self, story: Story) -> list[float]:
        moments = [story.period.end]
        for outbox in self._outboxes:
            moments += outbox.reports.times[[message.row for message in outbox.messages]].tolist()
        silence = story.silence.period
        moments += [silence.start, silence.start + ALERT_AFTER_S + REPORT_S]
        for damage in story.damage_of(story.repaired.structure):
            moments.append(damage.start)
            moments += [damage.start + HOUR_S + step * STEP_S for step in range(_STEPS_TO_ALARM)]
            moments += [damage.end + HOUR_S + step * STEP_S for step in range(_STEPS_TO_CALM)]
        return [moment for moment in moments if moment <= story.period.end]

    def _advance(self, now: float) -> None:
        with self._database.writing() as connection:
            for outbox in self._outboxes:
                self._send(connection, outbox, now)
            reconcile(connection, now)
        modes.read_bundles(self._database, self._site.bundles)
        list(self._judge.judge_due(now))

    def _send(self, connection: Connection, outbox: Outbox, now: float) -> None:
        node = outbox.reports.node
        start = self._sent[node]
        stop = int(np.searchsorted(outbox.reports.times, now, "right"))
        if stop == start:
            return
        self._sent[node] = stop
        last = stop - 1
        made = float(outbox.reports.times[last])
        nodes.mark_heard(connection, [node], made)
        write_blocks(connection, outbox, slice(start, stop))
        if start and STATES[outbox.reports.states[start - 1]] is not State.HEALTHY:
            # An episode is unbroken only if the hub has taken in each of its reports.
            self._writer.store(connection, _report_batches(outbox, range(start, last)), made)
        self._writer.store(connection, _batches(outbox, last), made)
        nodes.store_statuses(connection, {node: status_at(outbox, last)}, made)


def entry_at(outbox: Outbox, row: int, seq: int, body: object) -> Entry[object]:
    """Wrap what the node made with this report."""
    return Entry(
        seq=seq,
        time=float(outbox.reports.times[row]),
        uptime_s=float(outbox.uptimes_s[row]),
        clock=ClockQuality.SYNCED,
        body=body,
        model_id=outbox.model_of(row),
        channels=list(outbox.reports.flashes[0].bundle.channels),
    )


def status_at(outbox: Outbox, row: int) -> Status:
    flash = outbox.reports.flashes[outbox.reports.models[row]]
    return Status(
        online=True,
        version="simulated",
        model_id=flash.bundle.model_id,
        flash_counter=flash.counter,
        clock=ClockQuality.SYNCED,
    )


def _report_batches(outbox: Outbox, rows: range) -> list[ReceivedBatch]:
    """Send reports of one run that have no other message between them."""
    bodies = outbox.bodies(slice(rows.start, rows.stop))
    entries = [
        entry_at(outbox, row, int(outbox.seqs[row]), body)
        for row, body in zip(rows, bodies, strict=True)
    ]
    parts = [entries[at : at + MAX_ENTRIES] for at in range(0, len(entries), MAX_ENTRIES)]
    return [_received(outbox, rows.start, Kind.REPORTS, part) for part in parts]


def _batches(outbox: Outbox, row: int) -> list[ReceivedBatch]:
    """Send a report, and the messages just before it."""
    messages = [each.body for each in outbox.messages if each.row == row]
    seq = int(outbox.seqs[row])
    batches = [
        _received(outbox, row, _KINDS[type(body)], [entry_at(outbox, row, number, body)])
        for number, body in enumerate(messages, seq - len(messages))
    ]
    return [
        *batches,
        _received(outbox, row, Kind.REPORTS, [entry_at(outbox, row, seq, outbox.body(row))]),
    ]


def _received(outbox: Outbox, row: int, kind: Kind, entries: list[Entry[object]]) -> ReceivedBatch:
    """Encode entries of the run that made this report, and read them as the hub does."""
    payload = msgspec.json.encode(Batch(VERSION, outbox.run_of(row), entries))
    batch, refused = read_batch(outbox.reports.node, kind, payload)
    assert not refused
    return batch
