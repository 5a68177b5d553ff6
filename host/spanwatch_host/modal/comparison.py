"""Modes against those of the healthy structure: each one's change, and the likely place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_host.modal.location import Location, ModalState, locate
from spanwatch_host.modal.matching import mac, match_surely
from spanwatch_host.modal.mode_sets import ModeSet
from spanwatch_host.modal.positions import SensorPosition
from spanwatch_host.modal.scatter import PARTS

_FEW_PARTS = math.sqrt((PARTS - 1) / (PARTS - 3))
"""Student's t is this much wider than the normal, for standard errors that come from so few parts."""
_TEMPERATURE_CHANGE = 0.05
"""Short of frost, temperature seldom moves all of a structure's frequencies so far."""
_CLEAR_DB = 7.0
_CLEAR_DAMPING = 0.03
"""A mode this prominent and this sharp is not missed by chance. Broad ones come and go with the traffic."""


@dataclass(frozen=True)
class ModeChange:
    healthy: int
    """The mode's place among the healthy ones."""
    frequency: float
    """As a share of the healthy frequency: -0.02 is a drop of 2%."""
    frequency_std: float
    mac: float


@dataclass(frozen=True)
class ModeComparison:
    healthy: ModeSet
    changes: dict[int, ModeChange]
    """By the place of each present mode that has a match."""
    location: Location
    is_replaced: bool
    """Whether a clear mode has gone and another has come, though nothing shows that they are the same one."""

    @property
    def changed(self) -> bool:
        """Whether the modes differ by more than their scatter and temperature explain."""
        return self.location.changed or self.is_replaced or self.is_past_temperature

    @property
    def is_past_temperature(self) -> bool:
        """Whether the common change is more than temperature usually makes."""
        errors = [
            each.frequency_std
            for each in self.changes.values()
            if math.isfinite(each.frequency_std)
        ]
        return abs(self.common_change) > _TEMPERATURE_CHANGE + 2 * min(errors, default=0)

    @property
    def common_change(self) -> float:
        """The median of the frequencies' changes. Temperature moves them together."""
        return float(np.median([each.frequency for each in self.changes.values()] or math.nan))

    @property
    def missing_hz(self) -> list[float]:
        """The healthy modes that were not found again."""
        found = [each.healthy for each in self.changes.values()]
        return list(map(float, np.delete(self.healthy.frequencies_hz, found)))


def compare_modes(
    healthy: ModeSet, present: ModeSet, sensors: Sequence[SensorPosition] | None = None
) -> ModeComparison:
    """Match the present modes to the healthy ones, and judge whether and where they have changed."""
    pairs = match_surely(
        healthy.frequencies_hz, present.frequencies_hz, healthy.shapes, present.shapes
    )
    before = list(pairs)
    after = list(pairs.values())
    # Today is one more day, so what counts is the scatter of a healthy day, and not that of the healthy days' mean.
    widening = math.sqrt(min(healthy.days, PARTS))
    ratios = present.frequencies_hz[after] / healthy.frequencies_hz[before]
    errors_hz = np.hypot(
        present.scatter.frequencies_hz[after], widening * healthy.scatter.frequencies_hz[before]
    )
    macs = mac(healthy.shapes[before], present.shapes[after]).diagonal()
    columns = (ratios - 1, errors_hz / healthy.frequencies_hz[before], macs)
    changes = dict(
        zip(after, map(ModeChange, before, *(column.tolist() for column in columns)), strict=True)
    )
    location = locate(
        _state(healthy, before, widening),
        _state(present, after, 1.0),
        damping=np.maximum(healthy.damping[before], present.damping[after]),
        spans=[each.span for each in sensors or ()],
        positions_m=[each.x_m for each in sensors or ()],
    )
    is_replaced = _has_other_clear_mode(healthy, before) and _has_other_clear_mode(present, after)
    return ModeComparison(healthy, changes, location, is_replaced)


def _has_other_clear_mode(modes: ModeSet, matched: list[int]) -> bool:
    others = [mode for place, mode in enumerate(modes.identification.modes) if place not in matched]
    return any(mode.prominence_db > _CLEAR_DB and mode.damping < _CLEAR_DAMPING for mode in others)


def _state(modes: ModeSet, places: list[int], widening: float) -> ModalState:
    amplitudes = np.abs(modes.shapes[places]) + 1e-12
    pattern = modes.scatter.pattern[places]
    widening *= _FEW_PARTS
    hertz = np.where(np.isfinite(pattern), modes.frequencies_hz[places], np.nan)
    return ModalState(
        hertz, amplitudes, widening * pattern, widening * modes.scatter.shapes[places] / amplitudes
    )
