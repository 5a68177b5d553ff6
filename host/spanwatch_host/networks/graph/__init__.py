"""Any autoencoder as a graph of layers on plain arrays: the form in which it is pruned."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from spanwatch_host.networks.graph.layers import (
    DenseLayer,
    GraphLayer,
    KerasCall,
    Reshaping,
    WeightedLayer,
)
from spanwatch_host.networks.graph.recurrent import Recurrence
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.network import Layer, Network

_VALUES_AT_ONCE = 1_000_000
_FREE_LENGTH = 64
"""Stands in for an axis of any length. Strides and pooling divide it evenly."""
_WORK_OF_A_VALUE = 30
"""Gathering, activating and storing one value takes about as long as so many multiplications in a matrix product."""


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

    @property
    def output(self) -> int:
        return self.nodes[-1].outputs[0]

    @property
    def example_shape(self) -> tuple[int, ...]:
        return tuple(size or _FREE_LENGTH for size in self.input_shape)

    @property
    def widths(self) -> tuple[int, ...]:
        """The input's width, then that of each layer with units of its own."""
        own = (node.layer.width for node in self.nodes if isinstance(node.layer, WeightedLayer))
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
            first.setdefault(
                id(node.layer.original if isinstance(node.layer, KerasCall) else node), node
            )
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
        unknown = (
            node
            for node in self.nodes
            if isinstance(node.layer, KerasCall) and not node.layer.is_known
        )
        return list(dict.fromkeys(f"{node.name} ({node.layer.kind})" for node in unknown))

    @property
    def is_recurrent(self) -> bool:
        return any(
            isinstance(node.layer, Recurrence)
            or hasattr(getattr(node.layer, "original", None), "return_sequences")
            for node in self.nodes
        )

    @cached_property
    def dense_chain(self) -> Network | None:
        """The network that it is, if it is only dense layers in a row, perhaps reshaped at its ends."""
        inner = [node.layer for node in self.nodes]
        for end in (0, -1):
            while inner and isinstance(inner[end], Reshaping):
                del inner[end]
        plain = [each for each in inner if type(each) is DenseLayer]
        dense = [
            Layer(each.weights[0], each.weights[1], each.activation, each.alpha) for each in plain
        ]
        if len(dense) != len(inner) or not dense or len(dense[0].weights) != len(dense[-1].bias):
            return None
        return Network(tuple(dense))

    @property
    def plain_network(self) -> Network | None:
        """The network that it is, if it is only dense layers on flat rows."""
        chain = self.dense_chain
        return (
            chain
            if chain and len(chain.layers) == len(self.nodes) and len(self.input_shape) == 1
            else None
        )

    def with_dense_chain(self, network: Network) -> "Graph":
        new = (node.layer for node in as_graph(network).nodes)
        return self.with_layers(
            next(new) if type(node.layer) is DenseLayer else node.layer for node in self.nodes
        )

    def walk(self, inputs: Any, call: Callable[[GraphNode, list[Any]], Sequence[Any]]) -> Any:
        """Pass the inputs through `call` for each node, holding only the tensors that are still to be read."""
        last_reader = {tensor: node for node in self.nodes for tensor in node.inputs}
        values = {0: inputs}
        for node in self.nodes:
            values.update(
                zip(
                    node.outputs,
                    call(node, [values[tensor] for tensor in node.inputs]),
                    strict=True,
                )
            )
            for tensor in set(node.inputs):
                if last_reader[tensor] is node:
                    del values[tensor]
        return values[self.output]

    def forward(self, inputs: Floats) -> Floats:
        return np.concatenate([self.walk(part, GraphNode.run) for part in self.parts(inputs)])

    def targets(self, inputs: Floats) -> Floats:
        return self.nodes[0].run([inputs])[0] if self.target else inputs

    def loss(self, inputs: Floats, each: Callable[..., Iterable[float]] = map) -> float:
        """The mean squared error of reconstruction; infinite if it overflows. `each` maps over parts of the inputs."""
        if self.dense_chain:
            return self.dense_chain.loss(inputs.reshape(-1, self.dense_chain.widths[0]), each)
        return float(
            np.nan_to_num(
                sum(each(self._squared_error, self.parts(inputs))) / inputs.size, nan=np.inf
            )
        )

    def parts(self, inputs: Floats) -> Iterator[Floats]:
        """The inputs, in parts whose activations take little memory."""
        row_size = (
            inputs[0].size
            * (1 if self.dense_chain else max(self.widths[1:], default=1))
            // inputs.shape[-1]
        )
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
            read, written = (
                node.as_read(np.empty(shapes[side[0]], bool))
                for side in (node.inputs, node.outputs)
            )
            total += _WORK_OF_A_VALUE * written.size
            if isinstance(node.layer, Recurrence):
                positions = node.layer.position_count(read.shape)
                total += (
                    _WORK_OF_A_VALUE
                    * 3
                    * positions
                    * sum(each.bias.size for each in node.layer.linear_maps())
                )
            else:
                positions = min(each.size // each.shape[-1] for each in (read, written))
            total += positions * sum(array.size for array in node.layer.weights)
        return total

    def _squared_error(self, inputs: Floats) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            errors = self.walk(inputs, GraphNode.run).reshape(inputs.shape) - self.targets(inputs)
            return float(np.square(errors).sum(dtype=np.float64))


Autoencoder: TypeAlias = Network | Graph
AnyAutoencoder = TypeVar("AnyAutoencoder", bound=Autoencoder)


def as_graph(network: Autoencoder) -> Graph:
    if isinstance(network, Graph):
        return network
    nodes = (
        GraphNode(
            f"dense_{place + 1}",
            DenseLayer(
                weights=(layer.weights, layer.bias), activation=layer.activation, alpha=layer.alpha
            ),
            (place,),
            (place + 1,),
        )
        for place, layer in enumerate(network.layers)
    )
    return Graph(tuple(nodes), network.widths[:1])


def in_form_of(original: AnyAutoencoder, graph: Graph) -> AnyAutoencoder:
    """The graph, as a plain network if the original was one."""
    result = graph.dense_chain if isinstance(original, Network) else graph
    assert isinstance(result, type(original))
    return result
