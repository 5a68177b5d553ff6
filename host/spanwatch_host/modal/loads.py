"""Tells the peaks of machines, walkers and waves from those of modes.

Sharpness cannot: steel girders and cables ring as purely as a pump hums. How a peak behaves in time can.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from spanwatch_host.modal.covariances import PADDED_S
from spanwatch_host.modal.peaks import Peak

LEAST_DAMPING = 0.0003
"""Bare steel loses about this much in the material alone. A peak with less is no structure's."""
_LINE_HZ = 2 / PADDED_S
"""Half the width that a minute's spectrum gives a pure tone."""
_RHYTHM_TONES = 3
"""So many harmonics in a row make a rhythm."""
_PURE_DAMPING = 0.005
_STEADY_POWER = 1.6
"""The 97th over the 75th percentile of a tone's power stays under this. That of random vibration is 2.5 or more."""
_STRUCK = 1.15
_STEADY_CYCLES = 2000
"""Over fewer cycles a lightly damped mode can be as steady by chance, so a tone must be steadier in proportion."""
_WANDERING = 0.45
"""Random forces move a mode's amplitude about as much as its phase. A pace that wanders moves the phase alone."""
_BLUR_CYCLES = 1.1
_BROAD = 0.05
_LEAST_SKIRT = 0.025
"""Three half-widths from its top, a resonance keeps a tenth of its power, and at six a quarter of that.

A broad swell of waves keeps far less.
"""


class LoadKind(StrEnum):
    TONE = "a machine or a load's rhythm"
    PACE = "walkers or a machine of varying speed"
    WAVES = "waves or a microseism"


@dataclass(frozen=True)
class Load:
    frequency_hz: float
    half_width_hz: float
    kind: LoadKind

    @property
    def band_hz(self) -> tuple[float, float]:
        """Where it outweighs the structure."""
        return (
            self.frequency_hz - 3 * self.half_width_hz,
            self.frequency_hz + 3 * self.half_width_hz,
        )


def find_loads(peaks: Sequence[Peak], known: Sequence[Load]) -> dict[Peak, Load]:
    """Find which of the peaks are no modes, and what makes each. `known` are the loads that were found so far."""
    found: dict[Peak, Load] = {}
    for peak in sorted(peaks, key=lambda peak: -peak.frequency_hz):
        if _continues_rhythm(peak, [*known, *found.values()]):
            found[peak] = _tone(peak)
        elif load := _load_behind(peak):
            found[peak] = load
    return found


def _tone(peak: Peak) -> Load:
    return Load(peak.frequency_hz, _LINE_HZ, LoadKind.TONE)


def _continues_rhythm(peak: Peak, loads: Sequence[Load]) -> bool:
    """Tell whether the next harmonics above the peak are all tones. The lowest have too few cycles to show that."""
    tones_hz = np.array([load.frequency_hz for load in loads if load.kind is LoadKind.TONE])
    steps_hz = tones_hz - peak.frequency_hz
    # A pole whose lags are shorter than the rhythm fits a decay, even where it stands on a harmonic.
    for step_hz in steps_hz[steps_hz * peak.lags_s > 1]:
        number = max(1, round(peak.frequency_hz / step_hz))
        harmonics_hz = (
            (peak.frequency_hz + step_hz) / (number + 1) * (number + np.arange(_RHYTHM_TONES + 1))
        )
        gaps_hz = np.abs(harmonics_hz[:, None] - np.append(tones_hz, peak.frequency_hz))
        if gaps_hz.min(axis=1).max() < _LINE_HZ:
            return True
    return False


def _load_behind(peak: Peak) -> Load | None:
    """What else than a mode makes this peak, if anything."""
    half_width_hz = peak.half_width_hz
    if _is_tone(peak):
        return _tone(peak)
    breadth_hz = peak.breadth_hz
    # A minute's spectrum blurs a slow mode until it is as broad as a swell, but no further, and its pole stays sharp.
    blurred = peak.damping < _BROAD / 2 and breadth_hz * peak.spectra.longest_s < _BLUR_CYCLES
    skirt = min(peak.skirt(breadth_hz), 4 * peak.skirt(2 * breadth_hz))
    if breadth_hz > _BROAD * peak.frequency_hz and not blurred and skirt < _LEAST_SKIRT:
        return Load(peak.summit_hz, breadth_hz, LoadKind.WAVES)

    envelopes, step_s = peak.envelopes(4 * half_width_hz)
    lag = int(np.clip(1 / (2 * np.pi * half_width_hz * step_s), 1, envelopes.shape[1] // 3))
    later = envelopes[:, lag:]
    earlier = envelopes[:, :-lag]
    turns = later * earlier.conj()
    # Each minute's own frequency is taken out, as temperature moves a mode's from day to day.
    phase = np.abs(np.angle(turns * turns.sum(axis=1, keepdims=True).conj()))
    amplitude = np.abs(np.log((np.abs(later) + 1e-30) / (np.abs(earlier) + 1e-30)))
    weights = np.sqrt(np.abs(turns))
    if np.sum(weights * amplitude) < _WANDERING * np.sum(weights * phase):
        return Load(peak.summit_hz, half_width_hz, LoadKind.PACE)
    return None


def _is_tone(peak: Peak) -> bool:
    """Tell whether the peak has no damping, or is steadier than random forces leave a mode."""
    # A poorly fitted pole has no damping either, but the mode that it stands for soon loses its coherence.
    if peak.damping < LEAST_DAMPING and math.isfinite(peak.late_damping):
        return True
    # Regular hits keep a lightly damped mode as steady as any machine.
    if peak.damping >= _PURE_DAMPING or peak.comb >= _STRUCK:
        return False
    power = np.abs(peak.envelopes(25 * peak.damping * peak.frequency_hz)[0]) ** 2
    steady = _STEADY_POWER ** min(peak.frequency_hz * peak.spectra.seconds / _STEADY_CYCLES, 1)
    return (
        bool(np.quantile(power, 0.97) < steady * np.quantile(power, 0.75))
        or peak.late_damping < LEAST_DAMPING
    )
