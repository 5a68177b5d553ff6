"""A lock between processes that works on every system, and that a killed holder gives up."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from spanwatch_shared.errors import InputError


class LockedError(InputError):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path, busy_message: str, *, wait_s: float = 0.0) -> Iterator[None]:
    """The lock is SQLite's, on an empty file. Raises `OSError` if the file cannot be made."""
    if (
        not path.exists()
    ):  # Closing any descriptor of the file would drop this process's own lock on it.
        path.touch(mode=0o600)
    with closing(sqlite3.connect(path, timeout=wait_s, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise LockedError(busy_message) from error
            raise OSError(0, str(error), str(path)) from error
        yield
