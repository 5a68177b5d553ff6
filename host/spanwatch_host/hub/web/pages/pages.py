"""What the pages for the fleet, the alerts and the settings show."""

import time
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from shlex import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.services.alerts.search import find_alerts, find_log
from spanwatch_host.hub.services.fleet_search import GROUPS, matching, troubles_of
from spanwatch_host.hub.services.people.accounts import SHORTEST_PASSWORD
from spanwatch_host.hub.services.running_hub import Hub
from spanwatch_host.hub.store import nodes
from spanwatch_host.hub.web.api.administration import accounts_of
from spanwatch_host.hub.web.api.alerts import Chosen
from spanwatch_host.hub.web.pages.paging import Page, paged
from spanwatch_host.hub.web.rendering import render, templates

STRUCTURES_A_PAGE = 100
ALERTS_A_PAGE = 1000
"""So that the silent nodes of one outage can be closed together."""
LOG_A_PAGE = 50

router = APIRouter(include_in_schema=False)


@router.get("/sign-in")
def sign_in_page(hub: Hub) -> Response:
    return HTMLResponse(
        templates.get_template("sign_in.html").render(has_accounts=bool(hub.access.accounts.all()))
    )


@router.get("/static/plotly.js")
async def plotly_script(request: Request) -> Response:
    """The copy that Plotly's Python package holds."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    folder = StaticFiles(directory=Path(spec.origin).with_name("package_data"))
    return await folder.get_response("plotly.min.js", request.scope)


@router.get("/")
def fleet_page(
    request: Request, hub: Hub, q: str = "", state: str = "", page: Page = 1
) -> Response:
    with hub.database.reading() as connection:
        fleet = nodes.list_nodes(connection, time.time())
        troubles = troubles_of(connection, fleet)
    groups: dict[str, list[Node]] = {}
    for node in matching(fleet, troubles, q, state):
        groups.setdefault(node.structure, []).append(node)
    page, pages, offset = paged(page, len(groups), STRUCTURES_A_PAGE)
    members = {name: list(filter(is_member, fleet)) for name, is_member in GROUPS.items()}
    return render(
        request,
        "fleet.html",
        groups=list(groups.items())[offset : offset + STRUCTURES_A_PAGE],
        states=Counter(node.state for node in fleet),
        members=members,
        troubles=troubles,
        site_folder=quote(str(hub.site.folder)),
        alarmed=_structures(members["open_alarm"]),
        live=_structures(node for node in fleet if node.state == "alarm"),
        troubled=len(_structures(members["attention"])),
        **{"q": q, "state": state, "page": page, "pages": pages},
    )


@router.get("/alerts")
def alerts_page(
    request: Request, hub: Hub, chosen: Chosen, page: Page = 1, log_page: Page = 1
) -> Response:
    with hub.database.reading() as connection:
        found = find_alerts(connection, time.time(), chosen)
        page, pages, offset = paged(page, found.total, ALERTS_A_PAGE)
        shown = found.rows(ALERTS_A_PAGE, offset)
        logged = find_log(connection, chosen)
        log_page, log_pages, offset = paged(log_page, logged.total, LOG_A_PAGE)
        log = logged.rows(LOG_A_PAGE, offset)
    paging = {
        "total": found.total,
        "page": page,
        "pages": pages,
        "log_page": log_page,
        "log_pages": log_pages,
    }
    return render(request, "alerts.html", alerts=shown, log=log, chosen=chosen, **paging)


@router.get("/settings")
def settings_page(request: Request, hub: Hub) -> Response:
    return render(
        request,
        "settings.html",
        accounts=accounts_of(hub),
        password_stamps={each.name: each.password_stamp for each in hub.access.accounts.all()},
        anonymous=hub.access.sessions.counts()[None],
        shortest=SHORTEST_PASSWORD,
        targets=hub.notifier.status().targets,
        settings=hub.site.settings(),
        zones=_zones(),
    )


def _structures(some: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(node.structure or node.id for node in some))


@cache
def _zones() -> list[str]:
    return sorted(files("tzdata").joinpath("zones").read_text().split())
