"""After units go, each following layer is solved again by least squares, so that the rest make up for them.

A convolution is a dense layer on patches, and a recurrent layer's gates are dense layers on its input and last state.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from spanwatch_host.networks.graph import Graph, GraphNode
from spanwatch_host.networks.graph.units import UnitGroups
from spanwatch_host.networks.layers.base import GraphLayer, Sample
from spanwatch_host.networks.layers.weighted import LinearMap, WeightedLayer
from spanwatch_host.networks.pruning.least_squares import rank_neurons, solve
from spanwatch_shared.arrays import Floats, Ints, Mask

MOST_SAMPLES = 30_000
_AMPLE = 10
"""With this many samples for each unknown, least squares needs no better first guess than the old weights."""


@dataclass(frozen=True)
class _Record:
    """What one layer of the whole network read and summed, at a sample of its positions."""

    sample: Sample
    sums: list[Floats]
    """For each linear map."""
    states: list[Floats]
    """For each direction of a recurrent layer."""
    input_sample: Sample
    inputs: Floats
    """A column for each unit that it reads."""


class Refitter:
    def __init__(
        self,
        network: Graph,
        inputs: Floats,
        groups: UnitGroups | None = None,
        *,
        samples: int = MOST_SAMPLES,
        passes: int = 2,
    ) -> None:
        """Each layer is solved on at most `samples` positions, and a recurrent one up to `passes` times."""
        self._graph = network
        self._inputs = inputs
        self._passes = passes
        self.groups = groups or UnitGroups(self._graph, inputs[0])
        self._records = self._record(samples)
        self._targets = self._graph.targets(inputs).reshape(len(inputs), -1)
        last = next(node for node in reversed(network.nodes) if not node.layer.only_reshapes)
        if isinstance(last.layer, WeightedLayer) and last.layer.output_is_sums:
            # The last layer need not imitate the old one: it can aim at the inputs themselves.
            record = self._records[last]
            wanted = self._targets.reshape(-1, last.layer.width)[record.sample]
            self._records[last] = replace(record, sums=[wanted])

    def refit(self, masks: Sequence[Mask]) -> Graph:
        """Cut the network to these masks, and solve again each layer whose input or state has changed."""
        kept = self.groups.kept(masks)
        changed = set[int]()
        layers = []

        def call(node: GraphNode, inputs: list[Floats]) -> list[Floats]:
            inputs_kept = kept[node.inputs[0]]
            outputs_kept = kept[node.outputs[0]]
            input_changed = not changed.isdisjoint(node.inputs)
            output_changed = input_changed or not outputs_kept.all()
            layer = node.layer.cut(inputs_kept, outputs_kept)
            outputs = None
            if isinstance(layer, WeightedLayer):
                values = node.as_read(inputs[0])
                record = self._records[node]
                if layer.is_recurrent and output_changed:
                    layer, outputs = self._refit_recurrent(
                        node, layer, values, inputs_kept, outputs_kept
                    )
                elif input_changed:
                    layer = self._solved(node, layer, values, [], inputs_kept, outputs_kept)
                elif inputs[0].ndim == 2 and isinstance(record.sample, slice):
                    # It reads what it read before, and its sums for every row are on record.
                    outputs = layer.output_from_sums(record.sums[0].compress(outputs_kept, axis=1))
            layers.append(layer)
            if output_changed:
                changed.update(node.outputs)
            if node is self._graph.nodes[-1]:
                # Nothing reads the last output, so it is not computed.
                return inputs[:1] * len(node.outputs)
            if outputs is None:
                return replace(node, layer=layer).run(inputs)
            return [node.as_written(outputs, len(inputs[0]))]

        with np.errstate(over="ignore", invalid="ignore"):
            self._graph.walk(self._inputs, call)
        return self._graph.with_layers(layers)

    def orders(self, *, by_reconstruction: bool = False) -> list[Ints]:
        """Each group's genes, best first: by their worth to the layers that read them, or to the reconstruction."""
        orders = []
        for group in range(len(self.groups.widths)):
            readers = list(self._readers(group))
            if by_reconstruction and len(readers[0][0]) == len(self._targets):
                orders.append(rank_neurons(readers[0][0], self._targets))
                continue
            # Each reader counts alike, whatever the scale of its sums.
            products = [weights @ weights.T for _, weights in readers]
            spreads = [
                each[0].var(axis=0) @ np.diag(product)
                for each, product in zip(readers, products, strict=True)
            ]
            scales, axes = np.linalg.eigh(
                sum(p / (s + 1e-30) for p, s in zip(products, spreads, strict=True))
            )
            values = np.concatenate([values for values, _ in readers])
            orders.append(rank_neurons(values, values @ (axes * np.sqrt(np.maximum(scales, 0)))))
        return orders

    def _readers(self, group: int) -> Iterator[tuple[Floats, Floats]]:
        """For each layer that reads a group: its genes' values, a column each, and their weights, a row each."""
        for node, record in self._records.items():
            assert isinstance(node.layer, WeightedLayer)
            maps = node.layer.linear_maps()
            period = record.inputs.shape[1]
            if (places := self.groups.places(node.inputs[0], group, slice(period))) is not None:
                weights = [
                    _by_input(each, period).swapaxes(0, 1)[places] for each in maps if each.taps
                ]
                yield (
                    record.inputs[:, places],
                    np.hstack([each.reshape(len(places), -1) for each in weights]),
                )
            for direction, states in enumerate(record.states):
                units = states.shape[1]
                if (
                    places := self.groups.places_in_direction(node, group, direction, units)
                ) is not None:
                    own = [
                        each.matrix[-units:]
                        for each in maps
                        if each.reads_state and each.direction == direction
                    ]
                    yield states[:, places], np.hstack(own)[places]

    def _refit_recurrent(
        self,
        node: GraphNode,
        layer: WeightedLayer,
        inputs: Floats,
        inputs_kept: Mask,
        outputs_kept: Mask,
    ) -> tuple[GraphLayer, Floats]:
        """First on the whole network's states, then on its own, so that it learns to correct its own drift."""
        record = self._records[node]
        wanted = [
            each[:, layer.kept_units(outputs_kept, place)]
            for place, each in enumerate(record.states)
        ]
        states = wanted
        best = None
        for _ in range(self._passes):
            solved = self._solved(node, layer, inputs, states, inputs_kept, outputs_kept)
            outputs, states = solved.run_with_states(inputs, record.sample)
            error = sum(
                float(np.square(own - each).sum()) for own, each in zip(states, wanted, strict=True)
            )
            if not np.isfinite(error):
                break
            if best is None or error < best[0]:
                best = error, solved, outputs
        return best[1:] if best else (layer, layer.run(inputs))

    def _solved(
        self,
        node: GraphNode,
        layer: WeightedLayer,
        inputs: Floats,
        states: list[Floats],
        inputs_kept: Mask,
        outputs_kept: Mask,
    ) -> WeightedLayer:
        """Solve the cut layer's maps so that, on these inputs and states, they give the sums on record."""
        assert isinstance(node.layer, WeightedLayer)
        record = self._records[node]
        maps = layer.linear_maps()
        for place, (whole, sums) in enumerate(
            zip(node.layer.linear_maps(), record.sums, strict=True)
        ):
            columns = layer.kept_columns(whole, outputs_kept)
            prior = maps[place].matrix
            design = layer.with_linear_maps(maps).map_inputs(place, inputs, record.sample, states)
            if not np.isfinite(design[:, -1].sum()):
                return layer
            if (
                whole.taps
                and len(design) < _AMPLE * len(prior)
                and len(record.inputs) > len(design)
            ):
                # Units can be restored from one another at every position, of which there are far more than samples.
                kept = inputs_kept[: record.inputs.shape[1]]
                own = inputs.reshape(-1, kept.sum())[record.input_sample]
                restore, _ = solve(own, record.inputs, np.eye(len(kept), dtype=np.float32)[kept])
                restored = (restore @ _by_input(whole, len(kept))[..., columns]).reshape(
                    -1, columns.sum()
                )
                prior = np.vstack([restored, prior[len(restored) :]])
            matrix, bias = solve(
                design, sums if columns.all() else sums.compress(columns, axis=1), prior
            )
            maps[place] = replace(maps[place], matrix=matrix, bias=bias)
        return layer.with_linear_maps(maps)

    def _record(self, samples: int) -> dict[GraphNode, _Record]:
        rng = np.random.default_rng(0)
        pieces = dict[GraphNode, list[_Record]]()
        parts = [self._inputs] if self._graph.is_dense else list(self._graph.parts(self._inputs))
        row_count = len(self._inputs)
        start = 0

        def draw(count: int, rows: int) -> tuple[Sample, Sample]:
            """A sample of one part's positions, counted within the part and through all parts."""
            wanted = -(-max(samples, row_count) * rows // row_count)
            if wanted >= count:
                return slice(None), slice(None)
            drawn = np.sort(rng.choice(count, wanted, replace=False))
            return drawn, drawn + start * (count // rows)

        def call(node: GraphNode, inputs: list[Floats]) -> list[Floats]:
            layer = node.layer
            values = node.as_read(inputs[0])
            rows = len(inputs[0])
            if not isinstance(layer, WeightedLayer):
                return node.run(inputs)
            here, sample = draw(layer.position_count(values.shape), rows)
            outputs = None
            states = list[Floats]()
            if layer.is_recurrent:
                outputs, states = layer.run_with_states(values, here)
            sums: list[Floats] = [
                layer.map_inputs(place, values, here, states) @ each.matrix + each.bias
                for place, each in enumerate(layer.linear_maps())
            ]
            if values.ndim == 2 and isinstance(here, slice):
                outputs = layer.output_from_sums(sums[0])
            if outputs is None:
                outputs = layer.run(values)
            by_unit = values.reshape(-1, self.groups.period(node.inputs[0]))
            input_here, input_sample = draw(len(by_unit), rows)
            pieces.setdefault(node, []).append(
                _Record(sample, sums, states, input_sample, by_unit[input_here])
            )
            return [node.as_written(outputs, rows)]

        for part in parts:
            self._graph.walk(part, call)
            start += len(part)
        return {node: _joined(pieces.pop(node)) for node in list(pieces)}


def _joined(pieces: list[_Record]) -> _Record:
    def join(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], list):
            return [join(each) for each in zip(*parts, strict=True)]
        return parts[0] if isinstance(parts[0], slice) or len(parts) == 1 else np.concatenate(parts)

    return _Record(*join([list(vars(piece).values()) for piece in pieces]))


def _by_input(linear_map: LinearMap, period: int) -> Floats:
    """Return the weights on the input, in the shape (positions, units, columns)."""
    return linear_map.input_rows.reshape(-1, period, len(linear_map.bias))


def focused(graph: Graph, inputs: Floats, width: int) -> Iterator[Graph]:
    """The graph, then versions whose first dense layer is refitted to the inputs' leading principal components alone.

    A wide first layer spreads its attention over many directions, and `width` of its neurons cannot carry them all.
    A rectifier needs two neurons for a direction, so ranks run from half the width to all of it.
    """
    yield graph
    if not graph.is_dense:
        return
    first, *rest = graph.dense_layers
    inputs = graph.dense_rows(inputs)
    most = min(width, *inputs.shape)
    mean = inputs.mean(axis=0)
    components = randomized_svd(inputs - mean, most, random_state=0)[2]
    for rank in sorted({max(1, round(share * most)) for share in (0.55, 0.8, 1.0)}):
        kernel = components[:rank].T @ (components[:rank] @ first.kernel)
        bias = first.bias + mean @ (first.kernel - kernel)
        yield graph.with_dense_layers([first.with_weights(kernel, bias), *rest])
