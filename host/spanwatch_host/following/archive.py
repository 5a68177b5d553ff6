"""Gives a new node its past: a baseline from its logger's healthy years, and then a report for all of the files."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from spanwatch_edge.config import Config, load_config_without_sensor
from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.summary import in_words, summarise
from spanwatch_host.following.ledger import LEDGER_FILE
from spanwatch_host.following.node import follow, with_config
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.site import flashing
from spanwatch_host.site.client import HubClient
from spanwatch_host.site.flashes import FlashState
from spanwatch_host.site.folder import Site
from spanwatch_shared.bundle import save_bundle
from spanwatch_shared.errors import InputError, SpanwatchError

MODEL_FILE = "archive.swm"
"""In the node's state folder."""


@dataclass(frozen=True)
class HealthyYears:
    """The part of an archive that its owner vouches for, and how to build a model from it."""

    until: datetime
    plan: Plan
    seed: int = 0


def load_archive(
    folder: Path,
    config_file: Path,
    options: ReadOptions,
    baseline: HealthyYears | Path,
    *,
    site: Site,
    hub: HubClient,
    progress: Progress = silent,
    reword: Callable[[str], str] = str,
) -> str:
    """Build a model unless `baseline` is one, flash it, and follow the folder once. Return the node's id.

    A node that has been flashed keeps its model, so a second call only goes on where the first stopped.
    """
    config = load_config_without_sensor(config_file)
    if not folder.is_dir():
        raise InputError(
            f"There is no folder {folder}. Give the one that holds the logger's files."
        )
    is_flashed = _is_flashed(hub, config.id)
    _require_no_other_past(hub, config, is_flashed=is_flashed)
    model = config.state_folder / MODEL_FILE if isinstance(baseline, HealthyYears) else baseline
    if is_flashed:
        progress(f"{config.id} has been flashed already, and keeps that model.")
    else:
        flashing.signing_key(site)  # Before the build, which takes minutes.
        if isinstance(baseline, HealthyYears):
            _build(folder, config, options, baseline, model, progress)
        flashing.flash(site, hub, flashing.match_bundles([model], [config.id]))
    progress(f"Judging the files in {folder}. The node's page shows how far it has got.")
    # Files are judged only once, so they need a model even if the flash is slow to arrive.
    stand_in = model if model.exists() else None
    if not follow(str(folder), config_file, options, model=stand_in, once=True, reword=reword):
        raise SpanwatchError(
            f"The load of {config.id} was stopped before its last file. Run this again to go on."
        )
    last = flashing.flashes_of(hub, config.id)[-1]
    if last.state is not FlashState.DONE:
        raise SpanwatchError(
            f"{config.id} has not taken its flash, so it has no model for new files. "
            f"{last.reason or 'Check that it reaches its broker.'} Then run this again."
        )
    return config.id


def _is_flashed(hub: HubClient, node: str) -> bool:
    states = [each.state for each in flashing.flashes_of(hub, node)]
    return any(state.pending or state is FlashState.DONE for state in states)


def _require_no_other_past(hub: HubClient, config: Config, *, is_flashed: bool) -> None:
    """Refuse a node whose reports this would double, or whose files have been used up without a model."""
    known = hub.get(f"/api/nodes/{config.id}")
    if known["verdict_time"] is None:
        return
    if not (is_flashed or known["status"].get("model_id")):
        raise InputError(
            f"{config.id} has already reported without a model, and files are judged only once. "
            "Enrol a node of another name, and load the archive before that follows anything."
        )
    if not (config.state_folder / LEDGER_FILE).exists():
        raise InputError(
            f"The hub has reports of {config.id}, and {config.state_folder} does not say of which files, "
            "so they could be stored twice. Bring the node's state folder here, or enrol a node of another name."
        )


def _build(
    folder: Path,
    config: Config,
    options: ReadOptions,
    healthy: HealthyYears,
    path: Path,
    progress: Progress,
) -> None:
    reading = replace(with_config(options, config), until=healthy.until)
    recordings = [replace(each, node=config.id) for each in open_recordings(folder, reading)]
    bundle = build(recordings, healthy.plan, np.random.default_rng(healthy.seed), progress)
    for name, text in in_words(summarise(bundle)):
        progress(f"{name}: {text}")
    path.parent.mkdir(parents=True, exist_ok=True)
    save_bundle(bundle, path)
