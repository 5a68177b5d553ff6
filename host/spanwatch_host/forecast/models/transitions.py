"""How outcomes scatter about a forecast on a scale of whole ratings.

There a structure mostly keeps its rating, or loses one, or gains several in a repair, which no error band of one shape
describes. So the shape is that of the history's moves from the same rating, tilted until its mean is the forecast.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from spanwatch_host.forecast.models.calibration import Calibration, reweighted
from spanwatch_host.forecast.models.spread import DRAWN_LEVELS, Scatter
from spanwatch_shared.arrays import Floats, Ints

_TILTS = 0.5 * np.sinh(np.linspace(-3.6, 3.6, 97))
_CARRIED = 0.7
"""Moves seen over fewer years, carried on by the yearly chain, count this much for each year that they lack."""
_POOLED = 0.4
"""Shapes are averaged over the years within this share of their own."""
_CHAIN_WEIGHT = 10
"""The yearly chain counts as this many moves."""


@dataclass(frozen=True)
class Transitions:
    counts: Floats
    """(years apart, from, to), with ratings counted from the worst."""
    yearly: Floats
    fall_share: float = 1.0
    """How much of a slight tilt acts on the falls. With upkeep, means differ mostly by the chance of a repair."""

    @classmethod
    def fit(
        cls, before: Ints, years: Ints, after: Ints, weight: Floats, steps: int
    ) -> "Transitions":
        counts = np.zeros((years.max() + 1, steps + 1, steps + 1))
        np.add.at(counts, (years, before, after), weight / weight.mean())
        return cls(counts.round(3), yearly_transitions(counts).round(7))

    def about(
        self,
        mean: Floats,
        start: Floats,
        ahead: Ints,
        tail: Floats,
        poor: float,
        calibration: Calibration | None,
    ) -> Scatter:
        steps = len(self.yearly) - 1
        ratings = np.arange(steps + 1)
        years = int(ahead.max()) + 1
        used, kind = np.unique(np.rint(start * steps).astype(int), return_inverse=True)
        shares = (
            self._shapes(years)[:, used].swapaxes(0, 1)[:, :, None] * self._tilts(used)[:, None]
        )
        shares /= shares.sum(axis=3, keepdims=True)
        shares = shares.reshape(-1, steps + 1)
        means = shares @ ratings / steps
        below = shares.cumsum(axis=1)
        if calibration:
            was = below[:, int(calibration.poor * steps), None]
            below = reweighted(below, was, calibration.chance(was))
        # Laid end to end, the means of each rating's and year's tilts are one rising curve.
        first = (kind[:, None] * years + ahead) * len(_TILTS)
        place = np.arange(len(means))
        axis = means + 2 * (place - place % len(_TILTS)) + place * 1e-12
        tilt = np.clip(np.interp(mean + 2 * first, axis, place), first, first + len(_TILTS) - 1)
        chance = np.interp(tilt, place, below[:, min(int(poor * steps), steps)])
        cells = np.rint(tilt).astype(int)
        met = np.bincount(cells.ravel(), minlength=len(means)) > 0
        cells = (np.cumsum(met) - 1)[cells]
        below = below[met, :-1]
        drawn = (below[:, None] < DRAWN_LEVELS[:, None]).sum(axis=2)
        tails, side = np.unique(tail, return_inverse=True)
        ends = (
            np.array([whole_interval(drawn, np.full(len(drawn), each)) for each in tails]) / steps
        )
        low = ends[side[:, None], 0, cells]
        high = ends[side[:, None], 1, cells]
        return Scatter(low, high, chance, drawn / steps - means[met, None], cells)

    def expected(self, start: Floats, years: int) -> Floats:
        """Give the yearly chain's mean condition 0, 1, … years after each `start`, as (starts, years + 1)."""
        conditions = np.linspace(0, 1, len(self.yearly))
        means = powers(self.yearly, years) @ conditions
        return np.column_stack([np.interp(start, conditions, mean) for mean in means])

    def _tilts(self, starts: Ints) -> Floats:
        """Give the factor on each outcome, as (starts, `_TILTS`, to). The steepest act in full on the falls too."""
        moves = np.arange(len(self.yearly)) - starts[:, None, None]
        tilts = _TILTS[:, None]
        share = self.fall_share + (1 - self.fall_share) * np.abs(tilts) / _TILTS[-1]
        return np.asarray(np.exp(tilts * moves * np.where(moves < 0, share, 1)))

    def _shapes(self, years: int) -> Floats:
        """(years, from, to), in proportion. No rating is impossible, so that any mean can be reached."""
        size = len(self.yearly)
        near = (
            1e-3 * np.exp(-1.5 * np.subtract.outer(np.arange(size), np.arange(size)) ** 2.0)
            + 1e-100
        )
        seen = np.zeros((size, size))
        shapes = []
        for year, chain in enumerate(powers(self.yearly, 2 * years)):
            seen = _CARRIED * seen @ self.yearly + (
                self.counts[year] if year < len(self.counts) else 0
            )
            both = seen + _CHAIN_WEIGHT * chain
            shapes.append(both / both.sum(axis=1, keepdims=True) + near)
        # Files that are years apart give many moves at some gaps and few between them, which would show as waves.
        ahead = np.arange(len(shapes))
        nearness = np.maximum(
            1 - np.abs(ahead - ahead[:years, None]) / (1 + _POOLED * ahead[:years, None]), 0
        )
        return np.tensordot(nearness, np.array(shapes), 1)


def whole_interval(drawn: Floats | Ints, tail: Floats) -> tuple[Floats, Floats]:
    """From sorted draws of whole ratings, (…, draws), the ends that hold most nearly all but two tails.

    The quantiles alone hold far more than that, since each end takes in a whole rating.
    """
    count = drawn.shape[-1]
    outside = np.rint(tail * count).astype(int)[..., None]
    low, high = (np.take_along_axis(drawn, at, -1) for at in (outside, count - 1 - outside))
    at_low, at_high, inside = (
        np.count_nonzero(each, axis=-1)
        for each in (drawn == low, drawn == high, (drawn >= low) & (drawn <= high))
    )
    # Whole, less its upper end, less its lower end, and less both.
    held = np.array([inside, inside - at_high, inside - at_low, inside - at_high - at_low]) / count
    choice = np.where(held >= 1 - 3 * tail - 1e-6, np.abs(held - (1 - 2 * tail)), np.inf).argmin(
        axis=0
    )
    return low[..., 0] + choice // 2, high[..., 0] - choice % 2


def yearly_transitions(counts: Floats) -> Floats:
    """The likeliest yearly matrix, by expectation–maximisation, from `counts[years apart, from, to]`."""
    size = counts.shape[1]
    yearly = 0.9 * np.eye(size) + 0.1 / size
    gaps = np.flatnonzero(counts.sum(axis=(1, 2)))
    for _ in range(200):
        chain = powers(yearly, int(gaps.max()))
        moves = 1e-6 * np.eye(size)
        for gap in gaps:
            before = chain[:gap].transpose(0, 2, 1)
            moves = moves + yearly * (
                before @ (counts[gap] / (chain[gap] + 1e-300)) @ before[::-1]
            ).sum(axis=0)
        yearly = moves / moves.sum(axis=1, keepdims=True)
    return np.asarray(yearly)


def powers(matrix: Floats, highest: int) -> Floats:
    return np.array(list(accumulate([matrix] * highest, np.matmul, initial=np.eye(len(matrix)))))
