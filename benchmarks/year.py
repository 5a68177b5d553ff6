"""How long each page takes on a simulated site with a year of history: python -m benchmarks.year [--days 365]"""

import argparse
import tempfile
import time
from datetime import date
from pathlib import Path
from urllib.parse import urlencode

import psutil

from spanwatch_host.demo.bridge import BRIDGE
from spanwatch_host.demo.history import simulate_history
from tests.past import bridge_models, import_inspections, keep_reporting
from tests.rig import Rig


def time_pages(rig, history):
    hub = psutil.Process(rig.hub.child.pid)
    first_day = date.fromtimestamp(history.story.period.start)
    pages = {
        "Fleet": ("/", {}),
        "Alerts": ("/alerts", {"closed": True}),
        "Node": ("/nodes/span-2", {}),
        "Its plot, a week": ("/api/nodes/span-2/plot", {"days": 7}),
        "Its plot, all": ("/api/nodes/span-2/plot", {"days": 0}),
        "Structure": ("/structure", {"id": BRIDGE}),
        "Report, 30 days": ("/api/report", {"id": BRIDGE}),
        "Report, all": ("/api/report", {"id": BRIDGE, "start": first_day}),
    }
    print(f"{'':18}  first  second (ms of the hub's CPU)")
    for name, (path, query) in pages.items():
        times_ms = []
        for _ in range(2):
            before_s = sum(hub.cpu_times()[:2])
            rig.api.content(f"{path}?{urlencode(query)}")
            times_ms.append(1000 * (sum(hub.cpu_times()[:2]) - before_s))
        print(f"{name:17}" + "".join(f"{each:8.0f}" for each in times_ms))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    models = bridge_models()
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        started_s = time.process_time()
        history = simulate_history(
            rig.site, models, seed=options.seed, end=time.time(), days=options.days
        )
        count = sum(node.report_count for node in history.nodes.values())
        print(f"{count:,} simulated reports took {time.process_time() - started_s:.0f} s of CPU")
        rig.start_broker().start_hub()
        keep_reporting(rig, history)
        import_inspections(rig)
        time_pages(rig, history)


if __name__ == "__main__":
    main()
