"""Making a network physically smaller. Only fine-tuning and a limit in bytes load Keras."""

from dataclasses import replace
from typing import TYPE_CHECKING

from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.pruning.settings import Evolution, Pruning
from spanwatch_host.networks.training.fit import Rows, fit
from spanwatch_host.running.progress import Progress, silent

if TYPE_CHECKING:
    from spanwatch_host.networks.pruning.all_layers import Pruned

__all__ = ["Evolution", "Pruning", "fine_tune", "prune_and_fine_tune", "search", "share_in_words"]


def prune_and_fine_tune(
    network: Graph,
    rows: Rows,
    settings: Pruning,
    rng: Generator,
    progress: Progress = silent,
    *,
    int8: bool = False,
) -> "Pruned":
    pruned = search(network, rows, settings, rng, progress, int8=int8)
    return fine_tune(pruned, network, rows, settings, rng, progress)


def fine_tune(
    pruned: "Pruned", base: Graph, rows: Rows, settings: Pruning, rng: Generator, progress: Progress
) -> "Pruned":
    """Say what the search kept of `base`, and train that further."""
    progress(f"  kept {share_in_words(pruned.network, base)}")
    if settings.fine_tuning.epochs:
        progress("Fine-tuning")
    return replace(pruned, network=fit(pruned.network, rows, settings.fine_tuning, rng, progress))


def share_in_words(smaller: Graph, base: Graph) -> str:
    shape = "-".join(map(str, smaller.widths[1:-1]))
    return f"{shape}, {smaller.parameter_count / base.parameter_count:.1%} of the parameters"


def search(
    network: Graph,
    rows: Rows,
    settings: Pruning,
    rng: Generator,
    progress: Progress = silent,
    *,
    int8: bool = False,
) -> "Pruned":
    """The smaller network, before fine-tuning. `int8` says which weights the file that `max_bytes` limits will have."""
    from spanwatch_host.networks.export import to_tflite
    from spanwatch_host.networks.pruning.all_layers import prune_all_layers
    from spanwatch_host.networks.pruning.byte_limit import prune_to_bytes
    from spanwatch_host.networks.pruning.one_layer import prune_one_layer

    progress("Pruning")

    def file_bytes(each: Graph) -> int:
        # A bundle takes int8 weights if it can, and for a tiny network their scales make that the larger file.
        return max(len(to_tflite(each, int8=kind)) for kind in {True, int8})

    if settings.max_bytes is not None:
        weight_bytes = 1 if int8 else 4
        return prune_to_bytes(network, rows, settings, rng, progress, file_bytes, weight_bytes)
    if settings.layer is not None:
        return prune_one_layer(network, rows, settings, rng, progress)
    return prune_all_layers(network, rows, settings, rng, progress)
