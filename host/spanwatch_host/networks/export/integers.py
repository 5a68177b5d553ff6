"""TFLite files that work in 8-bit integers throughout, as TFLite Micro and older runtimes need."""

import os
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.export.flatbuffer import without_float_steps
from spanwatch_host.networks.export.header import (
    HEADER_SUFFIX,
    HeaderFigures,
    Scaling,
    Scoring,
    write_header,
)
from spanwatch_host.networks.export.limits import NO_LIMITS, Limits, within_limits
from spanwatch_host.networks.export.micro import require_micro
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.own_inputs import open_own_model
from spanwatch_host.networks.pruning import Pruning, prune_and_fine_tune
from spanwatch_host.networks.pruning.detector import plan_trial, prune_to_detect
from spanwatch_host.networks.separation import made_up_anomalies, measure_separation, separation_of
from spanwatch_host.networks.training.fit import Rows, Training
from spanwatch_host.networks.training.optimization import train_quantised
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.arrays import Floats
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.bundle.engines import litert_engine
from spanwatch_shared.errors import InputError

SETTLING = Training(epochs=10, patience=3, learning_rate=2e-5)
"""The weights are already trained; at the usual rate they would wander further than rounding moves them."""
_RANGE_ROWS = 2000
_BALANCING_PASSES = 10
_CLEAR_LOSS_OF_AUC = 0.02
_FAR = 1000
"""At so many times the largest input, a scaling's offset costs its slope no precision."""
INTEGER_SUFFIXES = (".tflite", HEADER_SUFFIX)


@dataclass(frozen=True, kw_only=True)
class IntegerFigures:
    """Those that begin with `float` are of the model as it was given."""

    bytes: int
    parameters: int
    float_loss: float
    loss: float
    float_auc: float
    auc: float
    threshold: float


def to_integers(
    network: Graph, rows: Rows, rng: Generator, progress: Progress = silent
) -> tuple[Graph, bytes]:
    """The network with the weights that it now has, and its file. Only plain dense layers can be trained for it."""
    _require_not_recurrent(network)
    if network.is_plain_dense:
        progress("Training with quantisation")
        trained, tflite = train_quantised(_balanced(network), rows, SETTLING, rng)
        return network.with_dense_layers(trained.dense_layers), without_float_steps(tflite)
    progress("Measuring each layer's range")
    typical = rows.training[rng.permutation(len(rows.training))[:_RANGE_ROWS]]
    return network, by_ranges(network, typical)


def by_ranges(network: Graph, typical: Floats) -> bytes:
    """Quantise each layer to the range that it has on these inputs, with no training."""
    from spanwatch_host.networks.export.tflite import convert

    return without_float_steps(convert(network, int8=True, typical=typical))


def require_integer_form(network: Graph, path: Path) -> None:
    """Refuse, before any pruning or training, what could not be written afterwards."""
    _require_not_recurrent(network)
    if path.suffix.lower() == HEADER_SUFFIX:
        require_micro()


def _require_not_recurrent(network: Graph) -> None:
    if network.is_recurrent:
        raise InputError(
            "A recurrent network has no file in 8-bit integers. Export it without `qat`, for LiteRT."
        )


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
    limits: Limits = NO_LIMITS,
    seed: int = 0,
    progress: Progress = silent,
    warn: Progress = warnings.warn,
) -> dict[str, Any]:
    """Write a Keras model's integer file or header, pruned if the limits need it.

    The figures are measured on the last fifth of the inputs, and on made-up anomalies of those.
    """
    path = Path(path)
    if path.suffix.lower() not in INTEGER_SUFFIXES:
        raise InputError(f"{path} should end in {' or '.join(INTEGER_SUFFIXES)}.")
    own = open_own_model(model, inputs, progress)
    require_integer_form(own.graph, path)

    def make(size: float | None) -> tuple[Graph, bytes]:
        rng = np.random.default_rng(seed)
        network = own.graph
        if size is not None and own.reconstructs:
            rows = plan_trial(own.rows, None, rng).rows
            network = prune_to_detect(network, rows, Pruning(size=size), rng, progress).network
        elif size is not None:
            pruned = prune_and_fine_tune(network, own.rows, Pruning(size=size), rng, progress)
            network = pruned.network
        return to_integers(network, own.rows, rng, progress)

    network, tflite = within_limits(own.graph, own.rows.training, limits, make, progress)
    healthy = own.rows.validation
    anomalous = made_up_anomalies(healthy, np.random.default_rng(seed))
    errors = _errors(network, tflite, healthy)
    before = measure_separation(own.graph, healthy, anomalous)
    after = separation_of(errors, _errors(network, tflite, anomalous))
    if after.auc < before.auc - _CLEAR_LOSS_OF_AUC:
        warn(
            f"This file is a worse detector than the model: its AUC on made-up anomalies is {after.auc:.2f}, "
            f"down from {before.auc:.2f}."
        )
    scoring = Scoring(
        threshold=after.threshold,
        target_scaling=_target_scaling(network, healthy),
        names={"NAME": network.name},
    )
    header = write_integer_file(tflite, scoring, path)
    figures = IntegerFigures(
        bytes=len(tflite),
        parameters=network.parameter_count,
        float_loss=float(f"{own.loss:.5g}"),
        loss=float(f"{errors.mean():.5g}"),
        float_auc=round(before.auc, 4),
        auc=round(after.auc, 4),
        threshold=after.threshold,
    )
    return asdict(figures) | (asdict(header) if header else {})


def write_integer_file(tflite: bytes, scoring: Scoring, path: Path) -> HeaderFigures | None:
    if path.suffix.lower() == HEADER_SUFFIX:
        return write_header(tflite, scoring, path)
    write_atomically(path, tflite)
    return None


def _errors(network: Graph, tflite: bytes, inputs: Floats) -> Floats:
    """Return each input's mean squared error through the integer file, whose rounding adds to the network's own."""
    wanted = network.targets(inputs).reshape(len(inputs), -1)
    found = litert_engine(tflite).run(inputs).reshape(wanted.shape)
    return np.asarray(np.mean((found - wanted) ** 2, axis=1))


def _target_scaling(network: Graph, inputs: Floats) -> Scaling | None:
    """Recover the first layer's scaling from two points, if the network reconstructs the scaled input."""
    if not network.target:
        return None
    far = _FAR * (1 + np.abs(inputs).max())
    points = np.stack([np.zeros_like(inputs[0]), np.full_like(inputs[0], far)])
    at_zero, at_far = network.targets(points).astype(np.float64)
    scale = far / (at_far - at_zero)
    table = np.stack([-at_zero * scale, scale]).reshape(2, -1, inputs.shape[-1])
    if (table == table[:, :1]).all():
        table = table[:, :1]
    return Scaling(*table.reshape(2, -1))
