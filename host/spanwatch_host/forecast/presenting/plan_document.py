"""A plan of repairs in words and tables, and as a document to sign."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import pandas as pd

from spanwatch_host.forecast.answers.tables import records
from spanwatch_host.forecast.planning.funding import OBJECTIVES
from spanwatch_host.forecast.planning.options import YEARS_BETWEEN_REPAIRS
from spanwatch_host.forecast.planning.repair_plan import TOO_DEAR, RepairPlan, mean_shares
from spanwatch_host.forecast.presenting.bridge_phrases import (
    label,
    last_rating,
    money,
    whereabouts,
)
from spanwatch_host.forecast.presenting.plots import budgets_figure
from spanwatch_host.reporting.documents import Document, render_document
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_host.reporting.signing import Signing
from spanwatch_host.reporting.wording import counted

LIMITS = (
    "Shares are expected values from a forecast. Amounts are in one currency, at today's prices, and what a year does "
    f"not spend is not carried over. A structure is repaired whole, at most twice, and {YEARS_BETWEEN_REPAIRS} or more "
    "years apart. Money goes where it lowers the share most, so a structure that is poor already may wait for years, "
    "or get no repair. The plan knows nothing of safety or load limits. Inspect before you design a repair."
)
YEARLY_HEADINGS = ("Year", "Repairs", "Spent", "Of that, on guessed sizes", "Poor", "Poor with no repair")  # fmt: skip
"""Of the columns of `RepairPlan.yearly`."""
_MOST_LISTED = 2000
_MOST_YEARS_SHOWN = 5


def plan_document(plan: RepairPlan, signing: Signing | None = None) -> str:
    """Render a plan as one HTML file for A4, whose first sheet has the outcome and room to sign."""
    signing = signing or Signing()
    basis = plan.basis
    title = signing.name or counted(basis.structures, "structure")
    listed = plan.works.head(_MOST_LISTED)
    sections = [
        Section("Year by year", table=yearly_table(plan)),
        Section(
            "What other budgets would buy",
            table=budgets_table(plan.outlook),
            figure=budgets_figure(plan.outlook, basis.funding, plan.holding_budget),
        ),
        Section(
            "Works",
            _cut_short(len(plan.works)),
            _works_table(listed),
        )
        if len(listed)
        else Section("Works", "This budget pays for no repair."),
    ]
    if plan.too_dear:
        sections.append(_too_dear_section(plan))
    document = Document(
        kind=plan_title(plan),
        title=title,
        footer=f"{title}: {plan_title(plan).lower()}",
        facts=[
            *((name, money(amount)) for name, amount in plan_amounts(plan)),
            *plan_facts(plan),
            ("Issued by", signing.issuer or "\N{NO-BREAK SPACE}"),
        ],
        verdict=plan.summary[0],
        summary=[*plan.summary[1:], LIMITS],
        engineer=signing.engineer,
        comments=signing.comments,
        sections=sections,
    )
    return render_document(document)


def plan_title(plan: RepairPlan) -> str:
    years = plan.outlook["year"]
    return f"Plan of repairs, {years.min() + 1}–{years.max()}"


def plan_amounts(plan: RepairPlan) -> list[tuple[str, float]]:
    """Name the budget, the unit costs and what is spent."""
    funding = plan.basis.funding
    return [
        ("Yearly budget", funding.budget),
        ("Cost a m², if poor", funding.cost_poor),
        ("Cost a m², if not", funding.cost_fair),
        ("Spent in all", round(float(plan.yearly()["spent"].sum()), 2)),
    ]


def plan_facts(plan: RepairPlan) -> list[tuple[str, str]]:
    """Name what else the plan rests on."""
    basis = plan.basis
    structures = counted(basis.structures, "structure")
    return [
        ("For the least", OBJECTIVES[basis.funding.objective]),
        ("Inventory", f"{structures} in service, inspected up to {basis.last_inspected}"),
        ("Written on", date.today().isoformat()),
    ]


def yearly_table(plan: RepairPlan) -> Table:
    """Tabulate each year's totals and outcome. Guessed sizes have a column only if there are any."""
    yearly = plan.yearly()
    rows = [
        [year, f"{repairs:,}", money(spent), money(guessed), f"{share:.1%}", f"{idle:.1%}"]
        for year, repairs, spent, guessed, share, idle in yearly.itertuples(index=False)
    ]
    repairs, spent, guessed = yearly[["repairs", "spent", "spent_on_guessed_sizes"]].sum()
    rows.append(["In all", f"{repairs:,.0f}", money(spent), money(guessed), "", ""])
    shown = [at for at, name in enumerate(yearly) if guessed or name != "spent_on_guessed_sizes"]
    return Table([YEARLY_HEADINGS[at] for at in shown], [[row[at] for at in shown] for row in rows])


def budget_totals(outlook: pd.DataFrame) -> pd.DataFrame:
    """Total each budget under a table's headings: three counts and amounts, and then shares."""
    totals = outlook.groupby("budget")[["repairs", "spent"]].sum()
    shares = outlook.pivot(index="budget", columns="year", values="poor_share")
    totals = totals.assign(mean=mean_shares(outlook)).join(shares.add_prefix("Poor in "))
    headings = {
        "budget": "Yearly budget",
        "repairs": "Repairs",
        "spent": "Spent in all",
        "mean": "Poor on average",
    }
    return totals.reset_index().rename(columns=headings)


def budgets_table(outlook: pd.DataFrame) -> Table:
    """Tabulate what each budget buys, with the share in every fifth year, or tenth in a long plan, and the last."""
    years = outlook["year"].unique()
    step = 5 if len(years[::5]) <= _MOST_YEARS_SHOWN else 10
    totals = budget_totals(outlook)
    shown = [f"Poor in {year}" for year in sorted({*years[::step], years[-1]})]
    totals = totals[[*totals.columns[:4], *shown]]
    rows = [
        [money(budget), f"{repairs:,}", money(spent), *(f"{share:.1%}" for share in shares)]
        for budget, repairs, spent, *shares in totals.itertuples(index=False)
    ]
    return Table(list(totals.columns), rows)


def work_name(row: Mapping[str, Any]) -> str:
    if row["action"] == "inspect":
        return "inspect: open alarm"
    return "second repair" if row["second_repair"] else "repair"


def _works_table(works: pd.DataFrame) -> Table:
    rows = [
        [row["year"], label(row), work_name(row), _cost(row), last_rating(row), whereabouts(row)]
        for row in records(works)
    ]
    return Table(["Year", "Structure", "Work", "Cost", "Last rating", "Where"], rows)


def _cost(row: Mapping[str, Any]) -> str:
    if row["action"] == "inspect":
        return "–"
    return _marked(row["cost"], is_guessed=row["guessed_size"])


def _marked(cost: float, *, is_guessed: bool) -> str:
    return f"{money(cost)} (guessed size)" if is_guessed else money(cost)


def _too_dear_section(plan: RepairPlan) -> Section:
    rows = [
        [
            each.structure,
            _marked(each.cost, is_guessed=each.guessed_size),
            each.last_rating,
            each.whereabouts,
        ]
        for each in plan.too_dear[:_MOST_LISTED]
    ]
    table = Table(["Structure", "Least cost", "Last rating", "Where"], rows)
    return Section(TOO_DEAR, _cut_short(len(plan.too_dear)), table)


def _cut_short(count: int) -> str:
    if count <= _MOST_LISTED:
        return ""
    return f"The first {_MOST_LISTED:,} of {count:,}. The workbook has all."
