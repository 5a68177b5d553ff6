"""The pruning paper's method: a genetic algorithm chooses which neurons of one layer stay."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import unit_groups
from spanwatch_host.networks.pruning.all_layers import Pruned
from spanwatch_host.networks.pruning.evolution import Loss, Search
from spanwatch_host.networks.pruning.mask_losses import (
    SUBSET_ROWS,
    CachedLoss,
    CutLoss,
    QuadraticLoss,
    draw_subset,
)
from spanwatch_host.networks.pruning.masks import only, rebuild
from spanwatch_host.networks.pruning.settings import (
    LAYER_TOURNAMENT,
    PAPER_GENERATIONS,
    Evolution,
    Pruning,
)
from spanwatch_host.networks.training.fit import Rows
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.errors import InputError

_STAGNANT_GENERATIONS = 40
_FINALISTS = 12
_MASK_WORK = 2e8
_FEWEST_ROWS = 48
"""A mask of a graph costs a whole pass, so it is judged on as many rows as take about so many multiplications."""


@dataclass(frozen=True)
class Outcome:
    keep_mask: Mask
    loss: float
    """On all of the inputs."""
    history: list[float]
    """The best fitness in each generation."""
    evaluations: int


def prune_one_layer(
    graph: Graph, rows: Rows, settings: Pruning, rng: Generator, progress: Progress
) -> Pruned:
    assert settings.layer is not None and settings.proportion is not None
    index = layer_index(graph, settings.layer)
    searched = graph
    inputs = rows.validation
    if graph.is_dense:
        searched = Graph.from_dense(graph.dense_layers)
        inputs = graph.dense_rows(inputs)
    outcome = search_layer(
        searched,
        index,
        inputs,
        settings.proportion,
        settings.evolution,
        rng,
        progress=progress,
    )
    return Pruned(rebuild(graph, only(graph, index, outcome.keep_mask)), "paper-ga", outcome.loss)


def layer_index(network: Graph, name: str) -> int:
    """The first hidden layer is the encoder, the narrowest the bottleneck, and the last the decoder."""
    if not len(widths := unit_groups(network).widths):
        raise InputError("This model has no hidden layer that can be made narrower.")
    return {"encoder": 0, "bottleneck": int(np.argmin(widths)), "decoder": len(widths) - 1}[name]


def most_kept(width: int, proportion: float) -> int:
    most = math.floor(proportion * width + 1e-9)
    if most < 1:
        raise InputError(
            f"`proportion={proportion:g}` keeps none of this layer's {width} neurons. Raise it."
        )
    return most


@one_thread()
def search_layer(
    network: Graph,
    index: int,
    inputs: Floats,
    proportion: float,
    settings: Evolution,
    rng: Generator,
    *,
    subset_rows: int = SUBSET_ROWS,
    progress: Progress = silent,
) -> Outcome:
    width = int(unit_groups(network).widths[index])
    most = most_kept(width, proportion)
    settings = replace(
        settings, tournament=settings.tournament or min(LAYER_TOURNAMENT, settings.population)
    )
    exact: Loss
    if not network.is_plain_dense:
        loss_on: Callable[..., Loss] = partial(CutLoss, network, index)
        subset_rows = min(subset_rows, max(_FEWEST_ROWS, int(_MASK_WORK / network.work(inputs[0]))))
    else:
        loss_on = partial(CachedLoss, network, index)
    is_last_hidden = network.is_plain_dense and index == len(network.dense_layers) - 2
    if is_last_hidden and network.dense_layers[-1].output_is_sums:
        exact = QuadraticLoss(network, inputs)
        sampled = False
    else:
        exact = loss_on(inputs)
        sampled = len(inputs) > subset_rows

    def new_loss() -> Loss:
        loss = loss_on(*draw_subset(inputs, subset_rows, rng)) if sampled else exact
        return _penalised(loss, most, settings.penalty)

    first = rng.random((settings.population, width)) < proportion
    search = Search(
        first,
        new_loss(),
        lambda mothers, fathers: _vary(mothers, fathers, settings, rng),
        settings,
        rng,
    )
    history = [float(search.losses[0])]
    finalists = []
    stagnant = 0
    for generation in range(
        1, PAPER_GENERATIONS if settings.generations is None else settings.generations
    ):
        best = search.losses[0]
        if search.converged or not search.step():
            break
        history.append(float(search.losses[0]))
        stagnant = 0 if search.losses[0] < best else stagnant + 1
        if sampled and stagnant >= _STAGNANT_GENERATIONS:
            finalists.append(search.masks[0])
            search.change_loss(new_loss())
            stagnant = 0
        if generation % 200 == 0:
            progress(f"  generation {generation}: loss {history[-1]:.4g}")

    candidates = np.unique(
        [_within(mask, most) for mask in [*finalists[-_FINALISTS:], *search.masks[:_FINALISTS]]],
        axis=0,
    )
    losses = exact(candidates)
    return Outcome(candidates[losses.argmin()], float(losses.min()), history, search.evaluations)


def _penalised(loss: Loss, most: int, penalty: float) -> Loss:
    def fitness(masks: Mask) -> Floats:
        counts = masks.sum(axis=1)
        values = penalty * np.maximum(counts - most, counts == 0)
        if (allowed := values == 0).any():
            values[allowed] = loss(masks[allowed])
        return np.asarray(values)

    return fitness


def _vary(mothers: Mask, fathers: Mask, settings: Evolution, rng: Generator) -> Mask:
    """One-point crossover, then bit-flip mutation."""
    pairs, width = mothers.shape
    points = np.where(
        rng.random(pairs) < settings.crossover, rng.integers(1, max(2, width), pairs), width
    )
    head = np.arange(width) < points[:, None]
    swapped = (mothers ^ fathers) & ~head
    children = np.concatenate([mothers ^ swapped, fathers ^ swapped])
    mutants = np.flatnonzero(rng.random(len(children)) < settings.mutation)
    gene_chance = min(0.5, 2 / width) if settings.gene_mutation is None else settings.gene_mutation
    children[mutants] ^= rng.random((len(mutants), width)) < gene_chance
    return children


def _within(keep_mask: Mask, most: int) -> Mask:
    """The mask itself, unless a search cut very short left it empty or over the limit."""
    kept = keep_mask & (np.cumsum(keep_mask) <= most)
    kept[0] |= not kept.any()
    return kept
