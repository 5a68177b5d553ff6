"""What a model detects, as `build` measured it on made-up changes. Field names are the stored format's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LeastDrop:
    """The least drops of frequency that give each state, as ratios: 0.02 is 2%. None if no drop does."""

    watch: float | None
    alarm: float | None


@dataclass(frozen=True)
class Detects:
    even: LeastDrop
    """Of all modes together."""
    modes: list[LeastDrop]
    """Of each mode alone."""
