"""One verdict for a structure, from its nodes' states and from what they say together."""

from collections.abc import Iterable, Mapping, Sequence

from spanwatch_host.hub.domain.nodes import Node, by_name
from spanwatch_host.hub.domain.structures.records import Finding, Structure
from spanwatch_host.reporting.wording import STATES

JUDGING = ("alarm", "watch", "healthy")
"""The states in which a node could have shown damage."""
_WORST_FIRST = list(STATES)


def of_fleet(fleet: Iterable[Node], findings: Mapping[str, Finding]) -> list[Structure]:
    """Give each structure its verdict, worst first."""
    groups: dict[str, list[Node]] = {}
    for node in sorted(fleet, key=by_name):
        if node.structure:
            groups.setdefault(node.structure, []).append(node)
    structures = (
        of_structure(name, nodes, findings.get(name, Finding())) for name, nodes in groups.items()
    )
    return sorted(structures, key=lambda structure: _WORST_FIRST.index(structure.state))


def of_structure(name: str, nodes: Sequence[Node], finding: Finding) -> Structure:
    """Give a structure its verdict. One node in alarm is enough, whatever the others say."""
    return Structure(name, _state(nodes, finding), tuple(nodes), finding)


def _state(nodes: Sequence[Node], finding: Finding) -> str:
    serving = [node for node in nodes if node.state != "revoked"]
    states = {node.state for node in serving}
    if any(node.in_alarm for node in nodes) or "alarm" in {*states, finding.state}:
        return "alarm"
    if "watch" in {*states, finding.state}:
        return "watch"
    if _is_covered(serving):
        return "healthy"
    return min(states - {"healthy"}, key=_WORST_FIRST.index, default="revoked")


def _is_covered(nodes: Sequence[Node]) -> bool:
    """Say whether most nodes are judging, and one on each span. A node may not feel damage in another span."""
    judging = [node for node in nodes if node.state in JUDGING]
    unwatched_spans = {node.span for node in nodes if node.span} - {node.span for node in judging}
    return 2 * len(judging) > len(nodes) and not unwatched_spans
