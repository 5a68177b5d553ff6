"""The node's models: the one in its config, and the flashed ones that override it."""

import logging
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from spanwatch_edge.config import Config
from spanwatch_edge.sources.base import Layout
from spanwatch_edge.state import recall
from spanwatch_edge.updates.apart import CrashError, run_apart
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import Bundle, decode_bundle, load_bundle
from spanwatch_shared.bundle.engines import ENGINE_NAMES, Engine, open_engine
from spanwatch_shared.detector import Detector
from spanwatch_shared.detector.judge import meter_for
from spanwatch_shared.detector.reports import REPORT_S
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import MAX_COUNT, Alert, FlashResult, Severity, encode

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    """A bundle that has passed its self-test here, and fits the source."""

    bundle: Bundle
    engine: Engine
    columns: list[int]


@dataclass(frozen=True)
class FlashRecord:
    """Rewriting this file is the one step that switches models."""

    active: str = ""
    """SHA-256 of the flashed bundle in use; empty if none."""
    counter: int = 0
    """Of the last signed order that was taken up. Nothing at or below it is accepted again."""
    signature: str = ""
    result: FlashResult | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"([0-9a-f]{64})?", self.active) or not 0 <= self.counter < MAX_COUNT:
            raise ValueError("its model or counter is out of range")


def prepare(
    bundle: Bundle, config: Config, layout: Layout, *, force: bool, dry_run: bool = False
) -> LoadedModel:
    """An engine enters the node's own process only after it has run the model in another, since one can crash."""
    if bundle.node not in (None, config.id) and not force:
        raise InputError(
            f"The model was built for node {bundle.node}, not {config.id}. Build one from this node's signal, "
            "or flash it with --force."
        )
    columns = layout.columns_for(bundle)
    engine = config.engine
    if dry_run or engine != "numpy":
        engine = _surviving_engine(bundle, engine, layout.rate_hz if dry_run else None)
    meter_for(
        bundle
    )  # Its tables take a moment and megabytes to make: now, and not in the middle of monitoring.
    return LoadedModel(bundle, open_engine(bundle, engine), columns)


def _surviving_engine(bundle: Bundle, wanted: str, rate_hz: float | None) -> str:
    *others, last = (wanted, *ENGINE_NAMES[1:]) if wanted == "auto" else (wanted,)
    for name in others:
        try:
            return run_apart(partial(_try_engine, bundle.encoded, name, rate_hz), "An engine")
        except InputError as error:
            if name == "auto" and not isinstance(error, CrashError):
                raise
            log.warning("%s The node tries the next engine.", error)
    return run_apart(
        partial(_try_engine, bundle.encoded, last, rate_hz), f"The model's trial on {last}"
    )


def _try_engine(encoded: bytes, name: str, rate_hz: float | None) -> str:
    """Given a rate, the model must carry the whole pipeline for one window, beyond passing its self-test."""
    bundle = decode_bundle(encoded, "The bundle")
    engine = open_engine(bundle, name)
    if rate_hz:
        detector = Detector(bundle, engine)
        rng = np.random.default_rng(0)
        for _ in range(int(bundle.decision_s / REPORT_S) + 2):
            detector.feed(
                Block(
                    rng.normal(0, 0.01, (round(REPORT_S * rate_hz), len(bundle.channels))), rate_hz
                )
            )
    return engine.name


class ModelStore:
    """The `models` folder."""

    def __init__(self, config: Config, layout: Layout) -> None:
        if config.engine not in ("auto", *ENGINE_NAMES):
            raise InputError(
                f"There is no engine {config.engine!r}. Use auto, {', '.join(ENGINE_NAMES)}."
            )
        self._config = config
        self.layout = layout
        self._folder = config.state_folder / "models"
        self.record, self.alerts = recall(FlashRecord, self._folder / "flash.json")

    def current(self) -> LoadedModel | None:
        """The flashed model, or else the configured one. A flashed one that cannot run adds to `alerts`."""
        if not self.record.active:
            return self.configured()
        try:
            return prepare(
                load_bundle(self._path(self.record.active)), self._config, self.layout, force=True
            )
        except (InputError, OSError) as error:
            # The configured model is not a stand-in: it was replaced for a reason, and might raise a false alarm.
            message = (
                f"The flashed model cannot run, so nothing is scored until the next flash. {error}"
            )
            self.alerts.append(Alert("model", Severity.WARNING, message))
            return None

    def configured(self) -> LoadedModel | None:
        if self._config.model is None:
            return None
        return prepare(load_bundle(self._config.model), self._config, self.layout, force=False)

    def keep(self, sha256: str, data: bytes) -> None:
        write_atomically(self._path(sha256), data)

    def write(self, record: FlashRecord) -> None:
        write_atomically(self._folder / "flash.json", encode(record))
        self.record = record

    def tidy(self) -> None:
        for path in self._folder.glob("*.swm"):
            if path.stem != self.record.active:
                path.unlink(missing_ok=True)

    def _path(self, sha256: str) -> Path:
        return self._folder / f"{sha256}.swm"
