"""Who is owed which month's report, and when a failed mail is tried again."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from spanwatch_host.reporting.local_time import day_of, start_of
from spanwatch_shared.errors import InputError

MOST_MONTHS_OWED = 12
"""Older reports are not caught up, so that a clock that jumps cannot flood anybody."""
_FIRST_RETRY_S = 60
_LONGEST_RETRY_S = 6 * 3600
_LONGEST_ADDRESS = 254
_ADDRESS = re.compile(r"[a-z0-9_'+=&#-]+(\.[a-z0-9_'+=&#-]+)*@[a-z0-9-]+(\.[a-z0-9-]+)*")


@dataclass(frozen=True, order=True)
class Month:
    """A month in the site's time zone."""

    first: date

    @classmethod
    def at(cls, moment: float) -> "Month":
        return cls(day_of(moment).replace(day=1))

    @property
    def previous(self) -> "Month":
        return Month((self.first - timedelta(1)).replace(day=1))

    @property
    def following(self) -> "Month":
        return Month((self.first + timedelta(31)).replace(day=1))

    @property
    def last(self) -> date:
        return self.following.first - timedelta(1)

    @property
    def end(self) -> float:
        return start_of(self.following.first)

    def __str__(self) -> str:
        return f"{self.first:%Y-%m}"


@dataclass(frozen=True)
class ReportRecipient:
    structure: str
    address: str
    jurisdiction: str | None
    """Chooses the forecast, where the inventory has the structure's id more than once."""
    added: float
    failures: int = 0
    failed: float | None = None
    problem: str = ""
    """These three are of the monthly mails that have failed since one last arrived."""
    mailed: tuple[str, ...] = ()
    """The months whose reports have arrived, in order."""

    def owed(self, now: float) -> list[Month]:
        """List the months that have ended since they were added, and that have not been mailed, oldest first."""
        months = [Month.at(now).previous]
        while len(months) < MOST_MONTHS_OWED:
            months.insert(0, months[0].previous)
        return [each for each in months if each.end > self.added and str(each) not in self.mailed]

    def is_resting(self, now: float) -> bool:
        """Say whether it is too soon to try again. The wait doubles with each failure."""
        if self.failed is None:
            return False
        wait_s = min(_FIRST_RETRY_S << min(self.failures - 1, 20), _LONGEST_RETRY_S)
        return abs(now - self.failed) < wait_s


def read_addresses(text: str) -> list[str]:
    """Read mail addresses that commas, semicolons or spaces part. Case is dropped, so that nobody is listed twice."""
    addresses = [_read_address(each) for each in re.split(r"[\s,;]+", text) if each]
    if not addresses:
        raise InputError("Give a mail address, such as engineer@example.org.")
    return list(dict.fromkeys(addresses))


def _read_address(text: str) -> str:
    name, _, domain = text.lower().rpartition("@")
    try:
        address = f"{name}@{domain[: _LONGEST_ADDRESS + 1].encode('idna').decode()}"
    except UnicodeError:
        address = ""
    if len(address) > _LONGEST_ADDRESS or not _ADDRESS.fullmatch(address):
        raise InputError(
            f"{text[:80]!r} is not a mail address. Write it as engineer@example.org, without a name."
        )
    return address
