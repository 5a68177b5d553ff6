"""The HTTP API for importing inspections, and for fitting on them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from spanwatch_host.hub.domain.sizes import check_size
from spanwatch_host.hub.services.forecasts.imports import (
    MAX_FILE_BYTES,
    ImportRecord,
    ImportRequest,
)
from spanwatch_host.hub.services.running_hub import Hub, Services
from spanwatch_host.hub.web.api.bodies import TAKES_FILE, JsonRoute
from spanwatch_host.hub.web.api.exchange import Listing, as_json
from spanwatch_host.reading.column_mapping import parse_mapping

FileName = Annotated[str, Query(pattern=r"^[^/\\\x00-\x1f]*[^./\\\x00-\x1f]$", max_length=200)]

router = APIRouter(prefix="/api", tags=["forecasts"], route_class=JsonRoute)


@router.post("/inspections/uploads", openapi_extra=TAKES_FILE)
async def upload_inspections(
    request: Request, hub: Hub, name: FileName = "inspections.csv"
) -> Response:
    """Hand over one file of an import. The hub holds it for a day."""
    return as_json({"upload": await _upload(request, hub, name)})


@router.post("/inspections/imports")
def import_uploads(hub: Hub, asked: ImportRequest) -> Response:
    """Join uploaded files to the hub's inspections, all or none, and fit again; or only preview that."""
    return as_json(hub.forecasts.take_import(asked))


@router.post("/inspections", openapi_extra=TAKES_FILE)
async def import_inspections(
    request: Request,
    hub: Hub,
    name: FileName = "inspections.csv",
    column: Annotated[list[str] | None, Query(description="FIELD=HEADING")] = None,
    scale: Annotated[str | None, Query(description="WORST:BEST")] = None,
    replace: Annotated[bool, Query(description="Remove every other import.")] = False,
    match: Annotated[
        bool | None, Query(description="Whether rows without a state are of the hub's structures.")
    ] = None,
) -> Response:
    """Upload and import one file. Where it and the hub have a structure and year, the file counts."""
    asked = ImportRequest(
        [await _upload(request, hub, name)],
        parse_mapping(column or []),
        scale,
        replace,
        match=match,
    )
    return as_json(await run_in_threadpool(hub.forecasts.take_import, asked))


@router.get("/inspections/imports")
def list_imports(hub: Hub, listing: Listing) -> Response:
    """Oldest first."""
    return listing.of(hub.forecasts.imports.records(), "imports", ImportRecord.__struct_fields__)


@router.post("/inspections/imports/{import_id}/remove")
def remove_import(hub: Hub, import_id: str) -> Response:
    """Forget its inspections, and fit again on the rest."""
    hub.forecasts.remove_import(import_id)
    return as_json(hub.forecasts.status() | {"message": "The import is removed."})


@router.post("/forecast/fit", status_code=202)
def start_fit(hub: Hub, seed: Annotated[int, Query(ge=0, lt=2**32)] = 0) -> Response:
    """Fit a model on the hub's inspections, in another process. `GET /api/forecast` says when it is done."""
    hub.forecasts.start_fit(seed)
    return as_json(hub.forecasts.status(), 202)


async def _upload(request: Request, hub: Services, name: str) -> str:
    check_size(int(request.headers.get("content-length", 0)), MAX_FILE_BYTES)
    return await hub.forecasts.imports.upload(name, request.stream())
