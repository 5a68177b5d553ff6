"""Personal accounts. They are held in memory as well as in the store, so that no request waits for it."""

import hashlib
import threading
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import select

from spanwatch_host.hub.domain.edits import require_unchanged
from spanwatch_host.hub.domain.roles import Role
from spanwatch_host.hub.store.database import Database, upsert
from spanwatch_host.hub.store.schema import accounts
from spanwatch_host.reporting.wording import AUTOMATIC
from spanwatch_shared.errors import InputError

SHORTEST_PASSWORD = 12
LONGEST_PASSWORD = 256
LONGEST_NAME = 100
_FEWEST_DIFFERENT_LETTERS = 5


@dataclass(frozen=True)
class Account:
    name: str
    role: Role
    password_hash: str
    disabled: bool = False

    @property
    def can_administer(self) -> bool:
        return self.role is Role.ADMINISTRATOR and not self.disabled

    @property
    def password_stamp(self) -> str:
        """Give a mark that changes with the password. The hash's salt keeps it from telling anything else."""
        return hashlib.sha256(self.password_hash.encode()).hexdigest()[:12]


def folded(name: str) -> str:
    """Names that differ only in case, spacing or encoding are one name."""
    return " ".join(_composed(name).casefold().split())


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._hasher = PasswordHasher()
        self._lock = threading.RLock()
        """A hash takes 64 MB, so they take turns too."""
        with database.reading() as connection:
            rows = connection.execute(select(accounts)).all()
        self._known = {
            folded(row.name): Account(row.name, Role(row.role), *row[2:]) for row in rows
        }

    def all(self) -> list[Account]:
        return [account for _, account in sorted(self._known.items())]

    def named(self, name: str) -> Account:
        if (account := self._known.get(folded(name))) is None:
            raise InputError(f"There is no account {name!r}. `spanwatch account list` shows them.")
        return account

    def add(self, name: str, role: Role, password: str) -> Account:
        name = " ".join(_composed(name).split())
        if not (0 < len(name) <= LONGEST_NAME and name.isprintable()) or folded(name) == folded(
            AUTOMATIC
        ):
            raise InputError(
                f"An account takes a person's name, of up to {LONGEST_NAME} characters."
            )
        with self._lock:
            if taken := self._known.get(folded(name)):
                raise InputError(f"There is an account {taken.name} already.")
            return self._keep(Account(name, role, self._hash(name, password)))

    def change(
        self,
        name: str,
        role: Role | None,
        disabled: bool | None,
        password: str | None,
        was: Mapping[str, str] | None = None,
    ) -> Account:
        """Change an account. What is None stays as it is, and `was` has the fields as the person saw them."""
        with self._lock:
            before = self.named(name)
            present = {"role": before.role.value, "password": before.password_stamp}
            require_unchanged(was or {}, present, before.name)
            disabled = before.disabled if disabled is None else disabled
            account = replace(before, role=role or before.role, disabled=disabled)
            administrators = [each for each in self._known.values() if each.can_administer]
            if administrators == [before] and not account.can_administer:
                raise InputError(
                    f"{before.name} is the last administrator. Make another person one first."
                )
            if password is not None:
                account = replace(account, password_hash=self._hash(name, password))
            return self._keep(account)

    def check(self, name: str, password: str) -> Account | None:
        """An unknown name takes as long as a wrong password."""
        with self._lock:
            account = self._known.get(folded(name))
            if account is None or account.disabled:
                self._hasher.hash(password)
                return None
            try:
                self._hasher.verify(account.password_hash, _composed(password))
            except VerificationError:
                return None
            return account

    def _hash(self, name: str, password: str) -> str:
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise InputError(
                f"A password takes from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters."
            )
        if len(set(password)) < _FEWEST_DIFFERENT_LETTERS or folded(password) == folded(name):
            raise InputError("That password is too easy to guess. Use a few unrelated words.")
        return self._hasher.hash(_composed(password))

    def _keep(self, account: Account) -> Account:
        row = asdict(account)
        with self._database.writing() as connection:
            adding = upsert(connection, accounts)
            connection.execute(adding.on_conflict_do_update(index_elements=["name"], set_=row), row)
        self._known = self._known | {folded(account.name): account}
        return account


def _composed(text: str) -> str:
    """Keyboards differ in how they spell an accent."""
    return unicodedata.normalize("NFKC", text)
