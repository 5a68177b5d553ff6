"""Pruning a user's own Keras autoencoder."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.own_inputs import held_out_loss, open_own_model
from spanwatch_host.networks.pruning import Pruning, prune_and_fine_tune
from spanwatch_host.networks.pruning.settings import DEFAULT_SIZE, Method, fine_tuning_for
from spanwatch_host.running.progress import Progress, silent


@dataclass(frozen=True)
class PruningSummary:
    """Losses are mean squared errors on the held-out inputs, and memory is that of float32 parameters."""

    base_widths: list[int]
    base_parameters: int
    base_mebibytes: float
    base_loss: float
    widths: list[int]
    parameters: int
    mebibytes: float
    loss: float
    method: Method
    unpruned_layers: list[str]
    """The name and class of each layer that kept its width because Spanwatch does not know it."""


def prune_model(
    model: Any,
    inputs: ArrayLike | str | os.PathLike[str],
    *,
    size: float | None = None,
    max_bytes: int | None = None,
    fine_tune: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Any:
    """A physically smaller Keras model, which loads without Spanwatch. The model that is given stays as it is.

    `model` is a Keras model, or the path of a `.keras` or `.h5` file. `inputs` is an array or a `.npy` file of healthy
    inputs, scaled as the model expects; its last fifth is held out. Give `size`, the share of the parameters to keep
    (by default 0.08), or `max_bytes`, a limit on the float32 TFLite file. `fine_tune` is the most epochs afterwards.

    The result's attribute `pruning` is a `PruningSummary` of what was done. It is not saved with the model.
    """
    settings = Pruning(size=size, max_bytes=max_bytes, fine_tuning=fine_tuning_for(fine_tune))
    return prune_keras(model, inputs, settings, np.random.default_rng(seed), progress)


def prune_keras(
    model: Any, inputs: Any, settings: Pruning, rng: Generator, progress: Progress = silent
) -> Any:
    """`prune_model`, with every setting of the search."""
    own = open_own_model(model, inputs, progress)
    from spanwatch_host.networks.training.keras_models import to_keras

    graph = own.graph
    rows = own.rows
    total = own.parameter_count
    for name in graph.unknown_layers:
        progress(f"Layer {name} is not one that Spanwatch prunes, so it keeps its width.")
    if settings.max_bytes is None and settings.layer is None:
        share = DEFAULT_SIZE if settings.size is None else settings.size
        settings = replace(settings, size=min(1, share * (total / graph.parameter_count)))
    pruned = prune_and_fine_tune(graph, rows, settings, rng, progress)
    smaller = to_keras(pruned.network)
    smaller.pruning = PruningSummary(
        *_figures(graph, total, own.loss),
        *_figures(
            pruned.network, pruned.network.parameter_count, held_out_loss(pruned.network, rows)
        ),
        method=pruned.method,
        unpruned_layers=graph.unknown_layers,
    )
    return smaller


def _figures(graph: Graph, parameters: int, loss: float) -> tuple[list[int], int, float, float]:
    return list(graph.widths), parameters, round(4 * parameters / 2**20, 6), float(f"{loss:.5g}")
