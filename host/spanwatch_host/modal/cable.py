"""A cable's tension, from its modes, its length and its mass."""

import math
from dataclasses import dataclass

import numpy as np

from spanwatch_host.modal.cable_numbering import (
    FEWEST_MODES,
    STRESSES_PA,
    Numbering,
    find_numberings,
    steel_stress_pa,
)
from spanwatch_host.modal.cable_options import Cable, Ends
from spanwatch_host.modal.cable_series import (
    BENDINGS,
    MISFITS,
    Peaks,
    fit_series,
    log_ratios,
    sag_errors,
)
from spanwatch_shared.arrays import Floats, Ints

PAST_STEEL = (
    "The tension is too high for steel. Check the length, and that the first mode is not lower."
)
_FIXITIES = {Ends.PINNED: 0.0, Ends.UNKNOWN: 0.5, Ends.CLAMPED: 1.0}
_OVER_NO_CABLE = math.log(10)
_OVER_RIVALS = math.log(100)
"""A numbering must be so much likelier than no cable, and than all that contradict it together."""
_UNKNOWN_ERROR = 0.003
"""Of a frequency that has no standard error, as a share of it."""
_SAME_CABLE = 0.02
"""The series in a cable's two planes differ by less than this share."""


@dataclass(frozen=True)
class Tension:
    """A cable's mean tension along its length. Arrays have an entry for each mode that was given."""

    kn: float
    std_kn: float
    """A standard error, with the ends' share if they are unknown. Length and mass are taken to be exact."""
    pinned_kn: float
    clamped_kn: float
    bending_stiffness_kn_m2: float | None
    """None if the modes do not show it to within a quarter."""
    is_past_steel: bool
    """Whether no steel cable of this mass bears it in service."""
    numbers: Ints
    """In the cable's series. 0 is no mode of the cable."""
    frequencies_hz: Floats
    series_hz: Floats
    """Where the fitted series has each mode. NaN for no mode of the cable, as in the two below."""
    tension_shares: Floats
    """The share of each mode's stiffness that comes from tension, and not from bending."""
    errors: Floats
    """How far each may lie from the series, as a share of its frequency."""

    def at(self, frequencies_hz: Floats) -> tuple[Floats, Floats]:
        """Give the tension and its standard error in kN at other times, from the same modes' frequencies then.

        `frequencies_hz` has shape (times, modes), with NaN for a mode that was not found. Numbers, bending stiffness
        and ends stay as they are, so the tension does not jump when a mode comes or goes. NaN is no tension.
        """
        ratios = 1 + ((frequencies_hz / self.frequencies_hz) ** 2 - 1) / self.tension_shares
        weights = np.where(np.isfinite(ratios), (self.tension_shares / self.errors / 2) ** 2, 0)
        totals = np.where(weights.any(axis=1), weights.sum(axis=1), np.nan)
        ratio = np.nansum(weights * ratios, axis=1) / totals
        squares = np.nansum(weights * (ratios - ratio[:, None]) ** 2, axis=1)
        freedom = np.maximum(np.count_nonzero(weights, axis=1) - 1, 1)
        scatter = np.sqrt(np.maximum(squares / freedom, 1) / totals)
        return self.kn * ratio, np.hypot(self.std_kn * ratio, self.kn * scatter)


@dataclass(frozen=True)
class NoTension:
    reason: str


def find_tension(frequencies_hz: Floats, std_hz: Floats, cable: Cable) -> Tension | NoTension:
    """Number a cable's modes among these, in any order, and fit its tension. A standard error may be NaN."""
    given = Peaks(frequencies_hz, np.nan_to_num(std_hz / frequencies_hz, nan=_UNKNOWN_ERROR))
    rising = np.argsort(frequencies_hz)
    peaks = given.only(rising)
    found = find_numberings(peaks, cable, _FIXITIES[cable.ends])
    if not _is_cable(found):
        return NoTension(
            f"The peaks are no cable's, or too few to tell: a tension needs {FEWEST_MODES} or more modes "
            "in a clear series. Measure on the cable itself, across it, and for longer."
        )
    best = found[0]
    rivals = [each for each in found if not each.agrees_with(best)]
    against = np.logaddexp.reduce([each.log_odds for each in rivals], initial=-np.inf)
    if best.log_odds - against < _OVER_RIVALS:
        return NoTension(
            f"The numbering of the modes is ambiguous: {_either(best, rivals[0], cable)}. "
            "Record for longer, or with the sensor at another place, to find more modes."
        )
    rest = peaks.only(np.flatnonzero(best.numbers == 0))
    others = find_numberings(rest, cable, _FIXITIES[cable.ends])
    if _is_cable(others) and abs(others[0].string_hz / best.string_hz - 1) > _SAME_CABLE:
        return NoTension(
            f"The peaks make two series, as of two cables: {_either(best, others[0], cable)}. "
            "Measure further from the anchorage and from any cross-tie."
        )
    return _fit_tension(given, best.numbers[np.argsort(rising)], cable)


def _is_cable(found: list[Numbering]) -> bool:
    return bool(found) and found[0].log_odds > _OVER_NO_CABLE and not found[0].is_sparse


def _either(first: Numbering, second: Numbering, cable: Cable) -> str:
    return "the first mode is near " + " or near ".join(
        f"{each.string_hz:.3g} Hz ({cable.tension_kn(each.string_hz):,.0f} kN)"
        for each in (first, second)
    )


def _fit_tension(peaks: Peaks, numbers: Ints, cable: Cable) -> Tension:
    places = np.flatnonzero(numbers)
    own = numbers[places]
    fits = {
        ends: fit_series(peaks.only(places), own, cable, fixity)
        for ends, fixity in _FIXITIES.items()
    }
    fit = fits[cable.ends]
    string_hz = math.exp(fit.mean)
    kn = cable.tension_kn(string_hz)
    variance = fit.variance
    if cable.ends is Ends.UNKNOWN:
        # Pinned and clamped get a chance of a quarter each, so either is 1.4 standard errors away.
        halves = (fits[Ends.PINNED].log_string_hz - fits[Ends.CLAMPED].log_string_hz) / 2
        variance += float(np.sum(fit.chances * halves**2)) / 2

    misfit, bending = fit.best
    ratios = log_ratios(_FIXITIES[cable.ends])[:, own - 1]
    slopes = np.gradient(ratios, np.log(BENDINGS), axis=0)[bending]
    sag = sag_errors(own, string_hz, cable.length_m)

    def for_each_mode(values: Floats) -> Floats:
        spread = np.full(len(numbers), np.nan)
        spread[places] = values
        return spread

    return Tension(
        kn=kn,
        std_kn=2 * kn * math.sqrt(variance),
        pinned_kn=cable.tension_kn(math.exp(fits[Ends.PINNED].mean)),
        clamped_kn=cable.tension_kn(math.exp(fits[Ends.CLAMPED].mean)),
        bending_stiffness_kn_m2=_bending_stiffness(fit.chances.sum(axis=0), kn, cable),
        is_past_steel=steel_stress_pa(string_hz, cable) > STRESSES_PA[1],
        numbers=numbers,
        frequencies_hz=peaks.frequencies_hz,
        series_hz=for_each_mode(np.exp(fit.log_string_hz[misfit, bending] + ratios[bending])),
        tension_shares=for_each_mode(1 - slopes),
        errors=for_each_mode(np.sqrt(MISFITS[misfit] ** 2 + peaks.errors[places] ** 2 + sag**2)),
    )


def _bending_stiffness(chances: Floats, kn: float, cable: Cable) -> float | None:
    logs = np.log(kn * (BENDINGS * cable.length_m) ** 2)
    mean = chances @ logs
    is_shown = chances @ (logs - mean) ** 2 < 0.25**2
    return math.exp(mean) if is_shown else None
