"""What the hub refuses."""

import itertools
import json
import re

import httpx
import pytest

from spanwatch_host.hub.web.api.bodies import JsonRoute
from spanwatch_host.hub.web.app import ROUTERS
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.commands import spanwatch
from tests.rig import a_batch, a_report, a_run, an_entry
from tests.services import wait_for

ALARM = Alert("damage", Severity.ALARM, "Mode 1 fell.", State.ALARM, 3.0)


def test_malformed_and_huge_messages_are_counted_and_refused(site):
    link, good = site.connect(), a_batch(a_run(), [an_entry(1, a_report())])
    malformed = [
        b"",
        b"\xff\xfe",
        b"[]",
        b"{}",
        b"[" * 100_000,
        good[:-5],
        good.replace(b'"number":1', b'"number":-1'),
    ]
    malformed += [good.replace(b'"healthy"', b'"fine"'), good.replace(b"0.4567890123", b"1e999")]
    malformed += [
        good.replace(b'"seq":1', b'"seq":%d' % 2**70),
        b'{"v":1,"x":' + b"[" * 50_000 + b"]" * 50_000 + b"}",
    ]
    for payload in [*malformed, b" " * 5_000_000, good.replace(b'"v":1', b'"v":2')]:
        link.publish("spanwatch/default/bad/reports", payload)
    for kind in ("status", "fetch", "alerts", "results"):
        link.publish(f"spanwatch/default/bad/{kind}", good)
    expected = {"malformed": len(malformed) + 4, "too_large": 1, "newer_format": 1}
    wait_for(lambda: site.refusals("bad") == expected)
    assert site.reports("bad") == []


def test_one_bad_entry_does_not_hold_up_its_batch(site):
    link, run = site.connect("spanwatch/default/mixed/ack"), a_run()
    link.publish(
        "spanwatch/default/mixed/reports",
        a_batch(run, [an_entry(1, a_report()), an_entry(2, {"a": 1})]),
    )
    ack = json.loads(link.inbox.get(timeout=20)[1])
    assert (ack["run"], ack["stored"], ack["rejected"]) == (run.id, [1], [2])


def test_the_topic_says_who_is_speaking(site):
    claim = a_batch(a_run(), [an_entry(1, a_report())]).replace(
        b'"v":1', b'"v":1,"node":"victim","id":"victim"'
    )
    site.connect().publish("spanwatch/default/claimant/reports", claim)
    wait_for(lambda: site.reports("claimant"))
    assert not site.node("victim")


def test_an_alert_behind_another_nodes_flood_is_stored(site):
    # Each burst waits for the answer to the alert behind it. A flood by the clock outruns a busy machine's hub.
    link = site.connect("spanwatch/default/honest/ack")
    run = a_run()
    numbers = itertools.count(1)
    for _ in range(4):
        for kind, body in 300 * [("alerts", ALARM), ("reports", a_report())]:
            batch = a_batch(run, [an_entry(next(numbers), body)])
            link.publish(f"spanwatch/default/loud/{kind}", batch)
        link.publish("spanwatch/default/honest/alerts", a_batch(a_run(), [an_entry(1, ALARM)]))
        assert json.loads(link.inbox.get(timeout=40)[1])["stored"] == [1]
    wait_for(lambda: site.refusals("loud").get("too_fast"))
    assert len(site.events("honest")) == 4


def test_the_api_answers_nothing_without_the_token(site):
    routes = {re.sub(r"{\w+}", "1", route.path) for router in ROUTERS for route in router.routes}
    paths = (routes | {"/openapi.json", "/nowhere"}) - {
        "/healthz",
        "/sign-in",
        "/session",
        "/static/plotly.js",
    }
    token = site.site.read_token()
    with httpx.Client(base_url=site.api.url, trust_env=False) as client:
        answers = {
            (answer.status_code, answer.text)
            for path in paths
            for method in ("GET", "POST")
            for header in (None, "Bearer", f"Bearer {token[:-1]}", f"Basic {token}")
            for answer in [
                client.request(method, path, headers={"Authorization": header} if header else {})
            ]
        }
        assert client.get("/api/nodes", headers={"Authorization": f"Bearer {token}"}).is_success
    assert [status for status, _ in answers] == [401]
    assert token not in site.hub.log


def test_a_person_closes_an_alert_with_a_name_and_a_reason(site):
    site.connect().publish("spanwatch/default/span/alerts", a_batch(a_run(), [an_entry(1, ALARM)]))
    [alert] = wait_for(lambda: site.api.get("/api/alerts", node="span"))
    assert "1, ALARM" in spanwatch("nodes", "--site", site.site.folder).stdout
    closing = ["alerts", "--site", site.site.folder, "--close", alert["id"], "--by", "inspector"]
    assert "a name and a reason" in spanwatch(*closing, expect=2).stderr
    site.deliver("span", "reports", [an_entry(1, a_report())])
    spanwatch(*closing, "--reason", "Bearing replaced.")
    assert site.api.get("/api/alerts", node="span") == []


def test_every_route_with_a_json_body_limits_it():
    routes = [route for router in ROUTERS for route in router.routes if route.body_field]
    assert routes and all(isinstance(route, JsonRoute) for route in routes)


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/api/sessions/end", "{}", 200, "Sessions ended"),
        ("/api/sessions/end", "", 400, "malformed"),
        ("/api/sessions/end", '{"name": ', 400, "malformed"),
        ("/api/sessions/end", '{"name": "\\ud800"}', 400, "malformed"),
        ("/api/accounts", '{"name": "Al", "role": "king", "password": ""}', 400, "`role`"),
        ("/api/alerts/close", '{"alerts": [true]}', 400, "`alerts.0`"),
        ("/api/alerts/changes", '{"versions": {"1": "x"}}', 400, "`versions.1`"),
        ("/api/alerts/shelve", '{"until": NaN}', 400, "malformed"),
        ("/api/alerts/polish", "{}", 422, "action"),
        ("/api/inspections/imports", '{"uploads": [], "seed": -1}', 400, "`seed`"),
        ("/api/rollouts", "[{}]", 400, "`0.site`"),
        pytest.param("/api/settings", " " * 4_000_001, 413, "4000000 bytes", id="large"),
        pytest.param("/session", " " * 4097, 413, "4096 bytes", id="large sign-in"),
    ],
)
def test_a_body_is_json_whatever_its_type_and_a_bad_one_is_refused(site, path, body, status, words):
    headers = {"Authorization": f"Bearer {site.site.read_token()}", "Content-Type": "text/plain"}
    answer = httpx.post(site.api.url + path, content=body, headers=headers, trust_env=False)
    assert answer.status_code == status
    assert words in answer.text
