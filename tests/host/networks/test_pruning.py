from functools import cache
from itertools import combinations

import numpy as np
import pytest
from sklearn.decomposition import PCA

from spanwatch_host.networks.export import on_int8_grid
from spanwatch_host.networks.pruning import Evolution, Pruning, prune_and_fine_tune, search
from spanwatch_host.networks.pruning.all_layers import Budget, greedy_refit
from spanwatch_host.networks.pruning.evolution import Search
from spanwatch_host.networks.pruning.least_squares import rank_neurons
from spanwatch_host.networks.pruning.mask_losses import CachedLoss, QuadraticLoss, draw_subset
from spanwatch_host.networks.pruning.masks import only, rebuild
from spanwatch_host.networks.pruning.one_layer import search_layer
from spanwatch_host.networks.pruning.principal import Principal
from spanwatch_host.networks.pruning.refit import Refitter
from spanwatch_host.networks.training.fit import Rows, Training, new_network, train
from spanwatch_host.networks.training.keras_models import to_keras
from spanwatch_shared.errors import InputError
from tests.models import signal


def rng():
    return np.random.default_rng(0)


@cache
def rows():
    windows = signal(30)[:, 0].reshape(-1, 48).astype(np.float32)
    return Rows(*np.split(windows / windows.std(), [2000]))


@cache
def trained():
    return train(
        rows(),
        Training(hidden=(32, 12, 32), activation="relu", epochs=30, learning_rate=3e-3),
        rng(),
    )


def prune(*arguments):
    return search(*arguments).network


def masked_keras_pass(masks, inputs):
    values = inputs
    for layer, keep_mask in zip(to_keras(trained()).layers, [*masks, 1], strict=True):
        values = np.asarray(layer(values)) * keep_mask
    return values


@pytest.mark.parametrize("index", [0, 1, 2])
def test_the_fast_fitness_equals_a_masked_keras_pass(index):
    inputs, masks = rows().validation, rng().random((3, trained().widths[index + 1])) < 0.6
    expected = [
        np.mean((masked_keras_pass(only(trained(), index, mask), inputs) - inputs) ** 2)
        for mask in masks
    ]
    assert CachedLoss(trained(), index, inputs)(masks) == pytest.approx(expected, rel=1e-4)
    if index == 2:
        assert QuadraticLoss(trained(), inputs)(masks) == pytest.approx(expected, rel=1e-4)


def test_a_rebuilt_network_equals_the_masked_one():
    masks = [rng().random(width) < 0.5 for width in trained().widths[1:-1]]
    smaller = rebuild(trained(), masks)
    assert smaller.widths[1:-1] == tuple(mask.sum() for mask in masks)
    np.testing.assert_allclose(
        smaller.forward(rows().validation), masked_keras_pass(masks, rows().validation), atol=1e-4
    )


def test_the_papers_model_has_the_size_in_its_table_3():
    network = new_network(512, Training(), rng())
    assert round(network.mebibytes, 6) == 1.254395
    assert to_keras(network).count_params() == network.parameter_count
    assert round(rebuild(network, only(network, 2, np.arange(256) < 25)).mebibytes, 5) == 0.68955


def test_a_weighted_subset_estimates_the_whole_loss():
    inputs, masks = rows().validation, rng().random((4, 32)) < 0.5
    subset = CachedLoss(trained(), 0, *draw_subset(inputs, 300, rng()))
    assert subset(masks) == pytest.approx(CachedLoss(trained(), 0, inputs)(masks), rel=0.06)


@pytest.mark.parametrize("subset_rows", [200, 10_000])
def test_the_search_finds_the_best_mask_of_a_small_layer(subset_rows):
    every = np.array(
        [
            np.isin(range(12), kept)
            for count in range(1, 5)
            for kept in combinations(range(12), count)
        ]
    )
    outcome = search_layer(
        trained(),
        1,
        rows().validation,
        0.4,
        Evolution(generations=150),
        rng(),
        subset_rows=subset_rows,
    )
    assert outcome.loss == pytest.approx(
        CachedLoss(trained(), 1, rows().validation)(every).min(), rel=1e-5
    )


@pytest.mark.parametrize("generations", [1, 60])
@pytest.mark.parametrize("layer, place", [("encoder", 1), ("bottleneck", 2), ("decoder", 3)])
def test_the_papers_method_keeps_at_most_the_proportion_of_one_layer(layer, place, generations):
    settings = Pruning(
        layer=layer, proportion=0.3, evolution=Evolution(generations=generations, population=4)
    )
    widths, before = list(prune(trained(), rows(), settings, rng()).widths), list(trained().widths)
    assert 1 <= widths.pop(place) <= int(0.3 * before.pop(place))
    assert widths == before


def test_fitness_is_computed_once_for_a_mask_and_equal_fitness_stops_the_search():
    seen = []

    def loss(masks):
        seen.extend(map(bytes, masks))
        return masks[:, :3].sum(axis=1).astype(float)

    random = rng()
    evolving = Search(
        random.random((20, 9)) < 0.5,
        loss,
        lambda one, _: one ^ (random.random(one.shape) < 0.1),
        Evolution(),
        random,
    )
    steps = next(step for step in range(200) if evolving.converged or not evolving.step())
    assert steps > 0 and set(evolving.losses) == {0}
    assert len(seen) == len(set(seen)) == evolving.evaluations


@pytest.mark.parametrize("panel", [2, 64])
def test_greedy_elimination_matches_refitting_every_choice(panel, monkeypatch):
    monkeypatch.setattr("spanwatch_host.networks.pruning.least_squares._PANEL", panel)
    random = rng()
    values = random.standard_normal((200, 6)) @ random.standard_normal((6, 6))
    targets = values @ random.standard_normal((6, 3))

    def error(kept):
        design = np.column_stack([values[:, kept], np.ones(200)])
        return np.sum((design @ np.linalg.lstsq(design, targets)[0] - targets) ** 2)

    kept, removed = list(range(6)), []
    while kept:
        removed.append(
            min(kept, key=lambda neuron: error([other for other in kept if other != neuron]))
        )
        kept.remove(removed[-1])
    assert list(rank_neurons(values, targets)) == removed[::-1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("offset", [0, -2, -4, -100])
@pytest.mark.parametrize("seed", range(4))
def test_greedy_elimination_ranks_each_neuron_once_and_dead_ones_last(seed, offset):
    random = np.random.default_rng(seed)
    sums = random.normal(size=(160, 1)) @ random.normal(size=(1, 300)) + random.normal(size=300)
    values = np.maximum(sums + offset, 0).astype("f4")
    order = rank_neurons(values, random.normal(size=(160, 20)).astype("f4"))
    assert sorted(order) == list(range(300))
    is_alive = values.any(axis=0)
    assert is_alive[order[: is_alive.sum()]].all()


@pytest.mark.parametrize("size", [0.15, 0.5])
def test_the_default_search_keeps_its_budget_and_beats_greedy_refit(size):
    inputs, budget = rows().validation, Budget(trained(), size)
    refitter = Refitter(trained(), rows().training)
    greedy = greedy_refit(refitter, budget)
    masks = [
        np.arange(whole) < kept
        for whole, kept in zip((32, 12, 32), greedy.widths[1:-1], strict=True)
    ]
    pruned = prune(
        trained(), rows(), Pruning(size=size, evolution=Evolution(generations=10)), rng()
    )
    assert pruned.parameter_count <= size * trained().parameter_count
    assert pruned.loss(inputs) < greedy.loss(inputs)
    assert refitter.refit(masks).loss(inputs) < rebuild(trained(), masks).loss(inputs)


@pytest.mark.parametrize("activation", ["relu", "elu", "tanh"])
@pytest.mark.parametrize("count", [40, 2000])
def test_principal_components_pass_through_any_activation(activation, count):
    inputs = rows().training[:count]
    network = new_network(48, Training(hidden=(32, 12, 32), activation=activation), rng())
    passing, pca = Principal(network, inputs, 8).through(6, inputs), PCA(6).fit(inputs)
    expected = np.mean((pca.inverse_transform(pca.transform(inputs)) - inputs) ** 2)
    assert passing.widths == (48, 6, 6, 6, 48)
    assert passing.loss(inputs) == pytest.approx(expected, rel=0.02)
    assert on_int8_grid(passing, inputs).loss(inputs) == pytest.approx(expected, rel=0.03)


def test_fine_tuning_recovers_loss():
    settings = Pruning(layer="decoder", proportion=0.3, evolution=Evolution(generations=30))
    before, after = (
        step(trained(), rows(), settings, rng()).network.loss(rows().validation)
        for step in (search, prune_and_fine_tune)
    )
    assert after < 0.9 * before


@pytest.mark.parametrize(
    "settings",
    [{"size": 0.001}, {"size": 2}, {"layer": "decoder"}, {"layer": "decoder", "proportion": 0.01}],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError):
        prune(trained(), rows(), Pruning(**settings), rng())
