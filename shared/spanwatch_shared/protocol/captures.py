"""Raw signal on its way from a node to the hub, and the hub's request for it."""

import binascii
import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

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
_NOISE_BANDS = 32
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
        return np.where(numbers == _MISSING, np.nan, numbers * np.array(self.steps) + self.offsets)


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


def quantise(samples: Floats, *, to_noise: bool = False) -> tuple[list[float], list[float], str]:
    """A piece's offsets, steps and data. The step follows each channel's range, so a quiet spell loses nothing.

    `to_noise` spends no digits far below the signal's own noise, which halves the room that the hub needs for it.
    """
    known = np.where(np.abs(samples) < ABSURD, samples, np.nan)
    low = np.nan_to_num(np.fmin.reduce(known))
    high = np.nan_to_num(np.fmax.reduce(known))
    offsets = (low + high) / 2
    steps = np.maximum(high - low, 1e-12) / STEPS_ACROSS
    if to_noise and len(known) >= _NOISE_FRAME:
        steps = np.fmax(steps, np.sqrt(12 * _ROUNDING_SHARE * _noise_power(known - offsets)))
    steps = np.array(
        [float(f"{step:.4g}") for step in steps]
    )  # Digits cost room, and need only fit the range.
    digits = -np.floor(np.log10(steps)).astype(int)
    offsets = np.array(
        [round(*each) for each in zip(offsets.tolist(), digits.tolist(), strict=True)]
    )
    numbers = np.nan_to_num(np.rint((known - offsets) / steps), nan=_MISSING).astype("<i2")
    return (
        offsets.tolist(),
        steps.tolist(),
        binascii.b2a_base64(numbers.tobytes(), newline=False).decode(),
    )


def _noise_power(samples: Floats) -> Floats:
    """For each channel, the variance of white noise as strong as the quietest band of the quietest frame."""
    frames = samples[: len(samples) // _NOISE_FRAME * _NOISE_FRAME].reshape(
        -1, _NOISE_FRAME, samples.shape[1]
    )
    window = np.hanning(_NOISE_FRAME)
    power = np.abs(np.fft.rfft(frames * window[:, None], axis=1)[:, 1:]) ** 2 / (window @ window)
    return np.asarray(
        power.reshape(len(frames), _NOISE_BANDS, -1, samples.shape[1]).mean(axis=2).min(axis=(0, 1))
    )


def uplink_bytes(seconds: float, rate_hz: float, channel_count: int) -> int:
    """About what so much signal takes to send, with each piece's other fields and its answer."""
    values = seconds * rate_hz * channel_count
    return math.ceil(values * 8 / 3 + values / PIECE_VALUES * (600 + 50 * channel_count))
