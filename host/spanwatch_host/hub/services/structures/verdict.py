"""One verdict for a structure, from its nodes' states and from what they say together."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from spanwatch_host.hub.domain.nodes import Node, by_name
from spanwatch_host.hub.domain.structures.ratios import HOUR_S
from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.store.schema import structures
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import STATES, place_in_words

LISTED = ("id", "state", "why", "nodes", "nodes_in_alarm", "node", "span", "position_m", "ratio_score", "ratio_time")
LIKELY_PLACE = "The likely place is"
_JUDGING = ("alarm", "watch", "healthy")
_NAMED = 4


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a structure's nodes say together."""

    time: float = 0.0
    """The end of the signal that it stands on."""
    score: float | None = None
    """Of the amplitude ratios. None if they could not be compared."""
    changed: bool = False
    nearest: str | None = None
    """The node nearest the likely place."""
    rises: dict[str, tuple[float, float]] = {}
    """The rise in flexibility at each node, as a share, and its standard error."""
    hours: int = 0
    days: int = 0
    """Of the baseline."""
    suspects: dict[str, str] = {}
    """The nodes whose sensor or clock seems to be at fault, and why."""
    note: str = ""
    """Why the ratios could not be compared."""

    @property
    def state(self) -> str | None:
        return None if self.score is None else "alarm" if self.score >= 2 else "watch" if self.score >= 1 else "healthy"


def findings(connection: Connection, only: str | None = None) -> dict[str, Finding]:
    query = select(structures.c.id, structures.c.finding)
    rows = connection.execute(query if only is None else query.where(structures.c.id == storable(only)))
    return {structure: msgspec.json.decode(text, type=Finding) for structure, text in rows}


def of_fleet(fleet: Sequence[Node], found: Mapping[str, Finding], now: float) -> list[dict[str, Any]]:
    """Worst first."""
    groups: dict[str, list[Node]] = {}
    for node in sorted(fleet, key=by_name):
        if node.structure:
            groups.setdefault(node.structure, []).append(node)
    verdicts = (of_structure(name, group, found.get(name, Finding()), now) for name, group in groups.items())
    return sorted(verdicts, key=lambda verdict: list(STATES).index(verdict["state"]))


def of_structure(structure: str, nodes: Sequence[Node], finding: Finding, now: float) -> dict[str, Any]:
    """One node in alarm is enough, whatever the others say. It is healthy only by a node that is judging now."""
    serving = [node for node in nodes if node.state != "revoked"]
    alarmed = [node.id for node in nodes if node.in_alarm]
    states = {node.state for node in serving} | {finding.state if finding.state != "healthy" else None}
    state = "alarm" if alarmed else next((each for each in (*_JUDGING, *STATES) if each in states), "revoked")
    only_open = [node.id for node in nodes if node.open_alarms and node.state in ("healthy", "watch")]
    in_alarm = [name for name in alarmed if name not in only_open]
    said = [f"{_some(in_alarm, nodes)} in alarm."] if in_alarm else []
    if only_open:
        said.append(f"An alarm is open at {', '.join(only_open)}.")
    for which, verb in (("watch", "in watch"), (None, "giving no verdict")):
        if names := [node.id for node in serving if node.state == which or not (which or node.state in _JUDGING)]:
            said.append(f"{_some(names, serving)} {verb}.")
    if not said and serving:
        said.append("Its node is healthy." if len(serving) == 1 else f"All {len(serving)} nodes are healthy.")
    if len(serving) > 1:
        said += [ratios_in_words(finding, serving, now), *finding.suspects.values()]
    place = _nearest(finding, nodes)
    values = [structure, state, " ".join(filter(None, said)), len(serving), alarmed]
    values += [place.id, place.span or None, place.position_m] if place else [None] * 3
    values += [finding.score, finding.time or None]
    return dict(zip(LISTED, values, strict=True))


def for_alert(nodes: Sequence[Node], finding: Finding) -> str:
    """What a structure's one alert adds to the message of the node that raised it."""
    alarmed = [node.id for node in nodes if node.in_alarm]
    shared = f"{_some(alarmed, nodes)} in alarm." if alarmed[1:] else ""
    suspected = (said for name, said in finding.suspects.items() if name in alarmed)
    place = likely_place(node) if (node := _nearest(finding, nodes)) else ""
    return " ".join(filter(None, [place, *suspected, shared]))


def ratios_in_words(finding: Finding, nodes: Sequence[Node], now: float) -> str:
    if finding.score is None:
        return finding.note
    when = f" in the hour to {in_local(finding.time)}" if abs(now - finding.time) > HOUR_S else ""
    if not finding.changed:
        return f"The amplitude ratios between nodes are within their scatter{when}, so they name no place."
    place = likely_place(_nearest(finding, nodes))
    if finding.score < 1:
        return f"The amplitude ratios between nodes are past their scatter{when}, but under their limit. {place}"
    return f"{past_limit(finding)[:-1]}{when}. {place}"


def past_limit(finding: Finding) -> str:
    rise = max(rise for rise, _ in finding.rises.values())
    return f"The amplitude ratios between nodes are past their limit, with flexibility up to {rise:.0%} higher."


def likely_place(node: Node | None) -> str:
    """For a change that was found. `node` is the one nearest to it."""
    if node is None:
        return "They cannot tell in which span."
    parts = [place_in_words(node.span, None), f"near {node.id} {place_in_words('', node.position_m)}".strip()]
    return f"{LIKELY_PLACE} {', '.join(filter(None, parts))}."


def _nearest(finding: Finding, nodes: Sequence[Node]) -> Node | None:
    return next((node for node in nodes if node.id == finding.nearest), None)


def _some(names: Sequence[str], nodes: Sequence[Node]) -> str:
    """Up to its verb."""
    if len(names) == 1:
        return f"{names[0]} is"
    listed = ", ".join(names[:_NAMED]) + (", …" if names[_NAMED:] else "")
    return (
        f"All {len(names)} nodes are"
        if len(names) == len(nodes)
        else f"{len(names)} of {len(nodes)} nodes ({listed}) are"
    )
