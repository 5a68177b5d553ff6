"""A queue of encoded messages in one SQLite database."""

import heapq
import sqlite3
import zlib
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spanwatch_edge.uplink.pages import PAGE_BYTES, Pages, Row
from spanwatch_shared.protocol.messages import NewerFormatError
from spanwatch_shared.protocol.topics import ACKNOWLEDGED, Kind

FORMAT = 1

# These, to the letter, mark the format: its number alone may be a flipped bit. A new format must change them.
_SCHEMA = (
    "CREATE TABLE letters "
    "(id INTEGER PRIMARY KEY, kind TEXT, subject TEXT, run BLOB, seq INTEGER, entry BLOB, crc INTEGER)",
    "CREATE INDEX letters_by_kind ON letters (kind, id)",
)
_LOG_BYTES = 5_000_000
_MOST_UNCOMMITTED = 1000
_COLUMNS = "kind, subject, run, seq, entry"


class OutboxEntry(NamedTuple):
    kind: str
    subject: str
    """Alerts on one subject may be merged when the outbox is full."""
    run: bytes
    seq: int
    encoded: bytes
    """The `Entry`, as JSON."""


class Spool:
    """Methods raise `sqlite3.DatabaseError` when the disk is full or the file is corrupt."""

    def __init__(self, path: Path | None) -> None:
        self.unreadable = 0
        self._done: set[int] = set()
        self._first: dict[str, int] = {}
        uncommitted = _inspect(path) if path and path.exists() else []
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False)
        try:
            self._prepare(path)
            with suppress(
                sqlite3.OperationalError
            ):  # A full disk must not keep the rest from being sent.
                self.add(entry for row_id, entry in uncommitted if row_id >= self._next_id)
        except BaseException:
            self._db.close()
            raise

    def __len__(self) -> int:
        return self._count - len(self._done)

    def add(self, entries: Iterable[OutboxEntry]) -> None:
        """Commit `entries`, and with them the removal of those delivered: one write to the SD card, not two."""
        rows = [(self._next_id + i, *entry, _crc(entry)) for i, entry in enumerate(entries)]
        with self._db:
            gone = self._db.executemany(
                "DELETE FROM letters WHERE id = ?", ((each,) for each in self._done)
            ).rowcount
            self._db.executemany("INSERT INTO letters VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        self._next_id += len(rows)
        self._count += len(rows) - gone
        self._done.clear()

    def prove_writable(self) -> None:
        self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def oldest(self, kind: Kind, limit: int) -> dict[int, OutboxEntry]:
        """Up to `limit` waiting entries by their id, all of one run."""
        found: dict[int, OutboxEntry] = {}
        query = f"SELECT id, {_COLUMNS}, crc FROM letters WHERE kind = ? AND id >= ? ORDER BY id"
        for row_id, *columns, crc in self._db.execute(
            query, (kind.value, self._first.get(kind, 0))
        ):
            if row_id in self._done:
                continue
            entry = OutboxEntry(*columns)
            if _crc(entry) != crc:
                self.unreadable += 1
                self._done.add(row_id)
                continue
            if found and (len(found) == limit or entry.run != next(iter(found.values())).run):
                break
            found[row_id] = entry
        self._first[kind] = next(iter(found), self._next_id)
        return found

    def forget(self, ids: Iterable[int]) -> None:
        query = "SELECT 1 FROM letters WHERE id = ?"
        self._done.update(each for each in ids if self._db.execute(query, (each,)).fetchone())

    @property
    def unswept(self) -> int:
        return len(self._done)

    def size_bytes(self) -> int:
        pages, free, size = (
            self._pragma(name) for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size

    def drop_captures(self) -> int:
        """Drop some pieces of raw signal, those of shocks and alarms last; how many went."""
        return self._delete(
            "SELECT id FROM letters WHERE kind = 'captures' ORDER BY subject IN ('event', 'alarm'), id LIMIT 50"
        )

    def thin_reports(self) -> int:
        """Drop every second report of the older half; how many went."""
        return self._delete(
            """SELECT id FROM (SELECT id, row_number() OVER (ORDER BY id) AS place FROM letters WHERE kind = 'reports')
            WHERE place % 2 = 0 AND place <= (SELECT count(*) / 2 FROM letters WHERE kind = 'reports')"""
        )

    def merge_alerts(self) -> int:
        """Keep only the first and the last alert on each subject; how many went."""
        return self._delete(
            """SELECT id FROM letters WHERE kind = 'alerts'
            EXCEPT SELECT min(id) FROM letters WHERE kind = 'alerts' GROUP BY subject
            EXCEPT SELECT max(id) FROM letters WHERE kind = 'alerts' GROUP BY subject"""
        )

    def close(self) -> None:
        self._db.close()

    def _prepare(self, path: Path | None) -> None:
        # An exclusive lock spares WAL its shared-memory file, which a full disk could not hold.
        for setting in (
            "locking_mode = EXCLUSIVE",
            "synchronous = FULL",
            "cache_size = -256",
            "temp_store = MEMORY",
        ):
            self._db.execute(f"PRAGMA {setting}")
        # Otherwise the log keeps the size of the largest transaction, which is the thinning of a full outbox.
        self._db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        self._db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        self._db.execute(
            "PRAGMA secure_delete = ON"
        )  # Otherwise `salvage` finds all that was ever delivered.
        found = self._pragma("user_version")
        schema = tuple(
            text for (text,) in self._db.execute("SELECT sql FROM sqlite_master ORDER BY rowid")
        )
        if found > FORMAT and schema != _SCHEMA:
            raise NewerFormatError(
                f"{path} has format {found}; this Spanwatch reads {FORMAT}. Upgrade the node."
            )
        self._db.execute("PRAGMA journal_mode = WAL")
        if found == 0 and not schema and self._pragma("page_count") <= 1:
            self._db.executescript(
                ";".join(["BEGIN", *_SCHEMA, f"PRAGMA user_version = {FORMAT}", "COMMIT"])
            )
        elif (found, schema) != (FORMAT, _SCHEMA):
            raise sqlite3.DatabaseError("its first page is damaged")
        if self._db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("database disk image is malformed")
        count, last_id = self._db.execute(
            "SELECT count(*), coalesce(max(id), 0) FROM letters"
        ).fetchone()
        self._count: int = count
        self._next_id: int = last_id + 1

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])

    def _delete(self, selection: str) -> int:
        with self._db:
            gone = self._db.execute(f"DELETE FROM letters WHERE id IN ({selection})").rowcount
        self._count -= gone
        return gone


def salvage(path: Path) -> Iterator[OutboxEntry]:
    """Yield the entries of a corrupt spool that have their checksum, oldest first. Some may have been delivered."""
    with closing(Pages(path)) as pages:
        found = array("q")  # A full outbox's entries would not fit in memory.
        for row in pages.rows():
            if entry := _entry_in(row):
                found.extend((row.id, _crc(entry), row.place))
        table = np.frombuffer(found, np.int64).reshape(-1, 3)
        _, firsts = np.unique(table[:, :2], axis=0, return_index=True)
        for place in table[firsts, 2]:
            if entry := _entry_in(pages.row_at(int(place))):
                yield entry


def _entry_in(row: Row) -> OutboxEntry | None:
    match row.values:
        case [_, bytes(kind), bytes(subject), bytes(run), int(seq), bytes(encoded), crc]:
            entry = OutboxEntry(
                kind.decode(errors="replace"), subject.decode(errors="replace"), run, seq, encoded
            )
            if entry.kind in ACKNOWLEDGED and _crc(entry) == crc:
                return entry
    return None


def _inspect(path: Path) -> list[tuple[int, OutboxEntry]]:
    """Look before SQLite does, since it discards a log that it cannot follow. Return the uncommitted entries, by id."""
    with closing(Pages(path)) as pages:
        if pages.would_mislead_sqlite():
            raise sqlite3.DatabaseError("its header or its log is damaged")
        entries = ((row.id, entry) for row in pages.uncommitted_rows() if (entry := _entry_in(row)))
        return sorted(set(heapq.nlargest(_MOST_UNCOMMITTED, entries)))


def _crc(entry: OutboxEntry) -> int:
    try:
        return zlib.crc32(b"%b%d%b" % (entry.run, entry.seq, entry.encoded))
    except TypeError:  # A flipped bit can change a column's type.
        return -1
