"""The window that is judged: the latest signal that excited the structure, whatever gaps and quiet lie within it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle.measuring_rule import WindowRule
from spanwatch_shared.signal.extraction import BandMinute, Minute
from spanwatch_shared.signal.features import SpectrumFeatures
from spanwatch_shared.signal.minutes import MINUTE_S


@dataclass(frozen=True)
class BandWindow:
    """A window's spectra in one band."""

    minutes: Sequence[BandMinute]
    row_count: int
    """It has the last so many of their rows."""

    @cached_property
    def rows(self) -> Floats:
        return np.concatenate([minute.rows for minute in self.minutes])[-self.row_count :]

    @property
    def row_levels(self) -> Floats:
        return np.concatenate([minute.row_levels for minute in self.minutes])[-self.row_count :]

    @cached_property
    def mean_row(self) -> Floats:
        return np.asarray(self.rows.mean(axis=0))


@dataclass(frozen=True)
class Window(BandWindow):
    minutes: Sequence[Minute]
    coverage: float
    """Its share of the rows that `decision_s` of faultless signal has."""

    def in_band(self, band: SpectrumFeatures) -> BandWindow | None:
        """Give the same time in another band, or None if it has no row there."""
        minutes = [minute.bands[band] for minute in self.minutes if band in minute.bands]
        share = self.row_count / sum(len(minute.rows) for minute in self.minutes)
        count = round(share * sum(len(minute.rows) for minute in minutes))
        return BandWindow(minutes, count) if count else None

    @property
    def network_rows(self) -> Floats:
        if self.minutes[0].network_rows is self.minutes[0].rows:
            return self.rows
        rows = np.concatenate([minute.network_rows for minute in self.minutes])
        share = self.row_count / sum(len(minute.rows) for minute in self.minutes)
        return rows[-max(1, round(share * len(rows))) :]

    @property
    def temperature_c(self) -> float | None:
        known = [
            minute.temperature_c for minute in self.minutes if minute.temperature_c is not None
        ]
        return sum(known) / len(known) if known else None

    @cached_property
    def floor(self) -> Floats:
        """The log level of each channel's quietest frames."""
        levels = np.concatenate([minute.levels for minute in self.minutes])
        return np.asarray(np.sort(levels, axis=0)[len(levels) // 10])

    @property
    def offset(self) -> Floats:
        return np.asarray(sum(minute.mean for minute in self.minutes) / len(self.minutes))


def without_quiet(minute: Minute, quiet_level: float | None) -> Minute:
    """Only the rows that are louder than the sensor's own noise."""
    if quiet_level is None or (loud := minute.row_levels.mean(axis=1) > quiet_level).all():
        return minute
    rows = minute.rows[loud]
    network_rows = rows if minute.network_rows is minute.rows else minute.network_rows
    bands = {band: _while_loud(heard, loud) for band, heard in minute.bands.items()}
    return replace(
        minute,
        rows=rows,
        row_levels=minute.row_levels[loud],
        network_rows=network_rows,
        bands=bands,
    )


def _while_loud(minute: BandMinute, loud: Mask) -> BandMinute:
    """Keep the rows that end while the main band's rows are `loud`. A band of longer frames has fewer."""
    count = len(minute.rows)
    kept = loud[(np.arange(1, count + 1) * len(loud) - 1) // max(count, 1)]
    return replace(minute, rows=minute.rows[kept], row_levels=minute.row_levels[kept])


def full_row_count(spectrum: SpectrumFeatures, decision_s: float) -> int:
    """Frames overlap by half, so a row takes two frames' time, and the next row half a frame more."""
    return max(1, int(2 * decision_s / spectrum.frame_s) - spectrum.frames_per_row)


class SlidingWindow:
    def __init__(self, spectrum: SpectrumFeatures, decision_s: float, rule: WindowRule) -> None:
        self._decision_s = decision_s
        self._rule = rule
        self._full = full_row_count(spectrum, decision_s)
        self._minutes: deque[Minute] = deque()
        self._count = 0
        self._started_s: float | None = None

    def add(self, minute: Minute) -> Window | None:
        """The window that ends with this minute, if the minute adds to it and there is enough to judge."""
        self._started_s = (
            max(minute.end_s - MINUTE_S, 0) if self._started_s is None else self._started_s
        )
        if not len(minute.rows):
            return None
        minutes = self._minutes
        minutes.append(minute)
        self._count += len(minute.rows)
        oldest_s = minute.end_s - max(self._rule.longest_s, self._decision_s)
        while self._count - len(minutes[0].rows) >= self._full or minutes[0].end_s < oldest_s:
            self._count -= len(minutes.popleft().rows)
        # At the start it waits for a full window, unless signal comes too slowly for that.
        waited = (
            minute.end_s - self._started_s >= self._rule.warm_up_share * self._decision_s
            or self._count >= self._full
        )
        if not waited or self._count < max(
            self._rule.least_coverage * self._full, min(self._full, 3)
        ):
            return None
        return Window(
            tuple(minutes), min(self._count, self._full), min(1.0, self._count / self._full)
        )
