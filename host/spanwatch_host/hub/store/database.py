"""Opens the store, brings its tables up to date, and hands out transactions."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import (
    URL,
    Connection,
    Dialect,
    Insert,
    Table,
    Update,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.sql.compiler import SQLCompiler

from spanwatch_shared.errors import InputError, SpanwatchError
from spanwatch_shared.spreadsheet import printable

INSERTS: dict[str, Callable[[Table], sqlite.Insert | postgresql.Insert]] = {
    "sqlite": sqlite.insert,
    "postgresql": postgresql.insert,
}
_MOST_READERS = 50
"""More than the HTTP server has threads, so that ingest never waits for a connection."""
_REOPEN_EVERY_S = 1.0

log = logging.getLogger(__name__)


def database_url(text: str, sqlite_file: Path) -> URL:
    """`postgresql://USER@HOST/NAME`, or the SQLite file if `text` is empty or `sqlite`."""
    if text in ("", "sqlite"):
        return URL.create("sqlite", database=str(sqlite_file))
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(
            "`database` takes postgresql://USER@HOST/NAME, or sqlite for the file in the site's folder."
        )
    if url.password or "password" in url.query:
        raise InputError(
            "The database's URL must not hold a password. Put it in ~/.pgpass, with mode 0600."
        )
    return url.set(drivername="postgresql+psycopg")


class Database:
    def __init__(self, url: URL, *, may_be_down: bool = False) -> None:
        """Open a store. Only one that `may_be_down` is returned unopened.

        Once it is known to be out of reach, every use fails at once, and a thread tries to open it until it can.
        """
        self.outage: BaseException | None = None
        """Why it is out of reach."""
        self._has_opened = False
        self._closing = threading.Event()
        self._outage_lock = threading.Lock()
        is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = create_engine(
            url, pool_pre_ping=not is_sqlite, hide_parameters=True, max_overflow=_MOST_READERS
        )
        # Reports move between tables, so a reader must see all of them as of one moment. In SQLite it always does.
        self._reader = (
            self._engine
            if is_sqlite
            else self._engine.execution_options(isolation_level="REPEATABLE READ")
        )
        self._writer = threading.Lock()
        if is_sqlite:
            _make_sqlite_file(Path(str(url.database)))
            event.listen(self._engine, "connect", _set_up_sqlite)
            event.listen(
                self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN")
            )
        else:
            from spanwatch_host.hub.store.postgresql import connect

            event.listen(self._engine, "do_connect", connect)
            event.listen(self._engine, "handle_error", self._notice_outage)
        try:
            self._migrate()
        except CommandError as error:
            self.close()
            raise InputError(
                f"The database {url} was written by a newer Spanwatch. Upgrade this one."
            ) from error
        except DBAPIError as error:
            if not may_be_down:
                self.close()
                raise SpanwatchError(
                    f"The database {url} cannot be opened: {error.orig}"
                ) from error
            self._begin_outage(error.orig or error)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One writer at a time; durable once the block ends."""
        self._refuse_in_outage()
        with self._writer:
            self._refuse_in_outage()  # The writer before may have found one.
            with self._engine.begin() as connection:
                yield connection

    def reading(self) -> Connection:
        self._refuse_in_outage()
        return self._reader.connect()

    def close(self) -> None:
        self._closing.set()
        self._engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        with self._engine.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
        self._has_opened = True

    def _refuse_in_outage(self) -> None:
        if (cause := self.outage) is not None:
            raise OperationalError(None, None, cause)

    def _notice_outage(self, context: ExceptionContext) -> None:
        from spanwatch_host.hub.store.postgresql import ServerSilentError

        cannot_connect = context.connection is None and not context.is_pre_ping
        if self._has_opened and (
            cannot_connect or isinstance(context.original_exception, ServerSilentError)
        ):
            self._begin_outage(context.original_exception)

    def _begin_outage(self, cause: BaseException) -> None:
        with self._outage_lock:
            if self.outage is None:
                self.outage = cause
                threading.Thread(target=self._reopen, daemon=True).start()

    def _reopen(self) -> None:
        while not self._closing.wait(_REOPEN_EVERY_S):
            self._engine.dispose()
            try:
                self._migrate()
            except (DBAPIError, CommandError) as error:
                if isinstance(error, CommandError) and not isinstance(self.outage, CommandError):
                    log.error("The database was written by a newer Spanwatch. Upgrade this one.")
                self.outage = error
            else:
                self.outage = None
                return


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take ON CONFLICT."""
    return INSERTS[connection.dialect.name](table)


def execute_many(
    connection: Connection, statement: Insert | Update, rows: Sequence[Mapping[str, Any]]
) -> None:
    """For ingest, which SQLAlchemy's work on each row would slow. `statement` is a constant, and binds no value."""
    compiled = _compiled(statement, connection.dialect, tuple(rows[0]))
    values = list(map(itemgetter(*compiled.positiontup), rows)) if compiled.positiontup else rows
    connection.exec_driver_sql(compiled.string, values)


def storable(text: str, limit: int = 2000) -> str:
    return printable(text[:limit])


@lru_cache(maxsize=32)
def _compiled(statement: Insert | Update, dialect: Dialect, names: tuple[str, ...]) -> SQLCompiler:
    return statement.compile(dialect=dialect, column_keys=list(names))


def _make_sqlite_file(path: Path) -> None:
    """One that gives back the room of the rows that have been packed. Only a new file can be set to."""
    if not path.exists():
        path.touch(mode=0o600)
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(
                "PRAGMA page_size = 2048"
            )  # A piece of signal would leave much of a 4 KB page empty.
            connection.execute("PRAGMA auto_vacuum = FULL")


def _set_up_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = (
        None  # The driver would leave a migration's DDL outside the transaction.
    )
    for setting in (
        "journal_mode = WAL",
        "journal_size_limit = 64000000",
        "synchronous = FULL",
        "foreign_keys = ON",
        "cache_size = -32000",
    ):
        connection.execute(f"PRAGMA {setting}")
