"""Deletes old measurements, where the user has asked for that.

Alerts, their log and notes, the waveforms of alarms, flashes and history always stay.
"""

from sqlalchemy import Connection, delete, select, tuple_

from spanwatch_host.hub.store.hours import HOUR_S, mark_stale
from spanwatch_host.hub.store.reports import unpack
from spanwatch_host.hub.store.schema import node_alerts, pieces, report_blocks, reports
from spanwatch_shared.protocol.captures import Cause

_AT_ONCE = 1000


def delete_some(connection: Connection, node: str, before: float) -> int:
    """What was both made and received before then, since a node's clock can be wrong. Returns how many went."""
    deleted = 0
    unpack(connection, (report_blocks.c.node == node) & (report_blocks.c.oldest < before), limit=1)
    for table in (reports, node_alerts, pieces):
        old = select(*table.primary_key).where(
            table.c.node == node, table.c.time < before, table.c.received < before
        )
        if table is pieces:
            old = old.where(pieces.c.cause != Cause.ALARM.value)
        if keys := [tuple(key) for key in connection.execute(old.limit(_AT_ONCE))]:
            runs, numbers = ({*column} for column in zip(*keys, strict=True))
            narrowed = table.c.run.in_(runs) & table.c.seq.in_(
                numbers
            )  # SQLite uses no index for a tuple.
            going = (
                delete(table)
                .where(narrowed, tuple_(*table.primary_key).in_(keys))
                .returning(table.c.time)
            )
            times = connection.scalars(going).all()
            if table is reports:
                mark_stale(connection, {(node, int(time // HOUR_S)) for time in times})
            deleted += len(times)
    return deleted
