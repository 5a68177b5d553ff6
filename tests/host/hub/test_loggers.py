"""Nodes that follow a logger: their reports come in bursts, with the dates on which they were recorded."""

from dataclasses import replace

import pytest

from spanwatch_host.hub.domain.limits import OwnLimit
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.services.alerts.reconciler import reconcile
from spanwatch_host.hub.services.structures.judging import StructureJudge
from spanwatch_host.hub.store import alerts, deliveries, flashes, history, nodes, structures
from spanwatch_host.hub.store.alerts import AlertFilter
from spanwatch_host.site.folder import Member
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import (
    SHOCK,
    Alert,
    ClockQuality,
    FlashOrder,
    Severity,
    Status,
)
from spanwatch_shared.protocol.topics import Kind
from tests import deck
from tests.host.hub.storing import NOW, store, write
from tests.rig import a_report, a_run, an_entry

HOUR_S = 3600.0
YEARS_AGO = NOW - 1000 * DAY_S
CALM = [State.HEALTHY] * 12
ALARMED = [State.ALARM] * 12
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


class Follower:
    def __init__(self, database, interval_s=HOUR_S, name="pier"):
        self.database = database
        self.name = name
        self.status = Status(True, "0.4.0", file_interval_s=interval_s)
        self.run = a_run()
        self.seq = 0

    def connect(self, now):
        write(self.database, nodes.mark_heard, [self.name], now)
        write(self.database, nodes.store_statuses, {self.name: self.status}, now)

    def leave(self, now):
        last = replace(self.status, online=False)
        write(self.database, nodes.store_statuses, {self.name: last}, now)

    def die(self, now):
        write(self.database, nodes.store_statuses, {self.name: Status(False)}, now)

    def send(self, bodies, end, now, kind=Kind.REPORTS):
        """Send them a minute apart, up to `end`."""
        entries = []
        for place, body in enumerate(bodies, 1):
            self.seq += 1
            time = end - 60 * (len(bodies) - place)
            entries.append(an_entry(self.seq, body, time=time, clock=ClockQuality.RETIMED))
        self.connect(now)
        store(self.database, self.run, entries, kind, node=self.name, now=now)

    def report(self, states, end, now, **fields):
        bodies = [
            a_report(state=state, score=3.0 if state is State.ALARM else 0.4, **fields)
            for state in states
        ]
        self.send(bodies, end, now)

    def seen(self, now, **options):
        write(self.database, reconcile, now, **options)
        return write(self.database, nodes.list_nodes, now, self.name)[0]

    def alerts(self, closed=False):
        return write(self.database, alerts.list_alerts, NOW, AlertFilter(closed=closed))

    def told(self, now):
        write(self.database, reconcile, now)
        owed = write(self.database, deliveries.pending, "desk", now, 1e9)
        write(self.database, deliveries.record, "desk", owed, now)
        return [each.kind for each in owed]


@on_sqlite
@pytest.mark.parametrize("interval_s", [600.0, HOUR_S, DAY_S])
@pytest.mark.parametrize("between", [Follower.connect, Follower.leave, Follower.die])
def test_a_logger_is_healthy_between_its_files_and_silent_once_they_stop(
    database, interval_s, between
):
    follower = Follower(database, interval_s)
    for arrival in (NOW, NOW + interval_s, NOW + 3 * interval_s):
        follower.report(CALM, arrival - 300, arrival)
        between(follower, arrival + 5)
        node = follower.seen(arrival + 2 * interval_s)
        assert (node.state, node.online) == ("healthy", True)
        assert node.verdict_age_s == 2 * interval_s + 300
    assert not follower.alerts(closed=True)

    overdue = NOW + 5 * interval_s + 200
    between(follower, overdue)
    node = follower.seen(overdue)
    assert (node.state, node.score) == ("silent", None)
    [alert] = follower.alerts()
    assert alert.kind == "silent"
    assert alert.message == node.why
    assert "The logger's files have stopped" in node.why

    follower.report(CALM, overdue + 60, overdue + 90)
    assert follower.seen(overdue + 91).state == "healthy"
    assert not follower.alerts()


def test_old_files_that_come_now_are_never_healthy(database):
    follower = Follower(database)
    follower.report(CALM, NOW - 5 * HOUR_S, NOW)
    assert "earlier files" in follower.seen(NOW + 1).why
    assert not follower.alerts()
    follower.leave(NOW + 2)
    assert follower.seen(NOW + 3).state == "silent"


@on_sqlite
def test_a_hub_that_was_down_lets_a_logger_catch_up(database):
    follower = Follower(database)
    follower.report(CALM, NOW, NOW)
    follower.seen(NOW + DAY_S + 10, hub_started=NOW + DAY_S)
    assert not follower.alerts()


@on_sqlite
@pytest.mark.parametrize(
    ("stated_s", "silent_after_s"), [(1e300, 14 * DAY_S + 180), (0.0, 180), (-5.0, 180)]
)
def test_no_stated_interval_keeps_a_node_healthy_for_ever(database, stated_s, silent_after_s):
    follower = Follower(database, stated_s)
    follower.report(CALM, NOW, NOW)
    assert follower.seen(NOW + silent_after_s - 1).state == "healthy"
    assert follower.seen(NOW + silent_after_s + 1).state == "silent"


@on_sqlite
def test_a_logger_that_gives_no_file_at_all_is_reported(database):
    follower = Follower(database)
    follower.connect(NOW)
    assert follower.seen(NOW + HOUR_S).state == "warming_up"
    follower.connect(NOW + 3 * HOUR_S)
    assert "No file of the logger has been judged" in follower.seen(NOW + 3 * HOUR_S).why
    assert follower.told(NOW + 3 * HOUR_S) == ["silent"]


@on_sqlite
def test_an_alarm_and_a_limit_that_came_and_went_within_one_file_are_told(database):
    follower = Follower(database, DAY_S)
    follower.connect(NOW - DAY_S)
    limit = OwnLimit("tilt", (0.5,))
    write(database, handling.set_limit, "pier", limit, NOW - DAY_S)
    follower.report(ALARMED, NOW - 20 * HOUR_S, NOW, tilt_deg=0.9)
    follower.report(CALM, NOW - 60, NOW, tilt_deg=0.1)
    assert sorted(follower.told(NOW + 1)) == ["damage", "tilt_limit"]


@on_sqlite
@pytest.mark.parametrize(("afterwards", "told"), [(CALM, []), (ALARMED, ["damage"])])
def test_files_of_finished_works_raise_only_an_alarm_that_outlasts_them(database, afterwards, told):
    follower = Follower(database, DAY_S)
    follower.report(CALM, NOW, NOW)
    works = history.HistoryEntry("maintenance", "Site 1", until=NOW + 8 * HOUR_S)
    write(database, history.add_to_history, "pier", works, NOW)
    follower.report(ALARMED, NOW + HOUR_S, NOW + DAY_S)
    assert not follower.told(NOW + DAY_S)
    follower.report(afterwards, NOW + 2 * HOUR_S, NOW + DAY_S)
    follower.report(afterwards, NOW + DAY_S, NOW + DAY_S)
    assert follower.told(NOW + DAY_S) == told


def test_an_archives_alarms_and_shocks_are_in_the_past_and_notify_nobody(database):
    follower = Follower(database)
    shock = Alert(SHOCK, Severity.WARNING, "A shock.", peak=3.0)
    for year in range(2):
        end = YEARS_AGO + year * 365 * DAY_S
        follower.report(CALM + ALARMED, end, NOW + year)
        assert not follower.told(NOW + year + 0.5)
        follower.report(CALM, end + 720, NOW + year + 0.5)
        follower.send([shock], end + 800, NOW + year + 0.5, Kind.ALERTS)
    follower.report(CALM, NOW, NOW + 3)
    assert not follower.told(NOW + 100)
    assert not follower.seen(NOW + 100).needs_attention
    past = follower.alerts(closed=True)[::-1]
    assert [each.kind for each in past] == ["damage", SHOCK] * 2
    assert (past[0].occurred, past[0].closed) == (YEARS_AGO - 660, YEARS_AGO + 60)
    assert "nobody was notified" in past[0].closed_because


@on_sqlite
@pytest.mark.parametrize("last_file", [YEARS_AGO + HOUR_S, NOW])
def test_an_alarm_that_stands_at_the_end_of_an_archive_is_told(database, last_file):
    follower = Follower(database)
    follower.report(ALARMED, YEARS_AGO, NOW)
    follower.report(ALARMED, last_file, NOW + 1)
    assert follower.told(NOW + 60).count("damage") == 1


@on_sqlite
@pytest.mark.parametrize("stop", [Follower.leave, Follower.die])
@pytest.mark.parametrize(("rest", "count"), [(CALM, 0), (ALARMED, 1)])
def test_a_load_that_is_stopped_holds_an_old_alarm_until_the_rest_has_come(
    database, stop, rest, count
):
    follower = Follower(database)
    follower.status = replace(follower.status, is_behind=True)
    follower.report(ALARMED, YEARS_AGO, NOW)
    stop(follower, NOW + 1)
    assert follower.told(NOW + 600) == ["silent"]
    follower.report(rest, YEARS_AGO + HOUR_S, NOW + 700)
    follower.status = replace(follower.status, is_behind=False)
    follower.leave(NOW + 701)
    assert follower.told(NOW + 702).count("damage") == count


@on_sqlite
def test_an_old_alarm_that_ended_today_is_told_though_its_end_overtakes_its_reports(database):
    follower = Follower(database)
    begun = Alert("damage", Severity.ALARM, "A change.", state=State.ALARM, score=3.0)
    ended = Alert("state", Severity.INFO, "Healthy.", state=State.HEALTHY, score=0.4)
    follower.send([begun], YEARS_AGO, NOW, Kind.ALERTS)
    follower.send([ended], NOW - HOUR_S, NOW, Kind.ALERTS)
    assert follower.told(NOW + 1) == ["damage"]


@on_sqlite
def test_what_happened_while_a_followed_logger_was_cut_off_is_news(database):
    follower = Follower(database)
    follower.report(CALM, NOW, NOW)
    follower.report(ALARMED + CALM, NOW + DAY_S, NOW + 90 * DAY_S)
    assert follower.told(NOW + 90 * DAY_S) == ["damage"]


def test_a_flash_waits_for_a_logger_to_connect(database):
    follower = Follower(database)
    follower.report(CALM, NOW, NOW)
    write(database, flashes.add_rollout, [FlashOrder("site", "pier", 1, "", 0)], NOW)
    assert write(database, flashes.of_node, "pier", NOW + 590)[0].online
    follower.leave(NOW + 595)
    assert not write(database, flashes.of_node, "pier", NOW + 600)[0].online


@on_sqlite
def test_loggers_half_an_hour_apart_are_joined_with_live_nodes_and_raise_a_ratio_alarm(database):
    members = {
        name: Member("B", "", position_m=at, span=deck.SPANS[name])
        for name, at in deck.PLACES.items()
    }
    write(database, nodes.store_members, members)
    followers = {name: Follower(database, name=name) for name in ("b1", "c1", "c2")}
    runs = {name: a_run() for name in members}
    waiting = {name: [] for name in members}
    judge = StructureJudge(database)
    judged = 0
    for half_hour in range(12):
        now = NOW + 1800 * (half_hour + 1) + 60
        damage = {"span": 3, "loss": 0.7} if half_hour >= 6 else {}
        for name, made in deck.entries(NOW + 1800 * half_hour, 30, **damage).items():
            waiting[name] += made
            if name in followers and half_hour % 2 == (name == "c1"):
                continue
            if name in followers:
                followers[name].connect(now)
            store(database, runs[name], waiting[name], node=name, now=now)
            waiting[name] = []
        judged += len(list(judge.judge_due(now + 40)))
    finding = write(database, structures.finding, "B")
    assert (finding.state, finding.nearest[0]) == ("alarm", "c")
    assert finding.rises.keys() == members.keys()
    assert judged >= 30
    assert "damage" in followers["c1"].told(now + 40)
