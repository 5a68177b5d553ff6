import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime

import spanwatch as sw
from spanwatch_host.networks.export import export_model
from spanwatch_host.networks.export.integers import by_ranges
from spanwatch_host.networks.export.micro import arena_bytes
from spanwatch_host.networks.graph.tracing import from_keras
from spanwatch_host.networks.stored import from_stored
from spanwatch_host.networks.training.backend import keras
from spanwatch_host.simulation import Scene, simulate
from spanwatch_shared.detector.residuals import SpectrumResidual
from spanwatch_shared.signal.features import WaveformFeatures
from tests.commands import spanwatch
from tests.keras_models import L, with_random_weights
from tests.models import small_bundle
from tests.services import find_program

WINDOWS = np.random.default_rng(0).normal(size=(200, 16, 2)).astype("f4")
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


def convolutional(width=4, name="fan"):
    layers = [L.Conv1D(width, 3, padding="same", activation="relu"), L.Conv1D(2, 3, padding="same")]
    model = keras.Sequential([keras.Input((16, 2)), *layers], name=name)
    return with_random_weights(model, np.random.default_rng(0))


def printed_by(header, statements, *, given=b"", language="c11", before=""):
    """Compile a program that includes the header twice, and return what it prints."""
    compiler = find_program("gcc", "gcc") if language == "c11" else find_program("g++", "g++")
    source = header.with_name("main.c" if language == "c11" else "main.cc")
    include = f'#include "{header.name}"\n'
    source.write_text(
        f"#include <stdio.h>\n{include}{include}{before}\nint main(void) {{ {statements} }}\n"
    )
    program = header.with_name("main")
    subprocess.run([compiler, f"-std={language}", *STRICT, source, "-o", program], check=True)
    return subprocess.run([program], input=given, capture_output=True, check=True).stdout


def model_in(header):
    return printed_by(header, "fwrite(fan_model, 1, FAN_MODEL_BYTES, stdout);")


def score_in_c(header, row, output):
    statements = """
        float both[2 * FAN_INPUT_SIZE];
        if (fread(both, sizeof both, 1, stdin) != 1) return 1;
        printf("%.9g", (double)fan_score(both, both + FAN_INPUT_SIZE));"""
    given = np.concatenate([row.ravel(), output.ravel()]).astype("f4").tobytes()
    return float(printed_by(header, statements, given=given))


def on_micro(tflite, rows, arena):
    interpreter = runtime.Interpreter.from_bytes(tflite, arena_size=arena)
    outputs = []
    for row in rows:
        interpreter.set_input(row[None], 0)
        interpreter.invoke()
        outputs.append(interpreter.get_output(0)[0])
    return np.array(outputs)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    header = tmp_path_factory.mktemp("header") / "fan.h"
    return header, sw.export(convolutional(), header, WINDOWS)


def test_the_compiled_header_holds_the_bytes_of_the_tflite_file(exported, tmp_path):
    header, figures = exported
    sw.export(convolutional(), tmp_path / "fan.tflite", WINDOWS)
    assert model_in(header) == (tmp_path / "fan.tflite").read_bytes()
    assert figures["bytes"] == len(model_in(header))
    assert printed_by(header, 'printf("%d", (int)__alignof__(fan_model));') == b"16"


def test_the_arena_is_enough_and_no_more(exported):
    header, figures = exported
    arena = int(printed_by(header, 'printf("%d", FAN_ARENA_BYTES);'))
    assert arena == figures["arena_bytes"]
    found = on_micro(model_in(header), WINDOWS[:5], arena)
    np.testing.assert_array_equal(found, on_micro(model_in(header), WINDOWS[:5], 100_000))
    with pytest.raises(RuntimeError):
        on_micro(model_in(header), WINDOWS[:1], arena - 64)


def test_the_threshold_is_that_of_held_out_scores_on_tflite_micro(exported):
    header, figures = exported
    held_out = WINDOWS[160:]
    outputs = on_micro(model_in(header), held_out, figures["arena_bytes"])
    scores = np.mean((outputs - held_out) ** 2, axis=(1, 2))
    threshold = float(printed_by(header, 'printf("%.9g", (double)FAN_THRESHOLD);'))
    assert threshold == pytest.approx(scores.max(), rel=0.01)
    assert score_in_c(header, held_out[0], outputs[0]) == pytest.approx(scores[0], rel=1e-5)


def test_cpp_adds_each_operator_to_a_resolver(exported):
    methods = ["AddConv2D", "AddDequantize", "AddQuantize", "AddReshape"]
    bodies = "".join(f'int {each}() {{ puts("{each}"); return 0; }}' for each in methods)
    added = printed_by(
        exported[0],
        "Resolver resolver; return !fan_add_operators(resolver) || FAN_OPERATOR_COUNT != 4;",
        language="c++11",
        before=f"struct Resolver {{ {bodies} }};",
    )
    assert added.decode().split() == methods


def test_a_model_that_scales_its_input_is_scored_on_the_scaled_values(tmp_path):
    mean = np.array([100.0, -3.0])
    deviation = np.array([20.0, 5.0])
    scaling = L.Normalization(mean=mean, variance=deviation**2)
    model = keras.Sequential([keras.Input((16, 2)), scaling, L.Conv1D(2, 1)])
    model.layers[-1].set_weights([0.9 * np.eye(2)[None], np.zeros(2)])
    raw = WINDOWS * deviation + mean
    sw.export(model, tmp_path / "fan.h", raw)
    found = score_in_c(tmp_path / "fan.h", raw[0], 0.9 * WINDOWS[0])
    assert found == pytest.approx(np.mean((0.1 * WINDOWS[0]) ** 2), rel=1e-3)


@pytest.mark.parametrize(
    "layers",
    [
        lambda: [L.MaxPooling1D(), L.UpSampling1D()],
        lambda: [L.GlobalMaxPooling1D(), L.RepeatVector(16)],
        lambda: [L.Reshape((4, 4, 2)), L.MaxPooling2D((4, 2)), L.UpSampling2D((4, 2))],
    ],
    ids=["series", "vector", "image"],
)
def test_layers_that_repeat_values_run_on_tflite_micro(layers):
    model = keras.Sequential([keras.Input((16, 2)), *layers(), L.Dense(2)])
    model = with_random_weights(model, np.random.default_rng(0))
    tflite = by_ranges(from_keras(model), WINDOWS)
    expected = np.asarray(model(WINDOWS))
    difference = on_micro(tflite, WINDOWS, arena_bytes(tflite)) - expected
    assert np.linalg.norm(difference) < 0.05 * np.linalg.norm(expected)


def test_an_operator_that_tflite_micro_lacks_is_named(tmp_path):
    tiled = L.Lambda(lambda values: keras.ops.tile(values, (1, 1, 2)))
    model = keras.Sequential([keras.Input((16, 2)), L.Dense(1), tiled])
    with pytest.raises(sw.InputError, match=r"TFLite Micro cannot run this model.*'TILE'"):
        sw.export(model, tmp_path / "fan.h", WINDOWS)
    assert not list(tmp_path.iterdir())


def integer_bundle():
    bundle = small_bundle()
    return replace(bundle, tflite=by_ranges(from_stored(bundle.network), bundle.self_test.inputs))


def test_names_stay_text(tmp_path):
    name = '*/ "); #error ??/\n\\ Brücke 7'
    bundle = integer_bundle()
    bundle = replace(bundle, channels=(name, *bundle.channels[1:]))
    header = tmp_path / "2nd pier-é.h"
    export_model(bundle, header)
    printed = printed_by(header, "fputs(NETWORK_2ND_PIER_CHANNELS, stdout);")
    assert printed.decode() == ",".join(bundle.channels)


def test_a_bundles_header_scores_a_window_as_the_bundle_does(tmp_path):
    bundle = integer_bundle()
    header = tmp_path / "fan.h"
    export_model(bundle, header)
    row = bundle.self_test.inputs.mean(axis=0)
    output = bundle.self_test.outputs.mean(axis=0)
    error = SpectrumResidual(bundle.features, row - output, 1).error(bundle.errors)
    novelty = error / bundle.errors.usual_error / bundle.errors.watch_limit
    threshold = float(printed_by(header, 'printf("%.9g", (double)FAN_THRESHOLD);'))
    assert score_in_c(header, row, output) / threshold == pytest.approx(novelty, rel=1e-4)
    normalised = printed_by(
        header,
        "float row[FAN_INPUT_SIZE] = {0}; fan_normalise(row, row); fwrite(row, sizeof row, 1, stdout);",
    )
    expected = bundle.normaliser.apply(np.zeros_like(bundle.normaliser.mean))
    np.testing.assert_allclose(np.frombuffer(normalised, "f4"), expected[0], rtol=1e-5)


@pytest.mark.parametrize(("is_own", "expected"), [(False, "64 100 1 0"), (True, "64 100 3 1")])
def test_a_header_tells_how_samples_become_an_input(is_own, expected, tmp_path):
    features = WaveformFeatures(64, 100.0, 3, joins_channels=is_own, keeps_mean=is_own)
    header = tmp_path / "fan.h"
    export_model(replace(integer_bundle(), features=features), header)
    statement = 'printf("%d %g %d %d", FAN_WINDOW, (double)FAN_RATE_HZ, FAN_INPUT_CHANNELS, FAN_KEEPS_MEAN);'
    assert printed_by(header, statement).decode() == expected


def test_a_bundle_is_pruned_until_its_integer_file_fits(tmp_path):
    limit = len(integer_bundle().tflite) * 3 // 4
    healthy = [simulate(Scene(), 30, seed=100)]
    sw.export(sw.Model(small_bundle()), tmp_path / "fan.h", healthy, max_bytes=limit)
    assert limit / 2 < len(model_in(tmp_path / "fan.h")) <= limit


def test_the_command_prunes_until_the_model_and_its_arena_fit(tmp_path):
    model = convolutional(width=64)
    whole = by_ranges(from_keras(model), WINDOWS)
    most_bytes = len(whole) - 500
    most_ram = arena_bytes(whole) - 600
    model.save(tmp_path / "m.keras")
    np.save(tmp_path / "inputs.npy", WINDOWS)
    words = ["export", "m.keras", "inputs.npy", "--qat", "--out", "fan.h", "--json"]
    done = spanwatch(*words, "--max-bytes", most_bytes, "--max-ram", most_ram, cwd=tmp_path)
    tflite = model_in(tmp_path / "fan.h")
    assert json.loads(done.stdout)["bytes"] == len(tflite) <= most_bytes
    assert on_micro(tflite, WINDOWS[:1], most_ram).shape == (1, 16, 2)


@pytest.mark.parametrize(
    ("name", "healthy", "limit", "words"),
    [
        ("fan.h", WINDOWS, {"max_ram": 500}, "smallest form of this model takes an arena of"),
        ("fan.h", WINDOWS, {"max_bytes": 0}, "must be 1 or more"),
        ("fan.h", None, {}, "needs an integer model"),
        ("fan.tflite", None, {"max_bytes": 500}, "pruned and quantised to fit"),
        ("fan.keras", None, {"max_bytes": 500}, "pruned and quantised to fit"),
    ],
)
def test_what_cannot_be_done_writes_nothing(name, healthy, limit, words, tmp_path):
    with pytest.raises(sw.InputError, match=words):
        sw.export(convolutional(), tmp_path / name, healthy, **limit)
    assert not list(tmp_path.iterdir())


def test_a_users_own_header_is_not_overwritten(tmp_path):
    (tmp_path / "pins.h").write_text("#pragma once\n#define LED 13\n")
    done = spanwatch("export", "m.swm", "--qat", "--out", "pins.h", cwd=tmp_path, expect=2)
    assert "did not write" in done.stderr
