"""Random weights to start training from, drawn as Keras draws them but from our generator."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import AnyAutoencoder, as_graph, in_form_of
from spanwatch_host.networks.graph.layers import LinearMap, WeightedLayer


def untrained(network: AnyAutoencoder, rng: Generator) -> AnyAutoencoder:
    """The same shape, with Glorot's uniform weights on inputs and orthogonal ones on states."""
    graph = as_graph(network)
    layers = (
        layer.with_linear_maps([_drawn(each, layer.kind, rng) for each in layer.linear_maps()])
        if isinstance(layer := node.layer, WeightedLayer)
        else layer
        for node in graph.nodes
    )
    return in_form_of(network, graph.with_layers(layers))


def _drawn(old: LinearMap, kind: str, rng: Generator) -> LinearMap:
    columns = len(old.bias)
    units = len(old.bias) // old.gates
    inputs = len(old.matrix) - units * old.reads_state
    parts = [
        rng.uniform(-1, 1, (inputs, columns)) * np.sqrt(6 / (inputs + max(old.taps, 1) * columns))
    ]
    if old.reads_state:
        parts.append(np.linalg.qr(rng.normal(size=(columns, units)))[0].T)
    bias = np.zeros(columns, np.float32)
    if kind == "LSTM":
        bias[units : 2 * units] = 1  # The forget gate starts open.
    return replace(old, matrix=np.vstack(parts).astype(np.float32), bias=bias)
