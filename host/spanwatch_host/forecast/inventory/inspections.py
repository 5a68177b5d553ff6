"""An inventory's inspections: one row for each structure and year, whatever files they came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inventory import merging
from spanwatch_host.forecast.inventory.accounts import FileAccount
from spanwatch_host.forecast.inventory.fields import (
    COLUMNS,
    COMPONENTS,
    TEXTS,
    WORKS,
)
from spanwatch_host.forecast.inventory.identity import states_in
from spanwatch_host.forecast.inventory.joining import with_common_ids
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_host.reporting.wording import counted
from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.errors import InputError

MAX_INSPECTIONS = 10_000_000
"""In one file. Reading takes about 600 bytes of memory for each."""
_USUAL_SIZES = {"length_m": 40.0, "width_m": 10.0}
"""Where the inspections give none at all."""


@dataclass(frozen=True, eq=False)
class Inspections:
    table: pd.DataFrame
    """`COLUMNS`, sorted by structure and year. What is unknown is NaN, but `jurisdiction` is then empty."""
    scale: Scale
    sources: tuple[FileAccount, ...] = ()
    mapping: Mapping[str, str] = field(default_factory=dict)
    """The column mapping that the user gave."""
    merged: int = 0
    """Rows that repeated a structure and year."""

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, scale: Scale, *, order: Ints | None = None
    ) -> "Inspections":
        """From rows with `id`, `year`, a rating and any other of `COLUMNS`.

        Of rows that share a structure and year, the last value given for each field counts: last in the table,
        or in `order`, a permutation of its rows. A description that a row lacks is that of the inspection before.
        """
        rows = _sorted_rows(table, scale, order)
        given = merging.one_for_each_year(rows, scale)
        return cls(merging.carried_forward(given), scale, merged=len(rows) - len(given))

    def joined(self, *newer: "Inspections") -> "Inspections":
        """Join others to these. Where several share a structure and year, what the last gives counts.

        A blank in a description is filled from the inspection before it, whichever of them has that.
        """
        whole = self
        given = self.table
        for each in newer:
            if each.scale != self.scale:
                raise InputError(
                    f"inspections rated {each.scale} cannot join those rated {self.scale}."
                )
            older, added = with_common_ids(whole.table, each.table, each._name)
            both = pd.concat([given.assign(id=older["id"]), added], ignore_index=True)
            rows = _sorted_rows(both, self.scale, None)
            given = merging.one_for_each_year(rows, self.scale)
            whole = Inspections(
                merging.carried_forward(given),
                self.scale,
                sources=whole.sources + each.sources,
                mapping={**whole.mapping, **each.mapping},
                merged=len(rows) - len(given),
            )
        return whole

    def matched_to(self, known: "Inspections") -> "Inspections":
        """Give each structure that has no jurisdiction that of the only one among `known` with its id, and its spelling."""
        places = states_in(known.newest, self.table).fillna(
            self.table["jurisdiction"].astype("str")
        )
        _, rows = with_common_ids(known.table, self.table.assign(jurisdiction=places), self._name)
        return replace(self, table=self.from_table(rows, self.scale).table)

    @property
    def _name(self) -> str:
        return " and ".join(source.file for source in self.sources) or "the newer table"

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def structure(self) -> Ints:
        """Each row's structure, numbered from 0."""
        return np.cumsum(merging.starts_of(self.table, by_year=False)) - 1

    @cached_property
    def last_rows(self) -> Ints:
        return np.flatnonzero(np.diff(self.structure, append=-1))

    @cached_property
    def newest(self) -> pd.DataFrame:
        """Each structure's last inspection."""
        return self.table.iloc[self.last_rows].reset_index(drop=True)

    @cached_property
    def overall_is_lowest(self) -> Mask:
        """The rows that rate components, and whose overall rating is the lowest of those or is missing."""
        overall, *parts = (self.scale.condition(self.table[name].to_numpy()) for name in COMPONENTS)
        least = reduce(np.fmin, parts)
        return np.asarray((overall == least) | (np.isnan(overall) & np.isfinite(least)))

    @cached_property
    def overdue(self) -> Mask:
        """The structures whose inspections stopped well before the rest of their jurisdiction's."""
        years = self.newest["year"]
        places = self.newest["jurisdiction"]
        behind = years.groupby(places, observed=True).transform("max") - years
        usual = behind.groupby(places, observed=True).transform("quantile", 0.75)
        return (behind > np.maximum(4, 1.5 * usual + 1)).to_numpy()

    def usual(self, measure: str) -> Floats:
        """Each structure's size or traffic, or its deck `area`. An unknown one is the median."""
        if measure == "area":
            stated = self.newest["area_m2"].to_numpy()
            measured = self.usual("length_m") * self.usual("width_m")
            return np.where(np.isnan(stated), measured, stated)
        values = self.newest[measure]
        return values.fillna(
            values.median() if values.notna().any() else _USUAL_SIZES[measure]
        ).to_numpy()

    @cached_property
    def size_is_guessed(self) -> Mask:
        """The structures whose `usual` deck area rests on a length or width that no inspection gave."""
        lacks_side = self.newest[["length_m", "width_m"]].isna().any(axis=1)
        return (lacks_side & self.newest["area_m2"].isna()).to_numpy()

    @cached_property
    def ratings(self) -> Floats:
        """Each structure's last overall rating, or else its lowest component's."""
        overall, *parts = (
            self.scale.condition(self.newest[name].to_numpy()) for name in COMPONENTS
        )
        return self.scale.rating(
            np.where(np.isnan(overall), reduce(np.fmin, parts), overall)
        ).round(6)

    @property
    def structures(self) -> int:
        return int(self.structure[-1]) + 1 if len(self) else 0

    @cached_property
    def components(self) -> tuple[str, ...]:
        return tuple(name for name in COMPONENTS if self.table[name].notna().any())

    @property
    def last_year(self) -> int:
        return int(self.table["year"].max())

    def where(self, keep: "Mask | Ints | slice | pd.Series[bool]") -> "Inspections":
        rows = self.table[keep] if isinstance(keep, pd.Series) else self.table.iloc[keep]
        return replace(self, table=rows.reset_index(drop=True))

    def until(self, year: int) -> "Inspections":
        """What was known at the end of that year."""
        past = self.where(self.table["year"] <= year)
        works = {name: past.table[name].where(past.table[name] <= year) for name in WORKS[1:]}
        return replace(past, table=past.table.assign(**works))

    def select(self, ids: Sequence[str], jurisdiction: str | None = None) -> "Inspections":
        wanted = [name.strip() for name in ids]
        chosen = self.where(self.table["id"].isin(wanted))
        if jurisdiction is not None:
            chosen = chosen.where(chosen.table["jurisdiction"] == jurisdiction)
        if missing := sorted(set(wanted) - set(chosen.table["id"])):
            raise InputError(f"no inspection has the id {missing[0]!r}. Spell it as the file does.")
        return chosen

    def in_service(self) -> "Inspections":
        return self.where(~self.overdue[self.structure]) if self.overdue.any() else self

    def batches(self, structures: int) -> Iterable["Inspections"]:
        edges = np.searchsorted(
            self.structure, np.arange(0, self.structures + structures, structures)
        )
        return (self.where(slice(start, stop)) for start, stop in pairwise(edges))

    def summary(self) -> dict[str, object]:
        years = self.table["year"]
        return {
            "structures": self.structures,
            "inspections": len(self),
            "years": [int(years.min()), int(years.max())],
            "scale": {"worst": self.scale.worst, "best": self.scale.best}
            | ({"grades": list(self.scale.grades)} if self.scale.grades else {}),
            "ratings": {name: int(self.table[name].count()) for name in self.components},
            "merged": self.merged,
            "files": [vars(source) for source in self.sources],
        }

    def account(self, *, every_row: bool = False) -> list[str]:
        """What was used, passed over, dropped, merged, doubted and filled, as lines of text."""
        lines = [line for source in self.sources for line in source.lines(every_row=every_row)]
        if self.merged:
            lines.append(f"Merged {self.merged:,} rows that repeat a structure and year")
        lines.append(
            f"{counted(self.structures, 'structure')}, {counted(len(self), 'inspection')}, "
            f"{self.table['year'].min()}–{self.last_year}; "
            f"{', '.join(self.components)} rated from {self.scale.ends}"
        )
        return lines


def _sorted_rows(table: pd.DataFrame, scale: Scale, order: Ints | None) -> pd.DataFrame:
    """Check the rows, give them all `COLUMNS`, and sort those that have a rating."""
    if not {"id", "year"} <= set(table) or table[["id", "year"]].isna().to_numpy().any():
        raise InputError("every inspection needs an id and a year.")
    rows = table.reindex(columns=list(COLUMNS))
    for name in TEXTS:
        rows[name] = _categorical(rows[name], "" if name == "jurisdiction" else None)
    rows = rows.astype({name: float for name in COLUMNS if name not in TEXTS} | {"year": int})
    condition = scale.condition(rows[list(COMPONENTS)].to_numpy())
    if ((condition < 0) | (condition > 1)).any():
        raise InputError(f"some ratings are outside the scale {scale}.")
    order = np.arange(len(rows)) if order is None else order
    order = order[(np.isfinite(condition).sum(axis=1) > 0)[order]]
    return merging.in_order(rows, order)


def _categorical(column: "pd.Series[str]", blank: str | None) -> pd.Categorical:
    codes, names = pd.factorize(column)
    texts = pd.Categorical(
        pd.Index(np.asarray(names, dtype=object)).astype(str).append(pd.Index([blank or ""]))
    )
    chosen = (
        texts.codes[codes] if blank is not None else np.where(codes < 0, -1, texts.codes[codes])
    )
    return pd.Categorical.from_codes(chosen, dtype=texts.dtype)
