from functools import cache

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

from spanwatch_host.networks.export import to_onnx, to_tflite
from spanwatch_host.networks.graph.tracing import from_keras
from spanwatch_host.networks.graph.units import UnitGroups
from spanwatch_host.networks.layers.recurrent import Recurrence
from spanwatch_host.networks.pruning.all_layers import Budget, top_masks
from spanwatch_host.networks.pruning.refit import Refitter
from spanwatch_host.networks.training.backend import keras
from spanwatch_host.networks.training.keras_models import to_keras
from spanwatch_shared.bundle.engines import litert_engine, onnx_engine
from tests.keras_models import L, random_autoencoder, with_random_weights

SEEDS = range(24)


@cache
def example(seed):
    model, rng = random_autoencoder(seed), np.random.default_rng(seed)
    inputs, graph = rng.normal(size=(600, *model.input_shape[1:])).astype("f4"), from_keras(model)
    groups = UnitGroups(graph, inputs[0])
    widths = Budget(graph, 0.6, groups).widths(
        groups.widths * rng.uniform(0.7, 1.3, len(groups.widths))
    )
    masks = groups.split(top_masks([rng.permutation(width) for width in groups.widths], widths))
    return model, graph, groups, masks, inputs


def masked(graph, kept):
    """The whole Keras model, with zeros for every weight that reads a masked unit."""
    model = to_keras(graph)
    for node in graph.weighted_nodes:
        layer = (
            model.get_layer(node.name + "_steps").layer
            if node.per_step
            else model.get_layer(node.name)
        )
        reads, own = kept[node.inputs[0]], kept[node.outputs[0]]
        if isinstance(node.layer, Recurrence):
            cells = (
                [each.cell for each in (layer.forward_layer, layer.backward_layer)]
                if node.layer.merge_mode
                else [layer.cell]
            )
            for cell, states in zip(
                cells, np.resize(own, (len(cells), cells[0].units)), strict=True
            ):
                cell.kernel.assign(cell.kernel * reads[:, None].astype("f4"))
                cell.recurrent_kernel.assign(cell.recurrent_kernel * states[:, None].astype("f4"))
        elif hasattr(layer, "kernel"):
            layer.kernel.assign(
                layer.kernel
                * (reads if "Transpose" in node.layer.kind else reads[:, None]).astype("f4")
            )
    return model


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rebuilt_model_equals_its_masked_original(seed):
    model, graph, groups, masks, inputs = example(seed)
    assert graph.unknown_layers == []
    np.testing.assert_allclose(graph.forward(inputs[:5]), model(inputs[:5]), atol=1e-4)
    rebuilt = to_keras(groups.cut(masks))
    assert (
        rebuilt.count_params()
        == groups.parameter_count([mask.sum() for mask in masks])
        <= 0.6 * graph.parameter_count
    )
    np.testing.assert_allclose(
        rebuilt(inputs[:5]), masked(graph, groups.kept(masks))(inputs[:5]), atol=1e-4
    )


def test_a_refit_comes_closer_to_the_original_than_a_cut():
    ratios = []
    for seed in SEEDS:
        _, graph, groups, masks, inputs = example(seed)
        if (
            graph.nodes[-1].layer.activation != "linear"
        ):  # A linear output aims at the inputs instead.
            refitted, unseen = (
                Refitter(graph, inputs[:500], samples=2000).refit(masks),
                inputs[500:],
            )
            errors = [
                np.mean((each.forward(unseen) - graph.forward(unseen)) ** 2)
                for each in (refitted, groups.cut(masks))
            ]
            ratios.append(errors[0] / errors[1])
    assert len(ratios) > 12 and max(ratios) < 1 and np.median(ratios) < 0.4


@pytest.mark.parametrize(
    "make",
    [
        lambda: L.Conv1D(6, 3, padding="same", activation="tanh"),
        lambda: L.Conv1DTranspose(6, 3, padding="same", activation="tanh"),
        lambda: L.LSTM(6, return_sequences=True),
        lambda: L.GRU(6, return_sequences=True),
        lambda: L.GRU(6, return_sequences=True, reset_after=False, go_backwards=True),
    ],
)
def test_units_that_repeat_others_go_without_loss(make):
    rng = np.random.default_rng(0)
    model = with_random_weights(
        keras.Sequential([keras.Input((8, 2)), make(), L.Dense(2, "tanh")]), rng
    )
    for variable in model.layers[0].weights:
        axis = 1 if isinstance(model.layers[0], L.Conv1DTranspose) and variable.ndim == 3 else -1
        units = np.arange(variable.shape[axis])
        variable.assign(variable.numpy().take(units - units % 2, axis))
    graph, inputs = from_keras(model), rng.normal(size=(400, 8, 2)).astype("f4")
    refitter = Refitter(graph, inputs)
    mask = top_masks(refitter.orders(), [3])
    assert mask.reshape(3, 2).sum(axis=1).tolist() == [1, 1, 1]
    np.testing.assert_allclose(refitter.refit([mask]).forward(inputs), model(inputs), atol=5e-3)


def test_layer_normalisation_carries_a_mask():
    layers = [L.Dense(9, "tanh"), L.LayerNormalization(), L.Dense(4)]
    model = with_random_weights(
        keras.Sequential([keras.Input((4,)), *layers]), np.random.default_rng(0)
    )
    inputs = np.random.default_rng(0).normal(size=(50, 4)).astype("f4")
    smaller = UnitGroups(from_keras(model), inputs[0]).cut([np.arange(9) % 2 == 0])
    assert [variable.shape for variable in to_keras(smaller).layers[1].weights] == [(5,), (5,)]
    np.testing.assert_allclose(smaller.forward(inputs), to_keras(smaller)(inputs), atol=1e-5)


def every_recurrence():
    more = {"return_sequences": True}
    layers = [
        L.Bidirectional(L.LSTM(3, **more)),
        L.GRU(4, reset_after=False, go_backwards=True, **more),
    ]
    layers += [
        L.SimpleRNN(3, **more),
        L.Conv1D(3, 2, padding="causal"),
        L.Bidirectional(L.GRU(2, **more), "sum"),
    ]
    return with_random_weights(
        keras.Sequential([keras.Input((None, 2)), *layers]), np.random.default_rng(0)
    )


@pytest.mark.parametrize("seed", [0, 1, 3, 4, "any length"])
def test_exports_have_built_in_operators_only_and_equal_keras(seed):
    model = example(seed)[0] if isinstance(seed, int) else every_recurrence()
    inputs = (
        np.random.default_rng(0)
        .normal(size=(40, *(size or 11 for size in model.input_shape[1:])))
        .astype("f4")
    )
    tflite, onnx_file = to_tflite(from_keras(model), int8=False), to_onnx(from_keras(model))
    codes = schema.ModelT.InitFromPackedBuf(bytearray(tflite), 0).operatorCodes
    assert schema.BuiltinOperator.CUSTOM not in {code.builtinCode for code in codes}
    onnx.checker.check_model(onnx_file)
    for engine in (litert_engine(tflite), onnx_engine(onnx_file)):
        np.testing.assert_allclose(engine.run(inputs), model(inputs), atol=1e-4)
