"""Long tables, with a row for each channel at each time, turned into a column for each channel."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from spanwatch_host.reading.delimited_layout import is_number
from spanwatch_host.recordings.columns import (
    Column,
    column_names,
    find_time_column,
    is_chosen,
    is_given_time,
    is_time_heading,
    parse_heading,
    place_of,
    says_acceleration,
)
from spanwatch_host.recordings.contents import MAX_LOADED_BYTES, Contents, check_width
from spanwatch_host.recordings.formats.series import StoredSeries, in_memory, loaded_whole
from spanwatch_host.recordings.formats.stamps import looks_like_stamp
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.roles import ColumnRole, find_roles, roles_by_name
from spanwatch_host.recordings.timing import GapFinder, read_clock
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import default_names

_SOURCES = r"sensor|node|device|channel|axis|component|direction|field|variable|series|signal|station|location"
_SOURCES += r"|mac|address|topic|host"
_LABEL = re.compile(rf"_?({_SOURCES})([_ ]?(id|no|nr|number|name))?|id|name|tags?", re.IGNORECASE)
_UNIT = re.compile(r"units?", re.IGNORECASE)
_MEASURED = (ColumnRole.SIGNAL, ColumnRole.OTHER, ColumnRole.TEMPERATURE)
_CLOCK_ROWS = 1 << 18


def label_places(
    headings: Sequence[str],
    cells: Sequence[Sequence[str]],
    times: Sequence[Any],
    options: ReadOptions,
    name: str,
) -> list[int]:
    """The columns that say which channel a row is of, judged by each column's cells in the same few rows.

    Their values recur, and either their heading says so or they tell apart rows that have the same time.
    """
    if options.label_column:
        places = [
            place_of(options.label_column, [*map(parse_heading, headings)], "label_column", name)
        ]
    else:
        named = []
        separating = []
        for place, (heading, column) in enumerate(zip(headings, cells, strict=True)):
            labels = set(column)
            if not 1 < len(labels) <= len(column) / 2 or "" in labels or _UNIT.fullmatch(heading):
                continue
            parsed = parse_heading(heading)
            is_signal = says_acceleration(parsed) or is_chosen(parsed, options.channels)
            if is_signal or is_time_heading(heading) or is_given_time(parsed, options.time_column):
                continue
            numeric = any(map(is_number, labels))
            repeats = (
                len(set(zip(times, column, strict=False)))
                >= 0.9 * len(times)
                > 1.4 * len(set(times))
            )
            # Numbers may as well be a coarse signal, unless they take turns.
            in_turn = len(set(pairwise(column))) <= len(labels) + 2
            if _LABEL.fullmatch(heading) and (
                not numeric or in_turn or re.search("id$|^node$", heading, re.IGNORECASE)
            ):
                named.append(place)
            elif (repeats and (not numeric or in_turn)) or (not numeric and _alternates(column)):
                separating.append(place)
        places = named or separating[:1]
    return places + [
        place for place, heading in enumerate(headings) if places and _UNIT.fullmatch(heading)
    ]


def _alternates(labels: Sequence[str]) -> bool:
    """Sensors that take turns to send each have times of their own, so none repeats."""
    changes = sum(before != after for before, after in pairwise(labels))
    return (
        changes > 0.9 * len(labels)
        and len(set(labels)) < len(labels) / 8
        and not looks_like_stamp(labels[0])
    )


def pivoted(contents: Contents, options: ReadOptions, name: str) -> Contents:
    unused: dict[str, None] = {}
    wide = loaded_whole(name, partial(_series, contents, options, name, unused), options)
    return replace(
        wide,
        start=wide.start or contents.start,
        unit=contents.unit,
        left_out=[*contents.left_out, *unused, *wide.left_out],
    )


def _series(
    contents: Contents, options: ReadOptions, name: str, unused: dict[str, None]
) -> list[StoredSeries]:
    """Make a series of each measurement of each label, and note the names of the other columns in `unused`."""
    groups = _by_label(contents, name)
    columns = contents.columns
    labels = {
        place: list(column.labels)
        for place, column in enumerate(columns)
        if column.labels is not None
    }
    columns_read = [column for column in columns if column.labels is None]
    longest = max(
        groups.values(),
        key=lambda parts: sum(map(len, parts)),
        default=[np.empty((0, len(columns_read)))],
    )
    asked = [channel.rpartition("/")[2] for channel in options.channels or () if "/" in channel]
    chosen = {
        place: ColumnRole.SIGNAL
        for place, column in enumerate(columns_read)
        if is_chosen(column, asked)
    }
    roles = find_roles(columns_read, _head(longest, 2000), chosen, is_recording=True)
    timed = find_time_column(columns_read, options.time_column, name)
    timed = roles.index(ColumnRole.TIME) if timed is None and ColumnRole.TIME in roles else timed
    measured = [place for place, role in enumerate(roles) if role in _MEASURED]
    # A number that only stands for the label, as a series' number does, is no measurement.
    numbering = [
        place
        for place in measured
        if not columns_read[place].unit
        and place not in chosen
        and all(
            (part[:, place] == parts[0][0, place]).all()
            for parts in groups.values()
            for part in parts
        )
    ]
    measured = [place for place in measured if place not in numbering] or measured
    for place, heading in enumerate(column_names(columns_read)):
        if place not in (timed, *measured):
            unused[heading] = None
    for place, default in zip(measured, default_names(len(measured)), strict=True):
        columns_read[place] = replace(columns_read[place], name=columns_read[place].name or default)
    found = []
    for key, parts in sorted(groups.items()):
        said = {
            place: texts[code] for (place, texts), code in zip(labels.items(), key, strict=True)
        }
        unit = "".join(
            said.pop(place) for place in labels if _UNIT.fullmatch(columns[place].name or "")
        )
        label = "/".join(said.values())
        rate_hz = contents.rate_hz or options.rate_hz
        start = None
        gaps: list[list[tuple[int, int]]] = [[]] * len(parts)
        if timed is not None:
            for number, part in enumerate(parts):
                parts[number] = (
                    part if (dated := np.isfinite(part[:, timed])).all() else part[dated]
                )
            if len(times := _head([part[:, timed] for part in parts], _CLOCK_ROWS)) > 1:
                where = f"{name}, in the rows of {label},"
                clock = read_clock(
                    times, columns_read[timed].unit or columns_read[timed].name, rate_hz, where
                )
                finder = GapFinder(clock, where)
                rate_hz = clock.rate_hz
                start = times[0] * clock.scale + clock.shift
                gaps = [finder.find(part[:, timed] * clock.scale + clock.shift) for part in parts]
        for value in measured:
            found.append(
                StoredSeries(
                    columns=[_column(label, unit, columns_read[value], alone=len(measured) == 1)],
                    length=sum(map(len, parts)),
                    runs=in_memory([*_runs([part[:, value] for part in parts], gaps)]),
                    rate_hz=rate_hz,
                    start=start,
                )
            )
    return found


def _head(parts: Sequence[Floats], rows: int) -> Floats:
    enough = int(np.searchsorted(np.cumsum([*map(len, parts)]), rows)) + 1
    return np.concatenate(parts[:enough])[:rows]


def _runs(
    parts: Sequence[Floats], gaps: Sequence[Sequence[tuple[int, int]]]
) -> Iterator[tuple[int, Floats]]:
    number = 0
    for part, found in zip(parts, gaps, strict=True):
        firsts, losses = zip((0, 0), *found, strict=True)
        for lost, run in zip(losses, np.split(part, firsts[1:]), strict=True):
            yield number + lost, run
            number += lost + len(run)


def _column(label: str, unit: str, value: Column, *, alone: bool) -> Column:
    if not alone:
        return replace(value, name=f"{label}/{value.name}", heading=f"{label}/{value.title}")
    column = parse_heading(label, unit)
    # One unit for all does not make an acceleration of a temperature.
    is_signal = roles_by_name([column]) == [ColumnRole.SIGNAL]
    return replace(column, unit=column.unit or value.unit, heading=None) if is_signal else column


def _by_label(contents: Contents, name: str) -> dict[tuple[int, ...], list[Floats]]:
    """Each channel's rows without their labels, in the parts in which they were read, to spare a copy."""
    groups: dict[tuple[int, ...], list[Floats]] = {}
    size = 0
    is_label = np.array([column.labels is not None for column in contents.columns])
    for chunk in contents.chunks():
        rows = np.flatnonzero(np.isfinite(chunk[:, is_label]).all(axis=1))
        codes = chunk[:, is_label][rows].astype(np.int64)
        values = chunk[:, ~is_label][rows]
        if not len(rows):
            continue
        order = np.lexsort(codes.T)
        for group in np.split(order, np.flatnonzero(np.diff(codes[order], axis=0).any(axis=1)) + 1):
            groups.setdefault(tuple(codes[group[0]].tolist()), []).append(values[group])
        check_width(len(groups), name)
        if (size := size + values.nbytes) > MAX_LOADED_BYTES:
            raise InputError(
                f"{name} has a row for each channel at each time, and is over the limit of {MAX_LOADED_BYTES // 2**30} "
                "GiB for such a table. Split it, or save it with a column for each channel."
            )
    return groups
