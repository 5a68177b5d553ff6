"""A network as a TFLite, ONNX or Keras file. Each takes and gives float32."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.networks.graph import Autoencoder, Graph, as_graph
from spanwatch_host.networks.stored import from_stored
from spanwatch_host.networks.training.fit import KERAS_SUFFIXES
from spanwatch_shared.arrays import Floats
from spanwatch_shared.atomic import atomic_path, write_atomically
from spanwatch_shared.bundle import Bundle, load_bundle
from spanwatch_shared.bundle.network import Network
from spanwatch_shared.errors import InputError

SUFFIXES = (".tflite", ".onnx", ".keras")


def is_keras_file(path: Path) -> bool:
    return path.suffix.lower() in KERAS_SUFFIXES


def load_model(path: Path) -> Bundle | Graph:
    if not is_keras_file(path):
        return load_bundle(path)
    from spanwatch_host.networks.keras_files import load_keras

    model = load_keras(path)
    from spanwatch_host.networks.graph.tracing import from_keras

    return from_keras(model)


def export_model(model: Any, path: str | os.PathLike[str]) -> int:
    """Write a `.tflite`, `.onnx` or `.keras` file, and return its size in bytes.

    `model` is a bundle, a Keras model, or the path of either. A bundle gives the very files that it was calibrated
    with. A Keras model gives float32 weights, and the file is written only if it computes what Keras does.
    """
    path = Path(path)
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path} should end in .tflite, .onnx or .keras.")
    if isinstance(model, str | os.PathLike):
        model = load_model(Path(model))
    elif not isinstance(model, Bundle | Graph | Network):
        from spanwatch_host.networks.graph.tracing import from_keras

        model = from_keras(model)
    if suffix == ".keras":
        from spanwatch_host.networks.training.keras_models import to_keras

        save_keras(
            to_keras(from_stored(model.network) if isinstance(model, Bundle) else model), path
        )
    elif isinstance(model, Bundle):
        write_atomically(path, model.tflite if suffix == ".tflite" else model.onnx)
    else:
        write_atomically(path, checked_export(model, suffix))
    return path.stat().st_size


def checked_export(network: Autoencoder, suffix: str) -> bytes:
    """A `.tflite` or `.onnx` file with float32 weights. A graph's is first run on its own runtime, beside Keras."""
    content = to_tflite(network, int8=False) if suffix == ".tflite" else to_onnx(network)
    if isinstance(network, Graph):
        from spanwatch_host.networks.export.checks import require_same_as_keras

        require_same_as_keras(network, content, suffix)
    return content


def save_keras(model: Any, path: Path) -> None:
    with atomic_path(path) as draft:
        model.save(draft)


def on_int8_grid(network: Network, inputs: Floats | None = None) -> Network:
    """Each neuron's weights rounded to the 255 values that TFLite can store, so all engines have the same ones.

    Given typical inputs, each bias makes up for what the rounding adds to that neuron's mean.
    """
    layers = []
    for layer in network.layers:
        step = np.maximum(np.abs(layer.weights).max(axis=0), 1e-30) / 127
        weights = np.rint(layer.weights / step) * step
        bias = layer.bias
        if inputs is not None:
            bias = bias + inputs.mean(axis=0) @ (layer.weights - weights)
            inputs = layer.activate(layer.sums(inputs))
        layers.append(replace(layer, weights=weights, bias=bias))
    return Network(tuple(layers))


def to_tflite(network: Autoencoder, *, int8: bool) -> bytes:
    from spanwatch_host.networks.export.tflite import convert

    return convert(as_graph(network), int8=int8)


def to_onnx(network: Autoencoder) -> bytes:
    from spanwatch_host.networks.export import onnx_graph

    graph = as_graph(network)
    if chain := graph.plain_network:
        return onnx_graph.convert(chain)
    from spanwatch_host.networks.export.onnx_converter import convert

    return convert(graph)
