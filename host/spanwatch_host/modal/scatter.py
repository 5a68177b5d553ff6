"""Standard errors of identified modes, by the jackknife: each eighth of the signal is left out in turn."""

import math
from dataclasses import dataclass

import numpy as np

from spanwatch_host.modal.covariances import CrossSpectra
from spanwatch_host.modal.identification import Identification, IdentifiedMode, distances
from spanwatch_host.modal.octaves import FIRST_LAG, Octave
from spanwatch_host.modal.subspace import Poles, nearby_poles
from spanwatch_shared.arrays import Floats

PARTS = 8
_ORDERS = (6, 10, 14, 20, 28, 36)
_FURTHEST = 3.0
"""In the distance that clusters poles. A mode with no pole as near as this is not there without that part."""


@dataclass(frozen=True)
class ModeScatter:
    """One entry for each mode. All are NaN for a mode that hangs on a single part of the signal."""

    frequencies_hz: Floats
    damping: Floats
    shapes: Floats
    """Shape (modes, channels), on the scale of the modes' own shapes."""
    pattern: Floats
    """Of each frequency against the others, as a share of it: what is left once a common drift is taken out."""


def find_scatter(spectra: CrossSpectra, found: Identification) -> ModeScatter:
    homes = [
        min(
            (each for each in found.octaves if each.high_hz >= mode.frequency_hz),
            key=lambda each: each.high_hz,
            default=found.octaves[0],
        )
        for mode in found.modes
    ]
    bands_hz = [load.band_hz for load in found.loads]
    used = list(dict.fromkeys(homes))
    by_part = [
        [spectra.covariances(octave.weights, octave.lag_count, bands_hz, cross) for octave in used]
        for cross in spectra.parts(PARTS)
    ]
    poles: dict[Octave, list[Poles]] = {}
    for octave, parts in zip(used, zip(*by_part, strict=True), strict=True):
        whole = np.sum(parts, axis=0)
        poles[octave] = nearby_poles(
            whole, [whole - part for part in parts], octave.rate_hz, _orders(octave), FIRST_LAG
        )
    estimates = np.array(
        [
            _estimates(mode, poles[home], _orders(home), spectra)
            for mode, home in zip(found.modes, homes, strict=True)
        ]
    )
    errors = math.sqrt(PARTS - 1) * estimates.std(axis=1)
    changes = np.log(estimates[..., 0] / estimates[..., 0].mean(axis=1, keepdims=True))
    pattern = math.sqrt(PARTS - 1) * (changes - _common(changes)).std(axis=1)
    return ModeScatter(errors[:, 0], errors[:, 1], errors[:, 2:], pattern)


def _orders(octave: Octave) -> list[int]:
    return [order * octave.model_scale for order in _ORDERS]


def _estimates(
    mode: IdentifiedMode, without_parts: list[Poles], orders: list[int], spectra: CrossSpectra
) -> Floats:
    """Shape (parts, 2 + channels): frequency, damping and shape, at the two orders where they are steadiest."""
    values = np.full((len(without_parts), len(orders), 2 + len(mode.shape)), np.nan)
    for part, poles in enumerate(without_parts):
        apart = distances(
            np.array([mode.frequency_hz]),
            np.array([mode.damping]),
            (mode.shape / spectra.scales)[None],
            poles,
        )[0]
        # Of a strong pole and its faint twin, the strong one is the mode.
        fits = np.where(
            apart < _FURTHEST, np.linalg.norm(poles.residues, axis=1) / (1 + apart**2), 0
        )
        for place, order in enumerate(orders):
            if (of_order := fits * (poles.orders == order)).any():
                shape = poles.shapes[best := of_order.argmax()] * spectra.scales
                shape = (shape * (mode.shape @ mode.shape) / (shape @ mode.shape)).real
                values[part, place] = [poles.frequencies_hz[best], poles.damping[best], *shape]
    steady = np.isfinite(values).all(axis=(0, 2))
    if not steady.any():
        return np.full_like(values[:, 0], np.nan)
    # The estimate itself is a median over orders, so an order at which the pole jumps about must not decide.
    values = values[:, steady]
    jitter = np.log(values.std(axis=0) + 1e-30)
    return np.asarray(
        values[:, np.argsort(jitter[:, :2].sum(axis=1) + jitter[:, 2:].mean(axis=1))[:2]].mean(
            axis=1
        )
    )


def _common(changes: Floats) -> Floats:
    """What all the modes share in each part. Fewer than three cannot tell it from their own scatter."""
    known = changes[np.isfinite(changes).all(axis=1)]
    return np.asarray(np.median(known, axis=0) if len(known) > 2 else np.zeros(changes.shape[1]))
