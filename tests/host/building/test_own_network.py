"""A user's own network on a node: its channels, its scaling and its weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from spanwatch_host.building.own_network import choose_window
from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import FeatureChoice, Plan, plan_of
from spanwatch_host.networks.stored import from_stored
from spanwatch_host.networks.training.backend import keras
from spanwatch_host.networks.training.fit import Training, new_network
from spanwatch_host.simulation import Scene, simulate
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.bundle.engines import Engine, open_engine
from spanwatch_shared.errors import InputError
from tests.keras_models import L
from tests.models import reports_of, signal

WAVEFORMS = FeatureChoice(kind="waveform")


def chosen(shape, channels, window=512):
    choice = choose_window(Path("m.keras"), shape, replace(WAVEFORMS, window=window), channels)
    return choice.window, choice.joins_channels


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((200, 3), (200, True)),
        ((200, 3, 1), (200, True)),
        ((None, 3), (512, True)),
        ((200, 1), (200, False)),
        ((None, 1), (512, False)),
        ((16, 32), (512, False)),
    ],
)
def test_the_networks_shape_sets_the_window_and_its_channels(shape, expected):
    assert chosen(shape, "xyz") == expected


@pytest.mark.parametrize(
    ("shape", "channels"),
    [((200, 3), "xyz"), ((200, 3), "z"), ((None, 3), "xy"), ((3, 200), "xyz")],
)
def test_one_channel_is_never_wired_into_a_network_of_three_axes(shape, channels):
    with pytest.raises(InputError, match=r"Leave out `window`|with `channels`"):
        chosen(shape, channels, window=600)


def test_a_node_shows_a_network_all_channels_with_its_own_scaling_and_weights(tmp_path):
    model = keras.Sequential([keras.Input((50, 3)), L.Conv1D(3, 1)])
    model.set_weights([np.diag([0.9, 0.8, 0.7])[None], np.zeros(3)])
    model.save(tmp_path / "axes.keras")
    samples = signal(7)
    offset = tuple(samples.mean(axis=0).tolist())
    scale = (0.01, 0.02, 0.04)
    plan = Plan(
        features=replace(WAVEFORMS, input_offset=offset, input_scale=scale),
        training=Training(network=tmp_path / "axes.keras", epochs=0),
        pruning=None,
    )
    bundle = build([simulate(Scene(), 30, seed=100)], plan, np.random.default_rng(0))
    assert plan_of(bundle).features.input_scale == scale
    np.testing.assert_array_equal(from_stored(bundle.network).arrays[0], model.get_weights()[0])

    shown = []
    litert = open_engine(bundle, "litert")

    def run(inputs):
        shown.append(inputs)
        return litert.run(inputs)

    assert reports_of(bundle, samples, engine=Engine("spy", run))[-1].state in ("healthy", "watch")
    expected = (samples[:50] - offset) / scale
    np.testing.assert_allclose(shown[0][0].reshape(50, 3), expected, atol=1e-3)


def test_weights_that_do_not_fit_the_scaling_are_not_kept(tmp_path):
    model = keras.Sequential([keras.Input((50, 3)), L.Dense(3, bias_initializer="ones")])
    model.set_weights([np.eye(3), np.full(3, 5.0)])
    model.save(tmp_path / "axes.keras")
    training = Training(network=tmp_path / "axes.keras", epochs=0)
    plan = Plan(features=WAVEFORMS, training=training, pruning=None)
    with pytest.raises(InputError, match="no better than a constant"):
        build([simulate(Scene(), 30, seed=100)], plan, np.random.default_rng(0))


def test_a_network_may_hold_its_output_in_a_list(tmp_path):
    rows = keras.Input((64,))
    model = keras.Model([rows], {"copy": L.Dense(64)(L.Dense(4)(rows))})
    model.save(tmp_path / "listed.keras")
    network = new_network(64, Training(network=tmp_path / "listed.keras"), np.random.default_rng(0))
    ones = np.ones((2, 64), "f4")
    np.testing.assert_allclose(network.forward(ones), model([ones])["copy"], atol=1e-5)


@pytest.mark.parametrize("name", ["mine.keras", "mine.h5"])
def test_a_keras_file_is_not_called_a_damaged_bundle(name, tmp_path):
    keras.Sequential([keras.Input((8,)), L.Dense(8)]).save(tmp_path / name)
    with pytest.raises(InputError, match=r"is a Keras model.*--network"):
        load_bundle(tmp_path / name)
