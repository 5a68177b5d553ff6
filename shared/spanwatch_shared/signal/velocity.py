"""Peak particle velocity: the largest velocity on any one channel in a minute, and the frequency that goes with it."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spanwatch_shared.arrays import Complexes, Floats, Mask
from spanwatch_shared.signal.crest import crest_frequency
from spanwatch_shared.signal.minutes import RawMinute
from spanwatch_shared.signal.quality import ABSURD

CORNER_HZ = 0.5
"""Of the second-order Butterworth high-pass that keeps drift out. It passes 97% at 1 Hz and 99.8% at 2 Hz."""
_SETTLING_S = 3.0
"""After which that filter has forgotten how it started."""
_TAPS = 8
"""On each side, to find a crest between samples."""
_OFFSETS = np.linspace(-1, 1, 17)
_FINE = _OFFSETS[:, None] - np.arange(-_TAPS, _TAPS + 1)
_INTERPOLATOR = (np.sinc(_FINE) * np.cos(np.pi / 2 * _FINE / (_TAPS + 1)) ** 2).astype(np.float32)


@dataclass(frozen=True)
class PeakVelocity:
    m_s: float
    frequency_hz: float


class Integrator:
    """Takes consecutive minutes, and carries the filter's state from one to the next."""

    def __init__(self) -> None:
        self._tail: Floats | None = None

    def peak(self, minute: RawMinute, mean: Floats) -> PeakVelocity | None:
        """`mean` is each channel's. None if there is too little unbroken signal, or no motion."""
        settling = max(round(_SETTLING_S * minute.rate_hz), 2 * _TAPS)
        tail = minute.samples[:, :0] if minute.first or self._tail is None else self._tail
        self._tail = minute.samples[:, -settling:].copy()
        lead = tail.shape[1]
        length = tail.shape[1] + minute.samples.shape[1]
        if length < 2 * settling:
            return None
        response = _response(length, float(f"{minute.rate_hz:.5g}"))
        # NumPy transforms four rows in one pass, which takes half as long as three; and in float32 only if it scales.
        rows = np.zeros((len(mean) + (len(mean) % 4 == 3), 2 * len(response) - 2), dtype=np.float32)
        signal = rows[: len(mean)]
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(tail, mean[:, None], out=signal[:, :lead], casting="same_kind")
            np.subtract(
                minute.samples, mean[:, None], out=signal[:, lead:length], casting="same_kind"
            )
        spoilt = (
            None
            if -ABSURD < signal.min() <= signal.max() < ABSURD
            else _fill_gaps(signal, settling)
        )
        spectra = np.fft.rfft(rows, norm="ortho")
        spectra *= response
        velocity = np.fft.irfft(spectra, norm="ortho")[: len(mean), :length]
        if not lead:
            velocity[:, :settling] -= _start_up(velocity[:, :settling], minute.rate_hz)
        if spoilt is not None:
            velocity[spoilt[:, :length]] = 0
        # The last few samples wait for the next minute, which has their neighbours.
        first = max(lead - _TAPS, _TAPS)
        speeds = np.abs(velocity[:, first:-_TAPS])
        if not lead:
            doubt = _start_up_error(velocity[:, settling:], settling, minute.rate_hz)
            speeds[:, : settling - first] -= doubt[:, first:]
        channel, place = divmod(int(speeds.argmax()), speeds.shape[1])
        trace = velocity[channel]
        place = place + first
        between = np.abs(_INTERPOLATOR @ trace[place - _TAPS : place + _TAPS + 1])
        top = int(between.argmax())
        if not between[top]:
            return None
        frequency_hz = crest_frequency(trace, place + float(_OFFSETS[top]), minute.rate_hz)
        return PeakVelocity(float(between[top]), frequency_hz)


def quick_length(length: int) -> int:
    """The next that is even, and quick to transform."""
    return min(odd << max(1, math.ceil(math.log2(length / odd))) for odd in (1, 3, 5, 15, 25))


@lru_cache(maxsize=2)
def _response(length: int, rate_hz: float) -> Complexes:
    """From acceleration to filtered velocity, for a transform that is quick and at least so long."""
    s = 2j * np.pi * np.fft.rfftfreq(quick_length(length), 1 / rate_hz)
    corner = 2 * np.pi * CORNER_HZ
    return np.asarray(s / (s**2 + math.sqrt(2) * corner * s + corner**2), dtype=np.complex64)


def _start_up(velocity: Floats, rate_hz: float) -> Floats:
    """The filter's own free swing, which is there because the velocity before the first sample is unknown."""
    turns = math.sqrt(2) * np.pi * CORNER_HZ * np.arange(velocity.shape[1]) / rate_hz
    swings = np.exp(-turns) * [np.cos(turns), np.sin(turns)]
    weighted = swings * np.hanning(len(turns)) ** 2
    return np.asarray(velocity @ weighted.T @ np.linalg.solve(swings @ weighted.T, swings))


def _start_up_error(settled: Floats, settling: int, rate_hz: float) -> Floats:
    """Bound the error of `_start_up`, by twice what it finds in the next stretches, which have no free swing.

    Motion under 2 Hz resembles that swing, and taking it for one would make a peak of several times the true one.
    """
    stretches = sliding_window_view(settled[:, : 2 * settling], settling, axis=1)
    found = [_start_up(channel[:: settling // 16], rate_hz) for channel in stretches]
    return np.asarray(2 * np.abs(found).max(axis=1))


def _fill_gaps(signal: Floats, settling: int) -> Mask:
    """In place. A lone missing sample is interpolated; a longer gap spoils the velocity until the filter settles."""
    signal[~(np.abs(signal) < ABSURD)] = np.nan
    np.copyto(
        signal[:, 1:-1], (signal[:, :-2] + signal[:, 2:]) / 2, where=np.isnan(signal[:, 1:-1])
    )
    missing = np.isnan(signal)
    signal[missing] = 0
    places = np.arange(signal.shape[1])
    return np.asarray(
        places - np.maximum.accumulate(np.where(missing, places, -settling), axis=1) < settling
    )
