import json
import subprocess
import zipfile

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import spanwatch
from spanwatch_host.networks.export import export_model, float_export, load_model
from spanwatch_host.networks.export.checks import require_same_as_keras
from spanwatch_host.networks.graph.tracing import from_keras
from spanwatch_host.networks.training.backend import keras
from spanwatch_shared.bundle.engines import onnx_engine
from spanwatch_shared.errors import InputError, SpanwatchError
from tests.commands import SPANWATCH
from tests.keras_models import L, with_random_weights

WINDOWS = np.random.default_rng(0).normal(size=(4, 8, 2)).astype("f4")


def sequence(*layers):
    model = keras.Sequential([keras.Input((8, 2)), *layers])
    return with_random_weights(model, np.random.default_rng(0))


def on_litert_as_one_batch(path, inputs):
    interpreter = Interpreter(str(path))
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, inputs.shape, strict=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, inputs)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@pytest.mark.parametrize("kind", [L.LSTM, L.GRU])
def test_a_model_that_hands_its_state_to_a_decoder_takes_any_batch(kind, tmp_path):
    rows = keras.Input((8, 2))
    code, *states = kind(3, return_state=True)(rows)
    decoded = kind(3, return_sequences=True)(L.RepeatVector(8)(code), initial_state=states)
    model = with_random_weights(keras.Model(rows, L.Dense(2)(decoded)), np.random.default_rng(0))
    export_model(model, tmp_path / "m.tflite")
    found = on_litert_as_one_batch(tmp_path / "m.tflite", WINDOWS)
    np.testing.assert_allclose(found, model(WINDOWS), atol=1e-5)


def test_a_grouped_convolution_exports_to_onnx(tmp_path):
    model = sequence(L.Dense(4), L.Conv1D(2, 3, padding="same", groups=2))
    export_model(model, tmp_path / "m.onnx")
    found = onnx_engine((tmp_path / "m.onnx").read_bytes()).run(WINDOWS)
    np.testing.assert_allclose(found, model(WINDOWS), atol=1e-5)


def test_the_advice_for_a_stateful_model_leads_to_a_file(tmp_path):
    stateful = L.LSTM(2, return_sequences=True, stateful=True)
    old = keras.Sequential([keras.Input((8, 2), batch_size=1), stateful])
    with pytest.raises(InputError, match="stateful=False and no batch size"):
        export_model(old, tmp_path / "m.tflite")
    new = sequence(L.LSTM(2, return_sequences=True))
    new.set_weights(old.get_weights())
    export_model(new, tmp_path / "m.tflite")
    found = on_litert_as_one_batch(tmp_path / "m.tflite", WINDOWS[:1])
    np.testing.assert_allclose(found, old(WINDOWS[:1]), atol=1e-5)


def cancelling(gain=1.0):
    """Carry small inputs on a high level, as a network refitted to inputs far from its training does."""
    rng = np.random.default_rng(0)
    first, _ = np.linalg.qr(rng.normal(size=(32, 32)))
    level = np.full(32, 5.0)
    model = keras.Sequential([keras.Input((32,)), L.Dense(32, "relu"), L.Dense(32)])
    last = first.T * 1e4 * gain
    model.set_weights([first / 1e4, level, last, -level @ last])
    return from_keras(model)


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_rounding_in_sums_that_cancel_is_allowed_and_a_wrong_file_is_not(suffix):
    require_same_as_keras(cancelling(), float_export(cancelling(), suffix), suffix)
    with pytest.raises(SpanwatchError, match="differs from Keras"):
        require_same_as_keras(cancelling(), float_export(cancelling(1.1), suffix), suffix)


def declaring(tmp_path, layer, old, new):
    """Save a small model, and change one setting in its description."""
    sequence(layer).save(tmp_path / "small.keras")
    path = tmp_path / "large.keras"
    with zipfile.ZipFile(tmp_path / "small.keras") as source, zipfile.ZipFile(path, "w") as target:
        description = json.dumps(json.loads(source.read("config.json")))
        assert old in description
        target.writestr("config.json", description.replace(old, new))
        for name in ("metadata.json", "model.weights.h5"):
            target.writestr(name, source.read(name))
    return path


def test_a_small_file_that_declares_a_billion_units_is_refused_in_little_memory(tmp_path):
    path = declaring(tmp_path, L.Dense(2), '"units": 2', '"units": 1000000000')
    limited = ["sh", "-c", 'ulimit -v 6000000; exec "$@"', "sh"]
    command = [SPANWATCH, "export", path, "--out", tmp_path / "m.tflite"]
    done = subprocess.run([*limited, *command], capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "need 2,000,000,000 weights or more" in done.stderr


def test_a_layer_without_weights_may_not_give_millions_of_values(tmp_path):
    path = declaring(tmp_path, L.UpSampling1D(1), '"size": 1', '"size": 2000000')
    with pytest.raises(InputError, match="gives 32,000,000 values for one input"):
        load_model(path)


class Halve(keras.Layer):
    def call(self, values):
        return values / 2


def test_the_advice_for_a_layer_of_ones_own_leads_to_a_file(tmp_path):
    model = sequence(L.Dense(3), Halve(), L.Dense(2))
    model.save(tmp_path / "own.keras")
    with pytest.raises(InputError, match=r"spanwatch\.export\(model, 'NAME\.tflite'\)"):
        spanwatch.export(tmp_path / "own.keras", tmp_path / "m.tflite")
    spanwatch.export(model, tmp_path / "m.tflite")
    found = on_litert_as_one_batch(tmp_path / "m.tflite", WINDOWS)
    np.testing.assert_allclose(found, model(WINDOWS), atol=1e-5)
