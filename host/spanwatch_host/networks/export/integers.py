"""TFLite files that work in 8-bit integers throughout, as TFLite Micro and older runtimes need."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.export.flatbuffer import without_float_steps
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.own_inputs import open_own_model
from spanwatch_host.networks.training.fit import Rows, Training
from spanwatch_host.networks.training.optimization import train_quantised
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.bundle.engines import litert_engine
from spanwatch_shared.errors import InputError

SETTLING = Training(epochs=10, patience=3, learning_rate=2e-5)
"""The weights are already trained; at the usual rate they would wander further than rounding moves them."""
_RANGE_ROWS = 2000
_BALANCING_PASSES = 10


def to_integers(
    network: Graph, rows: Rows, rng: Generator, progress: Progress = silent
) -> tuple[Graph, bytes]:
    """The network with the weights that it now has, and its file. Only plain dense layers can be trained for it."""
    if network.is_recurrent:
        raise InputError(
            "A recurrent network has no file in 8-bit integers. Export it without `qat`, for LiteRT."
        )
    if network.is_plain_dense:
        progress("Training with quantisation")
        trained, tflite = train_quantised(_balanced(network), rows, SETTLING, rng)
        return network.with_dense_layers(trained.dense_layers), without_float_steps(tflite)
    from spanwatch_host.networks.export.tflite import convert

    progress("Measuring each layer's range")
    typical = rows.training[rng.permutation(len(rows.training))[:_RANGE_ROWS]]
    return network, without_float_steps(convert(network, int8=True, typical=typical))


def _balanced(network: Graph) -> Graph:
    """The same function, with each unit's weights in and out of one size, since a layer's weights share a scale."""
    layers = list(network.dense_layers)
    for place in [*range(len(layers) - 1)] * _BALANCING_PASSES:
        first, second = layers[place : place + 2]
        if first.activation in ("linear", "relu", "leaky_relu"):
            reach_in = np.abs(first.kernel).max(axis=0)
            reach_out = np.abs(second.kernel).max(axis=1)
            scale = np.sqrt(
                np.divide(
                    reach_out, reach_in, np.ones_like(reach_in), where=reach_in * reach_out > 0
                )
            )
            layers[place] = first.with_weights(first.kernel * scale, first.bias * scale)
            layers[place + 1] = second.with_weights(second.kernel / scale[:, None], second.bias)
    return network.with_dense_layers(layers)


def export_integers(
    model: Any,
    inputs: Any,
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a Keras model's integer file, and return its size and its loss on the last fifth of the inputs."""
    own = open_own_model(model, inputs, progress)
    _, tflite = to_integers(own.graph, own.rows, np.random.default_rng(seed), progress)
    wanted = own.graph.targets(own.rows.validation)
    loss = np.mean(
        (litert_engine(tflite).run(own.rows.validation).reshape(wanted.shape) - wanted) ** 2
    )
    write_atomically(Path(path), tflite)
    return {
        "bytes": len(tflite),
        "float_loss": float(f"{own.loss:.5g}"),
        "loss": float(f"{loss:.5g}"),
    }
