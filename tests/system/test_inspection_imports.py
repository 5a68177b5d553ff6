"""Importing inspections, on one hub that the tests fill in turn."""

import json
import zipfile
from contextlib import closing

import pytest
from playwright.sync_api import expect

from spanwatch_host.forecast import simulate_inspections
from spanwatch_host.hub.services.backup import back_up
from spanwatch_shared.errors import InputError
from tests.browser import Visitor, chromium
from tests.commands import spanwatch
from tests.services import wait_for

DECKS = (
    simulate_inspections(60, years=8, last_year=2024)
    .table[["id", "year", "built", "deck"]]
    .astype({"id": str})
)


def saved(rig, name, table):
    table.to_csv(rig.folder / name, index=False)
    return rig.folder / name


def inspections(rig, *words, **options):
    return spanwatch("inspections", *words, "--site", rig.site.folder, **options)


def ranked(rig):
    wait_for(lambda: not rig.api.get("/api/forecast")["fitting"], 120, every_s=0.3)
    return len(rig.api.get("/api/forecast/ranking"))


def test_the_browser_previews_maps_a_column_and_imports_once(site):
    own = (
        DECKS[DECKS["id"] <= "SIM-0040"].rename(columns={"id": "<i>BIN</i>"}).assign(Inspector="x")
    )
    own.loc[1, "year"] = own["year"].max() + 15
    with chromium() as browser, closing(Visitor(browser, site.api.url)) as visitor:
        page = visitor.sign_in(site.site.read_token())
        page.goto("/forecasts/imports")
        page.locator("[name=files]").set_input_files(saved(site, "own.csv", own))
        expect(page.locator("#import .problem")).to_contain_text("“id” under Columns")
        page.locator("#column-id").select_option("<i>BIN</i>")
        for said in (
            "40 structures",
            "from 0 (worst) to 9",
            "in the future: row 3",
            "id ← <i>BIN</i>",
            "Inspector",
        ):
            expect(page.locator("#preview")).to_contain_text(said)
        assert site.api.get("/api/inspections/imports") == []
        page.get_by_role("button", name="Import and fit").dblclick()
        expect(page.locator("#imports tbody th")).to_have_text(["own.csv"])
        assert ranked(site) == 40
        assert visitor.complaints == []


def test_files_that_do_not_all_fit_import_nothing(site):
    good = saved(site, "good.csv", DECKS)
    upside_down = saved(
        site, "notes.csv", DECKS.assign(deck=(10 - DECKS["deck"]).clip(1, 5), id="N" + DECKS["id"])
    )
    assert "--scale" in inspections(site, "import", good, upside_down, expect=2).stderr
    with pytest.raises(InputError, match="5:1 cannot join those rated 0:9"):
        site.api.send_file("/api/inspections", upside_down, scale="5:1")
    with pytest.raises(InputError, match="does not hold those files"):
        site.api.post("/api/inspections/imports", {"uploads": ["../imports"]})
    assert (
        "20 of these structures would be new"
        in inspections(site, "import", good, "--preview").stdout
    )
    assert len(site.api.get("/api/inspections/imports")) == 1


def test_a_fit_resumes_after_a_restart_and_the_old_forecast_answers_meanwhile(site):
    more = saved(site, "more.csv", DECKS[DECKS["id"] > "SIM-0040"])
    site.api.send_file("/api/inspections", more)
    assert "already imported" in site.api.send_file("/api/inspections", more)["account"][-1]
    assert "40 structures" in site.api.text("/forecasts")
    assert site.api.get("/api/forecast")["fitting"]
    site.hub.stop()
    site.start_hub()
    assert ranked(site) == 60


def test_removing_an_import_undoes_it(running_site):
    rig = running_site.start_hub()
    first, second = json.loads(inspections(rig, "list", "--json").stdout)
    back_up(rig.site, rig.folder / "backup.zip")
    with zipfile.ZipFile(rig.folder / "backup.zip") as backup:
        held = {name for name in backup.namelist() if name.startswith("forecast/import")}
    assert held == {
        "forecast/imports.json",
        *(f"forecast/imports/{each['id']}.parquet" for each in (first, second)),
    }
    inspections(rig, "remove", second["id"])
    assert ranked(rig) == 40
    rig.api.post(f"/api/inspections/imports/{first['id']}/remove", None)
    wait_for(lambda: not rig.api.get("/api/forecast")["fitting"])
    assert "no forecast yet" in rig.api.text("/forecasts")
    assert list(rig.site.forecast.glob("imports/*")) == []
