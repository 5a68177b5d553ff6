"""A network in the form that a bundle stores, and back. Elsewhere on the host it is always a graph."""

import json
from typing import Any

import numpy as np

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.layers.dense import DenseLayer
from spanwatch_shared.bundle.network import KerasNetwork, Layer, Network


def to_stored_dense(network: Graph) -> Network:
    """Convert a network that `is_plain_dense`."""
    layers = (
        Layer(each.kernel, each.bias, each.activation, each.alpha) for each in network.dense_layers
    )
    return Network(tuple(layers))


def to_stored(network: Graph) -> Network | KerasNetwork:
    if network.is_plain_dense:
        return to_stored_dense(network)
    from spanwatch_host.networks.training.keras_models import to_keras

    model = to_keras(network)
    description = json.loads(model.to_json(), object_hook=_without_addresses)
    return KerasNetwork(
        layer_kinds=tuple(dict.fromkeys(node.layer.kind for node in network.weighted_nodes)),
        widths=network.widths,
        description=json.dumps(description).encode(),
        weights=np.concatenate([array.ravel() for array in model.get_weights()], dtype=np.float32),
    )


def from_stored(network: Network | KerasNetwork) -> Graph:
    if isinstance(network, Network):
        return Graph.from_dense(
            DenseLayer(
                weights=(each.weights, each.bias), activation=each.activation, alpha=each.alpha
            )
            for each in network.layers
        )
    from spanwatch_host.networks.graph.tracing import from_keras
    from spanwatch_host.networks.keras_files import from_description

    return from_keras(from_description(network.description, network.weights))


def _without_addresses(entry: dict[str, Any]) -> dict[str, Any]:
    """Keras marks an object that layers share by its address, which would give one network many model ids."""
    return {name: value for name, value in entry.items() if name != "shared_object_id"}
