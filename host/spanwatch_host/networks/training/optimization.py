"""tensorflow-model-optimization's two methods, each run in a process of its own.

That library takes only Keras 2 models, and importing it switches the whole process to Keras 2.
"""

import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from numpy.random import Generator

from spanwatch_host.networks.training.fit import Rows, Training
from spanwatch_host.running.libraries import require
from spanwatch_shared.bundle.network import Network
from spanwatch_shared.errors import InputError, SpanwatchError

INTEGER_ACTIVATIONS = ("linear", "relu", "relu6", "leaky_relu", "elu", "tanh", "sigmoid")


@dataclass(frozen=True)
class Sparse:
    cut: Network
    """With its smallest weights zeroed at once, and no training."""
    tuned: Network
    seconds: float
    """Without loading the libraries."""


def require_library() -> None:
    require("tensorflow_model_optimization", "tf_keras")


def prune_by_magnitude(
    network: Network, rows: Rows, size: float, settings: Training, rng: Generator
) -> Sparse:
    """Zero the smallest weights until this share of the parameters is left. The shape stays as it is."""
    return Sparse(
        *_apart("prune_by_magnitude", network, rows, settings, int(rng.integers(2**31)), size)
    )


def train_quantised(
    network: Network, rows: Rows, settings: Training, rng: Generator
) -> tuple[Network, bytes]:
    """Quantisation-aware training: the new weights, and a TFLite file in which every layer works in 8-bit integers."""
    for layer in network.layers:
        if layer.activation not in INTEGER_ACTIVATIONS or (
            layer.activation == "elu" and layer.alpha != 1
        ):
            raise InputError(
                f"This model's {layer.activation} has no integer form. These have: {', '.join(INTEGER_ACTIVATIONS)}."
            )
    trained, tflite = _apart("train_quantised", network, rows, settings, int(rng.integers(2**31)))
    return trained, tflite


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
