"""The HTTP API for reports."""

import time
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, Query, Response

from spanwatch_host.hub.services.running_hub import Hub, Services
from spanwatch_host.hub.web.api.exchange import attachment
from spanwatch_host.hub.web.api.forecasts import AskedBridge, AskedSigning, WhatIf
from spanwatch_host.reporting.local_time import day_of
from spanwatch_host.reporting.signing import Signing
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from spanwatch_host.reporting.documents import Document

Day = Annotated[
    date | None,
    Query(ge=date(1971, 1, 1), le=date(5000, 1, 1), description="A local day, included."),
]

router = APIRouter(prefix="/api", tags=["reports"])


@router.get("/report")
def download_report(
    hub: Hub,
    asked: AskedBridge,
    signing: AskedSigning,
    start: Day = None,
    end: Day = None,
    format: Literal["html", "pdf"] = "html",
) -> Response:
    """A structure's report, as one HTML or PDF file. By default it covers the last 30 days."""
    today = day_of(time.time())
    end = end or today
    start = start or end - timedelta(30)
    if start > today:
        raise InputError(
            f"The period is in the future: it starts on {start}, and today is {today}."
        )
    if start > end:
        raise InputError(f"The period starts on {start}, which is after its end, {end}.")
    document = make_document(hub, asked, start, end, signing)
    headers = attachment(f"report-{asked.id[:60]}-{end}.{format}")
    if format == "pdf":
        from spanwatch_host.reporting.pdf import render_pdf

        return Response(render_pdf(document), media_type="application/pdf", headers=headers)
    from spanwatch_host.reporting.documents import render_document

    return Response(render_document(document), media_type="text/html", headers=headers)


def make_document(
    hub: Services, asked: WhatIf, first: date, last: date, signing: Signing
) -> "Document":
    """Make the report on a structure for some local days, both included."""
    from spanwatch_host.hub.web.report import Period, structure_report

    bridge = asked.answer(hub) if len(asked.places(hub)) == 1 else None
    period = Period(first, last)
    with hub.database.reading() as connection:
        return structure_report(connection, hub.site, asked.id, period, bridge, signing)
