import json
import os
import socket

from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.site import enrolment
from spanwatch_host.site.folder import Site
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.commands import spanwatch
from tests.rig import an_entry
from tests.services import wait_for
from tests.web import MailServer, WebServer

ALARM = Alert("damage", Severity.ALARM, "Mode 1 <b>fell</b>.", State.ALARM, 3.0)


def test_a_webhook_that_is_down_gets_its_alerts_in_the_end_and_across_a_restart(rig):
    webhook, heartbeat, site = (
        WebServer(),
        rig.enter_context(WebServer()),
        ["--site", rig.site.folder],
    )
    rig.start_broker().start_hub()
    spanwatch(
        "notify", "add", *site, input=f"json://127.0.0.1:{webhook.port}/secret-path?format=html\n"
    )
    spanwatch("notify", "heartbeat", *site, input=heartbeat.url)
    assert "secret-path" not in spanwatch("notify", "test", *site, expect=1).stdout
    for name in ("pier-1", "pier-2"):
        rig.deliver(name, "alerts", [an_entry(1, ALARM)])
    wait_for(lambda: "are failing" in rig.api.text("/") and heartbeat.requests)
    rig.hub.kill()
    with webhook:
        rig.hub.start()
        message = json.loads(wait_for(lambda: webhook.requests)[0])
        assert "ALARM: damage at 2 nodes (pier-1, pier-2)" in message["title"]
        assert "&lt;b&gt;fell" in message["message"]
        wait_for(lambda: rig.hub.log.count("Connected to") == 2)
        wait_for(lambda: "Nobody is being notified" not in rig.api.text("/"))
        spanwatch("notify", "test", *site)
        wait_for(lambda: rig.api.get("/api/notifications")["problems"] == [])
        assert len(webhook.requests) == 2
    assert "secret-path" not in rig.hub.log + rig.api.text("/api/notifications")
    assert rig.site.notifications.stat().st_mode & 0o777 == 0o600


def test_over_tls_a_crowd_fits_a_short_service_and_a_refused_address_costs_the_others_nothing(
    rig, span
):
    servers = Site(rig.folder / "servers")
    enrolment.init_site(servers, ["127.0.0.1"])
    webhook, mail = (
        WebServer(servers, most_bytes=1600),
        MailServer(servers, refused=["gone@example.org"]),
    )
    trust = dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(servers.ca))
    rig.start_broker().start_hub(
        "--public-url", "https://bridges.example.org/", env=os.environ | trust
    )
    enrolment.enroll(rig.site, "pier", "B-12")
    for number in range(12):
        rig.deliver(
            f"node-{number}",
            "alerts",
            [an_entry(1, Alert("tilt", Severity.WARNING, "It has tilted. " * 20))],
        )
    rig.play("pier", span.damaged, "--model", span.model, "--engine", "numpy")
    with webhook, mail:
        targets.add(rig.site, f"jsons://127.0.0.1:{webhook.port}/")
        addresses = "from=hub@example.org&to=gone@example.org,duty@example.org"
        targets.add(rig.site, f"mailtos://localhost:{mail.port}?mode=ssl&{addresses}")
        message = json.loads(wait_for(lambda: webhook.requests)[0])
        assert (
            message["message"].startswith("ALARM B-12 / pier")
            and "tilt at 12 nodes" in message["title"]
        )
        wait_for(lambda: mail.refusals >= 2 and mail.mails)
        [(recipient, received)] = mail.mails
        assert (
            recipient == "duty@example.org"
            and "ALARM: damage at 1 node (B-12)" in received["Subject"]
        )
        assert "https://bridges.example.org/alerts" in received.get_body(("plain",)).get_content()
        assert "are failing" in rig.api.text("/")
        handled = {
            "alerts": [each["id"] for each in rig.alerts()],
            "person": "Site engineer",
            "reason": "Seen.",
        }
        rig.api.post("/api/alerts/acknowledge", handled)
        mail.refused.clear()
        wait_for(lambda: "are failing" not in rig.api.text("/"))


def test_the_hub_tells_systemd_that_it_is_ready_and_advancing(rig, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0spanwatch-test-{os.getpid()}")
        manager.settimeout(20)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@spanwatch-test-{os.getpid()}")
        monkeypatch.setenv("WATCHDOG_USEC", "2000000")
        rig.start_hub(embedded=True)
        assert sorted(manager.recv(100) for _ in range(3)) == [
            b"READY=1",
            b"WATCHDOG=1",
            b"WATCHDOG=1",
        ]
