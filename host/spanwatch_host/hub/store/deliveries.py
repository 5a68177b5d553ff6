"""Which target has been told of which alert."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, case, func, select

from spanwatch_host.hub.domain.alerts.records import PendingNotification
from spanwatch_host.hub.store.alerts import MESSAGE
from spanwatch_host.hub.store.database import upsert
from spanwatch_host.hub.store.schema import alert_log, alerts, deliveries, nodes, triage_notes
from spanwatch_host.hub.store.triage import decoded
from spanwatch_shared.calendar_units import DAY_S

_OWED_FOR_S = 30 * DAY_S
"""A closed alarm is no longer sent to a target that has failed for this long."""
_LAST_PERSON = (
    select(alert_log.c.person)
    .where(alert_log.c.alert == alerts.c.id)
    .order_by(alert_log.c.id.desc())
    .limit(1)
)


def pending(
    connection: Connection, target: str, now: float, repeat_s: float, added: float = 0.0
) -> list[PendingNotification]:
    """List what a target is owed.

    That is each open alert that nobody has taken up, if it is news to the target or due to be repeated: an alarm
    regardless, and a warning only if it has been raised again. And it is each alarm since the target was `added` that
    it has not been told of, whatever people have done about it meanwhile.
    """
    told = func.coalesce(deliveries.c.notice, 0)
    is_news = told < alerts.c.notice
    is_open = alerts.c.closed.is_(None)
    is_untaken = (
        is_open
        & alerts.c.acknowledged.is_(None)
        & (func.coalesce(alerts.c.shelved_until, 0) <= now)
    )
    is_pressing = (alerts.c.severity == "alarm") | (
        deliveries.c.times_raised < alerts.c.times_raised
    )
    is_due_again = is_pressing & (func.abs(now - deliveries.c.sent) >= repeat_s)
    is_untold_alarm = (told < alerts.c.alarm_notice) & (alerts.c.last_raised >= added)
    query = (
        select(
            alerts.c.id, alerts.c.node, nodes.c.structure, alerts.c.kind, alerts.c.severity, MESSAGE
        )
        .add_columns(alerts.c.last_occurred, alerts.c.notice, alerts.c.times_raised, ~is_news)
        .add_columns(
            case((is_untaken, ""), else_=_LAST_PERSON.scalar_subquery()), triage_notes.c.note
        )
        .select_from(alerts.join(nodes))
        .outerjoin(
            deliveries, (deliveries.c.alert == alerts.c.id) & (deliveries.c.target == target)
        )
        .outerjoin(
            triage_notes,
            (triage_notes.c.alert == alerts.c.id) & (triage_notes.c.notice == alerts.c.notice),
        )
        .where(is_open | (alerts.c.closed > now - _OWED_FOR_S))
        .where((is_untaken & (is_news | is_due_again)) | is_untold_alarm)
    )
    return [
        replace(PendingNotification(*row), triage=decoded(note))
        for *row, note in connection.execute(query)
    ]


def record(
    connection: Connection, target: str, delivered: Sequence[PendingNotification], now: float
) -> None:
    adding = upsert(connection, deliveries)
    news = {name: adding.excluded[name] for name in ("notice", "times_raised", "sent")}
    rows = [
        {
            "alert": each.id,
            "target": target,
            "notice": each.notice,
            "times_raised": each.times_raised,
            "sent": now,
        }
        for each in delivered
        if each.id is not None
    ]
    if rows:
        connection.execute(
            adding.on_conflict_do_update(index_elements=["alert", "target"], set_=news), rows
        )
