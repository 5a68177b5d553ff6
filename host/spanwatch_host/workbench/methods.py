"""The ways of reaching one size that `compare` sets side by side, and which of them wins."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import unit_groups
from spanwatch_host.networks.pruning import Evolution, Pruning, search
from spanwatch_host.networks.pruning.all_layers import Budget, greedy_refit
from spanwatch_host.networks.pruning.criteria import Criterion, keep_by
from spanwatch_host.networks.pruning.detector import best_detector
from spanwatch_host.networks.pruning.effort import plan_effort
from spanwatch_host.networks.pruning.fitness import DetectionRows
from spanwatch_host.networks.pruning.masks import only, rebuild
from spanwatch_host.networks.pruning.one_layer import search_layer
from spanwatch_host.networks.pruning.refit import Refitter
from spanwatch_host.networks.pruning.settings import DEFAULT_SIZE
from spanwatch_host.networks.training import optimization
from spanwatch_host.networks.training.first_weights import untrained
from spanwatch_host.networks.training.fit import Rows, Training, fit
from spanwatch_host.workbench.controls import principal_components
from spanwatch_host.workbench.timing import timed, timed_fit
from spanwatch_shared.arrays import Ints
from spanwatch_shared.errors import InputError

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
CONTROLS = ("pca", "mahalanobis")
PRINCIPAL = "principal-components"
"""A row that follows `ga`'s, where `build` would take this network in its place."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """The network that one method made."""

    method: str
    network: Graph
    cut: Graph | None = None
    """The same before fine-tuning, if it was pruned."""
    cpu_s: float


def choose_methods(methods: Sequence[str] | None, *, is_dense: bool) -> Sequence[str]:
    """Check the names of methods. By default, choose each that suits the network."""
    if methods is None:
        methods = [name for name in METHODS if is_dense or name != "magnitude"]
    if unknown := set(methods) - set(METHODS):
        raise InputError(f"There is no method {min(unknown)!r}. Use some of {', '.join(METHODS)}.")
    if "magnitude" in methods:
        if not is_dense:
            raise InputError("The method magnitude takes only a dense `network`.")
        optimization.require_library()
    return methods


def run_methods(
    base: Graph,
    rows: Rows,
    pruning: Pruning,
    rng: Generator,
    methods: Sequence[str],
    paper_generations: int | None = None,
) -> Iterator[Candidate]:
    """Yield each method's network, all from one seed. `mahalanobis` has no set size, and is left to the caller."""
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

    def tuned(method: str, cut: Graph, cut_s: float, rng: Generator) -> Candidate:
        network, tuning_s = timed_fit(cut, rows, pruning.fine_tuning, rng)
        if isinstance(rows, DetectionRows):
            # As in `prune`, fine-tuning is undone where it makes a worse detector.
            network = best_detector(base, rows, network, cut)
        return Candidate(method=method, network=network, cut=cut, cpu_s=cut_s + tuning_s)

    wanted = {*methods, "ga"} if "scratch" in methods else set(methods)
    for method in sorted(wanted, key=METHODS.index):
        rng = np.random.default_rng(seed)
        if method == "ga":
            found, search_s = timed(partial(search, base, rows, pruning, rng))
            ours = tuned("ga", found.searched or found.network, search_s, rng)
            yield ours
            if found.searched:
                yield tuned(PRINCIPAL, found.network, search_s, rng)
        elif method in cuts:
            cut, cut_s = timed(partial(cuts[method], rng))
            yield tuned(method, cut, cut_s, rng)
        elif method == "magnitude":
            sparse = optimization.prune_by_magnitude(base, rows, size, pruning.fine_tuning, rng)
            yield Candidate(
                method=method, network=sparse.tuned, cut=sparse.cut, cpu_s=sparse.seconds
            )
        elif method == "scratch":
            job = partial(from_scratch, ours.network, rows, pruning.fine_tuning, ours.cpu_s, rng)
            network, cpu_s = timed(job)
            yield Candidate(method=method, network=network, cpu_s=cpu_s)
        elif method == "pca":
            flat = base.targets(rows.training).reshape(len(rows.training), -1)
            job = partial(principal_components, flat, int(size * base.parameter_count))
            network, cpu_s = timed(job)
            yield Candidate(method=method, network=network, cpu_s=cpu_s)


def verdicts(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Name each rival or control that beats what pruning to this size would choose."""
    by_name = {row["method"]: row for row in rows}
    if not (ours := by_name.get(PRINCIPAL, by_name.get("ga"))):
        return []
    found = []
    chosen = f"{ours['method']}, the search's choice,"
    for row in rows:
        wins = []
        if round(row["auc"], 4) > round(ours["auc"], 4):
            wins.append(f"AUC ({row['auc']:.4f} against {ours['auc']:.4f})")
        if row["loss"] is not None and round(row["loss"], 4) < round(ours["loss"], 4):
            wins.append(f"loss ({row['loss']:.4f} against {ours['loss']:.4f})")
        if wins and row["method"] != "base":
            kind = "The control " if row["method"] in CONTROLS else ""
            found.append(f"{kind}{row['method']} beats {chosen} on {' and '.join(wins)}.")
    if not found:
        found.append(f"Nothing here beats {chosen} on loss or AUC.")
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
