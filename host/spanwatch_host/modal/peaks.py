"""A stable pole beside the signal that it came from: how it looks in the spectrum, and how it behaves in time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import dct, idct, ifft, next_fast_len

from spanwatch_host.modal.covariances import LOWEST_HZ, PADDED_S, TAPER_S, CrossSpectra
from spanwatch_shared.arrays import Complexes, Floats

_WIDEST = 0.15
"""Of its frequency, on each side: nothing further off is taken for part of a peak."""
_LATE_REACH_HZ = 0.15
_NOISE_MEMORY_STEPS = 4
"""Of an envelope. Its band-pass filter makes noise coherent for about so long."""
_LEAST_COHERENCE = 0.6
"""Less may be chance, or what is left of a mode."""


@dataclass(frozen=True, eq=False)
class Peak:
    frequency_hz: float
    damping: float
    shape: Floats
    """In units of each channel's `scales`, and of unit length."""
    share: float
    """How much of the response at its frequency the pole accounts for."""
    spectra: CrossSpectra
    loads_hz: Sequence[tuple[float, float]]
    """The bands of the loads that are known so far."""
    lags_s: float
    """The longest lag of the covariances that the pole was fitted to."""

    @cached_property
    def spectrum(self) -> Floats:
        """Of the signal in this shape, from 0 Hz to twice the frequency, smoothed."""
        weights = self.shape / self.spectra.scales
        cross = self.spectra.cross[: next_fast_len(2 * self._bin, real=True)]
        power = (
            cross.reshape(len(cross), -1)
            @ np.outer(weights, weights[self.spectra.references]).ravel()
        )
        return smoothed(power.real, self._pole_bins / 2)[: 2 * self._bin]

    @cached_property
    def half_width_hz(self) -> float:
        """As the spectrum shows it, which is wider than damping makes it if the frequency drifts or wanders."""
        low = np.flatnonzero(self.spectrum < self.spectrum[self._top] / 2) - self._top
        return float(np.abs(low).min(initial=max(1, round(_WIDEST * self._bin)))) / PADDED_S

    @cached_property
    def breadth_hz(self) -> float:
        """Half the width of the highest hump near it. A pole can sit on the edge of one, or on a ripple."""
        reach = max(1, round(2 * _WIDEST * self._bin))
        near = self.spectrum[max(self._top - reach, 0) : self._top + reach + 1]
        return int(np.sum(near > near.max() / 2)) / 2 / PADDED_S

    @property
    def summit_hz(self) -> float:
        """The top of the spectrum's slope that it stands on. Poles fit a load's peak only roughly."""
        place = self._top
        while place > 0 and (step := int(self.spectrum[place - 1 : place + 2].argmax()) - 1):
            place += step
        return place / PADDED_S

    @property
    def height(self) -> float:
        """Its top over the median of the spectrum around it, where no load fills that."""
        reach = round(12 * self._pole_bins)
        bins = np.arange(max(self._bin - reach, 1), min(self._bin + reach, len(self.spectrum)))
        for low_hz, high_hz in self.loads_hz:
            bins = bins[
                (bins < low_hz * PADDED_S) | (bins > high_hz * PADDED_S) | (bins == self._bin)
            ]
        return float(self.spectrum[self._top] / max(np.median(self.spectrum[bins]), 1e-300))

    @property
    def response(self) -> float:
        """Its share of the whole signal's variance, on the channel where that is largest."""
        reach = round(2 * self._pole_bins)
        return response_in(self.spectra, slice(max(self._bin - reach, 0), self._bin + reach + 1))

    @property
    def comb(self) -> float:
        """How far the log spectrum around it ripples evenly, as it does under hits that come every 1.5 to 30 s.

        Hits that repeat within the pole's lags do not count: the pole then fits a line of the comb, and not a decay.
        """
        # Far enough under a pure tone, the taper's own side lobes ripple.
        logs = np.log(np.maximum(self.spectrum[self._bin // 2 :], 1e-7 * self.spectrum[self._top]))
        seconds = np.fft.rfftfreq(4 * len(logs), 1 / PADDED_S)
        ripples = (
            np.abs(np.fft.rfft((logs - logs.mean()) * np.hanning(len(logs)), 4 * len(logs)))
            * 4
            / len(logs)
        )
        # A slower ripple than eight to the band is the outline of the peaks themselves.
        ripples[(seconds <= max(1.5, 8 * PADDED_S / len(logs))) | (seconds >= 30)] = 0
        return float(ripples.max()) if seconds[ripples.argmax()] > self.lags_s else 0.0

    @property
    def late_damping(self) -> float:
        """The damping that its loss of coherence over tens of seconds allows. Infinite if that cannot be measured.

        Noise lends a faint tone's pole a little damping, but is forgotten long before the tone is.
        """
        envelopes, step_s = self.envelopes(_LATE_REACH_HZ)
        early = _NOISE_MEMORY_STEPS
        late: int = 2 * envelopes.shape[1] // 3
        if late < 2 * early:
            return math.inf
        kept = _coherence(envelopes, late)
        if kept < _LEAST_COHERENCE:
            return math.inf
        return math.log(_coherence(envelopes, early) / kept) / (
            2 * math.pi * self.frequency_hz * (late - early) * step_s
        )

    def skirt(self, half_width_hz: float) -> float:
        """The power at three half-widths from the top, over that at the top: the geometric mean of the two sides."""
        places = self._top + np.array([-3, 0, 3]) * max(half_width_hz * PADDED_S, 1)
        below, top, above = np.maximum(
            np.interp(places, np.arange(len(self.spectrum)), self.spectrum), 1e-300
        )
        return float(np.sqrt(below / top * above / top))

    def envelopes(self, reach_hz: float) -> tuple[Complexes, float]:
        """The amplitude and phase of what lies within reach, shape (minutes, times), and the seconds between times."""
        room = min(self._bin - 1, len(self.spectra.frequencies_hz) - 1 - self._bin)
        reach = min(max(6, round(min(reach_hz, _WIDEST * self.frequency_hz) * PADDED_S)), room)
        window = np.sqrt(np.hanning(2 * reach + 3)[1:-1])
        envelopes = ifft(self.transforms(reach) * window, 4 * reach)
        step_s = PADDED_S / (4 * reach)
        seconds = self.spectra.longest_s
        margin_s = min(TAPER_S, seconds / 10)
        return envelopes[
            :, int(margin_s / step_s) : max(int((seconds - margin_s) / step_s), 3)
        ], step_s

    def transforms(self, reach: int) -> Complexes:
        """Each kept minute's Fourier transform in this shape, for so many bins on each side."""
        weights = self.shape / self.spectra.scales
        band = slice(self._bin - reach, self._bin + reach + 1)
        return np.array([weights @ minute[:, band] for minute in self.spectra.kept])

    @property
    def _bin(self) -> int:
        return round(self.frequency_hz * PADDED_S)

    @property
    def _pole_bins(self) -> float:
        return max(self.damping * self._bin, 1.0)

    @cached_property
    def _top(self) -> int:
        first = self._bin - round(self._pole_bins)
        return first + int(self.spectrum[first : self._bin + round(self._pole_bins) + 1].argmax())


def response_in(spectra: CrossSpectra, bins: slice) -> float:
    """Give some bins' share of the whole signal's variance, on the channel where that is largest."""
    whole = spectra.power[:, round(LOWEST_HZ * PADDED_S) :].sum(axis=1)
    return float(np.max(spectra.power[:, bins].sum(axis=1) / (whole + 1e-300)))


def _coherence(envelopes: Complexes, lag: int) -> float:
    later = envelopes[:, lag:].astype(complex)
    earlier = envelopes[:, :-lag].astype(complex)
    return float(
        abs(np.vdot(earlier, later)) / (np.linalg.norm(earlier) * np.linalg.norm(later) + 1e-300)
    )


def smoothed(power: Floats, sigma_bins: float) -> Floats:
    """By a Gaussian along the last axis, in a time that does not grow with its width."""
    turns = np.linspace(0, np.pi, power.shape[-1], endpoint=False)
    # This discrete Gaussian, unlike the sampled one's band-limited transform, is nowhere negative.
    return np.asarray(idct(dct(power) * np.exp(sigma_bins**2 * (np.cos(turns) - 1))))
