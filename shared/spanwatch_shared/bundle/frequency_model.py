"""What a baseline has learnt of its modes' frequencies. Field names are the stored format's."""

from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats

TEMPERATURE_TERMS = 4
"""A day's temperature, that of the day before, the mean of the three days before, and a term for curvature."""


@dataclass(frozen=True, eq=False)
class DailyModel:
    """How the baseline's days scattered. A day is each mode's median log ratio, then the terms of temperature."""

    mean: Floats
    covariance: Floats
    limits: Floats
    """For `watch`, in standard errors of a day's change: of all modes together, and then of each."""
    days_of_year: Floats
    """Those that the baseline has seen, counted from 0."""
    range_c: tuple[float, float] | None
    """Of its days' temperatures."""

    def fits(self, mode_count: int) -> bool:
        size = mode_count + TEMPERATURE_TERMS
        return (
            self.mean.shape == (size,)
            and self.covariance.shape == (size, size)
            and bool(np.linalg.eigvalsh(self.covariance).min() > 0)
            and self.limits.shape == (1 + mode_count,)
            and bool(self.limits.min() > 0)
            and self.days_of_year.ndim == 1
        )


@dataclass(frozen=True, eq=False)
class FrequencyModel:
    """The logarithm of each series over its frequency in the baseline: all modes together, and then each mode.

    Curves are piecewise linear over temperature, shape (series, knots). Without temperature there is one knot.
    """

    knots_c: Floats
    centres: Floats
    below: Floats
    """How far healthy values strayed under the centre."""
    above: Floats
    standard_errors: Floats
    """Of one measurement of each series."""
    days: float
    """How much of a year the baseline stands for."""
    may_be_frozen: bool = False
    """Whether ice may have stiffened the structure throughout the baseline, so that a thaw would look like damage."""
    daily: DailyModel | None = None
    """None if the baseline is undated, or too short to learn limits from."""
    longest_absences: tuple[int, ...] = ()
    """For each mode, the most days in a row on which others were found and it was not. Empty if undated."""

    @property
    def range_c(self) -> tuple[float, float] | None:
        return (float(self.knots_c[0]), float(self.knots_c[-1])) if len(self.knots_c) > 1 else None

    def fits(self, mode_count: int) -> bool:
        """Say whether its arrays agree with one another, and with so many modes."""
        curves = (self.centres, self.below, self.above)
        return (
            self.knots_c.ndim == 1
            and bool((np.diff(self.knots_c) > 0).all())
            and self.standard_errors.shape == (1 + mode_count,)
            and all(curve.shape == (1 + mode_count, len(self.knots_c)) for curve in curves)
            and (self.daily is None or self.daily.fits(mode_count))
            and len(self.longest_absences) in (0, mode_count)
        )
