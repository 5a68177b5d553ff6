"""The conditions that time alone can bring about. Each is a pure function, and gives None if it cannot be told."""

from dataclasses import dataclass

from spanwatch_host.hub.domain.loggers import explain_stopped_files
from spanwatch_host.hub.domain.nodes import SILENT_AFTER_S, NodeContact
from spanwatch_host.reporting.local_time import in_local
from spanwatch_shared.detector.reports import REPORT_S, State

ALERT_AFTER_S = SILENT_AFTER_S + 1.25 * REPORT_S
"""Nodes that lose one uplink were last heard up to a report apart. Waiting this long raises them all together."""
WARMING_FOR_S = 3 * 3600.0
"""Longer than the longest window that a model can have."""
ENDED = ""
"""A condition gives this once it has ended, and while it holds, the words for it."""
_NEVER_WARM = (
    "The logger's files come, but have given no verdict since {since}. "
    "They may be shorter than the model's window, with gaps between them."
)


@dataclass(frozen=True)
class Moment:
    now: float
    is_listening: bool
    """Whether the hub has been up for long enough that nodes could have found it."""
    is_any_overdue: bool
    """Whether some live sensor's silence, which has no alert yet, has lasted for `ALERT_AFTER_S`."""


def silent(node: NodeContact, at: Moment) -> str | None:
    """A node that is not heard, or whose logger's files have stopped. One never heard is not yet installed."""
    if node.last_seen is None:
        return None
    if node.logger:
        if node.have_files_stopped(at.now):
            return explain_stopped_files(node.logger, node.last_seen) if at.is_listening else None
        return None if node.is_catching_up(at.now) else ENDED
    if node.last_seen >= at.now - node.allowance_s:
        return ENDED
    if not (at.is_listening and at.is_any_overdue):
        return None
    return f"Not heard since {in_local(node.last_seen)}. Check its power and its uplink."


def no_verdict(node: NodeContact, at: Moment) -> str | None:
    """A node that is heard, if only for seconds at a time, and judges nothing."""
    judged_until = (node.verdict_time or 0) if node.logger else at.now
    is_stuck = node.warming_since is not None and node.warming_since < judged_until - WARMING_FOR_S
    if node.logger:
        if not node.is_current(at.now):
            return None  # Its files have stopped, which is a silence, or they are old ones.
        return _NEVER_WARM.format(since=in_local(node.warming_since)) if is_stuck else ENDED
    if not is_stuck and node.is_current(at.now):
        return ENDED
    if node.last_seen is None or node.last_seen < at.now - ALERT_AFTER_S or not at.is_listening:
        return None
    if (
        not is_stuck
        and node.last_seen < max(node.verdict_time or 0, node.heard_since or 0) + ALERT_AFTER_S
    ):
        return None
    last = node.warming_since or node.verdict_time
    return (
        f"The node is heard, but has given no verdict{f' since {in_local(last)}' if last else ''}. "
        "It may be restarting again and again: check its power, its clock and its log."
    )


def unmeasured(node: NodeContact, at: Moment) -> str | None:
    """A measure that has a limit, and that the node's reports no longer give."""
    if not node.missing_measures:
        return ENDED
    if node.state == State.SENSOR_FAULT:
        return None
    return f"{node.missing_in_words} Check that sensor, or take the limit away."
