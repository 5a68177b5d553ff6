"""An uplink whose messages wait for the checkpoint that accounts for them."""

import threading
from collections import deque

from spanwatch_edge.config import Config
from spanwatch_edge.monitoring.memory import MonitorMemory
from spanwatch_edge.state import StateStore
from spanwatch_edge.uplink.sender import Uplink
from spanwatch_edge.uplink.spool import OutboxEntry
from spanwatch_host.following.ledger import Ledger
from spanwatch_shared.protocol.topics import Kind


class JournalledUplink(Uplink):
    """What is posted and never committed is never sent, and the next run makes it again."""

    def __init__(self, config: Config, store: StateStore, ledger: Ledger) -> None:
        self._held: deque[OutboxEntry] = deque()
        super().__init__(config, store)
        self._ledger = ledger
        self._journalled: list[OutboxEntry] = []
        self._in_outbox = threading.Event()
        self._hand_over(ledger.unsent())

    @property
    def is_settled(self) -> bool:
        """Whether all that was posted is in the outbox, or beyond it."""
        return not self._held and not self._journalled

    def post(self, kind: Kind, body: object, subject: str = "") -> None:
        self._held.append(self.seal(kind, body, subject))

    def keep_memory(self, memory: MonitorMemory) -> None:
        """Leave that to the checkpoint."""

    def finish(self) -> None:
        """Stop. The source has waited for the hub as long as it should."""
        self.stop()

    def commit(self) -> None:
        """Commit the ledger with all that was posted, and then send that. For the ledger's thread."""
        entries = [self._held.popleft() for _ in range(len(self._held))]
        if self._journalled and self._in_outbox.is_set():
            self._journalled = []
            self._ledger.set_unsent([])
        if entries:
            self._ledger.set_unsent([*self._journalled, *entries])
        self._ledger.commit()
        self._hand_over(entries)

    def _hand_over(self, entries: list[OutboxEntry]) -> None:
        if entries:
            self._journalled += entries
            self._in_outbox = threading.Event()
            self.enqueue(entries, self._in_outbox.set)
