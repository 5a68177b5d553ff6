"""Judges each structure that has several nodes, as its reports come in, and keeps what it has learnt of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

import msgspec
import numpy as np
from sqlalchemy import Connection

from spanwatch_host.hub.domain.mode_numbers import Numbering
from spanwatch_host.hub.domain.structures import agreement, ratios, verdict
from spanwatch_host.hub.domain.structures.joining import STEP_S, Track, by_the_minute, join
from spanwatch_host.hub.domain.structures.ratios import DAY_S, HOUR_S, LEARNING_S
from spanwatch_host.hub.domain.structures.records import Finding, Member, Obstacle, OddFrequency
from spanwatch_host.hub.domain.structures.tracking import RatioTracker, Sensor
from spanwatch_host.hub.services.structures import alerting, reading
from spanwatch_host.hub.store import modes, structures
from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.store.nodes import list_nodes
from spanwatch_shared.detector.memory import Memory

_GROWTH = 1.25
"""The baseline is learnt afresh each time that there is so many times as much to learn from."""


class StructureJudge:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._judged: dict[str, tuple[float, object]] = {}

    def judge_due(self, now: float) -> Iterator[str]:
        """Judge the structures with ten minutes of new signal, or with news of a node. Yield after each."""
        with self._database.reading() as connection:
            groups = structures.members(connection)
            emptied = (structures.judged(connection) | self._judged.keys()) - groups.keys()
        for structure in [*groups, *emptied]:
            members = groups.get(structure, [])
            end = _common_end(members)
            if any(_is_arriving(each, end, now) for each in members):
                continue
            news = [
                (replace(each, verdict_time=0, logger=None), each.verdict_time >= end)
                for each in members
            ]
            last_end, last_news = self._judged.get(structure, (0.0, None))
            if news == last_news and abs(end - last_end) < STEP_S:
                continue
            self._judged[structure] = end, news
            for step_end in self._steps(structure, members, end):
                try:
                    self._judge(structure, members, step_end, now)
                except Exception:
                    # Again soon, and after all the others.
                    self._judged[structure] = end - STEP_S * 0.9, news
                    raise
                yield structure

    def _steps(self, structure: str, members: Sequence[Member], end: float) -> list[float]:
        """List the times to judge at. Every step of a logger's burst is judged, as if it had come live."""
        lag_s = max((each.lag_s for each in members), default=0.0)
        if not (lag_s and end):
            return [end]
        with self._database.reading() as connection:
            judged_until = structures.finding(connection, structure).time
        count = int(min(end - judged_until, lag_s + 2 * STEP_S) // STEP_S)
        return [end - back * STEP_S for back in reversed(range(max(count, 1)))]

    def _judge(self, structure: str, members: Sequence[Member], end: float, now: float) -> None:
        with self._database.reading() as connection:
            stored = structures.tracker(connection, structure)
            if stored is None and len(members) < 2:
                return
            tracker = stored or RatioTracker()
            before = structures.finding(connection, structure)
            if len(members) < 2:
                finding = Finding()
                tracker.memory = Memory(tracker.source)
            else:
                finding = _find(connection, members, tracker, before, end)
        with self._database.writing() as connection:
            structures.store(connection, structure, finding, tracker)
            serving = [
                each
                for each in list_nodes(connection, now, structure=structure)
                if each.state != "revoked"
            ]
            alerting.tell(
                connection, verdict.of_structure(structure, serving, finding), before, now
            )


def _common_end(members: Sequence[Member]) -> float:
    """Find the latest time that two nodes have reached, less what others lag by.

    A logger's next files are waited for. A node that is further behind is left out.
    """
    judging = [each for each in members if each.verdict_time]
    if len(judging) < 2:
        return 0.0
    second = sorted(each.verdict_time for each in judging)[-2]
    return min(
        each.verdict_time for each in judging if each.verdict_time >= second - STEP_S - each.lag_s
    )


def _is_arriving(member: Member, end: float, now: float) -> bool:
    """Say whether the burst that reaches `end` is still coming in. Its alerts overtake its reports."""
    logger = member.logger
    if logger is None or member.verdict_time != end:
        return False
    return logger.is_in_burst(logger.newest_received, now)


def _find(
    connection: Connection,
    members: Sequence[Member],
    tracker: RatioTracker,
    before: Finding,
    end: float,
) -> Finding:
    """Judge the hour to `end`, and bring `tracker` up to date."""
    numbering = modes.of_structure(connection, members[0].structure)
    tracker.sensors = {
        each.id: tracker.sensors[each.id] for each in members if each.id in tracker.sensors
    }
    tracks = {}
    model_ids = {}
    for member in members:
        found = reading.modal_reports(connection, member.id, end - HOUR_S, end)
        last = max(
            (each for each in found if each.body.frequencies_hz),
            key=attrgetter("time"),
            default=None,
        )
        if last and (member.id, last.model_id) in numbering.models:
            model_ids[member.id] = last.model_id
            sensor = Sensor(last.channels, member.enrolled, bool(last.body.amplitudes_um_s2))
            if member.id not in tracker.sensors:
                first_time = min(
                    numbering.models[member.id, each].first_time
                    for each in numbering.of_node(member.id)
                )
                tracker.sensors[member.id] = sensor, first_time
            elif tracker.sensors[member.id][0] != sensor:
                tracker.sensors[member.id] = sensor, last.time
        if member.id in tracker.sensors:
            tracks[member.id] = reading.as_track(member.id, found, numbering)
    learnt_since = tracker.since
    finding = _compare_ratios(connection, members, tracks, tracker, numbering, end)
    if finding.state is None and before.is_past_limit and tracker.since == learnt_since:
        finding = before  # Only a measurement, or a new start, ends it.
    running = {name: tracks[name] for name in model_ids}
    return replace(finding, odd_frequencies=_odd_frequencies(running, model_ids, numbering, end))


def _compare_ratios(
    connection: Connection,
    members: Sequence[Member],
    tracks: dict[str, Track],
    tracker: RatioTracker,
    numbering: Numbering,
    end: float,
) -> Finding:
    names = [name for name in tracks if tracker.sensors[name][0].has_amplitudes]
    if len(names) < 2:
        return Finding(end, obstacle=Obstacle.NO_AMPLITUDES)
    since = max([tracker.sensors[name][1] for name in names] + [each.relearnt for each in members])
    _learn(connection, tracker, names, numbering, since, end)
    present = ratios.summarise(
        join([tracks[name] for name in names], max(since, end - HOUR_S), end)
    )
    spans = {each.id: each.span for each in members}
    baseline = tracker.baseline(len(numbering.frequencies_hz))
    change = (
        baseline and present and ratios.compare(baseline, present, [spans[name] for name in names])
    )
    if not change:
        is_learning = not baseline and (present or end - since < 2 * HOUR_S)
        return Finding(end, obstacle=Obstacle.LEARNING if is_learning else Obstacle.NO_AMPLITUDES)
    rises = zip(names, change.rises.round(5).tolist(), change.errors.round(5).tolist(), strict=True)
    return Finding(
        time=end,
        state=tracker.judge(change, end),
        score=round(change.score, 3),
        changed=change.changed,
        nearest=None if change.nearest is None else names[change.nearest],
        rises={name: (rise, error) for name, rise, error in rises if np.isfinite(rise + error)},
        hours=tracker.hours,
        days=tracker.days,
        odd_gains={names[change.gain[0]]: change.gain[1]} if change.gain else {},
    )


def _learn(
    connection: Connection,
    tracker: RatioTracker,
    names: list[str],
    numbering: Numbering,
    since: float,
    end: float,
) -> None:
    first_numbers = {name: next(iter(numbering.of_node(name).values())) for name in names}
    source = msgspec.json.encode([since, first_numbers]).decode()
    until = min(end - HOUR_S, since + LEARNING_S)
    is_due = (
        until - since >= min(_GROWTH * (tracker.until - since), LEARNING_S)
        and until > tracker.until
    )
    if source != tracker.source or is_due:
        baseline = ratios.learn(reading.windows(connection, names, numbering, since, until), end)
        tracker.keep(baseline, source, since, until)
    if not tracker.state and end > since + LEARNING_S:
        tracker.sensors = {
            name: (sensor, end - DAY_S) for name, (sensor, _) in tracker.sensors.items()
        }


def _odd_frequencies(
    tracks: dict[str, Track], model_ids: dict[str, str], numbering: Numbering, end: float
) -> dict[str, OddFrequency]:
    if len(tracks) < 2:
        return {}
    names = list(tracks)
    baselines_hz = np.full((len(numbering.frequencies_hz), len(tracks)), np.nan)
    for column, name in enumerate(names):
        key = name, model_ids[name]
        for number, mode in zip(numbering.numbers[key], numbering.models[key].modes, strict=True):
            if number and mode:
                baselines_hz[number - 1, column] = mode.frequency_hz
    found = agreement.strays(
        by_the_minute(list(tracks.values()), end, agreement.MINUTES)[1], baselines_hz
    )
    return {
        names[node]: OddFrequency(numbering.frequencies_hz[mode + 1], share)
        for node, (mode, share) in found.items()
    }
