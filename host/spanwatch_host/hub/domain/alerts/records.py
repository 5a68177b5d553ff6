"""Alerts, and the log of what people did about them, as pages, the API and reports show them."""

from dataclasses import dataclass, fields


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
