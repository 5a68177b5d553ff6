"""The frequencies that a healthy structure should have at a temperature."""

from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats

NEW_DAY_FALL = 0.02
"""The fall of all frequencies that an ordinary new day stays under. One mode alone is allowed twice as much."""
RANGE_MARGIN_C = 2.0
"""How far past the baseline's temperatures a model still counts as having seen them."""
_WARM_SOFTENING = 0.0015
"""The fall in frequency per °C that heat is allowed past the baseline's range: concrete's modulus loses about 0.3%."""
_FREEZING_C = 1.0
_THAW = 0.15
"""The fall that a thaw is allowed when the whole baseline was frozen."""


@dataclass(frozen=True)
class Expectation:
    """Each array has an entry per series (all frequencies together, then each mode), as a logarithm."""

    centre: Floats
    below: Floats
    """How far healthy values strayed under the centre."""
    above: Floats
    allowance: Floats
    """The further fall that a temperature outside the baseline's range could explain."""
    trend: Floats
    """The likeliest change there: the warm end's slope, carried on."""
    in_range: bool

    @property
    def limits(self) -> Floats:
        """The falls that neither a new day nor the baseline's own scatter explains."""
        new_day = np.full(len(self.below), 2 * NEW_DAY_FALL)
        new_day[0] = NEW_DAY_FALL
        return np.asarray(np.hypot(new_day, self.below))

    def softening(self, measured: Floats, *, cautious: bool = True) -> float:
        """The worst fall over its limit. A series that was not measured is NaN, but the first must be there."""
        expected = self.centre - self.allowance if cautious else self.centre + self.trend
        return float(np.nanmax((expected - measured) / self.limits))


@dataclass(frozen=True, eq=False)
class Weather:
    """Piecewise-linear curves over temperature, shape (series, knots). A baseline without temperature has one knot."""

    knots_c: Floats
    centres: Floats
    below: Floats
    above: Floats

    @property
    def range_c(self) -> tuple[float, float] | None:
        return (float(self.knots_c[0]), float(self.knots_c[-1])) if len(self.knots_c) > 1 else None

    def expect(self, temperature_c: float | None, first_series: float) -> Expectation:
        """With no temperature, take the one in range that best explains the measured value of the first series."""
        if self.range_c is None:
            nothing = np.zeros(len(self.centres))
            return Expectation(self.centres[:, 0], self.below[:, 0], self.above[:, 0], nothing, nothing, True)
        coldest, warmest = self.range_c
        if temperature_c is None:
            choices = np.linspace(coldest, warmest, 200)
            misses = np.abs(np.interp(choices, self.knots_c, self.centres[0]) - first_series)
            temperature_c = float(choices[misses.argmin()])
        mix = knot_weights(np.array([temperature_c]), self.knots_c)[0]
        past_c = max(coldest - temperature_c, temperature_c - warmest, 0.0)
        edge, inner = (-1, -2) if temperature_c > warmest else (0, 1)
        outward = (self.centres[:, inner] - self.centres[:, edge]) / abs(self.knots_c[edge] - self.knots_c[inner])
        allowance = past_c * np.maximum(outward, _WARM_SOFTENING if edge else 0.0)
        # Frost stiffens a deck so sharply that neither side of it says anything about the other.
        across_frost = coldest >= _FREEZING_C > temperature_c or warmest <= _FREEZING_C < temperature_c
        if across_frost and edge:
            allowance = allowance + _THAW
        trend = -outward * (past_c if edge and not across_frost else 0.0)
        in_range = past_c <= RANGE_MARGIN_C and not across_frost
        return Expectation(self.centres @ mix, self.below @ mix, self.above @ mix, allowance, trend, in_range)


def knot_weights(temperatures_c: Floats, knots_c: Floats) -> Floats:
    """Shape (temperatures, knots): each knot's part in linear interpolation, constant past the ends."""
    return np.stack([np.interp(temperatures_c, knots_c, unit) for unit in np.eye(len(knots_c))], axis=1)
