"""After neurons go, each following layer is solved again by least squares, so that the rest make up for them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.network import Layer, Network

_RIDGE = 1e-5


class Refitter:
    def __init__(self, network: Network, inputs: Floats) -> None:
        self._network, self._inputs = network, inputs
        self.hidden: list[Floats] = []
        """Each hidden layer's activations in the whole network."""
        self.targets: list[Floats] = []
        """What the layer after each hidden one should sum to."""
        values = inputs
        for layer in network.layers:
            self.targets.append(layer.sums(values))
            values = layer.activate(self.targets[-1])
            self.hidden.append(values)
        del self.targets[0], self.hidden[-1]
        self._linear_output = network.layers[-1].activation == "linear"
        if self._linear_output:
            self.targets[-1] = inputs
        self._variance = float(inputs.var(axis=0, dtype=np.float64).mean())

    def refit(self, masks: Sequence[Mask]) -> tuple[Network, float]:
        """The smaller network, and its loss on these inputs."""
        first, *rest = self._network.layers
        layers = [replace(first, weights=first.weights[:, masks[0]], bias=first.bias[masks[0]])]
        values = self.hidden[0][:, masks[0]]
        for layer, targets, keep_mask in zip(rest[:-1], self.targets, masks[1:], strict=False):
            layers.append(_solve(layer, values, targets[:, keep_mask])[0])
            values = layer.activate(layers[-1].sums(values))
        output, explained = _solve(rest[-1], values, self.targets[-1])
        if self._linear_output:
            return Network((*layers, output)), self._variance - explained
        return Network((*layers, output)), float(np.mean((output.activate(output.sums(values)) - self._inputs) ** 2))


def rank_neurons(activations: Floats, targets: Floats) -> Ints:
    """Greedy elimination: neurons from the last that it would remove to the first, each removal refitted."""
    gram, cross = _moments(activations, targets)
    inverse = np.linalg.inv(gram)
    weights = inverse @ cross
    products = weights @ weights.T
    alive, order = np.ones(len(gram), dtype=bool), []
    for _ in range(len(gram)):
        costs = np.where(alive, np.diag(products) / np.maximum(np.diag(inverse), 1e-300), np.inf)
        weakest = int(costs.argmin())
        shares = inverse[:, weakest] / inverse[weakest, weakest]
        products -= np.outer(shares, products[weakest])
        products -= np.outer(products[:, weakest], shares)
        inverse -= np.outer(shares, inverse[weakest])
        alive[weakest] = False
        order.append(weakest)
    return np.array(order[::-1])


def _moments(values: Floats, targets: Floats) -> tuple[Floats, Floats]:
    centred = values - values.mean(axis=0)
    gram = (centred.T @ centred).astype(np.float64)
    gram[np.diag_indices_from(gram)] += _RIDGE * np.trace(gram) / len(gram) + 1e-12
    return gram, (centred.T @ targets).astype(np.float64)


def _solve(layer: Layer, values: Floats, targets: Floats) -> tuple[Layer, float]:
    """The layer that best maps these values to the targets, and the variance per entry that it explains."""
    gram, cross = _moments(values, targets)
    weights = np.linalg.solve(gram, cross)
    bias = targets.mean(axis=0) - values.mean(axis=0) @ weights
    solved = replace(layer, weights=weights.astype(np.float32), bias=bias.astype(np.float32))
    return solved, float((weights * cross).sum() / targets.size)
