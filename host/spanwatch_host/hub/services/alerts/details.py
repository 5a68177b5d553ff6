"""All that is known of one alert, for its page and the API."""

from dataclasses import dataclass

from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.catalogue import kind_named
from spanwatch_host.hub.domain.alerts.records import ListedAlert, LogEntry
from spanwatch_host.hub.domain.alerts.triage import TriageNote
from spanwatch_host.hub.services.alerts.triage_sentences import in_full
from spanwatch_host.hub.store import alerts, episodes, raw_signal, triage
from spanwatch_shared.protocol.captures import Cause
from spanwatch_shared.protocol.messages import SHOCK, Severity

MOST_EPISODES = 200
_NEAR_S = 90.0
"""A waveform so near an episode is of it."""


@dataclass(frozen=True)
class ListedEpisode:
    node: str
    started: float
    ended: float | None
    is_moment: bool
    peak_time: float
    magnitude: float
    message: str


@dataclass(frozen=True)
class Waveform:
    node: str
    id: int
    """That of the node's capture."""
    time: float
    seconds: float


@dataclass(frozen=True)
class AlertDetails:
    alert: ListedAlert
    action: str
    triage: TriageNote | None
    triage_in_words: dict[str, str]
    episode_count: int
    episodes: list[ListedEpisode]
    """The latest, newest first."""
    log: list[LogEntry]
    waveforms: list[Waveform]


def details_of(connection: Connection, number: int, now: float) -> AlertDetails | None:
    found = alerts.by_id(connection, [number], now)
    if not found:
        return None
    alert = found[0]
    note = triage.note_of(connection, number)
    counted = episodes.of_alert(connection, number)
    latest = [
        ListedEpisode(
            each.node,
            each.started,
            each.ended,
            each.is_moment,
            each.peak_time,
            each.magnitude,
            each.message,
        )
        for each in counted[::-1][:MOST_EPISODES]
    ]
    has_waveforms = alert.kind == SHOCK or alert.severity == Severity.ALARM
    return AlertDetails(
        alert=alert,
        action=kind_named(alert.kind).action,
        triage=note,
        triage_in_words=in_full(note) if note else {},
        episode_count=len(counted),
        episodes=latest,
        log=triage.log_of(connection, number),
        waveforms=_waveforms(connection, latest, alert.kind) if has_waveforms else [],
    )


def _waveforms(connection: Connection, latest: list[ListedEpisode], kind: str) -> list[Waveform]:
    cause = Cause.EVENT if kind == SHOCK else Cause.ALARM
    found = []
    for node in {each.node for each in latest}:
        own = [each for each in latest if each.node == node]
        for capture in raw_signal.list_captures(connection, node, [cause]):
            if any(_overlaps(each, capture["time"], capture["end"]) for each in own):
                found.append(Waveform(node, capture["id"], capture["time"], capture["seconds"]))
    return sorted(found, key=lambda each: (-each.time, each.node))


def _overlaps(episode: ListedEpisode, start: float, end: float) -> bool:
    return end >= episode.started - _NEAR_S and (
        episode.ended is None or start <= episode.ended + _NEAR_S
    )
