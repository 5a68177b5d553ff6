"""Each structure's nodes, what they last said together, and what is kept of their amplitude ratios."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import msgspec
from sqlalchemy import Connection, select, update

from spanwatch_host.hub.domain.structures.records import Finding, Member, Obstacle, OddFrequency
from spanwatch_host.hub.domain.structures.tracking import RatioTracker
from spanwatch_host.hub.store.database import storable, upsert
from spanwatch_host.hub.store.history import relearnt_since
from spanwatch_host.hub.store.nodes import LOGGER_COLUMNS, as_logger
from spanwatch_host.hub.store.schema import alerts, nodes, structures
from spanwatch_shared.detector.indicators import ALARM_SCORE, WATCH_SCORE
from spanwatch_shared.detector.memory import Cause, Memory


def members(connection: Connection) -> dict[str, list[Member]]:
    """List, by structure, the nodes that are not revoked."""
    relearnt = relearnt_since(connection)
    query = (
        select(*nodes.c["id", "structure", "span", "position_m", "enrolled"], *LOGGER_COLUMNS)
        .add_columns(nodes.c.alarm.is_not(None).label("in_alarm"))
        .where(nodes.c.structure != "", ~nodes.c.revoked)
        .order_by(nodes.c.structure, nodes.c.id)
    )
    found: dict[str, list[Member]] = {}
    for row in connection.execute(query):
        member = Member(
            row.id,
            row.structure,
            row.span,
            row.position_m,
            row.enrolled,
            row.verdict_time or 0,
            row.in_alarm,
            relearnt.get(row.id, 0),
            as_logger(row),
        )
        found.setdefault(row.structure, []).append(member)
    return found


def nodes_in_service(connection: Connection, structure: str) -> list[str]:
    query = select(nodes.c.id).where(nodes.c.structure == structure, ~nodes.c.revoked)
    return list(connection.scalars(query.order_by(nodes.c.id)))


def judged(connection: Connection) -> set[str]:
    """Name the structures that have ever been judged."""
    return set(connection.scalars(select(structures.c.id)))


def findings(connection: Connection) -> dict[str, Finding]:
    rows = connection.execute(select(structures.c.id, structures.c.finding))
    return {structure: _read_finding(text) for structure, text in rows}


def finding(connection: Connection, structure: str) -> Finding:
    """Read a structure's finding, which is empty if it has never been judged."""
    text = connection.scalar(
        select(structures.c.finding).where(structures.c.id == storable(structure))
    )
    return _read_finding(text) if text else Finding()


def tracker(connection: Connection, structure: str) -> RatioTracker | None:
    row = connection.execute(select(structures).where(structures.c.id == structure)).first()
    if row is None:
        return None
    found = msgspec.json.decode(row.learnt, type=RatioTracker)
    if (
        found.source and not found.memory.model_id
    ):  # 0.3.0 kept no memory, and the start only within `source`.
        found.since = msgspec.json.decode(found.source)[0]
        found.memory = Memory(found.source, causes=[Cause(None, None)] if row.in_alarm else [])
    return found


def store(connection: Connection, structure: str, finding: Finding, tracker: RatioTracker) -> None:
    row = {
        "in_alarm": finding.state == "alarm",
        "finding": msgspec.json.encode(finding).decode(),
        "learnt": msgspec.json.encode(tracker).decode(),
    }
    adding = upsert(connection, structures).values(id=structure, **row)
    connection.execute(adding.on_conflict_do_update(index_elements=["id"], set_=row))


def open_alerts(
    connection: Connection, names: Collection[str], kinds: Collection[str]
) -> dict[int, bool]:
    """Find these nodes' open alerts of these kinds, and whether each has been given a context."""
    chosen = alerts.c.node.in_(names) & alerts.c.kind.in_(kinds) & alerts.c.closed.is_(None)
    rows = connection.execute(select(alerts.c.id, alerts.c.context).where(chosen))
    return {alert: bool(context) for alert, context in rows}


def set_context(connection: Connection, alert: int, context: str, *, is_news: bool) -> None:
    """Store what is shown after an alert's message. News is sent, unless someone has taken the alert up."""
    changing = update(alerts).where(alerts.c.id == alert, alerts.c.context != storable(context))
    if is_news:
        is_untouched = alerts.c.acknowledged.is_(None) & alerts.c.shelved_until.is_(None)
        connection.execute(changing.where(is_untouched).values(notice=alerts.c.notice + 1))
    connection.execute(changing.values(context=storable(context)))


@dataclass(frozen=True)
class _Sentences:
    """The fields of a finding that 0.3.0 stored as prose."""

    suspects: dict[str, str] = field(default_factory=dict)
    note: str = ""


def _read_finding(text: str) -> Finding:
    """Read a finding of any release. One of 0.3.0 has sentences in place of some records, and no state."""
    found = msgspec.json.decode(text, type=Finding)
    old = msgspec.json.decode(text, type=_Sentences)
    if found.state is None and found.score is not None:
        state = (
            "alarm"
            if found.score >= ALARM_SCORE
            else "watch"
            if found.score >= WATCH_SCORE
            else "healthy"
        )
        found = replace(found, state=state)
    if old.note:
        found = replace(
            found,
            obstacle=Obstacle.LEARNING if "being learnt" in old.note else Obstacle.NO_AMPLITUDES,
        )
    for node, sentence in old.suspects.items():
        if mode := re.search(r"the (\S+) Hz mode (\S+)% (lower|higher)", sentence):
            sign = -1 if mode[3] == "lower" else 1
            found.odd_frequencies[node] = OddFrequency(float(mode[1]), sign * float(mode[2]) / 100)
        elif gain := re.search(r"changed by (\S+)%", sentence):
            found.odd_gains[node] = 1 + float(gain[1]) / 100
    return found
