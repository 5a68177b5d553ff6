"""What a user knows of a cable. A command's help needs it, so it imports nothing that is slow."""

from dataclasses import dataclass
from enum import StrEnum
from numbers import Real

from spanwatch_shared.errors import InputError

_LENGTHS_M = (0.1, 5000)
_MASSES_KG_M = (0.001, 20000)


class Ends(StrEnum):
    """How the anchorages hold a cable against turning."""

    UNKNOWN = "unknown"
    PINNED = "pinned"
    CLAMPED = "clamped"


@dataclass(frozen=True)
class Cable:
    length_m: float
    """That is free to vibrate."""
    mass_kg_m: float
    ends: Ends = Ends.UNKNOWN

    def tension_kn(self, string_hz: float) -> float:
        """Give the tension of a taut string like this cable, whose first mode is at this frequency."""
        return self.mass_kg_m * (2 * self.length_m * string_hz) ** 2 / 1000


def describe_cable(length_m: float | None, mass_kg_m: float | None, ends: str) -> Cable | None:
    """Check what a user gave of a cable. If that is nothing, there is no cable."""
    if ends not in list(Ends):
        raise InputError(f"The cable's ends are {ends!r}. Give one of {', '.join(Ends)}.")
    if length_m is None and mass_kg_m is None and ends == Ends.UNKNOWN:
        return None
    if length_m is None or mass_kg_m is None:
        raise InputError("A tension needs both the cable's length and its mass per metre.")
    for name, value, (least, most), unit in (
        ("length", length_m, _LENGTHS_M, "m"),
        ("mass", mass_kg_m, _MASSES_KG_M, "kg/m"),
    ):
        if not isinstance(value, Real) or not least <= float(value) <= most:
            raise InputError(
                f"The cable's {name} is {value!r}. Give it in {unit}, from {least} to {most:,}."
            )
    return Cable(float(length_m), float(mass_kg_m), Ends(ends))
