"""The node's wall clock, which may be wrong, beside its uptime, which is not."""

import ctypes
import secrets
import sys
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from spanwatch_shared.protocol.messages import MAX_TIME, Alert, ClockQuality, Severity

JUMP_S = 5.0

_TIME_ERROR = 5
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


@dataclass(frozen=True)
class Moment:
    time: float
    uptime_s: float
    quality: ClockQuality


def now() -> Moment:
    # The quality is read first: a time read before the clock was stepped must not pass as synchronised.
    quality = ClockQuality.SYNCED if is_synchronised() else ClockQuality.UNSYNCED
    return Moment(min(max(time.time(), 0.0), MAX_TIME), _uptime_s(), quality)


def is_synchronised() -> bool:
    """Whether the kernel says that NTP or GPS disciplines the clock."""
    return _libc is not None and _libc.ntp_adjtime(ctypes.create_string_buffer(512)) not in (
        -1,
        _TIME_ERROR,
    )


def boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    except OSError:
        return secrets.token_hex(4)


def spell(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


class ClockWatcher:
    def __init__(self) -> None:
        self.moment = now()

    def check(self) -> Alert | None:
        """Read the clock. An alert, if it has jumped since the last reading."""
        before = self.moment
        self.moment = now()
        return _jump_between(before, self.moment)


def _jump_between(before: Moment, after: Moment) -> Alert | None:
    jump_s = (after.time - before.time) - (after.uptime_s - before.uptime_s)
    if abs(jump_s) < JUMP_S:
        return None
    was_set = before.quality is ClockQuality.UNSYNCED and after.quality is ClockQuality.SYNCED
    message = f"The clock {'was set' if was_set else 'jumped'} by {jump_s:+.0f} s, to {spell(after.time)}."
    return Alert("clock", Severity.INFO if was_set else Severity.WARNING, message)


def behind(last_time: float, moment: Moment) -> Alert | None:
    """An alert if the date is earlier than one that this node has already seen."""
    if moment.time > last_time - JUMP_S:
        return None
    message = f"The date is in the past: the clock says {spell(moment.time)}, but it said {spell(last_time)} before."
    return Alert("clock", Severity.WARNING, message)


def _uptime_s() -> float:
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()
