"""Convolutions, which are computed and refitted as dense layers on patches of their input."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from spanwatch_host.networks.layers.base import (
    CACHED_VALUES,
    Sample,
)
from spanwatch_host.networks.layers.traced_call import TracedCall
from spanwatch_host.networks.layers.weighted import FeedForwardLayer, LinearMap
from spanwatch_shared.arrays import Floats, Ints, Mask

_KINDS = ("Conv1D", "Conv2D", "Conv3D", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose")
_SETTINGS = ("kernel_size", "strides", "padding", "dilation_rate", "output_padding")


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(FeedForwardLayer):
    """A dense layer on patches, in any number of dimensions, and transposed or not."""

    @classmethod
    def from_keras(cls, call: TracedCall) -> Self | None:
        if not call.is_one_of(*_KINDS) or call.config.get("groups", 1) != 1:
            return None
        return cls._from_kernel(call, call.settings(*_SETTINGS))

    def run(self, *inputs: Floats) -> Floats:
        values = inputs[0]
        layout = self._layout(inputs[0].shape)
        kernel = self._swapped(self.kernel).reshape(-1, values.shape[-1], self.width)
        outputs = np.empty((len(values), len(layout.sources), self.width), np.float32)
        for positions, taps, sources in layout.phases:
            matrix = kernel[taps].reshape(-1, self.width)
            step = 1 + CACHED_VALUES // (len(sources) * (len(matrix) + self.width))
            for start in range(0, len(values), step):
                patches = _padded(values[start : start + step]).take(sources, axis=1)
                sums = patches.reshape(len(patches) * len(sources), len(matrix)) @ matrix
                sums += self.bias
                outputs[start : start + step, positions] = self.activate(sums).reshape(
                    len(patches), len(sources), -1
                )
        return outputs.reshape(len(values), *layout.shape, self.width)

    def position_count(self, input_shape: tuple[int, ...]) -> int:
        return input_shape[0] * len(self._layout(input_shape).sources)

    def map_inputs(
        self, place: int, inputs: Floats, sample: Sample, states: list[Floats]
    ) -> Floats:
        sources = self._layout(inputs.shape).sources
        flat = inputs.reshape(-1, inputs.shape[-1])
        rows, positions = np.divmod(np.arange(len(inputs) * len(sources))[sample], len(sources))
        patches: Floats = flat.take(
            rows[:, None] * (len(flat) // len(inputs)) + sources[positions] - 1, axis=0
        )
        patches[sources[positions] == 0] = 0
        return patches.reshape(len(rows), -1)

    def linear_maps(self) -> list[LinearMap]:
        kernel = self._swapped(self.kernel)
        return [
            LinearMap(kernel.reshape(-1, self.width), self.bias, taps=math.prod(kernel.shape[:-2]))
        ]

    def with_linear_maps(self, maps: Sequence[LinearMap]) -> Self:
        kernel = maps[0].matrix.reshape(*self.kernel.shape[:-2], -1, len(maps[0].bias))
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
    phases: list[tuple[Sample, Mask, Ints]] = []
    for each in np.unique(phase):
        positions = np.flatnonzero(phase == each)
        taps_used = sources[positions].any(axis=0)
        phases.append((positions, taps_used, sources[positions][:, taps_used]))
    return _PatchLayout(shape, sources, phases)


def _padded(values: Floats) -> Floats:
    flat = values.reshape(len(values), -1, values.shape[-1])
    return np.concatenate([np.zeros_like(flat[:, :1]), flat], axis=1)
