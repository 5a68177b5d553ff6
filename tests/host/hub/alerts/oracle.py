"""What a hub must do, worked out from the messages that reached it. It shares no code with the hub.

It keeps every reading, notes which targets have since had a message on its subject, and finds the episodes afresh at
each question. It takes a message to tell all that the hub knew on its subject, and so never asks too much.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.protocol.messages import Alert
from tests.host.hub.alerts.field import LIMITS, STRUCTURES

TARGETS = ("mail", "phone")
DAMAGE = "damage"
SHOCK = "event"
GROWTH = 1.5
HOUR_S = 3600.0


class Subject(NamedTuple):
    node: str
    kind: str
    side: str = ""


@dataclass
class Reading:
    time: float
    size: float
    """A score, a peak or the excess over a limit. It is 0 where all is well."""
    arrived: float
    episode: int
    restores: int
    """How many restores came before it arrived."""
    told: set[str] = field(default_factory=set)


class Oracle:
    def __init__(self):
        self.restores = 0
        self.heard = {}
        """When each node was first heard."""
        self.maintenance = defaultdict(list)
        self._readings = defaultdict(dict)
        """By subject, and then by place in the node's own order."""
        self._shocks_taken_up = defaultdict(list)
        self._untaken = {}
        """By structure and target: when its alarm was last sent, and the nodes that it was about."""

    def receive(self, message, now):
        self.heard.setdefault(message.node, now)
        place = (message.run.number, message.entry.seq)
        for subject, size in _sizes(message.node, message.entry.body):
            if place not in self._readings[subject]:
                reading = Reading(message.entry.time, size, now, message.episode, self.restores)
                self._readings[subject][place] = reading
                if subject.kind == DAMAGE and size:
                    self._count_into_untaken(message.node, reading, now)

    def note_message(self, target, node, kind, now):
        self._mark_told({target}, node, kind)
        if kind == DAMAGE:
            alarmed = {each.node for each in self._subjects(node, kind) if self.is_standing(each)}
            self._untaken[STRUCTURES[node], target] = (now, alarmed)

    def note_handling(self, action, node, kind, now):
        """Note that a person has seen the alert as it stands, which excuses a warning's message but not an alarm's."""
        if kind == DAMAGE:
            for target in TARGETS:
                self._untaken.pop((STRUCTURES[node], target), None)
        if kind == SHOCK:
            self._mark_told(set(TARGETS), node, kind)
            self._shocks_taken_up[node].append((now, action))

    def start_maintenance(self, node, now, until):
        earlier = [(since, min(end, now)) for since, end in self.maintenance[node]]
        self.maintenance[node] = [*earlier, (now, until)]

    def untold(self, target):
        """List the episodes, and the growths, of which `target` has yet to hear."""
        found = []
        for subject in list(self._readings):
            for episode in self._episodes(subject):
                told = max((each.size for each in episode if target in each.told), default=0)
                due = [each.size for each in episode if not self._is_quieted(subject, each)]
                if due and max(due) > GROWTH * told:
                    found.append(
                        f"{subject} reached {max(due):g}, and {target} was told of {told:g}"
                    )
        return found

    def count_readings(self):
        return sum(map(len, self._readings.values()))

    def is_standing(self, subject):
        readings = self._readings[subject]
        return subject.kind != SHOCK and bool(readings) and readings[max(readings)].size > 0

    def standing(self, node, kind):
        """List the standing alarms that an alert of `kind` on `node` is about, but for those wholly in maintenance."""
        return [
            subject
            for subject in self._subjects(node, kind)
            if self.is_standing(subject)
            and not all(self._is_quieted(subject, each) for each in self._episodes(subject)[-1])
        ]

    def last_measured(self, node, kind):
        times = [
            each.time
            for subject in self._own(node, kind)
            for each in self._readings[subject].values()
        ]
        return max(times, default=0.0)

    def _own(self, node, kind):
        return [subject for subject in self._readings if subject[:2] == (node, kind)]

    def _subjects(self, node, kind):
        """List what an alert is about. A structure has one alert for damage."""
        if kind != DAMAGE:
            return self._own(node, kind)
        return [Subject(name, kind) for name in STRUCTURES if STRUCTURES[name] == STRUCTURES[node]]

    def _mark_told(self, targets, node, kind):
        for subject in self._subjects(node, kind):
            for reading in self._readings[subject].values():
                reading.told |= targets

    def _count_into_untaken(self, node, reading, now):
        """Count a second node's alarm into its structure's message of the last hour, if nobody has taken that up."""
        for target in TARGETS:
            sent, alarmed = self._untaken.get((STRUCTURES[node], target), (0.0, set()))
            if now <= sent + HOUR_S and node not in alarmed:
                reading.told.add(target)

    def _is_quieted(self, subject, reading):
        in_works = any(
            since <= reading.time <= until for since, until in self.maintenance[subject.node]
        )
        return in_works and subject.kind != SHOCK

    def _episodes(self, subject):
        episodes = []
        calm = []
        for _, reading in sorted(self._readings[subject].items()):
            if not reading.size:
                calm.append(reading.time)
                continue
            if not episodes or self._is_new(subject, episodes[-1][-1], calm, reading):
                episodes.append([])
            episodes[-1].append(reading)
            calm = []
        return episodes

    def _is_new(self, subject, last, calm, reading):
        """Say whether `reading` begins an episode. `calm` has the times of good readings since the `last` bad one."""
        if subject.kind == SHOCK:
            actions = [
                action
                for time, action in self._shocks_taken_up[subject.node]
                if time < reading.arrived
            ]
            is_since = any(
                last.arrived <= time < reading.time
                for time, _ in self._shocks_taken_up[subject.node]
            )
            return is_since and actions[-1] != "shelve"
        if subject.kind == DAMAGE:
            # A restored hub knows that it has missed something.
            return bool(calm) or (
                reading.restores > last.restores and reading.episode != last.episode
            )
        return bool(calm) and calm[-1] - calm[0] > HOUR_S


def _sizes(node, body):
    """Yield each subject of which a report or alert says something, with its size."""
    if not isinstance(body, Report | Alert):
        return
    if body.state in (State.HEALTHY, State.WATCH, State.ALARM):
        yield Subject(node, DAMAGE), body.score if body.state is State.ALARM else 0
    if isinstance(body, Alert):
        if body.kind == SHOCK:
            yield Subject(node, SHOCK), body.peak
        return
    values = {"tilt": body.tilt_deg, "strain": body.others.get("strain", [None])[0]}
    for measure, (lower, upper) in LIMITS.items():
        if (value := values[measure]) is None:
            continue
        yield Subject(node, f"{measure}_limit", "above"), max(value - upper, 0)
        if lower is not None:
            yield Subject(node, f"{measure}_limit", "below"), max(lower - value, 0)
