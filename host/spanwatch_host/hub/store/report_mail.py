"""Who gets a structure's report each month, and which months they have been mailed."""

from collections import defaultdict

from sqlalchemy import ColumnElement, Connection, delete, select, true, update

from spanwatch_host.hub.domain.report_mail import Month, ReportRecipient
from spanwatch_host.hub.store.database import storable, upsert
from spanwatch_host.hub.store.schema import mailed_reports, report_recipients


def list_recipients(connection: Connection, structure: str | None = None) -> list[ReportRecipient]:
    """List the recipients of one structure, or of all, by structure and address."""
    mails, people = (
        select(table)
        .where(true() if structure is None else table.c.structure == storable(structure))
        .order_by(*table.primary_key)
        for table in (mailed_reports, report_recipients)
    )
    months = defaultdict(list)
    for mail in connection.execute(mails):
        months[mail.structure, mail.address].append(mail.month)
    return [
        ReportRecipient(**row, mailed=tuple(months[row["structure"], row["address"]]))
        for row in connection.execute(people).mappings()
    ]


def list_failing(connection: Connection) -> list[ReportRecipient]:
    """List the recipients whose last mail failed, without their months."""
    query = select(report_recipients).where(report_recipients.c.failures > 0)
    rows = connection.execute(query.order_by(*report_recipients.primary_key))
    return [ReportRecipient(**row) for row in rows.mappings()]


def add(connection: Connection, recipient: ReportRecipient) -> None:
    """Add a recipient. One who is there already stays as they are."""
    row = {column.name: getattr(recipient, column.name) for column in report_recipients.columns}
    connection.execute(upsert(connection, report_recipients).values(row).on_conflict_do_nothing())


def remove(connection: Connection, recipient: ReportRecipient) -> None:
    connection.execute(delete(report_recipients).where(_is(recipient)))


def note_arrival(
    connection: Connection, recipient: ReportRecipient, month: Month, now: float
) -> None:
    adding = upsert(connection, mailed_reports).values(
        structure=recipient.structure, address=recipient.address, month=str(month), sent=now
    )
    connection.execute(adding.on_conflict_do_nothing())
    connection.execute(
        update(report_recipients).where(_is(recipient)).values(failures=0, failed=None, problem="")
    )


def note_failure(
    connection: Connection, recipient: ReportRecipient, problem: str, now: float
) -> None:
    connection.execute(
        update(report_recipients)
        .where(_is(recipient))
        .values(failures=report_recipients.c.failures + 1, failed=now, problem=storable(problem))
    )


def _is(recipient: ReportRecipient) -> ColumnElement[bool]:
    return (report_recipients.c.structure == recipient.structure) & (
        report_recipients.c.address == recipient.address
    )
