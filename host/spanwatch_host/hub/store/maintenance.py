"""When each node is, and was, in maintenance."""

from typing import Any

from sqlalchemy import Connection, Select, bindparam, func, select, update

from spanwatch_host.hub.store.schema import history

_IS_MAINTENANCE = history.c.action == "maintenance"
_PERIODS = select(history.c.since, history.c.until).where(
    _IS_MAINTENANCE, history.c.node == bindparam("of")
)


def periods(connection: Connection, node: str) -> list[tuple[float, float]]:
    return [(since, until) for since, until in connection.execute(_PERIODS, {"of": node})]


def in_maintenance(now: float) -> Select[*tuple[Any, ...]]:
    """Select each such `node`, and its `maintenance_until`."""
    running = _IS_MAINTENANCE & (history.c.since <= now) & (history.c.until > now)
    return (
        select(history.c.node, func.max(history.c.until).label("maintenance_until"))
        .where(running)
        .group_by("node")
    )


def take_ended(connection: Connection, now: float) -> set[str]:
    """Name the nodes whose maintenance has ended since this was last asked."""
    ended = _IS_MAINTENANCE & ~history.c.settled & (history.c.until <= now)
    if names := set(connection.scalars(select(history.c.node).where(ended))):
        connection.execute(update(history).where(ended).values(settled=True))
    return names
