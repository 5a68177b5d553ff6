from contextlib import closing

import numpy as np
import pytest

from spanwatch_host.demo.bridge import BRIDGE
from spanwatch_host.demo.history import simulate_history
from spanwatch_host.hub.domain.series import Measured, Series, of_reports
from spanwatch_host.hub.store import hours, modes, reports
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError

HOUR_S = 3600
DAY_S = 86400


def means(rig, node, name, start, end):
    line = rig.api.get(f"/api/nodes/{node}/series", start=start, end=end)["lines"][name]
    return np.array([line["low"], line["high"]], float).mean(axis=0)


def test_each_event_opens_its_alert_in_time_and_nothing_else_does(year_site):
    story = year_site.history.story
    expected = [
        ("silent", story.silence.period.start),
        ("damage", story.repaired.period.start),
        ("sensor_fault", story.sensor_fault.period.start),
        ("event", story.shock.time),
        ("velocity_limit", story.shock.time),
        ("damage", story.standing.start),
    ]
    found = [
        alert for alert in year_site.alerts(closed=True) if alert["node"] in year_site.history.nodes
    ]
    found.sort(key=lambda alert: (alert["opened"], alert["kind"]))
    assert [alert["kind"] for alert in found] == [kind for kind, _ in expected]
    for alert, (_, since) in zip(found, expected, strict=True):
        assert since <= alert["opened"] <= since + HOUR_S
    assert [alert["status"] for alert in found] == ["closed"] * 5 + ["new"]
    assert {alert["times_raised"] for alert in found} == {1}
    log = [
        (each["action"], each["time"])
        for each in year_site.api.get("/api/alerts/log")
        if each["alert"] == found[1]["id"]
    ]
    assert log == [("close", story.repaired.closed), ("acknowledge", story.repaired.acknowledged)]


def test_the_year_ends_with_the_bridge_in_alarm_and_its_span_named(year_site):
    states = {(node["structure"], node["state"]) for node in year_site.api.get("/api/nodes")}
    assert states == {(BRIDGE, "alarm"), ("SIM-0012", "healthy"), ("SIM-0031", "healthy")}
    assert year_site.api.get("/api/structures")[0]["span"] == "2"


def test_the_nodes_were_flashed_after_the_repair(year_site):
    first, second = year_site.history.nodes["span-2"].models
    assert first.model_id != second.model_id
    assert year_site.api.content("/api/nodes/span-2/model") == second.encoded
    assert [flash["state"] for flash in year_site.api.get("/api/nodes/span-2/flashes")] == [
        "done",
        "done",
    ]


def test_frost_stiffens_the_deck_and_the_crack_lowers_its_first_mode_by_5_percent(year_site):
    story = year_site.history.story
    year = (story.period.start, story.period.end)
    celsius = means(year_site, "span-2", "temperature_c", *year)
    hertz = means(year_site, "span-2", "frequency_hz:1", *year)
    assert np.nanmedian(hertz[celsius < -3]) > 1.05 * np.nanmedian(hertz[celsius > 10])
    cracked = story.repaired.period.start
    before = means(year_site, "span-2", "frequency_hz:1", cracked - 300, cracked)
    after = means(year_site, "span-2", "frequency_hz:1", cracked + 1, cracked + 300)
    assert np.nanmean(after) / np.nanmean(before) == pytest.approx(0.95, abs=0.01)


def test_the_hours_that_were_written_are_those_that_the_hub_would_make(stored_year):
    fault = stored_year.history.story.sensor_fault
    start = (fault.period.start - DAY_S) // HOUR_S * HOUR_S
    end = start + 3 * DAY_S
    url = database_url("sqlite", stored_year.site.folder / "hub.db")
    with closing(Database(url)) as database, database.reading() as connection:
        written = hours.read_hours(connection, fault.node, start, end)
        numbers = modes.of_node(connection, fault.node).of_node(fault.node)
        parts = of_reports(reports.between(connection, fault.node, start, end, Measured))
    minutes = Series.joined([part.numbered(numbers) for part in parts])
    made = minutes.merged(np.diff(minutes.first // HOUR_S) != 0)
    assert len(minutes.first) == 3 * 1440
    counted = [name for name in written.names if written.count(name).any()]
    assert counted == made.names
    np.testing.assert_allclose(written.values[:, :, np.isin(written.names, counted)], made.values)


def test_a_history_too_short_for_its_events_is_refused(tmp_path):
    with pytest.raises(InputError, match="30 to 3660"):
        simulate_history(Site(tmp_path), {}, seed=0, end=1.8e9, days=3)
