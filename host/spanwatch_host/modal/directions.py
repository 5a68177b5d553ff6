"""The axis that a channel measures along, and its node, where its name states them."""

import re

_UFF_NAME = re.compile(r"(\d{1,9})([+-][XYZ])(?: \(\d+\))?")
"""As the UFF reader names a function: `2-Z` is node 2, downwards."""
_UFF_ROTATION = re.compile(r"\d{1,9}[+-]R[XYZ](?: \(\d+\))?")
_SEED_CODE = re.compile(r"(?:.*\.)?[BCDEFGHLMS][HLNG]([XYZEN])")
_SIGNED_WORD = re.compile(r"(?:.*[\W_])?([+-][xyz])", re.IGNORECASE)
"""As in `deck:-Z`. In `deck-z` the dash only joins two words."""
_LAST_WORD = re.compile(r"(?i:(?:.*[\W\d_]|acc|accel|a)?([xyz]))|.*[a-z]([XYZ])")
_OF_COMPASS = str.maketrans("en", "xy")


def direction_in(name: str) -> str | None:
    """Read `x`, `y` or `z`, with a minus in front if it points the other way. East is x, and north is y."""
    if found := _UFF_NAME.fullmatch(name):
        return found[2].lower().removeprefix("+")
    if found := _SIGNED_WORD.fullmatch(name):
        return found[1].lower().removeprefix("+")
    if found := _SEED_CODE.fullmatch(name):
        return found[1].lower().translate(_OF_COMPASS)
    if found := _LAST_WORD.fullmatch(name):
        return (found[1] or found[2]).lower()
    return None


def node_in(name: str) -> int | None:
    """Read the number of the node, if the channel is named as in a UFF file."""
    found = _UFF_NAME.fullmatch(name)
    return int(found[1]) if found else None


def is_rotation(name: str) -> bool:
    """Tell whether the channel is named as a rotation is in a UFF file: `2+RY`."""
    return bool(_UFF_ROTATION.fullmatch(name))
