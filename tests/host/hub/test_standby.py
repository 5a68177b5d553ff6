"""What people are told while the store is out of reach, and afterwards."""

import json
import time

import pytest
from sqlalchemy import text

from spanwatch_host.hub.domain.alerts.records import Action, Handling
from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.hub.store import alerts, postgresql
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import SHOCK, Alert, Severity
from tests.host.hub.storing import write
from tests.rig import a_report
from tests.web import WebServer


@pytest.fixture
def webhook(office):
    with WebServer() as server:
        targets.add(office.site, f"json://127.0.0.1:{server.port}/")
        yield server


def told(webhook, words):
    return sum(words in json.loads(each)["message"] for each in webhook.requests)


def test_an_alarm_that_ends_and_returns_in_an_outage_is_told_again_but_not_when_it_is_only_resent(
    office, webhook
):
    office.standby.take_over()
    states = [State.ALARM, State.ALARM, State.HEALTHY, State.ALARM]
    reports = [
        (time.time() - 600 + 60 * minute, a_report(minute, state))
        for minute, state in enumerate(states)
    ]
    counts = []
    for heard in (1, 2, 3, 3, 4, 4):
        office.standby.hear("pier", reports[:heard])
        office.run()
        counts.append(told(webhook, "ALARM pier"))
    assert counts == [1, 1, 1, 1, 2, 2]


def test_in_an_outage_only_a_clearly_larger_shock_is_news(office, webhook):
    office.standby.take_over()
    for second, peak in enumerate([2.0, 2.2, 2.8, 3.1]):
        shock = Alert(SHOCK, Severity.WARNING, f"Peak {peak}.", peak=peak)
        office.standby.hear("pier", [(time.time() - 60 + second, shock)])
        office.run()
    assert [told(webhook, f"Peak {peak}") for peak in (2.0, 2.2, 2.8, 3.1)] == [1, 0, 0, 1]


def test_an_alarm_that_was_stored_but_not_yet_sent_goes_after_a_restart_without_the_store(
    office, webhook
):
    webhook.most_bytes = 0
    office.alarm("pier", "B-12")
    office.run()
    office.database.outage = OSError()
    office.restart()
    webhook.most_bytes = 10**6
    office.run(steps=2)
    assert told(webhook, "ALARM B-12 / pier") == 1
    office.database.outage = None
    office.run(steps=2)
    assert told(webhook, "ALARM B-12 / pier") == 1


def test_a_damaged_copy_costs_no_node_its_alarm(office, webhook):
    (office.site.folder / ".standby.json").write_text('{"limits": 3')
    office.restart()
    office.standby.take_over()
    office.standby.hear_state("pier", State.ALARM)
    office.run()
    assert told(webhook, "ALARM pier") == 1


def test_an_alarm_that_was_handled_first_says_so_and_spares_a_later_target(office, webhook):
    office.alarm("pier", "B-12")
    write(
        office.database,
        alerts.apply,
        [1],
        Action.ACKNOWLEDGE,
        Handling("Site engineer", "Seen."),
        time.time(),
    )
    targets.add(office.site, f"json://127.0.0.1:{webhook.port}/later")
    office.run(steps=2)
    assert told(webhook, "already handled by Site engineer") == len(webhook.requests) == 1


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_slow_statement_is_not_taken_for_a_frozen_server(database, monkeypatch):
    monkeypatch.setattr(postgresql, "SILENCE_S", 0.05)
    with database.reading() as connection:
        assert connection.scalar(text("SELECT 7 FROM pg_sleep(0.5)")) == 7
