"""A report's findings in sentences, for a reader who looks at no table."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from spanwatch_host.hub.domain.alerts.records import ListedAlert
from spanwatch_host.hub.web.report.findings import Findings, NodeFindings
from spanwatch_host.reporting.local_time import day_of, in_local
from spanwatch_host.reporting.wording import (
    counted,
    duration,
    kind_in_words,
    percent,
    percent_change,
)
from spanwatch_shared.detector.reports import REPORT_S, State

if TYPE_CHECKING:
    from spanwatch_host.hub.services.forecasts.views import Bridge

_VERDICTS = (State.HEALTHY, State.WATCH, State.ALARM)


def of_monitoring(found: Findings) -> Iterator[str]:
    """The first sentence is the verdict."""
    yield _verdict(found)
    if installed := found.installed:
        share = sum(each.reported_s for each in installed) / sum(
            each.end - each.start for each in installed
        )
        yield f"{counted(len(installed), 'node')} reported for {percent(share, 1)} of the time {_when(found)}."
    for state in (State.ALARM, State.WATCH):
        if some := [each for each in installed if each.minutes(state)]:
            spells = ", ".join(
                f"{each.node.id} for {duration(each.minutes(state) * REPORT_S)}" for each in some
            )
            yield f"In the state {state}: {spells}."
    yield from _frequencies(installed)
    if young := [each for each in installed if each.model and each.model["provisional"]]:
        yield f"The baseline of {_names(young)} is provisional, so its limits are wide."
    if blind := [each for each in found.nodes if each.node.state not in (*_VERDICTS, "revoked")]:
        yield f"As this report is issued, {_names(blind)} {'give' if blind[1:] else 'gives'} no verdict."
    if found.alerts:
        still = sum(alert.closed is None for alert in found.alerts)
        yield f"The period had {counted(len(found.alerts), 'alert')}, with {still or 'none'} still open."
        yield f"What was raised: {_subjects(found.alerts)}."


def of_forecast(bridge: "Bridge | None") -> Iterator[str]:
    if bridge is None:
        return
    last = bridge.inspections()[-1]
    for end in bridge.ends():
        if end["scenario"] == "as_before":
            yield (
                f"The {end['component']} was rated {last[end['component']]:g} in {last['year']:.0f}. If it is "
                f"maintained as before, the forecast for {end['year']} is {end['mean']:.1f}, and the chance that it "
                f"is then poor is {percent(end['chance_poor'])}."
            )


def scales(found: Findings, bridge: "Bridge | None") -> list[str]:
    texts = []
    if found.nodes:
        texts.append(
            "A score is how far the vibration differs from the baseline, which was measured when the structure was "
            "taken to be healthy. 1 is the limit for watch, and 2 the limit for alarm. An alarm shows a change, and is "
            "not proof of damage. Damage that does not change the vibration is not seen."
        )
    if bridge is not None:
        texts.append(
            f"Inspection ratings run from {bridge.scale.worst:g} (worst) to {bridge.scale.best:g} (best). "
            f"A rating of {bridge.threshold:g} or worse counts as poor."
        )
    return texts


def _verdict(found: Findings) -> str:
    alarms = [alert for alert in found.alerts if alert.severity == "alarm"]
    if not found.nodes:
        return "No node monitors this structure, so this report says nothing of its vibration."
    if alarmed := [each for each in found.nodes if each.node.in_alarm]:
        since = [alert.occurred for alert in alarms if alert.closed is None]
        when = f"since {in_local(min(since))}" if since else "as this report is issued"
        return f"An alarm is open at {_names(alarmed)}, {when}. The structure needs an inspection."
    if alarms or any(each.minutes(State.ALARM) for each in found.installed):
        return "There was an alarm in this period. No alarm is open now."
    judging = [each for each in found.installed if each.minutes(*_VERDICTS)]
    if not judging:
        return "No node gave a verdict in this period, so this report says nothing of the structure's vibration."
    judged_s = sum(each.reported_s * each.minutes(*_VERDICTS) / each.minutes() for each in judging)
    share = judged_s / sum(each.end - each.start for each in found.installed)
    return f"No alarm was raised {_when(found)}. The nodes gave a verdict for {percent(share)} of that time."


def _frequencies(installed: Sequence[NodeFindings]) -> Iterator[str]:
    trends = [
        (each.node.id, trend)
        for each in installed
        for trend in each.trends
        if math.isfinite(trend.latest.against_baseline)
    ]
    if not trends:
        return
    node, trend = max(trends, key=lambda pair: abs(pair[1].latest.against_baseline))
    yield (
        f"Of the latest frequencies, the furthest from its baseline is {trend.title} at {node}, "
        f"at {percent_change(trend.latest.against_baseline, 1)}. Temperature moves frequencies too."
    )
    node, trend = min(trends, key=lambda pair: pair[1].worst.against_baseline)
    yield (
        f"The worst single measurement was of {trend.title} at {node}, "
        f"at {percent_change(trend.worst.against_baseline, 1)}, on {day_of(trend.worst.time)}."
    )


def _subjects(alerts: Sequence[ListedAlert]) -> str:
    """Each kind once, with its nodes, and those of alarms first."""
    nodes: dict[str, set[str]] = {}
    for alert in sorted(alerts, key=lambda alert: alert.severity != "alarm"):
        nodes.setdefault(kind_in_words(alert.kind), set()).add(alert.node)
    return "; ".join(f"{kind} at {', '.join(sorted(names))}" for kind, names in nodes.items())


def _when(found: Findings) -> str:
    since = min(each.start for each in found.installed)
    return (
        f"since the first report, on {day_of(since)}"
        if since > found.period.start
        else "in this period"
    )


def _names(some: Sequence[NodeFindings]) -> str:
    return ", ".join(each.node.id for each in some)
