"""A node's reports, and any list of the API, as CSV."""

import csv
import dataclasses
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, zip_longest
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from spanwatch_host.hub.store import hours, modes
from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.store.reports import channel_names, in_order
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.protocol.messages import MAX_TIME
from spanwatch_shared.spreadsheet import as_text

_LEADING = ("end_s", "score", "state")
_TIMES = {
    "time", "received", "last_seen", "opened", "last_raised", "acknowledged", "closed", "created", "finished",
    "end", "since", "until", "shelved_until", "maintenance_until", "occurred", "last_occurred", "verdict_time",
    "handled", "handled_until",
}  # fmt: skip
_PER_CHANNEL = ("rms", "peak")
_PER_MODE = {"frequencies_hz": "mode{}_hz", "amplitudes_um_s2": "mode{}_um_s2"}
_FIGURES = ("mean", "lowest", "highest")
_SPREAD = ("time", *_LEADING, *_PER_CHANNEL, "amplitudes_um_s2", "others")
_OTHERS = [each.name for each in dataclasses.fields(Report) if each.name not in _SPREAD]
_PARTS = attrgetter("time", "body", "clock", "seq")
_NUMBERS = {int, float, type(None)}


def reports_csv(database: Database, node: str) -> Iterator[str]:
    """Every field of `Report` is a column, so a new field appears by itself. Modes and other measurements follow."""
    with database.reading() as connection:
        channels = channel_names(connection, node)
        numbers = modes.of_node(connection, node).of_node(node)
        titles = hours.other_titles(connection, node)
    levels = [f"{level}_{channel}" for level in _PER_CHANNEL for channel in channels]
    followed = sorted({number for each in numbers.values() for number in each if number})
    by_mode = [title.format(number) for title in _PER_MODE.values() for number in followed]
    by_title = [f"{figure}_{title}" for title in titles for figure in _FIGURES]
    yield rows_csv(
        [
            [
                "time",
                *_LEADING,
                *levels,
                *_OTHERS,
                "model_id",
                "clock",
                "run",
                "seq",
                *by_mode,
                *by_title,
            ]
        ]
    )
    for run, page in in_order(database, node, Report):
        for (names, model_id), alike in groupby(page, attrgetter("channels", "model_id")):
            times, reports, clocks, seqs = zip(*map(_PARTS, alike), strict=True)
            leading, others = (
                [list(map(attrgetter(name), reports)) for name in part]
                for part in (_LEADING, _OTHERS)
            )
            measured = _spread(reports, _PER_CHANNEL, names, channels)
            origin = [[model_id] * len(times), clocks, [run] * len(times), seqs]
            of_modes = _spread(reports, _PER_MODE, numbers.get(model_id, ()), followed)
            yield _lines(
                [
                    _iso(times),
                    *leading,
                    *measured,
                    *others,
                    *origin,
                    *of_modes,
                    *_of_others(reports, titles),
                ]
            )


def records_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """Times are spelled out, and the fields of a nested record become columns."""
    flat = [dict(_flattened(record)) for record in records]
    columns = {
        name: [record.get(name) for record in flat]
        for name in dict.fromkeys(chain.from_iterable(flat))
    }
    return rows_csv([list(columns)]) + _lines(
        _iso(each) if name in _TIMES else each for name, each in columns.items()
    )


def rows_csv(rows: Iterable[Iterable[object]]) -> str:
    return _lines(zip(*rows, strict=True))


def _flattened(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            for inner, cell in value.items():
                yield f"{name}_{inner}", str(cell) if isinstance(cell, dict) else cell
        else:
            yield name, value


def _iso(moments: Sequence[float | None]) -> list[str]:
    microseconds = (np.array(moments, dtype=float).clip(0, MAX_TIME) * 1e6).round().astype("M8[us]")
    return [
        "" if text == "NaT" else f"{text}+00:00"
        for text in np.datetime_as_string(microseconds, "ms").tolist()
    ]


def _spread(
    reports: Sequence[Report],
    fields: Iterable[str],
    names: Sequence[object],
    wanted: Sequence[object],
) -> Iterator[Sequence[object]]:
    """For each of `fields`, a column for each of `wanted`. In `reports` they are lists in the order of `names`."""
    for field in fields:
        by_name = dict(zip(names, zip_longest(*map(attrgetter(field), reports)), strict=False))
        yield from (by_name.get(name, [None] * len(reports)) for name in wanted)


def _of_others(reports: Sequence[Report], titles: Sequence[str]) -> Iterator[Sequence[object]]:
    for title in titles:
        columns = list(zip_longest(*(report.others.get(title, ()) for report in reports)))
        yield from (
            columns if len(columns) == len(_FIGURES) else [[None] * len(reports)] * len(_FIGURES)
        )


def _lines(columns: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(zip(*map(_spelled, columns), strict=True))
    return text.getvalue()


def _spelled(column: Sequence[Any]) -> Sequence[object]:
    """Spelling numbers is most of the cost of a CSV file, and msgspec does a column of them in one call."""
    kinds = set(map(type, column))
    if column and kinds <= _NUMBERS:
        return msgspec.json.encode(column)[1:-1].decode().replace("null", "").split(",")
    if kinds == {list} and set(map(type, chain.from_iterable(column))) <= _NUMBERS:
        column = (
            msgspec.json.encode(column)[2:-2]
            .decode()
            .replace("null", "")
            .replace(",", ";")
            .split("];[")
        )
    elif list in kinds:
        column = [";".join(map(str, cell)) if isinstance(cell, list) else cell for cell in column]
    texts = {cell: as_text(cell) for cell in set(column) if isinstance(cell, str)}
    return list(map(texts.get, column, column))
