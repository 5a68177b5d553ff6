"""Keeps the episodes true to what nodes say and to what the hub's own checks find."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy

from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.catalogue import kind_named
from spanwatch_host.hub.domain.alerts.episodes import (
    ConditionHistory,
    Episode,
    Observation,
    Place,
    Sighting,
    begin,
)
from spanwatch_host.hub.domain.alerts.observations import of_state
from spanwatch_host.hub.store import alerts, episodes, nodes
from spanwatch_shared.protocol.messages import MAX_COUNT
from spanwatch_shared.protocol.topics import HUB

_Condition = tuple[str, str]
"""A kind and a side."""
_FOR_EVER: Place = (MAX_COUNT,)


class EpisodeWriter:
    """It must be replaced if a transaction fails."""

    def __init__(self) -> None:
        self._horizons: dict[str, dict[_Condition, Place]] = {}
        """For each node: past this place, a condition that does not hold changes none of its episodes."""

    def is_settled(self, connection: Connection, node: str, place: Place) -> bool:
        """Say whether, from this place on, a message in which nothing holds can be passed over. Nearly all are."""
        if node not in self._horizons:
            self._horizons[node] = {}
            self._move_horizons(node, episodes.newest_of_each_condition(connection, node))
        return all(horizon <= place for horizon in self._horizons[node].values())

    def add(
        self,
        connection: Connection,
        node: str,
        sightings: Iterable[Sighting],
        reports: Mapping[Place, float],
    ) -> None:
        """Fold sightings in, before the node's newest verdict moves on to them.

        `reports` has the place and the time of every report that came with them.
        """
        horizons = self._horizons[node]
        by_condition: dict[_Condition, list[Sighting]] = {
            key: [] for key in horizons if horizons[key] == _FOR_EVER
        }
        for sighting in sightings:
            by_condition.setdefault(
                (sighting.observation.kind, sighting.observation.side), []
            ).append(sighting)
        for condition, seen in by_condition.items():
            horizon = horizons.get(condition, ())
            if horizon == _FOR_EVER or any(
                each.place < horizon or each.observation.holds for each in seen
            ):
                self._add_to_condition(connection, node, condition, seen, reports)

    def _add_to_condition(
        self,
        connection: Connection,
        node: str,
        condition: _Condition,
        seen: list[Sighting],
        reports: Mapping[Place, float],
    ) -> None:
        kind, side = condition
        times = [each.time for each in seen] or [0.0]
        found = episodes.around(connection, node, kind, side, min(times), max(times))
        before = {episode.id: deepcopy(episode) for episode in found}
        heard_up_to, state = nodes.newest_verdict(connection, node)
        is_clear_there = state is not None and Observation(
            kind, holds=False, side=side
        ) in of_state(state)
        history = ConditionHistory(
            node, found, kind_named(kind).rejoin_s, heard_up_to, is_clear_there
        )
        by_place = {sighting.place: sighting for sighting in seen}
        for place in sorted({*by_place, *reports}):
            if place in by_place:
                history.add(by_place[place])
            else:
                history.pass_by(place, reports[place])
        for episode in history.episodes:
            if episode != before.get(episode.id):
                episodes.save(connection, episode)
        self._horizons[node].pop(condition, None)
        self._move_horizons(node, history.episodes)

    def _move_horizons(self, node: str, found: Sequence[Episode]) -> None:
        horizons = self._horizons[node]
        for episode in found:
            if episode.bounds.last and not episode.is_moment:
                horizon = _FOR_EVER if episode.bounds.cleared is None else episode.bounds.cleared
                horizons[episode.kind, episode.side] = max(
                    horizon, horizons.get((episode.kind, episode.side), ())
                )


def note(
    connection: Connection,
    node: str,
    observation: Observation,
    time: float,
    *,
    is_news: bool = True,
) -> None:
    """Store what a check of the hub's own has found. Its alerts about itself are on the node `HUB`.

    A condition that `is_news` of nothing still keeps its alert from being closed.
    """
    standing = episodes.standing_one(connection, node, observation.kind, observation.side)
    if (
        standing
        and observation.holds
        and standing.is_doubtful
        and kind_named(observation.kind).while_standing
    ):
        standing.end(standing.last_time)
        episodes.save(connection, standing)
        standing = None
    if standing and not observation.is_moment:
        if observation.holds:
            standing.hold(observation, time)
        else:
            standing.end(time)
        episodes.save(connection, standing)
    elif observation.holds:
        if not kind_named(observation.kind).is_news_again and alerts.open_of_kind(
            connection, node, observation.kind
        ):
            return
        if node == HUB:
            nodes.add_hub(connection)
        episode = begin(node, observation, time)
        episode.told_magnitude = None if is_news else episode.magnitude
        episodes.save(connection, episode)


def warn(connection: Connection, node: str, kind: str, message: str, now: float) -> None:
    """Store something that has happened once, and that a person should hear of."""
    note(connection, node, Observation(kind, True, message, is_moment=True), now)


def follow(connection: Connection, node: str, kind: str, problem: str, now: float) -> None:
    """Store that a check has found this `problem` or, if that is empty, that there is none."""
    note(connection, node, Observation(kind, bool(problem), problem), now)
