"""An alarm or a shock gets a note from the stored facts, keeps it, and is sent with or without it."""

from dataclasses import replace

import pytest
from sqlalchemy import update

from spanwatch_host.hub.domain.alerts.episodes import Observation, begin
from spanwatch_host.hub.domain.alerts.records import Action, Handling
from spanwatch_host.hub.domain.alerts.triage import (
    Agreement,
    Measured,
    Reading,
    TriageFacts,
    triage,
)
from spanwatch_host.hub.domain.mode_numbers import Limits, ModelMode, NodeModel
from spanwatch_host.hub.domain.structures.records import Finding
from spanwatch_host.hub.domain.structures.tracking import RatioTracker
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.services.alerts.details import details_of
from spanwatch_host.hub.services.alerts.reconciler import reconcile_due
from spanwatch_host.hub.services.alerts.triage import TriageWriter
from spanwatch_host.hub.services.notifications.message import compose
from spanwatch_host.hub.store import deliveries, nodes, retention, schema, structures
from spanwatch_host.site.folder import Member
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import SHOCK, Alert, Severity
from tests.host.hub.storing import NOW, pack, raise_alert, store, write
from tests.rig import a_report, a_run, an_entry

HEALTHY = {"frequencies_hz": [5.0, 12.0], "temperature_c": 10.0}
ALARMED = {"state": State.ALARM, "score": 3.0, "frequencies_hz": [4.7, 11.9], "temperature_c": 12.0}


class Bridge:
    """Four nodes. Minute 100 is `NOW`."""

    def __init__(self, database):
        self.database = database
        self.runs = {name: a_run() for name in "abcd"}
        self.writer = TriageWriter(database)
        self.now = NOW
        write(database, nodes.store_members, {name: Member("B-12", "") for name in self.runs})

    def report(self, node, minutes, ahead_s=0, **fields):
        batch = [
            an_entry(each, a_report(each, **fields), time=NOW + 60 * (each - 100) + ahead_s)
            for each in minutes
        ]
        store(self.database, self.runs[node], batch, node=node, now=batch[-1].time - ahead_s)
        write(self.database, reconcile_due, NOW)

    def details(self):
        self.now += 600
        list(self.writer.write_due(self.now))
        return write(self.database, details_of, 1, self.now)

    def message(self, most_bytes=1000):
        return compose(
            write(self.database, deliveries.pending, "phone", NOW, 3600),
            "site",
            "http://hub",
            most_bytes,
        )


@pytest.fixture
def bridge(database):
    return Bridge(database)


@pytest.fixture
def alarmed(bridge):
    bridge.report("a", range(1, 100), **HEALTHY)
    bridge.report("a", range(100, 103), **ALARMED)
    bridge.report("b", range(100, 103), state=State.WATCH)
    bridge.report("c", range(100, 103))
    return bridge


def test_an_alarm_is_told_with_what_changed_and_who_agrees(alarmed):
    note = alarmed.details().triage
    assert note.since == NOW
    assert [(each.before_hz, each.after_hz) for each in note.modes] == [(5.0, 4.7), (12.0, 11.9)]
    assert (note.before.temperature_c, note.after.temperature_c) == (10.0, 12.0)
    assert [each.agreement for each in note.others] == [
        Agreement.WATCH,
        Agreement.NOT_RAISED,
        Agreement.NO_VERDICT,
    ]
    assert (
        "Inspect the structure. Largest change: 5.00 to 4.70 Hz (-6.0%). The sensor is sound. "
        "Seen by 1 of 2 other nodes so far; no verdict from 1 more. Temperature 12 °C."
    ) in alarmed.message().body
    short = alarmed.message(220)
    assert len((short.title + short.body).encode()) <= 220
    assert "The node is in alarm. Inspect the structure." in short.body


def test_a_message_goes_without_a_note_that_is_missing_outdated_or_unreadable(alarmed):
    bare = alarmed.message()
    assert "The node is in alarm.\n" in bare.body
    for spoiled in ({"note": "{"}, {"notice": 0}):
        alarmed.writer = TriageWriter(alarmed.database)
        alarmed.details()
        assert alarmed.message() != bare
        with alarmed.database.writing() as connection:
            connection.execute(update(schema.triage_notes).values(spoiled))
        assert alarmed.message() == bare


def test_late_reports_and_a_new_episode_bring_the_note_up_to_date(bridge):
    bridge.report("a", [100], **ALARMED)
    assert bridge.details().triage.before is None
    bridge.report("a", range(1, 100), **HEALTHY)
    pack(bridge.database)
    assert bridge.details().triage.modes[0].change == pytest.approx(-0.06)
    bridge.report("a", range(101, 120), **HEALTHY)
    bridge.report("a", [120], **ALARMED, sensor_health=["moved"])
    details = bridge.details()
    assert (details.triage.since, len(details.episodes)) == (NOW + 1200, 2)
    assert details.triage_in_words["Sensor"] == "The sensor is in doubt: it has been moved."


def test_a_closed_alert_keeps_its_note_when_its_reports_are_deleted(alarmed):
    database = alarmed.database
    write(database, structures.store, "B-12", Finding(NOW + 120, nearest="b"), RatioTracker())
    alarmed.report("a", range(103, 110), **HEALTHY)
    write(database, handling.handle, [1], Action.CLOSE, Handling("Engineer", "Repaired"), NOW)
    note = alarmed.details().triage
    assert note.place.node == "b"
    write(database, structures.store, "B-12", Finding(NOW + 86400, nearest="c"), RatioTracker())
    for before in (NOW + 1, NOW + 86400):
        assert sum(write(database, retention.delete_some, node, before) for node in "abc")
        alarmed.writer = TriageWriter(database)
        assert alarmed.details().triage == note


def test_a_shock_claims_nothing_until_it_has_been_measured(bridge):
    bridge.report("a", range(1, 100), **HEALTHY)
    shock = Alert(SHOCK, Severity.WARNING, "A shock.", peak=2.0)
    raise_alert(bridge.database, "a", shock)
    raise_alert(bridge.database, "b", replace(shock, peak=5.0), NOW + 1)
    raise_alert(bridge.database, "c", replace(shock, peak=9.0), NOW + 3000)
    note = bridge.details().triage
    assert (note.after, note.sensor_findings, note.place.node) == (None, None, "b")
    bridge.report("a", range(101, 125), **(HEALTHY | {"frequencies_hz": [4.9, 12.0]}))
    assert bridge.details().triage.modes[0].change == pytest.approx(-0.02)


def test_a_clock_that_is_ahead_mixes_no_healthy_report_into_the_frequencies_after(bridge):
    for minute in range(85, 102):
        bridge.report("a", [minute], ahead_s=900, **(HEALTHY if minute < 100 else ALARMED))
    mode = bridge.details().triage.modes[0]
    assert (mode.before_hz, mode.after_hz) == (5.0, 4.7)


def test_the_baseline_is_that_for_the_temperature_after():
    line = (5.2, 4.8)
    model = NodeModel(
        "a",
        "m",
        0,
        0,
        (ModelMode(5.0, limits=Limits(line, line, line, line)),),
        knots_c=(0.0, 20.0),
    )
    readings = [Reading(NOW, "m", Measured("alarm", [4.59], 5.0))]
    facts = TriageFacts(
        begin("a", Observation("damage", True), NOW), readings, {"m": model}, [], {}, {}, Finding()
    )
    assert triage(facts).modes[0].from_baseline == pytest.approx(4.59 / 5.1 - 1)
