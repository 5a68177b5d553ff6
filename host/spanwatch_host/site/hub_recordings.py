"""A node's raw signal, read from the hub as recordings."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.finding import between
from spanwatch_host.recordings.pieces import StoredPiece, from_pieces
from spanwatch_host.recordings.streams import with_channels
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.site.client import HubClient
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.captures import Cause
from spanwatch_shared.protocol.topics import check_name

_Spell = tuple[float, float]


@dataclass(frozen=True)
class HealthySignal:
    recordings: list[Recording]
    left_out: dict[str, float]
    """Minutes of signal that cannot stand for the healthy structure, by cause."""
    since: float
    """The time of the repair or the new sensor from which the signal was taken. 0 if there was none."""


@dataclass(frozen=True)
class _HealthyPeriod:
    """The part of the hub's baseline in force that chooses signal."""

    healthy_since: float
    vouched_until: float


def healthy_recordings(
    hub: HubClient, node: str, *, replacing_since: float | None = None, progress: Progress = silent
) -> HealthySignal:
    """Choose what a node has recorded and sampled for the baseline in force, but for alarms and maintenance.

    With `replacing_since`, everything from then on but for maintenance: after a repair the old model may be in alarm.
    All have the channels of the newest, since a node sends those of whichever model it was running.
    """
    place = f"/api/nodes/{check_name(node, 'node')}"
    history = hub.get(f"{place}/history")
    if replacing_since is None:
        period = hub.get_as(_HealthyPeriod, f"{place}/baseline")
    else:
        period = _HealthyPeriod(replacing_since, float("inf"))
    works = [
        (entry["since"], entry["until"]) for entry in history if entry["action"] == "maintenance"
    ]

    kept: list[Recording] = []
    left_out = {"in alarm": 0.0, "during maintenance": 0.0, "with other channels": 0.0}
    channels: tuple[str, ...] = ()
    for capture in reversed(hub.get(f"{place}/captures")):
        start = capture["time"]
        end = capture["clock_end"]
        minutes = capture["seconds"] / 60
        first = max(start, period.healthy_since)
        if capture["cause"] not in (Cause.RECORD, Cause.SAMPLE) or first >= end:
            continue
        spells = list(_outside(works, first, end))
        clear = sum(until - begun for begun, until in spells) / (end - start)
        left_out["during maintenance"] += minutes * ((end - first) / (end - start) - clear)
        if not spells:
            continue
        # Damage begins before its alarm does, so no part of such a capture is trusted.
        if capture["alarmed"] and start > period.vouched_until:
            left_out["in alarm"] += minutes * clear
            continue
        recording = _recording(hub, node, capture)
        channels = channels or recording.channels
        if not _can_give(recording, channels):
            left_out["with other channels"] += minutes * clear
            continue
        if recording.channels != channels:
            [recording] = with_channels([recording], channels)
        pace = (capture["end"] - start) / (end - start)
        kept += (
            [recording] if spells == [(start, end)] else reversed(_parts(recording, spells, pace))
        )
    left_out = {
        cause: round(minutes, 1) for cause, minutes in left_out.items() if round(minutes, 1)
    }
    if not kept:
        causes = ", ".join(f"{minutes:g} min {cause}" for cause, minutes in left_out.items())
        raise InputError(
            f"The hub has no healthy signal from {node}{f' (left out: {causes})' if causes else ''}. "
            f"Run: spanwatch record --node {node} --site SITE"
        )
    for cause, minutes in left_out.items():
        progress(f"Leaving out {minutes:g} min {cause}")
    return HealthySignal(kept[::-1], left_out, period.healthy_since)


def _can_give(recording: Recording, channels: tuple[str, ...]) -> bool:
    return (
        set(channels) <= set(recording.channels)
        if recording.named
        else len(channels) == len(recording.channels)
    )


def _outside(works: list[_Spell], start: float, end: float) -> Iterator[_Spell]:
    """The parts of the time from `start` to `end` that none of `works` touches."""
    for begun, until in sorted(works):
        if begun < until and begun < end and start < until:
            if start < begun:
                yield start, begun
            start = until
    if start < end:
        yield start, end


def _parts(recording: Recording, spells: list[_Spell], pace: float) -> list[Recording]:
    """`pace` is seconds of signal for each of the clock's, which is over 1 in a fast replay."""
    parts = []
    start = recording.start or 0.0
    for spell in spells:
        moments = (datetime.fromtimestamp(start + (moment - start) * pace, UTC) for moment in spell)
        with suppress(InputError):  # The spell falls in a gap.
            parts += between([recording], *moments)
    return parts


def _recording(hub: HubClient, node: str, capture: dict[str, Any]) -> Recording:
    def page(after: int, limit: int) -> list[StoredPiece]:
        place = f"/api/nodes/{node}/captures/{capture['id']}/pieces"
        return hub.get_as(list[StoredPiece], place, after=after, limit=limit)

    return from_pieces(node, capture["id"], page)
