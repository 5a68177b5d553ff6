"""Finds the latest and the worst measurement of each of a node's modes in a period."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from sqlalchemy import Connection

from spanwatch_host.hub.domain.series import Series
from spanwatch_host.hub.store import hours
from spanwatch_host.hub.store.baselines import Baselines
from spanwatch_host.reporting.quantities import Reading, Readings


@dataclass(frozen=True)
class ModeReadings:
    latest: Reading
    worst: Reading


def read_modes(
    connection: Connection, node: str, series: Series, baselines: Baselines
) -> dict[str, ModeReadings]:
    """Give the readings of each mode that was measured, by its name in `series`.

    A reading is always one report. Where rows sum up hours, the worst is sought in the hour whose drop is
    surely the largest, so a shorter drop can be missed in an hour in which frost moves the baseline by more.
    """

    @cache
    def reports_of(row: int) -> dict[str, Readings]:
        # With a margin, since a time is read back with fewer digits than it is looked up by.
        reports = hours.read(connection, node, series.first[row] - 0.01, series.last[row] + 0.01)
        return _lowest_of_rows(reports, baselines)

    def choose(name: str, rows: Readings, pick: Callable[[Readings], Reading]) -> Reading:
        reading = pick(rows)
        row = int(np.searchsorted(series.first, reading.time))
        is_summary = series.last[row] > series.first[row]
        if is_summary and name in reports_of(row):
            return pick(reports_of(row)[name])
        return reading

    found = {}
    for name, rows in _lowest_of_rows(series, baselines).items():
        latest = choose(name, rows, Readings.latest)
        worst = choose(name, rows, Readings.worst)
        if latest.against_baseline < worst.against_baseline:
            worst = latest
        found[name] = ModeReadings(latest, worst)
    return found


def _lowest_of_rows(series: Series, baselines: Baselines) -> dict[str, Readings]:
    """Pair each row's lowest frequency with the lowest levels that its temperatures allow."""
    lows = {name: {"low": series.values[:, 0, column]} for column, name in enumerate(series.names)}
    at_coldest = at_warmest = baselines.along({"time": series.first, "lines": lows})
    if "temperature_c" in lows and (series.last > series.first).any():
        warmest = {"high": series.values[:, 1, series.names.index("temperature_c")]}
        lines = lows | {"temperature_c": warmest}
        at_warmest = baselines.along({"time": series.first, "lines": lines})
    found = {}
    for name, line in lows.items():
        if name.startswith("frequency_hz:") and series.count(name).any():
            levels_hz = {
                kind: np.fmin(hertz, at_warmest[name][kind])
                for kind, hertz in at_coldest.get(name, {}).items()
            }
            found[name] = Readings(series.first, line["low"], levels_hz)
    return found
