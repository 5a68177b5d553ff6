"""The plan of repairs on the site with a year of history: its page, its document and its workbook."""

from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from spanwatch_shared.errors import InputError
from tests.browser import Visitor

ASKED = {"budget": 4_000_000, "cost_poor": 2500}
YEARS = "table:has(th:text-is('Poor with no repair'))"


@pytest.fixture
def visitor(year_site, browser):
    with closing(Visitor(browser, year_site.api.url)) as visitor:
        visitor.sign_in(year_site.site.read_token())
        yield visitor
    assert visitor.complaints == []


def cells(table):
    return table.evaluate("(t) => [...t.rows].map((r) => [...r.cells].map((c) => c.textContent))")


def test_planning_says_so_and_then_the_page_and_its_downloads_agree(year_site, visitor, tmp_path):
    page = visitor.page
    page.goto("/forecasts/plan")
    held = []
    page.route("**/forecasts/plan?*", lambda route: held.append(route), times=1)
    page.get_by_label("Yearly budget").fill(str(ASKED["budget"]))
    page.get_by_label("Cost a m², if poor").fill(str(ASKED["cost_poor"]))
    page.get_by_role("button", name="Plan").click()
    status = page.locator("#question").get_by_role("status")
    expect(status).to_contain_text("Planning…")
    held[0].continue_()
    expect(page.locator("#budgets")).to_contain_text("4,000,000 a year pays for")
    expect(status).to_be_empty()
    expect(page.locator("#works")).to_contain_text("repair")
    headline = page.locator("#budgets b").text_content()
    years = cells(page.locator(YEARS))

    page.get_by_label("To be signed by").fill("=Ana")
    book = visitor.download(page.get_by_role("button", name="Download the workbook"))
    saved = visitor.download(page.get_by_role("button", name="Download the document"))
    sheets = pd.read_excel(book, sheet_name=None, engine="openpyxl")
    facts = dict(sheets["Summary"].to_numpy())
    assert (facts["Yearly budget"], facts["Cost a m², if poor"]) == tuple(ASKED.values())
    assert facts["Engineer"] == "=Ana"
    assert headline.startswith(facts["Outcome"])
    listed = year_site.api.get("/api/forecast/plan/years", **ASKED)
    assert sheets["Years"].to_numpy().tolist() == [list(row.values()) for row in listed]
    assert [row[2:4] for row in years[1:-1]] == [
        [f"{row['spent']:,.0f}", f"{row['poor_share']:.1%}"] for row in listed
    ]
    assert sheets["Works"]["Cost"].sum() == pytest.approx(facts["Spent in all"])

    page.goto(Path(saved).rename(tmp_path / "plan.html").as_uri())
    expect(page.locator(".verdict")).to_have_text(facts["Outcome"])
    expect(page.locator("dl")).to_contain_text("2,500")
    expect(page.locator(".signing")).to_contain_text("=Ana")
    assert cells(page.locator(YEARS)) == years


def test_twice_the_money_ends_no_worse(year_site):
    outlook = pd.DataFrame(year_site.api.get("/api/forecast/plan/outlook", **ASKED))
    assert outlook.groupby("budget")["poor_share"].last().is_monotonic_decreasing


def test_a_search_finds_the_second_repairs(year_site):
    works = year_site.api.get("/api/forecast/plan", **ASKED)
    found = year_site.api.get("/api/forecast/plan", q="second repair", **ASKED)
    assert found
    assert found == [row for row in works if row["second_repair"]]


@pytest.mark.parametrize("form", ["document", "workbook"])
def test_a_download_needs_a_budget(year_site, form):
    with pytest.raises(InputError, match="needs a `budget`"):
        year_site.api.content(f"/api/forecast/plan/{form}")
