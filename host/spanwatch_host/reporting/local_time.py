"""The site's time zone, in which pages, messages and reports give times, and in which people's times are read.

A process serves one site, so the zone is the process's, as the system's own is.
"""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from spanwatch_host.reading.times import parse_moment
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import MAX_TIME

_zone = ZoneInfo("UTC")


def zone_named(name: str) -> ZoneInfo:
    """With no name, the machine's, or UTC if that has no name: a hub must start all the same."""
    from tzlocal import get_localzone_name

    try:
        return ZoneInfo(name or get_localzone_name() or "UTC")
    except (LookupError, ValueError, OSError) as error:
        if not name:
            return ZoneInfo("UTC")
        raise InputError(
            f"{name!r} is not a known time zone. Write it as Europe/Zurich or America/Toronto."
        ) from error


def use_zone(name: str) -> None:
    global _zone
    _zone = zone_named(name)


def zone_key() -> str:
    return _zone.key


def zone_name() -> str:
    return zone_key().removeprefix("Etc/")


def local(moment: float) -> datetime:
    return datetime.fromtimestamp(min(max(moment, 0), MAX_TIME), _zone)


def zone_at(moment: float) -> tuple[str, float]:
    """Its short name, such as CEST or UTC+03, and how many seconds it is ahead of UTC."""
    there = local(moment)
    name = there.tzname() or ""
    return name if name.isalpha() else f"UTC{name}", (
        there.utcoffset() or timedelta()
    ).total_seconds()


def in_local(moment: float | None) -> str:
    return "" if moment is None else f"{local(moment):%Y-%m-%d %H:%M} {zone_at(moment)[0]}"


def day_of(moment: float) -> date:
    return local(moment).date()


def start_of(day: date) -> float:
    return datetime.combine(day, time(), _zone).timestamp()


def as_end(moment: float | None) -> str:
    """For after "until". Midnight is the end of the day before it."""
    if moment is not None and moment == start_of(day_of(moment)):
        return f"the end of {day_of(moment - 1)}"
    return in_local(moment)


def read_moment(given: float | str, *, as_an_end: bool = False) -> float:
    """A Unix time, or ISO 8601, which is local unless it says. As an end, a day is included."""
    if not isinstance(given, str):
        return given
    with suppress(ValueError, OverflowError):
        return start_of(date.fromisoformat(given) + timedelta(as_an_end))
    moment = parse_moment(given)
    return moment.replace(tzinfo=moment.tzinfo or _zone).timestamp()
