"""An exported file is run, on its own runtime, before it is handed over."""

import numpy as np

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.tracing import probe_rows
from spanwatch_host.networks.training.backend import quietly
from spanwatch_host.networks.training.keras_models import to_keras
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.engines import litert_engine, onnx_engine
from spanwatch_shared.errors import SpanwatchError

_TOLERANCE = 1e-3
_ROUNDINGS = 4
"""Keras and the runtime each round at every step of a sum, which adds up to a few times one rounding of the weights."""


def require_same_as_keras(graph: Graph, content: bytes, suffix: str) -> None:
    probe = probe_rows(graph)
    with quietly():
        expected = np.asarray(to_keras(graph)(probe))
        try:
            found = (litert_engine if suffix == ".tflite" else onnx_engine)(content).run(probe)
        except Exception as error:  # Each runtime has error types of its own.
            raise SpanwatchError(
                f"The {suffix} file of this model does not run: {str(error)[:300]}"
            ) from error
    difference = np.linalg.norm(found - expected)
    size = np.linalg.norm(expected)
    if not difference <= _TOLERANCE * size + _ROUNDINGS * _rounding_error(graph, probe) + 1e-6:
        raise SpanwatchError(
            f"The {suffix} file differs from Keras by {difference / size:.1%}, so it was not written."
        )


def _rounding_error(graph: Graph, probe: Floats) -> float:
    """Measure how far the output moves when each weight changes in its last bit.

    Where large sums nearly cancel, this is thousands of times float32's precision, and no two runtimes can agree better.
    """
    rng = np.random.default_rng(0)
    nudged = graph.with_arrays(
        np.nextafter(array, array * rng.choice([0, 2], array.shape).astype(array.dtype))
        for array in graph.arrays
    )
    return float(np.linalg.norm(nudged.forward(probe) - graph.forward(probe)))
