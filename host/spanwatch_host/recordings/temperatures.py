"""Temperatures from a file of their own, laid over recordings by time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanwatch_host.recordings.columns import to_celsius
from spanwatch_host.recordings.formats import read_contents
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import Recording
from spanwatch_host.recordings.roles import ColumnRole, find_roles
from spanwatch_host.recordings.timing import date_scale
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import TEMPERATURE_EVERY_S, Block
from spanwatch_shared.errors import InputError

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
    contents = read_contents(path, options)
    table = np.concatenate([np.empty((0, len(contents.columns))), *contents.chunks()])
    roles = find_roles(contents.columns, table[:2000])
    rest = [
        place
        for place, role in enumerate(roles)
        if role not in (ColumnRole.TIME, ColumnRole.COUNTER)
    ]
    if len(roles) == 2 and roles[0] is ColumnRole.TIME:
        roles[1] = ColumnRole.TEMPERATURE
    elif len(rest) == 1 and roles[rest[0]] is ColumnRole.SIGNAL:
        roles[rest[0]] = ColumnRole.TEMPERATURE
    dated = (
        date_scale(np.fmax.reduce(table[:, roles.index(ColumnRole.TIME)], initial=0))
        if ColumnRole.TIME in roles
        else None
    )
    if dated is None or ColumnRole.TEMPERATURE not in roles:
        raise InputError(f"{path} needs a column of dates and times, and one named temperature.")
    place = roles.index(ColumnRole.TEMPERATURE)
    times = table[:, roles.index(ColumnRole.TIME)] * dated[0] + dated[1]
    celsius = to_celsius(table[:, place], contents.columns[place].unit)
    known = np.flatnonzero(np.isfinite(times + celsius))
    if not len(known):
        raise InputError(
            f"{path} has no temperature between -70 and 85 °C. Put the unit in its heading: temperature (K)."
        )
    order = known[times[known].argsort()]
    return times[order], celsius[order]
