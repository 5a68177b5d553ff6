"""Searches a table of structures, which can have a whole country's."""

import re
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spanwatch_host.forecast.inventory.reading.counties import in_county
from spanwatch_host.hub.domain.search import Search, fold

_LEADS = {"crosses": "over ", "county": "county "}
"""What a page writes before a column's value."""
_WORDS = ("id", "name", *_LEADS, "place", "jurisdiction", "component", "note", "action")
_FIGURES = ("latitude", "longitude", "year", "inspected", "poor_year")
_COUNTY_CODE = re.compile(r"\bcounty\s+([0-9]{3})\b", re.IGNORECASE)
_MARKS = {"second_repair": "second", "guessed_size": "guessed size"}
"""What a page writes where a column is true."""
_SHOWN_DECIMALS = 5
_IN_ALARM = "Needs an inspection: open alarm"

_texts: dict[int, pa.Array] = {}
"""By the id of each table that has been searched, for as long as that table lives."""


def found_in(table: pd.DataFrame, query: str, is_alarmed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the rows that a search finds. The table's text is kept, so the table must not change afterwards."""
    found = np.ones(len(table), bool)
    if named := _COUNTY_CODE.search(query):
        is_inside = in_county(table, named[1])
        # In `Kent County 301`, the number is a road's.
        if is_inside.any() or named[1].startswith("0"):
            found = is_inside.copy()
            query = query.replace(named[0], " ")
    search = Search(query)
    if not search.words or table.empty:
        return found
    if id(table) not in _texts:
        _texts[id(table)] = _text_of(table)
        weakref.finalize(table, _texts.pop, id(table), None)
    for word, pattern in zip(search.words, search.patterns, strict=True):
        has_word = np.asarray(pc.match_substring_regex(_texts[id(table)], pattern))
        found &= has_word | (is_alarmed & Search(word).finds(_IN_ALARM))
    return found


def _text_of(table: pd.DataFrame) -> pa.Array:
    words = [_words(table[name], _LEADS.get(name, "")) for name in _WORDS if name in table]
    words += [
        _words(table[name].map({True: mark, False: ""}), "")
        for name, mark in _MARKS.items()
        if name in table
    ]
    figures = [_figures(table[name]) for name in _FIGURES if name in table]
    return pc.binary_join_element_wise(*words, "\n", *figures, " ", null_handling="replace")


def _words(column: "pd.Series[str]", lead: str) -> pa.Array:
    """Fold a column, each different value once."""
    codes, values = pd.factorize(column)
    folded = [fold(f"{lead}{value}") if value else "" for value in values.tolist()]
    return pa.array(folded, pa.string()).take(pa.array(codes, mask=codes < 0))


def _figures(column: "pd.Series[float]") -> pa.Array:
    codes, values = pd.factorize(column)
    written = [f"{value:.{_SHOWN_DECIMALS}f}" for value in values.tolist()]
    return pa.array(written, pa.string()).take(pa.array(codes, mask=codes < 0))
