"""A node's reports as CSV."""

import csv
import dataclasses
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.store.entries import channel_names, reports_in_order
from spanwatch_shared.messages import MAX_TIME
from spanwatch_shared.reports import Report
from spanwatch_shared.spreadsheet import as_text

_LEADING = ("end_s", "score", "state")
_PER_CHANNEL = ("rms", "peak")
_OTHERS = [each.name for each in dataclasses.fields(Report) if each.name not in ("time", *_LEADING, *_PER_CHANNEL)]


def reports_csv(database: Database, node: str) -> Iterator[str]:
    """Every field of `Report` is a column, so a new field appears by itself."""
    with database.reading() as connection:
        channels = channel_names(connection, node)
    levels = [f"{level}_{channel}" for level in _PER_CHANNEL for channel in channels]
    yield _lines([["time", *_LEADING, *levels, *_OTHERS, "model_id", "clock", "run", "seq"]])
    for page in reports_in_order(database, node):
        yield _lines(_cells(row, channels) for row in page)


def _cells(row: Any, channels: Sequence[str]) -> list[object]:
    report, names = msgspec.json.decode(row.body, type=Report), msgspec.json.decode(row.channels)
    by_channel = [dict(zip(names, getattr(report, level), strict=False)) for level in _PER_CHANNEL]
    return [
        datetime.fromtimestamp(min(max(row.time, 0), MAX_TIME), UTC).isoformat(timespec="milliseconds"),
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
