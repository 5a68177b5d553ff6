"""One call of a Keras layer, as a kind of layer sees it when a model is traced."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.activations import ACTIVATIONS, DEFAULT_ALPHAS

Shape: TypeAlias = tuple[Any, ...]
"""The batch axis comes first. An axis of any length is None."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TracedCall:
    layer: Any
    """A Keras layer, or an operation such as `+`."""
    input_shapes: list[Shape]
    output_shape: Shape
    apply: Callable[[Any, Sequence[Any]], Any]
    """Calls a layer on other inputs, with the remaining arguments that this call had."""

    @property
    def kind(self) -> str:
        return keras_kind(self.layer)

    @cached_property
    def config(self) -> dict[str, Any]:
        """Return the layer's arguments. An operation, a Lambda and a user's own class have none that we trust."""
        from spanwatch_host.networks.training.backend import keras

        if self.kind in ("", "Lambda") or not isinstance(self.layer, keras.Layer):
            return {}
        return dict(self.layer.get_config())

    @property
    def has_units_on_last_axis(self) -> bool:
        if self.config.get("data_format") == "channels_first" or not self.output_shape:
            return False
        return all(shape[-1] is not None for shape in (*self.input_shapes, self.output_shape))

    @property
    def acts_on_last_axis(self) -> bool:
        """Tell whether the layer's `axis` argument, if it has one, names the last axis alone."""
        axes = np.ravel(self.config.get("axis", -1)).tolist()
        return axes in ([-1], [len(self.output_shape) - 1])

    def is_one_of(self, *kinds: str) -> bool:
        """Tell whether this is a Keras layer of one of these classes, called on a single tensor."""
        return self.kind in kinds and len(self.input_shapes) == 1 and bool(self.config)

    def settings(self, *names: str) -> dict[str, Any]:
        """Return those of these arguments that the layer has."""
        return {name: self.config[name] for name in names if name in self.config}


def keras_kind(layer: Any) -> str:
    """Name the class, if it is Keras's own. A user's class may compute anything, whatever it is called."""
    return type(layer).__name__ if type(layer).__module__.startswith("keras.") else ""


def float32_arrays(*variables: Any) -> tuple[Floats, ...]:
    return tuple(np.array(variable, dtype=np.float32) for variable in variables)


def keras_activation(layer: Any) -> tuple[str, float] | None:
    """Return the name and alpha of a Keras layer's activation, if it is one of `ACTIVATIONS`."""
    from spanwatch_host.networks.training.backend import keras

    kind = keras_kind(layer)
    if kind == "ELU":
        return "elu", float(layer.get_config()["alpha"])
    if kind in ("ReLU", "LeakyReLU"):
        return _rectifier(layer.get_config())
    function = getattr(layer, "activation", None)
    if isinstance(function, keras.Layer):
        return keras_activation(function) if keras_kind(function) else None
    for name in ACTIVATIONS:
        if function is keras.activations.get(name):
            return name, DEFAULT_ALPHAS.get(name, 0.0)
    return None


def _rectifier(config: dict[str, Any]) -> tuple[str, float] | None:
    slope = float(config["negative_slope"])
    ceiling = config.get("max_value")
    if config.get("threshold", 0) != 0:
        return None
    if ceiling is None:
        return ("leaky_relu", slope) if slope else ("relu", 0.0)
    if ceiling == 6 and not slope:
        return "relu6", 0.0
    return None
