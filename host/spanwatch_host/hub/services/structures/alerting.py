"""Stores what a structure's nodes say together as conditions, from which its alerts follow."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, select, update

from spanwatch_host.hub.domain.alerts.catalogue import DAMAGE, RATIOS_SIDE
from spanwatch_host.hub.domain.alerts.episodes import Episode, Observation
from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.services.alerts import facts
from spanwatch_host.hub.services.alerts.reconciler import reconcile_due
from spanwatch_host.hub.services.structures.verdict import LIKELY_PLACE, Finding, for_alert, past_limit
from spanwatch_host.hub.store import episodes
from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.store.schema import alerts
from spanwatch_shared.protocol.messages import Severity

_RATIOS = "amplitude_ratios"
_STRAY = "odd_node"


def tell(connection: Connection, nodes: Sequence[Node], finding: Finding, now: float) -> None:
    """Works at any node can change the ratios, so they quiet these alerts for the whole structure."""
    names = [node.id for node in nodes]
    if names and not any(node.maintenance_until for node in nodes):
        standing = episodes.standing(connection, names)
        for name in {*finding.suspects, *(each.node for each in standing if each.kind == _STRAY)}:
            facts.follow(connection, name, _STRAY, finding.suspects.get(name, ""), now)
        is_node_alarmed = any((each.kind, each.side) == (DAMAGE.name, "") for each in standing)
        alarm = Observation(DAMAGE.name, finding.state == "alarm", severity=Severity.ALARM, side=RATIOS_SIDE)
        watch = Observation(_RATIOS, finding.state == "watch" and not is_node_alarmed)
        for observation in (alarm, watch):
            _note(connection, observation, finding, standing, now, is_news=not is_node_alarmed)
        reconcile_due(connection, now)
    context = storable(for_alert(nodes, finding))
    of_structure = alerts.c.node.in_(names) & alerts.c.kind.in_([DAMAGE.name, _RATIOS]) & alerts.c.closed.is_(None)
    for alert in connection.execute(select(alerts).where(of_structure, alerts.c.context != context)).all():
        is_news = LIKELY_PLACE in context and LIKELY_PLACE not in alert.context
        notice = alert.notice + (is_news and not (alert.acknowledged or alert.shelved_until))
        connection.execute(update(alerts).where(alerts.c.id == alert.id), {"context": context, "notice": notice})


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
        (each.node for each in standing if (each.kind, each.side) == (observation.kind, observation.side)), None
    )
    if observation.holds:
        node = node or finding.nearest or max(finding.rises, key=finding.rises.__getitem__)
        message = f"{past_limit(finding)} Inspect the structure, and check that no sensor has been moved."
        observation = replace(observation, message=message, magnitude=finding.score or 0.0)
    if node:
        facts.note(connection, node, observation, min(finding.time or now, now), is_news=is_news)
