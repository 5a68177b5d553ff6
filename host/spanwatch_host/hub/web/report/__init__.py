"""A structure's report for a period: a document, laid out for A4 and for an engineer to sign."""

import time
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from spanwatch_host.hub.web.report import sections, summary, whole_structure
from spanwatch_host.hub.web.report.findings import Period, gather
from spanwatch_host.reporting.documents import Document
from spanwatch_host.reporting.local_time import in_local, zone_name
from spanwatch_host.reporting.signing import Signing
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from spanwatch_host.hub.services.forecasts.views import Bridge

__all__ = ["Period", "structure_report"]


def structure_report(
    connection: Connection,
    site: Site,
    structure: str,
    period: Period,
    bridge: "Bridge | None",
    signing: Signing,
) -> Document:
    found = gather(connection, site, structure, period, time.time())
    if not found.nodes and bridge is None:
        raise InputError(
            f"The hub knows no structure {structure!r}. Spell it as the fleet's page does."
        )
    name, place = _name_and_place(bridge)
    title = signing.name or name or f"Structure {structure}"
    said, of_whole = whole_structure.of_structure(connection, structure, found)
    verdict, *findings = summary.of_monitoring(found)
    return Document(
        kind=f"Monitoring report, {period}",
        title=title,
        footer=f"{title[:70]}, {period}",
        facts=[
            ("Structure", structure),
            ("Location", place),
            ("Issued by", signing.issuer or site.settings().issuer or "\N{NO-BREAK SPACE}"),
            ("Issued", in_local(found.now)),
            ("Time zone", zone_name()),
        ],
        verdict=verdict,
        is_alarm=any(each.node.in_alarm for each in found.nodes),
        summary=[*findings, *said, *summary.of_forecast(bridge)],
        scales=summary.scales(found, bridge),
        engineer=signing.engineer,
        comments=signing.comments,
        sections=[
            *sections.of_events(found),
            *of_whole,
            *sections.of_monitoring(found),
            *sections.of_forecast(bridge),
        ],
    )


def _name_and_place(bridge: "Bridge | None") -> tuple[str, str]:
    if bridge is None:
        return "", ""
    from spanwatch_host.forecast.presenting.bridge_phrases import whereabouts

    facts = bridge.facts
    name = (
        whereabouts(facts | dict.fromkeys(("place", "county", "jurisdiction")))
        if facts["name"]
        else ""
    )
    return name, whereabouts(facts)
