"""Alerts, and the log of what people did about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum

from spanwatch_host.hub.domain.alerts.triage import TriageNote


class Action(StrEnum):
    ACKNOWLEDGE = "acknowledge"
    SHELVE = "shelve"
    CLOSE = "close"


@dataclass(frozen=True)
class Handling:
    person: str
    reason: str
    until: float | None = None
    """For shelving: a Unix time."""
    account: str | None = None
    versions: Mapping[int, int] = field(default_factory=dict)
    """Each alert's `version` when the person chose it."""


@dataclass(frozen=True, slots=True)
class StoredAlert:
    """What the reconciler reads and writes of an open alert."""

    node: str
    kind: str
    severity: str
    opened: float
    last_raised: float
    occurred: float
    last_occurred: float
    times_raised: int = 1
    message: str = ""
    magnitude: float = 0.0
    """The score or peak that its message is of."""
    told_magnitude: float = 0.0
    side: str = ""
    """These two are of the episode that people were last told of."""
    acknowledged: float | None = None
    shelved_until: float | None = None
    notice: int = 0
    """It rises whenever people must be told afresh."""
    alarm_notice: int = 0
    """The last notice of an alarm, which reaches every target whatever people have done about it meanwhile."""
    id: int | None = None


@dataclass(frozen=True, slots=True)
class PendingNotification:
    """An alert as a message needs it. One that the store could not take has no id."""

    id: int | None
    node: str
    structure: str
    kind: str
    severity: str
    message: str
    last_occurred: float
    notice: int = 1
    times_raised: int = 1
    is_repeat: bool = False
    handled_by: str = ""
    """Who has acknowledged, shelved or closed this alarm before its message could go."""
    triage: TriageNote | None = None
    """None until one has been made for this notice."""


@dataclass(frozen=True, slots=True)
class ListedAlert:
    id: int
    node: str
    kind: str
    severity: str
    message: str
    opened: float
    last_raised: float
    """When the hub first and last learnt of it."""
    times_raised: int
    closed: float | None
    acknowledged: float | None
    shelved_until: float | None
    occurred: float
    last_occurred: float
    """When it first and last happened at the node."""
    structure: str
    status: str
    """`new`, `acknowledged`, `shelved` or `closed`."""
    closed_by: str | None
    closed_because: str | None
    handled: float | None
    """This and the next four are of the last entry in its log."""
    handled_by: str | None
    handled_account: str | None
    handled_because: str | None
    handled_until: float | None
    version: int
    """It rises with each entry in its log, and when it is news again."""


@dataclass(frozen=True, slots=True)
class LogEntry:
    id: int
    alert: int
    time: float
    action: str
    person: str
    reason: str
    until: float | None
    account: str | None
    """None where a token was used, and so `person` is only what somebody typed."""
    node: str
    kind: str
    structure: str


ALERT_COLUMNS = [each.name for each in fields(ListedAlert)]
LOG_COLUMNS = [each.name for each in fields(LogEntry)]
