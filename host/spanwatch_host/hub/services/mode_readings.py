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

    Where a row sums up an hour, the hour is chosen by its lowest value, and the reading is one of its reports.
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

    return {
        name: ModeReadings(choose(name, rows, Readings.latest), choose(name, rows, Readings.worst))
        for name, rows in _lowest_of_rows(series, baselines).items()
    }


def _lowest_of_rows(series: Series, baselines: Baselines) -> dict[str, Readings]:
    lines = {
        name: {"low": series.values[:, 0, column], "high": series.values[:, 1, column]}
        for column, name in enumerate(series.names)
    }
    levels = baselines.along({"time": series.first, "lines": lines})
    return {
        name: Readings(
            series.first,
            line["low"],
            {kind: np.array(hertz) for kind, hertz in levels.get(name, {}).items()},
        )
        for name, line in lines.items()
        if name.startswith("frequency_hz:") and series.count(name).any()
    }
