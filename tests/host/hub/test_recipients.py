"""Messages through Apprise to servers on loopback, from a real store."""

import hashlib
import json
import time

import pytest
from apprise.plugins.pushover import NotifyPushover
from apprise.plugins.slack import NotifySlack

from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.hub.store import deliveries
from tests.web import MailServer, WebServer

MAIL = "from=hub@example.org&to="


def test_the_link_to_the_structure_is_whole_in_every_retry(office):
    with WebServer(most_bytes=0) as webhook:
        targets.add(office.site, f"json://127.0.0.1:{webhook.port}/")
        office.alarm("pier", "Pont d'Été & 2", "The 5.0 Hz mode is 6% below its baseline. " * 10)
        office.run_until(lambda: len(webhook.turned_down) >= 6)
    bodies = [json.loads(each)["message"] for each in webhook.turned_down]
    link = "http://127.0.0.1:8080/structure?id=Pont+d%27%C3%89t%C3%A9+%26+2"
    assert {body.splitlines()[-1] for body in bodies} == {link}
    assert len(bodies[2]) < 300 < len(bodies[3])


def test_a_message_is_not_shortened_for_a_service_that_was_only_unreachable(office):
    webhook = WebServer()
    targets.add(office.site, f"json://127.0.0.1:{webhook.port}/")
    office.alarm("pier", "B-12", "It has changed. " * 25 + "Inspect it.")
    office.run(steps=2)
    with webhook:
        office.run_until(lambda: webhook.requests)
    assert b"Inspect it." in webhook.requests[0]


@pytest.mark.parametrize(
    "url",
    [
        "ntfy://127.0.0.1:{port}/gone/duty?mode=private",
        "slack://xoxb-1234-1234-abc124/#gone/#duty",
        f"pover://{'u' * 30}@{'a' * 30}/gone/duty",
        f"pover://{'u' * 30}@{'a' * 30}/%23gone/duty",
        "matrix://token@127.0.0.1:{port}/#gone/#duty?discovery=no&e2ee=no",
    ],
)
def test_a_bad_recipient_of_a_chat_service_costs_the_good_one_no_repeat(office, monkeypatch, url):
    with WebServer(refused=["gone"]) as service:
        monkeypatch.setattr(NotifySlack, "api_url", service.url + "{}")
        monkeypatch.setattr(NotifyPushover, "notify_url", service.url)
        known = {"user_id": "@hub:localhost", "room_id": "!duty:localhost", "channel": "C1"}
        service.answer = json.dumps({"ok": True, **known}).encode()
        targets.add(office.site, url.format(port=service.port))
        office.alarm("pier", "B-12")
        office.run(steps=4)
    assert sum(b"ALARM" in each for each in service.requests) == 1
    assert len(service.turned_down) >= 3


@pytest.mark.parametrize("mode", ["ssl", "starttls"])
def test_mail_with_a_password_reaches_each_good_address_once(office, mode):
    refused = ["gone@example.org", "left@example.org"]
    with MailServer(office.site, refused, "right-horse", starttls=mode == "starttls") as mail:
        copies = "cc=gone@example.org,chief@example.org,duty@example.org&bcc=left@example.org,audit@example.org"
        url = f"mailtos://hub:right-horse@localhost:{mail.port}?mode={mode}&{MAIL}duty@example.org&{copies}"
        targets.add(office.site, url)
        office.alarm("pier", "B-12")
        office.run(steps=3)
    assert sorted(address.partition("@")[0] for address, _ in mail.mails) == [
        "audit",
        "chief",
        "duty",
    ]
    assert [address for address, message in mail.mails if "audit@" in str(message)] == [
        "audit@example.org"
    ]
    assert all(
        "/structure?id=B-12" in message.get_body(("plain",)).get_content()
        for _, message in mail.mails
    )


@pytest.mark.parametrize(
    ("user", "hangs_up", "said"),
    [
        ("hub:wrong-horse@", False, "refused the user name or the password"),
        ("hub:wrong-horse@", True, "refused the user name or the password"),
        ("hub:wr%C3%B6ng-horse@", False, "password can hold only ASCII"),
    ],
)
def test_a_wrong_mail_password_is_named_and_not_shown(office, user, hangs_up, said):
    with MailServer(office.site, password="right-horse", hangs_up=hangs_up) as mail:
        targets.add(
            office.site, f"mailtos://{user}localhost:{mail.port}?mode=ssl&{MAIL}duty@example.org"
        )
        [result] = targets.try_all(office.site)
    assert said in result.problem
    assert "horse" not in result.problem


def test_a_failed_test_does_not_say_that_nobody_is_notified_while_alarms_arrive(office):
    webhook = WebServer()
    targets.add(office.site, f"json://127.0.0.1:{webhook.port}/", "Duty")
    targets.try_all(office.site)
    assert "Nobody is being notified" in office.restart().problems()[0]
    with webhook:
        office.alarm("pier", "B-12")
        office.run_until(lambda: webhook.requests)
    assert office.restart().problems() == []
    targets.try_all(office.site)
    assert office.restart().problems() == ["The last test of Duty failed."]


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_what_an_earlier_release_told_is_not_told_again(office, release):
    with MailServer(office.site) as mail:
        addresses = "a@example.org,b@example.org&cc=c@example.org"
        key = targets.add(
            office.site, f"mailtos://localhost:{mail.port}?mode=ssl&{MAIL}{addresses}"
        ).key
        if (
            release == "0.3.0"
        ):  # It had reached the first address, with the copy, and not the second.
            key += " " + hashlib.sha256(b"(False, 'a@example.org')").hexdigest()[:8]
        office.alarm("pier", "B-12")
        with office.database.writing() as connection:
            deliveries.record(
                connection, key, deliveries.pending(connection, key, time.time(), 3600), time.time()
            )
        office.run(steps=2)
        assert [address for address, _ in mail.mails] == (
            [] if release == "0.2.0" else ["b@example.org"]
        )
        mail.mails.clear()
        office.alarm("deck", "B-7")
        office.run(steps=2)
    assert len(mail.mails) == 3
