"""What a structure's page and report add to its overview: the worst measurements, and what the plots show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.records import ListedAlert
from spanwatch_host.hub.domain.limits import VELOCITY, series_name
from spanwatch_host.hub.domain.series import Series
from spanwatch_host.hub.services.mode_readings import ModeReadings, read_modes
from spanwatch_host.hub.services.structures import events
from spanwatch_host.hub.services.structures.overview import (
    Grid,
    JoinedMode,
    Measure,
    NodeReading,
    Overview,
)
from spanwatch_host.hub.store import reports
from spanwatch_host.hub.store.baselines import Baselines
from spanwatch_shared.arrays import Floats
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.detector.reports import Report


@dataclass(frozen=True)
class ModeDetails:
    mode: JoinedMode
    worst: NodeReading
    lows_hz: Floats
    highs_hz: Floats
    """Of any node, at the overview's times."""
    levels_hz: dict[str, Floats]
    """The median of the nodes' `baseline`, `watch` and `alarm`, as far as they are known."""


@dataclass(frozen=True)
class MeasureDetails:
    measure: Measure
    lows: Floats
    highs: Floats
    peak_time: float | None
    """When it was highest, to within half an hour. None if it was not measured."""
    peak_hz: float | None
    """The frequency of the highest velocity."""


@dataclass(frozen=True)
class Details:
    overview: Overview
    readings: Mapping[str, Mapping[str, ModeReadings]]
    """By node, and by the mode's name in its series."""
    modes: list[ModeDetails]
    measures: list[MeasureDetails]
    alarms: list[ListedAlert]


def details(connection: Connection, found: Overview, now: float) -> Details:
    """Search the whole of an overview's period."""
    readings = {}
    levels = {}
    for node, series in found.series.items():
        baselines = Baselines(connection, node)
        readings[node] = read_modes(connection, node, series, baselines)
        levels[node] = _levels(found.grid, series, baselines, list(readings[node]))
    during = events.alerts_during(connection, found.structure, found.start, found.end + 1, now)
    return Details(
        found,
        readings,
        [_of_mode(found, mode, readings, levels) for mode in found.modes],
        [_of_measure(connection, found, measure) for measure in found.measures],
        [alert for alert in during if alert.severity == "alarm"],
    )


def _levels(
    grid: Grid, series: Series, baselines: Baselines, names: Sequence[str]
) -> dict[str, dict[str, Floats]]:
    means = {name: {"low": grid.spread(series, name)[2]} for name in [*names, "temperature_c"]}
    return baselines.along({"time": grid.times, "lines": means})


def _of_mode(
    found: Overview,
    mode: JoinedMode,
    readings: Mapping[str, Mapping[str, ModeReadings]],
    levels: Mapping[str, Mapping[str, Mapping[str, Floats]]],
) -> ModeDetails:
    name = f"frequency_hz:{mode.number}"
    spreads = np.array([found.grid.spread(found.series[node], name) for node in mode.nodes])
    by_kind: dict[str, list[Floats]] = {}
    for node in mode.nodes:
        for kind, hertz in levels[node].get(name, {}).items():
            by_kind.setdefault(kind, []).append(hertz)
    return ModeDetails(
        mode=mode,
        worst=NodeReading.lowest({node: readings[node][name].worst for node in mode.nodes}),
        lows_hz=np.fmin.reduce(spreads[:, 0]),
        highs_hz=np.fmax.reduce(spreads[:, 1]),
        levels_hz={kind: median(np.array(each).T) for kind, each in by_kind.items()},
    )


def _of_measure(connection: Connection, found: Overview, measure: Measure) -> MeasureDetails:
    series = found.series[measure.node]
    name = series_name(measure.name)
    lows, highs, _ = found.grid.spread(series, name)
    has_peak = measure.name == VELOCITY and name in series.names
    peak_hz = _peak_hz(connection, measure.node, series) if has_peak else None
    return MeasureDetails(measure, lows, highs, _peak_time(series, name), peak_hz)


def _peak_time(series: Series, name: str) -> float | None:
    """Give the middle of the reports that hold the highest value. A plot's step may reach past the last report."""
    if not series.count(name).any():
        return None
    row = np.nanargmax(series.values[:, 1, series.names.index(name)])
    return float(series.first[row] + series.last[row]) / 2


def _peak_hz(connection: Connection, node: str, series: Series) -> float | None:
    row = np.nan_to_num(series.values[:, 1, series.names.index("ppv_mm_s")]).argmax()
    stored = reports.between(connection, node, series.first[row], series.last[row] + 1, Report)
    found = [each.body for each in stored]
    return max(found, key=lambda report: report.ppv_mm_s or 0).ppv_hz if found else None
