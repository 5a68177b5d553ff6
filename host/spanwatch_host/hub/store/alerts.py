"""Alerts that need a person, and the log of what people did about them. Only a person closes an alarm."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    bindparam,
    case,
    func,
    insert,
    or_,
    select,
    union_all,
    update,
)

from spanwatch_host.hub.domain.alerts.records import ListedAlert, LogEntry
from spanwatch_host.hub.store.database import storable, upsert
from spanwatch_host.hub.store.schema import alert_log, alerts, nodes, sharing, structures
from spanwatch_host.reporting.local_time import as_end, in_local
from spanwatch_host.reporting.wording import AUTOMATIC, DONE, RENAMED_KINDS, kind_in_words, signed
from spanwatch_shared.detector.reports import State
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import STATE_ALERTS, Alert, Severity
from spanwatch_shared.protocol.topics import HUB

MAX_SHELVED_DAYS = 366
MAX_AT_ONCE = 10_000
STEP_UP = 1.5
"""A score or peak this many times the one that people were told of is news. Traffic moves a score by less."""
DAMAGE = STATE_ALERTS[State.ALARM][0]
"""A structure has one open alert of this kind, on the node that raised it first."""
FAULT = STATE_ALERTS[State.SENSOR_FAULT][0]
_SPELLED_OUT = 3
_SAME_CHANGE_S = 3600.0
"""A further node's alarm so soon after the last is no news to people who have yet to take the alert up."""

MESSAGE = case((alerts.c.context == "", alerts.c.message), else_=alerts.c.message + " " + alerts.c.context)
_OWNER, _SHARER = nodes.alias("owner"), nodes.alias("sharer")
_TOGETHER = (_OWNER.c.structure == _SHARER.c.structure) & (_OWNER.c.structure != "")
OPEN_BY_NODE = union_all(
    select(*alerts.c["id", "node", "kind", "severity"]).where(alerts.c.closed.is_(None)),
    select(alerts.c.id, sharing.c.node, *alerts.c["kind", "severity"])
    .select_from(sharing.join(alerts).join(_OWNER, _OWNER.c.id == alerts.c.node))
    .join(_SHARER, _SHARER.c.id == sharing.c.node)
    .where(alerts.c.closed.is_(None), _TOGETHER),
).subquery("open_by_node")
"""Each open alert, once for each node that it is about."""
_OPEN_ON_STRUCTURE = (
    select(alerts)
    .join(_OWNER, _OWNER.c.id == alerts.c.node)
    .join(_SHARER, _TOGETHER)
    .where(_SHARER.c.id == bindparam("of"), alerts.c.kind == DAMAGE, alerts.c.closed.is_(None))
    .order_by(alerts.c.id)
)
_KIND_IN_WORDS = case(RENAMED_KINDS, value=alerts.c.kind, else_=func.replace(alerts.c.kind, "_", " "))
_OPEN_OF_KIND = select(alerts).where(
    alerts.c.node == bindparam("of"), alerts.c.kind == bindparam("its_kind"), alerts.c.closed.is_(None)
)
_LOGGED = (*alert_log.c, alerts.c.node, alerts.c.kind, nodes.c.structure)
_LAST_SAID = ("status", "handled_by", "handled_because", "handled_until")
_Query = TypeVar("_Query", bound=Select[*tuple[Any, ...]])


class Action(StrEnum):
    ACKNOWLEDGE = "acknowledge"
    SHELVE = "shelve"
    CLOSE = "close"


@dataclass(frozen=True)
class Handling:
    person: str
    reason: str
    until: float | None = None
    """For shelving: a Unix time."""
    account: str | None = None
    versions: Mapping[int, int] = field(default_factory=dict)
    """Each alert's `version` when the person chose it."""


class ChangedMeanwhileError(InputError):
    pass


@dataclass(frozen=True)
class AlertFilter:
    """Which alerts."""

    closed: bool = False
    node: str | None = None
    structure: str | None = None
    q: str = ""


OPEN = AlertFilter()


def raise_alert(
    connection: Connection,
    node: str,
    alert: Alert,
    now: float,
    occurred: float | None = None,
    *,
    only_if_none: bool = False,
) -> None:
    """Open an alert, or count it into the open one of its kind.

    An acknowledgement covers only what had happened by then. Shelving covers repeats of a warning, unless they are
    clearly larger. Nothing covers a new alarm.
    """
    kind, magnitude = storable(alert.kind, 64), (alert.score if alert.severity is Severity.ALARM else alert.peak) or 0.0
    occurred = now if occurred is None else occurred
    known = open_of_kind(connection, node, kind)
    told = {"message": said_by(node, alert.message, known), "magnitude": magnitude, "last_occurred": occurred}
    if known is None:
        first = {"node": node, "kind": kind, "severity": alert.severity.value, "opened": now, "occurred": occurred}
        connection.execute(insert(alerts).values(**first, **told, last_raised=now, times_raised=1))
        return
    joins = known.node != node and _share(connection, known.id, node)
    if only_if_none and not joins:
        return
    if joins and not (known.acknowledged or known.shelved_until) and now < known.last_raised + _SAME_CHANGE_S:
        connection.execute(
            update(alerts).where(alerts.c.id == known.id), {"magnitude": max(magnitude, known.magnitude)}
        )
        return
    news: dict[str, Any] = {"last_raised": now, "times_raised": known.times_raised + 1}
    news |= {"occurred": min(known.occurred, occurred)}
    if alert.severity is Severity.ALARM:
        news |= {"severity": alert.severity.value}
    if alert.severity is Severity.ALARM or magnitude > STEP_UP * known.magnitude:
        news |= {"shelved_until": None}
    if alert.severity is Severity.ALARM or known.acknowledged is not None or magnitude > known.magnitude:
        news |= told | {"acknowledged": None, "notice": known.notice + 1}
    elif magnitude == known.magnitude:  # A smaller shock must not hide a larger one that nobody has seen.
        news |= told
    connection.execute(update(alerts).where(alerts.c.id == known.id), news)


def open_of_kind(connection: Connection, node: str, kind: str) -> Row[*tuple[Any, ...]] | None:
    own = connection.execute(_OPEN_OF_KIND, {"of": node, "its_kind": kind}).first()
    return own if own or kind != DAMAGE else connection.execute(_OPEN_ON_STRUCTURE, {"of": node}).first()


def said_by(node: str, message: str, alert: Row[*tuple[Any, ...]] | None) -> str:
    """With the node's name, where the alert is on another."""
    return storable(f"At {node}: {message}" if alert and alert.node != node else message)


def keep_open(connection: Connection, node: str, alert: Alert, now: float) -> None:
    """For a cause that lasts, and so is no news each time that it is found. The hub's own alerts are on `HUB`."""
    if node == HUB:
        connection.execute(upsert(connection, nodes).values(id=HUB).on_conflict_do_nothing())
    raise_alert(connection, node, alert, now, only_if_none=True)


def follow(connection: Connection, node: str, kind: str, problem: str, passed: str, now: float) -> None:
    """Keep a warning open while there is a `problem`, and resolve it with the words `passed` once there is none."""
    if problem:
        keep_open(connection, node, Alert(kind, Severity.WARNING, problem), now)
    elif open_of_kind(connection, node, kind):
        resolve(connection, (alerts.c.node == node) & (alerts.c.kind == kind), passed, now)


def resolve(connection: Connection, which: ColumnElement[bool], reason: str, now: float) -> None:
    """Close, in the hub's name, the open alerts whose cause has passed."""
    if ids := connection.scalars(select(alerts.c.id).join(nodes).where(which, alerts.c.closed.is_(None))).all():
        handle(connection, ids[:MAX_AT_ONCE], Action.CLOSE, Handling(AUTOMATIC, reason), now)


def handle(connection: Connection, ids: Collection[int], action: Action, handling: Handling, now: float) -> None:
    """All of them or none. Saying the same again, as a double tap does, changes nothing."""
    person, reason, until = storable(handling.person, 200).strip(), storable(handling.reason).strip(), handling.until
    if not person or not reason:
        raise InputError(f"To {action} an alert takes a name and a reason.")
    if not 0 < len(ids) <= MAX_AT_ONCE or not all(0 <= each < 2**31 for each in ids):
        raise InputError(f"Name from 1 to {MAX_AT_ONCE:,} alerts, by their numbers.")
    if action is not Action.SHELVE:
        until = None
    elif until is None or not now < until <= now + MAX_SHELVED_DAYS * 86400:
        raise InputError(f"Shelve an alert until a date that is to come, and within {MAX_SHELVED_DAYS} days.")
    changes: dict[Action, dict[str, Any]] = {
        Action.ACKNOWLEDGE: {"acknowledged": now, "shelved_until": None},
        Action.SHELVE: {"acknowledged": None, "shelved_until": until, "notice": alerts.c.notice + 1},
        Action.CLOSE: {"closed": now},
    }
    found = _as_listed(connection, ids, now)
    if missing := set(ids) - {alert["id"] for alert in found}:
        raise InputError(f"There is no alert {min(missing)}.")
    said = (DONE[action], person, reason, until)
    found = [each for each in found if said != tuple(each[name] for name in _LAST_SAID)]
    if changed := [each for each in found if _would_overrule(each, action, person, handling.versions)]:
        raise ChangedMeanwhileError(f"Nothing was done. {_all_in_words(changed)}")
    if not (ids := sorted(alert["id"] for alert in found)):
        return
    chosen = alerts.c.id.in_(ids)
    if action is Action.CLOSE:
        _refuse_live(connection, ids)
    connection.execute(update(alerts).where(chosen).values(changes[action]))
    entry = insert(alert_log).values(time=now, action=action.value, person=person, reason=reason, until=until)
    connection.execute(entry, [{"alert": each, "account": handling.account} for each in ids])


def changes_since(connection: Connection, versions: Mapping[int, int], now: float) -> dict[str, Any]:
    """Which `alerts` are no longer at their version, and a `message` that says who changed what."""
    found = _as_listed(connection, [each for each in versions if 0 <= each < 2**31][:MAX_AT_ONCE], now)
    changed = [each for each in found if each["version"] != versions[each["id"]]]
    return {"alerts": [each["id"] for each in changed], "message": _all_in_words(changed)}


def list_alerts(
    connection: Connection, now: float, choice: AlertFilter = OPEN, limit: int | None = None, offset: int = 0
) -> list[ListedAlert]:
    """Open alerts, alarms first, then those that nobody has taken up, then the newest. Closed ones follow."""
    query = _chosen(_listing(now), choice)
    is_open = alerts.c.closed.is_(None)
    order = (~is_open, ~is_open | (alerts.c.severity != "alarm"), _status(now) != "new", alerts.c.id.desc())
    return [
        ListedAlert(**row) for row in connection.execute(query.order_by(*order).limit(limit).offset(offset)).mappings()
    ]


def count_alerts(connection: Connection, choice: AlertFilter) -> int:
    return connection.scalar(_chosen(select(func.count()).select_from(alerts), choice)) or 0


def list_log(connection: Connection, choice: AlertFilter, limit: int | None = None, offset: int = 0) -> list[LogEntry]:
    """Newest first."""
    query = _chosen_log(select(*_LOGGED), choice).order_by(alert_log.c.id.desc()).limit(limit).offset(offset)
    return [LogEntry(**row) for row in connection.execute(query).mappings()]


def count_log(connection: Connection, choice: AlertFilter) -> int:
    return connection.scalar(_chosen_log(select(func.count()), choice)) or 0


def tally(connection: Connection, now: float) -> dict[tuple[str, str], int]:
    """Open alerts by severity and status."""
    each = select(alerts.c.severity, _status(now).label("status")).where(alerts.c.closed.is_(None)).subquery()
    none = {(severity, status): 0 for severity in ("alarm", "warning") for status in ("new", "acknowledged", "shelved")}
    counts = connection.execute(select(*each.c, func.count().label("alerts")).group_by(*each.c))
    return none | {(row.severity, row.status): row.alerts for row in counts}


def alarmed_structures(connection: Connection) -> set[str]:
    is_alarm = alerts.c.closed.is_(None) & (alerts.c.severity == "alarm")
    in_alarm = nodes.c.id.in_(select(alerts.c.node).where(is_alarm)) | (nodes.c.alarm.is_not(None) & ~nodes.c.revoked)
    return set(connection.scalars(select(nodes.c.structure).where(in_alarm)))


def _share(connection: Connection, alert: int, node: str) -> bool:
    """Whether the alert was not about that node before."""
    adding = upsert(connection, sharing).values(alert=alert, node=node).on_conflict_do_nothing()
    return connection.execute(adding.returning(sharing.c.node)).first() is not None


def _refuse_live(connection: Connection, ids: Collection[int]) -> None:
    about = OPEN_BY_NODE.c
    alarms = (
        select(nodes).join(OPEN_BY_NODE, about.node == nodes.c.id).where(about.id.in_(ids), about.severity == "alarm")
    )
    advice = "so its alert cannot be closed. Acknowledge it, or shelve it until a date to look again."
    if node := connection.execute(alarms.where(nodes.c.alarm.is_not(None), ~nodes.c.revoked)).first():
        raise InputError(
            f"{node.id} is still in alarm, {advice} After a repair, flash a model with a new baseline. "
            "If the node is gone for good, revoke it."
        )
    in_alarm = nodes.c.structure.in_(select(structures.c.id).where(structures.c.in_alarm))
    if node := connection.execute(alarms.where(about.kind == DAMAGE, in_alarm)).first():
        raise InputError(
            f"{node.structure} is still in alarm, {advice} After a repair, have its amplitude ratios learnt again."
        )
    faults = select(nodes).join(alerts).where(alerts.c.id.in_(ids), alerts.c.kind == FAULT, ~nodes.c.revoked)
    if node := connection.execute(faults.where(nodes.c.state == State.SENSOR_FAULT)).first():
        raise InputError(f"{node.id} still has a sensor fault, {advice} If the node is gone for good, revoke it.")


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
    last = select(func.max(entries.c.id)).where(entries.c.alert == alerts.c.id).correlate(alerts).scalar_subquery()
    is_closed = alerts.c.closed.is_not(None)
    return select(
        *(
            MESSAGE.label("message") if column.name == "message" else column
            for column in alerts.c
            if column.name not in ("notice", "magnitude", "context")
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


def _as_listed(connection: Connection, ids: Collection[int], now: float) -> list[dict[str, Any]]:
    query = _chosen(_listing(now), AlertFilter(closed=True)).where(alerts.c.id.in_(set(ids))).order_by(alerts.c.id)
    return [dict(row) for row in connection.execute(query).mappings()]


def _would_overrule(alert: dict[str, Any], action: Action, person: str, versions: Mapping[int, int]) -> bool:
    """Whether the person cannot have known how the alert stands. With no version, another's shelving is kept."""
    if alert["status"] == "closed":
        return True
    if alert["id"] in versions:
        return bool(versions[alert["id"]] != alert["version"])
    return alert["status"] == "shelved" and action is not Action.CLOSE and alert["handled_by"] != person


def _all_in_words(changed: list[dict[str, Any]]) -> str:
    rest = [f"{len(changed) - _SPELLED_OUT:,} more have changed too."] if changed[_SPELLED_OUT:] else []
    return " ".join([*map(_last_change, changed[:_SPELLED_OUT]), *rest])


def _last_change(alert: dict[str, Any]) -> str:
    which = f"{kind_in_words(alert['kind'])} alert of {alert['node']}"
    if alert["status"] == "new":
        return f"The {which} was raised again at {in_local(alert['last_raised'])}."
    until = f" until {as_end(alert['shelved_until'])}" if alert["status"] == "shelved" else ""
    who = signed(alert["handled_by"], alert["handled_account"])
    return f"At {in_local(alert['handled'])}, {who} {alert['status']} the {which}{until}: “{alert['handled_because']}”"


def _chosen_log(query: _Query, choice: AlertFilter) -> _Query:
    query = query.select_from(alert_log).join(alerts)
    return _chosen(query, replace(choice, closed=True), alert_log.c.person, alert_log.c.reason, alert_log.c.action)


def _chosen(query: _Query, choice: AlertFilter, *also_searched: ColumnElement[str]) -> _Query:
    query = query.join(nodes, nodes.c.id == alerts.c.node)
    if not choice.closed:
        query = query.where(alerts.c.closed.is_(None))
    if choice.node is not None:
        shared = select(sharing.c.alert).where(sharing.c.node == storable(choice.node))
        query = query.where((alerts.c.node == storable(choice.node)) | alerts.c.id.in_(shared))
    if choice.structure is not None:
        query = query.where(nodes.c.structure == storable(choice.structure))
    if words := storable(choice.q, 200).strip():
        texts = (nodes.c.structure, alerts.c.node, alerts.c.kind, _KIND_IN_WORDS, MESSAGE, *also_searched)
        query = query.where(or_(*(text.icontains(words, autoescape=True) for text in texts)))
    return query
