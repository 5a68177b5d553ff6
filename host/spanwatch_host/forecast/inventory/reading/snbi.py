"""FHWA's Specifications for the National Bridge Inventory (SNBI): its item codes, and its JSON submittals."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
import pandas as pd

from spanwatch_shared.errors import InputError

ITEMS = {
    "id": "BID01", "former_id": "BID03", "jurisdiction": "BL01", "county": "BL02", "region": "BL04",
    "latitude": "BL05", "longitude": "BL06", "place": "BL11", "name": "BF03 BID02", "crosses": "BF03B",
    "feature_location": "BF02", "year": "BIE02 BIE03", "inspection_type": "BIE01",
    "deck": "BC01", "superstructure": "BC02", "substructure": "BC03", "culvert": "BC04", "overall": "BC13",
    "built": "BW01", "repaired": "BW02", "length_m": "BG02 BG01", "span_m": "BG03", "width_m": "BG05",
    "approach_width_m": "BG09", "area_m2": "BG15", "work": "BW03", "minor_repair": "BW02B", "revised": "BIE02B",
    "spans": "BSP02", "material": "BSP04", "form": "BSP05", "design": "BSP06", "lanes": "BH08", "traffic": "BH09",
}  # fmt: skip
"""Each field's items, the likeliest first.

Those that end in B are no items. They hold what a submittal lists apart: the names of the features below, the year of
the last minor repair, and the date of an inspection of one part that followed the routine one.
"""
CARRIED = ("c", "t", "l")
"""The locations of a feature on the bridge: on its only level, its top level or a lower one."""

_ITEM = re.compile(r"(?<![a-z\d])b[._ ]?([a-z]{1,2})[._ ]?(\d\d)(?:(?![a-z\d])|(b)$)")
_WHOLE_INSPECTION = re.compile(r"0?[12]\b|initial|routine", re.IGNORECASE)
_MAJOR_WORK = re.compile(r"\b(BR1|IP[13]|(DK|SP|SB|CU)[12])\b", re.IGNORECASE)
"""Replacement, widening, strengthening, and major rehabilitation of a component."""
_MINOR_WORK = re.compile(r"\b((DK|SP|SB|CU)3|(DK|CU)4)\b", re.IGNORECASE)
"""Minor rehabilitation and overlays. Sealing, coating, joints, bearings and railings restore no rated component."""
# By a code's first letters, in the words of the older layout, so that both count as one category.
_MATERIALS = {
    "c0[345]|cp": "prestressed concrete", "c": "concrete", "s": "steel", "t": "wood or timber", "m": "masonry",
    "a|i": "aluminum, wrought iron or cast iron", "": "other",
}  # fmt: skip
_DESIGNS = {
    "s": "slab", "g0[3-6]": "tee beam", "g0[78]": "channel beam", "g09|g10": "girder and floorbeam system",
    "g": "stringer/multi-beam or girder", "b02": "box beam or girders - multiple", "b04": "segmental box girder",
    "b": "box beam or girders - single or spread", "f02|p": "culvert", "f": "frame", "t01": "truss - deck",
    "t": "truss - thru", "a0[45]": "arch - thru", "a": "arch - deck", "l01": "suspension", "l": "stayed girder",
    "m01": "movable - lift", "m02": "movable - bascule", "m03": "movable - swing", "": "other",
}  # fmt: skip
_NEEDED = {item for items in ITEMS.values() for item in items.split()}

_Record = dict[str, Any]


def item(heading: str) -> str:
    """BC01 from `B.C.01 - Deck Condition Rating`; empty if the heading has no item code."""
    match = _ITEM.search(heading.casefold())
    return f"B{''.join(match.groups(''))}".upper() if match else ""


def material(code: str) -> str:
    return _named(code, _MATERIALS)


def design(code: str) -> str:
    return _named(code, _DESIGNS)


def form(code: str) -> str:
    return code and ("continuous" if code[0] in "23c" else "simple")


def is_whole(inspection_type: str) -> bool:
    """Tell the initial and the routine inspection from those that look at one part, or at one damage."""
    return bool(_WHOLE_INSPECTION.match(inspection_type))


def repair(work: str) -> str:
    """Class the codes of B.W.03 as a `major` or a `minor` repair, or as none. Work without a code is major."""
    if not work or _MAJOR_WORK.search(work):
        return "major"
    return "minor" if _MINOR_WORK.search(work) else ""


def flatten(text: str, name: str) -> tuple[list[str], pd.DataFrame]:
    """A submittal's items, and a row of text for each bridge under those of them that are used."""
    seen: dict[str, None] = {}
    rows = []
    try:
        for raw in msgspec.json.decode(text, type=list[msgspec.Raw]):
            row = _flat(msgspec.json.decode(raw, type=_Record))
            seen |= dict.fromkeys(row)
            rows.append(
                {key: "" if row[key] is None else str(row[key]) for key in row.keys() & _NEEDED}
            )
    except (msgspec.DecodeError, RecursionError, AttributeError, TypeError) as error:
        raise InputError(
            f"{name} is not an SNBI submittal, which is a JSON list of bridges: {error}."
        ) from error
    return list(seen), pd.DataFrame(rows, dtype="str").fillna("")


def _flat(bridge: _Record) -> _Record:
    """With its last whole inspection, its last repairs, its main spans and the busiest road on it."""
    lists = ("Inspections", "Works", "SpanSets", "Features")
    inspections, works, spans, features = (bridge.pop(name, None) or [] for name in lists)
    carried = [each for each in features if _text(each, "BF02").lower() in CARRIED]
    below = dict.fromkeys(
        _text(each, "BF03") for each in features if _text(each, "BF02").lower() == "b"
    )
    works = [each for each in works if _text(each, "BW02") != _text(bridge, "BW01")]
    inspection = _best(
        inspections, lambda each: (is_whole(_text(each, "BIE01")), _text(each, "BIE02"))
    )
    last_date = max((_text(each, "BIE02") for each in inspections), default="")
    if last_date > _text(inspection, "BIE02"):
        bridge["BIE02B"] = last_date
    for key, kind in (("BW02", "major"), ("BW02B", "minor")):
        if years := [_text(each, "BW02") for each in works if repair(_text(each, "BW03")) == kind]:
            bridge[key] = max(years)
    for chosen in (
        inspection,
        _best(spans, lambda each: _text(each, "BSP01").upper() in ("M01", "C01")),
        _best(carried, lambda each: _text(each, "BH09").zfill(12)),
    ):
        bridge |= chosen
    return bridge | {"BF03B": ", ".join(filter(None, below))}


def _best(records: Iterable[_Record], key: Any) -> _Record:
    return max(records, key=key, default={})


def _text(record: _Record, key: str) -> str:
    return "" if record.get(key) is None else str(record[key]).strip()


def _named(code: str, names: dict[str, str]) -> str:
    return code and next(name for start, name in names.items() if re.match(start, code))
