"""A node: what is stored of it, and how pages, the API and reports show it."""

import re
from dataclasses import dataclass, fields
from typing import Any

import msgspec

from spanwatch_host.hub.domain.loggers import Logger, explain_stopped_files
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import STATES, kind_in_words
from spanwatch_shared.detector.reports import State

SILENT_AFTER_S = 180.0
"""For a live sensor. A node that follows a logger has this beyond the wait for its files."""
UNMEASURED_AFTER_S = 1200.0
"""Of reports without a measure that has a limit."""
_CONCERN = list(STATES)
_NUMBER = re.compile(r"\d+")


class NodeVerdict(msgspec.Struct, gc=False):
    state: State
    time: float
    score: float | None
    reason: str
    has_model: bool = True


@dataclass(frozen=True, slots=True)
class NodeContact:
    """When a node was last heard, and what it last said."""

    id: str
    last_seen: float | None
    heard_since: float | None
    """Since when it has been heard. A silence starts this afresh only if there was a verdict before it."""
    state: str | None
    verdict_time: float | None
    warming_since: float | None
    missing_measures: tuple[tuple[str, float], ...] = ()
    """Those that have a limit and have stopped arriving, each with the time at which it last did."""
    logger: Logger | None = None
    """None for a live sensor."""

    @property
    def allowance_s(self) -> float:
        """Give the time for which it may bring no verdict."""
        return SILENT_AFTER_S + (self.logger.wait_s if self.logger else 0.0)

    @property
    def missing_in_words(self) -> str:
        return " ".join(
            f"No report has given {measure} since {in_local(time)}, so its limit watches nothing."
            for measure, time in self.missing_measures
        )

    def is_current(self, now: float) -> bool:
        """Say whether its newest verdict still counts."""
        if self.verdict_time is None:
            return False
        since = self.logger.waiting_since if self.logger else self.verdict_time
        return since > now - self.allowance_s

    def is_catching_up(self, now: float) -> bool:
        """Say whether it is working through files that are too old for their verdicts to count."""
        if self.logger is None or self.is_current(now):
            return False
        return self.logger.is_in_burst(self.logger.newest_received, now)

    def have_files_stopped(self, now: float) -> bool:
        """Say whether its logger's files are overdue, be the node connected or not."""
        if self.logger is None or self.is_catching_up(now):
            return False
        return self.logger.waiting_since <= now - self.allowance_s


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    structure: str
    online: bool
    """Whether it is heard or, if it follows a logger, whether the files come as usual."""
    state: str
    """The detector's, while its verdict is recent. Otherwise `silent`, `no_verdict`, `warming_up` or `revoked`."""
    score: float | None
    why: str
    last_state: str | None
    verdict_time: float | None
    in_alarm: bool
    last_seen: float | None
    open_alerts: int
    open_alarms: int
    maintenance_until: float | None
    refused: int
    flash_counter: int
    position_m: float | None
    span: str
    verdict_age_s: float | None
    file_interval_s: float | None
    """How often its logger's files come. None for a live sensor."""
    status: dict[str, Any]
    """The fields of its last `Status`; none if it has sent none."""

    @property
    def model_id(self) -> str:
        return str(self.status.get("model_id", ""))

    @property
    def has_only_open_alarm(self) -> bool:
        """Say whether an alarm, such as that of an owner's limit, is open while the detector finds nothing as grave."""
        return bool(self.open_alarms) and self.state in ("healthy", "watch")

    @property
    def state_in_words(self) -> str:
        """Name its state for people, who must never read "Healthy" beside an open alarm."""
        return "Alarm open" if self.has_only_open_alarm else STATES[self.state].name

    @property
    def needs_attention(self) -> bool:
        return bool(
            self.in_alarm
            or self.open_alerts
            or self.state not in ("healthy", "warming_up", "revoked")
        )


NODE_COLUMNS = [each.name for each in fields(Node) if each.name != "status"]


def by_name(node: Node) -> list[str]:
    """Sort as people count: Bridge 2 comes before Bridge 10."""
    return [
        _NUMBER.sub(lambda digits: digits[0].zfill(20), name) for name in (node.structure, node.id)
    ]


def by_concern(node: Node) -> tuple[object, ...]:
    """Sort the worst first."""
    return not node.in_alarm, not node.needs_attention, _CONCERN.index(node.state), *by_name(node)


def shown_state(contact: NodeContact, now: float, *, is_online: bool, is_revoked: bool) -> str:
    """Give a node's state. It is `healthy` only by a recent verdict, and with every measure that has a limit."""
    if not is_online:
        return "revoked" if is_revoked else "silent"
    if contact.state is None or not contact.is_current(now):
        is_starting = contact.logger or (contact.heard_since or 0) > now - contact.allowance_s
        return "warming_up" if is_starting else "no_verdict"
    return (
        "no_verdict"
        if contact.state == State.HEALTHY and contact.missing_measures
        else contact.state
    )


def explain_state(
    contact: NodeContact, state: str, reason: str, alarm: NodeVerdict | None, now: float
) -> str:
    """Say why a node is in its state. `reason` is that of its newest verdict, and `alarm` the one that stands."""
    said = reason if state == contact.state and state != State.HEALTHY else ""
    if contact.logger and state == "silent":
        said = explain_stopped_files(contact.logger, contact.last_seen)
    elif state == "warming_up" and contact.is_catching_up(now):
        said = f"It is reading the logger's earlier files, and has reached {in_local(contact.verdict_time)}."
    if alarm and state not in ("alarm", "revoked"):
        return (
            f"Its last verdict, at {in_local(alarm.time)}, was alarm. {alarm.reason} {said}".strip()
        )
    if state == "silent" and contact.last_seen is None:
        return "It is enrolled, but has never been heard."
    if state == "no_verdict" and contact.missing_measures:
        return contact.missing_in_words
    return said or STATES[state].meaning


def explain_open_alert(state: str, kind: str, occurred: float, *, is_alarm: bool) -> str:
    """Name a node's gravest open alert, where its state does not account for it."""
    if (is_alarm and state != "alarm") or state in ("healthy", "warming_up", "revoked"):
        return f"The {kind_in_words(kind)} alert of {in_local(occurred)} is still open."
    return ""
