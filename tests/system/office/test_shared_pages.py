"""Double clicks, stale pages, searches and next steps, in Chromium on a site with a year of history."""

import csv
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from spanwatch_host.demo.bridge import BRIDGE
from spanwatch_host.forecast import simulate_inspections
from spanwatch_host.site.enrolment import enroll
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.captures import Cause, Piece, quantise
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.browser import refresh
from tests.models import small_bundle
from tests.past import keep_reporting
from tests.rig import Rig, a_report, an_entry
from tests.services import wait_for
from tests.system.office.conftest import open_office


@pytest.fixture(scope="module")
def running_site(stored_year, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("site")) as rig:
        shutil.copytree(stored_year.site.folder, rig.site.folder)
        open_office(rig)
        keep_reporting(rig, stored_year.history)
        inventory = simulate_inspections(40, years=8).table[["id", "year", "built", "deck"]]
        names = np.where(inventory["id"] == "SIM-0003", "Zürichstraße", "Mill Road")
        inventory.assign(name=names, crosses="Løkken").to_csv(rig.folder / "a.csv", index=False)
        rig.api.send_file("/api/inspections", rig.folder / "a.csv")
        yield rig


def click_twice(control, until):
    """Double-click so slowly that the second click waits `until` the page has changed."""
    control.scroll_into_view_if_needed()
    box = control.bounding_box()
    mouse = control.page.mouse
    mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    until()
    mouse.down(click_count=2)
    mouse.up(click_count=2)
    refresh(control.page)


def stop_refreshing(page):
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")


def row_of(page, name):
    row = page.get_by_role("row").filter(has_text=name)
    row.get_by_text("Change", exact=True).click()
    return row


def accounts(site):
    return {each["name"]: each for each in site.api.get("/api/accounts")}


def record(site, node, minutes, order):
    signal = quantise(np.random.default_rng(0).normal(size=(600, 1)))
    pieces = [
        an_entry(100 + at, Piece(Cause.RECORD, 1, 600 * at, 0.0, 10.0, *signal, order=order))
        for at in range(minutes)
    ]
    site.deliver(node, "captures", pieces)


def test_a_double_click_removes_one_target_and_leaves_an_account_disabled(site, visit):
    for label in ("One", "Two"):
        target = {"url": f"json://127.0.0.1:{site.port}/{label}", "label": label}
        site.api.post("/api/notifications/targets", target)
    # On a screen too tall to scroll, the next row moves up under the pointer.
    page = visit("Ben", "/settings", {"width": 1280, "height": 2000})
    sent = []
    page.on("request", lambda request: sent.append(request.method))
    remove = page.get_by_label("Remove One")
    click_twice(remove, expect(remove).to_be_hidden)
    assert sent.count("POST") == 1
    [left] = site.api.get("/api/notifications")["targets"]
    assert left["label"] == "Two"
    site.api.post(f"/api/notifications/targets/{left['key']}/remove", None)

    refresh(page)
    row = row_of(page, "Vic")
    has_changed = expect(row.get_by_role("button", name="Enable")).to_be_visible
    click_twice(row.get_by_role("button", name="Disable"), has_changed)
    page.keyboard.press("Enter")
    refresh(page)
    assert sent.count("POST") == 2
    assert accounts(site)["Vic"]["disabled"]


def test_one_administrator_is_left_when_two_disable_each_other_at_once(site, visit):
    page = visit("Ben", "/settings")
    row = row_of(page, "Ben")
    row.get_by_role("button", name="Disable").click()
    expect(page.locator("#notice.refused")).to_contain_text("Ben is the last administrator")
    site.api.post("/api/accounts/change", {"name": "Ana", "role": "administrator"})

    def change(json):
        token = {"Authorization": f"Bearer {site.site.read_token()}"}
        address = f"{site.api.url}/api/accounts/change"
        return httpx.post(address, json=json, headers=token, trust_env=False).status_code

    both = [{"name": "Ana", "disabled": True}, {"name": "Ben", "role": "viewer"}]
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(change, both)) == [200, 400]
    assert change({"name": "Ben", "role": "administrator"}) == 200
    assert change({"name": "Ana", "role": "engineer", "disabled": False}) == 200


def test_a_stale_settings_page_undoes_nothing_and_keeps_what_was_typed(site, visit):
    page = visit("Ben", "/settings")
    notice = page.locator("#notice")
    issuer = page.get_by_label("Reports are issued by")
    save = page.locator("form", has=issuer).get_by_role("button", name="Save")
    issuer.fill("Mine")
    site.api.post("/api/settings", {"issuer": "Theirs", "time_zone": "Asia/Tokyo"})
    refresh(page)
    save.click()
    expect(notice).to_contain_text("changed the site's issuer to “Theirs”")
    expect(issuer).to_have_value("Mine")
    assert site.site.settings().issuer == "Theirs"
    issuer.press("Enter")
    expect(notice).to_contain_text("Saved")
    stop_refreshing(page)
    site.api.post("/api/settings", {"time_zone": "Asia/Kolkata"})
    issuer.fill("Mine again")
    save.click()
    wait_for(lambda: site.site.settings().issuer == "Mine again")
    assert site.site.settings().time_zone == "Asia/Kolkata"

    page.reload()
    row = row_of(page, "Vic")
    row.get_by_label("Role").select_option("engineer")
    row.get_by_label("Their new password").fill("my own few words")
    theirs = {"name": "Vic", "role": "administrator", "password": "their own few words"}
    site.api.post("/api/accounts/change", theirs)
    refresh(page)
    for field in ("role", "password"):
        row.get_by_role("button", name=f"Set the {field}").click()
        expect(notice).to_contain_text(f"somebody has changed Vic's {field}")
    expect(row.get_by_label("Role")).to_have_value("engineer")
    expect(row.get_by_label("Their new password")).to_have_value("my own few words")
    assert accounts(site)["Vic"]["role"] == "administrator"
    row.get_by_role("button", name="Set the role").click()
    wait_for(lambda: accounts(site)["Vic"]["role"] == "engineer")


def test_the_fleet_says_since_when_and_where_and_a_node_in_alarm_leads_with_that(site, visit):
    [alarm] = site.alerts(kind="damage")
    page = visit("Ana", "/alerts")
    when = page.locator(f"#alerts [data-key='{alarm['id']}'] td.short").inner_text().split("\n")[0]
    page.goto("/")
    heading = page.locator(f"#fleet [data-key='{BRIDGE}'] .group")
    expect(heading).to_contain_text(re.compile(f"In alarm since {when}.*likely place is in span 2"))
    expect(page.locator("#fleet [data-key='SIM-0012']")).not_to_contain_text("since")
    rows = csv.DictReader(
        site.api.content("/api/nodes?format=csv").decode("utf-8-sig").splitlines()
    )
    since = {row["id"]: row["since"] for row in rows}
    assert since["river-1"] == ""
    began = datetime.fromisoformat(since["span-2"]).astimezone(ZoneInfo("Asia/Kolkata"))
    expect(page.locator("#fleet [data-key=span-2] .since")).to_contain_text(f"{began:%H:%M} IST")

    page.goto("/nodes/span-2")
    expect(page.locator("#next-step h2")).to_have_text(["Next: inspect the structure"])
    page.locator("#orders").get_by_text("Baseline", exact=True).click()
    expect(page.locator("#orders")).to_contain_text(f"other nodes on {BRIDGE}: span-1, span-3")
    form = page.get_by_label("Replace the baseline")
    form.get_by_label("Healthy since").fill(
        f"{datetime.now(ZoneInfo('Asia/Kolkata')):%Y-%m-%dT%H:%M}"
    )
    form.get_by_label("Reason").fill("New bearings.")
    form.get_by_role("button").click()
    expect(page.locator("#notice.refused")).to_contain_text("Record first")


def test_a_replaced_baseline_names_the_nodes_that_still_have_the_old_one(site, visit):
    replacement = {"action": "replace", "person": "Cy", "reason": "Repaired.", "model_id": "abc"}
    site.api.post("/api/nodes/span-1/history", replacement)
    page = visit("Ana", "/nodes/span-1")
    expect(page.locator("#next-step")).to_contain_text("the baseline of span-2, span-3 too")


def test_every_list_finds_what_it_shows_in_any_case_spelling_and_order(site, visit):
    enroll(site.site, "weir-1", "Zürich Nord")
    wait_for(lambda: site.node("weir-1").get("structure"))
    strike = Alert("tilt", Severity.WARNING, "A BARGE struck the pier.")
    site.deliver("weir-1", "alerts", [an_entry(1, strike)])
    [alert] = wait_for(lambda: site.alerts("weir-1", "tilt"))
    site.api.post(f"/api/alerts/{alert['id']}/acknowledge", {"person": "Zoë", "reason": "Écluse."})
    page = visit("Ana", "/alerts")
    for query in ("Acknowledged", "ZURICH tilt", "weir-1 barge", "barge, zoe"):
        page.goto(f"/alerts?q={query}")
        expect(page.locator("#alerts tbody .place")).to_have_text(["weir-1 Zürich Nord"])
        expect(page.locator("#log")).to_contain_text("Écluse.")
    page.goto("/")
    page.get_by_label("Search the fleet").fill("nord zurich")
    expect(page.locator("#fleet th[scope=row]")).to_have_text(["weir-1"])
    page.get_by_label("Search the fleet").fill("span-2")
    expect(page.locator("#fleet th[scope=row]")).to_have_text(["span-2"])
    wait_for(lambda: not site.api.get("/api/forecast")["fitting"], 120, every_s=0.3)
    for query, found in [("lokken ZURICHSTRASSE", "SIM-0003"), ("alarm mill", BRIDGE)]:
        page.goto(f"/forecasts?q={query}")
        expect(page.locator("#ranking th[scope=row] a")).to_have_text([found])


def test_an_import_is_removed_only_once_that_is_confirmed(site, visit):
    page = visit("Ana", "/forecasts/imports")
    confirm = page.get_by_role("button", name="Remove for good")
    remove = page.locator("#imports").get_by_role("button", name="Remove")
    click_twice(remove, expect(confirm).to_be_visible)
    page.keyboard.press("Enter")
    expect(confirm).to_be_hidden()
    assert len(site.api.get("/api/inspections/imports")) == 1
    remove.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("inspections.csv")
    confirm.click()
    expect(page.locator("#imports")).to_contain_text("Nothing is imported yet")


def test_a_node_that_has_gone_offline_can_still_be_built_for_and_flashed(site, visit):
    enroll(site.site, "trial", "B-12")
    wait_for(lambda: site.node("trial"))
    site.deliver("trial", "reports", [an_entry(1, a_report(state=State.WARMING_UP, score=None))])
    order = {"action": "record", "person": "Cy", "minutes": 120}
    number = site.api.post("/api/nodes/trial/history", order)["id"]
    record(site, "trial", 30, number)
    page = visit("Ana", "/nodes/trial")
    guide = page.locator("#next-step")
    expect(guide).to_contain_text(re.compile("30 of 120 minutes.*under a minute is to go"))

    site.connect().publish("spanwatch/default/trial/status", b'{"v": 1, "online": false}')
    wait_for(lambda: not site.node("trial")["online"])
    refresh(page)
    expect(guide.get_by_role("button", name="Build the model")).to_be_visible()
    expect(guide).to_contain_text("--replay signal.npy")
    builds = site.site.folder / "builds"
    builds.mkdir(exist_ok=True)
    (builds / "trial.swm").write_bytes(small_bundle().encoded)
    refresh(page)
    guide.get_by_role("button", name="Flash the model").click()
    expect(guide).to_contain_text(re.compile("on its way.*The node is offline", re.S))
