"""Keep masks, one for each hidden layer, and the smaller network that they describe."""

from collections.abc import Sequence

import numpy as np

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import unit_groups
from spanwatch_shared.arrays import Mask


def rebuild(network: Graph, masks: Sequence[Mask]) -> Graph:
    """The network without the masked units. It computes what the original does with their outputs set to zero."""
    return unit_groups(network).cut(masks)


def only(network: Graph, index: int, keep_mask: Mask) -> list[Mask]:
    """Masks that prune one hidden layer, in both its directions if it has two, and leave the others whole."""
    groups = unit_groups(network)
    return [
        keep_mask if like == groups.width_like[index] else np.ones(width, dtype=bool)
        for like, width in zip(groups.width_like, groups.widths, strict=True)
    ]
