"""The forecast's routes and pages, in Chromium, on one hub that the tests fill in turn."""

import re
import time
from contextlib import closing

import pandas as pd
import pytest
from playwright.sync_api import expect

from spanwatch_host.forecast import simulate_inspections
from spanwatch_host.site import enrolment
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.browser import PHONE, Visitor, chromium
from tests.commands import spanwatch
from tests.rig import an_entry
from tests.services import wait_for

HOSTILE = """=1+"<img src=x onerror=alert(1)></script>'&/#?%{x}"""


@pytest.fixture(scope="module")
def alarmed(running_site):
    rig = running_site
    inventory = (
        simulate_inspections(40, years=8).table[["id", "year", "built", "deck"]].astype({"id": str})
    )
    inventory = inventory.assign(
        name="IS 70 EB", crosses=inventory["id"].map({"SIM-0007": "Mill Run"}), county="Kent"
    )
    inventory.loc[inventory["id"] == "SIM-0001", "year"] -= 12
    inventory.loc[inventory.index[-1], ["deck", "culvert"]] = [None, 9]
    inventory.loc[inventory["id"] == "SIM-0020", "substructure"] = 0
    inventory.replace("SIM-0001", HOSTILE).to_csv(rig.folder / "inventory.csv", index=False)
    rig.api.send_file("/api/inspections", rig.folder / "inventory.csv")
    rig.api.post("/api/forecast/fit", None)
    enrolment.enroll(rig.site, "pier", HOSTILE)
    rig.deliver(
        "pier",
        "alerts",
        [an_entry(900, Alert("damage", Severity.ALARM, HOSTILE, State.ALARM, 2.5))],
    )
    wait_for(lambda: not rig.api.get("/api/forecast")["fitting"], 120, every_s=0.3)
    return rig


@pytest.fixture(scope="module")
def visitor(alarmed):
    with chromium() as browser, closing(Visitor(browser, alarmed.api.url)) as visitor:
        visitor.sign_in(alarmed.site.read_token())
        yield visitor


def test_the_plan_leads_with_the_alarm_and_keeps_to_its_budget(alarmed, visitor):
    page = visitor.page
    page.goto("/forecasts/plan")
    page.get_by_label("Yearly budget").fill("900000")
    page.get_by_label("Cost a m², if not").fill("500")
    page.get_by_role("button", name="Plan").click()
    expect(page.locator("#budgets")).to_contain_text("holds today's condition")
    expect(page.locator("#works tbody tr").first).to_contain_text(HOSTILE)
    works = pd.read_csv(visitor.download(page.get_by_label("Works as CSV")))
    assert works["action"].tolist() == ["inspect"] + ["repair"] * (len(works) - 1)
    assert 800_000 / 2 < works.groupby("year")["cost"].sum().max() <= 900_000
    assert (works["cost"] / works["area_m2"])[1:].between(500, 2000).all()
    assert alarmed.api.get("/api/forecast")["alarmed"] == [HOSTILE]
    assert "repair_base=do_nothing" in page.locator("#works tbody a").last.get_attribute("href")
    page.set_viewport_size(PHONE)
    for path in (page.url, "/forecasts", "/forecasts/imports"):
        page.goto(path)
        expect(page.locator(".js-plotly-plot")).to_have_count(0 if "imports" in path else 1)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path
    assert visitor.complaints == []


def test_a_what_ifs_csv_and_report_carry_what_is_on_screen(alarmed, visitor):
    page, year = visitor.page, time.gmtime().tm_year + 5
    page.goto(f"/forecasts?until={year + 3}&q=is 70 mill kent")
    expect(page.locator("#ranking tbody tr")).to_have_text(
        [re.compile("IS 70 EB over Mill Run, Kent")]
    )
    page.get_by_role("link", name="SIM-0007").click()
    page.get_by_label("Repair in").fill(str(year))
    for rating, said in (("1", "changes nothing here"), ("9", f"in {year}, to a rating of 9")):
        page.get_by_label("Repair to").fill(rating)
        page.get_by_role("button", name="Show").click()
        expect(page.locator("#forecast")).to_contain_text(said)
    curves = pd.read_csv(visitor.download(page.get_by_label("Forecast as CSV")))
    assert curves.loc[curves["mean"] == 9, ["scenario", "year"]].to_numpy().tolist() == [
        ["repair", year]
    ]
    assert curves["year"].max() == year + 3
    assert (
        said in visitor.download(page.get_by_role("button", name="Download the report")).read_text()
    )


def test_an_alarm_flags_a_forecast_and_changes_no_number(alarmed):
    api = alarmed.api
    flagged, *rest = api.get("/api/forecast/ranking")
    assert (flagged["id"], flagged["needs_inspection"], len(rest)) == (HOSTILE, True, 39)
    assert flagged["group"] == "left_out"
    assert not any(row["needs_inspection"] for row in rest)
    year = time.gmtime().tm_year + 3
    what_if = {"id": HOSTILE, "repair_year": year, "repair_to": 9}
    curves = api.get("/api/forecast/bridge", **what_if)
    assert [
        row["mean"] for row in curves if (row["scenario"], row["year"]) == ("repair", year)
    ] == [9]
    mistyped = spanwatch("link", "pier", "--structure", "SIM0003", "--site", alarmed.site.folder)
    assert "Did you mean SIM-0003?" in mistyped.stderr
    assert not spanwatch(
        "link", "pier", "--structure", "SIM-0003", "--site", alarmed.site.folder
    ).stderr
    wait_for(lambda: api.get("/api/forecast/ranking", limit=1)[0]["id"] == "SIM-0003")
    assert api.get("/api/forecast/bridge", **what_if) == [
        row | {"needs_inspection": False} for row in curves
    ]


def test_a_bridge_that_became_a_culvert_shows_the_culverts_forecast(alarmed):
    assert "forecast of culvert" in alarmed.api.text("/structure?id=SIM-0040&component=deck")
    spanwatch(
        "report",
        "SIM-0040",
        "--site",
        alarmed.site.folder,
        "--out",
        alarmed.folder / "culvert.html",
    )
    assert re.findall("<h2>Forecast: (.*)</h2>", (alarmed.folder / "culvert.html").read_text()) == [
        "culvert"
    ]


def test_a_bridge_without_an_overall_rating_opens_on_the_whole_as_it_is_ranked(alarmed):
    assert "forecast of overall" in alarmed.api.text("/structure?id=SIM-0020")
