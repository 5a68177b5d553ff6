"""An alert's page."""

from fastapi import APIRouter, Request, Response

from spanwatch_host.hub.web.api.alerts import KnownAlert
from spanwatch_host.hub.web.rendering import render

router = APIRouter(include_in_schema=False)


@router.get("/alerts/{alert}")
def alert_page(request: Request, details: KnownAlert) -> Response:
    return render(request, "alert.html", details=details, alert=details.alert, note=details.triage)
