"""Connections to PostgreSQL that give up on a server which has stopped answering.

A frozen server's kernel still acknowledges every packet, so no TCP setting notices it, and nor can its own timeouts.
"""

import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import make_conninfo

T = TypeVar("T")

CONNECT_S = 5
SILENCE_S = 3.0
"""A statement may take any time. After each silence this long, the server must show that it still answers."""
USUAL = {
    "connect_timeout": CONNECT_S,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}


class ServerSilentError(psycopg.OperationalError):
    """The server answers neither a statement nor a new connection."""


class WatchedConnection(psycopg.Connection[Any]):
    address: str = ""

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        """Pass psycopg's steps on. It resumes them several times a second, whether or not the socket is ready."""
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() > heard + SILENCE_S:
                    self._check_server()
                    heard = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _check_server(self) -> None:
        try:
            psycopg.connect(self.address).close()
        except psycopg.errors.ConnectionTimeout:
            self.pgconn.finish()
            raise ServerSilentError("The server has stopped answering.") from None
        except psycopg.OperationalError:
            return  # A refusal is an answer.


def connect(
    _dialect: object, _record: object, arguments: list[Any], options: dict[str, Any]
) -> WatchedConnection:
    """Open a connection, as SQLAlchemy's `do_connect` event."""
    options = USUAL | options
    connection = WatchedConnection.connect(*arguments, **options)
    connection.address = make_conninfo(
        *arguments, **{name: options[name] for name in options.keys() - {"context"}}
    )
    return connection
