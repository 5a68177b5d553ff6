"""What an import would do to the inspections that the hub has."""

import re

import numpy as np
import pandas as pd

from spanwatch_host.forecast import Inspections
from spanwatch_host.forecast.inventory import identity
from spanwatch_host.forecast.inventory.fields import COMPONENTS, KEY
from spanwatch_host.hub.services.forecasts.jobs import Effect
from spanwatch_shared.errors import InputError

_PADDING = re.compile(r"(?<!\d)0+(?=\d)")
_SEPARATORS = re.compile(r"[\W_]+")


def matchable(read: Inspections, known: Inspections | None) -> int:
    """Count the structures that have no state, and the id of exactly one of the hub's that has."""
    return int(identity.states_in(known.newest, read.newest).count()) if known else 0


def check_counties(read: Inspections, known: Inspections | None) -> None:
    """Refuse inspections of which most could be of any of several structures on the hub."""
    count = identity.ambiguous(read.newest, known.newest).sum() if known else 0
    if count > read.structures / 2:
        raise InputError(
            f"{count:,} of these {read.structures:,} ids are each used in several counties on the hub, and the rows "
            "give no county. Add a column for it, or name one with `columns` county=HEADING."
        )


def effects(read: Inspections, known: Inspections | None, joined: Inspections) -> list[Effect]:
    """Name what joining changes of the hub's own inspections, and what remains in doubt."""
    found = {}
    if known:
        before = _spelled_as(joined, known.table)
        both = before.merge(_spelled_as(joined, read.table), on=[*KEY, "year"])
        after = both.merge(_texts(joined.table), on=[*KEY, "year"])
        old = after[[f"{name}_x" for name in COMPONENTS]].to_numpy()
        new = after[[f"{name}_y" for name in COMPONENTS]].to_numpy()
        kept = after[list(COMPONENTS)].to_numpy()
        differs = (np.abs(new - old) > 0).any(axis=1)
        changes = (np.abs(kept - old) > 0).any(axis=1)
        found = {
            "New ids that differ from one on the hub only in case, spacing, punctuation or zeros, and count as "
            "other structures unless you spell them alike": _lookalikes(known, joined),
            "Inspections on the hub whose ratings these replace": _dated(after[changes]),
            "Routine inspections on the hub that stand, though a later one rates them otherwise": _dated(
                after[differs & ~changes]
            ),
            "Inspections that the hub has already, merged with no rating changed": _dated(
                after[~differs & ~changes]
            ),
            "Structures on the hub whose id changes, so that their nodes must be linked again": _names(
                _absent(known.newest, joined.newest)
            ),
            "Structures on the hub that have no state but the id of one of these, and count twice until their "
            "file is imported again and matched": _names(
                known.newest[identity.states_in(read.newest, known.newest).notna()]
            ),
            "Structures without a county, whose id several counties use, and which count as new": _names(
                read.newest[identity.ambiguous(read.newest, joined.newest)]
            ),
        }
    is_read = _keys(joined.newest).isin(_keys(_spelled_as(joined, read.newest)))
    found["Structures without a length or width, whose deck area and repair cost are guessed"] = (
        _names(joined.newest[joined.size_is_guessed & is_read])
    )
    return [Effect(what, names) for what, names in found.items() if names]


def losses(replaced: Inspections, read: Inspections) -> list[Effect]:
    """Name what the hub will no longer have once `read` has taken the place of `replaced`."""
    gone = _absent(replaced.newest, read.newest)
    staying = _absent(replaced.table, gone)
    found = {
        "Structures that the replacement removes, with all their inspections": _names(gone),
        "Inspections of other structures that the replacement removes": _dated(
            _absent(staying, read.table, "year")
        ),
    }
    return [Effect(what, names) for what, names in found.items() if names]


def _lookalikes(known: Inspections, joined: Inspections) -> list[str]:
    """Name each new structure whose id resembles a known one, in its own state or where either has none."""
    structures = joined.newest[KEY].astype("str")
    is_known = _keys(structures).isin(_keys(known.newest))
    if is_known.all():
        return []
    new = _plain_spellings(structures[~is_known])
    old = _plain_spellings(structures[is_known])
    old = old.assign(known=_names(old), known_id=old["id"]).drop(columns="id")
    in_one_state = new.merge(old, on=["jurisdiction", "plain"])
    in_any = old.drop(columns="jurisdiction")
    stateless = pd.concat(
        [
            new[new["jurisdiction"] == ""].merge(in_any, on="plain"),
            new.merge(in_any[old["jurisdiction"] == ""], on="plain"),
        ]
    )
    # Those that lack only their state are offered for matching.
    is_respelled = stateless["id"].str.lstrip("0") != stateless["known_id"].str.lstrip("0")
    pairs = pd.concat([in_one_state, stateless[is_respelled]]).drop_duplicates(KEY).sort_values(KEY)
    return [
        f"{name} (like {like})" for name, like in zip(_names(pairs), pairs["known"], strict=True)
    ]


def _plain_spellings(structures: pd.DataFrame) -> pd.DataFrame:
    """Spell each id without case, separators or padding zeros, in a column `plain`.

    An id may have two such spellings, since `12-03` can stand for `12-3` or for `1203`.
    """
    ids = structures["id"].str.casefold()
    plain = pd.concat([_unseparated(_unpadded(ids)), _unpadded(_unseparated(ids))])
    return structures.join(plain.rename("plain")).drop_duplicates(ignore_index=True)


def _unpadded(ids: "pd.Series[str]") -> "pd.Series[str]":
    return ids.str.replace(_PADDING, "", regex=True)


def _unseparated(ids: "pd.Series[str]") -> "pd.Series[str]":
    return ids.str.replace(_SEPARATORS, "", regex=True)


def _spelled_as(joined: Inspections, table: pd.DataFrame) -> pd.DataFrame:
    """Give the rows' ratings, under the ids that joining gave those which lacked their leading zeros."""
    rows = _texts(table)
    ids = _texts(joined.newest)[KEY]
    ids = ids.assign(bare=ids["id"].str.lstrip("0"))
    ids = ids.drop_duplicates(["jurisdiction", "bare"], keep=False)
    bare = rows[["jurisdiction"]].assign(bare=rows["id"].str.lstrip("0"))
    spelled = bare.merge(ids, how="left", on=["jurisdiction", "bare"])["id"]
    return rows.assign(id=spelled.set_axis(rows.index).fillna(rows["id"]))


def _texts(table: pd.DataFrame) -> pd.DataFrame:
    return table[[*KEY, "year", *COMPONENTS]].astype(dict.fromkeys(KEY, "str"))


def _keys(table: pd.DataFrame, *more: str) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[[*KEY, *more]])


def _absent(table: pd.DataFrame, others: pd.DataFrame, *more: str) -> pd.DataFrame:
    return table[~_keys(table, *more).isin(_keys(others, *more))]


def _names(table: pd.DataFrame) -> list[str]:
    places = table["jurisdiction"].astype("str")
    return (places + " " + table["id"].astype("str")).str.strip().tolist()


def _dated(table: pd.DataFrame) -> list[str]:
    return [f"{name} in {year}" for name, year in zip(_names(table), table["year"], strict=True)]
