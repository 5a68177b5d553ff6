"""Watches the folder, waits until each new file is whole, and enters it in the ledger with its time."""

import hashlib
import math
import sqlite3
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from spanwatch_host.following.folders import Folder, Stamp
from spanwatch_host.following.ledger import Change, Ledger, LedgerRow, Outcome
from spanwatch_host.following.notices import Notice, Notices
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.recordings.finding import is_wanted, natural_order, open_files
from spanwatch_host.recordings.formats import format_of
from spanwatch_host.recordings.formats.packed import is_packed
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.errors import InputError

SETTLE_S = 3.0
"""A file is opened once it has stayed as it is for this long."""
PATIENCE_S = 30.0
"""One that then looks unfinished has until it has stayed so for this long."""
_REST = 4
"""A poll is followed by a pause of so many times its length, unless a file falls due sooner."""
_SHORT = 0.95
"""A recording that is shorter than this share of the logger's usual one looks unfinished."""
_MOST_AHEAD_S = DAY_S
"""More than any time zone explains. To judge such a file would make all that follow it late."""


@dataclass
class Habits:
    """What this logger's whole files look like."""

    duration_s: float = 0.0
    is_regular: bool = False
    """Whether the last two were equally long."""
    ends_its_lines: bool = True


@dataclass
class _Pending:
    """A file that is new or has changed. Times are on the monotonic clock."""

    stamp: Stamp
    changed_at: float
    due: float
    has_moved: bool = False
    """Whether it has changed while it was watched."""
    failure: OSError | None = None
    """What last kept it from being read."""
    is_told_unreadable: bool = False


class Arrivals:
    def __init__(
        self, folder: Folder, ledger: Ledger, options: ReadOptions, notices: Notices
    ) -> None:
        self.last_found_at = -math.inf
        """When a recording last appeared, on the monotonic clock."""
        self.listed_time = 0.0
        """When the folder was last listed, as Unix time."""
        self.admits_new = True
        self._folder = folder
        self._ledger = ledger
        self._options = options
        self._notices = notices
        self._known = ledger.stamps()
        self._habits = ledger.recall(Habits)
        self._pending: dict[str, _Pending] = {}
        self._ripe: deque[str] = deque()
        self._newest: deque[str] = deque(maxlen=64)
        """The latest to be entered, which are the likeliest to grow."""
        self._side_files = [each for each in (options.temperature, options.stations) if each]
        self._poll_due = 0.0
        self._reached_at: float | None = None
        self._has_told_outage = False

    @property
    def is_surveying(self) -> bool:
        return bool(self._ripe)

    def is_expecting(self, *, before: str | None = None, only_still: bool = False) -> bool:
        """Tell whether a recording is on its way: any, one that is named `before` this, or one that lies still."""
        limit = None if before is None else natural_order(Path(before))
        return any(
            is_wanted(self._folder.root / name)
            and (limit is None or natural_order(Path(name)) < limit)
            and not isinstance(pending.failure, PermissionError)
            and not (only_still and (pending.has_moved or pending.failure))
            for name, pending in self._pending.items()
        )

    def reconsider(self) -> None:
        """Take up again the files that could not be used."""
        self._ledger.forget_refusals()
        known = self._ledger.stamps()
        now = time.monotonic()
        for name in self._known.keys() - known.keys():
            self._pending.setdefault(name, _Pending(self._known[name], now, now))
        self._known = known

    def poll(self) -> None:
        """List the folder if that is due. Raises `InputError` if it has never been in reach."""
        started = time.monotonic()
        if started < self._poll_due or self._ripe:
            return
        try:
            stamps = self._folder.scan({*self._pending, *self._newest})
        except OSError as error:
            self._note_outage(error)
            return
        now = time.monotonic()
        self.listed_time = time.time()
        self._reached_at = now
        self._has_told_outage = False
        self._poll_due = now + max(self._folder.poll_s, (now - started) * _REST)
        self._pending = {name: each for name, each in self._pending.items() if name in stamps}
        for name, stamp in stamps.items():
            if stamp != self._known.get(name) or name in self._pending:
                self._note(name, stamp, now)
        ripe = [name for name, each in self._pending.items() if each.due <= started]
        self._ripe.extend(sorted(ripe))
        dues = (each.due for each in self._pending.values() if each.due > started)
        self._poll_due = min(self._poll_due, min(dues, default=math.inf))

    def survey_one(self) -> LedgerRow | None:
        """Open the next file that has settled, and give its row, unless it must wait longer."""
        name = self._ripe.popleft()
        pending = self._pending[name]
        try:
            row = self._survey(name, pending)
        except OSError as error:
            self._note_failure(name, pending, error)
            return None
        self._folder.release(name, is_needed_again=row is None or row.outcome is Outcome.WAITING)
        if row is not None:
            del self._pending[name]
            self._known[name] = row.stamp
            self._newest.append(name)
            self._ledger.put(row)
        return row

    def retry(self, row: LedgerRow, error: OSError) -> None:
        """Take back a file that was out of reach when its turn came."""
        self._ledger.forget(row.name)
        del self._known[row.name]
        now = time.monotonic()
        self._pending[row.name] = _Pending(row.stamp, now, now)
        self._note_failure(row.name, self._pending[row.name], error)

    def _note_failure(self, name: str, pending: _Pending, error: OSError) -> None:
        if not pending.is_told_unreadable:
            pending.is_told_unreadable = True
            path = self._folder.root / name
            message = f"{path} cannot be read ({error.strerror or error}). It is tried again while it is there."
            self._notices.add(Notice.UNREADABLE, message)
        pending.failure = error
        pending.due = time.monotonic() + PATIENCE_S

    def is_changing(self, name: str) -> bool:
        return name in self._pending

    def _note(self, name: str, stamp: Stamp, now: float) -> None:
        pending = self._pending.get(name)
        if pending is None and not self.admits_new:
            return
        if pending is None:
            self._pending[name] = _Pending(stamp, now, now + SETTLE_S)
            self.last_found_at = now
        elif pending.stamp != stamp:
            self._pending[name] = _Pending(stamp, now, now + SETTLE_S, has_moved=True)

    def _note_outage(self, error: OSError) -> None:
        message = f"{self._folder.label} cannot be listed ({error.strerror or error})."
        if self._reached_at is None:
            raise InputError(message) from None
        now = time.monotonic()
        self._poll_due = now + SETTLE_S
        for pending in self._pending.values():
            pending.failure = error
        if now - self._reached_at > PATIENCE_S and not self._has_told_outage:
            self._has_told_outage = True
            self._notices.add(Notice.FOLDER, f"{message} Its files will be judged when it is back.")

    def _survey(self, name: str, pending: _Pending) -> LedgerRow | None:
        stamp = pending.stamp
        earlier = self._ledger.row(name)
        path = self._folder.root / name
        unread = LedgerRow(name, stamp, Outcome.UNREAD)
        if any(path.resolve() == each.resolve() for each in self._side_files):
            return unread
        if not is_wanted(path):
            if earlier is None:
                self._notices.add(Notice.OTHER, f"{path} is no recording, by its name.")
            return unread

        self._folder.fetch(name, stamp)
        digest = _digest(path, stamp.size)
        if earlier and earlier.digest == digest:
            return replace(earlier, stamp=stamp)
        passed_over: list[str] = []
        try:
            with blaming(path):
                start, end = self._time_of(path, passed_over)
        except InputError as error:
            if isinstance(error.__cause__, ModuleNotFoundError):
                self._ledger.set_part("setting", b"")  # The next run tries it again.
            elif self._waits(pending):
                return None
            self._notices.add(Notice.UNREADABLE, f"A file was not judged. {error}")
            return replace(unread, digest=digest)
        change = _change(earlier, path)
        ends_its_lines = _ends_its_lines(path)
        habits = self._habits
        is_short = habits.is_regular and end - start < _SHORT * habits.duration_s
        if (is_short or (habits.ends_its_lines and not ends_its_lines)) and self._waits(pending):
            return None
        for reason in passed_over:
            self._notices.add(Notice.OTHER, reason)
        if change is Change.NONE:
            is_regular = math.isclose(end - start, habits.duration_s, rel_tol=1 - _SHORT)
            self._habits = Habits(end - start, is_regular, ends_its_lines)
        elif change is Change.GROWN:  # The next file will be given time to get as long.
            self._habits = Habits(max(end - start, habits.duration_s), True, ends_its_lines)
        self._ledger.keep(self._habits)
        return LedgerRow(name, stamp, Outcome.WAITING, digest, start, end, time.time(), change)

    def _time_of(self, path: Path, passed_over: list[str]) -> tuple[float, float]:
        files = open_files(path, self._options, lambda _, reason: passed_over.append(reason))
        for file in files:
            if file.recording.start is None:
                raise InputError(
                    f"{file.path} has no date, so it has no place among the others. "
                    "Put its start in its name: 2026-05-01T1200."
                )
            check_date(str(file.path), file.start)
        start = min(file.start for file in files)
        end = max(file.start + file.duration_s for file in files)
        return start, end

    def _waits(self, pending: _Pending) -> bool:
        """Give a file that looks unfinished the rest of its time, if it has any left."""
        now = time.monotonic()
        still_s = max(now - pending.changed_at, time.time() - pending.stamp.modified)
        pending.due = now + PATIENCE_S - still_s
        return still_s < PATIENCE_S


def check_date(name: str, moment: float) -> None:
    if moment < 0:
        raise InputError(f"{name} is dated before 1970. Set the logger's clock.")
    if (ahead_s := moment - time.time()) > _MOST_AHEAD_S:
        raise InputError(
            f"{name} is dated {ahead_s / DAY_S:,.0f} days ahead. Set the logger's clock."
        )


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Make any failure of a reader the file's own, since a restart would meet that file again."""
    try:
        yield
    except (InputError, OSError, sqlite3.Error):
        raise
    except ModuleNotFoundError as error:
        raise InputError(
            f"{name} needs the library {error.name}. Install it, and restart."
        ) from error
    except Exception as error:
        raise InputError(f"{name} could not be read ({error!r}).") from error


def _change(earlier: LedgerRow | None, path: Path) -> Change:
    if earlier is None or not (earlier.outcome is Outcome.JUDGED or earlier.change):
        return Change.NONE
    is_appended = _digest(path, earlier.stamp.size) == earlier.digest
    return Change.GROWN if is_appended and earlier.change != Change.REWRITTEN else Change.REWRITTEN


def _digest(path: Path, size: int) -> bytes:
    """Hash the first `size` bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(min(size - file.tell(), 1 << 20)):
            digest.update(piece)
    return digest.digest()[:16]


def _ends_its_lines(path: Path) -> bool:
    """Tell that a file is no text that breaks off within a line."""
    if is_packed(path) or format_of(path) not in ("text", "lvm"):
        return True
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2, 0))
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
