"""Flashes as desired state: they wait here until their node has answered."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, select, update

from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.store.nodes import is_connected
from spanwatch_host.hub.store.schema import flashes, nodes, rollouts
from spanwatch_host.site.flashes import Flash, FlashState
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import FlashOrder, FlashResult, to_json

_PENDING = flashes.c.state.in_([state.value for state in FlashState if state.pending])
_LAST_THAT_COUNTS = (
    select(flashes.c.counter, flashes.c.state, rollouts.c.created, nodes.c.enrolled)
    .select_from(flashes.join(nodes).join(rollouts))
    .where(flashes.c.node == bindparam("of"), _PENDING | (flashes.c.state == FlashState.DONE.value))
    .order_by(flashes.c.counter.desc())
    .limit(1)
)


def add_rollout(connection: Connection, orders: Sequence[FlashOrder], now: float) -> int:
    """Each order takes the place of any that its node has not yet answered."""
    names = [order.node for order in orders]
    if not orders or len(set(names)) < len(names):
        raise InputError("A rollout takes one order for each of its nodes.")
    highest = select(nodes.c.id, func.coalesce(func.max(flashes.c.counter), 0)).outerjoin(flashes)
    counters = dict(connection.execute(highest.where(~nodes.c.revoked).group_by(nodes.c.id)).all())
    for order in orders:
        if order.node not in counters:
            raise InputError(f"The hub knows no node {order.node}, or it is revoked.")
        if order.counter <= counters[order.node]:
            raise InputError(
                f"The flash for {order.node} is replayed: its counter {order.counter} is not above "
                f"{counters[order.node]}."
            )
    _cancel(connection, flashes.c.node.in_(names), "A later flash took its place.", now)
    rollout: int = connection.execute(
        insert(rollouts).values(created=now).returning(rollouts.c.id)
    ).scalar_one()
    rows = [
        {
            "node": order.node,
            "counter": order.counter,
            "place": place,
            "signed_order": to_json(order).decode(),
        }
        for place, order in enumerate(orders)
    ]
    connection.execute(
        insert(flashes).values(rollout=rollout, state=FlashState.WAITING.value, reason=""), rows
    )
    return rollout


def mark_offered(connection: Connection, order: FlashOrder) -> None:
    this = (flashes.c.node == order.node) & (flashes.c.counter == order.counter)
    connection.execute(update(flashes).where(this, _PENDING).values(state=FlashState.OFFERED.value))


def record_result(connection: Connection, node: str, result: FlashResult, now: float) -> bool:
    """Note a node's answer, and say whether it is news of a failure. A cancelled flash can still succeed."""
    state = FlashState.DONE if result.ok else FlashState.FAILED
    reason = storable(result.reason)
    this = (flashes.c.node == node) & (flashes.c.counter == result.counter)
    unanswered = (
        _PENDING | (flashes.c.state == FlashState.CANCELLED.value) if result.ok else _PENDING
    )
    answering = (
        update(flashes)
        .where(this, unanswered)
        .values(state=state.value, reason=reason, finished=now)
    )
    rollout = connection.scalar(answering.returning(flashes.c.rollout))
    if rollout is None or result.ok:
        return False
    siblings = flashes.c.rollout == rollout
    if not connection.scalar(
        select(func.count()).where(siblings, flashes.c.state == FlashState.DONE.value)
    ):
        _cancel(connection, siblings, f"Not tried, because it failed on {node}.", now)
    return True


def offer_again_if_lost(connection: Connection, node: str, counter: int) -> bool:
    """Offer a flash again to a node whose `counter` has fallen below it, and say whether it has."""
    last = connection.execute(_LAST_THAT_COUNTS, {"of": node}).first()
    if (
        last is not None
        and last.state == FlashState.DONE
        and counter < last.counter
        and last.created >= last.enrolled
    ):
        this = (flashes.c.node == node) & (flashes.c.counter == last.counter)
        connection.execute(
            update(flashes).where(this).values(state=FlashState.WAITING.value, finished=None)
        )
        return True
    return False


def of_rollout(connection: Connection, rollout: int, now: float) -> list[Flash]:
    return _list(connection, flashes.c.rollout == rollout, now)


def of_node(connection: Connection, node: str, now: float) -> list[Flash]:
    return _list(connection, flashes.c.node == node, now)


def of_unfinished_rollouts(connection: Connection, now: float) -> list[Flash]:
    unfinished = select(flashes.c.rollout).where(_PENDING).correlate(None)
    return _list(connection, flashes.c.rollout.in_(unfinished), now)


def _list(connection: Connection, which: ColumnElement[bool], now: float) -> list[Flash]:
    query = (
        select(flashes, rollouts.c.created, is_connected(now).label("online"))
        .join(nodes)
        .join(rollouts)
        .where(which)
    )
    return [
        Flash(
            row.rollout,
            msgspec.json.decode(row.signed_order, type=FlashOrder),
            FlashState(row.state),
            row.reason,
            bool(row.online),
            row.created,
            row.finished,
        )
        for row in connection.execute(query.order_by(flashes.c.rollout, flashes.c.place))
    ]


def _cancel(connection: Connection, which: ColumnElement[bool], reason: str, now: float) -> None:
    cancelled = {"state": FlashState.CANCELLED.value, "reason": reason, "finished": now}
    connection.execute(update(flashes).where(which, _PENDING).values(cancelled))
