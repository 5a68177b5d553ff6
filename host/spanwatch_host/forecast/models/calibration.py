"""What forecasts from earlier years got wrong about the years that followed, as corrections to today's forecast."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spanwatch_shared.arrays import Floats, Ints, Mask

_LEAST_CHANCE = 1e-3
"""Smaller chances are too rare to check, so their odds are scaled as this one's are."""
_PRIOR_PRECISION = np.array([4.0, 16.0])
"""Before any outcome, the level is taken to be 0 ± 0.5 and the slope 1 ± 0.25."""
_NEWTON_STEPS = 25
_LEAST_SLOPE = 0.2
_LEAST_IN_YEAR = 30
_LEAST_YEARS = 3


@dataclass(frozen=True)
class Drift:
    """How far outcomes have run above the forecasts, as they do while upkeep improves."""

    rate: float = 0.0
    """In condition a year."""
    years: int = 0
    """As far ahead as that was seen. Later the gap stays as it is."""

    @classmethod
    def fit(cls, errors: Floats, ahead: Ints, outcome_year: Ints) -> "Drift":
        """Fit the rate, and shrink it as far as the calendar years disagree.

        Structures share each year's inspectors and budget, so the years are the sample, however many the structures.
        """
        sums = pd.DataFrame({"error": errors, "ahead": ahead}).groupby(outcome_year)
        totals = sums.sum()[sums.size() >= _LEAST_IN_YEAR]
        if len(totals) < _LEAST_YEARS:
            return cls()
        rate = totals["error"].sum() / totals["ahead"].sum()
        residuals = totals["error"] - rate * totals["ahead"]
        variance = len(totals) * residuals.var() / totals["ahead"].sum() ** 2
        trust = max(1 - variance / (rate**2 + 1e-18), 0)
        return cls(float(trust * rate), int(np.quantile(ahead, 0.9, method="lower")))

    def over(self, years: int) -> Floats:
        """Give what to add to the condition 0, 1, … years ahead."""
        return np.asarray(self.rate * np.minimum(np.arange(years + 1), self.years), np.float32)


@dataclass(frozen=True)
class Calibration:
    """Moves weight between the poor outcomes and the others, and keeps the shape of each.

    The result is still one distribution, which gives the interval and the chance at any threshold.
    """

    poor: float
    """The condition that parts the two."""
    level: float
    slope: float
    """The calibrated log-odds of poor are `level` plus `slope` times the forecast's own."""

    @classmethod
    def fit(cls, poor: float, said: Floats, found: Mask, weight: Floats) -> "Calibration":
        """Fit a logistic regression of what was `found` on what was `said`, drawn towards no correction."""
        design = np.column_stack([np.ones(len(said)), _log_odds(said)])
        unchanged = np.array([0.0, 1.0])
        line = unchanged
        for _ in range(_NEWTON_STEPS):
            chance = 0.5 + 0.5 * np.tanh(design @ line / 2)
            gradient = (weight * (found - chance)) @ design - _PRIOR_PRECISION * (line - unchanged)
            curvature = (design.T * weight * chance * (1 - chance)) @ design
            step = np.linalg.solve(curvature + np.diag(_PRIOR_PRECISION), gradient)
            line = line + step / max(1, 2 * np.abs(step).max())
        return cls(poor, float(line[0]), max(float(line[1]), _LEAST_SLOPE))

    def chance(self, said: Floats) -> Floats:
        """Calibrate a chance of poor. What is certain or impossible stays so."""
        odds_ratio = np.exp(self.level + (self.slope - 1) * _log_odds(said))
        return np.asarray(said * odds_ratio / (1 + said * (odds_ratio - 1)))


def reweighted(below: Floats, was: Floats, now: Floats) -> Floats:
    """Give the share of outcomes below some condition, once the share of poor ones has gone from `was` to `now`."""
    poor_side = below * now / np.maximum(was, 1e-12)
    other_side = 1 - (1 - below) * (1 - now) / np.maximum(1 - was, 1e-12)
    return np.where(below <= was, poor_side, other_side)


def _log_odds(chance: Floats) -> Floats:
    chance = np.clip(chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    return np.asarray(np.log(chance / (1 - chance)))
