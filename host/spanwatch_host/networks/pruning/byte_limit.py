"""The best network whose TFLite file keeps to a limit in bytes. Few are really exported, as that is slow."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import UnitGroups
from spanwatch_host.networks.pruning.all_layers import Budget, Pruned, prune_all_layers
from spanwatch_host.networks.pruning.front import find_front
from spanwatch_host.networks.pruning.settings import Pruning
from spanwatch_host.networks.training.fit import Rows
from spanwatch_host.running.progress import Progress
from spanwatch_shared.errors import InputError

_SPARE_BYTES = 128
"""Files of one parameter count differ a little, in their padding."""


def prune_to_bytes(
    graph: Graph,
    rows: Rows,
    settings: Pruning,
    rng: Generator,
    progress: Progress,
    file_bytes: Callable[[Graph], int],
    weight_bytes: int,
) -> Pruned:
    limit = settings.max_bytes
    total = graph.parameter_count
    assert limit is not None
    groups = UnitGroups(graph, rows.training[0])
    least = groups.parameter_count(np.ones_like(groups.widths))

    def refuse(smallest: Graph) -> InputError:
        return InputError(
            f"`max_bytes` is {limit}; the smallest model takes {file_bytes(smallest)}."
        )

    if graph.is_dense:
        most = max(1, limit // weight_bytes)
        front = find_front(graph, rows, settings.evolution, rng, progress, most_parameters=most)
        if not (fitting := bisect_right(front, limit, key=lambda point: file_bytes(point.network))):
            raise refuse(front[0].network)
        return front[fitting - 1]

    def fewer(network: Graph) -> int | None:
        """A parameter count that should fit, if this network does not."""
        if (excess := file_bytes(network) - limit) <= 0:
            return None
        if network.parameter_count <= least:
            raise refuse(network)
        return max(least, network.parameter_count - (excess + _SPARE_BYTES) // weight_bytes)

    # A whole front of these networks costs too much. So the limit becomes a count of parameters, found before the
    # search and checked after it.
    count = max(least, min(total, limit // weight_bytes))
    while True:
        typical = Budget(graph, count / total, groups).typical()
        if not (smaller := fewer(typical)):
            break
        count = smaller
    if count < total:
        count = min(
            count, typical.parameter_count + max(0, limit - file_bytes(typical) - _SPARE_BYTES) // 4
        )
    while True:
        pruned = prune_all_layers(
            graph, rows, replace(settings, max_bytes=None, size=count / total), rng, progress
        )
        if not (smaller := fewer(pruned.network)):
            return pruned
        count = smaller
