"""A node's memory, start, speed, uplink and disk writes: python -m benchmarks.node [--days 30]

Everything is measured on the real `spanwatch-node run`, pinned to one core, with a real Mosquitto and hub. The signal
is simulated, triaxial at 100 Hz, with six hours repeated to make the days. The model is `spanwatch build`'s default.
"""

import argparse
import os
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from spanwatch_host.simulation import Scene, simulate
from spanwatch_host.site import enrolment, flashing
from spanwatch_host.site.mosquitto import config_file, reload
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.bundle.engines import open_engine
from spanwatch_shared.detector import Detector
from tests.commands import SPANWATCH_NODE, spanwatch
from tests.rig import Rig
from tests.services import Process, free_port, wait_for

RAW_BYTES_PER_MINUTE = 3 * 100 * 4 * 60
STRETCH_MINUTES = 360


class Bench:
    def __init__(self, rig, model):
        self.rig, self.model, self.count = rig, model, 0
        self.blocks = list(simulate(Scene(), STRETCH_MINUTES, seed=1).blocks())
        self.stretch = np.concatenate([block.samples for block in self.blocks]).astype("f4")

    def recording(self, minutes):
        path, rows = self.rig.folder / f"{minutes}.npy", minutes * 6000
        if not path.exists():
            with path.open("wb") as file:
                np.lib.format.write_array_header_1_0(
                    file, {"descr": "<f4", "fortran_order": False, "shape": (rows, 3)}
                )
                for start in range(0, rows, len(self.stretch)):
                    self.stretch[: rows - start].tofile(file)
        return path

    def start(self, *flags, **options):
        self.count += 1
        self.name = f"bridge-12-pier-{self.count}"
        folder = enrolment.enroll(self.rig.site, self.name, "B-12")
        reload(self.rig.site)
        time.sleep(0.3)
        usual = [
            "--config",
            folder / "node.toml",
            "--model",
            self.model,
            "--rate",
            100,
            "--unit",
            "m/s2",
        ]
        self.started = time.monotonic()
        node = self.rig.own(
            Process(
                "taskset",
                "-c",
                max(os.sched_getaffinity(0)),
                SPANWATCH_NODE,
                "run",
                *usual,
                *flags,
                **options,
            )
        )
        return node, psutil.Process(node.child.pid)

    def long_replay(self, engine, days, broker_up):
        flags = [] if broker_up else ["--broker", f"mqtts://127.0.0.1:{free_port()}"]
        node, process = self.start(
            "--replay", self.recording(days * 1440), "--speed", 0, "--engine", engine, *flags
        )
        memory_mb = []
        while "replay has ended" not in node.log:
            assert node.alive, node.log
            memory_mb.append(process.memory_info().rss / 1e6)
            cpu_s, peak_mb = sum(process.cpu_times()[:2]), high_water_mb(process)
            time.sleep(0.1)
        wall_s = time.monotonic() - self.started
        if broker_up:
            assert node.wait() == 0 and len(self.rig.reports(self.name)) == days * 1440
        node.stop()
        tenth = len(memory_mb) // 10
        print(
            f"{engine}, broker {'up' if broker_up else 'down'}, {days} days: {memory_mb[2 * tenth]:.1f} MB a fifth in, "
            f"{memory_mb[-1]:.1f} at the end, {peak_mb:.1f} at its peak; {days * 86400 / wall_s:,.0f}× real time "
            f"({days * 86400 / cpu_s:,.0f}× by CPU time)"
        )

    def start_and_flash(self, engine):
        times_s = []
        for _ in range(5):
            node, process = self.start(
                "--replay", self.recording(1440), "--speed", 600, "--engine", engine
            )
            wait_for(lambda node=node: "is running" in node.log, every_s=0.005)
            times_s.append(time.monotonic() - self.started)
            if len(times_s) < 5:
                node.stop()
        wait_for(lambda: self.rig.node(self.name).get("online"))
        started = time.monotonic()
        rollout = flashing.flash(self.rig.site, self.rig.api, {self.name: self.model})
        assert flashing.follow(self.rig.api, rollout, 30, lambda _: None)[0].state == "done"
        flash_s = time.monotonic() - started
        time.sleep(2)
        print(
            f"{engine}: running in {statistics.median(times_s):.2f} s (median of 5); a flash of "
            f"{self.model.stat().st_size / 1e3:.0f} kB takes {flash_s:.1f} s, "
            f"and leaves {process.memory_info().rss / 1e6:.1f} MB"
        )
        node.stop()

    def bare_detector(self):
        bundle = load_bundle(self.model)
        detector, started = Detector(bundle, open_engine(bundle, "numpy")), time.process_time()
        for block in self.blocks * 4:
            detector.feed(block)
        speed = 4 * STRETCH_MINUTES * 60 / (time.process_time() - started)
        print(f"Baseline, the bare detector on NumPy: {speed:,.0f}× by CPU time")

    def uplink_and_disk(self, minutes=200):
        """Slow enough that each report has its own message and its own commit, as in real time."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            counts = [0, 0]
            threading.Thread(
                target=relay, args=[listener, self.rig.broker.port, counts], daemon=True
            ).start()
            via = f"mqtts://127.0.0.1:{listener.getsockname()[1]}"
            node, process = self.start(
                "--replay", self.recording(minutes), "--speed", 400, "--broker", via
            )
            wait_for(lambda: "state is now healthy" in node.log)
            time.sleep(0.5)
            marks = []
            for pause_s in (0, 0.12 * minutes):
                time.sleep(pause_s)
                marks.append(
                    (len(self.rig.reports(self.name)), *counts, process.io_counters().write_bytes)
                )
            node.stop()
        reports, up, down, written = np.diff(marks, axis=0)[0]
        status_and_pings = (len(str(self.rig.node(self.name)["status"])) + 70) / 10 + 24
        up = up / reports + status_and_pings
        print(
            f"Uplink, TLS included: {up:.0f} bytes a minute, {up / RAW_BYTES_PER_MINUTE:.2%} of the raw float32 signal "
            f"({status_and_pings:.0f} of them reckoned for statuses and pings); "
            f"downlink {down / reports:.0f} bytes a minute"
        )
        print(f"Disk: {written / reports * 1440 / 1e6:.0f} MB written a day")

    def alert_behind_backlog(self):
        """A week's backlog waits in the outbox. As it starts to drain, the sensor dies."""
        node, _ = self.start(
            "--replay",
            self.recording(7 * 1440),
            "--speed",
            0,
            "--broker",
            f"mqtts://127.0.0.1:{free_port()}",
        )
        wait_for(lambda: "replay has ended" in node.log, 300)
        node.stop()
        node = self.rig.own(Process(*node.words[:-6], "--stdin", stdin=subprocess.PIPE))
        wait_for(lambda: "Connected to" in node.log, every_s=0.005)
        time.sleep(0.3)
        raised = time.monotonic()
        node.child.stdin.close()
        wait_for(lambda: self.rig.api.get("/api/alerts", node=self.name), every_s=0.01)
        delay_s, stored = time.monotonic() - raised, len(self.rig.reports(self.name))
        wait_for(lambda: len(self.rig.reports(self.name)) == 7 * 1440, every_s=0.5)
        print(
            f"An alert was readable {delay_s:.2f} s after its cause, with {7 * 1440 - stored} reports still to come"
        )
        node.stop()


def high_water_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def relay(listener, port, counts):
    def copy(source, target, direction):
        with suppress(OSError):
            while data := source.recv(65536):
                counts[direction] += len(data)
                target.sendall(data)

    with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
        threading.Thread(target=copy, args=[far, near, 1], daemon=True).start()
        copy(near, far, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--days", type=int, default=30, help="each takes 104 MB of scratch space; 0 skips them"
    )
    parser.add_argument(
        "--model",
        type=Path,
        help="a bundle built from `spanwatch simulate`; by default one is built",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch)) as rig:
        model = options.model or rig.folder / "model.swm"
        if options.model is None:
            spanwatch("simulate", "--out", rig.folder / "healthy.csv")
            spanwatch("build", rig.folder / "healthy.csv", "--out", model)
        enrolment.init_site(rig.site, ["127.0.0.1"], mqtt_port=(port := free_port()))
        bench = Bench(rig.start_broker(config=config_file(rig.site), port=port).start_hub(), model)
        print(f"Load average {os.getloadavg()[0]:.1f}")
        bench.bare_detector()
        for engine in ("numpy", "litert"):
            bench.start_and_flash(engine)
            for broker_up in (True, False) if options.days else ():
                bench.long_replay(engine, options.days, broker_up)
        bench.uplink_and_disk()
        bench.alert_behind_backlog()


if __name__ == "__main__":
    main()
