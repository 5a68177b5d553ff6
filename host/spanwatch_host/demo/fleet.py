"""The demo's hub and nodes, as processes that it starts and ends."""

import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.demo.bridge import DAMAGE, MILD_C, NODES, columns, scene
from spanwatch_host.recordings.writing import write_replay
from spanwatch_host.running.progress import Progress
from spanwatch_host.simulation import Scene, simulate
from spanwatch_host.site.client import HubClient
from spanwatch_host.site.folder import Site, write_secret
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block
from spanwatch_shared.errors import SpanwatchError

SITE = "demo-site"
HEALTHY_MINUTES = 20
DAMAGED_MINUTES = 65
"""The hub compares an hour of the ratios between nodes with those that it has learnt."""

_SPANWATCH = (sys.executable, "-m", "spanwatch_host.cli")
_SPANWATCH_NODE = (sys.executable, "-m", "spanwatch_edge")
_WARMING_MINUTES = 6
_SENSOR = "--stdin --channels z,y,x,temperature --rate 100 --unit m/s2 --stall-s 600"
_MOST_MINUTES = 60
_PATIENCE_S = 600
"""Only for a step that will never end: a busy machine can make any of them slow."""
_BEAT_S = 0.25


class Fleet(ExitStack):
    """A hub with its embedded broker, and nodes that replay the past or read a simulated sensor from a pipe."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        super().__init__()
        self._folder = folder
        self._progress = progress
        self._site = Site(folder / SITE)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start_hub(self) -> None:
        command = f"hub --site {SITE} --port 0 --broker-port 0"
        self._progress(f"\n$ spanwatch {command} &")
        log = self._launch("hub", _SPANWATCH, command)
        self.wait_until(lambda: "Connected to" in log.read_text())
        self.hub = self.enter_context(closing(HubClient(self._site)))

    def take_flashes(self) -> None:
        """Run the nodes until each has the model that waits for it."""
        self._start_nodes(_SENSOR)
        for name in NODES:
            self.wait_until(partial(self._is_flashed, name))
        for name in NODES:
            process = self._processes.pop(name)
            process.terminate()
            process.wait()

    def _is_flashed(self, name: str) -> bool:
        return all(flash["state"] == "done" for flash in self.hub.get(f"/api/nodes/{name}/flashes"))

    def replay(self, start: float) -> None:
        """Give each node its own sensor's signal from the Unix time `start`: healthy, and then damaged."""
        healthy = simulate(scene(0), HEALTHY_MINUTES, 10, start=start)
        damaged = simulate(scene(DAMAGE), DAMAGED_MINUTES, 11, start=start + 60 * HEALTHY_MINUTES)
        blocks = [
            replace(block, temperature_c=MILD_C)
            for part in (healthy, damaged)
            for block in part.blocks()
        ]
        past = replace(healthy, blocks=lambda: iter(blocks))
        for name in NODES:
            write_replay(
                [past.select(columns(name), Scene().channels)], self._folder / f"{name}.npy"
            )
        self._start_nodes("--replay {name}.npy --keep-dates --speed 0")
        for name in NODES:
            if self._processes.pop(name).wait(_PATIENCE_S):
                raise SpanwatchError(
                    f"The demo stopped, replaying at {name}. See {self._folder / name}.log."
                )

    def scores(self, name: str, start: float) -> dict[int, float | None]:
        """Give a node's scores by the minute, counted from the Unix time `start`."""
        series = self.hub.get(
            f"/api/nodes/{name}/series", start=start + 1, end=time.time() + 60, points=10_000
        )
        minutes = [round((moment - start) / 60) for moment in series["time"]]
        return dict(zip(minutes, series["lines"]["score"]["high"], strict=True))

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
        started = time.time()
        minutes = _signal(scene(DAMAGE), seed=20)
        for block in islice(minutes, _WARMING_MINUTES):
            self._feed(block.samples)
        self.wait_until(
            lambda: all(node["score"] and node["verdict_time"] > started for node in self.nodes())
        )
        ending = threading.Event()
        sensors = threading.Thread(target=self._play_live, args=[minutes, ending], daemon=True)
        sensors.start()
        self.callback(sensors.join, 5)
        self.callback(ending.set)

    def _start_nodes(self, source: str) -> None:
        broker = self._site.settings().hub_broker
        for name in NODES:
            command = f"run --config {SITE}/nodes/{name}/node.toml --broker {broker} {source.format(name=name)}"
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
        thermometer = np.full(len(samples), MILD_C)
        for name in NODES:
            sensor = self._processes[name].stdin
            assert sensor is not None
            with suppress(OSError):  # `wait_until` names the node that died.
                np.savetxt(
                    sensor, np.column_stack([samples[:, columns(name)], thermometer]), fmt="%.7g"
                )

    def wait_until(self, condition: Callable[[], bool], patience_s: float = _PATIENCE_S) -> None:
        deadline = time.monotonic() + patience_s
        while not condition():
            for name, process in self._processes.items():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SpanwatchError(
                        f"The demo stopped, waiting for {name}. See {self._folder / name}.log."
                    )
            time.sleep(0.1)

    def _launch(self, name: str, program: tuple[str, ...], command: str) -> Path:
        log = self._folder / f"{name}.log"
        with log.open("a" if name in NODES else "w") as output:
            words = [*program, *shlex.split(command)]
            process = subprocess.Popen(
                words,
                bufsize=0,
                cwd=self._folder,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        self._processes[name] = self.enter_context(process)
        self.callback(
            process.wait
        )  # Before its input is closed, which a node would report as a sensor fault.
        self.callback(process.terminate)
        return log


def run_command(command: str, folder: Path, progress: Progress) -> None:
    """Show a `spanwatch` command, and run it in `folder`."""
    progress(f"\n$ spanwatch {command}")
    if subprocess.run([*_SPANWATCH, *shlex.split(command)], cwd=folder).returncode:
        raise SpanwatchError(f"The demo stopped at: spanwatch {command}")


def _signal(deck: Scene, seed: int) -> Iterator[Block]:
    """A minute in each block, without end."""
    for hour in count():
        yield from simulate(deck, _MOST_MINUTES, seed + 100 * hour).blocks()
