"""What the whole words of a column's name suggest. `roles` decides whether to believe them."""

import re

from spanwatch_shared.signal.column_words import any_word

_CLOCK = (
    r"(?:unix|local|sys|system|gps|utc|rtc|up|run|real|rel|abs|epoch|elapsed|log|sample|date)?"
    r"time(?:stamp)?(?:s|[mun]s|secs?|utc)?|dates?|datenum|datum|(?:uhr|mess)?zeit(?:stempel|punkt)?"
    r"|epoch|elapsed|utc"
)
_TICKS = r"t|ts|[mun]?secs?|ms|seconds|millis|micros|nanos\w*"
TIME = re.compile(rf"\b(?:{_CLOCK})\b|^(?:{_TICKS})$|^t (?!\d)")
ONLY_TIME = re.compile(rf"(?:(?:{_CLOCK}|{_TICKS}|stamp|s|us|ns) ?)+")
TEMPERATURE = re.compile(
    r"\b(?:(?:air|amb|cpu|int|ext|avg|mean|deck|board)?temp[cfk]?|\w*temp[eé]rat\w*)\b|^tmp$"
)
ACCELERATION = any_word(
    r"(?:lin|raw|user)?acc(?:[xyz]|[els]|el[xyzs]?|eler\w*)?|\w*beschl\w*|acelera\w*|accélér\w*"
    r"|g ?force[xyz]?|^g ?f ?[xyz]$|^ac ?[xyz]"
)
NOTE = any_word(
    r"rssi|covariance|status|flags?|comments?|id$"
    r"|^(?:year|month|day|hour|min|minute|notes?|remarks?|label|lat|latitude|lon|longitude|altitude)$"
    r"|^(?:class|activity|subject|user|crc|checksum|dt|fs|(?:sampl(?:e|ing) ?)?rate)$"
)
COUNTER = re.compile(
    r"(?:index|idx|row|no|nr|sample|seq|sequence|count|counter|record|scan|unnamed 0)(?: ?(?:no|nr|number))?"
)
STATISTIC = any_word("rms|std|magnitude|resultant")
EXTREME = any_word("peak|min|max|absolute")
"""Unlike the words of `STATISTIC`, these are also found in the names of places."""
ALSO_IN_G = re.compile(
    r"\bmag(?:net[a-z]*)?(?: field)?(?: \d+)? ?[xyz]?(?: \d+)?$|^(?:weight|mass|load)$|\bgravity ?[xyz]?$"
)
"""A field in gauss, a mass in grams, and a phone's estimate of where down is."""
AXIS = any_word("[xyz]")
PLACE_AND_AXIS = re.compile(r".*[^\W\d]{3}.* [xyz](?: \d+)?")
