"""A node, as pages, the API and reports show it."""

import re
from dataclasses import dataclass, fields
from typing import Any

from spanwatch_host.reporting.wording import STATES

_CONCERN = list(STATES)
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    structure: str
    online: bool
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
    status: dict[str, Any]
    """The fields of its last `Status`; none if it has sent none."""

    @property
    def model_id(self) -> str:
        return str(self.status.get("model_id", ""))

    @property
    def needs_attention(self) -> bool:
        return bool(self.in_alarm or self.open_alerts or self.state not in ("healthy", "warming_up", "revoked"))


NODE_COLUMNS = [each.name for each in fields(Node) if each.name != "status"]


def by_name(node: Node) -> list[str]:
    """Sort as people count: Bridge 2 comes before Bridge 10."""
    return [_NUMBER.sub(lambda digits: digits[0].zfill(20), name) for name in (node.structure, node.id)]


def by_concern(node: Node) -> tuple[object, ...]:
    """Sort the worst first."""
    return not node.in_alarm, not node.needs_attention, _CONCERN.index(node.state), *by_name(node)
