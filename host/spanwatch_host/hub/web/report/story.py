"""What happened to a structure in a report's period, in order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from spanwatch_host.hub.services.structures import sentences
from spanwatch_host.hub.web.report.findings import Findings
from spanwatch_host.reporting.local_time import as_end, day_of, in_local
from spanwatch_host.reporting.wording import (
    DONE,
    HISTORY,
    counted,
    kind_in_words,
    signed,
    states_in_words,
)

_MOST_IN_BRIEF = 6
_STATE_NOW = re.compile(r"^The state is now [^.]*\.\s*")


@dataclass(frozen=True)
class Happening:
    time: float
    node: str
    what: str
    alert: int | None = None
    person: str = ""
    reason: str = ""


def happenings(found: Findings) -> list[Happening]:
    """List the alerts, what people did, and the new baselines, oldest first."""
    return sorted(_unsorted(found), key=lambda each: each.time)


def _unsorted(found: Findings) -> Iterator[Happening]:
    for alert in found.alerts:
        what = f"{alert.severity.capitalize()}: {kind_in_words(alert.kind)}"
        yield Happening(alert.occurred, alert.node, what, alert.id)
    for entry in found.log:
        what = f"Alert {DONE[entry.action]}{_until(entry.action, entry.until)}"
        person = signed(entry.person, entry.account)
        yield Happening(entry.time, entry.node, what, entry.alert, person, entry.reason)
    for record in found.history:
        what = HISTORY[record.action] + _until(record.action, record.until)
        yield Happening(record.time, record.node, what, None, record.person, record.reason)
    for baseline in found.baselines:
        if not baseline.is_of_ratios:
            yield Happening(baseline.time, baseline.node, sentences.baseline_change(baseline))


def _until(action: str, until: float | None) -> str:
    return f" until {as_end(until)}" if action in ("shelve", "maintenance") else ""


def quoted(message: str) -> str:
    """Quote an alert's message, whose present tense is of its own time and not of the report's."""
    return f"It said at the time: “{states_in_words(message)}”" if message else ""


def in_brief(found: Findings) -> list[str]:
    """Tell of the alarms and the new baselines, in order. A long story keeps its latest part."""
    told: list[tuple[float, str]] = []
    for alarm in found.alarms:
        what = f"{kind_in_words(alarm.kind)} alarm at {alarm.node}"
        reason = _STATE_NOW.sub("", alarm.message)
        told.append((alarm.occurred, f"{what}. {quoted(reason)}".strip()))
        if alarm.closed is not None:
            told.append((alarm.closed, f"the {what} was closed."))
    by_day = groupby(
        found.baselines, lambda each: (day_of(each.time), sentences.baseline_change(each))
    )
    for (_, change), group in by_day:
        alike = list(group)
        nodes = ", ".join(dict.fromkeys(each.node for each in alike))
        told.append((alike[0].time, f"{change.lower()} at {nodes}."))
    said = [f"{in_local(time)}: {what}" for time, what in sorted(told)]
    if left_out := len(said[:-_MOST_IN_BRIEF]):
        return [
            f"“What happened” has {counted(left_out, 'earlier event')}.",
            *said[-_MOST_IN_BRIEF:],
        ]
    return said
