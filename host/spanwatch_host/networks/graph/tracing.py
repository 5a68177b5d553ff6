"""From a Keras model to a graph.

The tracer visits each call of a layer in order, opens nested models, and leaves out what acts only in training. It
knows no kind of layer: `layers.recognise` does. The graph is then simplified, and checked against the model itself.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spanwatch_host.networks.graph import Graph, GraphNode
from spanwatch_host.networks.graph.simplifying import with_neighbours_merged, without_unused
from spanwatch_host.networks.layers import recognise
from spanwatch_host.networks.layers.keras_layers import UnknownLayer
from spanwatch_host.networks.layers.traced_call import TracedCall
from spanwatch_host.networks.training.backend import keras, quietly
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_TRAINING_ONLY = re.compile(
    r"Identity|(Alpha|Gaussian|Spatial)?Dropout(\dD)?|GaussianNoise|ActivityRegularization"
)
_PROBE_ROWS = 4
_TOLERANCE = 0.02
"""How far the graph's output may be from the model's. Models in half precision need this much."""


def from_keras(model: Any, row_shape: Sequence[int] | None = None) -> Graph:
    """Trace a Keras autoencoder. `row_shape` is that of one input, for a model that does not know its own."""
    if not isinstance(model, keras.Model):
        raise InputError(
            f"`model` is a {type(model).__module__}.{type(model).__name__}, not a Keras 3 model. "
            "If it is from Keras 2, save it with model.save('NAME.h5') and give that path."
        )
    with quietly():
        functional = _as_functional(model, row_shape)
        _require_one_input_and_output(functional, model.name)
        tracer = _Tracer()
        (output,) = tracer.trace_model(functional, inputs=[0], per_step=False)
        nodes = with_neighbours_merged(without_unused(tracer.nodes(), output))
        input_shape = tuple(functional.inputs[0].shape[1:])
        graph = Graph(tuple(nodes), input_shape, model.name)
        _require_same_output(functional, graph, probe_rows(graph, row_shape))
    return graph


def probe_rows(graph: Graph, row_shape: Sequence[int] | None = None) -> Floats:
    """Draw a few random inputs. `row_shape` gives the length of any axis that the graph leaves free."""
    if row_shape is None or len(row_shape) != len(graph.input_shape):
        row_shape = graph.example_shape
    shape = [fixed or free for fixed, free in zip(graph.input_shape, row_shape, strict=True)]
    return np.random.default_rng(0).normal(size=(_PROBE_ROWS, *shape)).astype(np.float32)


class _Tracer:
    """Collects a node for each call of a layer, and numbers the tensors between them. The model's input is 0."""

    def __init__(self) -> None:
        self._calls = dict[GraphNode, TracedCall]()
        self._names_by_id = dict[int, str]()
        self._tensor_count = 1

    def trace_model(self, functional: Any, inputs: Sequence[int], per_step: bool) -> list[int]:
        """Add the nodes of a model that reads these tensors, and return those that it writes.

        `per_step` says that the model is inside TimeDistributed.
        """
        numbers_by_id = dict(zip(map(id, functional.inputs), inputs, strict=True))
        for keras_node in _keras_nodes(functional):
            if id(keras_node.outputs[0]) in numbers_by_id:
                continue
            read = [numbers_by_id[id(tensor)] for tensor in keras_node.input_tensors]
            written = self._trace_call(keras_node, read, per_step)
            numbers_by_id.update(zip(map(id, keras_node.outputs), written, strict=True))
        return [numbers_by_id[id(tensor)] for tensor in functional.outputs]

    def nodes(self) -> list[GraphNode]:
        """Return the nodes so far. Weights that two calls share would need two refits, so they stay as they are."""
        call_counts = Counter(id(call.layer) for call in self._calls.values())
        nodes = []
        for node, call in self._calls.items():
            weights = getattr(call.layer, "weights", ())
            if weights and call_counts[id(call.layer)] > 1:
                node = replace(node, layer=UnknownLayer.wrapping(call))
            nodes.append(node)
        return nodes

    def _trace_call(self, keras_node: Any, inputs: list[int], per_step: bool) -> list[int]:
        """Add the nodes, if any, for one call that reads these tensors, and return those that it writes."""
        call = _describe(keras_node)
        name = self._unique_name(call.layer)
        if call.kind == "TimeDistributed" and not per_step and len(inputs) == 1:
            call = _for_one_step(call)
            per_step = True
        if call.kind == "Masking":
            raise InputError(
                f"Layer {name!r} (Masking) makes later layers skip steps, which pruning and export cannot follow. "
                "Build the model without it, copy the weights with set_weights, and use inputs without padding."
            )
        if _TRAINING_ONLY.fullmatch(call.kind):
            return inputs[:1]
        if nested := _nested_model(call):
            return self.trace_model(nested, inputs, per_step)

        outputs = self._new_tensors(len(keras_node.outputs))
        known = recognise(call) if len(outputs) == 1 else None
        layer = known or UnknownLayer.wrapping(call)
        per_step = per_step and layer.needs_time_distributed
        self._calls[GraphNode(name, layer, tuple(inputs), tuple(outputs), per_step)] = call
        return outputs

    def _new_tensors(self, count: int) -> list[int]:
        first = self._tensor_count
        self._tensor_count += count
        return list(range(first, first + count))

    def _unique_name(self, layer: Any) -> str:
        """Name a layer apart from all others. Two nested models may each have a layer of one name."""
        if id(layer) not in self._names_by_id:
            name = layer.name
            while name in self._names_by_id.values():
                name += "_again"
            self._names_by_id[id(layer)] = name
        return self._names_by_id[id(layer)]


def _as_functional(model: Any, row_shape: Sequence[int | None] | None) -> Any:
    """Return the model in Keras's functional form, which records its calls."""
    if isinstance(model, keras.Function):
        return model
    if isinstance(model, keras.Sequential) and getattr(model, "_functional", None):
        return model._functional
    if row_shape is None:
        raise InputError(
            f"Model {model.name!r} does not say the shape of its input. Begin it with keras.Input."
        )
    rows = keras.Input(tuple(row_shape))
    try:
        return keras.Model(rows, model.call(rows))
    except (ValueError, TypeError, AttributeError, NotImplementedError) as error:
        raise InputError(
            f"The layers of {model.name!r} cannot be followed on inputs of shape {tuple(row_shape)}. Its call method "
            f"may use Keras layers and keras.ops, but no TensorFlow functions. Keras says: {str(error).strip()[:200]}"
        ) from error


def _nested_model(call: TracedCall) -> Any:
    """Return the functional form of the called layer, if it is a model that can be opened; otherwise None."""
    if not isinstance(call.layer, keras.Model):
        return None
    try:
        nested = _as_functional(call.layer, call.input_shapes[0][1:])
    except InputError:
        return None
    return nested if len(nested.inputs) == len(call.input_shapes) else None


def _keras_nodes(functional: Any) -> Iterator[Any]:
    """Yield Keras's record of each call, from the inputs to the outputs. It has no public way to list them."""
    for _, keras_nodes in sorted(functional._nodes_by_depth.items(), reverse=True):
        for keras_node in keras_nodes:
            if keras_node.operation is not None and not keras_node.is_input:
                yield keras_node


def _describe(keras_node: Any) -> TracedCall:
    return TracedCall(
        layer=keras_node.operation,
        input_shapes=[tuple(tensor.shape) for tensor in keras_node.input_tensors],
        output_shape=tuple(keras_node.outputs[0].shape),
        apply=_with_same_arguments(keras_node),
    )


def _for_one_step(time_distributed: TracedCall) -> TracedCall:
    """Describe the call of the layer inside TimeDistributed, which sees one axis fewer."""
    return TracedCall(
        layer=time_distributed.layer.layer,
        input_shapes=[time_distributed.input_shapes[0][1:]],
        output_shape=time_distributed.output_shape[1:],
        apply=lambda layer, inputs: layer(inputs[0]),
    )


def _with_same_arguments(keras_node: Any) -> Callable[[Any, Sequence[Any]], Any]:
    """Make a function that repeats this call with another layer and other input tensors."""
    keywords = dict(keras_node.arguments.kwargs)
    keywords.pop("training", None)
    if not any(map(_is_tensor, keras.tree.flatten(keywords.get("mask")))):
        keywords.pop("mask", None)
    places_by_id = {id(tensor): place for place, tensor in enumerate(keras_node.input_tensors)}

    def apply(layer: Any, inputs: Sequence[Any]) -> Any:
        def substitute(argument: Any) -> Any:
            return inputs[places_by_id[id(argument)]] if _is_tensor(argument) else argument

        positional, named = keras.tree.map_structure(
            substitute, (keras_node.arguments.args, keywords)
        )
        return layer(*positional, **named)

    return apply


def _is_tensor(value: object) -> bool:
    return isinstance(value, keras.KerasTensor)


def _require_one_input_and_output(functional: Any, name: str) -> None:
    if len(functional.inputs) != 1 or len(functional.outputs) != 1:
        raise InputError(
            f"Model {name!r} has {len(functional.inputs)} inputs and {len(functional.outputs)} outputs; an "
            "autoencoder has one of each. Save keras.Model(its input, its reconstruction) instead."
        )


def _require_same_output(functional: Any, graph: Graph, probe: Floats) -> None:
    try:
        # The one input and output may each be wrapped in a list or a dictionary.
        inputs = keras.tree.pack_sequence_as(functional._inputs_struct, [probe])
        (output,) = keras.tree.flatten(functional(inputs))
        expected = np.asarray(output, np.float32)
        found = graph.forward(probe)
    # TensorFlow has error types of its own, and a user's layer may raise anything.
    except Exception as error:
        raise InputError(
            f"Model {graph.name!r} cannot run on inputs of shape {probe.shape[1:]}: {str(error).strip()[:300]}"
        ) from error
    if expected[0].size != probe[0].size:
        raise InputError(
            f"Model {graph.name!r} is not an autoencoder: it takes {probe.shape[1:]} and gives {expected.shape[1:]}."
        )
    if not np.linalg.norm(found - expected) <= _TOLERANCE * np.linalg.norm(expected) + 1e-6:
        raise InputError(
            f"Model {graph.name!r} does not give the same output layer by layer as it does whole. It may keep a state, "
            "hold weights that are not finite, or draw random numbers. Of a variational autoencoder, decode the mean."
        )
