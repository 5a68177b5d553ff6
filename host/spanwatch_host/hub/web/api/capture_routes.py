"""The API for a node's raw signal and history."""

import time
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Annotated, Literal

import msgspec
import numpy as np
from fastapi import APIRouter, HTTPException, Path, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import StrictFloat

from spanwatch_host.hub.domain.history import HistoryAction, HistoryRecord
from spanwatch_host.hub.services.running_hub import Hub
from spanwatch_host.hub.store import history, raw_signal
from spanwatch_host.hub.web.api.access import Who
from spanwatch_host.hub.web.api.bodies import JsonRoute
from spanwatch_host.hub.web.api.exchange import Listing, as_csv, as_json, attachment
from spanwatch_host.hub.web.api.nodes import NodeId
from spanwatch_host.reporting.local_time import as_end, read_moment, zone_key
from spanwatch_shared.protocol.captures import PAGE_PIECES, Cause

CaptureId = Annotated[int, Path(ge=0, lt=2**62)]
_MEDIA_TYPES = {"csv": "text/csv", "mseed": "application/vnd.fdsn.mseed"}
_CAPTURED = ("id", "cause", "time", "end", "clock_end", "seconds", "alarmed")
_HISTORY_COLUMNS = [each.name for each in fields(HistoryRecord)]
_PLOTTED_PIECES = 250
"""More than an alarm's waveform has, at any rate."""

router = APIRouter(prefix="/api", tags=["signals"], route_class=JsonRoute)


@dataclass(frozen=True)
class Order:
    action: HistoryAction
    person: str = ""
    reason: str = ""
    since: StrictFloat | str | None = None
    until: StrictFloat | str | None = None
    """A Unix time, ISO 8601 or `now`. A day is included."""
    model_id: str = ""
    minutes: StrictFloat = 0.0
    minutes_per_hour: StrictFloat = 60.0


@router.get("/time-zone", tags=["operation"])
def show_time_zone() -> Response:
    """The zone in which the hub shows times, and reads those that name none."""
    return as_json({"time_zone": zone_key()})


@router.get("/nodes/{node}/captures")
def list_captures(node: NodeId, hub: Hub, listing: Listing, cause: Cause | None = None) -> Response:
    with hub.database.reading() as connection:
        return listing.of(
            raw_signal.list_captures(connection, node, [cause] if cause else tuple(Cause)),
            f"{node}-captures",
            _CAPTURED,
        )


@router.get("/nodes/{node}/captures/{capture}")
def show_capture(
    node: NodeId, capture: CaptureId, hub: Hub, format: Literal["json", "csv", "mseed"] = "json"
) -> Response:
    """A waveform in m/s². CSV and miniSEED are whole. JSON, a list for each channel, stops early in a long one."""
    from spanwatch_host.recordings.pieces import StoredPiece, from_pieces
    from spanwatch_host.recordings.steady_rate import at_steady_rate
    from spanwatch_host.recordings.writing import csv_parts
    from spanwatch_host.recordings.writing_miniseed import miniseed_parts

    def page(after: int, limit: int) -> list[StoredPiece]:
        with hub.database.reading() as connection:
            rows = list(raw_signal.read_pieces(connection, node, capture, after, limit))
        return msgspec.json.decode(msgspec.json.encode(rows), type=list[StoredPiece])

    if not page(-1, 1):
        raise HTTPException(404, f"There is no capture {capture}.")
    recording = from_pieces(node, capture, page)
    if format == "json":
        unbroken = takewhile(
            lambda block: not block.lost, islice(recording.blocks(), _PLOTTED_PIECES)
        )
        samples = np.concatenate([block.samples for block in unbroken]).T.round(9).tolist()
        about = {
            "time": recording.start,
            "rate_hz": recording.rate_hz,
            "channels": recording.channels,
        }
        return as_json(about | {"samples": samples})
    parts = csv_parts(at_steady_rate(recording)) if format == "csv" else miniseed_parts(recording)
    name = f"{node}-{datetime.fromtimestamp(recording.start or 0, UTC):%Y-%m-%dT%H%M%S}.{format}"
    return StreamingResponse(parts, media_type=_MEDIA_TYPES[format], headers=attachment(name))


@router.get("/nodes/{node}/captures/{capture}/pieces")
def list_pieces(
    node: NodeId,
    capture: CaptureId,
    hub: Hub,
    after: Annotated[int, Query(ge=-1, lt=2**53)] = -1,
    limit: Annotated[int, Query(ge=1, le=PAGE_PIECES)] = PAGE_PIECES,
) -> Response:
    """A page of a capture's pieces as the node sent them. Pass the last `seq` as `after` for the next."""
    with hub.database.reading() as connection:
        return as_json(list(raw_signal.read_pieces(connection, node, capture, after, limit)))


@router.get("/nodes/{node}/baseline")
def show_baseline(node: NodeId, hub: Hub) -> Response:
    """The baseline in force, which is that of the model that the node runs."""
    with hub.database.reading() as connection:
        return as_json(history.baseline_of(connection, node))


@router.get("/nodes/{node}/history")
def list_history(node: NodeId, hub: Hub, listing: Listing) -> Response:
    with hub.database.reading() as connection:
        return listing.of(
            history.list_history(connection, node), f"{node}-history", _HISTORY_COLUMNS
        )


@router.get("/nodes/{node}/history.csv")
def download_history(node: NodeId, hub: Hub) -> Response:
    with hub.database.reading() as connection:
        records = history.list_history(connection, node)
    return as_csv([asdict(each) for each in records], f"{node}-history", _HISTORY_COLUMNS)


@router.post("/nodes/{node}/history")
def add_to_history(node: NodeId, hub: Hub, who: Who, order: Order) -> Response:
    """Order a recording, start or end maintenance, or note a change of baseline."""
    now = time.time()
    until = (
        None
        if order.until is None
        else now
        if order.until == "now"
        else read_moment(order.until, as_an_end=True)
    )
    since = None if order.since is None else read_moment(order.since)
    resolved = {"person": who.name(order.person), "since": since, "until": until}
    entry = msgspec.convert(asdict(order) | resolved, history.HistoryEntry)
    with hub.database.writing() as connection:
        number = history.add_to_history(connection, node, entry, now)
    if entry.action == "maintenance":
        message = (
            "is out of maintenance" if until == now else f"is in maintenance until {as_end(until)}"
        )
    elif entry.action == "record":
        hours = entry.minutes / entry.minutes_per_hour
        message = (
            f"will send {entry.minutes:g} minutes of its next {hours:.1f} hours of signal"
            if hours
            else "will stop recording"
        )
    else:
        message = "has a new entry in its history"
    return as_json({"id": number, "message": f"{node} {message}."})
