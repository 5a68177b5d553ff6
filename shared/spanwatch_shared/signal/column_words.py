"""The whole words of a column's name, which a file's readers and a node's sources both go by."""

import re
from functools import lru_cache

_WORD_EDGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"[^\W\d_]+|\d+")


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    """Spell a name in lower case with a blank between its words: `PeakSt_z2` is `peak st z 2`."""
    return " ".join(_WORD.findall(_WORD_EDGE.sub(" ", name))).casefold()


def any_word(words: str) -> re.Pattern[str]:
    """Compile a search for any of these alternatives, as whole words."""
    return re.compile(rf"\b(?:{words})\b")


OTHER_QUANTITY = any_word(
    r"\w*(?:humidity|pressure|velocit|displacement|deflection|gyro)\w*|humid|(?:micro|u)?strain(?:s|ga\w+)?"
    r"|v?batt(?:ery|v|volt\w*)?|wind(?:speed|dir\w*)?|press|lvdt|angular|rotations?|inclin\w*|(?<!\bg )forces?"
    r"|(?:gyr|displ?|tilt|vel|veloc|rot|deflect|^mag|^magn|magnet(?:ic|o|ometer)?)[xyz]?|^magnitude"
    r"|^(?:roll|pitch|yaw|quat(?:ernion)?(?: ?[wxyz\d])?|lux|speed|heading|azimuth|distance|angle ?[xyz]?)$"
)
"""What is measured beside accelerations, apart from the temperature."""
