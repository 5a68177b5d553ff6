"""The recordings that an analysis read, with their times, so that its report can name them."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import PurePath

from spanwatch_host.recordings import Recording
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_host.reporting.wording import counted, signal_length
from spanwatch_shared.blocks import Block

_MOST_ROWS = 30


@dataclass
class Source:
    """What has been read of one recording. Its length is not known until then."""

    name: str
    rate_hz: float
    start: float | None = None
    end: float | None = None
    seconds: float = 0

    def follow(self, recording: Recording) -> Recording:
        """Give the same recording, which notes its times here as it is read."""

        def blocks() -> Iterator[Block]:
            self.seconds = 0
            for block in recording.blocks():
                seconds = len(block.samples) / block.rate_hz
                if not self.seconds:
                    self.start = block.time
                self.end = None if block.time is None else block.time + seconds
                self.seconds += seconds
                yield block

        return replace(recording, blocks=blocks)


def follow_sources(recordings: Sequence[Recording]) -> tuple[list[Source], list[Recording]]:
    """Give a source for each recording, and the recordings to read so that the sources are filled in."""
    sources = [Source(each.name, each.rate_hz) for each in recordings]
    return sources, [source.follow(each) for source, each in zip(sources, recordings, strict=True)]


def describe_sources(sources: Sequence[Source]) -> str:
    """Say how many recordings there are, how long, and from when."""
    length = signal_length(sum(each.seconds for each in sources))
    start, end = _period(sources)
    when = f"{start} to {end} UTC" if start else "undated"
    return f"{counted(len(sources), 'recording')}, {length} of signal, {when}"


def sources_section(title: str, sources: Sequence[Source]) -> Section:
    """List the recordings in order of time. Where there are many, a row stands for a run of them."""
    ordered = sorted(sources, key=lambda each: each.start or 0)
    folder = _shared_folder([each.name for each in ordered])
    size = math.ceil(len(ordered) / _MOST_ROWS)
    rows = []
    for first in range(0, len(ordered), size):
        group = ordered[first : first + size]
        names = group[0].name.removeprefix(folder)
        if len(group) > 1:
            names += f" to {group[-1].name.removeprefix(folder)} ({len(group):,})"
        start, end = _period(group)
        length = signal_length(sum(each.seconds for each in group))
        rates = dict.fromkeys(f"{each.rate_hz:.4g}" for each in group)
        rows.append([names, start or "undated", end, length, ", ".join(rates)])
    text = f"In {folder}" if folder else ""
    if size > 1:
        text = f"Each row stands for consecutive recordings, with their number in brackets. {text}"
    header = ["Recording", "From (UTC)", "To (UTC)", "Signal", "Rate (Hz)"]
    return Section(title, text, Table(header, rows))


def _shared_folder(names: Sequence[str]) -> str:
    try:
        folder = os.path.commonpath([PurePath(name).parent for name in names])
    except ValueError:  # Some are absolute and some are not.
        return ""
    return folder.rstrip(os.sep) + os.sep if folder else ""


def _period(sources: Sequence[Source]) -> tuple[str, str]:
    starts = [each.start for each in sources if each.start is not None]
    ends = [each.end for each in sources if each.end is not None]
    if not starts or not ends:
        return "", ""
    return _in_utc(min(starts)), _in_utc(max(ends))


def _in_utc(moment: float) -> str:
    return f"{datetime.fromtimestamp(round(moment), UTC):%Y-%m-%d %H:%M:%S}"
