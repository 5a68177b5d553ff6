"""The National Bridge Inventory's codes, spelled so that FHWA's files and InfoBridge exports join."""

import numpy as np

from spanwatch_shared.arrays import Floats

_STATES = """
01 AL Alabama; 02 AK Alaska; 04 AZ Arizona; 05 AR Arkansas; 06 CA California; 08 CO Colorado; 09 CT Connecticut;
10 DE Delaware; 11 DC District of Columbia; 12 FL Florida; 13 GA Georgia; 15 HI Hawaii; 16 ID Idaho; 17 IL Illinois;
18 IN Indiana; 19 IA Iowa; 20 KS Kansas; 21 KY Kentucky; 22 LA Louisiana; 23 ME Maine; 24 MD Maryland;
25 MA Massachusetts; 26 MI Michigan; 27 MN Minnesota; 28 MS Mississippi; 29 MO Missouri; 30 MT Montana; 31 NE Nebraska;
32 NV Nevada; 33 NH New Hampshire; 34 NJ New Jersey; 35 NM New Mexico; 36 NY New York; 37 NC North Carolina;
38 ND North Dakota; 39 OH Ohio; 40 OK Oklahoma; 41 OR Oregon; 42 PA Pennsylvania; 44 RI Rhode Island;
45 SC South Carolina; 46 SD South Dakota; 47 TN Tennessee; 48 TX Texas; 49 UT Utah; 50 VT Vermont; 51 VA Virginia;
53 WA Washington; 54 WV West Virginia; 55 WI Wisconsin; 56 WY Wyoming; 60 AS American Samoa; 66 GU Guam;
69 MP Northern Mariana Islands; 72 PR Puerto Rico; 78 VI Virgin Islands
"""
_ENTRIES = [entry.strip().split(" ", 2) for entry in _STATES.split(";")]
STATE_NAMES = {
    spelling.lower(): postal for _, postal, name in _ENTRIES for spelling in (postal, name)
}
SOUTHERN = ("AS",)
EASTERN = ("GU", "MP")
_STATE_CODES = {int(code): postal for code, postal, _ in _ENTRIES}

_MATERIALS = [
    "other", "concrete", "concrete continuous", "steel", "steel continuous", "prestressed concrete",
    "prestressed concrete continuous", "wood or timber", "masonry", "aluminum, wrought iron or cast iron",
]  # fmt: skip
_DESIGNS = [
    "other", "slab", "stringer/multi-beam or girder", "girder and floorbeam system", "tee beam",
    "box beam or girders - multiple", "box beam or girders - single or spread", "frame", "orthotropic",
    "truss - deck", "truss - thru", "arch - deck", "arch - thru", "suspension", "stayed girder", "movable - lift",
    "movable - bascule", "movable - swing", "tunnel", "culvert", "mixed types", "segmental box girder",
    "channel beam",
]  # fmt: skip


def state(cell: str) -> str:
    """The postal code. A three-digit state code ends in its FHWA region."""
    if cell.isdecimal():
        return _STATE_CODES.get(int(cell[:2] if len(cell) == 3 else cell[:9]), cell)
    return STATE_NAMES.get(cell, cell)


def is_state(cell: str) -> bool:
    """Tell whether a cell holds a state's name, postal code or two-digit code."""
    is_code = cell.isdecimal() and len(cell) <= 2 and int(cell) in _STATE_CODES
    return is_code or cell in STATE_NAMES


def degrees(packed: Floats) -> Floats:
    """From DDMMSSss. Some rows hold a few digits only, which are no place."""
    whole, rest = np.divmod(np.abs(packed), 1e6)
    return np.where(whole > 0, whole + rest // 1e4 / 60 + rest % 1e4 / 360_000, np.nan)


def material(cell: str) -> str:
    return _named(cell, _MATERIALS).removesuffix(" continuous")


def form(cell: str) -> str:
    """From the material's code, which also says whether the spans are continuous."""
    return cell and ("continuous" if _named(cell, _MATERIALS).endswith("continuous") else "simple")


def design(cell: str) -> str:
    return _named(cell, _DESIGNS)


def _named(cell: str, names: list[str]) -> str:
    return (
        names[int(cell)] if cell.isdecimal() and len(cell) < 3 and int(cell) < len(names) else cell
    )
