"""The baseline's spectra of one band at every frequency ratio, and how well what is heard matches each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle.measuring_rule import TrackingRule
from spanwatch_shared.bundle.schema import Band
from spanwatch_shared.detector.tones import LOBE_POINTS, points_in, widened
from spanwatch_shared.signal.units import DECIBELS

RATIO_STEP = 0.006
"""Between the ratios that are tried. A parabola finds the best one between them."""
_TREND_POINTS = 2 * LOBE_POINTS
_COHERENCE_WEIGHT = 2.0
"""Beside the log spectra, which swing about twice as far."""
_ROW_NOISE = 2.0
"""The standard deviation of one row of noise, projected on any template of unit length."""
AS_GOOD = 0.85
"""Of two matches within this share of each other, neither is clearly the better."""


@dataclass(frozen=True)
class _Outline:
    """The sum of the channels at each ratio, shape (ratios, points)."""

    inside: Floats
    """How far each point lies in the band."""
    templates: Floats
    energies: Floats


class BandTemplates:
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
        self.modes_hz = np.array(modes_hz, dtype=float)
        self.others_hz = np.array(others_hz, dtype=float)
        self._points = np.arange(len(grid_hz))
        self.known_loads = points_in(loads_hz, spectrum)
        self.weights = np.repeat(
            np.array([[1], [_COHERENCE_WEIGHT]], dtype=np.float32),
            [spectrum.channel_count, len(spectrum.pairs)],
            axis=0,
        )
        healthy = self._bridged(reference * self.weights, self.known_loads)
        self._detrend = _detrender(len(grid_hz))

        self.ratios = np.arange(
            math.log(rule.lowest_ratio), math.log(rule.highest_ratio), RATIO_STEP
        )
        healthy_hz = (grid_hz / np.exp(self.ratios)[:, None]).astype(np.float32)
        self.templates = np.empty((len(healthy_hz), *healthy.shape), dtype=np.float32)
        for template, at_hz in zip(self.templates, healthy_hz, strict=True):
            template[:] = spectrum.sample(healthy, at_hz) @ self._detrend
        self._energies = np.einsum("scp,scp->sp", self.templates, self.templates)
        widths_hz = self._widths_hz()
        self._windows = np.empty((len(healthy_hz), len(modes_hz), len(grid_hz)), dtype=np.float32)
        for mode, (mode_hz, width_hz) in enumerate(zip(modes_hz, widths_hz, strict=True)):
            self._windows[:, mode] = (
                np.cos(np.minimum(np.abs(healthy_hz - mode_hz) / width_hz, 1) * np.pi / 2) ** 2
            )
        within_reach = np.abs(np.log(grid_hz[:, None] / grid_hz)) <= rule.mode_reach
        self.reference = spectra = reference[: spectrum.channel_count]
        self.clearest = spectrum.sample(spectra @ self._detrend, self.modes_hz).argmax(axis=0)
        # A waveform model of version 1 has no reference, so no peak is too high for it.
        self._highest = np.array(
            [spectra[:, near].max() if reference.any() else np.inf for near in within_reach]
        )

    def _widths_hz(self) -> Floats:
        """Say how far on each side a mode is known by. That stops short of a neighbour that the frames tell apart."""
        least_hz = LOBE_POINTS / self._spectrum.frame_s
        apart_hz = np.abs(self.modes_hz[:, None] - np.append(self.modes_hz, self.others_hz))
        nearest_hz = np.where(apart_hz > least_hz, apart_hz, np.inf).min(axis=1, initial=np.inf)
        return np.asarray(
            np.maximum(np.minimum(self._rule.mode_width * self.modes_hz, nearest_hz / 2), least_hz)
        )

    @cached_property
    def _outline(self) -> _Outline:
        spectrum = self._spectrum
        totals = self.templates[:, : spectrum.channel_count].sum(axis=1)
        healthy_hz = (spectrum.grid_hz / np.exp(self.ratios)[:, None]).astype(np.float32)
        # The band's edges are blurred, or the match would jump each time that a point crosses one.
        edge = (
            np.minimum(healthy_hz - spectrum.low_hz, spectrum.high_hz - healthy_hz)
            * spectrum.frame_s
        )
        inside = np.clip(edge / 2, 0, 1)
        return _Outline(inside, totals * inside, totals**2 * inside)

    def excess(self, heard: Floats, ratio: float) -> Mask:
        grid_hz = self._spectrum.grid_hz
        highest = (
            np.interp(grid_hz, grid_hz * math.exp(ratio), self._highest) if ratio else self._highest
        )
        return widened(heard.max(axis=0) > highest + self._rule.load_excess_db / DECIBELS)

    def _bridged(self, curves: Floats, hidden: Mask) -> Floats:
        if not hidden.any() or hidden.all():
            return curves
        seen = self._points[~hidden]
        return np.array(
            [np.interp(self._points, seen, curve[seen]) for curve in curves], dtype=np.float32
        )

    def clean(self, heard: Floats, hidden: Mask) -> Floats:
        return np.asarray(self._bridged(heard, hidden) @ self._detrend * ~hidden)

    def line_up(self, curves: Floats, hidden: Mask) -> tuple[float, float]:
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
            (best + summit(matches, best), float(matches[best]))
            if 0 < best < len(matches) - 1
            else (best, 0.0)
        )

    def channel_order(self, curves: Floats, centre: int) -> list[int]:
        """For each of the baseline's channels, the one that matches it now."""
        templates = self.templates[centre, : len(curves)]
        order = np.arange(len(curves))
        sizes = np.outer(np.linalg.norm(templates, axis=1), np.linalg.norm(curves, axis=1)) + 1e-12
        matches = templates @ curves.T / sizes
        best = matches.argmax(axis=1)
        better = AS_GOOD * matches[order, best] > np.maximum(
            matches[order, order], self._rule.least_band_match
        )
        swapped: list[int] = np.where(better, best, order).tolist()
        return swapped if len(set(swapped)) == len(order) else list(range(len(order)))

    def as_mounted(self, curves: Floats, order: list[int], centre: int) -> Floats:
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
            np.sum(curves[count:] * self.templates[centre, count:], axis=1) < 0, -1, 1
        )[:, None]
        return curves

    def match_modes(
        self, curves: Floats, hidden: Mask, near: slice, row_count: float
    ) -> tuple[Floats, Mask, Mask]:
        """Shape (modes, ratios): how well each matches there, whether no load hides it, and whether it is tall."""
        energies = self._energies[near]
        products = np.einsum("scp,cp->sp", self.templates[near], curves)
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


def _detrender(count: int) -> Floats:
    """The matrix that takes from each point the mean of its neighbours."""
    points = np.arange(count)
    trend = np.exp(-0.5 * ((points[:, None] - points) / _TREND_POINTS) ** 2)
    return np.asarray(
        np.eye(len(points)) - np.where(trend > 1e-9, trend, 0) / trend.sum(axis=0), dtype=np.float32
    )


def summit(values: Floats, index: int) -> float:
    """How far from this highest value a parabola through it and its neighbours has its top."""
    before, best, after = values[index - 1 : index + 2].tolist()
    return float(0.5 * (before - after) / (before - 2 * best + after - 1e-12))
