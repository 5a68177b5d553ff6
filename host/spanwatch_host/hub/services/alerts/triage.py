"""Keeps each alarm's and shock's triage note true to the store. It has its own thread, and nothing waits for it."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts import triage
from spanwatch_host.hub.domain.alerts.triage import Measured, Reading, TriageFacts
from spanwatch_host.hub.domain.structures.records import Member
from spanwatch_host.hub.store import episodes, modes, reports, structures
from spanwatch_host.hub.store import triage as notes
from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.store.triage import Subject
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.reports import REPORT_S

_LATE_REPORTS_S = 30 * DAY_S
"""For so long after an alert is closed, late reports still reach its note."""
_LONGEST_WAIT_S = 300.0
_WAIT_SHARE = 0.1
"""A note is checked again after this share of its alert's age: a new alarm's facts are still arriving."""
_CLOCK_AHEAD_S = 3600.0
"""The reports of a node whose clock is further ahead are not found."""
_AT_ONCE = 20
"""After so many notes the alerts are listed again, so that a new alarm does not queue behind old ones."""


@dataclass
class _Check:
    notice: int
    time: float
    facts: object = None
    """A summary of the facts, which changes when they do."""


class TriageWriter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._checks: dict[int, _Check] = {}

    def write_due(self, now: float) -> Iterator[None]:
        """Write the notes that a message is waiting for, and then check the older ones. Yield after each."""
        with self._database.reading() as connection:
            subjects = notes.subjects(connection, now - _LATE_REPORTS_S)
            self._checks = {
                each.id: self._checks[each.id] for each in subjects if each.id in self._checks
            }
            due = [each for each in subjects if self._is_due(each, now)]
            members = structures.members(connection) if due else {}
        due.sort(key=lambda each: self._checks[each.id].time if self._is_checked(each) else 0.0)
        for subject in due[:_AT_ONCE]:
            last = self._checks[subject.id].facts if self._is_checked(subject) else None
            self._checks[subject.id] = _Check(
                subject.notice, now
            )  # If it fails, the others go first.
            self._checks[subject.id].facts = self._write(
                subject, members.get(subject.structure, []), last
            )
            yield

    def _is_checked(self, subject: Subject) -> bool:
        return subject.id in self._checks and self._checks[subject.id].notice == subject.notice

    def _is_due(self, subject: Subject, now: float) -> bool:
        wait_s = min(_WAIT_SHARE * abs(now - subject.last_raised), _LONGEST_WAIT_S)
        return not self._is_checked(subject) or abs(now - self._checks[subject.id].time) >= wait_s

    def _write(self, subject: Subject, members: list[Member], last_summary: object) -> object:
        """Write a note unless its facts are as they were, and return their summary."""
        with self._database.reading() as connection:
            episode = triage.told_episode(
                episodes.of_alert(connection, subject.id), subject.last_occurred
            )
            start, end = triage.reach(episode)
            others = [
                each.id for each in members if each.id != episode.node and each.enrolled <= end
            ]
            names = [episode.node, *others]
            magnitudes = notes.magnitudes_during(connection, names, episode)
            finding = structures.finding(connection, subject.structure)
            count = notes.count_reports(connection, names, start, end + _CLOCK_AHEAD_S)
            summary = (
                episode.id,
                start,
                end,
                episode.ended,
                magnitudes,
                finding.nearest,
                finding.odd_nodes,
                count,
            )
            if summary == last_summary:
                return summary
            # Nodes report at their own seconds of the minute, so another's latest may be from just before.
            others_start = max(triage.onset(episode), end - DAY_S) - REPORT_S
            numbering = modes.of_node(connection, episode.node)
            facts = TriageFacts(
                episode=episode,
                readings=_own_readings(connection, episode.node, start, triage.onset(episode), end),
                models={
                    key: model
                    for (node, key), model in numbering.models.items()
                    if node == episode.node
                },
                members=members,
                other_readings={
                    node: _readings(connection, node, others_start, end) for node in others
                },
                magnitudes=magnitudes,
                finding=finding,
            )
            earlier = notes.note_of(connection, subject.id)
        note = triage.triage(facts, earlier)
        if note != earlier or subject.noted != subject.notice:
            with self._database.writing() as connection:
                notes.save(connection, subject, note)
        return summary


def _own_readings(
    connection: Connection, node: str, start: float, onset: float, end: float
) -> list[Reading]:
    """Read the time before an episode, and no more than the last day of one that has lasted for months."""
    return _readings(connection, node, start, onset) + _readings(
        connection, node, max(onset, end - DAY_S), end
    )


def _readings(connection: Connection, node: str, start: float, end: float) -> list[Reading]:
    """Date each report as ingest dates an episode: no later than it arrived."""
    found = reports.between(connection, node, start, end + _CLOCK_AHEAD_S, Measured)
    readings = (Reading(min(each.time, each.received), each.model_id, each.body) for each in found)
    return [each for each in readings if start <= each.time < end]
