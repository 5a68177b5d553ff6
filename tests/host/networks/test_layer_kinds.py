from dataclasses import dataclass

import numpy as np

from spanwatch_host.networks import layers
from spanwatch_host.networks.export import checked_export
from spanwatch_host.networks.graph.tracing import from_keras
from spanwatch_host.networks.graph.units import unit_groups
from spanwatch_host.networks.layers.base import GraphLayer
from spanwatch_host.networks.pruning.refit import Refitter
from spanwatch_host.networks.training.backend import keras
from spanwatch_shared.bundle.engines import litert_engine
from tests.keras_models import L, with_random_weights


@dataclass(frozen=True, eq=False, kw_only=True)
class Rescaling(GraphLayer):
    """The example that docs/contributing.md points to."""

    @classmethod
    def from_keras(cls, call):
        if not call.is_one_of("Rescaling"):
            return None
        config = call.settings("scale", "offset")
        return (
            cls(kind=call.kind, config=config) if all(map(np.isscalar, config.values())) else None
        )

    def run(self, *inputs):
        return inputs[0] * self.config["scale"] + self.config["offset"]


def test_a_registered_kind_is_traced_pruned_and_exported(monkeypatch):
    rng = np.random.default_rng(0)
    stack = [keras.Input((3,)), L.Dense(8), L.Rescaling(0.5, 1.0), L.Dense(3, "tanh")]
    model = with_random_weights(keras.Sequential(stack), rng)
    inputs = rng.normal(size=(200, 3)).astype("f4")
    assert unit_groups(from_keras(model)).widths.tolist() == []

    monkeypatch.setattr(layers, "KINDS", (*layers.KINDS, Rescaling))
    smaller = Refitter(from_keras(model), inputs).refit([np.arange(8) < 5])

    assert smaller.widths == (3, 5, 3)
    exported = litert_engine(checked_export(smaller, ".tflite"))
    np.testing.assert_allclose(exported.run(inputs), model(inputs), atol=5e-3)
