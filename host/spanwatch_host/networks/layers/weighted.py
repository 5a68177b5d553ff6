"""Layers with units of their own. Each states its weights as linear maps, which pruning cuts and solves again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from spanwatch_host.networks.layers.base import (
    GraphLayer,
    Sample,
    UnitTracker,
)
from spanwatch_host.networks.layers.traced_call import TracedCall, float32_arrays, keras_activation
from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.bundle.activations import ACTIVATIONS, DEFAULT_ALPHAS


@dataclass(frozen=True)
class LinearMap:
    """`[patches of the input, last state] @ matrix + bias`: the form in which every kind of layer is refitted."""

    matrix: Floats
    bias: Floats
    taps: int
    """How many positions of the input it reads; none, if it reads the state alone."""
    gates: int = 1
    """Its columns are the layer's units, this many times over."""
    reads_state: bool = False
    direction: int = 0

    @property
    def input_rows(self) -> Floats:
        """Return the rows of the matrix that read the input, without those that read the state."""
        state_width = len(self.bias) // self.gates if self.reads_state else 0
        return self.matrix[: len(self.matrix) - state_width]


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedLayer(GraphLayer):
    """A layer with units of its own."""

    @property
    def width(self) -> int:
        raise NotImplementedError

    def linear_maps(self) -> list[LinearMap]:
        raise NotImplementedError

    def with_linear_maps(self, maps: Sequence[LinearMap]) -> Self:
        raise NotImplementedError

    @property
    def output_is_sums(self) -> bool:
        """Tell whether its output is that of its one linear map, with no activation."""
        return False

    def first_bias(self, linear_map: LinearMap) -> Floats:
        """Return the bias that training starts from."""
        return np.zeros(len(linear_map.bias), np.float32)

    def position_count(self, input_shape: tuple[int, ...]) -> int:
        """Count how often its maps are applied to an input of this shape."""
        return math.prod(input_shape[:-1])

    def sequential_steps(self, input_shape: tuple[int, ...]) -> int:
        """Count the time steps that must be computed one after another."""
        return 0

    def map_inputs(
        self, place: int, inputs: Floats, sample: Sample, states: list[Floats]
    ) -> Floats:
        """Return what the map at this place multiplies by its matrix, a row for each position of the sample."""
        return inputs.reshape(-1, inputs.shape[-1])[sample]

    def run_with_states(self, inputs: Floats, sample: Sample) -> tuple[Floats, list[Floats]]:
        """Compute the output and, if it is recurrent, each direction's state before each step of the sample."""
        return self.run(inputs), []

    def output_from_sums(self, sums: Floats) -> Floats | None:
        """Compute the output for flat rows from its first map's result, if that is all it needs."""
        return None

    def output_units(
        self, inputs: list[Ints], widths: list[int], tracker: UnitTracker
    ) -> list[Ints]:
        return [tracker.new(self.width)]

    def kept_columns(self, linear_map: LinearMap, outputs_kept: Mask) -> Mask:
        return np.tile(self.kept_units(outputs_kept, linear_map.direction), linear_map.gates)

    def kept_units(self, outputs_kept: Mask, direction: int) -> Mask:
        return outputs_kept

    def cut(self, inputs_kept: Mask, outputs_kept: Mask) -> Self:
        maps = []
        for each in self.linear_maps():
            rows = np.tile(inputs_kept, each.taps)
            if each.reads_state:
                rows = np.concatenate([rows, self.kept_units(outputs_kept, each.direction)])
            columns = self.kept_columns(each, outputs_kept)
            maps.append(
                replace(
                    each,
                    matrix=each.matrix[rows].compress(columns, axis=1),
                    bias=each.bias[columns],
                )
            )
        return self.with_linear_maps(maps)


@dataclass(frozen=True, eq=False, kw_only=True)
class FeedForwardLayer(WeightedLayer):
    """One linear map and an activation. Its weights are a kernel and a bias."""

    activation: str = "linear"
    alpha: float = 0.0

    @classmethod
    def _from_kernel(cls, call: TracedCall, config: dict[str, Any]) -> Self | None:
        activation = keras_activation(call.layer)
        if activation is None:
            # It may mix units, as softmax does, and then needs them all.
            return None
        name, alpha = activation
        bias = call.layer.bias if call.layer.use_bias else np.zeros(call.output_shape[-1])
        weights = float32_arrays(call.layer.kernel, bias)
        return cls(kind=call.kind, config=config, weights=weights, activation=name, alpha=alpha)

    def merged_with_next(self, layer: GraphLayer) -> Self | None:
        if self.activation != "linear":
            return None
        if scale_and_shift := layer.as_scale_and_shift():
            scale, shift = scale_and_shift
            (old,) = self.linear_maps()
            new = replace(old, matrix=old.matrix * scale, bias=old.bias * scale + shift)
            return self.with_linear_maps([new])
        if activation := layer.as_activation():
            name, alpha = activation
            return replace(self, activation=name, alpha=alpha)
        return None

    @property
    def kernel(self) -> Floats:
        return self.weights[0]

    @property
    def bias(self) -> Floats:
        return self.weights[1]

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def output_is_sums(self) -> bool:
        return self.activation == "linear"

    def activate(self, sums: Floats) -> Floats:
        return ACTIVATIONS[self.activation](sums, self.alpha)

    def parameter_count(self, input_width: int, output_width: int) -> int:
        taps = math.prod(self.kernel.shape[:-2])
        return (taps * input_width + 1) * output_width

    def to_keras(self, name: str) -> Any:
        activation = self.activation if self._has_usual_alpha else None
        return self.keras_class(
            self.width, **self.config, activation=activation, kernel_initializer="zeros", name=name
        )

    def keras_layers_after(self, name: str) -> list[Any]:
        """Make the activation a layer of its own, if its alpha is not the one that its name implies."""
        from spanwatch_host.networks.training.backend import keras

        if self._has_usual_alpha:
            return []
        kind = keras.layers.ELU if self.activation == "elu" else keras.layers.LeakyReLU
        return [kind(self.alpha, name=f"{name}_{self.activation}")]

    @property
    def _has_usual_alpha(self) -> bool:
        return self.alpha == DEFAULT_ALPHAS.get(self.activation, self.alpha)
