"""What a window says before the network is asked. Calibration and the detector both come through here."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import Band, Baseline
from spanwatch_shared.detector.bands import Tracker
from spanwatch_shared.detector.indicators.frequencies import Comparison, compare, median
from spanwatch_shared.detector.tracking import Tracking
from spanwatch_shared.detector.window import Window
from spanwatch_shared.signal.features import SpectrumFeatures


@dataclass(frozen=True)
class Measurement:
    window: Window
    tracking: Tracking
    frequencies_hz: Floats
    """Each mode's, or NaN."""
    shapes: Floats
    """As `Tracker.shapes` gives them."""
    comparison: Comparison
    """Of this one measurement."""
    undone_ratio: float
    """What to undo before the network sees the spectra: all but the small shifts that it has learnt."""

    @cached_property
    def common_ratio(self) -> float:
        return common_ratio(self.tracking)

    @property
    def frequency_ratio(self) -> float:
        return math.exp(ratio) if math.isfinite(ratio := self.common_ratio) else 1.0


class Meter:
    """Its tables take a moment and some megabytes to make."""

    def __init__(self, spectrum: SpectrumFeatures, baseline: Baseline, rule: Rule) -> None:
        self.spectrum = spectrum
        self.baseline = baseline
        self.rule = rule
        self._modes_hz = np.array([mode.frequency_hz for mode in baseline.modes])
        bands = [Band(spectrum, baseline.reference, baseline.steady), *baseline.other_bands]
        self._tracker = Tracker(
            bands, baseline.modes, rule.tracking, baseline.loads_hz, baseline.untracked_hz
        )

    def measure(self, window: Window) -> Measurement:
        tracking = self._tracker.track(window)
        frequencies_hz = self._modes_hz * np.exp(tracking.ratios)
        ratios = np.append(tracking.band_ratio, tracking.ratios)[None]
        temperatures_c = np.array([window.temperature_c], dtype=float)
        comparison = compare(
            self.baseline.frequencies, ratios, temperatures_c, window.coverage, self.rule
        )
        most = min(
            self.rule.tracking.learnt_shift,
            float(comparison.expected.below[0, 0] + comparison.expected.above[0, 0]),
        )
        undone = common_ratio(tracking) - min(max(float(comparison.common_change[0]), -most), most)
        shapes = self._tracker.shapes(window, frequencies_hz)
        return Measurement(
            window,
            tracking,
            frequencies_hz,
            shapes,
            comparison,
            math.exp(undone) if undone == undone else 1.0,
        )


def common_ratio(tracking: Tracking) -> float:
    """The log ratio of all frequencies together: the median of the modes' or, if none was found, the band's."""
    ratio = float(median(tracking.ratios))
    return ratio if math.isfinite(ratio) else tracking.band_ratio
