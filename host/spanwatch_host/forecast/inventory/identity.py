"""Tells apart the structures that share an id, and finds the state of those that are listed without one."""

import re

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inventory.fields import KEY
from spanwatch_shared.arrays import Ints, Mask

_LENGTH_RATIO = 1.5
"""Two measurements of one structure differ by less, also where one is of its opening and one of its deck."""
_NAMES = ("name", "crosses")
_ENOUGH_FOR_A_RULE = 5
_COUNTY_IN_ID = r" \[[^\[\]]+\]$"
_NOT_A_NAME = re.compile(r"\b(county|parish|co)\b|[\W_]")


def told_apart(table: pd.DataFrame, *, is_one_file: bool) -> "pd.Series[str]":
    """Give the rows' ids, as `12 [Ash]` wherever structures in different counties have the same one.

    A county may also have been corrected, redrawn or spelled otherwise, so the rest of the description decides.
    Where there is none, the county does, unless the rows are from different files of one state.
    """
    ids = table["id"].astype("str")
    bare = _bare(ids)
    if "county" not in table or table["county"].nunique() < 2:
        return ids
    counties = table["county"].astype("str")
    keys = _county_keys(counties)
    spread = pd.Series(keys).where(counties.notna().to_numpy()).groupby(pd.factorize(bare)[0])
    in_several = (spread.transform("max") > spread.transform("min")).to_numpy()
    if not in_several.any() and bare.equals(ids):
        return ids

    rows = table.reindex(columns=["jurisdiction", "year", "built", "length_m", *_NAMES])
    rows = rows.astype({"jurisdiction": "str"})
    number = rows.groupby([rows["jurisdiction"].fillna(""), bare], sort=False).ngroup()
    rows = rows.assign(number=number, county=counties, key=keys, is_marked=bare != ids)
    rows = rows[counties.notna()]
    is_shared = rows.groupby("number")["key"].transform("nunique") > 1
    distinct = _numbers_of_several(rows[is_shared], is_one_file)

    is_split = number.isin(distinct) | number.isin(rows.loc[rows["is_marked"], "number"])
    split = rows[is_split[rows.index]].sort_values("is_marked", ascending=False, kind="stable")
    county = split.groupby(["number", "key"])["county"].transform("first")
    named = (bare[split.index] + " [" + county + "]").reindex(ids.index)
    return ids.where(named.isna() | (bare != ids), named)


def contradictory(table: pd.DataFrame) -> Mask:
    """Find the rows that share an id and a year, but differ too much to be of one structure."""
    rows = table.reindex(columns=[*KEY, "year", "built", "length_m", "name"])
    same = rows.groupby([*KEY, "year"], dropna=False, sort=False)
    other_age = same["built"].transform("nunique") > 1
    other_name = same["name"].transform("nunique") > 1
    lengths = same["length_m"]
    other_length = lengths.transform("max") > _LENGTH_RATIO * lengths.transform("min")
    return (other_age | (other_name & other_length)).to_numpy()


def has_county(ids: "pd.Series[str]") -> Mask:
    """Find the ids to which `told_apart` has added a county."""
    return (_bare(ids) != ids).to_numpy()


def ambiguous(table: pd.DataFrame, known: pd.DataFrame) -> Mask:
    """Find the rows without a county whose id is that of `known` structures in several."""
    ids = known["id"].astype("str").drop_duplicates()
    shared = _bare(ids[has_county(ids)])
    has_no_county = table.reindex(columns=["county"])["county"].isna()
    return (has_no_county & table["id"].isin(shared)).to_numpy()


def states_in(known: pd.DataFrame, table: pd.DataFrame) -> "pd.Series[str]":
    """Give, for each row that has no jurisdiction, the only one in which `known` has its id. Others get NaN."""
    places = _links(known).drop_duplicates().drop_duplicates("link", keep=False)
    places = places[places["jurisdiction"] != ""]
    rows = _links(table)
    found = rows["link"].map(places.set_index("link")["jurisdiction"])
    return found.astype("str").where(rows["jurisdiction"] == "")


def _links(table: pd.DataFrame) -> pd.DataFrame:
    """Give each row's jurisdiction, and its id as a spreadsheet leaves it: without leading zeros."""
    rows = table.reindex(columns=KEY).astype("str").fillna("")
    return rows.assign(link=_bare(rows.pop("id")).str.lstrip("0"))


def _numbers_of_several(rows: pd.DataFrame, is_one_file: bool) -> "pd.Index[int]":
    """Decide which of the ids that occur in several counties stand for several structures."""
    in_county = rows.sort_values("year").groupby(["number", "key"]).last()
    each = in_county.groupby("number")
    built = each["built"]
    length = each["length_m"]
    other_length = length.max() > _LENGTH_RATIO * length.min()
    differs = (built.nunique() > 1) | ((built.count() < 2) & other_length)
    was_replaced = (each.size() == 2) & (built.max() >= each["year"].min())
    names = each[list(_NAMES)]
    named_alike = (names.nunique().eq(1) & names.count().eq(each.size(), axis=0)).any(axis=1)
    side_by_side = is_one_file & (each["year"].nunique() < each.size())
    may_be_one = (was_replaced | named_alike) & ~side_by_side
    cannot_tell = (built.count() < 2) & (length.count() < 2)
    county_decides = is_one_file | (each["jurisdiction"].first().fillna("") == "")
    is_several = (differs | (cannot_tell & county_decides)) & ~may_be_one
    # Where ids run by county, two of one number are now and then alike by chance.
    runs_by_county = is_several.sum() >= max(_ENOUGH_FOR_A_RULE, len(is_several) / 2)
    return is_several.index[is_several | runs_by_county]


def _bare(ids: "pd.Series[str]") -> "pd.Series[str]":
    if not ids.str.endswith("]").any():
        return ids
    return ids.str.replace(_COUNTY_IN_ID, "", regex=True)


def _county_keys(counties: "pd.Series[str]") -> Ints:
    """Number the counties, so that `St. Mary's County` and `ST MARYS` are one."""
    codes, names = pd.factorize(counties)
    keys = pd.Index([_NOT_A_NAME.sub("", name.casefold()).lstrip("0") for name in names])
    return np.asarray(pd.factorize(keys)[0][codes])
