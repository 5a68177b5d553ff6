"""Each mode's amplitude in a minute. Over the same minutes, two sensors' amplitudes are in the ratio of its shape.

Nodes start their frames and minutes at different moments. So that a lorry counts alike wherever it falls, one minute
fades out as the next fades in, with weights whose squares add up to 1. Hann's frames would differ by 1 to 2% an hour.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.minutes import RawMinute
from spanwatch_shared.signal.velocity import quick_length

_FADE_S = 10.0
_REACH = 0.06
_LEAST_REACH_HZ = 0.05
"""A mode's band tapers to nothing at this share of its frequency on each side."""


@dataclass(frozen=True)
class MinuteSpectrum:
    powers: Floats
    """The mean square at each step from 0 Hz, of all channels together, in (m/s²)²."""
    step_hz: float

    def amplitudes(self, frequencies_hz: Floats) -> Floats:
        """The RMS near each frequency, in m/s²."""
        reach_hz = np.maximum(_REACH * frequencies_hz, _LEAST_REACH_HZ)
        away = (self.step_hz * np.arange(len(self.powers)) - frequencies_hz[:, None]) / reach_hz[
            :, None
        ]
        return np.asarray(np.sqrt(np.maximum(1 - away * away, 0) ** 2 @ self.powers))


class CrossFader:
    """Takes consecutive minutes, and carries the end of each into the next."""

    def __init__(self, highest_hz: float) -> None:
        self._highest_hz = highest_hz * (1 + _REACH) + _LEAST_REACH_HZ
        self._tail: Floats | None = None

    def spectrum(self, minute: RawMinute, mean: Floats) -> MinuteSpectrum | None:
        """`mean` is each channel's. None if the signal is too short, and NaN if a sample is missing."""
        fade = _fade(max(round(_FADE_S * minute.rate_hz), 1))
        count = minute.samples.shape[1]
        tail = minute.samples[:, :0] if minute.first or self._tail is None else self._tail
        self._tail = minute.samples[:, -len(fade) :].copy()
        if count < 2 * len(fade):
            return None
        lead = tail.shape[1]
        length = tail.shape[1] + count
        signal = np.zeros((len(mean), quick_length(length)), dtype=np.float32)
        step_hz = minute.rate_hz / signal.shape[1]
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(tail, mean[:, None], out=signal[:, :lead], casting="same_kind")
            np.subtract(
                minute.samples, mean[:, None], out=signal[:, lead:length], casting="same_kind"
            )
            signal[:, : len(fade)] *= fade
            signal[:, length - len(fade) : length] *= fade[::-1]
            spectra = np.fft.rfft(signal, norm="ortho")[:, : int(self._highest_hz / step_hz) + 1]
            powers = (spectra.real**2 + spectra.imag**2).sum(axis=0) * (2 / (length - len(fade)))
        return MinuteSpectrum(np.where(np.isfinite(powers), powers, np.nan), step_hz)


@lru_cache(maxsize=2)
def _fade(count: int) -> Floats:
    return np.sin(np.pi / 2 * (np.arange(count, dtype=np.float32) + 0.5) / count)
