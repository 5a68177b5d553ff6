"""Keeps two hubs from serving one site, as when a backup is restored beside the live hub.

A node forgets what any hub has acknowledged, so each would end with a part of the reports. The hub that serves keeps
a retained claim fresh. They share an account, and throw each other off the broker, so that is all they can hear.
"""

import hashlib
import math
import platform
import queue
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from spanwatch_host.hub.services.ingest.decoding import MALFORMED, read_message
from spanwatch_shared.protocol.messages import Claim, NewerFormatError, encode

RENEW_S = 3.0
RETAINED_S = 0.3
"""A retained claim comes straight after the subscription is answered."""
PROBATION_S = 12.0
"""Another hub's claim that has stayed as it is for this long was left by a crash."""


class Claimant:
    """`connected` and `hear` are for the network thread, and the rest for ingest's."""

    def __init__(self, folder: Path, publish: Callable[[bytes], None]) -> None:
        self.serving = self.gave_way = self.has_rival = False
        self._publish = publish
        place = hashlib.sha256(f"{platform.node()} {folder.resolve()}".encode()).hexdigest()[:16]
        self._claim = Claim(place, math.inf, 0.0)
        self._heard: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._found: Claim | None = None
        self._connected_at = math.inf
        self._probation_ends = self._renewal_due = 0.0

    @property
    def on_probation(self) -> bool:
        return self._found is not None and not (self.serving or self.gave_way)

    def connected(self) -> None:
        self._connected_at = min(self._connected_at, time.monotonic())
        self._renewal_due = 0.0

    def hear(self, payload: bytes) -> None:
        self._heard.put(payload)

    def step(self) -> None:
        while not self._heard.empty() and not self.gave_way:
            with suppress(*MALFORMED, NewerFormatError):
                self._weigh(read_message(Claim, self._heard.get()))
        now = time.monotonic()
        if not (self.serving or self.gave_way) and now >= max(
            self._connected_at + RETAINED_S, self._probation_ends
        ):
            self.serving = True
            self._claim = replace(self._claim, since=time.time())
        if self.serving and now >= self._renewal_due:
            self._renewal_due = now + RENEW_S
            self._publish(encode(replace(self._claim, time=time.time())))

    def give_way(self) -> None:
        """Tell the hub that serves."""
        self._publish(encode(Claim(self._claim.place, 0.0, time.time(), gave_way=True)))

    def release(self) -> None:
        """So that a hub that has been moved need not wait."""
        if self.serving:
            self._publish(b"")

    def _weigh(self, other: Claim) -> None:
        if self.serving:
            if (other.place, other.since) != (self._claim.place, self._claim.since):
                self.has_rival = True
                self._renewal_due = 0.0
                self.gave_way = not other.gave_way and other.since < self._claim.since
                self.serving = not self.gave_way
        elif self._found is not None:
            self.gave_way = other != self._found and not other.gave_way
        elif other.place != self._claim.place or other.gave_way:
            self._found = other
            self._probation_ends = time.monotonic() + PROBATION_S
