"""The part of a report on the structure as a whole."""

from plotly.graph_objects import Figure
from sqlalchemy import Connection

from spanwatch_host.hub.domain.structures import verdict
from spanwatch_host.hub.services.structures import sentences
from spanwatch_host.hub.services.structures.overview import overview
from spanwatch_host.hub.store import structures
from spanwatch_host.hub.web.report import display
from spanwatch_host.hub.web.report.findings import Findings
from spanwatch_host.hub.web.report.sections import tabled
from spanwatch_host.pages import Section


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
        whole = [display.changes(period), *display.of_period(period, len(fleet))]
        parts += [part for part in whole if fleet[1:] or part.title != "Modes"]
    return said, [section for part in parts if (section := _section(part))]


def _section(part: display.Part) -> Section | None:
    text = " ".join(
        sentence for sentence in part.text.replace(". ", ".\n").splitlines() if "`" not in sentence
    )
    table = (
        tabled(part.title, text, part.header, part.rows) if part.rows else Section(part.title, text)
    )
    figure = Figure(part.figure) if part.figure else None
    return Section(table.title, table.text, table.table, figure) if part.rows or figure else None
