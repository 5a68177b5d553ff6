"""When a structure's alarms began and its baselines changed: the marks on its plots, and the story in its report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.records import ListedAlert
from spanwatch_host.hub.domain.history import HistoryRecord
from spanwatch_host.hub.store import alerts, episodes, history
from spanwatch_host.hub.store.baselines import Baselines


@dataclass(frozen=True)
class NewBaseline:
    time: float
    node: str
    is_of_ratios: bool
    """Whether only the amplitude ratios were learnt afresh, and the node kept its model."""
    healthy_since: float | None
    """From when the structure was taken to be healthy anew. None if the baseline was only extended."""


def alerts_during(
    connection: Connection, structure: str, start: float, end: float, now: float
) -> list[ListedAlert]:
    """List the alerts that were open at any time in a period, in the order in which they occurred."""
    listed = alerts.list_alerts(
        connection, now, alerts.AlertFilter(closed=True, structure=structure)
    )
    dated = [_from_first_node(connection, each) for each in listed if (each.closed or now) >= start]
    during = [each for each in dated if each.occurred < end]
    return sorted(during, key=lambda each: (each.occurred, each.id))


def _from_first_node(connection: Connection, alert: ListedAlert) -> ListedAlert:
    """Date an alarm from its earliest episode, as the fleet does. The node that was heard first may have begun later."""
    if alert.severity != "alarm":
        return alert
    starts = [each.started for each in episodes.of_alert(connection, alert.id)]
    return replace(alert, occurred=min([alert.occurred, *starts]))


def new_baselines(
    connection: Connection, nodes: Sequence[str], start: float, end: float
) -> list[NewBaseline]:
    """List the baselines that came into force after a period's start, oldest first."""
    found = []
    for node in nodes:
        records = history.list_history(connection, node)
        found += [
            NewBaseline(each.time, node, is_of_ratios=True, healthy_since=each.since or each.time)
            for each in records
            if each.action == "relearn"
        ]
        before = 0.0
        for time in Baselines(connection, node).switches():
            healthy_since = _replaced_from(records, before, time)
            found.append(NewBaseline(time, node, is_of_ratios=False, healthy_since=healthy_since))
            before = time
    return sorted((each for each in found if start < each.time <= end), key=lambda each: each.time)


def _replaced_from(records: Sequence[HistoryRecord], before: float, time: float) -> float | None:
    """Find the start of the replacement, if any, that a node took up at `time`. Its last switch was `before`."""
    asked = [
        each
        for each in records
        if each.action in ("replace", "discard") and before < each.time <= time
    ]
    if asked and asked[-1].action == "replace":
        return asked[-1].since or asked[-1].time
    return None
