"""Messages between the network thread and the store: bounded, fair to every node, and alerts first."""

import threading
import time
from collections import Counter, deque
from typing import NamedTuple

from spanwatch_shared.protocol.messages import MAX_MESSAGE_BYTES
from spanwatch_shared.protocol.topics import BULK, Kind, is_node_name, split_topic

MESSAGES_PER_S = 100
"""From one node, of one kind; twice as many may come in a burst."""
_LANE_BYTES = 64_000_000
_SENDER_BYTES = 4 * MAX_MESSAGE_BYTES
_MOST_SENDERS = 50_000
_ROUND_BYTES = 250_000
"""Of one lane in one transaction, which an alert may have to wait for."""
_OVERHEAD_BYTES = 500


class Incoming(NamedTuple):
    node: str
    kind: Kind
    payload: bytes
    retained: bool


class _Sender:
    """One node's messages of one kind."""

    def __init__(self) -> None:
        self.waiting: deque[Incoming] = deque()
        self.waiting_bytes = 0
        self._allowance = 2.0 * MESSAGES_PER_S
        self._checked = time.monotonic()

    def admits(self, size: int) -> bool:
        now = time.monotonic()
        self._allowance = min(
            self._allowance + (now - self._checked) * MESSAGES_PER_S, 2.0 * MESSAGES_PER_S
        )
        self._checked = now
        if self._allowance < 1 or self.waiting_bytes + size > _SENDER_BYTES:
            return False
        self._allowance -= 1
        return True


class _Lane:
    """Senders take turns, a message each."""

    def __init__(self) -> None:
        self.turns: deque[_Sender] = deque()
        self.waiting_bytes = 0

    def put(self, sender: _Sender, message: Incoming, size: int) -> None:
        if not sender.waiting:
            self.turns.append(sender)
        sender.waiting.append(message)
        sender.waiting_bytes += size
        self.waiting_bytes += size

    def take(self) -> list[Incoming]:
        taken = []
        floor = self.waiting_bytes - _ROUND_BYTES
        while self.turns and self.waiting_bytes > floor:
            sender = self.turns.popleft()
            taken.append(message := sender.waiting.popleft())
            size = len(message.payload) + _OVERHEAD_BYTES
            sender.waiting_bytes -= size
            self.waiting_bytes -= size
            if sender.waiting:
                self.turns.append(sender)
        return taken


class Inbox:
    def __init__(self) -> None:
        self.revoked: frozenset[str] = frozenset()
        self._changed = threading.Condition()
        self._senders: dict[str, _Sender] = {}
        self._urgent = _Lane()
        self._bulk = _Lane()
        self._refused: Counter[tuple[str, str]] = Counter()

    def put(self, topic: str, payload: bytes, retained: bool) -> None:
        """What is refused here gets no answer, so an honest node sends it again."""
        node, kind = split_topic(topic)
        lane = self._bulk if kind in BULK else self._urgent
        size = len(payload) + _OVERHEAD_BYTES
        with self._changed:
            if not is_node_name(node):
                self._refused["", "bad_name"] += 1
            elif node in self.revoked:
                self._refused[node, "revoked"] += 1
            elif len(payload) > MAX_MESSAGE_BYTES:
                self._refused[node, "too_large"] += 1
            elif lane.waiting_bytes > _LANE_BYTES or not (sender := self._sender(topic)).admits(
                size
            ):
                self._refused[node, "too_fast"] += 1
            else:
                lane.put(sender, Incoming(node, kind, payload, retained), size)
                self._changed.notify()

    def take(self, timeout_s: float) -> list[Incoming]:
        with self._changed:
            self._changed.wait_for(lambda: self._urgent.turns or self._bulk.turns, timeout_s)
            return self._urgent.take() + self._bulk.take()

    def refuse(self, node: str, cause: str) -> None:
        with self._changed:
            self._refused[node, cause] += 1

    def take_refusals(self) -> Counter[tuple[str, str]]:
        with self._changed:
            refused = self._refused
            self._refused = Counter()
        return refused

    def _sender(self, topic: str) -> _Sender:
        if topic not in self._senders:
            if len(self._senders) >= _MOST_SENDERS:
                self._senders.clear()
            self._senders[topic] = _Sender()
        return self._senders[topic]
