"""Finds the latest and the worst measurement of each of a node's modes in a period."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from spanwatch_host.hub.domain.series import Series
from spanwatch_host.hub.store import hours
from spanwatch_host.hub.store.baselines import Baselines
from spanwatch_host.reporting.quantities import Reading, Readings
from spanwatch_shared.arrays import Floats, Ints

_READ_AT_ONCE_S = 4 * 86400
_MARGIN_S = 0.01
"""A time is read back with fewer digits than it is looked up by."""


@dataclass(frozen=True)
class ModeReadings:
    latest: Reading
    worst: Reading


def read_modes(
    connection: Connection, node: str, series: Series, baselines: Baselines
) -> dict[str, ModeReadings]:
    """Give the readings of each mode that was measured, by its name in `series`. Each is of one report."""
    latest = read_latest(connection, node, series, baselines)
    bounds = _bounds(series, baselines)
    worst = dict(latest)

    def search(rows: list[int]) -> None:
        for opened in _open(connection, node, series, baselines, np.unique(np.array(rows, int))):
            for name in opened.keys() & worst.keys():
                worst[name] = min(worst[name], opened[name].worst(), key=Reading.rank)

    # First the hour of each mode's clearest drop, and then every hour that could hold a worse one.
    search([each.clearest_row for each in bounds.values()])
    search([row for name, each in bounds.items() for row in each.rows_under(worst[name])])
    return {name: ModeReadings(latest[name], worst[name]) for name in latest}


def read_latest(
    connection: Connection, node: str, series: Series, baselines: Baselines
) -> dict[str, Reading]:
    """Give only the latest reading of each mode, which is quick however long the period is."""
    rows = {name: np.flatnonzero(series.count(name))[-1] for name in _measured_modes(series)}
    found: dict[str, Reading] = {}
    for opened in _open(connection, node, series, baselines, np.unique(list(rows.values()))):
        found |= {name: readings.latest() for name, readings in opened.items() if name in rows}
    return found


@dataclass(frozen=True)
class _Bounds:
    """For each row of a series, the range in which its worst report lies, as a share of the baseline."""

    lows_hz: Floats
    least: Floats
    most: Floats

    @property
    def clearest_row(self) -> int:
        return int(np.nanargmin(self.most if np.isfinite(self.most).any() else self.lows_hz))

    def rows_under(self, reading: Reading) -> list[int]:
        return list(np.flatnonzero(self.least - 1 < reading.against_baseline).tolist())


def _open(
    connection: Connection, node: str, series: Series, baselines: Baselines, rows: Ints
) -> Iterator[dict[str, Readings]]:
    """Read the reports that ascending rows sum up. Rows that follow one another are read together."""
    if not len(rows):
        return
    is_apart = (np.diff(rows) > 1) | (np.diff(series.first[rows] // _READ_AT_ONCE_S) != 0)
    for run in np.split(rows, np.flatnonzero(is_apart) + 1):
        first = series.first[run]
        last = series.last[run]
        # The summaries stand in for reports that have been deleted since.
        found = _as_readings(Series(series.names, first, last, series.values[run]), baselines)
        if (last > first).any():
            reports = hours.read(connection, node, first[0] - _MARGIN_S, last[-1] + _MARGIN_S)
            found |= _as_readings(reports, baselines)
        yield found


def _measured_modes(series: Series) -> list[str]:
    return [
        name
        for name in series.names
        if name.startswith("frequency_hz:") and series.count(name).any()
    ]


def _lows(series: Series) -> dict[str, dict[str, Floats]]:
    return {name: {"low": series.values[:, 0, column]} for column, name in enumerate(series.names)}


def _as_readings(series: Series, baselines: Baselines) -> dict[str, Readings]:
    lows = _lows(series)
    levels = baselines.along({"time": series.first, "lines": lows})
    return {
        name: Readings(series.first, lows[name]["low"], levels.get(name, {}))
        for name in _measured_modes(series)
    }


def _bounds(series: Series, baselines: Baselines) -> dict[str, _Bounds]:
    """Set each row's lowest frequency against the baselines that its times and temperatures allow."""
    lows = _lows(series)
    extremes = [lows]
    if "temperature_c" in lows:
        warmest = {"high": series.values[:, 1, series.names.index("temperature_c")]}
        extremes.append(lows | {"temperature_c": warmest})
    corners = [
        baselines.along({"time": times, "lines": lines})
        for times in (series.first, series.last)
        for lines in extremes
    ]
    unknown = series.first * np.nan
    found = {}
    for name in _measured_modes(series):
        levels_hz = [each.get(name, {}).get("baseline", unknown) for each in corners]
        lows_hz = lows[name]["low"]
        found[name] = _Bounds(
            lows_hz, lows_hz / np.fmax.reduce(levels_hz), lows_hz / np.fmin.reduce(levels_hz)
        )
    return found
