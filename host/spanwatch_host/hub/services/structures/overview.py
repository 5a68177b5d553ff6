"""A structure over a period: each mode as one series, what else its nodes measure, and what has changed."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import ArrayLike
from sqlalchemy import Connection

from spanwatch_host.hub.domain.limits import TILT, VELOCITY, OwnLimit, series_name
from spanwatch_host.hub.domain.mode_numbers import Numbering
from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.domain.series import Series
from spanwatch_host.hub.domain.structures import ratios
from spanwatch_host.hub.domain.structures.ratios import DAY_S, HOUR_S, RatioChange
from spanwatch_host.hub.services.mode_readings import ModeReadings, read_modes
from spanwatch_host.hub.services.structures import reading
from spanwatch_host.hub.store import hours, limits, modes, reports
from spanwatch_host.hub.store.baselines import Baselines
from spanwatch_host.reporting.quantities import Reading
from spanwatch_shared.arrays import Floats
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.detector.reports import REPORT_S, Report

_POINTS = 200
_TITLES = {TILT: "Tilt, °", VELOCITY: "Peak velocity, mm/s"}


@dataclass(frozen=True)
class JoinedMode:
    """Each figure is the median of the nodes'."""

    number: int
    name: str
    nodes: list[str]
    lows_hz: Floats
    highs_hz: Floats
    levels_hz: dict[str, Floats]
    """At the overview's times: `baseline`, `watch` and `alarm`, as far as they are known."""
    newest: Reading
    worst: Reading
    first_hz: float
    last_hz: float
    """The means at the start of the period and at its end."""

    def latest(self, line: str) -> float:
        """Give the newest reading's `measured`, `baseline`, `watch` or `alarm`, in Hz."""
        return float(getattr(self.newest, f"{line}_hz"))


@dataclass(frozen=True)
class Measure:
    """Tilt, velocity or another column, at one node."""

    node: str
    name: str
    title: str
    lows: Floats
    highs: Floats
    first: float
    last: float
    limit: OwnLimit | None
    peak_hz: float | None = None
    """The frequency of the highest velocity."""


@dataclass(frozen=True)
class Overview:
    start: float
    end: float
    """Of the reports in the period."""
    compared_s: tuple[float, float]
    """So much of its start, a day at most, is compared with so much of its end, an hour at most."""
    times: Floats
    modes: list[JoinedMode]
    measures: list[Measure]
    temperatures_c: tuple[float, float]
    nodes: list[Node]
    """Those that reported in the period."""
    ratios: RatioChange | None
    """Between those nodes. None if they were not measured at both the start and the end."""


def overview(
    connection: Connection, structure: str, nodes: Sequence[Node], start: float, end: float
) -> Overview | None:
    """None if no node reported in the period."""
    extents = [extent for node in nodes if (extent := reports.extent(connection, node.id))]
    start = max(start, min(extents, default=[end])[0])
    end = min(end, max([start, *(last + 1 for _, last in extents)]))
    least_s = REPORT_S if end - start < DAY_S else HOUR_S
    series = {
        node.id: each
        for node in nodes
        if len((each := _read(connection, node.id, start, end)).first)
    }
    if not series:
        return None
    start = min(each.first[0] for each in series.values())
    end = max(each.last[-1] for each in series.values())
    fewest_steps = 2 if least_s == REPORT_S else 1
    step_s = least_s * max(np.ceil((end - start) / _POINTS / least_s), fewest_steps)
    grid = _Grid(
        start, end, (min(DAY_S, (end - start) / 2), min(HOUR_S, (end - start) / 2)), step_s
    )
    numbering = modes.of_structure(connection, structure)
    warmth = median(np.array([grid.ends(each, "temperature_c") for each in series.values()]).T)
    reporting = [node for node in nodes if node.id in series]
    return Overview(
        start,
        end,
        grid.compared_s,
        grid.times,
        list(_modes(connection, series, numbering, grid)),
        list(_measures(connection, series, grid)),
        (float(warmth[0]), float(warmth[1])),
        reporting,
        _ratios(connection, reporting, numbering, grid),
    )


@dataclass(frozen=True)
class _Grid:
    start: float
    end: float
    compared_s: tuple[float, float]
    step_s: float

    @property
    def times(self) -> Floats:
        return self.step_s * (
            np.arange(self.start // self.step_s, self.end // self.step_s + 1) + 0.5
        )

    def spread(self, series: Series, name: str) -> Floats:
        """The lowest, the highest and the mean at each of the times."""
        table = np.full((3, len(self.times)), np.nan)
        if name in series.names:
            thin = series.merged(np.diff(series.first // self.step_s) != 0)
            places = (thin.first // self.step_s - self.start // self.step_s).astype(int)
            table[:, places] = [*thin.values[:, :2, thin.names.index(name)].T, thin.mean(name)]
        return table

    def ends(self, series: Series, name: str) -> tuple[float, float]:
        """The means at the start and at the end."""
        counts = series.count(name)
        sums = np.nan_to_num(series.mean(name)) * counts if counts.any() else counts
        until = self.start + self.compared_s[0]
        # An hour's summary that runs on past the start counts only if there is no other.
        at_start = (series.first <= until) & (series.last <= max(until, series.last[0]))
        parts = (at_start, series.last >= self.end - self.compared_s[1])
        first, last = (float(sums[part].sum() / (counts[part].sum() or np.nan)) for part in parts)
        return first, last


def _read(connection: Connection, node: str, start: float, end: float) -> Series:
    """By the hour, but for the last hour, and for a period of under a day."""
    if end - start < DAY_S:
        return hours.read(connection, node, start, end)
    cut = (end // HOUR_S - 1) * HOUR_S
    return Series.joined(
        [hours.read_hours(connection, node, start, cut), hours.read(connection, node, cut, end)]
    )


@dataclass(frozen=True)
class _NodeMode:
    """One mode as one node measured it."""

    lows_hz: Floats
    highs_hz: Floats
    levels_hz: dict[str, Floats]
    readings: ModeReadings
    ends_hz: tuple[float, float]


def _modes(
    connection: Connection, series: dict[str, Series], numbering: Numbering, grid: _Grid
) -> Iterator[JoinedMode]:
    of_nodes = {node: _node_modes(connection, node, its, grid) for node, its in series.items()}
    for number in numbering.frequencies_hz:
        name = f"frequency_hz:{number}"
        if by_node := {node: its[name] for node, its in of_nodes.items() if name in its}:
            yield _join(number, numbering.name(number), by_node)


def _node_modes(
    connection: Connection, node: str, series: Series, grid: _Grid
) -> dict[str, _NodeMode]:
    baselines = Baselines(connection, node)
    readings = read_modes(connection, node, series, baselines)
    spreads = {name: grid.spread(series, name) for name in [*readings, "temperature_c"]}
    means = {name: {"low": mean} for name, (_, _, mean) in spreads.items()}
    levels = baselines.along({"time": grid.times, "lines": means})
    return {
        name: _NodeMode(
            spreads[name][0], spreads[name][1], levels.get(name, {}), its, grid.ends(series, name)
        )
        for name, its in readings.items()
    }


def _join(number: int, name: str, by_node: dict[str, _NodeMode]) -> JoinedMode:
    measured = list(by_node.values())
    kinds = dict.fromkeys(kind for each in measured for kind in each.levels_hz)
    levels_hz = {
        kind: _median([each.levels_hz[kind] for each in measured if kind in each.levels_hz])
        for kind in kinds
    }
    # A node that has fallen silent has no say in what is latest.
    latest = [each.readings.latest for each in measured]
    since = max(each.time for each in latest) - HOUR_S
    newest = _median([astuple(each) for each in latest if each.time >= since])
    worst = sorted(
        (each.readings.worst for each in measured),
        key=lambda each: (np.isnan(each.against_baseline), each.against_baseline),
    )
    first_hz, last_hz = _median([each.ends_hz for each in measured]).tolist()
    return JoinedMode(
        number=number,
        name=name,
        nodes=list(by_node),
        lows_hz=_median([each.lows_hz for each in measured]),
        highs_hz=_median([each.highs_hz for each in measured]),
        levels_hz=levels_hz,
        newest=Reading(*newest.tolist()),
        worst=worst[(len(worst) - 1) // 2],
        first_hz=first_hz,
        last_hz=last_hz,
    )


def _median(of_nodes: Sequence[ArrayLike]) -> Floats:
    return median(np.array(of_nodes).T)


def _measures(connection: Connection, series: dict[str, Series], grid: _Grid) -> Iterator[Measure]:
    """One that has a limit is listed even if it was not measured."""
    own_limits = limits.of_nodes(connection, list(series))
    for node, its in series.items():
        limited = {limit.measure: limit for limit in own_limits.get(node, ())}
        titles = [name.removeprefix("other:") for name in its.names if name.startswith("other:")]
        for measure in dict.fromkeys([*_TITLES, *titles, *limited]):
            name = series_name(measure)
            title = _TITLES.get(measure, measure)
            if its.count(name).any() or measure in limited:
                lows, highs, _ = grid.spread(its, name)
                peak_hz = (
                    _peak_hz(connection, node, its)
                    if measure == VELOCITY and name in its.names
                    else None
                )
                yield Measure(
                    node,
                    measure,
                    title,
                    lows,
                    highs,
                    *grid.ends(its, name),
                    limited.get(measure),
                    peak_hz,
                )


def _peak_hz(connection: Connection, node: str, series: Series) -> float | None:
    row = np.nan_to_num(series.values[:, 1, series.names.index("ppv_mm_s")]).argmax()
    found = [
        each.body
        for each in reports.between(
            connection, node, series.first[row], series.last[row] + 1, Report
        )
    ]
    return max(found, key=lambda report: report.ppv_mm_s or 0).ppv_hz if found else None


def _ratios(
    connection: Connection, nodes: Sequence[Node], numbering: Numbering, grid: _Grid
) -> RatioChange | None:
    if len(nodes) < 2:
        return None
    names = [node.id for node in nodes]
    first, last = (
        ratios.summarise(reading.windows(connection, names, numbering, *period))
        for period in (
            (grid.start, grid.start + grid.compared_s[0]),
            (grid.end - grid.compared_s[1], grid.end),
        )
    )
    return ratios.compare(first, last, [node.span for node in nodes]) if first and last else None
