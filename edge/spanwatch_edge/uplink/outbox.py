"""Messages that the hub has not yet stored. They wait on disk, or in memory while the disk will not have them."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from spanwatch_edge.uplink.spool import OutboxEntry, Spool, salvage
from spanwatch_shared.protocol.messages import MAX_MESSAGE_BYTES, Alert, Severity
from spanwatch_shared.protocol.topics import ACKNOWLEDGED, Kind

OUTBOX_FILE = "outbox.db"
MEMORY_BYTES = 3_000_000
RETRY_DISK_S = 10.0
_SWEEP_AT = 2000


@dataclass(frozen=True)
class OutboxBatch:
    """Entries of one run and kind that are sent together."""

    spool: Spool
    entries: dict[int, OutboxEntry]


class Outbox:
    """Never raises for the state of the disk: it tells `say`, and goes on."""

    def __init__(self, folder: Path, limit_bytes: int, say: Callable[[Alert], None]) -> None:
        self.dropped: Counter[str] = Counter()
        self.crowded = False
        """Half full, or waiting in memory."""
        self._path = folder / OUTBOX_FILE
        self._limit_bytes = limit_bytes
        self._say = say
        self._memory = Spool(None)
        self._disk: Spool | None = None
        self._failed_at: float | None = None
        with self._guard():
            self._disk = Spool(self._path)

    def __len__(self) -> int:
        return sum(map(len, self._spools()))

    def add(self, entries: list[OutboxEntry]) -> None:
        if self._failed_at is not None and time.monotonic() - self._failed_at >= RETRY_DISK_S:
            self._return_to_disk()
        if self._failed_at is None and self._disk is not None:
            with self._guard():
                self._disk.add(entries)
                entries = []
                self._make_room(self._disk, self._limit_bytes)
        if entries:
            self._memory.add(entries)
            self._make_room(self._memory, min(self._limit_bytes, MEMORY_BYTES))

    def oldest(self, kind: Kind, limit: int) -> OutboxBatch | None:
        for spool in self._spools():
            with self._guard():
                entries = spool.oldest(kind, limit)
                if spool.unreadable:
                    self.note_loss("corrupt", spool.unreadable, "messages were corrupt on the disk")
                    spool.unreadable = 0
                if entries:
                    fitting = (
                        MAX_MESSAGE_BYTES
                        // 2
                        // max(len(entry.encoded) for entry in entries.values())
                    )
                    return OutboxBatch(spool, dict(islice(entries.items(), max(fitting, 1))))
        return None

    def forget(self, batch: OutboxBatch, ids: Iterable[int]) -> None:
        if batch.spool in self._spools():
            with self._guard():
                batch.spool.forget(ids)
                if batch.spool.unswept >= _SWEEP_AT and (
                    batch.spool is self._memory or self._failed_at is None
                ):
                    batch.spool.add([])

    def close(self) -> None:
        self._return_to_disk()
        for spool in self._spools():
            spool.close()

    def _spools(self) -> list[Spool]:
        return [self._memory] if self._disk is None else [self._disk, self._memory]

    def _return_to_disk(self) -> None:
        with self._guard():
            if self._disk is None:
                self._disk = Spool(self._path)
            self._disk.add([])
            for kind in ACKNOWLEDGED:
                while entries := self._memory.oldest(kind, 500):
                    self._disk.add(entries.values())
                    self._memory.forget(entries)
            # An empty commit writes nothing, so only a real write shows that the disk has room again.
            self._disk.prove_writable()
            self._memory.add([])
            self._failed_at = None

    def _make_room(self, spool: Spool, limit_bytes: int) -> None:
        dropped = thinned = merged = 0
        while spool.size_bytes() > limit_bytes and (gone := spool.drop_captures()):
            dropped += gone
        while spool.size_bytes() > limit_bytes and (gone := spool.thin_reports()):
            thinned += gone
        if spool.size_bytes() > limit_bytes:
            merged = spool.merge_alerts()
        self.crowded = spool is self._memory or spool.size_bytes() > limit_bytes / 2
        if dropped:
            self.note_loss(
                "dropped_captures",
                dropped,
                "pieces of raw signal were dropped from the full outbox",
            )
        if thinned:
            self.note_loss(
                "thinned_reports", thinned, "old reports were thinned out of the full outbox"
            )
        if merged:
            self.note_loss(
                "merged_alerts", merged, "repeated alerts were merged in the full outbox"
            )

    def note_loss(self, cause: str, count: int, what: str) -> None:
        self.dropped[cause] += count
        self._say(
            Alert(cause, Severity.WARNING, f"{self.dropped[cause]} {what} since the node started.")
        )

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            try:
                yield
            except (
                sqlite3.DatabaseError,
                UnicodeDecodeError,
            ) as error:  # SQLite's message may quote a damaged name.
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS:
                    raise
                self._replace_corrupt(error)
        except (sqlite3.DatabaseError, OSError) as error:
            if self._failed_at is None:
                message = f"The outbox cannot be written ({error}). Messages wait in memory; free or change the disk."
                self._say(Alert("disk", Severity.WARNING, message))
            self._failed_at = time.monotonic()

    def _replace_corrupt(self, error: Exception) -> None:
        if self._disk is not None:
            self._disk.close()
            self._disk = None
        aside = self._path.with_name("outbox.corrupt.db")
        for suffix in ("-wal", ""):
            source = Path(f"{self._path}{suffix}")
            target = Path(f"{aside}{suffix}")
            target.unlink(missing_ok=True)
            if source.exists():
                source.replace(target)
        try:
            self._disk = Spool(self._path)
            entries = salvage(aside)
            while some := list(islice(entries, 1000)):
                self._disk.add(some)
        finally:
            saved = 0 if self._disk is None else len(self._disk)
            message = f"The outbox was corrupt ({error}), and is set aside as {aside.name}; {saved} messages were saved."
            self._say(Alert("outbox", Severity.WARNING, message))


_DISK_ERRORS = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_NOMEM,
}
