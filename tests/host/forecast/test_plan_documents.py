"""A plan as a document and a workbook."""

from datetime import date
from io import BytesIO

import pandas as pd
import pytest
from openpyxl import load_workbook

from spanwatch_host.forecast import Funding, Inspections, Question, plan_repairs
from spanwatch_host.forecast.planning.repair_plan import RepairPlan
from spanwatch_host.forecast.presenting.bridge_phrases import money
from spanwatch_host.forecast.presenting.plan_document import plan_document
from spanwatch_host.forecast.presenting.plan_workbook import plan_workbook
from spanwatch_host.reporting.signing import Signing
from spanwatch_host.reporting.workbooks import is_own_workbook

QUESTION = Question(date.today().year + 10)
FORMULA = '=HYPERLINK("x", "<b>y</b>")'


@pytest.fixture(scope="module")
def plan(model, inventory):
    """Of an inventory in which every id that ends in 7 has no width."""
    table = inventory.table.astype({"id": str}).assign(name=FORMULA, crosses="#N/A", place="a\x07b")
    table.loc[table["id"].str.endswith("7"), "width_m"] = None
    inspections = Inspections.from_table(table, inventory.scale)
    return plan_repairs(model, inspections, QUESTION, Funding(4e6), alarmed={"unknown"})


def test_every_cost_that_rests_on_a_guessed_size_is_marked(plan):
    guessed = plan.works[plan.works["id"].str.endswith("7")]
    assert len(guessed) > 1
    assert plan.works.index[plan.works["guessed_size"]].equals(guessed.index)
    assert plan.yearly()["spent_on_guessed_sizes"].sum() == pytest.approx(guessed["cost"].sum())
    document = plan_document(plan)
    unpaid = sum(each.guessed_size for each in plan.too_dear)
    assert document.count("(guessed size)") == len(guessed) + unpaid
    assert f"<li>{money(guessed['cost'].sum())} of the " in document
    works = pd.read_excel(BytesIO(plan_workbook(plan)), "Works")
    assert works.loc[works["Size"] == "guessed", "Structure"].tolist() == guessed["id"].tolist()


def test_users_text_stays_text(plan):
    signing = Signing(FORMULA, FORMULA, FORMULA, FORMULA)
    workbook = load_workbook(BytesIO(plan_workbook(plan, signing)))
    cells = [cell for sheet in workbook for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert {FORMULA, "#N/A", "a b"} <= {cell.value for cell in cells}
    assert "<b>y</b>" not in plan_document(plan, signing)


def test_a_plan_with_no_works_has_a_document_and_a_workbook(model, inventory):
    plan = plan_repairs(model, inventory, QUESTION, Funding(0))
    assert "This budget pays for no repair." in plan_document(plan)
    sheets = pd.read_excel(BytesIO(plan_workbook(plan)), sheet_name=None)
    assert sheets["Works"].empty
    assert sheets["Years"]["Poor"].equals(sheets["Years"]["Poor with no repair"])


def test_a_plans_workbook_is_told_from_an_owners(plan, tmp_path):
    (tmp_path / "plan.xlsx").write_bytes(plan_workbook(plan))
    plan.outlook.to_excel(tmp_path / "inspections.xlsx")
    assert is_own_workbook(tmp_path / "plan.xlsx")
    assert not is_own_workbook(tmp_path / "inspections.xlsx")


def test_what_no_year_can_pay_for_is_named(model, inventory):
    made = plan_repairs(model, inventory, QUESTION, Funding(3e5))
    plan = RepairPlan.from_tables(*made.to_tables())
    listed = pd.read_excel(BytesIO(plan_workbook(plan)), "Dearer than a year's budget")
    assert f"budget: {len(listed)} structures (among them {listed['Structure'][0]}," in " ".join(
        plan.summary
    )
    assert (listed["Least cost"] > 3e5).all()
    document = plan_document(plan)
    assert all(name in document for name in listed["Structure"])
    assert "poor already may wait" in document
