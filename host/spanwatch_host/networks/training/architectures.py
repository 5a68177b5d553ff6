"""Convolutional, recurrent and users' own autoencoders for waveform windows. Each takes and gives (rows, samples)."""

import math
from pathlib import Path
from typing import Any

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.tracing import from_keras
from spanwatch_host.networks.keras_files import load_keras
from spanwatch_host.networks.training.backend import keras
from spanwatch_host.networks.training.keras_models import to_keras
from spanwatch_shared.errors import InputError

_STRIDE = 4
_KERNEL = 8
_STEP_SAMPLES = 32
"""A recurrent layer takes a block of samples at each step: one at a time, it would be slow to learn and to run."""


def convolutional(window: int, filters: tuple[int, ...], activation: str) -> Graph:
    """Each layer before the middle shortens the window fourfold, and as many transposed layers restore it."""
    widths = (*filters, 1)
    depth = len(filters) // 2
    layers = []
    for place, width in enumerate(widths):
        is_down = place < depth
        is_up = place >= len(widths) - depth
        kind = keras.layers.Conv1DTranspose if is_up else keras.layers.Conv1D
        stride = _STRIDE ** (is_down or is_up)
        own = None if place in (depth, len(filters)) else activation
        layers.append(
            kind(width, _KERNEL, stride, "same", activation=own, name=f"conv_{place + 1}")
        )
    return _on_windows("conv", layers, window, _STRIDE**depth, 1)


def recurrent(window: int, units: tuple[int, ...]) -> Graph:
    layers = [
        keras.layers.LSTM(width, return_sequences=True, name=f"lstm_{at}")
        for at, width in enumerate(units, 1)
    ]
    layers.append(keras.layers.Dense(_STEP_SAMPLES, name="samples"))
    return _on_windows("lstm", layers, window, _STEP_SAMPLES, _STEP_SAMPLES)


def from_file(path: Path, width: int) -> Graph:
    """Open a model for flat inputs of this width. A dense one loses its reshaping, so that NumPy alone can run it."""
    own = from_keras(load_keras(path))
    taken = own.input_shape
    shape = tuple(size or max(1, width // math.prod(filter(None, taken))) for size in taken)
    if math.prod(shape) != width:
        raise InputError(f"{path} takes inputs of shape {taken}, which cannot hold {width} values.")
    rows = keras.Input((width,))
    # The file's own model may want its one input, and give its one output, in a list or a dictionary.
    outputs = to_keras(own)(keras.layers.Reshape(shape, name="steps")(rows))
    graph = from_keras(keras.Model(rows, keras.layers.Flatten(name="window")(outputs), name="own"))
    if graph.is_dense and graph.dense_layers[0].input_width == width:
        return Graph.from_dense(graph.dense_layers)
    return graph


def _on_windows(
    name: str, layers: list[Any], window: int, multiple: int, step_samples: int
) -> Graph:
    """The window is padded to a multiple of samples, and cut into steps."""
    spare = -window % multiple
    make = keras.layers
    layers = [make.Reshape(((window + spare) // step_samples, step_samples), name="steps"), *layers]
    if spare:
        layers = [
            make.Reshape((window, 1), name="column"),
            make.ZeroPadding1D((0, spare), name="padded"),
            *layers,
        ]
        layers += [
            make.Reshape((window + spare, 1), name="joined"),
            make.Cropping1D((0, spare), name="cropped"),
        ]
    return from_keras(
        keras.Sequential([keras.Input((window,)), *layers, make.Flatten(name="window")], name=name)
    )
