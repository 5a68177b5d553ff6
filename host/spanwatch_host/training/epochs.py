"""A whole epoch of a Keras model as one XLA program, so that no step goes back through Python."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from spanwatch_host.training.backend import keras, quietly, tf
from spanwatch_host.training.keras_models import to_keras
from spanwatch_shared.arrays import Floats
from spanwatch_shared.network import Network


def start_epochs(network: Network, inputs: Floats, batch_size: int, rate: float) -> Callable[[Generator], Network]:
    """A function that trains for one more epoch and returns the network as it then is."""
    model = to_keras(network)
    optimizer = keras.optimizers.Adam(rate)
    optimizer.build(model.trainable_variables)
    data = tf.constant(inputs)
    batch_size = min(batch_size, len(inputs))
    steps = -(-len(inputs) // batch_size)

    def epoch(data: Any, batches: Any) -> None:
        for step in tf.range(steps):
            batch = tf.gather(data, batches[step])
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(batch) - batch))
            optimizer.apply(tape.gradient(loss, model.trainable_variables))

    compiled = tf.function(epoch, jit_compile=True)

    def run_epoch(rng: Generator) -> Network:
        with quietly():
            compiled(data, np.resize(rng.permutation(len(inputs)), (steps, batch_size)).astype(np.int32))
        arrays = model.get_weights()
        pairs = zip(network.layers, arrays[::2], arrays[1::2], strict=True)
        return Network(tuple(replace(layer, weights=weights, bias=bias) for layer, weights, bias in pairs))

    return run_epoch
