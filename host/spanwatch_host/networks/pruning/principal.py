"""The network that passes the inputs' leading principal components straight through its hidden layers.

A linear output of n neurons can do no better on the training rows than n principal components. Where the signal is
close to linear, as vibration is, no choice of trained neurons gets that far, so this stands beside the search's best.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.pruning.least_squares import solve_layer
from spanwatch_shared.arrays import Floats

_STRAIGHT_PARTS = ((2.0, 4.0), (0.3, 0.0))
"""The reach and centre of a neuron's sums. Rectifiers are straight well above zero, and S-curves close to it."""


class Principal:
    def __init__(self, network: Graph, inputs: Floats, most: int) -> None:
        self._network = network
        inputs = network.dense_rows(inputs)
        self._inputs = inputs
        centred = inputs - inputs.mean(axis=0)
        # Of rows by rows and inputs by inputs, the smaller product has the same eigenvalues.
        wide = len(inputs) < inputs.shape[1]
        gram = centred @ centred.T if wide else centred.T @ centred
        axes = eigh(gram, subset_by_index=(max(0, len(gram) - most), len(gram) - 1))[1][:, ::-1]
        self._axes = np.linalg.qr(centred.T @ axes)[0] if wide else axes

    def through(self, width: int, judges: Floats) -> Graph:
        """With every hidden layer this wide, and the network's own activations."""
        high, low = _straight(self._network, self._inputs, self._axes[:, :width], self._inputs)
        return low if low.loss(judges) < 0.99 * high.loss(judges) else high


def passing(network: Graph, inputs: Floats, axes: Floats, outputs: Floats) -> Graph:
    """Give a dense network one neuron for each axis in every hidden layer, and fit it to `outputs`.

    `axes` has shape (input width, neurons), and `outputs` should be linear in the inputs' components along them.
    """
    return min(
        _straight(network, inputs, axes, outputs),
        key=lambda each: float(np.mean(np.square(each.forward(inputs) - outputs))),
    )


def _straight(network: Graph, inputs: Floats, axes: Floats, outputs: Floats) -> Iterator[Graph]:
    """Pass the components along each part of the activation that may be straight."""
    mean = inputs.mean(axis=0)
    # With one reach for all, the weak components survive rounding to 8 bits as well as the strong.
    reaches = np.abs((inputs - mean) @ axes).max(axis=0)
    axes = np.ascontiguousarray(
        axes / np.maximum(reaches, 1e-3 * reaches.max() or 1), dtype=np.float32
    )
    first, *middle, last = network.dense_layers
    for reach, centre in _STRAIGHT_PARTS:
        weights = axes * reach
        layers = [first.with_weights(weights, centre - mean @ weights)]
        sums = layers[0].sums(inputs)
        values = first.activate(sums)
        for layer in middle:
            layers.append(solve_layer(layer, values, sums))
            values = layer.activate(layers[-1].sums(values))
        yield network.with_dense_layers([*layers, solve_layer(last, values, outputs)])
