"""What each column of a source holds, by its name: an acceleration, the temperature, or another measurement."""

import re
from collections.abc import Sequence

import numpy as np

from spanwatch_edge.sources.base import Layout
from spanwatch_edge.sources.temperature import mean_temperature
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import is_other_measurement, known_unit, metres_per_s2

_WITH_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]")
_TEMPERATURE = re.compile(r"temperature( \((deg|°)C\))?", re.IGNORECASE)


def temperature_column(names: Sequence[str] | None) -> int | None:
    return next(
        (column for column, name in enumerate(names or []) if _TEMPERATURE.fullmatch(name)), None
    )


def accelerations(names: list[str] | None) -> list[str] | None:
    return names and [
        name for column, name in enumerate(names) if column != temperature_column(names)
    ]


class Columns:
    """`scale` makes m/s² of an acceleration, unless its name has a unit of its own, as `z (g)` has.

    With no `scale`, only those with such a unit are accelerations.
    """

    def __init__(self, count: int, scale: float | None, names: Sequence[str] | None = None) -> None:
        self.count = count
        self.thermometer = temperature_column(names)
        self._channels: dict[int, str] = {}
        self._others: dict[int, str] = {}
        scales = []
        for column, heading in enumerate(names or [""] * count):
            name, unit = (
                found.groups() if (found := _WITH_UNIT.fullmatch(heading)) else (heading, "")
            )
            if known_unit(unit):
                self._channels[column] = name
                scales.append(metres_per_s2(unit))
            elif column == self.thermometer:
                continue
            elif scale is None or is_other_measurement(name, unit):
                self._others[column] = heading
            else:
                self._channels[column] = heading
                scales.append(scale)
        if not scales:
            raise InputError(
                f"`channels` names no acceleration in {', '.join(names or ())}. Mark one as in `z (g)`."
            )
        self.names = list(self._channels.values())
        self._is_named = bool(names)
        self._scales = np.array(scales + [1.0] * len(self._others))

    def layout(self, source: str, rate_hz: float) -> Layout:
        names = self.names if self._is_named else None
        return Layout(source, names, len(self.names), rate_hz, tuple(self._others.values()))

    def split(self, rows: Floats) -> tuple[Floats, float | None]:
        """The accelerations in m/s² with the other measurements behind them, and the mean temperature."""
        temperature_c = (
            None if self.thermometer is None else mean_temperature(rows[:, self.thermometer])
        )
        return rows[:, [*self._channels, *self._others]] * self._scales, temperature_c
