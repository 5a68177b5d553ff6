"""A whole epoch of a Keras model as one program, so that no step goes back through Python."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.layers.dense import DenseLayer
from spanwatch_host.networks.training.backend import keras, quietly, tf
from spanwatch_host.networks.training.keras_models import to_keras, variables_of
from spanwatch_host.networks.training.objective import training_pairs
from spanwatch_shared.arrays import Floats

_WARM_UP_STEPS = 50


def start_epochs(
    graph: Graph, inputs: Floats, batch_size: int, rate: float, epochs: int
) -> Callable[[Generator], list[Floats]]:
    """A function that trains for one more epoch and returns the graph's arrays as they then are.

    It serves until this thread starts another network of the same shape.
    """
    if graph.is_dense:
        shapes = tuple(
            (layer.input_width, layer.width, layer.activation, layer.alpha)
            for layer in graph.dense_layers
        )
        variables, optimizer, compiled = _program(shapes, threading.get_ident())
        for variable, array in zip(variables, graph.arrays, strict=True):
            variable.assign(array)
        for variable in optimizer.variables:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        batch_size *= inputs[0].size // graph.dense_layers[0].input_width
        inputs = graph.dense_rows(inputs)
    else:
        variables, optimizer, compiled = _new_program(graph)

    shown, wanted = training_pairs(graph, inputs)
    row_count = len(shown)
    batch_size = min(batch_size, row_count)
    steps = math.ceil(row_count / batch_size)
    # XLA compiles anew for each size of array, so sizes go up in doublings.
    room = 1 << (steps - 1).bit_length() if graph.is_dense else steps

    def as_tensor(rows: Floats) -> Any:
        if graph.is_dense:
            rows = np.pad(rows, ((0, room * batch_size - row_count), (0, 0)))
        return tf.constant(rows)

    data = as_tensor(shown)
    targets = data if wanted is shown else as_tensor(wanted)
    done = 0

    def run_epoch(rng: Generator) -> list[Floats]:
        nonlocal done
        batches = np.resize(rng.permutation(row_count), (room, batch_size)).astype(np.int32)
        shares = (
            np.ones(room)
            if graph.is_dense
            else _rise_and_fall(done + np.arange(steps), steps * epochs)
        )
        with quietly():
            compiled(data, targets, batches, (rate * shares).astype(np.float32), np.int32(steps))
        done += steps
        return [variable.numpy() for variable in variables]

    return run_epoch


def _rise_and_fall(steps: Any, total: int) -> Any:
    """Full first steps would undo a refit, and there are seldom enough epochs for a constant rate to settle."""
    return (
        np.minimum(1, (steps + 1) / min(_WARM_UP_STEPS, 1 + total / 10))
        * (1 + np.cos(math.pi * steps / total))
        / 2
    )


@lru_cache(maxsize=32)
def _program(shapes: tuple[tuple[int, int, str, float], ...], thread: int) -> tuple[Any, Any, Any]:
    """Compiling takes a second, and memory that TensorFlow never gives back. Fleets and studies repeat their shapes."""
    return _new_program(Graph.from_dense(DenseLayer.blank(*shape) for shape in shapes))


def _new_program(graph: Graph) -> tuple[Any, Any, Any]:
    model = to_keras(graph)
    optimizer = keras.optimizers.Adam(global_clipnorm=1.0 if graph.is_recurrent else None)
    optimizer.build(model.trainable_variables)

    def epoch(data: Any, targets: Any, batches: Any, rates: Any, steps: Any) -> None:
        def step(number: Any) -> Any:
            batch, wanted = (
                tf.gather(each, tf.gather(batches, number)) for each in (data, targets)
            )
            optimizer.learning_rate = tf.gather(rates, number)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(
                    tf.square(tf.reshape(model(batch), tf.shape(wanted)) - wanted)
                )
            optimizer.apply(
                tape.gradient(loss, model.trainable_variables, unconnected_gradients="zero")
            )
            return [number + 1]

        tf.while_loop(lambda number: number < steps, step, [0], parallel_iterations=1)

    # On a CPU, XLA takes longer to compile a convolution or a recurrence than it saves.
    compiled = tf.function(epoch, jit_compile=graph.is_dense, autograph=False)
    return variables_of(model, graph), optimizer, compiled
