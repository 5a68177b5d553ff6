"""The whole product on a simulated bridge, by the commands that users run."""

import csv
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.libraries import require
from spanwatch_host.progress import Progress
from spanwatch_host.recordings.writing import write_replay
from spanwatch_host.simulation import Beam, Damage, Scene, simulate
from spanwatch_host.site.client import HubClient
from spanwatch_host.site.folder import Site, write_secret
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block
from spanwatch_shared.errors import InputError, SpanwatchError

BRIDGE = "SIM-0007"
"""Its id in the simulated inventory."""
NODES = {"span-1": 10.0, "span-2": 32.0, "span-3": 62.0}
"""Each node's position in metres. There is one on each span."""
DAMAGED_SPAN = 2
DAMAGE = 0.3
"""The share of stiffness lost at mid-span."""
SITE = "demo-site"

_SPANWATCH = (sys.executable, "-m", "spanwatch_host.cli")
_SPANWATCH_NODE = (sys.executable, "-m", "spanwatch_edge")
_HEALTHY_MINUTES, _DAMAGED_MINUTES = 80, 65
"""The hub learns the ratios between nodes from an hour, and compares an hour with that."""
_WARMING_MINUTES, _SHOWN_EVERY = 6, 10
_SENSOR = "--stdin --channels z,y,x --rate 100 --unit m/s2 --stall-s 600"
_MOST_MINUTES = 60
_PATIENCE_S = 600
"""Only for a step that will never end: a busy machine can make any of them slow."""
_BEAT_S = 0.25


def run_demo(folder: Path, progress: Progress, *, stay: bool = False) -> None:
    require("tensorflow", "keras")
    if folder.is_dir() and any(folder.iterdir()) and not (folder / SITE).is_dir():
        raise InputError(f"{folder} holds files that the demo did not write. Name a new folder with `folder`.")
    (folder / SITE).mkdir(mode=0o700, parents=True, exist_ok=True)
    damaged = f"span-{DAMAGED_SPAN}"
    at = f"--position {NODES[damaged]:g} --minutes 45"
    for command in (
        *(f"simulate --out recordings/{name}/baseline.csv --position {place:g}" for name, place in NODES.items()),
        f"simulate --out healthy.csv {at} --seed 1",
        f"simulate --out damaged.csv {at} --seed 2 --damage {DAMAGE} --span {DAMAGED_SPAN}",
        "fleet build recordings --out models",
        f"evaluate models/{damaged}.swm --healthy healthy.csv --damaged damaged.csv --report report.html",
    ):
        _run(command, folder, progress)
    progress(f"\nOne model's evaluation: {(folder / 'report.html').resolve().as_uri()}")
    show_fleet(folder, progress, stay=stay)


def show_fleet(folder: Path, progress: Progress, *, stay: bool = False) -> None:
    """Start a hub and the bridge's nodes, flash them from `models`, damage one span, and wait until it is named.

    With `stay`, they then run on in real time behind the dashboard, until Ctrl-C.
    """
    with _Fleet(folder, progress) as fleet:
        fleet.start()
        _run("forecast simulate --out inventory.csv --bridges 200", folder, progress)
        _run(f"inspections import inventory.csv --site {SITE} --no-wait", folder, progress)
        _run(f"flash {' '.join(f'models/{name}.swm' for name in NODES)} --site {SITE}", folder, progress)
        fleet.wait_until(lambda: all(node["status"]["model_id"] for node in fleet.nodes()))
        progress("\nThe nodes now replay the last hours' traffic, faster than it passed.")
        fleet.replay_past()
        _show_past(fleet, progress)
        fleet.wait_until(lambda: bool(fleet.hub.get("/api/structures")[0]["span"]))
        fleet.go_live()
        fleet.wait_until(lambda: not fleet.hub.get("/api/forecast")["fitting"], patience_s=math.inf)
        _run(f"structure {BRIDGE} --site {SITE}", folder, progress)
        _run(f"alerts --site {SITE}", folder, progress)
        progress("\nAll of this data is simulated.")
        if stay:
            _show_dashboard(fleet, progress)
    progress(f"To see the dashboard, with its open alert: spanwatch hub --site {shlex.quote(str(folder / SITE))}")


def _show_past(fleet: "_Fleet", progress: Progress) -> None:
    for minute, reports in enumerate(zip(*map(fleet.reports, NODES), strict=False), 1):
        if minute % _SHOWN_EVERY == 0:
            verdicts = (
                f"{name} {each['state']} {each['score'][:4]}" for name, each in zip(NODES, reports, strict=True)
            )
            progress(f"minute {minute:>3}   " + "".join(each.ljust(24) for each in verdicts).rstrip())
        if minute == _HEALTHY_MINUTES:
            progress(f"Span {DAMAGED_SPAN} now loses {DAMAGE:.0%} of its stiffness at mid-span.")


def _show_dashboard(fleet: "_Fleet", progress: Progress) -> None:
    if sys.stderr.isatty():
        progress(f"The dashboard: {fleet.sign_in_link()}")
        has_screen = sys.platform in ("darwin", "win32") or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if has_screen:  # Never a text browser.
            webbrowser.open(fleet.sign_in_page().as_uri())
    else:
        progress(f"The dashboard: {fleet.hub.url}. Sign in with {SITE}/hub.token.")
    with suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        progress("Ctrl-C ends the demo.")
        fleet.wait_until(lambda: False, patience_s=math.inf)


class _Fleet(ExitStack):
    """A hub with its embedded broker, and nodes that replay the past or read a simulated sensor from a pipe."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        super().__init__()
        self._folder = folder
        self._progress = progress
        self._site = Site(folder / SITE)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self) -> None:
        shutil.rmtree(self._site.folder, ignore_errors=True)
        command = f"hub --site {SITE} --port 0 --broker-port 0"
        self._progress(f"\n$ spanwatch {command} &")
        log = self._launch("hub", _SPANWATCH, command)
        self.wait_until(lambda: "Connected to" in log.read_text())
        self.hub = self.enter_context(closing(HubClient(self._site)))
        for span, (name, place) in enumerate(NODES.items(), 1):
            where = f"--structure {BRIDGE} --span {span} --position {place:g}"
            _run(f"enroll {name} --site {SITE} {where}", self._folder, self._progress)
        self._start_nodes(_SENSOR)
        self.wait_until(lambda: sum(node["online"] for node in self.nodes()) == len(NODES))

    def replay_past(self) -> None:
        """Each node's own sensor, healthy and then damaged, up to now."""
        for name in NODES:
            (process := self._processes.pop(name)).terminate()
            process.wait()
        damaged_at = time.time() - 60 * _DAMAGED_MINUTES
        healthy = simulate(_scene(0), _HEALTHY_MINUTES, 10, start=damaged_at - 60 * _HEALTHY_MINUTES)
        parts = (healthy, simulate(_scene(DAMAGE), _DAMAGED_MINUTES, 11, start=damaged_at))
        blocks = [block for part in parts for block in part.blocks()]
        past = replace(healthy, blocks=lambda: iter(blocks))
        for number, name in enumerate(NODES):
            write_replay([past.select(_columns(number), Scene().channels)], self._folder / f"{name}.npy")
        self._start_nodes("--replay {name}.npy --keep-dates --speed 0")
        for name in NODES:
            if self._processes.pop(name).wait(_PATIENCE_S):
                raise SpanwatchError(f"The demo stopped, replaying at {name}. See {self._folder / name}.log.")

    def reports(self, name: str) -> list[dict[str, str]]:
        return list(csv.DictReader(self.hub.text(f"/api/nodes/{name}/reports.csv").splitlines()))

    def nodes(self) -> list[dict[str, Any]]:
        return sorted(self.hub.get("/api/nodes"), key=lambda node: node["id"])

    def sign_in_link(self) -> str:
        return f"{self.hub.url}{self.hub.post('/api/sign-in-links', None)['path']}"

    def sign_in_page(self) -> Path:
        """A private file that leads to a link. On a browser's command line, other users could read the link."""
        page = self._site.folder / ".sign-in.html"
        write_secret(page, f'<meta http-equiv="refresh" content="0; url={self.sign_in_link()}">')
        return page

    def go_live(self) -> None:
        """Once the nodes have warmed up, samples come as they fall due, since a node measures their rate."""
        self._start_nodes(_SENSOR)
        minutes, wanted = _signal(_scene(DAMAGE), seed=20), {name: len(self.reports(name)) for name in NODES}
        for block in islice(minutes, _WARMING_MINUTES):
            self._feed(block.samples)
        self.wait_until(lambda: all(len(self.reports(name)) == wanted[name] + _WARMING_MINUTES for name in NODES))
        ending = threading.Event()
        sensors = threading.Thread(target=self._play_live, args=[minutes, ending], daemon=True)
        sensors.start()
        self.callback(sensors.join, 5)
        self.callback(ending.set)

    def _start_nodes(self, source: str) -> None:
        for name in NODES:
            command = f"run --config {SITE}/nodes/{name}/node.toml {source.format(name=name)}"
            self._progress(f"$ spanwatch-node {command} &")
            self._launch(name, _SPANWATCH_NODE, command)

    def _play_live(self, minutes: Iterator[Block], ending: threading.Event) -> None:
        started = time.monotonic()
        for block in minutes:
            sent = 0
            while sent < len(block.samples):
                if ending.wait(_BEAT_S):
                    return
                due = max(int((time.monotonic() - started) * block.rate_hz), sent)
                self._feed(block.samples[sent:due])
                sent = due
            started += len(block.samples) / block.rate_hz

    def _feed(self, samples: Floats) -> None:
        for number, name in enumerate(NODES):
            sensor = self._processes[name].stdin
            assert sensor is not None
            with suppress(OSError):  # `wait_until` names the node that died.
                np.savetxt(sensor, samples[:, _columns(number)], fmt="%.7g")

    def wait_until(self, condition: Callable[[], bool], patience_s: float = _PATIENCE_S) -> None:
        deadline = time.monotonic() + patience_s
        while not condition():
            for name, process in self._processes.items():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SpanwatchError(f"The demo stopped, waiting for {name}. See {self._folder / name}.log.")
            time.sleep(0.1)

    def _launch(self, name: str, program: tuple[str, ...], command: str) -> Path:
        log = self._folder / f"{name}.log"
        with log.open("a" if name in NODES else "w") as output:
            words = [*program, *shlex.split(command)]
            process = subprocess.Popen(
                words, bufsize=0, cwd=self._folder, stdin=subprocess.PIPE, stdout=output, stderr=output
            )
        self._processes[name] = self.enter_context(process)
        self.callback(process.wait)  # Before its input is closed, which a node would report as a sensor fault.
        self.callback(process.terminate)
        return log


def _run(command: str, folder: Path, progress: Progress) -> None:
    progress(f"\n$ spanwatch {command}")
    if subprocess.run([*_SPANWATCH, *shlex.split(command)], cwd=folder).returncode:
        raise SpanwatchError(f"The demo stopped at: spanwatch {command}")


def _signal(scene: Scene, seed: int) -> Iterator[Block]:
    """A minute in each block, without end."""
    for hour in count():
        yield from simulate(scene, _MOST_MINUTES, seed + 100 * hour).blocks()


def _scene(loss: float) -> Scene:
    beam = Beam(damage=Damage(loss, DAMAGED_SPAN) if loss else None)
    return Scene(beam=beam, channel_count=3 * len(NODES), places_m=tuple(NODES.values()))


def _columns(node_number: int) -> list[int]:
    return [3 * node_number + axis for axis in range(3)]
