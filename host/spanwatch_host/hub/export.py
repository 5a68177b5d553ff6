"""A node's reports, and any list of the API, as CSV."""

import csv
import dataclasses
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.store.entries import channel_names, reports_in_order
from spanwatch_shared.messages import MAX_TIME
from spanwatch_shared.reports import Report
from spanwatch_shared.spreadsheet import as_text

_LEADING = ("end_s", "score", "state")
_TIMES = {
    "time", "received", "last_seen", "opened", "last_raised", "acknowledged", "closed", "created", "finished",
    "since", "until", "shelved_until", "maintenance_until",
}  # fmt: skip
_PER_CHANNEL = ("rms", "peak")
_OTHERS = [each.name for each in dataclasses.fields(Report) if each.name not in ("time", *_LEADING, *_PER_CHANNEL)]


def reports_csv(database: Database, node: str) -> Iterator[str]:
    """Every field of `Report` is a column, so a new field appears by itself."""
    with database.reading() as connection:
        channels = channel_names(connection, node)
    levels = [f"{level}_{channel}" for level in _PER_CHANNEL for channel in channels]
    yield rows_csv([["time", *_LEADING, *levels, *_OTHERS, "model_id", "clock", "run", "seq"]])
    for page in reports_in_order(database, node):
        yield _lines(_cells(row, channels) for row in page)


def records_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """Times are spelled out, and the fields of a nested record become columns."""
    flat = [dict(_flattened(record)) for record in records]
    header = list(dict.fromkeys(name for record in flat for name in record))
    return rows_csv([header, *([record.get(name) for name in header] for record in flat)])


def rows_csv(rows: Iterable[Iterable[object]]) -> str:
    return _lines(map(_cell, row) for row in rows)


def _flattened(record: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{name}_{inner}", cell) for inner, cell in value.items())
        else:
            yield name, _iso(value) if name in _TIMES and value is not None else value


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(min(max(moment, 0), MAX_TIME), UTC).isoformat(timespec="milliseconds")


def _cells(row: Any, channels: Sequence[str]) -> list[object]:
    report, names = msgspec.json.decode(row.body, type=Report), msgspec.json.decode(row.channels)
    by_channel = [dict(zip(names, getattr(report, level), strict=False)) for level in _PER_CHANNEL]
    return [
        _iso(row.time),
        *(getattr(report, name) for name in _LEADING),
        *(values.get(channel) for values in by_channel for channel in channels),
        *(_cell(getattr(report, name)) for name in _OTHERS),
        row.model_id,
        row.clock,
        row.token,
        row.seq,
    ]


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = ";".join("" if each is None else str(each) for each in value)
    return as_text(value) if isinstance(value, str) else value


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
