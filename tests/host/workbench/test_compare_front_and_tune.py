"""Tuning, comparing, the front, and full-integer export."""

import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from spanwatch_host.building.pipeline import make_bundle
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare_like
from spanwatch_host.building.quantised import quantise
from spanwatch_host.building.repruning import prune_bundle
from spanwatch_host.cli.model_options import training_options
from spanwatch_host.networks.pruning import Evolution, Pruning, search
from spanwatch_host.networks.pruning.criteria import keep_by
from spanwatch_host.networks.pruning.front import find_front
from spanwatch_host.networks.pruning.principal import Principal
from spanwatch_host.networks.stored import from_stored
from spanwatch_host.networks.training.fit import Rows, Training, new_network, train
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.simulation import Scene, simulate
from spanwatch_host.workbench.comparison import compare
from spanwatch_host.workbench.controls import principal_components
from spanwatch_host.workbench.methods import METHODS, verdicts
from spanwatch_host.workbench.timing import timed_training
from spanwatch_host.workbench.tuning import Tuned, save_tuned, tune
from spanwatch_shared.bundle.engines import open_engine
from spanwatch_shared.bundle.network import Layer, Network
from spanwatch_shared.errors import InputError, SpanwatchError
from tests.models import QUICK, reports_of, signal, small_bundle

BRIEF = Pruning(evolution=Evolution(generations=4), fine_tuning=Training(epochs=0))


def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def rows():
    """Six directions of signal among 30, and a little noise."""
    draw = rng().standard_normal
    return Rows(
        *np.split(
            (draw((900, 6)) @ draw((6, 30)) / 2.5 + 0.05 * draw((900, 30))).astype(np.float32),
            [700],
        )
    )


def test_tuning_finds_a_latent_size_that_holds_the_signal_and_feeds_training(rows, tmp_path):
    tried = tune(rows, Training(hidden=(4,), epochs=40, learning_rate=0.01), 4, rng())
    start = next(trial for trial in tried if trial.hidden == (4,))
    assert min(tried[0].hidden) >= 6
    assert tried[0].loss < start.loss / 3
    save_tuned(Tuned(hidden=tried[0].hidden, activation="tanh"), tmp_path / "tuned.toml")
    assert training_options(tuned=tmp_path / "tuned.toml") == Training(
        hidden=tried[0].hidden, activation="tanh"
    )
    with pytest.raises(InputError, match="Leave out"):
        training_options(hidden="8", tuned=tmp_path / "tuned.toml")


def test_tuning_learns_to_avoid_shapes_that_diverge(rows, monkeypatch):
    def diverging_when_deep(rows, settings, rng):
        if len(settings.hidden) > 3:
            raise SpanwatchError("Training diverged.")
        return new_network(30, settings, rng)

    monkeypatch.setattr("spanwatch_host.workbench.tuning.train", diverging_when_deep)
    guided = []
    for seed in range(5):
        said = []
        tried = tune(rows, Training(), 30, np.random.default_rng(seed), said.append)
        assert max(len(trial.hidden) for trial in tried) <= 3
        guided += said[10:]
    assert (
        np.mean(["diverged" in line for line in guided]) < 0.5
    )  # Chance would draw a deep shape half the time.


def test_timing_leaves_out_compiling_and_changes_no_weight(rows, monkeypatch):
    from spanwatch_host.networks.training.epochs import _program

    monkeypatch.setattr(time, "process_time", lambda: _program.cache_info().misses)
    settings, before = Training(hidden=(7, 3, 7), epochs=2), time.process_time()
    network, compilations = timed_training(rows, settings, rng())
    assert (compilations, time.process_time() - before) == (0, 1)
    np.testing.assert_array_equal(network.arrays[0], train(rows, settings, rng()).arrays[0])


def test_the_front_trades_size_for_loss_and_matches_a_search_at_one_size(rows):
    base = train(
        rows, Training(hidden=(24, 12, 24), activation="tanh", epochs=40, learning_rate=0.01), rng()
    )
    front = find_front(base, rows, Evolution(), rng())
    assert all(
        a.network.parameter_count < b.network.parameter_count and a.loss > b.loss
        for a, b in pairwise(front)
    )
    assert front[0].network.widths == (30, 1, 1, 1, 30)
    assert front[-1].loss < 1.1 * base.loss(rows.validation)
    single = search(base, rows, replace(BRIEF, size=0.15), rng()).network
    fitting = [
        point for point in front if point.network.parameter_count <= 0.15 * base.parameter_count
    ]
    assert fitting[-1].loss < 1.1 * single.loss(rows.validation)


def test_max_bytes_limits_the_real_file():
    recordings = [simulate(Scene(), 30, seed=100)]
    bundle, _ = prune_bundle(small_bundle(), recordings, replace(BRIEF, max_bytes=24_000), rng())
    assert 0.7 * 24_000 < len(bundle.tflite) <= 24_000
    with pytest.raises(InputError, match="smallest model takes"):
        prune_bundle(small_bundle(), recordings, replace(BRIEF, max_bytes=1000), rng())


def test_the_norms_rank_neurons_differently():
    layers = (
        Layer(np.array([[2.0, 3, 0], [2, 0, 1]]), np.zeros(3)),
        Layer(np.ones((3, 2)), np.zeros(2)),
    )
    assert [
        keep_by(norm, from_stored(Network(layers)), 0, 1, rng()).tolist().index(True)
        for norm in ("l1", "l2")
    ] == [0, 1]


def test_every_method_is_compared_at_one_size(data):
    reading = ReadOptions(rate_hz=100, unit="m/s2")
    sets = [
        open_recordings(data / f"{name}.npy", reading)
        for name in ("validation", "healthy", "damaged")
    ]
    plan = Plan(training=QUICK, pruning=replace(BRIEF, size=0.4, fine_tuning=Training(epochs=2)))
    table = compare(*sets, plan, rng(), paper_generations=10)
    found = {row["method"]: row for row in table}
    assert [name for name in found if name != "principal-components"] == ["base", *METHODS]
    for method in METHODS[:-1]:
        assert 0.3 < found[method]["parameters"] / found["base"]["parameters"] <= 0.401, method
    assert (
        found["ga"]["loss_before"] < found["greedy"]["loss_before"] < found["random"]["loss_before"]
    )
    assert found["magnitude"]["file_bytes"] > found["ga"]["file_bytes"]
    assert min(found[method]["auc"] for method in ("ga", "pca", "mahalanobis")) > 0.9


def test_principal_components_never_copy_their_input(rows):
    assert principal_components(rows.training, 10**6).widths == (30, 10, 30)


def test_a_control_that_wins_is_named():
    ours, control = (
        {"method": name, "auc": auc, "loss": 0.5} for name, auc in (("ga", 0.9), ("pca", 0.95))
    )
    assert verdicts([ours, control]) == [
        "The control pca beats ga, the search's choice, on AUC (0.9500 against 0.9000)."
    ]
    assert verdicts([ours, control | {"auc": 0.9}])[0].startswith("Nothing")


def test_a_full_integer_bundle_has_no_float_layer_and_still_finds_damage():
    recordings, base = [simulate(Scene(), 90, seed=100)], small_bundle()
    baseline = prepare_like(recordings, base, rng())
    # Its neurons work far from zero, which makes it the hardest kind of network to round.
    principal = Principal(from_stored(base.network), baseline.rows.training, 16).through(
        16, baseline.rows.validation
    )
    bundle, figures = quantise(
        make_bundle(baseline, principal, from_stored(base.network)), recordings, rng()
    )
    assert open_engine(bundle, "numpy").name == "numpy"
    interpreter = Interpreter(model_content=bundle.tflite)
    tensors, steps = interpreter.get_tensor_details(), interpreter._get_ops_details()
    assert [step["op_name"] for step in steps[1:-1]] == ["FULLY_CONNECTED", "ELU"] * 3 + [
        "FULLY_CONNECTED"
    ]
    assert {tensors[index]["dtype"] for step in steps[1:-1] for index in step["inputs"]} == {
        np.int8,
        np.int32,
    }
    assert 0 < figures["median_score_change"] < 0.1
    engine = open_engine(bundle, "litert")
    assert reports_of(bundle, signal(15, seed=2, damage=0.3), engine=engine)[-1].state == "alarm"
    assert reports_of(bundle, signal(30), engine=engine)[-1].state == "healthy"
