"""The alerts and the entries of their log that a search finds, by what their page shows of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.records import ListedAlert, LogEntry
from spanwatch_host.hub.domain.search import Search
from spanwatch_host.hub.store import alerts
from spanwatch_host.hub.store.alerts import AlertFilter
from spanwatch_host.reporting.local_time import as_end, in_local
from spanwatch_host.reporting.wording import DONE, kind_in_words, signed
from spanwatch_shared.protocol.topics import HUB

_Row = TypeVar("_Row", ListedAlert, LogEntry)
_IDS_A_QUERY = 10_000


@dataclass(frozen=True)
class AlertSearch(AlertFilter):
    q: str = ""


@dataclass(frozen=True)
class Found(Generic[_Row]):
    total: int
    rows: Callable[[int | None, int], list[_Row]]
    """Reads those within a limit and from an offset, while the connection is open."""


def find_alerts(connection: Connection, now: float, choice: AlertSearch) -> Found[ListedAlert]:
    """Find alerts, in the order of `list_alerts`."""
    search = Search(choice.q)
    if not search.words:
        total = alerts.count_alerts(connection, choice)
        return Found(total, partial(alerts.list_alerts, connection, now, choice))
    ids = []
    for row in alerts.scan_alerts(connection, now, choice):
        number, node, structure, kind, message, severity, status, person, account, *times = row
        words = f"{_about(node, structure, kind, message)} {severity} {status}"
        if status != "new" and person:
            words += f" by {signed(person, account)}"
        if search.finds(words, _times(*times) if search.reads_figures else ""):
            ids.append(number)
    return _of_ids(ids, lambda some: alerts.by_id(connection, some, now))


def find_log(connection: Connection, choice: AlertSearch) -> Found[LogEntry]:
    """Find entries of the log, newest first. An entry is also found by its alert's message."""
    search = Search(choice.q)
    if not search.words:
        total = alerts.count_log(connection, choice)
        return Found(total, partial(alerts.list_log, connection, choice))
    ids = []
    for row in alerts.scan_log(connection, choice):
        number, node, structure, kind, message, action, person, account, reason, *times = row
        done = f"{DONE[action]} by {signed(person, account)} {reason}"
        words = f"{_about(node, structure, kind, message)} {done}"
        if search.finds(words, _times(*times) if search.reads_figures else ""):
            ids.append(number)
    return _of_ids(ids, partial(alerts.log_by_id, connection))


def _about(node: str, structure: str, kind: str, message: str) -> str:
    place = "the hub" if node == HUB else node
    return f"{place} {structure} {kind} {kind_in_words(kind)} {message}"


def _times(until: float | None, *moments: float | None) -> str:
    return " ".join([as_end(until), *map(in_local, moments)])


def _of_ids(ids: Sequence[int], read: Callable[[Sequence[int]], list[_Row]]) -> Found[_Row]:
    def rows(limit: int | None, offset: int) -> list[_Row]:
        wanted = ids[offset:][:limit]
        by_id = {
            row.id: row
            for start in range(0, len(wanted), _IDS_A_QUERY)
            for row in read(wanted[start : start + _IDS_A_QUERY])
        }
        return [by_id[number] for number in wanted]

    return Found(len(ids), rows)
