"""Temperatures from a file of their own, laid over recordings by time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanwatch_host.recordings.columns import Column, column_names, to_celsius
from spanwatch_host.recordings.formats import read_contents
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import Recording
from spanwatch_host.recordings.roles import ColumnRole, find_roles, find_thermometer, places_with
from spanwatch_host.recordings.timing import date_scale
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import TEMPERATURE_EVERY_S, Block
from spanwatch_shared.errors import InputError

log = logging.getLogger(__name__)

_REACH_S = 3 * 3600
"""A temperature is unknown further than this from any reading."""


def read_temperatures(path: Path, options: ReadOptions) -> Callable[[float], float | None]:
    """Read a table into a function that gives the temperature in °C at a Unix time, if it is known."""
    times, celsius = _read(path, options)

    def at(time: float) -> float | None:
        after = int(np.searchsorted(times, time))
        near = slice(max(0, after - 1), after + 1)
        return (
            float(np.interp(time, times[near], celsius[near]))
            if np.abs(times[near] - time).min() <= _REACH_S
            else None
        )

    return at


def with_temperatures(
    recordings: Sequence[Recording], path: Path, options: ReadOptions, *, must_match: bool = True
) -> list[Recording]:
    at = read_temperatures(path, options)

    def overlay(recording: Recording) -> Recording:
        def blocks() -> Iterator[Block]:
            for block in recording.blocks():
                stride = round(TEMPERATURE_EVERY_S * block.rate_hz)
                for first in range(0, len(block.samples), stride):
                    part = block.part(first, first + stride)
                    yield replace(part, temperature_c=at(part.time or 0))

        return replace(recording, blocks=blocks)

    for recording in recordings:
        if recording.start is None:
            raise InputError(
                f"{recording.name} has no date, so the temperatures in {path} cannot be matched to it."
            )
    if must_match and all(at(recording.start or 0) is None for recording in recordings):
        raise InputError(
            f"{path} has no temperature within three hours of the start of any recording."
        )
    return [overlay(recording) for recording in recordings]


def _read(path: Path, options: ReadOptions) -> tuple[Floats, Floats]:
    # The names of columns and lines among the options are the recordings', not this table's.
    contents = read_contents(
        path, ReadOptions(day_first=options.day_first, decimal=options.decimal)
    )
    columns = contents.columns
    table = np.concatenate([np.empty((0, len(columns))), *contents.chunks()])
    roles = find_roles(columns, table[:2000])
    clock = next(iter(places_with(roles, ColumnRole.TIME)), None)
    dated = None if clock is None else date_scale(np.fmax.reduce(table[:, clock], initial=0))
    place = find_thermometer(columns, roles)
    if place is None:
        place = _only_measurement(columns, roles)
    if clock is None or dated is None or place is None:
        raise InputError(f"{path} needs a column of dates and times, and one named temperature.")
    _warn_of_others(path, columns, roles, place)

    times = table[:, clock] * dated[0] + dated[1]
    celsius = to_celsius(table[:, place], columns[place].unit)
    known = np.flatnonzero(np.isfinite(times + celsius))
    if not len(known):
        raise InputError(
            f"{path} has no temperature between -70 and 85 °C. Put the unit in its heading: temperature (K)."
        )
    order = known[times[known].argsort()]
    return times[order], celsius[order]


def _only_measurement(columns: Sequence[Column], roles: Sequence[ColumnRole]) -> int | None:
    """Find the one column beside the times, unless its heading shows another quantity."""
    if len(roles) == 2 and roles[0] is ColumnRole.TIME:
        is_other = roles[1] is ColumnRole.OTHER and columns[1].unit not in ("deg", "°")
        return None if is_other else 1
    rest = places_with(roles, ColumnRole.SIGNAL, ColumnRole.OTHER, ColumnRole.NOTE)
    return rest[0] if [roles[place] for place in rest] == [ColumnRole.SIGNAL] else None


def _warn_of_others(
    path: Path, columns: Sequence[Column], roles: Sequence[ColumnRole], used: int
) -> None:
    """Say so if the table has several thermometers, in columns or in rows of their own."""
    names = column_names(columns)
    unused = [names[place] for place in places_with(roles, ColumnRole.TEMPERATURE) if place != used]
    if unused:
        log.warning(
            "The temperature is %s in %s, not %s. Put the one to use first.",
            names[used],
            path,
            ", ".join(unused),
        )
    for name, column in zip(names, columns, strict=True):
        if len(column.labels or ()) > 1:
            log.warning(
                "The temperatures in %s are mixed from rows that differ in %s. Keep one thermometer's rows.",
                path,
                name,
            )
