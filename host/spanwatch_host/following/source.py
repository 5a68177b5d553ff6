"""A logger's folder as a node's source. Between files it commits the checkpoint and takes up a new model."""

import logging
import queue
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spanwatch_edge import __version__
from spanwatch_edge.clock import spell
from spanwatch_edge.config import Config
from spanwatch_edge.monitoring.memory import decode_memory, read_memory
from spanwatch_edge.monitoring.monitor import Monitor
from spanwatch_edge.sources.base import Layout
from spanwatch_edge.state import StateStore
from spanwatch_edge.updates.models import LoadedModel, ModelStore
from spanwatch_edge.updates.updater import Updater
from spanwatch_host.following.arrivals import Arrivals
from spanwatch_host.following.folders import Folder
from spanwatch_host.following.journal import JournalledUplink
from spanwatch_host.following.ledger import Ledger, Outcome
from spanwatch_host.following.notices import Notices
from spanwatch_host.following.snapshots import Snapshots
from spanwatch_host.following.turns import Hold, Turns
from spanwatch_host.recordings import ReadOptions
from spanwatch_shared.blocks import Block
from spanwatch_shared.calendar_units import DAY_S

log = logging.getLogger(__name__)

CONNECT_S = 10.0
LISTEN_S = 3.0
"""At its start the node waits so long for the broker, and then so long for the hub's orders and flashes, which
should apply to the files that are waiting."""
FLASH_S = 300.0
"""The longest that it then waits for a flash."""
DELIVER_S = 20.0
"""`--once` gives up on a hub that has stored nothing for this long."""
_BLOCK_S = 10.0
"""A shock is dated, and a recording begins, to within a block."""
_BEHIND_S = DAY_S
"""Signal as old as this may be of an archive, whose alarms the hub holds back until it has the rest."""
_COMMIT_EVERY_S = 1.0
_IDLE_S = 0.05
_MOST_BACKLOG = 1000
_MOST_BACKLOG_OFFLINE = 20_000
"""With so many messages undelivered the files wait, since a full outbox would thin reports and stop recordings."""
_NOTHING = Block(np.empty((0, 0)), 1.0)


class FolderSource:
    """It makes the monitor that reads it, the updater and the uplink, as the checkpoint left them."""

    live = False
    fault = ""

    def __init__(
        self,
        folder: Folder,
        config: Config,
        options: ReadOptions,
        ledger: Ledger,
        notices: Notices,
        *,
        once: bool,
    ) -> None:
        self.has_ended = False
        """Whether `once` has made its whole pass, and was not stopped."""
        self.has_undelivered = False
        """Whether `once` has ended without the hub's answer."""
        self._config = config
        self._ledger = ledger
        self._notices = notices
        self._once = once
        self._arrivals = Arrivals(folder, ledger, options, notices)
        self._turns = Turns(folder, ledger, self._arrivals, options, notices)
        self._options = options
        self._blocks: Iterator[Block] = iter(())
        self._switches: queue.SimpleQueue[LoadedModel | None] = queue.SimpleQueue()
        self._has_progressed = False
        self._commit_due = 0.0
        self._logged_time = self._turns.position.time
        self._connected_at: float | None = None
        self._has_listened = False
        self._last_backlog = -1
        self._delivered_at = 0.0

        self.layout: Layout = self._turns.position.layout
        self._models = ModelStore(config, self.layout)
        model = self._models.current()
        self._use(model)
        self._arrivals.poll()
        self._arrivals.admits_new = not once
        self.uplink = JournalledUplink(config, StateStore(config.state_folder), ledger)
        self.monitor = self._resume(model)
        self.updater = Updater(config, self._models, self.uplink, self._switches.put)
        self._turns.rhythm.note_run(time.time(), once=once)
        ledger.keep(self._turns.rhythm)
        self.uplink.file_interval_s = self._turns.rhythm.interval_s
        self.uplink.is_behind = True
        self._started_at = time.monotonic()

    def read(self) -> Block | None:
        if (block := next(self._blocks, None)) is not None:
            return block
        if not self._switches.empty():
            self._switch(self._switches.get())
            return _NOTHING
        if time.monotonic() >= self._commit_due:
            self._commit()
        if self._start_work():
            return _NOTHING
        self._commit()
        if self.uplink.is_behind and self._has_sent_all():
            self.uplink.is_behind = False
        if self._once and self._is_done():
            self.has_ended = True
            self.has_undelivered = self.uplink.backlog > 0
            return None
        time.sleep(_IDLE_S)
        return _NOTHING

    def close(self) -> None:
        """Leave what is not committed: the next run does it again."""

    def _resume(self, model: LoadedModel | None) -> Monitor:
        content = self._ledger.part("memory")
        if content:
            kept, alerts = decode_memory(content)
            self.uplink.facts = replace(self.uplink.facts, alarmed=kept.detector.alarmed)
        else:  # A sensor's node may have had this folder.
            kept, alerts = read_memory(self._config.state_folder, alarmed=self.uplink.facts.alarmed)
        # Until a memory is committed it rests on `node.json`, which runs ahead of the checkpoint.
        self._has_progressed = not content
        monitor = Monitor(self._config, self, model, self.uplink, kept)
        self._snapshots = Snapshots(self._config, self.uplink, model)
        if snapshot := self._ledger.part("snapshot"):
            if progress := self._snapshots.read(snapshot):
                monitor.resume(progress)
            else:
                log.info("The model or the program has changed, so the window fills afresh.")
        for alert in (*self._models.alerts, *alerts):
            self.uplink.say(alert)
        return monitor

    def _use(self, model: LoadedModel | None) -> None:
        """Have files read for this model. Those refused under another, or with other options, get a new try."""
        self._turns.bundle = model.bundle if model else None
        setting = repr((self._options, model and model.bundle.model_id, __version__)).encode()
        if self._ledger.part("setting") != setting:
            self._ledger.set_part("setting", setting)
            self._arrivals.reconsider()

    def _switch(self, model: LoadedModel | None) -> None:
        self._use(model)
        self._snapshots = Snapshots(self._config, self.uplink, model)
        self._date_by_signal()
        self.monitor.switch(model)
        self._has_progressed = True

    def _date_by_signal(self) -> None:
        end = self._turns.position.end
        self.uplink.replayed_time = end.time if end else None

    def _start_work(self) -> bool:
        """Survey a file, or begin the next one's turn. Tell whether there was any to do."""
        self._arrivals.poll()
        if self._arrivals.is_surveying:
            row = self._arrivals.survey_one()
            if row and row.outcome is Outcome.WAITING:
                self._turns.rhythm.note_arrival(self._arrivals.listed_time)
            return True
        most_backlog = _MOST_BACKLOG if self.uplink.connected else _MOST_BACKLOG_OFFLINE
        if self._is_listening() or self.uplink.backlog > most_backlog:
            return False
        self._date_by_signal()
        if (blocks := self._turns.take()) is None:
            return False
        if self._turns.position.time < time.time() - _BEHIND_S:
            self.uplink.is_behind = True
        self._blocks = self._in_short_blocks(blocks)
        self._has_progressed = True
        return True

    def _in_short_blocks(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            layout = self._turns.position.layout
            is_other = (layout.channels, layout.count) != (self.layout.channels, self.layout.count)
            self.layout = layout
            self._models.layout = layout
            if is_other and self._turns.bundle is None:
                self.monitor.switch(None)
                yield _NOTHING
            length = max(round(_BLOCK_S * block.rate_hz), 1)
            for first in range(0, len(block.samples), length):
                yield block.part(first, first + length)

    def _is_listening(self) -> bool:
        if self._has_listened:
            return False
        now = time.monotonic()
        if self._connected_at is None and self.uplink.connected:
            self._connected_at = now
        if self._connected_at is None:
            until = self._started_at + CONNECT_S
        else:
            until = self._connected_at + (FLASH_S if self.updater.is_busy else LISTEN_S)
        self._has_listened = now >= until and self._switches.empty()
        return not self._has_listened

    def _commit(self) -> None:
        self.uplink.replayed_time = None  # What is said between files is said now.
        self._notices.post(self.uplink)
        if self._has_progressed:
            self._has_progressed = False
            self._ledger.keep(self._turns.position)
            self._ledger.set_part("memory", self.monitor.memory.encode())
            self._ledger.set_part("snapshot", self._snapshots.write(self.monitor.progress))
        if self._ledger.has_changes:
            self._ledger.keep(self._turns.rhythm)
        self.uplink.file_interval_s = self._turns.rhythm.interval_s
        self.uplink.commit()
        if (reached := self._turns.position.time) > self._logged_time:
            self._logged_time = reached
            log.info("The signal up to %s has been judged.", spell(reached))
        self._commit_due = time.monotonic() + _COMMIT_EVERY_S

    def _has_sent_all(self) -> bool:
        """Tell whether the hub has the reports of every file that is whole."""
        if self._ledger.earliest_waiting() or self._arrivals.is_expecting(only_still=True):
            return False
        return self.uplink.is_settled and not self.uplink.backlog

    def _is_done(self) -> bool:
        """Tell whether one pass is over. A file that is still being written is left for the next."""
        now = time.monotonic()
        backlog = self.uplink.backlog
        is_working = not self._has_listened or self._arrivals.is_expecting(only_still=True)
        is_working |= self._turns.hold is Hold.BRIEF
        is_working |= self.updater.is_busy and now - self._started_at < FLASH_S
        if is_working or backlog != self._last_backlog or not self.uplink.is_settled:
            self._last_backlog = backlog
            self._delivered_at = now
            return False
        return not backlog or not self.uplink.connected or now - self._delivered_at > DELIVER_S
