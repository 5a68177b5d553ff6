"""The fleet as its page shows it: since when and where something is wrong, and which nodes a search finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.catalogue import DAMAGE, RATIOS_SIDE, SENSOR_FAULT
from spanwatch_host.hub.domain.alerts.episodes import Episode
from spanwatch_host.hub.domain.nodes import SILENT_AFTER_S, Node
from spanwatch_host.hub.domain.search import Search, fold
from spanwatch_host.hub.domain.structures.verdict import of_fleet
from spanwatch_host.hub.services.structures.sentences import likely_place
from spanwatch_host.hub.store import entries, episodes, structures
from spanwatch_host.reporting.local_time import as_end, in_local

GROUPS: dict[str, Callable[[Node], bool]] = {
    "healthy": lambda node: node.state == "healthy" and not node.has_only_open_alarm,
    "open_alarm": lambda node: node.in_alarm,
    "attention": lambda node: node.needs_attention,
    "no_model": lambda node: not (node.model_id or node.score or node.state == "revoked"),
}
"""The values of `state` that mean more than that a node has that state."""
_KIND_OF_STATE = {"alarm": DAMAGE.name, "sensor_fault": SENSOR_FAULT.name}


@dataclass(frozen=True)
class Change:
    """What is known of a structure that is in watch or alarm."""

    state: str
    since: float | None
    place: str
    """A sentence, or nothing if the nodes name no place."""


@dataclass(frozen=True)
class Troubles:
    since: dict[str, float] = field(default_factory=dict)
    """By node: when its state began, if that is a fault or a change."""
    changes: dict[str, Change] = field(default_factory=dict)
    """By structure."""


def troubles_of(connection: Connection, fleet: Sequence[Node]) -> Troubles:
    """Find since when each node has been unwell, and since when and where each structure has changed."""
    standing: dict[str, list[Episode]] = {}
    for episode in episodes.standing(connection):
        standing.setdefault(episode.node, []).append(episode)
    troubles = Troubles()
    for node in fleet:
        if since := _state_since(connection, node, standing.get(node.id, [])):
            troubles.since[node.id] = since
    for structure in of_fleet(fleet, structures.findings(connection)):
        if structure.state not in ("alarm", "watch"):
            continue
        alike = [node for node in structure.nodes if node.state == structure.state]
        starts = [troubles.since[node.id] for node in alike if node.id in troubles.since]
        starts += [
            episode.started
            for node in structure.nodes
            for episode in standing.get(node.id, [])
            if episode.severity == "alarm"
        ]
        place = likely_place(structure.place) if structure.place else ""
        troubles.changes[structure.id] = Change(structure.state, min(starts, default=None), place)
    return troubles


def matching(fleet: Sequence[Node], troubles: Troubles, q: str = "", state: str = "") -> list[Node]:
    """Find the nodes with every word. A name that is the search comes first, then names that hold it, then the worst."""
    found = list(filter(GROUPS.get(state) or (lambda node: state in ("", node.state)), fleet))
    search = Search(q)
    if not search.words:
        return found
    phrase = " ".join(search.words)

    def has_words(node: Node) -> bool:
        return search.finds(_words(node, troubles), _figures(node, troubles))

    def distance(node: Node) -> tuple[bool, bool]:
        names = (fold(node.structure), fold(node.id))
        return phrase not in names, not any(phrase in name for name in names)

    return sorted(filter(has_words, found), key=distance)


def _state_since(connection: Connection, node: Node, standing: Sequence[Episode]) -> float | None:
    if node.state in ("healthy", "warming_up", "revoked"):
        return None
    if node.state == "silent":
        return node.verdict_time if node.file_interval_s else node.last_seen
    if node.state == "no_verdict":
        return node.verdict_time if (node.verdict_age_s or 0) > SILENT_AFTER_S else None
    # An episode outlasts the node's restarts, after each of which it names its state anew.
    starts = [
        episode.started
        for episode in standing
        if episode.kind == _KIND_OF_STATE.get(node.state) and episode.side != RATIOS_SIDE
    ]
    return min(starts) if starts else entries.state_since(connection, node.id, node.state)


def _words(node: Node, troubles: Troubles) -> str:
    shown = [node.structure or "On no structure", node.id, node.state_in_words, node.why]
    if node.maintenance_until:
        shown.append("maintenance")
    if node.open_alerts:
        shown.append("open alarms" if node.open_alarms else "open alerts")
    if change := troubles.changes.get(node.structure):
        shown += [change.state, _unless_near_another(change.place, node)]
    return " ".join(shown)


def _unless_near_another(place: str, node: Node) -> str:
    """Leave out the nearest node's name, so that a search for it does not find its neighbours."""
    span, _, near = place.partition("near ")
    return place if near.rstrip(".").split()[:1] == [node.id] else span


def _figures(node: Node, troubles: Troubles) -> str:
    score = "" if node.score is None else f"{node.score:.2f}"
    return f"{score} {in_local(troubles.since.get(node.id))} {as_end(node.maintenance_until)}"
