"""Finds the same structure in two files that spell its id differently."""

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inventory.fields import KEY
from spanwatch_host.forecast.inventory.identity import told_apart
from spanwatch_shared.errors import InputError

_MARKS = (["latitude", "longitude"], ["name", "built", "length_m"])
"""Either tells a structure without its id."""


def with_common_ids(
    older: pd.DataFrame, newer: pd.DataFrame, name: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables, with one id for each structure that only seems to have left the first and entered the second.

    A renumbered structure goes by its new id. One whose id differs in leading zeros keeps its older spelling.
    Structures of different counties that only share a number get ids of their own.
    """
    gone, come = _unmatched(older, newer)
    renumbered = _partners(gone, gone["bare"], come, come["former_id"].str.lstrip("0"))
    respelled = _partners(come, come["bare"], gone, gone["bare"])
    if len(renumbered) or len(respelled):
        older = _renamed(older, renumbered)
        newer = _renamed(newer, respelled)
        gone, come = _unmatched(older, newer)
    for marks in _MARKS:
        first, second = (
            rows.dropna(subset=marks).drop_duplicates(marks, keep=False) for rows in (gone, come)
        )
        twins = first.merge(second, on=marks) if len(first) and len(second) else first[:0]
        if len(twins) and len(twins) > min(older["id"].nunique(), newer["id"].nunique()) / 4:
            raise InputError(
                f"{name} lists {len(twins):,} structures that are already there under other ids, such as "
                f"{twins['id_y'].iloc[0]!r} for {twins['id_x'].iloc[0]!r}, so they would count twice. "
                "Use the newer edition alone, or spell the ids alike."
            )
    ids = told_apart(pd.concat([older, newer], ignore_index=True), is_one_file=False)
    return older.assign(id=ids.array[: len(older)]), newer.assign(id=ids.array[len(older) :])


def _unmatched(*tables: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The last row of each structure that only one of the two tables has."""
    texts = dict.fromkeys([*KEY, "former_id", "name"], "str")
    first, second = (
        table.reindex(columns=[*texts, "latitude", "longitude", "built", "length_m"])
        .drop_duplicates(KEY, keep="last")
        .astype(texts)
        .fillna({"jurisdiction": ""})
        .round({"latitude": 4, "longitude": 4})
        .assign(bare=lambda rows: rows["id"].str.lstrip("0"))
        for table in tables
    )
    alone = ~pd.concat([first[KEY], second[KEY]]).duplicated(keep=False).to_numpy()
    return first[alone[: len(first)]], second[alone[len(first) :]]


def _partners(
    rows: pd.DataFrame, by: "pd.Series[str]", others: pd.DataFrame, to: "pd.Series[str]"
) -> pd.DataFrame:
    """The jurisdiction, the id and the `new_id` of each row that has exactly one partner."""
    on = ["jurisdiction", "link"]
    left, right = (
        table[KEY].assign(link=link)[link.fillna("") != ""].drop_duplicates(on, keep=False)
        for table, link in ((rows, by), (others, to))
    )
    return left.merge(right.rename(columns={"id": "new_id"}), on=on).drop(columns="link")


def _renamed(table: pd.DataFrame, partners: pd.DataFrame) -> pd.DataFrame:
    keys = table.reindex(columns=KEY).astype("str").fillna("")
    found = keys.merge(partners, how="left", on=KEY)["new_id"]
    return table.assign(id=np.where(found.isna(), keys["id"], found))
