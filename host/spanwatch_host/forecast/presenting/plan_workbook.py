"""A plan of repairs as an Excel workbook."""

import pandas as pd

from spanwatch_host.forecast.answers.tables import records
from spanwatch_host.forecast.planning.repair_plan import RepairPlan
from spanwatch_host.forecast.presenting.plan_document import (
    LIMITS,
    YEARLY_HEADINGS,
    budget_totals,
    plan_amounts,
    plan_facts,
    plan_title,
    work_name,
)
from spanwatch_host.reporting.signing import Signing
from spanwatch_host.reporting.workbooks import Column, Sheet, render_workbook

_WHOLE = "#,##0"
_SHARE = "0.0%"
_WORKS = {
    "year": Column("Year", 7),
    "id": Column("Structure", 20),
    "jurisdiction": Column("Jurisdiction"),
    "action": Column("Work", 19),
    "cost": Column("Cost", 15, _WHOLE),
    "guessed_size": Column("Size", 10),
    "area_m2": Column("Deck, m²", 11, _WHOLE),
    "traffic": Column("Traffic", 10, _WHOLE),
    "rating": Column("Last rating"),
    "inspected": Column("Inspected"),
    "chance_poor": Column("Chance of poor by then", 15, _SHARE),
    "name": Column("Name", 24),
    "crosses": Column("Crosses", 24),
    "place": Column("Place", 24),
    "county": Column("County", 16),
    "latitude": Column("Latitude"),
    "longitude": Column("Longitude"),
}


def plan_workbook(plan: RepairPlan, signing: Signing | None = None) -> bytes:
    """Render a plan as an `.xlsx` file, with sheets for its summary, its years, other budgets and every work."""
    sheets = [_summary(plan, signing or Signing()), _years(plan), _budgets(plan), _works(plan)]
    if plan.too_dear:
        sheets.append(_too_dear(plan))
    return render_workbook(sheets)


def _summary(plan: RepairPlan, signing: Signing) -> Sheet:
    rows = [
        *plan_amounts(plan),
        *plan_facts(plan),
        ("Outcome", plan.summary[0]),
        *(("", sentence) for sentence in [*plan.summary[1:], LIMITS]),
        ("Issued by", signing.issuer),
        ("Engineer", signing.engineer),
        ("The engineer's comments", signing.comments),
    ]
    columns = [Column(plan_title(plan), 28), Column(signing.name, 100, "#,##0.00", is_prose=True)]
    return Sheet("Summary", columns, rows, is_list=False)


def _years(plan: RepairPlan) -> Sheet:
    formats = ("0", _WHOLE, _WHOLE, _WHOLE, _SHARE, _SHARE)
    columns = [Column(name, 16, form) for name, form in zip(YEARLY_HEADINGS, formats, strict=True)]
    return Sheet("Years", columns, _rows(plan.yearly()))


def _budgets(plan: RepairPlan) -> Sheet:
    totals = budget_totals(plan.outlook)
    columns = [
        Column(name, 10, _SHARE) if name.startswith("Poor") else Column(name, 17, _WHOLE)
        for name in totals.columns
    ]
    return Sheet("Budgets", columns, _rows(totals))


def _works(plan: RepairPlan) -> Sheet:
    works = plan.works
    works = works.assign(
        action=[work_name(row) for row in records(works[["action", "second_repair"]])],
        guessed_size=works["guessed_size"].map({True: "guessed", False: ""}),
    )
    return Sheet("Works", list(_WORKS.values()), _rows(works[list(_WORKS)]))


def _too_dear(plan: RepairPlan) -> Sheet:
    columns = [
        _WORKS["id"],
        Column("Least cost", 15, _WHOLE),
        _WORKS["guessed_size"],
        Column("Last rating", 14),
        Column("Where", 70),
    ]
    rows = [
        [
            each.structure,
            each.cost,
            "guessed" if each.guessed_size else "",
            each.last_rating,
            each.whereabouts,
        ]
        for each in plan.too_dear
    ]
    return Sheet("Dearer than a year's budget", columns, rows)


def _rows(table: pd.DataFrame) -> list[list[object]]:
    return [list(row.values()) for row in records(table)]
