"""ONNX for any graph, through tf2onnx."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import TopologicalSorter

import onnx

from spanwatch_host.networks.export.onnx_graph import OPSET
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.training.backend import quietly, tf
from spanwatch_host.networks.training.keras_models import as_function, to_keras
from spanwatch_shared.errors import InputError


def convert(graph: Graph) -> bytes:
    with quietly():
        import tf2onnx
        from tensorflow.python.framework.convert_to_constants import (
            convert_variables_to_constants_v2,
        )

        logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
        rows = tf.TensorSpec([None, *graph.input_shape], name="rows")
        outer = as_function(to_keras(graph))
        with _inner_functions_inlined():
            function = outer.get_concrete_function(rows)
        # A tensor that a layer holds, as Normalization does its mean, would otherwise become an input of the file.
        frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
        source = frozen.inputs[0].name
        target = frozen.outputs[0].name
        ends = {"input_names": [source], "output_names": [target]}
        names = {source: "rows", target: "reconstruction"}
        model, _ = tf2onnx.convert.from_graph_def(
            frozen.graph.as_graph_def(), **ends, opset=OPSET, tensors_to_rename=names
        )
    if missing := {node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}:
        raise InputError(
            f"ONNX has no operator for a part of this model: {', '.join(sorted(missing))}."
        )
    _number_names(model.graph, {name: name for name in ("", *names.values())})
    model.opset_import.sort(key=lambda each: each.domain)
    return bytes(model.SerializeToString())


@contextmanager
def _inner_functions_inlined() -> Iterator[None]:
    """Open the compiled functions in which Keras puts some steps, such as a grouped convolution, for tf2onnx to read."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def _number_names(graph: onnx.GraphProto, numbers: dict[str, str]) -> None:
    """The converter counts names through a process's life, which would make one network give different files."""

    def renamed(name: str) -> str:
        return numbers.setdefault(name, f"t{len(numbers)}")

    graph.name = "network"
    graph.doc_string = ""
    del graph.value_info[:]
    _order_nodes(graph)
    for node in graph.node:
        node.name = ""
        node.input[:] = list(map(renamed, node.input))
        node.output[:] = list(map(renamed, node.output))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _number_names(attribute.g, numbers)
            if attribute.HasField("t"):
                attribute.t.name = ""
    for value in (*graph.input, *graph.output):
        value.name = renamed(value.name)
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_param:
                axis.ClearField("dim_param")
    for constant in graph.initializer:
        constant.name = renamed(constant.name)
    graph.initializer.sort(key=lambda constant: constant.name)


def _order_nodes(graph: onnx.GraphProto) -> None:
    """By how they are joined alone. The converter's order of parallel branches differs from run to run."""
    makers = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
    needs: dict[int, list[int]] = {}
    found = [makers[value.name] for value in graph.output if value.name in makers]
    for place in found:
        if place not in needs:
            needs[place] = [makers[name] for name in _read_by(graph.node[place]) if name in makers]
            found += needs[place]
    nodes = [graph.node[place] for place in TopologicalSorter(needs).static_order()]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _read_by(node: onnx.NodeProto) -> list[str]:
    """A loop's body may read what lies outside it."""
    return [
        *node.input,
        *(name for each in node.attribute for inner in each.g.node for name in _read_by(inner)),
    ]
