import json
import logging
import queue
from contextlib import ExitStack
from dataclasses import replace

import psutil
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from spanwatch_host.hub.services.ingest.embedded import HOST, choose_port, embedded_broker
from spanwatch_host.site.enrolment import enroll, revoke
from spanwatch_host.site.folder import Site
from spanwatch_shared.protocol.link import Broker, Link
from tests.commands import spanwatch
from tests.rig import noise_file
from tests.services import wait_for


def test_a_hub_needs_no_other_service_and_listens_on_loopback_alone(rig, tmp_path):
    rig.start_hub(embedded=True)
    sockets = psutil.Process(rig.hub.child.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"] * 2
    flags = ["--replay", noise_file(tmp_path / "a.npy", 20), "--speed", 0]
    assert rig.start_node("pier", *flags).wait() == 0
    assert len(rig.reports("pier")) == 20
    [node] = json.loads(spanwatch("nodes", "--site", rig.site.folder, "--json").stdout)
    assert (node["id"], node["state"], node["status"]["backlog"]) == ("pier", "silent", 0)

    spanwatch("revoke", "pier", "--site", rig.site.folder)
    wait_for(lambda: rig.node("pier")["state"] == "revoked")
    revoked = rig.start_node("pier", *flags)
    wait_for(lambda: "refused the account" in revoked.log)
    assert len(rig.reports("pier")) == 20
    assert rig.hub.stop() == 0


def test_off_loopback_the_hub_does_not_start_without_a_certificate(tmp_path):
    assert (
        "site init" in spanwatch("hub", "--site", tmp_path, "--host", "192.0.2.1", expect=2).stderr
    )


@pytest.fixture
def connect(tmp_path):
    """Starts clients of an embedded broker in this process, as its hub unless they name an account."""
    port, site = choose_port(0, 0), Site(tmp_path)
    site.create()
    hub = site.hub_account_at(f"mqtt://{HOST}:{port}")
    with embedded_broker(port, site), ExitStack() as stack:

        def start(name, subscription, account=hub, **options):
            inbox = queue.SimpleQueue()
            link = Link(
                account, name, [subscription], lambda *m: inbox.put(m[1]), lambda: None, **options
            )
            link.inbox = inbox
            link.start()
            stack.callback(link.stop)
            return link

        start.hub, start.site = hub, site
        yield start


def test_only_an_account_connects_and_it_speaks_and_hears_only_as_itself(connect):
    password = (enroll(connect.site, "pier", "B-12") / "password").read_text().strip()
    enroll(connect.site, "deck", "B-12")
    hub, pier = (
        connect("hub", "spanwatch/#"),
        replace(connect.hub, username="pier", password=password),
    )
    wait_for(lambda: hub.connected)
    refused = [
        connect("hub", "none", replace(pier, username=name)) for name in ("deck", "hub", "unknown")
    ]
    refused += [connect("hub", "none", Broker(HOST, pier.port))]
    refused += [connect("pier", "none", pier, will=("spanwatch/default/deck/status", b"offline"))]
    wait_for(lambda: all("refused the account" in link.problem for link in refused))
    node, listener = connect("hub", "spanwatch/default/pier/ack", pier), connect("other", "#", pier)
    wait_for(lambda: node.connected and "refused #" in listener.problem)
    for name in ("deck/reports", "pier/ack", "pier/reports"):
        node.publish(f"spanwatch/default/{name}", name.encode())
    assert hub.inbox.get(timeout=20) == b"pier/reports" and not hub.problem


def test_nodes_that_connect_at_once_are_all_served_at_the_first_try(connect, caplog):
    hub = connect("hub", "+/status")
    wait_for(lambda: hub.connected)
    hub.publish("pier/status", b"online", retain=True)
    assert hub.inbox.get(timeout=20) == b"online"
    nodes = [connect(f"node{number}", f"node{number}/ack") for number in range(20)]
    wait_for(lambda: all(node.connected for node in nodes))
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert connect("late", "+/status").inbox.get(timeout=20) == b"online"


def test_a_dead_connections_will_comes_before_the_node_that_replaces_it(connect):
    hub, stale = connect("hub", "+/status"), Client(CallbackAPIVersion.VERSION2, client_id="pier")
    stale.will_set("pier/status", b"offline", qos=1, retain=True)
    stale.username_pw_set(connect.hub.username, connect.hub.password)
    stale.connect(HOST, connect.hub.port)
    wait_for(lambda: stale.loop(0.05) == 0 and stale.is_connected() and hub.connected)
    node = connect("pier", "pier/ack")
    wait_for(lambda: node.connected)
    node.publish("pier/status", b"online", retain=True)
    assert hub.inbox.get(timeout=20) == b"offline"
    assert hub.inbox.get(timeout=20) == b"online"
    stale.socket().close()
    hub.publish("pier/ack", b"stored")
    assert node.inbox.get(timeout=20) == b"stored"
    assert connect("late", "+/status").inbox.get(timeout=20) == b"online"


@pytest.mark.parametrize("is_revoked_first", [True, False])
def test_old_hardware_that_stays_connected_is_shut_out_when_its_name_is_enrolled_again(
    connect, is_revoked_first
):
    def pier(client_id, **options):
        folder = enroll(connect.site, "pier", "B-12", **options)
        account = replace(
            connect.hub, username="pier", password=(folder / "password").read_text().strip()
        )
        link = connect(
            client_id,
            "spanwatch/default/pier/ack",
            account,
            will=("spanwatch/default/pier/status", b"will"),
        )
        wait_for(lambda: link.connected)
        return link

    hub = connect("hub", "spanwatch/#")
    old = pier("old")
    wait_for(lambda: hub.connected)
    if is_revoked_first:
        revoke(connect.site, "pier")
    new = pier("new", replacing=True)
    old.publish("spanwatch/default/pier/reports", b"old")
    wait_for(lambda: "refused the account" in old.problem or not hub.inbox.empty())
    new.publish("spanwatch/default/pier/reports", b"new")
    assert hub.inbox.get(timeout=20) == b"new"
