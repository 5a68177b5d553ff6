"""A forecast's mean, 80% interval and chance of poor, and those of the lowest of several components."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from spanwatch_host.forecast.models.spread import DRAWN_LEVELS
from spanwatch_host.forecast.models.transitions import whole_interval
from spanwatch_shared.arrays import Floats, Ints, Mask

TAIL = 0.1
"""The share of outcomes beyond each end of the interval."""
_VISIBLE_STEP = 1e-3
"""In condition: enough to show in a rounded rating."""
_DRAWS = len(DRAWN_LEVELS)
_CACHED_CELLS = 4000


@dataclass(frozen=True)
class Band:
    """Arrays are (structures, years + 1), in condition."""

    mean: Floats
    low: Floats
    high: Floats
    chance: Floats
    draws: Floats
    cells: Ints
    """As a `Scatter` has them."""

    def of(self, keep: Mask) -> "Band":
        return Band(
            self.mean[keep],
            self.low[keep],
            self.high[keep],
            self.chance[keep],
            self.draws,
            self.cells[keep],
        )

    def agreeing(self, poor: float, steps: float | None) -> "Band":
        """Put each end of the interval on the side of `poor` that the chance gives it, unless the mean is beyond.

        An end may stray across, as it is rounded to a whole rating or read from a few draws; the chance is exact.
        `steps` is the scale's span if it has whole ratings.
        """
        best_poor = poor - 0.5 / steps if steps else poor
        worst_sound = poor + (0.5 / steps if steps else _VISIBLE_STEP)
        low, high = (
            np.where(self.chance > level, np.minimum(end, best_poor), np.maximum(end, worst_sound))
            for end, level in ((self.low, TAIL), (self.high, 1 - TAIL))
        )
        return replace(self, low=np.clip(low, 0, self.mean), high=np.clip(high, self.mean, 1))

    def no_better_than(self, other: "Band") -> "Band":
        """And never better than the year before."""
        mean, low, high = (
            np.minimum.accumulate(np.minimum(mine, theirs), axis=1)
            for mine, theirs in (
                (self.mean, other.mean),
                (self.low, other.low),
                (self.high, other.high),
            )
        )
        chance = np.maximum.accumulate(np.maximum(self.chance, other.chance), axis=1)
        return replace(self, mean=mean, low=low, high=high, chance=chance)

    def lifted_by(self, other: "Band", where: Mask) -> "Band":
        mean, low, high = (
            np.where(where, np.maximum(mine, theirs), mine)
            for mine, theirs in (
                (self.mean, other.mean),
                (self.low, other.low),
                (self.high, other.high),
            )
        )
        chance = np.where(where, np.minimum(self.chance, other.chance), self.chance)
        cells = np.where(where, other.cells + len(self.draws), self.cells)
        return Band(mean, low, high, chance, np.vstack([self.draws, other.draws]), cells)


Parts: TypeAlias = Mapping[int, tuple[Ints, Band]]
"""By the number of each component: the structures that have it, in order, and their band."""


def lowest(parts: Parts, structures: int, together: float) -> Band:
    """The band of each structure's lowest component.

    With the chance `together` the components fare alike, each at the same quantile of its own outcomes, and otherwise
    independently. The chance of poor is exact. The mean and the interval are only bounds until `with_scatter`.
    """
    shape = (structures, next(iter(parts.values()))[1].mean.shape[1])
    mean, low, high, none_poor = np.ones((4, *shape))
    likeliest = np.zeros(shape)
    for rows, band in parts.values():
        for least, own in ((mean, band.mean), (low, band.low), (high, band.high)):
            least[rows] = np.minimum(least[rows], own)
        likeliest[rows] = np.maximum(likeliest[rows], band.chance)
        none_poor[rows] *= 1 - band.chance
    chance = np.maximum(together * likeliest + (1 - together) * (1 - none_poor), likeliest)
    return Band(mean, low, high, chance, np.empty((0, _DRAWS)), np.zeros(shape, int))


def with_scatter(
    bounds: Band, parts: Parts, together: float, steps: float | None, tail: Floats
) -> Band:
    """The lowest of several uncertain ratings is expected below the lowest of their means.

    `steps` is the scale's span if it has whole ratings, and `tail` each structure's share outside each end.
    """
    several = np.flatnonzero(
        np.bincount(
            np.concatenate([rows for rows, _ in parts.values()]), minlength=len(bounds.mean)
        )
        > 1
    )
    mean = bounds.mean.copy()
    low = bounds.low.copy()
    high = bounds.high.copy()
    span = np.float32(steps or 1)
    tables = [
        band.draws[:, _order(seed, together)].astype("f", order="C") * span
        for seed, (_, band) in parts.items()
    ]
    for chosen in np.array_split(several, 1 + len(several) * mean.shape[1] // _CACHED_CELLS):
        least = np.full((len(chosen), mean.shape[1], _DRAWS), span)
        best_single = np.full(least.shape[:2], span)
        for (rows, band), table in zip(parts.values(), tables, strict=True):
            at = np.searchsorted(rows, chosen).clip(max=len(rows) - 1)
            drawn = table[band.cells[at]]
            drawn += np.where((rows[at] == chosen)[:, None], band.mean[at] * span, 3 * span).astype(
                "f"
            )[..., None]
            drawn = (np.rint(drawn, out=drawn) if steps else drawn).clip(0, span, out=drawn)
            np.minimum(least, drawn, out=least)
            np.minimum(best_single, _average(drawn), out=best_single)
        mean[chosen] -= np.maximum(best_single - _average(least), 0) / span
        least.sort(axis=2)
        outside = np.rint(tail[chosen] * _DRAWS).astype(int)
        each = np.arange(len(chosen))
        ends = least[each, :, outside], least[each, :, _DRAWS - outside]
        ends = whole_interval(least, tail[chosen, None]) if steps else ends
        low[chosen] = np.minimum(low[chosen], ends[0] / span)
        high[chosen] = np.minimum(high[chosen], ends[1] / span)
    mean = mean.clip(0)
    return replace(bounds, mean=mean, low=np.minimum(low, mean), high=np.maximum(high, mean))


def _average(drawn: Floats) -> Floats:
    return np.asarray(drawn @ np.full(_DRAWS, 1 / _DRAWS, np.float32))


def _order(seed: int, together: float) -> Ints:
    """Of a component's draws. All components share it for some of them."""
    order = np.arange(_DRAWS)
    free = np.flatnonzero(np.diff(np.floor(np.arange(_DRAWS + 1) * together + 0.5)) == 0)
    order[free] = np.random.default_rng(seed).permutation(free)
    return order
