"""What a follower knows of each file, and its checkpoint, in one SQLite database.

One commit holds the files that were judged, the monitor as they left it, and the messages that they gave. So a kill
loses all three or none. The messages enter the outbox afterwards, under numbers by which the hub knows a repeat.
"""

import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from spanwatch_edge.uplink.spool import OutboxEntry
from spanwatch_host.following.folders import Stamp
from spanwatch_shared.protocol.messages import NewerFormatError, decode, encode

T = TypeVar("T")

LEDGER_FILE = "ledger.db"
FORMAT = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE files (
    name BLOB PRIMARY KEY, size INTEGER, modified REAL, outcome TEXT, digest BLOB, start REAL, end REAL, seen REAL,
    change TEXT
) WITHOUT ROWID;
CREATE INDEX files_in_turn ON files (outcome, start);
CREATE TABLE judged (end REAL, start REAL, PRIMARY KEY (end, start)) WITHOUT ROWID;
CREATE TABLE unsent (kind TEXT, subject TEXT, run BLOB, seq INTEGER, entry BLOB);
CREATE TABLE checkpoint (part TEXT PRIMARY KEY, content BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Outcome(StrEnum):
    WAITING = "waiting"
    """It is whole and dated, and waits for its turn."""
    JUDGED = "judged"
    LEFT_OUT = "left_out"
    """Its time had been passed."""
    UNFIT = "unfit"
    """It does not suit the model, at least without a file that may yet come."""
    UNREAD = "unread"


class Change(StrEnum):
    """What has become of a file since it was judged."""

    NONE = ""
    GROWN = "grown"
    REWRITTEN = "rewritten"


@dataclass(frozen=True)
class LedgerRow:
    name: str
    stamp: Stamp
    outcome: Outcome
    digest: bytes = b""
    start: float = 0.0
    end: float = 0.0
    """Roughly. With `start`, the Unix times of its signal."""
    seen: float = 0.0
    change: Change = Change.NONE


class Ledger:
    """Nothing lasts until `commit`. Methods raise `sqlite3.DatabaseError` if the disk fails."""

    def __init__(self, folder: Path) -> None:
        path = folder / LEDGER_FILE
        self._db = sqlite3.connect(path)
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        [found] = self._db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            self._db.close()
            raise NewerFormatError(
                f"{path} has format {found}; this Spanwatch reads {FORMAT}. Upgrade Spanwatch. "
                "Do not delete the file, or the logger's files would be judged twice."
            )
        for setting in ("journal_mode = WAL", "synchronous = FULL"):
            self._db.execute(f"PRAGMA {setting}")
        if not found:
            self._db.executescript(_SCHEMA)

    @property
    def has_changes(self) -> bool:
        return self._db.in_transaction

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()

    def stamps(self) -> dict[str, Stamp]:
        rows = self._db.execute("SELECT name, size, modified FROM files")
        return {os.fsdecode(name): Stamp(size, modified) for name, size, modified in rows}

    def row(self, name: str) -> LedgerRow | None:
        return next(iter(self._rows("name = ?", os.fsencode(name))), None)

    def put(self, row: LedgerRow) -> None:
        facts = (row.outcome, row.digest, row.start, row.end, row.seen, row.change)
        self._db.execute(
            "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (os.fsencode(row.name), *row.stamp, *facts),
        )

    def earliest_waiting(self) -> LedgerRow | None:
        return next(iter(self._rows("outcome = ? ORDER BY start LIMIT 1", Outcome.WAITING)), None)

    def starting_between(self, first: float, last: float, limit: int) -> list[LedgerRow]:
        """List the files that may yet be judged and start in this time, earliest first."""
        return self._rows(
            "outcome IN (?, ?) AND start BETWEEN ? AND ? ORDER BY start LIMIT ?",
            *(Outcome.WAITING, Outcome.UNFIT, first, last, limit),
        )

    def forget(self, name: str) -> None:
        self._db.execute("DELETE FROM files WHERE name = ?", (os.fsencode(name),))

    def forget_refusals(self) -> None:
        """Have the files that could not be used taken as new."""
        self._db.execute(
            "DELETE FROM files WHERE outcome IN (?, ?)", (Outcome.UNFIT, Outcome.UNREAD)
        )

    def note_judged(self, start: float, end: float) -> None:
        self._db.execute("INSERT OR IGNORE INTO judged VALUES (?, ?)", (end, start))

    def was_judged(self, time: float) -> bool:
        query = "SELECT start <= ?1 FROM judged WHERE end > ?1 ORDER BY end LIMIT 1"
        return any(inside for (inside,) in self._db.execute(query, (time,)))

    def unsent(self) -> list[OutboxEntry]:
        return [
            OutboxEntry(*row) for row in self._db.execute("SELECT * FROM unsent ORDER BY rowid")
        ]

    def set_unsent(self, entries: Iterable[OutboxEntry]) -> None:
        self._db.execute("DELETE FROM unsent")
        self._db.executemany("INSERT INTO unsent VALUES (?, ?, ?, ?, ?)", entries)

    def part(self, name: str) -> bytes | None:
        found = self._db.execute("SELECT content FROM checkpoint WHERE part = ?", (name,))
        return next((content for (content,) in found), None)

    def set_part(self, name: str, content: bytes) -> None:
        self._db.execute("INSERT OR REPLACE INTO checkpoint VALUES (?, ?)", (name, content))

    def recall(self, kind: type[T]) -> T:
        """Give the checkpoint's record of this kind, or a new one."""
        content = self.part(kind.__name__)
        return decode(kind, content) if content else kind()

    def keep(self, record: object) -> None:
        self.set_part(type(record).__name__, encode(record))

    def _rows(self, condition: str, *values: Any) -> list[LedgerRow]:
        found = self._db.execute(f"SELECT * FROM files WHERE {condition}", values)
        return [
            LedgerRow(
                os.fsdecode(name),
                Stamp(size, modified),
                Outcome(outcome),
                digest,
                start,
                end,
                seen,
                Change(change),
            )
            for name, size, modified, outcome, digest, start, end, seen, change in found
        ]
