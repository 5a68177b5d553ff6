"""Stands in for the store while that fails, so that alarms still reach people, each episode once.

`.standby.json` holds what that takes: a copy of the limits, maintenance and standing episodes, and who has been told of
what since. It is only ever an aid. Without it nothing but a limit is missed, and some messages come twice.
"""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import msgspec
from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.catalogue import kind_named
from spanwatch_host.hub.domain.alerts.episodes import (
    STEP_UP,
    Bounds,
    ConditionHistory,
    Episode,
    Observation,
    Sighting,
    begin,
)
from spanwatch_host.hub.domain.alerts.observations import observe, of_state
from spanwatch_host.hub.domain.alerts.records import PendingNotification
from spanwatch_host.hub.domain.limits import OwnLimit
from spanwatch_host.hub.store import episodes, limits, maintenance
from spanwatch_host.hub.store.database import storable
from spanwatch_host.site.folder import write_secret
from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import MAX_COUNT, Alert, Severity
from spanwatch_shared.protocol.topics import HUB

_REMEMBERED_S = 900.0
"""After the store is back, nodes have this long to send again what people were told of without it."""
_MOST_EPISODES = 2000
"""Past this many, only alarms begin new ones."""
_FAILING = Observation(
    "store",
    holds=True,
    message="The hub cannot store anything, and its pages are out of date. Nodes keep their reports, and their alarms "
    "are still passed on. Check the hub's disk and its database.",
)


@dataclass(frozen=True)
class _Told:
    magnitude: float
    time: float


@dataclass
class _Heard:
    """An episode of the outage. One that was standing before it has a `told_magnitude`."""

    episode: Episode
    told: dict[str, _Told] = field(default_factory=dict)
    """By recipient."""


@dataclass
class _Contents:
    limits: dict[str, list[OwnLimit]] = field(default_factory=dict)
    maintenance_until: dict[str, float] = field(default_factory=dict)
    standing: list[Episode] = field(default_factory=list)
    stored_pending: dict[str, list[PendingNotification]] = field(default_factory=dict)
    """By recipient, as the store last gave them."""
    heard: dict[str, list[_Heard]] = field(default_factory=dict)
    """By node."""
    recovered: float | None = None


class Standby:
    """Ingest says what it hears and whether the store fails, and the notifier asks what to send. For any thread."""

    def __init__(self, folder: Path) -> None:
        self.is_active = False
        self._file = folder / ".standby.json"  # Hidden, so that no backup brings an old one back.
        self._lock = threading.Lock()
        self._saved = b""
        self._offered: dict[str, list[tuple[_Heard, float]]] = {}
        """By recipient: what `pending` last gave, at its size then."""
        self._contents = _Contents()
        with suppress(OSError, ValueError, RecursionError, InputError):
            self._saved = self._file.read_bytes()
            self._contents = msgspec.json.decode(self._saved, type=_Contents)

    def copy_from(self, connection: Connection) -> None:
        """Copy what an outage would need, from a store that works."""
        now = time.time()
        own_limits = limits.of_all_nodes(connection)
        until = {
            row.node: row.maintenance_until
            for row in connection.execute(maintenance.in_maintenance(now))
        }
        standing = [
            each for each in episodes.standing(connection) if each.told_magnitude is not None
        ]
        with self._lock:
            contents = self._contents
            contents.limits = own_limits
            contents.maintenance_until = until
            contents.standing = standing
            if contents.heard and not self.is_active:
                contents.recovered = contents.recovered or now
                self._forget_if_old(now)

    def save(self) -> None:
        """Write the file, if it has changed and the disk takes it."""
        with self._lock:
            encoded = msgspec.json.encode(self._contents)
            if encoded != self._saved:
                with suppress(OSError):
                    write_secret(self._file, encoded)
                    self._saved = encoded

    def take_over(self) -> None:
        """Note that the store has failed."""
        now = time.time()
        with self._lock:
            if self.is_active:
                return
            self.is_active = True
            self._forget_if_old(now)
            contents = self._contents
            is_same_outage = bool(contents.heard) and contents.recovered is None
            contents.recovered = None
            contents.heard[HUB] = [_Heard(begin(HUB, _FAILING, now))]
            for episode in () if is_same_outage else contents.standing:
                if all(
                    each.ended is not None
                    for each in self._episodes(episode.node, episode.kind, episode.side)
                ):
                    last = _place(episode.last_time)
                    carried = replace(
                        episode, bounds=Bounds((), last, last, last), is_doubtful=False
                    )
                    contents.heard.setdefault(episode.node, []).append(_Heard(carried))

    def hand_back(self) -> None:
        """Note that the store works again."""
        with self._lock:
            self.is_active = False
            self._contents.recovered = time.time()

    def hear(self, node: str, bodies: Iterable[tuple[float, object]]) -> None:
        """Take what a node has sent, each with its time. While the store works, only the ends of episodes count."""
        if not (self.is_active or node in self._contents.heard):
            return
        with self._lock:
            for made, body in bodies:
                if isinstance(body, Report | Alert):
                    for observation in observe(body, self._contents.limits.get(node, ())):
                        if self.is_active or not observation.holds:
                            self._add(node, observation, made)

    def hear_state(self, node: str, state: State) -> None:
        """Take a node's status, which says that it is in alarm even if its reports are held up."""
        with self._lock:
            for observation in of_state(state) if self.is_active else ():
                known = self._episodes(node, observation.kind, observation.side)
                if observation.holds and all(each.ended is not None for each in known):
                    self._add(node, observation, time.time())

    def note_stored_pending(self, recipient: str, pending: Sequence[PendingNotification]) -> None:
        with self._lock:
            if pending:
                self._contents.stored_pending[recipient] = list(pending)
            else:
                self._contents.stored_pending.pop(recipient, None)

    def stored_pending(self, recipient: str) -> list[PendingNotification]:
        return self._contents.stored_pending.get(recipient, [])

    def pending(self, recipient: str, repeat_s: float) -> list[PendingNotification]:
        """List what a recipient should hear of the outage, with no structure. They have no id."""
        now = time.time()
        found = []
        with self._lock:
            offered = self._offered[recipient] = []
            for heard in chain.from_iterable(
                self._contents.heard.values() if self.is_active else ()
            ):
                episode = heard.episode
                told = heard.told.get(recipient)
                is_news = self._is_news(heard, recipient)
                is_pressing = episode.ended is None and (
                    episode.severity == Severity.ALARM or episode.node == HUB
                )
                if is_news or (told and is_pressing and abs(now - told.time) >= repeat_s):
                    offered.append((heard, episode.magnitude))
                    found.append(_as_pending(episode, is_repeat=not is_news))
        return found

    def record(self, recipient: str) -> None:
        """Note that a recipient has taken what `pending` last gave for it."""
        with self._lock:
            for heard, magnitude in self._offered.pop(recipient, ()):
                heard.told[recipient] = _Told(magnitude, time.time())

    def has_told(self, recipient: str, stored: PendingNotification) -> bool:
        """Say whether an alert that the store has since taken says only what a recipient was told without it."""
        with self._lock:
            alike = [
                each
                for each in self._contents.heard.get(stored.node, ())
                if each.episode.kind == stored.kind
            ]
            is_told = any(
                recipient in each.told and _is_about(stored, each.episode) for each in alike
            )
            return (
                is_told
                and not stored.is_repeat
                and not any(self._is_news(each, recipient) for each in alike)
            )

    def _is_news(self, heard: _Heard, recipient: str) -> bool:
        episode = heard.episode
        kind = kind_named(episode.kind)
        if (
            kind.is_quiet_in_maintenance
            and episode.last_time < self._contents.maintenance_until.get(episode.node, 0)
        ):
            return False
        covering = [heard]
        if (
            episode.is_moment and episode.severity != Severity.ALARM
        ):  # Traffic may shake a node every minute.
            covering = [
                each
                for each in self._contents.heard[episode.node]
                if each.episode.kind == episode.kind
            ]
        sizes = [each.told[recipient].magnitude for each in covering if recipient in each.told]
        if episode.told_magnitude is not None:
            sizes.append(episode.told_magnitude)
        return not sizes or 0 < STEP_UP * max(sizes) <= episode.magnitude

    def _add(self, node: str, observation: Observation, made: float) -> None:
        known = self._episodes(node, observation.kind, observation.side)
        count = len(known)
        history = ConditionHistory(
            node, known, kind_named(observation.kind).rejoin_s, (), is_clear_there=False
        )
        history.add(Sighting(observation, _place(made), min(made, time.time()), is_report=False))
        for episode in history.episodes[count:]:
            if (
                episode.severity == Severity.ALARM
                or sum(map(len, self._contents.heard.values())) < _MOST_EPISODES
            ):
                self._contents.heard.setdefault(node, []).append(_Heard(episode))

    def _episodes(self, node: str, kind: str, side: str) -> list[Episode]:
        of_node = (each.episode for each in self._contents.heard.get(node, ()))
        return [each for each in of_node if (each.kind, each.side) == (kind, side)]

    def _forget_if_old(self, now: float) -> None:
        if abs(now - (self._contents.recovered or now)) > _REMEMBERED_S:
            self._contents.heard = {}
            self._contents.recovered = None


def _place(made: float) -> tuple[int]:
    """Order a node's messages by its clock, since its eras are in the store."""
    return (round(min(max(made * 1000, 0), MAX_COUNT)),)


def _is_about(notification: PendingNotification, episode: Episode) -> bool:
    is_alike = (notification.kind, notification.severity) == (episode.kind, episode.severity)
    return is_alike and episode.started <= notification.last_occurred <= episode.last_time


def _as_pending(episode: Episode, *, is_repeat: bool) -> PendingNotification:
    return PendingNotification(
        id=None,
        node=episode.node,
        structure="",
        kind=episode.kind,
        severity=episode.severity,
        message=storable(episode.message),
        last_occurred=episode.peak_time,
        is_repeat=is_repeat,
    )
