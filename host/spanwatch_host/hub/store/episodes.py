"""Episodes in, episodes out."""

from collections.abc import Collection, Iterable
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, bindparam, func, insert, select, update

from spanwatch_host.hub.domain.alerts.episodes import Bounds, Episode
from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.store.schema import episodes, nodes

_NEIGHBOURS = 20
"""So many episodes on each side of a message are looked at, since a node's clock can be out."""
_STANDS = episodes.c.ended.is_(None)
_OF_NODE = episodes.c.node == bindparam("of")
_OF_CONDITION = (
    _OF_NODE
    & (episodes.c.kind == bindparam("its_kind"))
    & (episodes.c.side == bindparam("its_side"))
)
_STARTED = episodes.c.started
_WITHIN = select(episodes).where(
    _OF_CONDITION, _STARTED.between(bindparam("start"), bindparam("end"))
)
_BEFORE = (
    select(episodes)
    .where(_OF_CONDITION, bindparam("start") > _STARTED)
    .order_by(_STARTED.desc())
    .limit(_NEIGHBOURS)
)
_AFTER = (
    select(episodes)
    .where(_OF_CONDITION, bindparam("end") < _STARTED)
    .order_by(_STARTED)
    .limit(_NEIGHBOURS)
)
_STANDING = select(episodes).where(_OF_CONDITION, _STANDS)
_NEWEST_IDS = (
    select(func.max(episodes.c.id)).where(_OF_NODE).group_by(episodes.c.kind, episodes.c.side)
)
_NEWEST_OF_EACH = select(episodes).where(_OF_NODE, _STANDS | episodes.c.id.in_(_NEWEST_IDS))
_DUE = select(episodes).where(episodes.c.is_due).order_by(episodes.c.started, episodes.c.id)
_ADD = insert(episodes).returning(episodes.c.id)
_CHANGE = update(episodes).where(episodes.c.id == bindparam("episode"))


def around(
    connection: Connection, node: str, kind: str, side: str, start: float, end: float
) -> list[Episode]:
    """List the episodes of a condition that a message of these times could belong to."""
    which = {"of": node, "its_kind": kind, "its_side": side, "start": start, "end": end}
    rows = {
        row.id: row
        for query in (_BEFORE, _WITHIN, _AFTER, _STANDING)
        for row in connection.execute(query, which)
    }
    return _episodes(rows.values())


def newest_of_each_condition(connection: Connection, node: str) -> list[Episode]:
    return _episodes(connection.execute(_NEWEST_OF_EACH, {"of": node}))


def standing_one(connection: Connection, node: str, kind: str, side: str) -> Episode | None:
    found = _episodes(
        connection.execute(_STANDING, {"of": node, "its_kind": kind, "its_side": side})
    )
    return found[0] if found else None


def standing(connection: Connection, names: Collection[str] | None = None) -> list[Episode]:
    """List those that have not ended, at these nodes or at all. Those of a revoked node no longer count."""
    chosen: list[ColumnElement[bool]] = [] if names is None else [episodes.c.node.in_(names)]
    query = (
        select(episodes)
        .join(nodes)
        .where(_STANDS, ~nodes.c.revoked, *chosen)
        .order_by(episodes.c.id)
    )
    return _episodes(connection.execute(query))


def of_alert(connection: Connection, alert: int) -> list[Episode]:
    """List those that were counted into an alert, oldest first."""
    return _episodes(
        connection.execute(
            select(episodes).where(episodes.c.alert == alert).order_by(episodes.c.started)
        )
    )


def due(connection: Connection) -> list[Episode]:
    return _episodes(connection.execute(_DUE))


def save(connection: Connection, episode: Episode) -> None:
    """Store an episode, and give a new one its id."""
    row = vars(episode) | {
        "message": storable(episode.message),
        "bounds": msgspec.json.encode(episode.bounds).decode(),
    }
    if (number := row.pop("id")) is None:
        episode.id = connection.execute(_ADD, row).scalar_one()
    else:
        connection.execute(_CHANGE, row | {"episode": number})


def doubt_standing(connection: Connection) -> None:
    """Note that the store has been restored, and so knows nothing of the time since its backup."""
    connection.execute(update(episodes).where(_STANDS).values(is_doubtful=True))


def _episodes(rows: Iterable[Row[*tuple[Any, ...]]]) -> list[Episode]:
    found = [row._asdict() for row in rows]
    for row in found:
        row["bounds"] = msgspec.json.decode(row["bounds"], type=Bounds)
    return [Episode(**row) for row in found]
