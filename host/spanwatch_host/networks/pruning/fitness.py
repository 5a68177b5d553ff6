"""What the search over all layers aims at. The paper's search of one layer has its own losses, in `mask_losses`."""

from dataclasses import dataclass

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.separation import reconstruction_errors, separation_of
from spanwatch_host.networks.training.fit import Rows
from spanwatch_shared.arrays import Floats


@dataclass(frozen=True)
class DetectionRows(Rows):
    """Rows with anomalous ones beside them. A search that is given these aims at separation, and not at loss."""

    anomalous: Floats


def fitness(candidate: Graph, held_out: Floats, anomalous: Floats | None = None) -> float:
    """Judge a pruned network on rows that it was not refitted to. The result is above zero, and lower is better.

    It is the loss or, given anomalous rows, the AUC's distance from 1. The starts, the generations, the finalists,
    their rivals and the front of sizes are all ranked by this alone.
    """
    if anomalous is None:
        return candidate.loss(held_out)
    healthy_errors = reconstruction_errors(candidate, held_out)
    auc = separation_of(healthy_errors, reconstruction_errors(candidate, anomalous)).auc
    # Of networks with one AUC, the lower loss wins: this term is worth less than one pair in the wrong order.
    loss = float(healthy_errors.mean(dtype=float))
    relative_loss = loss / (loss + float(held_out[0].var()) + 1e-30)
    return 1 - auc + relative_loss / (2 * len(held_out) * len(anomalous))
