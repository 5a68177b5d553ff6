"""One number for each mode of an archive: tracks that are one mode are joined, and rare ones are dropped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_host.history.periods import Period
from spanwatch_host.history.tracking import Peaks, follow, shared_mac
from spanwatch_shared.arrays import Floats, Ints

_LEAST_SHARE = 0.1
_LEAST_COUNT = 3
_STRETCH_PERIODS = 500
"""A mode gets a number if it is found in this share of some stretch of so many periods, and so many times."""
_USUAL_SHARE = 0.5
_RUN_PERIODS = 8
"""A mode that is found less often than this, and never so many times running, is numbered after the others."""
_REFERENCE_PERIODS = 168
"""A mode's first periods give its place in the order, and the shape that its MAC refers to."""
_SAME_PLACE = 0.025
_LONGEST_STEP = 0.2
"""Two tracks can be one mode if they lie this close, or this close where one takes over from the other for good."""
_SAME_PEAK = 0.01
"""Tracks this close are one mode whatever their shapes: beside a stronger mode, a shape is poorly identified."""
_HANDOVER_PERIODS = 12
_MOST_TOGETHER = 0.05
"""The share of the rarer track's periods that may hold both, as when a mode moves within a period."""
_LEAST_MAC = 0.8
_NEIGHBOURS = 5


@dataclass(frozen=True)
class NumberedModes:
    """Each array has shape (periods, modes), with NaN where a mode was not found, or was in doubt."""

    frequencies_hz: Floats
    damping: Floats
    mac: Floats


@dataclass(frozen=True)
class _AllPeaks:
    """One entry for each peak of the archive, in time order."""

    rows: Ints
    turns: Ints
    """As `rows`, but counting only the periods that have a peak."""
    log_hz: Floats
    places: Floats
    """The log frequency, less the common level."""
    damping: Floats
    shapes: Floats

    def usual_shape(self, members: Ints) -> Floats:
        """Give the shape nearest to those of these peaks, on the channels that most of them have."""
        shapes = self.shapes[members]
        is_usual = np.isfinite(shapes).mean(axis=0) >= 0.5
        usual = np.full(shapes.shape[1], np.nan)
        known = shapes[np.isfinite(shapes[:, is_usual]).all(axis=1)][:, is_usual]
        if known.size:
            known /= np.linalg.norm(known, axis=1, keepdims=True) + 1e-300
            usual[is_usual] = np.linalg.eigh(known.T @ known)[1][:, -1]
        return usual


def number_modes(periods: Sequence[Period], times_h: Floats) -> NumberedModes:
    """Number the modes of periods that are in time order. The lowest when the archive starts is the first."""
    names = dict.fromkeys(name.casefold() for period in periods for name in period.channels)
    columns = {name: place for place, name in enumerate(names)}
    by_period = [_peaks(*each, columns) for each in zip(periods, times_h.tolist(), strict=True)]
    tracks = follow(by_period, len(columns))
    rows = np.repeat(np.arange(len(periods)), [len(period.modes) for period in periods])
    log_hz = np.concatenate([each.log_hz for each in by_period])
    peaks = _AllPeaks(
        rows,
        np.unique(rows, return_inverse=True)[1],
        log_hz,
        log_hz - np.array(tracks.levels)[rows],
        np.exp(np.concatenate([each.log_damping for each in by_period])),
        np.concatenate([each.shapes for each in by_period]),
    )
    labels = np.concatenate(tracks.labels)
    modes = _join_tracks(labels, peaks)
    modes.sort(
        key=lambda members: (
            _is_occasional(members, peaks),
            np.median(peaks.places[members[:_REFERENCE_PERIODS]]),
        )
    )

    # The last entry is for the rival -1, which is none.
    number_of_track = np.full(labels.max(initial=0) + 2, -1)
    for number, members in enumerate(modes):
        number_of_track[labels[members]] = number
    rival_numbers = number_of_track[np.concatenate(tracks.rivals)]
    numbered = NumberedModes(*np.full((3, len(periods), len(modes)), np.nan))
    for number, members in enumerate(modes):
        reference = peaks.usual_shape(members[:_REFERENCE_PERIODS])
        sure = members[np.isin(rival_numbers[members], (-1, number))]
        numbered.frequencies_hz[rows[sure], number] = np.exp(log_hz[sure])
        numbered.damping[rows[sure], number] = peaks.damping[sure]
        numbered.mac[rows[sure], number] = shared_mac(peaks.shapes[sure], reference[None])[:, 0]
    return numbered


def _peaks(period: Period, time_h: float, columns: dict[str, int]) -> Peaks:
    shapes = np.full((len(period.modes), len(columns)), np.nan)
    if period.modes:
        places = [columns[name.casefold()] for name in period.channels]
        shapes[:, places] = [mode.shape for mode in period.modes]
    return Peaks(
        time_h,
        np.log([mode.frequency_hz for mode in period.modes]),
        np.log([mode.damping for mode in period.modes]),
        shapes,
    )


def _join_tracks(labels: Ints, peaks: _AllPeaks) -> list[Ints]:
    """List the peaks of each mode. The longest tracks come first, and each joins the one mode that it can be."""
    if not len(labels):
        return []
    order = np.argsort(labels, kind="stable")
    tracks = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    tracks.sort(key=len, reverse=True)
    turn_count = int(peaks.turns[-1]) + 1
    least_count = min(_LEAST_COUNT, math.ceil(turn_count / 2))
    modes: list[Ints] = []
    for track in tracks:
        if _join_one(track, modes, peaks) or len(track) < least_count:
            continue
        # Chance peaks make thousands of sparse tracks, and each one that is kept is compared with all later ones.
        if _best_share(track, peaks, _STRETCH_PERIODS) >= _LEAST_SHARE / 3:
            modes.append(track)
    # A track that came later may have bridged two that came before it.
    joined: list[Ints] = []
    for members in sorted(modes, key=len, reverse=True):
        if not _join_one(members, joined, peaks):
            joined.append(members)
    return [each for each in joined if _best_share(each, peaks, _STRETCH_PERIODS) >= _LEAST_SHARE]


def _join_one(track: Ints, modes: list[Ints], peaks: _AllPeaks) -> bool:
    """Add a track to the mode that it belongs to, if there is clearly one. Where both have a peak, the mode's stays."""
    gaps = np.array([_gap(track, members, peaks) for members in modes] + [math.inf] * 2)
    nearest, second = np.argsort(gaps)[:2]
    if not gaps[nearest] < gaps[second] / 2:
        return False
    members = modes[nearest]
    is_new = ~np.isin(peaks.turns[track], peaks.turns[members])
    modes[nearest] = np.sort(np.concatenate([members, track[is_new]]), kind="stable")
    return True


def _gap(track: Ints, mode: Ints, peaks: _AllPeaks) -> float:
    """Measure how far apart two tracks lie where they meet in time. It is infinite if they cannot be one mode."""
    after = np.searchsorted(mode, track)
    if (
        abs(peaks.places[mode[min(after[0], len(mode) - 1)]] - peaks.places[track[0]])
        > 2 * _LONGEST_STEP
    ):
        return math.inf
    sides = mode[np.clip([after - 1, after], 0, len(mode) - 1)]
    waits = np.abs(peaks.turns[sides] - peaks.turns[track])
    nearest = sides[waits.argmin(axis=0), np.arange(len(track))]
    waits = waits.min(axis=0)
    meeting = np.argsort(np.where(waits > 0, waits, np.inf), kind="stable")[:_NEIGHBOURS]
    gaps = np.abs(peaks.places[track[meeting]] - peaks.places[nearest[meeting]])
    if gaps.min() > _LONGEST_STEP or np.sum(waits == 0) > _MOST_TOGETHER * len(track):
        return math.inf
    gap = float(np.median(gaps))
    # A step in frequency is a change of the structure, and one in shape is also that of a sensor that was turned.
    takes_over = _takes_over(track, mode, waits, peaks)
    if gap > (_LONGEST_STEP if takes_over else _SAME_PLACE):
        return math.inf
    at = int(after[meeting[0]])
    near_mode = mode[max(at - _HANDOVER_PERIODS, 0) : at + _HANDOVER_PERIODS]
    near_track = track[np.argsort(waits, kind="stable")[:_HANDOVER_PERIODS]]
    mac = shared_mac(peaks.usual_shape(near_track)[None], peaks.usual_shape(near_mode)[None]).item()
    if math.isnan(mac) or mac > _LEAST_MAC:
        return gap
    return gap + _SAME_PLACE if gap < (_SAME_PLACE if takes_over else _SAME_PEAK) else math.inf


def _takes_over(track: Ints, mode: Ints, waits: Ints, peaks: _AllPeaks) -> bool:
    """Tell whether a track is found steadily from when a mode stops, or until it starts, and not by turns with it."""
    span = peaks.turns[track[-1]] - peaks.turns[track[0]] + 1
    within = np.searchsorted(mode, track[-1]) - np.searchsorted(mode, track[0])
    return bool(
        len(track) >= max(_LEAST_COUNT, span / 4)
        and within <= _MOST_TOGETHER * len(track)
        and waits.min() <= _HANDOVER_PERIODS
    )


def _is_occasional(members: Ints, peaks: _AllPeaks) -> bool:
    """Tell whether a mode is too seldom found to push the others' numbers up."""
    is_usual = _best_share(members, peaks, _STRETCH_PERIODS) >= _USUAL_SHARE
    return not is_usual and _best_share(members, peaks, _RUN_PERIODS) < 1


def _best_share(members: Ints, peaks: _AllPeaks, stretch: int) -> float:
    """Give the greatest share of so many consecutive periods in which a mode is found."""
    stretch = min(stretch, int(peaks.turns[-1]) + 1)
    turns = peaks.turns[members]
    counts = np.searchsorted(turns, turns + stretch) - np.arange(len(turns))
    return float(counts.max() / stretch)
