"""A cable of beam elements under tension, which shares no formula with the product."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.signal import iirpeak, lfilter

_BENDING = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
_TENSION = np.array([[36, 3, -36, 3], [3, 4, -3, -1], [-36, -3, 36, -3], [3, -1, -3, 4]]) / 30
_MASS = np.array([[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]) / 420
CLAMPED = 1e6


@dataclass(frozen=True)
class FiniteCable:
    length_m: float = 100
    mass_kg_m: float = 60
    tension_kn: float = 3500
    bending_kn_m2: float = 900
    end_spring: float = 0
    """Against turning, in units of sqrt(T EI). 0 is pinned."""
    axial_kn: float = 0
    """EA. With it the cable sags, and vibrates in the plane of its sag."""
    slope_deg: float = 0

    def modes(self, count, elements=70):
        """Give the frequencies, and a function from a share of the length to each mode's shape there."""
        # Elements are short at the ends, where a clamped cable bends sharply.
        nodes = self.length_m * (1 - np.cos(np.linspace(0, np.pi, elements + 1))) / 2
        weight = self.mass_kg_m * 9.81e-3
        slope = np.radians(self.slope_deg)
        size = 2 * len(nodes)
        stiffness = np.zeros((size, size))
        mass = np.zeros((size, size))
        area = np.zeros(size)
        for place, step in enumerate(np.diff(nodes)):
            at = slice(2 * place, 2 * place + 4)
            scale = np.outer([1, step, 1, step], [1, step, 1, step])
            from_middle = nodes[place] + (step - self.length_m) / 2
            tension = self.tension_kn + weight * np.sin(slope) * from_middle
            stiffness[at, at] += scale * (
                self.bending_kn_m2 * _BENDING / step**3 + tension * _TENSION / step
            )
            mass[at, at] += scale * _MASS * self.mass_kg_m * step / 1000
            area[at] += [step / 2, step**2 / 12, step / 2, -(step**2) / 12]
        curvature = weight * np.cos(slope) / self.tension_kn
        stiffness += self.axial_kn / self.length_m * curvature**2 * np.outer(area, area)
        turns = [1, size - 1]
        stiffness[turns, turns] += self.end_spring * np.sqrt(self.tension_kn * self.bending_kn_m2)
        free = np.delete(np.arange(size), [0, size - 2])
        block = np.ix_(free, free)
        inverses, vectors = eigh(
            mass[block], stiffness[block], subset_by_index=[len(free) - count, len(free) - 1]
        )
        shapes = np.zeros((size, count))
        shapes[free] = vectors[:, ::-1]
        shapes = shapes[::2] / np.abs(shapes[::2]).max(axis=0)

        def shape_at(share):
            return np.array([np.interp(share * self.length_m, nodes, each) for each in shapes.T])

        return inverses[::-1] ** -0.5 / (2 * np.pi), shape_at

    def signal(self, rng, *, place=0.04, count=12, hidden=2, deck_hz=(), minutes=10, rate_hz=100):
        """Simulate one sensor in wind, which leaves the first modes still. The deck's modes show in it too."""
        hertz, shape_at = self.modes(count)
        gains = shape_at(place) * rng.lognormal(0, 0.3, count)
        sources = [
            (each, rng.uniform(0.001, 0.005), gain)
            for each, gain in zip(hertz[hidden:], gains[hidden:], strict=True)
        ]
        sources += [(each, 0.012, np.abs(gains).mean()) for each in deck_hz]
        length = round(60 * minutes * rate_hz)
        total = np.zeros(length)
        for each, damping, gain in sources:
            if each < 0.45 * rate_hz:
                wind = rng.normal(size=length + 200 * rate_hz)
                response = lfilter(*iirpeak(each, 0.5 / damping, rate_hz), wind)[-length:]
                total += gain * response / response.std()
        return total + rng.normal(0, 0.05 * total.std(), length)
