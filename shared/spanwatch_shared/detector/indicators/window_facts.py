"""What the indicators that need the signal are told of one window."""

from dataclasses import dataclass
from functools import cached_property

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.detector.indicators import Reading
from spanwatch_shared.detector.indicators.pattern import pattern
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.detector.residuals import Residual


@dataclass(frozen=True)
class WindowFacts:
    bundle: Bundle
    measurement: Measurement
    findings: list[str]
    """About the sensor."""
    is_as_mounted: bool
    """Whether the sensor is where and as it was in the baseline."""
    is_clear: bool
    """Whether, besides, the peaks stand as clear of the noise as they did."""
    turns_deg: Floats
    """Of each mode's shape."""
    residual: Residual
    """The network's."""

    @cached_property
    def pattern(self) -> Reading | None:
        """The reading of that indicator, which others lean on."""
        return pattern(self.measurement.comparison, self.bundle.rule)[0]

    @property
    def modes_hz(self) -> list[float]:
        return [mode.frequency_hz for mode in self.bundle.baseline.modes]
