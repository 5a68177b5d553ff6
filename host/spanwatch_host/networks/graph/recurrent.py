"""LSTM, GRU and SimpleRNN, in one direction or both. Their gates are dense layers on the input and the last state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from spanwatch_host.networks.graph.layers import CACHED_VALUES, LinearMap, Sample, WeightedLayer
from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle.activations import ACTIVATIONS, DEFAULT_ALPHAS

GATE_COUNTS = {"LSTM": 4, "GRU": 3, "SimpleRNN": 1}


@dataclass(frozen=True, eq=False, kw_only=True)
class Recurrence(WeightedLayer):
    """Its weights are a kernel, a recurrent kernel and a bias for each direction."""

    merge_mode: str | None = None
    """How a bidirectional layer joins its directions."""

    @property
    def directions(self) -> range:
        return range(len(self.weights) // 3)

    @property
    def units(self) -> int:
        return len(self.weights[1])

    @property
    def width(self) -> int:
        return self.units * (2 if self.merge_mode == "concat" else 1)

    def runs_backwards(self, direction: int) -> bool:
        return bool(self.config["go_backwards"] != direction)

    def run(self, *inputs: Floats) -> Floats:
        return self.run_with_states(inputs[0], np.arange(0))[0]

    def run_with_states(self, inputs: Floats, sample: Sample) -> tuple[Floats, list[Floats]]:
        """The outputs and, for each direction, the state before each step of the sample."""
        rows, steps = np.divmod(
            np.arange(self.position_count(inputs.shape))[sample], inputs.shape[1]
        )
        outputs = []
        before = []
        for direction in self.directions:
            states = self._states(inputs, direction)
            before.append(states[steps, rows])
            ordered = states[:0:-1] if direction else states[1:]
            outputs.append(
                ordered.swapaxes(0, 1) if self.config["return_sequences"] else states[-1]
            )
        return np.ascontiguousarray(self.merged(outputs, np.concatenate)), before

    def merged(self, outputs: Sequence[Any], concatenate: Any) -> Any:
        match self.merge_mode:
            case "concat":
                return concatenate(outputs, -1)
            case "sum":
                return outputs[0] + outputs[1]
            case "ave":
                return (outputs[0] + outputs[1]) / 2
            case "mul":
                return outputs[0] * outputs[1]
        return outputs[0]

    def patches(self, inputs: Floats, sample: Sample, direction: int = 0) -> Floats:
        rows, steps = np.divmod(
            np.arange(self.position_count(inputs.shape))[sample], inputs.shape[1]
        )
        return np.asarray(inputs[rows, -1 - steps if self.runs_backwards(direction) else steps])

    def state_as_read(self, place: int, patches: Floats, states: Floats) -> Floats:
        """What the map at this place reads of the state. An older kind of GRU resets it first."""
        if self.kind != "GRU" or self.config["reset_after"] or place % 2 == 0:
            return states
        gates = self.linear_maps()[place - 1]
        sums = (
            np.hstack([patches, states]) @ gates.matrix[:, self.units :] + gates.bias[self.units :]
        )
        return states * self._activate("recurrent_activation", sums)

    def kept_units(self, outputs_kept: Mask, direction: int) -> Mask:
        return np.split(outputs_kept, 2)[direction] if self.merge_mode == "concat" else outputs_kept

    def parameter_count(self, input_width: int, output_width: int) -> int:
        units = output_width // 2 if self.merge_mode == "concat" else output_width
        return (
            len(self.directions)
            * GATE_COUNTS[self.kind]
            * units
            * (input_width + units + self.weights[2].ndim)
        )

    def linear_maps(self) -> list[LinearMap]:
        maps = []
        last = 2 * self.units
        for direction in self.directions:
            kernel, recurrent, bias = self.weights[3 * direction : 3 * direction + 3]
            both = np.vstack([kernel, recurrent])
            total = np.atleast_2d(bias).sum(axis=0)
            if self.kind != "GRU":
                maps.append(LinearMap(both, total, 1, GATE_COUNTS[self.kind], True, direction))
                continue
            maps.append(LinearMap(both[:, :last], total[:last], 1, 2, True, direction))
            if self.config["reset_after"]:
                maps.append(LinearMap(kernel[:, last:], bias[0, last:], 1, 1, False, direction))
                maps.append(LinearMap(recurrent[:, last:], bias[1, last:], 0, 1, True, direction))
            else:
                maps.append(LinearMap(both[:, last:], bias[last:], 1, 1, True, direction))
        return maps

    def with_linear_maps(self, maps: Sequence[LinearMap]) -> Self:
        weights = []
        for direction in self.directions:
            own = [each for each in maps if each.direction == direction]
            units = len(own[0].bias) // own[0].gates
            inputs = len(own[0].matrix) - units
            bias = np.concatenate([each.bias for each in own if each.taps])
            if self.config.get("reset_after"):
                bias = np.stack([bias, np.pad(own[-1].bias, (2 * units, 0))])
            kernel = np.hstack([each.matrix[:inputs] for each in own if each.taps])
            weights += [
                kernel,
                np.hstack([each.matrix[-units:] for each in own if each.reads_state]),
                bias,
            ]
        return replace(self, weights=tuple(weights))

    def _states(self, inputs: Floats, direction: int) -> Floats:
        """Shape (steps + 1, rows, units), from the zeros before the first step."""
        # With the gates on the first axis, each is one block of memory.
        kernel, recurrent, bias = (
            np.stack(np.split(np.atleast_2d(array), GATE_COUNTS[self.kind], axis=1))
            for array in self.weights[3 * direction : 3 * direction + 3]
        )
        steps = inputs.swapaxes(0, 1)[:: -1 if self.runs_backwards(direction) else 1]
        states = np.zeros((len(steps) + 1, len(inputs), self.units), np.float32)
        count = 1 + CACHED_VALUES // (8 * self.units)
        for start in range(0, len(inputs), count):
            state = memory = states[0, start : start + count]
            for step, values in enumerate(steps[:, start : start + count], 1):
                sums = values @ kernel
                sums += bias[:, :1]
                state, memory = self._advance(sums, state, memory, recurrent, bias)
                states[step, start : start + count] = state
        return states

    def _advance(
        self, sums: Floats, state: Floats, memory: Floats, recurrent: Floats, bias: Floats
    ) -> tuple[Floats, Floats]:
        if self.kind == "GRU":
            after = self.config["reset_after"]
            carried = state @ recurrent + bias[:, 1:] if after else state @ recurrent[:2]
            update, reset = self._activate("recurrent_activation", sums[:2] + carried[:2])
            new = self._activate(
                "activation",
                sums[2] + (reset * carried[2] if after else reset * state @ recurrent[2]),
            )
            return new + update * (state - new), memory
        sums += state @ recurrent
        if self.kind == "SimpleRNN":
            return self._activate("activation", sums[0]), memory
        admit, forget = self._activate("recurrent_activation", sums[:2])
        memory = forget * memory + admit * self._activate("activation", sums[2])
        return self._activate("recurrent_activation", sums[3]) * self._activate(
            "activation", memory
        ), memory

    def _activate(self, setting: str, sums: Floats) -> Floats:
        return ACTIVATIONS[self.config[setting]](
            sums, DEFAULT_ALPHAS.get(self.config[setting], 0.0)
        )
