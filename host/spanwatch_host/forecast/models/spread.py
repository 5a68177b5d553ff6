"""How far outcomes fall from a forecast: quantiles of left-out errors, by starting condition and by years ahead."""

from dataclasses import dataclass

import numpy as np

from spanwatch_host.forecast.models.calibration import Calibration, reweighted
from spanwatch_host.forecast.models.history import horizons_vary
from spanwatch_shared.arrays import Floats, Ints

LEVELS = np.array([0, 0.002, 0.01, 0.025, *np.linspace(0.05, 0.95, 19), 0.975, 0.99, 0.998, 1])
DRAWN_LEVELS = (np.arange(40) + 0.5) / 40
_BAND_LEVELS = (0.01, 0.03, 0.06, *np.linspace(0.1, 0.9, 9), 0.95)
_LEAST_IN_BAND = 200
_POOLING = 0.2
"""Errors at other horizons count as far as they are near, on a logarithmic axis."""


@dataclass(frozen=True)
class Scatter:
    """The outcomes about a forecast's mean. Arrays are (structures, years + 1), in condition."""

    low: Floats
    high: Floats
    chance: Floats
    draws: Floats
    """(cells, `DRAWN_LEVELS`): quantiles of the outcome less the mean."""
    cells: Ints


@dataclass(frozen=True)
class Spread:
    edges: Floats
    """The highest starting condition of each band but the last."""
    quantiles: Floats
    """(bands, years, `LEVELS`): outcome less forecast, 1, 2, … years ahead."""
    power: float
    """Beyond those years, errors grow as this power of time."""

    @classmethod
    def fit(
        cls, condition: Floats, years: Ints, errors: Floats, weight: Floats, reach: int
    ) -> "Spread":
        edges = _band_edges(condition)
        power = _growth_power(years, errors)
        bands = np.searchsorted(edges, condition)
        yearly = errors / years**power
        quantiles = np.empty((len(edges) + 1, reach, len(LEVELS)))
        for band, table in enumerate(quantiles):
            members = np.flatnonzero(bands == band)
            members = members[np.argsort(yearly[members])]
            for year in range(1, reach + 1):
                distance = np.log(year / years[members]) ** 2
                nearness = np.exp(-0.5 * (distance - distance.min()) / _POOLING**2) + 1 / len(
                    members
                )
                below = np.cumsum(nearness * weight[members])
                table[year - 1] = (
                    yearly[members[np.searchsorted(below / below[-1], LEVELS)]] * year**power
                )
        return cls(edges, quantiles.round(5), power)

    def over(self, years: int) -> Floats:
        """(bands × (years + 1), `LEVELS`). At the inspection itself there is no error."""
        ahead = np.arange(years + 1)
        known = ahead.clip(1, self.quantiles.shape[1])
        return np.asarray(
            self.quantiles[:, known - 1] * (ahead / known)[:, None] ** self.power
        ).reshape(-1, len(LEVELS))

    def about(
        self,
        mean: Floats,
        start: Floats,
        ahead: Ints,
        tail: Floats,
        poor: float,
        calibration: Calibration | None,
    ) -> Scatter:
        """`tail` is each structure's share of outcomes outside each end of its interval."""
        years = int(ahead.max())
        table = self.over(years)
        cells = np.searchsorted(self.edges, start)[:, None] * (years + 1) + ahead
        draws = table @ np.array(
            [np.interp(DRAWN_LEVELS, LEVELS, unit) for unit in np.eye(len(LEVELS))]
        )
        chance = _chance_within(table, cells, poor - mean)
        levels = [tail[:, None], 1 - tail[:, None]]
        if calibration:
            was = _chance_within(table, cells, calibration.poor - mean)
            now = calibration.chance(was)
            chance = reweighted(chance, was, now)
            levels = [reweighted(level, now, was) for level in levels]
        low, high = (mean + _quantile(table, cells, level) for level in levels)
        return Scatter(low, high, chance, draws, cells)


def _quantile(table: Floats, cells: Ints, level: Floats) -> Floats:
    """Read the error at a level in each cell of a table of quantiles."""
    place = np.interp(level, LEVELS, np.arange(len(LEVELS))) + cells * len(LEVELS)
    below = np.minimum(place.astype(int), table.size - 2)
    errors = table.ravel()
    return np.asarray(errors[below] + (place - below) * np.diff(errors)[below])


def _chance_within(table: Floats, cells: Ints, error: Floats) -> Floats:
    """The chance, in each cell of a table of quantiles, that the error is at most the one given."""
    # Laid end to end, the cells' distributions are one rising curve, which one interpolation reads.
    gap = 2 * np.abs(table).max() + 8
    axis = (table + np.arange(len(table))[:, None] * gap + np.arange(len(LEVELS)) * 1e-8).ravel()
    inside = np.clip(error, table[cells, 0], table[cells, -1] + len(LEVELS) * 1e-8)
    return np.asarray(np.interp(inside + cells * gap, axis, np.tile(LEVELS, len(table))))


def _band_edges(condition: Floats) -> Floats:
    edges: list[float] = []
    below = 0
    for edge in np.quantile(condition, _BAND_LEVELS, method="lower"):
        count = int((condition <= edge).sum())
        if min(count - below, len(condition) - count) >= _LEAST_IN_BAND:
            edges.append(float(edge) + 1e-6)
            below = count
    return np.array(edges)


def _growth_power(years: Ints, errors: Floats) -> float:
    """At most a random walk's, which is also assumed where the horizons are too alike to tell."""
    if not horizons_vary(years):
        return 0.5
    shortest, longest = np.quantile(years, [0.1, 0.9])
    near, far = (
        np.abs(errors[chosen]).mean() + 1e-9 for chosen in (years <= shortest, years >= longest)
    )
    return float(np.clip(np.log(far / near) / np.log(longest / shortest), 0.1, 0.5))
