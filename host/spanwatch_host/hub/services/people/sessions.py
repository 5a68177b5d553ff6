"""The browsers that are signed in. The hub keeps a digest of each one's cookie, so it can end any of them."""

import hashlib
import hmac
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import delete, insert, select
from sqlalchemy.exc import OperationalError

from spanwatch_host.hub.domain.roles import Caller, Role
from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.store.schema import sessions

SESSION_S = 30 * 86400


class _Session(NamedTuple):
    caller: Caller
    started: float


class Sessions:
    """They outlive a restart, but not a change of `secret`."""

    def __init__(self, database: Database, secret: str) -> None:
        self._database = database
        self._secret = secret.encode()
        self._lock = threading.Lock()
        with database.reading() as connection:
            rows = connection.execute(
                select(sessions).where(sessions.c.digest.startswith(self._digest("")))
            ).all()
        self._known = {
            row.digest: _Session(Caller(Role(row.role), row.account), row.started) for row in rows
        }

    def start(self, caller: Caller) -> str:
        """Its cookie. If the store is failing it lasts until a restart, since people must be able to see that."""
        cookie = secrets.token_urlsafe(32)
        now = time.time()
        row = {
            "digest": self._digest(cookie),
            "account": caller.account,
            "role": caller.role.value,
            "started": now,
        }
        with self._lock:
            with suppress(OperationalError), self._database.writing() as connection:
                is_over = (sessions.c.started < now - SESSION_S) | ~sessions.c.digest.startswith(
                    self._digest("")
                )
                connection.execute(delete(sessions).where(is_over))
                connection.execute(insert(sessions), row)
            self._known = self._live() | {self._digest(cookie): _Session(caller, now)}
        return cookie

    def caller(self, cookie: str) -> Caller | None:
        """As it signed in."""
        session = self._known.get(self._digest(cookie))
        return session.caller if session and time.time() < session.started + SESSION_S else None

    def key(self, cookie: str) -> str:
        return self.sign(f"key {cookie}")

    def sign(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(), hashlib.sha256).hexdigest()

    def counts(self) -> Counter[str | None]:
        """By account."""
        return Counter(session.caller.account for session in self._live().values())

    def end(self, cookie: str) -> None:
        self._end(lambda digest, _: digest == self._digest(cookie))

    def end_all_of(self, account: str | None, but: str = "") -> int:
        """How many there were. `but` is a cookie to spare."""
        return self._end(
            lambda digest, caller: caller.account == account and digest != self._digest(but)
        )

    def end_all(self) -> int:
        return self._end(lambda *_: True)

    def _end(self, is_chosen: Callable[[str, Caller], bool]) -> int:
        with self._lock:
            live = self._live()
            self._known = {
                digest: each for digest, each in live.items() if not is_chosen(digest, each.caller)
            }
            with self._database.writing() as connection:
                connection.execute(delete(sessions).where(sessions.c.digest.not_in(self._known)))
            return len(live) - len(self._known)

    def _live(self) -> dict[str, _Session]:
        return {
            digest: each
            for digest, each in self._known.items()
            if time.time() < each.started + SESSION_S
        }

    def _digest(self, cookie: str) -> str:
        """All begin alike under one secret."""
        return self.sign("sessions")[:8] + (cookie and self.sign(f"cookie {cookie}"))
