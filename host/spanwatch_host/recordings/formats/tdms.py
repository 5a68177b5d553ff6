"""National Instruments' TDMS, through npTDMS."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsFile

from spanwatch_host.recordings.columns import Column, parse_heading
from spanwatch_host.recordings.contents import Contents, warn_of_unfinished_end
from spanwatch_host.recordings.formats.notes import Notes
from spanwatch_host.recordings.formats.series import StoredSeries, distinct, side_by_side
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError

_TIMING = ("wf_start_time", "wf_start_offset", "wf_increment")
_STAMP_JITTER_S = 0.05
_CLOCK_DRIFT = 1e-4
"""A segment's start is read from the computer's clock, which strays this much from the sampling clock."""

_Timings = list[tuple[int, dict[str, Any]]]


class _TimedFile(TdmsFile):  # type: ignore[misc]
    """npTDMS keeps only a property's last value. This notes each timing, and the sample from which it holds."""

    def _read_file(self, reader: Any, *arguments: Any) -> None:
        self.timings: dict[str, _Timings] = {}
        read_segment = reader._read_segment_metadata

        def noting(*arguments: Any) -> Any:
            segment, properties = read_segment(*arguments)
            for place, pairs in (properties or {}).items():
                if timing := {key: value for key, value in pairs if key in _TIMING}:
                    known = self.timings.setdefault(place, [])
                    before = reader.object_metadata.get(place)
                    timing = (known[-1][1] if known else {}) | self._convert_properties(timing)
                    if not known or timing != known[-1][1]:
                        known.append((before.num_values if before else 0, timing))
            return segment, properties

        reader._read_segment_metadata = noting
        super()._read_file(reader, *arguments)


def read(path: Path, options: ReadOptions) -> Contents:
    file = _TimedFile(path, read_metadata_only=True)
    if file.file_status.incomplete_final_segment:
        warn_of_unfinished_end(str(path))
    channels = [
        channel
        for group in file.groups()
        for channel in group.channels()
        if channel.dtype.kind in "fiuM"
    ]
    names = distinct(
        [each.name for each in channels], [f"{each.group_name}/{each.name}" for each in channels]
    )
    found = []
    for channel, name in zip(channels, names, strict=True):
        # Of several timings for one sample the last holds, and one after the last sample begins nothing.
        timings = [
            pair
            for pair in dict(file.timings.get(channel.path, [])).items()
            if pair[0] < len(channel)
        ]
        properties = {**channel.properties, **(timings[0][1] if timings else {})}
        notes = Notes(properties, file[channel.group_name].properties, file.properties)
        column = (
            Column("time", "s")
            if channel.dtype.kind == "M"
            else parse_heading(name, notes.units(1)[0])
        )
        rate = notes.rate(options, str(path))
        rate_hz = rate.hz if rate else None
        start = notes.start(options, str(path))
        series = StoredSeries(
            columns=[column],
            length=len(channel),
            runs=partial(
                _runs, channel.group_name, channel.name, _gaps(timings, f"{name} in {path}")
            ),
            rate_hz=rate_hz,
            noted_rate=rate,
            start=(start or 0) + float(properties.get("wf_start_offset", 0)),
            group=channel.group_name,
        )
        if start is None and "wf_start_offset" not in properties:
            series = replace(series, start=None)
        # LabVIEW gives a step of 1 to a signal that has no timing.
        found.append(
            replace(series, rate_hz=None, noted_rate=None)
            if rate_hz == 1 and start is None
            else series
        )
    return side_by_side(str(path), found, options, lambda: TdmsFile.open(path))


def _gaps(timings: _Timings, place: str) -> list[tuple[int, int]]:
    """The samples at which the recording was started again, each with the number lost."""
    gaps = []
    for (first, before), (number, after) in pairwise(timings):
        step_s = before.get("wf_increment")
        if step_s and abs(after["wf_increment"] / step_s - 1) > _CLOCK_DRIFT:
            raise InputError(
                f"The sample rate of {place} changes at sample {number:,}. Save the parts apart."
            )
        if not step_s or "wf_start_time" not in before:
            continue
        passed_s = (after["wf_start_time"] - before["wf_start_time"]) / np.timedelta64(1, "s")
        passed_s += after.get("wf_start_offset", 0) - before.get("wf_start_offset", 0)
        late_s = passed_s - (number - first) * step_s
        if late_s > max(2 * step_s, _STAMP_JITTER_S) + _CLOCK_DRIFT * passed_s:
            gaps.append((number, round(late_s / step_s)))
        elif passed_s < 0:
            raise InputError(
                f"Time runs back by {-late_s:.6g} s at sample {number:,} of {place}. Save the parts apart."
            )
    return gaps


def _runs(
    group: str, channel: str, gaps: Sequence[tuple[int, int]], file: Any, _: int
) -> Iterator[tuple[int, Any]]:
    coming = list(reversed(gaps))
    lost = 0
    for chunk in file[group][channel].data_chunks():
        # A chunk never spans two segments.
        while coming and coming[-1][0] <= chunk.offset:
            lost += coming.pop()[1]
        values = chunk[:]
        yield (
            chunk.offset + lost,
            (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            if values.dtype.kind == "M"
            else values,
        )
