"""Chooses the modes to follow, and the bands and frames that suit them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.fft import next_fast_len

from spanwatch_host.building.plan import FeatureChoice
from spanwatch_host.building.survey import Survey
from spanwatch_host.modal.identification import IdentifiedMode
from spanwatch_shared.bundle import MAX_BANDS, MAX_MODES, MAX_POINTS
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.features import Features, SpectrumFeatures, WaveformFeatures

_CYCLES_PER_FRAME = 24
_BINS_BETWEEN_MODES = 2.5
_ONE_PEAK = 0.025
"""Frames are longer where that tells two modes apart, unless they lie within this share of each other."""
_BINS_BETWEEN_FURTHER_MODES = 7.0
"""Outside the main band longer frames cost no network, and keep a mode that drops clear of its neighbours."""
_WANTED_BINS = 24
_LEAST_BINS = 8
_SHARP = 0.03
_BELOW_FIRST = 1.5
_ABOVE_LAST = 1.12
_USUAL_REACH = 4.2
_FURTHEST_REACH = 10.0
_WANTED_MODES = 3
"""A band takes in the modes up to so many times its first. The main band reaches further to have enough of them."""
_HIGHEST_SHARE = 0.48
"""Of the sample rate."""


@dataclass(frozen=True)
class BandChoice:
    spectrum: SpectrumFeatures
    modes: list[IdentifiedMode]


def choose_bands(
    found: Survey, modes: Sequence[IdentifiedMode], choice: FeatureChoice, decision_s: float
) -> list[BandChoice]:
    """Choose the main band, which the network is shown, and then others for the modes under and over it.

    A band that the user has chosen is the only one.
    """
    clear = sorted(followable(modes), key=lambda mode: -mode.prominence_db)[:MAX_MODES]
    clear.sort(key=lambda mode: mode.frequency_hz)
    longest_s = min(decision_s / 4, found.unbroken_s / 3)
    spectrum = _main_spectrum(found, modes, clear, choice, longest_s)
    _require_window(2.5 * spectrum.frame_s, decision_s)
    main = BandChoice(spectrum, _resolved(clear, spectrum))
    if not main.modes:
        known = ", ".join(f"{mode.frequency_hz:.3g}" for mode in modes[:8])
        raise InputError(f"`band_hz` holds no clear mode. The structure's modes are at {known} Hz.")
    if choice.band_hz:
        return [main]
    under = [mode for mode in clear if mode.frequency_hz <= spectrum.low_hz]
    over = [mode for mode in clear if mode.frequency_hz >= spectrum.high_hz]
    others = [
        *_bands_for(over, clear, found, spectrum.frame_s),
        *_bands_for(under, clear, found, longest_s),
    ]
    return [main, *others][:MAX_BANDS]


def choose_features(
    found: Survey, spectrum: SpectrumFeatures, choice: FeatureChoice, decision_s: float
) -> Features:
    """Choose what the network is shown."""
    if choice.kind == "spectrum":
        return spectrum
    _require_window(choice.window / found.rate_hz, decision_s)
    return WaveformFeatures(
        choice.window,
        found.rate_hz,
        spectrum.channel_count,
        joins_channels=choice.joins_channels,
        keeps_mean=choice.input_offset is not None,
    )


def followable(modes: Sequence[IdentifiedMode]) -> list[IdentifiedMode]:
    """Keep the clear modes. A broad peak may be the traffic's own, so the broader it is, the more it must stand out."""
    clear = [mode for mode in modes if mode.prominence_db >= 2 + 100 * mode.damping]
    if len(clear) < _WANTED_MODES:
        # On a noisy sensor a faint second mode is what tells damage from temperature, so any sharp one is tried.
        clear = [
            mode
            for mode in modes
            if mode.prominence_db >= 2 + 100 * mode.damping or mode.damping < _SHARP
        ]
    return clear or list(modes)


def _main_spectrum(
    found: Survey,
    modes: Sequence[IdentifiedMode],
    clear: Sequence[IdentifiedMode],
    choice: FeatureChoice,
    longest_s: float,
) -> SpectrumFeatures:
    rate_hz = found.rate_hz
    clear_hz = [mode.frequency_hz for mode in clear]
    low_hz, high_hz = choice.band_hz or _main_band_hz(modes, clear_hz, rate_hz, longest_s)
    if high_hz > rate_hz / 2:
        raise InputError(
            f"`band_hz` reaches {high_hz:g} Hz, but at {rate_hz:g} Hz recordings end at {rate_hz / 2:g} Hz."
        )
    wanted_s = max(
        _wanted_frame_s(low_hz, high_hz, clear_hz, _BINS_BETWEEN_MODES),
        _WANTED_BINS / (high_hz - low_hz),
    )
    least_s = 1.1 * _LEAST_BINS / (high_hz - low_hz)
    frame_s = _quick_frame_s(choice.frame_s or max(min(wanted_s, longest_s), least_s), rate_hz)
    if not (high_hz - low_hz) * frame_s >= _LEAST_BINS or high_hz * frame_s * 2.5 > MAX_POINTS:
        raise InputError(
            f"Frames of {frame_s:.3g} s give too few or too many bins in {low_hz:.3g}-{high_hz:.3g} Hz. "
            "Change `frame_s` or `band_hz`."
        )
    return SpectrumFeatures(frame_s, low_hz, high_hz, len(modes[0].shape))


def _main_band_hz(
    modes: Sequence[IdentifiedMode], clear_hz: Sequence[float], rate_hz: float, longest_s: float
) -> tuple[float, float]:
    """Start at the lowest mode that has enough others near it, so that a lone low peak does not decide the band."""

    def merit(first_hz: float) -> tuple[bool, int]:
        fits_frames = _WANTED_BINS / (_USUAL_REACH * first_hz) <= longest_s
        near = sum(first_hz <= hertz <= _USUAL_REACH * first_hz for hertz in clear_hz)
        return fits_frames, min(near, _WANTED_MODES)

    first_hz = max(clear_hz, key=merit)
    from_first_hz = [hertz for hertz in clear_hz if hertz >= first_hz]
    reach_hz = _USUAL_REACH * first_hz
    tops_hz = [hertz for hertz in from_first_hz if hertz <= reach_hz]
    tops_hz += [
        mode.frequency_hz for mode in modes if _ABOVE_LAST * mode.frequency_hz <= 0.96 * reach_hz
    ]
    tops_hz += [
        hertz for hertz in from_first_hz[:_WANTED_MODES] if hertz <= _FURTHEST_REACH * first_hz
    ]
    return _around(first_hz, max(2.2 * first_hz / _ABOVE_LAST, *tops_hz), rate_hz)


def _bands_for(
    modes: Sequence[IdentifiedMode],
    clear: Sequence[IdentifiedMode],
    found: Survey,
    longest_s: float,
) -> list[BandChoice]:
    """Share these modes out among bands, from the lowest up."""
    bands = []
    while modes:
        members = [
            mode for mode in modes if mode.frequency_hz <= _USUAL_REACH * modes[0].frequency_hz
        ]
        modes = modes[len(members) :]
        low_hz, high_hz = _around(members[0].frequency_hz, members[-1].frequency_hz, found.rate_hz)
        wanted_s = _wanted_frame_s(
            low_hz, high_hz, [mode.frequency_hz for mode in clear], _BINS_BETWEEN_FURTHER_MODES
        )
        frame_s = min(_quick_frame_s(wanted_s, found.rate_hz), longest_s)
        spectrum = SpectrumFeatures(frame_s, low_hz, high_hz, len(members[0].shape))
        if (high_hz - low_hz) * frame_s >= _LEAST_BINS and (
            resolved := _resolved(members, spectrum)
        ):
            bands.append(BandChoice(spectrum, resolved))
    return bands


def _around(first_hz: float, last_hz: float, rate_hz: float) -> tuple[float, float]:
    return round(first_hz / _BELOW_FIRST, 3), round(
        min(_ABOVE_LAST * last_hz, _HIGHEST_SHARE * rate_hz), 3
    )


def _wanted_frame_s(
    low_hz: float, high_hz: float, clear_hz: Sequence[float], bins_between: float
) -> float:
    inside_hz = np.array([hertz for hertz in clear_hz if low_hz < hertz < high_hz])
    gaps_hz = np.diff(inside_hz)[np.diff(inside_hz) > _ONE_PEAK * inside_hz[1:]]
    usual_s = _CYCLES_PER_FRAME / (_BELOW_FIRST * low_hz)
    return float(np.clip(bins_between / gaps_hz.min(initial=np.inf), usual_s, 3 * usual_s))


def _quick_frame_s(frame_s: float, rate_hz: float) -> float:
    """Lengthen a frame to a number of samples that is even, and quick to transform."""
    return float(2 * next_fast_len(max(16, round(frame_s * rate_hz / 2)), real=True) / rate_hz)


def _resolved(modes: Sequence[IdentifiedMode], spectrum: SpectrumFeatures) -> list[IdentifiedMode]:
    """Keep those in the band. Two that a frame shows as one peak are followed as the clearer one."""
    kept: list[IdentifiedMode] = []
    for mode in sorted(modes, key=lambda mode: -mode.prominence_db):
        apart = all(
            abs(mode.frequency_hz - other.frequency_hz) * spectrum.frame_s > 1 for other in kept
        )
        if apart and spectrum.low_hz < mode.frequency_hz < spectrum.high_hz:
            kept.append(mode)
    return sorted(kept, key=lambda mode: mode.frequency_hz)


def _require_window(needed_s: float, decision_s: float) -> None:
    if decision_s < needed_s:
        raise InputError(
            f"These features need {needed_s:.0f} s for one verdict; `decision_s` is {decision_s:g}. Raise it."
        )
