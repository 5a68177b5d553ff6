"""Cells as numbers, years and names. Each distinct cell is parsed once."""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import TypeAlias

import numpy as np
import pandas as pd
from dateutil import parser

from spanwatch_host.forecast.inventory.reading.columns import METRES_PER_FOOT
from spanwatch_host.forecast.inventory.scale import NBI, Scale
from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.errors import InputError

Cells: TypeAlias = "pd.Series[str]"

BLANKS = frozenset(
    ["", "n", "na", "n/a", "#n/a", "nan", "null", "none", "not applicable", "-", "--"]
)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} ']\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_PLAIN = {".": re.compile(r"[0-9]{1,14}(\.[0-9]*)?"), ",": re.compile(r"[0-9]{1,14}")}
"""For each decimal mark, the numbers that `float` reads as they are. Nearly all are such."""
_NUMBER = re.compile(r"([-+]?[\d.,][\d.,' ]*(?:e[-+]?\d+)?)\s*(%|m|ft|yr|years?|-\s+[a-z ]+)?")
_RATING_WORDS = {
    "excellent": 9, "very good": 8, "good": 7, "satisfactory": 6, "fair": 5, "poor": 4, "serious": 3, "critical": 2,
    "imminent failure": 1, "failed": 0,
}  # fmt: skip
_YES = dict.fromkeys(("yes", "y", "true", "1", "1.0"), 1.0) | dict.fromkeys(
    ("no", "n", "false", "0", "0.0"), 0.0
)


def texts(cells: Cells) -> Cells:
    """Trimmed, with NaN for an empty cell."""
    trimmed = cells.str.strip()
    if not trimmed.str.isascii().all():
        trimmed = trimmed.str.normalize("NFC").str.replace("\xa0", " ")
    return trimmed.where(trimmed != "")


def labels(cells: Cells, spell: Callable[[str], str | None]) -> Cells:
    codes, distinct = pd.factorize(cells)
    return pd.Series(
        pd.array(
            [spell(_clean(cell).removesuffix(".0")) or None for cell in distinct], dtype="str"
        ).take(codes)
    )


def numbers(cells: Cells, decimal: str) -> Floats:
    codes, distinct = pd.factorize(cells)
    is_plain = _PLAIN[decimal].fullmatch
    found = [
        float(cell) if is_plain(cell) else _number(_clean(cell), decimal)
        for cell in distinct.tolist()
    ]
    return np.array(found, dtype=float)[codes]


def ratings(cells: Cells, decimal: str, scale: Scale | None) -> tuple[Floats, Scale | None]:
    """Read ratings on `scale`, if it is known, and give the scale that their grades or words state.

    Good, fair and poor alone may as well be the National Bridge Inventory's classes of several ratings.
    """
    found = numbers(cells, decimal)
    if scale and scale.grades:
        places = {_clean(grade): place for place, grade in enumerate(scale.grades, 1)}
        graded = _each(cells, lambda cell: places.get(cell.removesuffix(".0"), np.nan))
        # Spanwatch writes grades as their numbers. Among grades, a number is on some other scale.
        return (graded, scale) if np.isfinite(graded).any() else (found, None)
    if scale not in (None, NBI):
        return found, None
    words = _each(
        cells,
        lambda cell: _RATING_WORDS.get(cell.removesuffix(" condition").replace("_", " "), np.nan),
    )
    is_worded = np.isin(words, (9, 8, 6, 3, 2, 1)).any()
    return (np.fmax(found, words), NBI) if is_worded else (found, None)


def metres_per_unit(cells: Cells, otherwise: float) -> Floats:
    """Give the length of the unit that follows each number, or `otherwise` where none does."""
    codes, distinct = pd.factorize(cells)
    ends = distinct.str.normalize("NFKC").str.lower().str.rstrip("\"' \t")
    is_in = [ends.str.endswith("ft"), ends.str.endswith("m")]
    return np.select(is_in, [METRES_PER_FOOT, 1.0], otherwise)[codes]


def longest_spans(cells: Cells, decimal: str) -> Floats:
    """From a number, or from a list such as `Total=64 (1)=12;(2)=19`."""

    def longest(cell: str) -> float:
        spans = [
            _number(span.rstrip(",."), decimal) for span in re.findall(r"\)\s*=\s*([\d.,]+)", cell)
        ]
        return max(spans, default=_number(cell, decimal))

    return _each(cells, longest)


def flags(cells: Cells) -> Floats:
    return _each(cells, lambda cell: _YES.get(cell, np.nan))


def is_blank(cells: Cells) -> Mask:
    return _each(cells, lambda cell: cell in BLANKS) > 0


def dates(cells: Cells, *, month_year: bool = False, short_years: bool = False) -> Floats:
    """Years with their fraction. Whether 01/02/2024 is in January or February only orders a year's inspections.

    With `month_year`, 521 is May 2021. With `short_years`, 21 is 2021, and in such a column 5 is 2005.
    """
    day_first = bool(
        cells.drop_duplicates().str.contains(r"^\s*(?:(?:1[3-9]|[23]\d)[-/]|\d\d?\.\d\d?\.)").any()
    )
    years = _each(cells, lambda cell: _date(cell, day_first, month_year))
    if short_years and ((years >= 10) & (years < 100)).any():
        # A bare 0 stands for no year, unless it is spelled 00.
        short = (years < 100) & ((years > 0) | (cells.str.strip() == "00").to_numpy())
        years = np.where(
            short, years + np.where(2000 + years <= date.today().year, 2000, 1900), years
        )
    return np.where((years >= 1000) & (years < date.today().year + 20), years, np.nan)


def _date(cell: str, day_first: bool, month_year: bool) -> float:
    cell = re.sub(r"^([12])[,. ](\d{3})$", r"\1\2", cell)  # A year formatted as a quantity.
    cell = re.sub(r"^(19|20)([,. ])(\d{3})\2(\d{3})$", r"\1\3\4", cell)  # And so YYYYMMDD.
    if match := re.fullmatch(r"(\d{1,15})(?:[.,]0*)?|(\d{5})[.,]\d+", cell):
        digits = int(match[1] or match[2])
        if month_year and 100 <= digits < 1300:
            return _century(digits % 100) + (digits // 100 - 1) / 12
        if digits < 10_000:
            return digits
        if digits < 100_000:  # A spreadsheet's count of days.
            return _fraction(date(1899, 12, 30) + timedelta(digits))
        if 10**8 <= digits < 10**13:
            return _fraction(
                datetime.fromtimestamp(digits / (1000 if digits >= 10**11 else 1), UTC)
            )
        cell = f"{digits}01" if digits < 10**6 else str(digits)
    if not re.search(r"\d{4}|\d+\W\w+\W\d\d|[a-z]{3}\W\d\d$", cell):
        return np.nan
    if (match := re.fullmatch(r"([0-2]\d)-(?:0\d|1[0-2])-([0-2]\d)", cell)) and match[1] != match[
        2
    ]:
        raise InputError(
            f"the date {cell} could be in 20{match[1]} or 20{match[2]}. Save dates with four-digit years."
        )
    cell = re.sub(r"^([a-z]{3})\W(\d\d)$", r"1 \1 \2", cell)
    try:
        day = parser.parse(
            cell,
            default=datetime(2000, 1, 1),
            dayfirst=day_first and not cell[:4].isdigit(),
            ignoretz=True,
        )
    except (ValueError, OverflowError):
        years = re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", cell)
        return float(years[0]) if len(years) == 1 else np.nan
    return _fraction(day) - (0 if str(day.year) in cell else day.year - _century(day.year % 100))


def _century(year: int) -> int:
    return year + (2000 if 2000 + year <= date.today().year else 1900)


def this_day() -> float:
    """As `dates` gives it, with a day's allowance for time zones."""
    return _fraction(date.today() + timedelta(1))


def _fraction(day: date) -> float:
    return day.year + (day.timetuple().tm_yday - 1) / 366


def _number(cell: str, decimal: str) -> float:
    match = _NUMBER.fullmatch(cell.replace("−", "-"))
    if not match:
        return np.nan
    digits = match[1].strip()
    if _GROUPED[decimal].fullmatch(digits):
        digits = re.sub(rf"[^-\d{decimal}]", "", digits)
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        return np.nan
    return value if abs(value) < 1e15 else np.nan


def _clean(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().strip("\"' ").split())


def _each(cells: Cells, parse: Callable[[str], float]) -> Floats:
    codes, distinct = pd.factorize(cells)
    return np.array([parse(_clean(cell)) for cell in distinct.tolist()], dtype=float)[codes]
