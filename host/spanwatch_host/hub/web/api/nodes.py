"""The HTTP API for nodes and flashes."""

import time
from dataclasses import asdict, fields
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import FailFast
from starlette.concurrency import run_in_threadpool

from spanwatch_host.hub.domain.nodes import NODE_COLUMNS, Node
from spanwatch_host.hub.services import models, timeline
from spanwatch_host.hub.services.fleet_search import Troubles, matching, troubles_of
from spanwatch_host.hub.services.running_hub import Hub
from spanwatch_host.hub.store import entries, flashes, nodes
from spanwatch_host.hub.web.api.bodies import TAKES_FILE, JsonRoute, read_body
from spanwatch_host.hub.web.api.downloads import reports_csv
from spanwatch_host.hub.web.api.exchange import Listing, as_json, attachment
from spanwatch_host.site.flashes import Flash
from spanwatch_shared.bundle import MAX_BUNDLE_BYTES
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import MAX_TIME, Alert, FlashOrder
from spanwatch_shared.protocol.topics import is_node_name


def _known_id(node: str, hub: Hub) -> str:
    with hub.database.reading() as connection:
        if not (is_node_name(node) and nodes.is_known(connection, node)):
            raise HTTPException(404, f"The hub knows no node {node}.")
    return node


NodeId = Annotated[str, Depends(_known_id)]


def _known_node(node: NodeId, hub: Hub) -> Node:
    with hub.database.reading() as connection:
        return nodes.list_nodes(connection, time.time(), node)[0]


KnownNode = Annotated[Node, Depends(_known_node)]
RowId = Annotated[int, Path(ge=0, lt=2**31)]
Moment = Annotated[float | None, Query(ge=0, le=MAX_TIME, description="Unix time.")]

_SAID = [*(each.name for each in fields(Alert)), "time", "clock", "received", "model_id"]
_FLASHED = [
    name
    for each in fields(Flash)
    for name in (
        [f"order_{inner.name}" for inner in fields(FlashOrder)]
        if each.name == "order"
        else [each.name]
    )
]

router = APIRouter(prefix="/api", tags=["nodes"], route_class=JsonRoute)


@router.get("/nodes")
def list_nodes(
    hub: Hub, listing: Listing, structure: str | None = None, q: str = "", state: str = ""
) -> Response:
    """Worst first. `q` searches, and `state` is a state, `open_alarm`, `attention` or `no_model`."""
    with hub.database.reading() as connection:
        fleet = nodes.list_nodes(connection, time.time(), structure=structure)
        is_csv = listing.format == "csv"
        troubles = troubles_of(connection, fleet) if q or is_csv else Troubles()
    found = matching(fleet, troubles, q, state)
    if not is_csv:
        return listing.of(found, "nodes")
    rows = [msgspec.to_builtins(node) | {"since": troubles.since.get(node.id)} for node in found]
    return listing.of(rows, "nodes", [*NODE_COLUMNS, "since"])


@router.get("/nodes/{node}")
def show_node(found: KnownNode, hub: Hub) -> Response:
    """`detects` is as in `spanwatch inspect --json`; null if the hub does not hold the model, or it was not tested."""
    model = models.running_on(hub.site, found)
    return as_json({**asdict(found), "detects": model and model["detects"]})


@router.get("/nodes/{node}/reports.csv")
def download_reports(node: NodeId, hub: Hub) -> Response:
    """Every stored report, oldest first."""
    headers = attachment(f"{node}-reports.csv")
    return StreamingResponse(
        reports_csv(hub.database, node), media_type="text/csv", headers=headers
    )


@router.get("/nodes/{node}/series")
def show_series(
    node: NodeId,
    hub: Hub,
    start: Moment = None,
    end: Moment = None,
    days: Annotated[float, Query(ge=0, le=1e5, description="Without start and end; 0 is all.")] = 7,
    points: Annotated[int, Query(ge=10, le=10_000)] = 1000,
) -> Response:
    """For a plot about `points` wide: each measure's lowest and highest at each time, null in gaps, and marks."""
    with hub.database.reading() as connection:
        if start is None and end is None:
            start, end = timeline.latest(connection, node, days, time.time())
        if start is None or end is None or end < start + 0.5:
            raise InputError("Give both start and end, with the end after the start, or neither.")
        return as_json(timeline.plotted(connection, node, start, end, points))


@router.get("/nodes/{node}/events")
def list_node_alerts(node: NodeId, hub: Hub, listing: Listing) -> Response:
    """The node's latest alerts of every severity, oldest first. `offset` goes further back."""
    with hub.database.reading() as connection:
        rows = entries.latest_alerts(connection, node, listing.limit_or(1000), listing.offset)
        return listing.page(rows, entries.count_alerts(connection, node), f"{node}-events", _SAID)


@router.get("/nodes/{node}/flashes")
def list_flashes(node: NodeId, hub: Hub, listing: Listing) -> Response:
    with hub.database.reading() as connection:
        rows = list(
            map(hub.dispatcher.with_progress, flashes.of_node(connection, node, time.time()))
        )
    return listing.of(rows, f"{node}-flashes", _FLASHED)


@router.get("/nodes/{node}/model")
def download_model(node: KnownNode, hub: Hub) -> Response:
    """The bundle that the node runs; empty if it was not flashed through this hub."""
    bundle = hub.dispatcher.bundle_of((node.status or {}).get("model_id", ""))
    return Response(bundle, media_type="application/octet-stream")


@router.get("/refusals")
def list_refusals(hub: Hub, listing: Listing) -> Response:
    """Counts of refused messages, by node and cause."""
    with hub.database.reading() as connection:
        return listing.of(
            nodes.list_refusals(connection), "refusals", ("node", "cause", "messages")
        )


@router.post("/bundles", openapi_extra=TAKES_FILE)
async def upload_bundle(request: Request, hub: Hub) -> Response:
    bundle = await read_body(request, MAX_BUNDLE_BYTES)
    return as_json({"sha256": await run_in_threadpool(hub.dispatcher.keep, bundle)})


@router.post("/rollouts")
def start_rollout(hub: Hub, orders: Annotated[list[FlashOrder], FailFast()]) -> Response:
    return as_json({"rollout": hub.dispatcher.start(orders)})


@router.get("/rollouts/{rollout}")
def show_rollout(rollout: RowId, hub: Hub) -> Response:
    with hub.database.reading() as connection:
        found = flashes.of_rollout(connection, rollout, time.time())
    if not found:
        raise HTTPException(404, f"There is no rollout {rollout}.")
    return as_json(list(map(hub.dispatcher.with_progress, found)))
