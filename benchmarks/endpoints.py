"""Every page, endpoint and command of a hub, on a small site, the usual one and ten times that.

CPU is the hub's own for a request, and the command's own for a command.
"""

import argparse
import re
import shlex
import shutil
import tempfile
import threading
import time
from contextlib import ExitStack
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path

import httpx
import psutil

from benchmarks.inputs import BRIDGES, LAST_YEAR, bridge_id
from benchmarks.sites import OLDEST, fill_site
from benchmarks.timing import Cost, add_choices, compare_sizes, of_call, of_command
from spanwatch_host.forecast import simulate_inspections, write_inspections
from tests.commands import SPANWATCH
from tests.models import RATE_HZ, small_bundle
from tests.rig import Rig, noise_file
from tests.services import postgresql, wait_for

NODE = f"/api/nodes/{OLDEST}"
GETS = [
    "/", "/?q=sim-01", "/alerts", "/alerts?closed=true", "/alerts?closed=true&q=heard", f"/nodes/{OLDEST}",
    "/structure?id={bridge}", "/forecasts", "/forecasts?q=01", "/healthz", "/metrics", "/openapi.json",
    "/api/nodes", "/api/nodes?format=csv", NODE, f"{NODE}/reports.csv", f"{NODE}/series?days=1",
    f"{NODE}/series?days=7", f"{NODE}/series?days=0", f"{NODE}/events", f"{NODE}/events?format=csv",
    f"{NODE}/flashes", f"{NODE}/history", f"{NODE}/history.csv", f"{NODE}/captures", f"{NODE}/captures/{{capture}}",
    f"{NODE}/captures/{{capture}}/pieces", "/api/alerts", "/api/alerts?closed=true&format=csv", "/api/alerts/log",
    "/api/notifications", "/api/refusals", "/api/rollouts/1", "/api/report?id={first}&start=2000-01-01",
    "/api/inspections?id={bridge}", "/api/forecast", "/api/forecast/bridge?id={bridge}", "/api/forecast/ranking",
    "/api/forecast/ranking?format=csv", "/api/forecast/ranking?until={new_year}", "/api/forecast/outlook",
]  # fmt: skip
COMMANDS = {
    "nodes": "",
    "alerts": "",
    "enroll": "new-{number} --structure B-12",
    "link": "new-{number} --structure {first}",
    "revoke": "new-{number}",
    "record": f"--node {OLDEST} --minutes 0",
    "maintenance": f"--node {OLDEST} --until now",
    "baseline history": f"--node {OLDEST}",
    "baseline extend": f"--node {OLDEST} --out extended.swm",
    "baseline replace": f"--node {OLDEST} --since 2000-01-01 --reason Timing --out replaced.swm",
    "flash": "model.swm --node live",
    "flash --rollback": "--node live",
    "report": "{first} --from 2000-01-01 --out report.html",
    "notify add": "",
    "notify test": "",
    "notify list": "",
    "notify repeat": "60",
    "notify heartbeat": "--off",
    "notify remove": "1",
    "inspections import": "inventory.csv",
    "inspections fit": "",
    "backup": "--out site.zip",
}


def start_site(rig, size, database):
    folder = rig.folder
    if not (folder / "inventory.csv").exists():
        fill_site(rig.site, size, database)
        (folder / "model.swm").write_bytes(small_bundle().encoded)
        noise_file(folder / "noise.npy", 60)
        write_inspections(
            simulate_inspections(BRIDGES[size], last_year=LAST_YEAR), folder / "inventory.csv"
        )
    shutil.rmtree(rig.site.forecast / "answers", ignore_errors=True)
    rig.start_broker().start_hub()
    rig.start_node("live", "--replay", folder / "noise.npy", rate=RATE_HZ)
    wait_for(lambda: rig.api.get("/api/nodes", structure=""))
    if not rig.api.get("/api/forecast")["fitted"]:
        for words in (
            ["inspections", "import", "inventory.csv"],
            ["flash", "model.swm", "--node", "live"],
        ):
            of_command(SPANWATCH, *words, "--site", "site", cwd=folder)
    rig.api.get("/api/forecast/outlook")


def requests(rig, client, size):
    hub = psutil.Process(rig.hub.child.pid)
    bridges, years = count(2), count(LAST_YEAR + 20)
    fixed = {"capture": rig.api.get(f"{NODE}/captures")[-1]["id"], "first": bridge_id(1, size)}
    alerts = [each["id"] for each in rig.api.get("/api/alerts", limit=10_000)]
    handling = {"person": "Site engineer", "reason": "Seen."}

    def get(path):
        fresh = {
            "bridge": bridge_id(next(bridges), size),
            "new_year": next(years) if "new_year" in path else 0,
        }
        client.get(path.format(**fixed, **fresh)).raise_for_status()

    def post(path, **content):
        client.post(path, **content).raise_for_status()

    jobs = {f"GET {path}": partial(get, path) for path in GETS} | {
        "POST /api/alerts/N/acknowledge": partial(
            post, f"/api/alerts/{alerts[0]}/acknowledge", json=handling
        ),
        "POST /api/alerts/acknowledge": partial(
            post, "/api/alerts/acknowledge", json=handling | {"alerts": alerts}
        ),
        "POST /api/bundles": partial(post, "/api/bundles", content=small_bundle().encoded),
        "POST /api/sign-in-links": partial(post, "/api/sign-in-links"),
    }
    return {
        name: partial(of_call, job, repeats=3, cpu_clock=lambda: sum(hub.cpu_times()[:4]))
        for name, job in jobs.items()
    }


def commands(folder, size, webhook):
    def run(name, words, site="site"):
        words = words.format(number=number, first=bridge_id(1, size))
        return of_command(
            SPANWATCH, *shlex.split(f"{name} {words}"), "--site", site, cwd=folder, input=webhook
        )

    def set_up(*words):
        """On a copy of the site's settings, which must keep its key and its broker."""
        if words[0] == "init":
            for name in ("copy", "desk"):
                shutil.rmtree(folder / name, ignore_errors=True)
            shutil.copytree(
                folder / "site", folder / "copy", ignore=shutil.ignore_patterns("hub.db*")
            )
        return of_command(SPANWATCH, "site", words[0], "copy", *words[1:], cwd=folder)

    number = int(time.time())
    shutil.rmtree(folder / "restored", ignore_errors=True)
    jobs = {name: partial(run, name, words) for name, words in COMMANDS.items()}
    return jobs | {
        "restore": partial(run, "restore", "site.zip", "restored"),
        "site init": partial(set_up, "init", "--address", "localhost"),
        "site renew": partial(set_up, "renew"),
        "site workstation": partial(set_up, "workstation", "--out", "desk"),
    }


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.end_headers()


def restart(rig):
    """Until the hub is connected to its broker."""
    rig.hub.stop()
    return Cost(of_call(rig.start_hub).wall_s)


def costs_at(root, options, size):
    (root / size).mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        database = stack.enter_context(postgresql()) if options.postgresql else "sqlite"
        rig = stack.enter_context(Rig(root / size))
        start_site(rig, size, database)
        headers = {"Authorization": f"Bearer {rig.site.read_token()}"}
        client = stack.enter_context(
            httpx.Client(base_url=rig.api.url, headers=headers, trust_env=False, timeout=600)
        )
        webhook = stack.enter_context(HTTPServer(("127.0.0.1", 0), _Webhook))
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        stack.callback(webhook.shutdown)
        jobs = requests(rig, client, size) | commands(
            rig.folder, size, f"json://127.0.0.1:{webhook.server_port}/"
        )
        for name, job in (jobs | {"hub": partial(restart, rig)}).items():
            if re.search(options.only, name):
                yield name, job()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    store = parser.add_mutually_exclusive_group()
    store.add_argument("--folder", type=Path, help="keeps the sites, 3 GB, for another run")
    store.add_argument("--postgresql", action="store_true")
    add_choices(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare_sizes(options.sizes, partial(costs_at, options.folder or Path(scratch), options))


if __name__ == "__main__":
    main()
