"""Two linear detectors that a pruned network has to beat, each as a graph on flat rows."""

import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.layers.dense import DenseLayer
from spanwatch_shared.arrays import Floats

_LEAST_COMPRESSION = 3


def principal_components(inputs: Floats, most_parameters: int) -> Graph:
    """Fit a linear autoencoder of at most this size, so that it is exported and scored as the others are."""
    width = inputs.shape[1]
    affordable = (most_parameters - width) // (2 * width + 1)
    # With as many components as inputs it would copy any input, at no loss, and detect nothing.
    count = max(1, min(affordable, width // _LEAST_COMPRESSION, len(inputs)))
    model = PCA(count, random_state=0).fit(inputs)
    axes = np.ascontiguousarray(model.components_, dtype=np.float32)
    mean = model.mean_.astype(np.float32)
    encoder = DenseLayer(weights=(np.ascontiguousarray(axes.T), -mean @ axes.T))
    decoder = DenseLayer(weights=(axes, mean))
    return Graph.from_dense([encoder, decoder])


def mahalanobis(inputs: Floats) -> Graph:
    """Fit one layer whose mean squared error is the squared Mahalanobis distance, over the number of inputs."""
    model = LedoitWolf(store_precision=False).fit(inputs)
    variances, axes = np.linalg.eigh(model.covariance_)
    least = 1e-9 * variances.max() or 1.0
    whitening = axes / np.sqrt(np.maximum(variances, least)) @ axes.T
    kernel = np.eye(len(axes)) - whitening
    bias = model.location_ @ whitening
    return Graph.from_dense([DenseLayer(weights=(kernel.astype("f4"), bias.astype("f4")))])
