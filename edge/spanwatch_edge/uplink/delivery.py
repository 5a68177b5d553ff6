"""Sends the outbox, one batch of each kind at a time, until the hub answers for it."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from spanwatch_edge.uplink.outbox import Outbox, OutboxBatch
from spanwatch_shared.protocol.messages import Ack, encode_batch
from spanwatch_shared.protocol.topics import ACKNOWLEDGED, Kind

FIRST_RETRY_S = 2.0
LAST_RETRY_S = 60.0
PACE_S = 0.025
"""The least time between batches of a kind, which keeps a node under the hub's rate limit."""
ROUND_TRIP_S = 0.4
"""Batches shrink when they take longer than this, since an alert may have to wait behind one."""
SMALLEST_BATCH = 8
LARGEST_BATCH = 256
_PIECE_WEIGHT = 40
"""A piece of raw signal is about as large as this many reports."""

log = logging.getLogger(__name__)


@dataclass
class _Lane:
    """The sending of one kind of message. Times are on the monotonic clock."""

    batch: OutboxBatch | None = None
    """What has been sent, and not yet answered."""
    run_id: str = ""
    sent_at: float = 0.0
    due: float = 0.0
    patience_s: float = FIRST_RETRY_S
    size: int = SMALLEST_BATCH

    def next_size(self) -> int:
        """Double the batch that has just been answered if that was quick, and otherwise halve it."""
        if time.monotonic() - self.sent_at < ROUND_TRIP_S:
            return min(2 * self.size, LARGEST_BATCH)
        return max(self.size // 2, SMALLEST_BATCH)


class Delivery:
    def __init__(self, outbox: Outbox, publish: Callable[[Kind, bytes], None]) -> None:
        self._outbox = outbox
        self._publish = publish
        self._lanes = {kind: _Lane() for kind in ACKNOWLEDGED}

    def send(self) -> float:
        """Send what is due, and return the seconds until more may be."""
        now = time.monotonic()
        for kind, lane in self._lanes.items():
            if now < lane.due:
                continue
            is_unanswered = lane.batch is not None
            if is_unanswered:
                lane.patience_s = min(2 * lane.patience_s, LAST_RETRY_S)
                lane.size = SMALLEST_BATCH
            count = lane.size // _PIECE_WEIGHT + 1 if kind is Kind.CAPTURES else lane.size
            lane.batch = self._outbox.oldest(kind, count)
            if lane.batch is None:
                continue
            entries = list(lane.batch.entries.values())
            run = entries[0].run
            lane.run_id = json.loads(run)["id"]
            lane.sent_at = now
            lane.due = now + lane.patience_s
            self._publish(kind, encode_batch(run, [entry.encoded for entry in entries]))
        return min(
            (lane.due - now for lane in self._lanes.values() if lane.due > now),
            default=LAST_RETRY_S,
        )

    def acknowledge(self, ack: Ack) -> None:
        """Take out of the outbox what the hub has stored or rejected. The rest is sent again when it is due."""
        rejected = set(ack.rejected)
        answered = rejected.union(ack.stored)
        for kind, lane in self._lanes.items():
            batch = lane.batch
            if batch is None or lane.run_id != ack.run:
                continue
            done = [row for row, entry in batch.entries.items() if entry.seq in answered]
            refused = sum(batch.entries[row].seq in rejected for row in done)
            if refused:
                self._outbox.dropped["rejected"] += refused
                log.error("The hub rejected %d %s as malformed.", refused, kind)
            self._outbox.forget(batch, done)
            for row in done:
                del batch.entries[row]
            if not batch.entries:
                self._lanes[kind] = _Lane(due=lane.sent_at + PACE_S, size=lane.next_size())

    def restart(self) -> None:
        """The broker or the hub is new, so whatever was in flight is lost."""
        self._lanes = {kind: _Lane() for kind in ACKNOWLEDGED}
