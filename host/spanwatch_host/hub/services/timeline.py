"""What a node's page shows along its time axis."""

from typing import Any

import msgspec
from sqlalchemy import Connection, Integer, cast, func, select

from spanwatch_host.hub.store import flashes, hours, reports
from spanwatch_host.hub.store.baselines import Baselines
from spanwatch_host.hub.store.schema import alerts, node_alerts
from spanwatch_host.reporting.local_time import in_local, zone_at
from spanwatch_host.reporting.wording import kind_in_words
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.errors import InputError

_OVER_THRESHOLD = ("watch", "alarm")
_MARKS_ACROSS = 150


class _Stated(msgspec.Struct, gc=False):
    state: str


def latest(connection: Connection, node: str, days: float, now: float) -> tuple[float, float]:
    """The last `days`, or with 0 all, from no earlier than the first report or flash."""
    first, last = reports.extent(connection, node) or (now - 3600, now)
    flashed = [
        each.finished
        for each in flashes.of_node(connection, node, now)
        if each.finished is not None
    ]
    first = min([first, *flashed])
    start = max(first, now - days * 86400) if days else first
    end = max(now, last if not days else min(last, now + 3600), start + 1)
    return start - (end - start) / 100, end + (end - start) / 100


def choose_period(
    connection: Connection,
    node: str,
    start: float | None,
    end: float | None,
    days: float,
    now: float,
) -> tuple[float, float]:
    """Check the period from `start` to `end` or, if neither is given, take the last `days`."""
    if start is None and end is None:
        return latest(connection, node, days, now)
    if start is None or end is None or end < start + 0.5:
        raise InputError("Give both start and end, with the end after the start, or neither.")
    return start, end


def plotted(
    connection: Connection, node: str, start: float, end: float, points: int
) -> dict[str, Any]:
    lines = hours.read(connection, node, start, end).lines(points)
    baselines = Baselines(connection, node)
    zone, offset_s = zone_at(end)
    numbering = baselines.numbering
    return {
        "start": start,
        "end": end,
        "period": f"{in_local(start)} to {in_local(end)}",
        "zone": zone,
        "offset_s": offset_s,
        **lines,
        "titles": {
            f"frequency_hz:{number}": numbering.name(number) for number in numbering.frequencies_hz
        },
        "levels": {
            name: {kind: hertz.tolist() for kind, hertz in levels.items()}
            for name, levels in baselines.along(lines).items()
        },
        "marks": _marks(connection, node, start, end),
    }


def last_over_threshold(connection: Connection, node: str) -> tuple[float, Report] | None:
    """The latest report in `watch` or `alarm`, and its time. Changes of state say where to look."""
    changes = (
        select(node_alerts.c.time)
        .where(node_alerts.c.node == node, node_alerts.c.state.is_not(None))
        .limit(1)
    )
    began = connection.scalar(
        changes.where(node_alerts.c.state.in_(_OVER_THRESHOLD)).order_by(node_alerts.c.time.desc())
    )
    ends = [(reports.extent(connection, node) or (0, 0))[1]]
    if began is not None:
        ends.append(
            connection.scalar(
                changes.where(node_alerts.c.time > began).order_by(node_alerts.c.time)
            )
            or began
        )
    for end in ends:
        for back_s in (3600, 86400):
            near = reports.between(connection, node, end - back_s, end + 120, _Stated)
            if over := [each.time for each in near if each.body.state in _OVER_THRESHOLD]:
                # With a margin, since a time is read back with fewer digits than it is looked up by.
                last = reports.between(connection, node, max(over) - 1, max(over) + 1, Report)
                found = max(
                    (each for each in last if each.body.state in _OVER_THRESHOLD),
                    key=lambda each: each.time,
                )
                return found.time, found.body
    return None


def _marks(connection: Connection, node: str, start: float, end: float) -> list[dict[str, Any]]:
    """Alerts of one kind that would overlap on the plot are one mark."""
    place = cast((node_alerts.c.time - start) / ((end - start) / _MARKS_ACROSS), Integer)
    within = (
        (node_alerts.c.node == node)
        & node_alerts.c.time.between(start, end)
        & (node_alerts.c.kind != "state")
    )
    said = (
        select(node_alerts.c.kind, node_alerts.c.time, place.label("place"))
        .where(within)
        .subquery()
    )
    crowds = select(said.c.kind, func.min(said.c.time), func.count()).group_by(
        said.c.kind, said.c.place
    )
    marks = [
        {
            "type": "alert",
            "time": time,
            "label": kind_in_words(kind) + (f" ×{count}" if count > 1 else ""),
        }
        for kind, time, count in connection.execute(crowds)
    ]
    silences = select(alerts.c.opened, alerts.c.last_raised).where(
        alerts.c.node == node, alerts.c.kind == "silent"
    )
    times = {time for row in connection.execute(silences) for time in row}
    marks += [{"type": "alert", "time": time, "label": kind_in_words("silent")} for time in times]
    marks += [
        {
            "type": "flash",
            "time": each.finished,
            "label": f"flash {each.order.sha256[:12]}: {each.state}",
        }
        for each in flashes.of_node(connection, node, end)
        if each.finished is not None
    ]
    return sorted(
        (mark for mark in marks if start <= mark["time"] <= end), key=lambda mark: mark["time"]
    )
