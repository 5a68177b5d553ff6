"""Reshape and Flatten."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from spanwatch_host.networks.layers.base import GraphLayer, UnitTracker
from spanwatch_host.networks.layers.traced_call import TracedCall
from spanwatch_shared.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshaping(GraphLayer):
    shape: tuple[int, ...]
    """Of one row's output; -1 stands for an axis of any length."""

    only_reshapes: ClassVar[bool] = True

    @classmethod
    def from_keras(cls, call: TracedCall) -> Self | None:
        row_shape = call.output_shape[1:]
        if not call.is_one_of("Flatten", "Reshape") or row_shape.count(None) > 1:
            return None
        return cls(kind=call.kind, shape=tuple(size or -1 for size in row_shape))

    def output_units(
        self, inputs: list[Ints], widths: list[int], tracker: UnitTracker
    ) -> list[Ints]:
        # Whole columns must go, both before and after.
        column_count = math.gcd(len(inputs[0]), self.shape[-1])
        rows = inputs[0].reshape(-1, column_count)
        tracker.join(*rows)
        return [np.tile(rows[0], self.shape[-1] // column_count)]

    def run(self, *inputs: Floats) -> Floats:
        return inputs[0].reshape(len(inputs[0]), *self.shape)

    def cut(self, inputs_kept: Mask, outputs_kept: Mask) -> Self:
        return replace(self, shape=(*self.shape[:-1], int(outputs_kept.sum())))

    def to_keras(self, name: str) -> Any:
        if self.kind == "Flatten":
            return self.keras_class(name=name)
        return self.keras_class(self.shape, name=name)
