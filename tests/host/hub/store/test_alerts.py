import pytest
from sqlalchemy.exc import DBAPIError

from spanwatch_host.hub.domain.alerts.records import Action, Handling, PendingNotification
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.services.alerts.reconciler import reconcile
from spanwatch_host.hub.services.alerts.search import AlertSearch, find_alerts
from spanwatch_host.hub.services.notifications.message import compose
from spanwatch_host.hub.store import alerts, deliveries, history, nodes
from spanwatch_host.hub.store.alerts import AlertFilter
from spanwatch_host.site.folder import Member
from spanwatch_shared.detector.reports import State
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import Alert, Severity
from spanwatch_shared.protocol.topics import Kind
from tests.host.hub.storing import ALARM, NOW, raise_alert, store, write
from tests.rig import a_report, a_run, an_entry

HOUR = 3600
IMPACT = Alert("event", Severity.WARNING, "A shock.")


def raised(database, alert, now=NOW):
    raise_alert(database, "pier", alert, now)


def told(database, now, target="mail"):
    if owed := write(database, deliveries.pending, target, now, HOUR):
        write(database, deliveries.record, target, owed, now)
    return owed


def handle(database, action, now, until=None, ids=(1,)):
    write(database, handling.handle, ids, action, Handling("inspector", "Seen.", until), now)


def test_an_alarm_is_repeated_to_each_target_until_it_is_acknowledged(database):
    raised(database, ALARM)
    raised(database, IMPACT)
    assert [len(told(database, NOW + after)) for after in (0, 60, HOUR, HOUR + 60, 2 * HOUR)] == [
        2,
        0,
        1,
        0,
        1,
    ]
    assert len(told(database, NOW + 2 * HOUR, "chat")) == 2
    handle(database, Action.ACKNOWLEDGE, NOW + 2 * HOUR)
    assert not told(database, NOW + 9 * HOUR)


def test_an_acknowledgement_does_not_cover_the_next_impact(database):
    raised(database, IMPACT)
    told(database, NOW)
    handle(database, Action.ACKNOWLEDGE, NOW + 1)
    raised(database, IMPACT, NOW + 2)
    assert [alert.times_raised for alert in told(database, NOW + 3)] == [2]


def test_a_shelved_alert_returns_on_its_date_or_when_it_grows_graver(database):
    raised(database, IMPACT)
    told(database, NOW)
    handle(database, Action.SHELVE, NOW, NOW + 600)
    raised(database, IMPACT, NOW + 1)
    assert [len(told(database, NOW + after)) for after in (599, 600)] == [0, 1]
    handle(database, Action.SHELVE, NOW + 601, NOW + 9 * HOUR)
    raised(database, Alert("event", Severity.ALARM, "Worse."), NOW + 602)
    assert [alert.severity for alert in told(database, NOW + 603)] == ["alarm"]


def test_handling_is_all_or_nothing_and_its_log_cannot_be_edited(database):
    raised(database, ALARM)
    for action, until, ids in [
        (Action.CLOSE, None, [1, 2]),
        (Action.SHELVE, NOW - 1, [1]),
        (Action.CLOSE, None, []),
    ]:
        with pytest.raises(InputError):
            handle(database, action, NOW, until, ids)
    handle(database, Action.CLOSE, NOW)
    for edit in ("UPDATE alert_log SET person = 'other'", "DELETE FROM alert_log"):
        with pytest.raises(DBAPIError, match="cannot be edited"), database.writing() as connection:
            connection.exec_driver_sql(edit)
    assert [
        entry.person for entry in write(database, alerts.list_log, AlertFilter(closed=True))
    ] == ["inspector"]


def test_a_dead_uplink_is_one_short_message_that_hides_no_alarm(database):
    names = [f"node-{number}" for number in range(800)]
    write(
        database,
        nodes.store_members,
        {"unfitted": Member("B1", ""), names[1]: Member("B1", "", revoked=True)},
    )
    for second in range(0, 60, 6):
        write(database, nodes.mark_heard, names[second // 6 :: 10], NOW + second)
    write(
        database,
        history.add_to_history,
        names[0],
        history.HistoryEntry("maintenance", "crew", until=NOW + HOUR),
        NOW,
    )
    counts = []
    for second in range(60, 400, 10):
        write(database, reconcile, NOW + second)
        counts.append(write(database, alerts.count_alerts, AlertFilter()))
    assert set(counts) == {0, 798}
    assert [
        write(database, find_alerts, NOW, AlertSearch(q=q)).total
        for q in ("Silence", "node-79", "%")
    ] == [798, 11, 0]
    raised(database, ALARM, NOW + HOUR - 1)
    title, body, *_ = compose(told(database, NOW + HOUR - 1), "default", "https://hub", 1000)
    assert "ALARM: damage at 1 node (pier); silence at 798 nodes" in title
    assert body.startswith("ALARM pier") and len(title + body) <= 1000
    write(database, reconcile, NOW + HOUR + 1)
    assert [alert.node for alert in told(database, NOW + HOUR + 1)] == [names[0]]


def test_a_remembered_alarm_from_a_node_of_0_2_0_is_no_new_episode(database):
    warming = Alert("state", Severity.INFO, "Warming up.", State.WARMING_UP)
    store(database, a_run(1), [an_entry(1, ALARM)], Kind.ALERTS)
    told(database, NOW)
    handle(database, Action.ACKNOWLEDGE, NOW)
    store(database, a_run(2), [an_entry(1, warming), an_entry(2, ALARM)], Kind.ALERTS)
    assert not told(database, NOW)


def test_a_small_shock_does_not_hide_a_large_one_and_a_larger_one_is_news(database):
    found = []
    for peak in (30.0, 2.0, 31.0):
        raised(database, Alert("event", Severity.WARNING, f"{peak:g}", peak=peak))
        found.append(
            (write(database, alerts.list_alerts, NOW)[0].message, len(told(database, NOW)))
        )
    assert found == [("30", 1), ("30", 0), ("31", 1)]


def test_a_model_that_restarts_before_it_has_warmed_up_is_raised(database):
    for hour in range(5):
        now = NOW + hour * HOUR
        report = an_entry(1, a_report(state=State.WARMING_UP, score=None), time=now, model_id="ab")
        store(database, a_run(hour), [report], now=now)
        write(database, reconcile, now)
        write(database, reconcile, now)
        assert [alert.kind for alert in write(database, alerts.list_alerts, now)] == [
            "no_verdict"
        ] * (hour == 4)


@pytest.mark.parametrize("most_bytes", [160, 300, 1000])
def test_a_message_fits_its_service_with_the_alarm_first(most_bytes):
    owed = [
        PendingNotification(at, f"node-{at}", f"Brücke {at}", "silent", "warning", "é" * 900, NOW)
        for at in range(40)
    ]
    owed.append(PendingNotification(40, "pier", "B-12", "damage", "alarm", "Mode 1 fell.", NOW))
    title, body, *_ = compose(owed, "default", "https://hub", most_bytes)
    assert (
        len(f"{title}\r\n{body}".encode()) <= most_bytes
        and "B-12" in title
        and body.startswith("ALARM B-12 / pier")
    )


def test_a_sensor_fault_has_an_open_alert_for_as_long_as_it_lasts(database):
    """As after a restore, the alert that first said so is not in the store."""
    fault = a_report(state=State.SENSOR_FAULT, score=None, reason="The signal is flat on z.")
    store(database, a_run(1), [an_entry(1, fault, time=NOW)])
    for _ in range(2):
        write(database, reconcile, NOW)
    assert [(each.kind, each.message, each.times_raised) for each in told(database, NOW)] == [
        ("sensor_fault", "The signal is flat on z.", 1)
    ]
    with pytest.raises(InputError, match="still has a sensor fault"):
        handle(database, Action.CLOSE, NOW)
    store(database, a_run(1), [an_entry(2, a_report(), time=NOW)])
    handle(database, Action.CLOSE, NOW)
    write(database, reconcile, NOW)
    assert not write(database, alerts.list_alerts, NOW)
