"""A site as `site init` and `enroll` make it, on Mosquitto with TLS and accounts."""

import json
import shutil
import ssl
import subprocess
from contextlib import closing
from datetime import timedelta

import pytest

from spanwatch_host.site import certificates, enrolment
from spanwatch_host.site.client import HubClient
from spanwatch_host.site.folder import Site
from spanwatch_host.site.mosquitto import config_file
from spanwatch_shared.protocol.link import broker_at
from tests.commands import SPANWATCH, SPANWATCH_NODE, spanwatch
from tests.rig import Rig, a_batch, a_report, a_run, an_entry, noise_file
from tests.services import Process, free_port, wait_for


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("a secure site")) as rig:
        port = free_port()
        spanwatch(
            "site",
            "init",
            rig.site.folder,
            "--address",
            "127.0.0.1",
            "--name",
            "north",
            "--mqtt-port",
            port,
        )
        rig.source = [
            "--replay",
            noise_file(rig.folder / "a.npy", 3),
            "--speed",
            0,
            "--rate",
            100,
            "--unit",
            "g",
        ]
        yield rig.start_broker(config=config_file(rig.site), port=port).start_hub("--https")


def enroll(rig, name, *flags):
    reloads = rig.broker.log.count("Reloading config")
    spanwatch("enroll", name, "--site", rig.site.folder, "--structure", "B-12", *flags)
    wait_for(lambda: rig.broker.log.count("Reloading config") > reloads)
    return rig.site.folder / "nodes" / name


def run(rig, folder):
    return rig.own(Process(SPANWATCH_NODE, "run", "--config", folder / "node.toml", *rig.source))


def broker_finding(rig, folder, *flags):
    words = [
        SPANWATCH_NODE,
        "check",
        "--json",
        "--config",
        folder / "node.toml",
        *rig.source,
        *flags,
    ]
    done = subprocess.run(list(map(str, words)), capture_output=True, timeout=60)
    return next(each["message"] for each in json.loads(done.stdout) if each["part"] == "broker")


def account(rig, folder):
    password = (folder / "password").read_text().strip()
    return broker_at(rig.broker_url, ca=rig.site.ca, username=folder.name, password=password)


def test_an_enrolled_node_reports_over_tls_and_no_secret_is_logged(secure):
    folder = enroll(secure, "pier")
    assert run(secure, folder).wait() == 0
    assert secure.api.url.startswith("https://") and len(secure.reports("pier")) == 3
    wait_for(lambda: secure.node("pier")["structure"] == "B-12")
    secrets = [
        path.read_text().strip()
        for path in (folder / "password", secure.site.hub_password, secure.site.token)
    ]
    assert not any(
        secret in process.log + str(process.words)
        for secret in secrets
        for process in secure.processes
    )


def test_a_wrong_password_a_wrong_ca_and_no_account_fail(secure, tmp_path):
    folder, other = enroll(secure, "guest"), Site(tmp_path / "other")
    enrolment.init_site(other, ["127.0.0.1"], name="north")
    assert "the hub answers" in broker_finding(secure, folder)
    assert "refused the account" in broker_finding(
        secure, folder, "--password-file", other.hub_password
    )
    assert "certificate is not trusted" in broker_finding(secure, folder, "--ca", other.ca)
    assert (
        "refused the account"
        in secure.connect(broker=broker_at(secure.broker_url, ca=secure.site.ca)).problem
    )


def test_a_node_can_write_and_read_only_its_own_topics(secure):
    victim = secure.connect("#", broker=account(secure, enroll(secure, "victim")))
    rogue = secure.connect("#", broker=account(secure, enroll(secure, "rogue")))
    batch = a_batch(a_run(), [an_entry(1, a_report())])
    for name in ("victim/reports", "victim/ack", "victim/flash", "hub/hello", "rogue/reports"):
        rogue.publish(f"spanwatch/north/{name}", batch)
    assert rogue.inbox.get(timeout=20)[0] == "spanwatch/north/rogue/ack"
    assert secure.reports("victim") == []
    victim.publish("spanwatch/north/victim/reports", batch)
    name, payload = victim.inbox.get(timeout=20)
    assert (name, json.loads(payload)["stored"]) == ("spanwatch/north/victim/ack", [1])
    assert rogue.inbox.empty()


def test_a_revoked_node_is_shut_out_and_new_hardware_keeps_its_history(secure, tmp_path):
    old = shutil.copytree(enroll(secure, "deck"), tmp_path / "deck")
    assert run(secure, old).wait() == 0
    connected = secure.connect(broker=account(secure, old))
    spanwatch("revoke", "deck", "--site", secure.site.folder)
    wait_for(lambda: not connected.connected and secure.node("deck")["state"] == "revoked")
    connected.stop()
    assert run(secure, enroll(secure, "deck", "--replace")).wait() == 0
    assert "refused the account" in broker_finding(secure, old)
    assert [float(report["end_s"]) for report in secure.reports("deck")] == [60, 120, 180] * 2


def test_the_broker_serves_a_renewed_certificate_without_a_restart(secure):
    folder, reloads = enroll(secure, "late"), secure.broker.log.count("Reloading config")
    spanwatch("site", "renew", secure.site.folder)
    wait_for(lambda: secure.broker.log.count("Reloading config") > reloads)
    served = ssl.get_server_certificate(("127.0.0.1", secure.broker.port))
    assert served.strip() == secure.site.certificate.read_text().strip()
    assert run(secure, folder).wait() == 0


def test_a_site_remembers_its_broker_and_the_hub_renews_the_certificate_or_says_that_it_cannot(
    rig, monkeypatch
):
    def served(port):
        return certificates.served_expiry("127.0.0.1", port)

    monkeypatch.setattr(certificates, "SERVER_DAYS", 20)
    mqtt_port, port = free_port(), free_port()
    enrolment.init_site(rig.site, ["127.0.0.1"], mqtt_port=mqtt_port)
    folder, old_end = enrolment.enroll(rig.site, "pier", "B-12"), certificates.expiry(rig.site)
    hidden_key = rig.site.ca_key.rename(rig.folder / "ca.key")
    rig.start_broker(config=config_file(rig.site), port=mqtt_port)
    rig.hub = rig.own(
        Process(SPANWATCH, "hub", "--site", rig.site.folder, "--port", port, "--https")
    )
    wait_for(lambda: f"Connected to mqtts://127.0.0.1:{mqtt_port}" in rig.hub.log)
    rig.api = rig.enter_context(closing(HubClient(rig.site)))
    assert "cannot renew it" in wait_for(lambda: rig.alerts("hub", "certificate"))[0]["message"]
    rig.hub.stop()
    hidden_key.rename(rig.site.ca_key)
    rig.hub.start().wait_until_listening(port)
    wait_for(lambda: min(served(port), served(mqtt_port)) > old_end + timedelta(days=1000))
    wait_for(lambda: not rig.alerts("hub", "certificate"))
    rig.source = [
        "--replay",
        noise_file(rig.folder / "a.npy", 1),
        "--speed",
        0,
        "--rate",
        100,
        "--unit",
        "g",
    ]
    assert run(rig, folder).wait() == 0
