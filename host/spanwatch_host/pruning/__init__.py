"""Making a network physically smaller. Only fine-tuning loads Keras."""

from numpy.random import Generator

from spanwatch_host.progress import Progress, silent
from spanwatch_host.pruning.settings import Evolution, Pruning
from spanwatch_host.training.fit import Rows, fit
from spanwatch_shared.network import Network

__all__ = ["Evolution", "Pruning", "prune", "shrink"]


def shrink(network: Network, rows: Rows, settings: Pruning, rng: Generator, progress: Progress = silent) -> Network:
    """Prune, then fine-tune."""
    pruned = prune(network, rows, settings, rng, progress)
    shape = "-".join(map(str, pruned.widths[1:-1]))
    progress(f"  kept {shape}, {pruned.parameter_count / network.parameter_count:.1%} of the parameters")
    if settings.fine_tuning.epochs:
        progress("Fine-tuning")
    return fit(pruned, rows, settings.fine_tuning, rng, progress)


def prune(network: Network, rows: Rows, settings: Pruning, rng: Generator, progress: Progress = silent) -> Network:
    from spanwatch_host.pruning.all_layers import prune_all_layers
    from spanwatch_host.pruning.one_layer import prune_one_layer

    progress("Pruning")
    if settings.layer is None:
        return prune_all_layers(network, rows, settings, rng, progress)
    return prune_one_layer(network, rows.validation, settings, rng, progress)
