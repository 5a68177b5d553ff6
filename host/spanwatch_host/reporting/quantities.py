"""The one definition of "latest", "worst" and "against baseline", for every page and report.

Each is of a single measurement. A mean over some time is called a mean wherever it is shown.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats

DEFINITIONS = (
    "Latest is the newest measurement, and worst is the lowest against its baseline in the whole period. "
    "The baseline is for the temperature of that moment, if the hub knows how the model follows it."
)


@dataclass(frozen=True)
class Reading:
    """One measurement of a mode's frequency, with the levels that held then. NaN is not known."""

    time: float
    measured_hz: float
    baseline_hz: float = math.nan
    watch_hz: float = math.nan
    alarm_hz: float = math.nan

    @property
    def against_baseline(self) -> float:
        """Give the difference as a share of the baseline. A drop is negative."""
        return self.measured_hz / self.baseline_hz - 1 if self.baseline_hz else math.nan

    def rank(self) -> tuple[bool, float]:
        """Sort the lowest against its baseline first, and after those the lowest that has no baseline."""
        is_unknown = math.isnan(self.against_baseline)
        return is_unknown, self.measured_hz if is_unknown else self.against_baseline


@dataclass(frozen=True)
class Readings:
    """A mode's measurements, in order of time. At least one of them is not NaN."""

    times: Floats
    measured_hz: Floats
    levels_hz: Mapping[str, Floats]
    """`baseline`, `watch` and `alarm` at each of the times, as far as they are known."""

    def latest(self) -> Reading:
        """Find the newest measurement."""
        return self._at(int(np.flatnonzero(np.isfinite(self.measured_hz))[-1]))

    def worst(self) -> Reading:
        """Find the measurement that is lowest against its baseline or, with no baseline, the lowest."""
        ratios = self.measured_hz / self.levels_hz.get("baseline", np.nan)
        ranked = ratios if np.isfinite(ratios).any() else self.measured_hz
        return self._at(int(np.nanargmin(ranked)))

    def _at(self, row: int) -> Reading:
        levels = {f"{kind}_hz": float(hertz[row]) for kind, hertz in self.levels_hz.items()}
        return Reading(float(self.times[row]), float(self.measured_hz[row]), **levels)
