import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import FeatureChoice, Plan, plan_of
from spanwatch_host.building.repruning import prune_bundle
from spanwatch_host.building.summary import in_words, summarise
from spanwatch_host.networks.export import export_model
from spanwatch_host.networks.pruning import Evolution, Pruning
from spanwatch_host.networks.stored import from_stored, to_stored
from spanwatch_host.networks.training.backend import keras
from spanwatch_host.networks.training.fit import Training, new_network
from spanwatch_host.simulation import Scene, simulate
from spanwatch_host.workbench.comparison import compare
from spanwatch_host.workbench.methods import verdicts
from spanwatch_shared.bundle.engines import open_engine
from spanwatch_shared.errors import InputError
from tests.keras_models import L
from tests.models import reports_of, signal, waveform_bundle

BRIEF = Pruning(
    size=0.5, evolution=Evolution(generations=2, population=4), fine_tuning=Training(epochs=0)
)
WAVEFORMS = FeatureChoice(kind="waveform")


def rng():
    return np.random.default_rng(0)


def healthy(minutes=30, seed=100):
    return [simulate(Scene(), minutes, seed=seed)]


@pytest.mark.parametrize("network", ["conv", "lstm"])
def test_both_runtimes_give_the_same_verdicts(network):
    bundle, samples = (
        waveform_bundle(network),
        np.concatenate([signal(7), signal(12, seed=2, damage=0.3)]),
    )
    first, second = (
        reports_of(bundle, samples, engine=open_engine(bundle, each))
        for each in ("litert", "onnxruntime")
    )
    assert [report.state for report in first] == [report.state for report in second]
    assert "alarm" not in [report.state for report in first[:8]] and first[-1].state == "alarm"
    figures = summarise(bundle)
    assert 0.4 < figures["parameters"] / figures["base_parameters"] <= 0.5 and figures["loss"] < 0.9


@pytest.mark.parametrize("network", ["conv", "lstm"])
def test_a_bundle_gives_back_its_keras_model(network, tmp_path):
    export_model(bundle := waveform_bundle(network), tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(model(bundle.self_test.inputs), bundle.self_test.outputs, atol=1e-4)
    assert to_stored(from_stored(bundle.network)).description == bundle.network.description


def test_a_bundle_can_be_pruned_again():
    smaller, _ = prune_bundle(bundle := waveform_bundle("conv"), healthy(), BRIEF, rng())
    assert smaller.network.parameter_count <= bundle.network.parameter_count / 2


def test_numpy_alone_refuses_with_the_way_out(monkeypatch):
    bundle = waveform_bundle("lstm")
    for name in ("ai_edge_litert.interpreter", "onnxruntime"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(
        InputError,
        match=r"^The numpy engine .* \(LSTM, Dense\) needs LiteRT or onnxruntime. Install",
    ):
        open_engine(bundle)


def test_a_layer_that_needs_code_is_refused_in_a_bundle_too():
    stored = waveform_bundle("conv").network
    description = json.loads(stored.description)
    description["config"]["layers"][1]["class_name"] = "Lambda"
    with pytest.raises(InputError, match="runs no code"):
        from_stored(replace(stored, description=json.dumps(description).encode()))


def test_a_users_own_network_sets_the_window_and_a_seed_repeats(tmp_path):
    layers = [
        L.Normalization(),
        L.Conv1D(8, 7, 2, "same"),
        L.BatchNormalization(),
        L.ReLU(),
        L.UpSampling1D(),
    ]
    keras.Sequential([keras.Input((128, 1)), *layers, L.Dense(1)]).save(tmp_path / "mine.h5")
    plan = Plan(
        features=WAVEFORMS, training=Training(network=tmp_path / "mine.h5", epochs=1), pruning=BRIEF
    )
    bundle, again = (build(healthy(), plan, rng()) for _ in range(2))
    assert bundle.features.window == 128 and bundle.model_id == again.model_id
    assert plan_of(bundle).training == plan.training
    assert reports_of(bundle, signal(8))[-1].state in ("healthy", "watch")
    np.testing.assert_allclose(
        from_stored(bundle.network).forward(bundle.self_test.inputs),
        bundle.self_test.outputs,
        atol=1e-5,
    )


def test_a_users_dense_network_is_one_that_numpy_runs(tmp_path):
    (model := keras.Sequential([keras.Input((64,)), L.Dense(8, "relu"), L.Dense(64)])).save(
        tmp_path / "mine.keras"
    )
    network, rows = (
        new_network(64, Training(network=tmp_path / "mine.keras"), rng()),
        np.ones((2, 64), "f4"),
    )
    np.testing.assert_allclose(to_stored(network).forward(rows), model(rows), atol=1e-5)


def test_a_network_that_cannot_serve_is_refused_with_the_reason(tmp_path):
    keras.Sequential([keras.Input((100, 3)), L.Dense(2), L.Dense(3)]).save(tmp_path / "axes.keras")
    with pytest.raises(InputError, match=r"shape \(100, 3\).*cannot hold 512"):
        new_network(512, Training(network=tmp_path / "axes.keras"), rng())
    with pytest.raises(InputError, match="reads waveforms"):
        Plan(training=Training(network="conv"))
    with pytest.raises(InputError, match="Use dense, conv, lstm"):
        Training(network="cnn")


def test_principal_components_are_never_called_the_genetic_algorithm():
    training = Training(hidden=(48, 24, 48), activation="relu", epochs=2)
    plan = Plan(features=replace(WAVEFORMS, window=64), training=training, pruning=BRIEF)
    figures = summarise(build(healthy(), plan, rng()))
    assert figures["pruning_method"] == "principal-components"
    assert dict(in_words(figures))["Pruning"].startswith("principal components replaced")
    table = compare(healthy(), healthy(20, 1), healthy(20, 2), plan, rng(), methods=["ga"])
    assert [row["method"] for row in table] == ["base", "ga", "principal-components"]
    assert table[2]["loss"] < table[1]["loss"] and verdicts(table)[0].startswith(
        "Here principal components replace"
    )


def test_a_convolutional_network_is_compared_at_one_size():
    training = Training(network="conv", hidden=(12, 4, 12), epochs=3, learning_rate=5e-3)
    plan = Plan(features=replace(WAVEFORMS, window=64), training=training, pruning=BRIEF)
    methods = ["ga", "paper-ga", "l1", "scratch"]
    base, *rows = compare(
        healthy(), healthy(20, 1), healthy(20, 2), plan, rng(), methods=methods, paper_generations=2
    )
    assert [row["method"] for row in rows] == methods
    assert all(0.2 < row["parameters"] / base["parameters"] <= 0.5 for row in rows)
    assert rows[0]["loss"] < rows[2]["loss"]
