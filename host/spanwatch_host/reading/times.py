"""Times as users give them. One with no zone is UTC, in options and in files."""

from datetime import UTC, datetime

from spanwatch_shared.errors import InputError


def parse_moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(
            f"{text!r} is not a date. Write it as 2027-05-01 or 2027-05-01T18:00+02:00."
        ) from error


def utc_seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
