"""The far side of `optimization`. Run it as a program; importing it beside Keras 3 breaks that."""

import pickle
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_model_optimization as tfmot
import tf_keras as keras

from spanwatch_host.networks.training.fit import Rows, Training
from spanwatch_shared.bundle.network import Layer, Network

_RANGE_ROWS = 4096
quantization = tfmot.quantization.keras
sparsity = tfmot.sparsity.keras


def prune_by_magnitude(
    network: Network, rows: Rows, settings: Training, seed: int, size: float
) -> tuple[Network, Network, float]:
    start = time.perf_counter()
    keras.utils.set_random_seed(seed)
    weights = sum(layer.weights.size for layer in network.layers)
    zeros = min((1 - size) * network.parameter_count / weights, 0.999)

    def pruned(schedule: Any, epochs: int, ramp: int) -> Network:
        parts = [part for layer in network.layers for part in (_dense(layer), _activation(layer))]
        model = sparsity.prune_low_magnitude(_chain(network, parts), pruning_schedule=schedule)
        stepper = sparsity.UpdatePruningStep()
        if epochs:
            _fit(model, rows, replace(settings, epochs=epochs), [stepper], ramp)
        else:
            model.compile(keras.optimizers.SGD(0.0), "mse")
            model.fit(
                rows.training[:2], rows.training[:2], batch_size=1, callbacks=[stepper], verbose=0
            )
        arrays = sparsity.strip_pruning(model).get_weights()
        return _with_weights(network, arrays[::2], arrays[1::2])

    cut = tuned = pruned(sparsity.ConstantSparsity(zeros, 0, frequency=1), 0, 0)
    if settings.epochs:
        # The library's own advice: raise the sparsity gradually, then let the rest of the weights settle.
        steps = -(-len(rows.training) // settings.batch_size)
        ramp = max(1, settings.epochs // 5)
        every = max(1, steps // 4)
        schedule = sparsity.PolynomialDecay(
            0.0, zeros, 0, max(1, (ramp * steps - 1) // every * every), 3, every
        )
        tuned = pruned(schedule, settings.epochs, ramp) if ramp * steps > 1 else cut
    return cut, tuned, time.perf_counter() - start


class _Integers(tfmot.quantization.keras.QuantizeConfig):  # type: ignore[misc]
    """8-bit outputs, and for a dense layer 8-bit weights. The library's default knows few activations."""

    def get_weights_and_quantizers(self, layer: Any) -> list[tuple[Any, Any]]:
        quantizer = quantization.quantizers.LastValueQuantizer(
            8, per_axis=False, symmetric=True, narrow_range=True
        )
        return [(layer.kernel, quantizer)] if hasattr(layer, "kernel") else []

    def set_quantize_weights(self, layer: Any, quantize_weights: list[Any]) -> None:
        if quantize_weights:
            layer.kernel = quantize_weights[0]

    def get_activations_and_quantizers(self, layer: Any) -> list[tuple[Any, Any]]:
        return []

    def set_quantize_activations(self, layer: Any, quantize_activations: list[Any]) -> None:
        """Each activation is a layer of its own."""

    def get_output_quantizers(self, layer: Any) -> list[Any]:
        return [
            quantization.quantizers.MovingAverageQuantizer(
                8, per_axis=False, symmetric=False, narrow_range=False
            )
        ]

    def get_config(self) -> dict[str, Any]:
        return {}


def train_quantised(
    network: Network, rows: Rows, settings: Training, seed: int, wanted: Rows | None
) -> tuple[Network, bytes]:
    keras.utils.set_random_seed(seed)
    parts = []
    values = rows.training[
        np.random.default_rng(seed).permutation(len(rows.training))[:_RANGE_ROWS]
    ]
    seen = [values]
    for layer in network.layers:
        sums = layer.sums(values)
        values = layer.activate(sums)
        parts += [_dense(layer)] + [_activation(layer)] * (layer.activation != "linear")
        seen += [sums] + [values] * (layer.activation != "linear")
    entry = quantization.quantize_annotate_layer
    with quantization.quantize_scope({"_Integers": _Integers}):
        model = quantization.quantize_apply(
            _chain(network, [entry(part, _Integers()) for part in parts])
        )
    # The ranges start at ±6 and move a thousandth in a step: too slowly for a short training to find them.
    for part, each in zip(model.layers, seen, strict=True):
        for variable in part.non_trainable_weights:
            if variable.name.endswith(("_min:0", "_max:0")) and "kernel" not in variable.name:
                variable.assign(
                    min(each.min(), 0) if variable.name.endswith("_min:0") else max(each.max(), 0)
                )
    _fit(model, rows, settings, [], 0, wanted)

    def variables(name: str) -> list[Any]:
        return [
            variable.numpy()
            for variable in model.trainable_weights
            if variable.name.endswith(f"/{name}:0")
        ]

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    # A layer was trained with one scale, and one for each unit would only add bytes.
    converter._experimental_disable_per_channel_quantization_for_dense_layers = True
    # The biases have learnt to suit the rounded weights, so those are the ones that float engines must use.
    kernels = [
        np.rint(each / (step := np.abs(each).max() / 127 or 1)) * step
        for each in variables("kernel")
    ]
    return _with_weights(network, kernels, variables("bias")), bytes(converter.convert())


def _dense(layer: Layer) -> Any:
    return keras.layers.Dense(len(layer.bias))


def _activation(layer: Layer) -> Any:
    if layer.activation in ("elu", "leaky_relu"):
        return (keras.layers.ELU if layer.activation == "elu" else keras.layers.LeakyReLU)(
            layer.alpha
        )
    return (
        keras.layers.ReLU(6.0)
        if layer.activation == "relu6"
        else keras.layers.Activation(layer.activation)
    )


def _chain(network: Network, parts: list[Any]) -> Any:
    model = keras.Sequential([keras.layers.InputLayer((network.widths[0],), name="rows"), *parts])
    model.set_weights([array for layer in network.layers for array in (layer.weights, layer.bias)])
    return model


def _with_weights(network: Network, kernels: list[Any], biases: list[Any]) -> Network:
    parts = zip(network.layers, kernels, biases, strict=True)
    return Network(
        tuple(replace(layer, weights=weights, bias=bias) for layer, weights, bias in parts)
    )


def _fit(
    model: Any,
    rows: Rows,
    settings: Training,
    callbacks: list[Any],
    first_kept_epoch: int,
    wanted: Rows | None = None,
) -> None:
    wanted = wanted or rows
    stop = keras.callbacks.EarlyStopping(
        patience=settings.patience, restore_best_weights=True, start_from_epoch=first_kept_epoch
    )
    model.compile(keras.optimizers.Adam(settings.learning_rate), "mse")
    model.fit(
        rows.training,
        wanted.training,
        batch_size=settings.batch_size,
        epochs=settings.epochs,
        validation_data=(rows.validation, wanted.validation),
        validation_batch_size=4096,
        callbacks=[*callbacks, stop],
        verbose=0,
    )


if __name__ == "__main__":
    _job = prune_by_magnitude if sys.argv[1] == "prune_by_magnitude" else train_quantised
    Path(sys.argv[2]).write_bytes(pickle.dumps(_job(*pickle.load(sys.stdin.buffer))))
