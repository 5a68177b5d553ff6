"""A user's own Keras autoencoder as a detector, beside smaller networks, on the same held-out inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from spanwatch_host.evaluation import costs
from spanwatch_host.networks.export import to_tflite
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.own_inputs import OwnModel, anomalous_inputs, open_own_model
from spanwatch_host.networks.pruning.detector import CLEARLY_WORSE_AUC, plan_trial
from spanwatch_host.networks.pruning.fitness import DetectionRows
from spanwatch_host.networks.separation import (
    FALSE_ALARM_RATE,
    reconstruction_errors,
    separation_of,
)
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

BASE = "base"


@dataclass(frozen=True)
class OwnFiles:
    model: Path
    inputs: Path
    """Healthy inputs, of which the last fifth is held out."""
    healthy: Path | None = None
    """Other healthy inputs, all of which are tested on in that fifth's place."""
    anomalous: Path | None = None


@dataclass(frozen=True, kw_only=True)
class NetworkFigures:
    """One network's costs, for one input and a float32 TFLite file, and its figures as a detector."""

    method: str
    widths: str
    parameters: int
    size: float
    """As a share of the base model's parameters."""
    tflite_bytes: int | None
    """None if TFLite lacks one of its operators, as is `latency_us`."""
    multiplications: int
    latency_us: float | None
    loss: float | None
    """None for a detector that reconstructs nothing."""
    auc: float
    threshold: float
    detection_rate: float


@dataclass(frozen=True)
class Judged:
    figures: NetworkFigures
    healthy_scores: Floats
    anomalous_scores: Floats


@dataclass(frozen=True, kw_only=True)
class OwnTrial:
    """A model, and the inputs that it and every smaller network are judged on."""

    files: OwnFiles
    own: OwnModel
    rows: DetectionRows
    """What a search may see."""
    healthy: Floats
    anomalous: Floats

    @property
    def notes(self) -> list[str]:
        """Say what the figures were measured on."""
        files = self.files
        source = files.healthy.name if files.healthy else f"the last fifth of {files.inputs.name}"
        tested = (
            f"Tested on {len(self.healthy):,} healthy inputs ({source}) and {len(self.anomalous):,}"
        )
        if files.anomalous:
            notes = [f"{tested} anomalous ones (from {files.anomalous.name})."]
        else:
            notes = [
                f"{tested} made-up anomalies, as no real ones were given.",
                "Made-up anomalies rank networks, but do not tell how well real faults are found.",
            ]
        threshold = (
            f"Each threshold is the mean squared error that at most {FALSE_ALARM_RATE:.0%} "
            "of these healthy inputs exceed. Found is the share of the anomalies over it."
        )
        if len(self.healthy) * FALSE_ALARM_RATE < 1:
            threshold += (
                " With so few it is their highest, and new inputs will exceed it more often."
            )
        return [*notes, threshold]

    def flattened(self) -> "OwnTrial":
        """Return the trial for a network that takes, as flat rows, what the model reconstructs."""

        def flat(inputs: Floats) -> Floats:
            return self.own.graph.targets(inputs).reshape(len(inputs), -1)

        return replace(self, healthy=flat(self.healthy), anomalous=flat(self.anomalous))

    def judge_base(self) -> Judged:
        return self.judge(BASE, self.own.graph, self.own.parameter_count)

    @one_thread()
    def judge(self, method: str, network: Graph, parameters: int | None = None) -> Judged:
        """Measure a network. `parameters` is its count, where the graph's own is not the one to show."""
        parameters = parameters or network.parameter_count
        healthy_scores = reconstruction_errors(network, self.healthy)
        anomalous_scores = reconstruction_errors(network, self.anomalous)
        separation = separation_of(healthy_scores, anomalous_scores)
        row = self.healthy[0]
        tflite = _tflite_if_possible(network)
        figures = NetworkFigures(
            method=method,
            widths="x".join(map(str, network.widths[1:-1])),
            parameters=parameters,
            size=parameters / self.own.parameter_count,
            tflite_bytes=len(tflite) if tflite else None,
            multiplications=costs.multiplications(network, row),
            latency_us=costs.tflite_latency_us(tflite, row) if tflite else None,
            loss=float(healthy_scores.mean(dtype=np.float64)),
            auc=separation.auc,
            threshold=separation.threshold,
            detection_rate=separation.detection_rate,
        )
        return Judged(figures, healthy_scores, anomalous_scores)


@dataclass(frozen=True, kw_only=True)
class Findings:
    title: str
    networks: Sequence[Judged]
    """The base model comes first."""
    chosen: Judged | None
    """The smaller network whose scores a page shows beside the base model's."""
    verdicts: Sequence[str]
    notes: Sequence[str]


def open_trial(
    files: OwnFiles, rng: Generator, progress: Progress = silent, *, is_searched: bool = True
) -> OwnTrial:
    """Open a model, and split its inputs as `prune` does with this seed.

    Half of the anomalous inputs are left for a search, unless none `is_searched` with them.
    """
    own = open_own_model(files.model, files.inputs, progress)
    rows = own.rows
    if files.healthy:
        # Other healthy inputs are read and checked just as anomalous ones are.
        rows = replace(rows, validation=anomalous_inputs(own, files.healthy))
    given = anomalous_inputs(own, files.anomalous) if files.anomalous else None
    rng.integers(2**63)  # `prune` draws its search's seed first.
    split = plan_trial(rows, given, rng)
    anomalous = split.anomalous if is_searched or given is None else given
    return OwnTrial(
        files=files, own=own, rows=split.rows, healthy=split.healthy, anomalous=anomalous
    )


def evaluate_own(trial: OwnTrial, pruned: Sequence[Path] = ()) -> Findings:
    """Judge a model, and the smaller ones in these files."""
    base = trial.judge_base()
    smaller = []
    for path in pruned:
        other = open_own_model(path, trial.files.inputs, silent)
        shape = other.rows.validation.shape[1:]
        reshaped = replace(
            trial,
            healthy=trial.healthy.reshape(-1, *shape),
            anomalous=trial.anomalous.reshape(-1, *shape),
        )
        smaller.append(reshaped.judge(path.name, other.graph, other.parameter_count))
    name = trial.files.model.name
    verdicts = [before_and_after(base.figures, each.figures) for each in smaller]
    alone = (
        f"{name} has an AUC of {base.figures.auc:.3f}. At a threshold of {base.figures.threshold:.4g} "
        f"it finds {base.figures.detection_rate:.0%} of the anomalies."
    )
    return Findings(
        title=f"{name} as a detector",
        networks=[base, *smaller],
        chosen=smaller[0] if smaller else None,
        verdicts=verdicts or [alone],
        notes=trial.notes,
    )


def holds(base: NetworkFigures, smaller: NetworkFigures) -> bool:
    return smaller.auc >= base.auc - CLEARLY_WORSE_AUC


def before_and_after(base: NetworkFigures, smaller: NetworkFigures) -> str:
    """Say what a smaller network does to the AUC and the threshold."""
    verdict = "holds the AUC" if holds(base, smaller) else "is a worse detector"
    return (
        f"At {smaller.size:.1%} of the size, {smaller.method} {verdict}: {base.auc:.3f} before, and "
        f"{smaller.auc:.3f} after. The threshold moves from {base.threshold:.4g} to {smaller.threshold:.4g}."
    )


def _tflite_if_possible(network: Graph) -> bytes | None:
    try:
        return to_tflite(network, int8=False)
    except InputError:
        return None
