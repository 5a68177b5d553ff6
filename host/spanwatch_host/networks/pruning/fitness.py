"""What the search over all layers aims at. The paper's search of one layer has its own losses, in `mask_losses`."""

from dataclasses import dataclass

import numpy as np

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.separation import reconstruction_errors
from spanwatch_host.networks.training.fit import Rows
from spanwatch_shared.arrays import Floats, Ints


@dataclass(frozen=True)
class DetectionRows(Rows):
    """Rows with anomalous ones beside them. A search that is given these aims at separation, and not at loss."""

    anomalous: Floats
    kinds: Ints
    """A number for each anomalous row, which those of one kind share."""


class Anomalies:
    """Rows to tell from some held-out ones, and how well the unpruned network does so."""

    def __init__(self, whole: Graph, held_out: Floats, rows: Floats, kinds: Ints) -> None:
        self._rows = rows
        self._kinds = np.unique(kinds, return_inverse=True)[1]
        self._counts = np.bincount(self._kinds)
        self._whole_aucs = self._aucs(whole, reconstruction_errors(whole, held_out))

    def shortfall(self, candidate: Graph, held_out: Floats) -> float:
        """Return the AUC's distance from 1, plus the most AUC that pruning has cost any one kind.

        Which kind will really occur is not known, so a gain on one must not pay for a loss on another.
        """
        healthy_errors = reconstruction_errors(candidate, held_out)
        aucs = self._aucs(candidate, healthy_errors)
        distance = 1 - np.average(aucs, weights=self._counts)
        most_lost = max(0, (self._whole_aucs - aucs).max())
        # Of networks with one AUC, the lower loss wins: this term is worth less than one pair in the wrong order.
        loss = healthy_errors.mean(dtype=float)
        tie_break = loss / (loss + held_out[0].var() + 1e-30) / (len(held_out) * len(self._rows))
        return float(distance + most_lost + tie_break)

    def _aucs(self, network: Graph, healthy_errors: Floats) -> Floats:
        """Return each kind's AUC, with a tie as a miss. A call to scikit-learn for each would outweigh the refit."""
        outscored = np.sort(healthy_errors).searchsorted(reconstruction_errors(network, self._rows))
        return np.asarray(np.bincount(self._kinds, outscored) / self._counts / len(healthy_errors))


def fitness(candidate: Graph, held_out: Floats, anomalies: Anomalies | None = None) -> float:
    """Judge a pruned network on rows that it was not refitted to. The result is above zero, and lower is better.

    It is the loss or, given anomalies, the shortfall in separating them. The starts, the generations, the finalists,
    their rivals and the front of sizes are all ranked by this alone.
    """
    if anomalies is None:
        return candidate.loss(held_out)
    return anomalies.shortfall(candidate, held_out)
