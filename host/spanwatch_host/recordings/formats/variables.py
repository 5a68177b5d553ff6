"""Trees of named arrays, as MAT and HDF5 files are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from spanwatch_host.recordings.columns import Column, is_chosen, is_given_time, parse_heading
from spanwatch_host.recordings.contents import Contents, check_width
from spanwatch_host.recordings.formats.notes import Notes, known_properties
from spanwatch_host.recordings.formats.series import StoredSeries, distinct, side_by_side
from spanwatch_host.recordings.heading_words import ONLY_TIME
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.roles import ColumnRole, roles_by_name
from spanwatch_shared.errors import InputError

_MEASURED = (ColumnRole.SIGNAL, ColumnRole.OTHER, ColumnRole.NOTE)
_LONGEST_NOTE = 64
"""A longer array of numbers is a signal."""
_LONGEST_SETTING = 9
"""A matrix of three axes by three, such as a calibration."""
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
    short_series = _short_series(notes)
    notes = {group: known_properties(values) for group, values in notes.items()}
    leaves = distinct(
        [each.path.rpartition("/")[2] for each in variables], [each.path for each in variables]
    )
    headings = [
        parse_heading(leaf, _own_unit(variable))
        for variable, leaf in zip(variables, leaves, strict=True)
    ]
    roles = _find_roles(variables, headings, options)
    main = _main_signal(roles)
    keeps_name = _may_have_several_channels(headings, list(roles.values()), options)

    found = {}
    for variable, leaf in zip(variables, leaves, strict=True):
        known = _notes_of(variable, notes)
        if roles[variable] in _MEASURED:
            columns = _columns(name, variable, leaf, known, options, alone=variable is main)
            if keeps_name and len(columns) == 1 and not columns[0].name:
                [column] = _columns(name, variable, leaf, known, options, alone=False)
                columns = [replace(column, is_name_spare=True)]
        else:
            unit = Notes(variable.attributes).units(1)[0]
            columns = [parse_heading(leaf, unit)] * _width(variable)
        rate = known.rate(options, name)
        found[variable] = StoredSeries(
            columns=columns,
            length=max(variable.shape),
            runs=partial(_runs, variable),
            rate_hz=rate.hz if rate else None,
            noted_rate=rate,
            start=known.start(options, name),
            group=variable.path.rpartition("/")[0],
        )

    matrices = [each for each in variables if roles[each] is ColumnRole.SIGNAL and _width(each) > 1]
    if len(matrices) > 1 and not options.channels:
        listed = ", ".join(each.path for each in matrices[:8])
        example = found[matrices[0]].columns[0].name
        raise InputError(
            f"{name} holds several matrices ({listed}). Choose columns with `channels`, as in {example}."
        )
    contents = side_by_side(name, list(found.values()), options, open_file)
    contents = replace(contents, left_out=[*contents.left_out, *short_series])
    if "labelshulp" in notes.get("", {}):
        return replace(contents, usual_rate_hz=100.0, usual_unit="g")
    return contents


def _short_series(notes: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Name the arrays of numbers that are too short for a signal, but longer than a setting is."""
    return [
        name
        for values in notes.values()
        for name, value in values.items()
        if isinstance(value, np.ndarray)
        and value.dtype.kind in "fiu"
        and value.size > _LONGEST_SETTING
    ]


def _find_roles(
    variables: Sequence[Variable], headings: Sequence[Column], options: ReadOptions
) -> dict[Variable, ColumnRole]:
    """Decide each variable's role, by the user's options, its heading and its width."""
    given = {}
    for place, heading in enumerate(headings):
        if is_chosen(heading, options.channels):
            given[place] = ColumnRole.SIGNAL
        elif is_given_time(heading, options.time_column):
            given[place] = ColumnRole.TIME
    roles = dict(zip(variables, roles_by_name(headings, given), strict=True))
    for variable, heading in zip(variables, headings, strict=True):
        # A clock is one column, so `time_history` with several is none.
        is_wide_clock = roles[variable] is ColumnRole.TIME and _width(variable) > 1
        if is_wide_clock and not heading.unit and not ONLY_TIME.fullmatch(heading.words):
            roles[variable] = ColumnRole.SIGNAL
    return roles


def _main_signal(roles: Mapping[Variable, ColumnRole]) -> Variable | None:
    """Find the variable that plainly is the signal, whose name then names no channel.

    Others keep their names: that is what shows `strain` to be no acceleration.
    """
    measured = [variable for variable, role in roles.items() if role in _MEASURED]
    candidates = [variable for variable in measured if _width(variable) > 1] or measured
    if len(candidates) == 1 and roles[candidates[0]] is ColumnRole.SIGNAL:
        return candidates[0]
    return None


def _may_have_several_channels(
    headings: Sequence[Column], roles: Sequence[ColumnRole], options: ReadOptions
) -> bool:
    """Tell whether the user chooses by name, or the values may yet show a clock or a thermometer to be a channel."""
    if any(is_chosen(heading, options.channels) for heading in headings):
        return True
    has_several_clocks = roles.count(ColumnRole.TIME) > 1
    for heading, role in zip(headings, roles, strict=True):
        is_guessed = role in (ColumnRole.TIME, ColumnRole.TEMPERATURE) and not heading.unit
        if is_guessed and (_is_doubtful(heading) or has_several_clocks):
            return True
    return False


def _notes_of(variable: Variable, notes: Mapping[str, Mapping[str, Any]]) -> Notes:
    """Gather its own properties, and those of each group above it."""
    groups = variable.path.split("/")[:-1]
    above = [notes.get("/".join(groups[:depth]), {}) for depth in range(len(groups), -1, -1)]
    return Notes(variable.attributes, *above)


def _own_unit(variable: Variable) -> str:
    """Return the unit of a vector. That of a matrix may not be of all its columns."""
    return Notes(variable.attributes).units(1)[0] if _width(variable) == 1 else ""


def _is_doubtful(heading: Column) -> bool:
    """Tell whether only one of several words makes a clock or a thermometer of it."""
    return " " in heading.words and not ONLY_TIME.fullmatch(heading.words)


def _width(variable: Variable) -> int:
    return len(variable.fields) or (min(variable.shape) if len(variable.shape) == 2 else 1)


def _columns(
    name: str, variable: Variable, leaf: str, notes: Notes, options: ReadOptions, *, alone: bool
) -> list[Column]:
    width = _width(variable)
    check_width(width, f"{variable.path} in {name}")
    names = list(variable.fields)
    if not names and alone and (width > 1 or len(notes.names()) == 1):
        names = notes.names()
    if names and len(names) != width:
        if len(options.channels or ()) != width:
            raise InputError(
                f"{name} has {width} channels but {len(names)} labels. Name all {width} with `channels`."
            )
        names = []
    if not names:
        names = [""] * width if alone else _numbered(leaf, width)
    units = notes.units(width)
    if len(set(units)) == 1 and (width > 1 or not Notes(variable.attributes).units(1)[0]):
        # One unit for all does not make an acceleration of a column of times.
        return [
            replace(parse_heading(heading), shared_unit=unit or None)
            for heading, unit in zip(names, units, strict=True)
        ]
    return [parse_heading(heading, unit) for heading, unit in zip(names, units, strict=True)]


def _numbered(leaf: str, width: int) -> list[str]:
    return [leaf] if width == 1 else [f"{leaf}:{number}" for number in range(1, width + 1)]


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
