"""`front` and `compare` for a user's own Keras autoencoder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.evaluation.costs import nonzero_parameters
from spanwatch_host.evaluation.own_model import (
    Findings,
    Judged,
    OwnTrial,
    before_and_after,
    holds,
)
from spanwatch_host.networks.pruning import Evolution, Pruning
from spanwatch_host.networks.pruning.all_layers import Pruned
from spanwatch_host.networks.pruning.detector import CLEARLY_WORSE_AUC
from spanwatch_host.networks.pruning.front import find_front
from spanwatch_host.networks.pruning.settings import DEFAULT_SIZE
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.workbench.controls import mahalanobis
from spanwatch_host.workbench.methods import CONTROLS, PRINCIPAL, choose_methods, run_methods

_MOST_SIZES = 12
"""Each size is converted to TFLite, which takes about a second."""
_WIDEST_COVARIANCE = 2048


def front_of_own(
    trial: OwnTrial, settings: Evolution, rng: Generator, progress: Progress = silent
) -> Findings:
    """Judge the model at sizes from the smallest up, refitted and not fine-tuned."""
    whole = trial.own.graph.parameter_count
    front = find_front(trial.own.graph, trial.rows, settings, rng, progress)
    points = [each for each in _evenly_spread(front) if each.network.parameter_count < whole]
    progress(f"Measuring {len(points)} sizes")
    base = trial.judge_base()
    sizes = _unbeaten([trial.judge(point.method, point.network) for point in points])
    smallest = next((each for each in sizes if holds(base.figures, each.figures)), None)
    if smallest:
        verdicts = [
            f"The smallest network within {CLEARLY_WORSE_AUC} of the model's AUC "
            f"has {smallest.figures.parameters:,} parameters.",
            before_and_after(base.figures, smallest.figures),
        ]
    else:
        verdicts = [
            f"No smaller network is within {CLEARLY_WORSE_AUC} of the model's AUC, {base.figures.auc:.3f}."
        ]
    return Findings(
        title=f"{trial.files.model.name} at each size",
        networks=[base, *sizes],
        chosen=smallest or max(sizes, key=lambda each: each.figures.auc, default=None),
        verdicts=verdicts,
        notes=[*trial.notes, "These networks are not fine-tuned, so prune's figures will differ."],
    )


def compare_own(
    trial: OwnTrial,
    pruning: Pruning,
    rng: Generator,
    methods: Sequence[str] | None = None,
    paper_generations: int | None = None,
    progress: Progress = silent,
) -> Findings:
    """Cut the model to one size by each method; by default, by each that suits it."""
    own = trial.own
    methods = choose_methods(methods, is_dense=own.graph.is_plain_dense)
    share = pruning.size or DEFAULT_SIZE
    # The size is a share of Keras's count, from which the graph has folded normalisation away.
    pruning = replace(pruning, size=min(1, share * own.parameter_count / own.graph.parameter_count))
    flat = trial.flattened()
    notes = [
        *trial.notes,
        "ga chooses its neurons with other anomalies of the same kind, and its rivals do not.",
    ]
    base = trial.judge_base()
    rivals = []
    for made in run_methods(own.graph, trial.rows, pruning, rng, methods, paper_generations):
        judge = flat.judge if made.method in CONTROLS else trial.judge
        parameters = nonzero_parameters(made.network) if made.method == "magnitude" else None
        rivals.append(judge(made.method, made.network, parameters))
        progress(f"  {made.method}: AUC {rivals[-1].figures.auc:.3f}")
    if "mahalanobis" in methods:
        if flat.healthy.shape[1] <= _WIDEST_COVARIANCE:
            rivals.append(_judge_mahalanobis(flat))
        else:
            notes.append(
                f"mahalanobis is left out: it takes up to {_WIDEST_COVARIANCE:,} values in an input."
            )
    by_method = {each.figures.method: each for each in rivals}
    default = by_method.get(PRINCIPAL, by_method.get("ga"))
    return Findings(
        title=f"{trial.files.model.name} at {share:.1%} of its size",
        networks=[base, *rivals],
        chosen=default,
        verdicts=_verdicts(base, default, rivals),
        notes=notes,
    )


def _evenly_spread(front: Sequence[Pruned]) -> list[Pruned]:
    logs = np.log([point.network.parameter_count for point in front])
    aims = np.linspace(logs[0], logs[-1], _MOST_SIZES)
    nearest = np.abs(logs - aims[:, None]).argmin(axis=1)
    return [front[place] for place in np.unique(nearest)]


def _unbeaten(sizes: Sequence[Judged]) -> list[Judged]:
    """Keep each network that has a higher AUC than every smaller one. They come from the smallest up."""
    kept: list[Judged] = []
    for each in sizes:
        if not kept or each.figures.auc > kept[-1].figures.auc:
            kept.append(each)
    return kept


def _judge_mahalanobis(flat: OwnTrial) -> Judged:
    training = flat.own.graph.targets(flat.rows.training)
    judged = flat.judge("mahalanobis", mahalanobis(training.reshape(len(training), -1)))
    return replace(judged, figures=replace(judged.figures, loss=None))


def _verdicts(base: Judged, default: Judged | None, rivals: Sequence[Judged]) -> list[str]:
    if default is None:
        return [before_and_after(base.figures, each.figures) for each in rivals]
    ours = default.figures
    better = [each.figures for each in rivals if round(each.figures.auc, 3) > round(ours.auc, 3)]
    better.sort(key=lambda each: -each.auc)
    listed = ", ".join(f"{each.method} ({each.auc:.3f})" for each in better)
    ranking = f"A higher AUC: {listed}." if better else "No other method here has a higher AUC."
    return [before_and_after(base.figures, ours), ranking]
