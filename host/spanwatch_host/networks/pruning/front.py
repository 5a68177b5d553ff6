"""NSGA-II over the masks of all layers: the whole front of size against fitness, in one run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import UnitGroups
from spanwatch_host.networks.pruning.all_layers import (
    Budget,
    Pruned,
    best_start,
    child,
    principal_networks,
    top_masks,
)
from spanwatch_host.networks.pruning.effort import plan_effort
from spanwatch_host.networks.pruning.evolution import Search
from spanwatch_host.networks.pruning.refit import Refitter
from spanwatch_host.networks.pruning.settings import Evolution
from spanwatch_host.networks.training.fit import Rows
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import in_parallel, one_thread
from spanwatch_shared.arrays import Floats, Mask

_STARTS = 6


@one_thread()
def find_front(
    graph: Graph,
    rows: Rows,
    settings: Evolution,
    rng: Generator,
    progress: Progress = silent,
    *,
    most_parameters: int | None = None,
) -> list[Pruned]:
    """Find networks from the smallest up, refitted and not fine-tuned, each fitter than all before it."""
    total = graph.parameter_count
    groups = UnitGroups(graph, rows.training[0])
    least = (groups.parameter_count(np.ones_like(groups.widths)) + 1) / total
    most = max(least, min(1.0, (most_parameters or total) / total))

    def budget(size: float) -> Budget:
        return Budget(graph, min(max(size, least), most), groups)

    effort = plan_effort(graph, budget(most / 2).typical(), rows, rng)
    # For dense layers, the best first layer and the order of the neurons depend on how many of them stay.
    sizes = np.geomspace(least, most, _STARTS + 1)[1 if graph.is_dense else -1 :]
    first_widths = np.array([budget(size).even_widths()[0] for size in sizes])
    starts = [best_start(graph, effort, budget(size)) for size in sizes]

    def nearest(first_width: int) -> int:
        return int(np.abs(np.log(first_widths / first_width)).argmin())

    def size_of(masks: Sequence[Mask]) -> float:
        return groups.parameter_count(np.array([mask.sum() for mask in masks])) / total

    def loss_and_size(masks: Sequence[Mask]) -> tuple[float, float]:
        return min(starts[nearest(masks[0].sum())].loss(masks), 1e30), np.log(size_of(masks))

    def objectives(genomes: Mask) -> Floats:
        return np.array(in_parallel(loss_and_size, map(groups.split, genomes)))

    def vary(mothers: Mask, fathers: Mask) -> Mask:
        children = []
        for mother, father in zip(
            map(groups.split, mothers), map(groups.split, fathers), strict=True
        ):
            # Parents far apart on the front have little to give each other.
            mate = father if abs(np.log(size_of(father) / size_of(mother))) < 0.7 else mother
            room = budget(size_of(mother) * np.exp(rng.normal(scale=0.15)))
            children.append(
                child(mother, mate, starts[nearest(mother[0].sum())].orders, room, settings, rng)
            )
        return np.array(children)

    settings = replace(settings, population=min(2000, 2 * settings.population))
    shapes = [
        budget(size).even_widths() for size in np.geomspace(least, most, 2 * settings.population)
    ]
    first = np.unique(
        [top_masks(starts[nearest(widths[0])].orders, widths) for widths in shapes], axis=0
    )
    search = Search(first, objectives, vary, settings, rng, objectives=2)
    for generation in range(1, settings.generations or effort.generations):
        if not search.step():
            break
        if generation % 10 == 0:
            progress(f"  generation {generation}")

    widths = {
        int(budget(size).even_widths().min())
        for size in np.geomspace(least, most, settings.population)
    }
    found = principal_networks(graph, effort, sorted(widths))
    survivors = [groups.split(genome) for genome in search.masks]
    for place, start in enumerate(starts):
        if chosen := [masks for masks in survivors if nearest(masks[0].sum()) == place]:
            refitted = in_parallel(Refitter(start.graph, effort.inputs).refit, chosen)
            found += in_parallel(lambda each: Pruned(each, "ga", effort.fitness(each)), refitted)
    front: list[Pruned] = []
    for point in sorted(found, key=lambda point: (point.network.parameter_count, point.loss)):
        if not front or point.loss < front[-1].loss:
            front.append(point)
    return front
