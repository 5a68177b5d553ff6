"""Follows the modes of one band: the frequency ratios that line a window's spectra up with the baseline's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle.measuring_rule import TrackingRule
from spanwatch_shared.bundle.schema import Band
from spanwatch_shared.detector.window import BandWindow
from spanwatch_shared.signal.features import SpectrumFeatures
from spanwatch_shared.signal.units import DECIBELS

_STEP = 0.006
"""Between the ratios that are tried. A parabola finds the best one between them."""
_LOBE_POINTS = 4
"""How far a pure tone spreads on each side, under Hann's window."""
_TREND_POINTS = 2 * _LOBE_POINTS
_COHERENCE_WEIGHT = 2.0
"""Beside the log spectra, which swing about twice as far."""
_ROW_NOISE = 2.0
"""The standard deviation of one row of noise, projected on any template of unit length."""
_ROWS_TO_HEAR_TONES = 30
_AS_GOOD = 0.85
"""Of two matches within this share of each other, neither is clearly the better."""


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


@dataclass(frozen=True)
class _Outline:
    """The sum of the channels at each ratio, shape (ratios, points)."""

    inside: Floats
    """How far each point lies in the band."""
    templates: Floats
    energies: Floats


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
        spectrum = band.spectrum
        reference = band.reference
        grid_hz = spectrum.grid_hz
        self._spectrum = spectrum
        self._rule = rule
        self._steady = band.steady
        self._modes_hz = np.array(modes_hz, dtype=float)
        self._others_hz = np.array(others_hz, dtype=float)
        self._spacings = np.abs(np.log(self._modes_hz[:, None] / self._modes_hz))
        self._points = np.arange(len(grid_hz))
        self.known_loads = points_in(loads_hz, spectrum)
        self._weights = np.repeat(
            np.array([[1], [_COHERENCE_WEIGHT]], dtype=np.float32),
            [spectrum.channel_count, len(spectrum.pairs)],
            axis=0,
        )
        healthy = self._bridged(reference * self._weights, self.known_loads)
        self._detrend = _detrender(len(grid_hz))

        self._ratios = np.arange(math.log(rule.lowest_ratio), math.log(rule.highest_ratio), _STEP)
        healthy_hz = (grid_hz / np.exp(self._ratios)[:, None]).astype(np.float32)
        self._templates = np.empty((len(healthy_hz), *healthy.shape), dtype=np.float32)
        for template, at_hz in zip(self._templates, healthy_hz, strict=True):
            template[:] = spectrum.sample(healthy, at_hz) @ self._detrend
        self._energies = np.einsum("scp,scp->sp", self._templates, self._templates)
        widths_hz = self._widths_hz()
        self._windows = np.empty((len(healthy_hz), len(modes_hz), len(grid_hz)), dtype=np.float32)
        for mode, (mode_hz, width_hz) in enumerate(zip(modes_hz, widths_hz, strict=True)):
            self._windows[:, mode] = (
                np.cos(np.minimum(np.abs(healthy_hz - mode_hz) / width_hz, 1) * np.pi / 2) ** 2
            )
        within_reach = np.abs(np.log(grid_hz[:, None] / grid_hz)) <= rule.mode_reach
        self._reference = spectra = reference[: spectrum.channel_count]
        self._clearest = spectrum.sample(spectra @ self._detrend, self._modes_hz).argmax(axis=0)
        # A waveform model of version 1 has no reference, so no peak is too high for it.
        self._highest = np.array(
            [spectra[:, near].max() if reference.any() else np.inf for near in within_reach]
        )

    def _widths_hz(self) -> Floats:
        """Say how far on each side a mode is known by. That stops short of a neighbour that the frames tell apart."""
        least_hz = _LOBE_POINTS / self._spectrum.frame_s
        apart_hz = np.abs(self._modes_hz[:, None] - np.append(self._modes_hz, self._others_hz))
        nearest_hz = np.where(apart_hz > least_hz, apart_hz, np.inf).min(axis=1, initial=np.inf)
        return np.asarray(
            np.maximum(np.minimum(self._rule.mode_width * self._modes_hz, nearest_hz / 2), least_hz)
        )

    @cached_property
    def _outline(self) -> _Outline:
        spectrum = self._spectrum
        totals = self._templates[:, : spectrum.channel_count].sum(axis=1)
        healthy_hz = (spectrum.grid_hz / np.exp(self._ratios)[:, None]).astype(np.float32)
        # The band's edges are blurred, or the match would jump each time that a point crosses one.
        edge = (
            np.minimum(healthy_hz - spectrum.low_hz, spectrum.high_hz - healthy_hz)
            * spectrum.frame_s
        )
        inside = np.clip(edge / 2, 0, 1)
        return _Outline(inside, totals * inside, totals**2 * inside)

    def track(self, window: BandWindow) -> Tracking:
        """Line the whole band up with the baseline, and then find each of its modes."""
        count = self._spectrum.channel_count
        heard = window.mean_row * self._weights
        plain = self._tones(window)
        # Peaks that the baseline cannot account for where they stand are set aside, unless all have moved together.
        hidden = plain | self._excess(heard[:count], 0.0)
        curves = self._clean(heard, hidden)
        place, match = self._line_up(curves[:count], hidden)
        if (hidden != plain).any():
            other, other_match = self._line_up(self._clean(heard[:count], plain), plain)
            if _AS_GOOD * other_match > match and other_match > self._rule.least_mode_match:
                hidden = plain | self._excess(heard[:count], float(self._ratios[round(other)]))
                curves = self._clean(heard, hidden)
                place = other
                match = other_match
        lined_up = match >= self._rule.least_band_match
        centre = round(place) if lined_up else int(np.abs(self._ratios).argmin())
        order = self._channel_order(curves[:count], centre)
        found = self._found(
            _Heard(heard, plain, hidden, curves, window.row_count),
            order,
            centre,
            others_heard=False,
        )
        in_band = curves[:count, self._spectrum.band]
        # The product of points two bins apart leaves out the scatter of the estimate, which they do not share.
        contrast = np.sqrt(np.maximum(np.mean(in_band[:, 3:] * in_band[:, :-3], axis=1), 0))
        band_ratio = self._ratios[0] + _STEP * place if lined_up else math.nan
        new_peaks_hz = self._tops_hz(heard[:count], hidden & ~self.known_loads)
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
        curves = window.mean_row * self._weights
        tones = self._tones(window)
        hidden = tones | self._excess(curves[: self._spectrum.channel_count], ratio)
        heard = _Heard(
            curves, tones, hidden, self._clean(curves, hidden), window.row_count * averaged_bins
        )
        centre = int(np.abs(self._ratios - ratio).argmin())
        return self._found(
            heard, main.channel_order, centre, others_heard=bool(np.isfinite(main.ratios).any())
        )

    def _tones(self, window: BandWindow) -> Mask:
        return (
            self.known_loads
            if self._steady
            else self.known_loads | _widened(steady_points(window, self._rule))
        )

    def _found(
        self, heard: _Heard, order: list[int], centre: int, *, others_heard: bool
    ) -> FoundModes:
        mounted = self._as_mounted(heard.clean, order, centre)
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

    def _excess(self, heard: Floats, ratio: float) -> Mask:
        grid_hz = self._spectrum.grid_hz
        highest = (
            np.interp(grid_hz, grid_hz * math.exp(ratio), self._highest) if ratio else self._highest
        )
        return _widened(heard.max(axis=0) > highest + self._rule.load_excess_db / DECIBELS)

    def _bridged(self, curves: Floats, hidden: Mask) -> Floats:
        if not hidden.any() or hidden.all():
            return curves
        seen = self._points[~hidden]
        return np.array(
            [np.interp(self._points, seen, curve[seen]) for curve in curves], dtype=np.float32
        )

    def _clean(self, heard: Floats, hidden: Mask) -> Floats:
        return np.asarray(self._bridged(heard, hidden) @ self._detrend * ~hidden)

    def _line_up(self, curves: Floats, hidden: Mask) -> tuple[float, float]:
        """Where among the ratios the sum of the channels, which no swap or turn changes much, matches best."""
        total = curves.sum(axis=0)
        seen = (~hidden).astype(np.float32)
        power = self._outline.inside @ total**2
        matches = (
            self._outline.templates @ total / np.sqrt(self._outline.energies @ seen * power + 1e-12)
        )
        # A part of the band can match by chance, so a match counts as far as it accounts for what is heard.
        matches *= np.sqrt(power / (total @ total + 1e-12)) ** 0.5
        best = int(matches.argmax())
        return (
            (best + _summit(matches, best), float(matches[best]))
            if 0 < best < len(matches) - 1
            else (best, 0.0)
        )

    def _channel_order(self, curves: Floats, centre: int) -> list[int]:
        """For each of the baseline's channels, the one that matches it now."""
        templates = self._templates[centre, : len(curves)]
        order = np.arange(len(curves))
        sizes = np.outer(np.linalg.norm(templates, axis=1), np.linalg.norm(curves, axis=1)) + 1e-12
        matches = templates @ curves.T / sizes
        best = matches.argmax(axis=1)
        better = _AS_GOOD * matches[order, best] > np.maximum(
            matches[order, order], self._rule.least_band_match
        )
        swapped: list[int] = np.where(better, best, order).tolist()
        return swapped if len(set(swapped)) == len(order) else list(range(len(order)))

    def _as_mounted(self, curves: Floats, order: list[int], centre: int) -> Floats:
        """In the baseline's order of channels, and with its signs. Coherence tells close modes apart."""
        count = len(order)
        pairs = self._spectrum.pairs
        places = {pair: count + place for place, pair in enumerate(pairs)}
        ends = ((order[first], order[second]) for first, second in pairs)
        sources = [
            places.get((min(pair), max(pair)), count + place) for place, pair in enumerate(ends)
        ]
        curves = curves[[*order, *sources]]
        curves[count:] *= np.where(
            np.sum(curves[count:] * self._templates[centre, count:], axis=1) < 0, -1, 1
        )[:, None]
        return curves

    def _match_modes(
        self, curves: Floats, hidden: Mask, near: slice, row_count: float
    ) -> tuple[Floats, Mask, Mask]:
        """Shape (modes, ratios): how well each matches there, whether no load hides it, and whether it is tall."""
        energies = self._energies[near]
        products = np.einsum("scp,cp->sp", self._templates[near], curves)
        heard = np.broadcast_to(np.einsum("cp,cp->p", curves, curves), products.shape)
        sums = self._windows[near] @ np.stack(
            [products, energies * ~hidden, heard, energies], axis=-1
        )
        cross, seen, heard, whole = sums.transpose(2, 1, 0)
        # Noise can match a mode's outline, but it cannot have its height.
        least = np.maximum(
            self._rule.least_height * seen,
            self._rule.sigmas * _ROW_NOISE * np.sqrt(seen / row_count),
        )
        return (
            cross / np.sqrt(seen * heard + 1e-12),
            seen > self._rule.least_mode_match * whole,
            cross > least,
        )

    def _displaced_hz(self, heard: _Heard, order: list[int], centre: int, ratios: Floats) -> Floats:
        """Grave damage takes a mode out of reach, to where it is first taken for a load."""
        displaced_hz = np.full(len(ratios), np.nan)
        homes_hz = self._modes_hz * math.exp(self._ratios[centre])
        lost = np.isnan(ratios)
        # A peak under or near a mode that is not accounted for may be that mode's, which had less far to go.
        rivals_hz = np.append(homes_hz[lost], self._others_hz * math.exp(self._ratios[centre]))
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
        under = slice(min(int(np.searchsorted(self._ratios, lowest)), centre), centre + 1)
        curves = self._as_mounted(self._clean(heard.curves, heard.tones), order, centre)
        matches, visible, tall = self._match_modes(curves, heard.tones, under, heard.row_count)
        places_hz = self._modes_hz[:, None] * np.exp(self._ratios[under])
        found_hz = (self._modes_hz * np.exp(ratios))[~lost]
        free = (np.abs(np.log(places_hz[..., None] / found_hz)) > self._rule.close_modes / 2).all(
            axis=-1
        )
        far = self._ratios[under] < self._ratios[centre] - self._rule.mode_width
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
        old_matches = self._match_modes(
            self._templates[centre], heard.tones, under, heard.row_count
        )[0]
        best = np.where(possible & (old_matches < self._rule.least_band_match), matches, 0)
        return np.where(
            best.any(axis=1), places_hz[np.arange(len(best)), best.argmax(axis=1)], np.nan
        )

    def _still_at_home(self, heard: Floats, ratios: Floats, centre: int) -> Mask:
        """The modes whose old place is as loud as if they had never left it. What was found beside them is a load."""
        grid_hz = self._spectrum.grid_hz
        home = math.exp(self._ratios[centre])
        crowded = np.zeros(len(ratios), dtype=bool)
        for mode in np.flatnonzero(
            np.abs(ratios - self._ratios[centre]) > self._rule.learnt_shift
        ).tolist():
            hertz = self._modes_hz[mode]
            ratio = math.exp(ratios[mode])
            channel = self._clearest[mode]
            peak, left_behind = np.interp(
                [hertz, hertz * home / ratio], grid_hz, self._reference[channel]
            )
            found, old_place = np.interp([hertz * ratio, hertz * home], grid_hz, heard[channel])
            due = peak - left_behind
            seen = found - old_place - _AS_GOOD * max(found - peak, 0)
            crowded[mode] = due - seen > max(due / 2, self._rule.load_excess_db / 2 / DECIBELS)
        return crowded

    def _find_modes(
        self, curves: Floats, hidden: Mask, centre: int, row_count: float
    ) -> tuple[Floats, Mask]:
        reach = round(self._rule.mode_reach / _STEP)
        # Where most modes have dropped, another may have stayed.
        top = min(max(centre, int(np.abs(self._ratios).argmin())), centre + reach) + reach // 2
        near = slice(max(centre - reach, 0), top + 1)
        matches, visible, tall = self._match_modes(curves, hidden, near, row_count)
        inner = matches[:, 1:-1]
        tops = (inner >= matches[:, :-2]) & (inner > matches[:, 2:]) & (visible & tall)[:, 1:-1]
        tops &= inner >= np.maximum(
            self._rule.least_mode_match, _AS_GOOD * (inner * tops).max(axis=1, keepdims=True)
        )
        # A load only adds to the spectrum. So where a mode still is, it has not moved, whatever has come beside it.
        covered = ~visible[:, centre - near.start]
        distances = np.where(
            tops, np.abs(np.arange(1, inner.shape[1] + 1) + near.start - centre), np.inf
        )
        ratios = np.full(len(matches), np.nan)
        for mode in np.flatnonzero(tops.any(axis=1) & ~covered).tolist():
            best = 1 + int(distances[mode].argmin())
            ratios[mode] = self._ratios[near.start + best] + _STEP * _summit(matches[mode], best)
        # Of two modes that were found at one peak, it belongs to the one that had less far to go.
        places = np.log(self._modes_hz) + ratios
        moves = np.abs(ratios - self._ratios[centre])
        shared = np.abs(places[:, None] - places) < np.minimum(self._spacings / 3, 3 * _STEP)
        ratios[(shared & (moves[:, None] > moves)).any(axis=1)] = np.nan
        # So it is with the modes that are not followed here, which are taken to have moved with the band.
        others = np.log(self._others_hz) + self._ratios[centre]
        from_others = np.abs(places[:, None] - others).min(axis=1, initial=np.inf)
        ratios[from_others < np.minimum(moves / 2, 3 * _STEP)] = np.nan
        return ratios, covered | (np.isnan(ratios) & ~visible.all(axis=1))


def points_in(bands_hz: Sequence[tuple[float, float]], spectrum: SpectrumFeatures) -> Mask:
    """The points of a row that anything within these bands spreads to."""
    ends_hz = np.reshape(bands_hz, (-1, 2, 1))
    lobe_hz = (_LOBE_POINTS - 1) / (2 * spectrum.frame_s)
    return np.asarray(
        (
            (spectrum.grid_hz > ends_hz[:, 0] - lobe_hz)
            & (spectrum.grid_hz < ends_hz[:, 1] + lobe_hz)
        ).any(axis=0)
    )


def steady_points(window: BandWindow, rule: TrackingRule) -> Mask:
    """Traffic and wind make a mode's power come and go. A machine holds its own for as long as it runs."""
    levels = window.row_levels
    apart = SpectrumFeatures.frames_per_row
    steady = np.zeros(window.mean_row.shape[-1], dtype=bool)
    if window.row_count < _ROWS_TO_HEAR_TONES:
        return steady
    mean = window.mean_row[: levels.shape[1]]
    channels, points = np.nonzero((mean[:, 1:-1] > mean[:, :-2]) & (mean[:, 1:-1] >= mean[:, 2:]))
    power = window.rows[:, channels, points + 1] + levels[:, channels]
    changes = np.abs(power[apart:] - power[:-apart])
    weaker = np.minimum(power[apart:], power[:-apart])
    loud = weaker >= np.sort(weaker, axis=0)[2 * len(weaker) // 3]
    tones = ((changes < rule.steady_db / DECIBELS / 2) & loud).sum(
        axis=0
    ) > rule.steady_share * loud.sum(axis=0)
    steady[points[tones] + 1] = True
    return steady


def _detrender(count: int) -> Floats:
    """The matrix that takes from each point the mean of its neighbours."""
    points = np.arange(count)
    trend = np.exp(-0.5 * ((points[:, None] - points) / _TREND_POINTS) ** 2)
    return np.asarray(
        np.eye(len(points)) - np.where(trend > 1e-9, trend, 0) / trend.sum(axis=0), dtype=np.float32
    )


def _widened(points: Mask) -> Mask:
    return (
        np.convolve(points, np.ones(2 * _LOBE_POINTS - 1), "same") > 0 if points.any() else points
    )


def _summit(values: Floats, index: int) -> float:
    """How far from this highest value a parabola through it and its neighbours has its top."""
    before, best, after = values[index - 1 : index + 2].tolist()
    return float(0.5 * (before - after) / (before - 2 * best + after - 1e-12))
