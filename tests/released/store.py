"""Stores a sample of everything that users keep, for the tests of later releases: python -m tests.released.store

Run it once for each release, and never change what it wrote. All of the data is simulated.
"""

import json
import shutil
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from spanwatch_host.hub.services.notifications import targets
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.commands import spanwatch
from tests.models import signal
from tests.rig import Rig, a_report, a_run, an_entry
from tests.services import free_port, wait_for
from tests.web import WebServer

RATE_HZ = 50
BARE = ("--rate", RATE_HZ, "--unit", "m/s2")
ANSWERS = ("/api/alerts", "/api/alerts/log", "/api/nodes/pier/events", "/api/nodes/pier/history")
ANSWERS += ("/api/nodes/pier/captures", "/api/nodes/pier/flashes")
PINNED = (
    "/api/alerts?closed=true",
    "/api/alerts?closed=true&format=csv",
    "/api/alerts/log",
    "/api/alerts/log?format=csv",
)
PINNED += (
    "/api/nodes",
    "/api/nodes?format=csv",
    "/api/nodes/weir",
    "/api/nodes/weir/limits",
    "/api/nodes/west/events",
)
PINNED += (
    "/api/nodes/east/reports.csv",
    "/api/nodes/weir/history.csv",
    "/api/structures",
    "/api/structures?format=csv",
)
PINNED += ("/api/structure?id=B-12", "/api/notifications", "/api/refusals")
_UNKEPT = ("*.token", "*.password", "signing.key", "nodes", "bundles")
"""Secrets, which a hub makes afresh or does without, and copies of the bundle."""


def store_models(out, scratch):
    spanwatch("simulate", "--out", scratch / "healthy.csv", "--rate", RATE_HZ, "--minutes", 60)
    spanwatch("build", scratch / "healthy.csv", "--decision", 120, "--hidden", "24,16,24", "--size", 0.3,
              "--out", out / "bridge.swm")  # fmt: skip
    parts = [signal(3, rate_hz=RATE_HZ), signal(7, damage=0.3, rate_hz=RATE_HZ)]
    np.save(
        out / "signal.npy",
        np.concatenate([part - part.mean(axis=0) for part in parts]).astype(np.float16),
    )
    spanwatch(
        "score",
        "bridge.swm",
        "signal.npy",
        *BARE,
        "--engine",
        "numpy",
        "--out",
        "scores.csv",
        cwd=out,
    )
    spanwatch(
        "forecast", "simulate", "--bridges", 30, "--years", 6, "--out", scratch / "inventory.csv"
    )
    rows = [line.split(",") for line in (scratch / "inventory.csv").read_text().splitlines()]
    kept = [rows[0].index(name) for name in ("id", "year", "deck", "built", "material")]
    (out / "inventory.csv").write_text(
        "".join(",".join(row[at] for at in kept) + "\n" for row in rows)
    )
    spanwatch("forecast", "fit", "inventory.csv", "--out", "inventory.swf", cwd=out)
    spanwatch("forecast", "predict", "inventory.swf", "inventory.csv", "--until", int(rows[1][kept[1]]) + 10,
              "--id", "SIM-0001", "--out", "forecast.csv", cwd=out)  # fmt: skip


def store_site_and_node(out, rig):
    site = ("--site", rig.site.folder)
    replay = ("--replay", out / "signal.npy", "--speed", 0)
    rig.start_broker().start_hub()
    spanwatch("enroll", "pier", *site, "--structure", "SIM-0001")
    spanwatch("inspections", "import", out / "inventory.csv", *site)
    spanwatch(
        "notify", "add", *site, "--label", "Duty engineer", input=f"json://127.0.0.1:{free_port()}/"
    )
    spanwatch("record", "--node", "pier", "--minutes", 10, "--by", "Site engineer", *site)
    node = rig.start_node("pier", "--replay", out / "signal.npy", "--speed", 4, rate=RATE_HZ)
    wait_for(lambda: rig.node("pier")["online"])
    spanwatch("flash", out / "bridge.swm", "--node", "pier", *site)
    wait_for(lambda: rig.api.get("/api/nodes/pier/captures"))
    node.stop()
    assert rig.start_node("pier", *replay, rate=RATE_HZ).wait() == 0
    [alarm] = rig.api.get("/api/alerts")
    rig.api.post(
        f"/api/alerts/{alarm['id']}/acknowledge",
        {"person": "Site engineer", "reason": "Inspection booked"},
    )
    (out / "answers.json").write_text(
        json.dumps({path: rig.api.get(path) for path in ANSWERS}, indent=1) + "\n"
    )
    (out / "reports.csv").write_bytes(rig.api.text("/api/nodes/pier/reports.csv").encode())
    rig.hub.stop()
    node = rig.start_node("pier", *replay, rate=RATE_HZ)
    wait_for(lambda: "The replay has ended" in node.log)
    time.sleep(1)
    node.stop()
    bare = shutil.copytree(
        rig.site.folder, rig.folder / "bare", ignore=shutil.ignore_patterns(*_UNKEPT)
    )
    spanwatch("backup", "--site", bare, "--out", out / "site.zip")
    shutil.make_archive(out / "node", "zip", rig.folder / "pier")


def store_busy_site(out, rig):
    """A site whose alerts are in every state, with all that its API and downloads then said."""
    by = {"person": "Site engineer", "reason": "Seen."}
    now = time.time()
    rig.start_broker().start_hub()
    for place, name in enumerate(("east", "west", "weir")):
        spanwatch(
            "enroll",
            name,
            "--site",
            rig.site.folder,
            "--structure",
            "B-12" if place < 2 else "B-40",
        )
    wait_for(lambda: rig.node("weir"))
    rig.api.post("/api/nodes/weir/limits", by | {"measure": "tilt", "above": [0.5], "alarm": True})

    def send(name, kind, *bodies):
        first = 1 + len(rig.reports(name)) + len(rig.events(name))
        entries = [
            an_entry(seq, body, time=now - 600 + 60 * seq) for seq, body in enumerate(bodies, first)
        ]
        rig.deliver(name, kind, entries, runs.setdefault(name, a_run()))

    def handle(name, kind, action, **more):
        [alert] = wait_for(lambda: rig.alerts(name, kind))
        rig.api.post(f"/api/alerts/{alert['id']}/{action}", by | more)

    runs = {}
    with WebServer() as webhook:
        targets.add(rig.site, f"json://127.0.0.1:{webhook.port}/", "Duty engineer")
        low = a_report(
            state=State.ALARM,
            score=2.6,
            reason="The 3.90 Hz mode is 6.0% low.",
            frequencies_hz=[3.67],
        )
        send("east", "reports", a_report(frequencies_hz=[3.9]), low, low)
        wait_for(lambda: rig.alerts("east", "damage"))
        send("west", "reports", a_report(frequencies_hz=[3.9]), low, low)
        send("west", "alerts", Alert("event", Severity.WARNING, "A shock of 2 m/s².", peak=2.0))
        send("east", "alerts", Alert("disk", Severity.WARNING, "The card is full."))
        send("weir", "reports", a_report(tilt_deg=0.1), a_report(tilt_deg=0.9))
        send(
            "weir",
            "reports",
            a_report(state=State.SENSOR_FAULT, score=None, reason="It is flat.", tilt_deg=0.9),
        )
        wait_for(
            lambda: all(
                text in b"".join(webhook.requests) for text in (b"flat", b"tilt", b"shock")
            ),
            120,
        )
        time.sleep(2)
    handle("east", "damage", "acknowledge")
    handle("west", "event", "shelve", until=now + 360 * 86400)
    handle("east", "disk", "close")
    answers = {path: rig.api.text(path) for path in PINNED}
    (out / "busy.json").write_text(json.dumps({"time": now, "answers": answers}, indent=1) + "\n")
    rig.hub.stop()
    bare = shutil.copytree(
        rig.site.folder, rig.folder / "bare", ignore=shutil.ignore_patterns(*_UNKEPT)
    )
    spanwatch("backup", "--site", bare, "--out", out / "busy.zip")


def main():
    out = Path(__file__).with_name(version("spanwatch"))
    out.mkdir()
    with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch)) as rig:
        store_models(out, rig.folder)
        store_site_and_node(out, rig)
    with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch)) as rig:
        store_busy_site(out, rig)


if __name__ == "__main__":
    main()
