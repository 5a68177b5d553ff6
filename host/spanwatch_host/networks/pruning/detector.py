"""Pruning an autoencoder as a detector: the search, the fine-tuning and the size all go by held-out separation."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import UnitGroups
from spanwatch_host.networks.pruning import Pruning, search
from spanwatch_host.networks.pruning.all_layers import Pruned
from spanwatch_host.networks.pruning.fitness import Anomalies, DetectionRows, fitness
from spanwatch_host.networks.separation import (
    Separation,
    made_up_anomalies,
    made_up_kinds,
    measure_separation,
)
from spanwatch_host.networks.training.fit import Rows, fit
from spanwatch_host.running.progress import Progress
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats

CLEARLY_WORSE_AUC = 0.01
"""A detector that has lost more AUC than this no longer holds."""
_CHOOSING_SHARE = 0.2
_MADE_UP_COUNT = 1000
_MADE_UP_VALUES = 1_000_000
"""Large inputs get fewer made-up anomalies, so that judging a network stays quick."""


@dataclass(frozen=True)
class Trial:
    """The rows that pruning sees, and those that test its result. No row is in both."""

    rows: DetectionRows
    healthy: Floats
    anomalous: Floats
    sizing: Floats
    """The anomalous rows that choose a size: those that the search sees if they were given, or else new ones."""

    @one_thread()
    def test_size(self, network: Graph) -> Separation:
        return measure_separation(network, self.rows.validation, self.sizing)

    @one_thread()
    def test(self, network: Graph) -> Separation:
        return measure_separation(network, self.healthy, self.anomalous)


def plan_trial(rows: Rows, anomalous: Floats | None, rng: Generator) -> Trial:
    """Keep the validation rows and half of the anomalous ones for the test. With no anomalous rows, make some up."""
    fitted, choosing = np.split(rows.training, [round(len(rows.training) * (1 - _CHOOSING_SHARE))])
    if anomalous is None:
        seen = _made_up(choosing, rng)
        kinds = made_up_kinds(seen)
        unseen = _made_up(rows.validation, rng)
        sizing = _made_up(choosing, rng.spawn(1)[0])
    else:
        # A file often holds one kind of anomaly after another, and each half needs every kind.
        seen, unseen = np.array_split(rng.permutation(anomalous), 2)
        kinds = np.zeros(len(seen), dtype=int)
        sizing = seen
    return Trial(DetectionRows(fitted, choosing, seen, kinds), rows.validation, unseen, sizing)


def prune_to_detect(
    graph: Graph, rows: DetectionRows, settings: Pruning, rng: Generator, progress: Progress
) -> Pruned:
    """Search by separation. Fine-tuning aims at loss, so its result is kept only if it separates no worse."""
    pruned = search(graph, rows, settings, rng, progress)
    if pruned.method == "none" or not settings.fine_tuning.epochs:
        return pruned
    progress("Fine-tuning")
    tuned = fit(pruned.network, rows, settings.fine_tuning, rng, progress)
    best = best_detector(graph, rows, tuned, pruned.network)
    if best is not tuned:
        progress("  it detects better without fine-tuning, which is undone")
    return replace(pruned, network=best)


@one_thread()
def best_detector(whole: Graph, rows: DetectionRows, *pruned: Graph) -> Graph:
    """Return the pruned version of a network that has the best fitness. Of equals, the first."""
    anomalies = Anomalies(whole, rows.validation, rows.anomalous, rows.kinds)
    return min(pruned, key=lambda each: fitness(each, rows.validation, anomalies))


def least_size(graph: Graph, row: Floats) -> float:
    """Return the share of the parameters that leaves one unit in each layer."""
    groups = UnitGroups(graph, row)
    return groups.parameter_count(np.ones_like(groups.widths)) / graph.parameter_count


def _made_up(healthy: Floats, rng: Generator) -> Floats:
    """Change every healthy row equally often, so that the two sets differ by the changes alone."""
    count = min(_MADE_UP_COUNT, _MADE_UP_VALUES // healthy[0].size)
    return made_up_anomalies(
        rng.permutation(np.repeat(healthy, max(1, count // len(healthy)), axis=0)), rng
    )
