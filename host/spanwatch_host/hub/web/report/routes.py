"""The HTTP API for reports."""

import time
from datetime import date, timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response

from spanwatch_host.hub.services.running_hub import Hub
from spanwatch_host.hub.web.api.exchange import attachment
from spanwatch_host.hub.web.api.forecasts import AskedBridge
from spanwatch_host.reporting.local_time import day_of
from spanwatch_host.reporting.signing import Signing
from spanwatch_shared.errors import InputError

Day = Annotated[
    date | None,
    Query(ge=date(1971, 1, 1), le=date(5000, 1, 1), description="A local day, included."),
]
Line = Annotated[str, Query(max_length=200)]

router = APIRouter(prefix="/api", tags=["reports"])


@router.get("/report")
def download_report(
    hub: Hub,
    asked: AskedBridge,
    start: Day = None,
    end: Day = None,
    name: Line = "",
    issuer: Line = "",
    engineer: Line = "",
    comments: Annotated[str, Query(max_length=5000)] = "",
) -> Response:
    """A structure's report, as one HTML file. By default it covers the last 30 days."""
    from spanwatch_host.hub.web.report import Period, structure_report

    today = day_of(time.time())
    end = end or today
    start = start or end - timedelta(30)
    if start > min(end, today):
        raise InputError(f"The period starts on {start}, which is after its end or after today.")
    signing = Signing(name.strip(), issuer.strip(), engineer.strip(), comments.strip())
    bridge = asked.answer(hub) if len(asked.places(hub)) == 1 else None
    with hub.database.reading() as connection:
        page = structure_report(connection, hub.site, asked.id, Period(start, end), bridge, signing)
    return Response(
        page, media_type="text/html", headers=attachment(f"report-{asked.id[:60]}-{end}.html")
    )
