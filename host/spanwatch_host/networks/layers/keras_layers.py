"""Layers that Keras runs for us: those that work at any width, and those that we do not know."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from spanwatch_host.networks.layers.base import FIXED, GraphLayer, UnitTracker
from spanwatch_host.networks.layers.recurrent import Recurrence
from spanwatch_host.networks.layers.traced_call import TracedCall, keras_activation
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.errors import InputError

_KEEPS_UNITS_APART = re.compile(
    r"((Global)?(Max|Average)Pooling|UpSampling|ZeroPadding|Cropping)\dD|RepeatVector|ReLU|LeakyReLU|ELU"
    r"|Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class _RunByKeras(GraphLayer):
    original: Any
    apply: Callable[[Any, Sequence[Any]], Any]
    """Calls a layer on these inputs with the arguments that the original had."""

    @classmethod
    def wrapping(cls, call: TracedCall) -> Self:
        weights = tuple(np.array(variable) for variable in getattr(call.layer, "weights", ()))
        kind = type(call.layer).__name__
        return cls(kind=kind, weights=weights, original=call.layer, apply=call.apply)

    def to_keras(self, name: str) -> Any:
        return _copy(self.original, name)

    def call_keras(self, layer: Any, inputs: list[Any]) -> list[Any]:
        from spanwatch_host.networks.training.backend import keras

        return list(keras.tree.flatten(self.apply(layer, inputs)))


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitwiseLayer(_RunByKeras):
    """Pooling, padding, an activation, a sum or the like: it has no weights, and treats each unit by itself."""

    @classmethod
    def from_keras(cls, call: TracedCall) -> Self | None:
        is_activation = call.kind == "Activation" and keras_activation(call.layer)
        if not (is_activation or _KEEPS_UNITS_APART.fullmatch(call.kind)):
            return None
        # An operation such as `+` may hold a constant of the old width, unless both its operands are tensors.
        joins_two_tensors = call.kind != "Concatenate" and len(call.input_shapes) == 2
        if not call.config and not joins_two_tensors:
            return None
        if any(shape[-1] != call.output_shape[-1] for shape in call.input_shapes):
            return None
        return cls.wrapping(call)

    def as_activation(self) -> tuple[str, float] | None:
        return keras_activation(self.original)

    def to_keras_for_tflite(self, name: str) -> Any:
        from spanwatch_host.networks.layers.repeating_tflite import as_resize

        return as_resize(self.original, name) or self.to_keras(name)

    def run(self, *inputs: Floats) -> Floats:
        from spanwatch_host.networks.training.backend import tf

        tensors = [tf.constant(values) for values in inputs]
        return np.asarray(self.apply(self.original.call, tensors))


@dataclass(frozen=True, eq=False, kw_only=True)
class UnknownLayer(_RunByKeras):
    """Any layer that no kind recognises. It keeps the widths of its inputs and outputs."""

    is_known: ClassVar[bool] = False

    @classmethod
    def wrapping(cls, call: TracedCall) -> Self:
        if getattr(call.layer, "stateful", False):
            raise InputError(
                f"Layer {call.layer.name!r} ({type(call.layer).__name__}) is stateful: its output depends on earlier "
                "inputs, and Spanwatch scores each input by itself. Build the model with stateful=False and no batch "
                "size, copy the weights with new.set_weights(old.get_weights()), and save that."
            )
        return super().wrapping(call)

    @property
    def takes_any_batch_in_tflite(self) -> bool:
        """Tell whether it is free of Keras's own recurrent loop, which converts for one batch size only."""
        return not self.is_recurrent or self._as_recurrence() is not None

    def to_keras_for_tflite(self, name: str) -> Any:
        from spanwatch_host.networks.layers.recurrent_tflite import Loop

        if recurrence := self._as_recurrence():
            return Loop(recurrence, name, return_state=self.original.return_state)
        return self.to_keras(name)

    def _as_recurrence(self) -> Recurrence | None:
        """Return the plain recurrent layer that this is, if only the states that it takes or gives keep its width."""
        recurrence = Recurrence.from_directions([self.original])
        if recurrence is None or len(recurrence.weights) != len(self.weights):
            return None
        return replace(recurrence, weights=self.weights)

    @property
    def is_recurrent(self) -> bool:
        return hasattr(self.original, "return_sequences")

    @property
    def shared_as(self) -> object:
        return self.original

    def run(self, *inputs: Floats) -> list[Floats]:
        from spanwatch_host.networks.training.backend import keras, tf

        tensors = [tf.constant(values) for values in inputs]
        variables = getattr(self.original, "weights", ())
        with keras.StatelessScope(list(zip(variables, self.weights, strict=True))):
            return [np.asarray(output) for output in self.call_keras(self.original, tensors)]

    def output_units(
        self, inputs: list[Ints], widths: list[int], tracker: UnitTracker
    ) -> list[Ints]:
        for units in inputs:
            tracker.join(units, np.full_like(units, FIXED))
        return [np.full(width, FIXED) for width in widths]


def _copy(original: Any, name: str) -> Any:
    from spanwatch_host.networks.training.backend import keras

    if isinstance(original, keras.layers.Lambda):
        return keras.layers.Lambda(
            original.function, original._output_shape, arguments=original.arguments, name=name
        )
    try:
        copy = type(original).from_config(original.get_config() | {"name": name})
    except (NotImplementedError, TypeError, ValueError) as error:
        raise InputError(
            f"Layer {original.name!r} ({type(original).__name__}) cannot be copied. "
            "Give its class a get_config method that returns its arguments."
        ) from error
    copy.name = name  # An operation, such as a sum with `+`, takes no name from its settings.
    return copy
