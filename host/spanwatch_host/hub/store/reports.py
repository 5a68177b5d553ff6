"""Reads a node's reports, and moves them from rows into blocks.

Ingest adds a row for each report, in among those of all other nodes. A block holds some hours of one node's, in a
tenth of the room. A reader takes both, and a report that is sent again after it was packed counts once.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Integer,
    Text,
    bindparam,
    cast,
    delete,
    func,
    select,
    tuple_,
    union,
)

from spanwatch_host.hub.store.database import Database, upsert
from spanwatch_host.hub.store.nesting import flattened
from spanwatch_host.hub.store.packing import END, pack_lines, unpack_lines
from spanwatch_host.hub.store.schema import report_blocks as blocks
from spanwatch_host.hub.store.schema import reports, runs
from spanwatch_shared.protocol.messages import ClockQuality

Body = TypeVar("Body")

BLOCK_SEQS = 512
"""Part of the stored format."""
PACK_AT = 64
PACK_AFTER_S = 3600.0
"""Rows of one block are packed once there are this many, or the first has waited this long."""
_ROWS_SEEN_AT_ONCE = 40 * BLOCK_SEQS
_BLOCKS_AT_ONCE = 8


class StoredReport(msgspec.Struct, Generic[Body], array_like=True, gc=False):
    run: int
    seq: int
    time: float
    uptime_s: float
    received: float
    clock: str
    model_id: str
    channels: tuple[str, ...]
    body: Body


def _line() -> ColumnElement[str]:
    """A row as a `StoredReport` in JSON."""
    line: Any = "["
    for number in reports.c["run", "seq", "time", "uptime_s", "received"]:
        line += cast(number, Text) + ","
    line += '"' + reports.c.clock + '","' + reports.c.model_id + '",' + reports.c.channels + ","
    whole: ColumnElement[str] = line + reports.c.body + f"]{END.decode()}"
    return whole


# As one text, and not row by row: the driver would wait for the interpreter's lock at each row while ingest is busy.
_LINES = select(func.aggregate_strings(_line(), ""))
_NODE = bindparam("of", type_=Text)
_RUN = bindparam("of_run", type_=Integer)
_START = bindparam("start", type_=Double)
_END = bindparam("end", type_=Double)
_BETWEEN = (
    _LINES.where(reports.c.node == _NODE, reports.c.time >= _START, reports.c.time < _END),
    select(blocks.c.data).where(
        blocks.c.node == _NODE, blocks.c.last_time >= _START, blocks.c.first_time < _END
    ),
)
_ROWS_OF_BLOCK = (reports.c.run == _RUN) & reports.c.seq.between(
    bindparam("first"), bindparam("last")
)
_IS_BLOCK = (blocks.c.run == _RUN) & (blocks.c.number == bindparam("its_number"))
_OF_BLOCK = (_LINES.where(_ROWS_OF_BLOCK), select(blocks.c.data).where(_IS_BLOCK))
_DELETE_BLOCK = (delete(reports).where(_ROWS_OF_BLOCK), delete(blocks).where(_IS_BLOCK))


def between(
    connection: Connection, node: str, start: float, end: float, body: type[Body]
) -> list[StoredReport[Body]]:
    """In no certain order. Each body is read as far as its type has fields."""
    text = _text(connection, _BETWEEN, {"of": node, "start": float(start), "end": float(end)})
    return [each for each in _once(_decode(text, body)) if start <= each.time < end]


def in_order(
    database: Database, node: str, body: type[Body]
) -> Iterator[tuple[str, list[StoredReport[Body]]]]:
    """Pages of reports, oldest first, each with its run's id. No connection is held between them."""
    with database.reading() as connection:
        query = select(runs.c.id, runs.c.token).where(runs.c.node == node)
        node_runs = connection.execute(query.order_by(runs.c.era, runs.c.number, runs.c.id)).all()
    for run, token in node_runs:
        packed = select(blocks.c.number).where(blocks.c.run == run)
        with database.reading() as connection:
            numbers = connection.scalars(
                union(packed, select(reports.c.seq // BLOCK_SEQS).where(reports.c.run == run))
            )
            numbers_in_order = sorted(numbers)
        for number in numbers_in_order:
            with database.reading() as connection:
                text = _text(connection, _OF_BLOCK, _block_key(run, number))
            yield token, sorted(_once(_decode(text, body)), key=attrgetter("seq"))


def extent(connection: Connection, node: str) -> tuple[float, float] | None:
    """The times of the node's first and last report."""
    ends = [
        select(end(reports.c.time)).where(reports.c.node == node) for end in (func.min, func.max)
    ]
    ends += [
        select(end).where(blocks.c.node == node)
        for end in (func.min(blocks.c.first_time), func.max(blocks.c.last_time))
    ]
    times = [time for query in ends if (time := connection.scalar(query)) is not None]
    return (min(times), max(times)) if times else None


def channel_names(connection: Connection, node: str) -> list[str]:
    lists = connection.scalars(
        union(*(select(each.c.channels).where(each.c.node == node) for each in (reports, blocks)))
    )
    return list(dict.fromkeys(name for text in sorted(lists) for name in msgspec.json.decode(text)))


def pack_due(database: Database, now: float) -> Iterator[None]:
    """Goes once through the rows, and yields after each transaction."""
    start = (0, 0)
    while True:
        rows = select(
            reports.c.run,
            (reports.c.seq // BLOCK_SEQS).label("number"),
            reports.c.node,
            reports.c.received,
        )
        rows = rows.where(tuple_(reports.c.run, reports.c.seq) >= start).order_by(
            reports.c.run, reports.c.seq
        )
        seen = rows.limit(_ROWS_SEEN_AT_ONCE).subquery().c
        query = select(
            seen.run, seen.number, seen.node, func.count().label("rows"), func.min(seen.received)
        )
        with database.reading() as connection:
            groups = connection.execute(query.group_by(*seen[:3]).order_by(*seen[:2])).all()
        is_last = sum(group.rows for group in groups) < _ROWS_SEEN_AT_ONCE
        due = [
            group[:3]
            for group in groups
            if group.rows >= PACK_AT or abs(now - group[4]) >= PACK_AFTER_S
        ]
        for at in range(0, len(due), _BLOCKS_AT_ONCE):
            with database.writing() as connection:
                for run, number, node in due[at : at + _BLOCKS_AT_ONCE]:
                    _pack(connection, node, run, number)
            yield
        if is_last:
            return
        start = (groups[-1].run, groups[-1].number * BLOCK_SEQS)


def unpack(connection: Connection, which: ColumnElement[bool], limit: int | None = None) -> None:
    """Turn blocks back into rows, for SQL to change or delete."""
    for run, number, node in connection.execute(
        select(*blocks.c["run", "number", "node"]).where(which).limit(limit)
    ).all():
        key = _block_key(run, number)
        found = _decode(
            unpack_lines(connection.execute(_OF_BLOCK[1], key).scalar_one()), msgspec.Raw
        )
        rows = [
            msgspec.structs.asdict(each)
            | {
                "node": node,
                "channels": msgspec.json.encode(each.channels).decode(),
                "body": str(each.body, "utf-8"),
            }
            for each in found
        ]
        connection.execute(upsert(connection, reports).on_conflict_do_nothing(), rows)
        connection.execute(_DELETE_BLOCK[1], key)


def block_row(node: str, lines: Sequence[bytes]) -> dict[str, Any]:
    """`lines` are the `StoredReport`s of one block, as JSON."""
    found = _decode(END.join([*lines, b""]), msgspec.Raw)
    times = [each.time for each in found]
    names = dict.fromkeys(
        name for channels in dict.fromkeys(each.channels for each in found) for name in channels
    )
    return {
        "run": found[0].run,
        "number": found[0].seq // BLOCK_SEQS,
        "node": node,
        "first_time": min(times),
        "last_time": max(times),
        "oldest": min(max(each.time, each.received) for each in found),
        "unsynced": any(each.clock == ClockQuality.UNSYNCED for each in found),
        "reports": len(found),
        "channels": msgspec.json.encode(list(names)).decode(),
        "data": pack_lines(lines),
    }


def _pack(connection: Connection, node: str, run: int, number: int) -> None:
    key = _block_key(run, number)
    by_seq = {
        int(line.split(b",", 2)[1]): line
        for line in _text(connection, _OF_BLOCK, key).split(END)[:-1]
    }
    if by_seq:
        for statement in _DELETE_BLOCK:
            connection.execute(statement, key)
        connection.execute(
            blocks.insert(), block_row(node, [by_seq[seq] for seq in sorted(by_seq)])
        )


def _block_key(run: int, number: int) -> dict[str, Any]:
    return {
        "of_run": run,
        "its_number": number,
        "first": number * BLOCK_SEQS,
        "last": (number + 1) * BLOCK_SEQS - 1,
    }


def _text(connection: Connection, queries: tuple[Any, Any], values: dict[str, Any]) -> bytes:
    """The rows' lines, then the blocks'. So of two copies of a report, the one that came first is the later."""
    rows = connection.scalar(queries[0], values) or ""
    return b"".join(
        [rows.encode(), *map(unpack_lines, connection.scalars(queries[1], values).all())]
    )


def _decode(text: bytes, body: Any) -> list[StoredReport[Any]]:
    lines = b"[%b]" % text.replace(END, b",")[:-1]
    decoder: msgspec.json.Decoder[list[StoredReport[Any]]] = _decoder(body)
    try:
        return decoder.decode(lines)
    except (
        RecursionError
    ):  # Releases up to 0.3.0 stored a report of any depth that they could read.
        return decoder.decode(flattened(lines))


@cache
def _decoder(body: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(list[StoredReport[body]])


def _once(found: Iterable[StoredReport[Body]]) -> Iterable[StoredReport[Body]]:
    return {(each.run, each.seq): each for each in found}.values()
