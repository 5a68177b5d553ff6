"""Trees of named arrays, as MAT and HDF5 files are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from spanwatch_host.recordings.columns import Column, is_chosen, parse_heading
from spanwatch_host.recordings.contents import Contents, check_width
from spanwatch_host.recordings.formats.notes import Notes, known_properties
from spanwatch_host.recordings.formats.series import StoredSeries, distinct, side_by_side
from spanwatch_host.recordings.heading_words import ONLY_TIME
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.roles import ColumnRole, find_roles
from spanwatch_shared.errors import InputError

_LONGEST_NOTE = 64
"""A longer array of numbers is a signal."""
_TILES_AT_ONCE = 2048
"""HDF5 takes some kilobytes for each stored chunk that one read touches."""


@dataclass(frozen=True, eq=False)
class Variable:
    path: str
    """Its groups and its name, with slashes between."""
    shape: tuple[int, ...]
    fields: Sequence[str] = ()
    """The numeric fields, if it is an array of records."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    tile_rows: int | None = None
    """How many samples are stored together, if they can only be unpacked together."""


def is_signal(shape: tuple[int, ...], dtype: Any) -> bool:
    return (
        len(shape) in (1, 2)
        and max(shape) > _LONGEST_NOTE
        and (dtype.kind in "fiu" or bool(dtype.names))
    )


def from_variables(
    name: str,
    variables: Sequence[Variable],
    notes: Mapping[str, Mapping[str, Any]],
    options: ReadOptions,
    open_file: Callable[[], AbstractContextManager[Any]],
) -> Contents:
    """`notes` has the small values of each group. The open file gives a variable's array by its path."""
    notes = {group: known_properties(values) for group, values in notes.items()}
    leaves = distinct(
        [each.path.rpartition("/")[2] for each in variables], [each.path for each in variables]
    )
    headings = [
        parse_heading(leaf, _own_unit(variable))
        for variable, leaf in zip(variables, leaves, strict=True)
    ]
    chosen = {
        place: ColumnRole.SIGNAL
        for place, heading in enumerate(headings)
        if is_chosen(heading, options.channels)
    }
    roles = find_roles(headings, np.empty((0, len(headings))), chosen)
    for place, variable in enumerate(variables):
        # A clock is one column, so `time_history` with several is none.
        if roles[place] is ColumnRole.TIME and _width(variable) > 1:
            is_only_time = ONLY_TIME.fullmatch(headings[place].words) or headings[place].unit
            roles[place] = ColumnRole.TIME if is_only_time else ColumnRole.SIGNAL
    # Its values may yet show such a vector to be a channel, and the others then need their names.
    has_doubtful_name = any(
        role in (ColumnRole.TIME, ColumnRole.TEMPERATURE) and _is_doubtful(heading)
        for heading, role in zip(headings, roles, strict=True)
    )
    signals = {
        each
        for each, role in zip(variables, roles, strict=True)
        if role in (ColumnRole.SIGNAL, ColumnRole.OTHER, ColumnRole.NOTE)
    }
    matrices = [each for each in variables if each in signals and _width(each) > 1]
    accelerations = [
        each for each, role in zip(variables, roles, strict=True) if role is ColumnRole.SIGNAL
    ]
    found = []
    for variable, leaf in zip(variables, leaves, strict=True):
        groups = variable.path.split("/")[:-1]
        above = [notes.get("/".join(groups[:depth]), {}) for depth in range(len(groups), -1, -1)]
        known = Notes(variable.attributes, *above)
        if variable in signals:
            # Its name is kept unless it is plainly the signal: that is what shows `strain` to be no acceleration.
            alone = (len(signals) == 1 or matrices == [variable]) and variable in accelerations
            if _width(variable) == 1 and (chosen or has_doubtful_name):
                alone = alone and len(known.names()) == 1
            columns = _columns(name, variable, leaf, known, alone)
        else:
            columns = [parse_heading(leaf, Notes(variable.attributes).units(1)[0])] * _width(
                variable
            )
        rate = known.rate(options, name)
        found.append(
            StoredSeries(
                columns=columns,
                length=max(variable.shape),
                runs=partial(_runs, variable),
                rate_hz=rate.hz if rate else None,
                noted_rate=rate,
                start=known.start(options, name),
                group="/".join(groups),
            )
        )
    matrices = [each for each in matrices if each in accelerations]
    if len(matrices) > 1 and not options.channels:
        listed = ", ".join(each.path for each in matrices[:8])
        example = found[variables.index(matrices[0])].columns[0].name
        raise InputError(
            f"{name} holds several matrices ({listed}). Choose columns with `channels`, as in {example}."
        )
    contents = side_by_side(name, found, options, open_file)
    if "labelshulp" in notes.get("", {}):
        return replace(contents, usual_rate_hz=100.0, usual_unit="g")
    return contents


def _own_unit(variable: Variable) -> str:
    """Return the unit of a vector. That of a matrix may not be of all its columns."""
    return Notes(variable.attributes).units(1)[0] if _width(variable) == 1 else ""


def _is_doubtful(heading: Column) -> bool:
    """Tell whether only one of several words makes a clock or a thermometer of it."""
    return not heading.unit and " " in heading.words and not ONLY_TIME.fullmatch(heading.words)


def _width(variable: Variable) -> int:
    return len(variable.fields) or (min(variable.shape) if len(variable.shape) == 2 else 1)


def _columns(name: str, variable: Variable, leaf: str, notes: Notes, alone: bool) -> list[Column]:
    width = _width(variable)
    check_width(width, f"{variable.path} in {name}")
    names = list(variable.fields) or (
        notes.names() if alone and (width > 1 or len(notes.names()) == 1) else []
    )
    if names and len(names) != width:
        raise InputError(f"{name} has {width} channels but {len(names)} labels.")
    if not names:
        names = (
            [""] * width
            if alone
            else [leaf]
            if width == 1
            else [f"{leaf}:{n}" for n in range(1, width + 1)]
        )
    units = notes.units(width)
    if len(set(units)) == 1 and (width > 1 or not Notes(variable.attributes).units(1)[0]):
        # One unit for all does not make an acceleration of a column of times.
        return [
            replace(parse_heading(heading), shared_unit=unit or None)
            for heading, unit in zip(names, units, strict=True)
        ]
    return [parse_heading(heading, unit) for heading, unit in zip(names, units, strict=True)]


def _runs(variable: Variable, file: Any, rows: int) -> Iterator[tuple[int, Any]]:
    array = file[variable.path]
    lying = variable.shape[0] < variable.shape[-1]
    if tile := variable.tile_rows:
        rows = tile * max(1, min(rows // tile, _TILES_AT_ONCE))
    for first in range(0, max(variable.shape), rows):
        run = array[:, first : first + rows].T if lying else array[first : first + rows]
        run = np.column_stack([run[part] for part in variable.fields]) if variable.fields else run
        yield first, _unpacked(run, variable.attributes)


def _unpacked(run: Any, attributes: Mapping[str, Any]) -> Any:
    """By the attributes of netCDF's conventions, with which loggers store a signal as whole numbers."""
    for name in ("_FillValue", "missing_value"):
        if name in attributes:
            run = np.where(np.isin(run, attributes[name]), np.nan, run)
    if "scale_factor" in attributes or "add_offset" in attributes:
        run = run * np.asarray(attributes.get("scale_factor", 1), float) + attributes.get(
            "add_offset", 0
        )
    return run
