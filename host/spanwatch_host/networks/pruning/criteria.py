"""The usual ways to choose units without a search, as rivals to it."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.units import unit_groups
from spanwatch_host.networks.layers.weighted import WeightedLayer
from spanwatch_shared.arrays import Floats, Mask

Criterion: TypeAlias = Literal["l1", "l2", "random"]


def keep_by(criterion: Criterion, network: Graph, index: int, count: int, rng: Generator) -> Mask:
    """The units of one hidden layer whose incoming weights have the largest norm, or any."""
    groups = unit_groups(network)
    if criterion == "random":
        worth = rng.random(groups.widths[index])
    else:
        worth = _incoming_norms(network, index, power=1 if criterion == "l1" else 2)
    return np.argsort(-worth, kind="stable").argsort() < count


def _incoming_norms(network: Graph, index: int, power: int) -> Floats:
    """Sum this power of the weights into each unit of one hidden layer."""
    groups = unit_groups(network)
    norms = np.zeros(groups.widths[index])
    for node in network.nodes:
        if not isinstance(node.layer, WeightedLayer):
            continue
        for linear_map in node.layer.linear_maps():
            units = len(linear_map.bias) // linear_map.gates
            places = groups.places_in_direction(node, index, linear_map.direction, units)
            if places is not None:
                powers = np.abs(linear_map.matrix.reshape(-1, units)) ** power
                norms += powers.sum(axis=0)[places]
    return norms
