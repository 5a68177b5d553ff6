"""What a structure's page shows of its monitoring."""

import time
from functools import lru_cache
from typing import Any

import msgspec

from spanwatch_host.hub.domain.nodes import Node, by_name
from spanwatch_host.hub.domain.structures import verdict
from spanwatch_host.hub.services.structures import sentences
from spanwatch_host.hub.services.structures.details import details
from spanwatch_host.hub.services.structures.overview import overview
from spanwatch_host.hub.store import limits, nodes, structures
from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.web.api.structures import start_of_period
from spanwatch_host.hub.web.report import display
from spanwatch_host.reporting.figures import pack
from spanwatch_host.reporting.local_time import day_of, zone_name
from spanwatch_host.reporting.sections import Section

_PLOTS_EVERY_S = 300
"""A page asks every few seconds, and its plots are made afresh once there is so much new signal."""


def monitoring(database: Database, structure: str, fleet: list[Node], since: str) -> dict[str, Any]:
    fleet = sorted(fleet, key=by_name)
    with database.reading() as connection:
        finding = structures.finding(connection, structure)
        own_limits = limits.of_nodes(connection, [node.id for node in fleet])
    judged = verdict.of_structure(structure, fleet, finding)
    start = start_of_period(fleet, since)
    news = [
        (node.id, node.span, node.position_m, node.last_state, node.open_alarms, node.model_id)
        for node in fleet
    ]
    newest = max(node.verdict_time or 0 for node in fleet) // _PLOTS_EVERY_S
    parts, changes = _of_period(
        database, structure, start, repr((news, newest, finding.time, own_limits, zone_name()))
    )
    return {
        "structure": judged,
        "why": sentences.why(judged, time.time()),
        "along": display.along_the_structure(judged.serving, finding)
        if len(judged.serving) > 1
        else None,
        "period": parts,
        "changes": changes,
        "since": day_of(start),
        "as_json": lambda figure: msgspec.json.encode(pack(figure)).decode(),
    }


@lru_cache(maxsize=64)
def _of_period(
    database: Database, structure: str, start: float, _news: str
) -> tuple[list[Section], Section | None]:
    with database.reading() as connection:
        fleet = sorted(nodes.list_nodes(connection, time.time(), structure=structure), key=by_name)
        found = overview(connection, structure, fleet, start, time.time())
        if found is None:
            return [], None
        in_detail = details(connection, found, time.time())
    return list(display.of_period(in_detail, len(fleet))), display.changes(found)
