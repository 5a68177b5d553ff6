"""Dense layers, and the quick ways to run a chain of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from spanwatch_host.networks.layers.base import GraphLayer
from spanwatch_host.networks.layers.traced_call import TracedCall
from spanwatch_host.networks.layers.weighted import FeedForwardLayer, LinearMap
from spanwatch_shared.arrays import Floats

_CHAIN_VALUES = 200_000
"""So many stay in the processor's cache from one layer to the next."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DenseLayer(FeedForwardLayer):
    """Its kernel has the shape (inputs, outputs)."""

    kind: str = "Dense"

    needs_time_distributed: ClassVar[bool] = False

    @classmethod
    def from_keras(cls, call: TracedCall) -> Self | None:
        return cls._from_kernel(call, {}) if call.is_one_of("Dense") else None

    @classmethod
    def blank(cls, input_width: int, width: int, activation: str, alpha: float) -> Self:
        """Make a layer whose weights are all zero."""
        weights = (np.zeros((input_width, width), np.float32), np.zeros(width, np.float32))
        return cls(weights=weights, activation=activation, alpha=alpha)

    def merged_with_previous(self, layer: GraphLayer) -> Self | None:
        if not (scale_and_shift := layer.as_scale_and_shift()):
            return None
        scale, shift = scale_and_shift
        return self.with_weights(scale[:, None] * self.kernel, self.bias + shift @ self.kernel)

    @property
    def input_width(self) -> int:
        return len(self.kernel)

    def with_weights(self, kernel: Floats, bias: Floats) -> Self:
        return replace(self, weights=(kernel, bias))

    def sums(self, rows: Floats) -> Floats:
        result: Floats = rows @ self.kernel
        result += self.bias
        return result

    def run(self, *inputs: Floats) -> Floats:
        (values,) = inputs
        rows = values.reshape(-1, values.shape[-1])
        return self.activate(self.sums(rows)).reshape(*values.shape[:-1], -1)

    def output_from_sums(self, sums: Floats) -> Floats:
        return self.activate(sums)

    def linear_maps(self) -> list[LinearMap]:
        return [LinearMap(self.kernel, self.bias, taps=1)]

    def with_linear_maps(self, maps: Sequence[LinearMap]) -> Self:
        return self.with_weights(maps[0].matrix, maps[0].bias)


def run_chain(layers: Sequence[DenseLayer], rows: Floats) -> Floats:
    """Pass rows through each layer in turn."""
    for layer in layers:
        rows = layer.activate(layer.sums(rows))
    return rows


def chain_loss(
    layers: Sequence[DenseLayer], rows: Floats, each: Callable[..., Iterable[float]] = map
) -> float:
    """Compute the mean squared error of reconstructing rows. `each` maps over parts of them."""

    def squared_error(part: Floats) -> float:
        errors = run_chain(layers, part) - part
        return float(np.einsum("ij,ij->i", errors, errors).sum(dtype=np.float64))

    parts = np.array_split(rows, 1 + rows.size // _CHAIN_VALUES)
    return sum(each(squared_error, parts)) / rows.size
