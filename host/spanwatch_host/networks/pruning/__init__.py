"""Making a network physically smaller. Only fine-tuning and a limit in bytes load Keras."""

from dataclasses import replace
from typing import TYPE_CHECKING

from numpy.random import Generator

from spanwatch_host.networks.graph import AnyAutoencoder, Autoencoder, as_graph, in_form_of
from spanwatch_host.networks.pruning.settings import Evolution, Pruning
from spanwatch_host.networks.training.fit import Rows, fit
from spanwatch_host.running.progress import Progress, silent

if TYPE_CHECKING:
    from spanwatch_host.networks.pruning.all_layers import Pruned

__all__ = ["Evolution", "Pruning", "prune", "prune_and_fine_tune", "search", "shrink"]


def prune(network: AnyAutoencoder, rows: Rows, settings: Pruning, rng: Generator) -> AnyAutoencoder:
    return search(network, rows, settings, rng).network


def shrink(
    network: AnyAutoencoder, rows: Rows, settings: Pruning, rng: Generator
) -> AnyAutoencoder:
    return prune_and_fine_tune(network, rows, settings, rng).network


def prune_and_fine_tune(
    network: AnyAutoencoder,
    rows: Rows,
    settings: Pruning,
    rng: Generator,
    progress: Progress = silent,
    *,
    int8: bool = False,
) -> "Pruned[AnyAutoencoder]":
    pruned = search(network, rows, settings, rng, progress, int8=int8)
    shape = "-".join(map(str, pruned.network.widths[1:-1]))
    progress(
        f"  kept {shape}, {pruned.network.parameter_count / network.parameter_count:.1%} of the parameters"
    )
    if settings.fine_tuning.epochs:
        progress("Fine-tuning")
    return replace(pruned, network=fit(pruned.network, rows, settings.fine_tuning, rng, progress))


def search(
    network: AnyAutoencoder,
    rows: Rows,
    settings: Pruning,
    rng: Generator,
    progress: Progress = silent,
    *,
    int8: bool = False,
) -> "Pruned[AnyAutoencoder]":
    """The smaller network, before fine-tuning. `int8` says which weights the file that `max_bytes` limits will have."""
    from spanwatch_host.networks.export import to_tflite
    from spanwatch_host.networks.pruning.all_layers import Pruned, prune_all_layers
    from spanwatch_host.networks.pruning.byte_limit import prune_to_bytes
    from spanwatch_host.networks.pruning.one_layer import prune_one_layer

    progress("Pruning")

    def file_bytes(each: Autoencoder) -> int:
        # A bundle takes int8 weights if it can, and for a tiny network their scales make that the larger file.
        return max(len(to_tflite(each, int8=kind)) for kind in {True, int8})

    graph = as_graph(network)
    if settings.max_bytes is not None:
        pruned = prune_to_bytes(graph, rows, settings, rng, progress, file_bytes, 1 if int8 else 4)
    else:
        pruned = (prune_all_layers if settings.layer is None else prune_one_layer)(
            graph, rows, settings, rng, progress
        )
    searched = in_form_of(network, pruned.searched) if pruned.searched else None
    return Pruned(in_form_of(network, pruned.network), pruned.method, pruned.loss, searched)
