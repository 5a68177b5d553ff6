"""Which peaks are a cable's modes, and their numbers: each way to number them is weighed against the rest.

A numbering gains by each peak that lies on its series. It loses by each mode that it needs to be missing, and by
each peak that it leaves to the deck. Its odds are against there being no cable at all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

from spanwatch_host.modal.cable_options import Cable
from spanwatch_host.modal.cable_series import (
    HIGHEST_NUMBER,
    MISFITS,
    STEEL_KG_M3,
    UNUSUAL,
    Peaks,
    fit_series,
    log_ratios,
    sag_errors,
)
from spanwatch_shared.arrays import Floats, Ints

FEWEST_MODES = 3
STRESSES_PA = (50e6, 1500e6)
"""In a steel cable, from a slack hanger's to the most that a tendon of strand is stressed to."""
_HIGHEST_ANCHOR = 30
_MOST_ANCHORS = 24
_SEED_STEP = 12
_SEEDS = 150
_PRUNED = 12
_REACH = 3.5
"""A peak within so many standard errors of a mode of the series may be that mode."""
_LOG_RANGE = math.log(300)
"""Of the first frequencies that cables have: 0.1 to 30 Hz."""
_NODES = {HIGHEST_NUMBER + 1: 0.8, 2: 0.1, 3: 0.06, 4: 0.04}
"""A sensor at 1/k of the length misses every kth mode. These are the chances of each k; the first misses none."""
_PAST_STEEL = 0.02
"""Of unusual cables, few seem stressed past steel: those of carbon fibre, and those given a wrong length."""
_ONLY_MULTIPLES = 0.05
"""No place for a sensor hides every mode but each kth, so that is so much rarer than other gaps of its size."""
_ONE_MORE_HIDDEN = 0.7
_ONE_MORE_MODE = 0.9
_ONE_MORE_INTRUDER = 0.75
"""Chances that a count goes on: of modes under the first one found, of modes in all, and of peaks that are not its."""


@dataclass(frozen=True)
class Numbering:
    numbers: Ints
    """One for each peak. 0 is no mode of the cable."""
    string_hz: float
    log_odds: float

    @property
    def is_sparse(self) -> bool:
        """Whether most modes in its range are missing. A beam's 1, 4, 9, 16 lie on a string's series too."""
        found = self.numbers[self.numbers > 0]
        return 2 * len(found) < min(_slots(found).values())

    def agrees_with(self, other: "Numbering") -> bool:
        """Tell whether both give the same numbers to the peaks that they share."""
        shared = (self.numbers > 0) & (other.numbers > 0)
        return bool(shared.any() and (self.numbers == other.numbers)[shared].all())


def find_numberings(peaks: Peaks, cable: Cable, fixity: float) -> list[Numbering]:
    """List the ways to number the peaks as one cable's modes, the likeliest first."""
    if len(peaks.frequencies_hz) < FEWEST_MODES:
        return []
    search = _Search(peaks, cable, fixity)
    for numbers in search.seeds():
        search.grow(numbers)
    for numbering in search.ranked()[:_PRUNED]:
        search.prune(numbering)
    return search.ranked()


class _Search:
    def __init__(self, peaks: Peaks, cable: Cable, fixity: float) -> None:
        self._peaks = peaks
        self._cable = cable
        self._fixity = fixity
        self._logs = np.log(peaks.frequencies_hz)
        # Per unit of log frequency. Other peaks thin out with frequency, as a beam's modes do.
        self._log_densities = (self._logs - self._logs.max()) / 2 - math.log(2)
        self._tried: dict[bytes, Numbering] = {}

    def ranked(self) -> list[Numbering]:
        return sorted(self._tried.values(), key=lambda each: -each.log_odds)

    def seeds(self) -> Iterator[Ints]:
        """Take each peak for each mode at each bending, and give the numberings that look best."""
        anchors = self._logs[:: math.ceil(len(self._logs) / _MOST_ANCHORS)]
        found = []
        gains = []
        for ratios in log_ratios(self._fixity)[::_SEED_STEP]:
            strings = np.subtract.outer(anchors, ratios[:_HIGHEST_ANCHOR]).reshape(-1, 1)
            numbers, closeness = self._nearest(ratios, strings, MISFITS[1])
            counts = np.count_nonzero(numbers, axis=1)
            missing = numbers.max(axis=1) - counts
            found.append(numbers[counts >= FEWEST_MODES])
            gains.append((closeness.sum(axis=1) - missing)[counts >= FEWEST_MODES])
        seen = set()
        for numbers in np.concatenate(found)[np.argsort(-np.concatenate(gains))]:
            if numbers.tobytes() not in seen:
                seen.add(numbers.tobytes())
                yield numbers
            if len(seen) == _SEEDS:
                return

    def grow(self, numbers: Ints) -> None:
        """Fit the series, and number the peaks by that fit, until nothing new comes of it."""
        while numbers.tobytes() not in self._tried and np.count_nonzero(numbers) >= FEWEST_MODES:
            numbers = self._weigh(numbers)

    def prune(self, numbering: Numbering) -> None:
        """Leave out one peak after another while the odds rise, since an intruder can lie near the series."""
        while np.count_nonzero(numbering.numbers) > FEWEST_MODES:
            trials = []
            for place in np.flatnonzero(numbering.numbers):
                fewer = numbering.numbers.copy()
                fewer[place] = 0
                self.grow(fewer)
                trials.append(self._tried[fewer.tobytes()])
            best = max(trials, key=lambda each: each.log_odds)
            if best.log_odds <= numbering.log_odds:
                return
            numbering = best

    def _weigh(self, numbers: Ints) -> Ints:
        """Note the odds of these numbers, and give the numbers that their fit suggests."""
        places = np.flatnonzero(numbers)
        fit = fit_series(self._peaks.only(places), numbers[places], self._cable, self._fixity)
        as_cable = fit.log_likelihood + _log_chance_of_string(math.exp(fit.mean), self._cable)
        as_cable += _log_chance_of_finding(numbers[places])
        as_cable += _log_chance_of_peaks(len(numbers) - len(places), _ONE_MORE_INTRUDER)
        as_other = self._log_densities[places].sum()
        as_other += _log_chance_of_peaks(len(numbers), _ONE_MORE_MODE)
        misfit, bending = fit.best
        following, _ = self._nearest(
            log_ratios(self._fixity)[bending],
            np.array([[fit.log_string_hz[misfit, bending]]]),
            MISFITS[min(misfit + 1, len(MISFITS) - 1)],
        )
        numbering = Numbering(numbers, math.exp(fit.mean), float(as_cable - as_other))
        self._tried[numbers.tobytes()] = numbering
        return np.asarray(following[0])

    def _nearest(self, ratios: Floats, strings: Floats, misfit: float) -> tuple[Ints, Floats]:
        """Number the peaks by several series, and say how much likelier each peak is as that mode than by chance."""
        wanted = self._logs - strings
        numbers = np.searchsorted((ratios[1:] + ratios[:-1]) / 2, wanted) + 1
        sag = sag_errors(numbers, np.exp(strings), self._cable.length_m)
        gaps = wanted - ratios[numbers - 1]
        errors = np.sqrt(misfit**2 + self._peaks.errors**2 + (sag * (gaps > 0)) ** 2)
        apart = np.abs(gaps) / errors
        closeness = -(apart**2) / 2 - np.log(errors * math.sqrt(math.tau)) - self._log_densities
        # Of two peaks by one mode, as when it splits between the two planes, the nearer has the number.
        twins = numbers[:, 1:] == numbers[:, :-1]
        second_wins = closeness[:, 1:] > closeness[:, :-1]
        kept = apart < _REACH
        kept[:, :-1] &= ~(twins & second_wins)
        kept[:, 1:] &= ~(twins & ~second_wins)
        numbers = numbers * kept
        kept[:, 1:] &= numbers[:, 1:] > np.maximum.accumulate(numbers, axis=1)[:, :-1]
        return numbers * kept, closeness * kept


def steel_stress_pa(string_hz: float, cable: Cable) -> float:
    """Give the stress in the cable if all its mass is steel. With a sheath, the stress is higher."""
    return 1000 * cable.tension_kn(string_hz) * STEEL_KG_M3 / cable.mass_kg_m


def _log_chance_of_string(string_hz: float, cable: Cable) -> float:
    least, most = STRESSES_PA
    stress_pa = steel_stress_pa(string_hz, cable)
    density = UNUSUAL / _LOG_RANGE
    if stress_pa > most:
        density *= _PAST_STEEL
    elif stress_pa > least:
        density += (1 - UNUSUAL) / math.log(math.sqrt(most / least))
    return math.log(density)


def _slots(found: Ints) -> dict[int, int]:
    """Count the modes from the first found to the last that a sensor sees, for each node where it could be."""
    between = np.arange(found.min(), found.max() + 1)
    return {node: int(np.count_nonzero(between % node)) for node in _NODES if (found % node).all()}


def _log_chance_of_finding(found: Ints) -> float:
    """Weigh finding just these modes of a cable. Most between the first and the last are found, as a rule."""
    hidden = _log_chance_of_count(int(found.min()) - 1, _ONE_MORE_HIDDEN)
    step = np.gcd.reduce(found)
    if step > 1 and (np.diff(found) == step).all():
        hidden += math.log(_ONLY_MULTIPLES)
    by_node = [
        math.log(_NODES[node])
        + _log_chance_of_count(slots - FEWEST_MODES, _ONE_MORE_MODE)
        + betaln(len(found) + 1, slots - len(found) + 1)
        - betaln(3, 1)
        for node, slots in _slots(found).items()
    ]
    return hidden + float(np.logaddexp.reduce(by_node))


def _log_chance_of_count(count: int, one_more: float) -> float:
    return math.log(1 - one_more) + count * math.log(one_more)


def _log_chance_of_peaks(count: int, one_more: float) -> float:
    """Weigh so many peaks that follow no series, in any order."""
    return _log_chance_of_count(count, one_more) + math.lgamma(count + 1)
