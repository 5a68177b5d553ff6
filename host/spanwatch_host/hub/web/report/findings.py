"""What the store holds about a structure in a period, in the figures that its report gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.records import ListedAlert, LogEntry
from spanwatch_host.hub.domain.history import HistoryRecord
from spanwatch_host.hub.domain.nodes import Node, by_name
from spanwatch_host.hub.domain.series import Series
from spanwatch_host.hub.services import models
from spanwatch_host.hub.services.mode_readings import ModeReadings
from spanwatch_host.hub.services.structures import events
from spanwatch_host.hub.services.structures.details import Details, details
from spanwatch_host.hub.services.structures.overview import overview
from spanwatch_host.hub.store import alerts, history, nodes, reports
from spanwatch_host.hub.store.baselines import Baselines
from spanwatch_host.reporting.local_time import start_of, zone_at
from spanwatch_host.reporting.quantities import Reading
from spanwatch_host.site.folder import Site
from spanwatch_shared.detector.reports import REPORT_S, State


@dataclass(frozen=True)
class Period:
    """Local days, both included."""

    first: date
    last: date

    @property
    def start(self) -> float:
        return start_of(self.first)

    @property
    def end(self) -> float:
        return start_of(self.last + timedelta(1))

    def __str__(self) -> str:
        return f"{self.first} to {self.last}"


@dataclass(frozen=True)
class Trend:
    """Of one mode's frequency."""

    name: str
    """In the node's series."""
    title: str
    latest: Reading
    worst: Reading
    first_hz: float
    last_hz: float
    """The means of the first day and the last."""
    lowest_hz: float
    highest_hz: float


@dataclass(frozen=True)
class NodeFindings:
    node: Node
    model: models.Figures | None
    baselines: Baselines
    series: Series
    readings: Mapping[str, ModeReadings]
    start: float
    end: float
    """The part of the period in which it was installed: from its first report, until it was revoked."""

    def minutes(self, *states: State) -> int:
        return int(sum(self.series.count(f"state:{state}").sum() for state in states or State))

    @property
    def reported_s(self) -> float:
        series = self.series
        counts = sum(
            (series.count(f"state:{state}") for state in State), np.zeros(len(series.first))
        )
        # A replay, or a clock that jumps, can crowd reports into an hour. They cover no more time for that.
        covered_s = np.minimum(counts * REPORT_S, series.last - series.first + REPORT_S).sum()
        return float(min(covered_s, self.end - self.start))

    @property
    def longest_gap_s(self) -> float:
        return float(
            (np.append(self.series.first, self.end) - np.append(self.start, self.series.last)).max()
        )

    @cached_property
    def trends(self) -> list[Trend]:
        series = self.series
        found = []
        days = series.merged(np.diff((series.first + zone_at(self.end)[1]) // 86400) != 0)
        for number in self.baselines.numbering.frequencies_hz:
            if readings := self.readings.get(name := f"frequency_hz:{number}"):
                means = days.mean(name)[days.count(name) > 0]
                low, high = series.values[:, :2, series.names.index(name)].T
                trend = Trend(
                    name=name,
                    title=self.baselines.numbering.name(number),
                    latest=readings.latest,
                    worst=readings.worst,
                    first_hz=means[0],
                    last_hz=means[-1],
                    lowest_hz=np.nanmin(low),
                    highest_hz=np.nanmax(high),
                )
                found.append(trend)
        return found


@dataclass(frozen=True)
class Findings:
    now: float
    period: Period
    nodes: list[NodeFindings]
    alerts: list[ListedAlert]
    """Those that were open at any time in the period, oldest first."""
    log: list[LogEntry]
    """What was done about those alerts."""
    history: list[HistoryRecord]
    baselines: list[events.NewBaseline]
    details: Details | None
    """What the structure's page shows of the same period. None if no node reported in it."""

    @property
    def installed(self) -> list[NodeFindings]:
        return [each for each in self.nodes if each.start < each.end]

    @property
    def alarms(self) -> list[ListedAlert]:
        return [alert for alert in self.alerts if alert.severity == "alarm"]

    @property
    def is_over(self) -> bool:
        return self.period.end <= self.now


def gather(
    connection: Connection, site: Site, structure: str, period: Period, now: float
) -> Findings:
    fleet = sorted(nodes.list_nodes(connection, now, structure=structure), key=by_name)
    raised = events.alerts_during(connection, structure, period.start, period.end, now)
    numbers = {alert.id for alert in raised}
    log = alerts.list_log(connection, alerts.AlertFilter(closed=True, structure=structure))
    whole = overview(connection, structure, fleet, period.start, period.end)
    in_detail = details(connection, whole, now) if whole else None
    return Findings(
        now=now,
        period=period,
        nodes=[_of_node(connection, site, node, period, in_detail, now) for node in fleet],
        alerts=raised,
        log=[entry for entry in reversed(log) if entry.alert in numbers],
        history=[
            record
            for node in fleet
            for record in history.list_history(connection, node.id)
            if record.time < period.end and (record.until or record.time) >= period.start
        ],
        baselines=whole.baselines if whole else [],
        details=in_detail,
    )


def _of_node(
    connection: Connection,
    site: Site,
    node: Node,
    period: Period,
    found: Details | None,
    now: float,
) -> NodeFindings:
    first, last = reports.extent(connection, node.id) or (np.inf, 0.0)
    series = found.overview.series.get(node.id) if found else None
    return NodeFindings(
        node=node,
        model=models.running_on(site, node),
        baselines=Baselines(connection, node.id),
        series=series or Series.joined([]),
        readings=found.readings.get(node.id, {}) if found else {},
        start=max(period.start, first - REPORT_S),
        end=min(period.end, last if node.state == "revoked" else now),
    )
