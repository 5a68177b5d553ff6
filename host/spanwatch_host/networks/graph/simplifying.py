"""A traced graph with fewer layers and the same output."""

from collections import Counter
from dataclasses import replace

from spanwatch_host.networks.graph import GraphNode
from spanwatch_shared.errors import InputError


def without_unused(nodes: list[GraphNode], output: int) -> list[GraphNode]:
    """Drop the nodes that do not lead to this tensor, such as those behind a nested model's other outputs."""
    wanted = {output}
    kept = []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    if not kept or kept[0].outputs[0] != output:
        raise InputError("The model's output is not that of a layer, so it is not an autoencoder.")
    return kept[::-1]


def with_neighbours_merged(nodes: list[GraphNode]) -> list[GraphNode]:
    """Merge each pair that one layer can compute, such as a dense layer and its batch normalisation."""
    reader_counts = Counter(tensor for node in nodes for tensor in node.inputs)
    writers = dict[int, GraphNode]()
    for node in nodes:
        source = node.inputs[0]
        is_only_link = len(node.inputs) == 1 and reader_counts[source] == 1
        if is_only_link and source in writers and (merged := _merged(writers[source], node)):
            del writers[source]
            node = merged
        writers[node.outputs[0]] = node
    return list(writers.values())


def _merged(first: GraphNode, second: GraphNode) -> GraphNode | None:
    """Return one node for both. It has the name of the layer that absorbs the other."""
    if layer := first.layer.merged_with_next(second.layer):
        return replace(first, layer=layer, outputs=second.outputs)
    if layer := second.layer.merged_with_previous(first.layer):
        return replace(second, layer=layer, inputs=first.inputs)
    return None
