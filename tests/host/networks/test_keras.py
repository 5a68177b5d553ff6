import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

from spanwatch_host.networks.export import export_model, on_int8_grid, to_onnx, to_tflite
from spanwatch_host.networks.stored import from_stored, to_stored
from spanwatch_host.networks.training.backend import keras
from spanwatch_host.networks.training.fit import Rows, Training, fit, new_network
from spanwatch_host.networks.training.keras_models import to_keras
from spanwatch_shared.bundle.activations import ACTIVATIONS, DEFAULT_ALPHAS
from spanwatch_shared.bundle.engines import litert_engine, onnx_engine
from spanwatch_shared.bundle.network import Layer, Network

INPUTS = np.random.default_rng(0).normal(size=(70, 12)).astype(np.float32)


def dense_graph(layers):
    return from_stored(Network(layers))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_numpy_and_onnx_compute_each_activation_as_keras_does(activation):
    network = dense_graph(
        (
            Layer(
                3 * np.eye(12, dtype="f4"),
                np.zeros(12, "f4"),
                activation,
                DEFAULT_ALPHAS.get(activation, 0),
            ),
        )
    )
    expected = keras.activations.get(activation)(3 * INPUTS)
    onnx.checker.check_model(to_onnx(network), full_check=True)
    for run in (network.forward, to_stored(network).forward, onnx_engine(to_onnx(network)).run):
        assert run(INPUTS).dtype == np.float32
        np.testing.assert_allclose(run(INPUTS), expected, atol=1e-5, rtol=1e-5)


def test_tflite_computes_every_activation(tmp_path):
    rng = np.random.default_rng(1)
    layers = [
        Layer(
            np.linalg.qr(rng.normal(size=(12, 12)))[0].astype("f4"),
            np.zeros(12, "f4"),
            name,
            DEFAULT_ALPHAS.get(name, 0),
        )
        for name in ACTIVATIONS
    ]
    network = dense_graph(
        (*layers, Layer(np.eye(12, dtype="f4"), np.full(12, -1, "f4"), "elu", 0.5))
    )
    export_model(network, tmp_path / "m.tflite")
    np.testing.assert_allclose(
        litert_engine((tmp_path / "m.tflite").read_bytes()).run(INPUTS),
        network.forward(INPUTS),
        atol=1e-4,
    )


@pytest.mark.parametrize("activation", ["softplus", "mish"])
def test_tflite_does_not_overflow_on_a_loud_input(activation):
    network = dense_graph((Layer(200 * np.eye(12, dtype="f4"), np.zeros(12, "f4"), activation),))
    found = litert_engine(to_tflite(network, int8=False)).run(INPUTS)
    np.testing.assert_allclose(
        found, keras.activations.get(activation)(200 * INPUTS), atol=1e-4, rtol=1e-5
    )


def test_tflite_weights_are_aligned_as_the_schema_asks_and_rows_do_not_touch_each_other():
    tflite = to_tflite(
        new_network(301, Training(hidden=(41, 37, 43)), np.random.default_rng(0)), int8=True
    )
    model, start = schema.Model.GetRootAs(tflite), np.frombuffer(tflite, np.uint8).ctypes.data
    buffers = [model.Buffers(place) for place in range(model.BuffersLength())]
    assert {
        (each.DataAsNumpy().ctypes.data - start) % 16 for each in buffers if each.DataLength()
    } == {0}
    engine, rows = (
        litert_engine(tflite),
        np.resize(INPUTS, (3, 301)) * np.float32([[1], [1e6], [np.nan]]),
    )
    np.testing.assert_array_equal(engine.run(rows)[0], litert_engine(tflite).run(rows[:1])[0])


def test_int8_weights_take_a_third_of_the_room():
    network = on_int8_grid(
        new_network(300, Training(hidden=(40, 40, 40)), np.random.default_rng(0))
    )
    inputs = np.tile(INPUTS, 25)
    assert len(to_tflite(network, int8=True)) < len(to_tflite(network, int8=False)) / 2.8
    np.testing.assert_allclose(
        litert_engine(to_tflite(network, int8=True)).run(inputs), network.forward(inputs), atol=0.05
    )


def test_training_follows_plain_keras_step_for_step():
    network = new_network(12, Training(hidden=(6,)), np.random.default_rng(0))
    model = to_keras(network)
    model.compile(keras.optimizers.Adam(0.01), "mse")
    model.fit(INPUTS, INPUTS, batch_size=70, epochs=5, verbose=0)
    fitted = fit(
        network,
        Rows(INPUTS, INPUTS),
        Training(epochs=5, batch_size=70, learning_rate=0.01),
        np.random.default_rng(0),
    )
    np.testing.assert_allclose(fitted.forward(INPUTS), model(INPUTS), atol=1e-4)


def test_training_stops_early_and_keeps_the_best_weights():
    network, said = new_network(12, Training(hidden=(6,)), np.random.default_rng(0)), []
    fitted = fit(
        network,
        Rows(INPUTS + 5, 0 * INPUTS),
        Training(epochs=500, patience=2),
        np.random.default_rng(0),
        said.append,
    )
    assert fitted is network
    assert said == ["  kept epoch 0: validation loss 0"]
