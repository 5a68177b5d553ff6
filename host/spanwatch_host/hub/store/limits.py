"""An owner's own limits, and when each one's measure last arrived."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, bindparam, delete, select, update

from spanwatch_host.hub.domain.limits import OwnLimit
from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.store.schema import limits

_OF_NODES = (
    select(limits)
    .where(limits.c.node.in_(bindparam("names", expanding=True)))
    .order_by(limits.c.measure)
)
_NOTE_MEASURED = (
    update(limits)
    .where(limits.c.node == bindparam("of"), limits.c.measure == bindparam("its_measure"))
    .where(limits.c.measured < bindparam("time"))
    .values(measured=bindparam("time"))
)


def replace_limit(connection: Connection, node: str, limit: OwnLimit, now: float) -> None:
    """One with no value takes the measure's limit away."""
    measure = storable(limit.measure)
    connection.execute(delete(limits).where(limits.c.node == node, limits.c.measure == measure))
    if limit.is_set:
        row = {
            "node": node,
            "measure": measure,
            "rule": msgspec.json.encode(limit).decode(),
            "measured": now,
        }
        connection.execute(limits.insert(), row)


def of_nodes(connection: Connection, names: Sequence[str]) -> dict[str, list[OwnLimit]]:
    found: dict[str, list[OwnLimit]] = {}
    for row in connection.execute(_OF_NODES, {"names": names}):
        found.setdefault(row.node, []).append(msgspec.json.decode(row.rule, type=OwnLimit))
    return found


def of_all_nodes(connection: Connection) -> dict[str, list[OwnLimit]]:
    return of_nodes(connection, connection.scalars(select(limits.c.node).distinct()).all())


def note_measured(connection: Connection, node: str, measure: str, time: float) -> None:
    connection.execute(_NOTE_MEASURED, {"of": node, "its_measure": storable(measure), "time": time})
