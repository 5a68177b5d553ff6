"""Each node's reports summarised by the hour, so that a year is read as 8,760 rows and not half a million.

Ingest only marks an hour as stale. A reader summarises stale hours itself, so its answer never lags.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

import msgspec
import numpy as np
from sqlalchemy import Connection, bindparam, delete, select

from spanwatch_host.hub.domain.series import Measured, Series, of_reports
from spanwatch_host.hub.store import modes
from spanwatch_host.hub.store.database import Database, upsert
from spanwatch_host.hub.store.reports import between
from spanwatch_host.hub.store.schema import hours, reports, stale_hours
from spanwatch_shared.protocol.messages import ClockQuality

HOUR_S = 3600
_BY_THE_MINUTE_S = 7.5 * 86400
_HOURS_AT_ONCE = 100
_TIMES_OF_RUN = select(reports.c.time).where(
    reports.c.run == bindparam("run"), reports.c.clock == bindparam("clock")
)


def mark_stale(connection: Connection, marks: Collection[tuple[str, int]]) -> None:
    if marks:
        adding = upsert(connection, stale_hours).values(changes=1)
        again = adding.on_conflict_do_update(
            index_elements=["node", "hour"], set_={"changes": stale_hours.c.changes + 1}
        )
        connection.execute(again, [{"node": node, "hour": hour} for node, hour in marks])


def mark_run_stale(connection: Connection, node: str, run: int, clock: ClockQuality) -> None:
    times = connection.scalars(_TIMES_OF_RUN, {"run": run, "clock": clock.value})
    mark_stale(connection, {(node, int(time // HOUR_S)) for time in times})


def read(connection: Connection, node: str, start: float, end: float) -> Series:
    """A row for each report or, over more than a week, for each hour that the period touches."""
    if end - start <= _BY_THE_MINUTE_S:
        return _numbered(connection, node, _reports(connection, node, start, end))
    return read_hours(connection, node, start, end)


def read_hours(connection: Connection, node: str, start: float, end: float) -> Series:
    span = (int(start // HOUR_S), int(-(-end // HOUR_S)) - 1)
    of_node = select(stale_hours.c.hour).where(
        stale_hours.c.node == node, stale_hours.c.hour.between(*span)
    )
    stale = set(connection.scalars(of_node))
    query = select(hours.c.hour, hours.c.names, hours.c.summary).where(
        hours.c.node == node, hours.c.hour.between(*span)
    )
    alike: dict[str, list[bytes]] = {}
    for hour, names, summary in connection.execute(query).all():
        if hour not in stale:
            alike.setdefault(names, []).append(summary)
    stored = [Series.unpacked(names, b"".join(summaries)) for names, summaries in alike.items()]
    return _numbered(connection, node, [*stored, *_summarise(connection, node, stale)])


def other_titles(connection: Connection, node: str) -> list[str]:
    """Of all the other measurements that the node has ever reported."""
    lists = connection.scalars(select(hours.c.names).where(hours.c.node == node).distinct())
    names = {name for text in lists for name in msgspec.json.decode(text)}
    stale = connection.scalars(select(stale_hours.c.hour).where(stale_hours.c.node == node)).all()
    names.update(name for series in _summarise(connection, node, stale) for name in series.names)
    return sorted(name.removeprefix("other:") for name in names if name.startswith("other:"))


def refresh(database: Database, now: float) -> int:
    """Summarise some stale hours, leaving the present one, which is still filling. Returns how many."""
    past = select(stale_hours).where(stale_hours.c.hour != int(now // HOUR_S))
    with database.reading() as connection:
        marks = connection.execute(
            past.order_by(*stale_hours.primary_key).limit(_HOURS_AT_ONCE)
        ).all()
        rows = [
            {"node": node, "hour": int(first // HOUR_S), "names": names, "summary": summary}
            for node, group in groupby(marks, lambda mark: mark.node)
            for series in _summarise(connection, node, [mark.hour for mark in group])
            for first, names, summary in series.packed()
        ]
    if marks:
        keys = [
            {"its_node": node, "its_hour": hour, "seen": changes} for node, hour, changes in marks
        ]
        old, done = (
            delete(table).where(
                table.c.node == bindparam("its_node"), table.c.hour == bindparam("its_hour")
            )
            for table in (hours, stale_hours)
        )
        with database.writing() as connection:
            connection.execute(old, keys)
            connection.execute(done.where(stale_hours.c.changes == bindparam("seen")), keys)
            if rows:
                connection.execute(hours.insert(), rows)
    return len(marks)


def _summarise(connection: Connection, node: str, wanted: Collection[int]) -> Iterator[Series]:
    """Hours that follow one another are read together."""
    for _, group in groupby(
        enumerate(sorted(wanted)), lambda at: (at[1] - at[0], at[0] // _HOURS_AT_ONCE)
    ):
        consecutive = [hour for _, hour in group]
        series = Series.joined(
            _reports(connection, node, consecutive[0] * HOUR_S, (consecutive[-1] + 1) * HOUR_S)
        )
        yield series.merged(np.diff(series.first // HOUR_S) != 0)


def _reports(connection: Connection, node: str, start: float, end: float) -> list[Series]:
    return of_reports(between(connection, node, start, end, Measured))


def _numbered(connection: Connection, node: str, parts: Iterable[Series]) -> Series:
    numbers = modes.of_node(connection, node).of_node(node)
    return Series.joined([part.numbered(numbers) for part in parts])
