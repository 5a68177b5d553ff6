"""The default search: the masks and widths of all layers at once, under a budget of parameters, scored after refit."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from spanwatch_host.progress import Progress
from spanwatch_host.pruning.evolution import Search
from spanwatch_host.pruning.refit import Refitter, rank_neurons
from spanwatch_host.pruning.settings import ALL_LAYER_GENERATIONS, DEFAULT_SIZE, Pruning
from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.errors import InputError
from spanwatch_shared.network import Network, parameter_count

_SEARCH_ROWS, _REFIT_ROWS = 3000, 30_000
_FINALISTS = 5


def prune_all_layers(
    network: Network, inputs: Floats, settings: Pruning, rng: Generator, progress: Progress
) -> Network:
    size = DEFAULT_SIZE if settings.size is None else settings.size
    if size == 1:
        return network
    inputs = inputs[rng.permutation(len(inputs))[:_REFIT_ROWS]]
    whole = Refitter(network, inputs)
    quick = Refitter(network, inputs[:_SEARCH_ROWS]) if len(inputs) > _SEARCH_ROWS else whole
    layerwise = greedy_orders(whole)
    # A neuron's worth to the next layer and its worth to the reconstruction rank differently; both seed the search.
    end_to_end = [rank_neurons(hidden, whole.targets[-1]) for hidden in whole.hidden]
    budget = Budget(network, size)
    equal = budget.widths(np.array(network.widths[1:-1], dtype=float))
    shapes = [equal, *(budget.widths(_leanings(len(equal), rng)) for _ in range(settings.evolution.population))]
    first = np.array([top_masks(orders, widths) for widths in shapes for orders in (layerwise, end_to_end)])

    def vary(mothers: Mask, fathers: Mask) -> Mask:
        pairs = zip(mothers, fathers, strict=True)
        return np.array([_child(*map(budget.split, pair), end_to_end, budget, settings, rng) for pair in pairs])

    def loss(genomes: Mask) -> Floats:
        return np.array([quick.refit(budget.split(genome))[1] for genome in genomes])

    search = Search(first, loss, vary, settings.evolution, rng)
    generations = settings.evolution.generations
    for generation in range(1, ALL_LAYER_GENERATIONS if generations is None else generations):
        if search.converged or not search.step():
            break
        if generation % 10 == 0:
            progress(f"  generation {generation}: loss {search.losses[0]:.4g}")
    finalists = [whole.refit(budget.split(genome)) for genome in (first[0], *search.masks[:_FINALISTS])]
    return min(finalists, key=lambda finalist: finalist[1])[0]


def greedy_orders(refitter: Refitter) -> list[Ints]:
    """Each hidden layer's neurons, most needed by the next layer first."""
    return [rank_neurons(*pair) for pair in zip(refitter.hidden, refitter.targets, strict=True)]


def top_masks(orders: Sequence[Ints], widths: Ints) -> Mask:
    """A genome (every hidden layer's mask, end to end) that keeps the first neurons of each order."""
    return np.concatenate([order.argsort() < width for order, width in zip(orders, widths, strict=True)])


class Budget:
    def __init__(self, network: Network, size: float) -> None:
        self._ends, self._full = network.widths[0], np.array(network.widths[1:-1])
        self._most = int(size * network.parameter_count)
        least = self._count(np.ones_like(self._full))
        if least > self._most:
            raise InputError(
                f"--size {size:g} leaves no neuron in some layer. It must be {least / network.parameter_count + 5e-5:.4f} or more."
            )

    def widths(self, leanings: Floats) -> Ints:
        """The widest layers within the budget whose widths stand in about these proportions."""
        low, high = 0.0, float((self._full / leanings).max()) + 1
        for _ in range(20):
            middle = (low + high) / 2
            low, high = (middle, high) if self._count(self._scaled(leanings, middle)) <= self._most else (low, middle)
        return self._scaled(leanings, low)

    def split(self, genome: Mask) -> list[Mask]:
        return np.split(genome, np.cumsum(self._full)[:-1])

    def _scaled(self, leanings: Floats, scale: float) -> Ints:
        return np.asarray(np.minimum(np.maximum(leanings * scale, 1), self._full).astype(int))

    def _count(self, widths: Ints) -> int:
        return parameter_count([self._ends, *widths.tolist(), self._ends])


def _leanings(count: int, rng: Generator) -> Floats:
    return np.exp(rng.normal(scale=0.25, size=count))


def _child(
    mother: Sequence[Mask],
    father: Sequence[Mask],
    orders: Sequence[Ints],
    budget: Budget,
    settings: Pruning,
    rng: Generator,
) -> Mask:
    """Keeps what both parents keep, draws on what either does, and tries a neuron or two that neither has."""
    if rng.random() >= settings.evolution.crossover:
        father = mother
    counts = np.array(
        [rng.choice([one.sum(), other.sum()]) for one, other in zip(mother, father, strict=True)], dtype=float
    )
    if rng.random() < 0.3:
        counts = counts * np.exp(rng.normal(scale=0.08, size=len(counts)))
    preferences = []
    for one, other, order in zip(mother, father, orders, strict=True):
        # Among neurons that neither parent has, those that greedy elimination kept longest come first.
        liking = np.where(one | other, 1.0 + (one & other) + rng.random(len(one)), 1 - order.argsort() / len(one))
        for _ in range(rng.poisson(0.6)):
            liking[rng.integers(len(one))], liking[rng.choice(np.flatnonzero(one))] = 4.0, 0.0
        preferences.append(np.argsort(-liking))
    return top_masks(preferences, budget.widths(counts))
