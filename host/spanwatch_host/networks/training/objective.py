"""What training aims at: the pairs that it learns from, and the loss that chooses the epoch to keep."""

from spanwatch_host.networks.graph import Graph
from spanwatch_host.running.threads import in_parallel
from spanwatch_shared.arrays import Floats


def training_pairs(graph: Graph, rows: Floats) -> tuple[Floats, Floats]:
    """Return what the network is shown, and what it should give for each. Training lowers their squared difference."""
    return rows, graph.targets(rows)


def validation_loss(graph: Graph, rows: Floats) -> float:
    """Measure the same error on held-out rows."""
    return graph.loss(rows, in_parallel)
