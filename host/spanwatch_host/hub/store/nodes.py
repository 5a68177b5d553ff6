"""The fleet: who is enrolled, who has been heard, and what each last said."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Double, bindparam, case, func, select, update

from spanwatch_host.hub.domain.alerts.episodes import Place
from spanwatch_host.hub.domain.loggers import Logger, bounded_interval
from spanwatch_host.hub.domain.nodes import (
    SILENT_AFTER_S,
    UNMEASURED_AFTER_S,
    Node,
    NodeContact,
    NodeVerdict,
    by_concern,
    explain_open_alert,
    explain_state,
    shown_state,
)
from spanwatch_host.hub.store.alerts import OPEN_BY_NODE
from spanwatch_host.hub.store.database import storable, upsert
from spanwatch_host.hub.store.maintenance import in_maintenance
from spanwatch_host.hub.store.schema import alerts, flashes, limits, nodes, refusals
from spanwatch_host.reporting.wording import states_in_words
from spanwatch_host.site.folder import Member
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import Status
from spanwatch_shared.protocol.topics import HUB

_STATUS_EVERY_S = 600.0
"""Between its logger's files, a node that stays connected is heard only so often."""
LOGGER_COLUMNS = nodes.c[
    "file_interval_s", "followed_since", "verdict_time", "verdict_received", "has_left", "is_behind"
]
_GRAVEST_ALERT = (
    select(alerts.c.id)
    .where(alerts.c.node == nodes.c.id, alerts.c.closed.is_(None))
    .order_by(alerts.c.severity != "alarm", alerts.c.last_raised.desc())
    .limit(1)
    .scalar_subquery()
    .correlate(nodes)
)
_NEWEST_VERDICT = select(*nodes.c["era", "run_number", "run", "seq", "state"]).where(
    nodes.c.id == bindparam("of")
)
_CONTACTS = select(
    *nodes.c["id", "last_seen", "heard_since", "state", "warming_since"], *LOGGER_COLUMNS
).where(~nodes.c.revoked, nodes.c.id != HUB)
_LOGGER = select(*LOGGER_COLUMNS).where(nodes.c.id == bindparam("of"))
_STORE_DETAILS = (
    update(nodes)
    .where(nodes.c.id == bindparam("node"))
    .values(
        followed_since=func.coalesce(nodes.c.followed_since, bindparam("following", type_=Double))
    )
)
# In a burst, an alert can bring the newest verdict before the reports that lead up to it.
_MEASURE_DUE = nodes.c.verdict_time - UNMEASURED_AFTER_S - func.coalesce(nodes.c.file_interval_s, 0)
_MISSING = (
    select(*limits.c["node", "measure", "measured"])
    .join(nodes)
    .where(limits.c.measured < _MEASURE_DUE)
    .order_by(limits.c.measure)
)
_GRAVEST = alerts.alias("gravest")


def is_connected(now: float) -> ColumnElement[bool]:
    """Make the test of whether a message would reach a node now."""
    quiet_s = case((nodes.c.file_interval_s.is_(None), 0.0), else_=_STATUS_EVERY_S)
    return (
        nodes.c.online
        & ~nodes.c.revoked
        & (func.coalesce(nodes.c.last_seen, 0) + quiet_s > now - SILENT_AFTER_S)
    )


def mark_heard(connection: Connection, names: Collection[str], now: float) -> None:
    if names:
        adding = upsert(connection, nodes)
        goes_on = nodes.c.last_seen > adding.excluded.last_seen - SILENT_AFTER_S
        # Seconds of power between silences, with never a verdict, are one long spell of being heard.
        goes_on |= func.coalesce(nodes.c.verdict_time, 0) < nodes.c.heard_since
        since = case((goes_on, nodes.c.heard_since), else_=adding.excluded.heard_since)
        heard = {
            "last_seen": adding.excluded.last_seen,
            "online": adding.excluded.online,
            "heard_since": since,
        }
        rows = [
            {"id": name, "last_seen": now, "online": True, "heard_since": now} for name in names
        ]
        connection.execute(adding.on_conflict_do_update(index_elements=["id"], set_=heard), rows)


def store_statuses(connection: Connection, statuses: Mapping[str, Status], now: float) -> None:
    """A last will has no details, and leaves the ones before it."""
    if not statuses:
        return
    adding = upsert(connection, nodes)
    connection.execute(
        adding.on_conflict_do_update(
            index_elements=["id"], set_={"online": adding.excluded.online}
        ),
        [{"id": name, "online": status.online} for name, status in statuses.items()],
    )
    details = [
        {
            "node": name,
            "status": msgspec.json.encode(status).decode(),
            "flash_counter": status.flash_counter,
            "file_interval_s": bounded_interval(status.file_interval_s),
            "following": now if bounded_interval(status.file_interval_s) else None,
            "has_left": not status.online,
            "is_behind": status.is_behind,
        }
        for name, status in statuses.items()
        if status.version
    ]
    if details:
        connection.execute(_STORE_DETAILS, details)


def store_members(connection: Connection, members: Mapping[str, Member]) -> None:
    if members:
        adding = upsert(connection, nodes)
        fields = ("structure", "revoked", "enrolled", "position_m", "span")
        enrolled = {field: adding.excluded[field] for field in fields}
        rows = [
            {"id": name} | {field: getattr(each, field) for field in fields}
            for name, each in members.items()
        ]
        connection.execute(adding.on_conflict_do_update(index_elements=["id"], set_=enrolled), rows)


def count_refusals(connection: Connection, counts: Mapping[tuple[str, str], int]) -> None:
    if counts:
        adding = upsert(connection, refusals)
        total = {"messages": refusals.c.messages + adding.excluded.messages}
        rows = [
            {"node": node, "cause": cause, "messages": count}
            for (node, cause), count in counts.items()
        ]
        connection.execute(
            adding.on_conflict_do_update(index_elements=["node", "cause"], set_=total), rows
        )


def list_refusals(connection: Connection) -> list[dict[str, Any]]:
    return [
        dict(row)
        for row in connection.execute(select(refusals).order_by(*refusals.primary_key)).mappings()
    ]


def is_known(connection: Connection, node: str) -> bool:
    return connection.scalar(select(nodes.c.id).where(nodes.c.id == node)) is not None


def structures_of(connection: Connection) -> dict[str, str]:
    return {
        row.id: row.structure for row in connection.execute(select(nodes.c.id, nodes.c.structure))
    }


def add_hub(connection: Connection) -> None:
    """Make the row that the hub's alerts about itself are on."""
    connection.execute(upsert(connection, nodes).values(id=HUB).on_conflict_do_nothing())


def newest_verdict(connection: Connection, node: str) -> tuple[Place, State | None]:
    *place, state = connection.execute(_NEWEST_VERDICT, {"of": node}).one()
    return tuple(place), State(state) if state else None


def logger_of(connection: Connection, node: str) -> Logger | None:
    return as_logger(connection.execute(_LOGGER, {"of": node}).one())


def as_logger(row: Any) -> Logger | None:
    """Read a row that has `LOGGER_COLUMNS`. A live sensor has no logger."""
    if row.file_interval_s is None:
        return None
    return Logger(
        interval_s=row.file_interval_s,
        followed_since=row.followed_since,
        newest_time=row.verdict_time,
        newest_received=row.verdict_received,
        has_left=row.has_left,
        is_behind=row.is_behind,
    )


def contacts(connection: Connection) -> list[NodeContact]:
    """List every node that is in service."""
    missing = _missing_measures(connection)
    return [_contact(row, missing) for row in connection.execute(_CONTACTS)]


def list_nodes(
    connection: Connection, now: float, only: str | None = None, *, structure: str | None = None
) -> list[Node]:
    """Worst first. A node that is not heard is `silent`, and one whose verdict is old has `no_verdict`."""
    alarms = func.count().filter(OPEN_BY_NODE.c.severity == "alarm").label("open_alarms")
    still_open = select(OPEN_BY_NODE.c.node, func.count().label("open_alerts"), alarms)
    highest = select(flashes.c.node, func.max(flashes.c.counter).label("site_counter"))
    refused = select(refusals.c.node, func.sum(refusals.c.messages).label("refused"))
    query = select(
        nodes, is_connected(now).label("connected"), _GRAVEST.c.kind, _GRAVEST.c.last_occurred
    )
    query = (
        query.select_from(nodes)
        .outerjoin(_GRAVEST, _GRAVEST.c.id == _GRAVEST_ALERT)
        .where(nodes.c.id != HUB)
    )
    for each in (
        *(each.group_by("node") for each in (still_open, highest, refused)),
        in_maintenance(now),
    ):
        totals = each.subquery()
        query = query.outerjoin(totals, totals.c.node == nodes.c.id).add_columns(
            *list(totals.c)[1:]
        )
    if only is not None:
        query = query.where(nodes.c.id == only)
    if structure is not None:
        query = query.where(nodes.c.structure == storable(structure))
    missing = _missing_measures(connection)
    return sorted(
        (_describe(row, _contact(row, missing), now) for row in connection.execute(query).all()),
        key=by_concern,
    )


def _missing_measures(connection: Connection) -> dict[str, list[tuple[str, float]]]:
    missing: dict[str, list[tuple[str, float]]] = {}
    for node, measure, measured in connection.execute(_MISSING):
        missing.setdefault(node, []).append((measure, measured))
    return missing


def _contact(row: Any, missing: Mapping[str, list[tuple[str, float]]]) -> NodeContact:
    absent = tuple(missing.get(row.id, ()))
    return NodeContact(
        row.id,
        row.last_seen,
        row.heard_since,
        row.state,
        row.verdict_time,
        row.warming_since,
        absent,
        as_logger(row),
    )


def _describe(row: Any, contact: NodeContact, now: float) -> Node:
    is_online = bool(row.connected)
    if contact.logger:
        is_online = not (row.revoked or contact.have_files_stopped(now))
    is_current = is_online and contact.is_current(now)
    state = shown_state(contact, now, is_online=is_online, is_revoked=row.revoked)
    alarm = msgspec.json.decode(row.alarm, type=NodeVerdict) if row.alarm else None
    why = explain_state(contact, state, row.reason if is_current else "", alarm, now)
    if row.kind and not (alarm and state not in ("alarm", "revoked")):
        why = f"{why} {explain_open_alert(state, row.kind, row.last_occurred, is_alarm=bool(row.open_alarms))}".strip()
    return Node(
        id=row.id,
        structure=row.structure,
        online=is_online,
        state=state,
        score=row.score if is_current else None,
        why=states_in_words(storable(why, 400)),
        last_state=row.state,
        verdict_time=row.verdict_time,
        in_alarm=bool(row.open_alarms or (row.alarm and not row.revoked)),
        last_seen=row.last_seen,
        open_alerts=row.open_alerts or 0,
        open_alarms=row.open_alarms or 0,
        maintenance_until=row.maintenance_until,
        refused=int(row.refused or 0),
        flash_counter=max(row.flash_counter, row.site_counter or 0),
        position_m=row.position_m,
        span=row.span,
        verdict_age_s=row.verdict_time and round(max(now - row.verdict_time, 0.0), 1),
        file_interval_s=row.file_interval_s,
        status=msgspec.json.decode(row.status),
    )
