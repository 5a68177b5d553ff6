"""The phrases that the indicators' explanations share. A change of frequency is the logarithm of a ratio."""

import math
from collections.abc import Sequence


def channel_names(channels: Sequence[str]) -> list[str]:
    return [f"channel {name}" if name.isdecimal() else name for name in channels]


def mode_name(frequency_hz: float) -> str:
    return f"{frequency_hz:#.3g} Hz mode"


def subject(mode: int | None, modes_hz: Sequence[float]) -> str:
    """Begin a sentence on one mode, or on all of them, up to its verb."""
    return "All frequencies are" if mode is None else f"The {mode_name(modes_hz[mode])} is"


def drop_in_percent(drop: float) -> str:
    return f"{-math.expm1(-drop):.1%}"


def below_or_above(change: float) -> str:
    return f"{abs(math.expm1(change)):.1%} {'below' if change < 0 else 'above'}"
