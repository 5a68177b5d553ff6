"""What people are told when reports come late, twice, or without the measure in question."""

import pytest

from spanwatch_host.hub.domain.alerts.records import Action, Handling
from spanwatch_host.hub.domain.limits import OwnLimit
from spanwatch_host.hub.services.alerts import facts, handling
from spanwatch_host.hub.services.alerts.reconciler import reconcile
from spanwatch_host.hub.store import alerts, deliveries, history, nodes
from spanwatch_host.site.folder import Member
from spanwatch_shared.detector.reports import State
from tests.host.hub.storing import NOW, store, write
from tests.rig import a_report, a_run, an_entry


class Site:
    def __init__(self, database):
        self.database = database
        self.now = NOW
        self.run = a_run()
        write(database, nodes.store_members, {name: Member("B-12", "") for name in ("a", "b")})

    def send(self, minutes, node="a", **fields):
        entries = [
            an_entry(minute, a_report(minute, **fields), time=NOW + 60 * minute)
            for minute in minutes
        ]
        self.now = max(self.now, entries[-1].time)
        store(self.database, self.run, entries, node=node, now=self.now)

    def told(self):
        write(self.database, reconcile, self.now, self.now)
        pending = write(self.database, deliveries.pending, "mail", self.now, 86400)
        write(self.database, deliveries.record, "mail", pending, self.now)
        return [each.kind for each in pending]

    def handle(self, action):
        ids = [alert.id for alert in write(self.database, alerts.list_alerts, self.now)]
        write(
            self.database,
            handling.handle,
            ids,
            action,
            Handling("inspector", "Seen.", self.now + 86400),
            self.now,
        )


@pytest.fixture
def site(database):
    return Site(database)


def test_a_limit_that_is_passed_again_soon_after_its_alert_was_closed_is_told(site):
    write(site.database, handling.set_limit, "a", OwnLimit("tilt", (0.1,), alarm=True), NOW)
    site.send([1], tilt_deg=0.2)
    site.send([2], tilt_deg=0.0)
    assert site.told() == ["tilt_limit"]
    site.handle(Action.CLOSE)
    site.send([3], tilt_deg=0.2)
    site.send([4], tilt_deg=0.0)
    assert site.told() == ["tilt_limit"]


def test_an_alarm_that_turns_out_to_have_begun_before_the_maintenance_is_told(site):
    write(
        site.database,
        history.add_to_history,
        "a",
        history.HistoryEntry("maintenance", "crew", until=NOW + 9000),
        NOW + 600,
    )
    site.send(range(12, 15), state=State.ALARM, score=2.5)
    site.send([15])
    assert site.told() == []
    site.send(range(2, 12), state=State.ALARM, score=2.5)
    assert site.told() == ["damage"]


def test_a_further_nodes_growth_counts_from_what_people_were_told(site):
    site.send([1], state=State.ALARM, score=3.0)
    site.told()
    site.send([2], "b", state=State.ALARM, score=4.4)
    assert site.told() == []
    site.send([3], "b", state=State.ALARM, score=4.6)
    assert site.told() == ["damage"]


def test_a_shelving_outlasts_reports_that_cannot_tell_but_not_lost_ones(site):
    site.send([1], state=State.ALARM, score=3.0)
    site.told()
    site.handle(Action.SHELVE)
    site.send(range(2, 30), state=State.WARMING_UP, score=None)
    site.send([30], state=State.ALARM, score=3.0)
    assert site.told() == []
    site.send([60], state=State.WARMING_UP, score=None)
    site.send([61], state=State.ALARM, score=3.0)
    assert site.told() == ["damage"]


def test_a_long_batch_that_is_sent_again_repeats_nothing(site):
    write(site.database, handling.set_limit, "a", OwnLimit("velocity", (5.0,), alarm=True), NOW)
    site.send(range(1, 151), ppv_mm_s=9.0)
    site.told()
    site.send(range(1, 151), ppv_mm_s=9.0)
    assert site.told() == []


def test_closing_the_alert_of_a_check_does_not_mute_what_still_holds(site):
    write(site.database, facts.follow, "hub", "certificate", "It ends soon.", NOW)
    site.told()
    site.handle(Action.CLOSE)
    assert site.told() == ["certificate"]
