"""Raw signal on its way from a node to the hub, and the hub's request for it."""

import binascii
import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from spanwatch_shared.arrays import Floats
from spanwatch_shared.protocol.messages import MAX_COUNT
from spanwatch_shared.signal.channels import MAX_CHANNELS
from spanwatch_shared.signal.quality import ABSURD

PIECE_VALUES = 4096
"""A piece is this small so that, on a slow link, an alert never waits long behind one."""
PAGE_PIECES = 200
"""The most that the hub gives in one answer. A reader takes a shorter page for the last."""
MAX_RECORD_MINUTES = 14 * 1440
STEPS_ACROSS = 65_000
"""From a piece's lowest value to its highest, in each channel."""
_LONGEST_S = 2 * 60 * MAX_RECORD_MINUTES
_MISSING = -32768
_NOISE_FRAME = 256
_NOISE_WINDOW = np.hanning(_NOISE_FRAME)
_BAND_MEAN = np.full(4, 1 / 4)
"""Weights that average a band of four bins."""
_ROUNDING_SHARE = 0.05
"""Of the quietest band's power, which rounding may add to it."""


class Cause(StrEnum):
    EVENT = "event"
    ALARM = "alarm"
    SAMPLE = "sample"
    RECORD = "record"


@dataclass(frozen=True)
class Piece:
    """Part of a capture: consecutive samples."""

    cause: Cause
    capture: int
    """Numbers the captures of one run of the node."""
    position: int
    """Of its first sample in the capture."""
    age_s: float
    """How long before its entry's time that sample was taken."""
    rate_hz: float
    offsets: list[float]
    steps: list[float]
    data: str
    """Base64 of little-endian int16, sample by sample. A value is offset + step × number in m/s²; -32768 is missing."""
    temperature_c: float | None = None
    alarmed: bool = False
    order: int = 0
    """The `RecordOrder` that asked for it."""

    def __post_init__(self) -> None:
        width = len(self.steps)
        # The rate is measured, so it may stray past the ends of what a node can be set to.
        if not (0 < width == len(self.offsets) <= MAX_CHANNELS and 0.1 <= self.rate_hz <= 1e6):
            raise ValueError("a piece's channels or rate are out of range")
        if not (0 <= self.age_s <= _LONGEST_S and self.position <= _LONGEST_S * self.rate_hz):
            raise ValueError("a piece's age or position is out of range")
        if not all(abs(value) <= ABSURD for value in (*self.offsets, *self.steps)):
            raise ValueError("a piece's scale is out of range")
        if not all(0 <= count < MAX_COUNT for count in (self.capture, self.position, self.order)):
            raise ValueError("a count is out of range")
        size = len(binascii.a2b_base64(self.data, strict_mode=True))
        if not 0 < size <= 2 * PIECE_VALUES or size % (2 * width):
            raise ValueError("a piece's data is not whole samples")

    def samples(self) -> Floats:
        numbers = np.frombuffer(binascii.a2b_base64(self.data), "<i2").reshape(-1, len(self.steps))
        return Rounded(self.offsets, self.steps, numbers).samples()


@dataclass(frozen=True)
class RecordOrder:
    """The hub repeats its newest order until it has all of the signal. A node takes up each id once in a run."""

    id: int
    minutes: float
    """What is still wanted. None at all ends a recording."""
    minutes_per_hour: float = 60.0

    def __post_init__(self) -> None:
        if not (
            0 <= self.id < MAX_COUNT
            and 0 <= self.minutes <= MAX_RECORD_MINUTES
            and 1 <= self.minutes_per_hour <= 60
        ):
            raise ValueError(
                f"record up to {MAX_RECORD_MINUTES} minutes, and from 1 to 60 of every hour"
            )


@dataclass(frozen=True)
class Rounded:
    """Samples as whole numbers of steps from an offset, each for its channel."""

    offsets: list[float]
    steps: list[float]
    numbers: NDArray[np.int16]
    """Shape (samples, channels)."""

    def samples(self) -> Floats:
        values = self.numbers * np.array(self.steps) + self.offsets
        return np.where(self.numbers == _MISSING, np.nan, values)


def rounded(samples: Floats, *, to_noise: bool = False) -> Rounded:
    """Round samples of shape (samples, channels). The step follows each channel's range, so a quiet spell loses nothing.

    `to_noise` spends no digits far below the signal's own noise, which halves the room that the hub needs for it.
    """
    is_known = np.abs(samples) < ABSURD
    known = samples if is_known.all() else np.where(is_known, samples, np.nan)
    has_values = is_known.any(axis=0)
    low = np.where(has_values, np.fmin.reduce(known), 0)
    high = np.where(has_values, np.fmax.reduce(known), 0)
    middles = (low + high) / 2
    least_steps = np.maximum(high - low, 1e-12) / STEPS_ACROSS
    if to_noise and len(known) >= _NOISE_FRAME:
        noise_steps = np.sqrt(12 * _ROUNDING_SHARE * _noise_power(known - middles))
        least_steps = np.fmax(least_steps, noise_steps)
    # Digits cost room, and need only fit the range.
    steps = [float(f"{step:.4g}") for step in least_steps.tolist()]
    offsets = [
        round(middle, -math.floor(math.log10(step)))
        for middle, step in zip(middles.tolist(), steps, strict=True)
    ]
    numbers = np.where(is_known, np.rint((known - offsets) / steps), _MISSING)
    return Rounded(offsets, steps, numbers.astype("<i2"))


def quantise(samples: Floats, *, to_noise: bool = False) -> tuple[list[float], list[float], str]:
    """Give a piece's offsets, steps and data, as `rounded` chooses them."""
    piece = rounded(samples, to_noise=to_noise)
    data = binascii.b2a_base64(piece.numbers.tobytes(), newline=False)
    return piece.offsets, piece.steps, data.decode()


def _noise_power(samples: Floats) -> Floats:
    """For each channel, the variance of white noise as strong as the quietest band of the quietest frame."""
    count, channel_count = samples.shape
    whole = samples[: count - count % _NOISE_FRAME].T
    frames = whole.reshape(channel_count, -1, _NOISE_FRAME)
    spectra = np.fft.rfft(frames * _NOISE_WINDOW)[..., 1:]
    power = spectra.real**2 + spectra.imag**2
    bins = power.reshape(channel_count, -1, len(_BAND_MEAN))
    return np.asarray((bins @ _BAND_MEAN).min(axis=1) / (_NOISE_WINDOW @ _NOISE_WINDOW))


def uplink_bytes(seconds: float, rate_hz: float, channel_count: int) -> int:
    """About what so much signal takes to send, with each piece's other fields and its answer."""
    values = seconds * rate_hz * channel_count
    return math.ceil(values * 8 / 3 + values / PIECE_VALUES * (600 + 50 * channel_count))
