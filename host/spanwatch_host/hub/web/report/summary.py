"""A report's findings in sentences, for a reader who looks at no table."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from spanwatch_host.hub.domain.alerts.records import ListedAlert
from spanwatch_host.hub.services.structures.details import Details
from spanwatch_host.hub.web.report import story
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
    if found.nodes and found.period.last > day_of(found.now):
        yield f"The period ends in the future. This report covers it up to {in_local(found.now)}."
    yield from story.in_brief(found)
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
    if found.details:
        yield from _frequencies(found.details)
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
    for end in bridge.ends():
        if end["component"] in bridge.ever_rated and end["scenario"] == "as_before":
            yield (
                f"{bridge.last_rating(end['component'])} If it is "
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
            f"Inspection ratings run from {bridge.scale.ends}{'' if bridge.scale.grades else ' (best)'}. "
            f"A rating of {bridge.scale.label(bridge.threshold)} or worse counts as poor."
        )
    return texts


def _verdict(found: Findings) -> str:
    """Give the verdict on the period and, since an open alarm must not be missed, that of today."""
    if not found.nodes:
        return "No node monitors this structure, so this report says nothing of its vibration."
    alarmed = [each for each in found.nodes if each.node.in_alarm]
    if not alarmed:
        return _of_period(found) + (" No alarm is open now." if _had_alarm(found) else "")
    since = [alert.occurred for alert in found.alarms if alert.closed is None]
    when = f"since {in_local(min(since))}" if since else "as this report is issued"
    today = f"An alarm is open at {_names(alarmed)}, {when}. The structure needs an inspection."
    is_of_period = found.details and (since or not found.is_over)
    return today if is_of_period else f"{_of_period(found)} {today}"


def _had_alarm(found: Findings) -> bool:
    return bool(found.alarms) or any(each.minutes(State.ALARM) for each in found.installed)


def _of_period(found: Findings) -> str:
    if found.details is None:
        return "There is no data for this period, so this report says nothing of the structure's vibration in it."
    if _had_alarm(found):
        return "There was an alarm in this period."
    judging = [each for each in found.installed if each.minutes(*_VERDICTS)]
    if not judging:
        return "No node gave a verdict in this period, so this report says nothing of the structure's vibration."
    judged_s = sum(each.reported_s * each.minutes(*_VERDICTS) / each.minutes() for each in judging)
    share = judged_s / sum(each.end - each.start for each in found.installed)
    return f"No alarm was raised {_when(found)}. The nodes gave a verdict for {percent(share)} of that time."


def _frequencies(found: Details) -> Iterator[str]:
    """Quote the table of modes, which the structure's page has too."""
    modes = [each for each in found.modes if math.isfinite(each.worst.reading.against_baseline)]
    if not modes:
        return
    lowest = min(modes, key=lambda each: each.worst.reading.rank())
    worst = lowest.worst.reading
    yield (
        f"The worst single measurement was of {lowest.mode.name} at {lowest.worst.node}, "
        f"at {percent_change(worst.against_baseline)}, on {day_of(worst.time)}."
    )
    mode = min((each.mode for each in modes), key=lambda each: each.latest.reading.rank())
    latest = mode.latest.reading
    yield (
        f"Of the latest frequencies, the lowest against its baseline is {mode.name} at {mode.latest.node}, "
        f"at {percent_change(latest.against_baseline)}, on {day_of(latest.time)}. Temperature moves frequencies too."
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
