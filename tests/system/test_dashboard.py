"""The pages, in Chromium, on one hub that the tests fill in turn."""

import base64
import csv
import io
import os
import pty
import re
import subprocess
import time
from contextlib import closing
from urllib.parse import quote

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from spanwatch_host.forecast import simulate_inspections
from spanwatch_host.hub.web.app import ROUTERS
from spanwatch_host.site import enrolment
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.captures import Cause, Piece, quantise
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.browser import DESKTOP, PHONE, Visitor, chromium
from tests.commands import SPANWATCH, spanwatch
from tests.rig import a_report, a_run, an_entry, seasonal_reports
from tests.services import wait_for
from tests.web import WebServer

HOSTILE = """=1+"<img src=x onerror=alert(1)></script>'&/#?%{x}"""
"""A bridge's id, a channel's name, a node's words and a person's note."""
STRUCTURE = f"/structure?id={quote(HOSTILE, safe='')}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visitor(site, browser):
    with closing(Visitor(browser, site.api.url)) as visitor:
        yield visitor


@pytest.fixture(scope="module")
def alarmed(running_site):
    """Two nodes, of which one is in alarm, and forecasts."""
    rig, run, now = running_site, a_run(), time.time()
    inventory = (
        simulate_inspections(40, years=8).table[["id", "year", "built", "deck"]].astype({"id": str})
    )
    inventory.replace("SIM-0001", HOSTILE).to_csv(rig.folder / "inventory.csv", index=False)
    rig.api.send_file("/api/inspections", rig.folder / "inventory.csv")
    rig.api.post("/api/forecast/fit", None)
    for name, structure in (("pier", HOSTILE), ("quiet", "SIM-0002")):
        enrolment.enroll(rig.site, name, structure)
    bands = {"band_hz": [2.0, 14.0], "error_by_band": [70, 30], "reason": HOSTILE, "score": 2.5}
    last = an_entry(901, a_report(state=State.ALARM, **bands), channels=[HOSTILE, "y", "z"])
    rig.deliver("pier", "reports", [*seasonal_reports(800, now - 600), last], run)
    rig.deliver(
        "pier",
        "alerts",
        [an_entry(900, Alert("damage", Severity.ALARM, HOSTILE, State.ALARM, 2.5))],
        run,
    )
    piece = Piece(
        Cause.EVENT, 1, 0, 2.0, 100.0, *quantise(np.random.default_rng(0).normal(0, 0.1, (200, 3)))
    )
    rig.deliver("pier", "captures", [an_entry(902, piece, channels=[HOSTILE, "y", "z"])], run)
    wait_for(lambda: not rig.api.get("/api/forecast")["fitting"], 120, every_s=0.3)
    return rig


def cells(content):
    return [cell for row in csv.reader(io.StringIO(content.decode("utf-8-sig"))) for cell in row]


def test_a_link_from_a_terminal_opens_an_empty_hub_that_says_what_to_do(site, visitor):
    assert "only to a terminal" in spanwatch("sign-in", "--site", site.site.folder, expect=2).stderr
    assert "sign-in#" not in site.hub.log
    reader, terminal = pty.openpty()
    subprocess.run([SPANWATCH, "sign-in", "--site", site.site.folder], stdout=terminal, check=True)
    link = os.read(reader, 1000).decode().strip()
    os.close(reader), os.close(terminal)
    visitor.page.goto(link)
    expect(visitor.page.locator("main")).to_contain_text("spanwatch enroll")
    visitor.page.get_by_role("link", name="Forecasts").first.click()
    expect(visitor.page.locator("main")).to_contain_text("spanwatch inspections import")
    visitor.page.get_by_role("button", name="Sign out").click()
    visitor.page.wait_for_url("**/sign-in")
    assert visitor.complaints == []
    visitor.page.goto(link)
    expect(visitor.page.get_by_role("alert")).to_contain_text("link is used")


def test_from_sign_in_to_an_acknowledged_alert_and_a_report(alarmed, visitor):
    page = visitor.sign_in(alarmed.site.read_token())
    expect(page.locator("h1")).to_have_text(f"{HOSTILE} is in alarm")
    expect(page.get_by_role("row").filter(has_text="quiet")).to_contain_text("Silent")
    page.get_by_role("link", name="1 open alarm").click()
    page.get_by_label("Choose the damage alert").focus()
    for typed in (
        " ",
        "\t",
        "\t",
        "\t",
        HOSTILE,
        "\t",
        HOSTILE,
        "\n",
    ):  # Tick, pass the links to the node and the alert, and fill the form.
        page.keyboard.press("Tab") if typed == "\t" else page.keyboard.type(typed)
    expect(page.locator("#alerts")).to_contain_text("Acknowledged")
    expect(page.locator("#log td").last).to_have_text(HOSTILE)
    page.goto(STRUCTURE)
    expect(page.locator("main")).to_contain_text("Needs an inspection")
    report = alarmed.folder / "report.html"
    report.write_bytes(
        visitor.download(page.get_by_role("button", name="Download the report")).read_bytes()
    )
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_contain_text(HOSTILE)
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    links = {
        each.get_attribute("download"): each.get_attribute("href")
        for each in page.locator("a[download]").all()
    }
    assert len(links) == page.locator("table").count() == 9
    tables = {name: cells(base64.b64decode(href.partition(",")[2])) for name, href in links.items()}
    assert tables["what-happened.csv"][-4:] == [
        "1",
        "Alert acknowledged",
        f"'{HOSTILE} (no account)",
        f"'{HOSTILE}",
    ]
    assert tables["states.csv"][8:13] == ["pier", "0", "800", "0", "1"]
    assert visitor.complaints == []


def test_every_page_fits_a_phone_and_keeps_text_as_text(alarmed, visitor):
    page = visitor.sign_in(alarmed.site.read_token())
    downloads = set()
    for path in ("/", "/alerts", "/nodes/pier"):
        page.set_viewport_size(PHONE)
        page.goto(path)
        expect(page.locator("#banners")).to_contain_text("Nobody is being notified")
        expect(page.locator("main")).to_contain_text(HOSTILE)
        expect(page.locator(".js-plotly-plot")).to_have_count(0 if path in ("/", "/alerts") else 1)
        assert page.locator("img").count() == 0
        for viewport in (PHONE, DESKTOP):
            page.set_viewport_size(viewport)
            assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"], path
        downloads |= {
            each.get_attribute("href") for each in page.locator("a[download]", has_text="CSV").all()
        }
    everything = [
        cell for href in downloads for cell in cells(visitor.context.request.get(href).body())
    ]
    assert len(downloads) >= 6 and f"'{HOSTILE}" in everything
    assert not [cell for cell in everything if cell.startswith(("=", '{"detail', "<!"))]
    assert visitor.complaints == []


def test_a_nodes_plot_zooms_and_its_waveform_opens(alarmed, visitor):
    page = visitor.sign_in(alarmed.site.read_token())
    page.get_by_role("link", name="pier").click()
    expect(page.locator("#timeline .legend")).to_contain_text(f"RMS {HOSTILE}")
    expect(page.locator("#bands")).to_contain_text("70%")
    box = page.locator("#timeline").bounding_box()
    with page.expect_response(re.compile("plot.start")) as zoomed:
        page.mouse.move(box["x"] + 300, box["y"] + 120)
        page.mouse.down()
        page.mouse.move(box["x"] + 600, box["y"] + 120, steps=3)
        page.mouse.up()
    assert 100 < zoomed.value.json()["bins"] < 400
    page.get_by_role("button", name="Show Shock,").click()
    expect(page.locator("#waveform")).to_contain_text(f"{HOSTILE}, m/s²")
    assert page.evaluate("waveform.data.map((trace) => trace.y.length)") == [200] * 3
    assert visitor.complaints == []


def test_the_fleet_updates_live_and_says_when_it_cannot(alarmed, visitor):
    page = visitor.sign_in(alarmed.site.read_token())
    page.get_by_label("Search the fleet").fill("sim-0002")
    expect(page.locator("#fleet th[scope=row]")).to_have_text(["quiet"])
    alarmed.deliver("quiet", "reports", [an_entry(1, a_report())])
    expect(page.locator("#fleet")).to_contain_text("Healthy")
    expect(page.get_by_label("Search the fleet")).to_be_focused()
    visitor.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_another_origin_and_the_read_only_token_change_nothing(alarmed, visitor):
    page, url = visitor.sign_in(alarmed.site.read_token()), alarmed.api.url
    with WebServer() as other:  # The same host, so the browser does send the cookie.
        page.goto(other.url)
        post = "(url) => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include', body: %r})"
        with page.expect_response("**/close") as refused:
            page.evaluate(post % '{"person": "a", "reason": "b"}', f"{url}/api/alerts/1/close")
    assert refused.value.status == 403
    visitor.context.clear_cookies()
    token = alarmed.site.read_token(read_only=True)
    visitor.sign_in(token).goto("/alerts")
    expect(page.locator("#alerts")).to_contain_text("pier")
    expect(page.locator("#handling")).to_have_count(0)
    keyed = {"X-Session-Key": page.evaluate("localStorage['session-key']")}
    writes = [
        route.path for router in ROUTERS for route in router.routes if "POST" in route.methods
    ]
    with httpx.Client(
        base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False
    ) as client:
        for path in (
            re.sub(r"{\w+}", "1", each.replace("{action}", "close"))
            for each in writes
            if each != "/session"
        ):
            assert (
                client.post(path).status_code
                == visitor.context.request.post(path, headers=keyed).status
                == 403
            )
    assert alarmed.api.get("/api/alerts")[0]["closed"] is None


def test_operators_get_health_metrics_pages_of_lists_and_a_description(alarmed):
    headers = {"Authorization": f"Bearer {alarmed.site.read_token(read_only=True)}"}
    assert httpx.get(f"{alarmed.api.url}/healthz", trust_env=False).json()["well"]
    with httpx.Client(base_url=alarmed.api.url, headers=headers, trust_env=False) as client:
        assert 'spanwatch_node_score{node="pier"' in client.get("/metrics").text
        second = client.get("/api/nodes?limit=1&offset=1")
        assert ([node["id"] for node in second.json()], second.headers["X-Total-Count"]) == (
            ["quiet"],
            "2",
        )
        assert (
            "requestBody"
            in client.get("/openapi.json").json()["paths"]["/api/alerts/{action}"]["post"]
        )
        bad = [
            "nodes/pier/series?start=nan&end=1",
            "nodes/pier/series?start=5",
            "report?id=x",
            "forecast/bridge?id=%00",
        ]
        bad += [
            "report?id=SIM-0002&start=4000-01-01",
            "forecast/bridge?id=SIM-0002&until=1",
            "alerts?limit=0",
        ]
        assert all(client.get(f"/api/{path}").is_client_error for path in bad)
        alarmed.broker.stop()
        wait_for(lambda: client.get("/healthz").status_code == 503)
        assert "hears no node" in client.get("/").text
