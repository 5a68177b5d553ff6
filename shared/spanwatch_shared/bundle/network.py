"""A bundle's network: dense layers as plain arrays, or any other as Keras describes it."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.activations import ACTIVATIONS

_CACHED_VALUES = 200_000
"""So many stay in the processor's cache from one layer to the next."""


@dataclass(frozen=True, eq=False)
class Layer:
    weights: Floats
    """Shape (inputs, outputs), float32."""
    bias: Floats
    activation: str = "linear"
    alpha: float = 0.0
    """The negative side's factor, for `leaky_relu` and `elu`."""

    def activate(self, sums: Floats) -> Floats:
        return ACTIVATIONS[self.activation](sums, self.alpha)

    def sums(self, inputs: Floats) -> Floats:
        result: Floats = inputs @ self.weights
        result += self.bias
        return result


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]

    @property
    def widths(self) -> tuple[int, ...]:
        """The input's width, then each layer's."""
        return (len(self.layers[0].weights), *(len(layer.bias) for layer in self.layers))

    @property
    def parameter_count(self) -> int:
        return parameter_count(self.widths)

    @property
    def mebibytes(self) -> float:
        """The memory that the float32 parameters take."""
        return 4 * self.parameter_count / 2**20

    def forward(self, inputs: Floats) -> Floats:
        return run_layers(self.layers, inputs)

    def loss(self, inputs: Floats, each: Callable[..., Iterable[float]] = map) -> float:
        """The mean squared error of reconstructing inputs of shape (rows, width). `each` maps over parts of them."""
        return (
            sum(
                each(self._squared_error, np.array_split(inputs, 1 + inputs.size // _CACHED_VALUES))
            )
            / inputs.size
        )

    def _squared_error(self, inputs: Floats) -> float:
        errors = self.forward(inputs) - inputs
        return float(np.einsum("ij,ij->i", errors, errors).sum(dtype=np.float64))


@dataclass(frozen=True, eq=False)
class KerasNetwork:
    """A node runs only its TFLite and ONNX files. The description and weights are for a workstation to prune."""

    layer_kinds: tuple[str, ...]
    """Keras's names for the classes of its layers with weights."""
    widths: tuple[int, ...]
    """The input's width, then that of each layer with units of its own."""
    description: bytes
    """Keras's JSON."""
    weights: Floats
    """All of them, end to end in Keras's order."""

    @property
    def parameter_count(self) -> int:
        return self.weights.size

    @property
    def mebibytes(self) -> float:
        return 4 * self.parameter_count / 2**20


def run_layers(layers: Sequence[Layer], values: Floats) -> Floats:
    for layer in layers:
        values = layer.activate(layer.sums(values))
    return values


def parameter_count(widths: Sequence[int]) -> int:
    return int(sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(widths)))
