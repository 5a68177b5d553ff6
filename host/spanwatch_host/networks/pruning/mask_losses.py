"""The reconstruction loss of a network with one layer masked. A dense one need not be run for each mask."""

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.layers.dense import run_chain
from spanwatch_host.networks.pruning.masks import only, rebuild
from spanwatch_host.running.threads import in_parallel
from spanwatch_shared.arrays import Floats, Mask

SUBSET_ROWS = 1536


class QuadraticLoss:
    """Exact, for the last hidden layer under a linear output: the loss is a quadratic form in the mask."""

    def __init__(self, network: Graph, inputs: Floats) -> None:
        hidden = run_chain(network.dense_layers[:-1], inputs)
        output = network.dense_layers[-1]
        targets = inputs - output.bias
        weights = output.kernel.astype(np.float64)
        self._constant = (
            np.einsum("ij,ij->i", targets, targets).sum(dtype=np.float64) / targets.size
        )
        self._linear = ((hidden.T @ targets) * weights).sum(axis=1) / targets.size
        self._quadratic = (hidden.T @ hidden) * (weights @ weights.T) / targets.size

    def __call__(self, masks: Mask) -> Floats:
        """A loss for each row of `masks`."""
        keep = masks.astype(np.float64)
        return np.asarray(
            self._constant + ((keep @ self._quadratic - 2 * self._linear) * keep).sum(axis=1)
        )


class CachedLoss:
    """For any hidden layer: what precedes the mask is computed once. Rows count with the given weights."""

    def __init__(
        self, network: Graph, index: int, inputs: Floats, weights: Floats | None = None
    ) -> None:
        self._weights = (
            np.full(len(inputs), 1 / len(inputs)) if weights is None else weights
        ) / inputs.shape[1]
        self._hidden = run_chain(network.dense_layers[: index + 1], inputs)
        self._next, *self._rest = network.dense_layers[index + 1 :]
        self._targets = inputs
        self._constant = 0.0
        if (
            self._rest
            and (output := self._rest[-1]).activation == "linear"
            and len(output.kernel) < len(output.bias)
        ):
            # A linear output cannot leave its own subspace, so the error is measured there, in fewer dimensions.
            basis, square = np.linalg.qr(output.kernel.T)
            self._rest[-1] = output.with_weights(
                np.ascontiguousarray(square.T), np.zeros(len(square), dtype=np.float32)
            )
            self._targets = (inputs - output.bias) @ basis
            self._constant = self._total(inputs - output.bias) - self._total(self._targets)

    def __call__(self, masks: Mask) -> Floats:
        return np.array(in_parallel(self._loss, masks))

    def _loss(self, keep_mask: Mask) -> float:
        sums = self._hidden @ (self._next.kernel * keep_mask[:, None])
        sums += self._next.bias
        errors = run_chain(self._rest, self._next.activate(sums))
        errors -= self._targets
        return self._constant + self._total(errors)

    def _total(self, errors: Floats) -> float:
        return float(np.einsum("ij,ij->i", errors, errors) @ self._weights)


class CutLoss:
    """For any graph: it is rebuilt and run for each mask. Rows count with the given weights."""

    def __init__(
        self, graph: Graph, index: int, inputs: Floats, weights: Floats | None = None
    ) -> None:
        self._graph = graph
        self._index = index
        self._inputs = inputs
        self._weights = weights
        self._targets = graph.targets(inputs).reshape(len(inputs), -1)

    def __call__(self, masks: Mask) -> Floats:
        return np.array(in_parallel(self._loss, masks))

    def _loss(self, keep_mask: Mask) -> float:
        outputs = rebuild(self._graph, only(self._graph, self._index, keep_mask)).forward(
            self._inputs
        )
        errors = np.mean((outputs.reshape(self._targets.shape) - self._targets) ** 2, axis=1)
        return float(np.average(errors, weights=self._weights))


def draw_subset(inputs: Floats, count: int, rng: Generator) -> tuple[Floats, Floats]:
    """Rows that stand for all of them, and their weights. Loud rows carry the loss, so they are drawn more often."""
    flat = inputs.reshape(len(inputs), -1)
    energy = np.einsum("ij,ij->i", flat, flat).astype(np.float64)
    chance = energy + 0.1 * energy.mean() + 1e-30
    order = rng.permutation(len(inputs))
    marks = (np.arange(count) + rng.random()) / count * chance.sum()
    rows, times = np.unique(
        order[np.searchsorted(np.cumsum(chance[order])[:-1], marks)], return_counts=True
    )
    return inputs[rows], times * chance.mean() / (chance[rows] * count)
