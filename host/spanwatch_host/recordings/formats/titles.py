"""Rate, unit and start in the lines of free text above a table."""

import re

from spanwatch_host.reading.delimited_layout import to_number
from spanwatch_host.recordings.columns import SECONDS, is_unit
from spanwatch_host.recordings.formats.notes import NotedRate, Notes
from spanwatch_host.recordings.formats.stamps import zero_padded, zone_in
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.timing import RATE_TOLERANCE
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import OTHER_UNIT, known_unit

_VALUE = (
    r"(?:_(?P<suffix>[a-z]+)| ?[(\[](?P<bracketed>[\w/]+)[)\]])?[\s:=,;\"]+"
    # After a comma, a further one ends the cell.
    r"(?P<number>(?:\d\d?[ \xa0']\d{3}(?!\d)|(?<!,)\d+(?:\.\d{3})?,\d+|\d+|(?=\.\d))(?:\.\d+)?(?:e[-+]?\d+)?)"
    r"(?: ?/ ?(?P<divisor>[1-9]\d*))?[ ,;\t]*(?P<unit>[a-zµμ/]*(?:(?: per)? (?:min|hour))?)"
)
_STATED_RATE = (
    r"\b(?:sampl\w*[ _-]?(?:rate|freq[a-z]*)|abtastrate|odr"
    r"|(?:output[ _-]?data|scan|acquisition|logging|recording|measurement)[ _-]?rate)"
)
_GUESSED_RATE = r"(?:\b(?:data|output|update)[ _-]?|(?<![a-z][ -])\b)rate|\bfs"
"""These may also be a display's or a link's. A baud rate, or any other that says what it is of, is never taken."""
_STATED_STEP = r"\b(?:delta[ _]?t|time[ _]?step|sampl\w*[ _]?(?:interval|period))"
_GUESSED_STEP = r"\bdt"
_STEPS = (_STATED_STEP, _GUESSED_STEP)
_KILOHERTZ = re.compile(r"k(hz|s.*)")
_SLOW = re.compile(r"(?:/|per )(min|h)")
_UNIT = re.compile(r"(?:\b|amplitude)units?(?: of)?[\s:=,;\"]+([^\s,;\"]+)", re.IGNORECASE)
_UNIT_OF_ALL = re.compile(
    r"^\W*(?:data )?units?[ \t:=,;\"]+([^\s,;\"]+)\W*$", re.IGNORECASE | re.MULTILINE
)
_ZONE = re.compile(r"\b(?:time[ _]?zone|utc[ _]?offset)[ \t:=,;\"]+([^\n,;\t\"]+)", re.IGNORECASE)
_DATE = r"(?P<date>\d{1,4}[-/.](?:\d\d?|[a-z]{3})[-/.]\d{1,4})"
_CLOCK = r"(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+|,\d{3}(?!\d))?)?[^\n,;\t\"()]*)"
_KEY_END = r"[\s:=,;\"]+"
_STARTS = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"\b(?:start(?:ed|[ _]?(?:time|date))?|t0){_KEY_END}{_DATE}[T ,;\t]+{_CLOCK}",
        rf"\bstart(?:ed|[ _]?(?:time|date))?{_KEY_END}(?P<date>\d[^\n;\t\":]*) {_CLOCK}",
        rf"\bstart[ _]?date{_KEY_END}{_DATE}\W+start[ _]?time{_KEY_END}{_CLOCK}",
        rf"\bstart[ _]?time{_KEY_END}{_CLOCK}\W+start[ _]?date{_KEY_END}{_DATE}",
        rf"first[ _]sample\w*{_KEY_END}(?P<date>\d{{8}})[T_ ](?P<clock>\d{{6}}(?:\.\d+)?)",
        rf"^\W*(?:time|date|date[ _/]?time|timestamp){_KEY_END}{_DATE}[T ,;\t]+{_CLOCK}",
    )
]


def rate_in(titles: str, decimal: str) -> float | None:
    """None unless a number plainly is the rate or the step: `FS: 2 g` is a full scale. `decimal` is the table's."""
    rate = _noted_rate(titles, decimal)
    return rate.hz if rate else None


def rate_unless_overruled(
    titles: str, decimal: str, options: ReadOptions, *, has_times: bool
) -> float | None:
    """Return the rate in the titles. The user's takes its place if it has only a vague name, such as `Rate`."""
    rate = _noted_rate(titles, decimal)
    if rate and not has_times:
        rate.warn_if_bare(options)
    return rate.unless_overruled(options) if rate else None


def _noted_rate(titles: str, decimal: str) -> NotedRate | None:
    for name in (_STATED_RATE, _STATED_STEP, _GUESSED_RATE, _GUESSED_STEP):
        for found in re.finditer(f"(?P<key>{name}){_VALUE}", titles, re.IGNORECASE):
            if hz := _in_hertz(found, decimal, is_step=name in _STEPS):
                is_guess = name in (_GUESSED_RATE, _GUESSED_STEP)
                return NotedRate(hz, found["key"].lower(), is_guess)
    return None


def _in_hertz(found: re.Match[str], decimal: str, *, is_step: bool) -> float | None:
    unit = (found["suffix"] or found["bracketed"] or found["unit"] or "").lower()
    if not (number := to_number(found["number"], decimal)):
        return None
    number /= int(found["divisor"] or 1)
    if slow := _SLOW.search(unit):
        return number / (60 if slow[1] == "min" else 3600)
    if unit in SECONDS or (not unit and is_step):
        return 1 / (number * SECONDS.get(unit, 1.0))
    if not is_step and (unit == "hz" or not unit or not is_unit(unit)):
        return number * (1000 if _KILOHERTZ.fullmatch(unit) else 1)
    return None


def unit_in(titles: str) -> str | None:
    return next(filter(None, map(known_unit, _UNIT.findall(titles))), None)


def other_unit_in(titles: str) -> str | None:
    """The unit of all the columns, if it is one of something else, as `Units: mm/s` is."""
    return (
        None
        if unit_in(titles)
        else next(filter(OTHER_UNIT.fullmatch, _UNIT_OF_ALL.findall(titles)), None)
    )


def start_in(titles: str, options: ReadOptions, name: str) -> float | None:
    titles = zero_padded(titles)
    found = next(filter(None, (pattern.search(titles) for pattern in _STARTS)), None)
    if not found:
        return None
    stamp = f"{found['date']} {found['clock'].strip()}"
    start = Notes({"start": stamp}).start(options, name)
    return start and start - zone_in(zone_title(titles), stamp, options.day_first)


def zone_title(titles: str) -> str:
    """What a line such as `Time zone: +02:00` says, spelled as in a heading."""
    return f"({found[1]})" if (found := _ZONE.search(titles)) else ""


def check_same_rate(text: str, rate_hz: float, decimal: str, name: str) -> None:
    """A logger that is set anew may go on in the same file, under new titles."""
    if "#" in text or "%" in text:
        for comment in set(re.findall(r"^[ \t]*[#%].*", text, re.MULTILINE)):
            if (other_hz := rate_in(comment, decimal)) and abs(
                other_hz / rate_hz - 1
            ) > RATE_TOLERANCE:
                raise InputError(
                    f"{name} begins at {rate_hz:g} Hz, but further down says {comment[:60]!r}. Split the file there."
                )
