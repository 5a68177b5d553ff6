"""The linear algebra of pruning: solving a layer again, and ranking units by what their loss would cost."""

import numpy as np

from spanwatch_host.networks.layers.dense import DenseLayer
from spanwatch_shared.arrays import Floats, Ints

_RIDGE = 1e-5
_SCARCITY_RIDGE = 0.1
"""The ridge when there are no more samples than unknowns. It falls with the square of their ratio."""
_PANEL = 64


def solve(values: Floats, targets: Floats, prior: Floats | None = None) -> tuple[Floats, Floats]:
    """The matrix and bias that best map values to targets. Where the samples say little, it stays near the prior."""
    count, width = values.shape
    mean = _mean(values)
    target_mean = _mean(targets)
    centred = values - mean
    ridge = _RIDGE if prior is None else _RIDGE + _SCARCITY_RIDGE * min(1, width / count) ** 2
    if prior is not None and count < width:
        gram, _ = _with_ridge(centred @ centred.T, ridge * count / width)
        missing = targets - target_mean - centred @ prior
        matrix = prior + centred.T @ np.linalg.solve(gram, missing).astype(np.float32)
    else:
        gram, added = _with_ridge(centred.T @ centred, ridge)
        cross = centred.T @ targets + (0 if prior is None else added * prior)
        matrix = np.linalg.solve(gram, cross).astype(np.float32)
    return matrix, target_mean - mean @ matrix


def solve_layer(layer: DenseLayer, values: Floats, targets: Floats) -> DenseLayer:
    return layer.with_weights(*solve(values, targets))


def rank_neurons(activations: Floats, targets: Floats) -> Ints:
    """Greedy elimination: neurons from the last that it would remove to the first, each removal refitted."""
    centred = activations - _mean(activations)
    # Where many neurons are dead or alike, float32's rounding outweighs the ridge, and pivots turn negative.
    precise = centred.astype(np.float64)
    inverse = np.linalg.inv(_with_ridge(precise.T @ precise, _RIDGE)[0])
    weights = inverse @ (centred.T @ targets)
    products = weights @ weights.T
    alive = np.ones(len(inverse), dtype=bool)
    order = []
    # Each removal updates both matrices by an outer product. A panel of those is applied at once, as a matrix product.
    while alive.any():
        shares, columns, halves = np.zeros((3, min(_PANEL, int(alive.sum())), len(inverse)))
        gains = np.diag(products).copy()
        pivots = np.diag(inverse).copy()
        for step in range(len(shares)):
            remaining = np.flatnonzero(alive)
            weakest = int(remaining[(gains[remaining] / pivots[remaining]).argmin()])
            column = inverse[weakest] - shares[:step, weakest] @ columns[:step]
            product = (
                products[weakest]
                - shares[:step, weakest] @ halves[:step]
                - halves[:step, weakest] @ shares[:step]
            )
            shares[step] = column / column[weakest]
            columns[step] = column
            halves[step] = product - product[weakest] / 2 * shares[step]
            gains -= 2 * shares[step] * halves[step]
            pivots -= shares[step] * column
            alive[weakest] = False
            order.append(weakest)
        inverse -= shares.T @ columns
        products -= np.vstack([shares, halves]).T @ np.vstack([halves, shares])
    return np.array(order[::-1])


def _mean(values: Floats) -> Floats:
    """As a matrix product it is several times as fast, and rounds less."""
    return np.full(len(values), 1 / len(values), dtype=values.dtype) @ values


def _with_ridge(product: Floats, share: float) -> tuple[Floats, float]:
    gram = product.astype(np.float64)
    added = share * float(np.trace(gram)) / len(gram) + 1e-12
    gram[np.diag_indices_from(gram)] += added
    return gram, added
