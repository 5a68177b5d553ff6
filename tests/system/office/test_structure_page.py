"""A structure as a whole, through the commands, the API, its page and its report."""

import csv
import json
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from spanwatch_host.site.enrolment import enroll
from spanwatch_shared.errors import InputError
from tests import deck
from tests.browser import PHONE
from tests.commands import spanwatch
from tests.rig import a_report, an_entry
from tests.services import wait_for

STRAIN = "<b>strain</b> (µm/m)"


@pytest.fixture(scope="module")
def bridge(running_site):
    """Two healthy hours, and then one in which span 2 is weaker and b1 has tilted."""
    now, site = time.time(), ("--site", running_site.site.folder)
    for name in deck.PLACES.keys() - {"b1", "b2"}:
        enroll(running_site.site, name, "B-12", position_m=deck.PLACES[name], span=deck.SPANS[name])
    spanwatch("enroll", "b1", *site, "--structure", "B-12", "--span", "<i>2", "--position", 31)
    enroll(running_site.site, "b2", "B-12")
    assert spanwatch("link", "b2", *site, "--span", "<i>2", "--position", 43).stdout.endswith(
        "<i>2 at 43 m.\n"
    )
    measured = {"ppv_mm_s": 1.5, "ppv_hz": 4.5, "others": {STRAIN: [10, -5, 30]}}
    healthy = deck.entries(now - 60 * 196, 130, tilt_deg=0.0, **measured)
    damaged = deck.entries(now - 60 * 66, 65, span=2, loss=0.5, tilt_deg=0.0, **measured)
    damaged["b1"] = [
        replace(each, body=replace(each.body, tilt_deg=0.25)) for each in damaged["b1"]
    ]
    for name in deck.PLACES:
        running_site.deliver(name, "reports", healthy[name] + damaged[name])
    wait_for(lambda: len(running_site.api.get("/api/structure", id="B-12")["sensors"]) == 6)
    wait_for(
        lambda: all(
            each["rise"] for each in running_site.api.get("/api/structure", id="B-12")["sensors"]
        )
    )
    return lambda *words, **options: spanwatch(*words, *site, **options)


def test_the_command_the_metrics_and_the_csv_have_the_verdict_and_the_measures(site, bridge):
    found = json.loads(bridge("structure", "B-12", "--json").stdout)
    assert (found["span"], found["node"][0], len(found["modes"])) == ("<i>2", "b", deck.MODES)
    assert found["modes"][0]["last_hz"] < 0.97 * found["modes"][0]["first_hz"]
    assert "The likely place is in span <i>2, near b" in bridge("structure", "B-12").stdout
    families = text_string_to_metric_families(site.api.text("/metrics"))
    of_b1 = [
        each for family in families for each in family.samples if each.labels.get("node") == "b1"
    ]
    metrics = {
        (each.name[15:], each.labels.get("mode") or each.labels.get("channel")): each.value
        for each in of_b1
    }
    *_, last = csv.DictReader(site.api.text("/api/nodes/b1/reports.csv").splitlines())
    assert (
        metrics["frequency_hertz", "2"]
        == float(last["mode2_hz"])
        == float(last["frequencies_hz"].split(";")[1])
    )
    assert metrics["rms_meters_per_second_squared", "z"] == float(last["rms_z"])
    assert (
        metrics["tilt_degrees", None],
        metrics["other", None],
        float(last[f"lowest_{STRAIN}"]),
    ) == (0.25, 10, -5)


@pytest.mark.parametrize(
    "since", ["0001-01-01", "9999-12-31", "1969-12-31T23:00", "2027-13-01", "nan"]
)
def test_any_date_gets_an_answer_or_a_plain_refusal(site, bridge, since):
    try:
        assert site.api.get("/api/structure", id="B-12", since=since)["id"] == "B-12"
    except InputError as error:
        assert "is not a date" in str(error)


def test_a_limit_that_is_set_by_command_is_recorded_and_raises_its_alert(site, bridge):
    assert (
        "Choose from: tilt, velocity, <b>"
        in bridge("limit", "strian", "--node", "a1", "--above", 1, expect=2).stderr
    )
    assert (
        "--at-hz" in bridge("limit", "velocity", "--node", "a1", "--above", "5,15", expect=2).stderr
    )
    bridge("limit", "<b>strain</b>", "--node", "a1", "--below", -20, "--by", "Ana")
    assert site.api.get("/api/nodes/a1/history")[-1]["reason"] == f"{STRAIN}: warning below -20."
    site.deliver(
        "a1",
        "reports",
        [an_entry(1, a_report(others={STRAIN: [0, -21, 0]}), time=time.time() - 86400 * 99)],
    )
    [alert] = site.alerts("a1", f"{STRAIN}_limit")
    assert alert["message"].startswith(f"{STRAIN} reached -21 (limit -20).")


def test_the_page_and_the_report_show_the_place_the_modes_and_what_has_changed(site, bridge, visit):
    page = visit("Vic", "/structure?id=B-12", PHONE)
    expect(page.locator("#verdict")).to_contain_text("The likely place is in span <i>2")
    expect(page.locator("#along .annotation-text").nth(1)).to_have_text("span <i>2: likely place")
    expect(page.locator("#period .js-plotly-plot")).to_have_count(2)
    expect(page.get_by_role("row", name="Tilt at b1")).to_contain_text("+0.250")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_label("Since").fill("2999-01-01")
    expect(page.locator("#period")).to_have_text("No node has reported since then.")
    report = site.api.text("/api/report?id=B-12")
    for text in (
        "The likely place is in span &lt;i&gt;2",
        "Sensors along the structure",
        "Tilt at b1",
        "1.5 at 4.5 Hz",
    ):
        assert text in report
