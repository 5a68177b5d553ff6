"""What a user can tell the readers."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    rate_hz: float | None = None
    unit: str | None = None
    channels: tuple[str, ...] | None = None
    """Selects among named channels, or names unnamed ones."""
    since: datetime | None = None
    until: datetime | None = None
    """The first moment left out."""
    day_first: bool | None = None
    """How to read a date such as 01/02/2024."""
    temperature: Path | None = None
    """A table of times and temperatures, which takes the place of any in the recordings."""
