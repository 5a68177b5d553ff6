"""What a build measured and chose, for the bundle to keep and the user to read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from spanwatch_host.building.excerpts import Excerpt, Healthy
from spanwatch_host.building.summary import fingerprint
from spanwatch_host.building.survey import Survey
from spanwatch_host.modal.covariances import PADDED_S, TAPER_S
from spanwatch_host.modal.identification import Identification
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.schema import Baseline
from spanwatch_shared.detector.measurement import Meter
from spanwatch_shared.signal.features import SpectrumFeatures
from spanwatch_shared.signal.units import DECIBELS, GRAVITY

_AUDIBLE_DB = 6.0
_MOST_FINGERPRINTS = 400
_ODD_DISTANCE = 2.5
_ODD_CHANGE = 0.025


def describe_data(
    recorded: Sequence[Excerpt],
    healthy: Healthy,
    found: Survey,
    meter: Meter,
    *,
    calibrated: bool,
) -> dict[str, Any]:
    minutes = [minute for excerpt in recorded for minute in excerpt.minutes]
    times = [minute.time for minute in minutes if minute.time is not None]
    return {
        "minutes": round(found.minutes),
        "minutes_used": len(minutes),
        "excited_share": round(float(np.mean([len(minute.rows) > 0 for minute in minutes])), 4),
        "good_share": round(float(np.mean([minute.good_share for minute in minutes])), 4),
        "first_time": min(times, default=None),
        "last_time": max(times, default=None),
        "held_out_by": healthy.held_out_by,
        "held_out_minutes": sum(len(excerpt.minutes) for excerpt in healthy.held_out),
        "odd_recordings": _odd_recordings(healthy, meter),
        "fingerprints": _fingerprints(healthy),
        **_audibility(healthy.spectrum, found, calibrated),
    }


def not_tracked(
    identified: Identification, baseline: Baseline, spectrum: SpectrumFeatures
) -> dict[str, Any]:
    """List the modes and loads that are not followed. A faint mode is a gap only up to the top of the main band."""
    top_hz = spectrum.high_hz
    return {
        "faint_modes_hz": [hertz for hertz in baseline.untracked_hz if hertz < top_hz],
        "higher_modes_hz": [hertz for hertz in baseline.untracked_hz if hertz >= top_hz],
        "loads": [
            {"frequency_hz": float(f"{load.frequency_hz:.4g}"), "kind": load.kind.value}
            for load in identified.loads
        ],
    }


def _fingerprints(healthy: Healthy) -> list[int]:
    """Of a sound minute in each excerpt, or in an even choice of them."""
    excerpts = healthy.excerpts[:: 1 + len(healthy.excerpts) // _MOST_FINGERPRINTS]
    minutes = (max(excerpt.minutes, key=lambda minute: minute.good_share) for excerpt in excerpts)
    return [fingerprint(minute.rms.tolist(), minute.peak.tolist()) for minute in minutes]


def _audibility(
    spectrum: SpectrumFeatures, found: Survey, calibrated: bool
) -> dict[str, float | None]:
    """The best channel's peak over its floor, that floor, and how much of the band stands over it."""
    spectra = found.spectra
    hertz = spectra.frequencies_hz
    seconds = max(spectra.longest_s - 1.25 * TAPER_S, spectra.longest_s / 2)
    width = max(1, round(PADDED_S / spectrum.frame_s))
    # The mean of the middle half of the minutes is deaf to a spike or a dead spell, and steadier than the median.
    each = np.sort(
        [uniform_filter1d(np.abs(minute) ** 2, width, output=float) for minute in spectra.kept],
        axis=0,
    )
    levels_db = DECIBELS * np.log(
        np.maximum(each[len(each) // 4 : len(each) - len(each) // 4].mean(axis=0), 1e-30)
        * 2
        / seconds
    )
    band = (hertz >= spectrum.low_hz) & (hertz <= spectrum.high_hz)
    around = band | ((hertz >= spectrum.low_hz / 4) & (hertz <= 0.35 * found.rate_hz))
    floors_db = uniform_filter1d(levels_db, 3 * width)[:, around].min(axis=1)
    over_db = levels_db[:, band] - floors_db[:, None]
    floor_ug = float(f"{10 ** (floors_db[over_db.max(axis=1).argmax()] / 20) / GRAVITY * 1e6:.3g}")
    return {
        "signal_to_noise_db": round(float(over_db.max()), 1),
        "noise_floor_ug": floor_ug if calibrated else None,
        "audible_share": round(float((over_db > _AUDIBLE_DB).any(axis=0).mean()), 2),
    }


def _odd_recordings(healthy: Healthy, meter: Meter) -> list[str]:
    """Those whose spectra, or whose frequencies, lie far from the median recording's."""
    profiles: dict[str, list[Floats]] = {}
    for excerpt in healthy.excerpts:
        for tile in map(meter.measure, healthy.tiles([excerpt])):
            curves = healthy.spectrum.inputs(tile.window.mean_row, tile.frequency_ratio)
            profiles.setdefault(excerpt.source, []).append(
                np.append(tile.comparison.changes[0], curves)
            )
    if len(profiles) < 3:
        return []
    means = np.array([np.nan_to_num(profile).mean(axis=0) for profile in profiles.values()])
    changes, curves = np.split(means - np.median(means, axis=0), [len(tile.frequencies_hz)], axis=1)
    distances = np.sqrt(np.mean(curves**2, axis=1))
    odd = (distances > max(0.3, _ODD_DISTANCE * np.median(distances))) | (
        np.abs(changes) > _ODD_CHANGE
    ).any(axis=1)
    return sorted(name for name, flagged in zip(profiles, odd, strict=True) if flagged)
