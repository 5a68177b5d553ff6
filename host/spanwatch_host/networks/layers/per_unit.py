"""Layers with a few weights for each unit of their input: normalisation and PReLU."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from spanwatch_host.networks.layers.base import GraphLayer
from spanwatch_host.networks.layers.traced_call import TracedCall, float32_arrays
from spanwatch_shared.arrays import Floats, Mask


@dataclass(frozen=True, eq=False, kw_only=True)
class PerUnitLayer(GraphLayer):
    """The last axis of each of its weights is that of the units."""

    def cut(self, inputs_kept: Mask, outputs_kept: Mask) -> Self:
        return replace(self, weights=tuple(array[..., outputs_kept] for array in self.weights))

    def parameter_count(self, input_width: int, output_width: int) -> int:
        return sum(array.size // array.shape[-1] for array in self.weights) * output_width


@dataclass(frozen=True, eq=False, kw_only=True)
class PReLU(PerUnitLayer):
    @classmethod
    def from_keras(cls, call: TracedCall) -> Self | None:
        if not call.is_one_of("PReLU") or call.layer.alpha.shape[-1] != call.output_shape[-1]:
            return None
        weights = float32_arrays(call.layer.alpha)
        return cls(kind=call.kind, config=call.settings("shared_axes"), weights=weights)

    def run(self, *inputs: Floats) -> Floats:
        (values,) = inputs
        return np.where(values > 0, values, self.weights[0] * values)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Normalisation(PerUnitLayer):
    keras_name: ClassVar[str]

    @classmethod
    def from_keras(cls, call: TracedCall) -> Self | None:
        if not call.is_one_of(cls.keras_name) or not call.acts_on_last_axis:
            return None
        if call.config.get("rms_scaling") or call.config.get("renorm"):
            return None
        config = call.settings("epsilon", "center", "scale", "momentum")
        return cls(kind=call.kind, config=config, weights=float32_arrays(*call.layer.weights))

    def _gamma_and_beta(self) -> tuple[Any, Any]:
        """Return the learnt factor and offset. Keras stores only those that are switched on."""
        arrays = iter(self.weights)
        gamma = next(arrays) if self.config["scale"] else np.float32(1)
        beta = next(arrays) if self.config["center"] else np.float32(0)
        return gamma, beta


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchNormalisation(_Normalisation):
    keras_name: ClassVar[str] = "BatchNormalization"

    def as_scale_and_shift(self) -> tuple[Floats, Floats]:
        gamma, beta = self._gamma_and_beta()
        mean, variance = self.weights[-2:]
        scale = gamma / np.sqrt(variance + self.config["epsilon"])
        return scale, beta - mean * scale

    def run(self, *inputs: Floats) -> Floats:
        scale, shift = self.as_scale_and_shift()
        return np.asarray(inputs[0] * scale + shift)


@dataclass(frozen=True, eq=False, kw_only=True)
class LayerNormalisation(_Normalisation):
    keras_name: ClassVar[str] = "LayerNormalization"

    def run(self, *inputs: Floats) -> Floats:
        values = inputs[0] - inputs[0].mean(axis=-1, keepdims=True)
        values /= np.sqrt(np.mean(values**2, axis=-1, keepdims=True) + self.config["epsilon"])
        gamma, beta = self._gamma_and_beta()
        return np.asarray(values * gamma + beta)
