"""`spanwatch-node bench`: what each engine costs on this device, with this node's model."""

import dataclasses
import importlib
import multiprocessing
import platform
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spanwatch_edge import heap
from spanwatch_edge.config import Config
from spanwatch_edge.sources.base import Layout
from spanwatch_edge.updates.models import ModelStore
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import Bundle, load_bundle
from spanwatch_shared.bundle.engines import ENGINE_NAMES, open_engine
from spanwatch_shared.detector import Detector
from spanwatch_shared.detector.reports import REPORT_S
from spanwatch_shared.errors import InputError

REPORTS = 30


@dataclass(frozen=True)
class Cost:
    engine: str
    report_ms: float | None = None
    """The median time from a minute of signal to its scored report."""
    load_percent: float | None = None
    """Of one core, in real time."""
    start_s: float | None = None
    """Loading the model and the engine, and the self-test."""
    memory_mb: float | None = None
    problem: str = ""


def device_name() -> str:
    board = Path("/proc/device-tree/model")
    name = board.read_text(errors="replace").strip("\0\n") if board.exists() else platform.system()
    return f"{name}, {platform.machine()}, Python {platform.python_version()}"


def model_file(config: Config) -> Path:
    """The model that the node would run."""
    if config.state is not None and (
        active := ModelStore(config, Layout("", None, 0, 0)).record.active
    ):
        return config.state / "models" / f"{active}.swm"
    if config.model is None:
        raise InputError("There is no model to time. Flash one first, or pass --model.")
    return config.model


def bench(path: Path, engine: str = "auto", rate_hz: float | None = None) -> Iterator[Cost]:
    """Each engine runs in a new process, so that none is charged for another's memory, or dies of its crash."""
    bundle = load_bundle(path)
    rate_hz = rate_hz or bundle.rate_hz
    bundle.columns_for(None, len(bundle.channels), rate_hz, "The source")
    for name in ENGINE_NAMES if engine == "auto" else [engine]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            try:
                yield apart.submit(
                    _measure, path, name, rate_hz, _healthy_minute(bundle, rate_hz)
                ).result()
            except (InputError, BrokenExecutor) as error:
                yield Cost(
                    name,
                    problem=str(error) if isinstance(error, InputError) else "It crashes here.",
                )


def table_row(cost: Cost) -> str:
    if cost.problem:
        return f"{cost.engine:<13}{cost.problem}"
    return "{:<13}{:>10.1f} ms{:>15.3f}%{:>9.2f} s{:>8.0f} MB".format(*dataclasses.astuple(cost))


HEADING = f"{'engine':<13}{'per report':>13}{'load of a core':>16}{'start':>11}{'memory':>11}"


def _measure(path: Path, engine: str, rate_hz: float, minute: Floats) -> Cost:
    importlib.import_module("spanwatch_edge.daemon")  # A running node holds all of this too.
    heap.keep_small()
    started = time.perf_counter()
    bundle = load_bundle(path)
    detector = Detector(bundle, open_engine(bundle, engine))
    start_s = time.perf_counter() - started
    heap.give_back()
    times_s = []
    for _number in range(REPORTS + int(bundle.decision_s / REPORT_S)):
        wall_s = time.perf_counter()
        cpu_s = time.process_time()
        if any(report.score is not None for report in detector.feed(Block(minute, rate_hz))):
            times_s.append((time.perf_counter() - wall_s, time.process_time() - cpu_s))
    if not times_s:
        raise InputError(
            "The model scores none of the made-up signal, so there is nothing to time."
        )
    walls_s, cpus_s = zip(*times_s, strict=True)
    load_percent = 100 * statistics.mean(cpus_s) / REPORT_S
    return Cost(engine, 1e3 * statistics.median(walls_s), load_percent, start_s, heap.resident_mb())


def _healthy_minute(bundle: Bundle, rate_hz: float) -> Floats:
    """Noise with the baseline's spectrum. White noise would be `too_quiet`, and never reach the engine."""
    count = len(bundle.channels)
    length = round(REPORT_S * rate_hz)
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal((count, length)))
    at_hz = np.fft.rfftfreq(length, 1 / rate_hz)
    logs = np.array(
        [
            np.interp(at_hz, bundle.spectrum.grid_hz, each)
            for each in bundle.baseline.reference[:count]
        ]
    )
    outside = (at_hz < bundle.spectrum.low_hz) | (at_hz > bundle.spectrum.high_hz)
    for band in bundle.baseline.other_bands:
        own = outside & (band.spectrum.low_hz <= at_hz) & (at_hz <= band.spectrum.grid_hz[-1])
        logs[:, own] = [
            np.interp(at_hz[own], band.spectrum.grid_hz, each) for each in band.reference[:count]
        ]
    spectrum *= np.exp(logs / 2)
    level = np.sqrt(np.exp(bundle.sensor.usual_floor) * rate_hz / 2)
    samples: Floats = np.fft.irfft(spectrum, length).T * level + bundle.sensor.offset
    return samples
