"""A node's page in Chromium: its plots, its orders, and commissioning from enrolment to a mature baseline."""

import re
import time
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from spanwatch_host.site import enrolment, flashing
from spanwatch_shared.bundle import load_bundle, save_bundle
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.captures import Cause, Piece, quantise
from tests.browser import PHONE, comes_true, refresh
from tests.models import signal
from tests.rig import a_report, a_run, an_entry, seasonal_reports
from tests.services import wait_for

RUN = a_run()


@pytest.fixture(scope="module", autouse=True)
def pier(running_site):
    """Two days of reports, and after a gap a few that are far apart."""
    now, bands = (
        time.time(),
        {"band_hz": [2.0, 14.0], "error_by_band": [20, 70, 10], "reason": "Most is at 2 to 6 Hz."},
    )
    late = [a_report(score=score) for score in (0.2, 1.4, 0.3)] + [
        a_report(state=State.WATCH, score=1.2, **bands)
    ]
    entries = [
        an_entry(3000 + at, report, time=now - 600 + 150 * at) for at, report in enumerate(late)
    ]
    running_site.deliver("pier", "reports", [*seasonal_reports(2880, now - 40_000), *entries], RUN)


def traces(page, group):
    comes_true(page, "Boolean(timeline.data)")
    return page.evaluate(
        "(group) => timeline.data.filter((trace) => trace.legendgroup === group)", group
    )


def shock(number, seq, position=0, peak=0.5):
    samples = np.zeros((200, 3))
    samples[100, 0], samples[101, 0] = peak, -peak
    return an_entry(
        seq, Piece(Cause.EVENT, number, position, 2.0, 100.0, *quantise(samples)), time=1.7e9 + seq
    )


def test_the_period_is_in_the_address_and_a_hidden_line_stays_hidden(site, visit):
    page = visit("Vic", "/nodes/pier")
    expect(page.locator("#timeline")).to_contain_text("Time, IST")
    assert [traces(page, level)[0]["y"] for level in ("watch", "alarm")] == [[1, 1], [2, 2]]
    [score] = traces(page, "Score")
    shapes = re.split(
        r"\s*None\s*",
        " ".join(str(x and (x, y)) for x, y in zip(score["x"], score["y"], strict=True)),
    )
    corners = [re.findall(r"\(.*?\)", shape) for shape in shapes if shape]
    assert (
        score["fill"] == "toself"
        and len(corners) > 1
        and all(each[0] == each[-1] for each in corners)
    )
    expect(page.locator("#bands")).to_contain_text("70%, was between 6 and 10 Hz")
    expect(page.locator("#bands")).not_to_contain_text("2 to 6")

    page.get_by_role("button", name="Day").click()
    page.get_by_role("button", name="Zoom out").click()
    expect(page.locator("#fixed")).to_be_visible()
    expect(page.locator("#fixed")).to_contain_text(re.compile("fixed period, .* IST to .* IST"))
    period = page.locator("#fixed b").inner_text()
    page.reload()
    expect(page.locator("#fixed b")).to_have_text(period)
    page.locator(".legend .traces").filter(has_text="RMS x").click()
    comes_true(page, "timeline.data.some((trace) => trace.visible === 'legendonly')")
    site.deliver("pier", "reports", [an_entry(3010, a_report(score=7.5))], RUN)
    refresh(page)
    comes_true(page, "timeline.data.some((trace) => trace.y.includes(7.5))")
    assert traces(page, "RMS x")[0]["visible"] == "legendonly"
    page.go_back()
    expect(page.get_by_role("button", name="Day")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#fixed")).to_be_hidden()
    page.route(re.compile(r"/plot\?"), lambda route: route.abort())
    page.get_by_role("button", name="Year").click()
    expect(page.locator("#plot-problem")).to_contain_text("not up to date. The hub does not answer")


def test_every_waveform_opens_with_its_size_and_grows_as_it_arrives(site, visit):
    site.deliver(
        "pier",
        "captures",
        [shock(number, 4000 + number, peak=number / 10) for number in range(1, 26)],
        RUN,
    )
    page = visit("Vic", "/nodes/pier")
    page.get_by_role("button", name="peak 2.5 m/s², 2 s").click()
    comes_true(page, "waveform.data?.[0].y.length === 200")
    site.deliver("pier", "captures", [shock(25, 4100, position=200, peak=3)], RUN)
    refresh(page)
    comes_true(page, "waveform.data[0].y.length === 400")
    expect(page.locator("#waveform-title")).to_contain_text("peak 3 m/s², 4 s")
    for number in (2, 3):
        page.locator("#captures").get_by_role("link", name="Next").click()
        page.wait_for_url(f"**capture_page={number}*", wait_until="load")
    page.get_by_role("button", name="peak 0.1 m/s²").click()
    expect(page.locator("#waveform .main-svg").first).to_be_visible()


def test_on_a_phone_the_plot_fits_and_a_finger_scrolls_past_it(visit):
    page = visit("Vic", "/nodes/pier", PHONE, has_touch=True, is_mobile=True)
    page.get_by_label("Score and").select_option("Temperature, °C")
    expect(page.locator("#timeline")).to_contain_text("Temperature, °C")
    for button in page.locator("#ranges button").all():
        assert button.evaluate(
            "(it) => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight"
        )
    page.locator("#timeline").scroll_into_view_if_needed()
    box, before = page.locator("#timeline").bounding_box(), page.evaluate("scrollY")
    assert box["height"] < 0.75 * PHONE["height"]
    screen, middle = page.context.new_cdp_session(page), box["y"] + box["height"] / 2
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
        screen.send(
            "Input.dispatchTouchEvent",
            {"type": kind, "touchPoints": [{"x": 200, "y": middle - 25 * step}]},
        )
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    comes_true(page, f"scrollY > {before + 60}")


def test_maintenance_starts_and_ends_in_local_time(site, visit):
    page, day = (
        visit("Ana", "/nodes/pier"),
        time.strftime("%Y-%m-%d", time.gmtime(time.time() + 5 * 86400)),
    )
    page.get_by_text("Maintenance", exact=True).click()
    page.get_by_label("Until").fill(f"{day}T17:30")
    page.get_by_role("button", name="Start maintenance").click()
    expect(page.locator("#history")).to_contain_text(
        re.compile(rf"Ana\s*Until {day} 17:30 IST, which is in \d d")
    )
    assert site.node("pier")["maintenance_until"] % 86400 == 12 * 3600
    page.get_by_role("button", name="End it now").click()
    expect(page.locator("#history")).to_contain_text("Ended at")
    assert site.node("pier")["maintenance_until"] is None


def test_a_node_is_commissioned_from_its_page(site, visit):
    def reaches(step, timeout=40_000):
        refresh(page)
        expect(page.locator("#next-step h2")).to_have_text(f"Next: {step}", timeout=timeout)

    enrolment.enroll(site.site, "new", "B-12")
    wait_for(lambda: site.node("new"))
    page, run = visit("Ana", "/nodes/new"), a_run()
    guide = page.locator("#next-step")
    reaches("connect")
    site.deliver(
        "new",
        "reports",
        [an_entry(1, a_report(state=State.SENSOR_FAULT, score=None, reason="z is flat."))],
        run,
    )
    reaches("check the sensor")
    expect(guide).to_contain_text("z is flat.")
    site.deliver("new", "reports", [an_entry(2, a_report(state=State.WARMING_UP, score=None))], run)
    reaches("record")
    guide.get_by_label("Minutes in all").fill("25")
    guide.get_by_role("button", name="Record").click()
    expect(page.locator("#history")).to_contain_text("0 of 25 minutes")
    np.save(replay := site.folder / "signal.npy", signal(90))
    fast = site.start_node("new", "--replay", replay, "--speed", 300)
    expect(page.locator("#history")).to_contain_text("Finished: 25 minutes", timeout=90_000)
    fast.stop()
    site.start_node("new", "--replay", replay, "--speed", 10, "--engine", "numpy")
    reaches("build")

    away = site.site.signing_key.rename(site.folder / "signing.key")
    refresh(page)
    expect(guide).to_contain_text(
        f"spanwatch build --node new --site . --hub {site.api.url} --out new.swm"
    )
    expect(guide.get_by_role("button")).to_have_count(0)
    away.rename(site.site.signing_key)
    refresh(page)
    guide.get_by_role("button", name="Build the model").click()
    expect(guide.get_by_label("The build")).to_be_visible()
    reaches("flash", 300_000)
    bundle = load_bundle(site.site.folder / "builds" / "new.swm")
    expect(guide).to_contain_text(f"{bundle.baseline.modes[0].frequency_hz:#.3g} Hz")
    guide.get_by_role("button", name="Flash the model").click()
    reaches("extend", 90_000)
    expect(guide).to_contain_text("provisional")
    least = bundle.detects.modes[0].lasting.alarm
    expect(page.locator("#detects")).to_contain_text(f"{least:.1%} in")
    assert site.api.get("/api/nodes/new")["detects"]["modes"][0]["alarm"] == least
    assert (
        f"{least:.1%} in"
        in site.api.text("/api/report?id=B-12").partition("What the models detect")[2]
    )
    history = [(each["action"], each["person"]) for each in site.api.get("/api/nodes/new/history")]
    assert history == [("record", "Ana"), ("extend", "Ana"), ("flash", "Ana")]

    hertz = [mode.frequency_hz for mode in bundle.baseline.modes]
    site.deliver(
        "twin", "reports", [an_entry(1, a_report(frequencies_hz=hertz), model_id=bundle.model_id)]
    )
    mature = replace(
        bundle, errors=replace(bundle.errors, alarm_limit=2 * bundle.errors.watch_limit)
    )
    save_bundle(mature, site.folder / "mature.swm")
    flashing.flash(site.site, site.api, {"new": site.folder / "mature.swm"})
    expect(guide).to_have_text("", timeout=90_000)
    wait_for(lambda: "alarm" in site.api.get("/api/nodes/twin/series")["levels"]["frequency_hz:1"])
    page.goto("/nodes/twin")
    baseline, watch, alarm = (
        traces(page, level)[-len(hertz)]["y"][0] for level in ("baseline", "watch", "alarm")
    )
    assert 0.8 * hertz[0] < alarm < watch < baseline == pytest.approx(hertz[0], rel=0.01)


def test_a_build_that_fails_says_why(visit):
    page = visit("Ana", "/nodes/pier")
    key = {"X-Session-Key": page.evaluate("localStorage['session-key']")}
    assert page.request.post("/api/nodes/pier/build", data={}, headers=key).status == 202
    expect(page.locator("#next-step")).to_contain_text(
        "The last build failed. The hub has no healthy signal"
    )
