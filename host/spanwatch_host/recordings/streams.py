"""Recordings as the detector meets them: the model's channels, in time order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from spanwatch_host.recordings.recording import Recording
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import find_columns
from spanwatch_shared.signal.minutes import MINUTE_S, MinuteCutter, RawMinute

JOIN_S = 1.0
"""A file that starts within this of the last one's end goes on from it."""
MOST_OVERLAP_S = MINUTE_S / 2
"""A logger's clock may be set back by this much between two files."""


@dataclass(frozen=True)
class Segment:
    """A block, and how it follows the one before."""

    recording: Recording
    block: Block
    offset_s: float
    """Where in its recording the block's first sample lies."""
    pause_s: float | None
    """How long nothing was recorded before it. None if it goes straight on, and infinite if dates do not tell."""


@dataclass(frozen=True)
class SignalEnd:
    """Where the signal so far has ended."""

    name: str
    time: float | None
    rate_hz: float


def in_sequence(
    recordings: Sequence[Recording], after: SignalEnd | None = None
) -> Iterator[Segment]:
    """Dated recordings are one sensor's history, in time order, so two that overlap are refused.

    They go on from `after`, for a caller that gets them a few at a time.
    """
    if all(each.start is not None for each in recordings):
        recordings = sorted(recordings, key=lambda each: each.start or 0)
    last = after or SignalEnd("", None, 0.0)
    for recording in recordings:
        offset_s = 0.0
        for number, block in enumerate(recording.blocks()):
            gap_s = block.lost / block.rate_hz
            offset_s += gap_s
            joined = gap_s < MINUTE_S
            if number == 0:
                gap_s = (
                    math.inf if last.time is None or block.time is None else block.time - last.time
                )
                if gap_s < -MOST_OVERLAP_S and recording.node is None:
                    raise InputError(
                        f"{recording.name} starts {-gap_s:,.0f} s before {last.name} ends, so they are not one "
                        "sensor's recordings. Give each sensor's files by themselves, and each file once."
                    )
                joined = abs(gap_s) <= JOIN_S and abs(block.rate_hz / last.rate_hz - 1) <= 0.001
            block = replace(block, lost=max(0, round(gap_s * block.rate_hz)) if joined else 0)
            yield Segment(recording, block, offset_s, None if joined else max(gap_s, 0.0))
            duration_s = len(block.samples) / block.rate_hz
            offset_s += duration_s
            end = None if block.time is None else block.time + duration_s
            last = SignalEnd(recording.name, end, block.rate_hz)


def raw_minutes(recordings: Sequence[Recording]) -> Iterator[tuple[Recording, RawMinute]]:
    """Every minute, and what there is of one before each pause. Undated recordings follow straight on one another."""
    cutter = MinuteCutter()
    last = recordings[0]
    for segment in in_sequence(recordings):
        if segment.pause_s is not None:
            yield from (
                (last, minute)
                for minute in cutter.pause(segment.pause_s if segment.pause_s < math.inf else 0)
            )
        last = segment.recording
        yield from ((last, minute) for minute in cutter.cut(segment.block))
    yield from ((last, minute) for minute in cutter.pause(0))


def with_channels(recordings: Sequence[Recording], channels: Sequence[str]) -> list[Recording]:
    return [
        each.select(
            find_columns(
                channels, each.channels if each.named else None, len(each.channels), each.name
            ),
            channels,
        )
        for each in recordings
    ]


def for_model(
    recordings: Sequence[Recording], bundle: Bundle, *, mapped: bool = False
) -> list[Recording]:
    """The model's channels from each. If the user `mapped` channels with other names, they are taken in order."""
    known = {channel.casefold() for channel in bundle.channels}
    selected = []
    for each in recordings:
        in_order = (
            mapped
            and len(each.channels) == len(known)
            and {name.casefold() for name in each.channels} != known
        )
        names = each.channels if each.named and not in_order else None
        selected.append(
            each.select(
                bundle.columns_for(names, len(each.channels), each.rate_hz, each.name),
                bundle.channels,
            )
        )
    return selected
