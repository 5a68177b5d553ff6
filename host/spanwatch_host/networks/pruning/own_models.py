"""Pruning a user's own Keras autoencoder."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.own_inputs import (
    OwnModel,
    anomalous_inputs,
    held_out_loss,
    open_own_model,
)
from spanwatch_host.networks.pruning import Pruning, prune_and_fine_tune
from spanwatch_host.networks.pruning.all_layers import Pruned
from spanwatch_host.networks.pruning.detector import least_size, plan_trial, prune_to_detect
from spanwatch_host.networks.pruning.holding import (
    AnomalyOrigin,
    Attempt,
    Aucs,
    AucsByOrigin,
    guard,
    rounded_up,
)
from spanwatch_host.networks.pruning.settings import (
    DEFAULT_SIZE,
    Aim,
    Method,
    fine_tuning_for,
    require_aim,
)
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.arrays import Floats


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
    aim: Aim
    anomalies: AnomalyOrigin
    """What the AUC was measured on. On made-up anomalies it compares two models, and promises nothing of real ones."""
    base_auc: float
    auc: float
    base_threshold: float
    threshold: float
    """The mean squared error that 1% of the held-out healthy inputs exceed."""
    size_that_holds: float | None
    """If the result is a clearly worse detector, the first larger size that was found not to be."""
    warning: str | None
    """Set if the result is a clearly worse detector, or if no smaller model holds."""


def prune_model(
    model: Any,
    inputs: ArrayLike | str | os.PathLike[str],
    *,
    anomalous: ArrayLike | str | os.PathLike[str] | None = None,
    aim: Aim | None = None,
    size: float | None = None,
    max_bytes: int | None = None,
    fine_tune: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Any:
    """A physically smaller Keras model, which loads without Spanwatch. The model that is given stays as it is.

    `model` is a Keras model, or the path of a `.keras` or `.h5` file. `inputs` is an array or a `.npy` file of healthy
    inputs, scaled as the model expects; its last fifth is held out. Give `size`, the share of the parameters to keep
    (by default the first of 0.08, 0.16 and so on that detects as well), or `max_bytes`, a limit on the float32 TFLite
    file. `fine_tune` is the most epochs afterwards. `anomalous` holds inputs to detect; without it, some are made up.

    The result's attribute `pruning` is a `PruningSummary` of what was done. It is not saved with the model.
    Its `warning`, if it has one, is also given as a `UserWarning`.
    """
    settings = Pruning(size=size, max_bytes=max_bytes, fine_tuning=fine_tuning_for(fine_tune))
    rng = np.random.default_rng(seed)
    smaller = prune_keras(model, inputs, settings, rng, progress, anomalous=anomalous, aim=aim)
    if smaller.pruning.warning:
        warnings.warn(smaller.pruning.warning, stacklevel=3)
    return smaller


def prune_keras(
    model: Any,
    inputs: Any,
    settings: Pruning,
    rng: Generator,
    progress: Progress = silent,
    *,
    anomalous: Any = None,
    aim: Aim | None = None,
) -> Any:
    """`prune_model`, with every setting of the search."""
    require_aim(aim, settings)
    own = open_own_model(model, inputs, progress)
    given = None if anomalous is None else anomalous_inputs(own, anomalous)
    from spanwatch_host.networks.training.keras_models import to_keras

    for name in own.graph.unknown_layers:
        progress(f"Layer {name} is not one that Spanwatch prunes, so it keeps its width.")
    network, summary = prune_own_model(own, settings, rng, progress, anomalous=given, aim=aim)
    smaller = to_keras(network)
    smaller.pruning = summary
    return smaller


def prune_own_model(
    own: OwnModel,
    settings: Pruning,
    rng: Generator,
    progress: Progress = silent,
    *,
    anomalous: Floats | None = None,
    aim: Aim | None = None,
) -> tuple[Graph, PruningSummary]:
    """Prune a model, test it as a detector and, if it is clearly worse, look for a size that holds."""
    if aim is None:
        is_detector = own.reconstructs or anomalous is not None
        aim = "separation" if is_detector and settings.layer is None else "loss"
    seed = rng.integers(2**63)
    trial = plan_trial(own.rows, anomalous, rng)
    before = trial.test(own.graph)
    # A size is a share of the parameters as Keras counts them, and the graph may have folded some away.
    folded = own.parameter_count / own.graph.parameter_count

    anomalies: AnomalyOrigin = "made-up" if anomalous is None else "given"

    def aucs(network: Graph) -> AucsByOrigin:
        return {anomalies: Aucs(trial.test_size(network).auc, trial.test(network).auc)}

    def attempt(size: float | None) -> Attempt[Pruned]:
        sized = settings
        if size is not None:
            sized = replace(settings, size=min(1, size * folded), max_bytes=None)
        # Each size starts from one seed, so that asking for a size that was offered gives the model that was tested.
        fresh = np.random.default_rng(seed)
        if aim == "loss":
            pruned = prune_and_fine_tune(own.graph, own.rows, sized, fresh, progress)
        else:
            pruned = prune_to_detect(own.graph, trial.rows, sized, fresh, progress)
        kept = pruned.network.parameter_count / own.parameter_count
        return Attempt(pruned, size or kept, aucs(pruned.network))

    if settings.is_size_free:
        least = least_size(own.graph, own.rows.training[0]) / folded
        asked = attempt(max(DEFAULT_SIZE, rounded_up(least)))
    else:
        asked = attempt(settings.size)
    verdict = guard(
        aucs(own.graph),
        asked,
        attempt if aim == "separation" else None,
        progress,
        is_size_free=settings.is_size_free,
    )
    network = verdict.result.made.network
    after = trial.test(network)
    return network, PruningSummary(
        *_figures(own.graph, own.parameter_count, own.loss),
        *_figures(network, network.parameter_count, held_out_loss(network, own.rows)),
        method=verdict.result.made.method,
        unpruned_layers=own.graph.unknown_layers,
        aim=aim,
        anomalies=anomalies,
        base_auc=round(before.auc, 4),
        auc=round(after.auc, 4),
        base_threshold=_rounded(before.threshold),
        threshold=_rounded(after.threshold),
        size_that_holds=verdict.size_that_holds,
        warning=verdict.warning,
    )


def _figures(graph: Graph, parameters: int, loss: float) -> tuple[list[int], int, float, float]:
    return list(graph.widths), parameters, round(4 * parameters / 2**20, 6), _rounded(loss)


def _rounded(error: float) -> float:
    return float(f"{error:.5g}")
