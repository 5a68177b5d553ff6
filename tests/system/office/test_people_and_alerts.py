"""Accounts, local time, alerts, the fleet and the report, as people use them in Chromium."""

import csv
import io
import json
import re
import subprocess
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import httpx
from playwright.sync_api import expect

from spanwatch_host.forecast import simulate_inspections
from spanwatch_host.site.folder import Member
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.browser import PHONE, is_on_screen, refresh
from tests.commands import spanwatch
from tests.rig import a_report, a_run, an_entry, seasonal_reports
from tests.services import find_program, wait_for
from tests.web import WebServer

ZONE = ZoneInfo("Asia/Kolkata")


def install(site, **structures):
    with site.site.editing() as settings:
        settings.nodes |= {node: Member(structure, "") for node, structure in structures.items()}
    wait_for(lambda: all(site.node(node).get("structure") for node in structures))


def raise_alerts(site, node, *kinds, **entry):
    alerts = [Alert(kind, Severity.WARNING, "The state is now sensor_fault.") for kind in kinds]
    site.deliver(
        node, "alerts", [an_entry(seq, alert, **entry) for seq, alert in enumerate(alerts, 1)]
    )


def act(page, button, *kinds, reason="Seen.", until=None):
    for kind in kinds:
        page.get_by_label(f"Choose the {kind} alert").check()
    page.get_by_label("Reason").fill(reason)
    if until:
        page.get_by_label("Shelve until").fill(str(until))
    if button:
        page.get_by_role("button", name=button, exact=True).click()


def in_days(days):
    return datetime.now(ZONE).date() + timedelta(days)


def rows_of(page, link):
    return list(
        csv.reader(
            io.StringIO(page.request.get(link.get_attribute("href")).body().decode("utf-8-sig"))
        )
    )


def test_an_empty_list_downloads_with_its_header_and_the_guide_outlasts_enrolment(site, visit):
    page = visit("Ana", "/alerts")
    headers = [rows_of(page, link) for link in page.get_by_role("link", name="as CSV").all()]
    page.goto("/")
    expect(page.locator("#guide")).to_contain_text(
        f"spanwatch enroll pier-2 --site {site.site.folder}"
    )
    install(site, first="B-1")
    refresh(page)
    page.locator("#guide").get_by_role("link", name="first").click()
    expect(page.locator("#next-step")).to_contain_text("--replay signal.npy")
    for path in (
        "refusals",
        "nodes?q=nowhere",
        *(f"nodes/first/{each}" for each in ("events", "flashes", "history")),
    ):
        assert (
            site.api.text(f"/api/{path}{'&' if '?' in path else '?'}format=csv").count(",") >= 2
        ), path
    raise_alerts(site, "first", "tilt")
    spanwatch(
        "alerts", "--site", site.site.folder, "--acknowledge", 1, "--by", "Cy", "--reason", "Seen."
    )
    page.goto("/alerts")
    assert [
        rows_of(page, link)[:1] for link in page.get_by_role("link", name="as CSV").all()
    ] == headers
    expect(page.locator("#log")).to_contain_text("Cy (no account)")


def test_an_administrator_adds_an_account_whose_sessions_the_hub_ends(site, visit):
    admin, page = visit("Ben", "/settings"), visit(None)
    admin.locator("#new-account").get_by_label("Name").fill("Zoë Roy")
    admin.get_by_label("First password").fill("a first password")
    admin.get_by_role("button", name="Add the account").click()
    expect(admin.get_by_role("status")).to_contain_text("Zoë Roy can now sign in, as engineer")
    page.visitor.sign_in("a first password", "zoë roy").goto("/settings")
    page.get_by_label("Present password").fill("a first password")
    page.get_by_label("New password").fill("a second password")
    page.get_by_role("button", name="Change my password").click()
    expect(page.get_by_role("status")).to_contain_text("is changed")
    expect(page.get_by_role("heading", name="People")).to_have_count(0)
    cookies = {each["name"]: each["value"] for each in page.context.cookies()}
    key = {"X-Session-Key": page.evaluate("localStorage['session-key']")}
    with httpx.Client(base_url=site.api.url, cookies=cookies, headers=key, trust_env=False) as copy:
        assert copy.post("/api/alerts/changes", json={}).is_success
        for path in (
            "accounts",
            "accounts/change",
            "sessions/end",
            "settings",
            "sign-in-links",
            "notifications/test",
        ):
            assert copy.post(f"/api/{path}", json={}).status_code == 403
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/sign-in")
        assert copy.post("/api/alerts/changes", json={}).status_code == 401
    page.visitor.sign_in("a second password", "Zoë Roy")
    row = admin.get_by_role("row").filter(has_text="Zoë Roy")
    row.get_by_text("Change", exact=True).click()
    row.get_by_role("button", name="End their sessions").click()
    page.wait_for_url("**/sign-in*")


def test_a_viewer_changes_nothing_and_guessing_is_stopped(site, visit):
    page = visit("Vic", "/nodes/first")
    expect(page.locator("main form")).to_have_count(0)
    key = {"X-Session-Key": page.evaluate("localStorage['session-key']")}
    refused = page.request.post("/api/alerts/1/close", data={"reason": "No."}, headers=key)
    assert refused.status == 403 and "viewer" in refused.text()
    place = ["--site", site.site.folder]
    spanwatch("account", "add", "Dee", "--role", "viewer", *place, input=site.password)
    for _ in range(5):
        assert (
            page.request.post("/session", data={"name": "Dee", "secret": "a wrong guess"}).status
            == 401
        )
    page.goto("/sign-in")
    page.get_by_label("Name").fill("Dee")
    page.get_by_label("Password").fill(site.password)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("Try again in 15 minutes")
    spanwatch("account", "change", "Dee", "--password", *place, input="a second password\n")
    page.visitor.sign_in("a second password", "Dee")
    assert re.search(r"Dee +viewer +1", spanwatch("account", "list", *place).stdout)
    assert "1" in spanwatch("account", "sign-out", "Dee", *place).stdout
    assert page.request.get("/api/nodes").status == 401


def test_a_target_is_added_in_the_browser_and_messages_and_pages_give_local_time(site, visit):
    page, then = visit("Ben", "/settings"), time.time() - 100
    local = f"{datetime.fromtimestamp(then, ZONE):%Y-%m-%d %H:%M} IST"
    with WebServer() as hook:
        page.get_by_label("Apprise URL").fill(f"json://127.0.0.1:{hook.port}/secret")
        page.get_by_role("button", name="Add the target").click()
        page.get_by_role("button", name="Send every target a test").click()
        expect(page.locator("#banners")).not_to_contain_text("Nobody")
        assert "/secret" not in page.content()
        raise_alerts(site, "told", "gain", time=then)
        [message] = wait_for(
            lambda: [json.loads(each)["message"] for each in hook.requests if b"gain" in each]
        )
        assert f"{local}: The state is now sensor fault." in message
        page.get_by_role("button", name="Remove").click()
        expect(page.locator("#banners")).to_contain_text("Nobody")
    for zone, said in [
        ("Mars/Olympus", "not a known time zone"),
        ("America/Sao_Paulo", "Saved"),
        (ZONE.key, "Saved"),
    ]:
        page.get_by_label("Time zone").fill(zone)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("status")).to_contain_text(said)
        expect(page.locator("footer")).to_contain_text(
            "UTC-03" if "Paulo" in zone else "Asia/Kolkata"
        )
    page.goto("/alerts?node=told")
    expect(page.locator("#alerts")).to_contain_text(local)


def test_two_people_on_one_alert_are_told_who_changed_what(site, visit):
    raise_alerts(site, "shared", "tilt", "moved")
    ana, ben = visit("Ana", "/alerts?node=shared"), visit("Ben", "/alerts?node=shared")
    ana.evaluate(
        "Object.defineProperty(document, 'hidden', {value: true, configurable: true})"
    )  # It stops refreshing.
    act(ana, None, "tilt")
    act(ben, "Shelve", "tilt", reason="Lane closed.", until=in_days(3))
    expect(ben.locator("#alerts")).to_contain_text(
        re.compile(rf"until the end of {in_days(3)}\s+by Ben, .* IST")
    )
    act(ana, "Acknowledge")
    expect(ana.locator("#notice.refused")).to_contain_text(
        re.compile("Nothing was done.* Ben shelved .*Lane closed")
    )
    [tilt] = site.alerts("shared", "tilt")
    assert (
        datetime.fromtimestamp(tilt["shelved_until"], ZONE).isoformat()
        == f"{in_days(4)}T00:00:00+05:30"
    )
    by = ["--site", site.site.folder, "--by", "Cy", "--reason", "Seen."]
    assert "Ben shelved" in spanwatch("alerts", "--acknowledge", tilt["id"], *by, expect=2).stderr
    ana.goto("/alerts?q=moved")
    act(ana, None, "moved", reason="Half typed")
    act(ben, "Close", "moved", reason="Bolted down.")
    expect(ben.get_by_role("status")).to_contain_text("1 alert closed")
    refresh(ana)
    expect(ana.locator("#notice.refused")).to_contain_text(
        "Ben closed the moved alert of shared: “Bolted down.”"
    )
    expect(ana.get_by_label("Reason")).to_be_visible()
    expect(ana.get_by_label("Reason")).to_have_value("Half typed")


def test_a_search_typed_before_the_pages_script_has_loaded_is_answered(site, visit):
    install(site, early="Weir Lane")
    raise_alerts(site, "early", "first", "second")
    page = visit("Ana")
    held = []
    page.route("**/static/page.js*", lambda route: held.append(route))
    page.goto("/alerts?node=early", wait_until="commit")
    expect(page.locator("[name=alerts]")).to_have_count(2)
    page.get_by_label("Search the alerts and the log").fill("second")
    [script] = held
    script.continue_()
    expect(page.locator("[name=alerts]")).to_have_count(1)


def test_on_a_phone_an_action_acts_once_and_its_result_is_seen(site, visit):
    install(site, many="Mill Run")
    raise_alerts(site, "many", *(f"k{number}" for number in range(60)))
    page = visit("Ana", "/alerts?node=many", PHONE)
    notice = page.locator("#notice")
    act(page, "Shelve", "k30")
    expect(notice).to_have_class("refused")
    assert is_on_screen(notice)
    red = notice.evaluate("(notice) => getComputedStyle(notice).color")
    act(page, None, until=in_days(1))
    page.get_by_label("Shelve until").press("Enter")
    expect(notice).to_contain_text("✓ 1 alert shelved")
    assert (
        is_on_screen(notice)
        and notice.evaluate("(notice) => getComputedStyle(notice).color") != red
    )
    act(page, None, "k20")
    expect(notice).to_be_hidden()
    page.get_by_role("button", name="Acknowledge").dblclick()
    expect(notice).to_contain_text("✓ 1 alert acknowledged")
    numbers = [each["id"] for each in site.alerts("many")]
    for _ in range(2):
        site.api.post(
            f"/api/alerts/{numbers[0]}/acknowledge", {"person": "Cy", "reason": "Sent twice."}
        )
    done = [
        (each["action"], each["account"]) for each in site.api.get("/api/alerts/log", node="many")
    ]
    assert done == [("acknowledge", None), ("acknowledge", "Ana"), ("shelve", "Ana")]

    listed = [f"{numbers[0]},{numbers[1]}", *numbers[2:]]
    spanwatch(
        "alerts",
        "--site",
        site.site.folder,
        "--close",
        *listed,
        "--by",
        "Cy",
        "--reason",
        "Tidied.",
    )
    page.reload()
    expect(page.locator("#log tbody tr").filter(has_text="Mill Run")).to_have_count(50)
    page.locator("#log").get_by_role("link", name="Next").click()
    expect(page.locator("#log tbody tr")).to_have_count(13)
    page.get_by_label("Search the alerts and the log").fill("sent twice")
    expect(page.locator("#log tbody tr")).to_have_count(1)


def test_the_fleet_finds_open_alarms_and_keeps_its_search(site, visit):
    install(site, n1="Bridge 1", n12="Bridge 12", n166="Bridge 66", n2="L" * 200)
    run, alarm = (
        a_run(),
        Alert("damage", Severity.ALARM, "The state is now alarm.", State.ALARM, 2.5),
    )
    site.deliver("n166", "alerts", [an_entry(1, alarm)], run)
    for node in ("n166", "n1", "n2"):
        site.deliver(node, "reports", [an_entry(2, a_report())], run)
    page = visit("Vic")
    names = page.locator("#fleet th[scope=row]")
    expect(page.locator("h1")).to_have_text("Bridge 66 has an open alarm")
    page.locator(".tiles").get_by_role("link", name="Open alarm").click()
    expect(names).to_have_text(["n166"])
    expect(page.locator("#fleet")).to_contain_text(
        re.compile("Alarm open.*The damage alert of .* is still open", re.S)
    )
    expect(page.locator("#fleet")).not_to_contain_text("is now alarm")
    page.goto("/")
    page.get_by_label("Search the fleet").fill("Bridge 1")
    expect(names).to_have_text(["n1", "n12", "n166"])
    page.locator(".tiles").get_by_role("link", name="Healthy").click()
    expect(names).to_have_text(["n1"])
    assert [row[0] for row in rows_of(page, page.get_by_label("The fleet as CSV"))] == ["id", "n1"]

    page.evaluate(
        "getSelection().selectAllChildren(document.querySelector('#fleet [data-key=n1] a'))"
    )
    site.deliver("n12", "reports", [an_entry(1, a_report())])
    site.deliver("n1", "reports", [an_entry(3, a_report(score=0.77))], run)
    expect(page.locator("#fleet")).to_contain_text("0.77")
    expect(names).to_have_count(2)
    assert page.evaluate("String(getSelection())") == "n1"

    raise_alerts(site, "n2", "x" * 64)
    page.set_viewport_size(PHONE)
    for path in ("/", "/alerts", "/nodes/n2", f"/structure?id={'L' * 200}", "/settings"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path
        assert "sensor_fault" not in page.locator("main").inner_text()


def test_failures_are_said_in_words_and_a_missing_page_blames_nobody(visit):
    page = visit("Ana", "/nodes/nowhere")
    refresh(page)
    expect(page.locator("main")).to_contain_text("knows no node nowhere")
    expect(page.locator("#offline")).to_be_hidden()
    page.goto("/alerts?node=told")
    page.route(
        "**/acknowledge", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>")
    )
    act(page, "Acknowledge", "gain")
    expect(page.locator("#notice.refused")).to_contain_text("status 502")
    page.context.set_offline(True)
    act(page, "Close")
    expect(page.locator("#notice.refused")).to_contain_text(
        "does not answer, so this may not have been done"
    )
    page.get_by_label("Search the alerts").fill("x")
    expect(page.locator("#notice.refused")).to_have_text(re.compile("The hub does not answer\\."))


def test_a_report_prints_on_a4_ready_to_sign(site, visit):
    inventory = simulate_inspections(40, years=8).table[["id", "year", "built", "deck"]]
    inventory.assign(name="Mill Road").to_csv(site.folder / "inventory.csv", index=False)
    site.api.send_file("/api/inspections", site.folder / "inventory.csv")
    site.api.post("/api/forecast/fit", None)
    site.api.post("/api/settings", {"issuer": "Kent Bridge Office"})
    install(site, deck="SIM-0001")
    site.deliver("deck", "reports", seasonal_reports(600, time.time()))
    wait_for(lambda: not site.api.get("/api/forecast")["fitting"], 120, every_s=0.3)
    page = visit("Ana", "/structure?id=SIM-0001")
    page.get_by_label("The bridge's name").fill("Old Mill Bridge")
    page.get_by_label("The engineer's comments").fill("Bearings to be checked in spring.")
    page.visitor.download(page.get_by_role("button", name="Download the report")).rename(
        site.folder / "report.html"
    )
    page.goto((site.folder / "report.html").as_uri())
    expect(page.locator(".js-plotly-plot .main-svg").first).to_be_visible()
    page.pdf(path=site.folder / "report.pdf", prefer_css_page_size=True)
    words = [find_program("pdftotext", "poppler-utils"), "-layout", site.folder / "report.pdf", "-"]
    printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    first_page, text = (" ".join(part.split()) for part in (printed.partition("\f")[0], printed))
    for said in (
        "Old Mill Bridge",
        "Kent Bridge Office",
        "Asia/Kolkata",
        "checked in spring",
        "Ana",
        "Signature",
    ):
        assert said in first_page
    assert "No alarm was raised" in first_page and "from 0 (worst) to 9 (best)" in first_page
    assert (
        float(re.search(r"reported for ([\d.]+)% of the time since the first report", text)[1]) > 99
    )
    assert re.search(r"Mode 1 \(3\.\d+ Hz\) 3\.[89]\d\d ", text) and "CSV" not in text
    assert "than the history reaches." in printed
    unwatched = site.api.text("/api/report?id=SIM-0002")
    assert (
        "<h1>Mill Road</h1>" in unwatched
        and "No node monitors" in unwatched
        and "No alarm" not in unwatched
    )
