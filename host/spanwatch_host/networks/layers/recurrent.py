"""LSTM, GRU and SimpleRNN, in one direction or both. Their gates are dense layers on the input and the last state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from spanwatch_host.networks.layers.base import (
    CACHED_VALUES,
    WORK_OF_A_VALUE,
    Sample,
    UnitTracker,
)
from spanwatch_host.networks.layers.traced_call import (
    TracedCall,
    float32_arrays,
    keras_kind,
)
from spanwatch_host.networks.layers.weighted import LinearMap, WeightedLayer
from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.bundle.activations import ACTIVATIONS, DEFAULT_ALPHAS

GATE_COUNTS = {"LSTM": 4, "GRU": 3, "SimpleRNN": 1}
_SETTINGS = (
    "activation",
    "recurrent_activation",
    "return_sequences",
    "go_backwards",
    "reset_after",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Recurrence(WeightedLayer):
    """Its weights are a kernel, a recurrent kernel and a bias for each direction."""

    merge_mode: str | None = None
    """How a bidirectional layer joins its directions."""

    @classmethod
    def from_keras(cls, call: TracedCall) -> Self | None:
        if call.is_one_of(*GATE_COUNTS):
            return cls.from_directions([call.layer])
        if call.is_one_of("Bidirectional") and _directions_mirror_each_other(call.layer):
            directions = [call.layer.forward_layer, call.layer.backward_layer]
            return cls.from_directions(directions, call.layer.merge_mode)
        return None

    @classmethod
    def from_directions(
        cls, directions: Sequence[Any], merge_mode: str | None = None
    ) -> Self | None:
        """Return the layer that has a Keras layer for each direction, or None if it cannot compute them."""
        first = directions[0]
        if not _is_supported(first):
            return None
        weights = tuple(array for each in directions for array in _cell_weights(each))
        return cls(
            kind=keras_kind(first), config=_settings(first), weights=weights, merge_mode=merge_mode
        )

    def to_keras(self, name: str) -> Any:
        from spanwatch_host.networks.training.backend import keras

        settings = self.config | {"kernel_initializer": "zeros", "recurrent_initializer": "zeros"}
        if not self.merge_mode:
            return self.keras_class(self.units, **settings, name=name)
        forward = self.keras_class(self.units, **settings)
        return keras.layers.Bidirectional(forward, self.merge_mode, name=name)

    def to_keras_for_tflite(self, name: str) -> Any:
        from spanwatch_host.networks.layers.recurrent_tflite import Loop

        return Loop(self, name)

    @property
    def is_recurrent(self) -> bool:
        return True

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

    def map_inputs(
        self, place: int, inputs: Floats, sample: Sample, states: list[Floats]
    ) -> Floats:
        linear_map = self.linear_maps()[place]
        steps = self._sampled_steps(inputs, sample, linear_map.direction)
        parts = [steps] if linear_map.taps else []
        if linear_map.reads_state:
            parts.append(self._state_as_read(place, steps, states[linear_map.direction]))
        return np.hstack(parts)

    def _sampled_steps(self, inputs: Floats, sample: Sample, direction: int) -> Floats:
        rows, steps = np.divmod(
            np.arange(self.position_count(inputs.shape))[sample], inputs.shape[1]
        )
        return np.asarray(inputs[rows, -1 - steps if self.runs_backwards(direction) else steps])

    def _state_as_read(self, place: int, patches: Floats, states: Floats) -> Floats:
        """What the map at this place reads of the state. An older kind of GRU resets it first."""
        if self.kind != "GRU" or self.config["reset_after"] or place % 2 == 0:
            return states
        gates = self.linear_maps()[place - 1]
        sums = (
            np.hstack([patches, states]) @ gates.matrix[:, self.units :] + gates.bias[self.units :]
        )
        return states * self._activate("recurrent_activation", sums)

    def output_units(
        self, inputs: list[Ints], widths: list[int], tracker: UnitTracker
    ) -> list[Ints]:
        units = tracker.new(self.width)
        if self.merge_mode == "concat":
            # Keras gives both directions one width.
            tracker.keep_equally_wide(*np.split(units, 2))
        return [units]

    def first_bias(self, linear_map: LinearMap) -> Floats:
        bias = super().first_bias(linear_map)
        if self.kind == "LSTM":
            bias[self.units : 2 * self.units] = 1  # The forget gate starts open.
        return bias

    def sequential_steps(self, input_shape: tuple[int, ...]) -> int:
        return input_shape[1] * len(self.directions)

    def work(self, input_shape: tuple[int, ...], output_shape: tuple[int, ...]) -> int:
        gate_values = sum(each.bias.size for each in self.linear_maps())
        step_work = 3 * WORK_OF_A_VALUE * gate_values + sum(array.size for array in self.weights)
        return (
            WORK_OF_A_VALUE * math.prod(output_shape) + self.position_count(input_shape) * step_work
        )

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


def _settings(layer: Any) -> dict[str, Any]:
    config = layer.get_config()
    return {name: config[name] for name in _SETTINGS if name in config}


def _is_supported(layer: Any) -> bool:
    if keras_kind(layer) not in GATE_COUNTS or layer.stateful:
        return False
    settings = _settings(layer)
    activations = [settings.get(name, "linear") for name in ("activation", "recurrent_activation")]
    return all(isinstance(name, str) and name in ACTIVATIONS for name in activations)


def _directions_mirror_each_other(bidirectional: Any) -> bool:
    forward = bidirectional.forward_layer
    backward = bidirectional.backward_layer
    if keras_kind(forward) != keras_kind(backward) or forward.go_backwards:
        return False
    return _settings(backward) == _settings(forward) | {"go_backwards": True}


def _cell_weights(layer: Any) -> tuple[Floats, ...]:
    cell = layer.cell
    if cell.use_bias:
        return float32_arrays(cell.kernel, cell.recurrent_kernel, cell.bias)
    columns = cell.kernel.shape[1]
    bias_shape = (2, columns) if _settings(layer).get("reset_after") else (columns,)
    return float32_arrays(cell.kernel, cell.recurrent_kernel, np.zeros(bias_shape))
