"""The record of what people did to each node, and the baseline that follows from it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import msgspec
from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from spanwatch_host.hub.domain.baselines import (
    Baseline,
    ModelSwitch,
    baseline_in_force,
    relearnt_at,
)
from spanwatch_host.hub.domain.history import HistoryAction, HistoryRecord
from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.store.schema import flashes, history, models, nodes
from spanwatch_host.site.flashes import FlashState
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.captures import RecordOrder
from spanwatch_shared.protocol.messages import MAX_TIME, FlashOrder

MAX_MAINTENANCE_DAYS = 180
_FIRST_ID_TIME = 1_700_000_000


@dataclass(frozen=True)
class HistoryEntry:
    action: HistoryAction
    person: str
    reason: str = ""
    since: float | None = None
    until: float | None = None
    model_id: str = ""
    minutes: float = 0.0
    minutes_per_hour: float = 60.0


class _StatedModel(msgspec.Struct):
    model_id: str = ""


def add_to_history(connection: Connection, node: str, entry: HistoryEntry, now: float) -> int:
    values = asdict(entry) | {
        name: storable(getattr(entry, name)).strip() for name in ("person", "reason", "model_id")
    }
    if not values["person"] or (entry.action == "replace" and not values["reason"]):
        raise InputError("This takes a name and, to replace a baseline, a reason.")
    if not all(0 <= (moment or 0) <= MAX_TIME for moment in (entry.since, entry.until)):
        raise InputError("A time is out of range.")
    try:
        RecordOrder(0, entry.minutes, entry.minutes_per_hour)
    except ValueError as error:
        raise InputError(f"A node can {error}.") from error
    if entry.action == "maintenance":
        if entry.until is None or not now - 60 <= entry.until <= now + MAX_MAINTENANCE_DAYS * 86400:
            raise InputError(
                f"Maintenance must end between now and {MAX_MAINTENANCE_DAYS} days from now."
            )
        values["since"] = now
        connection.execute(
            update(history).where(_in_maintenance(node, now)).values(until=now, settled=True)
        )
    elif entry.action == "record":
        connection.execute(
            update(history)
            .where(history.c.node == node, history.c.action == "record")
            .values(settled=True)
        )
    settled = entry.action not in ("record", "maintenance")
    # A node takes up each order's id once. The time is a floor, so that none is used again after a restore.
    number = max(
        (connection.scalar(select(func.max(history.c.id))) or 0) + 1,
        int(now - _FIRST_ID_TIME) % 2**31,
    )
    connection.execute(
        insert(history).values(id=number, node=node, time=now, settled=settled, **values)
    )
    return number


def list_history(connection: Connection, node: str) -> list[HistoryRecord]:
    """List a node's history, oldest first."""
    rows = connection.execute(select(history).where(history.c.node == node).order_by(history.c.id))
    return [HistoryRecord(**row) for row in rows.mappings()]


def baseline_of(connection: Connection, node: str) -> Baseline:
    """Find the baseline that is in force on a node."""
    return _in_force(connection, _of_baselines(connection, history.c.node == node), [node])[node]


def last_replaced(connection: Connection, node: str) -> float:
    """Find when a replacement of a node's baseline was last built. It is 0 if none was."""
    is_replacement = (history.c.node == node) & (history.c.action == "replace")
    return connection.scalar(select(func.max(history.c.time)).where(is_replacement)) or 0.0


def relearnt_since(connection: Connection) -> dict[str, float]:
    """Find, by node, the time from which amplitudes are to be learnt afresh. A node with no such time is left out.

    It is that of a person's relearn, or the start of a replacement that the node runs. A roll back takes it back.
    """
    renewed = (
        select(history.c.node).where(history.c.action.in_(["relearn", "replace"])).correlate(None)
    )
    histories = _of_baselines(connection, history.c.node.in_(renewed))
    in_force = _in_force(connection, histories, list(histories))
    times = {node: relearnt_at(histories[node], baseline) for node, baseline in in_force.items()}
    return {node: time for node, time in times.items() if time}


def maintenance_until(connection: Connection, node: str, moment: float) -> float | None:
    """When the maintenance that `node` is in at `moment` ends."""
    until: float | None = connection.scalar(
        select(func.max(history.c.until)).where(_in_maintenance(node, moment))
    )
    return until


def due_orders(connection: Connection, now: float) -> dict[str, RecordOrder]:
    """What each node has still to record. An order to stop is repeated for a week, for a node that is offline."""
    orders = {}
    for row in connection.execute(
        select(history).where(history.c.action == "record", ~history.c.settled)
    ).all():
        left = row.minutes - row.received_s / 60
        if left > 0 or (not row.minutes and now < row.time + 7 * 86400):
            orders[row.node] = RecordOrder(row.id, max(left, 0), row.minutes_per_hour)
        else:
            connection.execute(update(history).where(history.c.id == row.id).values(settled=True))
    return orders


def _in_maintenance(node: str, moment: float) -> ColumnElement[bool]:
    return (
        (history.c.node == node)
        & (history.c.action == "maintenance")
        & (history.c.since <= moment)
        & (history.c.until > moment)
    )


def _of_baselines(
    connection: Connection, which: ColumnElement[bool]
) -> dict[str, list[HistoryRecord]]:
    query = select(history).where(
        which, history.c.action.in_(["extend", "replace", "discard", "relearn"])
    )
    found = defaultdict(list)
    for row in connection.execute(query.order_by(history.c.id)).mappings():
        found[row["node"]].append(HistoryRecord(**row))
    return found


def _in_force(
    connection: Connection, histories: Mapping[str, list[HistoryRecord]], names: list[str]
) -> dict[str, Baseline]:
    if not names:
        return {}
    switches = defaultdict(list)
    taken = select(flashes).where(
        flashes.c.node.in_(names), flashes.c.state == FlashState.DONE.value
    )
    for flash in connection.execute(taken.order_by(flashes.c.counter)):
        order = msgspec.json.decode(flash.signed_order, type=FlashOrder)
        switches[flash.node].append(ModelSwitch(flash.finished or 0.0, order.sha256[:12]))
    reported = select(*models.c["node", "model_id", "first_seen"]).where(models.c.node.in_(names))
    flashed = {(node, each.model_id) for node, of_node in switches.items() for each in of_node}
    for model in connection.execute(reported):
        # A node's clock can be wrong, so the hub's is used. A flash tells the time better than a report that is late.
        if (model.node, model.model_id) not in flashed:
            switches[model.node].append(ModelSwitch(model.first_seen, model.model_id))
    stated = {}
    for node, status in connection.execute(
        select(nodes.c.id, nodes.c.status).where(nodes.c.id.in_(names))
    ):
        stated[node] = msgspec.json.decode(status or "{}", type=_StatedModel).model_id
    return {
        name: baseline_in_force(histories.get(name, []), switches[name], stated.get(name, ""))
        for name in names
    }
