"""The report, the structure's page and the monthly mail, on a copy of the site with a year of history."""

import html
import re
import shutil
import time
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from playwright.sync_api import expect

from spanwatch_host.demo.bridge import BRIDGE
from spanwatch_host.forecast import simulate_inspections
from spanwatch_host.hub.domain.report_mail import ReportRecipient
from spanwatch_host.hub.services.backup import back_up, restore
from spanwatch_host.hub.services.mode_readings import read_modes
from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.hub.store import history, hours, report_mail
from spanwatch_host.hub.store.baselines import Baselines
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError, SpanwatchError
from tests.browser import comes_true, refresh
from tests.commands import spanwatch
from tests.mail import mail_server, pdf_text
from tests.past import keep_reporting
from tests.rig import Rig, a_report
from tests.services import wait_for
from tests.system.office.conftest import PASSWORD, ROLES

ZONE = ZoneInfo("Asia/Kolkata")
DAY_S = 86400


def day(moment):
    return datetime.fromtimestamp(moment, ZONE).date()


def opened(site):
    return closing(Database(database_url("sqlite", site.folder / "hub.db")))


@pytest.fixture(scope="module")
def running_site(stored_year, tmp_path_factory):
    """The owner has been owed a report since the month began, and the ratios were relearnt during the repair."""
    with Rig(tmp_path_factory.mktemp("office")) as rig:
        shutil.copytree(stored_year.site.folder, rig.site.folder)
        rig.history = stored_year.history
        rig.mailbox = rig.enter_context(mail_server())
        targets.add(rig.site, rig.mailbox.url)
        rig.last_month = day(rig.history.story.period.end).replace(day=1) - timedelta(1)
        added = datetime(*rig.last_month.timetuple()[:3], tzinfo=ZONE).timestamp()
        relearnt = rig.history.story.repaired.period.end + 3600
        with opened(rig.site) as database, database.writing() as connection:
            report_mail.add(connection, ReportRecipient(BRIDGE, "owner@example.org", None, added))
            entry = history.HistoryEntry("relearn", "Ana", "Repaired.")
            history.add_to_history(connection, "span-2", entry, relearnt)
        rig.start_broker().start_hub("--time-zone", ZONE.key)
        keep_reporting(rig, rig.history)
        for name, role in ROLES.items():
            rig.api.post("/api/accounts", {"name": name, "role": role, "password": PASSWORD})
        wait_for(lambda: all(node["score"] for node in rig.api.get("/api/nodes")))
        yield rig


def report(site, start, end, structure=BRIDGE):
    """Give the report's text, without its scripts."""
    page = site.api.text(f"/api/report?id={structure}&start={start}&end={end}")
    shown = re.sub(r"<script.*?</script>|<[^>]*>", " ", page.partition("<body>")[2], flags=re.S)
    return " ".join(html.unescape(shown).split())


def test_the_page_the_api_and_the_report_give_the_same_latest_and_worst(site, visit):
    today = day(time.time())
    since = today - timedelta(10)
    modes = site.api.get("/api/structure", id=BRIDGE, since=since, worst=True)["modes"]
    latest = min(mode["against_baseline"] for mode in modes)
    worst = min(mode["worst"]["against_baseline"] for mode in modes)
    assert worst <= latest < -0.04
    summary, _, rest = report(site, since, today).partition("The engineer's comments")
    page = visit("Vic", f"/structure?id={BRIDGE}&since={since}")
    for share in (latest, worst):
        assert f"at {share:+.2%}, on" in summary and f"{share:+.2%}" in rest
        expect(page.locator("#period")).to_contain_text(f"{share:+.2%}")
    assert "worst" not in site.api.get("/api/structure", id=BRIDGE)["modes"][0]
    expect(page.get_by_role("heading", name="Monthly mail")).to_have_count(0)


def test_the_worst_is_that_of_all_single_reports_in_the_coldest_week(site):
    story = site.history.story
    with opened(site.site) as database, database.reading() as connection:
        year = hours.read_hours(connection, "span-1", story.period.start, story.period.end)
        coldest = year.first[np.nanargmin(year.mean("temperature_c"))]
        start = coldest - 7 * DAY_S if coldest > story.period.start + 7 * DAY_S else coldest
        week = hours.read_hours(connection, "span-1", start, start + 6 * DAY_S)
        baselines = Baselines(connection, "span-1")
        found = read_modes(connection, "span-1", week, baselines)
        minutes = hours.read(connection, "span-1", week.first[0] - 1, week.last[-1] + 1)
    lines = {name: {"low": minutes.values[:, 0, at]} for at, name in enumerate(minutes.names)}
    levels = baselines.along({"time": minutes.first, "lines": lines})
    assert len(found) > 3
    for name, readings in found.items():
        least = np.nanmin(lines[name]["low"] / levels[name]["baseline"]) - 1
        assert readings.worst.against_baseline == pytest.approx(least, abs=1e-9)


def test_the_plot_shows_the_dip_marks_alarms_and_baselines_and_keeps_its_zoom(site, visit):
    repaired = site.history.story.repaired
    since = day(repaired.period.start) - timedelta(2)
    page = visit("Vic", f"/structure?id={BRIDGE}&since={since}")
    plot = "document.querySelector('#period .plot')"
    comes_true(page, f"Boolean({plot}.data)")
    traces = {trace["name"]: trace for trace in page.evaluate(f"{plot}.data")}
    assert len(traces["Alarm"]["x"]) == 2 and len(traces["New baseline"]["x"]) == 4
    first_mode = next(trace for name, trace in traces.items() if name.startswith("Mode 1 "))
    period = {"start": repaired.period.start, "end": repaired.period.end}
    dip = site.api.get("/api/nodes/span-2/series", **period)["lines"]["frequency_hz:1"]["low"]
    assert min(filter(None, first_mode["y"])) <= min(filter(None, dip)) + 1e-5

    area = page.locator("#period .plot .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 30, steps=3)
    page.mouse.up()
    comes_true(page, f"{plot}.layout.xaxis.autorange === false")
    zoomed = page.evaluate(f"{plot}.layout.xaxis.range")
    page.route(
        "**/structure?*",
        lambda route: route.fulfill(
            response=(fresh := route.fetch()), body=fresh.text().replace("Time, IST", "Later")
        ),
    )
    refresh(page)
    expect(page.locator("#period .xtitle").first).to_have_text("Later")
    assert page.evaluate(f"{plot}.layout.xaxis.range") == zoomed
    page.unroute_all(behavior="ignoreErrors")


def test_a_report_over_a_new_baseline_tells_what_happened_in_order(site):
    repaired = site.history.story.repaired
    text = report(site, day(repaired.period.start), day(repaired.flashed) + timedelta(2))
    summary, _, rest = text.partition("The engineer's comments")
    assert "Summary There was an alarm in this period. An alarm is open at" in summary
    steps = [
        "damage alarm at",
        "new baseline of the amplitude",
        "was closed",
        "new baseline in force",
    ]
    assert (places := list(map(summary.index, steps))) == sorted(places)
    ratios = re.search(r"Since their new baseline began.*?scatter\.", summary)[0]
    assert "no more than" in ratios and ratios in rest
    happened = rest.partition("What happened")[2].partition("Those that were open")[0]
    times = re.findall(r"(\S+ \S+) IST span-", happened)
    assert len(times) > 6 and times == sorted(times)


def test_a_period_with_no_data_or_in_the_future_is_called_so(site):
    today = day(time.time())
    assert "There is no data for this period" in report(site, date(2001, 1, 1), date(2001, 2, 1))
    assert "The period ends in the future" in report(site, today, today + timedelta(9))
    with pytest.raises(InputError, match="is in the future"):
        report(site, today + timedelta(2), today + timedelta(9))


def test_a_node_past_an_alarm_limit_is_not_called_healthy(site, visit):
    order = {"measure": "velocity", "above": [20.0], "alarm": True, "person": "Ana"}
    site.api.post("/api/nodes/river-1/limits", order)
    node = site.history.nodes["river-1"]
    passed = a_report(ppv_mm_s=50.0, ppv_hz=4.0)
    entry = replace(
        node.last_report, seq=node.last_report.seq + 1000, time=time.time(), body=passed
    )
    site.deliver("river-1", "reports", [entry], node.last_run)
    site.alerts("river-1", "velocity_limit")
    expect(visit("Vic", "/structure?id=SIM-0012").locator("#nodes td .state")).to_have_text(
        "▲ Alarm open"
    )
    today = day(time.time())
    assert "river-1" not in site.api.text("/?q=healthy")
    healthy = [node["id"] for node in site.api.get("/api/nodes", state="healthy")]
    assert healthy and "river-1" not in healthy
    assert re.search(r'state=healthy"><b>(\d+)', site.api.text("/"))[1] == str(len(healthy))
    assert "river-1 Alarm open" in report(site, today, today, "SIM-0012")


def test_last_month_is_mailed_as_a_pdf_and_a_backup_remembers_it(site, tmp_path):
    [(address, message)] = wait_for(site.mailbox.reports)
    month = f"{site.last_month:%Y-%m}"
    assert address == "owner@example.org"
    assert message["Subject"] == f"Structure {BRIDGE}: monitoring report for {month}"
    [attachment] = message.iter_attachments()
    assert attachment.get_content_type() == "application/pdf"
    text = pdf_text(attachment.get_content())
    assert f"{month}-01 to {site.last_month}" in text and "Alarm limit" in text
    wait_for(lambda: site.api.get("/api/report/recipients")[0]["last_month"])
    back_up(site.site, tmp_path / "site.zip")
    restore(tmp_path / "site.zip", restored := Site(tmp_path / "restored"), "")
    with opened(restored) as database, database.reading() as connection:
        [recipient] = report_mail.list_recipients(connection)
    assert recipient.mailed == (month,)


def test_an_administrator_chooses_people_and_tries_the_mail(site, visit):
    page = visit("Ben", "/structure?id=SIM-0031")
    page.get_by_label("Mail addresses").fill("Ana@example.org, gone@example.org")
    page.get_by_role("button", name="Add to the monthly mail").click()
    expect(page.locator("#recipients tbody tr")).to_have_count(2)
    site.mailbox.unknown.add("gone@example.org")
    with pytest.raises(SpanwatchError, match=r"mailed to ana@.*did not reach gone@.*refused"):
        site.api.post("/api/report/send", {"id": "SIM-0031"})
    assert [each for each, _ in site.mailbox.reports()].count("ana@example.org") == 1
    where = ("--site", site.site.folder)
    spanwatch("report-mail", "remove", "SIM-0031", "gone@example.org", *where)
    listed = spanwatch("report-mail", "list", "SIM-0031", *where).stdout
    assert "ana@example.org" in listed and "gone" not in listed
    engineer = visit("Ana", "/alerts").visitor.context.request
    assert engineer.get("/api/report/recipients").status == 403


def test_the_pdf_keeps_any_text_and_a_rating_that_the_last_inspection_lacks(site, tmp_path):
    table = simulate_inspections(40, years=8).table[["id", "year", "built", "deck"]]
    table = table.assign(superstructure=table["deck"], substructure=table["deck"])
    table.loc[table[table["id"] == BRIDGE]["year"].idxmax(), "deck"] = np.nan
    table.to_csv(tmp_path / "inventory.csv", index=False)
    site.api.send_file("/api/inspections", tmp_path / "inventory.csv")
    wait_for(lambda: not site.api.get("/api/forecast")["fitting"], 120, every_s=0.3)
    name = "明石海峡 Мост Γέφυρα 한강"
    comments = '#read("hub.token") <img src="x.png"> *b* $x$ @y // z'
    options = ("--name", name, "--comments", comments, "--from", day(time.time()))
    spanwatch("report", BRIDGE, "--site", site.site.folder, "--out", tmp_path / "r.pdf", *options)
    text = pdf_text((tmp_path / "r.pdf").read_bytes())
    assert name.replace(" ", "") in text.replace(" ", "") and comments in text
    assert "The superstructure was rated" in text and "Superstructure rating" in text
