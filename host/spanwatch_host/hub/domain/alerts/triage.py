"""The triage note of an alarm or a shock: what an engineer asks first, worked out from stored facts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import median

import msgspec
import numpy as np

from spanwatch_host.hub.domain.alerts.catalogue import DAMAGE, RATIOS_SIDE
from spanwatch_host.hub.domain.alerts.episodes import Episode
from spanwatch_host.hub.domain.mode_numbers import NodeModel
from spanwatch_host.hub.domain.structures.records import Finding, Member
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.reports import REPORT_S, State

_BEFORE_REPORTS = 60
"""So many that their median passes over the last few, whose windows already held some of the change."""
_AFTER_S = 10 * REPORT_S
_HOUR_S = 3600.0
_JUDGING = (State.HEALTHY, State.WATCH, State.ALARM)
FAULT = "fault"
DIFFERS = "differs"
"""The hub's findings about a sensor, beside a report's own: `sensor_fault`, and that it differs from the others."""


class Measured(msgspec.Struct, gc=False):
    """The fields of a report that a note needs."""

    state: str
    frequencies_hz: list[float | None] = []
    temperature_c: float | None = None
    sensor_health: list[str] = []


@dataclass(frozen=True, slots=True)
class Reading:
    time: float
    model_id: str
    measured: Measured


class Agreement(StrEnum):
    RAISED = "raised"
    """It raised the same kind of alert at that time."""
    WATCH = "watch"
    NOT_RAISED = "not_raised"
    NO_VERDICT = "no_verdict"


@dataclass(frozen=True)
class OtherNode:
    node: str
    agreement: Agreement


@dataclass(frozen=True)
class ModeChange:
    before_hz: float | None
    after_hz: float | None
    baseline_hz: float | None
    """At the temperature after. None unless the hub holds the model's file."""

    @property
    def change(self) -> float | None:
        """Give the change from before to after, as a share."""
        return self.after_hz / self.before_hz - 1 if self.after_hz and self.before_hz else None

    @property
    def from_baseline(self) -> float | None:
        return self.after_hz / self.baseline_hz - 1 if self.after_hz and self.baseline_hz else None


@dataclass(frozen=True)
class Period:
    """The reports from which the frequencies before, or after, are taken."""

    start: float
    end: float
    temperature_c: float | None


@dataclass(frozen=True)
class LikelyPlace:
    node: str
    span: str
    position_m: float | None
    is_from_ratios: bool
    """Otherwise it is the node at which a shock was strongest."""


@dataclass(frozen=True)
class TriageNote:
    """Of the episode that people were last told of."""

    episode: int | None
    node: str
    kind: str
    since: float
    ended: float | None
    is_moment: bool
    is_of_ratios: bool
    before: Period | None
    after: Period | None
    modes: tuple[ModeChange, ...]
    sensor_findings: tuple[str, ...] | None
    """Empty if the sensor is sound. None if no report has checked it since."""
    others: tuple[OtherNode, ...]
    place: LikelyPlace | None
    reports: int
    """How many it was made from."""


@dataclass(frozen=True)
class TriageFacts:
    episode: Episode
    readings: Sequence[Reading]
    """Of its node, over `reach`."""
    models: dict[str, NodeModel]
    """Of its node, by id."""
    members: Sequence[Member]
    """Of its structure."""
    other_readings: dict[str, list[Reading]]
    """By node, from the start of the episode to the end of `reach`."""
    magnitudes: dict[str, float]
    """By node: the largest of the episodes of this kind that overlap it."""
    finding: Finding


def told_episode(episodes: Sequence[Episode], last_occurred: float) -> Episode:
    """Choose the episode that an alert's message is of."""

    def distance(episode: Episode) -> tuple[float, float]:
        outside_s = max(episode.started - last_occurred, last_occurred - episode.last_time, 0.0)
        return outside_s, episode.started

    holding = [each for each in episodes if each.peak_time == last_occurred]
    return min(holding or episodes, key=distance)


def reach(episode: Episode) -> tuple[float, float]:
    """Give the two ends of the time whose reports bear on an episode."""
    if episode.is_moment:
        return episode.started - DAY_S, episode.started + _HOUR_S
    end = max(episode.peak_time, episode.started + _AFTER_S) + REPORT_S / 2
    if episode.ended is not None:
        end = min(end, episode.last_time + REPORT_S / 2)
    return episode.started - DAY_S, end


def onset(episode: Episode) -> float:
    """Give the time from which reports are of an episode. A node's alert is dated a moment after its report."""
    return episode.started if episode.is_moment else episode.started - REPORT_S / 2


def triage(facts: TriageFacts, earlier: TriageNote | None = None) -> TriageNote:
    """Make a note. What an `earlier` one knew of the same episode is kept, where the store no longer has it."""
    episode = facts.episode
    readings = sorted(facts.readings, key=lambda each: each.time)
    since = [each for each in readings if each.time >= onset(episode)]
    after = _after(episode, since)
    before = _before(readings[: len(readings) - len(since)], after)
    note = TriageNote(
        episode=episode.id,
        node=episode.node,
        kind=episode.kind,
        since=episode.started,
        ended=episode.ended,
        is_moment=episode.is_moment,
        is_of_ratios=episode.side == RATIOS_SIDE,
        before=_period(before),
        after=_period(after),
        modes=_modes(before, after, facts.models),
        sensor_findings=_sensor_findings(facts, since),
        others=tuple(OtherNode(node, _agreement(facts, node)) for node in facts.other_readings),
        place=_place(facts),
        reports=len(readings) + sum(map(len, facts.other_readings.values())),
    )
    return _keeping(note, earlier) if earlier and earlier.episode == note.episode else note


def _keeping(note: TriageNote, earlier: TriageNote) -> TriageNote:
    note = replace(note, place=note.place or earlier.place)
    if note.reports >= earlier.reports or _ends(note.after) > _ends(earlier.after):
        if note.before is None and earlier.before and len(earlier.modes) == len(note.modes):
            pairs = zip(note.modes, earlier.modes, strict=True)
            modes = tuple(replace(new, before_hz=old.before_hz) for new, old in pairs)
            return replace(note, before=earlier.before, modes=modes)
        return note
    raised = {each.node: each for each in note.others if each.agreement is Agreement.RAISED}
    others = tuple(raised.get(each.node, each) for each in earlier.others)
    return replace(earlier, ended=note.ended, place=note.place, others=others)


def _ends(period: Period | None) -> float:
    return period.end if period else 0.0


def _after(episode: Episode, since: Sequence[Reading]) -> list[Reading]:
    """Choose the last reports of one model. Just after a shock, a report's window is still mostly from before it."""
    start = episode.started + _AFTER_S if episode.is_moment else onset(episode)
    measured = [each for each in since if each.time >= start and any(each.measured.frequencies_hz)]
    if not measured:
        return []
    last = measured[-1]
    return [
        each
        for each in measured
        if each.model_id == last.model_id and each.time > last.time - _AFTER_S
    ]


def _before(earlier: Sequence[Reading], after: Sequence[Reading]) -> list[Reading]:
    """Choose the last healthy reports of the same model, since another numbers its modes in its own way."""
    healthy = [each for each in earlier if each.measured.state == State.HEALTHY]
    if not healthy:
        return []
    model_id = (after or healthy)[-1].model_id
    return [each for each in healthy if each.model_id == model_id][-_BEFORE_REPORTS:]


def _period(readings: Sequence[Reading]) -> Period | None:
    if not readings:
        return None
    return Period(
        readings[0].time,
        readings[-1].time,
        _median(each.measured.temperature_c for each in readings),
    )


def _modes(
    before: Sequence[Reading], after: Sequence[Reading], models: dict[str, NodeModel]
) -> tuple[ModeChange, ...]:
    model = models.get(after[-1].model_id) if after else None
    temperature_c = _median(each.measured.temperature_c for each in after)
    count = max((len(each.measured.frequencies_hz) for each in [*before, *after]), default=0)
    return tuple(
        ModeChange(
            _frequency(before, mode), _frequency(after, mode), _baseline(model, mode, temperature_c)
        )
        for mode in range(count)
    )


def _frequency(readings: Sequence[Reading], mode: int) -> float | None:
    lists = (each.measured.frequencies_hz for each in readings)
    return _median(frequencies[mode] for frequencies in lists if mode < len(frequencies))


def _baseline(model: NodeModel | None, mode: int, temperature_c: float | None) -> float | None:
    known = model.modes[mode] if model and mode < len(model.modes) else None
    if not (model and known and known.limits):
        return None
    if len(model.knots_c) < 2:
        return known.limits.baseline[0]
    return (
        None
        if temperature_c is None
        else float(np.interp(temperature_c, model.knots_c, known.limits.baseline))
    )


def _median(values: Iterable[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return median(known) if known else None


def _sensor_findings(facts: TriageFacts, since: Sequence[Reading]) -> tuple[str, ...] | None:
    found = {finding for each in since for finding in each.measured.sensor_health}
    if any(each.measured.state == State.SENSOR_FAULT for each in since):
        found.add(FAULT)
    if _is_finding_of_episode(facts) and facts.episode.node in facts.finding.odd_nodes:
        found.add(DIFFERS)
    is_checked = any(each.measured.state in _JUDGING for each in since)
    return tuple(sorted(found)) if found or is_checked else None


def _agreement(facts: TriageFacts, node: str) -> Agreement:
    states = {each.measured.state for each in facts.other_readings[node]}
    if node in facts.magnitudes:
        return Agreement.RAISED
    if facts.episode.kind != DAMAGE.name:
        return Agreement.NOT_RAISED if states else Agreement.NO_VERDICT
    if State.WATCH in states:
        return Agreement.WATCH
    return Agreement.NOT_RAISED if State.HEALTHY in states else Agreement.NO_VERDICT


def _is_finding_of_episode(facts: TriageFacts) -> bool:
    """Say whether the hour that the structure was last judged on overlaps the episode."""
    episode = facts.episode
    is_over = episode.ended is not None and facts.finding.time > episode.ended + _HOUR_S
    return facts.finding.time >= onset(episode) and not is_over


def _place(facts: TriageFacts) -> LikelyPlace | None:
    nearest = facts.finding.nearest if _is_finding_of_episode(facts) else None
    is_from_ratios = nearest is not None
    is_compared = any(
        _agreement(facts, node) is not Agreement.NO_VERDICT for node in facts.other_readings
    )
    if nearest is None and facts.episode.is_moment and is_compared and facts.magnitudes:
        nearest = max(facts.magnitudes, key=facts.magnitudes.__getitem__)
    member = next((each for each in facts.members if each.id == nearest), None)
    return (
        LikelyPlace(member.id, member.span, member.position_m, is_from_ratios) if member else None
    )
