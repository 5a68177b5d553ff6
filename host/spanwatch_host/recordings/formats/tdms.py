"""National Instruments' TDMS, through npTDMS."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsFile

from spanwatch_host.recordings.columns import Column, parse_heading
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.formats.notes import Notes
from spanwatch_host.recordings.formats.series import Series, distinct, side_by_side
from spanwatch_host.recordings.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Contents:
    file = TdmsFile.read_metadata(path)
    channels = [channel for group in file.groups() for channel in group.channels() if channel.dtype.kind in "fiuM"]
    names = distinct([each.name for each in channels], [f"{each.group_name}/{each.name}" for each in channels])
    found = []
    for channel, name in zip(channels, names, strict=True):
        notes = Notes(channel.properties, file[channel.group_name].properties, file.properties)
        column = Column("time", "s") if channel.dtype.kind == "M" else parse_heading(name, notes.units(1)[0])
        series = Series(
            columns=[column],
            length=len(channel),
            runs=partial(_runs, channel.group_name, channel.name),
            rate_hz=notes.rate_hz(),
            start=notes.start(options, str(path)),
            group=channel.group_name,
        )
        # LabVIEW gives a step of 1 to a signal that has no timing.
        found.append(replace(series, rate_hz=None) if series.rate_hz == 1 and series.start is None else series)
    return side_by_side(str(path), found, options, lambda: TdmsFile.open(path))


def _runs(group: str, channel: str, file: Any, _: int) -> Iterator[tuple[int, Any]]:
    for chunk in file[group][channel].data_chunks():
        values = chunk[:]
        yield (
            chunk.offset,
            (values - np.datetime64(0, "s")) / np.timedelta64(1, "s") if values.dtype.kind == "M" else values,
        )
