"""From a file's cells to inspections, with a count of all that is dropped or filled."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from spanwatch_host.forecast.inspections import CATEGORIES, COMPONENTS, MEASURES
from spanwatch_host.forecast.reading import nbi, values
from spanwatch_host.forecast.reading.columns import INFOBRIDGE, NBI_FORMAT, ONTARIO
from spanwatch_host.forecast.reading.sheets import Sheet, check_rows
from spanwatch_host.forecast.scale import INDEX, NBI, Scale
from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.errors import InputError

STATED_SCALES = {NBI_FORMAT: NBI, INFOBRIDGE: NBI, ONTARIO: INDEX}
FIRST_YEAR = 1900
_MOST_WITHOUT_ID = 0.05
_METRES_PER_FOOT = 0.3048
_MAINTENANCE_YEARS = 2
"""A repair counts as the maintenance of the inspections in its year and the next: the usual cycle."""


@dataclass
class Cleaning:
    """One file on its way to a table. `table` has a `date` column, of years with their fraction."""

    name: str
    sheet: Sheet
    table: pd.DataFrame = field(init=False)
    rows: int = field(init=False)
    dropped: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.table = pd.DataFrame({"id": values.texts(self._cells("id"))})
        self._read_description()
        self._read_ratings()
        empty = np.zeros(len(self.table), dtype=bool)
        nameless = self.table["id"].isna().to_numpy()
        empty[nameless] = (self.sheet.cells[nameless].map(str.strip) == "").all(axis=1)
        self.table = self.table[~empty]
        self.rows = len(self.table)
        self.sheet = replace(self.sheet, cells=pd.DataFrame())
        pa.default_memory_pool().release_unused()
        if "route" in self.table:
            self._drop(self.table["route"].to_numpy() != 1, "records of a route under the structure")
        self._refuse_merged_ids()
        self._drop(self.table["id"].isna().to_numpy(), "rows without an id")
        self._drop(self.table["id"].str.fullmatch("(?i)(grand )?totals?:?").to_numpy(bool), "rows of totals")
        if self.sheet.columns.years:
            self._unfold_years()

    @property
    def ratings(self) -> Floats:
        return self.table.reindex(columns=list(COMPONENTS)).to_numpy(float)

    def finish(self, scale: Scale) -> pd.DataFrame:
        self._keep_to(scale)
        self._drop(np.isfinite(self.ratings).sum(axis=1) == 0, "rows without a rating")
        if self._is_inventory:
            self.table["overall"] = np.fmin.reduce(self.ratings, axis=1)
            self._mend_dates()
        self._drop(~(self.table["date"].to_numpy() >= FIRST_YEAR), "rows without a readable date")
        self._drop(self.table["date"].to_numpy() >= date.today().year + 2, "rows dated in the future")
        if self.table.empty:
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items() if count)
            raise InputError(f"{self.name} holds no usable inspection ({reasons or 'no rows'}).")
        self.table["year"] = self.table["date"].astype(int)
        self._date_the_description()
        return self.table

    @property
    def _is_inventory(self) -> bool:
        return self.sheet.columns.format in (NBI_FORMAT, INFOBRIDGE)

    def _cells(self, name: str) -> values.Cells:
        return self.sheet.cells[self.sheet.columns.places[name]]

    def _read_description(self) -> None:
        table, columns, decimal = self.table, self.sheet.columns, self.sheet.decimal
        has = columns.places.keys()
        if "name" in has:
            table["name"] = values.texts(
                self._cells("name").str.strip().str.strip("'" * (columns.format == NBI_FORMAT))
            )
        if "jurisdiction" in has:
            places = values.labels(self._cells("jurisdiction"), nbi.state if self._is_inventory else _place_name)
            # A bare "state" is as often the condition's as the country's.
            if (
                columns.heading("jurisdiction").lower() != "state"
                or places.dropna().isin(nbi.STATE_NAMES.values()).all()
            ):
                table["jurisdiction"] = places
            else:
                del columns.places["jurisdiction"]
        for name in has & {"built", "repaired", "minor_repair"}:
            table[name] = np.floor(values.dates(self._cells(name)))
        if "year" in has:
            table["date"] = values.dates(self._cells("year"), month_year=self._is_inventory)
        if "age" in has:
            age = values.numbers(self._cells("age"), decimal)
            if "year" not in has:
                table["date"] = table["built"] + age
            elif "built" not in has:
                table["built"] = np.floor(table["date"]) - age
        if "maintained" in has:
            table["maintained"] = values.flags(self._cells("maintained"))
        if "record_type" in has and columns.format == NBI_FORMAT:
            table["route"] = values.numbers(self._cells("record_type"), decimal)
        for name in has & set(MEASURES):
            sizes = (values.longest_spans if name == "span_m" else values.numbers)(self._cells(name), decimal)
            table[name] = np.where(sizes > 0, sizes, np.nan) * (_METRES_PER_FOOT if columns.in_feet(name) else 1)
        for name in has & set(CATEGORIES):
            table[name] = values.labels(
                self._cells(name), lambda cell: None if cell in values.BLANKS - {"n"} else cell.rstrip(".")
            )
        if self._is_inventory:
            self._spell_out_codes()

    def _spell_out_codes(self) -> None:
        table = self.table
        for name, source, spell in (
            ("material", "material", nbi.material),
            ("form", "material", nbi.form),
            ("design", "design", nbi.design),
        ):
            if source in table:
                table[name] = values.labels(self._cells(source), spell)
        if "jurisdiction" in table:
            district = table["region"].str.lstrip("0").fillna("") if "region" in table else ""
            table["region"] = (table["jurisdiction"] + " " + district).str.strip()

    def _read_ratings(self) -> None:
        columns = self.sheet.columns
        places = {name: place for name, place in columns.places.items() if name in COMPONENTS}
        for name, place in (places | {str(year): place for year, place in columns.years.items()}).items():
            cells = self.sheet.cells[place]
            self.table[name] = ratings = values.numbers(cells, self.sheet.decimal)
            unreadable = cells[np.isnan(ratings) & ~values.is_blank(cells)]
            if len(unreadable):
                self.dropped[f"ratings under {columns.header[place]!r} such as {unreadable.iloc[0]!r}"] = len(
                    unreadable
                )
        if "component" in columns.places and list(places) == ["overall"]:
            parts = values.labels(self._cells("component"), str)
            ratings = self.table["overall"].to_numpy()
            self.dropped["ratings of other components"] = int((~parts.isin(COMPONENTS) & ~np.isnan(ratings)).sum())
            for name in COMPONENTS:
                self.table[name] = np.where(parts == name, ratings, np.nan)

    def _refuse_merged_ids(self) -> None:
        orphans = int((self.table["id"].isna().to_numpy() & np.isfinite(self.ratings).any(axis=1)).sum())
        if orphans > max(2, _MOST_WITHOUT_ID * len(self.table)):
            raise InputError(
                f"{self.name} has {orphans:,} ratings without an id, as when a structure's rows share one merged cell. "
                "Unmerge the ids and fill them down, or delete those rows."
            )

    def _unfold_years(self) -> None:
        years = sorted(self.sheet.columns.years)
        names = [str(year) for year in years]
        ratings = self.table[names].to_numpy(copy=True)
        if self.sheet.columns.format == ONTARIO:
            self.dropped["ratings of 0, which stands for none"] = int((ratings == 0).sum())
            ratings[ratings == 0] = np.nan
        self.dropped["rows without a rating"] += int(np.isnan(ratings).all(axis=1).sum())
        check_rows(self.name, int(np.isfinite(ratings).sum()))
        row, column = np.nonzero(~np.isnan(ratings))
        self.table = self.table.drop(columns=names).iloc[row].assign(overall=ratings[row, column])
        self.table["date"] = np.array(years, dtype=float)[column]

    def _keep_to(self, scale: Scale) -> None:
        ratings = self.ratings
        outside = np.abs(scale.merit(ratings) - 0.5) > 0.5
        if outside.sum() > max(1, 0.1 * np.isfinite(ratings).sum()):
            raise InputError(
                f"{self.name} has ratings from {np.nanmin(ratings):g} to {np.nanmax(ratings):g}, but the scale is "
                f"{scale}. Give the right one with --scale WORST:BEST, and keep each scale to its own model."
            )
        self.dropped[f"ratings outside the scale {scale}"] = int(outside.sum())
        self.table[list(COMPONENTS)] = np.where(outside, np.nan, ratings)

    def _mend_dates(self) -> None:
        """An edition of the inventory holds a few mistyped dates, years after it was published."""
        dates = self.table["date"]
        if self.sheet.columns.format == NBI_FORMAT and dates.notna().any():
            wrong = ~(dates < np.floor(dates.quantile(0.99, interpolation="higher")) + 2)
            self.filled["missing or impossible inspection dates with the file's median"] = int(wrong.sum())
            self.table["date"] = dates.mask(wrong, dates.median())

    def _date_the_description(self) -> None:
        """Keep from each inspection what lay in its future: later works, and the structure that replaced it."""
        table = self.table
        works = table.reindex(columns=["repaired", "minor_repair"]).to_numpy(float)
        since = table["year"].to_numpy()[:, None] - works
        recent = ((since >= 0) & (since < _MAINTENANCE_YEARS)).any(axis=1)
        table["maintained"] = np.fmax(recent, table.get("maintained", 0))
        if "built" in table:
            replaced = table["built"] > table["year"]
            table.loc[replaced, [name for name in ("built", *MEASURES, *CATEGORIES) if name in table]] = np.nan
            self.filled["ages from like structures: rated before the year built"] = int(replaced.sum())
            self.filled["ages from like structures: no year built"] = int((table["built"].isna() & ~replaced).sum())
        for name in (*MEASURES, *CATEGORIES):
            if name in table:
                unknown = table[name].isna() & (~replaced if "built" in table else True)
                how = "the average" if name in MEASURES else "the usual mix"
                self.filled[f"blanks in {name} with {how}"] = int(unknown.sum())

    def _drop(self, unusable: Mask, reason: str) -> None:
        self.dropped[reason] += int(unusable.sum())
        if unusable.any():
            self.table = self.table[~unusable]


def _place_name(cell: str) -> str:
    return nbi.STATE_NAMES.get(cell, cell)
