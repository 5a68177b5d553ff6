"""Follows the modes of one band: the frequency ratios that line a window's spectra up with the baseline's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle.measuring_rule import TrackingRule
from spanwatch_shared.bundle.schema import Band
from spanwatch_shared.detector.templates import AS_GOOD, RATIO_STEP, BandTemplates, summit
from spanwatch_shared.detector.tones import steady_points, widened
from spanwatch_shared.detector.window import BandWindow
from spanwatch_shared.signal.units import DECIBELS


@dataclass(frozen=True)
class Tracking:
    band_ratio: float
    """The logarithm of the whole band's frequency ratio; NaN if no ratio lines it up."""
    ratios: Floats
    """The same for each mode; NaN if it was not found."""
    covered: Mask
    """The modes that a load hides."""
    displaced_hz: Floats
    """For a mode that has left its place: where a peak just like it now stands, far lower. Otherwise NaN."""
    new_peaks_hz: list[float]
    """The tops of the peaks that the baseline did not know, lowest first."""
    contrast: Floats
    """Per channel, how far the log spectrum swings about its trend. Pure noise has next to none."""
    channel_order: list[int]
    """For each of the baseline's channels, the one that matches it now."""

    @property
    def swapped(self) -> bool:
        """Whether the channels match the baseline's far better in another order."""
        return self.channel_order != sorted(self.channel_order)


@dataclass(frozen=True)
class FoundModes:
    """The modes of one band, as in `Tracking`."""

    ratios: Floats
    covered: Mask
    displaced_hz: Floats


@dataclass(frozen=True)
class _Heard:
    """A window's mean row in one band."""

    curves: Floats
    tones: Mask
    """The points that known loads and steady tones fill."""
    hidden: Mask
    """Those, and the peaks that the baseline cannot account for."""
    clean: Floats
    """The curves without their trend or what is hidden."""
    row_count: float
    """How many rows of the band's own frames would scatter as little."""


class BandTracker:
    """A sensor's gain does not matter to it, nor the signs or the order of its channels."""

    def __init__(
        self,
        band: Band,
        modes_hz: Sequence[float],
        others_hz: Sequence[float],
        rule: TrackingRule,
        loads_hz: Sequence[tuple[float, float]],
    ) -> None:
        """`others_hz` are the structure's modes that are not followed here."""
        self._baseline = BandTemplates(band, modes_hz, others_hz, rule, loads_hz)
        self._spectrum = band.spectrum
        self._steady = band.steady
        self._rule = rule
        self._modes_hz = self._baseline.modes_hz
        self._others_hz = self._baseline.others_hz
        self._spacings = np.abs(np.log(self._modes_hz[:, None] / self._modes_hz))

    def track(self, window: BandWindow) -> Tracking:
        """Line the whole band up with the baseline, and then find each of its modes."""
        count = self._spectrum.channel_count
        heard = window.mean_row * self._baseline.weights
        plain = self._tones(window)
        # Peaks that the baseline cannot account for where they stand are set aside, unless all have moved together.
        hidden = plain | self._baseline.excess(heard[:count], 0.0)
        curves = self._baseline.clean(heard, hidden)
        place, match = self._baseline.line_up(curves[:count], hidden)
        if (hidden != plain).any():
            other, other_match = self._baseline.line_up(
                self._baseline.clean(heard[:count], plain), plain
            )
            if AS_GOOD * other_match > match and other_match > self._rule.least_mode_match:
                hidden = plain | self._baseline.excess(
                    heard[:count], float(self._baseline.ratios[round(other)])
                )
                curves = self._baseline.clean(heard, hidden)
                place = other
                match = other_match
        lined_up = match >= self._rule.least_band_match
        centre = round(place) if lined_up else int(np.abs(self._baseline.ratios).argmin())
        order = self._baseline.channel_order(curves[:count], centre)
        found = self._found(
            _Heard(heard, plain, hidden, curves, window.row_count),
            order,
            centre,
            others_heard=False,
        )
        in_band = curves[:count, self._spectrum.band]
        # The product of points two bins apart leaves out the scatter of the estimate, which they do not share.
        contrast = np.sqrt(np.maximum(np.mean(in_band[:, 3:] * in_band[:, :-3], axis=1), 0))
        band_ratio = self._baseline.ratios[0] + RATIO_STEP * place if lined_up else math.nan
        new_peaks_hz = self._tops_hz(heard[:count], hidden & ~self._baseline.known_loads)
        return Tracking(
            float(band_ratio),
            found.ratios,
            found.covered,
            found.displaced_hz,
            new_peaks_hz,
            contrast,
            order,
        )

    def follow(self, window: BandWindow, main: Tracking, averaged_bins: float) -> FoundModes:
        """Find each mode near where the main band's ratio puts it. A few modes alone could line up one place off."""
        ratio = main.band_ratio if math.isfinite(main.band_ratio) else 0.0
        curves = window.mean_row * self._baseline.weights
        tones = self._tones(window)
        hidden = tones | self._baseline.excess(curves[: self._spectrum.channel_count], ratio)
        heard = _Heard(
            curves,
            tones,
            hidden,
            self._baseline.clean(curves, hidden),
            window.row_count * averaged_bins,
        )
        centre = int(np.abs(self._baseline.ratios - ratio).argmin())
        return self._found(
            heard, main.channel_order, centre, others_heard=bool(np.isfinite(main.ratios).any())
        )

    def _tones(self, window: BandWindow) -> Mask:
        return (
            self._baseline.known_loads
            if self._steady
            else self._baseline.known_loads | widened(steady_points(window, self._rule))
        )

    def _found(
        self, heard: _Heard, order: list[int], centre: int, *, others_heard: bool
    ) -> FoundModes:
        mounted = self._baseline.as_mounted(heard.clean, order, centre)
        ratios, covered = self._find_modes(mounted, heard.hidden, centre, heard.row_count)
        crowded = self._still_at_home(heard.curves[order], ratios, centre)
        ratios = np.where(crowded, np.nan, ratios)
        displaced_hz = np.full(len(ratios), np.nan)
        if np.isnan(ratios).any() and (others_heard or np.isfinite(ratios).any()):
            displaced_hz = self._displaced_hz(heard, order, centre, ratios)
        return FoundModes(ratios, (covered | crowded) & np.isnan(displaced_hz), displaced_hz)

    def _tops_hz(self, heard: Floats, points: Mask) -> list[float]:
        """Find the highest point of each run of these."""
        if not points.any():
            return []
        runs = np.flatnonzero(np.diff(points, prepend=False, append=False)).reshape(-1, 2)
        heights = heard.max(axis=0)
        return [
            float(self._spectrum.grid_hz[start + heights[start:stop].argmax()])
            for start, stop in runs
        ]

    def _displaced_hz(self, heard: _Heard, order: list[int], centre: int, ratios: Floats) -> Floats:
        """Grave damage takes a mode out of reach, to where it is first taken for a load."""
        displaced_hz = np.full(len(ratios), np.nan)
        homes_hz = self._modes_hz * math.exp(self._baseline.ratios[centre])
        lost = np.isnan(ratios)
        # A peak under or near a mode that is not accounted for may be that mode's, which had less far to go.
        rivals_hz = np.append(
            homes_hz[lost], self._others_hz * math.exp(self._baseline.ratios[centre])
        )
        nearest_hz = np.where(rivals_hz < homes_hz[:, None], rivals_hz, 0).max(axis=1, initial=0)
        floors_hz = np.minimum(
            np.sqrt(nearest_hz * homes_hz), nearest_hz * math.exp(self._rule.mode_reach)
        )
        floors_hz = np.maximum(floors_hz, self._spectrum.grid_hz[0])
        sought = lost & (np.interp(homes_hz, self._spectrum.grid_hz, heard.hidden) == 0)
        sought &= floors_hz < homes_hz * math.exp(-self._rule.mode_width)
        if not sought.any():
            return displaced_hz

        lowest = math.log((floors_hz / self._modes_hz)[sought].min())
        under = slice(min(int(np.searchsorted(self._baseline.ratios, lowest)), centre), centre + 1)
        curves = self._baseline.as_mounted(
            self._baseline.clean(heard.curves, heard.tones), order, centre
        )
        matches, visible, tall = self._baseline.match_modes(
            curves, heard.tones, under, heard.row_count
        )
        places_hz = self._modes_hz[:, None] * np.exp(self._baseline.ratios[under])
        found_hz = (self._modes_hz * np.exp(ratios))[~lost]
        free = (np.abs(np.log(places_hz[..., None] / found_hz)) > self._rule.close_modes / 2).all(
            axis=-1
        )
        far = self._baseline.ratios[under] < self._baseline.ratios[centre] - self._rule.mode_width
        possible = (
            visible
            & tall
            & free
            & far
            & (places_hz > floors_hz[:, None])
            & (sought & ~tall[:, -1])[:, None]
        )
        possible &= matches > self._rule.least_far_match
        if not possible.any():
            return displaced_hz

        # A peak that the baseline had there too is another mode, though it was never identified.
        old_matches = self._baseline.match_modes(
            self._baseline.templates[centre], heard.tones, under, heard.row_count
        )[0]
        best = np.where(possible & (old_matches < self._rule.least_band_match), matches, 0)
        return np.where(
            best.any(axis=1), places_hz[np.arange(len(best)), best.argmax(axis=1)], np.nan
        )

    def _still_at_home(self, heard: Floats, ratios: Floats, centre: int) -> Mask:
        """The modes whose old place is as loud as if they had never left it. What was found beside them is a load."""
        grid_hz = self._spectrum.grid_hz
        home = math.exp(self._baseline.ratios[centre])
        crowded = np.zeros(len(ratios), dtype=bool)
        for mode in np.flatnonzero(
            np.abs(ratios - self._baseline.ratios[centre]) > self._rule.learnt_shift
        ).tolist():
            hertz = self._modes_hz[mode]
            ratio = math.exp(ratios[mode])
            channel = self._baseline.clearest[mode]
            peak, left_behind = np.interp(
                [hertz, hertz * home / ratio], grid_hz, self._baseline.reference[channel]
            )
            found, old_place = np.interp([hertz * ratio, hertz * home], grid_hz, heard[channel])
            due = peak - left_behind
            seen = found - old_place - AS_GOOD * max(found - peak, 0)
            crowded[mode] = due - seen > max(due / 2, self._rule.load_excess_db / 2 / DECIBELS)
        return crowded

    def _find_modes(
        self, curves: Floats, hidden: Mask, centre: int, row_count: float
    ) -> tuple[Floats, Mask]:
        reach = round(self._rule.mode_reach / RATIO_STEP)
        # Where most modes have dropped, another may have stayed.
        top = (
            min(max(centre, int(np.abs(self._baseline.ratios).argmin())), centre + reach)
            + reach // 2
        )
        near = slice(max(centre - reach, 0), top + 1)
        matches, visible, tall = self._baseline.match_modes(curves, hidden, near, row_count)
        inner = matches[:, 1:-1]
        tops = (inner >= matches[:, :-2]) & (inner > matches[:, 2:]) & (visible & tall)[:, 1:-1]
        tops &= inner >= np.maximum(
            self._rule.least_mode_match, AS_GOOD * (inner * tops).max(axis=1, keepdims=True)
        )
        # A load only adds to the spectrum. So where a mode still is, it has not moved, whatever has come beside it.
        covered = ~visible[:, centre - near.start]
        distances = np.where(
            tops, np.abs(np.arange(1, inner.shape[1] + 1) + near.start - centre), np.inf
        )
        ratios = np.full(len(matches), np.nan)
        for mode in np.flatnonzero(tops.any(axis=1) & ~covered).tolist():
            best = 1 + int(distances[mode].argmin())
            ratios[mode] = self._baseline.ratios[near.start + best] + RATIO_STEP * summit(
                matches[mode], best
            )
        # Of two modes that were found at one peak, it belongs to the one that had less far to go.
        places = np.log(self._modes_hz) + ratios
        moves = np.abs(ratios - self._baseline.ratios[centre])
        shared = np.abs(places[:, None] - places) < np.minimum(self._spacings / 3, 3 * RATIO_STEP)
        ratios[(shared & (moves[:, None] > moves)).any(axis=1)] = np.nan
        # So it is with the modes that are not followed here, which are taken to have moved with the band.
        others = np.log(self._others_hz) + self._baseline.ratios[centre]
        from_others = np.abs(places[:, None] - others).min(axis=1, initial=np.inf)
        ratios[from_others < np.minimum(moves / 2, 3 * RATIO_STEP)] = np.nan
        return ratios, covered | (np.isnan(ratios) & ~visible.all(axis=1))
