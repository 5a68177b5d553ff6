"""How fast a component wears with no repair: an ELM for the yearly change between one inspection and the next.

A repair censors the interval in which it falls, and no other. That is still optimistic at the worst ratings, where the
structures that go on falling are repaired before anyone records the fall. So below the rating at which repairs become
common, wear is taken to be no slower than it is just above that rating.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from spanwatch_host.forecast.models.change import (
    FOLDS,
    LASTING_INPUTS,
    Change,
    Examples,
    Inputs,
    fit_change,
    search_settings,
)
from spanwatch_host.forecast.models.history import MAX_HORIZON, recency
from spanwatch_shared.arrays import Floats, Ints, Mask

_SMALL_RISE = 0.08
"""A rise of up to this share of the scale, or of one whole rating, may be an inspector's scatter."""
_FEW_REPAIRS = 0.15
"""With this many repairs for each recorded fall, the falls that they hide slow the rate by under a seventh."""
_BANDS = 12
_LEAST_IN_BAND = 30
_ENOUGH_FALLS = 300


@dataclass(frozen=True)
class Deterioration:
    change: Change
    """Its first year is the yearly rate."""
    step: int
    """The usual years between inspections."""
    censored_below: float
    least_rate: float
    """The fall in condition a year below that, before what the structure's description adds."""

    def path(self, rows: pd.DataFrame, years: Ints) -> Floats:
        longest = int(years.max(initial=0))
        path = np.repeat(rows["condition"].to_numpy(np.float32)[:, None], longest + 1, axis=1)
        added = self.change.effect(rows, 1)[:, 1]
        age = rows["age"].to_numpy(float)
        for done in range(0, longest, self.step):
            going = np.flatnonzero(years > done)
            ahead = np.arange(min(self.step, longest - done) + 1)
            now = path[going, done]
            rate = -self.change.predict({"condition": now, "age": age[going] + done}, 1)[:, 1]
            rate = (
                np.where(now < self.censored_below, np.maximum(rate, self.least_rate), rate)
                - added[going]
            )
            path[going, done : done + len(ahead)] = np.maximum(
                now[:, None] - np.outer(rate.clip(0), ahead), 0
            )
        return path


def find_repairs(history: pd.DataFrame, one_rating: float, rng: Generator) -> Mask:
    """The inspections that follow a repair: one on record, or a rise that scatter does not explain.

    Dropping every rise would keep the scatter's falls and so overstate wear. Sound structures are seldom repaired, so
    their small rises show how common the scatter is; only the worse structures' excess counts as repairs.
    """
    step = history["step"].to_numpy()
    before = (history["condition"] - history["step"]).to_numpy()
    large = (step > max(_SMALL_RISE, one_rating) + 1e-6) | (
        (history["maintained"].to_numpy() > 0) & np.isfinite(step)
    )
    small = (step > 1e-6) & ~large
    usable = np.isfinite(step) & ~large
    if not usable.any():
        return np.asarray(large)
    middle, top = np.quantile(before[usable], [0.5, 0.8], method="lower")
    scatter = small[
        usable & (before >= middle - 1e-6) & (before <= max(middle, top - one_rating) + 1e-6)
    ].mean()
    worse = usable & (before < middle - 1e-6)
    explained = 1.5 * scatter * worse.sum() / max(small[worse].sum(), 1)
    return np.asarray(large | (small & worse & (rng.random(len(step)) > explained)))


def fit_deterioration(
    history: pd.DataFrame, repaired: Mask, inputs: Inputs, steps: int, rng: Generator, limit: int
) -> Deterioration | None:
    gap = np.diff(history["year"].to_numpy(), prepend=0)
    ends = rng.permutation(np.flatnonzero(history["step"].notna() & (gap <= MAX_HORIZON)))[:limit]
    before = history["condition"].to_numpy()[ends - 1]
    step = history["step"].to_numpy()[ends]
    kept = ~repaired[ends]
    if kept.sum() < _LEAST_IN_BAND:
        return None
    level, top = _reference(before, kept & (step < 0), ~kept)
    ends = ends[kept]
    before = before[kept]
    step = step[kept]
    rows = history.iloc[ends - 1]
    years = gap[ends]
    # Wear dates more slowly than upkeep does.
    weight = years / years.mean() * np.sqrt(recency(history["year"].to_numpy()[ends]))
    fold = pd.factorize(rows["structure"])[0] % FOLDS
    examples = Examples(
        inputs.with_ages(rows, rng),
        np.ones_like(years),
        step / years,
        fold,
        weight.astype(np.float32),
    )
    settings = search_settings(examples, inputs, rng, LASTING_INPUTS)
    change, _ = fit_change(examples, inputs, settings[None], steps, rng)
    sound = (before >= level) & (before <= top)
    bare = step / years - change.effect(rows, 1)[:, 1]
    least = -np.average(bare[sound], weights=weight[sound]) if sound.any() else 0
    return Deterioration(change, max(2, int(np.median(years))), level, float(max(least, 0)))


def _reference(before: Floats, fell: Mask, repaired: Mask) -> tuple[float, float]:
    """The lowest range of condition in which repairs are few. It starts no higher than the median."""
    count = int(np.clip(len(before) // _LEAST_IN_BAND, 2, _BANDS))
    starts = (
        np.unique(np.quantile(before, np.arange(count // 2 + 1) / count, method="lower")) - 1e-6
    )
    top = np.quantile(before, 0.6, method="lower") + 1e-6
    band = np.searchsorted(starts, before[before <= top]) - 1
    falls, repairs = (
        np.bincount(band, each[before <= top], len(starts)) for each in (fell, repaired)
    )
    first = min(np.flatnonzero(repairs > _FEW_REPAIRS * falls).max(initial=0) + 1, len(starts) - 1)
    last = first + np.searchsorted(np.cumsum(falls[first:]), _ENOUGH_FALLS)
    return float(starts[first]), float(starts[last + 1] if last + 1 < len(starts) else top)
