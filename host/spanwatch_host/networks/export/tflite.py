"""TFLite, through TensorFlow's converter, with built-in operators only."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
from tensorflow.compiler.tf2xla.ops.gen_xla_ops import xla_dynamic_update_slice

from spanwatch_host.networks.export.flatbuffer import without_names
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.recurrent import GATE_COUNTS, Recurrence
from spanwatch_host.networks.training.backend import keras, quietly, tf
from spanwatch_host.networks.training.keras_models import as_function, to_keras
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

# The converter asks for this argument, with which it would write a SavedModel that `as_function` is there to avoid.
logging.getLogger("absl").addFilter(lambda record: "trackable_obj" not in record.getMessage())


def convert(graph: Graph, *, int8: bool, typical: Floats | None = None) -> bytes:
    """With `int8`, only the weights are quantised: full-integer models have wrecked autoencoders' scores.

    Given `typical` inputs too, all is quantised to their ranges, in a file that takes one such input at a time.
    """
    model = to_keras(graph, _recur)
    for layer in model.layers:
        if getattr(layer, "activation", None) is keras.activations.softplus:
            layer.activation = _softplus
    # Keras's own recurrent loop, which a layer that we do not know may have, converts for one batch size only.
    others = replace(
        graph, nodes=tuple(node for node in graph.nodes if not isinstance(node.layer, Recurrence))
    )
    shape = (
        [1 if others.is_recurrent else None, *graph.input_shape]
        if typical is None
        else typical[:1].shape
    )
    with quietly():
        function = as_function(model).get_concrete_function(tf.TensorSpec(shape, name="rows"))
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        if typical is not None:
            converter.representative_dataset = lambda: ([row[None]] for row in typical)
            # Older runtimes take one scale for all of a dense layer's weights.
            converter._experimental_disable_per_channel_quantization_for_dense_layers = True
        try:
            return without_names(converter.convert())
        except Exception as error:  # The converter's own error type is not public.
            suspects = ", ".join(graph.unknown_layers) or str(error).strip().splitlines()[0][-200:]
            raise InputError(
                f"TFLite has no built-in operators for a part of this model: {suspects}."
            ) from error


def _softplus(x: Any) -> Any:
    """The converter's own is log(1 + exp(x)), which overflows above 88."""
    return tf.nn.relu(x) + tf.math.log(1 + tf.exp(-tf.abs(x)))


def _recur(layer: Recurrence, inputs: Any) -> Any:
    """Keras's loop keeps its outputs in a list, which TFLite's built-in operators can hold for one batch size only."""
    steps = tf.transpose(inputs, [1, 0, 2])
    outputs = []
    for direction in layer.directions:
        found = _one_direction(
            layer, direction, tf.reverse(steps, [0]) if layer.runs_backwards(direction) else steps
        )
        if layer.config["return_sequences"]:
            found = tf.transpose(tf.reverse(found, [0]) if direction else found, [1, 0, 2])
        outputs.append(found)
    return layer.merged(outputs, tf.concat)


def _one_direction(layer: Recurrence, direction: int, steps: Any) -> Any:
    kernel, recurrent, bias = layer.weights[3 * direction : 3 * direction + 3]
    bias = np.atleast_2d(bias)
    units = layer.units
    gates = GATE_COUNTS[layer.kind]
    activate, gate = (
        _softplus
        if (name := layer.config.get(setting)) == "softplus"
        else keras.activations.get(name)
        for setting in ("activation", "recurrent_activation")
    )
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
    first = [0, zeros[0], zeros[0], *[zeros] * layer.config["return_sequences"]]
    return tf.while_loop(lambda number, *_: number < count, step, first)[3 if len(first) > 3 else 1]
