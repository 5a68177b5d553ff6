"""The jobs of a study, as workers run them: train a base model, or prune one."""

import time
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.evaluation.metrics import at_threshold, auc, roc, youden_threshold
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import unit_groups
from spanwatch_host.networks.pruning.criteria import keep_by
from spanwatch_host.networks.pruning.masks import only, rebuild
from spanwatch_host.networks.pruning.one_layer import layer_index, most_kept, search_layer
from spanwatch_host.networks.stored import from_stored, to_stored
from spanwatch_host.networks.training.fit import Rows
from spanwatch_host.reading.times import utc_seconds
from spanwatch_host.recordings import ReadOptions, Recording, open_recordings
from spanwatch_host.recordings.finding import find_files
from spanwatch_host.running.threads import one_thread
from spanwatch_host.workbench.ledger import shape_name, stamp
from spanwatch_host.workbench.studies.design import Base, Cell, Selection, Study
from spanwatch_host.workbench.timing import timed_fit, timed_training
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.network import KerasNetwork, Network
from spanwatch_shared.detector.reports import REPORT_S
from spanwatch_shared.errors import InputError

_ROC_POINTS = 101
_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Source:
    """All that one span's rows depend on. Workers read the files themselves, once."""

    sets: tuple[Selection, Selection | None, Selection, Selection]
    """Training, validation, healthy and damaged."""
    reading: ReadOptions
    features: FeatureChoice
    seed: int
    stamp: str
    folder: Path = field(repr=False)

    def open(self, selection: Selection) -> list[Recording]:
        reading = replace(self.reading, since=selection.since, until=selection.until)
        if reading.temperature:
            reading = replace(reading, temperature=self.folder / reading.temperature)
        return open_recordings([self.folder / place for place in selection.files], reading)


def source_of(study: Study, span: str, folder: Path, seed: int) -> Source:
    sets = (study.spans[span], study.validation, study.healthy, study.damaged)
    try:
        chosen = [
            (each, find_files(folder / place for place in each.files)) for each in sets if each
        ]
    except InputError as error:
        places = ", ".join(dict.fromkeys(place for each in sets if each for place in each.files))
        raise InputError(
            f"{error} This study reads {places} in {folder.resolve()}; choose that with `data`."
        ) from error
    for place, (one, files) in enumerate(chosen):
        for other, others in chosen[:place]:
            if (both := set(files) & set(others)) and not (
                _before(one, other) or _before(other, one)
            ):
                raise InputError(
                    f"{min(both)} is in two of span {span!r}, validation, healthy and damaged. "
                    "Give each its own files or dates."
                )
    files = [file for _, each in chosen for file in each]
    files += [folder / study.recordings.temperature] if study.recordings.temperature else []
    return Source(sets, study.recordings, study.features, seed, stamp(files), folder.resolve())


def _before(one: Selection, other: Selection) -> bool:
    if one.until is None or other.since is None:
        return False
    end, start = (utc_seconds(moment) for moment in (one.until, other.since))
    return end <= start


@dataclass(frozen=True)
class Material:
    rows: Rows
    healthy: Floats
    damaged: Floats


@lru_cache(maxsize=2)
def read_material(source: Source) -> Material:
    training, validation, healthy, damaged = source.sets
    plan = Plan(features=source.features, decision_s=REPORT_S)
    prepared = prepare(source.open(training), plan, np.random.default_rng(source.seed))
    rows = prepared.rows
    if validation:
        rows = Rows(
            np.concatenate([rows.training, rows.validation]),
            prepared.rows_of(source.open(validation)),
        )
    return Material(rows, *(prepared.rows_of(source.open(each)) for each in (healthy, damaged)))


@one_thread()
def train_base(
    study: Study, source: Source, base: Base
) -> tuple[Network | KerasNetwork, dict[str, Any]]:
    material = read_material(source)
    rng = np.random.default_rng(source.seed)
    network, seconds = timed_training(
        material.rows, replace(study.training, hidden=base.hidden or None), rng
    )
    _, false, caught = roc(_errors(network, material.healthy), _errors(network, material.damaged))
    sets = {**vars(material.rows), "healthy": material.healthy, "damaged": material.damaged}
    return to_stored(network), {
        "stages": {"base": {**_measure(network, material), "cpu_s": seconds}},
        "roc": np.interp(np.linspace(0, 1, _ROC_POINTS), false, caught).round(4).tolist(),
        "rows": {name: len(rows) for name, rows in sets.items()},
    }


@one_thread()
def run_cell(
    study: Study, source: Source, cell: Cell, stored: Network | KerasNetwork
) -> dict[str, Any]:
    base = from_stored(stored)
    material = read_material(source)
    rng = np.random.default_rng([source.seed, cell.seed])
    index = layer_index(base, cell.layer)
    start = time.process_time()
    history = []
    search = {}
    if cell.method == "ga":
        outcome = search_layer(
            base, index, material.rows.validation, cell.proportion, study.evolution, rng
        )
        keep_mask = outcome.keep_mask
        history = [float(f"{loss:.6g}") for loss in outcome.history]
        search = {"generations": len(history), "evaluations": outcome.evaluations}
    else:
        keep_mask = keep_by(
            cell.method,
            base,
            index,
            most_kept(unit_groups(base).widths[index], cell.proportion),
            rng,
        )
    network = rebuild(base, only(base, index, keep_mask))
    seconds = time.process_time() - start
    stages = {"pruned": {**_measure(network, material), "cpu_s": seconds, **search}}
    if cell.fine_tune:
        network, seconds = timed_fit(network, material.rows, study.fine_tuning, rng)
        stages["fine-tuned"] = {**_measure(network, material), "cpu_s": seconds}
    return {"stages": stages, "history": history}


def _measure(network: Graph, material: Material) -> dict[str, Any]:
    """As both papers do: each row is judged alone, by its error, at Youden's threshold."""
    healthy = _errors(network, material.healthy)
    damaged = _errors(network, material.damaged)
    decided = at_threshold(healthy, damaged, youden_threshold(healthy, damaged))
    return {
        "widths": shape_name(network.widths[1:-1]),
        "parameters": network.parameter_count,
        "mebibytes": network.mebibytes,
        "loss": network.loss(material.rows.validation),
        "auc": auc(healthy, damaged),
        **{name: decided[name] for name in ("f1", "detection_rate", "false_alarm_rate")},
        **decided["confusion"],
    }


def _errors(network: Graph, rows: Floats) -> Floats:
    chunks = np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS))
    return np.concatenate(
        [np.mean((network.forward(chunk) - chunk) ** 2, axis=1) for chunk in chunks]
    )
