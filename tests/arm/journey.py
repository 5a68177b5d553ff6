"""What every ARM node must do: take a flash, score a damaged bridge as the host does, and raise the alert."""

import numpy as np
import psutil
import pytest

from spanwatch_host.site import enrolment, mosquitto
from spanwatch_shared.bundle.engines import open_engine
from tests.commands import spanwatch
from tests.models import reports_of, signal
from tests.services import Process, wait_for

PATIENCE_S = 300
SOURCE = 'replay = "signal.npy"\nrate = 100\nunit = "m/s2"\n'


def recording():
    return np.concatenate([signal(7), signal(12, seed=2, damage=0.3)])


def enroll(site, name, out):
    enrolment.enroll(site.site, name, "B-12", out=out)
    assert mosquitto.reload(site.site)
    with (out / "node.toml").open("a") as config:
        config.write(SOURCE)
    np.save(out / "signal.npy", recording())


def start_until(site, words, line):
    node = site.own(Process(*words))
    wait_for(lambda: line in node.log or not node.alive, PATIENCE_S)
    assert node.alive, node.log
    return node


def stop(node):
    """Only Docker passes a signal on to the node. A second process of the node's name is its trial of a flash."""
    outermost = psutil.Process(node.child.pid)
    within = (
        each for each in outermost.children(recursive=True) if each.name() == "spanwatch-node"
    )
    next(within, outermost).terminate()
    assert node.wait(PATIENCE_S) == 0


def take_a_flash(site, name, run_words, bundle):
    """The replay all but stands still meanwhile, so that the model sees it from its start in the next run."""
    node = start_until(site, [*run_words, "--speed", 0.01], "Connected to")
    wait_for(lambda: site.node(name).get("online"), PATIENCE_S)
    (model := site.folder / "span.swm").write_bytes(bundle.encoded)
    assert (
        "done"
        in spanwatch(
            "flash", model, "--site", site.site.folder, "--node", name, "--timeout", PATIENCE_S
        ).stdout
    )
    stop(node)


def assert_verdicts_match_the_hosts(site, name, engine, bundle):
    expected, stored = (
        reports_of(bundle, recording(), engine=open_engine(bundle, engine)),
        site.reports(name),
    )
    assert [report["state"] for report in stored] == [report.state for report in expected]
    # A waveform network follows the traffic, which is not the baseline's here.
    assert stored[6]["state"] in {
        "healthy",
        "watch" if bundle.features.kind == "waveform" else "healthy",
    }
    assert stored[-1]["state"] == "alarm"
    scores = [float(report["score"]) for report in stored if report["score"]]
    assert scores == pytest.approx(
        [report.score for report in expected if report.score is not None], rel=0.005
    )
    assert "damage" in [alert["kind"] for alert in site.api.get("/api/alerts", node=name)]
