"""Brings several nodes' reports onto common windows. The nodes share no sample clock, and not even their minutes."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.detector.reports import REPORT_S, State

STEP_S = 600.0
"""A window is twice as long, and tapered: so it matters little in which of a node's minutes a lorry falls."""
_STEP = round(STEP_S / REPORT_S)
_TAPER = np.sin(np.pi * (np.arange(2 * _STEP) + 0.5) / (2 * _STEP)) ** 2
_LEAST_SHARE = 0.8
"""Of a window's weight, which a node must have measured to have a part in it."""
_LISTENING = {State.HEALTHY, State.WATCH, State.ALARM, State.OUT_OF_RANGE, State.TOO_QUIET}


class ModalReport(msgspec.Struct, gc=False):
    """What joining needs of a report."""

    state: str
    frequencies_hz: Sequence[float | None] = ()
    amplitudes_um_s2: Sequence[float | None] = ()


@dataclass(frozen=True)
class Track:
    """One node's reports in order of time, with a column for each of the structure's modes. NaN was not measured."""

    times: Floats
    frequencies_hz: Floats
    powers: Floats
    """Squared amplitudes. They are 0 in a minute that was too quiet to measure, as between trains."""
    is_calm: Mask


@dataclass(frozen=True)
class Windows:
    ends: Floats
    frequencies_hz: Floats
    """Shape (windows, modes, nodes), as is `amplitudes`. NaN was not measured."""
    amplitudes: Floats
    is_calm: Mask
    """Whether no node was in alarm."""

    @classmethod
    def in_sequence(cls, parts: Sequence["Windows"]) -> "Windows":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, which: Mask | slice) -> "Windows":
        return Windows(
            self.ends[which],
            self.frequencies_hz[which],
            self.amplitudes[which],
            self.is_calm[which],
        )


def track(
    times: Sequence[float],
    reports: Sequence[ModalReport],
    numbers: Sequence[Sequence[int | None]],
    mode_count: int,
) -> Track:
    """`numbers` has, for each report, the numbers of its modes. They count from 1."""
    table = np.full((2, len(reports), 1 + mode_count), np.nan)
    alike: dict[tuple[Sequence[int | None], int, int], list[int]] = {}
    for row, (report, its) in enumerate(zip(reports, numbers, strict=True)):
        alike.setdefault(
            (its, len(report.frequencies_hz), len(report.amplitudes_um_s2)), []
        ).append(row)
    for (its, hertz_count, amplitude_count), rows in alike.items():
        columns = [number or 0 for number in its]
        if not hertz_count:
            table[1][np.ix_([row for row in rows if reports[row].state in _LISTENING], columns)] = 0
        if hertz_count == len(columns):
            table[0][np.ix_(rows, columns)] = np.array(
                [reports[row].frequencies_hz for row in rows], dtype=float
            )
        if amplitude_count == len(columns):
            table[1][np.ix_(rows, columns)] = np.array(
                [reports[row].amplitudes_um_s2 for row in rows], dtype=float
            )
    order = np.argsort(times)
    hertz, amplitudes = np.where((table >= 0) & (table < 1e12), table, np.nan)[:, order, 1:]
    is_calm = np.array([report.state != State.ALARM for report in reports], dtype=bool)
    return Track(
        np.array(times, dtype=float)[order],
        np.where(hertz > 0, hertz, np.nan),
        amplitudes**2,
        is_calm[order],
    )


def join(tracks: Sequence[Track], start: float, end: float) -> Windows:
    """The windows that end at `end` and at each step before it, as far as they lie after `start` and hold a mode."""
    count = max(int((end - start + 1) // STEP_S) - 1, 0)
    minutes, hertz, powers, is_calm = by_the_minute(tracks, end, (count + 1) * _STEP)
    rows = _STEP * np.arange(count)[:, None] + np.arange(2 * _STEP)
    # Each of the windows, a minute of it, a mode and a node.
    hertz = hertz[rows]
    powers = powers[rows]
    takes_part = (
        np.einsum("m,wmkn->wkn", _TAPER, np.isfinite(powers)) >= _LEAST_SHARE * _TAPER.sum()
    )
    shared = (np.isfinite(powers) | ~takes_part[:, None]).all(axis=3) * _TAPER[:, None]
    power = np.einsum("wmk,wmkn->wkn", shared, np.nan_to_num(powers))
    enough = takes_part & (power > 0) & (shared.sum(axis=1) >= _TAPER.sum() / 2)[:, :, None]
    with np.errstate(invalid="ignore"):
        amplitudes = np.where(enough, np.sqrt(power / shared.sum(axis=1)[:, :, None]), np.nan)
        means = np.einsum("m,wmkn->wkn", _TAPER, np.nan_to_num(hertz)) / np.einsum(
            "m,wmkn->wkn", _TAPER, hertz > 0
        )
    windows = Windows(minutes[rows[:, -1]], means, amplitudes, is_calm[rows].all(axis=(1, 2)))
    return windows[np.isfinite(means).any(axis=(1, 2))]


def by_the_minute(
    tracks: Sequence[Track], end: float, count: int
) -> tuple[Floats, Floats, Floats, Mask]:
    """The ends of the last minutes, then each node's frequencies, powers and calm in them. Nodes are the last axis."""
    minutes = end - REPORT_S * np.arange(count)[::-1]
    hertz, powers, is_calm = zip(*(_at(each, minutes) for each in tracks), strict=True)
    return minutes, np.stack(hertz, axis=-1), np.stack(powers, axis=-1), np.stack(is_calm, axis=-1)


def _at(track: Track, minutes: Floats) -> tuple[Floats, Floats, Mask]:
    """In the minutes that end at these times. Each takes its share of the two reports that it overlaps."""
    if not len(track.times):
        nothing = np.full((len(minutes), track.powers.shape[1]), np.nan)
        return nothing, nothing, np.ones(len(minutes), dtype=bool)
    after = np.searchsorted(track.times, minutes).clip(max=len(track.times) - 1)
    pair = np.array([(after - 1).clip(0), after])
    shares = (1 - np.abs(track.times[pair] - minutes) / REPORT_S).clip(0) * [
        after > 0,
        np.ones(len(after)),
    ]
    total = shares.sum(axis=0)
    nearer = pair[shares.argmax(axis=0), np.arange(len(minutes))]
    # Reports that are not a minute apart have a gap between them, or come from a replay that is faster than life.
    is_whole = (np.abs(total - 1) < 0.1)[:, None]
    powers = np.where(shares[:, :, None] > 0.01, shares[:, :, None] * track.powers[pair], 0).sum(
        axis=0
    )
    hertz = np.where(is_whole, track.frequencies_hz[nearer], np.nan)
    return hertz, np.where(is_whole, powers, np.nan), track.is_calm[nearer] | (total == 0)
