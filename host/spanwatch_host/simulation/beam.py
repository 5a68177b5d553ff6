"""A continuous Euler-Bernoulli beam on simple supports, by finite elements."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.linalg import eigh

from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_ELEMENTS_PER_SPAN = 20
MODE_COUNT = 8


@dataclass(frozen=True)
class Damage:
    loss: float
    """The share of bending stiffness that is lost."""
    span: int = 2
    """Counted from 1."""
    extent: tuple[float, float] = (0.35, 0.65)
    """Where it starts and ends, as shares of the span."""


@dataclass(frozen=True)
class Beam:
    spans_m: tuple[float, ...] = (22.0, 30.0, 25.0)
    stiffness_nm2: float = 5e10
    mass_kg_m: float = 12_000.0
    damage: Damage | None = None

    def tuned_to(self, first_mode_hz: float) -> "Beam":
        """This beam with the stiffness that gives it that first mode when undamaged."""
        present_hz = find_modes(replace(self, damage=None)).frequencies_hz[0]
        return replace(
            self, stiffness_nm2=self.stiffness_nm2 * float(first_mode_hz / present_hz) ** 2
        )


@dataclass(frozen=True)
class BeamModes:
    frequencies_hz: Floats
    shapes: CubicHermiteSpline
    """Mass-normalised: `shapes(x_m)` has shape (..., modes), and `shapes(x_m, 1)` is the slope."""


@lru_cache(maxsize=32)
def find_modes(beam: Beam) -> BeamModes:
    lengths = np.repeat(np.array(beam.spans_m) / _ELEMENTS_PER_SPAN, _ELEMENTS_PER_SPAN)
    stiffnesses = np.full(len(lengths), beam.stiffness_nm2)
    if damage := beam.damage:
        if not (0 <= damage.loss < 1 and 1 <= damage.span <= len(beam.spans_m)):
            raise InputError(
                f"Damage is a share from 0 to under 1, in a span from 1 to {len(beam.spans_m)}."
            )
        along = (np.arange(len(lengths)) + 0.5) / _ELEMENTS_PER_SPAN - (damage.span - 1)
        stiffnesses[(along > damage.extent[0]) & (along < damage.extent[1])] *= 1 - damage.loss

    size = 2 * (len(lengths) + 1)
    stiffness = np.zeros((size, size))
    mass = np.zeros((size, size))
    bending = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
    inertia = (
        np.array([[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]) / 420
    )
    for element, (length, rigidity) in enumerate(zip(lengths, stiffnesses, strict=True)):
        ends = slice(2 * element, 2 * element + 4)
        levers = np.outer([1, length, 1, length], [1, length, 1, length])
        stiffness[ends, ends] += bending * levers * rigidity / length**3
        mass[ends, ends] += inertia * levers * beam.mass_kg_m * length

    free = np.setdiff1d(np.arange(size), np.arange(0, size, 2 * _ELEMENTS_PER_SPAN))
    squares, vectors = eigh(
        stiffness[np.ix_(free, free)], mass[np.ix_(free, free)], subset_by_index=(0, MODE_COUNT - 1)
    )
    shapes = np.zeros((size, MODE_COUNT))
    shapes[free] = vectors * np.sign(vectors[0])
    nodes_m = np.concatenate([[0], np.cumsum(lengths)])
    return BeamModes(
        np.sqrt(squares) / (2 * np.pi), CubicHermiteSpline(nodes_m, shapes[::2], shapes[1::2])
    )
