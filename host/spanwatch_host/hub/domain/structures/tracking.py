"""What is kept of a structure's amplitude ratios between judgements, and their part in the shared decision rule."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spanwatch_host.hub.domain.structures.joining import STEP_S
from spanwatch_host.hub.domain.structures.ratios import (
    HOUR_S,
    NEW_DAY_RISE,
    RatioBaseline,
    RatioChange,
)
from spanwatch_host.modal.location import ModalState
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.decision import decide
from spanwatch_shared.detector.indicators import WATCH_SCORE, Reading
from spanwatch_shared.detector.memory import Memory

_RULE = Rule()
_WAIT_S = HOUR_S
"""Each judgement is of the last hour, so a moment's disturbance can show for as long."""
CALM_S = _RULE.calm_measurements * STEP_S
"""How long the ratios must stay under their limit for `watch` to end an alarm."""


@dataclass(frozen=True)
class Sensor:
    """A node's amplitudes can be compared with one another for as long as this stays the same."""

    channels: tuple[str, ...]
    enrolled: float
    has_amplitudes: bool


@dataclass
class RatioTracker:
    """The baseline of one structure's ratios, what it was learnt from, and the case for an alarm."""

    sensors: dict[str, tuple[Sensor, float]] = field(default_factory=dict)
    """With the time since which each has been so."""
    source: str = ""
    """Stands for the nodes, the numbers of their first modes, and the start that the baseline was learnt from."""
    since: float = 0.0
    until: float = 0.0
    state: list[Any] = field(default_factory=list)
    """The arrays of a `ModalState`."""
    hours: int = 0
    days: int = 0
    memory: Memory = field(default_factory=Memory)
    """Its "modes" are the nodes of `source`, in order."""

    def baseline(self, mode_count: int) -> RatioBaseline | None:
        """Give the baseline, with NaN for the modes that later models have added."""
        known = [np.array(each, dtype=float)[:mode_count] for each in self.state]
        arrays = [
            np.concatenate([each, np.full((mode_count - len(each), *each.shape[1:]), np.nan)])
            for each in known
        ]
        return RatioBaseline(ModalState(*arrays), self.hours, self.days) if arrays else None

    def keep(self, baseline: RatioBaseline | None, source: str, since: float, until: float) -> None:
        """Take a baseline that was learnt from this period. Only a new start drops an alarm."""
        self.memory = self.memory.for_model(source, ()) if since == self.since else Memory(source)
        self.source = source
        self.since = since
        self.until = until
        self.state = []
        if baseline:
            self.state = [np.round(each, 7).tolist() for each in vars(baseline.state).values()]
            self.hours = baseline.hours
            self.days = baseline.days

    def judge(self, change: RatioChange, end: float) -> str:
        """Give the state after the hour to `end`. Signal that is judged again, as after a restart, counts once."""
        if self.memory.time_s is None or abs(end - self.memory.time_s) >= STEP_S:
            node = int(np.nanargmax(change.rises))
            reading = Reading(
                "amplitude_ratios",
                change.score,
                float(change.rises[node]),
                NEW_DAY_RISE,
                _WAIT_S,
                node,
            )
            # While the node that showed the change is not measured, the others cannot end its alarm.
            measured = np.where(np.isnan(change.rises), np.nan, 0.0)
            decide([reading], end, self.memory, _RULE, changes=measured.tolist())
        if self.memory.alarmed:
            return "alarm"
        return "watch" if change.score > WATCH_SCORE else "healthy"
