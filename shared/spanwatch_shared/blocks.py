"""The piece of signal that every file reader and sensor hands to the detector."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from spanwatch_shared.arrays import Floats

TEMPERATURE_EVERY_S = 15.0
"""A recording's block has one temperature: the mean over this long."""
RECORD_TIME = "time (s)"
"""The first field of the NumPy records that a workstation writes and a node replays."""


@dataclass(frozen=True)
class Block:
    """Consecutive samples, of any number."""

    samples: Floats
    """Shape (samples, channels), in m/s² unless the recording is not `calibrated`. NaN is an unusable sample."""
    rate_hz: float
    """The true sample rate, as well as it is known."""
    time: float | None = None
    """Unix time of the first sample, where it is known."""
    lost: int = 0
    """How many samples are missing between the previous block and this one. Their time passes all the same."""
    temperature_c: float | None = None
    others: Mapping[str, Floats] = field(default_factory=dict)
    """The source's other measurements, such as `strain (µm/m)`: a value for each sample, in the source's own unit."""
    pause_s: float | None = None
    """For a node: how long nothing was recorded before it, where its source knows that the signal broke off."""

    def part(self, start: int, stop: int) -> "Block":
        """The samples from `start` up to `stop`, with their time and their other measurements."""
        return replace(
            self,
            samples=self.samples[start:stop],
            time=None if self.time is None else self.time + start / self.rate_hz,
            lost=0 if start else self.lost,
            pause_s=None if start else self.pause_s,
            others={name: values[start:stop] for name, values in self.others.items()},
        )
