"""Cross-spectra summed over any amount of signal in bounded memory, and the covariances that follow from them."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.fft import irfft, rfft

from spanwatch_shared.arrays import Complexes, Floats
from spanwatch_shared.signal.minutes import MINUTE_S, RawMinute
from spanwatch_shared.signal.quality import ABSURD

PADDED_S = 96.0
"""A minute is padded to this length, so that covariances do not wrap round and all sample rates share their bins."""
LOWEST_HZ = 0.1
"""A minute holds too few cycles of anything slower."""
TAPER_S = 6.0
_MOST_REFERENCES = 8
_MOST_KEPT = 128
_MOST_KEPT_VALUES = 20_000_000
_MOST_CROSS_VALUES = 10_000_000
"""Many channels at a high rate are cut off at the frequency that this allows: 200 Hz for 64 channels."""
_BATCH_VALUES = 500_000
_FLATNESS_BANDS = 32
_FEW_CHANNELS = 5
"""So many are all references, and are multiplied faster one by one than as matrices."""


class CrossSpectra:
    """Each minute is scaled to unit variance first, so that no lorry, spike or earthquake outweighs the rest.

    One whose spectrum is flat holds only the sensor's noise, as between trains, and counts for little.
    """

    def __init__(self, channel_count: int, rate_hz: float) -> None:
        self.references = np.unique(
            np.linspace(0, channel_count - 1, _MOST_REFERENCES).round().astype(int)
        )
        """The channels that all others are correlated with."""
        self.rate_hz = min(
            rate_hz, 2 * _MOST_CROSS_VALUES / (PADDED_S * channel_count * len(self.references))
        )
        self.frequencies_hz = np.arange(int(PADDED_S * self.rate_hz / 2) + 1) / PADDED_S
        self.longest_s = 0.0
        """Of the minutes added. It is less than a minute if every recording is."""
        self.kept: list[Complexes] = []
        """The Fourier transforms of an even choice of the minutes, each of shape (channels, bins)."""
        self._factors: list[np.float32] = []
        """What each of them was multiplied by in the sums."""
        bins = len(self.frequencies_hz)
        self._cross = np.zeros((bins, channel_count, len(self.references)), dtype=np.complex128)
        self._power = np.zeros((channel_count, bins))
        self._overlap = np.zeros(bins)
        self._waiting: list[Complexes] = []
        self._windows: dict[int, tuple[Floats, Floats]] = {}
        self._count = 0
        self._stride = 1
        self._weights = np.zeros(3)

    def add(self, minute: RawMinute) -> None:
        usable = np.asarray((np.abs(minute.samples) < ABSURD).all(axis=0))
        if usable.sum() < 2:
            return
        length = len(usable)
        padded = round(PADDED_S * minute.rate_hz)
        if length not in self._windows:
            self._windows = {length: self._window(np.ones(length), minute.rate_hz)}
        window, overlap = (
            self._windows[length] if usable.all() else self._window(usable * 1.0, minute.rate_hz)
        )
        signal = minute.samples if usable.all() else np.where(usable, minute.samples, 0)
        signal = (signal - signal.sum(axis=1, keepdims=True) / usable.sum()).astype(
            np.float32
        ) * window
        transform = rfft(signal, padded)[:, : len(self.frequencies_hz)]
        power = transform.real**2 + transform.imag**2
        variance = power[:, round(LOWEST_HZ * PADDED_S) :].sum(dtype=np.float64)
        if not variance:
            return
        seconds = usable.sum() / minute.rate_hz
        weight = _unevenness(power)
        self.longest_s = max(self.longest_s, length / minute.rate_hz)
        self._weights += (
            seconds * weight,
            seconds * weight**2,
            (seconds * weight) ** 2 / _loud_s(signal, minute.rate_hz),
        )
        self._power += power * (seconds * weight / variance)
        self._overlap += overlap * weight
        factor = np.float32(np.sqrt(seconds * weight / variance))
        if self._count % self._stride == 0:
            self._factors.append(factor * np.float32(minute.rate_hz))
            self.kept.append(transform / np.float32(minute.rate_hz))
            if len(self.kept) >= max(4, min(_MOST_KEPT, _MOST_KEPT_VALUES // transform.size)):
                self.kept = self.kept[::2]
                self._factors = self._factors[::2]
                self._stride = 2 * self._stride
        self._count += 1
        self._waiting.append(transform * factor)
        if len(self._waiting) * transform.size > _BATCH_VALUES:
            self._sum_waiting()

    @property
    def seconds(self) -> float:
        """Of signal that counts in full."""
        return float(self._weights[0] ** 2 / self._weights[1]) if self._count else 0.0

    @property
    def loud_seconds(self) -> float:
        """The same, less the quiet between bursts. The spectrum of noise is as rough as if there were only so many."""
        return float(self._weights[0] ** 2 / self._weights[2])

    @cached_property
    def scales(self) -> Floats:
        """Each channel's typical amplitude, once all has been added. Dividing by it gives a weak channel its say."""
        typical = np.sqrt(np.median(self._power[:, round(LOWEST_HZ * PADDED_S) :], axis=1))
        return np.asarray(np.where(typical > 0, typical, 1.0))

    @property
    def power(self) -> Floats:
        """Each channel's spectrum, shape (channels, bins), on a scale that all share."""
        return self._power

    @property
    def cross(self) -> Complexes:
        """Shape (bins, channels, references), on the same scale."""
        self._sum_waiting()
        return self._cross

    def parts(self, count: int) -> Iterator[Complexes]:
        """The cross-spectra of consecutive parts of the kept minutes, which hold equal shares of their weight."""
        minutes = [each * factor for each, factor in zip(self.kept, self._factors, strict=True)]
        for each in minutes:
            each[:, : round(LOWEST_HZ * PADDED_S)] = 0  # Drift can hold most of the energy.
        ends = np.cumsum([0.0, *(float(np.vdot(each, each).real) for each in minutes)])
        for start, stop in pairwise(np.linspace(0, ends[-1], count + 1)):
            first, last = (
                np.clip((edge - ends[:-1]) / np.diff(ends), 0, 1) for edge in (start, stop)
            )
            within = np.flatnonzero(last > first).tolist()
            pieces = [_piece(minutes[n], first[n], last[n]) for n in within]
            yield self._products(pieces, [minutes[n] for n in within])

    def covariances(
        self,
        weights: Floats,
        lag_count: int,
        bridged_hz: Sequence[tuple[float, float]],
        cross: Complexes,
    ) -> Floats:
        """Of `cross` or of a part, in `scales`, after a filter with these power gains on the lowest bins.

        The signal is thereby decimated: the last of those bins is the new Nyquist frequency. Each band in
        `bridged_hz` is replaced by a straight line between its ends. Shape (lags, channels, references).
        """
        cross = cross[: len(weights)] / np.outer(self.scales, self.scales[self.references])
        for ends_hz in bridged_hz:
            first, last = np.clip(
                np.rint(np.multiply(ends_hz, PADDED_S)).astype(int), 3, len(cross) - 4
            )
            ends = cross[first - 3 : first + 1].mean(axis=0), cross[last : last + 4].mean(axis=0)
            cross[first:last] = np.linspace(*ends, last - first)
        sums = irfft(cross * weights[:, None, None], axis=0)[:lag_count]
        overlap = irfft(self._overlap[: len(weights)])[:lag_count]
        return np.asarray(sums / np.maximum(overlap / overlap[0], 0.1)[:, None, None])

    def _window(self, usable: Floats, rate_hz: float) -> tuple[Floats, Floats]:
        """A taper, and its power spectrum. A short record is not tapered, since it may start with a hit."""
        times_s = (np.arange(len(usable)) + 0.5) / rate_hz + (MINUTE_S - len(usable) / rate_hz) / 2
        window = (
            usable
            * np.sin(np.pi / 2 * np.minimum(np.minimum(times_s, times_s[::-1]) / TAPER_S, 1)) ** 2
        )
        transform = rfft(window / rate_hz, round(PADDED_S * rate_hz))[: len(self.frequencies_hz)]
        return window.astype(np.float32), np.abs(transform) ** 2

    def _sum_waiting(self) -> None:
        if self._waiting:
            self._cross += self._products(self._waiting, self._waiting)
            self._waiting = []

    def _products(self, transforms: list[Complexes], partners: list[Complexes]) -> Complexes:
        """Summed over the minutes: each channel of one, by each reference of its partner."""
        if len(transforms[0]) <= _FEW_CHANNELS:
            total = np.zeros((len(transforms[0]), *partners[0].shape), transforms[0].dtype)
            for transform, partner in zip(transforms, partners, strict=True):
                total += transform[:, None] * partner.conj()
            return np.ascontiguousarray(total.transpose(2, 0, 1))
        references = np.transpose([each[self.references].conj() for each in partners], (2, 0, 1))
        return np.asarray(
            np.ascontiguousarray(np.transpose(transforms, (2, 1, 0)))
            @ np.ascontiguousarray(references)
        )


def _piece(transform: Complexes, first: float, last: float) -> Complexes:
    """The transform of what a minute holds between these two shares of its energy."""
    if (first, last) == (0, 1):
        return transform
    signal = irfft(transform)
    energy = np.cumsum(np.sum(signal**2, axis=0), dtype=float)
    return np.asarray(
        rfft(signal * ((energy > first * energy[-1]) & (energy <= last * energy[-1])))
    )


def _loud_s(signal: Floats, rate_hz: float) -> float:
    """How long a steady signal would be, with the same sum of its power and of its power's square."""
    steps = np.diff(signal)
    length = math.ceil(rate_hz)
    power = np.add.reduceat(
        np.einsum("cs,cs->s", steps, steps), np.arange(0, steps.shape[1], length)
    ).astype(float)
    return float(length / rate_hz * (power.sum() ** 2 + 1e-200) / (power @ power + 1e-200))


def _unevenness(power: Floats) -> float:
    """One less the spectral flatness of the most uneven channel: near 0 for white noise, and near 1 for resonances."""
    width = int(0.8 * power.shape[1]) // _FLATNESS_BANDS
    bands = (
        power[:, 1 : 1 + width * _FLATNESS_BANDS]
        .reshape(len(power), _FLATNESS_BANDS, width)
        .mean(axis=2)
        + 1e-36
    )
    return float(1.001 - np.min(np.exp(np.log(bands).mean(axis=1)) / bands.mean(axis=1)))
