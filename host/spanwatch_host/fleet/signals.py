"""A node's raw signal, read from the hub as recordings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from spanwatch_host.fleet.client import HubClient
from spanwatch_host.recordings import Recording
from spanwatch_shared.blocks import Block
from spanwatch_shared.captures import Cause, Piece
from spanwatch_shared.errors import InputError
from spanwatch_shared.topics import check_name


@dataclass(frozen=True)
class Selection:
    recordings: list[Recording]
    left_out: dict[str, int]
    """Captures that cannot stand for the healthy structure, by cause."""


def healthy_recordings(hub: HubClient, node: str, *, replacing_since: float | None = None) -> Selection:
    """What a node has recorded and sampled since its baseline was last replaced, but for alarms and maintenance.

    With `replacing_since`, everything from then on but for maintenance: after a repair the old model may be in alarm.
    """
    place = f"/api/nodes/{check_name(node, 'node')}"
    history = hub.get(f"{place}/history")
    replaced = [(deed["since"], deed["until"]) for deed in history if deed["action"] == "replace"]
    since, vouched_until = replaced[-1] if replaced else (0.0, 0.0)
    if replacing_since is not None:
        since, vouched_until = replacing_since, float("inf")
    works = [(deed["since"], deed["until"]) for deed in history if deed["action"] == "maintenance"]

    kept, left_out = [], {"in alarm": 0, "during maintenance": 0}
    for capture in hub.get(f"{place}/captures"):
        start, end = capture["time"], capture["time"] + capture["seconds"]
        if capture["cause"] not in (Cause.RECORD, Cause.SAMPLE) or start < (since or 0):
            continue
        if any(start < until and begun < end for begun, until in works):
            left_out["during maintenance"] += 1
        elif capture["alarmed"] and start > (vouched_until or 0):
            left_out["in alarm"] += 1
        else:
            kept.append(_recording(hub, node, capture))
    if not kept:
        causes = ", ".join(f"{count} {cause}" for cause, count in left_out.items())
        raise InputError(
            f"The hub has no healthy signal from {node} (left out: {causes}). Run: spanwatch record --node {node}"
        )
    return Selection(kept, left_out)


def _recording(hub: HubClient, node: str, capture: dict[str, Any]) -> Recording:
    def page(after: int, **limit: int) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = hub.get(f"/api/nodes/{node}/captures/{capture['id']}/pieces", after=after, **limit)
        return rows

    first = page(-1, limit=1)[0]
    return Recording(
        name=f"{node} at {datetime.fromtimestamp(capture['time'], UTC):%Y-%m-%d %H:%M:%S} (capture {capture['id']})",
        rate_hz=first["piece"]["rate_hz"],
        unit="m/s2",
        channels=tuple(first["channels"]),
        start=first["time"],
        node=node,
        blocks=lambda: _blocks(page, first["time"], first["piece"]["position"]),
    )


def _blocks(page: Callable[[int], list[dict[str, Any]]], time: float, position: int) -> Iterator[Block]:
    after = -1
    while rows := page(after):
        for row in rows:
            piece = msgspec.convert(row["piece"], Piece)
            samples, lost = piece.samples(), max(0, piece.position - position)
            time += lost / piece.rate_hz
            yield Block(samples, piece.rate_hz, time, lost, piece.temperature_c)
            time, position = time + len(samples) / piece.rate_hz, piece.position + len(samples)
        after = rows[-1]["seq"]
