"""The series of frequencies of a taut cable with bending stiffness, and its fit to modes whose numbers are known.

Mode n is at `string_hz * a / π * sqrt(1 + (bending * a)²)`. Here `string_hz` is sqrt(T / m) / 2L, `bending` is
sqrt(EI / T) / L, and `a` is the wave number times the length: nπ between pinned ends, and more between clamped ones.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from spanwatch_host.modal.cable_options import Cable
from spanwatch_shared.arrays import Floats, Ints

HIGHEST_NUMBER = 80
BENDINGS = np.geomspace(5e-4, 0.1, 1200)
"""From the longest stays to short hangers."""
MISFITS = np.array([0.001, 0.0025, 0.006])
"""How far a cable's modes may lie from any series, as a share of their frequency. The modes choose among these."""
STEEL_KG_M3 = 7850
UNUSUAL = 0.1
"""The chance that a cable is not the steel one that its length and mass suggest, and may be anything."""
_STEEL_MODULUS_PA = 200e9
_GRAVITY = 9.81
_LEAST_STRAIN = 1e-3
"""Of a cable in service: 200 MPa in steel. A cable that is strained less has more effect of sag."""


@dataclass(frozen=True)
class Peaks:
    """Identified modes, which may or may not be a cable's."""

    frequencies_hz: Floats
    errors: Floats
    """Standard errors, as shares of the frequencies."""

    def only(self, which: Ints) -> "Peaks":
        """Keep the peaks at these places."""
        return Peaks(self.frequencies_hz[which], self.errors[which])


@dataclass(frozen=True)
class SeriesFit:
    """The fit at each of `MISFITS` and `BENDINGS`, which are the axes of its arrays."""

    chances: Floats
    """They add up to 1."""
    log_string_hz: Floats
    variances: Floats
    """Of `log_string_hz`, at each misfit."""
    log_likelihood: float

    @property
    def best(self) -> tuple[int, int]:
        """The places of the likeliest misfit and bending."""
        return divmod(int(self.chances.argmax()), len(BENDINGS))

    @property
    def mean(self) -> float:
        """Of the logarithm of the string's frequency."""
        return float(np.sum(self.chances * self.log_string_hz))

    @property
    def variance(self) -> float:
        """Of the logarithm of the string's frequency, with all that is not known of the bending."""
        squares = (self.log_string_hz - self.mean) ** 2 + self.variances
        return float(np.sum(self.chances * squares))


@cache
def log_ratios(fixity: float) -> Floats:
    """Tabulate the logarithm of each mode's frequency over the string's, with shape (bendings, modes).

    A `fixity` of 0 is pinned at both ends, and 1 is clamped.
    """
    bendings = BENDINGS[:, None]
    pinned = np.pi * np.arange(1, HIGHEST_NUMBER + 1)
    waves = pinned * np.ones_like(bendings)
    for _ in range(8):
        waves = pinned + 2 * fixity * np.arctan(waves / np.hypot(waves, 1 / bendings))
    return np.asarray(np.log(waves / np.pi * np.hypot(1, bendings * waves)))


def sag_errors(numbers: Ints, string_hz: Floats | float, length_m: float) -> Floats:
    """Allow for sag, which raises the odd modes in the cable's plane by up to twice this share.

    The rise is 4λ² / (nπ)⁴. Irvine's λ² is at its greatest in a level cable under little strain.
    """
    weight_over_tension = _GRAVITY / (4 * string_hz**2 * length_m)
    irvine = weight_over_tension**2 / _LEAST_STRAIN
    return np.asarray(np.minimum(2 * irvine / (np.pi * numbers) ** 4, 0.2) * (numbers % 2))


def fit_series(peaks: Peaks, numbers: Ints, cable: Cable, fixity: float) -> SeriesFit:
    """Fit the series to peaks with these numbers, by weighted least squares at each misfit and bending."""
    string_hz = float(np.min(peaks.frequencies_hz / numbers))
    sag = sag_errors(numbers, string_hz, cable.length_m)
    weights = 1 / (MISFITS[:, None] ** 2 + peaks.errors**2 + sag**2)
    totals = weights.sum(axis=1, keepdims=True)
    each = np.log(peaks.frequencies_hz) - log_ratios(fixity)[:, numbers - 1]
    means = weights @ each.T / totals
    squares = weights @ each.T**2 - totals * means**2
    scales = np.log(weights / math.tau).sum(axis=1, keepdims=True) - np.log(totals / math.tau)
    logs = (scales - squares) / 2 + np.log(_bending_chances(string_hz, cable) / len(MISFITS))
    highest = logs.max()
    likelihoods = np.exp(np.maximum(logs - highest, -60))
    return SeriesFit(
        chances=likelihoods / likelihoods.sum(),
        log_string_hz=means,
        variances=1 / totals,
        log_likelihood=float(highest + np.log(likelihoods.sum())),
    )


def _bending_chances(string_hz: float, cable: Cable) -> Floats:
    """Weigh each bending beforehand. Most cables are within a few times the stiffness of a steel bar of their mass."""
    bar_n_m2 = _STEEL_MODULUS_PA * (cable.mass_kg_m / STEEL_KG_M3) ** 2 / (4 * np.pi)
    bar = math.sqrt(bar_n_m2 / (1000 * cable.tension_kn(string_hz))) / cable.length_m
    usual = np.exp(-((np.log(BENDINGS / np.clip(bar, *BENDINGS[[0, -1]])) / math.log(2)) ** 2) / 2)
    return np.asarray((1 - UNUSUAL) * usual / usual.sum() + UNUSUAL / len(BENDINGS))
