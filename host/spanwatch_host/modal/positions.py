"""Where each channel's sensor is."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from spanwatch_host.modal.directions import direction_in, node_in
from spanwatch_host.reading.delimited_layout import Row, decimal_mark, read_layout, to_number
from spanwatch_shared.errors import InputError

Positions: TypeAlias = Sequence[float] | Mapping[str, float] | str | os.PathLike[str]
"""Metres along the structure, in the channels' order or by their names, or a table with more."""
Point: TypeAlias = tuple[float, float, float]
AXES = "xyz"
_HEADINGS = {"channel": "channel", "name": "channel", "sensor": "channel", "position": "x"}
_METRES = re.compile(r"[(\[_ ]m[)\]]?$")


@dataclass(frozen=True)
class SensorPosition:
    x_m: float
    """Along the structure."""
    y_m: float = 0.0
    z_m: float = 0.0
    span: str | None = None
    direction: str = "z"
    """The axis that it measures along, with a minus in front if it points the other way."""

    @property
    def point(self) -> Point:
        return (self.x_m, self.y_m, self.z_m)

    @property
    def axis(self) -> str:
        return self.direction[-1]

    @property
    def sign(self) -> int:
        return -1 if self.direction.startswith("-") else 1


def sensors_at(positions: Positions, channels: Sequence[str]) -> list[SensorPosition]:
    """Place each channel. Its direction is the table's, else the one that its name states, else z."""
    if isinstance(positions, str | os.PathLike):
        source = str(positions)
        named = _read_table(Path(positions))
    else:
        if not isinstance(positions, Mapping):
            if len(positions) != len(channels):
                raise InputError(
                    f"`positions` has {len(positions)} numbers, for {len(channels)} channels: {', '.join(channels)}."
                )
            positions = dict(zip(channels, positions, strict=True))
        if not all(math.isfinite(x_m) for x_m in positions.values()):
            raise InputError("`positions` must be finite numbers of metres.")
        source = "`positions`"
        named = {name: SensorPosition(float(x_m), direction="") for name, x_m in positions.items()}
    named = {name.casefold(): sensor for name, sensor in named.items()} | named
    if missing := [name for name in channels if name not in named and name.casefold() not in named]:
        raise InputError(
            f"{source} has no position for {', '.join(missing)}. Add it, or choose others with `channels`."
        )
    sensors = [named.get(name) or named[name.casefold()] for name in channels]
    return [
        replace(sensor, direction=sensor.direction or direction_in(name) or "z")
        for name, sensor in zip(channels, sensors, strict=True)
    ]


def sensors_on_a_line(channels: Sequence[str]) -> list[SensorPosition]:
    """Place channels that have no positions 1 m apart. Those that a UFF file had at one node stay together."""
    points = [node_in(name) or name for name in channels]
    in_order = list(dict.fromkeys(points))
    return sensors_at([in_order.index(point) for point in points], channels)


def _read_table(path: Path) -> dict[str, SensorPosition]:
    if not path.is_file():
        raise InputError(
            f"{path} is no file. Give `positions` as metres for each channel, or as a table."
        )
    layout = read_layout(path)
    head, *rows = layout.rows
    names = [_METRES.sub("", cell.lower()).rstrip(" _") for cell in head.cells]
    headings = [_HEADINGS.get(name, name) for name in names]
    if not {"channel", "x"} <= set(headings):
        raise InputError(
            f"{path} has columns {', '.join(head.cells)[:200]}. It needs channel and x, in metres, "
            "and may have y, z, span and direction."
        )
    if stray := [
        cell
        for cell, name in zip(head.cells, headings, strict=True)
        if re.match(r"[yz][ _(\[]", name)
    ]:
        raise InputError(f"{path} has a column {stray[0]}. Give positions in metres.")
    sensors = {}
    decimal = decimal_mark(rows, layout.separator)
    for row in rows:
        cells = dict(zip(headings, row.cells, strict=False))
        if (name := cells.get("channel", "")) in sensors:
            raise InputError(f"{path}, line {row.line}: {name} is listed twice.")
        sensors[name] = _sensor(cells, decimal, row, path)
    return sensors


def _sensor(cells: Mapping[str, str], decimal: str, row: Row, path: Path) -> SensorPosition:
    metres = []
    for axis in AXES:
        default = "" if axis == "x" else "0"
        cell = cells.get(axis) or default
        value = to_number(cell, decimal)
        if value is None or not math.isfinite(value):
            raise InputError(
                f"{path}, line {row.line}: {axis} is {cell!r}. Give a number of metres."
            )
        metres.append(value)
    direction = cells.get("direction", "").lower().removeprefix("+")
    if direction and direction.removeprefix("-") not in set(AXES):
        raise InputError(
            f"{path}, line {row.line}: the direction is {direction!r}. Give x, y, z, -x, -y or -z."
        )
    return SensorPosition(metres[0], metres[1], metres[2], cells.get("span") or None, direction)
