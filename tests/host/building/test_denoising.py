"""Made-up changes of the network's rows, and the networks that are fitted to them and chosen by them."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.decomposition import PCA

from spanwatch_host.building import denoising
from spanwatch_host.building.changes import ModeChange, OneMode, damaged
from spanwatch_host.building.pipeline import smaller_network
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.networks.pruning import Evolution, Pruning
from spanwatch_host.networks.training.fit import Training, new_network
from tests.structures import Structure, recorded

STRUCTURE = Structure()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def prepared():
    return prepare([recorded(STRUCTURE.samples(90, 1))], Plan(), np.random.default_rng(0))


def untrained(prepared, width, rng):
    return new_network(prepared.features.input_count, Training(hidden=(width,) * 3), rng)


def mean_row(prepared, structure, seed):
    return prepared.rows_of([recorded(structure.samples(30, seed))]).mean(axis=0, keepdims=True)


def test_a_made_up_drop_resembles_that_of_a_simulated_structure(prepared):
    healthy = mean_row(prepared, STRUCTURE, 2)
    real = mean_row(prepared, STRUCTURE.times(1, 0.97, 1, 1), 2) - healthy
    changes = denoising.row_changes(prepared)
    made_up = changes.lowered(healthy, np.array([[0, 0.03, 0, 0]])) - healthy
    assert np.corrcoef(real, made_up)[0, 1] > 0.7


def test_a_made_up_damping_and_shape_change_one_mode_alone(rng):
    """A resonator's variance is inversely as its damping, and as the square of its shape."""
    pole = np.exp(2 * np.pi * 5 * (-0.02 + 1j) / 100)
    mode = lfilter([1], np.poly([pole, pole.conjugate()]).real, rng.normal(size=200_000))
    tone = np.sin(2 * np.pi * 0.2 * np.arange(len(mode)))[:, None]
    samples = np.outer(mode, [1.0, 0.5]) + tone
    change = ModeChange(damping_ratio=2.0, gains=np.array([1.0, 3.0]))
    changed = damaged(samples, [OneMode(samples, 100, 5.0, 0.02)], [change])
    ratios = (changed - tone).var(axis=0) / (samples - tone).var(axis=0)
    assert ratios == pytest.approx([0.5, 4.5], rel=0.2)


def test_with_no_changes_the_linear_network_is_principal_components(prepared, rng):
    rows = denoising.running_means(prepared)
    (network,) = denoising.linear_networks(
        untrained(prepared, 16, rng), denoising.Examples(rows, rows), rows, [4]
    )
    pca = PCA(4, svd_solver="full").fit(rows)
    expected = pca.inverse_transform(pca.transform(rows))
    assert np.std(network.forward(rows) - expected) < 0.05 * np.std(expected)


def test_the_chosen_network_tells_a_simulated_drop_from_other_healthy_signal(prepared, rng):
    pruned = untrained(prepared, 16, rng)
    found = denoising.better_detector(pruned, prepared, rng)
    assert found.network.parameter_count <= pruned.parameter_count

    def errors(structure):
        windows = prepared.measure([recorded(structure.samples(30, 3))], overlapping=False)
        inputs = map(prepared.inputs, windows)
        return [np.mean((rows - found.network.forward(rows)).mean(axis=0) ** 2) for rows in inputs]

    assert min(errors(STRUCTURE.times(1, 0.97, 1, 1))) > max(errors(STRUCTURE))


def test_a_network_narrower_than_every_rival_stays(prepared, rng):
    assert denoising.better_detector(untrained(prepared, 3, rng), prepared, rng) is None


@pytest.mark.parametrize(("size", "is_replaced"), [(None, True), (0.08, False)])
def test_a_size_that_was_asked_for_is_left_to_the_search(prepared, rng, size, is_replaced):
    pruning = Pruning(
        size=size, evolution=Evolution(population=2, generations=1), fine_tuning=Training(epochs=0)
    )
    _, method = smaller_network(prepared, untrained(prepared, 128, rng), pruning, rng)
    assert (method in ("denoising", "day-components")) == is_replaced
