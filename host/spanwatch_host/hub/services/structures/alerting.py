"""Stores what a structure's nodes say together as conditions, from which its alerts follow."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.catalogue import DAMAGE, RATIOS_SIDE
from spanwatch_host.hub.domain.alerts.episodes import Episode, Observation
from spanwatch_host.hub.domain.structures.records import Finding, Structure
from spanwatch_host.hub.services.alerts import facts
from spanwatch_host.hub.services.alerts.reconciler import reconcile_due
from spanwatch_host.hub.services.structures import sentences
from spanwatch_host.hub.store import episodes, structures
from spanwatch_shared.protocol.messages import Severity

_RATIOS = "amplitude_ratios"
_STRAY = "odd_node"


def tell(connection: Connection, structure: Structure, before: Finding, now: float) -> None:
    """Store the conditions. Works at any node can change the ratios, so they quiet these for the whole structure."""
    nodes = structure.nodes
    finding = structure.finding
    names = [node.id for node in nodes]
    if names and not any(node.maintenance_until for node in nodes):
        standing = episodes.standing(connection, names)
        for name in {*finding.odd_nodes, *(each.node for each in standing if each.kind == _STRAY)}:
            facts.follow(connection, name, _STRAY, sentences.odd_node(finding, name), now)
        is_node_alarmed = any((each.kind, each.side) == (DAMAGE.name, "") for each in standing)
        alarm = Observation(
            DAMAGE.name, finding.state == "alarm", severity=Severity.ALARM, side=RATIOS_SIDE
        )
        watch = Observation(_RATIOS, finding.state == "watch" and not is_node_alarmed)
        for observation in (alarm, watch):
            _note(connection, observation, finding, standing, now, is_news=not is_node_alarmed)
        reconcile_due(connection, now)
    context = sentences.for_alert(structure)
    for alert, has_context in structures.open_alerts(
        connection, names, [DAMAGE.name, _RATIOS]
    ).items():
        knows_place = has_context and before.nearest is not None
        structures.set_context(
            connection, alert, context, is_news=structure.place is not None and not knows_place
        )


def _note(
    connection: Connection,
    observation: Observation,
    finding: Finding,
    standing: Sequence[Episode],
    now: float,
    *,
    is_news: bool,
) -> None:
    """Keep one episode of this condition for the structure, on the node that was nearest when it began."""
    node = next(
        (
            each.node
            for each in standing
            if (each.kind, each.side) == (observation.kind, observation.side)
        ),
        None,
    )
    if observation.holds:
        node = node or finding.nearest or max(finding.rises, key=finding.rises.__getitem__)
        message = f"{sentences.past_limit(finding)} Inspect the structure, and check that no sensor has been moved."
        observation = replace(observation, message=message, magnitude=finding.score or 0.0)
    if node:
        facts.note(connection, node, observation, min(finding.time or now, now), is_news=is_news)
