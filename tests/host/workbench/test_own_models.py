"""`inspect`, `evaluate`, `front` and `compare` on a user's own Keras model."""

import csv
import json

import h5py
import numpy as np
import pytest
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import spanwatch as sw
from spanwatch_host.cli.app import make_app
from spanwatch_host.cli.own_models import holds_keras_model
from spanwatch_host.evaluation.costs import multiplications
from spanwatch_host.networks.graph.tracing import from_keras
from spanwatch_host.networks.separation import reconstruction_errors
from spanwatch_host.networks.training.backend import keras
from spanwatch_host.workbench.controls import mahalanobis
from spanwatch_shared.errors import InputError
from tests.keras_models import L


def run(*words):
    done = CliRunner().invoke(make_app(words[0]), list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def projection(axes):
    """A model of (8, 3) inputs that keeps only these directions."""
    layers = [L.Flatten(), L.Dense(len(axes)), L.Dense(24), L.Reshape((8, 3))]
    model = keras.Sequential([keras.Input((8, 3)), *layers])
    model.set_weights([axes.T, np.zeros(len(axes)), axes, np.zeros(24)])
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Healthy inputs have three directions, and anomalous ones a little of another."""
    folder = tmp_path_factory.mktemp("own")
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(24, 24)))[0]
    inputs = rng.normal(size=(700, 3)) @ axes[:3] + 0.05 * rng.normal(size=(700, 24))
    inputs[600:] += 0.3 * axes[-1]
    np.save(folder / "good.npy", inputs[:600].reshape(-1, 8, 3))
    np.save(folder / "bad.npy", inputs[600:].reshape(-1, 8, 3))
    projection(axes[:8]).save(folder / "mine.h5")
    projection(axes[:1]).save(folder / "poor.keras")
    return folder


def test_evaluate_agrees_with_keras_and_names_a_worse_detector(folder, monkeypatch):
    monkeypatch.chdir(folder)
    sets = ["--healthy", "good.npy", "--anomalous", "bad.npy"]
    found = json.loads(run("evaluate", "mine.h5", *sets, "--pruned", "poor.keras", "--json"))
    inputs = np.concatenate([np.load("good.npy"), np.load("bad.npy")])
    for name, prefix in (("mine.h5", "base_"), ("poor.keras", "")):
        [alone] = json.loads(run("evaluate", name, *sets, "--json"))["networks"]
        outputs = keras.saving.load_model(name, compile=False)(inputs).numpy()
        errors = np.mean((outputs - inputs) ** 2, axis=(1, 2))
        expected = roc_auc_score(np.arange(700) >= 600, errors)
        assert alone["auc"] == pytest.approx(expected, abs=1e-3)
        # Beside a pruned model, the half of the anomalies that a search may have seen is left out.
        assert found[f"{prefix}auc"] == pytest.approx(expected, abs=0.05)
        assert np.mean(errors[:600] > found[f"{prefix}threshold"]) == pytest.approx(0.01, abs=0.003)
    assert "poor.keras is a worse detector" in found["verdicts"][0]
    assert [each["multiplications"] for each in found["networks"]] == [2 * 24 * 8, 2 * 24]


def test_front_finds_the_size_that_holds_and_says_that_anomalies_are_made_up(folder, tmp_path):
    outputs = ["--out", tmp_path / "front.csv", "--report", tmp_path / "front.html"]
    said = run("front", folder / "mine.h5", folder / "good.npy", "--generations", 2, *outputs)
    with (tmp_path / "front.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    three = next(row for row in rows if row["widths"] == "3")
    assert {row["anomalies"] for row in rows} == {"made-up"}
    assert float(three["auc"]) > float(rows[1]["auc"]) + 0.1
    aucs = [float(row["auc"]) for row in rows[1:]]
    assert aucs == sorted(aucs)
    assert max(int(row["parameters"]) for row in rows[1:]) < int(rows[0]["parameters"])
    for text in (said, (tmp_path / "front.html").read_text()):
        assert "made-up anomalies" in text
        assert f"has {three['parameters']} parameters" in text


def test_compare_judges_methods_and_controls_on_the_same_anomalies(folder):
    files = [folder / "mine.h5", folder / "good.npy", "--anomalous", folder / "bad.npy"]
    options = ["--size", 0.5, "--fine-tune", 0, "--methods", "ga,pca,mahalanobis", "--json"]
    found = json.loads(run("compare", *files, *options))
    networks = {each["method"]: each for each in found["networks"]}
    assert found["anomalies"] == "given"
    assert max(networks[name]["size"] for name in ("ga", "pca")) <= 0.5
    assert min(networks[name]["auc"] for name in ("base", "ga", "pca", "mahalanobis")) > 0.9


def test_export_names_the_size_that_holds_when_a_limit_costs_detection(tmp_path):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(24, 24)))[0]
    inputs = rng.normal(size=(700, 12)) @ axes[:12] + 0.05 * rng.normal(size=(700, 24))
    inputs[600:] += 0.5 * axes[-1]
    good, bad = np.split(inputs.reshape(-1, 8, 3), [600])
    model = projection(axes[:14])
    whole = sw.export(model, tmp_path / "m.tflite", good, anomalous=bad)
    limit = whole["bytes"] - 200
    with pytest.warns(UserWarning, match="given anomalies falls.* holds.* takes .* bytes"):
        small = sw.export(model, tmp_path / "m.tflite", good, anomalous=bad, max_bytes=limit)
    assert small["bytes"] <= limit
    assert small["size_that_holds"] > small["parameters"] / whole["parameters"]


def test_evaluate_tests_on_the_inputs_that_prune_kept_aside(folder, tmp_path):
    files = [folder / "mine.h5", folder / "good.npy", "--anomalous", folder / "bad.npy", "--json"]
    smaller = tmp_path / "small.keras"
    pruned = json.loads(run("prune", *files, "--size", 0.3, "--fine-tune", 0, "--out", smaller))
    found = json.loads(run("evaluate", *files, "--pruned", smaller))
    assert pruned["auc"] < 0.99
    for name in ("base_auc", "auc", "threshold"):
        assert found[name] == pytest.approx(pruned[name], rel=2e-4)


def test_a_keras_model_needs_its_inputs(folder):
    with pytest.raises(InputError, match=r"one \.npy of its healthy inputs"):
        run("evaluate", folder / "mine.h5")


def test_inspect_tells_a_model_from_a_recording_in_hdf5(folder):
    found = json.loads(run("inspect", folder / "mine.h5", "--json"))
    assert (found["kind"], found["input_shape"]) == ("keras model", [8, 3])
    with h5py.File(folder / "recording.h5", "w") as file:
        file["samples"] = np.zeros((100, 3))
    assert not holds_keras_model(folder / "recording.h5")


def test_multiplications_are_those_of_the_textbook():
    layers = [L.Conv1D(4, 5, 2, "same"), L.LSTM(6), L.RepeatVector(20), L.Dense(3)]
    graph = from_keras(keras.Sequential([keras.Input((20, 3)), *layers]))
    expected = 10 * 5 * 3 * 4 + 10 * 4 * 6 * (4 + 6) + 20 * 6 * 3
    assert multiplications(graph, np.zeros((20, 3), "f4")) == expected


def test_the_mahalanobis_control_scores_by_that_distance(folder):
    rows = np.load(folder / "good.npy").reshape(600, 24).astype("f4") + 3
    expected = LedoitWolf().fit(rows).mahalanobis(rows) / 24
    np.testing.assert_allclose(reconstruction_errors(mahalanobis(rows), rows), expected, rtol=1e-2)
