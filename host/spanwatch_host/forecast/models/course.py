"""How one component's condition runs under one kind of upkeep."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from spanwatch_host.forecast.models.calibration import Calibration, Drift
from spanwatch_host.forecast.models.change import Change
from spanwatch_host.forecast.models.deterioration import Deterioration
from spanwatch_host.forecast.models.history import carried_on
from spanwatch_host.forecast.models.paper import AgeModel
from spanwatch_host.forecast.models.spread import Scatter, Spread
from spanwatch_host.forecast.models.transitions import Transitions
from spanwatch_shared.arrays import Floats, Ints

_FOREIGN_TRUST = 1 / 3
"""For another owner's structures, how far the whole model counts beside the one that sees the rating alone."""


@dataclass(frozen=True)
class Course:
    """How condition runs under one kind of upkeep: by `deterioration` or `change`, or without a history by `ageing`."""

    change: Change | None
    ageing: AgeModel | None
    stride: int
    """The years ahead for which the history has plenty of examples."""
    spread: Spread | None
    transitions: Transitions | None = None
    """In place of `spread`, on a scale of whole ratings."""
    deterioration: Deterioration | None = None
    onward: Change | None = None
    """In place of `change`, from a starting point that is itself a forecast."""
    drift: Drift = field(default_factory=Drift)
    calibration: Calibration | None = None
    """Both come from outcomes that were held out of a trial fit."""
    far_apart: bool = False
    """Whether the inspections were all about a stride apart, so that `change` has seen no nearer year."""

    @property
    def reach(self) -> int:
        """The years ahead for which it has any to speak of."""
        if self.transitions:
            return len(self.transitions.counts) - 1
        assert self.spread
        return int(self.spread.quantiles.shape[1])

    def path(self, rows: pd.DataFrame, years: Ints, by_rating: Change | None = None) -> Floats:
        """(rows, most years + 1): mean condition 0, 1, … years after each inspection; each as far as its `years`."""
        if self.deterioration:
            return self.deterioration.path(rows, years)
        if self.change:
            path = _walk(self.change, self.onward or self.change, self.stride, rows, years)
            if self.transitions and self.far_apart:
                # The chain knows how ratings pass from one to the next; `change` takes over as its years come near.
                chain = self.transitions.expected(path[:, 0], min(self.stride, path.shape[1] - 1))
                near = path[:, : chain.shape[1]]
                near += (chain - near) * (1 - np.arange(chain.shape[1]) / self.stride)
            # One owner's drift says nothing of another's.
            own = ~np.asarray(rows.get("foreign", False))
            path = np.clip(path + np.outer(own, self.drift.over(path.shape[1] - 1)), 0, 1)
            if by_rating and (foreign := rows["foreign"].to_numpy()).any():
                plain = _walk(by_rating, by_rating, self.stride, rows[foreign], years[foreign])
                path[foreign, : plain.shape[1]] *= _FOREIGN_TRUST
                path[foreign, : plain.shape[1]] += (1 - _FOREIGN_TRUST) * plain
            return path
        assert self.ageing
        change = self.ageing.predict(rows, int(years.max(initial=0)))
        return np.asarray(np.clip(rows["condition"].to_numpy(np.float32)[:, None] + change, 0, 1))

    def about(self, mean: Floats, start: Floats, ahead: Ints, tail: Floats, poor: float) -> Scatter:
        """Give the outcomes about each mean, which lies `ahead` years after a rating of condition `start`."""
        spread = self.transitions or self.spread
        assert spread
        return spread.about(mean, start, ahead, tail, poor, self.calibration)


def _walk(change: Change, onward: Change, stride: int, rows: pd.DataFrame, years: Ints) -> Floats:
    """After each stride the forecast starts afresh from its own mean.

    Only the oldest inspections have outcomes far ahead, so short steps learnt from all of them validate better.
    """
    longest = int(years.max(initial=0))
    condition = np.repeat(rows["condition"].to_numpy(np.float32)[:, None], longest + 1, axis=1)
    for done in range(0, longest, stride):
        going = np.flatnonzero(years > done)
        step = min(stride, longest - done)
        start = rows.iloc[going]
        # What a region or a type adds is mostly a campaign of works, which does not repeat stride after stride.
        if done:
            ahead = onward.predict(carried_on(start, condition[going, done], done), step)
        else:
            ahead = change.predict(start, step) + change.effect(start, step)
        condition[going, done : done + step + 1] = np.clip(
            condition[going, done, None] + ahead, 0, 1
        )
    return condition
