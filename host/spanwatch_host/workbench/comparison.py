"""Every way to reach one size, side by side, with two detectors that need no network as controls."""

import math
import timeit
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA

from spanwatch_host.building.pipeline import make_bundle
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import Prepared, prepare
from spanwatch_host.evaluation.metrics import auc
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import unit_groups
from spanwatch_host.networks.layers.dense import DenseLayer
from spanwatch_host.networks.pruning import Evolution, Pruning, search
from spanwatch_host.networks.pruning.all_layers import Budget, greedy_refit
from spanwatch_host.networks.pruning.criteria import Criterion, keep_by
from spanwatch_host.networks.pruning.effort import plan_effort
from spanwatch_host.networks.pruning.masks import only, rebuild
from spanwatch_host.networks.pruning.one_layer import search_layer
from spanwatch_host.networks.pruning.refit import Refitter
from spanwatch_host.networks.pruning.settings import DEFAULT_SIZE
from spanwatch_host.networks.training import optimization
from spanwatch_host.networks.training.first_weights import untrained
from spanwatch_host.networks.training.fit import Rows, Training, fit
from spanwatch_host.recordings import Recording
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_host.workbench.ledger import shape_name
from spanwatch_host.workbench.timing import timed, timed_fit, timed_training
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.bundle.engines import litert_engine
from spanwatch_shared.detector.assessment import window_score
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.features import SpectrumFeatures

METHODS = (
    "ga",
    "paper-ga",
    "l1",
    "l2",
    "greedy",
    "random",
    "magnitude",
    "scratch",
    "pca",
    "mahalanobis",
)
_LEAST_COMPRESSION = 3
CONTROLS = ("pca", "mahalanobis")
PRINCIPAL = "principal-components"
"""A row that follows `ga`'s, where `build` would take this network in its place."""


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
) -> list[dict[str, Any]]:
    """A row of figures for the base model, and one for each method; by default, each that suits the network."""
    is_dense = plan.training.network == "dense"
    methods = (
        [name for name in METHODS if is_dense or name != "magnitude"]
        if methods is None
        else methods
    )
    if "magnitude" in methods and not is_dense:
        raise InputError("The method magnitude takes only a dense `network`.")
    if unknown := set(methods) - set(METHODS):
        raise InputError(f"There is no method {min(unknown)!r}. Use some of {', '.join(METHODS)}.")
    names = [
        name
        for each in (training, healthy, damaged)
        for name in {recording.name for recording in each}
    ]
    if twice := {name for name in names if names.count(name) > 1} - {"array", "simulated"}:
        raise InputError(
            f"{min(twice)} is given in two of the training, healthy and damaged recordings."
        )
    if "magnitude" in methods:
        optimization.require_library()
    prepared = prepare(training, plan, rng, progress)
    sides = [prepared.measure(each, overlapping=True) for each in (healthy, damaged)]
    progress("Training the base model")
    base, seconds = timed_training(prepared.rows, plan.training, rng)
    contest = Contest(prepared, base, *sides)
    rows = [_judge(contest, "base", None, base, seconds)]
    for row in run_methods(contest, plan, rng, methods, paper_generations):
        progress(f"  {row['method']}: AUC {row['auc']:.3f}")
        rows.append(row)
    return rows


def run_methods(
    contest: Contest,
    plan: Plan,
    rng: Generator,
    methods: Sequence[str],
    paper_generations: int | None = None,
) -> Iterator[dict[str, Any]]:
    base = contest.base
    rows = contest.prepared.rows
    pruning = plan.pruning or Pruning()
    size = pruning.size or DEFAULT_SIZE
    seed = int(rng.integers(2**31))
    budget = Budget(base, size)
    even = budget.widths(budget.groups.widths.astype(float))
    paper = replace(pruning.evolution, generations=paper_generations)
    cuts: dict[str, Callable[[Generator], Graph]] = {
        "paper-ga": partial(_layer_by_layer, base, rows, even, paper),
        "greedy": partial(_greedy, base, rows, budget),
        "l1": partial(_by_criterion, "l1", base, even),
        "l2": partial(_by_criterion, "l2", base, even),
        "random": partial(_by_criterion, "random", base, even),
    }

    def tuned(name: str, cut: Graph, cut_s: float, rng: Generator) -> dict[str, Any]:
        network, seconds = timed_fit(cut, rows, pruning.fine_tuning, rng)
        return _judge(contest, name, cut, network, cut_s + seconds)

    for method in sorted(
        set(methods) | ({"ga"} if "scratch" in methods else set()), key=METHODS.index
    ):
        rng = np.random.default_rng(seed)
        if method == "ga":
            found, search_s = timed(partial(search, base, rows, pruning, rng))
            searched = found.searched or found.network
            ours = tuned("ga", searched, search_s, rng)
            yield ours
            if found.searched:
                yield tuned(PRINCIPAL, found.network, search_s, rng)
        elif method in cuts:
            yield tuned(method, *timed(partial(cuts[method], rng)), rng)
        elif method == "magnitude":
            sparse = optimization.prune_by_magnitude(base, rows, size, pruning.fine_tuning, rng)
            yield _judge(contest, method, sparse.cut, sparse.tuned, sparse.seconds)
        elif method == "scratch":
            job = partial(from_scratch, searched, rows, pruning.fine_tuning, ours["cpu_s"], rng)
            yield _judge(contest, method, None, *timed(job))
        elif method == "pca":
            yield _judge(
                contest,
                method,
                None,
                *timed(
                    partial(principal_components, rows.training, int(size * base.parameter_count))
                ),
            )
        else:
            yield _mahalanobis(contest)


def verdicts(rows: Sequence[dict[str, Any]]) -> list[str]:
    """In words, each rival or control that beats what `build` would choose."""
    by_name = {row["method"]: row for row in rows}
    if not (ours := by_name.get(PRINCIPAL, by_name.get("ga"))):
        return []
    found = []
    default = f"{ours['method']}, the default,"
    for row in rows:
        wins = []
        if round(row["auc"], 4) > round(ours["auc"], 4):
            wins.append(f"AUC ({row['auc']:.4f} against {ours['auc']:.4f})")
        if row["loss"] is not None and round(row["loss"], 4) < round(ours["loss"], 4):
            wins.append(f"loss ({row['loss']:.4f} against {ours['loss']:.4f})")
        if wins and row["method"] != "base":
            kind = "The control " if row["method"] in CONTROLS else ""
            found.append(f"{kind}{row['method']} beats {default} on {' and '.join(wins)}.")
    if not found:
        found.append(f"Nothing here beats {default} on loss or AUC.")
    if PRINCIPAL in by_name:
        found.insert(0, "Here principal components replace the genetic algorithm's network.")
    return found


def from_scratch(
    shape: Graph, rows: Rows, settings: Training, cpu_s: float, rng: Generator
) -> Graph:
    """The best network of this shape that training from random weights finds in this much time."""
    first = untrained(shape, rng)
    epochs = 10**9
    if not shape.is_dense:
        # Its rate falls over the epochs, so their number must be known. Two trials take compiling out of the estimate.
        trials = (
            replace(settings, epochs=count, patience=count, most_work=None) for count in (1, 4)
        )
        one_s, four_s = (timed(partial(fit, first, rows, each, rng))[1] for each in trials)
        epochs = math.ceil(cpu_s / max((four_s - one_s) / 3, four_s / 20))
        cpu_s = math.inf
    return fit(
        first,
        rows,
        replace(settings, epochs=epochs, patience=epochs, most_work=None),
        rng,
        most_cpu_s=cpu_s,
    )


def _greedy(base: Graph, rows: Rows, budget: Budget, rng: Generator) -> Graph:
    inputs = plan_effort(base, budget.typical(), rows, rng).inputs
    return greedy_refit(Refitter(base, inputs), budget)


def _by_criterion(criterion: Criterion, base: Graph, widths: Ints, rng: Generator) -> Graph:
    return rebuild(
        base,
        [
            keep_by(criterion, base, index, width, rng)
            for index, width in enumerate(widths.tolist())
        ],
    )


def _layer_by_layer(
    network: Graph, rows: Rows, widths: Ints, settings: Evolution, rng: Generator
) -> Graph:
    """The paper's search cuts one layer, which cannot reach a small size. So it takes each in turn, from the last."""
    for index in reversed(range(len(widths))):
        if (proportion := widths[index] / unit_groups(network).widths[index]) < 1:
            outcome = search_layer(network, index, rows.validation, proportion, settings, rng)
            network = rebuild(network, only(network, index, outcome.keep_mask))
    return network


def principal_components(inputs: Floats, most_parameters: int) -> Graph:
    """Fit a linear autoencoder of at most this size, so that it is exported and scored as the others are."""
    width = inputs.shape[1]
    affordable = (most_parameters - width) // (2 * width + 1)
    # With as many components as inputs it would copy any input, at no loss, and detect nothing.
    count = max(1, min(affordable, width // _LEAST_COMPRESSION, len(inputs)))
    model = PCA(count, random_state=0).fit(inputs)
    axes = np.ascontiguousarray(model.components_, dtype=np.float32)
    mean = model.mean_.astype(np.float32)
    encoder = DenseLayer(weights=(np.ascontiguousarray(axes.T), -mean @ axes.T))
    decoder = DenseLayer(weights=(axes, mean))
    return Graph.from_dense([encoder, decoder])


@one_thread()
def _mahalanobis(contest: Contest) -> dict[str, Any]:
    """The distance of a window's mean spectrum, or the mean distance of its waveforms, with a shrunk covariance."""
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
        "latency_us": _latency_us(lambda: distance(contest.healthy[0])),
        "cpu_s": seconds,
    }


@one_thread()
def _judge(
    contest: Contest, method: str, cut: Graph | None, network: Graph, seconds: float
) -> dict[str, Any]:
    bundle = make_bundle(contest.prepared, network, contest.base)
    unseen = contest.unseen
    engine = litert_engine(bundle.tflite)
    inputs = contest.prepared.inputs(contest.healthy[0])
    return {
        "method": method,
        "widths": shape_name(network.widths[1:-1]),
        "parameters": sum(
            int(np.count_nonzero(each)) if each.ndim > 1 else each.size for each in network.arrays
        ),
        "loss_before": cut and cut.loss(unseen),
        "loss": network.loss(unseen),
        "auc": contest.auc(lambda each: window_score(each, bundle, engine)),
        "file_bytes": len(bundle.tflite),
        "zipped_bytes": len(zlib.compress(bundle.tflite)),
        "latency_us": _latency_us(lambda: engine.run(inputs)),
        "cpu_s": seconds,
    }


def _latency_us(job: Callable[[], object]) -> float:
    return round(1e6 * min(timeit.repeat(job, number=1, repeat=30)), 1)
