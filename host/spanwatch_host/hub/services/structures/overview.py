"""A structure over a period: each mode as one series, what else its nodes measure, and what has changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from spanwatch_host.hub.domain.limits import TILT, VELOCITY, OwnLimit, series_name
from spanwatch_host.hub.domain.mode_numbers import Numbering
from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.domain.series import Series
from spanwatch_host.hub.domain.structures import ratios
from spanwatch_host.hub.domain.structures.ratios import DAY_S, HOUR_S, RatioChange
from spanwatch_host.hub.services.mode_readings import read_latest
from spanwatch_host.hub.services.structures import reading
from spanwatch_host.hub.services.structures.events import NewBaseline, new_baselines
from spanwatch_host.hub.store import hours, limits, modes, reports
from spanwatch_host.hub.store.baselines import Baselines
from spanwatch_host.reporting.quantities import Reading
from spanwatch_shared.arrays import Floats
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.detector.reports import REPORT_S

_POINTS = 200
_LATEST_WITHIN_S = HOUR_S
_TITLES = {TILT: "Tilt, °", VELOCITY: "Peak velocity, mm/s"}


@dataclass(frozen=True)
class NodeReading:
    """One measurement, and the node that made it."""

    node: str
    reading: Reading

    @classmethod
    def lowest(cls, by_node: Mapping[str, Reading]) -> "NodeReading":
        """Choose the lowest against its baseline. A median would hide a drop that one node sees."""
        node = min(by_node, key=lambda node: by_node[node].rank())
        return cls(node, by_node[node])


@dataclass(frozen=True)
class JoinedMode:
    number: int
    name: str
    nodes: list[str]
    latest: NodeReading
    first_hz: float
    last_hz: float
    """The median of the nodes' means, at the start of the period and at its end."""


@dataclass(frozen=True)
class Measure:
    """Tilt, velocity or another column, at one node."""

    node: str
    name: str
    title: str
    first: float
    last: float
    limit: OwnLimit | None


@dataclass(frozen=True)
class Overview:
    structure: str
    grid: "Grid"
    series: dict[str, Series]
    """By node."""
    modes: list[JoinedMode]
    measures: list[Measure]
    temperatures_c: tuple[float, float]
    nodes: list[Node]
    """Those that reported in the period."""
    baselines: list[NewBaseline]
    ratios: RatioChange | None
    """Between those nodes. None if they were not measured at both the start and the end."""
    ratios_since: float | None
    """The start of a new baseline, if they are compared from then and not from the period's start."""

    @property
    def start(self) -> float:
        """Give the time of the first report in the period."""
        return self.grid.start

    @property
    def end(self) -> float:
        """Give the time of the last report in the period."""
        return self.grid.end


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
    grid = Grid(start, end, step_s)
    numbering = modes.of_structure(connection, structure)
    warmth = median(np.array([grid.ends(each, "temperature_c") for each in series.values()]).T)
    reporting = [node for node in nodes if node.id in series]
    baselines = new_baselines(connection, list(series), start, end)
    # What a person has accepted as the new normal is no longer a change that has a place.
    since = max([start, *(each.healthy_since or start for each in baselines)])
    return Overview(
        structure=structure,
        grid=grid,
        series=series,
        modes=list(_modes(connection, series, numbering, grid)),
        measures=list(_measures(connection, series, grid)),
        temperatures_c=(float(warmth[0]), float(warmth[1])),
        nodes=reporting,
        baselines=baselines,
        ratios=_ratios(connection, reporting, numbering, Grid(min(since, end), end, step_s)),
        ratios_since=since if since > start else None,
    )


@dataclass(frozen=True)
class Grid:
    """The steps in which a period is plotted, and the parts of it that are compared."""

    start: float
    end: float
    step_s: float

    @property
    def compared_s(self) -> tuple[float, float]:
        """Give how much of the start, a day at most, is compared with how much of the end, an hour at most."""
        half_s = (self.end - self.start) / 2
        return min(DAY_S, half_s), min(HOUR_S, half_s)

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
    """Read by the hour, but for the last hour, and for a period of under a day."""
    if end - start < DAY_S:
        return hours.read(connection, node, start, end)
    # Summaries are of whole hours of UTC, and in some zones a day does not begin on one.
    first_hour = start + -start % HOUR_S
    last_hour = (end // HOUR_S - 1) * HOUR_S
    parts = [
        hours.read(connection, node, start, first_hour),
        hours.read_hours(connection, node, first_hour, last_hour),
        hours.read(connection, node, last_hour, end),
    ]
    return Series.joined(parts)


def _modes(
    connection: Connection, series: dict[str, Series], numbering: Numbering, grid: Grid
) -> Iterator[JoinedMode]:
    of_nodes = {
        node: read_latest(connection, node, its, Baselines(connection, node))
        for node, its in series.items()
    }
    for number in numbering.frequencies_hz:
        name = f"frequency_hz:{number}"
        latest = {node: its[name] for node, its in of_nodes.items() if name in its}
        if not latest:
            continue
        # A node that has fallen silent has no say in what is latest.
        since = max(each.time for each in latest.values()) - _LATEST_WITHIN_S
        recent = {node: each for node, each in latest.items() if each.time >= since}
        ends_hz = np.array([grid.ends(series[node], name) for node in latest])
        first_hz, last_hz = median(ends_hz.T).tolist()
        yield JoinedMode(
            number=number,
            name=numbering.name(number),
            nodes=list(latest),
            latest=NodeReading.lowest(recent),
            first_hz=first_hz,
            last_hz=last_hz,
        )


def _measures(connection: Connection, series: dict[str, Series], grid: Grid) -> Iterator[Measure]:
    """One that has a limit is listed even if it was not measured."""
    own_limits = limits.of_nodes(connection, list(series))
    for node, its in series.items():
        limited = {limit.measure: limit for limit in own_limits.get(node, ())}
        titles = [name.removeprefix("other:") for name in its.names if name.startswith("other:")]
        for measure in dict.fromkeys([*_TITLES, *titles, *limited]):
            name = series_name(measure)
            title = _TITLES.get(measure, measure)
            if its.count(name).any() or measure in limited:
                yield Measure(node, measure, title, *grid.ends(its, name), limited.get(measure))


def _ratios(
    connection: Connection, nodes: Sequence[Node], numbering: Numbering, grid: Grid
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
