"""Whether a column's cells agree with the field that its heading suggests. The user's choice needs no agreement."""

from dataclasses import replace

import numpy as np

from spanwatch_host.forecast.inventory.fields import COMPONENTS, MEASURES
from spanwatch_host.forecast.inventory.reading import nbi, values
from spanwatch_host.forecast.inventory.reading.columns import lacking, plain
from spanwatch_host.forecast.inventory.reading.sheets import Sheet
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_YEARS = ("year", "built", "repaired", "minor_repair")
_NUMBERS = (*MEASURES, "approach_width_m", "area_m2", "age")
_FIRST_ROWS = 10
"""They nearly always settle it, which saves parsing a column twice."""
_LEAST_STATES = 0.9
"""The share of a column's cells that must be states. The rest may be mistyped."""
_CONDITION_STATES = [str(number) for number in range(11)]


def with_agreeing_columns(sheet: Sheet, name: str, scale: Scale | None) -> Sheet:
    """Pass over each column that was taken for its heading alone, and holds something else."""
    columns = sheet.columns
    places = dict(columns.places)
    for field in [field for field in (*_YEARS, *_NUMBERS, "maintained") if field in places]:
        cells = sheet.cells[places[field]]
        if _is_readable(field, cells.iloc[:_FIRST_ROWS], sheet):
            continue
        cells = _filled(cells)
        if cells.empty or _is_readable(field, cells, sheet):
            continue
        del places[field]
        if field in columns.named or lacking(replace(columns, places=places)):
            raise InputError(
                f"{name} has no value of {field} under {columns.heading(field)!r}, but such as {cells.iloc[0]!r}. "
                f"Name another column with `columns` {field}=HEADING."
            )
    for field in _without_ratings(sheet, scale):
        del places[field]
    if _marks_culverts(replace(sheet, columns=replace(columns, places=places))):
        del places["culvert"]
    is_guessed = has_bare_state(sheet) and "jurisdiction" not in columns.named
    if is_guessed and not holds_states(sheet.cells[places["jurisdiction"]]):
        _refuse_shared_ids(sheet, name)
        del places["jurisdiction"]
    return replace(sheet, columns=replace(columns, places=places))


def has_bare_state(sheet: Sheet) -> bool:
    """Tell whether the jurisdiction's heading is `State`, which is as often the condition's as the country's."""
    columns = sheet.columns
    return "jurisdiction" in columns.places and plain(columns.heading("jurisdiction")) == "state"


def holds_states(cells: values.Cells) -> bool:
    """Tell whether the cells are US states. Small numbers alone may as well be condition states."""
    counts = values.labels(_filled(cells), str).value_counts()
    if counts.index.isin(_CONDITION_STATES).all():
        return False
    states = counts[[nbi.is_state(cell) for cell in counts.index]]
    is_numbered = states.index.str.isdecimal().any()
    # Half of all numbers up to 100 are some state's code, so one that is none rules them out.
    return bool(states.sum() >= (1 if is_numbered else _LEAST_STATES) * counts.sum())


def _filled(cells: values.Cells) -> values.Cells:
    return cells[~values.is_blank(cells)]


def _without_ratings(sheet: Sheet, scale: Scale | None) -> list[str]:
    """Find the components whose columns hold only other words, as `Deck` may name a material.

    Where no column has a rating, the words may be grades, so none is given up.
    """
    columns = sheet.columns
    worded = []
    has_rating = False
    for field in columns.places.keys() & set(COMPONENTS):
        cells = sheet.cells[columns.places[field]]
        parts = (cells.iloc[:_FIRST_ROWS], cells)
        if any(np.isfinite(values.ratings(part, sheet.decimal, scale)[0]).any() for part in parts):
            has_rating = True
        elif field not in columns.named and not values.is_blank(cells).all():
            worded.append(field)
    return worded if has_rating else []


def _marks_culverts(sheet: Sheet) -> bool:
    """Tell whether `Culvert` says with 1 or 0 which structures are culverts, beside another column that rates them."""
    columns = sheet.columns
    if "culvert" not in columns.places or "culvert" in columns.named:
        return False
    has_other_rating = len(columns.places.keys() & set(COMPONENTS)) > 1
    if not has_other_rating or columns.heading("culvert").casefold() != "culvert":
        return False
    marks = values.numbers(sheet.cells[columns.places["culvert"]], sheet.decimal)
    return bool(np.isin(marks, (0, 1)).all() and (marks == 0).any())


def _is_readable(field: str, cells: values.Cells, sheet: Sheet) -> bool:
    found: Floats
    if field == "maintained":
        found = values.flags(cells)
    elif field in _YEARS:  # A 0 stands for no year.
        found = np.fmax(values.dates(cells), values.numbers(cells, sheet.decimal))
    else:
        found = values.longest_spans(cells, sheet.decimal)
    return bool(np.isfinite(found).any())


def _refuse_shared_ids(sheet: Sheet, name: str) -> None:
    """Ask what `State` is where it alone tells rows apart, since passing it over would merge them."""
    places = sheet.columns.places
    key = [
        places[field] for field in ("id", "year", "age", "component", "county") if field in places
    ]
    rows = sheet.cells[values.texts(sheet.cells[places["id"]]).notna().to_numpy()]
    states = values.texts(rows[places["jurisdiction"]])
    is_shared = states.groupby([rows[place] for place in key]).transform("nunique") > 1
    if is_shared.any():
        heading = sheet.columns.heading("jurisdiction")
        raise InputError(
            f"{name} has rows of the id {rows[places['id']][is_shared.to_numpy()].iloc[0]!r} and one date that "
            f"differ under {heading!r}. If that is where the structures are, say `columns` jurisdiction={heading}. "
            "If it is their condition, say `columns` jurisdiction=-."
        )
