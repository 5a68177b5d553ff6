"""A state's inspections and a sheet of new ratings, on a copy of the site with a year of history."""

import shutil

import pytest
from playwright.sync_api import expect

from spanwatch_host.forecast import simulate_inspections
from spanwatch_shared.errors import InputError
from tests.commands import spanwatch
from tests.rig import Rig
from tests.services import wait_for

STATE = simulate_inspections(40, years=8, last_year=2024).table.astype({"id": str})
STATE = STATE[["id", "year", "built", "deck", "substructure", "length_m", "width_m"]].assign(
    state="MD", name="Mill Road", county=["001" if id < "SIM-0004" else "510" for id in STATE["id"]]
)
STATE.loc[STATE["id"] == "SIM-0009", "width_m"] = None
STATE["id"] = STATE["id"].replace("SIM-0010", "X-001")
SHEET = "id,year,deck,substructure\nSIM-0002,2025,5,5\nSIM-0002,2025,5,6\nSIM-0003,2025,8,8\n"


@pytest.fixture(scope="module")
def running_site(stored_year, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("site")) as rig:
        shutil.copytree(stored_year.site.folder, rig.site.folder)
        rig.start_broker().start_hub()
        STATE.to_csv(rig.folder / "state.csv", index=False)
        (rig.folder / "sheet.csv").write_text(SHEET)
        rig.api.send_file("/api/inspections", rig.folder / "state.csv", name="state.csv")
        yield rig


def fitted(rig):
    wait_for(lambda: not rig.api.get("/api/forecast")["fitting"], 120, every_s=0.2)
    return rig.api


def test_a_sheet_without_a_state_is_matched_and_keeps_the_description(site, visit):
    refusal = spanwatch(
        "inspections", "import", site.folder / "sheet.csv", "--site", site.site.folder, expect=2
    )
    assert "--no-match" in refusal.stderr
    page = visit(None).visitor.sign_in(site.site.read_token())
    page.goto("/forecasts/imports")
    page.locator("[name=files]").set_input_files(site.folder / "sheet.csv")
    preview = page.locator("#preview")
    expect(preview).to_contain_text("0 of these structures are new", timeout=60_000)
    expect(preview).to_contain_text("differently in one year: row 2, 3")
    expect(page.get_by_label("Match 2 structures")).to_be_checked()
    page.get_by_role("button", name="Import and fit").click()
    expect(page.locator("#imports tbody th")).to_have_count(2, timeout=60_000)

    assert len(fitted(site).get("/api/forecast/ranking")) == 40
    *_, before, newest = site.api.get("/api/inspections", id="SIM-0002")
    assert (newest["year"], newest["county"]) == (2025, "Allegany County")
    assert newest["length_m"] == before["length_m"]
    assert "deck area of 1 structure is guessed" in site.api.text("/forecasts")


@pytest.mark.parametrize("search", ["allegany", "county 001", "mill County 001"])
def test_a_county_is_found_by_its_name_or_code(site, search):
    found = fitted(site).get("/api/forecast/ranking", q=search)
    assert {row["id"] for row in found} == set(STATE.loc[STATE["county"] == "001", "id"])


def test_the_list_and_the_bridge_agree_without_an_overall_rating(site):
    for row in fitted(site).get("/api/forecast/ranking", until=2040)[:3]:
        curves = site.api.get("/api/forecast/bridge", id=row["id"], until=2040)
        wanted = ("overall", "as_before", 2040)
        (end,) = [at for at in curves if (at["component"], at["scenario"], at["year"]) == wanted]
        for figure in ("mean", "chance_poor", "poor_year"):
            assert end[figure] == row[figure]
    assert "<option selected>overall" in site.api.text(f"/structure?id={row['id']}")


def test_a_replacement_names_its_losses_and_leaves_no_forecast_of_them(site):
    upload = site.api.send_file("/api/inspections/uploads", site.folder / "sheet.csv")["upload"]
    request = {"uploads": [upload], "replace": True, "scale": "0:9"}
    shown = site.api.post("/api/inspections/imports", request | {"preview": True})
    assert shown["removes"][0].startswith("state.csv (40 structures")
    assert any("MD SIM-0007" in effect["names"] for effect in shown["effects"])

    request["confirms"] = shown["confirms"]
    with pytest.raises(InputError, match="not the import that was previewed"):
        site.api.post("/api/inspections/imports", request | {"replace": False})
    site.api.post("/api/inspections/imports", request)
    status = fitted(site).get("/api/forecast")
    assert status["fitted"] is None
    assert "too few to fit on" in status["error"]
    with pytest.raises(InputError, match=r"The last fit failed: .* too few to fit on"):
        site.api.get("/api/forecast/ranking")
    assert "SIM-0007" not in site.api.text("/forecasts")
