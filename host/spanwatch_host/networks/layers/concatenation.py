"""Concatenate, along the last axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spanwatch_host.networks.layers.base import GraphLayer, UnitTracker
from spanwatch_host.networks.layers.traced_call import TracedCall
from spanwatch_shared.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class Concatenation(GraphLayer):
    @classmethod
    def from_keras(cls, call: TracedCall) -> Self | None:
        if call.kind == "Concatenate" and call.config and call.acts_on_last_axis:
            return cls(kind=call.kind)
        return None

    def run(self, *inputs: Floats) -> Floats:
        return np.concatenate(inputs, axis=-1)

    def output_units(
        self, inputs: list[Ints], widths: list[int], tracker: UnitTracker
    ) -> list[Ints]:
        return [np.concatenate(inputs)]
