import numpy as np
import pytest

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.layers.dense import DenseLayer
from spanwatch_host.networks.own_inputs import OwnModel
from spanwatch_host.networks.pruning import Evolution, Pruning
from spanwatch_host.networks.pruning.detector import plan_trial
from spanwatch_host.networks.pruning.fitness import Anomalies, fitness
from spanwatch_host.networks.pruning.own_models import prune_model, prune_own_model
from spanwatch_host.networks.separation import measure_separation
from spanwatch_host.networks.training.fit import Rows, Training
from spanwatch_host.networks.training.keras_models import to_keras
from spanwatch_shared.errors import InputError

AXES = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40)))[0].astype("f4")


def inputs(count, seed, *, fault=0.0):
    """Six loud patterns and a little noise. The fault is in a seventh, and shows only if all six are reconstructed."""
    scales = np.concatenate([np.ones(6), [0.05 + fault], np.full(33, 0.05)])
    return (np.random.default_rng(seed).normal(size=(count, 40)) * scales @ AXES).astype("f4")


def autoencoder(width=24):
    kernel = AXES[:6].T @ np.random.default_rng(0).normal(size=(6, width)).astype("f4")
    blanks = (DenseLayer.blank(*shape, "linear", 0.0) for shape in ((40, width), (width, 40)))
    return Graph.from_dense(
        blank.with_weights(weights, np.zeros(weights.shape[1], "f4"))
        for blank, weights in zip(blanks, (kernel, np.linalg.pinv(kernel, 1e-4)), strict=True)
    )


def prune(size=None, *, width=24, **more):
    graph = autoencoder(width)
    rows = Rows(inputs(400, 1), inputs(100, 2))
    own = OwnModel(graph, rows, graph.parameter_count, graph.loss(rows.validation))
    evolution = Evolution(generations=2, population=4)
    settings = Pruning(size=size, evolution=evolution, fine_tuning=Training(epochs=0))
    return prune_own_model(own, settings, np.random.default_rng(0), **more)


def test_the_default_size_grows_until_it_detects_a_fault_that_it_was_never_shown():
    detector, summary = prune()
    by_loss, warned = prune(aim="loss")
    unseen = inputs(300, 3), inputs(300, 4, fault=1)
    whole = measure_separation(autoencoder(), *unseen).auc
    assert measure_separation(detector, *unseen).auc > whole - 0.02
    assert measure_separation(by_loss, *unseen).auc < whole - 0.1
    assert summary.parameters < summary.base_parameters / 2
    assert summary.warning is None
    assert "worse detector" in warned.warning


def test_a_size_that_is_too_small_is_kept_and_the_offered_one_holds():
    anomalous = inputs(200, 5, fault=1)
    _, small = prune(0.1, anomalous=anomalous)
    _, offered = prune(small.size_that_holds, anomalous=anomalous)
    assert small.parameters <= 0.1 * small.base_parameters
    assert (
        f"Size {small.size_that_holds:g} holds, with an AUC of {offered.auc:.2f}"[:-1]
        in small.warning
    )
    assert offered.auc >= offered.base_auc - 0.01 > small.auc
    assert offered.warning is None


def test_a_model_with_nothing_to_spare_comes_back_whole_and_says_so():
    _, summary = prune(width=6)
    assert summary.parameters == summary.base_parameters
    assert "was not pruned" in summary.warning


def test_fitness_is_the_aucs_distance_from_one_plus_the_most_that_a_kind_has_lost():
    healthy = inputs(100, 1)
    kinds = [inputs(50, 2, fault=1), 1.5 * inputs(50, 3)]
    anomalous = np.concatenate(kinds)
    whole = autoencoder()
    narrow = autoencoder(width=4)
    lost = [
        measure_separation(whole, healthy, each).auc - measure_separation(narrow, healthy, each).auc
        for each in kinds
    ]
    expected = 1 - measure_separation(narrow, healthy, anomalous).auc + max(lost)
    anomalies = Anomalies(whole, healthy, anomalous, np.repeat([7, 2], 50))
    assert fitness(narrow, healthy, anomalies) == pytest.approx(expected, abs=2e-4)


def test_the_rows_that_test_a_result_are_not_those_that_chose_it():
    trial = plan_trial(Rows(inputs(80, 1), inputs(20, 2)), inputs(21, 3), np.random.default_rng(0))
    rows = trial.rows
    parts = [rows.training, rows.validation, rows.anomalous, trial.healthy, trial.anomalous]
    assert len(np.unique(np.concatenate(parts), axis=0)) == sum(map(len, parts)) == 121


def test_python_warns_of_a_worse_detector_and_gives_a_threshold_for_the_keras_model(tmp_path):
    healthy = inputs(500, 1)
    model = to_keras(autoencoder())
    np.save(tmp_path / "bad.npy", inputs(50, 2, fault=1))
    with pytest.warns(UserWarning, match="on the given anomalies falls"):
        small = prune_model(model, healthy, anomalous=tmp_path / "bad.npy", size=0.2, fine_tune=0)
    errors = np.square(small(healthy[400:]) - healthy[400:]).mean(axis=1)
    assert small.pruning.threshold == pytest.approx(errors.max(), rel=1e-3)
    with pytest.raises(InputError, match=r"`anomalous` holds inputs of shape \(39,\)"):
        prune_model(model, healthy, anomalous=healthy[:, 1:])
