"""A network as a TFLite, ONNX or Keras file, or a C header. Each takes and gives float32."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.networks.export.limits import NO_LIMITS, Limits
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.stored import from_stored
from spanwatch_host.networks.training.fit import KERAS_SUFFIXES
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.arrays import Floats
from spanwatch_shared.atomic import atomic_path, write_atomically
from spanwatch_shared.bundle import Bundle, load_bundle
from spanwatch_shared.errors import InputError

SUFFIXES = (".tflite", ".onnx", ".keras", ".h")


def is_keras_file(path: Path) -> bool:
    return path.suffix.lower() in KERAS_SUFFIXES


def load_model(path: Path) -> Bundle | Graph:
    if not is_keras_file(path):
        return load_bundle(path)
    from spanwatch_host.networks.keras_files import load_keras

    model = load_keras(path)
    from spanwatch_host.networks.graph.tracing import from_keras

    return from_keras(model)


def export_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    limits: Limits = NO_LIMITS,
    progress: Progress = silent,
) -> int:
    """Write a `.tflite`, `.onnx` or `.keras` file, or an integer bundle's C header, and return its size in bytes.

    `model` is a bundle, a Keras model, or the path of either. A bundle gives the very files that it was calibrated
    with. A Keras model gives float32 weights, and the file is written only if it computes what Keras does.
    """
    path = Path(path)
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path} should end in .tflite, .onnx, .keras or .h.")
    if isinstance(model, str | os.PathLike):
        model = load_model(Path(model))
    elif not isinstance(model, Bundle | Graph):
        from spanwatch_host.networks.graph.tracing import from_keras

        model = from_keras(model)
    if suffix == ".h" or limits.max_ram:
        _require_for_micro(model, suffix)
    if suffix == ".h":
        from spanwatch_host.networks.export.header import Scoring, write_header

        limits.require(model.tflite)
        write_header(model.tflite, Scoring.of_bundle(model), path)
    elif suffix == ".keras":
        from spanwatch_host.networks.training.keras_models import to_keras

        network = from_stored(model.network) if isinstance(model, Bundle) else model
        with atomic_path(path) as draft:
            to_keras(network).save(draft)
            limits.require(draft.read_bytes())
    else:
        content = _runtime_file(model, suffix, progress)
        limits.require(content)
        write_atomically(path, content)
    return path.stat().st_size


def _require_for_micro(model: Bundle | Graph, suffix: str) -> None:
    from spanwatch_host.networks.export.flatbuffer import is_integer

    if not (isinstance(model, Bundle) and is_integer(model.tflite) and suffix in (".h", ".tflite")):
        raise InputError(
            "A C header and `max_ram` are for TFLite Micro, which needs an integer model as .h or .tflite. "
            "Give healthy data to make one: export MODEL HEALTHY --qat --out FILE.h"
        )


def _runtime_file(model: Bundle | Graph, suffix: str, progress: Progress) -> bytes:
    if isinstance(model, Bundle):
        return model.tflite if suffix == ".tflite" else model.onnx
    for node in model.nodes:
        if suffix == ".tflite" and not node.layer.takes_any_batch_in_tflite:
            progress(f"Because of layer {node.name!r}, this file takes one input at a time.")
    return checked_export(model, suffix)


def float_export(network: Graph, suffix: str) -> bytes:
    """Make a `.tflite` or `.onnx` file with float32 weights."""
    return to_tflite(network, int8=False) if suffix == ".tflite" else to_onnx(network)


def checked_export(network: Graph, suffix: str) -> bytes:
    """Make that file, and check on its own runtime that it computes what Keras does."""
    from spanwatch_host.networks.export.checks import require_same_as_keras

    content = float_export(network, suffix)
    require_same_as_keras(network, content, suffix)
    return content


def save_keras(model: Any, path: Path) -> None:
    with atomic_path(path) as draft:
        model.save(draft)


def on_int8_grid(network: Graph, inputs: Floats | None = None) -> Graph:
    """Round a plain dense network's weights to the 255 values that TFLite stores, so all engines have the same.

    Given typical inputs, each bias makes up for what the rounding adds to that neuron's mean.
    """
    layers = []
    for layer in network.dense_layers:
        step = np.maximum(np.abs(layer.kernel).max(axis=0), 1e-30) / 127
        weights = np.rint(layer.kernel / step) * step
        bias = layer.bias
        if inputs is not None:
            bias = bias + inputs.mean(axis=0) @ (layer.kernel - weights)
            inputs = layer.activate(layer.sums(inputs))
        layers.append(layer.with_weights(weights, bias))
    return network.with_dense_layers(layers)


def to_tflite(network: Graph, *, int8: bool) -> bytes:
    from spanwatch_host.networks.export.tflite import convert

    return convert(network, int8=int8)


def to_onnx(network: Graph) -> bytes:
    from spanwatch_host.networks.export import onnx_graph

    if network.is_plain_dense:
        return onnx_graph.convert(network)
    from spanwatch_host.networks.export.onnx_converter import convert

    return convert(network)
