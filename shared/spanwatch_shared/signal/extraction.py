"""From a minute of samples to its spectra, loudness and faults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spanwatch_shared.arrays import Complexes, Floats, Ints, Mask
from spanwatch_shared.signal.amplitudes import MinuteSpectrum
from spanwatch_shared.signal.features import Features, SpectrumFeatures, WaveformFeatures
from spanwatch_shared.signal.minutes import RawMinute
from spanwatch_shared.signal.quality import ABSURD, Fault, find_faults


@dataclass(frozen=True)
class BandMinute:
    """A minute's spectra in one band."""

    rows: Floats
    """The rows that end in this minute and are made of good frames alone."""
    row_levels: Floats
    """What was divided out of each row, shape (rows, channels), as a logarithm."""


@dataclass(frozen=True)
class Minute(BandMinute):
    """A minute's spectra in the main band, and all else that is known of it."""

    end_s: float
    time: float | None
    rate_hz: float
    temperature_c: float | None
    reported: bool
    """False for the few seconds between the last whole minute and a pause, which get no report unless they hold a shock."""
    first: bool
    """Whether it is the first since the stream began or paused."""
    mean: Floats
    """Per channel, as are `rms` and `peak`; NaN for a channel with no sample."""
    rms: Floats
    peak: Floats
    faults: Ints
    """A `Fault` for each frame that ends in this minute, shape (frames, channels)."""
    levels: Floats
    """The log level of each good frame, shape (frames, channels)."""
    densities: Floats
    """The good frames' mean spectrum of each channel, then co-spectrum of each pair, in (m/s²)²/Hz."""
    network_rows: Floats
    """What the network is shown of this minute: `rows` again, or waveforms."""
    spectrum: MinuteSpectrum | None = None
    """For the modes' amplitudes, which only a report needs."""
    bands: Mapping[SpectrumFeatures, BandMinute] = field(default_factory=dict)
    """The other bands, as far as the sample rate reaches."""
    is_shaken: bool = False
    """Whether a shock, or its ringing, is in it."""

    @property
    def good_share(self) -> float:
        return len(self.levels) / len(self.faults) if len(self.faults) else 1.0


class Extractor:
    """Turns consecutive minutes into rows. Frames run on from one minute into the next, but not over a pause."""

    def __init__(
        self,
        spectrum: SpectrumFeatures,
        network_features: Features | None = None,
        bands: Sequence[SpectrumFeatures] = (),
    ) -> None:
        """Of the other `bands`, those with frames no longer than the main band's share its transforms."""
        self._spectrum = spectrum
        self._bands = bands
        self._framer = _Framer(spectrum)
        self._long_framers = {
            band: _Framer(band) for band in bands if band.frame_s > spectrum.frame_s
        }
        self._waveform_framer = (
            None if network_features in (None, spectrum) else _Framer(network_features)
        )
        self._keeps_mean = (
            isinstance(network_features, WaveformFeatures) and network_features.keeps_mean
        )

    def extract(self, raw: RawMinute) -> Minute:
        usable = np.abs(raw.samples) < ABSURD
        where = True if usable.all() else usable
        samples = raw.samples if where is True else np.where(usable, raw.samples, np.nan)
        with np.errstate(invalid="ignore", divide="ignore"):
            counts = usable.sum(axis=1)
            mean = samples.sum(axis=1, where=where) / counts
            swing = np.abs(samples - mean[:, None])
            rms = np.sqrt((swing * swing).sum(axis=1, where=where) / counts)
            peak = np.fmax.reduce(swing, axis=1)

            frames = _transformed(
                self._spectrum, *self._framer.frames(samples, mean, raw), raw.rate_hz
            )
            curves, levels = self._spectrum.curves(frames.transforms, raw.rate_hz)
            rows, row_levels = self._spectrum.rows(curves, levels, frames.good)
            bands = {}
            for band in self._bands:
                if framer := self._long_framers.get(band):
                    bands[band] = _transformed(
                        band, *framer.frames(samples, mean, raw), raw.rate_hz
                    ).in_band(band)
                elif not band.unsuited_rate(raw.rate_hz):
                    bands[band] = frames.in_band(band)
            network_rows = rows
            if self._waveform_framer:
                windows, _ = self._waveform_framer.frames(samples, mean, raw)
                windows = windows[(find_faults(windows) == Fault.NONE).all(axis=1)]
                if self._keeps_mean:
                    network_rows = windows + mean[:, None].astype(np.float32)
                else:
                    network_rows = windows - windows.mean(axis=-1, keepdims=True)
        counted = np.flatnonzero(frames.good[frames.repeated :]) + frames.repeated
        return Minute(
            end_s=raw.end_s,
            time=raw.time,
            rate_hz=raw.rate_hz,
            temperature_c=raw.temperature_c,
            reported=raw.whole or raw.first,
            first=raw.first,
            mean=mean,
            rms=rms,
            peak=peak,
            faults=frames.faults[frames.repeated :],
            levels=levels[counted],
            densities=self._spectrum.densities(curves[counted], levels[counted]),
            rows=rows,
            row_levels=row_levels,
            network_rows=network_rows,
            bands=bands,
        )


@dataclass(frozen=True)
class _Frames:
    transforms: Complexes
    faults: Ints
    good: Mask
    repeated: int
    """The last minute had the first so many too."""
    rate_hz: float

    def in_band(self, band: SpectrumFeatures) -> BandMinute:
        return BandMinute(*band.rows(*band.curves(self.transforms, self.rate_hz), self.good))


def _transformed(band: SpectrumFeatures, frames: Floats, repeated: int, rate_hz: float) -> _Frames:
    faults = find_faults(frames)
    return _Frames(
        band.transform(frames, rate_hz),
        faults,
        (faults == Fault.NONE).all(axis=1),
        repeated,
        rate_hz,
    )


class _Framer:
    def __init__(self, features: Features) -> None:
        self._features = features
        self._tail: Floats = np.empty((features.channel_count, 0))
        self._repeated = 0

    def frames(self, samples: Floats, mean: Floats, raw: RawMinute) -> tuple[Floats, int]:
        """Shape (frames, channels, samples), and how many of them the last minute had too, as rows overlap."""
        length = self._features.frame_length(raw.rate_hz)
        hop = self._features.hop(raw.rate_hz)
        signal, repeated = (
            (samples, 0)
            if raw.first
            else (np.concatenate([self._tail, samples], axis=1), self._repeated)
        )
        # Gravity goes first: beside it, float32 would round a quiet bridge's signal away.
        centred = (signal - np.where(np.isfinite(mean), mean, 0)[:, None]).astype(np.float32)
        if signal.shape[1] >= length:
            frames = sliding_window_view(centred, length, axis=1)[:, ::hop].transpose(1, 0, 2)
        else:
            frames = np.empty((0, len(signal), length), dtype=np.float32)
        self._repeated = min(len(frames), self._features.frames_per_row - 1)
        self._tail = signal[:, (len(frames) - self._repeated) * hop :]
        return frames, repeated
