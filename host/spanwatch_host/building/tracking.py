"""Learns what the detector follows the modes by: the reference spectra, and how frequencies and shapes scatter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanwatch_host.building.bands import BandChoice
from spanwatch_host.building.excerpts import Healthy
from spanwatch_host.building.temperature import confusion_errors, fit_frequencies, standard_errors
from spanwatch_host.modal.identification import Identification, IdentifiedMode
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import Band, Baseline, Mode, ShapeModel
from spanwatch_shared.detector.bands import Tracker, band_windows
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.detector.sensor_health import noise_contrast
from spanwatch_shared.detector.tones import steady_points
from spanwatch_shared.detector.window import BandWindow, Window
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.features import SpectrumFeatures
from spanwatch_shared.signal.units import DECIBELS

RARE = 0.01
_FOLLOWED_SHARE = 0.7
"""A mode is tracked if this share of the windows shows it."""
_STEADY_SHARE = 0.1
_MOST_TILES = 400


def learn_baseline(
    healthy: Healthy, choices: Sequence[BandChoice], identified: Identification, rule: Rule
) -> Baseline:
    """Learn each band's reference, and keep the modes that most windows show. The main band is the first choice."""
    tiles = list(healthy.tiles(healthy.excerpts))
    tiles = tiles[:: 1 + len(tiles) // _MOST_TILES]
    choices = [
        choices[0],
        *(each for each in choices[1:] if any(tile.in_band(each.spectrum) for tile in tiles)),
    ]
    highest_hz = max(each.spectrum.grid_hz[-1] for each in choices)
    loads_hz = tuple(load.band_hz for load in identified.loads if load.band_hz[0] < highest_hz)
    candidates = [
        _candidate(mode, number) for number, choice in enumerate(choices) for mode in choice.modes
    ]
    candidates.sort(key=lambda mode: mode.frequency_hz)
    untried_hz = _untried_hz(identified, choices)
    bands, candidates = _references(tiles, choices, candidates, rule, loads_hz, untried_hz)
    tracker = Tracker(bands, candidates, rule.tracking, loads_hz, untried_hz)
    modes_hz = np.array([mode.frequency_hz for mode in candidates])

    sliding, numbers = zip(
        *(
            (window, n)
            for n, each in enumerate(healthy.excerpts)
            for window in healthy.windows([each])
        ),
        strict=True,
    )
    windows = list(sliding)
    tracked = list(map(tracker.track, windows))
    heard = np.array(
        [
            each.contrast.max() > noise_contrast(window.row_count, rule.sensor)
            for each, window in zip(tracked, windows, strict=True)
        ]
    )
    ratios = np.array([each.ratios for each in tracked])
    shown = np.isfinite(ratios)[heard].mean(axis=0) if heard.any() else np.zeros(len(candidates))
    followed = np.flatnonzero(shown >= _FOLLOWED_SHARE)
    if not len(followed):
        raise InputError(
            f"The modes at {', '.join(f'{hertz:.3g}' for hertz in modes_hz)} Hz are too faint "
            f"to follow in {healthy.decision_s:g} s. Raise `decision_s`, or use a quieter sensor."
        )
    kept = np.flatnonzero(heard & np.isfinite(ratios[:, followed]).any(axis=1))
    windows = [windows[place] for place in kept]
    frequencies_hz = modes_hz * np.exp(ratios[kept])
    ratios = ratios[kept][:, followed]
    series = np.column_stack([median(ratios), ratios])
    contrasts = np.array([tracked[place].contrast for place in kept])
    shapes = np.array(list(map(tracker.shapes, windows, frequencies_hz)))[:, followed]
    shapes[:, np.isnan(shapes).all(axis=0)] = 0
    temperatures_c = np.array([window.temperature_c for window in windows], dtype=float)
    errors = _standard_errors(series, windows, np.array(numbers)[kept])
    errors[1:] = np.maximum(errors[1:], confusion_errors(modes_hz, rule)[followed])
    times = np.array([window.minutes[-1].time for window in windows], dtype=float)
    in_use = sorted({0, *(candidates[mode].band for mode in followed)})
    modes = [_as_tracked(candidates[mode], bands, shown[mode]) for mode in followed]
    untracked_hz = sorted([*untried_hz, *np.delete(modes_hz, followed)])
    return Baseline(
        reference=bands[0].reference,
        other_bands=[bands[number] for number in in_use[1:]],
        modes=[replace(mode, band=in_use.index(mode.band)) for mode in modes],
        untracked_hz=tuple(float(f"{hertz:.4g}") for hertz in untracked_hz),
        frequencies=fit_frequencies(series, temperatures_c, times, errors, rule),
        shapes=ShapeModel(np.nanmean(shapes, axis=0), np.nanstd(shapes, axis=0) + 1e-6),
        least_contrast=np.quantile(contrasts, RARE, axis=0),
        steady=bands[0].steady,
        loads_hz=loads_hz,
    )


def _candidate(mode: IdentifiedMode, band: int) -> Mode:
    return Mode(
        frequency_hz=mode.frequency_hz,
        channel=0,
        prominence_db=mode.prominence_db,
        damping=round(mode.damping, 5),
        shape=tuple(mode.shape.round(4).tolist()),
        band=band,
    )


def _untried_hz(identified: Identification, choices: Sequence[BandChoice]) -> list[float]:
    """List the modes that no band has, but for those that share one peak with a mode that it has."""

    def is_tried(hertz: float) -> bool:
        bins = (
            abs(hertz - mode.frequency_hz) * each.spectrum.frame_s
            for each in choices
            for mode in each.modes
        )
        return min(bins) <= 1

    return [mode.frequency_hz for mode in identified.modes if not is_tried(mode.frequency_hz)]


def _references(
    tiles: Sequence[Window],
    choices: Sequence[BandChoice],
    modes: Sequence[Mode],
    rule: Rule,
    loads_hz: Sequence[tuple[float, float]],
    untried_hz: Sequence[float],
) -> tuple[list[Band], list[Mode]]:
    """Learn each band's mean row, and move the modes to where it has them.

    A mean over warm and cold days would have smeared or doubled peaks, so each window is first lined up with one.
    """
    spectra = [choice.spectrum for choice in choices]
    by_band = list(zip(*(band_windows(tile, spectra) for tile in tiles), strict=True))
    typical = _typical([tile.mean_row for tile in tiles])
    bands = [
        _first_band(choice, heard, typical, rule)
        for choice, heard in zip(choices, by_band, strict=True)
    ]
    modes_hz = np.array([mode.frequency_hz for mode in modes])
    members = [np.array([mode.band == number for mode in modes]) for number in range(len(bands))]
    for _ in range(2):
        tracker = Tracker(bands, modes, rule.tracking, loads_hz, untried_hz)
        ratios = np.array([tracker.track(tile).ratios for tile in tiles])
        bands = [
            replace(
                band, reference=_aligned_mean(heard, ratios[:, own], modes_hz[own], band.spectrum)
            )
            for band, heard, own in zip(bands, by_band, members, strict=True)
        ]
    for band, own in zip(bands, members, strict=True):
        modes_hz[own] = _settled(modes_hz[own], ratios[:, own], band.reference, band.spectrum)
    return bands, [
        replace(mode, frequency_hz=hertz)
        for mode, hertz in zip(modes, modes_hz.tolist(), strict=True)
    ]


def _first_band(
    choice: BandChoice, tiles: Sequence[BandWindow | None], typical: Ints, rule: Rule
) -> Band:
    """Start a band's reference from the `typical` tiles. All bands start from the same, at one temperature."""
    spectrum = choice.spectrum
    heard = [tile for tile in tiles if tile]
    modes_hz = [mode.frequency_hz for mode in choice.modes]
    peaks = (np.abs(spectrum.grid_hz[:, None] - modes_hz) * spectrum.frame_s <= 1).any(axis=1)
    steady = (
        np.mean([steady_points(tile, rule.tracking)[peaks].any() for tile in heard]) > _STEADY_SHARE
    )
    chosen = [tile for place in typical if (tile := tiles[place])] or heard
    return Band(spectrum, np.mean([tile.mean_row for tile in chosen], axis=0), bool(steady))


def _typical(rows: Sequence[Floats]) -> Ints:
    """Find the few rows that are nearest to the most central one."""
    stacked = np.array(rows)
    central = stacked[np.square(stacked - np.median(stacked, axis=0)).sum(axis=(1, 2)).argmin()]
    return np.argsort(np.square(stacked - central).sum(axis=(1, 2)))[: 1 + len(rows) // 6]


def _aligned_mean(
    tiles: Sequence[BandWindow | None], ratios: Floats, modes_hz: Floats, spectrum: SpectrumFeatures
) -> Floats:
    """Each mode of each window is moved to where that mode lies on average."""
    found = np.isfinite(ratios)
    ratios = ratios - np.nansum(ratios, axis=0) / np.maximum(found.sum(axis=0), 1)
    heard = [tile for tile in tiles if tile]
    total = np.zeros_like(heard[0].mean_row)
    for tile, moved, known in zip(tiles, ratios, found, strict=True):
        if tile is None:
            continue
        warp = np.interp(spectrum.grid_hz, modes_hz[known], moved[known]) if known.any() else 0
        total += tile.row_count * spectrum.sample(tile.mean_row, spectrum.grid_hz * np.exp(warp))
    return total / sum(tile.row_count for tile in heard)


def _settled(
    modes_hz: Floats, ratios: Floats, reference: Floats, spectrum: SpectrumFeatures
) -> Floats:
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
    spectra = reference[: spectrum.channel_count]
    distances = np.abs(spectrum.grid_hz - hertz)
    around = distances <= max(0.2 * hertz, 4 / spectrum.frame_s)
    return np.asarray(
        spectra[:, distances.argmin()] - np.quantile(spectra[:, around], 0.25, axis=1)
    )


def _as_tracked(mode: Mode, bands: Sequence[Band], shown: float) -> Mode:
    band = bands[mode.band]
    prominences = _prominences(band.reference, band.spectrum, mode.frequency_hz)
    return replace(
        mode,
        frequency_hz=float(f"{mode.frequency_hz:.5g}"),
        channel=int(prominences.argmax()),
        prominence_db=round(float(prominences.max()) * DECIBELS, 1),
        always_heard=bool(shown >= 1 - RARE),
    )


def _standard_errors(series: Floats, windows: Sequence[Window], numbers: Floats) -> Floats:
    """Of a full window, from the steps between neighbours, which differ by one minute of their several."""
    scales = np.sqrt([len(window.minutes) * window.coverage for window in windows[1:]])
    return standard_errors((np.diff(series, axis=0) * scales[:, None])[np.diff(numbers) == 0])
