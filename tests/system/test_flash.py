"""Flashing, through the hub and a real Mosquitto."""

import hashlib
import itertools
import json
import os
import sys
from dataclasses import replace

import numpy as np
import pytest

from spanwatch_host.site import flashing
from spanwatch_host.site.enrolment import hand_to_workstation
from spanwatch_shared.bundle import MAX_BUNDLE_BYTES, load_bundle, save_bundle
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import FlashOrder, encode
from spanwatch_shared.protocol.signing import new_key_pair, sign
from tests.commands import spanwatch
from tests.services import wait_for

POWER_CUT = """
import os, signal, threading
steps = 0
def cut_before_and_after(real):
    def step():
        global steps
        if "updater" == threading.current_thread().name:
            steps += 1
            if steps == {step}:
                os.kill(os.getpid(), signal.SIGKILL)
    return lambda *args, **options: (step(), real(*args, **options), step())[1]
os.replace = cut_before_and_after(os.replace)
"""


@pytest.fixture
def start(site, span, tmp_path):
    np.save(tmp_path / "healthy.npy", np.tile(span.healthy, (16, 1)))

    def start(name, *flags, **options):
        source = ["--replay", tmp_path / "healthy.npy", "--speed", 30]
        node = site.start_node(name, *source, *flags, rate=span.rate_hz, **options)
        wait_for(lambda: "Connected to" in node.log and site.node(name).get("online"))
        return node

    return start


def variant(span, folder, name, **changes):
    """Another bundle that fits the same signal, and its model id."""
    save_bundle(
        replace(load_bundle(span.model), origin={"name": name}, **changes),
        path := folder / f"{name}.swm",
    )
    return path, load_bundle(path).model_id


def flash(site, *words, expect=0):
    done = spanwatch("flash", *words, "--site", site.site.folder, "--json", expect=expect)
    return {each["node"]: (each["state"], each["reason"]) for each in json.loads(done.stdout)}


def runs_model(site, name, model_id):
    return wait_for(
        lambda: site.node(name)["status"]["model_id"] == model_id and site.node(name)["online"]
    )


def outcome(site, rollout):
    def finished():
        [result] = site.api.get(f"/api/rollouts/{rollout}")
        return result["finished"] and result

    return wait_for(finished)


def test_monitoring_goes_on_through_flashes_and_rollbacks_and_a_flash_outlives_a_restart(
    site, span, start, tmp_path
):
    (first, first_id), (second, second_id) = (variant(span, tmp_path, name) for name in "ab")
    configured_id = load_bundle(span.model).model_id
    flags = ["--model", span.model, "--speed", 300]
    node = start("pier", *flags)
    for words, model_id in [
        ([first], first_id),
        (["--rollback"], configured_id),
        ([first], first_id),
        ([second], second_id),
        (["--rollback"], first_id),
    ]:
        assert flash(site, *words, "--node", "pier")["pier"][0] == "done"
        wait_for(
            lambda model_id=model_id: (
                [row["model_id"] for row in site.reports("pier")[-1:]] == [model_id]
            )
        )
    gaps_s = np.diff([float(report["end_s"]) for report in site.reports("pier")])
    assert gaps_s.min() > 59.9 and gaps_s.max() < 120.1
    node.kill()
    assert first_id in start("pier", *flags).log


def test_an_alarm_outlives_a_restart_a_sensor_fault_and_a_flash(site, span, start, tmp_path):
    np.save(tmp_path / "damaged.npy", span.damaged)
    flags = ["--model", span.model, "--replay", tmp_path / "damaged.npy", "--speed", 0]
    assert site.start_node("cracked", *flags, rate=span.rate_hz).wait() == 0
    assert site.reports("cracked")[-1]["state"] == "alarm"
    node = start("cracked", "--speed", 1)
    assert (
        flash(site, variant(span, tmp_path, "new")[0], "--node", "cracked")["cracked"][0] == "done"
    )
    node.kill()
    np.save(
        tmp_path / "after.npy",
        np.concatenate([np.zeros_like(span.healthy[: int(180 * span.rate_hz)]), span.healthy]),
    )
    assert (
        site.start_node(
            "cracked", "--replay", tmp_path / "after.npy", "--speed", 0, rate=span.rate_hz
        ).wait()
        == 0
    )
    reports = site.reports("cracked")
    states = [
        state
        for state, _ in itertools.groupby(
            row["state"] for row in reports if row["run"] == reports[-1]["run"]
        )
    ]
    assert states[0] == "sensor_fault" and states.index("alarm") < states.index("healthy")
    assert site.node("cracked")["open_alarms"] == 1


def test_bad_flashes_are_refused_with_their_reason_and_change_nothing(site, span, start, tmp_path):
    start("target", "--model", span.model)
    data, counters, key = (
        variant(span, tmp_path, "good")[0].read_bytes(),
        itertools.count(1),
        site.site.signing_key.read_bytes(),
    )

    def order_for(content, signer=key, **changes):
        order = FlashOrder(
            "default", "target", next(counters), site.api.upload(content), len(content)
        )
        return sign(replace(order, **changes), signer)

    def refusal(order):
        [result] = flashing.follow(
            site.api, site.api.post("/api/rollouts", [order])["rollout"], 30, lambda _: None
        )
        assert result.state == "failed"
        return result.reason

    def kept_as(content):
        order = order_for(data)
        (site.site.bundles / f"{hashlib.sha256(data).hexdigest()}.swm").write_bytes(content)
        return order

    test = load_bundle(span.model).self_test
    wrong_answers = variant(
        span, tmp_path, "wrong", self_test=replace(test, outputs=test.outputs + 10)
    )[0]
    assert "not signed" in refusal(replace(order_for(data), signature=""))
    assert "another site's key" in refusal(order_for(data, new_key_pair()[0]))
    assert "altered" in refusal(replace(order_for(data), force=True))
    assert "altered" in refusal(kept_as(data[:-1] + b"!"))
    assert "truncated" in refusal(kept_as(data[:20_000]))
    assert "not a whole" in refusal(order_for(data[:20_000]))
    assert "too large" in refusal(order_for(data, size=MAX_BUNDLE_BYTES + 1))
    assert "another node" in refusal(order_for(data, site="south"))
    assert "built for node deck" in refusal(
        order_for(variant(span, tmp_path, "deck", node="deck")[0].read_bytes())
    )
    assert "self-test" in refusal(order_for(wrong_answers.read_bytes()))
    with pytest.raises(InputError, match="replayed"):
        refusal(order_for(data, counter=3))
    assert site.node("target")["status"]["model_id"] == load_bundle(span.model).model_id
    assert site.api.get("/api/alerts", node="target")[0]["kind"] == "flash"


def test_a_node_refuses_a_replayed_order_that_the_hub_takes_for_new(site, span, start, tmp_path):
    node, key = start("echo"), site.site.signing_key.read_bytes()
    sha256, size = site.api.upload(span.model.read_bytes()), span.model.stat().st_size
    site.connect().publish(
        "spanwatch/default/echo/flash", encode(sign(FlashOrder("default", "echo", 9, "", 0), key))
    )
    wait_for(lambda: "Flash 9 is running" in node.log)
    rollout = site.api.post(
        "/api/rollouts", [sign(FlashOrder("default", "echo", 8, sha256, size), key)]
    )["rollout"]
    assert "replayed" in outcome(site, rollout)["reason"]


def test_a_rollout_stops_at_its_first_failure_and_an_offline_node_catches_up(
    site, span, start, tmp_path
):
    start("misfit", "--channels", ",".join(f"other{i}" for i in range(span.healthy.shape[1])))
    start("near")
    start("away").stop()
    wait_for(lambda: not site.node("away")["online"])
    results = flash(site, span.model, "--node", "misfit", "near", "away", expect=1)
    assert [state for state, _ in results.values()] == ["failed", "cancelled", "cancelled"]
    assert "other0" in results["misfit"][1] and not site.node("near")["status"]["model_id"]

    bundles = {name: variant(span, tmp_path, name, node=name) for name in ("away", "near")}
    results = flash(site, *(path for path, _ in bundles.values()))
    assert results["near"][0] == "done" and "Offline" in results["away"][1]
    start("away")
    runs_model(site, "away", bundles["away"][1])
    assert (
        "--force"
        in spanwatch(
            "flash", bundles["away"][0], "--node", "near", "--site", site.site.folder, expect=2
        ).stderr
    )
    flash(site, bundles["away"][0], "--node", "near", "--force")
    runs_model(site, "near", bundles["away"][1])


def test_a_kill_at_any_step_leaves_the_old_model_or_the_new(site, span, start, tmp_path):
    node, survivors = start("frail"), []
    assert (
        outcome(site, flashing.flash(site.site, site.api, {"frail": span.model}))["state"] == "done"
    )
    old_id = load_bundle(span.model).model_id
    for step in itertools.count(1):
        path, new_id = variant(span, tmp_path, f"step{step}")
        node.stop()
        node = start("frail", "--engine", "numpy", prelude=POWER_CUT.format(step=step))
        rollout = flashing.flash(site.site, site.api, {"frail": path})
        wait_for(lambda node=node: not node.alive or " is running.\n" in node.log)
        if node.alive:
            break
        node = start("frail", "--engine", "numpy")
        survivors.append(
            {old_id: "old", new_id: "new"}[node.log.split("with model ")[1].split()[0]]
        )
        assert outcome(site, rollout)["state"] == "done"
        old_id = new_id
    assert [model for model, _ in itertools.groupby(survivors)] == ["old", "new"]


def test_an_engine_that_dies_is_passed_over_or_fails_the_flash_and_never_stops_the_node(
    site, span, start, tmp_path
):
    for package in ("ai_edge_litert", "onnxruntime"):
        (tmp_path / f"{package}.py").write_text(
            "import os, signal; os.kill(os.getpid(), signal.SIGILL)"
        )
    broken = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    node = start("old-processor", "--model", span.model, env=broken)
    assert "An engine crashed (signal 4)" in node.log and " on numpy." in node.log
    node = start("crashing", "--engine", "litert", env=broken)
    rollout = flashing.flash(site.site, site.api, {"crashing": span.model})
    assert "trial on litert crashed" in outcome(site, rollout)["reason"] and node.alive


def test_a_workstation_flashes_with_a_key_that_the_hub_does_not_have(rig, span, tmp_path):
    rig.start_hub(embedded=True)
    hand_to_workstation(rig.site, tmp_path / "desk")
    np.save(tmp_path / "healthy.npy", span.healthy)
    rig.start_node("pier", "--replay", tmp_path / "healthy.npy", rate=span.rate_hz)
    wait_for(lambda: rig.node("pier"))
    assert (
        "workstation"
        in spanwatch(
            "flash", span.model, "--node", "pier", "--site", rig.site.folder, expect=2
        ).stderr
    )
    spanwatch(
        "flash", span.model, "--node", "pier", "--site", tmp_path / "desk", "--hub", rig.api.url
    )
    runs_model(rig, "pier", load_bundle(span.model).model_id)
