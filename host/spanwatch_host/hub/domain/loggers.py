"""A node that follows a logger's files: how long to wait for them, and which of them are its past."""

from dataclasses import dataclass

from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import signal_length
from spanwatch_shared.calendar_units import DAY_S

LONGEST_INTERVAL_S = 7 * DAY_S
"""A node that states a longer one is waited for no longer."""
LONGEST_DELAY_S = 1800.0
"""So much of the time that a file took to reach the hub does not count towards the wait for the next."""
PAST_BEFORE_S = 7 * DAY_S
"""What a logger recorded this long before it was first followed is its past, and no news."""
_BURST_GAP_S = 30.0
"""A burst of reports has ended when none has come for this long."""


@dataclass(frozen=True, slots=True)
class Logger:
    """What the hub knows of the logger that a node follows."""

    interval_s: float
    """The usual time from one arrival of files to the next."""
    followed_since: float
    newest_time: float | None
    """The date of the newest verdict, as the logger recorded it."""
    newest_received: float | None
    has_left: bool
    """Whether the node has stopped in good order, as it does at the end of `--once`."""
    is_behind: bool
    """Whether the node last said that it has old files, or reports of them, still to send."""

    @property
    def wait_s(self) -> float:
        """Give the longest usual wait for files. One that just misses a run of cron comes with the next."""
        return 2 * self.interval_s

    @property
    def waiting_since(self) -> float:
        """Give the time from which the next file is waited for. An old file that comes now does not renew it."""
        if self.newest_time is None:
            return self.followed_since
        return min(self.newest_received or self.newest_time, self.newest_time + LONGEST_DELAY_S)

    def known_until(self, now: float) -> float:
        """Give the time that its files have reached or, if they are overdue, the present."""
        is_overdue = now > self.waiting_since + self.wait_s
        return now if is_overdue else self.newest_time or now

    def is_past(self, time: float) -> bool:
        return time < self.followed_since - PAST_BEFORE_S

    def is_in_burst(self, last_heard: float | None, now: float) -> bool:
        """Say whether more is likely to follow at once on what was heard then."""
        gap_s = min(_BURST_GAP_S, self.interval_s / 2)
        return not self.has_left and (last_heard or 0) > now - gap_s


def bounded_interval(stated_s: float | None) -> float | None:
    """Bound the interval that a node states. With none above 0, it is held to a live sensor's times."""
    if stated_s is None or not stated_s > 0:
        return None
    return min(stated_s, LONGEST_INTERVAL_S)


def explain_stopped_files(logger: Logger, last_seen: float | None) -> str:
    """Say that a logger's files have stopped, and what to check."""
    if logger.newest_time is None:
        found = f"No file of the logger has been judged since {in_local(logger.followed_since)}"
    else:
        found = (
            f"The logger's files have stopped: the newest ends at {in_local(logger.newest_time)}"
        )
    return (
        f"{found}, and they usually come every {signal_length(logger.interval_s)}. "
        f"The node was last heard at {in_local(last_seen)}. "
        "Check the logger, its clock, and that spanwatch follow runs."
    )
