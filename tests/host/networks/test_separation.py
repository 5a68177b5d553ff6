import numpy as np
import pytest

from spanwatch_host.networks.separation import made_up_anomalies, measure_separation
from spanwatch_host.networks.training.fit import Training, new_network


@pytest.mark.parametrize(
    "shape", [(40, 1), (40, 3), (3, 64), (40, 1, 16), (40, 20, 3), (40, 6, 5, 2)]
)
def test_made_up_anomalies_keep_the_shape_and_follow_the_unit_of_the_inputs(shape):
    healthy = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    anomalous = made_up_anomalies(healthy, np.random.default_rng(1))
    rescaled = made_up_anomalies(1000 * healthy + 50, np.random.default_rng(1))
    assert anomalous.shape == shape
    assert anomalous.dtype == np.float32
    assert (anomalous != healthy).any()
    np.testing.assert_allclose(rescaled, 1000 * anomalous + 50, atol=0.1)


def test_the_auc_counts_pairs_and_the_threshold_ignores_the_anomalies():
    rng = np.random.default_rng(0)
    graph = new_network(12, Training(hidden=(4,)), rng)
    healthy = rng.normal(size=(300, 12)).astype(np.float32)
    anomalous = made_up_anomalies(healthy, rng)
    low, high = (np.square(graph.forward(x) - x).mean(axis=1) for x in (healthy, anomalous))
    found = measure_separation(graph, healthy, anomalous)
    assert found.auc == pytest.approx(np.mean(high[:, None] > low), abs=1e-3)
    assert 0 < np.mean(low > found.threshold) <= 0.01
    assert measure_separation(graph, healthy, 9 * anomalous).threshold == found.threshold
