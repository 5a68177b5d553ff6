"""The bands in which poles are fitted, and the size of the model that each one gets."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.fft import prev_fast_len

from spanwatch_host.modal.covariances import LOWEST_HZ, PADDED_S, CrossSpectra
from spanwatch_host.modal.peaks import smoothed
from spanwatch_shared.arrays import Floats

HIGHEST_SHARE = 0.45
"""Of the sample rate. Above it, a logger's own filter shapes the spectrum."""
_HEADROOM = 1.6
"""An octave is decimated until the Nyquist frequency is this many times its top."""
BLOCK_ROWS = 24
FIRST_LAG = 3
ORDERS = range(4, 37, 2)
_BESIDE = 1.25
"""Peaks up to this factor outside an octave can merge with its own."""
_PARTING_BEATS = 4.0
"""Lags that span so many beats of two peaks are long enough to part them."""
_SUMMIT_HEIGHT = 4.0
"""A summit stands so many times over the valley on each side."""
_SUMMIT_SMOOTHING = 0.004
"""Of the octave's top frequency. Peaks that this blurs into one are too close to be told apart by frequency."""


@dataclass(frozen=True)
class Octave:
    high_hz: float
    bin_count: int
    """Those of the spectra that are left once it is decimated."""
    longest_s: float
    model_scale: int = 1
    """Multiplies the lags and the model orders. An octave that is crowded with modes needs more of both."""

    @property
    def band_hz(self) -> tuple[float, float]:
        """Where its poles count. It overlaps its neighbours a little, so that no mode falls between two."""
        return max(self.high_hz / 2.1, LOWEST_HZ), self.high_hz * 1.05

    @property
    def rate_hz(self) -> float:
        return 2 * (self.bin_count - 1) / PADDED_S

    @property
    def weights(self) -> Floats:
        """A band-pass of so few taps adds no pole, and leaves the model's order to the modes of this octave."""
        return np.asarray(np.sin(np.linspace(0, np.pi, self.bin_count)) ** 2)

    @property
    def lag_count(self) -> int:
        wanted = 2 * BLOCK_ROWS * self.model_scale
        return max(min(wanted, round(self.longest_s / 2 * self.rate_hz)), 8) + FIRST_LAG

    @property
    def lags_s(self) -> float:
        return self.lag_count / self.rate_hz

    def can_part(self, frequencies_hz: Floats) -> bool:
        """Tell whether its lags are long enough for peaks at these frequencies, lowest first."""
        return bool(np.all(np.diff(frequencies_hz) * self.lags_s > _PARTING_BEATS))

    @property
    def orders(self) -> range:
        return range(
            ORDERS.start * self.model_scale,
            ORDERS.stop * self.model_scale,
            ORDERS.step * self.model_scale,
        )


def octaves(spectra: CrossSpectra) -> list[Octave]:
    """List the octaves that the spectra cover, highest first."""
    top_hz = HIGHEST_SHARE * spectra.rate_hz
    tops_hz = (
        top_hz / 2**number for number in range(math.ceil(math.log2(top_hz / (1.2 * LOWEST_HZ))))
    )
    return [
        Octave(
            high_hz,
            1
            + prev_fast_len(
                int(min(spectra.rate_hz / 2, _HEADROOM * high_hz) * PADDED_S), real=True
            ),
            spectra.longest_s,
        )
        for high_hz in tops_hz
    ]


def find_summits(spectra: CrossSpectra, octave: Octave) -> Floats:
    """Find the frequencies of the peaks that anyone would see in the octave and beside it, whatever makes them."""
    power = np.sum(spectra.power[:, : octave.bin_count] / spectra.scales[:, None] ** 2, axis=0)
    sigma_bins = max(_SUMMIT_SMOOTHING * octave.high_hz * PADDED_S, 1)
    power = smoothed(power, sigma_bins)
    places = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    low_hz, high_hz = octave.band_hz
    places = places[
        (places > low_hz / _BESIDE * PADDED_S) & (places < high_hz * _BESIDE * PADDED_S)
    ]
    return np.array([place / PADDED_S for place in places.tolist() if _is_summit(power, place)])


def _is_summit(power: Floats, place: int) -> bool:
    # scipy.signal.find_peaks does this too, but takes longer to import than all the modes take to find.
    top = power[place]
    for side in (power[place::-1], power[place:]):
        until_higher = side[np.maximum.accumulate(side) <= top]
        if until_higher.min() * _SUMMIT_HEIGHT > top:
            return False
    return True
