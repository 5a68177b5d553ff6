"""The manual's commands for a hub and a node, taken from its pages and run in the order of a site's life."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from spanwatch_host.site.client import HubClient
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.commands import spanwatch
from tests.rig import a_batch, a_run, an_entry
from tests.services import Process, find_program, free_port, wait_for

DOCS = Path(__file__).parents[2] / "docs"
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
}


def shown(page, start, stand_ins=None):
    """The first line of `page` that starts so, without its comment."""
    line = next(line for line in (DOCS / page).read_text().splitlines() if line.startswith(start))
    for example, stand_in in (stand_ins or {}).items():
        assert example in line
        line = line.replace(example, stand_in)
    return re.sub(r"\s+#.*", "", line)


def test_a_site_lives_by_the_manual(rig):
    def run(*where, **options):
        words = ["bash", "-euo", "pipefail", "-c", shown(*where)]
        done = subprocess.run(
            words, cwd=rig.folder, env=ENVIRONMENT, capture_output=True, text=True, **options
        )
        assert done.returncode == 0, f"{words[-1]}\n{done.stderr}"
        return done.stdout

    def start(line):
        return rig.own(Process("bash", "-c", f"exec {line}", cwd=rig.folder, env=ENVIRONMENT))

    find_program("curl", "curl")
    hub = start(shown("hub.md", "spanwatch hub --site site") + " --port 0 --broker-port 0")
    wait_for(lambda: "Connected to" in hub.log)
    rig.api = api = HubClient(rig.site)
    rig.callback(api.close)
    run("hub.md", "spanwatch enroll")
    wait_for(lambda: rig.node("pier-2"))
    run("baseline.md", "spanwatch record")
    run("node.md", "spanwatch simulate")
    node = start(shown("node.md", "spanwatch-node run --config site/"))
    wait_for(
        lambda: any(deed["received_s"] > 25 * 60 for deed in api.get("/api/nodes/pier-2/history")),
        120,
        1,
    )
    assert re.search(r"record .* \d+ of 120", run("baseline.md", "spanwatch baseline history"))
    run("baseline.md", "spanwatch record --node pier-2 --site site --minutes 1680")
    run("baseline.md", "spanwatch build --node")
    node.stop(signal.SIGINT)
    start(shown("node.md", "spanwatch-node run --config site/"))
    wait_for(lambda: rig.node("pier-2")["online"])
    assert "done" in run("baseline.md", "spanwatch flash")
    wait_for(lambda: rig.node("pier-2")["score"])
    assert re.search(r"pier-2 +B-12 +(healthy|watch)", run("hub.md", "spanwatch nodes"))
    assert run("reference/http-api.md", "sed ", {"http://127.0.0.1:8080": api.url}).startswith(
        "time,end_s,score,state"
    )
    assert "done" in run("hub.md", "spanwatch flash --rollback")

    rig.connect("none", broker=rig.site.hub_account_at(rig.site.settings().hub_broker)).publish(
        "spanwatch/default/pier-2/alerts",
        a_batch(a_run(), [an_entry(1, Alert("tilt", Severity.WARNING, "Tilted."))]),
    )
    [tilt] = wait_for(lambda: api.get("/api/alerts", q="tilt"))
    assert "Tilted." in run("alerts.md", "spanwatch alerts")
    assert "Tilted." not in run(
        "alerts.md", "spanwatch alerts --site site --close", {"7": str(tilt["id"])}
    )
    assert "Added" in run(
        "alerts.md", "spanwatch notify add", input=f"json://127.0.0.1:{free_port()}/"
    )
    run("dashboard.md", "spanwatch report", {"2026-12-31": "2126-12-31"})
    assert "Bearing replaced" in (rig.folder / "B-12.html").read_text()
    spanwatch("forecast", "simulate", "--bridges", 40, "--out", rig.folder / "inventory.csv")
    run("dashboard.md", "spanwatch inspections import", {"MD17.txt MD22.txt": "inventory.csv"})
    run("dashboard.md", "spanwatch link", {"100000010001010": "SIM-0001"})
    run("hub.md", "spanwatch backup", {"/mnt/": ""})
    run("hub.md", "spanwatch restore", {"/mnt/": "", "--site site": "--site again"})
    assert "SIM-0001" in (rig.folder / "again" / "site.json").read_text()
