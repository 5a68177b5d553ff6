"""The fleet: who is enrolled, who has been heard, and what each last said."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, func, select, update

from spanwatch_host.fleet.site import Member
from spanwatch_host.hub.store.database import upsert
from spanwatch_host.hub.store.schema import alerts, flashes, nodes, refusals
from spanwatch_shared.messages import Status

SILENT_AFTER_S = 180.0

_CONCERN = ["alarm", "silent", "sensor_fault", "watch", "out_of_range", "too_quiet", "warming_up", "healthy", "revoked"]


def is_online(now: float) -> ColumnElement[bool]:
    return nodes.c.online & ~nodes.c.revoked & (func.coalesce(nodes.c.last_seen, 0) > now - SILENT_AFTER_S)


def mark_heard(connection: Connection, names: Collection[str], now: float) -> None:
    if names:
        adding = upsert(connection, nodes)
        heard = {"last_seen": adding.excluded.last_seen, "online": adding.excluded.online}
        rows = [{"id": name, "last_seen": now, "online": True} for name in names]
        connection.execute(adding.on_conflict_do_update(index_elements=["id"], set_=heard), rows)


def store_statuses(connection: Connection, statuses: Mapping[str, Status]) -> None:
    """A last will has no details, and leaves the ones before it."""
    if not statuses:
        return
    adding = upsert(connection, nodes)
    connection.execute(
        adding.on_conflict_do_update(index_elements=["id"], set_={"online": adding.excluded.online}),
        [{"id": name, "online": status.online} for name, status in statuses.items()],
    )
    details = [
        {"node": name, "status": msgspec.json.encode(status).decode(), "flash_counter": status.flash_counter}
        for name, status in statuses.items()
        if status.version
    ]
    if details:
        connection.execute(update(nodes).where(nodes.c.id == bindparam("node")), details)


def store_members(connection: Connection, members: Mapping[str, Member]) -> None:
    if members:
        adding = upsert(connection, nodes)
        enrolled = {"structure": adding.excluded.structure, "revoked": adding.excluded.revoked}
        rows = [{"id": name, "structure": each.structure, "revoked": each.revoked} for name, each in members.items()]
        connection.execute(adding.on_conflict_do_update(index_elements=["id"], set_=enrolled), rows)


def count_refusals(connection: Connection, counts: Mapping[tuple[str, str], int]) -> None:
    if counts:
        adding = upsert(connection, refusals)
        total = {"messages": refusals.c.messages + adding.excluded.messages}
        rows = [{"node": node, "cause": cause, "messages": count} for (node, cause), count in counts.items()]
        connection.execute(adding.on_conflict_do_update(index_elements=["node", "cause"], set_=total), rows)


def list_refusals(connection: Connection) -> list[dict[str, Any]]:
    return [dict(row) for row in connection.execute(select(refusals).order_by(*refusals.primary_key)).mappings()]


def list_nodes(connection: Connection, now: float, only: str | None = None) -> list[dict[str, Any]]:
    """Worst first. A node that is not heard has the state `silent`, whatever it last said."""
    alarms = func.count().filter(alerts.c.severity == "alarm").label("open_alarms")
    still_open = select(alerts.c.node, func.count().label("open_alerts"), alarms).where(alerts.c.closed.is_(None))
    highest = select(flashes.c.node, func.max(flashes.c.counter).label("site_counter"))
    refused = select(refusals.c.node, func.sum(refusals.c.messages).label("refused"))
    query = select(nodes, is_online(now).label("heard"))
    for totals in (each.group_by("node").subquery() for each in (still_open, highest, refused)):
        query = query.outerjoin(totals, totals.c.node == nodes.c.id).add_columns(*list(totals.c)[1:])
    if only is not None:
        query = query.where(nodes.c.id == only)
    fleet = [_describe(row) for row in connection.execute(query)]
    return sorted(fleet, key=lambda node: (not node["open_alarms"], _CONCERN.index(node["state"]), node["id"]))


def _describe(row: Any) -> dict[str, Any]:
    unheard = "revoked" if row.revoked else "silent"
    return {
        "id": row.id,
        "structure": row.structure,
        "online": bool(row.heard),
        "state": (row.state or "warming_up") if row.heard else unheard,
        "score": row.score if row.heard else None,
        "last_state": row.state,
        "last_seen": row.last_seen,
        "open_alerts": row.open_alerts or 0,
        "open_alarms": row.open_alarms or 0,
        "refused": int(row.refused or 0),
        "flash_counter": max(row.flash_counter, row.site_counter or 0),
        "status": msgspec.json.decode(row.status),
    }
