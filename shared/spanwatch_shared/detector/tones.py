"""The points of a spectrum that machines and other loads fill."""

from collections.abc import Sequence

import numpy as np

from spanwatch_shared.arrays import Mask
from spanwatch_shared.bundle.measuring_rule import TrackingRule
from spanwatch_shared.detector.window import BandWindow
from spanwatch_shared.signal.features import SpectrumFeatures
from spanwatch_shared.signal.units import DECIBELS

LOBE_POINTS = 4
"""How far a pure tone spreads on each side, under Hann's window."""
_ROWS_TO_HEAR_TONES = 30


def points_in(bands_hz: Sequence[tuple[float, float]], spectrum: SpectrumFeatures) -> Mask:
    """The points of a row that anything within these bands spreads to."""
    ends_hz = np.reshape(bands_hz, (-1, 2, 1))
    lobe_hz = (LOBE_POINTS - 1) / (2 * spectrum.frame_s)
    return np.asarray(
        (
            (spectrum.grid_hz > ends_hz[:, 0] - lobe_hz)
            & (spectrum.grid_hz < ends_hz[:, 1] + lobe_hz)
        ).any(axis=0)
    )


def steady_points(window: BandWindow, rule: TrackingRule) -> Mask:
    """Traffic and wind make a mode's power come and go. A machine holds its own for as long as it runs."""
    levels = window.row_levels
    apart = SpectrumFeatures.frames_per_row
    steady = np.zeros(window.mean_row.shape[-1], dtype=bool)
    if window.row_count < _ROWS_TO_HEAR_TONES:
        return steady
    mean = window.mean_row[: levels.shape[1]]
    channels, points = np.nonzero((mean[:, 1:-1] > mean[:, :-2]) & (mean[:, 1:-1] >= mean[:, 2:]))
    power = window.rows[:, channels, points + 1] + levels[:, channels]
    changes = np.abs(power[apart:] - power[:-apart])
    weaker = np.minimum(power[apart:], power[:-apart])
    loud = weaker >= np.sort(weaker, axis=0)[2 * len(weaker) // 3]
    tones = ((changes < rule.steady_db / DECIBELS / 2) & loud).sum(
        axis=0
    ) > rule.steady_share * loud.sum(axis=0)
    steady[points[tones] + 1] = True
    return steady


def widened(points: Mask) -> Mask:
    return np.convolve(points, np.ones(2 * LOBE_POINTS - 1), "same") > 0 if points.any() else points
