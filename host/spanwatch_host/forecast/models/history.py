"""One component's ratings through time: what was known at each inspection, and what came of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from spanwatch_host.forecast.inventory.fields import CATEGORIES, COMPONENTS, MEASURES, WORKS
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_shared.arrays import Floats, Ints, Mask

MAX_HORIZON = 20
REPAIR_RISE = 0.02
"""A rise of more than this share of the scale is a repair, not an inspector's scatter."""
HALF_LIFE_YEARS = 4
"""Upkeep and inspection practice drift, so an outcome this much older than the newest counts half."""
_NEAR_YEARS = 6
_WORK_LAG_YEARS = 4
"""Work is dated by its start, and may take this long to show in a rating."""


@dataclass(frozen=True)
class Pairs:
    """An inspection and a later one in the same life of a structure, as rows of a history."""

    start: Ints
    end: Ints

    def where(self, keep: Ints) -> "Pairs":
        return Pairs(self.start[keep], self.end[keep])

    def years_apart(self, history: pd.DataFrame) -> Ints:
        year = history["year"].to_numpy()
        return np.asarray(year[self.end] - year[self.start])


def history_of(inspections: Inspections, component: str) -> pd.DataFrame:
    """A row for each rating of the component, with nothing in it from a later inspection.

    `condition` is the rating; `trend` its yearly change since the inspection before; `fallen` how far it is below
    its best so far; `others` the mean condition of the other components, less its own; `weakest` the lowest of
    theirs; `work` the room for improvement, as far as major work is on record that no rating has shown yet.
    A successor starts a new `life`.
    """
    table = inspections.table
    scale = inspections.scale
    rated = table[component].notna().to_numpy()
    rows = table.loc[
        rated, ["jurisdiction", "year", "built", *WORKS, *MEASURES, *CATEGORIES]
    ].reset_index(drop=True)
    structure = inspections.structure[rated]
    year = rows["year"].to_numpy()
    condition = scale.condition(table[component].to_numpy()[rated])
    first = np.diff(structure, prepend=-1) != 0
    built = rows["built"].to_numpy()
    first[1:] |= is_successor(built[1:], year[:-1], built[:-1])
    step = np.where(first, np.nan, np.diff(condition, prepend=0))
    others = scale.condition(
        table.loc[rated, [name for name in COMPONENTS[1:] if name != component]].to_numpy()
    )
    count = np.isfinite(others).sum(axis=1)
    since = year - np.fmax(rows["repaired"].to_numpy(), built)
    last = np.append(first[1:], True)
    due = np.where(
        since < 0, (since == -1) | last, np.nan_to_num(1 - since / _WORK_LAG_YEARS).clip(0)
    )
    return rows.assign(
        work=due * ~(step > 2.5 * REPAIR_RISE) * (1 - condition),
        structure=structure,
        life=np.cumsum(first),
        condition=condition,
        age=year - rows["built"],
        step=step,
        trend=step / np.maximum(np.diff(year, prepend=0), 1),
        fallen=pd.Series(condition).groupby(np.cumsum(first)).cummax() - condition,
        others=np.where(
            count > 0, np.nansum(others, axis=1) / np.maximum(count, 1) - condition, np.nan
        ),
        weakest=np.fmin.reduce(others, axis=1),
    )


def is_successor(built: Floats, earlier_year: Ints, earlier_built: Floats) -> Mask:
    """Whether an earlier rating under the same id was of a predecessor about which the files say nothing else."""
    return np.asarray((built > earlier_year) & np.isnan(earlier_built))


def carried_on(rows: pd.DataFrame, condition: Floats, years: Ints | int) -> pd.DataFrame:
    """The rows as a starting point that is itself a forecast, that many years on."""
    fallen = np.maximum(rows["condition"] + rows["fallen"] - condition, 0)
    unknown = dict.fromkeys(("trend", "others", "work", "weakest"), np.nan)
    return rows.assign(condition=condition, age=rows["age"] + years, fallen=fallen, **unknown)


def horizons_vary(years: Ints) -> bool:
    """Inspections that are all about equally far apart, or all far apart, say nothing of the path between them."""
    shortest, longest = np.quantile(years, [0.1, 0.9])
    return bool(longest >= 2 * shortest and shortest <= _NEAR_YEARS)


def latest(history: pd.DataFrame) -> pd.DataFrame:
    return history.iloc[
        np.flatnonzero(np.diff(history["structure"].to_numpy(), append=-1))
    ].reset_index(drop=True)


def pairs_of(history: pd.DataFrame, rng: Generator, limit: int) -> Pairs:
    """Every pair up to `MAX_HORIZON` years apart or, of more than `limit`, a random choice. In random order."""
    # Years and lives on one ascending axis, so that one search finds each row's last partner.
    axis = history["life"].to_numpy() * 10_000 + history["year"].to_numpy()
    partners = np.searchsorted(axis, axis + MAX_HORIZON, side="right") - np.arange(len(axis)) - 1
    offsets = np.cumsum(partners) - partners
    total = int(partners.sum())
    chosen = rng.choice(total, min(total, limit), replace=False)
    start = np.searchsorted(offsets, chosen, side="right") - 1
    end = start + 1 + chosen - offsets[start]
    return Pairs(start, end)


def recency(years: Ints) -> Floats:
    return np.asarray(0.5 ** np.minimum((years.max() - years) / HALF_LIFE_YEARS, 10), np.float32)
