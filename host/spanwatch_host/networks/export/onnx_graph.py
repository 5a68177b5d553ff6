"""ONNX for a chain of dense layers, at an opset and IR version that runtimes have opened since 2021.

Written node by node, it takes a millisecond where tf2onnx takes a second, and one network always gives one file.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.layers.dense import DenseLayer
from spanwatch_shared.arrays import Floats

OPSET = 13
_IR_VERSION = 7
_PLAIN = {
    "linear": "Identity",
    "relu": "Relu",
    "celu": "Celu",
    "selu": "Selu",
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "softplus": "Softplus",
    "softsign": "Softsign",
    "exponential": "Exp",
}


class _OnnxWriter:
    def __init__(self) -> None:
        self.nodes = helper.make_graph([], "autoencoder", [], [])

    def add(self, operator: str, *inputs: str | float | Floats, alpha: float | None = None) -> str:
        """Append a node, whose inputs are earlier outputs or constants, and return its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"value{len(self.nodes.node)}"
        self.nodes.node.append(helper.make_node(operator, names, [output], alpha=alpha))
        return output

    def _constant(self, value: float | Floats) -> str:
        name = f"constant{len(self.nodes.initializer)}"
        self.nodes.initializer.append(
            numpy_helper.from_array(np.asarray(value, dtype=np.float32), name)
        )
        return name


def convert(network: Graph) -> bytes:
    graph = _OnnxWriter()
    values = "rows"
    for layer in network.dense_layers:
        values = _activate(graph, layer, graph.add("Gemm", values, layer.kernel, layer.bias))
    graph.nodes.node[-1].output[0] = "reconstruction"
    shape: list[str | int] = ["count", network.widths[0]]
    graph.nodes.input.append(helper.make_tensor_value_info("rows", TensorProto.FLOAT, shape))
    graph.nodes.output.append(
        helper.make_tensor_value_info("reconstruction", TensorProto.FLOAT, shape)
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        graph.nodes, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="spanwatch"
    )
    return bytes(model.SerializeToString())


def _activate(graph: _OnnxWriter, layer: DenseLayer, x: str) -> str:
    add = graph.add
    composed = {
        "elu": lambda: add("Elu", x, alpha=layer.alpha),
        "leaky_relu": lambda: add("LeakyRelu", x, alpha=layer.alpha),
        "relu6": lambda: add("Clip", x, 0.0, 6.0),
        "hard_tanh": lambda: add("Clip", x, -1.0, 1.0),
        "hard_sigmoid": lambda: add("HardSigmoid", x, alpha=1 / 6),
        "hard_silu": lambda: add("Mul", x, add("HardSigmoid", x, alpha=1 / 6)),
        "silu": lambda: add("Mul", x, add("Sigmoid", x)),
        "mish": lambda: add("Mul", x, add("Tanh", add("Softplus", x))),
        "gelu": lambda: add(
            "Mul", add("Mul", x, 0.5), add("Add", add("Erf", add("Mul", x, 0.5**0.5)), 1.0)
        ),
    }
    return (
        add(_PLAIN[layer.activation], x)
        if layer.activation in _PLAIN
        else composed[layer.activation]()
    )
