"""Pruning and quantising a finished bundle whose network is a denoising one."""

import numpy as np
import pytest

from spanwatch_host.building import denoising
from spanwatch_host.building.pipeline import make_bundle
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.building.quantised import quantise
from spanwatch_host.building.repruning import prune_bundle
from spanwatch_host.networks.pruning import Pruning
from spanwatch_host.networks.stored import from_stored
from spanwatch_host.networks.training.fit import Training, new_network
from spanwatch_shared.errors import InputError
from tests.structures import Structure, recorded


def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def prepared():
    return prepare([recorded(Structure().samples(40, 1))], Plan(), rng())


@pytest.fixture(scope="module")
def bundle(prepared):
    changes = denoising.row_changes(prepared)
    examples = denoising.make_examples(denoising.running_means(prepared), changes, rng())
    like = new_network(prepared.features.input_count, Training(hidden=(16,)), rng())
    (network,) = denoising.linear_networks(like, examples, prepared.rows.training, [16])
    prepared.origin["pruning_method"] = "denoising"
    return make_bundle(prepared, network, network)


def test_a_size_that_detects_worse_is_kept_and_the_default_holds(prepared, bundle):
    small, warned = prune_bundle(bundle, prepared.recordings, Pruning(size=0.1), rng())
    assert small.network.parameter_count <= 0.1 * bundle.network.parameter_count
    assert small.origin["pruning_method"] == "denoising"
    assert "worse detector" in warned.warning
    assert warned.size_that_holds > 0.1

    _, default = prune_bundle(bundle, prepared.recordings, Pruning(), rng())
    assert default.auc >= default.base_auc - 0.01 > warned.auc


def test_plain_damage_does_not_hide_the_loss_of_small_changes(prepared, bundle):
    def check(minutes):
        damaged = [recorded(Structure().times(0.9, 0.9, 0.9, 0.9).samples(minutes, 2))]
        settings = Pruning(size=0.1)
        return prune_bundle(bundle, prepared.recordings, settings, rng(), anomalous=damaged)[1]

    found = check(12)
    assert (found.anomalies, found.auc) == ("given", 1)
    assert "made-up anomalies falls" in found.warning
    assert found.size_that_holds > 0.1
    with pytest.raises(InputError, match="longer recordings"):
        check(1)


def test_quantising_keeps_a_denoising_networks_outputs(prepared, bundle):
    integer, _ = quantise(bundle, prepared.recordings, rng())
    rows = prepared.rows.validation
    before = from_stored(bundle.network).forward(rows)
    after = from_stored(integer.network).forward(rows)
    # Trained to copy its rows, it moves by 0.064.
    assert np.std(after - before) < 0.057 * np.std(before)
