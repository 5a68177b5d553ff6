"""From rows to one inspection for each structure and year, which holds all that was known of the structure then."""

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inventory.fields import (
    CATEGORIES,
    COMPONENTS,
    KEY,
    MEASURES,
    PARTS,
    WHEREABOUTS,
)
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_shared.arrays import Floats, Ints, Mask


def in_order(rows: pd.DataFrame, order: Ints) -> pd.DataFrame:
    """Sort the rows that `order` lists by structure and year. Those that share both keep that order."""
    keys = [rows["year"].to_numpy(), *(rows[name].cat.codes.to_numpy() for name in KEY[::-1])]
    return rows.take(order[np.lexsort([key[order] for key in keys])]).reset_index(drop=True)


def starts_of(rows: pd.DataFrame, *, by_year: bool) -> Mask:
    """Find the sorted rows that differ from the row before in their structure, or also in their year."""
    keys = [rows[name].cat.codes.to_numpy() for name in KEY]
    if by_year:
        keys.append(rows["year"].to_numpy())
    starts = np.ones(len(rows), dtype=bool)
    starts[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return starts


def lowest_part(rows: pd.DataFrame, scale: Scale) -> Floats:
    """Give each row's worst rating of a component."""
    worse = np.fmin if scale.best > scale.worst else np.fmax
    return np.asarray(worse.reduce(rows[list(PARTS)].to_numpy(float), axis=1))


def one_for_each_year(rows: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    """Merge sorted rows that share a structure and year. The last value given for each field counts."""
    rows = _with_routine_ratings_kept(rows)
    starts = starts_of(rows, by_year=True)
    if starts.all():
        return rows
    last = np.append(starts[1:], True)
    repeated = ~(starts & last)
    group = np.cumsum(starts)[repeated]
    given = rows[repeated]
    merged = given.groupby(group).ffill()

    # An overall rating that was the lowest component stays so when a later row rates a component anew.
    is_lowest = given["overall"] == lowest_part(given, scale)
    was_lowest = is_lowest.astype(float).where(given["overall"].notna()).groupby(group).ffill()
    outdated = given["overall"].isna() & (was_lowest == 1)
    merged["overall"] = np.where(outdated, lowest_part(merged, scale), merged["overall"])
    merged["area_m2"] = merged["area_m2"].mask(_is_measured_anew(given))
    merged["revised"] = given["revised"].fillna(0).groupby(group).cummin().replace(0, np.nan)
    rows.loc[repeated] = merged
    return rows.loc[last].reset_index(drop=True)


def carried_forward(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill each blank in a description from the structure's earlier inspections.

    A structure that replaces another inherits its whereabouts, but not its age, size or kind.
    """
    first = starts_of(rows, by_year=False)
    rebuilt_before = rows["rebuilt"].shift().mask(first)
    built = rows["built"].fillna(rebuilt_before.where(rebuilt_before <= rows["year"]))
    rows = rows.assign(built=built)
    is_new = first | (built > rows["year"].shift()).to_numpy()

    filled = {name: _last_given(rows[name], first) for name in WHEREABOUTS}
    for name in ("built", "repaired", *MEASURES, *CATEGORIES):
        filled[name] = _last_given(rows[name], is_new)
    filled["area_m2"] = _last_given(rows["area_m2"], is_new | _is_measured_anew(rows))
    return rows.assign(**filled)


def _is_measured_anew(rows: pd.DataFrame) -> Mask:
    """Find the rows whose length and width take the place of an area that was stated earlier."""
    is_measured = rows["length_m"].notna() & rows["width_m"].notna()
    return (is_measured & rows["area_m2"].isna()).to_numpy()


def _last_given(column: "pd.Series[float]", starts: Mask) -> "pd.Series[float]":
    is_given = column.notna().to_numpy()
    if is_given.all() or not is_given.any():
        return column
    source = np.maximum.accumulate(np.where(is_given | starts, np.arange(len(column)), 0))
    return column.take(source).set_axis(column.index)


def _with_routine_ratings_kept(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep ratings that a later inspection of one part or damage revised from overwriting the routine ones.

    They move to the year of that inspection. In the year of the routine one, they give way to it.
    """
    if rows["revised"].isna().all():
        return rows
    group = np.cumsum(starts_of(rows, by_year=True))
    revised = rows["revised"].fillna(0)
    is_revision = revised > revised.groupby(group).cummin()
    ratings = rows[list(COMPONENTS)]
    differs = ((ratings - ratings.groupby(group).transform("first")).abs() > 0).any(axis=1)
    is_later = revised > rows["year"]
    rows.loc[is_revision & ~is_later, list(COMPONENTS)] = np.nan
    moves = is_revision & is_later & differs
    rows["year"] = rows["year"].mask(moves, revised.astype(int))
    return in_order(rows, np.arange(len(rows)))
