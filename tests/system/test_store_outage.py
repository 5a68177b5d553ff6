"""A real hub, broker and PostgreSQL server, while that server is frozen."""

import json
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg

from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.site.enrolment import enroll
from spanwatch_shared.detector.reports import State
from tests.rig import a_batch, a_report, a_run, an_entry
from tests.services import postgresql, wait_for
from tests.web import WebServer

HASTY = """
from spanwatch_host.hub.services.notifications import notifier
from spanwatch_host.hub.store import postgresql
notifier.GATHER_S = notifier.ALARM_SPACING_S = notifier.WARNING_SPACING_S = notifier.COPY_EVERY_S = 0
postgresql.SILENCE_S = 0.5
postgresql.USUAL["connect_timeout"] = 2
"""


@contextmanager
def frozen(url):
    """Stop every process of the server at `url`."""
    with psycopg.connect(url) as connection:
        [folder] = connection.execute("SHOW data_directory").fetchone()
    server = psutil.Process(int(Path(folder, "postmaster.pid").read_text().split()[0]))
    server.send_signal(signal.SIGSTOP)
    processes = [server, *server.children()]

    def send(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def health(rig):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{rig.port}/healthz", trust_env=False).status_code


def test_each_alarm_is_told_once_through_a_frozen_store_and_a_restart_without_it(rig):
    webhook = rig.enter_context(WebServer())
    url = rig.enter_context(postgresql())
    rig.start_broker().start_hub("--database", url, prelude=HASTY)
    targets.add(rig.site, f"json://127.0.0.1:{webhook.port}/")
    runs = {name: a_run() for name in ("old", "pier", "deck")}
    link = rig.connect()

    def told(words):
        return [
            message
            for each in webhook.requests
            if words in (message := json.loads(each)["message"])
        ]

    def send_until(name, entry, words, count=1):
        link.publish(f"spanwatch/default/{name}/reports", a_batch(runs[name], [entry]))
        wait_for(lambda: len(told(words)) >= count)

    for name, run in runs.items():
        enroll(rig.site, name, f"B-{name}")
        rig.deliver(name, "reports", [an_entry(1, a_report(1, tilt_deg=0.1))], run)
    rig.api.post(
        "/api/nodes/pier/limits",
        {
            "measure": "tilt",
            "above": [0.5],
            "alarm": True,
            "person": "Engineer",
            "reason": "Design.",
        },
    )
    rig.deliver("old", "reports", [an_entry(2, a_report(2, State.ALARM, score=3.0))], runs["old"])
    wait_for(lambda: told("ALARM B-old"))
    wait_for(lambda: json.loads((rig.site.folder / ".standby.json").read_text())["standing"])
    unstored = {
        "old": an_entry(3, a_report(3, State.ALARM, score=3.1)),
        "pier": an_entry(2, a_report(2, tilt_deg=0.9)),
        "deck": an_entry(2, a_report(2, State.ALARM, score=3.0)),
    }
    with frozen(url):
        send_until("old", unstored["old"], "cannot store anything")
        send_until("pier", unstored["pier"], "ALARM B-pier / pier, tilt limit")
        assert health(rig) == 503
        assert rig.hub.stop() == 0
        rig.hub.start()
        wait_for(
            lambda: (
                len(told("cannot store anything")) == 2 and rig.hub.log.count("Connected to") == 2
            )
        )
        for name, entry in unstored.items():
            link.publish(f"spanwatch/default/{name}/reports", a_batch(runs[name], [entry]))
        wait_for(lambda: told("ALARM B-deck"))
        worse = an_entry(3, a_report(3, tilt_deg=2.5))
        send_until("pier", worse, "2.5°")
        assert wait_for(lambda: health(rig)) == 503
    wait_for(lambda: health(rig) == 200)
    time.sleep(0.5)  # It takes no reports until it has looked for a rival.
    for name, entry in [*unstored.items(), ("pier", worse)]:
        rig.deliver(name, "reports", [entry], runs[name])
    wait_for(lambda: len(rig.alerts()) == 3)
    rig.deliver("deck", "reports", [an_entry(3, a_report(3, State.ALARM, score=9.0))], runs["deck"])
    wait_for(lambda: told("grown from 3.0 to 9.0"))
    assert [len(told(f"ALARM B-{name}")) for name in runs] == [1, 2, 2]


def test_a_hub_that_starts_with_damaged_targets_is_unwell_and_tells_the_last_good_ones(rig):
    webhook = rig.enter_context(WebServer())
    rig.site.create()
    targets.add(rig.site, f"json://127.0.0.1:{webhook.port}/")
    whole = rig.site.notifications.read_bytes()
    rig.site.notifications.write_bytes(whole[:40])
    rig.start_broker().start_hub(prelude=HASTY)
    rig.deliver("pier", "reports", [an_entry(1, a_report(1, State.ALARM, score=3.0))])
    assert b"ALARM" in wait_for(lambda: webhook.requests)[0]
    assert health(rig) == 503
    assert "notify.last-good.json" in rig.api.text("/")
    rig.site.notifications.write_bytes(whole)
    wait_for(lambda: health(rig) == 200)


def test_a_hub_whose_file_store_is_damaged_starts_and_says_so(rig):
    webhook = rig.enter_context(WebServer())
    rig.site.create()
    targets.add(rig.site, f"json://127.0.0.1:{webhook.port}/")
    (rig.site.folder / "hub.db").write_bytes(b"No database. " * 400)
    rig.start_broker().start_hub(prelude=HASTY)
    assert b"cannot store anything" in wait_for(lambda: webhook.requests)[0]
    assert "not a database" in rig.hub.log
    assert wait_for(lambda: health(rig)) == 503
    assert rig.hub.stop() == 0
