"""Who is who: tokens, accounts, browser sessions and single-use sign-in links."""

import hmac
import secrets
import time

from spanwatch_host.hub.domain.roles import Caller, Role
from spanwatch_host.hub.services.people.accounts import Accounts, folded
from spanwatch_host.hub.services.people.attempts import Attempts
from spanwatch_host.hub.services.people.sessions import Sessions
from spanwatch_host.hub.store.database import Database

LINK_S = 15 * 60


class Access:
    """New tokens end every session. So does a restore, which would otherwise bring ended ones back."""

    def __init__(
        self, database: Database, token: str, read_only_token: str, restore_id: str = ""
    ) -> None:
        self.accounts = Accounts(database)
        self.sessions = Sessions(database, f"{token} {read_only_token} {restore_id}")
        self.attempts = Attempts()
        self.restore_id = restore_id
        self.cookie_name = f"spanwatch-{self.sessions.sign('name')[:8]}"
        """Two hubs on one host would otherwise overwrite each other's."""
        self._tokens = {Role.VIEWER: read_only_token, Role.ADMINISTRATOR: token}
        self._links: dict[str, tuple[Role, float]] = {}

    def new_link(self, role: Role = Role.ADMINISTRATOR) -> str:
        """Its path. The code is in the fragment, so that no log holds it and no link preview uses it up."""
        code = secrets.token_urlsafe(24)
        self._links[code] = (role, time.monotonic() + LINK_S)
        return f"/sign-in#{code}"

    def identify(self, name: str, secret: str, address: str) -> Caller | None:
        """`secret` is the password of the account `name` or, with no name, a token or the code of a link."""
        role, deadline = self._links.pop(secret, (Role.VIEWER, 0.0))
        if time.monotonic() < deadline:
            return Caller(role)
        self.attempts.begin(name := folded(name), address)
        if name:
            account = self.accounts.check(name, secret)
            caller = Caller(account.role, account.name) if account else None
        else:
            caller = self.caller_of_token(secret.strip())
        if caller:
            self.attempts.forgive(name, address)
        return caller

    def caller_of_token(self, token: str) -> Caller | None:
        return next(
            (Caller(role) for role, known in self._tokens.items() if is_same(token, known)), None
        )

    def caller_of_cookie(self, cookie: str) -> Caller | None:
        """With the role that its account has now."""
        caller = self.sessions.caller(cookie)
        if caller is None or caller.account is None:
            return caller
        account = self.accounts.named(caller.account)
        return None if account.disabled else Caller(account.role, account.name)


def is_same(given: str, known: str) -> bool:
    return hmac.compare_digest(given.encode(), known.encode())
