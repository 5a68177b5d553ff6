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
from spanwatch_host.networks.export.micro import arena_bytes, require_micro
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.own_inputs import anomalous_inputs, open_own_model
from spanwatch_host.networks.pruning import Pruning, prune_and_fine_tune
from spanwatch_host.networks.pruning.detector import plan_trial, prune_to_detect
from spanwatch_host.networks.pruning.holding import AnomalyOrigin, Attempt, Aucs, guard
from spanwatch_host.networks.separation import Separation, separation_of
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
    anomalies: AnomalyOrigin
    size_that_holds: float | None
    """If the limits cost detection, a share of the parameters whose integer file detects as well as the model."""


def to_integers(
    network: Graph,
    rows: Rows,
    rng: Generator,
    progress: Progress = silent,
    *,
    copies_rows: bool = True,
) -> tuple[Graph, bytes]:
    """The network with the weights that it now has, and its file. Only plain dense layers can be trained for it.

    Unless its aim is that it `copies_rows`, it is trained to give the outputs that it gives now.
    """
    _require_not_recurrent(network)
    if network.is_plain_dense:
        progress("Training with quantisation")
        wanted = None
        if not copies_rows:
            wanted = Rows(network.forward(rows.training), network.forward(rows.validation))
        trained, tflite = train_quantised(_balanced(network), rows, SETTLING, rng, wanted=wanted)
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
    anomalous: Any = None,
    limits: Limits = NO_LIMITS,
    seed: int = 0,
    progress: Progress = silent,
    warn: Progress = warnings.warn,
) -> dict[str, Any]:
    """Write a Keras model's integer file or header, pruned if the limits need it.

    The figures are measured on the last fifth of the inputs, and on half of the `anomalous` ones, or on made-up ones.
    """
    path = Path(path)
    if path.suffix.lower() not in INTEGER_SUFFIXES:
        raise InputError(f"{path} should end in {' or '.join(INTEGER_SUFFIXES)}.")
    own = open_own_model(model, inputs, progress)
    require_integer_form(own.graph, path)
    given = None if anomalous is None else anomalous_inputs(own, anomalous)
    anomalies: AnomalyOrigin = "made-up" if given is None else "given"
    is_detector = own.reconstructs or given is not None
    trial = plan_trial(own.rows, given, np.random.default_rng(seed))

    def make(size: float | None) -> tuple[Graph, bytes]:
        rng = np.random.default_rng(seed)
        network = own.graph
        if size is not None and is_detector:
            network = prune_to_detect(
                network, trial.rows, Pruning(size=size), rng, progress
            ).network
        elif size is not None:
            pruned = prune_and_fine_tune(network, own.rows, Pruning(size=size), rng, progress)
            network = pruned.network
        return to_integers(network, own.rows, rng, progress)

    def test(network: Graph, tflite: bytes) -> Separation:
        return separation_of(
            _errors(network, tflite, trial.healthy), _errors(network, tflite, trial.anomalous)
        )

    def tested(network: Graph, tflite: bytes, size: float) -> Attempt[bytes]:
        # The limits choose the size, so one AUC serves.
        auc = test(network, tflite).auc
        cost = f"Its integer model takes {len(tflite):,} bytes"
        if limits.max_ram:
            cost += f" and an arena of {arena_bytes(tflite):,}"
        return Attempt(tflite, size, {anomalies: Aucs(auc, auc)}, f"{cost}.")

    network, tflite = within_limits(own.graph, own.rows.training, limits, make, progress)
    healthy = trial.healthy
    errors = _errors(network, tflite, healthy)
    before = trial.test(own.graph)
    after = test(network, tflite)
    kept = network.parameter_count / own.graph.parameter_count
    verdict = guard(
        {anomalies: Aucs(before.auc, before.auc)},
        tested(network, tflite, kept),
        lambda size: tested(*make(None if size == 1 else size), size),
        progress,
    )
    if verdict.warning:
        warn(verdict.warning)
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
        anomalies=anomalies,
        size_that_holds=verdict.size_that_holds,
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
