"""From a file's cells to inspections, with a count of all that is dropped or filled."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from spanwatch_host.forecast.inventory.fields import CATEGORIES, COMPONENTS, KEY, MEASURES
from spanwatch_host.forecast.inventory.identity import told_apart
from spanwatch_host.forecast.inventory.reading import guesses, nbi, snbi, values
from spanwatch_host.forecast.inventory.reading.columns import (
    FEDERAL,
    NBI_FORMAT,
    ONTARIO,
    SNBI_FORMAT,
    plain,
)
from spanwatch_host.forecast.inventory.reading.counties import with_county_names
from spanwatch_host.forecast.inventory.reading.sheets import Sheet, check_rows
from spanwatch_host.forecast.inventory.scale import HOW_TO_WRITE, Scale, guess_scale
from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.errors import InputError

FIRST_YEAR = 1900
_MOST_WITHOUT_ID = 0.05
_LONGEST_CYCLE_YEARS = 10
_MOST_OFF_SCALE = 0.1
_UNKNOWN_SIZES = (999.9, 9999, 9999.9, 99999, 99999.9, 999999)
"""Databases' marks for no value. One such length would outweigh a county's deck area."""
_MAINTENANCE_YEARS = 2
"""A repair counts as the maintenance of the inspections in its year and the next: the usual cycle."""


@dataclass
class Cleaning:
    """One file on its way to a table. `table` has a `date` column, of years with their fraction."""

    name: str
    sheet: Sheet
    expected_scale: Scale | None
    """Says what letters and words stand for."""
    table: pd.DataFrame = field(init=False)
    rows: int = field(init=False)
    dropped: Counter[str] = field(default_factory=Counter)
    dropped_rows: dict[str, list[int]] = field(default_factory=dict)
    doubted_rows: dict[str, list[int]] = field(default_factory=dict)
    filled: Counter[str] = field(default_factory=Counter)
    stated_scale: Scale | None = field(init=False)

    def __post_init__(self) -> None:
        self.stated_scale = self.sheet.columns.stated_scale
        self._numbers = self.sheet.cells.index.to_numpy()
        self.sheet = replace(self.sheet, cells=self.sheet.cells.reset_index(drop=True))
        self.sheet = guesses.with_agreeing_columns(self.sheet, self.name, self.expected_scale)
        self.table = pd.DataFrame({"id": values.texts(self._cells("id"))})
        self._read_description()
        self._read_sizes()
        self._read_snbi_events()
        self._read_whereabouts()
        self.table = with_county_names(self.table)
        self._read_ratings()
        self._leave_out_empty_rows()
        self.rows = len(self.table)
        # The cells are no longer needed, and a national inventory has many.
        self.sheet = replace(self.sheet, cells=pd.DataFrame())
        pa.default_memory_pool().release_unused()
        self._drop_other_records()
        self._refuse_merged_ids()
        self._drop(self.table["id"].isna().to_numpy(), "rows without an id")
        is_total = self.table["id"].str.fullmatch("(?i)(grand )?totals?:?").to_numpy(bool)
        self._drop(is_total, "rows of totals")
        if self.sheet.columns.years:
            self._unfold_years()
        else:
            self._refuse_years_built()

    @property
    def ratings(self) -> Floats:
        return self.table.reindex(columns=list(COMPONENTS)).to_numpy(float)

    @cached_property
    def guessed_scale(self) -> Scale | None:
        """The usual scale that the ratings fill. There must be some."""
        ratings = self.ratings
        return guess_scale(ratings[np.isfinite(ratings)])

    def finish(self, scale: Scale) -> None:
        self._keep_to(scale)
        self._drop(np.isfinite(self.ratings).sum(axis=1) == 0, "rows without a rating")
        columns = self.sheet.columns
        if self._is_inventory and columns.stated_scale:
            if not columns.is_chosen("overall"):
                worst_of = np.fmin if scale.worst < scale.best else np.fmax
                self.table["overall"] = worst_of.reduce(self.ratings, axis=1)
            self._fix_dates()
        self._drop(~(self.table["date"].to_numpy() >= FIRST_YEAR), "rows without a readable date")
        self._drop(self.table["date"].to_numpy() > values.this_day(), "rows dated in the future")
        if self.table.empty:
            reasons = "; ".join(
                f"{count:,} {reason}" for reason, count in self.dropped.items() if count
            )
            raise InputError(f"{self.name} holds no usable inspection ({reasons or 'no rows'}).")
        self.table["year"] = self.table["date"].astype(int)
        self.table["row"] = self._numbers[self.table.index]
        self.table = self.table.reset_index(drop=True)
        self.table["id"] = told_apart(self.table, is_one_file=True)
        self._date_the_description()

    @property
    def _is_inventory(self) -> bool:
        return self.sheet.columns.format in FEDERAL

    def _may_have_short_years(self, name: str) -> bool:
        """Tell whether 21 is a year. In the inventory's own columns it is a slip."""
        columns = self.sheet.columns
        return name in columns.named or not (self._is_inventory and columns.stated_scale)

    def _cells(self, name: str) -> values.Cells:
        return self.sheet.cells[self.sheet.columns.places[name]]

    def _leave_out_empty_rows(self) -> None:
        empty = np.zeros(len(self.table), dtype=bool)
        nameless = self.table["id"].isna().to_numpy()
        empty[nameless] = (self.sheet.cells[nameless].map(str.strip) == "").all(axis=1)
        self.table = self.table[~empty]

    def _drop_other_records(self) -> None:
        """Drop an inventory's rows that are no inspection of a whole structure."""
        if "route" in self.table:
            is_under = self.table["route"].to_numpy() != 1
            self._drop(is_under, "records of a route under the structure")
        if "whole" in self.table:
            is_whole = self.table["whole"]
            structure = [self.table[name] for name in KEY if name in self.table]
            has_whole = is_whole.groupby(structure, dropna=False).transform("any")
            self._drop(
                has_whole.to_numpy(bool) & ~is_whole.to_numpy(),
                "inspections of one part, beside a routine one",
            )

    def _read_description(self) -> None:
        table = self.table
        columns = self.sheet.columns
        decimal = self.sheet.decimal
        has = columns.places.keys()
        if "jurisdiction" in has:
            cells = self._cells("jurisdiction")
            has_codes = self._is_inventory or (
                guesses.has_bare_state(self.sheet) and guesses.holds_states(cells)
            )
            table["jurisdiction"] = values.labels(cells, nbi.state if has_codes else _place_name)
        for name in has & {"built", "repaired", "minor_repair", "revised"}:
            short_years = self._may_have_short_years(name)
            table[name] = np.floor(values.dates(self._cells(name), short_years=short_years))
        if columns.fixed_year:
            table["date"] = float(columns.fixed_year)
        elif "year" in has:
            table["date"] = values.dates(
                self._cells("year"), month_year=True, short_years=self._may_have_short_years("year")
            )
            if "built" in has:  # 25 is 1925 if the structure was inspected in 2019.
                short = self._cells("built").str.strip().str.len() <= 2
                table["built"] -= 100 * (short & (table["built"] > table["date"]))
        if "age" in has:
            age = values.numbers(self._cells("age"), decimal)
            if "date" not in table:
                table["date"] = table["built"] + age
            elif "built" not in has:
                table["built"] = np.floor(table["date"]) - age
        if "maintained" in has:
            table["maintained"] = values.flags(self._cells("maintained"))
        if "record_type" in has:
            table["route"] = values.numbers(self._cells("record_type"), decimal)
        for name in has & set(CATEGORIES):
            table[name] = values.labels(
                self._cells(name),
                lambda cell: None if cell in values.BLANKS - {"n"} else cell.rstrip("."),
            )
        if self._is_inventory:
            self._spell_out_codes()

    def _read_sizes(self) -> None:
        table = self.table
        columns = self.sheet.columns
        for name in columns.places.keys() & {*MEASURES, "approach_width_m", "area_m2"}:
            parse = values.longest_spans if name == "span_m" else values.numbers
            sizes = parse(self._cells(name), self.sheet.decimal)
            unit = columns.unit_in_si(name)
            if name.endswith("_m"):
                unknown = np.isin(sizes, _UNKNOWN_SIZES)
                self._count(unknown, f"sizes of all nines in {name}, taken as unknown")
                sizes = np.where(unknown, np.nan, sizes)
                sizes = sizes * values.metres_per_unit(self._cells(name), otherwise=unit)
            else:
                sizes = sizes * unit
            table[name] = np.where(sizes > 0, sizes, np.nan)
        if "approach_width_m" in table:
            # A culvert under fill has no deck width. FHWA takes that of the road (23 CFR 490.411).
            road = table.pop("approach_width_m")
            width = table.reindex(columns=["width_m"])["width_m"]
            table["width_m"] = width.fillna(road)
            self.filled["blanks in width_m with the approach roadway's"] = int(
                (width.isna() & road.notna()).sum()
            )

    def _read_snbi_events(self) -> None:
        """Tell repairs from other work, and whole inspections from those of one part."""
        table = self.table
        has = self.sheet.columns.places.keys()
        if "work" in has and "repaired" in has:
            kind = values.labels(self._cells("work"), snbi.repair)
            # A table has a row for each work.
            inspection = [table[name] for name in (*KEY, "date") if name in table]
            years = table["repaired"]
            for name, wanted in (("repaired", "major"), ("minor_repair", "minor")):
                of_kind = years.where(kind == wanted)
                table[name] = of_kind.groupby(inspection, dropna=False).transform("max")
        if "inspection_type" in has and "date" in table:
            types = values.labels(self._cells("inspection_type"), str)
            table["whole"] = types.isin(list(filter(snbi.is_whole, types.dropna().unique())))
            own_year = np.floor(table["date"]).where(types.notna() & ~table["whole"])
            table["revised"] = np.fmax(own_year, table.get("revised", np.nan))

    def _read_whereabouts(self) -> None:
        table = self.table
        columns = self.sheet.columns
        has = columns.places.keys()
        for name in has & {"name", "crosses", "place", "county", "former_id"}:
            cells = self._cells(name).str.strip()
            if self._is_inventory:
                cells = cells.str.strip("'")
            table[name] = values.texts(cells)
        if "county" in has and self._is_inventory:
            table["county"] = table["county"].where(
                ~table["county"].str.isdecimal(), table["county"].str.zfill(3)
            )
        if (
            "feature_location" in has and "name" in has
        ):  # A row for each feature on, over or under the bridge.
            location = values.labels(self._cells("feature_location"), str)
            if "crosses" not in has:
                table["crosses"] = table["name"].where(location == "b")
            table.loc[~location.isin(snbi.CARRIED), list(has & {"name", "lanes", "traffic"})] = (
                np.nan
            )
        state = table["jurisdiction"] if "jurisdiction" in table else pd.Series("", table.index)
        signs = np.where(state.isin(nbi.SOUTHERN), -1, 1), np.where(state.isin(nbi.EASTERN), 1, -1)
        for name, most, sign in zip(("latitude", "longitude"), (90, 180), signs, strict=True):
            if name in has:
                degrees = values.numbers(self._cells(name), self.sheet.decimal)
                self._count(
                    np.isnan(degrees) & ~values.is_blank(self._cells(name)),
                    f"{name}s that are no number",
                )
                if columns.format == NBI_FORMAT:
                    degrees = np.where(degrees % 1 > 0, degrees, sign * nbi.degrees(degrees))
                table[name] = np.where(
                    (degrees != 0) & (np.abs(degrees) <= most), degrees.round(6), np.nan
                )

    def _spell_out_codes(self) -> None:
        table = self.table
        columns = self.sheet.columns
        codes = snbi if columns.format == SNBI_FORMAT else nbi
        for name, spell in (("material", codes.material), ("design", codes.design)):
            if name in table:
                table[name] = values.labels(self._cells(name), spell)
        form_source = "form" if codes is snbi else "material"
        if form_source in table and not columns.is_chosen("form"):
            table["form"] = values.labels(self._cells(form_source), codes.form)
        if "jurisdiction" in table and "region" not in columns.left_out:
            district = table["region"].str.lstrip("0").fillna("") if "region" in table else ""
            table["region"] = (table["jurisdiction"] + " " + district).str.strip()

    def _read_ratings(self) -> None:
        columns = self.sheet.columns
        places = {name: place for name, place in columns.places.items() if name in COMPONENTS}
        for name, place in (
            places | {str(year): place for year, place in columns.years.items()}
        ).items():
            cells = self.sheet.cells[place]
            ratings, stated = values.ratings(cells, self.sheet.decimal, self.expected_scale)
            self.table[name] = ratings
            self.stated_scale = stated or self.stated_scale
            if (unreadable := np.isnan(ratings) & ~values.is_blank(cells)).any():
                self._refuse_other_grades(ratings, cells[unreadable])
                self._count(
                    unreadable,
                    f"ratings under {columns.header[place]!r} such as {cells[unreadable].iloc[0]!r}",
                )
        if "component" in columns.places and list(places) == ["overall"]:
            parts = values.labels(self._cells("component"), str)
            ratings = self.table["overall"].to_numpy()
            self._count(
                ~parts.isin(COMPONENTS).to_numpy() & ~np.isnan(ratings),
                "ratings of other components",
            )
            for name in COMPONENTS:
                self.table[name] = np.where(parts == name, ratings, np.nan)

    def _refuse_other_grades(self, ratings: Floats, unreadable: values.Cells) -> None:
        """Refuse a column in which many grades are not the scale's: dropping them would bias the model."""
        scale = self.expected_scale
        read = np.isfinite(ratings).sum()
        if scale and scale.grades and read and len(unreadable) > max(1, _MOST_OFF_SCALE * read):
            raise InputError(
                f"{self.name} has {len(unreadable):,} ratings such as {unreadable.iloc[0]!r}, which the scale {scale} "
                f"lacks. Give the right one with `scale` WORST:BEST. {HOW_TO_WRITE}"
            )

    def _refuse_merged_ids(self) -> None:
        orphans = int(
            (self.table["id"].isna().to_numpy() & np.isfinite(self.ratings).any(axis=1)).sum()
        )
        if orphans > max(2, _MOST_WITHOUT_ID * len(self.table)):
            raise InputError(
                f"{self.name} has {orphans:,} ratings without an id, as when a structure's rows share one merged cell. "
                "Unmerge the ids and fill them down, or delete those rows."
            )

    def _refuse_years_built(self) -> None:
        """One row for each structure, with years that are decades apart, is as often a list of when they were built."""
        columns = self.sheet.columns
        table = self.table
        if (
            "year" not in columns.places
            or "year" in columns.named
            or "built" in table
            or not table["id"].is_unique
        ):
            return
        first, last = table["date"].quantile([0.1, 0.9])
        if (
            plain(columns.heading("year")) in ("year", "date")
            and last - first > _LONGEST_CYCLE_YEARS
        ):
            heading = columns.heading("year")
            rated = [f"{table[name].count():,} of {name}" for name in COMPONENTS if name in table]
            raise InputError(
                f"{self.name} has ratings ({', '.join(rated)}), but its column {heading!r} runs from "
                f"{table['date'].min():.0f} to {table['date'].max():.0f} with one row for each structure, so it may "
                f"be the year built. If it is, say `columns` built={heading} `columns` year=YYYY, with the year of "
                f"the inspections. If not, say `columns` year={heading}."
            )

    def _unfold_years(self) -> None:
        years = sorted(self.sheet.columns.years)
        names = [str(year) for year in years]
        ratings = self.table[names].to_numpy(copy=True)
        if self.sheet.columns.format == ONTARIO:
            self._count(ratings == 0, "ratings of 0, which stands for none")
            ratings[ratings == 0] = np.nan
        self._count(np.isnan(ratings).all(axis=1), "rows without a rating")
        check_rows(self.name, int(np.isfinite(ratings).sum()))
        row, column = np.nonzero(~np.isnan(ratings))
        self.table = self.table.drop(columns=names).iloc[row].assign(overall=ratings[row, column])
        self.table["date"] = np.array(years, dtype=float)[column]

    def _keep_to(self, scale: Scale) -> None:
        ratings = self.ratings
        outside = np.abs(scale.condition(ratings) - 0.5) > 0.5
        if outside.sum() > max(1, _MOST_OFF_SCALE * np.isfinite(ratings).sum()):
            raise InputError(
                f"{self.name} has ratings from {np.nanmin(ratings):g} to {np.nanmax(ratings):g}, but the scale is "
                f"{scale}. Give the right one with `scale` WORST:BEST, and keep each scale to its own model."
            )
        self._count(outside, f"ratings outside the scale {scale}")
        self.table[list(COMPONENTS)] = np.where(outside, np.nan, ratings)

    def _fix_dates(self) -> None:
        """An edition of the inventory holds a few mistyped dates, years after it was published."""
        dates = self.table["date"]
        if self.sheet.columns.format == NBI_FORMAT and dates.notna().any():
            wrong = ~(dates < np.floor(dates.quantile(0.99, interpolation="higher")) + 2)
            self.filled["missing or impossible inspection dates with the file's median"] = int(
                wrong.sum()
            )
            if wrong.any():
                reason = "rows whose inspection date is missing or impossible"
                self.doubted_rows[reason] = self._numbers[dates.index[wrong]].tolist()
            self.table["date"] = dates.mask(wrong, dates.median())

    def _date_the_description(self) -> None:
        """Keep from each inspection what lay in its future: later works, and the structure that replaced it."""
        table = self.table
        works = table.reindex(columns=["repaired", "minor_repair"]).to_numpy(float)
        since = table["year"].to_numpy()[:, None] - works
        recent = ((since >= 0) & (since < _MAINTENANCE_YEARS)).any(axis=1)
        table["maintained"] = np.fmax(recent, table.get("maintained", 0))
        if "repaired" in table:  # Work that is only planned may never be done.
            table["repaired"] = table["repaired"].where(table["repaired"] <= values.this_day())
        if "built" in table:
            replaced = table["built"] > table["year"]
            table["rebuilt"] = table["built"].where(
                replaced & (table["built"] <= values.this_day())
            )
            table.loc[
                replaced,
                [name for name in ("built", "area_m2", *MEASURES, *CATEGORIES) if name in table],
            ] = np.nan
            self.filled["ages from like structures: rated before the year built"] = int(
                replaced.sum()
            )
            self.filled["ages from like structures: no year built"] = int(
                (table["built"].isna() & ~replaced).sum()
            )
        for name in (*MEASURES, *CATEGORIES):
            if name in table:
                unknown = table[name].isna() & (~replaced if "built" in table else True)
                how = "the average" if name in MEASURES else "the usual mix"
                self.filled[f"blanks in {name} with an earlier value, or else {how}"] = int(
                    unknown.sum()
                )

    def _count(self, unusable: Mask, reason: str) -> None:
        """`unusable` has a row for each of the table's, and may have a column for each rating."""
        if unusable.any():
            self.dropped[reason] += int(unusable.sum())
            rows = self._numbers[
                self.table.index.to_numpy()[unusable.reshape(len(unusable), -1).any(axis=1)]
            ]
            self.dropped_rows[reason] = sorted({*self.dropped_rows.get(reason, []), *rows.tolist()})

    def _drop(self, unusable: Mask, reason: str) -> None:
        self._count(unusable, reason)
        if unusable.any():
            self.table = self.table[~unusable]


def _place_name(cell: str) -> str:
    return nbi.STATE_NAMES.get(cell, cell)
