"""While a real node is in alarm, the hub behaves so, and says nothing that is no longer true."""

import json
import resource
import shutil
import subprocess
import time
from datetime import UTC, datetime

import numpy as np
import pytest

from spanwatch_host.hub.services import backup
from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.site import flashing
from spanwatch_host.site.enrolment import enroll
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError
from tests.commands import spanwatch
from tests.models import CHANNELS, signal, small_bundle
from tests.rig import Rig, noise_file
from tests.services import free_port, wait_for
from tests.web import WebServer

HASTY = """
from spanwatch_host.hub.services.notifications import notifier
notifier.GATHER_S, notifier.ALARM_SPACING_S, notifier.WARNING_SPACING_S = 0.5, 0, 0
"""
IMPATIENT = """
from spanwatch_host.hub.domain import nodes
nodes.SILENT_AFTER_S = 5
from spanwatch_host.hub.domain.alerts import conditions
conditions.ALERT_AFTER_S = 5
"""
BY = {"person": "Site engineer", "reason": "Seen."}
LIVE = ("--stdin", "--channels", ",".join(CHANNELS), "--stall-s", 600)


@pytest.fixture(scope="module")
def running_site(tmp_path_factory):
    """With a webhook, whose messages `told` searches."""
    with Rig(tmp_path_factory.mktemp("site")) as rig, WebServer() as webhook:
        rig.start_broker().start_hub(prelude=HASTY)
        targets.add(rig.site, f"json://127.0.0.1:{webhook.port}/")
        rig.told = lambda words: [
            each for each in map(json.loads, webhook.requests) if words in each["message"]
        ]
        yield rig


@pytest.fixture
def play(site, span):
    return lambda name, *parts, **options: site.play(
        name, np.concatenate(parts), "--model", span.model, "--engine", "numpy", **options
    )


def handle(site, alert, action, **fields):
    site.api.post(f"/api/alerts/{alert['id']}/{action}", BY | fields)


def maintain(site, name, seconds):
    site.api.post(
        f"/api/nodes/{name}/history", BY | {"action": "maintenance", "until": time.time() + seconds}
    )


def test_a_live_alarm_cannot_be_closed_and_tells_again_when_it_grows_or_returns(site, span, play):
    enroll(site.site, "grows", "B-7")
    play("grows", span.damaged)
    [alert] = site.alerts("grows")
    assert "B-7 / grows" in wait_for(lambda: site.told("grows"))[0]["title"]
    with pytest.raises(InputError, match="still in alarm"):
        handle(site, alert, "close")
    by = ["--by", "Site engineer", "--reason", "Later."]
    until = datetime.fromtimestamp(time.time() + 5 * 86400, UTC).date()
    spanwatch("alerts", "--site", site.site.folder, "--shelve", alert["id"], "--until", until, *by)
    play("grows", span.damaged)
    assert site.alerts("grows")[0]["status"] == "shelved"

    play("grows", signal(15, seed=3, damage=0.5))
    [grown] = site.alerts("grows")
    assert grown["status"] == "new" and grown["message"].startswith("The score has grown from")
    wait_for(lambda: site.told(grown["message"][:100]))

    handle(site, alert, "shelve", until=time.time() + 86400)
    play("grows", span.healthy, span.damaged)
    [returned] = site.alerts("grows")
    assert (returned["status"], returned["times_raised"]) == ("new", 2) and returned[
        "message"
    ] != grown["message"]


def test_a_restart_on_a_repaired_bridge_announces_no_new_damage(site, span, play):
    play("repaired", span.damaged)
    [alert] = site.alerts("repaired")
    handle(site, alert, "acknowledge")
    play("repaired", span.healthy)
    [after] = site.alerts("repaired")
    assert (after["status"], after["times_raised"], after["message"]) == (
        "acknowledged",
        1,
        alert["message"],
    )
    handle(site, alert, "close")
    assert not site.node("repaired")["in_alarm"]


def test_an_alarm_stays_in_view_through_maintenance_and_silence_and_a_shock_is_never_quieted(
    site, span, play
):
    enroll(site.site, "works", "B-9")
    wait_for(lambda: site.node("works"))
    maintain(site, "works", 3600)
    struck = span.healthy[:12_000].copy()
    struck[9000, 0] += 30
    play("works", struck, span.damaged)
    [shock] = site.alerts("works")
    assert shock["kind"] == "event" and "reached 30 m/s²" in shock["message"]
    node = wait_for(lambda: (found := site.node("works"))["state"] == "silent" and found)
    reason = site.reports("works")[-1]["reason"]
    assert node["in_alarm"] and "was alarm" in node["why"] and reason in node["why"]
    assert 'class="alarmed"' in site.api.text("/?q=B-9") and "alarm is open at " in site.api.text(
        "/api/report?id=B-9"
    )
    maintain(site, "works", 0)
    assert (
        wait_for(lambda: site.alerts("works", "damage"))[0]["message"].count("below its baseline")
        == 1
    )


def test_an_alarm_that_arrives_late_is_in_the_report_of_its_own_period(site, span, tmp_path):
    enroll(site.site, "late", "B-3")
    np.save(tmp_path / "damaged.npy", span.damaged)
    then = time.time() - 40 * 86400
    earlier = (
        "import time; from spanwatch_edge import clock; clock.is_synchronised = lambda: True\n"
    )
    earlier += (
        "real = time.time; time.time = lambda: real() - 40 * 86400; clock.boot_id = lambda: 'aa'"
    )
    flags = [
        "--model",
        span.model,
        "--replay",
        tmp_path / "damaged.npy",
        "--speed",
        0,
        "--engine",
        "numpy",
    ]
    node = site.start_node(
        "late", *flags, "--broker", f"mqtt://127.0.0.1:{free_port()}", prelude=earlier
    )
    wait_for(lambda: "replay has ended" in node.log)
    node.stop()
    site.play("late", span.healthy[:100])
    [alert] = site.alerts("late", "damage")
    assert alert["occurred"] == pytest.approx(then, abs=600) and alert["opened"] == pytest.approx(
        time.time(), abs=600
    )
    days = [datetime.fromtimestamp(then + shift, UTC).date() for shift in (-86400, 86400)]
    assert "The state is now alarm" in site.api.text(
        "/api/report?id=B-3&start={}&end={}".format(*days)
    )
    assert "What was raised: damage at " in site.api.text("/api/report?id=B-3")


def test_a_node_three_years_behind_is_raised_and_plotted_by_the_hubs_clock(site, span):
    behind = (
        "import time; from spanwatch_edge import clock; clock.is_synchronised = lambda: False\n"
    )
    behind += "real = time.time; time.time = lambda: real() - 1096 * 86400 - 60"
    site.play("behind", span.healthy[:18_000], prelude=behind)
    assert "1,096 d behind" in site.alerts("behind", "wrong_clock")[0]["message"]
    assert site.api.get("/api/nodes/behind/series", days=1)["time"]
    site.play("behind", span.healthy[:6100])
    assert not site.alerts("behind", "wrong_clock")


def test_after_an_old_image_is_put_back_the_newest_reports_decide_and_it_is_flashed_again(
    site, span, tmp_path
):
    state, image = site.folder / "imaged", tmp_path / "image"
    site.play("imaged", span.healthy[:6000])
    shutil.copytree(state, image)
    site.play("imaged", span.healthy[:6000])
    for is_old_image in (False, True):
        node = site.start_node("imaged", *LIVE, "--engine", "numpy", stdin=subprocess.PIPE)
        wait_for(lambda node=node: "Connected to" in node.log and site.node("imaged")["online"])
        if not is_old_image:
            flashing.flash(site.site, site.api, {"imaged": span.model})
        wait_for(lambda node=node: " is running.\n" in node.log)
        wait_for(lambda: site.node("imaged")["status"]["model_id"] == small_bundle().model_id)
        np.savetxt(node.child.stdin, span.damaged if is_old_image else span.healthy[:48_000])
        node.child.stdin.flush()
        wait_for(
            lambda expected=("alarm" if is_old_image else "healthy"): (
                site.node("imaged")["state"] == expected
            )
        )
        node.stop()
        shutil.rmtree(state)
        shutil.copytree(image, state)
    assert {alert["kind"] for alert in site.alerts("imaged")} == {"model", "damage"}
    assert [flash["state"] for flash in site.api.get("/api/nodes/imaged/flashes")] == ["done"]


def test_two_nodes_from_one_card_are_raised_and_lose_no_report(site, tmp_path):
    flags = ["--replay", noise_file(tmp_path / "a.npy", 10), "--speed", 100]
    site.play("cloned", np.load(flags[1])[:100])
    shutil.copytree(site.folder / "cloned", tmp_path / "clone")
    twins = [
        site.start_node("cloned", *flags),
        site.start_node("cloned", *flags, "--state", tmp_path / "clone"),
    ]
    assert [twin.wait() for twin in twins] == [0, 0]
    assert site.alerts("cloned", "duplicate_node") and len(site.reports("cloned")) == 20


def test_a_restored_copy_gives_way_to_the_live_hub_and_its_commands_do_not_reach_it(site, tmp_path):
    backup.back_up(site.site, tmp_path / "site.zip")
    with Rig(tmp_path) as copy:
        backup.restore(tmp_path / "site.zip", copy.site)
        copy.site.notifications.unlink()
        assert "restored copy" in spanwatch("nodes", "--site", copy.site.folder, expect=2).stderr
        node = site.start_node(
            "steady", "--replay", noise_file(tmp_path / "a.npy", 60), "--speed", 500
        )
        copy.broker_url = site.broker_url
        copy.start_hub()
        wait_for(
            lambda: copy.alerts("hub", "duplicate_hub") and site.alerts("hub", "duplicate_hub")
        )
        assert node.wait() == 0
        assert (len(site.reports("steady")), copy.reports("steady")) == (60, [])
        assert "Another hub serves" in copy.api.text("/") and not site.node("hub")
    assert "The hub <span" in site.api.text("/alerts")


def test_a_full_disk_and_the_alarm_that_it_cannot_store_are_both_sent_once(site, span, tmp_path):
    np.save(tmp_path / "damaged.npy", np.concatenate([span.healthy, span.damaged]))
    resource.prlimit(site.hub.child.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    try:
        node = site.start_node(
            "unstored", "--model", span.model, "--replay", tmp_path / "damaged.npy", "--speed", 0
        )
        wait_for(lambda: site.told("ALARM unstored") and site.told("cannot store anything"))
        time.sleep(3)
        assert len(site.told("ALARM unstored")) == len(site.told("cannot store anything")) == 1
    finally:
        resource.prlimit(site.hub.child.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert node.wait() == 0 and site.alerts("unstored", "damage")


def test_after_a_restore_a_lost_alarm_is_raised_and_a_new_order_is_taken(rig, span):
    def feed(samples):
        np.savetxt(node.child.stdin, samples)
        node.child.stdin.flush()

    def record():
        order = rig.api.post("/api/nodes/pier/history", BY | {"action": "record", "minutes": 1})[
            "id"
        ]
        while json.loads(orders.inbox.get(timeout=30)[1])["id"] != order:
            pass
        time.sleep(0.5)
        feed(span.damaged[:12_000])
        wait_for(lambda: rig.api.get("/api/nodes/pier/history")[-1]["received_s"] >= 60)

    rig.start_broker().start_hub()
    orders = rig.connect("spanwatch/default/pier/order")
    node = rig.start_node(
        "pier", *LIVE, "--model", span.model, "--engine", "numpy", stdin=subprocess.PIPE
    )
    wait_for(lambda: rig.node("pier"))
    backup.back_up(rig.site, rig.folder / "site.zip")
    feed(span.damaged)
    wait_for(lambda: rig.alerts("pier", "damage"))
    record()
    rig.hub.kill()
    shutil.rmtree(rig.site.folder)
    backup.restore(rig.folder / "site.zip", Site(rig.site.folder))
    rig.start_hub()
    assert rig.alerts("pier") == []
    record()
    assert wait_for(lambda: rig.alerts("pier", "damage"))[0]["severity"] == "alarm"


def test_a_node_that_keeps_restarting_has_no_verdict_and_such_alerts_resolve_themselves(rig, span):
    def restarts_until_raised():
        rig.play("brownout", span.healthy[:5000], "--speed", 50)
        return rig.alerts("brownout", "no_verdict")

    def has_closed_itself(name, kind):
        log = rig.api.get("/api/alerts/log", node=name)
        return (kind, "close", "Spanwatch") in [
            (each["kind"], each["action"], each["person"]) for each in log
        ]

    rig.start_broker().start_hub(prelude=IMPATIENT)
    for name in ("away", "brownout"):
        rig.play(name, span.healthy[:48_000], "--model", span.model, "--engine", "numpy")
    # The first silence after a verdict earns a node time to warm up. Here it comes first, however fast the restarts.
    wait_for(lambda: time.time() > rig.node("brownout")["last_seen"] + 5)
    wait_for(restarts_until_raised)
    node = rig.start_node("brownout", *LIVE, stdin=subprocess.PIPE)
    found = wait_for(lambda: (found := rig.node("brownout"))["online"] and found)
    assert (found["state"], found["score"], found["last_state"]) == ("no_verdict", None, "healthy")
    node.stop()
    wait_for(lambda: rig.alerts("away", "silent"))
    for name, kind in (("away", "silent"), ("brownout", "no_verdict")):
        rig.play(name, span.healthy[:6100])
        # Five seconds later the node is silent again, so only the log is sure to show that the alert was closed.
        wait_for(lambda case=(name, kind): has_closed_itself(*case))
