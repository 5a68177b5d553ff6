"""Made-up changes: what a piece of healthy signal would have been, had the structure's modes been different.

Samples have shape (samples, channels). A change keeps their number, their mean, and the places of any that were lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from spanwatch_shared.arrays import Floats

# The standard deviations of made-up damage. Those of power are in its natural logarithm.
_DROP = 0.04
PEAK_POWER = 0.5
SHAPE_POWER = 0.5

_WIDENING = 1.5
"""A peak is taken to be this much wider than its damping says, so that none of it stays behind if that is too low."""
_OTHER_PEAK = 3.0
"""Power of more than so many times a mode's own belongs to something else."""
_FLOOR_REACH = 0.3
"""The floor under a mode is sought within this share of its frequency."""
_FITTED_HALF_WIDTHS = 4
_LEAST_BINS = 4


@dataclass(frozen=True, kw_only=True)
class ModeChange:
    drop: float = 0.0
    """Of its frequency, as a ratio: 0.02 is 2%."""
    damping_ratio: float = 1.0
    """Its new damping over its old."""
    gains: Floats | float = 1.0
    """What its shape is multiplied by, at each channel."""


class Change(Protocol):
    def lowered(self, drop: float) -> Floats:
        """Give the samples after a drop of frequency, as a ratio: 0.02 is 2%."""


class AllModes:
    """Slows the whole signal, as an even loss of stiffness does. The tones of machines are slowed with it."""

    def __init__(self, samples: Floats) -> None:
        self._samples = samples
        self._swing = _about_mean(samples)
        self._length = fft.next_fast_len(len(samples), real=True)
        self._spectrum = fft.rfft(self._swing, self._length, axis=0)

    def lowered(self, drop: float) -> Floats:
        length = round(self._length / (1 - drop))
        slowed = fft.irfft(self._spectrum, length, axis=0)[: len(self._samples)] * (
            length / self._length
        )
        return np.asarray(self._samples - self._swing + slowed)


class OneMode:
    """Parts one mode's response from the rest of the signal, by its shape and its peak, and retunes that alone.

    The response keeps its timing, so traffic, trains and blows still come when they did. The sensor's noise, the other
    modes and the loads stay where they were.
    """

    def __init__(
        self, samples: Floats, rate_hz: float, frequency_hz: float, damping: float
    ) -> None:
        count = len(samples)
        length = fft.next_fast_len(count)
        spectrum = fft.rfft(_about_mean(samples), length, axis=0)
        bin_hz = rate_hz / length
        offsets_hz = bin_hz * np.arange(len(spectrum)) - frequency_hz
        half_width_hz = max(_WIDENING * damping * frequency_hz, _LEAST_BINS * bin_hz)

        peak = spectrum[np.abs(offsets_hz) <= half_width_hz]
        self._shape = np.linalg.eigh(peak.T @ peak.conj()).eigenvectors[:, -1]
        coordinate = spectrum @ self._shape.conj()
        power = uniform_filter1d(np.abs(coordinate) ** 2, round(half_width_hz / bin_hz))
        share = _own_share(
            power, offsets_hz / half_width_hz, _FLOOR_REACH * frequency_hz / half_width_hz
        )

        self._samples = samples
        self._response = 2 * fft.ifft(share * coordinate, length)[:count]
        # A zero that misses this signal's own pole would leave a part of the old peak standing.
        near = (np.abs(offsets_hz) <= _FITTED_HALF_WIDTHS * half_width_hz) & (
            share >= share.max() / 2
        )
        pole_hz = _fitted_pole_hz(np.abs(coordinate[near]) ** 2, offsets_hz[near], half_width_hz)
        self._pole = 2 * np.pi * (pole_hz + 1j * frequency_hz) / rate_hz

    def lowered(self, drop: float) -> Floats:
        return self._samples + self.difference(ModeChange(drop=drop))

    def difference(self, change: ModeChange) -> Floats:
        """Give what a change adds to the samples."""
        pole = (1 - change.drop) * complex(change.damping_ratio * self._pole.real, self._pole.imag)
        # A zero cancels the mode's pole, and a new pole rings in its place, driven by the same forces.
        moved = lfilter([1, -np.exp(self._pole)], [1, -np.exp(pole)], self._response)
        return change.gains * self._at_channels(moved) - self._at_channels(self._response)

    def _at_channels(self, analytic: Floats) -> Floats:
        parts = np.column_stack([analytic.real, analytic.imag])
        return np.asarray(parts @ np.array([self._shape.real, -self._shape.imag]))


def draw_drops(shape: tuple[int, ...], rng: Generator) -> Floats:
    """Draw drops of frequency, of which half are none."""
    drops = np.abs(rng.normal(scale=_DROP, size=shape))
    return np.asarray(drops * (rng.random(shape) < 0.5))


def draw_damage(mode_count: int, channel_count: int, rng: Generator) -> list[ModeChange]:
    """Lower half of the modes, and give each another damping and shape."""
    # A peak's power falls as the square of its damping, and rises as the square of its shape.
    return [
        ModeChange(
            drop=drop,
            damping_ratio=rng.lognormal(sigma=PEAK_POWER / 2),
            gains=rng.lognormal(sigma=SHAPE_POWER / 2, size=channel_count),
        )
        for drop in draw_drops((mode_count,), rng)
    ]


def damaged(samples: Floats, modes: Sequence[OneMode], damage: Sequence[ModeChange]) -> Floats:
    """Give the samples after a change to each of their modes."""
    differences = (mode.difference(change) for mode, change in zip(modes, damage, strict=True))
    return sum(differences, samples)


def _fitted_pole_hz(power: Floats, offsets_hz: Floats, half_width_hz: float) -> complex:
    """Fit one peak to these bins by Whittle's likelihood. Give minus its half width, and its offset times i."""
    widths_hz = half_width_hz * np.geomspace(0.25, 1.5, 15)[:, None, None]
    centres_hz = half_width_hz * np.linspace(-0.5, 0.5, 15)[:, None]
    inverses = widths_hz**2 + (offsets_hz - centres_hz) ** 2
    misfits = np.log(inverses @ power + np.finfo(float).tiny) - np.log(inverses).mean(axis=-1)
    width, centre = np.unravel_index(misfits.argmin(), misfits.shape)
    return complex(-widths_hz.flat[width], centres_hz.flat[centre])


def _own_share(power: Floats, distances: Floats, reach: float) -> Floats:
    """Find the mode's share of the power in each bin. `distances` from its peak, and `reach`, are in half widths."""
    own = power[np.abs(distances) <= 1].max() / (1 + distances**2)
    floor = power[np.abs(distances) <= max(reach, 1)].min()
    others = np.maximum(power - _OTHER_PEAK * own, floor)
    return np.asarray(own / (own + others + np.finfo(float).tiny))


def _about_mean(samples: Floats) -> Floats:
    """Take each channel's mean away, and put zero where a sample was lost."""
    known = np.isfinite(samples)
    mean = samples.sum(axis=0, where=known) / np.maximum(known.sum(axis=0), 1)
    return np.where(known, samples - mean, 0.0)
