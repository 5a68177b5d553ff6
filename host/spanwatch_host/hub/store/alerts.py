"""Alerts, and the log of what people did about them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    bindparam,
    case,
    func,
    insert,
    select,
    union_all,
    update,
)

from spanwatch_host.hub.domain.alerts.records import (
    ALERT_COLUMNS,
    Action,
    Handling,
    ListedAlert,
    LogEntry,
    StoredAlert,
)
from spanwatch_host.hub.store.database import storable, upsert
from spanwatch_host.hub.store.schema import alert_log, alerts, nodes, sharing

MESSAGE = case(
    (alerts.c.context == "", alerts.c.message), else_=alerts.c.message + " " + alerts.c.context
)
_OWNER = nodes.alias("owner")
_SHARER = nodes.alias("sharer")
_TOGETHER = (_OWNER.c.structure == _SHARER.c.structure) & (_OWNER.c.structure != "")
OPEN_BY_NODE = union_all(
    select(*alerts.c["id", "node", "kind", "severity"]).where(alerts.c.closed.is_(None)),
    select(alerts.c.id, sharing.c.node, *alerts.c["kind", "severity"])
    .select_from(sharing.join(alerts).join(_OWNER, _OWNER.c.id == alerts.c.node))
    .join(_SHARER, _SHARER.c.id == sharing.c.node)
    .where(alerts.c.closed.is_(None), _TOGETHER),
).subquery("open_by_node")
"""Each open alert, once for each node that it is about."""
_STORED = [alerts.c[each.name] for each in fields(StoredAlert)]
_OPEN_ON_STRUCTURE = (
    select(*_STORED)
    .join(_OWNER, _OWNER.c.id == alerts.c.node)
    .join(_SHARER, _TOGETHER)
    .where(
        _SHARER.c.id == bindparam("of"),
        alerts.c.kind == bindparam("its_kind"),
        alerts.c.closed.is_(None),
    )
    .order_by(alerts.c.id)
)
_OPEN_OF_KIND = select(*_STORED).where(
    alerts.c.node == bindparam("of"),
    alerts.c.kind == bindparam("its_kind"),
    alerts.c.closed.is_(None),
)
_LOGGED = (*alert_log.c, alerts.c.node, alerts.c.kind, nodes.c.structure)
_ABOUT = (alerts.c.node, nodes.c.structure, alerts.c.kind, MESSAGE)
_Query = TypeVar("_Query", bound=Select[*tuple[Any, ...]])


@dataclass(frozen=True)
class AlertFilter:
    """Which alerts."""

    closed: bool = False
    node: str | None = None
    structure: str | None = None


OPEN = AlertFilter()


def open_of_kind(
    connection: Connection, node: str, kind: str, *, of_structure: bool = False
) -> StoredAlert | None:
    """Find a node's open alert or, if it has none and the kind is `of_structure`, that of another node there."""
    which = {"of": node, "its_kind": kind}
    row = connection.execute(_OPEN_OF_KIND, which).first()
    if row is None and of_structure:
        row = connection.execute(_OPEN_ON_STRUCTURE, which).first()
    return StoredAlert(*row) if row else None


def open_kinds(connection: Connection) -> set[tuple[str, str]]:
    """Give each node and kind that an open alert is about."""
    return {
        (node, kind) for node, kind in connection.execute(select(*OPEN_BY_NODE.c["node", "kind"]))
    }


def save(connection: Connection, alert: StoredAlert) -> int:
    row = _as_row(alert)
    if (number := alert.id) is None:
        number = connection.execute(insert(alerts).returning(alerts.c.id), row).scalar_one()
    else:
        connection.execute(update(alerts).where(alerts.c.id == number), row)
    return int(number)


def add_closed(connection: Connection, alert: StoredAlert, closing: Handling, closed: float) -> int:
    """Store an alert that never was open, beside any open one of its kind."""
    row = _as_row(alert) | {"closed": closed}
    number: int = connection.execute(insert(alerts).returning(alerts.c.id), row).scalar_one()
    apply(connection, [number], Action.CLOSE, closing, closed)
    return number


def revise_untold(connection: Connection, alert: StoredAlert) -> None:
    """Store an alert anew, unless it has ever been news."""
    is_untold = (alerts.c.id == alert.id) & (alerts.c.notice == 0)
    connection.execute(update(alerts).where(is_untold), _as_row(alert))


def _as_row(alert: StoredAlert) -> dict[str, Any]:
    row = asdict(alert) | {"message": storable(alert.message)}
    del row["id"]
    return row


def share(connection: Connection, alert: StoredAlert, node: str) -> bool:
    """Make a structure's alert be about this node too, and say whether it was not before."""
    adding = upsert(connection, sharing).values(alert=alert.id, node=node).on_conflict_do_nothing()
    return connection.execute(adding.returning(sharing.c.node)).first() is not None


def apply(
    connection: Connection, ids: Collection[int], action: Action, handling: Handling, now: float
) -> None:
    """Do what a person, or the hub, has decided, and log it."""
    changes: dict[Action, dict[str, Any]] = {
        Action.ACKNOWLEDGE: {"acknowledged": now, "shelved_until": None},
        Action.SHELVE: {
            "acknowledged": None,
            "shelved_until": handling.until,
            "notice": alerts.c.notice + 1,
        },
        Action.CLOSE: {"closed": now},
    }
    connection.execute(update(alerts).where(alerts.c.id.in_(ids)).values(changes[action]))
    said = {
        "person": handling.person,
        "reason": handling.reason,
        "until": handling.until,
        "account": handling.account,
    }
    connection.execute(
        insert(alert_log).values(time=now, action=action.value, **said),
        [{"alert": each} for each in ids],
    )


def by_id(connection: Connection, ids: Collection[int], now: float) -> list[ListedAlert]:
    query = (
        _chosen(_listing(now), AlertFilter(closed=True))
        .where(alerts.c.id.in_(set(ids)))
        .order_by(alerts.c.id)
    )
    return [ListedAlert(**row) for row in connection.execute(query).mappings()]


def list_alerts(
    connection: Connection,
    now: float,
    choice: AlertFilter = OPEN,
    limit: int | None = None,
    offset: int = 0,
) -> list[ListedAlert]:
    """Open alerts, alarms first, then those that nobody has taken up, then the newest. Closed ones follow."""
    query = _in_order(_chosen(_listing(now), choice), now).limit(limit).offset(offset)
    return [ListedAlert(**row) for row in connection.execute(query).mappings()]


def scan_alerts(connection: Connection, now: float, choice: AlertFilter) -> Iterable[Sequence[Any]]:
    """Read no more of each alert than a search needs, in the order of `list_alerts`."""
    query = _listing(now).with_only_columns(
        alerts.c.id,
        *_ABOUT,
        alerts.c.severity,
        _status(now),
        *alert_log.c["person", "account", "until", "time"],
        alerts.c.occurred,
    )
    return connection.execute(_in_order(_chosen(query, choice), now))


def count_alerts(connection: Connection, choice: AlertFilter) -> int:
    return connection.scalar(_chosen(select(func.count()).select_from(alerts), choice)) or 0


def list_log(
    connection: Connection, choice: AlertFilter, limit: int | None = None, offset: int = 0
) -> list[LogEntry]:
    """Newest first."""
    query = (
        _chosen_log(select(*_LOGGED), choice)
        .order_by(alert_log.c.id.desc())
        .limit(limit)
        .offset(offset)
    )
    return [LogEntry(**row) for row in connection.execute(query).mappings()]


def scan_log(connection: Connection, choice: AlertFilter) -> Iterable[Sequence[Any]]:
    """Read no more of each entry than a search needs, newest first."""
    query = select(
        alert_log.c.id,
        *_ABOUT,
        *alert_log.c["action", "person", "account", "reason", "until", "time"],
    )
    return connection.execute(_chosen_log(query, choice).order_by(alert_log.c.id.desc()))


def log_by_id(connection: Connection, ids: Collection[int]) -> list[LogEntry]:
    query = _chosen_log(select(*_LOGGED), OPEN).where(alert_log.c.id.in_(ids))
    return [LogEntry(**row) for row in connection.execute(query).mappings()]


def count_log(connection: Connection, choice: AlertFilter) -> int:
    return connection.scalar(_chosen_log(select(func.count()), choice)) or 0


def tally(connection: Connection, now: float) -> dict[tuple[str, str], int]:
    """Open alerts by severity and status."""
    each = (
        select(alerts.c.severity, _status(now).label("status"))
        .where(alerts.c.closed.is_(None))
        .subquery()
    )
    none = {
        (severity, status): 0
        for severity in ("alarm", "warning")
        for status in ("new", "acknowledged", "shelved")
    }
    counts = connection.execute(select(*each.c, func.count().label("alerts")).group_by(*each.c))
    return none | {(row.severity, row.status): row.alerts for row in counts}


def alarmed_structures(connection: Connection) -> set[str]:
    is_alarm = alerts.c.closed.is_(None) & (alerts.c.severity == "alarm")
    in_alarm = nodes.c.id.in_(select(alerts.c.node).where(is_alarm)) | (
        nodes.c.alarm.is_not(None) & ~nodes.c.revoked
    )
    return set(connection.scalars(select(nodes.c.structure).where(in_alarm)))


def _status(now: float) -> ColumnElement[str]:
    return case(
        (alerts.c.closed.is_not(None), "closed"),
        (alerts.c.shelved_until > now, "shelved"),
        (alerts.c.acknowledged.is_not(None), "acknowledged"),
        else_="new",
    )


def _listing(now: float) -> Select[*tuple[Any, ...]]:
    """Each alert with the last entry of its log. Its `version` rises with each entry, and when it is news again."""
    entries = alert_log.alias()
    last = (
        select(func.max(entries.c.id))
        .where(entries.c.alert == alerts.c.id)
        .correlate(alerts)
        .scalar_subquery()
    )
    is_closed = alerts.c.closed.is_not(None)
    return select(
        *(
            MESSAGE.label("message") if column.name == "message" else column
            for column in alerts.c
            if column.name in ALERT_COLUMNS
        ),
        nodes.c.structure,
        _status(now).label("status"),
        case((is_closed, alert_log.c.person)).label("closed_by"),
        case((is_closed, alert_log.c.reason)).label("closed_because"),
        alert_log.c.time.label("handled"),
        alert_log.c.person.label("handled_by"),
        alert_log.c.account.label("handled_account"),
        alert_log.c.reason.label("handled_because"),
        alert_log.c.until.label("handled_until"),
        (alerts.c.notice + func.coalesce(alert_log.c.id, 0)).label("version"),
    ).select_from(alerts.outerjoin(alert_log, alert_log.c.id == last))


def _chosen_log(query: _Query, choice: AlertFilter) -> _Query:
    query = query.select_from(alert_log).join(alerts)
    return _chosen(query, replace(choice, closed=True))


def _in_order(query: _Query, now: float) -> _Query:
    is_open = alerts.c.closed.is_(None)
    return query.order_by(
        ~is_open,
        ~is_open | (alerts.c.severity != "alarm"),
        _status(now) != "new",
        alerts.c.id.desc(),
    )


def _chosen(query: _Query, choice: AlertFilter) -> _Query:
    query = query.join(nodes, nodes.c.id == alerts.c.node)
    if not choice.closed:
        query = query.where(alerts.c.closed.is_(None))
    if choice.node is not None:
        shared = select(sharing.c.alert).where(sharing.c.node == storable(choice.node))
        query = query.where((alerts.c.node == storable(choice.node)) | alerts.c.id.in_(shared))
    if choice.structure is not None:
        query = query.where(nodes.c.structure == storable(choice.structure))
    return query
