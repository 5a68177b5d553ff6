"""A whole epoch of a Keras model as one program, so that no step goes back through Python."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph, as_graph
from spanwatch_host.networks.training.backend import keras, quietly, tf
from spanwatch_host.networks.training.keras_models import to_keras, variables_of
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.network import Layer, Network

_WARM_UP_STEPS = 50


def start_epochs(
    graph: Graph, inputs: Floats, batch_size: int, rate: float, epochs: int
) -> Callable[[Generator], list[Floats]]:
    """A function that trains for one more epoch and returns the graph's arrays as they then are.

    It serves until this thread starts another network of the same shape.
    """
    if chain := graph.dense_chain:
        activations = tuple((layer.activation, layer.alpha) for layer in chain.layers)
        variables, optimizer, compiled = _program(chain.widths, activations, threading.get_ident())
        for variable, array in zip(variables, graph.arrays, strict=True):
            variable.assign(array)
        for variable in optimizer.variables:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        batch_size *= inputs[0].size // chain.widths[0]
        inputs = inputs.reshape(-1, chain.widths[0])
    else:
        variables, optimizer, compiled = _new_program(graph)

    batch_size = min(batch_size, len(inputs))
    steps = -(-len(inputs) // batch_size)
    # XLA compiles anew for each size of array, so sizes go up in doublings.
    room = 1 << (steps - 1).bit_length() if chain else steps
    data = tf.constant(
        np.pad(inputs, ((0, room * batch_size - len(inputs)), (0, 0))) if chain else inputs
    )
    targets = tf.constant(graph.targets(inputs)) if graph.target else data
    done = 0

    def run_epoch(rng: Generator) -> list[Floats]:
        nonlocal done
        batches = np.resize(rng.permutation(len(inputs)), (room, batch_size)).astype(np.int32)
        shares = np.ones(room) if chain else _rise_and_fall(done + np.arange(steps), steps * epochs)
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
def _program(
    widths: tuple[int, ...], activations: tuple[tuple[str, float], ...], thread: int
) -> tuple[Any, Any, Any]:
    """Compiling takes a second, and memory that TensorFlow never gives back. Fleets and studies repeat their shapes."""
    blank = (
        Layer(np.zeros(shape, np.float32), np.zeros(shape[1], np.float32), *activation)
        for shape, activation in zip(pairwise(widths), activations, strict=True)
    )
    return _new_program(as_graph(Network(tuple(blank))))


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
    compiled = tf.function(epoch, jit_compile=graph.dense_chain is not None, autograph=False)
    return variables_of(model, graph), optimizer, compiled
