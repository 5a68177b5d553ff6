"""Puts the routes together behind the gate, and words their errors."""

from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect
from starlette.staticfiles import StaticFiles

from spanwatch_host.hub.domain.edits import ChangedMeanwhileError
from spanwatch_host.hub.domain.sizes import TooLargeError
from spanwatch_host.hub.services.people.attempts import TooManyAttemptsError
from spanwatch_host.hub.services.running_hub import Services
from spanwatch_host.hub.web import rendering
from spanwatch_host.hub.web.api import administration, alerts, capture_routes, nodes, operation
from spanwatch_host.hub.web.api import commissioning as commissioning_api
from spanwatch_host.hub.web.api import forecasts as forecasts_api
from spanwatch_host.hub.web.api import imports as imports_api
from spanwatch_host.hub.web.api import jobs as jobs_api
from spanwatch_host.hub.web.api import structures as structures_api
from spanwatch_host.hub.web.api.access import Gate
from spanwatch_host.hub.web.api.exchange import as_json
from spanwatch_host.hub.web.pages import alert_page, node_page, node_plot, pages
from spanwatch_host.hub.web.pages import forecast_pages as forecasts_pages
from spanwatch_host.hub.web.report import mail_routes
from spanwatch_host.hub.web.report import routes as reports
from spanwatch_shared.errors import InputError, SpanwatchError

ROUTERS = [
    nodes.router,
    structures_api.router,
    capture_routes.router,
    alerts.router,
    forecasts_api.router,
    imports_api.router,
    reports.router,
    mail_routes.router,
    operation.router,
    jobs_api.router,
    administration.router,
    commissioning_api.router,
    pages.router,
    node_page.router,
    node_plot.router,
    alert_page.router,
    forecasts_pages.router,
]

_TOKEN = HTTPBearer(
    auto_error=False, description="The site's hub.token, or hub.read-only.token for GET alone."
)
"""Only describes what `Gate` enforces."""


def make_app(services: Services) -> FastAPI:
    app = FastAPI(
        title="Spanwatch hub",
        version=version("spanwatch"),
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(_TOKEN)],
    )
    app.state.services = services
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(GZipMiddleware, minimum_size=4000, compresslevel=1)
    app.add_middleware(Gate, access=services.access)
    for kind in (
        SpanwatchError,
        OperationalError,
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
    ):
        app.add_exception_handler(kind, _answer_error)
    return app


def _answer_error(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status = error.status_code
            detail = error.detail
        case RequestValidationError():
            status = 422
            detail = " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
        case ChangedMeanwhileError():
            status = 409
            detail = str(error)
        case TooLargeError():
            status = 413
            detail = str(error)
        case TooManyAttemptsError():
            status = 429
            detail = str(error)
        case OperationalError():
            status = 503
            detail = "The store is failing."
        case _:
            status = 400 if isinstance(error, InputError) else 503
            detail = str(error)
    if "text/html" in request.headers.get("accept", "") and hasattr(request.state, "caller"):
        return rendering.render_error(request, status, detail)
    return as_json({"detail": detail}, status)
