"""Finished work in one SQLite file, which survives a kill at any moment."""

import hashlib
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from spanwatch_shared.errors import InputError

_Value = TypeVar("_Value")
_WAIT_S = 60
_SCHEMA = "CREATE TABLE IF NOT EXISTS work (slot TEXT PRIMARY KEY, value BLOB)"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def fingerprint(*facts: object) -> str:
    """Give a short text that changes when any of the facts does."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


class WorkCache:
    """Holds one value in each slot, so that work on a file that changes replaces what was done before."""

    def __init__(self, path: Path | None) -> None:
        """Open the file, or start it afresh if it is damaged. Without a path, nothing is kept."""
        self._path = path
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._database = self._open()
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from error

    def close(self) -> None:
        self._database.close()

    def get(self, slot: str, kind: type[_Value]) -> _Value | None:
        row = self._database.execute("SELECT value FROM work WHERE slot = ?", (slot,)).fetchone()
        try:
            return msgspec.msgpack.decode(row[0], type=kind) if row else None
        except msgspec.DecodeError:
            return None

    def put(self, values: Mapping[str, object]) -> None:
        rows = [(slot, msgspec.msgpack.encode(value)) for slot, value in values.items()]
        try:
            with self._database:
                self._database.executemany("INSERT OR REPLACE INTO work VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path or ":memory:", timeout=_WAIT_S)
        try:
            database.execute(_SCHEMA)
            if database.execute("PRAGMA quick_check").fetchone() == ("ok",):
                return database
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in _DAMAGED:
                database.close()
                raise
        database.close()
        assert self._path
        self._path.unlink()
        return self._open()

    def _unusable(self, error: Exception) -> InputError:
        return InputError(
            f"The work cannot be kept in {self._path} ({error}). Choose another folder with `cache`."
        )
