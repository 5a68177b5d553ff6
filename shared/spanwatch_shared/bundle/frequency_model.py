"""What a baseline has learnt of its modes' frequencies. Field names are the stored format's."""

from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats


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
        )
