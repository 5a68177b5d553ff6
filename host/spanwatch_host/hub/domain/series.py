"""A node's measurements over time, in rows that can be merged without losing a peak."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, zip_longest
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from spanwatch_host.reporting.columns import OTHER_FIGURES, PLOTTED
from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.bundle import MAX_MODES
from spanwatch_shared.detector.reports import REPORT_S
from spanwatch_shared.signal.channels import MAX_CHANNELS

GAP_S = 2.5 * REPORT_S
_MOST_NAMES = 4 * MAX_CHANNELS


_Numbers: Any = msgspec.defstruct(
    "_Numbers", [(name, float | None, None) for name in PLOTTED], kw_only=True, gc=False
)


class Measured(_Numbers):  # type: ignore[misc]
    """What is plotted of a report: these fields, and a number for each of `PLOTTED`."""

    state: str
    rms: tuple[float | None, ...]
    frequencies_hz: tuple[float | None, ...] = ()
    others: dict[str, tuple[float, ...]] | None = None


@dataclass(frozen=True)
class Series:
    """Rows in order of time, each standing for one report or for many.

    The names are those of `PLOTTED`, `frequency_hz:MODE`, `rms:CHANNEL`, `other:TITLE`, and `state:STATE`, which only
    counts.
    A mode is `MODEL:PLACE` as reports have it and the store keeps it, and its number once the series is `numbered`.
    """

    names: list[str]
    first: Floats
    last: Floats
    values: Floats
    """(rows, 4, names): the lowest, the highest, the sum and the count. The first two are NaN where nothing counts."""

    @classmethod
    def joined(cls, parts: Sequence["Series"]) -> "Series":
        names = sorted({name for part in parts for name in part.names}, key=_order)
        places = {name: place for place, name in enumerate(names[:_MOST_NAMES])}
        first = np.concatenate([np.empty(0), *(part.first for part in parts)])
        last = np.concatenate([np.empty(0), *(part.last for part in parts)])
        values = np.zeros((len(first), 4, len(places)))
        at = 0
        values[:, :2] = np.nan
        for part in parts:
            for column, name in enumerate(part.names):
                if name in places:
                    values[at : at + len(part.first), :, places[name]] = part.values[:, :, column]
            at += len(part.first)
        order = np.argsort(first, kind="stable")
        return cls(list(places), first[order], last[order], values[order])

    @classmethod
    def unpacked(cls, names: str, rows: bytes) -> "Series":
        listed = msgspec.json.decode(names, type=list[str])
        table = np.frombuffer(rows, "<f8").reshape(-1, 2 + 4 * len(listed))
        return cls(listed, table[:, 0], table[:, 1], table[:, 2:].reshape(len(table), 4, -1))

    def packed(self) -> Iterator[tuple[float, str, bytes]]:
        """For each row: its start, and what `unpacked` takes."""
        names = msgspec.json.encode(self.names).decode()
        for first, last, values in zip(self.first, self.last, self.values, strict=True):
            yield first, names, np.append([first, last], values).astype("<f8").tobytes()

    def numbered(self, numbers: Mapping[str, Sequence[int | None]]) -> "Series":
        """`numbers` has, by model id, the number of each of its modes. A mode that has none is left out."""
        renamed = {
            f"frequency_hz:{model_id}:{place}": f"frequency_hz:{number}"
            for model_id, modes in numbers.items()
            for place, number in enumerate(modes)
            if number
        }
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            if name in renamed or not name.startswith("frequency_hz:"):
                columns.setdefault(renamed.get(name, name), []).append(column)
        lengths = [len(each) for each in columns.values()]
        order = [column for each in columns.values() for column in each]
        values = _reduced(self.values[:, :, order], np.cumsum([0, *lengths])[:-1], axis=1)
        return Series(list(columns), self.first, self.last, values)

    def merged(self, cuts: Mask) -> "Series":
        """`cuts` says, between each row and the next, whether they stay apart."""
        if not len(self.first):
            return self
        starts = np.flatnonzero(np.append(True, cuts))
        values = _reduced(self.values, starts, axis=0)
        return Series(
            self.names, self.first[starts], np.maximum.reduceat(self.last, starts), values
        )

    def gaps(self, longer_than_s: float) -> Mask:
        return np.asarray(self.first[1:] - self.last[:-1] > longer_than_s)

    def count(self, name: str) -> Floats:
        return (
            self.values[:, 3, self.names.index(name)]
            if name in self.names
            else np.zeros(len(self.first))
        )

    def mean(self, name: str) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.asarray(self.values[:, 2, self.names.index(name)] / self.count(name))

    def lines(self, points: int, gap_s: float = GAP_S) -> dict[str, Any]:
        """For a plot about `points` wide: each measure's lowest and highest at each time, and NaN in each gap."""
        step_s = (
            max(float(self.last[-1] - self.first[0]) / points, 1e-3) if len(self.first) else 1.0
        )
        gap_s = max(gap_s, step_s / 4)
        thin = self.merged((np.diff(self.first // step_s) != 0) | self.gaps(gap_s))
        breaks = np.flatnonzero(thin.gaps(gap_s)) + 1
        values = np.insert(thin.values, breaks, np.nan, axis=0)
        return {
            "time": np.insert((thin.first + thin.last) / 2, breaks, thin.last[breaks - 1])
            .round(3)
            .tolist(),
            "lines": {
                name: {"low": values[:, 0, at].tolist(), "high": values[:, 1, at].tolist()}
                for at, name in enumerate(self.names)
                if not name.startswith("state:")
            },
        }


def of_reports(found: Iterable[Any]) -> list[Series]:
    """One for each model. Each report has `time`, `model_id`, `channels`, and a `body` that is `Measured`."""
    alike: dict[tuple[str, tuple[str, ...]], list[Any]] = {}
    for each in found:
        alike.setdefault((each.model_id, each.channels), []).append(each)
    return [_of_alike(*key, group) for key, group in alike.items()]


def _order(name: str) -> tuple[bool, str, int, str]:
    kind, _, which = name.partition(":")
    return kind == "rms", kind, len(which) if which.isdecimal() else 0, which


def _reduced(values: Floats, starts: Ints, axis: int) -> Floats:
    """Rows (`axis` 0) or names (1), each group from one of `starts` to the next made into one."""
    with np.errstate(all="ignore"):
        ways = enumerate((np.fmin, np.fmax, np.add, np.add))
        return np.stack([way.reduceat(values[:, at], starts, axis) for at, way in ways], axis=1)


def _of_alike(model_id: str, channels: Sequence[str], found: list[Any]) -> Series:
    times = [each.time for each in found]
    reports = [each.body for each in found]
    states = np.array([each.state for each in reports])
    modes = zip_longest(*(each.frequencies_hz[:MAX_MODES] for each in reports))
    levels = zip_longest(*(each.rms[:MAX_CHANNELS] for each in reports))
    columns: dict[str, Any] = {name: list(map(attrgetter(name), reports)) for name in PLOTTED}
    for place, frequencies_hz in enumerate(modes):
        columns[f"frequency_hz:{model_id}:{place}"] = frequencies_hz
    for place, rms in enumerate(levels):
        channel = channels[place] if place < len(channels) else place + 1
        columns[f"rms:{channel}"] = rms
    for state in {each.state for each in reports}:
        columns[f"state:{state}"] = np.where(states == state, 1, np.nan)
    all_titles = dict.fromkeys(title for each in reports if each.others for title in each.others)
    titles = list(all_titles)[:MAX_CHANNELS]
    figures = [[_figures(each, title) for each in reports] for title in titles]
    others = np.array(figures).reshape(-1, len(reports), len(OTHER_FIGURES))
    table = np.array(list(columns.values()), float).T
    means, lows, highs = (np.hstack([table, figure]) for figure in others.T)
    known = np.isfinite(means)
    values = np.stack([lows, highs, np.where(known, means, 0), known], axis=1)
    used = known.any(axis=0)
    names = list(compress([*columns, *(f"other:{title}" for title in titles)], used))
    return Series(names, np.array(times), np.array(times), values[:, :, used])


def _figures(report: Measured, title: str) -> tuple[float, ...]:
    """Its mean, lowest and highest."""
    figures = (report.others or {}).get(title, ())
    return figures if len(figures) == 3 else (np.nan,) * 3
