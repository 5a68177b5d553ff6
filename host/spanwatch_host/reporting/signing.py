"""What a user adds to a report that is to be signed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Signing:
    name: str = ""
    """The structure's."""
    issuer: str = ""
    engineer: str = ""
    comments: str = ""
