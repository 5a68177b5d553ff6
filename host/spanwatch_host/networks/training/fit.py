"""Training and fine-tuning, with early stopping."""

import math
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.layers.dense import DenseLayer
from spanwatch_host.networks.training.first_weights import untrained
from spanwatch_host.networks.training.objective import validation_loss
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.activations import ACTIVATIONS, DEFAULT_ALPHAS
from spanwatch_shared.bundle.network import parameter_count
from spanwatch_shared.errors import InputError, SpanwatchError

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
MAX_PARAMETERS = 20_000_000
DEFAULT_HIDDEN = {"dense": (256, 128, 256), "conv": (32, 64, 4, 64, 32), "lstm": (96, 8, 96)}
"""Each passes a window of 512 samples through 128 values."""
_WIDEST = 1024
_DEEPEST = 9
_WRECKED = 2.0
"""If the first epoch of fine-tuning raises the loss this many times, it starts again at a tenth of the rate."""
_MOST_RESTARTS = 3


@dataclass(frozen=True, kw_only=True)
class Training:
    network: str = "dense"
    """`dense`, `conv`, `lstm`, or the path of a Keras file, whose layers and weights are the start."""
    hidden: tuple[int, ...] | None = None
    """The neurons, filters or units of each hidden layer; by default those of `DEFAULT_HIDDEN`."""
    activation: str = "elu"
    """Of dense and convolutional layers."""
    epochs: int = 60
    patience: int = 5
    """Epochs without a lower validation loss before training stops."""
    batch_size: int = 64
    learning_rate: float = 1e-3
    averaging: float = 0.0
    """What is judged and kept is a running mean of the epochs' weights, in which the past has this share."""
    most_work: float | None = None
    """Unless the network is dense, it gets only as many epochs as take about this many multiplications."""

    def __post_init__(self) -> None:
        if self.file:
            if self.file.suffix.lower() not in KERAS_SUFFIXES:
                raise InputError(
                    f"`network` is {str(self.network)!r}. Use dense, conv, lstm, or a .keras or .h5 file."
                )
            if self.hidden:
                raise InputError(f"{self.file} has widths of its own. Leave out `hidden`.")
            # A bundle keeps its plan, to be built again later and from another folder.
            object.__setattr__(self, "network", str(self.file.absolute()))
        if self.activation not in ACTIVATIONS:
            raise InputError(
                f"There is no activation {self.activation!r}. Use one of {', '.join(ACTIVATIONS)}."
            )
        if not 0 <= self.averaging < 1:
            raise InputError("The share of averaging must be from 0 to under 1.")
        if (
            self.hidden == ()
            or min(*self.widths, self.patience, self.batch_size) < 1
            or not self.learning_rate > 0
        ):
            raise InputError(
                "Layer widths, patience, batch size and learning rate must all be above zero."
            )

    @property
    def file(self) -> Path | None:
        return None if self.network in DEFAULT_HIDDEN else Path(self.network)

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the hidden layers; none for a file."""
        return self.hidden or DEFAULT_HIDDEN.get(self.network, ())


@dataclass(frozen=True)
class Rows:
    """Inputs in float32, one along the first axis. The two sets come from separate recordings or times."""

    training: Floats
    validation: Floats


def train(rows: Rows, settings: Training, rng: Generator, progress: Progress = silent) -> Graph:
    return fit(new_network(rows.training.shape[1], settings, rng), rows, settings, rng, progress)


def new_network(width: int, settings: Training, rng: Generator) -> Graph:
    """An autoencoder for rows of this width. Unless it is from a file, it is untrained and has a linear output."""
    if settings.network == "dense":
        return untrained(_blank_dense((width, *settings.widths, width), settings.activation), rng)
    if not settings.file and (max(settings.widths) > _WIDEST or len(settings.widths) > _DEEPEST):
        raise InputError(
            f"`hidden` takes up to {_DEEPEST} layers of up to {_WIDEST} for {settings.network}."
        )
    from spanwatch_host.networks.training import architectures

    if settings.file:
        network = architectures.from_file(settings.file, width)
    elif settings.network == "conv":
        network = untrained(
            architectures.convolutional(width, settings.widths, settings.activation), rng
        )
    else:
        network = untrained(architectures.recurrent(width, settings.widths), rng)
    require_parameters(network.parameter_count)
    return network


def require_parameters(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise InputError(f"This network has {count:,} parameters; the limit is {MAX_PARAMETERS:,}.")


def _blank_dense(widths: tuple[int, ...], hidden_activation: str) -> Graph:
    require_parameters(parameter_count(widths))
    activations = [hidden_activation] * (len(widths) - 2) + ["linear"]
    return Graph.from_dense(
        DenseLayer.blank(inputs, outputs, name, DEFAULT_ALPHAS.get(name, 0.0))
        for (inputs, outputs), name in zip(pairwise(widths), activations, strict=True)
    )


@one_thread()
def fit(
    network: Graph,
    rows: Rows,
    settings: Training,
    rng: Generator,
    progress: Progress = silent,
    *,
    most_cpu_s: float = math.inf,
) -> Graph:
    """Go on from these weights with Adam, and return those of the lowest validation loss, the first included."""
    if settings.epochs < 1:
        return network
    from spanwatch_host.networks.training.epochs import start_epochs

    deadline = time.process_time() + most_cpu_s
    graph = network
    epochs, validation = _affordable(graph, rows, settings)
    rate = settings.learning_rate
    first_epoch = 1
    run_epoch = start_epochs(graph, rows.training, settings.batch_size, rate, epochs)
    best = graph
    best_loss = validation_loss(graph, validation)
    best_epoch = 0
    for epoch in range(1, epochs + 1):
        # Adam's steps scatter about the best weights, and a mean of them lies closer. So does a falling rate.
        share = min(settings.averaging, 1 - 1 / (epoch - first_epoch + 1)) if graph.is_dense else 0
        pairs = zip(graph.arrays, run_epoch(rng), strict=True)
        graph = graph.with_arrays(
            share * old + (1 - share) * new if share else new for old, new in pairs
        )
        loss = validation_loss(graph, validation)
        may_restart = settings.averaging and epoch == first_epoch <= min(_MOST_RESTARTS, epochs - 1)
        if may_restart and not loss < _WRECKED * best_loss:
            # How large a step trained weights can bear depends on their scale, and on that of the inputs.
            graph = best
            rate = rate / 10
            first_epoch = epoch + 1
            run_epoch = start_epochs(
                graph, rows.training, settings.batch_size, rate, epochs - epoch
            )
            continue
        if not np.isfinite(loss):
            if not settings.averaging:
                raise SpanwatchError(
                    "Training diverged. Lower `learning_rate`, or choose another `activation`."
                )
            break
        if loss < best_loss:
            best = graph
            best_loss = loss
            best_epoch = epoch
        if epoch % 10 == 0:
            progress(f"  epoch {epoch}: validation loss {loss:.4g}")
        if epoch - best_epoch >= settings.patience or time.process_time() > deadline:
            break
    progress(f"  kept epoch {best_epoch}: validation loss {best_loss:.4g}")
    return best


def _affordable(graph: Graph, rows: Rows, settings: Training) -> tuple[int, Floats]:
    """The number of epochs, and the rows that judge each."""
    if graph.is_dense:
        return settings.epochs, rows.validation
    validation = rows.validation[:: 1 + 4 * len(rows.validation) // (len(rows.training) + 1024)]
    if settings.most_work is None:
        return settings.epochs, validation
    epoch_work = 3 * len(rows.training) * graph.work(rows.training[0])
    return min(settings.epochs, max(1, int(settings.most_work / epoch_work))), validation
