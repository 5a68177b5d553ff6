"""The HTTP API for forecasts and plans."""

from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from spanwatch_host.hub.services.forecasts.jobs import ForecastOverview, Planning
from spanwatch_host.hub.services.running_hub import Hub, Services
from spanwatch_host.hub.store import alerts
from spanwatch_host.hub.web.api.exchange import Listing, as_json, attachment
from spanwatch_host.reporting.signing import Signing
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from spanwatch_host.forecast import RepairPlan
    from spanwatch_host.hub.services.forecasts.views import Bridge

Year = Annotated[int | None, Query(ge=1, le=9999)]
Number = Annotated[float | None, Query(allow_inf_nan=False)]
Group = Annotated[Literal["not_poor", "poor", "left_out"] | None, Query()]
Line = Annotated[str, Query(max_length=200)]

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

router = APIRouter(prefix="/api", tags=["forecasts"])


def _overview(
    until: Year = None,
    scenario: Literal["as_before", "do_nothing", "repair"] = "as_before",
    threshold: Number = None,
) -> ForecastOverview:
    return ForecastOverview(until, scenario, threshold)


def _planning(
    budget: Number = None,
    until: Year = None,
    threshold: Number = None,
    repair_to: Number = None,
    objective: Literal["area", "traffic"] = "area",
    cost_poor: Number = None,
    cost_fair: Number = None,
    start: Year = None,
) -> Planning | None:
    if budget is None:
        return None
    return Planning(budget, until, threshold, repair_to, objective, cost_poor, cost_fair, start)


def _signing(
    hub: Hub,
    name: Line = "",
    issuer: Line = "",
    engineer: Line = "",
    comments: Annotated[str, Query(max_length=5000)] = "",
) -> Signing:
    issuer = issuer.strip() or hub.site.settings().issuer
    return Signing(name.strip(), issuer, engineer.strip(), comments.strip())


class WhatIf:
    def __init__(
        self,
        id: Annotated[str, Query(max_length=1000, description="The structure's id.")],
        jurisdiction: str | None = None,
        until: Year = None,
        threshold: Number = None,
        repair_year: Year = None,
        repair_to: Number = None,
        repair_base: Literal["as_before", "do_nothing"] = "as_before",
    ) -> None:
        self.id = id.strip()
        self.jurisdiction = jurisdiction
        self._question = (until, threshold, repair_year, repair_to, repair_base)

    def answer(self, hub: Services, component: str | None = None) -> "Bridge":
        inventory = hub.forecasts.inventory()
        from spanwatch_host.forecast import SCENARIOS, Question
        from spanwatch_host.hub.services.forecasts import views

        until, threshold, year, rating, base = self._question
        components = None if component is None else (component,)
        question = Question(
            until or inventory.usual_until, SCENARIOS, components, threshold, year, rating, base
        )
        return views.bridge(inventory, self.id, self.jurisdiction, question)

    def places(self, hub: Services) -> list[str]:
        """The jurisdictions in which the inventory has such a bridge."""
        if not hub.forecasts.ready:
            return []
        newest = hub.forecasts.inventory().inspections.newest
        return [
            each
            for each in newest.loc[newest["id"] == self.id, "jurisdiction"]
            if self.jurisdiction in (None, each)
        ]


AskedOverview = Annotated[ForecastOverview, Depends(_overview)]
AskedPlan = Annotated[Planning | None, Depends(_planning)]
AskedSigning = Annotated[Signing, Depends(_signing)]
AskedBridge = Annotated[WhatIf, Depends()]


@router.get("/inspections")
def list_inspections(
    hub: Hub, listing: Listing, id: str, jurisdiction: str | None = None
) -> Response:
    """One structure's, oldest first."""
    table = hub.forecasts.inventory().inspections.select([id], jurisdiction).table
    return _listed(table.dropna(axis="columns", how="all"), listing, "inspections")


@router.get("/forecast")
def show_status(hub: Hub) -> Response:
    status = hub.forecasts.status()
    components = (
        hub.forecasts.inventory().model.summary()
        if status["fitted"] and not status["fitting"]
        else {}
    )
    return as_json(status | {"components": components, "alarmed": sorted(alarmed(hub))})


@router.get("/forecast/bridge")
def forecast_bridge(hub: Hub, asked: AskedBridge, listing: Listing) -> Response:
    """Every component, scenario and year of one structure. The repair's year and rating make it a what-if."""
    curves = asked.answer(hub).curves
    return _listed(curves.assign(needs_inspection=asked.id in alarmed(hub)), listing, "forecast")


@router.get("/forecast/ranking")
def list_ranking(
    hub: Hub, question: AskedOverview, listing: Listing, q: str = "", group: Group = None
) -> Response:
    """Structures with an open alarm, then the likeliest to be poor in `until`, then those already poor.

    `q` searches ids and whereabouts. Those without a recent inspection need a search or the `group` left_out.
    """
    return _listed(ranking(hub, question, q, group), listing, "ranking")


@router.get("/forecast/outlook")
def list_outlook(hub: Hub, question: AskedOverview, listing: Listing) -> Response:
    """The expected share of deck area that is poor, by scenario and year."""
    return _listed(hub.forecasts.tables(question)[1], listing, "outlook")


@router.get("/forecast/plan")
def list_works(hub: Hub, asked: AskedPlan, listing: Listing, q: str = "") -> Response:
    """Structures to inspect for an open alarm, and then the repairs that the yearly `budget` pays for."""
    works = planned(hub, asked).works
    from spanwatch_host.hub.services.forecasts import views

    return _listed(views.matching(works, q), listing, "plan")


@router.get("/forecast/plan/outlook")
def list_budgets(hub: Hub, asked: AskedPlan, listing: Listing) -> Response:
    """The poor share by year at several budgets. That which holds today's condition has `holds` true."""
    plan = planned(hub, asked)
    outlook = plan.outlook.assign(holds=plan.outlook["budget"] == plan.holding_budget)
    return _listed(outlook, listing, "budgets")


@router.get("/forecast/plan/years")
def list_years(hub: Hub, asked: AskedPlan, listing: Listing) -> Response:
    """Each year's repairs, spending and poor share."""
    return _listed(planned(hub, asked).yearly(), listing, "years")


@router.get("/forecast/plan/document")
def download_plan_document(hub: Hub, asked: AskedPlan, signing: AskedSigning) -> Response:
    """The plan as one HTML file, to print and sign."""
    plan = planned(hub, asked)
    from spanwatch_host.forecast.presenting.plan_document import plan_document

    return Response(
        plan_document(plan, signing), media_type="text/html", headers=attachment("plan.html")
    )


@router.get("/forecast/plan/workbook")
def download_plan_workbook(hub: Hub, asked: AskedPlan, signing: AskedSigning) -> Response:
    """The plan as an Excel workbook."""
    plan = planned(hub, asked)
    from spanwatch_host.forecast.presenting.plan_workbook import plan_workbook

    return Response(plan_workbook(plan, signing), media_type=_XLSX, headers=attachment("plan.xlsx"))


def planned(hub: Services, asked: Planning | None) -> "RepairPlan":
    """Give the plan that every page, list and download shows, led by the structures that are in alarm now."""
    if asked is None:
        raise InputError("A plan needs a `budget`, the amount that each year may spend.")
    repairs, outlook = hub.forecasts.tables(asked)
    from spanwatch_host.forecast.planning.repair_plan import RepairPlan, inspections_first

    works = inspections_first(repairs, hub.forecasts.inventory().inspections, alarmed(hub))
    return RepairPlan.from_tables(works, outlook)


def alarmed(hub: Services) -> set[str]:
    with hub.database.reading() as connection:
        return alerts.alarmed_structures(connection)


def ranking(hub: Services, question: ForecastOverview, search: str, group: Group) -> "pd.DataFrame":
    ranked, _ = hub.forecasts.tables(question)
    from spanwatch_host.forecast.answers.tables import GROUPS
    from spanwatch_host.hub.services.forecasts import views

    groups = [group] if group else GROUPS if search.strip() else GROUPS[:2]
    return views.flagged_first(ranked, alarmed(hub), search, groups)


def _listed(table: "pd.DataFrame", listing: Listing, name: str) -> Response:
    from spanwatch_host.forecast import records

    return listing.page(
        records(table.iloc[listing.offset :].iloc[: listing.limit_or(1000)]),
        len(table),
        name,
        table.columns,
    )
