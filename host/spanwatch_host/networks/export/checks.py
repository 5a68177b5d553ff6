"""An exported file is run, on its own runtime, before it is handed over."""

import numpy as np

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.graph.tracing import probe_rows
from spanwatch_host.networks.training.backend import quietly
from spanwatch_host.networks.training.keras_models import to_keras
from spanwatch_shared.bundle.engines import litert_engine, onnx_engine
from spanwatch_shared.errors import SpanwatchError

_TOLERANCE = 1e-3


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
    if not difference <= _TOLERANCE * size + 1e-6:
        raise SpanwatchError(
            f"The {suffix} file differs from Keras by {difference / size:.1%}, so it was not written."
        )
