"""The dashboard's pages for forecasts, plans, imports and for one structure."""

import time
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from spanwatch_host.hub.services.running_hub import Hub
from spanwatch_host.hub.store import nodes
from spanwatch_host.hub.web.api import forecasts
from spanwatch_host.hub.web.api.forecasts import AskedBridge, AskedOverview, AskedPlan, Group
from spanwatch_host.hub.web.pages.paging import Page, paged
from spanwatch_host.hub.web.pages.structure_page import monitoring
from spanwatch_host.hub.web.rendering import render
from spanwatch_host.hub.web.report.mail_routes import recipient_rows

RANKED_A_PAGE = 25

router = APIRouter(include_in_schema=False)


@router.get("/structure")
def structure_page(
    request: Request, hub: Hub, asked: AskedBridge, component: str = "", since: str = ""
) -> Response:
    with hub.database.reading() as connection:
        fleet = nodes.list_nodes(connection, time.time(), structure=asked.id)
    content: dict[str, Any] = {
        "places": asked.places(hub),
        "id": asked.id,
        "jurisdiction": asked.jurisdiction,
    }
    if not fleet and not content["places"]:
        raise HTTPException(404, f"The hub knows no structure {asked.id}.")
    if len(content["places"]) == 1:
        from spanwatch_host.forecast.presenting import bridge_phrases

        bridge = asked.answer(hub, component)
        content["wording"] = bridge_phrases
        ends = bridge.ends()
        component = bridge.curves["component"].iloc[0]
        content |= {
            "bridge": bridge,
            "component": component,
            "ends": ends,
            "figure": bridge.figure_json(component),
        }
    alarmed = any(node.in_alarm for node in fleet)
    content["recipients"] = recipient_rows(hub, asked.id)
    content["monitoring"] = monitoring(hub.database, asked.id, fleet, since) if fleet else None
    return render(request, "structure.html", nodes=fleet, needs_inspection=alarmed, **content)


@router.get("/forecasts")
def forecasts_page(
    request: Request,
    hub: Hub,
    question: AskedOverview,
    q: str = "",
    group: Group = None,
    page: Page = 1,
) -> Response:
    content: dict[str, Any] = {"status": hub.forecasts.status(), "question": question, "q": q}
    if hub.forecasts.ready:
        from spanwatch_host.forecast import records
        from spanwatch_host.forecast.presenting import bridge_phrases

        group = None if q.strip() else group or "not_poor"
        ranking = forecasts.ranking(hub, question, q, group)
        everyone = hub.forecasts.tables(question)[0]
        alarmed = forecasts.alarmed(hub)
        page, pages, offset = paged(page, len(ranking), RANKED_A_PAGE)
        content |= {
            "inventory": hub.forecasts.inventory(),
            "ranking": records(ranking.iloc[offset : offset + RANKED_A_PAGE]),
            "group": group,
            "counts": everyone["group"].value_counts(sort=False).to_dict(),
            "unrated": sorted(alarmed - set(everyone.loc[everyone["id"].isin(alarmed), "id"])),
            "figure": hub.forecasts.outlook_json(question),
            "wording": bridge_phrases,
            "page": page,
            "pages": pages,
        }
    return render(request, "forecasts.html", **content)


@router.get("/forecasts/plan")
def plan_page(
    request: Request, hub: Hub, asked: AskedPlan, q: str = "", page: Page = 1
) -> Response:
    content: dict[str, Any] = {"status": hub.forecasts.status(), "asked": asked, "q": q}
    if hub.forecasts.ready:
        from spanwatch_host.forecast import Funding, records
        from spanwatch_host.forecast.presenting import bridge_phrases
        from spanwatch_host.forecast.presenting.plan_document import (
            budgets_table,
            work_name,
            yearly_table,
        )
        from spanwatch_host.forecast.presenting.plots import budgets_figure
        from spanwatch_host.hub.services.forecasts import views

        content |= {
            "inventory": hub.forecasts.inventory(),
            "usual": Funding(0),
            "wording": bridge_phrases,
        }
        if asked:
            plan = forecasts.planned(hub, asked)
            works = views.matching(plan.works, q)
            page, pages, offset = paged(page, len(works), RANKED_A_PAGE)
            figure = budgets_figure(plan.outlook, plan.basis.funding, plan.holding_budget)
            content |= {
                "summary": plan.summary,
                "budgets": budgets_table(plan.outlook),
                "years": yearly_table(plan),
                "figure": views.as_json(figure),
                "work_name": work_name,
                "works": records(works.iloc[offset : offset + RANKED_A_PAGE]),
                "page": page,
                "pages": pages,
            }
    return render(request, "forecast_plan.html", **content)


@router.get("/forecasts/imports")
def imports_page(request: Request, hub: Hub) -> Response:
    imports = hub.forecasts.imports.records()
    return render(request, "forecast_imports.html", status=hub.forecasts.status(), imports=imports)
