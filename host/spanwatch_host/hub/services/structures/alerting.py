"""Brings a structure's alerts into line with what its nodes say together."""

from collections.abc import Sequence

from sqlalchemy import Connection, select, update

from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.services.structures.verdict import LIKELY_PLACE, Finding, for_alert, past_limit
from spanwatch_host.hub.store.alerts import DAMAGE, OPEN_BY_NODE, follow, open_of_kind, raise_alert
from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.store.nodes import in_maintenance
from spanwatch_host.hub.store.schema import alerts
from spanwatch_shared.protocol.messages import Alert, Severity

_RATIOS, _STRAY = "amplitude_ratios", "odd_node"
_AGREES = "The node no longer differs from the others on its structure."


def tell(connection: Connection, nodes: Sequence[Node], finding: Finding, now: float, *, is_new: bool) -> None:
    """Works at any node can change the ratios, so they quiet these alerts for the whole structure."""
    names = [node.id for node in nodes]
    is_watched = not set(names) & set(connection.scalars(in_maintenance(now)))
    if is_watched and names:
        suspected = select(OPEN_BY_NODE.c.node).where(OPEN_BY_NODE.c.kind == _STRAY, OPEN_BY_NODE.c.node.in_(names))
        for name in {*finding.suspects, *connection.scalars(suspected)}:
            follow(connection, name, _STRAY, finding.suspects.get(name, ""), _AGREES, now)
        # A node in alarm has raised the structure's one alert already.
        if finding.state in ("watch", "alarm") and not any(node.in_alarm for node in nodes):
            _raise(connection, names, finding, now, is_new=is_new)
    context = storable(for_alert(nodes, finding))
    of_structure = alerts.c.node.in_(names) & alerts.c.kind.in_([DAMAGE, _RATIOS]) & alerts.c.closed.is_(None)
    for alert in connection.execute(select(alerts).where(of_structure, alerts.c.context != context)).all():
        is_news = LIKELY_PLACE in context and LIKELY_PLACE not in alert.context
        notice = alert.notice + (is_news and not (alert.acknowledged or alert.shelved_until))
        connection.execute(update(alerts).where(alerts.c.id == alert.id), {"context": context, "notice": notice})


def _raise(connection: Connection, names: Sequence[str], finding: Finding, now: float, *, is_new: bool) -> None:
    kind, severity = (DAMAGE, Severity.ALARM) if finding.state == "alarm" else (_RATIOS, Severity.WARNING)
    known = next(filter(None, (open_of_kind(connection, name, kind) for name in names)), None)
    node = known.node if known else finding.nearest or max(finding.rises, key=finding.rises.__getitem__)
    message = f"{past_limit(finding)} Inspect the structure, and check that no sensor has been moved."
    alert = Alert(kind, severity, message, score=finding.score)
    raise_alert(connection, node, alert, now, min(finding.time, now), only_if_none=not is_new)
