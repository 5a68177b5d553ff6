"""A structure's records in words, for pages, reports and messages."""

from collections.abc import Iterator, Sequence

from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.domain.structures.ratios import HOUR_S
from spanwatch_host.hub.domain.structures.records import Finding, Obstacle, Structure
from spanwatch_host.hub.domain.structures.tracking import CALM_S
from spanwatch_host.hub.domain.structures.verdict import JUDGING
from spanwatch_host.hub.services.structures.events import NewBaseline
from spanwatch_host.hub.services.structures.overview import Overview
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import place_in_words
from spanwatch_shared.detector.indicators import WATCH_SCORE

_MOST_NAMED = 4
_RATIOS = "The amplitude ratios between nodes"
_OBSTACLES = {
    None: "",
    Obstacle.LEARNING: f"{_RATIOS} are being learnt. That takes two hours with no node in alarm.",
    Obstacle.NO_AMPLITUDES: (
        "Amplitude ratios need two nodes that follow the same mode in the same minutes, "
        "and that run a release after 0.2.0."
    ),
}


def why(structure: Structure, now: float) -> str:
    """Give the reasons for a structure's state."""
    serving = structure.serving
    said = list(_of_nodes(structure))
    if not said and serving:
        said.append(
            "Its node is healthy."
            if len(serving) == 1
            else f"All {len(serving)} nodes are healthy."
        )
    if len(serving) > 1:
        said += of_finding(structure, now)
    return " ".join(said)


def of_finding(structure: Structure, now: float) -> list[str]:
    """Say how the amplitude ratios stand, and which nodes differ alone."""
    finding = structure.finding
    said = [_of_ratios(structure, now), *(odd_node(finding, node) for node in finding.odd_nodes)]
    return list(filter(None, said))


def for_alert(structure: Structure) -> str:
    """Say what a structure's one alert adds to the message of the node that raised it."""
    finding = structure.finding
    alarmed = structure.nodes_in_alarm
    said = [likely_place(structure.place)] if structure.place else []
    said += [odd_node(finding, node) for node in finding.odd_nodes if node in alarmed]
    if len(alarmed) > 1:
        said.append(f"{_subject(alarmed, structure.nodes)} in alarm.")
    return " ".join(said)


def odd_node(finding: Finding, node: str) -> str:
    """Say how a node differs from the others, or nothing if it does not."""
    if node in finding.odd_gains:
        change = finding.odd_gains[node] - 1
        return f"All amplitudes at {node} alone have changed by {change:+.0%}: check its sensor and mount."
    if mode := finding.odd_frequencies.get(node):
        direction = "lower" if mode.difference < 0 else "higher"
        return (
            f"{node} alone measures the {mode.frequency_hz:#.3g} Hz mode {abs(mode.difference):.1%} {direction} "
            "than the other nodes: check its sensor and its clock."
        )
    return ""


def past_limit(finding: Finding, when: str = "") -> str:
    """Say why the ratios are in `watch` or `alarm`."""
    if (finding.score or 0) < WATCH_SCORE:
        return (
            f"{_RATIOS} are back under their limit{when}. "
            f"Their alarm ends once they have stayed under it, at its place, for {CALM_S / 60:.0f} minutes."
        )
    rise = max(rise for rise, _ in finding.rises.values())
    return f"{_RATIOS} are past their limit, with flexibility up to {rise:.0%} higher{when}."


def likely_place(node: Node | None) -> str:
    """Say where a change was found. `node` is the one nearest to it."""
    if node is None:
        return "They cannot tell in which span."
    parts = [
        place_in_words(node.span, None),
        f"near {node.id} {place_in_words('', node.position_m)}".strip(),
    ]
    return f"The likely place is {', '.join(filter(None, parts))}."


def ratios_over_period(overview: Overview) -> str:
    """Say how the amplitude ratios changed from a period's start to its end."""
    nodes = overview.nodes
    change = overview.ratios
    if len(nodes) < 2:
        return ""
    subject = _RATIOS
    if overview.ratios_since is not None:
        subject = f"Since their new baseline began, at {in_local(overview.ratios_since)}, {_RATIOS.lower()}"
    if change is None:
        return f"{subject} were not measured for long enough at both times."
    if change.changed:
        size = (
            "their scatter, but less than their limit"
            if change.score < WATCH_SCORE
            else "their limit"
        )
        place = likely_place(None if change.nearest is None else nodes[change.nearest])
        said = f"{subject} differ by more than {size}. {place}"
    else:
        said = f"{subject} differ by no more than their scatter."
    if change.gain:
        node, factor = change.gain
        said += f" All amplitudes at {nodes[node].id} alone differ by {factor - 1:+.0%}."
    return said


def baseline_change(baseline: NewBaseline) -> str:
    """Name the way in which a baseline changed."""
    if baseline.is_of_ratios:
        return "New baseline of the amplitude ratios"
    return "New baseline in force"


def _of_nodes(structure: Structure) -> Iterator[str]:
    serving = structure.serving
    only_open = [node.id for node in structure.nodes if node.has_only_open_alarm]
    if in_alarm := [name for name in structure.nodes_in_alarm if name not in only_open]:
        yield f"{_subject(in_alarm, structure.nodes)} in alarm."
    if only_open:
        yield f"An alarm is open at {', '.join(only_open)}."
    if in_watch := [node.id for node in serving if node.state == "watch"]:
        yield f"{_subject(in_watch, serving)} in watch."
    if not_judging := [node.id for node in serving if node.state not in JUDGING]:
        yield f"{_subject(not_judging, serving)} giving no verdict."


def _of_ratios(structure: Structure, now: float) -> str:
    finding = structure.finding
    if finding.score is None:
        return _OBSTACLES[finding.obstacle]
    when = f" in the hour to {in_local(finding.time)}" if abs(now - finding.time) > HOUR_S else ""
    place = likely_place(structure.place)
    if finding.is_past_limit:
        return (
            f"{past_limit(finding, when)} {place}" if finding.changed else past_limit(finding, when)
        )
    if finding.changed:
        return f"{_RATIOS} are past their scatter{when}, but under their limit. {place}"
    return f"{_RATIOS} are within their scatter{when}, so they name no place."


def _subject(names: Sequence[str], nodes: Sequence[Node]) -> str:
    """Begin a sentence about some of these nodes: "a1 is", or "All 6 nodes are"."""
    if len(names) == 1:
        return f"{names[0]} is"
    if len(names) == len(nodes):
        return f"All {len(names)} nodes are"
    listed = ", ".join(names[:_MOST_NAMED]) + (", …" if names[_MOST_NAMED:] else "")
    return f"{len(names)} of {len(nodes)} nodes ({listed}) are"
