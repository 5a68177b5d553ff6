"""Opening `.keras` and `.h5` files as Keras 2 and 3 saved them, without running any code that they hold."""

import json
import math
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import h5py
import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

MAX_FILE_BYTES = 1_000_000_000
MAX_TENSOR_VALUES = 20_000_000
"""For one input, in any one layer."""

_MODELS = ("Sequential", "Functional", "Model")
_RUN_CODE = ("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")
_TRAINING_SETTINGS = ("_initializer", "_regularizer", "_constraint")
_GONE_FROM_KERAS = {
    "time_major": False,
    "ragged": False,
    "groups": 1,
    "renorm": False,
    "synchronized": False,
}
"""Settings of Keras 2 that some of Keras 3's layers reject, and the values at which they do nothing."""
_KERAS_2_OPERATORS = {"__operators__.add": "Add", "math.add": "Add", "math.subtract": "Subtract"}
_KERAS_2_OPERATORS |= {"math.multiply": "Multiply"}
_HARD_SIGMOID_STEEPER = 1.2
"""Keras 2's hard_sigmoid has the slope 1/5, and Keras 3's has 1/6."""


def load_keras(path: Path) -> Any:
    """The model in a file. Its format is taken from its content: TensorFlow 2.10 wrote HDF5 under any suffix."""
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Load it where it was made, and use model.save('NAME.keras')."
        )
    with path.open("rb") as file:
        is_zip = zipfile.is_zipfile(file) and not h5py.is_hdf5(path)
    if not (is_zip or h5py.is_hdf5(path)):
        raise InputError(
            f"{path} is not a Keras model, or is cut short. Save it with model.save('NAME.keras')."
        )
    from spanwatch_host.networks.training.backend import apply_statistics, keras

    with _loading(path), TemporaryDirectory() as folder:
        copy = Path(folder) / ("model.keras" if is_zip else "model.h5")
        is_keras_2 = (_copy_zip if is_zip else _copy_hdf5)(path, copy)
        with _weights_within(copy.stat().st_size, path):
            model = keras.saving.load_model(copy, compile=False, safe_mode=True)
        _require_small_tensors(model, path)
        if is_keras_2:
            _keep_hard_sigmoids(model, path)
        apply_statistics(model)
    return model


def from_description(description: bytes, weights: Floats) -> Any:
    """The model that a bundle holds. A bundle is as little trusted with code as a Keras file."""
    from spanwatch_host.networks.training.backend import apply_statistics, keras

    with _loading(name := "the bundle's network"):
        config = json.loads(_updated(description, name, False))
        with _weights_within(weights.nbytes, name):
            model = keras.saving.deserialize_keras_object(config, safe_mode=True)
        _require_small_tensors(model, name)
        shapes = [variable.shape for variable in model.weights]
        parts = np.split(weights, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        model.set_weights([part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)])
        apply_statistics(model)
    return model


@contextmanager
def _loading(source: Path | str) -> Iterator[None]:
    from spanwatch_host.networks.training.backend import quietly

    try:
        with quietly(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except InputError:
        raise
    except (
        Exception
    ) as error:  # A damaged file raises almost any kind, from Keras, h5py or zipfile.
        reason = [line for line in str(error).splitlines() if line.strip()] or [
            type(error).__name__
        ]
        raise InputError(f"Keras cannot load {source}: {reason[-1].strip()[:300]}") from error


@contextmanager
def _weights_within(held_bytes: int, source: Path | str) -> Iterator[None]:
    """Stop Keras before it makes more weights than the file can hold. It makes them all before it reads any."""
    from spanwatch_host.networks.training.backend import keras

    add_weight = keras.Layer.add_weight
    declared = 0

    def require_room() -> None:
        if declared > held_bytes:
            raise InputError(
                f"The layers of {source} need {declared:,} weights or more, and it holds only {held_bytes:,} bytes. "
                "It is damaged: save the model again."
            )

    def add_counted_weight(layer: Any, *arguments: Any, **named: Any) -> Any:
        nonlocal declared
        shape = arguments[0] if arguments else named.get("shape")
        declared += abs(math.prod(shape or ()))
        require_room()
        return add_weight(layer, *arguments, **named)

    try:
        with patch.object(keras.Layer, "add_weight", add_counted_weight):
            yield
    finally:
        # Keras wraps some errors in its own, and drops others.
        require_room()


def _require_small_tensors(model: Any, source: Path | str) -> None:
    """Refuse a long input or a large upsampling, which takes memory without any weights."""
    for layer in model._flatten_layers():
        for tensor in (each for call in layer._inbound_nodes for each in call.outputs):
            count = math.prod(size or 1 for size in tensor.shape[1:])
            if count > MAX_TENSOR_VALUES:
                raise InputError(
                    f"Layer {layer.name!r} of {source} gives {count:,} values for one input; "
                    f"the limit is {MAX_TENSOR_VALUES:,}."
                )


def _copy_hdf5(path: Path, copy: Path) -> bool:
    _require_size(path, path.stat().st_size)
    shutil.copyfile(path, copy)
    with h5py.File(copy, "r+") as file:
        if "model_config" not in file.attrs:
            raise InputError(
                f"{path} holds no model; it may hold weights alone. Build the model in Python, call load_weights, "
                "and then model.save('NAME.keras')."
            )
        version = file.attrs.get("keras_version", "2")
        is_keras_2 = (version.decode() if isinstance(version, bytes) else version) < "3"
        file.attrs["model_config"] = _updated(file.attrs["model_config"], path, is_keras_2)
    return bool(is_keras_2)


def _copy_zip(path: Path, copy: Path) -> bool:
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(copy, "w") as target:
        _require_size(path, sum(member.file_size for member in source.infolist()))
        is_keras_2 = json.loads(source.read("metadata.json"))["keras_version"] < "3"
        target.writestr("config.json", _updated(source.read("config.json"), path, is_keras_2))
        target.writestr("metadata.json", source.read("metadata.json"))
        weights = copy.with_name("model.weights.h5")
        weights.write_bytes(source.read(weights.name))
        if is_keras_2:
            _rename_weights(weights)
        target.write(weights, weights.name)
    return bool(is_keras_2)


def _rename_weights(path: Path) -> None:
    """Keras 2.13 had another name for a model's layers, and on Windows Keras 2 wrote paths with backslashes."""
    with h5py.File(path, "r+") as file:
        names: list[str] = []
        file.visititems(
            lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None
        )
        for name in names:
            if (
                new := name.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
            ) != name:
                file.move(name, new)


def _require_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} holds {size:,} bytes; the limit for a Keras model is {MAX_FILE_BYTES:,}."
        )


def _updated(text: str | bytes, path: Path | str, is_keras_2: bool) -> str:
    """The model's description as Keras 3 reads it."""
    model = json.loads(text)
    model.pop("compile_config", None)
    for layer in _layers(model):
        if is_keras_2:
            _update_layer(layer)
        elif (
            "module" not in layer
            and "inbound_nodes" in layer
            and "dtype" not in layer["config"]
            and "layers" not in layer["config"]
        ):
            # In HDF5, Keras 3 writes an operation such as `+` in a way that it reads as the layer of that name.
            layer["module"] = "keras.src.ops.numpy"
        _require_no_code(layer, path, is_model=layer is model)
        for name in [name for name in layer["config"] if name.endswith(_TRAINING_SETTINGS)]:
            del layer["config"][name]
    return json.dumps(model)


def _layers(layer: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if isinstance(layer["config"], list):  # Sequential, until Keras 2.2.
        layer["config"] = {"layers": layer["config"]}
    yield layer
    config = layer["config"]
    for inner in [
        *config.get("layers", ()),
        *(config.get(name) for name in ("layer", "backward_layer", "cell")),
    ]:
        if isinstance(inner, dict) and "class_name" in inner:
            yield from _layers(inner)


def _update_layer(layer: dict[str, Any]) -> None:
    config = layer["config"]
    kind = layer["class_name"]
    for name, idle in _GONE_FROM_KERAS.items():
        if config.get(name) == idle:
            del config[name]
    for wrapped in filter(None, (config.get(name) for name in ("layer", "backward_layer", "cell"))):
        wrapped.setdefault("module", "keras.layers")
    if kind == "GRU":
        config.setdefault("reset_after", False)
    if isinstance(config.get("axis"), list) and len(config["axis"]) == 1:
        config["axis"] = config["axis"][0]
    if kind in _MODELS and "module" in layer:
        layer.update(module="keras" if kind == "Sequential" else "keras.src.models.functional")
    if kind == "TFOpLambda" and config["function"] in _KERAS_2_OPERATORS:
        calls = [call if isinstance(call[0], str) else call[0] for call in layer["inbound_nodes"]]
        if all(isinstance(call[3].get("y"), list) and len(call[3]["y"]) == 3 for call in calls):
            layer.update(
                class_name=_KERAS_2_OPERATORS[config["function"]], config={"name": config["name"]}
            )
            layer["inbound_nodes"] = [[[*call[:3], {}], [*call[3]["y"], {}]] for call in calls]
            layer.pop("module", None)
    if kind in _MODELS:
        _count_calls_from_zero(config)


def _count_calls_from_zero(config: dict[str, Any]) -> None:
    """Keras 2 counted a nested model's own making as its first call. Keras 3 does so only among the outputs."""
    nested = {
        each.get("name"): each["class_name"]
        for each in config["layers"]
        if each["class_name"] in _MODELS
    }
    read = [
        tensor
        for each in config["layers"]
        for call in each.get("inbound_nodes", ())
        for tensor in call
    ]
    outputs = config.get("output_layers", [])
    outputs = list(outputs.values()) if isinstance(outputs, dict) else outputs
    for name, kind in nested.items():
        inner = [tensor for tensor in read if isinstance(tensor, list) and tensor[0] == name]
        last = [tensor for tensor in outputs if tensor[0] == name]
        first = min((tensor[1] for tensor in inner + last), default=0)
        for tensor in inner:
            tensor[1] -= first
        for tensor in last:
            tensor[1] -= first - (kind != "Sequential")


def _require_no_code(layer: dict[str, Any], path: Path | str, is_model: bool) -> None:
    from spanwatch_host.networks.training.backend import keras

    kind = layer["class_name"]
    module = layer.get("module", "keras") or ""
    is_own = module.partition(".")[0] == "keras" and kind not in _RUN_CODE
    if is_own and (
        kind in _MODELS or hasattr(keras.layers, kind) or module.startswith("keras.src.ops.")
    ):
        return
    if is_model:
        raise InputError(
            f"{path} holds a model of the class {kind}, whose code is not in the file. In Python, where the class is "
            "defined, give the model itself to spanwatch.prune(model, inputs). Or save its layers as a plain model: "
            "rows = keras.Input(inputs.shape[1:]); keras.Model(rows, model.call(rows)).save('plain.keras')"
        )
    raise InputError(
        f"Layer {layer['config'].get('name', kind)!r} ({kind}) of {path} needs code of its own, and Spanwatch runs no "
        "code from a model file. Load the model in Python, and give it to spanwatch.prune(model, inputs) or to "
        "spanwatch.export(model, 'NAME.tflite'). Stay in Python for both: a pruned model needs that code too."
    )


def _keep_hard_sigmoids(model: Any, path: Path) -> None:
    """Scale the sums that go into a hard sigmoid, the gates' default until Keras 2.3, so that it gives what it did."""
    from spanwatch_host.networks.training.backend import keras

    hard = keras.activations.hard_sigmoid
    gates = {keras.layers.LSTMCell: [1, 1, 0, 1], keras.layers.GRUCell: [1, 1, 0]}
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.RNN):
            continue
        in_gates, in_output = (
            getattr(layer, name, None) is hard for name in ("recurrent_activation", "activation")
        )
        if in_gates and not in_output and type(layer) in gates:
            scale = _HARD_SIGMOID_STEEPER ** keras.ops.repeat(
                keras.ops.array(gates[type(layer)], "float32"), layer.units
            )
        elif in_output and type(layer).__name__.startswith(("Dense", "Conv1D", "Conv2D")):
            scale = _HARD_SIGMOID_STEEPER
        elif in_gates or in_output:
            raise InputError(
                f"Layer {layer.name!r} of {path} has Keras 2's hard_sigmoid, which Keras 3 computes differently. "
                "Train it with another activation."
            )
        else:
            continue
        for variable in layer.weights:
            variable.assign(variable * scale)
