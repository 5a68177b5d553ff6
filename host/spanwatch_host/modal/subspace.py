"""Covariance-driven stochastic subspace identification (SSI-COV): the poles of models of rising order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Complexes, Floats, Ints, Mask


@dataclass(frozen=True)
class Poles:
    """One entry for each pole, in every array."""

    orders: Ints
    frequencies_hz: Floats
    damping: Floats
    shapes: Complexes
    """Shape (poles, channels), each of unit length."""
    residues: Complexes
    """Shape (poles, references). With its shape, each pole's part in the covariances at lag zero."""

    def only(self, which: Ints | Mask) -> "Poles":
        return Poles(*(values[which] for values in vars(self).values()))


def find_poles(
    covariances: Floats, rate_hz: float, orders: Sequence[int], first_lag: int = 1
) -> Poles:
    """From covariances of shape (lags, channels, references). Noise and filters spoil those before `first_lag`."""
    observability, gains, _ = _factorise(
        _hankel(covariances, first_lag), covariances.shape, max(orders)
    )
    return _poles(observability, gains, covariances.shape[1], rate_hz, orders, first_lag)


def nearby_poles(
    covariances: Floats,
    variants: Sequence[Floats],
    rate_hz: float,
    orders: Sequence[int],
    first_lag: int = 1,
) -> list[Poles]:
    """The poles of each of some covariances that differ little from the first, which alone need to be factorised."""
    _, gains, projection = _factorise(
        _hankel(covariances, first_lag), covariances.shape, max(orders)
    )
    return [
        _poles(
            _hankel(each, first_lag) @ projection, gains, each.shape[1], rate_hz, orders, first_lag
        )
        for each in variants
    ]


def _hankel(covariances: Floats, first_lag: int) -> Floats:
    rows = (len(covariances) - first_lag + 1) // 2
    blocks = covariances[first_lag + np.add.outer(np.arange(rows), np.arange(rows))]
    return np.asarray(blocks.transpose(0, 2, 1, 3).reshape(rows * covariances.shape[1], -1))


def _factorise(
    hankel: Floats, shape: tuple[int, ...], highest_order: int
) -> tuple[Floats, Floats, Floats]:
    """The observability matrix, the gains of the references, and what projects `hankel` onto the first."""
    _, channels, references = shape
    left, sizes, right = np.linalg.svd(hankel, full_matrices=False)
    most = min(highest_order, len(sizes), len(hankel) - channels)
    roots = np.sqrt(sizes[:most])
    return (
        left[:, :most] * roots,
        right[:most, :references] * roots[:, None],
        right[:most].T / (roots + 1e-150),
    )


def _poles(
    observability: Floats,
    gains: Floats,
    channels: int,
    rate_hz: float,
    orders: Sequence[int],
    first_lag: int,
) -> Poles:
    # One QR factorisation serves every order, as each one's columns are the first of the next one's.
    basis, triangle = np.linalg.qr(observability[:-channels])
    shifted = basis.T @ observability[channels:]
    inverse = np.linalg.pinv(triangle)
    found = []
    for order in [order for order in orders if order <= len(gains)] or [len(gains)]:
        values, vectors = np.linalg.eig(inverse[:order, :order] @ shifted[:order, :order])
        keep = values.imag > 0
        shapes = (observability[:channels, :order] @ vectors[:, keep]).T
        lengths = np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-300
        residues = (
            np.linalg.solve(vectors, gains[:order])[keep]
            * lengths
            / values[keep, None] ** first_lag
        )
        poles = np.log(values[keep].astype(complex)) * rate_hz
        found.append(
            (
                np.full(len(poles), order),
                np.abs(poles) / (2 * np.pi),
                -poles.real / np.abs(poles),
                shapes / lengths,
                residues,
            )
        )
    return Poles(*(np.concatenate(column) for column in zip(*found, strict=True)))
