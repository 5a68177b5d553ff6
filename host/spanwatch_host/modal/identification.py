"""A structure's modes, with no setting to choose: stable poles, clustered octave by octave, less those of its loads."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spanwatch_host.modal.covariances import PADDED_S, CrossSpectra
from spanwatch_host.modal.loads import LEAST_DAMPING, Load, LoadKind, find_loads
from spanwatch_host.modal.matching import mac
from spanwatch_host.modal.octaves import FIRST_LAG, Octave, find_summits, octaves
from spanwatch_host.modal.peaks import Peak, response_in
from spanwatch_host.modal.subspace import Poles, find_poles
from spanwatch_shared.arrays import Complexes, Floats, Ints

_MODEL_SCALES = (2, 4)
"""Tried in turn on an octave whose spectrum has peaks that a smaller model leaves unexplained."""
_STABLE_SHARE = 0.4
"""A mode is there at this share of the model orders."""
_SAME_FREQUENCY = 0.012
_SAME_MAC = 0.9
_MOST_DAMPING = 0.08
_LEAST_SHARE = 0.4
"""A mode accounts for this share of the response at its frequency."""
_LEAST_RESPONSE = 1e-4
_LEAST_RESPONSE_IF_LOW = 1e-2
_TALL = 4.0
"""And for this share of the whole response; for more, unless it stands so many times over its surroundings."""
_MOST_SKIRT = 0.65
_SIGMAS = 4.0
"""Its skirts lie under this share of its top, which stands so many standard errors over its surroundings."""
_OVER_ANY_BURST = 10.0
"""A few bursts of noise have a rough spectrum, but even one alone seldom has a peak of this height."""
_MOST_DRIFT = 0.12
_TAKING_TURNS = 0.25


@dataclass(frozen=True)
class IdentifiedMode:
    frequency_hz: float
    damping: float
    """A ratio: 0.01 is 1% of critical."""
    shape: Floats
    """A real number for each channel. The largest is 1."""
    prominence_db: float
    """How far its top stands over the spectrum three half-widths away: 10 dB for a lone mode with no noise."""


@dataclass(frozen=True)
class Identification:
    modes: list[IdentifiedMode]
    """Lowest first, as are the `loads`."""
    loads: list[Load]
    """Peaks that belong to what shakes the structure."""
    poles: list[Poles]
    """Those of each octave at every model order, for a stabilisation diagram."""
    octaves: list[Octave]
    """As they were fitted, highest first."""


@dataclass(frozen=True)
class _OctaveFit:
    octave: Octave
    poles: Poles
    peaks: list[Peak]
    """Those that pass for modes."""
    loads: list[Load]
    """Its own, and those of the higher octaves."""


def identify(spectra: CrossSpectra, *, every_octave: bool = True) -> Identification:
    """Find the modes in the spectra, and the loads that make the other peaks.

    Without `every_octave`, those too faint to hold either are not fitted. Only a stabilisation diagram misses them.
    """
    fits = []
    loads: list[Load] = []
    for octave in octaves(spectra) if spectra.seconds else ():
        if every_octave or not _is_too_faint(spectra, octave):
            fits.append(_resolve(spectra, octave, loads))
            loads = fits[-1].loads
    peaks = [peak for fit in fits for peak in fit.peaks if not _under(peak.frequency_hz, loads)]
    loads.sort(key=lambda load: load.frequency_hz)
    return Identification(
        [_as_mode(peak) for peak in _distinct(peaks)],
        [each for n, each in enumerate(loads) if not _under(each.frequency_hz, loads[:n])],
        [fit.poles for fit in fits],
        [fit.octave for fit in fits],
    )


def _is_too_faint(spectra: CrossSpectra, octave: Octave) -> bool:
    """Tell whether no pole of the octave could have the response that `_stands_out` asks for, however broad it is."""
    low_hz, high_hz = octave.band_hz
    reach = 4 * _MOST_DAMPING
    first = max(int(low_hz * (1 - reach) * PADDED_S) - 3, 0)
    stop = int(high_hz * (1 + reach) * PADDED_S) + 5
    return response_in(spectra, slice(first, stop)) <= _LEAST_RESPONSE


def _resolve(spectra: CrossSpectra, octave: Octave, loads: Sequence[Load]) -> _OctaveFit:
    """Fit the smallest model that explains the octave's peaks.

    Over short lags, modes of like shape, such as a cable's, merge into one broad pole. Long lags part them, but fit
    noise and the rhythm of a load too, so they are used only where they make modes of more of the spectrum's summits.
    """
    best = _fit(spectra, octave, loads)
    # A merged pole can pass for a swell, and a poorly fitted one for a tone, so this octave's own stay in doubt.
    settled = [*loads, *(load for load in best.loads if load.kind is LoadKind.PACE)]
    nearby_hz = find_summits(spectra, octave)
    low_hz, high_hz = octave.band_hz
    summits_hz = [
        hertz for hertz in nearby_hz if low_hz < hertz < high_hz and not _under(hertz, settled)
    ]
    for scale in _MODEL_SCALES:
        larger = replace(octave, model_scale=scale)
        if octave.can_part(nearby_hz) or larger.lag_count == octave.lag_count:
            break
        if _explained(summits_hz, best.peaks) == len(summits_hz):
            break
        octave = larger
        fit = _fit(spectra, octave, loads)
        if _explained(summits_hz, fit.peaks) > _explained(summits_hz, best.peaks):
            best = fit
    return best


def _explained(summits_hz: Sequence[float], peaks: Sequence[Peak]) -> int:
    """Count the summits that have a mode of their own."""
    if not summits_hz:
        return 0
    explained = set()
    for peak in peaks:
        gaps = np.abs(np.log(np.divide(summits_hz, peak.frequency_hz)))
        if gaps.min() < max(_SAME_FREQUENCY, peak.damping):
            explained.add(gaps.argmin())
    return len(explained)


def _fit(spectra: CrossSpectra, octave: Octave, loads: Sequence[Load]) -> _OctaveFit:
    poles, peaks = _in_octave(spectra, octave, loads)
    if heard := list(find_loads(peaks, loads).values()):
        # A strong load pulls the poles beside it off their place, so they are found again without it.
        poles, peaks = _in_octave(spectra, octave, [*loads, *heard])
        more = find_loads(peaks, [*loads, *heard])
        peaks = [peak for peak in peaks if peak not in more]
    clear = [
        peak
        for peak in peaks
        if LEAST_DAMPING <= peak.damping < _MOST_DAMPING
        and _LEAST_SHARE < peak.share < 1 / _LEAST_SHARE
    ]
    return _OctaveFit(octave, poles, clear, [*loads, *heard])


def _in_octave(
    spectra: CrossSpectra, octave: Octave, loads: Sequence[Load]
) -> tuple[Poles, list[Peak]]:
    weights = octave.weights
    loads_hz = [load.band_hz for load in loads]
    covariances = spectra.covariances(weights, octave.lag_count, loads_hz, spectra.cross)
    poles = find_poles(covariances, octave.rate_hz, octave.orders, FIRST_LAG)
    low_hz, high_hz = octave.band_hz
    near = (poles.frequencies_hz > low_hz) & (poles.frequencies_hz < high_hz)
    poles = poles.only(
        near & (poles.damping > -_SAME_FREQUENCY / 2) & (poles.damping < 2 * _MOST_DAMPING)
    )
    shares = _shares(poles, spectra, weights)
    peaks = (
        _peak(poles.only(members), shares[members], spectra, octave, loads_hz)
        for members in _clusters(poles, shares, octave.orders)
    )
    return poles, [
        peak for peak in peaks if _stands_out(peak) and not _under(peak.frequency_hz, loads)
    ]


def _under(frequency_hz: float, loads: Sequence[Load]) -> bool:
    return any(load.band_hz[0] < frequency_hz < load.band_hz[1] for load in loads)


def _shares(poles: Poles, spectra: CrossSpectra, weights: Floats) -> Floats:
    """Each pole's variance, over all that lies in its shape within two half-widths of its frequency."""
    references = spectra.references
    centres = poles.frequencies_hz * PADDED_S
    reach = 2 * np.maximum(poles.damping * centres, 1)
    first, last = np.clip(
        np.rint([centres - reach - 0.5, centres + reach]).astype(int), 0, len(weights) - 1
    )
    sums = np.cumsum(spectra.cross[: len(weights)] * weights[:, None, None], axis=0) / (
        len(weights) - 1
    )
    scaled = poles.shapes / spectra.scales
    heard = np.einsum(
        "pcr,pc,pr->p", sums[last] - sums[first], scaled.conj(), scaled[:, references]
    ).real
    variances = 2 * np.sum(poles.residues * poles.shapes[:, references], axis=1).real
    return np.asarray(variances * 2 / np.pi * np.arctan(2) / np.where(heard > 0, heard, np.inf))


def distances(
    frequencies_hz: Floats, damping: Floats, shapes: Complexes | Floats, poles: Poles
) -> Floats:
    """From each of some modes to each of `poles`. Under 1, they are alike in frequency and in shape."""
    gaps = np.abs(np.log(frequencies_hz[:, None] / poles.frequencies_hz))
    gaps /= np.maximum(_SAME_FREQUENCY, damping[:, None] / 2)
    return np.asarray(np.maximum(gaps, (1 - mac(shapes, poles.shapes)) / (1 - _SAME_MAC)))


def _clusters(poles: Poles, shares: Floats, orders: range) -> Iterator[Ints]:
    """The places of like poles, one from each of many model orders, the most stable first."""
    apart = distances(poles.frequencies_hz, poles.damping, poles.shapes, poles)
    # Too high an order gives a strong mode a faint twin, which must not take its place.
    strengths = np.minimum(shares, 1)
    free = shares > _LEAST_SHARE / 3
    order_count = len(range(orders.start, poles.orders.max(initial=0) + 1, orders.step))
    while free.any():
        seed = int(
            np.where(free, np.maximum(1 - apart, 0) @ (free * strengths) * strengths, -1).argmax()
        )
        members = np.flatnonzero(free & (apart[seed] < 1))
        members = members[np.argsort(-strengths[members])]
        free[members] = free[seed] = False
        members = members[np.unique(poles.orders[members], return_index=True)[1]]
        if len(members) >= _STABLE_SHARE * order_count:
            yield members


def _peak(
    cluster: Poles,
    shares: Floats,
    spectra: CrossSpectra,
    octave: Octave,
    loads_hz: Sequence[tuple[float, float]],
) -> Peak:
    frequency_hz, damping, share = np.median(
        [cluster.frequencies_hz, cluster.damping, shares], axis=1
    ).tolist()
    return Peak(
        frequency_hz, damping, _real(cluster.shapes), share, spectra, loads_hz, octave.lags_s
    )


def _real(shapes: Complexes) -> Floats:
    """The real shape nearest to all of these complex ones."""
    return np.asarray(
        np.linalg.svd(np.concatenate([shapes.real, shapes.imag]), full_matrices=False)[2][0]
    )


def _stands_out(peak: Peak) -> bool:
    """Noise has stable poles too, but they account for little, and make no peak that chance could not."""
    half_width_hz = max(peak.damping * peak.frequency_hz, 1 / PADDED_S)
    seconds = np.array([peak.spectra.seconds, peak.spectra.loud_seconds])
    chance, chance_in_bursts = np.exp(_SIGMAS / np.sqrt(2 * half_width_hz * seconds)).tolist()
    return (
        peak.response > (_LEAST_RESPONSE if peak.height > _TALL else _LEAST_RESPONSE_IF_LOW)
        and peak.skirt(half_width_hz) < _MOST_SKIRT
        and peak.height > max(chance, min(chance_in_bursts, _OVER_ANY_BURST))
    )


def _distinct(peaks: Sequence[Peak]) -> list[Peak]:
    """Each mode once, lowest first. Two octaves can find the same one, and warm and cold days can split it."""
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -min(peak.share, 1 / peak.share)):
        if not any(_same(peak, other) for other in kept):
            kept.append(peak)
    return sorted(kept, key=lambda peak: peak.frequency_hz)


def _same(first: Peak, second: Peak) -> bool:
    gap = abs(math.log(first.frequency_hz / second.frequency_hz))
    if gap > _MOST_DRIFT or mac(first.shape[None], second.shape[None]) < _SAME_MAC:
        return False
    if gap < max(2 * _SAME_FREQUENCY, first.damping + second.damping):
        return True
    # Two modes sound together. One that has drifted is in one place in some minutes, and in the other in the rest.
    reach = int(gap * first.frequency_hz * PADDED_S / 3)
    powers = (
        np.array([np.sum(np.abs(peak.transforms(reach)) ** 2, axis=1) for peak in (first, second)])
        + 1e-60
    )
    chance = 0.5 / math.sqrt(
        1 + 4 * np.pi * min(first.half_width_hz, second.half_width_hz) * first.spectra.longest_s
    )
    return bool(np.std(powers[0] / powers.sum(axis=0)) > max(_TAKING_TURNS, 1.5 * chance))


def _as_mode(peak: Peak) -> IdentifiedMode:
    shape = peak.shape * peak.spectra.scales
    prominence_db = -10 * math.log10(peak.skirt(peak.damping * peak.frequency_hz))
    return IdentifiedMode(
        peak.frequency_hz, peak.damping, shape / shape[np.abs(shape).argmax()], prominence_db
    )
