"""The conditions that a node's reports and alerts show to hold, or to have ended."""

from collections.abc import Sequence

from spanwatch_host.hub.domain.alerts.catalogue import DAMAGE, SENSOR_FAULT
from spanwatch_host.hub.domain.alerts.episodes import Observation
from spanwatch_host.hub.domain.limits import OwnLimit
from spanwatch_shared.detector.indicators import ALARM_SCORE
from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.protocol.messages import ENDS_ALARM, STATE_ALERTS, Alert, Severity
from spanwatch_shared.spreadsheet import printable

_MOST_KIND_LETTERS = 64
_NO_ALARM = Observation(DAMAGE.name, holds=False)
_NO_FAULT = Observation(SENSOR_FAULT.name, holds=False)
_ALL_CLEAR = (_NO_ALARM, _NO_FAULT)


def observe(body: Report | Alert, limits: Sequence[OwnLimit] = ()) -> Sequence[Observation]:
    if isinstance(body, Report):
        found = of_state(body.state, body.score, body.reason)
        return (
            [*found, *(each for limit in limits for each in limit.observe(body))]
            if limits
            else found
        )
    found = of_state(body.state, body.score, body.message) if body.state else ()
    is_its_state = body.state in STATE_ALERTS and STATE_ALERTS[body.state][0] == body.kind
    if body.severity is Severity.INFO or is_its_state:
        return found
    magnitude = (body.score if body.severity is Severity.ALARM else body.peak) or 0.0
    kind = printable(body.kind[:_MOST_KIND_LETTERS])
    return [*found, Observation(kind, True, body.message, body.severity, magnitude, is_moment=True)]


def of_state(state: State, score: float | None = None, reason: str = "") -> Sequence[Observation]:
    """A state in which the structure is not measured says nothing of an alarm."""
    if state in ENDS_ALARM:
        return _ALL_CLEAR
    if state is State.ALARM:
        magnitude = max(score or 0.0, ALARM_SCORE)
        return Observation(
            DAMAGE.name, True, reason or "The node is in alarm.", Severity.ALARM, magnitude
        ), _NO_FAULT
    if state is State.SENSOR_FAULT:
        return (Observation(SENSOR_FAULT.name, True, reason or "The sensor has a fault."),)
    return (_NO_FAULT,)
