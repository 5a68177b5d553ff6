"""What people have done to a node: recordings, maintenance, limits and baselines."""

from dataclasses import dataclass
from typing import Literal

HistoryAction = Literal[
    "record", "maintenance", "extend", "replace", "flash", "discard", "limit", "relearn"
]


@dataclass(frozen=True, slots=True)
class HistoryRecord:
    """An entry of a node's history, as it is stored."""

    id: int
    node: str
    time: float
    action: HistoryAction
    person: str
    reason: str = ""
    since: float | None = None
    until: float | None = None
    model_id: str = ""
    minutes: float = 0.0
    minutes_per_hour: float = 60.0
    received_s: float = 0.0
    """How much signal has arrived for an order to record."""
    settled: bool = True
    """Whether the hub has nothing more to do for it."""

    @property
    def is_build(self) -> bool:
        return self.action in ("extend", "replace")

    def seconds_to_go(self, now: float) -> float:
        """Estimate how long a recording has yet to run. A replay sends signal faster than the clock."""
        pace = self.minutes_per_hour / 60
        elapsed_s = max(now - self.time, 1.0)
        if self.received_s > elapsed_s:
            pace = self.received_s / elapsed_s
        return max(60 * self.minutes - self.received_s, 0) / pace

    @property
    def is_recording(self) -> bool:
        return self.action == "record" and not self.settled and self.received_s < 60 * self.minutes
