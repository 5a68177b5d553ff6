"""What the autoencoder is shown: spectra, or the papers' raw windows."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations, pairwise
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from spanwatch_shared.arrays import Complexes, Floats, Ints, Mask

_MARGIN = 1.2
"""Spectra reach this factor past each end of the band, so that a frequency ratio can be undone."""
_ALL_PAIRS_UP_TO = 4
_RATE_TOLERANCE = 0.02
_CATMULL_ROM = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2


@dataclass(frozen=True)
class SpectrumFeatures:
    """Log spectra and coherences at fixed frequencies, whatever the sample rate.

    A row has shape (curves, points): a log spectrum for each channel, then the real coherence of each pair.
    It is sampled at twice the frame's resolution so that it can be interpolated; the network sees every other point.
    """

    frames_per_row: ClassVar[int] = 3

    frame_s: float
    low_hz: float
    high_hz: float
    channel_count: int
    kind: Literal["spectrum"] = "spectrum"

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        channels = range(self.channel_count)
        return list(
            combinations(channels, 2)
            if self.channel_count <= _ALL_PAIRS_UP_TO
            else pairwise(channels)
        )

    @cached_property
    def firsts(self) -> Ints:
        """The first channel of each pair; `seconds` has the other."""
        return np.array([first for first, _ in self.pairs], dtype=int)

    @cached_property
    def seconds(self) -> Ints:
        return np.array([second for _, second in self.pairs], dtype=int)

    @cached_property
    def grid_hz(self) -> Floats:
        """The frequency of each point of a row."""
        first = max(1, math.floor(2 * self.frame_s * self.low_hz / _MARGIN))
        return np.arange(first, math.ceil(2 * self.frame_s * self.high_hz * _MARGIN) + 1) / (
            2 * self.frame_s
        )

    @cached_property
    def band(self) -> slice:
        """The points of a row that lie in the band."""
        return slice(*map(int, np.searchsorted(self.grid_hz, [self.low_hz, self.high_hz])))

    @cached_property
    def bins_hz(self) -> Floats:
        """The frequencies that the network sees."""
        return self.grid_hz[self.band][::2]

    @property
    def input_count(self) -> int:
        return (self.channel_count + len(self.pairs)) * len(self.bins_hz)

    def frame_length(self, rate_hz: float) -> int:
        return round(self.frame_s * rate_hz)

    def hop(self, rate_hz: float) -> int:
        return self.frame_length(rate_hz) // 2

    def unsuited_rate(self, rate_hz: float) -> str | None:
        """What rate is needed, if this one will not do."""
        return None if rate_hz >= 2 * self.high_hz else f"at least {2 * self.high_hz:.4g} Hz"

    def transform(self, frames: Floats, rate_hz: float) -> Complexes:
        """Transform frames of shape (frames, channels, samples), from 0 Hz and at twice their resolution."""
        length = frames.shape[-1]
        padded = np.zeros((*frames.shape[:-1], 2 * length), dtype=frames.dtype)
        np.multiply(
            frames - frames.mean(axis=-1, keepdims=True),
            _taper(length, rate_hz),
            out=padded[..., :length],
        )
        # NumPy works in float32 only if it scales, and on several frames at once only if it need not pad them.
        return np.fft.rfft(padded, norm="ortho")

    def curves(self, transforms: Complexes, rate_hz: float) -> tuple[Floats, Floats]:
        """Give each frame's spectra and co-spectra over its level, and that log level in (m/s²)²/Hz.

        The frames may be longer than `frame_s`. Their bins are then averaged to its resolution.
        """
        length = transforms.shape[-1] - 1
        if length > self.frame_length(rate_hz):
            return self._averaged_curves(transforms, rate_hz)
        first = round(self.grid_hz[0] * 2 * self.frame_s)
        spectra = transforms.take(range(first, first + len(self.grid_hz)), axis=-1, mode="clip")
        power = spectra.real**2 + spectra.imag**2 + 1e-36
        levels = np.log(power[..., self.band]).mean(axis=-1)
        scale = np.exp(-levels / 2)[..., None]
        spectra *= scale
        products = (spectra[:, self.firsts] * spectra[:, self.seconds].conj()).real
        curves = np.concatenate([power * scale**2, products], axis=1).astype(np.float32, copy=False)
        # A frame is a whole number of samples, so its bins can miss the grid by a little.
        miss = length / (self.frame_s * rate_hz)
        if abs(miss - 1) > 1e-4:
            curves = self.sample(curves, self.grid_hz * miss)
            curves[:, : self.channel_count] = np.maximum(curves[:, : self.channel_count], 1e-3)
        return curves, levels

    def _averaged_curves(self, transforms: Complexes, rate_hz: float) -> tuple[Floats, Floats]:
        length = transforms.shape[-1] - 1
        bins, weights = _averager(self, length, float(f"{rate_hz:.5g}"))
        spectra = transforms[..., bins]
        products = (spectra[:, self.firsts] * spectra[:, self.seconds].conj()).real
        fine = np.concatenate([spectra.real**2 + spectra.imag**2, products], axis=1)
        curves = (fine.reshape(-1, len(weights)) @ weights).reshape(
            *fine.shape[:2], len(self.grid_hz)
        )
        curves[:, : self.channel_count] += 1e-36
        levels = np.log(curves[:, : self.channel_count, self.band]).mean(axis=-1)
        curves *= np.exp(-self._curve_levels(levels))[..., None]
        return curves, levels

    def _curve_levels(self, levels: Floats) -> Floats:
        """Give each channel's log level, and then each pair's."""
        return np.concatenate(
            [levels, (levels[:, self.firsts] + levels[:, self.seconds]) / 2], axis=1
        )

    def rows(self, curves: Floats, levels: Floats, good: Mask) -> tuple[Floats, Floats]:
        """The rows of consecutive good frames, and the log level of each."""
        whole = good[:-2] & good[1:-1] & good[2:]
        rows = ((curves[:-2] + curves[1:-1] + curves[2:]) / self.frames_per_row)[whole]
        count = self.channel_count
        amplitude = np.sqrt(rows[:, :count])
        rows[:, count:] /= amplitude[:, self.firsts] * amplitude[:, self.seconds]
        rows[:, :count] = np.log(rows[:, :count])
        inverse = np.exp(-levels.astype(np.float64))
        row_levels = -np.log((inverse[:-2] + inverse[1:-1] + inverse[2:]) / self.frames_per_row)
        return rows, row_levels[whole].astype(np.float32)

    def densities(self, curves: Floats, levels: Floats) -> Floats:
        """The mean of these frames' curves with their levels put back, shape (curves, points)."""
        scales = np.exp(self._curve_levels(levels))
        return np.asarray(np.einsum("fcp,fc->cp", curves, scales / max(len(curves), 1)))

    def sample(self, curves: Floats, at_hz: Floats) -> Floats:
        """Curves of shape (..., points) at other frequencies, by cubic interpolation; constant past their ends."""
        last = len(self.grid_hz) - 1
        position = np.minimum(np.maximum((at_hz - self.grid_hz[0]) * 2 * self.frame_s, 0), last)
        below = position.astype(int)
        taps = (np.vander(position - below, 4, increasing=True) @ _CATMULL_ROM).astype(np.float32)
        padded = np.zeros((last + 4, len(at_hz)), dtype=np.float32)
        padded[below[:, None] + np.arange(4), np.arange(len(at_hz))[:, None]] = taps
        padded[1] += padded[0]
        padded[-3] += padded[-2] + padded[-1]
        return (curves.reshape(-1, last + 1) @ padded[1:-2]).reshape(*curves.shape[:-1], len(at_hz))

    def inputs(self, rows: Floats, frequency_ratio: float = 1.0) -> Floats:
        """The network's inputs before normalising, shape (rows, curves, bins), with `frequency_ratio` undone."""
        return self.sample(rows, self.bins_hz * frequency_ratio)


@dataclass(frozen=True)
class WaveformFeatures:
    """Windows of samples. A row has shape (channels, samples)."""

    frames_per_row: ClassVar[int] = 1

    window: int
    rate_hz: float
    channel_count: int
    kind: Literal["waveform"] = "waveform"
    joins_channels: bool = False
    """Whether one input of the network is (samples, channels), flattened. Otherwise each channel's window is one."""
    keeps_mean: bool = False
    """Whether a window keeps its mean, and so gravity. Otherwise its samples are taken about that mean."""

    @property
    def frame_s(self) -> float:
        return self.window / self.rate_hz

    @property
    def input_count(self) -> int:
        return self.window * self.channel_count if self.joins_channels else self.window

    def frame_length(self, rate_hz: float) -> int:
        return self.window

    def hop(self, rate_hz: float) -> int:
        return self.window

    def unsuited_rate(self, rate_hz: float) -> str | None:
        return (
            None if abs(rate_hz / self.rate_hz - 1) <= _RATE_TOLERANCE else f"{self.rate_hz:.4g} Hz"
        )

    def inputs(self, rows: Floats, frequency_ratio: float = 1.0) -> Floats:
        return rows

    def to_network(self, windows: Floats) -> Floats:
        """Arrange single channels' windows, in the order of their rows, as the network's inputs."""
        if not self.joins_channels:
            return windows
        rows = windows.reshape(-1, self.channel_count, self.window)
        return rows.transpose(0, 2, 1).reshape(-1, self.input_count)

    def from_network(self, inputs: Floats) -> Floats:
        """Undo `to_network`."""
        if not self.joins_channels:
            return inputs
        rows = inputs.reshape(-1, self.window, self.channel_count)
        return rows.transpose(0, 2, 1).reshape(-1, self.window)


Features: TypeAlias = SpectrumFeatures | WaveformFeatures


@lru_cache(maxsize=4)
def _averager(band: SpectrumFeatures, length: int, rate_hz: float) -> tuple[slice, Floats]:
    """Choose the bins of frames of `length` samples that a band needs, and weigh them, shape (bins, points).

    Hann's window spreads a tone with a variance of a third of a bin squared. The weights add what is missing to that.
    """
    long_s = length / rate_hz
    spread_hz = math.sqrt(max(band.frame_s**-2 - long_s**-2, long_s**-2 / 4) / 3)
    first = max(1, math.floor((band.grid_hz[0] - 3 * spread_hz) * 2 * long_s))
    stop = min(length, math.ceil((band.grid_hz[-1] + 3 * spread_hz) * 2 * long_s))
    # The transform has two points to a bin, and a wide average needs only one of them.
    step = 2 if spread_hz * long_s > 1 else 1
    bins_hz = np.arange(first, stop, step) / (2 * long_s)
    away = (bins_hz[:, None] - np.minimum(band.grid_hz, bins_hz[-1])) / spread_hz
    weights = np.where(np.abs(away) < 4, np.exp(-(away**2) / 2), 0)
    return slice(first, stop, step), (weights / weights.sum(axis=0)).astype(np.float32)


@lru_cache(maxsize=4)
def _taper(length: int, rate_hz: float) -> Floats:
    """Hann's window, scaled so that an orthonormal transform's square, at twice the length, is a one-sided density."""
    window = np.hanning(length + 1)[:-1]
    return np.asarray(
        window * np.sqrt(4 * length / (rate_hz * np.sum(window**2))), dtype=np.float32
    )
