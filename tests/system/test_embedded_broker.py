import json

import psutil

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
    rig.start_node("pier", *flags)
    wait_for(lambda: rig.refusals("pier").get("revoked", 0) >= 3)
    assert len(rig.reports("pier")) == 20
    assert rig.hub.stop() == 0


def test_off_loopback_the_hub_does_not_start_without_a_certificate(tmp_path):
    assert "site init" in spanwatch("hub", "--site", tmp_path, "--host", "192.0.2.1", expect=2).stderr
