"""Plays a story through the hub's own code, with the clock set to each moment at which something happens."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby

import msgspec
import numpy as np
from sqlalchemy import Connection

from spanwatch_host.demo.history.archive import write_blocks, write_hours
from spanwatch_host.demo.history.messages import Outbox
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
from spanwatch_shared.detector.reports import REPORT_S
from spanwatch_shared.protocol.captures import Piece
from spanwatch_shared.protocol.messages import VERSION, Alert, Batch, ClockQuality, Entry, FlashResult, Status
from spanwatch_shared.protocol.topics import Kind

Deed = Callable[[Connection, float], object]
"""What a person does, given the time."""

_STEPS_TO_ALARM = 8
_STEPS_TO_CALM = 12
"""So many verdicts on a structure's ratios are enough to raise an alarm, and to end it."""
_KINDS = {Alert: Kind.ALERTS, Piece: Kind.CAPTURES, FlashResult: Kind.RESULTS}


class Player:
    """Between moments, reports go straight into blocks. Each node's latest one, and all else, goes through ingest."""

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
        self._writer.store(connection, _batches(outbox, last), made)
        nodes.store_statuses(connection, {node: status_at(outbox, last)})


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


def _batches(outbox: Outbox, row: int) -> list[ReceivedBatch]:
    """Encode a report and the messages before it, and read them as the hub does."""
    sent: list[tuple[Kind, object]] = [
        (_KINDS[type(each.body)], each.body) for each in outbox.messages if each.row == row
    ]
    sent.append((Kind.REPORTS, outbox.body(row)))
    first_seq = int(outbox.seqs[row]) - len(sent) + 1
    batches = []
    for kind, group in groupby(enumerate(sent, first_seq), lambda numbered: numbered[1][0]):
        entries = [entry_at(outbox, row, seq, body) for seq, (_, body) in group]
        batch, refused = read_batch(
            outbox.reports.node, kind, msgspec.json.encode(Batch(VERSION, outbox.run_of(row), entries))
        )
        assert not refused
        batches.append(batch)
    return batches
