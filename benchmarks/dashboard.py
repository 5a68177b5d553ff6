"""How long each page takes while ingest runs: python -m benchmarks.dashboard [--postgresql] [--nodes 800]

The reports are simulated. One node has a year of them, with a single peak that the plot must keep. All of it goes
through Mosquitto and the hub's own ingest. Each request is timed on the wall clock and in the hub's CPU time, which
includes the ingest that goes on meanwhile. The baseline reads the same year's reports, one by one, from the store.
"""

import argparse
import os
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from itertools import cycle, takewhile
from pathlib import Path

import httpx
import msgspec
import psutil
from sqlalchemy import func, select

from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.hub.store.reports import in_order
from spanwatch_host.hub.store.schema import stale_hours
from spanwatch_host.site.folder import Member
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.commands import spanwatch
from tests.rig import Rig, a_batch, a_report, a_run, an_entry, seasonal_reports
from tests.services import postgresql, wait_for

PEAK = 7.5
_BRIDGES = cycle(range(1, 251))
"""So that no structure's page comes from the cache."""
PATHS = {
    "Fleet": "/",
    "Fleet, searched": "/?q=sim-01",
    "Alerts": "/alerts",
    "Alerts, searched": "/alerts?q=seen&closed=true&log_page=5",
    "Settings": "/settings",
    "Node": "/nodes/node-0",
    "Its plot, a day": "/api/nodes/node-0/series?days=1",
    "Its plot, a week": "/api/nodes/node-0/series?days=7",
    "Its plot, a year": "/api/nodes/node-0/series?days=366",
    "A new structure": "/structure?id=SIM-{:04}",
    "Forecasts": "/forecasts",
    "GET /api/nodes": "/api/nodes",
    "GET /metrics": "/metrics",
}


def fill(rig, names, days, bridges):
    """A year at the first node, and an open alert at every node, of which half have ten entries in the log."""
    with rig.site.editing() as settings:
        settings.nodes = {
            name: Member(f"SIM-{1 + at // 3:04}", "") for at, name in enumerate(names)
        }
    spanwatch("forecast", "simulate", "--bridges", bridges, "--out", rig.folder / "inventory.csv")
    spanwatch("inspections", "import", rig.folder / "inventory.csv", "--site", rig.site.folder)
    rig.deliver(
        names[0], "reports", seasonal_reports(days * 1440, time.time(), peaks={days * 500: PEAK})
    )
    link = rig.connect()
    for at, name in enumerate(names):
        alert = Alert(
            "tilt", Severity.WARNING, "The sensor has tilted by 0.6 degrees since the baseline."
        )
        alert = (
            alert
            if at % 100
            else Alert("damage", Severity.ALARM, "Mode 1 fell 4.1%.", State.ALARM, 3.0)
        )
        link.publish(f"spanwatch/default/{name}/alerts", a_batch(a_run(), [an_entry(1, alert)]))
    wait_for(lambda: len(rig.api.get("/api/alerts", limit=10_000)) == len(names))
    half = [each["id"] for each in rig.api.get("/api/alerts", limit=len(names) // 2)]
    for visit in range(10):
        rig.api.post(
            "/api/alerts/acknowledge",
            {"alerts": half, "person": "Site engineer", "reason": f"Seen {visit}."},
        )


def keep_reporting(rig, names, per_s, stop):
    link, runs, sent, started = (
        rig.connect(),
        {name: a_run(2) for name in names},
        0,
        time.monotonic(),
    )
    while not stop.wait(0.01):
        while sent < (time.monotonic() - started) * per_s:
            name, sent = names[sent % len(names)], sent + 1
            link.publish(
                f"spanwatch/default/{name}/reports",
                a_batch(runs[name], [an_entry(sent, a_report())]),
            )


def send_backlog(rig, stop):
    """A node that has been away sends its reports as fast as the hub takes them."""
    entries = seasonal_reports(10_000_000, time.time())
    rig.deliver("returning", "reports", takewhile(lambda _: not stop.is_set(), entries))


def measure(rig, repeats):
    hub = psutil.Process(rig.hub.child.pid)
    headers = {"Authorization": f"Bearer {rig.site.read_token()}"}
    print(f"{'':18} first  median   worst  hub CPU (ms); load average {os.getloadavg()[0]:.1f}")
    with httpx.Client(
        base_url=rig.api.url, headers=headers, trust_env=False, timeout=120
    ) as client:
        for name, path in [
            *PATHS.items(),
            ("Report on a year", "/api/report?id=SIM-0001&start=2000-01-01"),
        ]:
            times_ms, cpu_s = [], sum(hub.cpu_times()[:2])
            for _ in range(repeats if name in PATHS else 2):
                started = time.perf_counter()
                answer = client.get(path.format(next(_BRIDGES))).raise_for_status()
                times_ms.append(1000 * (time.perf_counter() - started))
            cpu_ms = 1000 * (sum(hub.cpu_times()[:2]) - cpu_s) / len(times_ms)
            figures = (times_ms[0], statistics.median(times_ms), max(times_ms), cpu_ms)
            print(
                f"{name:16}" + "".join(f"{each:8.0f}" for each in figures),
                f"{len(answer.content) / 1000:8.0f} kB",
            )
        highs = client.get(PATHS["Its plot, a year"]).json()["lines"]["score"]["high"]
    assert max(filter(None, highs)) == PEAK
    print(
        f"The year's one peak is among the plot's {len(highs)} points. Hub: {hub.memory_info().rss / 1e6:.0f} MB"
    )


def alert_during_a_fit(rig):
    link, run, delays_ms = rig.connect("spanwatch/default/node-1/ack"), a_run(3), []
    alert, status = (
        Alert("event", Severity.WARNING, "A shock."),
        rig.api.post("/api/forecast/fit?seed=1", None),
    )
    while status["fitting"]:
        started = time.perf_counter()
        link.publish(
            "spanwatch/default/node-1/alerts", a_batch(run, [an_entry(len(delays_ms), alert)])
        )
        while msgspec.json.decode(link.inbox.get(timeout=60)[1])["run"] != run.id:
            pass
        delays_ms.append(1000 * (time.perf_counter() - started))
        time.sleep(0.2)
        status = rig.api.get("/api/forecast")
    median_ms, worst_ms = statistics.median(delays_ms), max(delays_ms)
    print(
        f"During a fit, {len(delays_ms)} alerts were stored in {median_ms:.0f} ms, at worst {worst_ms:.0f} ms"
    )


def read_every_report(store, node):
    started = time.process_time()
    assert (
        max(each.body["score"] for _, page in in_order(store, node, dict) for each in page) == PEAK
    )
    print(
        f"Baseline, reading each report of that year: {1000 * (time.process_time() - started):,.0f} ms of CPU"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=800)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--bridges", type=int, default=3000)
    parser.add_argument(
        "--reports-per-s", type=float, default=133, help="Ten times what 800 nodes send."
    )
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    names, stop = [f"node-{number}" for number in range(options.nodes)], threading.Event()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(postgresql()) if options.postgresql else "sqlite"
        rig = stack.enter_context(Rig(folder)).start_broker("max_queued_messages 10000")
        rig.start_hub("--database", database)
        fill(rig, names, options.days, options.bridges)
        store = stack.enter_context(
            closing(Database(database_url(database, rig.site.folder / "hub.db")))
        )
        with store.reading() as connection:
            behind = connection.scalar(select(func.count()).select_from(stale_hours))
        print(
            f"{len(names)} nodes; {database.partition(':')[0]}; {behind} hours not yet summarised"
        )
        reporting = threading.Thread(
            target=keep_reporting, args=[rig, names, options.reports_per_s, stop]
        )
        reporting.start()
        stack.callback(reporting.join)
        stack.callback(stop.set)
        wait_for(lambda: all(node["score"] for node in rig.api.get("/api/nodes")), 200, every_s=1)
        measure(rig, options.repeats)
        alert_during_a_fit(rig)
        print("The pages again, while a backlog also arrives as fast as it can:")
        backlog = threading.Thread(target=send_backlog, args=[rig, stop])
        backlog.start()
        measure(rig, options.repeats)
        stop.set()
        backlog.join()
        read_every_report(store, names[0])


if __name__ == "__main__":
    main()
