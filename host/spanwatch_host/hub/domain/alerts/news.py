"""What an episode does to an alert: whether it is news, and what an acknowledgement or a shelving covers.

An acknowledgement covers only the episodes that had begun by then. Shelving also covers repeats of a warning, unless
they are clearly larger than what people were told. Nothing covers a new alarm, or one that has clearly grown.
"""

from collections.abc import Sequence
from dataclasses import replace

from spanwatch_host.hub.domain.alerts.catalogue import DAMAGE, AlertKind
from spanwatch_host.hub.domain.alerts.episodes import STEP_UP, Episode
from spanwatch_host.hub.domain.alerts.records import StoredAlert
from spanwatch_shared.protocol.messages import Severity

_SAME_CHANGE_S = 3600.0
"""A further node's alarm so soon after the last is no news to people who have yet to take the alert up."""


def is_quieted(
    kind: AlertKind, episode: Episode, maintenance: Sequence[tuple[float, float]], now: float
) -> bool:
    """Say whether what is due of an episode happened in the maintenance that is going on, given each one's two ends."""
    since = now
    for start, end in sorted(maintenance, reverse=True):
        if start <= since <= end and (since < now or now < end):
            since = min(start, now - 1e-6)
    happened = (
        episode.started
        if episode.told_magnitude is None
        else episode.bounds.grew or episode.peak_time
    )
    return kind.is_quiet_in_maintenance and since < now and since <= happened


def opened_by(episode: Episode, now: float) -> StoredAlert:
    alert = StoredAlert(
        episode.node, episode.kind, episode.severity, now, now, episode.started, episode.started
    )
    return _told(alert, episode, episode.message)


def filed_in_past(episode: Episode) -> StoredAlert:
    """Make the alert of an episode that was over long before the hub learnt of it. It carries no notice."""
    alert = opened_by(episode, episode.started)
    return replace(alert, notice=0, alarm_notice=0, id=episode.alert)


def raised_again(
    alert: StoredAlert, episode: Episode, now: float, *, is_further_node: bool
) -> StoredAlert:
    """Count a new episode into the open alert of its kind."""
    alert = replace(alert, occurred=min(alert.occurred, episode.started))
    is_shelved = (alert.shelved_until or 0) > now
    is_larger = episode.magnitude >= STEP_UP * alert.told_magnitude and episode.magnitude > 0
    is_taken_up = bool(alert.acknowledged or alert.shelved_until)
    if (
        is_further_node
        and not (is_taken_up or is_larger)
        and now < alert.last_raised + _SAME_CHANGE_S
    ):
        return replace(alert, magnitude=max(alert.magnitude, episode.magnitude))

    alert = replace(alert, last_raised=now, times_raised=alert.times_raised + 1)
    message = _said_by(episode, alert, episode.message)
    if episode.severity == Severity.ALARM or is_larger or episode.side != alert.side:
        return _told(alert, episode, message)
    if not is_shelved and (alert.acknowledged is not None or episode.magnitude > alert.magnitude):
        return _told(alert, episode, message)
    if (
        episode.magnitude < alert.magnitude
    ):  # A smaller shock must not hide a larger one that nobody has seen.
        return alert
    return replace(
        alert, message=message, magnitude=episode.magnitude, last_occurred=episode.peak_time
    )


def grown(alert: StoredAlert, episode: Episode, now: float) -> StoredAlert:
    """Tell people again, past any acknowledging or shelving, of an episode that has clearly grown."""
    if episode.kind != DAMAGE.name:
        alert = replace(alert, last_raised=now, times_raised=alert.times_raised + 1)
        return _told(alert, episode, episode.message)
    message = f"The score has grown from {episode.told_magnitude:.1f} to {episode.magnitude:.1f}. {episode.message}"
    return _told(replace(alert, last_raised=now), episode, _said_by(episode, alert, message))


def _told(alert: StoredAlert, episode: Episode, message: str) -> StoredAlert:
    """Make an alert news, with what this episode says."""
    notice = alert.notice + 1
    is_alarm = episode.severity == Severity.ALARM
    return replace(
        alert,
        severity=episode.severity if is_alarm else alert.severity,
        side=episode.side,
        message=message,
        magnitude=episode.magnitude,
        told_magnitude=episode.magnitude,
        last_occurred=episode.peak_time,
        acknowledged=None,
        shelved_until=None,
        notice=notice,
        alarm_notice=notice if is_alarm else alert.alarm_notice,
    )


def _said_by(episode: Episode, alert: StoredAlert, message: str) -> str:
    """Add the node's name, where the alert is on another."""
    return message if episode.node == alert.node else f"At {episode.node}: {message}"
