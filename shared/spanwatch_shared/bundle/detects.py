"""What a model detects, as `build` measured it on made-up changes. Field names are the stored format's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LeastDrop:
    """The least drops of frequency that give each state, as ratios: 0.02 is 2%. None if no drop does."""

    watch: float | None
    alarm: float | None
    watch_after_s: float | None = None
    """How soon a drop a little over the least gave that state."""
    alarm_after_s: float | None = None


@dataclass(frozen=True)
class Sensitivity:
    """To one kind of drop."""

    lasting: LeastDrop
    """Of a drop that was there when scoring began, or grew slowly, however long it takes to show."""
    quick: LeastDrop
    """Of the same, without the indicator that needs days."""
    sudden: LeastDrop
    """Of a drop that comes at once, while the structure is being scored."""


@dataclass(frozen=True)
class Detects:
    even: Sensitivity
    """Of all modes together."""
    modes: list[Sensitivity]
    """Of each mode alone."""
