"""A user's own Keras autoencoder, and the inputs that it is pruned or quantised on."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.keras_files import load_keras
from spanwatch_host.networks.training.fit import Rows, require_parameters
from spanwatch_host.recordings.formats.npy import open_npy
from spanwatch_host.running.progress import Progress
from spanwatch_host.running.threads import in_parallel, one_thread
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_LEAST_ROWS = 20
_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class OwnModel:
    graph: Graph
    rows: Rows
    parameter_count: int
    """As Keras counts them, with the normalisation that the graph has folded in."""
    loss: float

    @property
    def reconstructs(self) -> bool:
        """Tell whether it gives its inputs back better than a constant would."""
        return bool(self.loss <= self.graph.targets(self.rows.validation).var())


def open_own_model(model: Any, inputs: Any, progress: Progress) -> OwnModel:
    """`model` is a Keras model or its path, and `inputs` an array or the path of a `.npy` file."""
    table, source = _read_inputs(inputs)
    if isinstance(model, str | os.PathLike):
        model = load_keras(Path(model))
    from spanwatch_host.networks.graph.tracing import from_keras

    graph = from_keras(model, table.shape[1:])
    require_parameters(total := sum(int(np.prod(variable.shape)) for variable in model.weights))
    table = _shaped_for(graph, table, source)
    rows = Rows(*np.split(table, [round(len(table) * (1 - _HELD_OUT_SHARE))]))
    graph = _with_target(graph, rows.validation[:256])
    if not np.isfinite(loss := held_out_loss(graph, rows)):
        raise InputError(
            f"The model's output overflows on {source}. Scale the inputs as they were for its training."
        )
    own = OwnModel(graph, rows, total, loss)
    if not own.reconstructs:
        progress(
            f"The model reconstructs {source} no better than a constant would. Are they scaled as it expects?"
        )
    return own


def anomalous_inputs(own: OwnModel, inputs: Any) -> Floats:
    """Read inputs that the model should detect, from an array or a `.npy` file."""
    table, source = _read_inputs(inputs, "`anomalous`")
    return _shaped_for(own.graph, table, source)


@one_thread()
def held_out_loss(graph: Graph, rows: Rows) -> float:
    return graph.loss(rows.validation, in_parallel)


def _read_inputs(inputs: Any, argument: str = "`inputs`") -> tuple[Floats, str]:
    is_file = isinstance(inputs, str | os.PathLike)
    source = str(inputs) if is_file else argument
    try:
        table = open_npy(Path(inputs)) if is_file else np.asarray(inputs)
    except ValueError as error:
        raise InputError(
            f"{source} is not an array: its inputs must all have one shape."
        ) from error
    if (
        table.ndim < 2
        or table.dtype.kind not in "fiub"
        or len(table) < _LEAST_ROWS
        or not table.size
    ):
        raise InputError(
            f"{source} has shape {table.shape} and type {table.dtype}; "
            f"it must hold {_LEAST_ROWS} or more inputs of numbers, one along its first axis."
        )
    with np.errstate(over="ignore"):
        table = np.array(table, dtype=np.float32, order="C")
    if not (is_finite := np.isfinite(table).reshape(len(table), -1).all(axis=1)).all():
        raise InputError(
            f"Input {is_finite.argmin()} of {source} holds a value that is not a finite number."
        )
    return table, source


def _shaped_for(graph: Graph, table: Floats, source: str) -> Floats:
    """Axes of length 1 may be missing or spare. Any other reshaping would be a guess at the order of the values."""
    wanted = graph.input_shape
    given = table.shape[1:]
    long = [size for size in given if size != 1]
    if len(long) == sum(size != 1 for size in wanted) and len(given) != len(wanted):
        given = tuple(1 if size == 1 else long.pop(0) for size in wanted)
    elif len(given) + 1 == len(wanted) and wanted[0] is None:
        given = (1, *given)
    if len(given) != len(wanted) or any(
        size not in (None, each) for size, each in zip(wanted, given, strict=True)
    ):
        raise InputError(
            f"{source} holds inputs of shape {table.shape[1:]}; the model takes {wanted}."
        )
    return table.reshape(len(table), *given)


def _with_target(graph: Graph, inputs: Floats) -> Graph:
    """A model that begins by scaling its input may have learnt to reconstruct the scaled values."""
    first = graph.nodes[0]
    if first.layer.kind not in ("Normalization", "Rescaling"):
        return graph
    scaled = replace(graph, target=first.outputs[0])
    return scaled if scaled.loss(inputs) < graph.loss(inputs) / 2 else graph
