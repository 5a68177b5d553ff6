"""The part of a report on the structure as a whole."""

from dataclasses import replace

from sqlalchemy import Connection

from spanwatch_host.hub.domain.structures import verdict
from spanwatch_host.hub.services.structures import sentences
from spanwatch_host.hub.services.structures.overview import overview
from spanwatch_host.hub.store import structures
from spanwatch_host.hub.web.report import display
from spanwatch_host.hub.web.report.findings import Findings
from spanwatch_host.hub.web.report.sections import tabled
from spanwatch_host.reporting.documents import PRINTABLE_HEIGHT_PX
from spanwatch_host.reporting.sections import Section


def of_structure(
    connection: Connection, structure: str, found: Findings
) -> tuple[list[str], list[Section]]:
    """Sentences for the summary, and sections. A single node's modes are in its own part."""
    fleet = [each.node for each in found.nodes]
    finding = structures.finding(connection, structure)
    judged = verdict.of_structure(structure, fleet, finding)
    serving = judged.serving
    said = []
    parts = []
    if serving[1:]:
        parts.append(display.along_the_structure(serving, finding))
        if finding.score is not None or finding.odd_nodes:
            said = sentences.of_finding(judged, found.now)
    if period := overview(connection, structure, fleet, found.period.start, found.period.end):
        whole = [
            display.changes(period),
            *display.of_period(period, len(fleet), PRINTABLE_HEIGHT_PX),
        ]
        parts += [part for part in whole if fleet[1:] or part.title != "Modes"]
    return said, [section for part in parts if (section := _section(part))]


def _section(part: Section) -> Section | None:
    """Fit a section of the page to the report: with no commands to type, and with a CSV of its table."""
    text = " ".join(
        sentence for sentence in part.text.replace(". ", ".\n").splitlines() if "`" not in sentence
    )
    if part.table and part.table.rows:
        with_csv = tabled(part.title, text, part.table.header, part.table.rows)
        return replace(with_csv, figure=part.figure)
    return Section(part.title, text, figure=part.figure) if part.figure else None
