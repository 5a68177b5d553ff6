"""Simulated days, seasons and frost, and what they do to a deck's frequencies."""

import math

_DAY_S = 86400.0
_YEAR_S = 365.25 * 86400.0


def temperature_c(time: float) -> float:
    """A temperate northern site at a Unix time: about -10 °C on the coldest night and 30 °C on the hottest day."""
    season = 10 - 11 * math.cos(2 * math.pi * (time / _YEAR_S - 0.05))
    day = -4 * math.cos(2 * math.pi * (time / _DAY_S - 0.15))
    fronts = sum(1.8 * math.sin(2 * math.pi * time / (days * _DAY_S)) for days in (4.3, 9.7, 23.1))
    return season + day + fronts


def frequency_factor(celsius: float, mode: int) -> float:
    """1 at 15 °C. Warmth softens the deck slowly and frost stiffens it sharply, each mode in its own way."""
    frost = min(max(-celsius, 0.0) / 4, 1.0)
    return (
        1
        - 0.0012 * (celsius - 15) * (1 + 0.2 * math.sin(2 * mode))
        + frost * (0.08 + 0.015 * math.cos(2 * mode))
    )
