"""Alerts that need a person. Nothing but a person closes one."""

from typing import Any

from sqlalchemy import Connection, insert, select, update

from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.store.schema import alert_log, alerts
from spanwatch_shared.errors import InputError
from spanwatch_shared.messages import Alert


def raise_alert(connection: Connection, node: str, alert: Alert, now: float) -> None:
    """Open an alert, or count it into the open one of its kind."""
    kind = storable(alert.kind, 64)
    news = {"message": storable(alert.message), "last_raised": now}
    is_open = (alerts.c.node == node) & (alerts.c.kind == kind) & alerts.c.closed.is_(None)
    again = update(alerts).where(is_open).values(times_raised=alerts.c.times_raised + 1, **news)
    if not connection.execute(again).rowcount:
        first = {"node": node, "kind": kind, "severity": alert.severity.value, "opened": now, "times_raised": 1}
        connection.execute(insert(alerts).values(**first, **news))


def list_alerts(
    connection: Connection, *, closed: bool = False, node: str | None = None, limit: int = 1000, offset: int = 0
) -> list[dict[str, Any]]:
    """Open alerts, alarms first and then the newest; with `closed`, the closed ones follow."""
    closing = (alert_log.c.alert == alerts.c.id) & (alert_log.c.action == "close")
    query = select(alerts, alert_log.c.person.label("closed_by"), alert_log.c.reason.label("closed_because"))
    query = query.outerjoin(alert_log, closing)
    if not closed:
        query = query.where(alerts.c.closed.is_(None))
    if node is not None:
        query = query.where(alerts.c.node == node)
    query = query.order_by(alerts.c.closed.is_not(None), alerts.c.severity != "alarm", alerts.c.id.desc())
    return [dict(row) for row in connection.execute(query.limit(limit).offset(offset)).mappings()]


def close_alert(connection: Connection, alert_id: int, person: str, reason: str, now: float) -> None:
    person, reason = storable(person).strip(), storable(reason).strip()
    if not person or not reason:
        raise InputError("Closing an alert takes a name and a reason.")
    closing = update(alerts).where(alerts.c.id == alert_id, alerts.c.closed.is_(None)).values(closed=now)
    if not connection.execute(closing).rowcount:
        raise InputError(f"There is no open alert {alert_id}.")
    connection.execute(insert(alert_log).values(alert=alert_id, time=now, action="close", person=person, reason=reason))
