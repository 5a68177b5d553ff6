"""The frequency of the swing that makes a crest, whatever else goes on beside it.

Bands of equal relative width each hear about one cycle of their own frequency on either side of the crest, so a short
pulse and a steady hum are compared by their heights there, and not by how long they last. The frequency is the
instantaneous one of the highest band near those that make most of the crest: a sharp pulse spreads over many bands, so
a weaker hum may be the highest of all. Zero crossings would do for a pulse alone, but a hum moves and multiplies them.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from spanwatch_shared.arrays import Complexes, Floats

_AROUND_S = 1.5
"""At least so much is read on each side of the crest, which is enough for 1 Hz."""
_LEAST_REACH = 16
_HEARD_CYCLES = 0.5
"""The standard deviation of a band's Gaussian window in time."""
_BANDS_PER_OCTAVE = 12
_CENTRINGS = 2
_NEAR_OCTAVES = 1.0


@dataclass(frozen=True)
class _Bands:
    """Frequencies are in cycles per sample."""

    window: Floats
    lines: Floats
    """The frequency of each line of the window's spectrum."""
    starts: NDArray[np.intp]
    """The first line of each group. Summing lines in narrow groups keeps `gains` small at any rate."""
    centres: Floats
    octaves: Floats
    """The width of each group."""
    gains: Floats
    """Shape (bands, groups). There is a band at the centre of each group."""


def crest_frequency(trace: Floats, crest: float, rate_hz: float) -> float:
    """Measure the frequency, in Hz, at `crest`: a place in `trace`, which may lie between two samples."""
    reach = max(_LEAST_REACH, 2 ** math.ceil(math.log2(_AROUND_S * rate_hz)))
    bands = _bands(reach)
    first = round(crest) - reach
    known = trace[max(first, 0) : first + 2 * reach]
    part = np.zeros(2 * reach)
    part[max(-first, 0) :][: len(known)] = known
    part *= bands.window
    turns = np.exp((2j * np.pi * (crest - first)) * bands.lines)
    frequency = _highest_swing(np.fft.rfft(part) * turns, bands)

    before = crest
    after = len(trace) - crest
    if min(before, after) * frequency < 3 * _HEARD_CYCLES:
        # The signal ends within the swing. Mirror its longer side about the crest, which leaves a real spectrum.
        inward = (np.arange(2 * reach) + first - crest) * math.copysign(1, after - before)
        part *= np.clip(inward + 0.5, 0, 1)
        frequency = _highest_swing((np.fft.rfft(part) * turns).real + 0j, bands)
    return frequency * rate_hz


def _highest_swing(spectrum: Complexes, bands: _Bands) -> float:
    """Find the highest band at the spectrum's time zero, and centre it on its own instantaneous frequency."""
    groups = np.empty((len(bands.starts), 2), dtype=np.complex128)
    groups[:, 0] = np.add.reduceat(spectrum, bands.starts)
    groups[:, 1] = np.add.reduceat(spectrum * bands.lines, bands.starts)
    heights, moments = (bands.gains @ groups.view(np.float64)).view(np.complex128).T
    frequencies = (moments / (heights + 1e-300)).real
    is_near = np.abs(np.log2(bands.centres / _middle_of_crest(heights, bands))) <= _NEAR_OCTAVES
    frequency = frequencies[(np.abs(heights) * is_near).argmax()]
    for _ in range(_CENTRINGS):
        frequency = np.interp(frequency, bands.centres, frequencies)
    return min(max(float(frequency), float(bands.lines[1])), 0.5)


def _middle_of_crest(heights: Complexes, bands: _Bands) -> float:
    """Find the frequency that has half of the crest's height below it. The bands' real parts add up to that height."""
    below = np.cumsum(heights.real * bands.octaves)
    return float(bands.centres[(below * below[-1] >= below[-1] ** 2 / 2).argmax()])


@lru_cache(maxsize=2)
def _bands(reach: int) -> _Bands:
    lines = np.fft.rfftfreq(2 * reach)
    steps = np.arange(_BANDS_PER_OCTAVE * math.log2(reach))
    starts = np.array(sorted({round(2 ** (step / _BANDS_PER_OCTAVE)) for step in steps.tolist()}))
    centres = np.add.reduceat(lines, starts) / np.diff(starts, append=len(lines))
    distances = 2 * np.pi * _HEARD_CYCLES * (centres / centres[:, None] - 1)
    window = np.hanning(2 * reach + 1)[:-1]
    octaves = np.gradient(np.log2(centres))
    return _Bands(window, lines, starts, centres, octaves, np.exp(-(distances**2) / 2))
