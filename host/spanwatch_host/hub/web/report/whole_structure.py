"""The part of a report on the structure as a whole."""

from dataclasses import replace

from sqlalchemy import Connection

from spanwatch_host.hub.domain.structures import verdict
from spanwatch_host.hub.services.structures import sentences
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
    said: list[str] = []
    parts = []
    if found.details:
        whole = [
            display.changes(found.details.overview),
            *display.of_period(found.details, len(fleet), PRINTABLE_HEIGHT_PX),
        ]
        parts += [part for part in whole if fleet[1:] or part.title != "Modes"]
        if ratios := sentences.ratios_over_period(found.details.overview):
            said.append(f"Over the period: {ratios}")
    if serving[1:]:
        along = display.along_the_structure(serving, finding)
        parts.append(replace(along, text=f"As this report is issued. {along.text}"))
        if finding.score is not None or finding.odd_nodes:
            standing = " ".join(sentences.of_finding(judged, found.now))
            said.append(f"As this report is issued, against the baseline in force: {standing}")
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
