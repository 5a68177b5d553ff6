"""What each role may do, and who is behind a request."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    """Each may do all that the one before it may."""

    VIEWER = "viewer"
    ENGINEER = "engineer"
    ADMINISTRATOR = "administrator"

    def covers(self, needed: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(needed)


@dataclass(frozen=True)
class Caller:
    role: Role
    account: str | None = None
    """None for a token, and for a browser that signed in with a token or a link."""

    def name(self, typed: str) -> str:
        """For the record. An account cannot act in another's name."""
        return self.account or typed
