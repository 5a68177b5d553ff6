"""The rows of what nodes send, each entry once."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, func, select

from spanwatch_host.hub.store.database import INSERTS, execute_many, storable, upsert
from spanwatch_host.hub.store.hours import HOUR_S, mark_stale
from spanwatch_host.hub.store.runs import NEWEST_FIRST, KnownRun
from spanwatch_host.hub.store.schema import node_alerts, reports, runs
from spanwatch_shared.protocol.messages import Alert, ClockQuality, Entry

_ADD_REPORTS = {name: insert(reports).on_conflict_do_nothing() for name, insert in INSERTS.items()}
_OF_NODE = node_alerts.c.node == bindparam("of")
_LAST_IN_ANOTHER_STATE = (
    select(node_alerts.c.time)
    .where(_OF_NODE, node_alerts.c.state != bindparam("its_state"))
    .order_by(node_alerts.c.time.desc())
    .limit(1)
    .correlate(None)
    .scalar_subquery()
)
_STATE_SINCE = select(func.min(node_alerts.c.time)).where(
    _OF_NODE,
    node_alerts.c.state == bindparam("its_state"),
    node_alerts.c.time >= func.coalesce(_LAST_IN_ANOTHER_STATE, 0),
)


def state_since(connection: Connection, node: str, state: str) -> float | None:
    """Find when a node said that it had entered this state. None if it has named another since."""
    since: float | None = connection.scalar(_STATE_SINCE, {"of": node, "its_state": state})
    return since


def count_alerts(connection: Connection, node: str) -> int:
    return connection.scalar(select(func.count()).where(node_alerts.c.node == node)) or 0


def latest_alerts(
    connection: Connection, node: str, limit: int | None, offset: int = 0
) -> list[dict[str, Any]]:
    """The last `limit` alerts that `node` sent, oldest first."""
    rows = connection.execute(_newest_first(node).limit(limit).offset(offset))
    shown = ("time", "clock", "received", "model_id")
    return [
        asdict(msgspec.json.decode(row["body"], type=Alert)) | {name: row[name] for name in shown}
        for row in rows.mappings()
    ][::-1]


def _newest_first(node: str) -> Any:
    return (
        select(node_alerts)
        .join(runs)
        .where(node_alerts.c.node == node)
        .order_by(*NEWEST_FIRST, node_alerts.c.seq.desc())
    )


def row_of(node: str, run: KnownRun, entry: Entry[Any], text: str, now: float) -> dict[str, Any]:
    """Make the columns that every entry has."""
    time = entry.time
    clock = entry.clock
    if clock is ClockQuality.UNSYNCED and run.boot_time is not None:
        time = round(run.boot_time + entry.uptime_s, 3)
        clock = ClockQuality.RETIMED
    return {
        "run": run.id,
        "seq": entry.seq,
        "node": node,
        "time": time,
        "uptime_s": entry.uptime_s,
        "clock": clock.value,
        "received": now,
        "model_id": entry.model_id,
        "body": text,
    }


def add_reports(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        execute_many(connection, _ADD_REPORTS[connection.dialect.name], rows)
        mark_stale(connection, {(row["node"], int(row["time"] // HOUR_S)) for row in rows})


def add_alert(connection: Connection, row: dict[str, Any], alert: Alert) -> bool:
    """Store an alert as its node sent it, and say whether it is new."""
    said = {
        "kind": storable(alert.kind, 64),
        "state": alert.state and alert.state.value,
        "score": alert.score,
    }
    adding = upsert(connection, node_alerts).on_conflict_do_nothing().returning(node_alerts.c.seq)
    return connection.execute(adding, row | said).first() is not None
