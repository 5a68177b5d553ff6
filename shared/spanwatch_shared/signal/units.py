"""Units of acceleration, and believable temperatures. Inside Spanwatch every sample is in m/s²."""

import math
import re
import unicodedata

from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.column_words import OTHER_QUANTITY, words_of

GRAVITY = 9.80665
DECIBELS = 10 / math.log(10)
"""In the natural logarithm of a power."""
COUNTS = "counts"
"""The unit of a converter's raw readings, which take a sensitivity to become accelerations."""
COLDEST_C = -70.0
HOTTEST_C = 85.0
"""Loggers write -127, 85, -999 and the like when a thermometer does not answer."""
OTHER_UNIT = re.compile(
    r"[uµμmkc]?(m/m|m|n|pa|strain|ε|t|eps)|[uµμ]e|[mk]?m/[sh]|(deg|°|m?rad)(/s(ec)?)?|dps|rpm|%|%rh|hpa|bar|psi|hz|dbm?",
    re.IGNORECASE,
)
"""Of what is measured beside accelerations."""

_METRES_PER_S2 = {
    "g": GRAVITY,
    "mg": GRAVITY * 1e-3,
    "ug": GRAVITY * 1e-6,
    "m/s2": 1.0,
    "cm/s2": 1e-2,
    "gal": 1e-2,
    "mm/s2": 1e-3,
    "um/s2": 1e-6,
    "nm/s2": 1e-9,
    "ft/s2": 0.3048,
    "in/s2": 0.0254,
}


def known_unit(spelling: str) -> str | None:
    """The usual name of an acceleration unit (`m/s2` for `m/s^2`, `M/S²` or `m s-2`), or None if it is not one."""
    name = (
        unicodedata.normalize("NFKC", spelling)
        .lower()
        .replace("μ", "u")
        .replace("−", "-")
        .replace("sec", "s")
    )
    name = re.sub(r"[\s^*·.'_()]", "", name)
    name = re.sub(r"(/s/s|/ss|s-2|ps2)$", "/s2", name)
    name = {"gs": "g", "ms2": "m/s2"}.get(name, name)
    return name if name in _METRES_PER_S2 else None


def is_other_measurement(name: str, unit: str) -> bool:
    """Whether a column's name or unit shows that it is neither an acceleration nor a temperature."""
    return bool(OTHER_QUANTITY.search(words_of(name)) or OTHER_UNIT.fullmatch(unit))


def metres_per_s2(unit: str) -> float:
    """How many m/s² one `unit` is."""
    name = known_unit(unit)
    if name is None:
        raise InputError(
            f"{unit!r} is not a unit of acceleration. Use one of {', '.join(_METRES_PER_S2)}."
        )
    return _METRES_PER_S2[name]
