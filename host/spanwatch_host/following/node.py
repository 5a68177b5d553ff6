"""Runs a node on a logger's folder."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from spanwatch_edge.config import Config, load_config_without_sensor
from spanwatch_edge.daemon import Supervisor, holding
from spanwatch_host.following.folders import open_folder
from spanwatch_host.following.ledger import LEDGER_FILE, Ledger
from spanwatch_host.following.notices import Notices
from spanwatch_host.following.source import FolderSource
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.errors import SpanwatchError

_KEPT_MODEL = "given.swm"


def follow(
    place: str,
    config_file: Path,
    options: ReadOptions,
    *,
    model: Path | None = None,
    once: bool = False,
    reword: Callable[[str], str] = str,
) -> bool:
    """Judge a folder's files as they come, until SIGTERM or SIGINT, or `once`. For the main thread.

    Return whether `once` made its whole pass.
    """
    supervisor = Supervisor()
    config = load_config_without_sensor(config_file)
    options = with_config(options, config)
    state = config.state_folder
    try:
        with holding(state), closing(Ledger(state)) as ledger, one_thread():
            config = replace(config, model=_lasting_model(model, config))
            folder = open_folder(place, state)
            notices = Notices(folder, reword)
            source = FolderSource(folder, config, options, ledger, notices, once=once)
            supervisor.run(config, source.monitor, source.updater, source.uplink)
    except sqlite3.DatabaseError as error:
        raise SpanwatchError(
            f"{state / LEDGER_FILE} cannot be used ({error}). If the disk has room, the file is damaged: delete "
            "it, and give `since` as the time of the node's last report."
        ) from error
    if once and source.has_undelivered:
        raise SpanwatchError(
            f"The hub has not stored all of the reports. They wait in {state} for the next run."
        )
    return source.has_ended


def _lasting_model(given: Path | None, config: Config) -> Path | None:
    """Keep a model that is given for the runs that name none. They would use up files, which are judged only once."""
    kept = config.state_folder / _KEPT_MODEL
    if given is None:
        return config.model or (kept if kept.exists() else None)
    write_atomically(kept, load_bundle(given).encoded)
    return given


def with_config(options: ReadOptions, config: Config) -> ReadOptions:
    """Let the config's `rate`, `unit` and `channels` stand in for options that are not given."""
    return replace(
        options,
        rate_hz=options.rate_hz or config.rate,
        unit=options.unit or config.unit,
        channels=options.channels or (tuple(config.channels) if config.channels else None),
    )
