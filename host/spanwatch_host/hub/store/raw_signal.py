"""Raw signal from nodes."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from sqlalchemy import Connection, Engine, Integer, bindparam, cast, func, select, update

from spanwatch_host.hub.store.database import upsert
from spanwatch_host.hub.store.packing import pack_piece, unpack_piece
from spanwatch_host.hub.store.schema import history, pieces
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.protocol.captures import STEPS_ACROSS, Cause, Piece

UNORDERED_BYTES_AT_ONCE = 200_000_000
UNORDERED_BYTES_PER_DAY = 100_000_000
"""Of one node's raw signal that no open order asks for: above a full outbox, and a day of the widest waveforms."""
ARCHIVE_BYTES_PER_DAY = 10_000_000
"""Beyond that, for each day that an old signal's dates move on: years of a logger's files come within hours."""
_NUMBERS = 2**32
"""A capture's id is its run's times this, plus its number in the run."""
_IS_ORDER = (
    (history.c.id == bindparam("order"))
    & (history.c.node == bindparam("of"))
    & (history.c.action == "record")
)
_WANTED_MINUTES = select(history.c.minutes).where(_IS_ORDER, ~history.c.settled)
_RECEIVE = (
    update(history).where(_IS_ORDER).values(received_s=history.c.received_s + bindparam("seconds"))
)


class _Scales(msgspec.Struct):
    offsets: list[float]
    steps: list[float]


@dataclass
class _SignalBudget:
    used_bytes: float = 0.0
    checked: float = 0.0
    told: float = 0.0
    dated_until: float | None = None

    def regain(self, now: float, signal_time: float) -> None:
        """Give back what the passing of time allows: on the hub's clock, and in the dates of an old signal."""
        regained = max(0.0, now - self.checked) * UNORDERED_BYTES_PER_DAY / DAY_S
        self.checked = now
        if signal_time < now - DAY_S:
            before = signal_time if self.dated_until is None else self.dated_until
            self.dated_until = max(before, signal_time)
            regained += (self.dated_until - before) * ARCHIVE_BYTES_PER_DAY / DAY_S
        self.used_bytes = max(0.0, self.used_bytes - regained)


_ALLOWANCES: WeakKeyDictionary[Engine, defaultdict[str, _SignalBudget]] = WeakKeyDictionary()
"""By store and node, since the hub started. The store's one writer at a time guards them."""


def store_piece(
    connection: Connection, row: dict[str, Any], piece: Piece, channels: list[str]
) -> bool:
    """Store a piece, whose `row` holds the columns that every entry has.

    Past its node's allowance, an unordered piece is dropped. Once an hour the result then says so.
    """
    node = row["node"]
    now = row["received"]
    allowance = _ALLOWANCES.setdefault(connection.engine, defaultdict(_SignalBudget))[node]
    allowance.regain(now, row["time"])
    order = {"order": piece.order, "of": node} if 0 < piece.order < 2**31 else None
    ordered = order and connection.scalar(_WANTED_MINUTES, order)
    if not ordered and allowance.used_bytes >= UNORDERED_BYTES_AT_ONCE:
        if is_untold := abs(now - allowance.told) >= 3600:
            allowance.told = now
        return bool(is_untold)
    seconds = len(piece.samples()) / piece.rate_hz
    row = row | {
        "time": row["time"] - piece.age_s,
        "uptime_s": row["uptime_s"] - piece.age_s,
        "seconds": seconds,
    }
    row |= {
        "cause": piece.cause.value,
        "capture": piece.capture % _NUMBERS,
        "alarmed": piece.alarmed,
    }
    row |= {"record_order": piece.order, "channels": msgspec.json.encode(channels).decode()}
    sent_bytes = len(row["body"]) + len(row["channels"])
    row["body"], row["data"] = pack_piece(row["body"], piece.data, len(piece.steps))
    is_new = connection.execute(
        upsert(connection, pieces).on_conflict_do_nothing().returning(pieces.c.seq), row
    ).first()
    if is_new and order:
        connection.execute(_RECEIVE, {**order, "seconds": seconds})
    if is_new and not ordered:
        allowance.used_bytes += sent_bytes
    return False


def list_captures(
    connection: Connection, node: str, causes: Collection[Cause] = tuple(Cause)
) -> list[dict[str, Any]]:
    """Oldest first. `seconds` counts the signal that is held, so with gaps `end` is more than that after `time`.

    `clock_end` is earlier than `end` only where a replay ran faster than real time.
    """
    figures = [
        func.min(pieces.c.time),
        func.sum(pieces.c.seconds),
        func.max(cast(pieces.c.alarmed, Integer)),
    ]
    figures.append(func.max(pieces.c.time + pieces.c.seconds))
    keys = (pieces.c.run, pieces.c.capture, pieces.c.cause)
    query = select(*keys, *figures).where(
        pieces.c.node == node, pieces.c.cause.in_([cause.value for cause in causes])
    )
    rows = connection.execute(query.group_by(*keys).order_by(figures[0]))
    return [
        {
            "id": run * _NUMBERS + number,
            "cause": why,
            "time": time,
            "end": max(end, time + seconds),
            "clock_end": end,
            "seconds": round(seconds, 3),
            "alarmed": bool(alarmed),
        }
        for run, number, why, time, seconds, alarmed, end in rows
    ]


def peak_of(connection: Connection, node: str, capture: int) -> float:
    """Of a shock's or an alarm's waveform, in m/s² from each channel's usual level. It unpacks none of the signal."""
    run, number = divmod(capture, _NUMBERS)
    query = select(pieces.c.body).where(
        pieces.c.node == node, pieces.c.run == run, pieces.c.capture == number
    )
    scales = [msgspec.json.decode(body, type=_Scales) for body in connection.scalars(query)]
    alike = [
        (each.offsets, each.steps) for each in scales if len(each.steps) == len(scales[0].steps)
    ]
    middles, steps = np.array(alike).transpose(1, 0, 2)
    level = middles[steps.argmin(axis=0), np.arange(steps.shape[1])]  # That of the calmest piece.
    return float((np.abs(middles - level) + steps * STEPS_ACROSS / 2).max())


def read_pieces(
    connection: Connection, node: str, capture: int, after: int, limit: int
) -> Iterator[dict[str, Any]]:
    """Up to `limit` pieces whose `seq` is over `after`, each as it was sent."""
    run, number = divmod(capture, _NUMBERS)
    query = select(pieces).where(
        pieces.c.node == node, pieces.c.run == run, pieces.c.capture == number
    )
    for row in connection.execute(
        query.where(pieces.c.seq > after).order_by(pieces.c.seq).limit(limit)
    ):
        piece = msgspec.Raw(unpack_piece(row.body, row.data))
        yield {
            "seq": row.seq,
            "time": row.time,
            "channels": msgspec.Raw(row.channels),
            "piece": piece,
        }


def pack_old_pieces(connection: Connection) -> int:
    """Pack some of the pieces that 0.2.0 stored as text. Returns how many."""
    rows = [
        dict(row)
        for row in connection.execute(
            select(pieces).where(pieces.c.data.is_(None)).limit(50)
        ).mappings()
    ]
    for row in rows:
        row["data"] = b""
        with suppress(
            msgspec.DecodeError
        ):  # An earlier release took pieces that this one would refuse.
            piece = msgspec.json.decode(row["body"], type=Piece)
            row["body"], row["data"] = pack_piece(row["body"], piece.data, len(piece.steps))
        connection.execute(
            update(pieces).where(pieces.c.run == row["run"], pieces.c.seq == row["seq"]), row
        )
    return len(rows)
