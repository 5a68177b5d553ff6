"""tensorflow-model-optimization's two methods, each run in a process of its own.

That library takes only Keras 2 models, and importing it switches the whole process to Keras 2. Networks go there and
back in their stored form.
"""

import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.stored import from_stored, to_stored_dense
from spanwatch_host.networks.training.fit import Rows, Training
from spanwatch_host.running.libraries import require
from spanwatch_shared.errors import InputError, SpanwatchError

INTEGER_ACTIVATIONS = ("linear", "relu", "relu6", "leaky_relu", "elu", "tanh", "sigmoid")


@dataclass(frozen=True)
class Sparse:
    cut: Graph
    """With its smallest weights zeroed at once, and no training."""
    tuned: Graph
    seconds: float
    """Without loading the libraries."""


def require_library() -> None:
    require("tensorflow_model_optimization", "tf_keras")


def prune_by_magnitude(
    network: Graph, rows: Rows, size: float, settings: Training, rng: Generator
) -> Sparse:
    """Zero the smallest weights until this share of the parameters is left. The shape stays as it is."""
    seed = int(rng.integers(2**31))
    cut, tuned, seconds = _apart(
        "prune_by_magnitude", to_stored_dense(network), rows, settings, seed, size
    )
    return Sparse(from_stored(cut), from_stored(tuned), seconds)


def train_quantised(
    network: Graph, rows: Rows, settings: Training, rng: Generator, *, wanted: Rows | None = None
) -> tuple[Graph, bytes]:
    """Quantisation-aware training: the new weights, and a TFLite file in which every layer works in 8-bit integers.

    `wanted` holds the outputs to train towards; by default, the rows themselves.
    """
    for layer in network.dense_layers:
        if layer.activation not in INTEGER_ACTIVATIONS or (
            layer.activation == "elu" and layer.alpha != 1
        ):
            raise InputError(
                f"This model's {layer.activation} has no integer form. These have: {', '.join(INTEGER_ACTIVATIONS)}."
            )
    seed = int(rng.integers(2**31))
    trained, tflite = _apart(
        "train_quantised", to_stored_dense(network), rows, settings, seed, wanted
    )
    return from_stored(trained), tflite


def _apart(job: str, *arguments: object) -> Any:
    require_library()
    with TemporaryDirectory() as folder:
        answer = Path(folder) / "answer"
        done = subprocess.run(
            [
                sys.executable,
                "-P",
                "-m",
                "spanwatch_host.networks.training.keras2",
                job,
                str(answer),
            ],
            input=pickle.dumps(arguments),
            capture_output=True,
            check=False,
        )
        if done.returncode:
            words = done.stderr.decode(errors="replace").strip()[-600:]
            raise SpanwatchError(
                f"tensorflow-model-optimization failed with status {done.returncode}: {words}"
            )
        return pickle.loads(answer.read_bytes())
