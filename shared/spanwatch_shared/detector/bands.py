"""Follows the modes of every band, each at its band's resolution."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.measuring_rule import TrackingRule
from spanwatch_shared.bundle.schema import Band, Mode
from spanwatch_shared.detector.tracking import BandTracker, Tracking
from spanwatch_shared.detector.window import BandWindow, Window
from spanwatch_shared.signal.features import SpectrumFeatures


class Tracker:
    """The first band is the main one. It gives the ratio near which the others' modes are sought."""

    def __init__(
        self,
        bands: Sequence[Band],
        modes: Sequence[Mode],
        rule: TrackingRule,
        loads_hz: Sequence[tuple[float, float]] = (),
        untracked_hz: Sequence[float] = (),
    ) -> None:
        self._spectra = [band.spectrum for band in bands]
        self._mode_count = len(modes)
        self._members = []
        self._trackers = []
        for number, band in enumerate(bands):
            members = [place for place, mode in enumerate(modes) if mode.band == number]
            own_hz = [modes[place].frequency_hz for place in members]
            others_hz = [mode.frequency_hz for mode in modes if mode.band != number]
            self._members.append(np.array(members, dtype=int))
            self._trackers.append(
                BandTracker(band, own_hz, [*others_hz, *untracked_hz], rule, loads_hz)
            )

    def track(self, window: Window) -> Tracking:
        """Find every mode. One in a band that the sample rate does not reach counts as covered, and not as lost."""
        main = self._trackers[0].track(window)
        if len(self._trackers) == 1:
            return main
        ratios = np.full(self._mode_count, np.nan)
        displaced_hz = np.full(self._mode_count, np.nan)
        covered = np.ones(self._mode_count, dtype=bool)
        for number, heard in enumerate(band_windows(window, self._spectra)):
            if heard is None:
                continue
            averaged_bins = max(1.0, self._spectra[0].frame_s / self._spectra[number].frame_s)
            found = self._trackers[number].follow(heard, main, averaged_bins) if number else main
            members = self._members[number]
            ratios[members] = found.ratios
            covered[members] = found.covered
            displaced_hz[members] = found.displaced_hz
        return replace(main, ratios=ratios, covered=covered, displaced_hz=displaced_hz)

    def shapes(self, window: Window, frequencies_hz: Floats) -> Floats:
        """Measure each mode's spectra and co-spectra at its peak, as shares of its power: shape (modes, curves).

        For a mode of shape φ they are the entries of φφᵀ / |φ|². A minute counts by its amplitude: by its power, one
        lorry would decide alone, and without weights the noise of a quiet minute would count in full. Noise turns a
        faint mode's shape, and only the main band's noise is watched, so the other bands' modes get NaN.
        """
        spectrum = self._spectra[0]
        members = self._members[0]
        nearness = np.maximum(
            1 - np.abs(spectrum.grid_hz[:, None] - frequencies_hz[members]) * spectrum.frame_s, 0
        )
        peaks = np.array([minute.densities for minute in window.minutes]) @ nearness
        amplitudes = np.sqrt(peaks[:, : spectrum.channel_count].sum(axis=1, keepdims=True)) + 1e-30
        shapes = np.full((self._mode_count, len(window.mean_row)), np.nan)
        shapes[members] = ((peaks / amplitudes).sum(axis=0) / amplitudes.sum(axis=0)).T
        return shapes


def band_windows(window: Window, spectra: Sequence[SpectrumFeatures]) -> list[BandWindow | None]:
    """Give the window in each band, of which the first is the main one."""
    return [window, *map(window.in_band, spectra[1:])]
