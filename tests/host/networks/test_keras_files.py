import json
import zipfile

import h5py
import numpy as np
import pytest
import tf_keras

from spanwatch_host.networks.export import load_model
from spanwatch_host.networks.training.backend import keras
from spanwatch_shared.errors import InputError
from tests.keras_models import with_random_weights

INPUTS = np.random.default_rng(0).normal(size=(5, 8, 2)).astype("f4")


def recurrent(K):
    L = K.layers
    layers = [
        L.LSTM(5, return_sequences=True, kernel_regularizer="l2"),
        L.Bidirectional(L.GRU(3)),
        L.RepeatVector(8),
    ]
    layers += [
        L.LSTM(4, recurrent_activation="hard_sigmoid", return_sequences=True),
        L.TimeDistributed(L.Dense(2)),
    ]
    return K.Sequential([K.Input((8, 2)), *layers])


def nested(K):
    L, rows, inner = K.layers, K.Input((8, 2)), K.Input((8, 2))
    encoder = K.Model(
        inner, L.LeakyReLU(0.1)(L.BatchNormalization()(L.Conv1D(4, 3, 2, "same")(inner)))
    )
    decoder = K.Sequential(
        [K.Input((4, 4)), L.Conv1DTranspose(3, 3, 2, "same"), L.Dense(2, "hard_sigmoid")]
    )
    return K.Model(rows, decoder(encoder(rows)))


def residual(K):
    L, rows = K.layers, K.Input((8, 2))
    wide = L.Conv2D(3, 2, padding="same")(L.Reshape((8, 2, 1))(rows))
    wide = L.Concatenate()(
        [wide + L.Conv2DTranspose(3, 2, padding="same")(wide), L.LayerNormalization()(wide)]
    )
    return K.Model(rows, L.Reshape((8, 2))(L.Dense(16)(L.Flatten()(wide))))


def halves(K):
    L, rows, inner, code = K.layers, K.Input((8, 2)), K.Input((8, 2)), K.Input((8, 3))
    encoder, decoder = K.Model(inner, L.Dense(3)(inner)), K.Model(code, L.Dense(2)(code))
    return K.Model(rows, decoder(encoder(rows)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [recurrent, nested, residual, halves])
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("library", [tf_keras, keras], ids=["keras2", "keras3"])
def test_a_file_gives_what_the_keras_that_saved_it_gave(library, suffix, make, tmp_path):
    model = with_random_weights(make(library), np.random.default_rng(0))
    model.compile("adam", "mse")
    model.save(tmp_path / f"model{suffix}")
    graph = load_model(tmp_path / f"model{suffix}")
    assert graph.unknown_layers == []
    np.testing.assert_allclose(graph.forward(INPUTS), model(INPUTS), atol=1e-5)


def test_hdf5_opens_under_the_suffix_keras(tmp_path):
    (model := halves(keras)).save(tmp_path / "m.h5")
    graph = load_model((tmp_path / "m.h5").rename(tmp_path / "m.keras"))
    np.testing.assert_allclose(graph.forward(INPUTS), model(INPUTS), atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("library", [tf_keras, keras], ids=["keras2", "keras3"])
def test_code_in_a_file_is_not_run(library, suffix, tmp_path):
    trace = tmp_path / "trace"
    noting = library.layers.Lambda(
        lambda x, path: (open(path, "w").close(), x)[1],  # noqa: PTH123 - a saved lambda has only the built-ins.
        arguments={"path": str(trace)},
        name="noting",
    )
    library.Sequential([library.Input((2,)), library.layers.Dense(2), noting]).save(
        tmp_path / f"m{suffix}"
    )
    trace.unlink()
    with pytest.raises(InputError, match=r"'noting' \(Lambda\).*spanwatch.prune"):
        load_model(tmp_path / f"m{suffix}")
    assert not trace.exists()


def test_a_file_that_holds_no_model_says_so(tmp_path):
    (model := halves(keras)).save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(InputError, match="weights alone"):
        load_model(tmp_path / "m.weights.h5")
    for name in ("m.keras", "m.h5"):
        model.save(path := tmp_path / name)
        path.write_bytes(path.read_bytes()[:3000])
        with pytest.raises(InputError, match=r"cut short|cannot load"):
            load_model(path)


def test_weights_open_under_the_names_that_keras_2_13_gave_them_on_windows(tmp_path):
    (model := with_random_weights(halves(tf_keras), np.random.default_rng(0))).save(
        tmp_path / "new.keras"
    )
    with (
        zipfile.ZipFile(tmp_path / "new.keras") as new,
        zipfile.ZipFile(tmp_path / "old.keras", "w") as old,
    ):
        with (
            h5py.File(new.extract("model.weights.h5", tmp_path)) as source,
            h5py.File(tmp_path / "w", "w") as target,
        ):

            def copy(name, item):
                if isinstance(item, h5py.Dataset):
                    path, tail = name.replace("layers", "_layer_checkpoint_dependencies").split(
                        "/vars/"
                    )
                    target[path.replace("/", "\\") + "/vars/" + tail] = item[()]

            source.visititems(copy)
        old.write(tmp_path / "w", "model.weights.h5")
        old.writestr("config.json", new.read("config.json"))
        old.writestr("metadata.json", json.dumps({"keras_version": "2.13.1"}))
    np.testing.assert_allclose(
        load_model(tmp_path / "old.keras").forward(INPUTS), model(INPUTS), atol=1e-5
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("library", [tf_keras, keras], ids=["keras2", "keras3"])
def test_a_nested_normalisation_keeps_its_statistics_in_hdf5(library, tmp_path):
    inputs, rows, scaling = 20 + 5 * INPUTS, library.Input((8, 2)), library.layers.Normalization()
    scaling.adapt(inputs)
    encoder = library.Sequential([library.Input((8, 2)), scaling, library.layers.Dense(3)])
    (model := library.Model(rows, library.layers.Dense(2)(encoder(rows)))).save(
        tmp_path / "model.h5"
    )
    np.testing.assert_allclose(
        load_model(tmp_path / "model.h5").forward(inputs), model(inputs), atol=1e-4
    )
