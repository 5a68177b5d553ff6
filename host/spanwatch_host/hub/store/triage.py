"""Triage notes, and the facts that only they need."""

from collections.abc import Collection
from dataclasses import dataclass

import msgspec
from sqlalchemy import Connection, exists, func, select

from spanwatch_host.hub.domain.alerts.episodes import Episode
from spanwatch_host.hub.domain.alerts.records import LogEntry
from spanwatch_host.hub.domain.alerts.triage import TriageNote
from spanwatch_host.hub.store.database import upsert
from spanwatch_host.hub.store.schema import (
    alert_log,
    alerts,
    episodes,
    nodes,
    report_blocks,
    reports,
    triage_notes,
)
from spanwatch_shared.protocol.messages import SHOCK

_SAME_TIME_S = 90.0
"""Clocks that are further apart raise `wrong_clock`."""


@dataclass(frozen=True, slots=True)
class Subject:
    """An alert that has a note, or should have one."""

    id: int
    structure: str
    notice: int
    last_raised: float
    last_occurred: float
    noted: int | None
    """The notice that its note was made for."""


def subjects(connection: Connection, closed_since: float) -> list[Subject]:
    """List the alarms, and then the shocks, that are open, were closed lately, or lack a note. Newest first."""
    is_alarm = alerts.c.severity == "alarm"
    is_live = (
        alerts.c.closed.is_(None)
        | (alerts.c.closed > closed_since)
        | triage_notes.c.alert.is_(None)
    )
    query = (
        select(alerts.c.id, nodes.c.structure, *alerts.c["notice", "last_raised", "last_occurred"])
        .add_columns(triage_notes.c.notice)
        .select_from(alerts.join(nodes).outerjoin(triage_notes))
        .where(
            is_alarm | (alerts.c.kind == SHOCK),
            is_live,
            exists().where(episodes.c.alert == alerts.c.id),
        )
        .order_by(alerts.c.closed.is_not(None), ~is_alarm, alerts.c.last_raised.desc())
    )
    return [Subject(*row) for row in connection.execute(query)]


def note_of(connection: Connection, alert: int) -> TriageNote | None:
    return decoded(
        connection.scalar(select(triage_notes.c.note).where(triage_notes.c.alert == alert))
    )


def decoded(text: str | None) -> TriageNote | None:
    """Read a stored note. One that cannot be read counts as none, so that it holds up no message."""
    try:
        return msgspec.json.decode(text, type=TriageNote) if text else None
    except msgspec.DecodeError:
        return None


def save(connection: Connection, subject: Subject, note: TriageNote) -> None:
    row = {"notice": subject.notice, "note": msgspec.json.encode(note).decode()}
    adding = upsert(connection, triage_notes).values(alert=subject.id, **row)
    connection.execute(adding.on_conflict_do_update(index_elements=["alert"], set_=row))


def magnitudes_during(
    connection: Connection, names: Collection[str], episode: Episode
) -> dict[str, float]:
    """Give, by node, the largest episode of the same kind that overlaps this one."""
    query = select(episodes.c.node, func.max(episodes.c.magnitude)).group_by(episodes.c.node)
    query = query.where(episodes.c.node.in_(names), episodes.c.kind == episode.kind)
    query = query.where(
        episodes.c.ended.is_(None) | (episodes.c.ended >= episode.started - _SAME_TIME_S)
    )
    if episode.ended is not None:
        query = query.where(episodes.c.started <= episode.ended + _SAME_TIME_S)
    return dict(connection.execute(query).all())


def count_reports(connection: Connection, names: Collection[str], start: float, end: float) -> int:
    """Count these nodes' reports in and about a period, without unpacking any. It changes when one arrives late."""
    rows = select(func.count()).where(reports.c.node.in_(names), reports.c.time.between(start, end))
    blocks = report_blocks.c
    packed = select(func.sum(blocks.reports)).where(blocks.node.in_(names))
    packed = packed.where(blocks.last_time >= start, blocks.first_time <= end)
    return (connection.scalar(rows) or 0) + (connection.scalar(packed) or 0)


def log_of(connection: Connection, alert: int) -> list[LogEntry]:
    """List what was done about one alert, oldest first."""
    query = select(*alert_log.c, alerts.c.node, alerts.c.kind, nodes.c.structure)
    query = query.select_from(alert_log.join(alerts).join(nodes)).where(alerts.c.id == alert)
    return [
        LogEntry(**row) for row in connection.execute(query.order_by(alert_log.c.id)).mappings()
    ]
