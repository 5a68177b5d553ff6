"""A node's raw signal, read from the hub as recordings."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from spanwatch_host.fleet.client import HubClient
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.finding import between
from spanwatch_host.recordings.streams import with_channels
from spanwatch_shared.blocks import Block
from spanwatch_shared.captures import Cause, Piece
from spanwatch_shared.errors import InputError
from spanwatch_shared.topics import check_name

_Spell = tuple[float, float]


@dataclass(frozen=True)
class Selection:
    recordings: list[Recording]
    left_out: dict[str, float]
    """Minutes of signal that cannot stand for the healthy structure, by cause."""


def healthy_recordings(hub: HubClient, node: str, *, replacing_since: float | None = None) -> Selection:
    """What a node has recorded and sampled since its baseline was last replaced, but for alarms and maintenance.

    With `replacing_since`, everything from then on but for maintenance: after a repair the old model may be in alarm.
    All have the channels of the newest, since a node sends those of whichever model it was running.
    """
    place = f"/api/nodes/{check_name(node, 'node')}"
    history = hub.get(f"{place}/history")
    replaced = [(deed["since"], deed["until"]) for deed in history if deed["action"] == "replace"]
    since, vouched_until = replaced[-1] if replaced else (0.0, 0.0)
    if replacing_since is not None:
        since, vouched_until = replacing_since, float("inf")
    works = [(deed["since"], deed["until"]) for deed in history if deed["action"] == "maintenance"]

    kept: list[Recording] = []
    left_out = {"in alarm": 0.0, "during maintenance": 0.0, "with other channels": 0.0}
    channels: tuple[str, ...] = ()
    for capture in reversed(hub.get(f"{place}/captures")):
        start, end, minutes = capture["time"], capture["end"], capture["seconds"] / 60
        first = max(start, since or 0)
        if capture["cause"] not in (Cause.RECORD, Cause.SAMPLE) or first >= end:
            continue
        spells = list(_outside(works, first, end))
        clear = sum(until - begun for begun, until in spells) / (end - start)
        left_out["during maintenance"] += minutes * ((end - first) / (end - start) - clear)
        if not spells:
            continue
        # Damage begins before its alarm does, so no part of such a capture is trusted.
        if capture["alarmed"] and start > (vouched_until or 0):
            left_out["in alarm"] += minutes * clear
            continue
        recording = _recording(hub, node, capture)
        channels = channels or recording.channels
        if not (
            set(channels) <= set(recording.channels) if recording.named else len(channels) == len(recording.channels)
        ):
            left_out["with other channels"] += minutes * clear
            continue
        if recording.channels != channels:
            [recording] = with_channels([recording], channels)
        kept += [recording] if spells == [(start, end)] else reversed(_parts(recording, spells))
    left_out = {cause: round(minutes, 1) for cause, minutes in left_out.items() if round(minutes, 1)}
    if not kept:
        causes = ", ".join(f"{minutes:g} min {cause}" for cause, minutes in left_out.items())
        raise InputError(
            f"The hub has no healthy signal from {node}{f' (left out: {causes})' if causes else ''}. "
            f"Run: spanwatch record --node {node}"
        )
    return Selection(kept[::-1], left_out)


def _outside(works: list[_Spell], start: float, end: float) -> Iterator[_Spell]:
    """The parts of the time from `start` to `end` that none of `works` touches."""
    for begun, until in sorted(works):
        if begun < until and begun < end and start < until:
            if start < begun:
                yield start, begun
            start = until
    if start < end:
        yield start, end


def _parts(recording: Recording, spells: list[_Spell]) -> list[Recording]:
    parts = []
    for spell in spells:
        with suppress(InputError):  # The spell falls in a gap.
            parts += between([recording], *(datetime.fromtimestamp(moment, UTC) for moment in spell))
    return parts


def _recording(hub: HubClient, node: str, capture: dict[str, Any]) -> Recording:
    def page(after: int, **limit: int) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = hub.get(f"/api/nodes/{node}/captures/{capture['id']}/pieces", after=after, **limit)
        return rows

    first = page(-1, limit=1)[0]
    channels = tuple(first["channels"])
    return Recording(
        name=f"{node} at {datetime.fromtimestamp(capture['time'], UTC):%Y-%m-%d %H:%M:%S} (capture {capture['id']})",
        rate_hz=first["piece"]["rate_hz"],
        unit="m/s2",
        channels=channels,
        named=channels != tuple(str(place + 1) for place in range(len(channels))),
        start=first["time"],
        node=node,
        blocks=lambda: _blocks(page, first["time"], first["piece"]["position"], len(channels)),
    )


def _blocks(page: Callable[[int], list[dict[str, Any]]], time: float, position: int, width: int) -> Iterator[Block]:
    after = -1
    while rows := page(after):
        for row in rows:
            piece = msgspec.convert(row["piece"], Piece)
            if len(piece.steps) != width or piece.position < position:
                continue
            samples, lost = piece.samples(), max(0, piece.position - position)
            time += lost / piece.rate_hz
            yield Block(samples, piece.rate_hz, time, lost, piece.temperature_c)
            time, position = time + len(samples) / piece.rate_hz, piece.position + len(samples)
        after = rows[-1]["seq"]
