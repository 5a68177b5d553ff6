"""One pass over a recording, in memory that does not grow with it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spanwatch_host.recordings import Recording
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.signal.quality import ABSURD, Fault, find_faults

_FRAME_S = 10.0
_FRAME_SAMPLES = (256, 1 << 16)
_FRAME_VALUES = 1 << 21
"""Over all channels, so that many of them at a high rate get shorter frames and not more memory."""
_SHORTEST_FRAME = 16
_LEAST_FRAMES = 4
_TRACE_POINTS = 2000
_LISTED_GAPS = 20


@dataclass(kw_only=True)
class Examination:
    recording: Recording
    frame_samples: int
    faults: Ints
    """How many frames had each `Fault`, shape (channels, faults)."""
    sums: Floats
    """Over the frames with no fault: their means, variances and spectra, shape (channels, 2 + frequencies)."""
    trace: Floats
    """Rows of a time in seconds, each channel's lowest value from then on, and each one's highest."""
    trace_step_s: float
    samples: int = 0
    lost: int = 0
    longest_run: int = 0
    gap_count: int = 0
    gaps: list[tuple[float, float]] = field(default_factory=list)
    """The first few: seconds into the recording, and seconds lost."""
    temperatures_c: tuple[float, float] | None = None

    @property
    def duration_s(self) -> float:
        return (self.samples + self.lost) / self.recording.rate_hz

    @property
    def frequencies_hz(self) -> Floats:
        return np.fft.rfftfreq(self.frame_samples, 1 / self.recording.rate_hz)[1:]

    @property
    def means(self) -> Floats:
        return self._averages[:, 0]

    @property
    def rms(self) -> Floats:
        return np.sqrt(self._averages[:, 1])

    @cached_property
    def density(self) -> Floats:
        """In m/s²/√Hz, shape (channels, frequencies); NaN for a channel with no usable frame."""
        return np.sqrt(self._averages[:, 2:])

    @cached_property
    def _averages(self) -> Floats:
        good = self.faults[:, Fault.NONE, None]
        return self.sums / np.where(good > 0, good, np.nan)


def examine(recording: Recording) -> Examination:
    wanted = min(_FRAME_S * recording.rate_hz, _FRAME_VALUES / len(recording.channels))
    length = int(np.clip(2 ** round(math.log2(wanted)), *_FRAME_SAMPLES))
    found = _examine(recording, length)
    fitting = max(_SHORTEST_FRAME, 2 ** int(math.log2(max(1, found.longest_run / _LEAST_FRAMES))))
    return _examine(recording, fitting) if fitting < length else found


def _examine(recording: Recording, length: int) -> Examination:
    width = len(recording.channels)
    rate_hz = recording.rate_hz
    found = Examination(
        recording=recording,
        frame_samples=length,
        faults=np.zeros((width, len(Fault)), dtype=np.int64),
        sums=np.zeros((width, 2 + length // 2)),
        trace=np.empty((0, 1 + 2 * width)),
        trace_step_s=1 / rate_hz,
    )
    held = np.empty((width, 0))
    run = 0
    points: list[Floats] = []
    for block in recording.blocks():
        if block.lost:
            if (gap_count := found.gap_count + 1) <= _LISTED_GAPS:
                found.gaps.append((found.duration_s, block.lost / rate_hz))
            found.gap_count = gap_count
            found.lost = found.lost + block.lost
            held = held[:, :0]
            run = 0
        if (celsius := block.temperature_c) is not None:
            low, high = found.temperatures_c or (celsius, celsius)
            found.temperatures_c = (min(low, celsius), max(high, celsius))
        samples = np.where(np.abs(block.samples.T) < ABSURD, block.samples.T, np.nan)
        points.append(_trace_points(found, samples))
        if sum(map(len, points)) > _TRACE_POINTS // 8:
            _extend_trace(found, points)
        found.samples = found.samples + len(block.samples)
        run = run + len(block.samples)
        found.longest_run = max(found.longest_run, run)
        held = np.concatenate([held, samples], axis=1)
        if whole := held.shape[1] // length * length:
            _add_frames(found, held[:, :whole].reshape(width, -1, length))
            held = held[:, whole:]
    _extend_trace(found, points)
    return found


def _add_frames(found: Examination, frames: Floats) -> None:
    faults = find_faults(frames)
    found.faults += (faults[..., None] == np.arange(len(Fault))).sum(axis=1)
    frames = np.where((faults == Fault.NONE)[..., None], frames, 0)
    means = frames.mean(axis=-1, keepdims=True)
    frames -= means
    window = np.hanning(found.frame_samples + 1)[:-1]
    power = (np.abs(np.fft.rfft(frames * window)[..., 1:]) ** 2).sum(axis=1)
    found.sums[:, 0] += means.sum(axis=(1, 2))
    found.sums[:, 1] += (frames**2).mean(axis=-1).sum(axis=1)
    found.sums[:, 2:] += power * 2 / (found.recording.rate_hz * (window**2).sum())


def _trace_points(found: Examination, samples: Floats) -> Floats:
    rate_hz = found.recording.rate_hz
    while (found.duration_s + samples.shape[1] / rate_hz) / found.trace_step_s > _TRACE_POINTS:
        found.trace_step_s *= 2
    firsts = np.arange(0, samples.shape[1], round(found.trace_step_s * rate_hz))
    lows = np.fmin.reduceat(samples, firsts, axis=1)
    highs = np.fmax.reduceat(samples, firsts, axis=1)
    return np.column_stack([found.duration_s + firsts / rate_hz, lows.T, highs.T])


def _extend_trace(found: Examination, points: list[Floats]) -> None:
    """Moves the points into the trace, and merges those that share a step."""
    trace = np.concatenate([found.trace, *points])
    width = len(found.recording.channels)
    points.clear()
    kept = np.flatnonzero(np.diff(np.floor(trace[:, 0] / found.trace_step_s + 1e-6), prepend=-1))
    found.trace = np.column_stack(
        [
            trace[kept, 0],
            np.fmin.reduceat(trace[:, 1 : 1 + width], kept),
            np.fmax.reduceat(trace[:, 1 + width :], kept),
        ]
    )
