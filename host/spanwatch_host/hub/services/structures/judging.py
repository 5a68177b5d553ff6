"""Judges each structure that has several nodes, as its reports come in, and keeps what it has learnt of it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import Connection, func, select

from spanwatch_host.hub.domain.mode_numbers import Numbering
from spanwatch_host.hub.domain.structures import agreement, ratios
from spanwatch_host.hub.domain.structures.joining import STEP_S, Track, by_the_minute, join
from spanwatch_host.hub.domain.structures.ratios import DAY_S, HOUR_S, LEARNING_S, RatioBaseline
from spanwatch_host.hub.services.structures import alerting, reading
from spanwatch_host.hub.services.structures.verdict import Finding, findings
from spanwatch_host.hub.store import modes
from spanwatch_host.hub.store.database import Database, upsert
from spanwatch_host.hub.store.nodes import list_nodes
from spanwatch_host.hub.store.schema import history, nodes, structures
from spanwatch_host.modal.location import ModalState

_GROWTH = 1.25
"""The baseline is learnt afresh each time that there is so many times as much to learn from."""
_RELEARNT = select(func.max(func.coalesce(history.c.since, history.c.time))).where(
    history.c.node == nodes.c.id, history.c.action.in_(["relearn", "replace"])
)
_NODES = (
    select(*nodes.c["structure", "id", "span", "position_m", "enrolled", "verdict_time"])
    .add_columns(nodes.c.alarm.is_not(None).label("in_alarm"), _RELEARNT.scalar_subquery().label("relearnt"))
    .where(nodes.c.structure != "", ~nodes.c.revoked)
    .order_by(nodes.c.structure, nodes.c.id)
)
_NO_AMPLITUDES = (
    "Amplitude ratios need two nodes that follow the same mode in the same minutes, and that run a release after 0.2.0."
)
_LEARNING = "The amplitude ratios between nodes are being learnt. That takes two hours with no node in alarm."


class _Sensor(msgspec.Struct, frozen=True):
    """A node's amplitudes can be compared with one another for as long as this stays the same."""

    channels: tuple[str, ...]
    enrolled: float
    has_amplitudes: bool


class Learnt(msgspec.Struct):
    sensors: dict[str, tuple[_Sensor, float]] = {}
    """With the time since which each has been so."""
    source: str = ""
    """Stands for the nodes, the numbers of their first modes, and the start that the baseline was learnt from."""
    until: float = 0.0
    state: list[Any] = []
    """The arrays of a `ModalState`."""
    hours: int = 0
    days: int = 0

    def baseline(self, mode_count: int) -> RatioBaseline | None:
        """Modes that later models have added are NaN."""
        learnt = [np.array(each, dtype=float)[:mode_count] for each in self.state]
        arrays = [np.concatenate([each, np.full((mode_count - len(each), *each.shape[1:]), np.nan)]) for each in learnt]
        return RatioBaseline(ModalState(*arrays), self.hours, self.days) if arrays else None


class StructureJudge:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._judged: dict[str, tuple[float, object]] = {}

    def judge_due(self, now: float) -> Iterator[str]:
        """Those with ten minutes of new signal, or with news of a node. Yields after each."""
        with self._database.reading() as connection:
            groups = {name: list(rows) for name, rows in groupby(connection.execute(_NODES), attrgetter("structure"))}
            emptied = set(connection.scalars(select(structures.c.id))) - groups.keys() - self._judged.keys()
        for structure in [*groups, *emptied, *(self._judged.keys() - groups.keys())]:
            members = groups.get(structure, [])
            end = _common_end([each.verdict_time for each in members if each.verdict_time])
            news = [(*each[:5], (each.verdict_time or 0) >= end, *each[6:]) for each in members]
            last_end, last_news = self._judged.get(structure, (0.0, None))
            if news != last_news or abs(end - last_end) >= STEP_S:
                self._judged[structure] = end, news
                try:
                    self._judge(structure, members, end, now)
                except Exception:
                    self._judged[structure] = end - STEP_S * 0.9, news  # Again soon, and after all the others.
                    raise
                yield structure

    def _judge(self, structure: str, members: Sequence[Any], end: float, now: float) -> None:
        with self._database.reading() as connection:
            stored = connection.scalar(select(structures.c.learnt).where(structures.c.id == structure))
            if stored is None and len(members) < 2:
                return
            learnt = msgspec.json.decode(stored or "{}", type=Learnt)
            before, source = findings(connection, structure).get(structure, Finding()), learnt.source
            finding = _find(connection, members, learnt, end) if members[1:] else Finding()
        if finding.score is None and before.state in ("watch", "alarm") and members[1:] and source == learnt.source:
            finding = before  # Only a measurement ends it.
        row = {"in_alarm": finding.state == "alarm", "finding": _json(finding), "learnt": _json(learnt)}
        with self._database.writing() as connection:
            adding = upsert(connection, structures).values(id=structure, **row)
            connection.execute(adding.on_conflict_do_update(index_elements=["id"], set_=row))
            alerting.tell(
                connection,
                [each for each in list_nodes(connection, now, structure=structure) if each.state != "revoked"],
                finding,
                now,
            )


def _common_end(times: Sequence[float]) -> float:
    """The latest time that two nodes have reached, less what others lag by. One that is far behind is left out."""
    second = sorted([0.0, 0.0, *times])[-2]
    return min((time for time in times if time >= second - STEP_S), default=0.0) if second else 0.0


def _find(connection: Connection, members: Sequence[Any], learnt: Learnt, end: float) -> Finding:
    """Brings `learnt` up to date."""
    numbering, tracks, running = modes.of_structure(connection, members[0].structure), {}, {}
    learnt.sensors = {each.id: learnt.sensors[each.id] for each in members if each.id in learnt.sensors}
    for member in members:
        found = reading.heard(connection, member.id, end - HOUR_S, end)
        last = max((each for each in found if each.body.frequencies_hz), key=attrgetter("time"), default=None)
        if last and (member.id, last.model_id) in numbering.models:
            running[member.id] = last.model_id
            sensor = _Sensor(last.channels, member.enrolled, bool(last.body.amplitudes_um_s2))
            if member.id not in learnt.sensors:
                first_time = min(numbering.models[member.id, each].first_time for each in numbering.of_node(member.id))
                learnt.sensors[member.id] = sensor, first_time
            elif learnt.sensors[member.id][0] != sensor:
                learnt.sensors[member.id] = sensor, last.time
        if member.id in learnt.sensors:
            tracks[member.id] = reading.as_track(member.id, found, numbering)
    suspects = _strays({name: tracks[name] for name in running}, running, numbering, end)
    names = [name for name in tracks if learnt.sensors[name][0].has_amplitudes]
    if len(names) < 2:
        return Finding(end, suspects=suspects, note=_NO_AMPLITUDES)
    since = max([learnt.sensors[name][1] for name in names] + [each.relearnt or 0 for each in members])
    _learn(connection, learnt, names, numbering, since, end)
    present = ratios.summarise(join([tracks[name] for name in names], max(since, end - HOUR_S), end))
    spans = {each.id: each.span for each in members}
    baseline = learnt.baseline(len(numbering.frequencies_hz))
    change = baseline and present and ratios.compare(baseline, present, [spans[name] for name in names])
    if not change:
        is_new = end - since < 2 * HOUR_S
        return Finding(
            end, suspects=suspects, note=_LEARNING if (present or is_new) and not baseline else _NO_AMPLITUDES
        )
    if change.gain:
        name, factor = names[change.gain[0]], change.gain[1]
        suspects[name] = (
            f"All amplitudes at {name} alone have changed by {factor - 1:+.0%}: check its sensor and mount."
        )
    rises = zip(names, change.rises.round(5).tolist(), change.errors.round(5).tolist(), strict=True)
    return Finding(
        time=end,
        score=round(change.score, 3),
        changed=change.changed,
        nearest=None if change.nearest is None else names[change.nearest],
        rises={name: (rise, error) for name, rise, error in rises if np.isfinite(rise + error)},
        hours=learnt.hours,
        days=learnt.days,
        suspects=suspects,
    )


def _learn(
    connection: Connection, learnt: Learnt, names: list[str], numbering: Numbering, since: float, end: float
) -> None:
    source = _json([since, {name: next(iter(numbering.of_node(name).values())) for name in names}])
    until = min(end - HOUR_S, since + LEARNING_S)
    is_due = until - since >= min(_GROWTH * (learnt.until - since), LEARNING_S) and until > learnt.until
    if source != learnt.source or is_due:
        baseline = ratios.learn(reading.windows(connection, names, numbering, since, until), end)
        learnt.source, learnt.until, learnt.state = source, until, []
        if baseline:
            learnt.state = [np.round(each, 7).tolist() for each in vars(baseline.state).values()]
            learnt.hours, learnt.days = baseline.hours, baseline.days
    if not learnt.state and end > since + LEARNING_S:
        learnt.sensors = {name: (sensor, end - DAY_S) for name, (sensor, _) in learnt.sensors.items()}


def _strays(tracks: dict[str, Track], model_ids: dict[str, str], numbering: Numbering, end: float) -> dict[str, str]:
    if len(tracks) < 2:
        return {}
    names, baselines_hz = list(tracks), np.full((len(numbering.frequencies_hz), len(tracks)), np.nan)
    for column, name in enumerate(names):
        key = name, model_ids[name]
        for number, mode in zip(numbering.numbers[key], numbering.models[key].modes, strict=True):
            if number and mode:
                baselines_hz[number - 1, column] = mode.frequency_hz
    found = agreement.strays(by_the_minute(list(tracks.values()), end, agreement.MINUTES)[1], baselines_hz)
    return {
        names[node]: f"{names[node]} alone measures the {numbering.frequencies_hz[mode + 1]:#.3g} Hz mode "
        f"{abs(share):.1%} {'lower' if share < 0 else 'higher'} than the other nodes: check its sensor and its clock."
        for node, (mode, share) in found.items()
    }


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
