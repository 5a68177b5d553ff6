"""The hub's HTTP API."""

import hmac
import time
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from sqlalchemy.exc import OperationalError
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from spanwatch_host.hub.decoding import MALFORMED
from spanwatch_host.hub.dispatch import Dispatcher
from spanwatch_host.hub.export import reports_csv
from spanwatch_host.hub.store import alerts, entries, flashes, nodes
from spanwatch_host.hub.store.database import Database
from spanwatch_shared.bundle import MAX_BUNDLE_BYTES
from spanwatch_shared.errors import InputError
from spanwatch_shared.messages import FlashOrder
from spanwatch_shared.topics import is_node_name

T = TypeVar("T")

MAX_JSON_BYTES = 4_000_000


@dataclass(frozen=True)
class Services:
    database: Database
    dispatcher: Dispatcher


@dataclass(frozen=True)
class _Closing:
    person: str
    reason: str


class _TokenGate:
    """Outside the routes, so that without the token not even their names can be learnt."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        if scope["type"] == "lifespan" or (scheme.lower() == b"bearer" and hmac.compare_digest(token, self._token)):
            await self._app(scope, receive, send)
        else:
            detail = {"detail": "Send the site's hub.token as: Authorization: Bearer TOKEN"}
            await JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)


def make_app(services: Services, token: str) -> FastAPI:
    app = FastAPI(title="Spanwatch hub", docs_url=None, redoc_url=None)
    app.state.services = services
    app.include_router(router)
    app.add_middleware(_TokenGate, token=token)
    app.add_exception_handler(InputError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    app.add_exception_handler(OperationalError, lambda *_: JSONResponse({"detail": "The store is failing."}, 503))
    return app


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Hub = Annotated[Services, Depends(_services)]


def _known_node(node: str, hub: Hub) -> dict[str, Any]:
    with hub.database.reading() as connection:
        found = nodes.list_nodes(connection, time.time(), node) if is_node_name(node) else []
    if not found:
        raise HTTPException(404, f"The hub knows no node {node}.")
    return found[0]


Node = Annotated[dict[str, Any], Depends(_known_node)]
RowId = Annotated[int, Path(ge=0, lt=2**31)]
Limit = Annotated[int, Query(ge=1, le=10_000)]

router = APIRouter(prefix="/api")


@router.get("/nodes")
def list_nodes(hub: Hub) -> Response:
    with hub.database.reading() as connection:
        return _json(nodes.list_nodes(connection, time.time()))


@router.get("/nodes/{node}")
def show_node(found: Node) -> Response:
    return _json(found)


@router.get("/nodes/{node}/reports.csv")
def download_reports(found: Node, hub: Hub) -> Response:
    return StreamingResponse(reports_csv(hub.database, found["id"]), media_type="text/csv")


@router.get("/nodes/{node}/events")
def list_events(found: Node, hub: Hub, limit: Limit = 1000) -> Response:
    with hub.database.reading() as connection:
        return _json(entries.latest_events(connection, found["id"], limit))


@router.get("/nodes/{node}/flashes")
def list_flashes(found: Node, hub: Hub) -> Response:
    with hub.database.reading() as connection:
        return _json(list(map(hub.dispatcher.with_progress, flashes.of_node(connection, found["id"], time.time()))))


@router.get("/alerts")
def list_alerts(
    hub: Hub,
    closed: bool = False,
    node: Annotated[str | None, Query(pattern=r"^[\w.-]+$")] = None,
    limit: Limit = 1000,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> Response:
    with hub.database.reading() as connection:
        return _json(alerts.list_alerts(connection, closed=closed, node=node, limit=limit, offset=offset))


@router.post("/alerts/{alert}/close")
async def close_alert(alert: RowId, request: Request, hub: Hub) -> Response:
    closing = await _json_body(request, _Closing)

    def close() -> None:
        with hub.database.writing() as connection:
            alerts.close_alert(connection, alert, closing.person, closing.reason, time.time())

    await run_in_threadpool(close)
    return _json({"closed": alert})


@router.get("/refusals")
def list_refusals(hub: Hub) -> Response:
    with hub.database.reading() as connection:
        return _json(nodes.list_refusals(connection))


@router.post("/bundles")
async def upload_bundle(request: Request, hub: Hub) -> Response:
    return _json({"sha256": await run_in_threadpool(hub.dispatcher.keep, await _body(request, MAX_BUNDLE_BYTES))})


@router.post("/rollouts")
async def start_rollout(request: Request, hub: Hub) -> Response:
    orders = await _json_body(request, list[FlashOrder])
    return _json({"rollout": await run_in_threadpool(hub.dispatcher.start, orders)})


@router.get("/rollouts/{rollout}")
def show_rollout(rollout: RowId, hub: Hub) -> Response:
    with hub.database.reading() as connection:
        found = flashes.of_rollout(connection, rollout, time.time())
    if not found:
        raise HTTPException(404, f"There is no rollout {rollout}.")
    return _json(list(map(hub.dispatcher.with_progress, found)))


def _json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


async def _body(request: Request, limit: int) -> bytes:
    data = bytearray()
    async for piece in request.stream():
        data += piece
        if len(data) > limit:
            raise HTTPException(413, f"The request is too large: the limit is {limit} bytes.")
    return bytes(data)


async def _json_body(request: Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await _body(request, MAX_JSON_BYTES), type=shape)
    except MALFORMED as error:
        raise InputError(f"The request is malformed: {error}.") from error
