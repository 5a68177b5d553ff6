"""What every kind of layer does, and the defaults that suit a layer which keeps its units apart.

A layer's units lie along the last axis. Weights are in Keras's order and layout. Methods import Keras only when they
need it, since dense networks are pruned and scored without it.
"""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self, TypeAlias

from spanwatch_host.networks.layers.traced_call import TracedCall
from spanwatch_shared.arrays import Floats, Ints, Mask

Sample: TypeAlias = Ints | slice
"""Some of a layer's output positions (a row, a time step or a pixel), counted through all rows."""

CACHED_VALUES = 400_000
"""So many stay in the processor's cache."""


WORK_OF_A_VALUE = 30
"""Gathering, activating and storing one value takes about as long as so many multiplications in a matrix product."""
FIXED = -1
"""The number of every unit that cannot be removed."""


class UnitTracker(Protocol):
    """Numbers the units of a graph, and records which must stay or go together."""

    def new(self, width: int) -> Ints:
        """Number so many new units."""

    def join(self, first: Ints, *others: Ints) -> None:
        """Make the units at each place of these arrays stay or go together."""

    def keep_equally_wide(self, first: Ints, second: Ints) -> None:
        """Make these two sets keep the same number of units."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphLayer:
    """Unless a subclass says otherwise, each output unit depends on the same unit of the inputs alone."""

    kind: str
    """Keras's name for its class."""
    config: dict[str, Any] = field(default_factory=dict)
    """The arguments of that class that do not depend on a width."""
    weights: tuple[Floats, ...] = ()

    is_known: ClassVar[bool] = True
    """False if we cannot tell how it mixes units, so that it keeps its width."""
    only_reshapes: ClassVar[bool] = False
    needs_time_distributed: ClassVar[bool] = True
    """False if it computes the same for each time step without that wrapper."""

    @classmethod
    def from_keras(cls, call: TracedCall) -> Self | None:
        """Return the layer that computes this call, or None if the call is not of this kind."""
        raise NotImplementedError

    def merged_with_next(self, layer: "GraphLayer") -> Self | None:
        """Return one layer that does the work of this one and the next, if there is one."""
        return None

    def merged_with_previous(self, layer: "GraphLayer") -> Self | None:
        """Return one layer that does the work of the previous one and this, if there is one."""
        return None

    def as_scale_and_shift(self) -> tuple[Floats, Floats] | None:
        """Return each unit's factor and offset, if applying them is all that the layer does."""
        return None

    def as_activation(self) -> tuple[str, float] | None:
        """Return an activation's name and alpha, if applying it is all that the layer does."""
        return None

    def run(self, *inputs: Floats) -> Any:
        """Compute the output, or a list if there are several."""
        raise NotImplementedError

    @property
    def is_recurrent(self) -> bool:
        return False

    @property
    def takes_any_batch_in_tflite(self) -> bool:
        return True

    @property
    def shared_as(self) -> object | None:
        """Return what identifies its weights, if other calls in the graph may use the same ones."""
        return None

    def work(self, input_shape: tuple[int, ...], output_shape: tuple[int, ...]) -> int:
        """Estimate what one run costs, in multiplications."""
        positions = min(math.prod(input_shape[:-1]), math.prod(output_shape[:-1]))
        weight_count = sum(array.size for array in self.weights)
        return WORK_OF_A_VALUE * math.prod(output_shape) + positions * weight_count

    def output_units(
        self, inputs: list[Ints], widths: list[int], tracker: UnitTracker
    ) -> list[Ints]:
        """Say which unit is at each place of each output, given those of the inputs and the outputs' widths."""
        tracker.join(*inputs)
        return inputs[:1]

    def cut(self, inputs_kept: Mask, outputs_kept: Mask) -> Self:
        """Return the layer with only these input and output units."""
        return self

    def parameter_count(self, input_width: int, output_width: int) -> int:
        """Count the parameters that it would have at these widths."""
        return sum(array.size for array in self.weights)

    def to_keras(self, name: str) -> Any:
        """Make the Keras layer, from which every file is exported. Its weights are set afterwards."""
        return self.keras_class(**self.config, name=name)

    def to_keras_for_tflite(self, name: str) -> Any:
        """Make a Keras layer that converts to TFLite's built-in operators."""
        return self.to_keras(name)

    def keras_layers_after(self, name: str) -> list[Any]:
        """Make any weightless Keras layers that must follow the one from `to_keras`."""
        return []

    def call_keras(self, layer: Any, inputs: list[Any]) -> list[Any]:
        """Call the layer from `to_keras` on Keras tensors."""
        return [layer(inputs if len(inputs) > 1 else inputs[0])]

    @property
    def keras_class(self) -> Any:
        from spanwatch_host.networks.training.backend import keras

        return getattr(keras.layers, self.kind)
