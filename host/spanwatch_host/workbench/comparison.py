"""Every way to reach one size, and the controls, judged side by side on a structure's recordings."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.random import Generator
from sklearn.covariance import LedoitWolf

from spanwatch_host.building.pipeline import make_bundle
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import Prepared, prepare
from spanwatch_host.evaluation.costs import latency_us, nonzero_parameters
from spanwatch_host.evaluation.metrics import auc
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.pruning import Pruning
from spanwatch_host.recordings import Recording
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_host.workbench.ledger import shape_name
from spanwatch_host.workbench.methods import Candidate, choose_methods, run_methods
from spanwatch_host.workbench.timing import timed, timed_training
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.engines import litert_engine
from spanwatch_shared.detector.assessment import window_score
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.features import SpectrumFeatures


class MethodFigures(TypedDict):
    """One row of `compare`'s table. The reference explains each column."""

    method: str
    widths: str | None
    parameters: int
    loss_before: float | None
    loss: float | None
    auc: float
    file_bytes: int
    zipped_bytes: int
    latency_us: float
    cpu_s: float


@dataclass(frozen=True)
class Contest:
    """One base model, and the test windows that every method is judged on."""

    prepared: Prepared
    base: Graph
    healthy: list[Measurement]
    damaged: list[Measurement]

    @property
    def unseen(self) -> Floats:
        return np.concatenate(
            list(map(self.prepared.inputs, self.healthy[:: len(self.healthy[0].window.minutes)]))
        )

    def auc(self, score: Callable[[Measurement], float]) -> float:
        return auc(*(np.array(list(map(score, side))) for side in (self.healthy, self.damaged)))


def compare(
    training: Sequence[Recording],
    healthy: Sequence[Recording],
    damaged: Sequence[Recording],
    plan: Plan,
    rng: Generator,
    *,
    methods: Sequence[str] | None = None,
    paper_generations: int | None = None,
    progress: Progress = silent,
) -> list[MethodFigures]:
    """Judge the base model and each method; by default, each that suits the network."""
    methods = choose_methods(methods, is_dense=plan.training.network == "dense")
    names = [
        name
        for each in (training, healthy, damaged)
        for name in {recording.name for recording in each}
    ]
    if twice := {name for name in names if names.count(name) > 1} - {"array", "simulated"}:
        raise InputError(
            f"{min(twice)} is given in two of the training, healthy and damaged recordings."
        )
    prepared = prepare(training, plan, rng, progress)
    sides = [prepared.measure(each, overlapping=True) for each in (healthy, damaged)]
    progress("Training the base model")
    base, seconds = timed_training(prepared.rows, plan.training, rng)
    contest = Contest(prepared, base, *sides)
    rows = [_judge(contest, Candidate(method="base", network=base, cpu_s=seconds))]
    pruning = plan.pruning or Pruning()
    for candidate in run_methods(base, prepared.rows, pruning, rng, methods, paper_generations):
        rows.append(_judge(contest, candidate))
        progress(f"  {candidate.method}: AUC {rows[-1]['auc']:.3f}")
    if "mahalanobis" in methods:
        rows.append(_mahalanobis(contest))
    return rows


@one_thread()
def _mahalanobis(contest: Contest) -> MethodFigures:
    """Score by the distance of a window's mean spectrum, or the mean distance of its waveforms, with a shrunk covariance."""
    model, seconds = timed(lambda: LedoitWolf().fit(contest.prepared.rows.training))
    centre = model.location_.astype(np.float32)
    precision = model.precision_.astype(np.float32)

    def distance(measurement: Measurement) -> float:
        inputs = contest.prepared.inputs(measurement)
        spectral = isinstance(contest.prepared.features, SpectrumFeatures)
        gaps = (inputs.mean(axis=0, keepdims=True) if spectral else inputs) - centre
        return float(np.sum((gaps @ precision) * gaps) / len(gaps))

    numbers = np.concatenate([centre, precision[np.triu_indices_from(precision)]])
    return {
        "method": "mahalanobis",
        "widths": None,
        "parameters": numbers.size,
        "loss_before": None,
        "loss": None,
        "auc": contest.auc(distance),
        "file_bytes": numbers.nbytes,
        "zipped_bytes": len(zlib.compress(numbers.tobytes())),
        "latency_us": latency_us(lambda: distance(contest.healthy[0])),
        "cpu_s": seconds,
    }


@one_thread()
def _judge(contest: Contest, candidate: Candidate) -> MethodFigures:
    network = candidate.network
    bundle = make_bundle(contest.prepared, network, contest.base)
    unseen = contest.unseen
    engine = litert_engine(bundle.tflite)
    inputs = contest.prepared.inputs(contest.healthy[0])
    return {
        "method": candidate.method,
        "widths": shape_name(network.widths[1:-1]),
        "parameters": nonzero_parameters(network),
        "loss_before": candidate.cut.loss(unseen) if candidate.cut else None,
        "loss": network.loss(unseen),
        "auc": contest.auc(lambda each: window_score(each, bundle, engine)),
        "file_bytes": len(bundle.tflite),
        "zipped_bytes": len(zlib.compress(bundle.tflite)),
        "latency_us": latency_us(lambda: engine.run(inputs)),
        "cpu_s": candidate.cpu_s,
    }
