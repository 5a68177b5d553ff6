"""The whole words of a column's name, which a file's readers and a node's sources both go by."""

import re
from functools import lru_cache

_WORD_EDGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_LOGGER_WORDS = frozenset(
    """
    time timestamp stamp zeit elapsed epoch uptime unix utc gps ms us ns millis micros nanos msec usec sec secs seconds
    temp temperature deg air ambient amb surface road deck die chip cpu board imu mpu sensor device node int ext in out
    acc accl accel accell acceleration accelerometer lin linear raw user total body rms
    gyr gyro mag magn magnet magnetic field rot rotation rate ang angular angle tilt incl vel disp displ strain lvdt
    load force wind speed gust dir press baro bar hpa rel humid batt battery level pct volt volts
    rssi dbm status code err error flag flags id loop delta
    """.split()  # noqa: SIM905
)
"""What loggers run together, as in `imutemp`. A name that has anything else in it stays whole, as `Windsor` does."""
_FIRST_LETTERS = frozenset("xyz")
_LAST_LETTERS = frozenset(("x", "y", "z", "c", "f", "g", "xg", "yg", "zg"))
"""An axis, or a unit."""
_WHOLE_WORD = re.compile(r"windy|timeout|\w+ing")
_LONGEST_RUN = 32


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    """Spell a name in lower case with a blank between its words: `PeakSt_z2` is `peak st z 2`."""
    runs = _WORD.findall(_WORD_EDGE.sub(" ", name))
    return " ".join(_parted(run.casefold()) for run in runs)


def _parted(run: str) -> str:
    """Put blanks into a run of letters that is made of a logger's words alone."""
    if _WHOLE_WORD.fullmatch(run) or len(run) > _LONGEST_RUN:
        return run
    words = _logger_words(run)
    if not words and run[0] in _FIRST_LETTERS and (rest := _logger_words(run[1:])):
        words = [run[0], *rest]
    return " ".join(words) or run


def _logger_words(run: str) -> list[str]:
    """List the words that make up the whole run, the longest first, or none if there are no such words."""
    for length in range(len(run), 1, -1):
        word = run[:length]
        rest = run[length:]
        if word not in _LOGGER_WORDS:
            continue
        if not rest or rest in _LAST_LETTERS:
            return [word, *rest]
        if later := _logger_words(rest):
            return [word, *later]
    return []


def any_word(words: str) -> re.Pattern[str]:
    """Compile a search for any of these alternatives, as whole words."""
    return re.compile(rf"\b(?:{words})\b")


OTHER_QUANTITY = any_word(
    r"\w*(?:humidity|pressure|velocit|displacement|deflection|gyro)\w*|humid|(?:micro|u)?strain(?:s|ga\w+)?"
    r"|v?batt(?:ery|v|volt\w*)?|wind(?:speed|dir\w*)?|press|lvdt[a-z]?|angular|rotations?|inclin(?!ed)\w*|(?<!\bg )forces?"
    r"|(?:gyr|displ?|tilt|incl|vel|veloc|rot|deflect|^magn?|magnet(?:ic|o|ometer)?)[xyz]?|^magnitude|^[xyz] mag$"
    r"|\w*(?:角速度|角度|湿度|磁场|気圧|气压|应变|位移)\w*"
    r"|^(?:roll|pitch|yaw|quat(?:ernion)?(?: ?[wxyz\d])?|lux|speed|heading|azimuth|distance|angle ?[xyz]?)$"
)
"""What is measured beside accelerations, apart from the temperature."""
