"""Any autoencoder as a graph of layers on plain arrays: the one form in which the host trains, prunes and exports it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spanwatch_host.networks.layers.base import GraphLayer
from spanwatch_host.networks.layers.dense import DenseLayer, chain_loss, run_chain
from spanwatch_host.networks.layers.weighted import WeightedLayer
from spanwatch_shared.arrays import Floats

_VALUES_AT_ONCE = 1_000_000
_FREE_LENGTH = 64
"""Stands in for an axis of any length. Strides and pooling divide it evenly."""


@dataclass(frozen=True, eq=False)
class GraphNode:
    """One call of a layer. Tensors are numbered, and the graph's input is 0."""

    name: str
    layer: GraphLayer
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    per_step: bool = False
    """Whether TimeDistributed applies it to each time step."""

    def as_read(self, values: Floats) -> Floats:
        return values.reshape(-1, *values.shape[2:]) if self.per_step else values

    def shape_as_read(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0] * shape[1], *shape[2:]) if self.per_step else shape

    def as_written(self, values: Floats, row_count: int) -> Floats:
        return values.reshape(row_count, -1, *values.shape[1:]) if self.per_step else values

    def run(self, inputs: Sequence[Floats]) -> list[Floats]:
        result = self.layer.run(*map(self.as_read, inputs))
        return [
            self.as_written(each, len(inputs[0]))
            for each in (result if isinstance(result, list) else [result])
        ]


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: tuple[GraphNode, ...]
    """Each comes after those that it reads, and the last gives the output."""
    input_shape: tuple[int | None, ...]
    name: str = "autoencoder"
    target: int = 0
    """The tensor that the output reconstructs: the input, or the input as the model's first layer scales it."""

    @classmethod
    def from_dense(cls, layers: Iterable[DenseLayer]) -> "Graph":
        """Chain dense layers, for flat rows."""
        chain = tuple(layers)
        nodes = tuple(
            GraphNode(f"dense_{place + 1}", layer, inputs=(place,), outputs=(place + 1,))
            for place, layer in enumerate(chain)
        )
        return cls(nodes, (chain[0].input_width,))

    @property
    def layers(self) -> list[GraphLayer]:
        return [node.layer for node in self.nodes]

    @property
    def output(self) -> int:
        return self.nodes[-1].outputs[0]

    @property
    def example_shape(self) -> tuple[int, ...]:
        return tuple(size or _FREE_LENGTH for size in self.input_shape)

    @property
    def widths(self) -> tuple[int, ...]:
        """The input's width, then that of each layer with units of its own."""
        own = (layer.width for layer in self.layers if isinstance(layer, WeightedLayer))
        return (self.input_shape[-1] or 0, *own)

    @property
    def parameter_count(self) -> int:
        return sum(array.size for array in self.arrays)

    @property
    def mebibytes(self) -> float:
        """The memory that the float32 parameters take."""
        return 4 * self.parameter_count / 2**20

    @property
    def weighted_nodes(self) -> list[GraphNode]:
        """Those with weights. Of a layer that is called twice, the first call."""
        first: dict[int, GraphNode] = {}
        for node in self.nodes:
            shared = node.layer.shared_as
            first.setdefault(id(node if shared is None else shared), node)
        return [node for node in first.values() if node.layer.weights]

    @property
    def arrays(self) -> list[Floats]:
        return [array for node in self.weighted_nodes for array in node.layer.weights]

    def with_arrays(self, arrays: Iterable[Floats]) -> "Graph":
        remaining = iter(arrays)
        new = {
            node.name: tuple(next(remaining) for _ in node.layer.weights)
            for node in self.weighted_nodes
        }
        return self.with_layers(
            replace(node.layer, weights=new.get(node.name, ())) for node in self.nodes
        )

    def with_layers(self, layers: Iterable[GraphLayer]) -> "Graph":
        nodes = (replace(node, layer=layer) for node, layer in zip(self.nodes, layers, strict=True))
        return replace(self, nodes=tuple(nodes))

    @property
    def unknown_layers(self) -> list[str]:
        """The name and class of each layer that keeps its width because we cannot prune it."""
        unknown = (node for node in self.nodes if not node.layer.is_known)
        return list(dict.fromkeys(f"{node.name} ({node.layer.kind})" for node in unknown))

    @property
    def is_recurrent(self) -> bool:
        return any(layer.is_recurrent for layer in self.layers)

    @cached_property
    def dense_layers(self) -> tuple[DenseLayer, ...]:
        """Return its layers, if they are a dense autoencoder that is at most reshaped at its ends; otherwise none."""
        inner = self.layers
        for end in (0, -1):
            while inner and inner[end].only_reshapes:
                del inner[end]
        dense = tuple(layer for layer in inner if isinstance(layer, DenseLayer))
        if not dense or len(dense) != len(inner) or dense[0].input_width != dense[-1].width:
            return ()
        return dense

    @property
    def is_dense(self) -> bool:
        """Tell whether it has `dense_layers`, for which training and pruning have quicker ways."""
        return bool(self.dense_layers)

    @property
    def is_plain_dense(self) -> bool:
        """Tell whether it is nothing but dense layers on flat rows, which a node can run with NumPy alone."""
        return len(self.dense_layers) == len(self.nodes) and len(self.input_shape) == 1

    def dense_rows(self, inputs: Floats) -> Floats:
        """Reshape inputs into the rows that the first of `dense_layers` reads."""
        return inputs.reshape(-1, self.dense_layers[0].input_width)

    def with_dense_layers(self, layers: Iterable[DenseLayer]) -> "Graph":
        new = iter(layers)
        return self.with_layers(
            layer if layer.only_reshapes else next(new) for layer in self.layers
        )

    def walk(self, inputs: Any, call: Callable[[GraphNode, list[Any]], Sequence[Any]]) -> Any:
        """Pass the inputs through `call` for each node, holding only the tensors that are still to be read."""
        last_reader = {tensor: node for node in self.nodes for tensor in node.inputs}
        values = {0: inputs}
        for node in self.nodes:
            outputs = call(node, [values[tensor] for tensor in node.inputs])
            values.update(zip(node.outputs, outputs, strict=True))
            for tensor in set(node.inputs):
                if last_reader[tensor] is node:
                    del values[tensor]
        return values[self.output]

    def forward(self, inputs: Floats) -> Floats:
        if self.is_plain_dense:
            return run_chain(self.dense_layers, inputs)
        return np.concatenate([self.walk(part, GraphNode.run) for part in self.parts(inputs)])

    def targets(self, inputs: Floats) -> Floats:
        """Return what the output should be for these inputs."""
        return self.nodes[0].run([inputs])[0] if self.target else inputs

    def loss(self, inputs: Floats, each: Callable[..., Iterable[float]] = map) -> float:
        """The mean squared error of reconstruction; infinite if it overflows. `each` maps over parts of the inputs."""
        if self.is_dense:
            return chain_loss(self.dense_layers, self.dense_rows(inputs), each)
        squared_error = sum(each(self._squared_error, self.parts(inputs)))
        return float(np.nan_to_num(squared_error / inputs.size, nan=np.inf))

    def parts(self, inputs: Floats) -> Iterator[Floats]:
        """The inputs, in parts whose activations take little memory."""
        widest = 1 if self.is_dense else max(self.widths[1:], default=1)
        row_size = inputs[0].size * widest // inputs.shape[-1]
        count = max(16, min(_VALUES_AT_ONCE // max(row_size, inputs[0].size), 512))
        return (inputs[start : start + count] for start in range(0, len(inputs), count))

    def shapes(self, row: Floats) -> dict[int, tuple[int, ...]]:
        """The shape of each tensor, for a batch of this one row."""
        found = {0: (1, *row.shape)}

        def note(node: GraphNode, inputs: list[Floats]) -> list[Floats]:
            outputs = node.run(inputs)
            found.update(zip(node.outputs, (each.shape for each in outputs), strict=True))
            return outputs

        self.walk(row[None], note)
        return found

    def work(self, row: Floats) -> int:
        """About how many multiplications one row is worth. It sizes a search, which a clock would make unrepeatable."""
        shapes = self.shapes(row)
        total = 0
        for node in self.nodes:
            read = node.shape_as_read(shapes[node.inputs[0]])
            written = node.shape_as_read(shapes[node.outputs[0]])
            total += node.layer.work(read, written)
        return total

    def _squared_error(self, inputs: Floats) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            errors = self.walk(inputs, GraphNode.run).reshape(inputs.shape) - self.targets(inputs)
            return float(np.square(errors).sum(dtype=np.float64))
