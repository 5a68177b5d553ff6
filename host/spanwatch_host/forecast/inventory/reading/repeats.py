"""Accounts for the rows, in all the files that are read together, that share an id."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inventory import identity
from spanwatch_host.forecast.inventory.accounts import FileAccount
from spanwatch_host.forecast.inventory.fields import COMPONENTS, KEY
from spanwatch_shared.errors import InputError

_MOST_CONTRADICTORY = 0.05
"""Of a file's rows. More than this are not slips: its ids do not tell its structures apart."""
_FEW_ROWS = 4


def share_states(tables: Sequence[pd.DataFrame]) -> None:
    """Give a table without jurisdictions those of the others, if they list most of its structures."""
    placed = [table for table in tables if "jurisdiction" in table]
    for table in tables:
        if placed and "jurisdiction" not in table:
            states = identity.states_in(pd.concat([each[KEY] for each in placed]), table)
            if states.notna().mean() > 0.5:
                table["jurisdiction"] = states
                table["is_matched"] = states.notna()


def accounted_for(rows: pd.DataFrame, sources: Sequence[FileAccount]) -> tuple[FileAccount, ...]:
    """Add the merged and the doubted rows to each file's account. `rows` have a `file` and a `row` number."""
    keys = [name for name in (*KEY, "year") if name in rows]
    repeated = rows[rows.duplicated(keys, keep=False)]
    for number, source in enumerate(sources):
        _refuse_shared_ids(repeated[repeated["file"] == number], source)

    ratings = repeated.groupby(keys, dropna=False, sort=False)[list(COMPONENTS)]
    disagrees = (ratings.transform("max") > ratings.transform("min")).any(axis=1)
    merged = {
        "rows that repeat a structure and year": repeated[~disagrees],
        "rows that rate a structure differently in one year": repeated[disagrees],
    }
    is_matched = rows["is_matched"].eq(True) if "is_matched" in rows else np.zeros(len(rows), bool)
    doubted = {
        "rows of one id and year that differ in year built, or in name and length": repeated[
            identity.contradictory(repeated)
        ],
        "rows whose id several counties use, so that the county is added to it": rows[
            identity.has_county(rows["id"].astype("str"))
        ],
        "rows without a county, whose id several counties use": rows[
            identity.ambiguous(rows, rows)
        ],
        "rows without a state, matched to another file's by id": rows[is_matched],
    }
    return tuple(
        replace(
            source,
            merged_rows=_numbers(merged, number),
            doubted_rows=source.doubted_rows | _numbers(doubted, number),
        )
        for number, source in enumerate(sources)
    )


def _numbers(by_reason: dict[str, pd.DataFrame], file: int) -> dict[str, list[int]]:
    found = {reason: rows.loc[rows["file"] == file, "row"] for reason, rows in by_reason.items()}
    return {reason: np.unique(rows).tolist() for reason, rows in found.items() if len(rows)}


def _refuse_shared_ids(repeated: pd.DataFrame, source: FileAccount) -> None:
    # Between files, a region may have been redrawn. Within one, ids may run by region.
    rows = repeated.reindex(columns=[*KEY, "year", "region"])
    regions = rows.groupby([*KEY, "year"], dropna=False, sort=False)["region"].transform("nunique")
    clashing = repeated[identity.contradictory(repeated) | (regions > 1)]
    if len(clashing) <= max(_FEW_ROWS, _MOST_CONTRADICTORY * source.inspections):
        return
    example = clashing["id"].iloc[0]
    numbers = clashing.loc[clashing["id"] == example, "row"].unique()[:_FEW_ROWS]
    raise InputError(
        f"{source.file} has {len(clashing):,} rows that share an id and a year, but differ in year built, in region, "
        f"or in name and length, such as {example!r} in rows {', '.join(map(str, numbers))}. "
        "Name the column that tells them apart with `columns` county=HEADING, or a better id with `columns` id=HEADING."
    )
