"""How a long job says where it is."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str], None]


def silent(message: str) -> None:
    """Say nothing."""
