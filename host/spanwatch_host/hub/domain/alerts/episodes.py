"""An episode is one unbroken holding of a condition at a node. What a node says is folded into them, in any order."""

from dataclasses import dataclass, field, replace
from typing import TypeAlias

from spanwatch_shared.protocol.messages import Severity

STEP_UP = 1.5
"""A score or peak this many times the one that people were told of is news. Traffic moves a score by less."""
_LOST_MESSAGES = 10
_LOST_S = 600.0
"""An alarm takes so many reports, and so long, to end. Where as much is missing, it may have ended and come back."""

Place: TypeAlias = tuple[int, ...]
"""In a node's own order, which no clock upsets: its era, its run's number and id, and the message's `seq`."""


@dataclass(frozen=True, slots=True)
class Observation:
    """That a condition holds, or has ended. Where that cannot be told, there is no observation."""

    kind: str
    holds: bool
    message: str = ""
    severity: Severity = Severity.WARNING
    magnitude: float = 0.0
    side: str = ""
    """Which of the kind's conditions, if it has several: a limit has an upper and a lower one."""
    is_moment: bool = False
    """Whether it is over as it begins, as a shock is."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """An observation, with where and when the node made it."""

    observation: Observation
    place: Place
    time: float
    is_report: bool


@dataclass
class Bounds:
    """It holds from `first` to `last`. It is known not to at `clear_before` and at `cleared`, nor beyond them."""

    clear_before: Place = ()
    first: Place = ()
    peak: Place = ()
    last: Place = ()
    cleared: Place | None = None
    last_magnitude: float = 0.0
    """At `last`, or 0 if that is not known."""
    grew: float | None = None
    """The earliest time at which it was clearly larger than what people have been told."""
    heard: Place = ()
    heard_time: float = 0.0
    """The latest report that could not tell whether it holds. What lies before that was not lost."""
    is_sealed: bool = False
    """Whether its alert was closed, or its limit changed, so that a return is a new episode however soon it comes."""

    def contain(self, place: Place) -> bool:
        return self.clear_before < place and (self.cleared is None or place < self.cleared)


@dataclass
class Episode:
    node: str
    kind: str
    side: str
    severity: str
    message: str
    magnitude: float
    """These two are of its peak."""
    started: float
    peak_time: float
    last_time: float
    ended: float | None
    is_moment: bool
    bounds: Bounds = field(default_factory=Bounds)
    told_magnitude: float | None = None
    """None until it has been counted into an alert."""
    is_due: bool = True
    """Whether the reconciler has yet to look at what has happened to it."""
    is_doubtful: bool = False
    """Whether its end may have been missed, in lost reports or in the time that a restore took from the store."""
    alert: int | None = None
    id: int | None = None

    @property
    def has_grown(self) -> bool:
        return self._is_step_up(self.magnitude)

    def note_told(self, told_magnitude: float) -> None:
        """Note that it has been counted into an alert, of which people have been told this magnitude."""
        self.told_magnitude = min(self.magnitude, told_magnitude or self.magnitude)
        self.bounds.grew = None

    def hold(self, observation: Observation, time: float, place: Place = ()) -> None:
        """Count one more observation that it holds."""
        # One that maintenance has quieted may turn out to have begun before that.
        self.is_due |= self.told_magnitude is None and time < self.started
        self.started = min(self.started, time)
        self.last_time = max(self.last_time, time)
        self.bounds.first = min(self.bounds.first, place)
        if place >= self.bounds.last:
            self.bounds.last = place
            self.bounds.last_magnitude = observation.magnitude
        if self._is_step_up(observation.magnitude):
            self.bounds.grew = min(self.bounds.grew or time, time)
        if observation.magnitude > self.magnitude:
            self.magnitude = observation.magnitude
            self.message = observation.message
            self.peak_time = time
            self.bounds.peak = place
        self.is_due |= self.has_grown

    def end(self, time: float, place: Place = ()) -> None:
        self.is_due |= self.ended is None
        self.ended = max(time, self.last_time)
        self.bounds.cleared = place

    def _is_step_up(self, magnitude: float) -> bool:
        return bool(self.told_magnitude) and magnitude >= STEP_UP * (self.told_magnitude or 0.0)


def begin(
    node: str, observation: Observation, time: float, place: Place = (), clear_before: Place = ()
) -> Episode:
    episode = Episode(
        node=node,
        kind=observation.kind,
        side=observation.side,
        severity=observation.severity.value,
        message=observation.message,
        magnitude=observation.magnitude,
        started=time,
        peak_time=time,
        last_time=time,
        ended=None,
        is_moment=observation.is_moment,
        bounds=Bounds(clear_before, place, place, place, last_magnitude=observation.magnitude),
    )
    if observation.is_moment:
        episode.end(time, _just_after(place))
    return episode


@dataclass
class ConditionHistory:
    """The latest episodes of one condition at one node, and what else is known of where it has not held."""

    node: str
    episodes: list[Episode]
    rejoin_s: float
    """An episode that begins so soon after the last one held is the same one."""
    heard_up_to: Place
    """The node's newest verdict before those that are being added."""
    is_clear_there: bool
    _previous: Place = ()

    def add(self, sighting: Sighting) -> None:
        """Fold a sighting in. One that is late, or sent again, gives the episodes that it would have given in time."""
        observation = sighting.observation
        if observation.is_moment:
            if all(each.bounds.first != sighting.place for each in self.episodes):
                self.episodes.append(begin(self.node, observation, sighting.time, sighting.place))
            return
        lasting = (each for each in self.episodes if not each.is_moment)
        around = next((each for each in lasting if each.bounds.contain(sighting.place)), None)
        if not observation.holds:
            if around:
                self._clear(around, sighting)
        elif around is None:
            self._begin(sighting)
        elif (
            sighting.place < around.bounds.first
            and 0 < self.rejoin_s < around.started - sighting.time
        ):
            # No late report splits a wavering value's episode, so one from long before must not join it.
            *run, seq = around.bounds.first
            around.bounds.clear_before = _just_after((*run, seq - 1))
            self._begin(sighting)
        elif _may_have_ended(around, sighting):
            self._begin_after(around, sighting)
        else:
            around.hold(observation, sighting.time, sighting.place)
        self._previous = sighting.place

    def pass_by(self, place: Place, time: float) -> None:
        """Take in a report that cannot tell whether the condition holds."""
        for episode in self.episodes:
            if episode.ended is None and place > max(episode.bounds.last, episode.bounds.heard):
                episode.is_doubtful |= _follows_loss(episode, place, time)
                episode.bounds.heard = place
                episode.bounds.heard_time = time

    def _begin(self, sighting: Sighting) -> None:
        place = sighting.place
        lasting = sorted(
            (each for each in self.episodes if not each.is_moment),
            key=lambda each: each.bounds.first,
        )
        earlier = [each for each in lasting if each.bounds.first < place]
        later = lasting[len(earlier) :]
        can_rejoin = bool(earlier and not later and not earlier[-1].bounds.is_sealed)
        if can_rejoin and abs(sighting.time - earlier[-1].last_time) < self.rejoin_s:
            episode = earlier[-1]
            episode.ended = episode.bounds.cleared = None
            episode.is_due = True
            episode.hold(sighting.observation, sighting.time, place)
            return
        known = [
            self._previous,
            self.heard_up_to,
            *(each.bounds.cleared or () for each in earlier[-1:]),
        ]
        clear_before = max([(), *(each for each in known if each < place)])
        episode = begin(self.node, sighting.observation, sighting.time, place, clear_before)
        if later:
            episode.end(sighting.time, max(later[0].bounds.clear_before, _just_after(place)))
        elif self.is_clear_there and self.heard_up_to > place:
            episode.end(sighting.time, self.heard_up_to)
        self.episodes.append(episode)

    def _begin_after(self, earlier: Episode, sighting: Sighting) -> None:
        border = _just_after(earlier.bounds.last)
        episode = begin(self.node, sighting.observation, sighting.time, sighting.place, border)
        episode.ended = earlier.ended
        episode.bounds.cleared = earlier.bounds.cleared
        earlier.end(earlier.last_time, border)
        self.episodes.append(episode)

    def _clear(self, episode: Episode, sighting: Sighting) -> None:
        bounds = episode.bounds
        place = sighting.place
        if place > bounds.last:
            episode.end(sighting.time, place)
        elif place < bounds.first:
            bounds.clear_before = place
        elif not self.rejoin_s and bounds.first < place < bounds.last:
            self.episodes.append(_split(episode, sighting))


def _may_have_ended(episode: Episode, sighting: Sighting) -> bool:
    """Say whether so much is unknown between an episode and a later sighting that this may be another one."""
    if sighting.place <= episode.bounds.last:
        return False
    return episode.is_doubtful or (
        sighting.is_report and _follows_loss(episode, sighting.place, sighting.time)
    )


def _follows_loss(episode: Episode, place: Place, time: float) -> bool:
    bounds = episode.bounds
    before = bounds.last
    before_time = episode.last_time
    if bounds.last < bounds.heard <= place:
        before = bounds.heard
        before_time = bounds.heard_time
    missing = place[-1] - (before[-1] if place[:-1] == before[:-1] else 0)
    return missing > _LOST_MESSAGES and time - before_time > _LOST_S


def _split(episode: Episode, clear: Sighting) -> Episode:
    """End an episode at a place within it where it did not hold after all, and give the part that came after."""
    bounds = episode.bounds
    after = replace(
        bounds, clear_before=clear.place, first=bounds.last, peak=max(bounds.peak, clear.place)
    )
    later = replace(
        episode, bounds=after, started=episode.last_time, told_magnitude=None, alert=None, id=None
    )
    later.is_due = True
    later.peak_time = max(later.peak_time, later.started)
    if (
        bounds.peak < clear.place
    ):  # The peak was the earlier part's, and must not hide this one's growth.
        later.magnitude = bounds.last_magnitude or episode.magnitude
    bounds.last = bounds.first
    bounds.last_magnitude = 0.0
    episode.last_time = episode.started
    episode.end(clear.time, clear.place)
    return later


def _just_after(place: Place) -> Place:
    return (*place, 1)
