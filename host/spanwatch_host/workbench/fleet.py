"""A model for each node of a fleet."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.building.plan import Plan
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.reporting.csv_files import write_records
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.runner import Failure, Runner, Workers, attempt
from spanwatch_host.workbench.ledger import Ledger, digest, shape_name, stamp
from spanwatch_host.workbench.sources import NodeRecordings
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.protocol.topics import check_name

_COLUMNS = (
    "model_id",
    "minutes",
    "widths",
    "parameters",
    "tflite_bytes",
    "loss",
    "signal_to_noise_db",
    "provisional",
)


def build_fleet(
    sources: Sequence[NodeRecordings],
    out: Path,
    reading: ReadOptions,
    plan: Plan,
    workers: Workers,
    seed: int = 0,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Write `NODE.swm` for each node and `fleet.csv`, whose rows it returns. A bundle that is up to date is kept."""
    ledger = Ledger(out)
    rows = {}
    keys = {}
    jobs = {}
    weather = reading.temperature and stamp([reading.temperature])
    reading = replace(reading, temperature=reading.temperature and reading.temperature.resolve())

    named_files = weather, (own := plan.training.file) and stamp([own])

    def key_of(source: NodeRecordings) -> str:
        return digest(
            check_name(source.node, "node's name"), source.stamp(), reading, named_files, plan, seed
        )

    def note(node: str, status: str, figures: dict[str, Any], reason: str | None = None) -> None:
        rows[node] = {
            "node": node,
            "status": status,
            **{name: figures.get(name) for name in _COLUMNS},
            "note": reason,
        }
        if (
            figures
        ):  # The ledger has the input's and output's widths too; every table gives the hidden ones.
            rows[node]["widths"] = "x".join(figures["widths"].split("x")[1:-1])

    def fail(node: str, failure: Failure) -> None:
        reason = failure.reason
        if (out / f"{node}.swm").exists():
            reason += " Its earlier bundle stays."
        note(node, "failed", {}, reason)

    for source in sources:
        node = source.node
        key = attempt(partial(key_of, source))
        if isinstance(key, Failure):
            fail(node, key)
        elif (figures := ledger.get(key)) and _model_id(out / f"{node}.swm") == figures["model_id"]:
            note(node, "kept", figures, figures["note"])
        else:
            keys[node] = key
            jobs[node] = partial(_build_node, source, reading, plan, seed)
    progress(f"Building {len(jobs)} of {len(sources)} models")
    with closing(Runner(workers, len(jobs))) as runner:
        for count, (node, result) in enumerate(runner.run(jobs), 1):
            if isinstance(result, Failure):
                fail(node, result)
            else:
                encoded, figures = result
                write_atomically(out / f"{node}.swm", encoded)
                ledger.put(keys[node], figures)
                note(node, "built", figures, figures["note"])
            progress(f"  {count}/{len(jobs)} {node}: {rows[node]['status']}")
    table = [rows[source.node] for source in sources]
    write_records(out / "fleet.csv", table)
    return table


def _build_node(
    source: NodeRecordings, reading: ReadOptions, plan: Plan, seed: int
) -> tuple[bytes, dict[str, Any]]:
    from spanwatch_host.building.pipeline import build
    from spanwatch_host.building.summary import in_words, summarise

    with source.open(reading) as recordings:
        bundle = build(
            [replace(each, node=source.node) for each in recordings],
            plan,
            np.random.default_rng(seed),
        )
    figures = summarise(bundle)
    warnings = [
        f"{name}: {text}"
        for name, text in in_words(figures)
        if name in ("Warning", "Unlike the rest")
    ]
    kept = {name: figures.get(name) for name in _COLUMNS}
    return bundle.encoded, {
        **kept,
        "widths": shape_name(figures["widths"]),
        "note": " ".join(warnings) or None,
    }


def _model_id(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.is_file() else None
