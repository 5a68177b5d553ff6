"""Random weights to start training from, drawn as Keras draws them but from our generator."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.layers.weighted import LinearMap, WeightedLayer
from spanwatch_shared.arrays import Floats


def untrained(network: Graph, rng: Generator) -> Graph:
    """The same shape, with Glorot's uniform weights on inputs and orthogonal ones on states."""
    return network.with_layers(
        _with_drawn_weights(layer, rng) if isinstance(layer, WeightedLayer) else layer
        for layer in network.layers
    )


def _with_drawn_weights(layer: WeightedLayer, rng: Generator) -> WeightedLayer:
    maps = [
        replace(each, matrix=_drawn_matrix(each, rng), bias=layer.first_bias(each))
        for each in layer.linear_maps()
    ]
    return layer.with_linear_maps(maps)


def _drawn_matrix(old: LinearMap, rng: Generator) -> Floats:
    columns = len(old.bias)
    units = len(old.bias) // old.gates
    inputs = len(old.input_rows)
    parts = [
        rng.uniform(-1, 1, (inputs, columns)) * np.sqrt(6 / (inputs + max(old.taps, 1) * columns))
    ]
    if old.reads_state:
        parts.append(np.linalg.qr(rng.normal(size=(columns, units)))[0].T)
    return np.vstack(parts).astype(np.float32)
