"""Which units of a graph must stay or go together, and the smaller graph that a choice of them leaves."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from spanwatch_host.networks.graph import Graph, GraphNode
from spanwatch_host.networks.layers.base import FIXED
from spanwatch_shared.arrays import Floats, Ints, Mask


class UnitGroups:
    """A gene is a set of units that stay or go together, and a group is the genes that reach the same tensors.

    In a chain, each hidden layer is a group and each of its units a gene. Layers that are added share their genes.
    It is the `UnitTracker` to which each layer says what it does with its units.
    """

    def __init__(self, graph: Graph, row: Floats) -> None:
        self._graph = graph
        self._joined = DisjointSet([FIXED])
        shapes = graph.shapes(row)
        self._units = {0: self.new(row.shape[-1])}
        self._directions: list[list[Ints]] = []
        for node in graph.nodes:
            inputs = [self._units[tensor] for tensor in node.inputs]
            widths = [shapes[tensor][-1] if shapes[tensor] else 1 for tensor in node.outputs]
            outputs = node.layer.output_units(inputs, widths, self)
            self._units.update(zip(node.outputs, outputs, strict=True))
        for end in (self._units[0], self._units[graph.output]):
            self.join(end, np.full_like(end, FIXED))
        self._group()
        # Keras gives both directions of a layer one width. Where that cannot be said of two groups, they share genes.
        while uneven := [
            pair for pair in self._directions if None in map(self._group_that_is, pair)
        ]:
            self.join(*uneven[0])
            self._directions = [pair for pair in self._directions if pair is not uneven[0]]
            self._group()
        equal = DisjointSet(range(len(self.widths)))
        for pair in self._directions:
            equal.merge(*map(self._group_that_is, pair))
        self.width_like: Ints = np.array(
            [equal[group] for group in range(len(self.widths))], dtype=int
        )
        """For each group, the one whose width it must have."""

    def split(self, genome: Mask) -> list[Mask]:
        return np.split(genome, np.cumsum(self.widths)[:-1])

    def kept(self, masks: Sequence[Mask]) -> dict[int, Mask]:
        """From a mask for each group, to one for the last axis of each tensor."""
        genome = np.concatenate([*masks, [True]])
        return {tensor: genome[genes] for tensor, genes in self._genes.items()}

    def cut(self, masks: Sequence[Mask]) -> Graph:
        """The graph without the masked units. It computes what the original does when nothing reads them."""
        kept = self.kept(masks)
        nodes = self._graph.nodes
        return self._graph.with_layers(
            node.layer.cut(kept[node.inputs[0]], kept[node.outputs[0]]) for node in nodes
        )

    def parameter_count(self, widths: Ints) -> int:
        sizes = (self._occurrences @ np.append(widths, 1)).tolist()
        return sum(
            layer.parameter_count(sizes[read], sizes[written])
            for layer, read, written in self._counted
        )

    def period(self, tensor: int) -> int:
        """After how many places its last axis repeats the same units, as it does after Flatten."""
        units = self._units[tensor]
        repeats = [*np.flatnonzero(units == units[0])[1:].tolist(), len(units)]
        return int(
            next(
                at
                for at in repeats
                if len(units) % at == 0 and (units.reshape(-1, at) == units[:at]).all()
            )
        )

    def places(self, tensor: int, group: int, within: slice = slice(None)) -> Ints | None:
        """Where each gene of a group first is, in a part of a tensor's last axis."""
        genes, places = np.unique(self._genes[tensor][within], return_index=True)
        found = places[self._group_of[genes] == group]
        return found if len(found) == self.widths[group] else None

    def places_in_direction(
        self, node: GraphNode, group: int, direction: int, units: int
    ) -> Ints | None:
        """Where each gene of a group is, among the units that a layer has for one direction."""
        start = direction * units % len(self._genes[node.outputs[0]])
        return self.places(node.outputs[0], group, slice(start, start + units))

    def keep_equally_wide(self, first: Ints, second: Ints) -> None:
        self._directions.append([first, second])

    def new(self, width: int) -> Ints:
        units = np.arange(width) + len(self._joined) - 1
        for unit in units.tolist():
            self._joined.add(unit)
        return units

    def join(self, first: Ints, *others: Ints) -> None:
        for other in others:
            for pair in zip(first.tolist(), other.tolist(), strict=True):
                self._joined.merge(*pair)

    def _group(self) -> None:
        roots = np.array([self._joined[unit] for unit in [*range(len(self._joined) - 1), FIXED]])
        sets, first, set_of = np.unique(roots, return_index=True, return_inverse=True)
        counts = np.array(
            [np.bincount(set_of[units], minlength=len(sets)) for units in self._units.values()]
        )
        halves = [
            np.bincount(set_of[half], minlength=len(sets))
            for pair in self._directions
            for half in pair
        ]
        groups: dict[bytes, list[int]] = {}
        signatures = np.vstack([counts, *halves]).T
        for each in np.argsort(first).tolist():
            if each != set_of[FIXED]:
                groups.setdefault(signatures[each].tobytes(), []).append(each)
        members = list(groups.values())
        self.widths: Ints = np.array([len(each) for each in members], dtype=int)
        """The number of genes in each group."""
        gene_of_set = np.full(len(sets), FIXED)
        gene_of_set[[each for group in members for each in group]] = np.arange(self.widths.sum())
        self._gene_of = gene_of_set[set_of]
        self._genes = {tensor: self._gene_of[units] for tensor, units in self._units.items()}
        self._group_of = np.append(np.repeat(np.arange(len(members)), self.widths), FIXED)
        self._occurrences = counts[:, [*(group[0] for group in members), set_of[FIXED]]]
        place = {tensor: at for at, tensor in enumerate(self._units)}
        self._counted = [
            (n.layer, place[n.inputs[0]], place[n.outputs[0]]) for n in self._graph.weighted_nodes
        ]

    def _group_that_is(self, units: Ints) -> int | None:
        groups = set(self._group_of[self._gene_of[units]].tolist())
        group = groups.pop()
        return (
            int(group)
            if not groups and group != FIXED and self.widths[group] == len(units)
            else None
        )


@lru_cache(maxsize=1)
def unit_groups(graph: Graph) -> UnitGroups:
    return UnitGroups(graph, np.zeros(graph.example_shape, np.float32))
