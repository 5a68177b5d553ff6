"""The layers of a graph: how each computes, how it loses units, and which linear maps a refit may solve again.

A layer's units lie along the last axis. Weights are in Keras's order and layout.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self, TypeAlias

import numpy as np

from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.bundle.activations import ACTIVATIONS

Sample: TypeAlias = Ints | slice
"""Some of a layer's output positions (a row, a time step or a pixel), counted through all rows."""

CACHED_VALUES = 400_000
"""So many stay in the processor's cache."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphLayer:
    """Unless a subclass says otherwise, each output unit depends on the same unit of the inputs alone."""

    kind: str
    """Keras's name for its class."""
    config: dict[str, Any] = field(default_factory=dict)
    """The arguments of that class that do not depend on a width."""
    weights: tuple[Floats, ...] = ()

    def run(self, *inputs: Floats) -> Any:
        raise NotImplementedError

    def cut(self, inputs_kept: Mask, outputs_kept: Mask) -> Self:
        return self

    def parameter_count(self, input_width: int, output_width: int) -> int:
        """What it would have at these widths."""
        return sum(array.size for array in self.weights)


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

    def position_count(self, input_shape: tuple[int, ...]) -> int:
        """How often its maps are applied to an input of this shape."""
        return math.prod(input_shape[:-1])

    def patches(self, inputs: Floats, sample: Sample, direction: int = 0) -> Floats:
        """What its maps read of the input, a row for each position."""
        return inputs.reshape(-1, inputs.shape[-1])[sample]

    def kept_columns(self, linear_map: LinearMap, outputs_kept: Mask) -> Mask:
        return np.tile(self.kept_units(outputs_kept, linear_map.direction), linear_map.gates)

    def kept_units(self, outputs_kept: Mask, direction: int) -> Mask:
        return outputs_kept

    def cut(self, inputs_kept: Mask, outputs_kept: Mask) -> Self:
        maps = []
        for each in self.linear_maps():
            state = [self.kept_units(outputs_kept, each.direction)] * each.reads_state
            rows = np.concatenate([*[inputs_kept] * each.taps, *state])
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
class DenseLayer(WeightedLayer):
    kind: str = "Dense"
    activation: str = "linear"
    alpha: float = 0.0

    @property
    def width(self) -> int:
        return len(self.weights[1])

    def run(self, *inputs: Floats) -> Floats:
        sums = inputs[0].reshape(-1, inputs[0].shape[-1]) @ self.weights[0]
        sums += self.weights[1]
        return self.activate(sums).reshape(*inputs[0].shape[:-1], -1)

    def activate(self, sums: Floats) -> Floats:
        return ACTIVATIONS[self.activation](sums, self.alpha)

    def parameter_count(self, input_width: int, output_width: int) -> int:
        return (math.prod(self.weights[0].shape[:-2]) * input_width + 1) * output_width

    def linear_maps(self) -> list[LinearMap]:
        return [LinearMap(self.weights[0], self.weights[1], taps=1)]

    def with_linear_maps(self, maps: Sequence[LinearMap]) -> Self:
        return replace(self, weights=(maps[0].matrix, maps[0].bias))


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(DenseLayer):
    """A dense layer on patches, in any number of dimensions, and transposed or not."""

    def run(self, *inputs: Floats) -> Floats:
        values = inputs[0]
        layout = self._layout(inputs[0].shape)
        kernel = self._swapped(self.weights[0]).reshape(-1, values.shape[-1], self.width)
        outputs = np.empty((len(values), len(layout.sources), self.width), np.float32)
        for positions, taps, sources in layout.phases:
            matrix = kernel[taps].reshape(-1, self.width)
            step = 1 + CACHED_VALUES // (len(sources) * (len(matrix) + self.width))
            for start in range(0, len(values), step):
                patches = _padded(values[start : start + step]).take(sources, axis=1)
                sums = patches.reshape(len(patches) * len(sources), len(matrix)) @ matrix
                sums += self.weights[1]
                outputs[start : start + step, positions] = self.activate(sums).reshape(
                    len(patches), len(sources), -1
                )
        return outputs.reshape(len(values), *layout.shape, self.width)

    def position_count(self, input_shape: tuple[int, ...]) -> int:
        return input_shape[0] * len(self._layout(input_shape).sources)

    def patches(self, inputs: Floats, sample: Sample, direction: int = 0) -> Floats:
        sources = self._layout(inputs.shape).sources
        flat = inputs.reshape(-1, inputs.shape[-1])
        rows, positions = np.divmod(np.arange(len(inputs) * len(sources))[sample], len(sources))
        patches: Floats = flat.take(
            rows[:, None] * (len(flat) // len(inputs)) + sources[positions] - 1, axis=0
        )
        patches[sources[positions] == 0] = 0
        return patches.reshape(len(rows), -1)

    def linear_maps(self) -> list[LinearMap]:
        kernel = self._swapped(self.weights[0])
        return [
            LinearMap(
                kernel.reshape(-1, self.width), self.weights[1], taps=math.prod(kernel.shape[:-2])
            )
        ]

    def with_linear_maps(self, maps: Sequence[LinearMap]) -> Self:
        kernel = maps[0].matrix.reshape(*self.weights[0].shape[:-2], -1, len(maps[0].bias))
        return replace(self, weights=(self._swapped(kernel), maps[0].bias))

    def _swapped(self, kernel: Floats) -> Floats:
        return kernel.swapaxes(-1, -2) if self.kind.endswith("Transpose") else kernel

    def _layout(self, input_shape: tuple[int, ...]) -> "_PatchLayout":
        return _patch_layout(self.kind, json.dumps(self.config), input_shape[1:-1])


@dataclass(frozen=True)
class _PatchLayout:
    shape: tuple[int, ...]
    sources: Ints
    """For each output position and tap, the input position that it reads, from 1; 0 stands for a zero."""
    phases: list[tuple[Sample, Mask, Ints]]
    """Output positions that use the same taps, those taps, and their sources. Only a transpose has several."""


@lru_cache(maxsize=256)
def _patch_layout(kind: str, config: str, input_shape: tuple[int, ...]) -> _PatchLayout:
    """Keras's own layer shows where each tap reads, whatever its padding, strides and dilation."""
    from spanwatch_host.networks.training.backend import keras

    settings = json.loads(config)
    transposed = kind.endswith("Transpose")
    taps = math.prod(settings["kernel_size"])
    layer = getattr(keras.layers, kind)(
        taps, **settings, use_bias=False, kernel_initializer="zeros", dtype="float32"
    )
    numbered = np.arange(1, math.prod(input_shape) + 1, dtype=np.float32).reshape(
        1, *input_shape, 1
    )
    layer.build(numbered.shape)
    layer.set_weights([np.eye(taps).reshape(layer.kernel.shape)])
    found = np.rint(layer(numbered)[0]).astype(np.intp)
    sources = found.reshape(-1, taps)
    shape = found.shape[:-1]
    if not transposed:
        return _PatchLayout(shape, sources, [(slice(None), np.ones(taps, dtype=bool), sources)])
    phase = np.ravel_multi_index(tuple(np.indices(shape)), settings["strides"], mode="wrap").ravel()
    members = [np.flatnonzero(phase == each) for each in np.unique(phase)]
    return _PatchLayout(
        shape,
        sources,
        [(at, used := sources[at].any(axis=0), sources[at][:, used]) for at in members],
    )


def _padded(values: Floats) -> Floats:
    flat = values.reshape(len(values), -1, values.shape[-1])
    return np.concatenate([np.zeros_like(flat[:, :1]), flat], axis=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class PerUnitLayer(GraphLayer):
    """Batch or layer normalisation, or PReLU: a few numbers for each unit."""

    def run(self, *inputs: Floats) -> Floats:
        values = inputs[0]
        if self.kind == "PReLU":
            return np.where(values > 0, values, self.weights[0] * values)
        if self.kind == "LayerNormalization":
            values = values - values.mean(axis=-1, keepdims=True)
            values /= np.sqrt(np.mean(values**2, axis=-1, keepdims=True) + self.config["epsilon"])
        scale, shift = self.scale_and_shift()
        return np.asarray(values * scale + shift)

    def scale_and_shift(self) -> tuple[Floats, Floats]:
        arrays = iter(self.weights)
        scale: Any = next(arrays) if self.config["scale"] else np.float32(1)
        shift: Any = next(arrays) if self.config["center"] else np.float32(0)
        if self.kind == "LayerNormalization":
            return scale, shift
        mean, variance = arrays
        scale = scale / np.sqrt(variance + self.config["epsilon"])
        return scale, shift - mean * scale

    def cut(self, inputs_kept: Mask, outputs_kept: Mask) -> Self:
        return replace(self, weights=tuple(array[..., outputs_kept] for array in self.weights))

    def parameter_count(self, input_width: int, output_width: int) -> int:
        return sum(array.size // array.shape[-1] for array in self.weights) * output_width


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshaping(GraphLayer):
    """Reshape or Flatten."""

    shape: tuple[int, ...]

    def run(self, *inputs: Floats) -> Floats:
        return inputs[0].reshape(len(inputs[0]), *self.shape)

    def cut(self, inputs_kept: Mask, outputs_kept: Mask) -> Self:
        return replace(self, shape=(*self.shape[:-1], int(outputs_kept.sum())))


@dataclass(frozen=True, eq=False, kw_only=True)
class Concatenation(GraphLayer):
    """Along the last axis."""

    kind: str = "Concatenate"

    def run(self, *inputs: Floats) -> Floats:
        return np.concatenate(inputs, axis=-1)


@dataclass(frozen=True, eq=False, kw_only=True)
class KerasCall(GraphLayer):
    """A layer that Keras runs for us. One that we know has no weights, and works at any width."""

    original: Any
    apply: Callable[[Any, Sequence[Any]], Any]
    """Calls a layer on these inputs with the arguments that the original had."""
    is_known: bool

    def run(self, *inputs: Floats) -> list[Floats]:
        from spanwatch_host.networks.training.backend import keras, tf

        tensors = [tf.constant(values) for values in inputs]
        if self.is_known:
            return [np.asarray(self.apply(self.original.call, tensors))]
        with keras.StatelessScope(
            list(zip(getattr(self.original, "weights", ()), self.weights, strict=True))
        ):
            return [
                np.asarray(values)
                for values in keras.tree.flatten(self.apply(self.original, tensors))
            ]
