"""Cuts a stream into minutes, the same ones however it arrives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block

MINUTE_S = 60.0
LONGEST_LOSS_S = 600.0
"""A longer gap is a pause in recording, and not a run of empty minutes."""


@dataclass(frozen=True)
class RawMinute:
    """A minute of signal, or what there is of one before a pause."""

    samples: Floats
    """Shape (channels, samples), in m/s², with NaN where samples were lost."""
    rate_hz: float
    end_s: float
    """Seconds since the stream began, pauses included."""
    time: float | None = None
    temperature_c: float | None = None
    first: bool = True
    """Whether it is the first since the stream began or paused."""
    whole: bool = True
    others: Mapping[str, Floats] = field(default_factory=dict)
    """As in `Block`, with NaN where values were lost."""


class MinuteCutter:
    def __init__(self) -> None:
        self._resumed_s = 0.0
        self._minutes = 0
        self._elapsed_s = 0.0
        self._samples: Floats | None = None
        self._others: dict[str, Floats] = {}
        self._filled = 0
        self._rate_hz = 0.0
        self._time: float | None = None
        self._temperature_c: float | None = None

    def cut(self, block: Block) -> Iterator[RawMinute]:
        """The minutes that this block completes."""
        position = -block.lost
        gap_s = block.lost / block.rate_hz
        if block.time is not None and self._time is not None:
            gap_s = max(gap_s, block.time - self._time)
        if gap_s > LONGEST_LOSS_S:
            yield from self.pause(gap_s)
            position = 0
        self._temperature_c = block.temperature_c
        while position < len(block.samples):
            if self._samples is None:
                self._rate_hz = block.rate_hz
                length = round(((self._minutes + 1) * MINUTE_S - self._elapsed_s) * block.rate_hz)
                self._samples = np.full((block.samples.shape[1], length), np.nan)
            room = self._samples.shape[1] - self._filled
            if position < 0:
                count = min(room, -position)
            else:
                count = min(room, len(block.samples) - position)
                self._samples[:, self._filled : self._filled + count] = block.samples[
                    position : position + count
                ].T
                for title, values in block.others.items():
                    if title not in self._others:
                        self._others[title] = np.full(self._samples.shape[1], np.nan)
                    self._others[title][self._filled : self._filled + count] = values[
                        position : position + count
                    ]
            position += count
            self._filled += count
            self._time = None if block.time is None else block.time + position / block.rate_hz
            if count == room:
                self._minutes += 1
                yield self._take(self._samples, self._minutes * MINUTE_S, whole=True)

    def pause(self, gap_s: float) -> Iterator[RawMinute]:
        """The unfinished minute, if there is one. The next block starts `gap_s` after the last one ended."""
        if self._samples is not None:
            self._minutes += 1
            yield self._take(
                self._samples, self._elapsed_s + self._filled / self._rate_hz, whole=False
            )
        self._resumed_s += self._elapsed_s + gap_s
        self._minutes = 0
        self._elapsed_s = 0.0
        self._time = None

    def _take(self, samples: Floats, end_s: float, *, whole: bool) -> RawMinute:
        others = {title: values[: self._filled] for title, values in self._others.items()}
        self._others = {}
        samples = samples[:, : self._filled]
        self._samples = None
        self._filled = 0
        self._elapsed_s += samples.shape[1] / self._rate_hz
        time = None if self._time is None else round(self._time, 3)
        end_s = round(self._resumed_s + end_s, 3)
        return RawMinute(
            samples,
            self._rate_hz,
            end_s,
            time,
            self._temperature_c,
            self._minutes == 1,
            whole,
            others,
        )
