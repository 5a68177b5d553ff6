"""A node's reports, and any list of the API, as CSV."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import Any

import numpy as np

from spanwatch_host.hub.store import hours, modes
from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.store.reports import channel_names, in_order
from spanwatch_host.reporting.columns import (
    DOWNLOAD_LEADING,
    DOWNLOAD_REMAINING,
    OTHER_FIGURES,
    PER_CHANNEL,
    PER_MODE,
    Field,
    headings,
    other_headings,
)
from spanwatch_host.reporting.csv_files import (
    Spelled,
    columns_csv,
    columns_of,
    rows_csv,
    utc_milliseconds,
)
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.protocol.messages import MAX_TIME

_TIMES = {
    "time", "received", "last_seen", "opened", "last_raised", "acknowledged", "closed", "created", "finished",
    "end", "since", "until", "shelved_until", "maintenance_until", "occurred", "last_occurred", "verdict_time",
    "handled", "handled_until",
}  # fmt: skip
_PARTS = attrgetter("time", "body", "clock", "seq")


def reports_csv(database: Database, node: str) -> Iterator[str]:
    """Yield all of a node's reports, with a column for every field, channel, mode and other measurement."""
    with database.reading() as connection:
        channels = channel_names(connection, node)
        numbers = modes.of_node(connection, node).of_node(node)
        titles = hours.other_titles(connection, node)
    followed = sorted({number for each in numbers.values() for number in each if number})
    header = ["time", *DOWNLOAD_LEADING, *headings(PER_CHANNEL, channels, followed)]
    header += [*DOWNLOAD_REMAINING, "model_id", "clock", "run", "seq"]
    header += [*headings(PER_MODE, channels, followed), *other_headings(titles)]
    yield rows_csv([header])
    for run, page in in_order(database, node, Report):
        for (names, model_id), alike in groupby(page, attrgetter("channels", "model_id")):
            times, reports, clocks, seqs = zip(*map(_PARTS, alike), strict=True)
            yield columns_csv(
                [
                    _iso(times),
                    *_of_fields(reports, DOWNLOAD_LEADING),
                    *_spread(reports, PER_CHANNEL, names, channels),
                    *_of_fields(reports, DOWNLOAD_REMAINING),
                    [model_id] * len(reports),
                    clocks,
                    [run] * len(reports),
                    seqs,
                    *_spread(reports, PER_MODE, numbers.get(model_id, ()), followed),
                    *_of_others(reports, titles),
                ]
            )


def records_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """Give a row for each record. Times are spelled out, and the fields of a nested record become columns."""
    columns = columns_of([dict(_flattened(record)) for record in records])
    cells = (_iso(column) if name in _TIMES else column for name, column in columns.items())
    return rows_csv([columns]) + columns_csv(cells)


def _flattened(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            for inner, cell in value.items():
                yield f"{name}_{inner}", str(cell) if isinstance(cell, dict) else cell
        else:
            yield name, value


def _iso(times: Sequence[float | None]) -> Spelled:
    return utc_milliseconds(np.array(times, dtype=float).clip(0, MAX_TIME))


def _of_fields(reports: Sequence[Report], names: Iterable[str]) -> list[list[object]]:
    return [list(map(attrgetter(name), reports)) for name in names]


def _spread(
    reports: Sequence[Report],
    fields: Iterable[Field],
    names: Sequence[object],
    wanted: Sequence[object],
) -> Iterator[Sequence[object]]:
    """For each of `fields`, a column for each of `wanted`. In `reports` they are lists in the order of `names`."""
    for field in fields:
        by_name = dict(zip(names, zip_longest(*map(attrgetter(field.name), reports)), strict=False))
        yield from (by_name.get(name, [None] * len(reports)) for name in wanted)


def _of_others(reports: Sequence[Report], titles: Sequence[str]) -> Iterator[Sequence[object]]:
    for title in titles:
        columns = list(zip_longest(*(report.others.get(title, ()) for report in reports)))
        yield from (
            columns
            if len(columns) == len(OTHER_FIGURES)
            else [[None] * len(reports)] * len(OTHER_FIGURES)
        )
