"""The Z24 bridge's `.aaa` files, each of one channel, and the zip files that hold an hour's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pyarrow as pa
from pyarrow import csv

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.formats import Z24_HOUR, is_recording
from spanwatch_host.recordings.formats.arrow import as_floats
from spanwatch_host.recordings.formats.series import StoredSeries, side_by_side
from spanwatch_host.recordings.formats.stamps import unix_time
from spanwatch_host.recordings.options import RATES_HZ, ReadOptions
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS

MAX_BYTES = 16 * 2**20
"""Of one channel, unpacked. The bridge's own have about 1 MiB."""
_FOOTER_BYTES = 1 << 16
_FIRST_DAY = datetime(1997, 11, 8, tzinfo=UTC)
_END = b"Timehistories end here"
_HEAD = re.compile(
    rb"[^\n]{0,256}\n[ \t]*(\d{1,9})[ \t\r]*\n[ \t]*(\d*\.?\d{1,20}(?:[eE][-+]?\d\d?\d?)?)[ \t\r]*\n"
)
_SEGMENT = re.compile(rb"Segment #\d{1,4} +Start *: *([^\r\n]{1,40})")
_LATE_S = 2.0
"""Segments are dated to the second, so only one that starts later than this follows a gap."""


@dataclass(frozen=True)
class _Channel:
    count: int
    rate_hz: float
    starts: list[float]
    """Of each segment, where the footer gives them."""
    samples: slice


def read(path: Path, options: ReadOptions, *others: Path) -> Contents:
    sources: list[tuple[Path, str | None]] = [(path, member) for member in _members(path)]
    sources = sources or [(each, None) for each in (path, *others)]
    if len(sources) > MAX_CHANNELS:
        raise InputError(f"{path} has {len(sources):,} channels, over the limit of {MAX_CHANNELS}.")
    stems = [PurePosixPath(member).stem if member else file.stem for file, member in sources]
    hours = [Z24_HOUR.fullmatch(stem) for stem in stems]
    names = [(hour and hour[4]) or stem for hour, stem in zip(hours, stems, strict=True)]
    if len(set(names)) < len(names):
        raise InputError(f"{path} holds several recordings. Unpack it, and give the folder.")
    # A channel that is not asked for may be broken without harm.
    asked = {name.casefold() for name in options.channels or ()}
    skipping = bool(asked) and asked <= {name.casefold() for name in names}
    found = []
    start = None
    for (file, member), name, hour in zip(sources, names, hours, strict=True):
        if skipping and name.casefold() not in asked:
            continue
        channel = _channel(_content(file, member), _place(file, member))
        # One converter sampled all channels together.
        start = start or (channel.starts[0] if channel.starts else _start_of(hour))
        found.append(
            StoredSeries(
                columns=[Column(name, "g")],
                length=channel.count,
                runs=partial(_runs, file, member),
                rate_hz=channel.rate_hz,
                start=start,
            )
        )
    return side_by_side(str(path), found, options)


def _members(path: Path) -> list[str]:
    if path.suffix.lower() != ".zip":
        return []
    with ZipFile(path) as archive:
        names = sorted(
            name for name in archive.namelist() if not PurePosixPath(name).name.startswith(".")
        )
    members = [name for name in names if name.lower().endswith(".aaa") and is_recording(Path(name))]
    if not members:
        raise InputError(f"{path} holds no .aaa file. Unpack it, and give the folder.")
    return members


def _place(path: Path, member: str | None) -> str:
    return f"{member} in {path}" if member else str(path)


def _content(path: Path, member: str | None) -> bytes:
    if member is None:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    else:
        with ZipFile(path) as archive, archive.open(member) as packed:
            # Python bounds what one read unpacks only for these two methods.
            if archive.getinfo(member).compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise InputError(
                    f"{_place(path, member)} is packed in an unusual way. Unpack it, and give the folder."
                )
            content = packed.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{_place(path, member)} is larger than the limit of {MAX_BYTES // 2**20} MiB."
        )
    return content


def _channel(content: bytes, place: str) -> _Channel:
    head = _HEAD.match(content[:512])
    if head is None:
        raise InputError(
            f"{place} does not start with a name, a sample count and a time step, each on a line."
        )
    if not 1 / RATES_HZ[1] <= (step_s := float(head[2])) <= 1 / RATES_HZ[0]:
        raise InputError(f"{place} has a time step of {step_s:g} s, which no accelerometer has.")
    end = content.rfind(_END)
    end = len(content) if end < 0 else end
    stamps = _SEGMENT.findall(content, end, end + _FOOTER_BYTES)
    starts = [unix_time(stamp.decode("latin_1").strip(), None) for stamp in stamps]
    dated = np.isfinite(starts).all()
    return _Channel(
        int(head[1]), float(f"{1 / step_s:.7g}"), starts if dated else [], slice(head.end(), end)
    )


def _start_of(hour: re.Match[str] | None) -> float | None:
    if hour is None:
        return None
    days = 7 * (int(hour[1]) - 1) + "ABCDEFG".index(hour[2].upper())
    return (_FIRST_DAY + timedelta(days=days, hours=int(hour[3]))).timestamp()


def _samples(path: Path, member: str | None) -> tuple[_Channel, Floats]:
    content = _content(path, member)
    place = _place(path, member)
    channel = _channel(content, place)
    try:
        table = csv.read_csv(
            pa.BufferReader(content[channel.samples].strip()),
            csv.ReadOptions(column_names=["g"], use_threads=False, block_size=len(content)),
            convert_options=csv.ConvertOptions(column_types={"g": pa.float64()}),
        )
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{place} should have one number on each line: {str(error)[:120]!a}"
        ) from error
    values = as_floats(table["g"])
    if len(values) != channel.count:
        raise InputError(
            f"{place} says that it has {channel.count:,} samples, but has {len(values):,}."
        )
    return channel, values


def _runs(path: Path, member: str | None, _file: None, _rows: int) -> Iterator[tuple[int, Any]]:
    channel, values = _samples(path, member)
    segments = (
        len(channel.starts) if channel.starts and channel.count % len(channel.starts) == 0 else 1
    )
    first = 0
    length = channel.count // segments
    for number in range(segments):
        late_s = (
            channel.starts[number] - channel.starts[number - 1] - length / channel.rate_hz
            if number
            else 0
        )
        first += round(late_s * channel.rate_hz) if late_s > _LATE_S else 0
        yield first, values[number * length : (number + 1) * length]
        first += length
