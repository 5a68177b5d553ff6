"""The usual ways to choose units without a search, as rivals to it."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Autoencoder, as_graph
from spanwatch_host.networks.graph.layers import WeightedLayer
from spanwatch_host.networks.graph.units import unit_groups
from spanwatch_shared.arrays import Mask

Criterion: TypeAlias = Literal["l1", "l2", "random"]


def keep_by(
    criterion: Criterion, network: Autoencoder, index: int, count: int, rng: Generator
) -> Mask:
    """The units of one hidden layer whose incoming weights have the largest norm, or any."""
    groups = unit_groups(network)
    worth = (
        rng.random(groups.widths[index])
        if criterion == "random"
        else np.zeros(groups.widths[index])
    )
    for node in as_graph(network).nodes if criterion != "random" else ():
        for each in node.layer.linear_maps() if isinstance(node.layer, WeightedLayer) else ():
            powers = np.abs(each.matrix.reshape(-1, len(each.bias) // each.gates)) ** (
                1 if criterion == "l1" else 2
            )
            if (
                places := groups.places_in_direction(node, index, each.direction, powers.shape[1])
            ) is not None:
                worth += powers.sum(axis=0)[places]
    return np.argsort(-worth, kind="stable").argsort() < count
