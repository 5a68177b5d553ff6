"""Keeps the alerts true to how each node stands, whatever became of the message that first said so."""

from sqlalchemy import ColumnElement, Connection, func, select, update

from spanwatch_host.hub.store.alerts import (
    DAMAGE,
    FAULT,
    OPEN_BY_NODE,
    STEP_UP,
    keep_open,
    open_of_kind,
    raise_alert,
    resolve,
    said_by,
)
from spanwatch_host.hub.store.history import maintenance_until
from spanwatch_host.hub.store.nodes import SILENT_AFTER_S, in_maintenance, is_online
from spanwatch_host.hub.store.schema import alerts, history, nodes
from spanwatch_host.hub.store.verdicts import NodeVerdict
from spanwatch_host.reporting.local_time import in_local
from spanwatch_shared.detector.reports import REPORT_S, State
from spanwatch_shared.protocol.messages import STATE_ALERTS, Alert, Severity

ALERT_AFTER_S = SILENT_AFTER_S + 1.25 * REPORT_S
"""Nodes that lose one uplink were last heard up to a report apart. Waiting this long raises them all together."""
WARMING_FOR_S = 3 * 3600.0
"""Longer than the longest window that a model can have."""
ALARM_SCORE = 2.0


def follow_alarm(connection: Connection, node: str, verdict: NodeVerdict, now: float) -> None:
    """Tell people again, past any acknowledging or shelving, if the open alarm has clearly grown."""
    told = open_of_kind(connection, node, DAMAGE)
    if told is None or (verdict.score or 0) < STEP_UP * (before := max(told.magnitude, ALARM_SCORE)):
        return
    if maintenance_until(connection, node, now) is None:
        news = {"magnitude": verdict.score, "last_raised": now, "last_occurred": verdict.time}
        message = said_by(
            node, f"The score has grown from {before:.1f} to {verdict.score:.1f}. {verdict.reason}".strip(), told
        )
        again = {"acknowledged": None, "shelved_until": None, "notice": alerts.c.notice + 1}
        connection.execute(update(alerts).where(alerts.c.id == told.id).values(message=message, **news, **again))


def review(connection: Connection, now: float) -> None:
    """Raise each alarm or sensor fault that has no open alert, and resolve the alerts whose cause has passed."""
    _end_maintenance(connection, now)
    untold = nodes.c.alarm.is_not(None) & _watched(now) & ~_has_open(DAMAGE)
    for node, alarm in connection.execute(select(nodes.c.id, nodes.c.alarm).where(untold)).all():
        _raise_alarm(connection, node, alarm, now)
    blind = (nodes.c.state == State.SENSOR_FAULT) & _watched(now) & ~_has_open(FAULT)
    for node, reason in connection.execute(select(nodes.c.id, nodes.c.reason).where(blind)).all():
        _raise_fault(connection, node, reason, now)
    heard_again = (alerts.c.kind == "silent") & (nodes.c.last_seen > nodes.c.silence_noted)
    resolve(connection, heard_again, "The node has been heard again.", now)
    judging = (nodes.c.verdict_time > now - SILENT_AFTER_S) & ~_stuck_warming(now)
    resolve(connection, (alerts.c.kind == "no_verdict") & judging, "The node is giving verdicts again.", now)


def raise_for_silent(connection: Connection, now: float) -> None:
    """Once for each silence. A node that was never heard is not yet installed."""
    is_new = (
        (nodes.c.last_seen < now - SILENT_AFTER_S)
        & nodes.c.silence_noted.is_distinct_from(nodes.c.last_seen)
        & _watched(now)
    )
    silent = connection.execute(select(nodes.c.id, nodes.c.last_seen).where(is_new).order_by(nodes.c.id)).all()
    if any(last_seen < now - ALERT_AFTER_S for _, last_seen in silent):
        for node, last_seen in silent:
            message = f"Not heard since {in_local(last_seen)}. Check its power and its uplink."
            raise_alert(connection, node, Alert("silent", Severity.WARNING, message), now)
        connection.execute(update(nodes).where(is_new).values(silence_noted=nodes.c.last_seen))


def raise_for_overdue(connection: Connection, now: float) -> None:
    """Nodes that are heard, but give no verdict."""
    since = func.coalesce(nodes.c.verdict_time, 0)
    is_late = (since < nodes.c.last_seen - ALERT_AFTER_S) & (
        func.coalesce(nodes.c.heard_since, 0) < now - ALERT_AFTER_S
    )
    overdue = is_online(now) & _watched(now) & ~_has_open("no_verdict") & (is_late | _stuck_warming(now))
    for node in connection.execute(select(nodes).where(overdue)).all():
        last = node.warming_since or node.verdict_time
        message = (
            f"The node is heard, but has given no verdict{f' since {in_local(last)}' if last else ''}. "
            "It may be restarting again and again: check its power, its clock and its log."
        )
        keep_open(connection, node.id, Alert("no_verdict", Severity.WARNING, message), now)


def _end_maintenance(connection: Connection, now: float) -> None:
    """An alarm or fault that outlasts the works is news."""
    ended = (history.c.action == "maintenance") & ~history.c.settled & (history.c.until <= now)
    found = connection.execute(select(nodes).join(history).where(ended)).all()
    for node in found:
        if node.alarm is not None:
            _raise_alarm(connection, node.id, node.alarm, now)
        if node.state == State.SENSOR_FAULT:
            _raise_fault(connection, node.id, node.reason, now)
    if found:
        connection.execute(update(history).where(ended).values(settled=True))


def _raise_alarm(connection: Connection, node: str, stored: str, now: float) -> None:
    verdict = NodeVerdict.stored(stored)
    alert = Alert(*STATE_ALERTS[State.ALARM], verdict.reason or "The node is in alarm.", score=verdict.score)
    raise_alert(connection, node, alert, now, verdict.time)


def _raise_fault(connection: Connection, node: str, reason: str, now: float) -> None:
    raise_alert(connection, node, Alert(*STATE_ALERTS[State.SENSOR_FAULT], reason or "The sensor has a fault."), now)


def _watched(now: float) -> ColumnElement[bool]:
    return ~nodes.c.revoked & nodes.c.id.not_in(select(in_maintenance(now).subquery().c.node))


def _stuck_warming(now: float) -> ColumnElement[bool]:
    return func.coalesce(nodes.c.warming_since, now) < now - WARMING_FOR_S


def _has_open(kind: str) -> ColumnElement[bool]:
    return nodes.c.id.in_(select(OPEN_BY_NODE.c.node).where(OPEN_BY_NODE.c.kind == kind))
