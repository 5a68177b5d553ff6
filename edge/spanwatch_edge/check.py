"""`spanwatch-node check`: tries each part of a node, and says what to fix."""

import queue
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from spanwatch_edge import clock
from spanwatch_edge.config import Config
from spanwatch_edge.daemon import holding
from spanwatch_edge.sources.choice import open_source
from spanwatch_edge.sources.columns import temperature_column
from spanwatch_edge.sources.temperature import read_temperature_file
from spanwatch_edge.state import STATE_FILE, NodeState, recall
from spanwatch_edge.updates.models import ModelStore
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.locking import LockedError
from spanwatch_shared.protocol.link import Link
from spanwatch_shared.protocol.messages import Ack, Run, decode, encode_batch, to_json
from spanwatch_shared.protocol.signing import read_public_key
from spanwatch_shared.protocol.topics import Kind, topic
from spanwatch_shared.signal.units import GRAVITY

LISTEN_S = 3.0
PATIENCE_S = 5.0
GRAVITY_TOLERANCE = 0.2
"""Wider than the offsets of a cheap MEMS sensor, and far narrower than any mistake of unit or range."""


@dataclass(frozen=True)
class CheckResult:
    part: str
    verdict: Literal["ok", "warn", "FAIL"]
    message: str


class _DoubtError(Exception):
    """The node can run, but not as well as it should."""


def check_node(config: Config) -> Iterator[CheckResult]:
    checks = _Checks(config)
    parts: list[Callable[[], str]] = [
        checks.config,
        checks.sensor,
        checks.model,
        checks.broker,
        checks.clock,
    ]
    if config.temperature_file:
        parts.insert(2, checks.temperature)
    causes: set[str] = set()
    for part in parts:
        try:
            yield CheckResult(part.__name__, "ok", part())
        except _DoubtError as doubt:
            yield CheckResult(part.__name__, "warn", str(doubt))
        except (InputError, OSError) as error:
            yield CheckResult(
                part.__name__,
                "FAIL",
                "Not tried, for the cause above." if str(error) in causes else str(error),
            )
            causes.add(str(error))


class _Checks:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._hub_ahead_s: float | None = None

    def config(self) -> str:
        config = self._config
        folder = self._config.state_folder
        self._refuse_running_node()
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(b"0")
        if config.site_key is not None:
            read_public_key(config.site_key.read_bytes())
        free_mb = shutil.disk_usage(folder).free / 1e6
        if free_mb < config.outbox_mb:
            raise _DoubtError(
                f"{folder} has {free_mb:.0f} MB free; the outbox may need {config.outbox_mb:g}."
            )
        if config.site_key is None:
            raise _DoubtError(
                "There is no `site_key`, so every flash will be refused. `spanwatch enroll` writes one."
            )
        return f"Node {config.id} of site {config.site}; {free_mb:.0f} MB free in {folder}."

    def sensor(self) -> str:
        self._refuse_running_node()
        pieces = []
        times = []
        temperature_c = None
        with closing(open_source(replace(self._config, temperature_file=None))) as source:
            while (block := source.read()) is not None and not source.fault:
                if len(block.samples):
                    pieces.append(block.samples)
                    times.append(time.monotonic())
                    temperature_c = block.temperature_c
                heard_enough = sum(map(len, pieces)) >= 2 * LISTEN_S * block.rate_hz
                if (
                    times
                    and (heard_enough or times[-1] - times[0] >= LISTEN_S)
                    and np.isfinite(pieces[-1]).any()
                ):
                    break
        if source.fault:
            raise InputError(f"{source.fault} Check the sensor, its cable and its settings.")
        samples = np.concatenate(pieces)
        layout = source.layout
        usable = samples[np.isfinite(samples).all(axis=1)]
        if len(usable) < 0.9 * len(samples):
            raise InputError(
                f"Only {len(usable)} of {len(samples)} samples were usable. Check the baud and channels."
            )
        names = layout.channels or [f"column {column + 1}" for column in range(layout.count)]
        if flat := [
            name for name, spread in zip(names, np.ptp(usable, axis=0), strict=True) if spread == 0
        ]:
            raise InputError(f"The signal on {', '.join(flat)} never changes. Check its wiring.")
        rate = f"{layout.rate_hz:g} Hz"
        if source.live and times[-1] - times[0] >= LISTEN_S:
            measured_hz = sum(map(len, pieces[1:])) / (times[-1] - times[0])
            rate = f"about {measured_hz:.0f} Hz"
            if abs(measured_hz / layout.rate_hz - 1) > 0.1:
                raise InputError(
                    f"Samples come at {rate}, but `rate` is {layout.rate_hz:g}. Correct one of them."
                )
        levels = ", ".join(
            f"{rms:.2g} on {name}" for name, rms in zip(names, usable.std(axis=0), strict=True)
        )
        heard = f"{layout.name} gives {rate}; RMS in m/s²: {levels}."
        if layout.others:
            heard += f" It also measures {', '.join(layout.others)}."
        if source.live and layout.count >= 3:
            self._check_gravity(usable, heard)
        if temperature_c is None and temperature_column(self._config.channels) is not None:
            raise _DoubtError(f"{heard} Its `temperature` holds no possible value in °C.")
        return heard if temperature_c is None else f"{heard} It is at {temperature_c:.1f} °C."

    def temperature(self) -> str:
        assert self._config.temperature_file is not None
        return f"{self._config.temperature_file} says {read_temperature_file(self._config.temperature_file):.1f} °C."

    def model(self) -> str:
        with closing(open_source(self._config)) as source:
            models = ModelStore(self._config, source.layout)
        model = models.current()
        if models.alerts:
            raise InputError(models.alerts[-1].message)
        if model is None:
            raise _DoubtError(
                "There is none yet, so nothing is scored. Send one with `spanwatch flash`."
            )
        return f"{model.bundle.model_id} fits the source, and passes its self-test on {model.engine.name}."

    def broker(self) -> str:
        """Sends an empty batch, which the hub answers like any other."""
        self._refuse_running_node()
        config = self._config
        broker = self._config.open_broker()
        answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        probe = encode_batch(to_json(Run(secrets.token_hex(8), 0, "0", "0")), [])
        link = Link(
            broker,
            f"spanwatch-check-{secrets.token_hex(4)}",
            [topic(config.site, config.id, Kind.ACK)],
            lambda _topic, payload, _retained: answers.put(payload),
            lambda: link.publish(topic(config.site, config.id, Kind.ALERTS), probe),
        )
        link.start()
        deadline = time.monotonic() + PATIENCE_S
        try:
            while time.monotonic() < deadline and not link.problem:
                with suppress(queue.Empty):
                    self._hub_ahead_s = decode(Ack, answers.get(timeout=0.05)).time - time.time()
                    return f"{broker.url} admits the node, and the hub answers."
            if link.connected:
                raise InputError(
                    f"{broker.url} admits the node, but no hub answers. Check that `spanwatch hub` runs on this "
                    f"broker, that its site is named {config.site}, and that the node is not revoked."
                )
            raise InputError(
                link.problem or f"{broker.url} does not answer. Check the address and any firewall."
            )
        finally:
            link.stop()

    def clock(self) -> str:
        moment = clock.now()
        memo, _ = recall(NodeState, self._config.state_folder / STATE_FILE)
        advice = "Turn NTP on: timedatectl set-ntp true."
        if alert := clock.behind(memo.last_time, moment):
            raise InputError(f"{alert.message} {advice}")
        if self._hub_ahead_s is not None and abs(self._hub_ahead_s) > clock.JUMP_S:
            raise InputError(
                f"The clock differs from the hub's by {-self._hub_ahead_s:+.0f} s. {advice}"
            )
        if not clock.is_synchronised():
            raise _DoubtError(
                f"It says {clock.spell(moment.time)}, but is not synchronised. {advice}"
            )
        return f"{clock.spell(moment.time)}, synchronised."

    def _check_gravity(self, samples: Floats, heard: str) -> None:
        """A sensor at rest measures 1 g, which shows a wrong unit or scale that the spectra would hide."""
        config = self._config
        mean_g = float(np.linalg.norm(samples.mean(axis=0))) / GRAVITY
        found = f"{heard} The mean acceleration is {mean_g:.3g} g, but gravity is 1 g."
        if config.iio or config.adxl355 or config.epson:
            if abs(mean_g - 1) > GRAVITY_TOLERANCE:
                raise InputError(
                    f"{found} Check the sensor's supply, its driver's scale, and that no high-pass is on."
                )
            return
        # Lines may come from several sensors, each with its own 1 g, or from ones that pass no constant.
        has_constant = mean_g * GRAVITY > 3 * np.linalg.norm(samples.std(axis=0))
        if (
            has_constant
            and not 1 - GRAVITY_TOLERANCE
            <= mean_g
            <= (1 + GRAVITY_TOLERANCE) * samples.shape[1] ** 0.5
        ):
            raise _DoubtError(f"{found} Check `unit`.")

    def _refuse_running_node(self) -> None:
        try:
            with holding(self._config.state_folder):
                pass
        except LockedError as error:
            raise InputError(
                "The node is running, and holds its sensor and account. Stop it first."
            ) from error
