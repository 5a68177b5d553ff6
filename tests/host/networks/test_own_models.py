import json
import subprocess
import sys

import numpy as np
import pytest

from spanwatch_host.networks.export import export_model, load_model, to_tflite
from spanwatch_host.networks.graph.tracing import from_keras
from spanwatch_host.networks.pruning import Evolution, Pruning
from spanwatch_host.networks.pruning.own_models import prune_keras, prune_model
from spanwatch_host.networks.training.backend import keras
from spanwatch_host.networks.training.fit import Rows, Training, fit
from spanwatch_shared.bundle.engines import litert_engine, onnx_engine
from spanwatch_shared.errors import InputError
from tests.keras_models import L, with_random_weights

PHASES = np.random.default_rng(0).uniform(0, 7, (300, 1, 3))
WINDOWS = np.sin(PHASES + np.arange(4)[:, None]).astype("f4")
ROWS = WINDOWS.reshape(-1, 12)


def sequence(shape, *layers):
    return with_random_weights(
        keras.Sequential([keras.Input(shape), *layers]), np.random.default_rng(0)
    )


def pruned(model, inputs, epochs=0, said=None, **aim):
    evolution = Evolution(generations=2, population=4)
    settings = Pruning(
        **aim or {"size": 0.5}, evolution=evolution, fine_tuning=Training(epochs=epochs)
    )
    return prune_keras(
        model,
        inputs,
        settings,
        np.random.default_rng(0),
        [].append if said is None else said.append,
    )


def loss(model, inputs):
    return float(np.mean((np.reshape(model(inputs), inputs.shape) - inputs) ** 2))


def normalisation():
    layer = L.Normalization()
    layer.adapt(5 + 3 * ROWS)
    return keras.Sequential([keras.Input((12,)), layer, L.Dense(16, "relu"), L.Dense(12)])


def convolutional():
    return sequence(
        (4, 3), L.Conv1D(12, 3, 2, "same", activation="tanh"), L.Conv1DTranspose(3, 3, 2, "same")
    )


def recurrent():
    decoder = [L.RepeatVector(4), L.GRU(10, return_sequences=True), L.TimeDistributed(L.Dense(3))]
    return sequence((4, 3), L.Bidirectional(L.LSTM(8, name="inner"), name="code"), *decoder)


def dense():
    encoder = sequence(
        (12,),
        L.Dense(16),
        L.BatchNormalization(),
        L.LeakyReLU(0.1),
        L.Dropout(0.2),
        L.Dense(8, "tanh", use_bias=False),
    )
    decoder = sequence((8,), L.BatchNormalization(), L.Dense(16), L.ReLU(), L.Dense(12, "tanh"))
    return keras.Model(rows := keras.Input((12,)), decoder(encoder(rows)))


@pytest.mark.parametrize(
    "make, inputs",
    [
        (dense, ROWS),
        (normalisation, ROWS),
        (lambda: sequence((None, 12), L.Dense(8, "relu"), L.Dense(12)), ROWS[:, None]),
        (
            lambda: sequence(
                (4, 3), L.Flatten(), L.Dense(8, "relu"), L.Dense(12), L.Reshape((4, 3))
            ),
            WINDOWS,
        ),
        (convolutional, WINDOWS),
        (recurrent, WINDOWS),
    ],
)
def test_a_saved_model_prunes_to_a_plain_one_with_the_stated_loss(make, inputs, tmp_path):
    (model := make()).save(tmp_path / "own.keras")
    cut, tuned = (pruned(tmp_path / "own.keras", inputs.squeeze(), epochs) for epochs in (0, 3))
    tuned.save(tmp_path / "small.keras")
    small = keras.saving.load_model(tmp_path / "small.keras")
    assert all(type(layer).__module__.startswith("keras.") for layer in small.layers)
    assert small.input_shape == model.input_shape
    assert (
        0.35 * model.count_params()
        < small.count_params()
        == tuned.pruning.parameters
        <= model.count_params() / 2
    )
    assert loss(small, inputs[240:]) == pytest.approx(tuned.pruning.loss, rel=1e-3, abs=1e-6)
    assert tuned.pruning.loss <= cut.pruning.loss < loss(model, inputs[240:])


def test_fine_tuning_lowers_the_loss_and_a_seed_repeats():
    first, again, cut = (
        pruned(convolutional(), WINDOWS, epochs, size=0.3) for epochs in (60, 60, 0)
    )
    assert first.pruning.loss == again.pruning.loss < 0.95 * cut.pruning.loss


def test_fine_tuning_backs_off_from_a_rate_that_wrecks_the_refit():
    cut = from_keras(
        pruned(sequence((12,), L.Dense(16, "tanh"), L.Dense(12)), 100 + ROWS, size=0.3)
    )
    rows, wild = (
        Rows(100 + ROWS, 100 + ROWS),
        Training(epochs=10, patience=10, learning_rate=0.1, averaging=0.8),
    )
    fit(cut, rows, wild, np.random.default_rng(0), (said := []).append)
    assert float(said[0].split()[-1]) < 2 * cut.loss(rows.validation)


@pytest.mark.parametrize("make", [convolutional, recurrent])
def test_the_papers_search_cuts_one_layer_of_any_kind(make):
    model = make()
    summary = pruned(model, WINDOWS, layer="encoder", proportion=0.5).pruning
    assert (
        summary.widths[1] <= summary.base_widths[1] / 2
        and summary.widths[2:] == summary.base_widths[2:]
    )


def test_a_model_that_holds_its_inputs_mean_exports(tmp_path):
    export_model(model := normalisation(), tmp_path / "m.onnx")
    np.testing.assert_allclose(
        onnx_engine((tmp_path / "m.onnx").read_bytes()).run(ROWS), model(ROWS), atol=1e-4
    )


def test_a_limit_in_bytes_holds_for_the_real_file():
    model = sequence(
        (4, 3), *(L.Conv1D(width, 3, padding="same", activation="tanh") for width in (32, 32, 3))
    )
    assert (
        5000
        < len(to_tflite(from_keras(pruned(model, WINDOWS, max_bytes=9000)), int8=False))
        <= 9000
    )


def with_states():
    rows = keras.Input((4, 3))
    _, *states = L.LSTM(5, return_state=True, name="kept")(rows)
    decoded = L.LSTM(5, return_sequences=True, name="also")(rows, initial_state=states)
    return keras.Model(rows, L.Dense(3)(L.Dense(200, "tanh")(decoded)))


def shared():
    rows, twice = keras.Input((4, 3)), L.Dense(5, name="kept")
    return keras.Model(rows, L.Dense(3)(L.Dense(200, "tanh")(twice(twice(L.Dense(5)(rows))))))


@pytest.mark.parametrize(
    "make",
    [
        lambda: sequence(
            (4, 3),
            L.Dense(5),
            L.SeparableConv1D(5, 2, padding="same", name="kept"),
            L.Dense(60),
            L.Dense(3),
        ),
        lambda: sequence(
            (4, 3), L.Dense(5, "softmax", name="kept"), L.Dense(60, "tanh"), L.Dense(3)
        ),
        with_states,
        shared,
    ],
)
def test_an_unknown_layer_keeps_its_width_and_is_named(make, tmp_path):
    model, said = make(), []
    before = model.get_weights()
    result = pruned(model, WINDOWS, 1, said)
    assert any(line.startswith("Layer kept (") for line in said) and result.pruning.unpruned_layers
    shapes = [
        [tuple(weights.shape) for weights in each.get_layer("kept").weights]
        for each in (model, result)
    ]
    assert shapes[0] == shapes[1] and result.count_params() <= model.count_params() / 2
    assert loss(result, WINDOWS[240:]) == pytest.approx(result.pruning.loss, rel=1e-3, abs=1e-6)
    assert all(map(np.array_equal, before, model.get_weights()))
    export_model(result, tmp_path / "small.tflite")


class Mine(keras.Model):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.encoder, self.decoder = (
            keras.Sequential([L.Dense(16, "relu"), L.Dense(8)]),
            L.Dense(12),
        )

    def call(self, rows):
        return self.decoder(self.encoder(rows))


def test_the_advice_for_a_sub_classed_model_can_be_followed(tmp_path):
    (model := Mine())(ROWS)
    model.save(tmp_path / "mine.keras")
    with pytest.raises(InputError, match=r"spanwatch.prune\(model, inputs\)") as refusal:
        prune_model(tmp_path / "mine.keras", ROWS)
    assert (
        prune_model(model, ROWS, size=0.5, fine_tune=0).count_params() <= model.count_params() / 2
    )
    advice = (
        str(refusal.value)
        .partition("plain model: ")[2]
        .replace("plain.keras", str(tmp_path / "plain.keras"))
    )
    exec(advice, {"keras": keras, "model": model, "inputs": ROWS})
    np.testing.assert_allclose(
        load_model(tmp_path / "plain.keras").forward(ROWS), model(ROWS), atol=1e-5
    )


def test_a_model_that_reconstructs_its_scaled_input_goes_on_doing_so():
    model, inputs = normalisation(), 5 + 3 * ROWS
    model.layers[1].set_weights([np.eye(12, 16), np.full(16, 3)])
    model.layers[2].set_weights([np.eye(16, 12), np.full(12, -3)])
    np.testing.assert_allclose(pruned(model, inputs, 1, size=0.9)(inputs), model(inputs), atol=0.1)


@pytest.mark.parametrize(
    "make, inputs, message",
    [
        (
            lambda: sequence((12,), L.Dense(4), L.Dense(1)),
            ROWS,
            r"not an autoencoder: it takes \(12,\) and gives \(1,\)",
        ),
        (convolutional, ROWS, r"shape \(12,\); the model takes \(4, 3\)"),
        (convolutional, WINDOWS[:5], "20 or more inputs"),
        (
            convolutional,
            np.where(np.arange(300)[:, None, None] == 7, np.nan, WINDOWS),
            "Input 7 of `inputs`",
        ),
        (lambda: sequence((12,), L.Dense(12)), ROWS, "no hidden layer"),
        (
            lambda: sequence((4, 3), L.Masking(), L.GRU(3, return_sequences=True)),
            WINDOWS,
            "skip steps",
        ),
        (
            lambda: keras.Model(rows := keras.Input((12,)), [L.Dense(12)(rows), L.Dense(2)(rows)]),
            ROWS,
            "2 outputs",
        ),
    ],
)
def test_what_cannot_be_pruned_is_refused_with_the_reason(make, inputs, message):
    with pytest.raises(InputError, match=message):
        pruned(make(), inputs)


def test_the_command_prunes_an_h5_file(tmp_path):
    convolutional().save(tmp_path / "own.h5")
    np.save(tmp_path / "inputs.npy", WINDOWS)
    words = "prune own.h5 inputs.npy --out small.keras --size 0.5 --generations 2 --fine-tune 0 --json".split()  # noqa: SIM905
    done = subprocess.run(
        [sys.executable, "-m", "spanwatch_host.cli", *words],
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    assert (
        keras.saving.load_model(tmp_path / "small.keras").count_params()
        == json.loads(done.stdout)["parameters"]
    )


def test_a_pooling_model_of_any_length_exports_to_tflite_without_a_warning(tmp_path, caplog):
    model = sequence(
        (None, 3),
        L.MaxPooling1D(),
        L.Conv1D(4, 3, padding="same"),
        L.Conv1DTranspose(3, 3, 2, "same"),
    )
    export_model(model, tmp_path / "any.tflite")
    found = litert_engine((tmp_path / "any.tflite").read_bytes()).run(WINDOWS[:5])
    np.testing.assert_allclose(found, model(WINDOWS[:5]), atol=1e-5)
    assert "trackable_obj" not in caplog.text
