"""Learns what the detector follows the modes by: the reference spectra, and how frequencies and shapes scatter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanwatch_host.building.excerpts import Healthy
from spanwatch_host.building.temperature import confusion_errors, fit_frequencies, standard_errors
from spanwatch_host.modal.identification import IdentifiedMode
from spanwatch_host.modal.loads import Load
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle import MAX_MODES
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import Baseline, Mode, ShapeModel
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.detector.measurement import mode_shapes
from spanwatch_shared.detector.sensor_health import noise_contrast
from spanwatch_shared.detector.tracking import Tracker, steady_points
from spanwatch_shared.detector.window import Window
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.features import SpectrumFeatures
from spanwatch_shared.signal.units import DECIBELS

RARE = 0.01
_FOLLOWED_SHARE = 0.7
"""A mode is tracked if this share of the windows shows it."""
_STEADY_SHARE = 0.1
_MOST_TILES = 400


def learn_baseline(healthy: Healthy, modes: Sequence[IdentifiedMode], loads: Sequence[Load], rule: Rule) -> Baseline:
    spectrum, modes = healthy.spectrum, modes[:MAX_MODES]
    tiles = list(healthy.tiles(healthy.excerpts))
    tiles = tiles[:: 1 + len(tiles) // _MOST_TILES]
    modes_hz = np.array([mode.frequency_hz for mode in modes])
    loads_hz = tuple(load.band_hz for load in loads if load.band_hz[0] < spectrum.grid_hz[-1])
    peaks = (np.abs(spectrum.grid_hz[:, None] - modes_hz) * spectrum.frame_s <= 1).any(axis=1)
    steady = bool(np.mean([steady_points(tile, rule.tracking)[peaks].any() for tile in tiles]) > _STEADY_SHARE)

    def tracker(reference: Floats) -> Tracker:
        return Tracker(spectrum, reference, modes_hz.tolist(), rule.tracking, loads_hz, steady=steady)

    # A mean over warm and cold days would have smeared or doubled peaks, so each window is first lined up with one.
    reference = _typical([tile.mean_row for tile in tiles])
    for _ in range(2):
        ratios = np.array([each.ratios for each in map(tracker(reference).track, tiles)])
        reference = _aligned_mean(tiles, ratios, modes_hz, spectrum)
    modes_hz = _settled(modes_hz, ratios, reference, spectrum)

    sliding, numbers = zip(
        *((window, n) for n, each in enumerate(healthy.excerpts) for window in healthy.windows([each])), strict=True
    )
    windows = list(sliding)
    tracked = list(map(tracker(reference).track, windows))
    heard = np.array(
        [
            each.contrast.max() > noise_contrast(window.row_count, rule.sensor)
            for each, window in zip(tracked, windows, strict=True)
        ]
    )
    ratios = np.array([each.ratios for each in tracked])
    shown = np.isfinite(ratios)[heard].mean(axis=0) if heard.any() else np.zeros(len(modes))
    followed = np.flatnonzero(shown >= _FOLLOWED_SHARE)
    if not len(followed):
        raise InputError(
            f"The modes at {', '.join(f'{hertz:.3g}' for hertz in modes_hz)} Hz are too faint "
            f"to follow in {healthy.decision_s:g} s. Raise `decision_s`, or use a quieter sensor."
        )
    kept = np.flatnonzero(heard & np.isfinite(ratios[:, followed]).any(axis=1))
    windows, ratios = [windows[place] for place in kept], ratios[kept][:, followed]
    series = np.column_stack([median(ratios), ratios])
    contrasts = np.array([tracked[place].contrast for place in kept])
    shapes = np.array(
        [
            mode_shapes(window, modes_hz[followed] * np.exp(each), spectrum)
            for window, each in zip(windows, ratios, strict=True)
        ]
    )
    temperatures_c = np.array([window.temperature_c for window in windows], dtype=float)
    errors = _standard_errors(series, windows, np.array(numbers)[kept])
    errors[1:] = np.maximum(errors[1:], confusion_errors(modes_hz, rule)[followed])
    times = np.array([window.minutes[-1].time for window in windows], dtype=float)
    return Baseline(
        reference=reference,
        modes=[
            _as_tracked(replace(modes[mode], frequency_hz=modes_hz[mode]), reference, spectrum, shown[mode])
            for mode in followed.tolist()
        ],
        frequencies=fit_frequencies(series, temperatures_c, times, errors, rule),
        shapes=ShapeModel(np.nanmean(shapes, axis=0), np.nanstd(shapes, axis=0) + 1e-6),
        least_contrast=np.quantile(contrasts, RARE, axis=0),
        steady=steady,
        loads_hz=loads_hz,
    )


def _typical(rows: Sequence[Floats]) -> Floats:
    """The mean of the few rows that are nearest to the most central one."""
    stacked = np.array(rows)
    central = stacked[np.square(stacked - np.median(stacked, axis=0)).sum(axis=(1, 2)).argmin()]
    nearest = np.argsort(np.square(stacked - central).sum(axis=(1, 2)))[: 1 + len(rows) // 6]
    return np.asarray(stacked[nearest].mean(axis=0))


def _aligned_mean(tiles: Sequence[Window], ratios: Floats, modes_hz: Floats, spectrum: SpectrumFeatures) -> Floats:
    """Each mode of each window is moved to where that mode lies on average."""
    found = np.isfinite(ratios)
    ratios = ratios - np.nansum(ratios, axis=0) / np.maximum(found.sum(axis=0), 1)
    total = np.zeros_like(tiles[0].mean_row)
    for tile, moved, known in zip(tiles, ratios, found, strict=True):
        warp = np.interp(spectrum.grid_hz, modes_hz[known], moved[known]) if known.any() else 0
        total += tile.row_count * spectrum.sample(tile.mean_row, spectrum.grid_hz * np.exp(warp))
    return total / sum(tile.row_count for tile in tiles)


def _settled(modes_hz: Floats, ratios: Floats, reference: Floats, spectrum: SpectrumFeatures) -> Floats:
    """A mode that drifted far was identified at one of its places. The reference has it at their mean."""
    settled = modes_hz.copy()
    for mode, (hertz, column) in enumerate(zip(modes_hz, ratios.T, strict=True)):
        known = column[np.isfinite(column)]
        drift = float(np.subtract(*np.quantile(known, [0.9, 0.1]))) if len(known) else 0.0
        drift = min(drift, np.abs(np.log(np.delete(modes_hz, mode) / hertz)).min(initial=1) / 2)
        curve = reference[_prominences(reference, spectrum, hertz).argmax()]
        fine_hz = hertz * np.exp(np.linspace(-drift, drift, 201))
        top = int(spectrum.sample(curve, fine_hz).argmax())
        if 0 < top < 200 and abs(fine_hz[top] / hertz - 1) > RARE:
            settled[mode] = fine_hz[top]
    return settled


def _prominences(reference: Floats, spectrum: SpectrumFeatures, hertz: float) -> Floats:
    """Per channel, the log spectrum at a frequency over its lower quartile around there."""
    spectra, distances = reference[: spectrum.channel_count], np.abs(spectrum.grid_hz - hertz)
    around = distances <= max(0.2 * hertz, 4 / spectrum.frame_s)
    return np.asarray(spectra[:, distances.argmin()] - np.quantile(spectra[:, around], 0.25, axis=1))


def _as_tracked(mode: IdentifiedMode, reference: Floats, spectrum: SpectrumFeatures, shown: float) -> Mode:
    prominences = _prominences(reference, spectrum, mode.frequency_hz)
    return Mode(
        frequency_hz=float(f"{mode.frequency_hz:.5g}"),
        channel=int(prominences.argmax()),
        prominence_db=round(float(prominences.max()) * DECIBELS, 1),
        damping=round(mode.damping, 5),
        shape=tuple(mode.shape.round(4).tolist()),
        always_heard=bool(shown >= 1 - RARE),
    )


def _standard_errors(series: Floats, windows: Sequence[Window], numbers: Floats) -> Floats:
    """Of a full window, from the steps between neighbours, which differ by one minute of their several."""
    scales = np.sqrt([len(window.minutes) * window.coverage for window in windows[1:]])
    return standard_errors((np.diff(series, axis=0) * scales[:, None])[np.diff(numbers) == 0])
