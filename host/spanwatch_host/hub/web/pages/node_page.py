"""A node's page."""

import time
from dataclasses import dataclass
from shlex import quote

from fastapi import APIRouter, Request, Response

from spanwatch_host.hub.services import timeline
from spanwatch_host.hub.services.commissioning import steps
from spanwatch_host.hub.services.running_hub import Hub, Services
from spanwatch_host.hub.store import entries, raw_signal, reports
from spanwatch_host.hub.web.api.nodes import KnownNode
from spanwatch_host.hub.web.pages import node_facts
from spanwatch_host.hub.web.pages.paging import Page, paged
from spanwatch_host.hub.web.rendering import render
from spanwatch_shared.protocol.captures import Cause

CAPTURES_A_PAGE = 10
LATEST = 20
"""How much of a log the page shows."""

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class _Commands:
    """What to run where the hub cannot build and flash by itself."""

    where: str
    build: str
    extend: str
    flash: str


@router.get("/nodes/{node}")
def node_page(request: Request, hub: Hub, found: KnownNode, capture_page: Page = 1) -> Response:
    node = found.id
    with hub.database.reading() as connection:
        standing = steps.standing_of(connection, hub.site, hub.builds, found, time.time())
        captures = raw_signal.list_captures(connection, node, (Cause.EVENT, Cause.ALARM))[::-1]
        capture_page, capture_pages, offset = paged(capture_page, len(captures), CAPTURES_A_PAGE)
        shown = captures[offset : offset + CAPTURES_A_PAGE]
        content = {
            "other_nodes": steps.other_nodes(connection, found),
            "newest": reports.extent(connection, node),
            "bands": node_facts.bands(timeline.last_over_threshold(connection, node)),
            "captures": [
                each | {"peak": raw_signal.peak_of(connection, node, each["id"])} for each in shown
            ],
            "node_alerts": entries.latest_alerts(connection, node, LATEST)[::-1],
        }
    return render(
        request,
        "node.html",
        node=found,
        standing=standing,
        steps=steps,
        lacks=hub.builds.lacks,
        commands=_commands(hub, node) if hub.builds.lacks else None,
        site_folder=quote(str(hub.site.folder)),
        facts=node_facts.facts(found, standing.model),
        detection=node_facts.detection(standing.model),
        built_facts=node_facts.of_model(standing.built),
        flashes=list(map(hub.dispatcher.with_progress, standing.flashes[::-1][:LATEST])),
        history=standing.history[::-1][:LATEST],
        capture_page=capture_page,
        capture_pages=capture_pages,
        **content,
    )


def _commands(hub: Services, node: str) -> _Commands:
    if hub.site.signing_key.exists():
        where = 'on the hub\'s machine, after `pip install ".[host]"` in the Spanwatch folder'
        site = f"--site {quote(str(hub.site.folder))}"
    else:
        settings = hub.site.settings()
        where = "on the workstation, in the folder that holds `signing.key`"
        site = f"--site . --hub {quote(settings.public_url or settings.hub_url)}"
    places = f"--node {node} {site} --out {node}.swm"
    flash = f"spanwatch flash {node}.swm {site}"
    return _Commands(
        where, f"spanwatch build {places}", f"spanwatch baseline extend {places}", flash
    )
