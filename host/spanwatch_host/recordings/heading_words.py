"""What the whole words of a column's name suggest. `roles` decides whether to believe them."""

import re

from spanwatch_shared.signal.column_words import any_word

_CLOCK = (
    r"(?:unix|local|sys|system|gps|utc|rtc|up|run|real|rel|abs|epoch|elapsed|log|sample|date)?"
    r"time(?:stamp)?(?:s|[mun]s|secs?|utc)?|dates?|datenum|datum|(?:uhr|mess)?zeit(?:stempel|punkt)?"
    r"|epoch|elapsed|utc|\w*(?:时间|時間|時刻)\w*"
)
_TICKS = r"t|ts|[mun]?secs?|ms|seconds|millis|micros|nanos\w*"
TIME = re.compile(rf"\b(?:{_CLOCK})\b|^(?:{_TICKS})$|^t (?!\d)")
ONLY_TIME = re.compile(rf"(?:(?:{_CLOCK}|{_TICKS}|unix|stamp|s|us|ns)(?: |$))+")
ENDS_IN_TIME = re.compile(r"(?:time(?:stamp)?|zeit)\b")
"""So do `pctime` and `Maritime`, which only their values tell apart."""
TIME_STEP = re.compile(
    r"dt|fs|(?:sampl(?:e|ing) ?)?rate|(?:delta|loop|cycle) (?:time|t)\b.*|time (?:delta|diff|step)\b.*"
)
"""A step of 1 ms, 10 ms or 1000 µs jitters about the same numbers as gravity has."""
TEMPERATURE = re.compile(
    r"\b(?:\w*temp[cfk]?|\w*(?:temp[eé]rat|温度|気温|온도)\w*)\b|^tmp$|^t (?:air|amb|ambient)$"
)
TEMPORARY = re.compile(r"\btemp (?!(?:deg|sensor|air|amb|ambient|in|out|int|ext)\b)[^\W\d]{3}")
"""Before another word, as in `temp_support`, it may be short for that."""
OTHER_TEMPERATURE = any_word(r"dew\w*|feels\w*|apparent|chill|bulb|cpu|die|chip|board")
"""Neither the air's nor the structure's."""
ACCELERATION = any_word(
    r"acc(?:[els]|el[ls]?|eler\w*)?|\w*beschl\w*|acelera\w*|accélér\w*|\w*加速度\w*"
    r"|g ?force[xyz]?|^g ?f ?[xyz]$|^ac ?[xyz]"
)
NOTE = any_word(
    r"rssi|covariance|status|flags?|comments?|id$"
    r"|^(?:year|month|day|hour|min|minute|notes?|remarks?|label|lat|latitude|lon|longitude|altitude)$"
    r"|^(?:class|activity|subject|user|crc|checksum)$"
)
COUNTER = re.compile(
    r"(?:index|idx|row|no|nr|sample|seq|sequence|count|counter|record|scan|unnamed 0)(?: ?(?:no|nr|number))?"
)
STATISTIC = any_word("rms|std|magnitude|resultant")
EXTREME = any_word(r"peak|min|max|absolute(?!.* [xyz]\b)")
"""Unlike the words of `STATISTIC`, these are also found in the names of places."""
ALSO_IN_G = re.compile(
    r"\bmag(?:net[a-z]*)?(?: field)?(?: \d+)? ?[xyz]?(?: \d+)?$|^(?:weight|mass|load)$|(?<!of )\bgravity ?[xyz]?$"
)
"""A field in gauss, a mass in grams, and a phone's estimate of where down is."""
AXIS = any_word("[xyz]")
PLACE_AND_AXIS = re.compile(r".*[^\W\d]{3}.* [xyz](?: \d+)?")
