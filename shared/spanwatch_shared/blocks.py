"""The piece of signal that every file reader and sensor hands to the detector."""

from dataclasses import dataclass

from spanwatch_shared.arrays import Floats

TEMPERATURE_EVERY_S = 15.0
"""A recording's block has one temperature: the mean over this long."""


@dataclass(frozen=True)
class Block:
    """Consecutive samples, of any number."""

    samples: Floats
    """Shape (samples, channels), in m/s². NaN stands for a sample that was taken but is unusable."""
    rate_hz: float
    """The true sample rate, as well as it is known."""
    time: float | None = None
    """Unix time of the first sample, where it is known."""
    lost: int = 0
    """How many samples are missing between the previous block and this one. Their time passes all the same."""
    temperature_c: float | None = None
