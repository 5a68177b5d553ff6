"""Structures and their lists in words, the same in a terminal, a report and the dashboard."""

from collections.abc import Mapping
from typing import Any


def whereabouts(row: Mapping[str, Any]) -> str:
    """Such as `IS 70 EB over PATAPSCO RIVER, 1 MI W OF MD 32, county 005, MD`, from one of `records`."""
    name = row["name"]
    crosses = row["crosses"]
    county = row["county"]
    what = f"{name or ''} over {crosses}".strip() if crosses else name
    county = f"county {county}" if county and county.isdecimal() else county
    return ", ".join(filter(None, [what, row["place"], county, row["jurisdiction"]]))


def group_title(group: str, until: int) -> str:
    return {
        "not_poor": f"Likeliest to be poor in {until}",
        "poor": "Already poor",
        "left_out": "No recent inspection",
    }[group]


def money(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 1000 else f"{amount:.4g}"


def label(row: Mapping[str, Any]) -> str:
    return f"{row['jurisdiction']} {row['id']}".strip()


def last_rating(row: Mapping[str, Any]) -> str:
    return "–" if row["rating"] is None else f"{row['rating']:g} in {row['inspected']}"
