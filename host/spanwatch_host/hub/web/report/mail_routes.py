"""The HTTP API for the monthly mail of a structure's report. It is for administrators."""

import time
from dataclasses import dataclass, replace
from functools import partial

from fastapi import APIRouter, Depends, HTTPException, Response

from spanwatch_host.hub.domain.report_mail import Month, ReportRecipient, read_addresses
from spanwatch_host.hub.services import report_mail as mailing
from spanwatch_host.hub.services.report_mail import MonthlyReport, ReportMailer
from spanwatch_host.hub.services.running_hub import Hub, Services
from spanwatch_host.hub.store import nodes, report_mail
from spanwatch_host.hub.web.api.access import for_administrators
from spanwatch_host.hub.web.api.bodies import JsonRoute
from spanwatch_host.hub.web.api.exchange import as_json, plain_name
from spanwatch_host.hub.web.api.forecasts import WhatIf
from spanwatch_host.hub.web.report.routes import make_document
from spanwatch_host.reporting.signing import Signing
from spanwatch_shared.errors import InputError

MOST_RECIPIENTS = 50
"""Of one structure."""

router = APIRouter(
    prefix="/api/report",
    tags=["reports"],
    route_class=JsonRoute,
    dependencies=[Depends(for_administrators)],
)


@dataclass(frozen=True)
class Addressing:
    id: str
    """The structure's."""
    to: str = ""
    """Mail addresses, with commas between them."""
    jurisdiction: str | None = None


@dataclass(frozen=True)
class RecipientRow:
    structure: str
    address: str
    last_month: str | None
    """The latest whose report has been mailed."""
    next_month: str
    due: float
    """When that month ends."""
    failed: float | None
    problem: str


def recipient_rows(hub: Services, structure: str | None) -> list[RecipientRow]:
    """List recipients for a page, which shows only the failures that will be tried again."""
    return [
        _row(each if mailing.is_retried(each) else replace(each, failed=None, problem=""))
        for each in _recipients(hub, structure)
    ]


def mailer_of(hub: Services) -> ReportMailer:
    return ReportMailer(hub.site, hub.database, partial(_monthly_report, hub))


@router.get("/recipients")
def list_recipients(hub: Hub, id: str | None = None) -> Response:
    """Who gets the report on a structure each month or, with no `id`, on any."""
    return as_json([_row(each) for each in _recipients(hub, id)])


@router.post("/recipients")
def add_recipients(hub: Hub, order: Addressing) -> Response:
    """Mail them the report on each month, from the present one on, once it has ended."""
    addresses = read_addresses(order.to)
    asked = WhatIf(order.id, order.jurisdiction)
    now = time.time()
    with hub.database.reading() as connection:
        fleet = nodes.list_nodes(connection, now, structure=asked.id)
    if not asked.id or not (fleet or len(asked.places(hub)) == 1):
        raise HTTPException(404, f"The hub knows no single structure {asked.id}.")
    mailing.mail_server(hub.site)
    with hub.database.writing() as connection:
        listed = [each.address for each in report_mail.list_recipients(connection, asked.id)]
        if len({*listed, *addresses}) > MOST_RECIPIENTS:
            raise InputError(f"A report goes to {MOST_RECIPIENTS} addresses at most.")
        for address in addresses:
            report_mail.add(connection, ReportRecipient(asked.id, address, order.jurisdiction, now))
    due = Month.at(now).following.first
    message = f"The report on {asked.id} will be mailed to {', '.join(addresses)} each month, next on {due}."
    return as_json({"message": message})


@router.post("/recipients/remove")
def remove_recipients(hub: Hub, order: Addressing) -> Response:
    """Stop mailing them the report."""
    addresses = read_addresses(order.to)
    with hub.database.writing() as connection:
        for recipient in mailing.among(connection, order.id.strip(), addresses):
            report_mail.remove(connection, recipient)
    return as_json({"message": f"The report is no longer mailed to {', '.join(addresses)}."})


@router.post("/send")
def send_now(hub: Hub, order: Addressing) -> Response:
    """Mail last month's report now, to the recipients in `to` or else to all. If any mail fails, the status is 502."""
    addresses = read_addresses(order.to) if order.to.strip() else []
    deliveries = mailer_of(hub).send_now(order.id.strip(), addresses, time.time())
    said = [
        f"It did not reach {each.address}: {each.problem}" for each in deliveries if each.problem
    ]
    has_failed = bool(said)
    reached = ", ".join(each.address for each in deliveries if not each.problem) or "nobody"
    said.insert(0, f"The report for {deliveries[0].month} was mailed to {reached}.")
    answer = {"detail" if has_failed else "message": " ".join(said), "deliveries": deliveries}
    return as_json(answer, 502 if has_failed else 200)


def _recipients(hub: Services, structure: str | None) -> list[ReportRecipient]:
    with hub.database.reading() as connection:
        return report_mail.list_recipients(connection, structure)


def _row(recipient: ReportRecipient) -> RecipientRow:
    now = time.time()
    month = min(recipient.owed(now), default=Month.at(now))
    return RecipientRow(
        structure=recipient.structure,
        address=recipient.address,
        last_month=max(recipient.mailed, default=None),
        next_month=str(month),
        due=month.end,
        failed=recipient.failed,
        problem=recipient.problem,
    )


def _monthly_report(
    hub: Services, structure: str, jurisdiction: str | None, month: Month
) -> MonthlyReport:
    from spanwatch_host.reporting.pdf import render_pdf

    asked = WhatIf(structure, jurisdiction)
    document = make_document(hub, asked, month.first, month.last, Signing())
    return MonthlyReport(
        title=document.title if structure in document.title else f"{document.title} ({structure})",
        summary=[document.verdict, *document.summary],
        file_name=plain_name(f"report-{structure[:60]}-{month}.pdf"),
        pdf=render_pdf(document),
    )
