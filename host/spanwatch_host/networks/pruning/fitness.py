"""What the search over all layers aims at. The paper's search of one layer has its own losses, in `mask_losses`."""

from spanwatch_host.networks.graph import Graph
from spanwatch_shared.arrays import Floats


def fitness(candidate: Graph, held_out: Floats) -> float:
    """Judge a pruned network by its loss on rows that it was not refitted to. It is above zero, and lower is better.

    The starts, the generations, the finalists, their rivals and the front of sizes are all ranked by this alone.
    """
    return candidate.loss(held_out)
