"""The default search: the masks and widths of all layers at once, under a budget of parameters, scored after refit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import UnitGroups, unit_groups
from spanwatch_host.networks.pruning.effort import Effort, plan_effort
from spanwatch_host.networks.pruning.evolution import Search
from spanwatch_host.networks.pruning.principal import Principal
from spanwatch_host.networks.pruning.refit import Refitter, focused
from spanwatch_host.networks.pruning.settings import DEFAULT_SIZE, Evolution, Method, Pruning
from spanwatch_host.networks.training.fit import Rows
from spanwatch_host.running.progress import Progress
from spanwatch_host.running.threads import in_parallel, one_thread
from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.errors import InputError

_Finalist: TypeAlias = tuple[Method, Refitter, Mask]

_CLEARLY_LOWER = 0.95
"""Fine-tuning gains the search's best a few percent, and the principal components nothing."""


@dataclass(frozen=True)
class Pruned:
    network: Graph
    method: Method
    """What made it: the search, or a rival that did better."""
    loss: float
    """Its `fitness`, before any fine-tuning."""
    searched: Graph | None = None
    """The search's own best, if principal components have replaced it."""


@one_thread()
def prune_all_layers(
    graph: Graph, rows: Rows, settings: Pruning, rng: Generator, progress: Progress
) -> Pruned:
    size = DEFAULT_SIZE if settings.size is None else settings.size
    if size == 1:
        return Pruned(graph, "none", graph.loss(rows.validation, in_parallel))
    budget = Budget(graph, size, UnitGroups(graph, rows.training[0]))
    groups = budget.groups
    even = budget.even_widths()
    effort = plan_effort(graph, budget.typical(), rows, rng)
    plain = Refitter(graph, effort.inputs, groups)
    orders = plain.orders()
    start = best_start(graph, effort, budget, orders)
    shapes = [even, budget.widths(groups.widths.astype(float))]
    shapes += [
        budget.widths(_leanings(start.widths, rng))
        for _ in range(2 * settings.evolution.population - 1)
    ]
    first = np.array([top_masks(start.orders, widths) for widths in shapes])

    def vary(mothers: Mask, fathers: Mask) -> Mask:
        pairs = zip(map(groups.split, mothers), map(groups.split, fathers), strict=True)
        return np.array(
            [child(*pair, start.orders, budget, settings.evolution, rng) for pair in pairs]
        )

    def loss(genomes: Mask) -> Floats:
        return np.array(in_parallel(lambda genome: start.loss(groups.split(genome)), genomes))

    search = Search(first, loss, vary, settings.evolution, rng)
    for generation in range(1, settings.evolution.generations or effort.generations):
        if search.converged or not search.step():
            break
        if generation % 10 == 0:
            progress(f"  generation {generation}: fitness {search.losses[0]:.4g}")

    whole = (
        plain
        if start.graph is graph
        else Refitter(start.graph, effort.inputs, UnitGroups(start.graph, effort.inputs[0]))
    )
    finalists: list[_Finalist] = [("ga", whole, each) for each in search.masks[: effort.finalists]]
    finalists.append(("greedy", plain, top_masks(orders, shapes[1])))

    def judged(finalist: _Finalist) -> Pruned:
        method, refitter, genome = finalist
        smaller = refitter.refit(groups.split(genome))
        return Pruned(smaller, method, effort.fitness(smaller))

    best = min(in_parallel(judged, finalists), key=lambda each: each.loss)
    for principal in principal_networks(graph, effort, [int(even.min())]):
        if principal.loss < _CLEARLY_LOWER * best.loss:
            progress(
                f"  passing {even.min()} principal components through does better than any choice of neurons"
            )
            return replace(principal, searched=best.network)
    return best


def greedy_refit(refitter: Refitter, budget: "Budget") -> Graph:
    """Every layer cut by one ratio, by greedy elimination against the layer after it. The search never does worse."""
    genome = top_masks(refitter.orders(), budget.widths(budget.groups.widths.astype(float)))
    return refitter.refit(budget.groups.split(genome))


def principal_networks(graph: Graph, effort: Effort, widths: Sequence[int]) -> list[Pruned]:
    """One for each width, if the graph is a chain of dense layers with a linear output."""
    if not graph.is_dense or not graph.dense_layers[-1].output_is_sums:
        return []
    principal = Principal(graph, effort.inputs, max(widths))

    def passing(width: int) -> Pruned:
        smaller = principal.through(width, effort.judges)
        return Pruned(smaller, "principal-components", effort.fitness(smaller))

    return in_parallel(passing, widths)


@dataclass(frozen=True)
class Start:
    graph: Graph
    quick: Refitter
    """Refits to few enough rows for a search."""
    effort: Effort
    orders: list[Ints]
    """Each group's genes, best first."""
    widths: Ints

    def loss(self, masks: Sequence[Mask]) -> float:
        return self.effort.quick_fitness(self.quick.refit(masks))


def best_start(
    graph: Graph, effort: Effort, budget: "Budget", orders: list[Ints] | None = None
) -> Start:
    """The version of the network, and the order of its units, that lose least when only the best units stay."""
    even = budget.even_widths()

    def starts(version: Graph) -> list[Start]:
        groups = budget.groups if version is graph else UnitGroups(version, effort.inputs[0])
        quick = Refitter(
            version,
            effort.inputs[: effort.search_rows],
            groups,
            samples=effort.search_samples,
            passes=1,
        )
        if graph.is_dense:
            return [Start(version, quick, effort, quick.orders(by_reconstruction=True), even)]
        shapes = (budget.widths(groups.widths.astype(float) ** power) for power in (0, 0.5, 1))
        return [
            Start(version, quick, effort, orders or quick.orders(), widths) for widths in shapes
        ]

    tried = [
        start
        for each in in_parallel(starts, focused(graph, effort.inputs, int(even[0])))
        for start in each
    ]
    losses = in_parallel(
        lambda start: start.loss(budget.groups.split(top_masks(start.orders, start.widths))), tried
    )
    return tried[int(np.argmin(losses))]


def top_masks(orders: Sequence[Ints], widths: Ints) -> Mask:
    """A genome (every group's mask, end to end) that keeps the first neurons of each order."""
    return np.concatenate(
        [order.argsort() < width for order, width in zip(orders, widths, strict=True)]
    )


class Budget:
    def __init__(self, network: Graph, size: float, groups: UnitGroups | None = None) -> None:
        self.groups = groups or unit_groups(network)
        self._most = int(size * network.parameter_count + 1e-6)
        if not len(self.groups.widths):
            raise InputError("This model has no hidden layer that can be made narrower.")
        least = self.groups.parameter_count(np.ones_like(self.groups.widths))
        if least > self._most:
            raise InputError(
                f"`size={size:.4g}` leaves no unit in some layer. "
                f"It must be {least / network.parameter_count + 5e-5:.4f} or more."
            )

    def typical(self) -> Graph:
        """A network of about this size, with no care for which units stay."""
        genome = top_masks(list(map(np.arange, self.groups.widths)), self.even_widths())
        return self.groups.cut(self.groups.split(genome))

    def even_widths(self) -> Ints:
        return self.widths(np.ones(len(self.groups.widths)))

    def widths(self, leanings: Floats) -> Ints:
        """The widest layers within the budget whose widths stand in about these proportions."""
        leanings = leanings[self.groups.width_like]
        low = 0.0
        high = float((self.groups.widths / leanings).max()) + 1
        for _ in range(20):
            middle = (low + high) / 2
            fits = self.groups.parameter_count(self._scaled(leanings, middle)) <= self._most
            if fits:
                low = middle
            else:
                high = middle
        return self._scaled(leanings, low)

    def _scaled(self, leanings: Floats, scale: float) -> Ints:
        return np.asarray(
            np.minimum(np.maximum(leanings * scale, 1), self.groups.widths).astype(int)
        )


def _leanings(widths: Ints, rng: Generator) -> Floats:
    return np.asarray(widths * np.exp(rng.normal(scale=0.25, size=len(widths))))


def child(
    mother: Sequence[Mask],
    father: Sequence[Mask],
    orders: Sequence[Ints],
    budget: Budget,
    settings: Evolution,
    rng: Generator,
) -> Mask:
    """Keeps what both parents keep, draws on what either does, and tries a neuron or two that neither has."""
    if rng.random() >= settings.crossover:
        father = mother
    counts = np.array(
        [rng.choice([one.sum(), other.sum()]) for one, other in zip(mother, father, strict=True)],
        dtype=float,
    )
    if rng.random() < 0.3:
        counts = counts * np.exp(rng.normal(scale=0.08, size=len(counts)))
    preferences = []
    for one, other, order in zip(mother, father, orders, strict=True):
        # Among neurons that neither parent has, those that greedy elimination kept longest come first.
        liking = np.where(
            one | other, 1.0 + (one & other) + rng.random(len(one)), 1 - order.argsort() / len(one)
        )
        for _ in range(rng.poisson(0.6)):
            liking[rng.integers(len(one))] = 4.0
            liking[rng.choice(np.flatnonzero(one))] = 0.0
        preferences.append(np.argsort(-liking))
    return top_masks(preferences, budget.widths(counts))
