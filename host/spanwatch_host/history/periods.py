"""Signal cut into periods of the clock, and the modes of each period by itself."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import msgspec
import numpy as np

from spanwatch_host.modal.covariances import CrossSpectra
from spanwatch_host.modal.identification import identify
from spanwatch_host.modal.pooling import channel_faults
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import JOIN_S
from spanwatch_shared.blocks import Block
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS
from spanwatch_shared.signal.minutes import MINUTE_S, MinuteCutter, RawMinute

LEAST_S = 10.0
"""Less signal than this in a period is the end of a file that ran over, and makes no row."""
_MOST_LAYOUTS = 4
"""Sets of working channels that are summed in one period. Each takes memory."""
_SAME_RATE = 0.001


class FoundMode(msgspec.Struct, frozen=True, array_like=True, gc=False):
    frequency_hz: float
    damping: float
    shape: tuple[float, ...]


class Period(msgspec.Struct, frozen=True, array_like=True, gc=False):
    number: int
    """Counted from 1970, or from the start of an undated recording."""
    first_s: float
    last_s: float
    """The times at which its signal starts and ends."""
    temperature_c: float | None
    channels: tuple[str, ...]
    """Those that worked, to which the shapes refer."""
    modes: tuple[FoundMode, ...]


@dataclass(frozen=True)
class Piece:
    """A block that lies within one period."""

    number: int
    time: float
    channels: tuple[str, ...]
    block: Block

    @property
    def end(self) -> float:
        return self.time + len(self.block.samples) / self.block.rate_hz


def period_of(time: float, every_s: float) -> int:
    """Give the number of the period that holds a time, allowing for the rounding of Unix times."""
    return math.floor((time + 1e-5) / every_s)


def cut_into_periods(
    recordings: Iterable[Recording], every_s: float, tell: Callable[[str], None]
) -> Iterator[Piece]:
    """Cut recordings that are in time order. A time that two of them cover is taken from the first."""
    done = -math.inf
    for recording in recordings:
        if len(recording.channels) > MAX_CHANNELS:
            raise InputError(
                f"{recording.name} has {len(recording.channels)} channels. "
                f"Choose up to {MAX_CHANNELS} with `channels`."
            )
        end = 0.0
        repeated_s = 0.0
        for block in recording.blocks():
            time = end + block.lost / block.rate_hz if block.time is None else block.time
            count = len(block.samples)
            end = time + count / block.rate_hz
            first = round(min(max((done - time) * block.rate_hz, 0), count))
            repeated_s += first / block.rate_hz
            while first < count:
                start = time + first / block.rate_hz
                number = period_of(start + 0.5 / block.rate_hz, every_s)
                stop = round(((number + 1) * every_s - time) * block.rate_hz)
                stop = min(max(stop, first + 1), count)
                yield Piece(number, start, recording.channels, block.part(first, stop))
                first = stop
            done = max(done, end)
        if repeated_s > MINUTE_S / 2:
            tell(
                f"{recording.name} overlaps the recording before it, so {repeated_s:,.0f} s of it are left out."
            )


def identify_periods(pieces: Iterable[Piece]) -> Iterator[Period]:
    """Identify each period from its own signal alone, so that any division of the work gives the same result."""
    for number, within in groupby(pieces, key=lambda piece: piece.number):
        sums = _PeriodSums()
        for piece in within:
            sums.add(piece)
        if period := sums.finish(number):
            yield period


@dataclass(frozen=True)
class _Layout:
    channels: tuple[str, ...]
    rate_hz: float


class _PeriodSums:
    """Sums the spectra of one period's minutes: apart, where the rate or the working channels differ."""

    def __init__(self) -> None:
        self._spectra: dict[_Layout, CrossSpectra] = {}
        self._cutter = MinuteCutter()
        self._last: Piece | None = None
        self._first_s = 0.0
        self._seconds = 0.0
        self._degree_seconds = 0.0
        self._thermometer_s = 0.0

    def add(self, piece: Piece) -> None:
        block = piece.block
        lost = 0
        if (last := self._last) is None:
            self._first_s = piece.time
        elif _goes_on(last, piece):
            lost = max(0, round((piece.time - last.end) * block.rate_hz))
        else:
            self._sum(self._cutter.pause(0), last.channels)
        self._last = piece
        self._sum(self._cutter.cut(replace(block, time=None, lost=lost, others={})), piece.channels)
        seconds = len(block.samples) / block.rate_hz
        self._seconds += seconds
        if block.temperature_c is not None:
            self._degree_seconds += block.temperature_c * seconds
            self._thermometer_s += seconds

    def finish(self, number: int) -> Period | None:
        if self._last is None or self._seconds < LEAST_S:
            return None
        self._sum(self._cutter.pause(0), self._last.channels)
        channels: tuple[str, ...] = ()
        modes: tuple[FoundMode, ...] = ()
        if self._spectra:
            layout, spectra = max(self._spectra.items(), key=lambda item: item[1].seconds)
            channels = layout.channels
            modes = tuple(
                FoundMode(mode.frequency_hz, mode.damping, tuple(mode.shape.tolist()))
                for mode in identify(spectra, every_octave=False).modes
            )
        celsius = self._degree_seconds / self._thermometer_s if self._thermometer_s else None
        return Period(number, self._first_s, self._last.end, celsius, channels, modes)

    def _sum(self, minutes: Iterable[RawMinute], channels: tuple[str, ...]) -> None:
        for minute in minutes:
            working = np.flatnonzero(channel_faults(minute) == 0).tolist()
            if not working or minute.samples.shape[1] < minute.rate_hz:
                continue
            working.sort(key=channels.__getitem__)
            names = tuple(channels[place] for place in working)
            spectra = self._spectra_for(names, minute.rate_hz)
            spectra.add(replace(minute, samples=minute.samples[working]))

    def _spectra_for(self, channels: tuple[str, ...], rate_hz: float) -> CrossSpectra:
        for layout, spectra in self._spectra.items():
            if layout.channels == channels and spectra.rate_hz <= rate_hz:
                return spectra
        if len(self._spectra) == _MOST_LAYOUTS:
            del self._spectra[min(self._spectra, key=lambda each: self._spectra[each].seconds)]
        # A rate that is measured from time stamps differs a little from file to file.
        spectra = CrossSpectra(len(channels), rate_hz * (1 - _SAME_RATE))
        self._spectra[_Layout(channels, rate_hz)] = spectra
        return spectra


def _goes_on(last: Piece, piece: Piece) -> bool:
    """Tell whether a piece belongs in the same minutes as the last one, with any lost samples between them."""
    longest_gap_s = MINUTE_S if piece.block.lost else JOIN_S
    return (
        piece.channels == last.channels
        and abs(piece.block.rate_hz / last.block.rate_hz - 1) <= _SAME_RATE
        and piece.time - last.end <= longest_gap_s
    )
