"""A recurrent layer as a loop that TFLite's built-in operators can run. Importing this loads TensorFlow.

Keras's own loop keeps its outputs in a list, which those operators can hold for one batch size only.
"""

from typing import Any

import numpy as np
from tensorflow.compiler.tf2xla.ops.gen_xla_ops import xla_dynamic_update_slice

from spanwatch_host.networks.layers.recurrent import GATE_COUNTS, Recurrence
from spanwatch_host.networks.training.backend import keras, safe_softplus, tf


class Loop(keras.Layer):  # type: ignore[misc]
    """Holds a recurrent layer's weights as constants, and is called as Keras's own recurrent layers are."""

    def __init__(self, layer: Recurrence, name: str, *, return_state: bool = False) -> None:
        super().__init__(name=name)
        self._recurrence = layer
        self._state_count = 0
        if return_state:
            self._state_count = 2 if layer.kind == "LSTM" else 1

    def compute_output_spec(self, sequences: Any, initial_state: Any = None) -> Any:
        layer = self._recurrence
        leading_axes = 2 if layer.config["return_sequences"] else 1
        output = keras.KerasTensor((*sequences.shape[:leading_axes], layer.width))
        states = [keras.KerasTensor((None, layer.units)) for _ in range(self._state_count)]
        return (output, *states) if states else output

    def call(self, sequences: Any, initial_state: Any = None) -> Any:
        layer = self._recurrence
        given = [] if initial_state is None else keras.tree.flatten(initial_state)
        steps = tf.transpose(sequences, [1, 0, 2])
        outputs = []
        for direction in layer.directions:
            ordered = tf.reverse(steps, [0]) if layer.runs_backwards(direction) else steps
            found, *states = _one_direction(layer, direction, ordered, given)
            if layer.config["return_sequences"]:
                found = tf.transpose(tf.reverse(found, [0]) if direction else found, [1, 0, 2])
            outputs.append(found)
        output = layer.merged(outputs, tf.concat)
        return (output, *states[: self._state_count]) if self._state_count else output


def _one_direction(layer: Recurrence, direction: int, steps: Any, given: list[Any]) -> list[Any]:
    """Return the output, the last state and the last memory. The first of each is zero unless it is given."""
    kernel, recurrent, bias = layer.weights[3 * direction : 3 * direction + 3]
    bias = np.atleast_2d(bias)
    units = layer.units
    gates = GATE_COUNTS[layer.kind]
    activate = _activation(layer.config["activation"])
    gate = _activation(layer.config.get("recurrent_activation"))
    # Every step's input goes through the kernel at once.
    from_inputs = tf.tensordot(steps, kernel, 1) + bias[0]

    def advance(sums: Any, state: Any, memory: Any) -> tuple[Any, Any]:
        if layer.kind == "SimpleRNN":
            return activate(sums + state @ recurrent), memory
        if layer.kind == "LSTM":
            admit, forget, new, emit = tf.split(sums + state @ recurrent, gates, 1)
            memory = gate(forget) * memory + gate(admit) * activate(new)
            return gate(emit) * activate(memory), memory
        parts = [2 * units, units]
        after = layer.config["reset_after"]
        both, new = tf.split(sums, parts, 1)
        carried = (
            tf.split(state @ recurrent + bias[1], parts, 1)
            if after
            else [state @ recurrent[:, : parts[0]]]
        )
        update, reset = tf.split(gate(both + carried[0]), 2, 1)
        new = activate(
            new + (reset * carried[1] if after else (reset * state) @ recurrent[:, parts[0] :])
        )
        return new + update * (state - new), memory

    def step(number: Any, state: Any, memory: Any, *states: Any) -> list[Any]:
        state, memory = advance(tf.gather(from_inputs, number), state, memory)
        states = tuple(
            xla_dynamic_update_slice(each, state[None], tf.stack([number, 0, 0])) for each in states
        )
        return [number + 1, state, memory, *states]

    zeros = tf.zeros_like(from_inputs[..., :units])
    count = steps.shape[0] or tf.shape(steps)[0]
    returns_sequences = layer.config["return_sequences"]
    first = [0, *given, zeros[0], zeros[0]][:3]
    if returns_sequences:
        first.append(zeros)
    _, state, memory, *states = tf.while_loop(lambda number, *_: number < count, step, first)
    return [states[0] if returns_sequences else state, state, memory]


def _activation(name: str | None) -> Any:
    return safe_softplus if name == "softplus" else keras.activations.get(name)
