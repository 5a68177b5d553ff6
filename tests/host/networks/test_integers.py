import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime

from spanwatch_host.building.quantised import quantise
from spanwatch_host.networks.export.integers import export_integers
from spanwatch_host.networks.training.backend import keras
from spanwatch_host.simulation import Scene, simulate
from spanwatch_shared.errors import InputError
from tests.keras_models import L, with_random_weights
from tests.models import small_bundle, waveform_bundle

ROWS = np.random.default_rng(0).normal(size=(200, 12)).astype("f4")


def on_micro(tflite, rows):
    interpreter, outputs = runtime.Interpreter.from_bytes(tflite, arena_size=100_000), []
    for row in rows:
        interpreter.set_input(row[None], 0)
        interpreter.invoke()
        outputs.append(interpreter.get_output(0)[0])
    return np.array(outputs)


def relative_difference(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "make", [small_bundle, lambda: waveform_bundle("conv")], ids=["dense", "conv"]
)
def test_a_bundles_integer_file_runs_on_tflite_micro(make):
    bundle, figures = quantise(make(), [simulate(Scene(), 30, seed=100)], np.random.default_rng(0))
    inputs = bundle.self_test.inputs
    assert np.linalg.norm(
        on_micro(bundle.tflite, inputs) - bundle.self_test.outputs
    ) < 0.05 * np.linalg.norm(inputs)
    assert figures["loss"][1] < 1.1 * figures["loss"][0]


def test_units_of_very_different_scale_survive_integers(tmp_path):
    model = keras.Sequential([keras.Input((12,)), L.Dense(12, "relu"), L.Dense(12)])
    scales = np.geomspace(0.03, 30, 12)
    model.set_weights([np.diag(scales), 4 * scales, np.diag(1 / scales), np.full(12, -4)])
    export_integers(model, ROWS, tmp_path / "m.tflite")
    assert relative_difference(on_micro((tmp_path / "m.tflite").read_bytes(), ROWS), ROWS) < 0.05


def test_a_keras_model_of_images_runs_on_tflite_micro(tmp_path):
    layers = [
        L.Conv2D(4, 2, padding="same", activation="relu"),
        L.MaxPooling2D(),
        L.Conv2DTranspose(1, 2, 2),
    ]
    model = with_random_weights(
        keras.Sequential([keras.Input((6, 2, 1)), *layers]), np.random.default_rng(0)
    )
    images = ROWS.reshape(-1, 6, 2, 1)
    figures = export_integers(model, images, tmp_path / "m.tflite")
    assert (
        relative_difference(on_micro((tmp_path / "m.tflite").read_bytes(), images), model(images))
        < 0.05
    )
    assert figures["loss"] == pytest.approx(figures["float_loss"], rel=0.02)


def test_a_recurrent_network_is_refused(tmp_path):
    model = keras.Sequential([keras.Input((6, 2)), L.GRU(2, return_sequences=True)])
    with pytest.raises(InputError, match="recurrent network has no file in 8-bit integers"):
        export_integers(model, ROWS.reshape(-1, 6, 2), tmp_path / "m.tflite")
