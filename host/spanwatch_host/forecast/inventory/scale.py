"""A rating scale. Models work on the condition: 0 at a scale's worst rating and 1 at its best."""

import math
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError


@dataclass(frozen=True)
class Scale:
    worst: float
    best: float

    def __post_init__(self) -> None:
        if self.worst == self.best or not math.isfinite(self.best - self.worst):
            raise InputError(f"a scale needs two different ends, and {self} has not.")

    def __str__(self) -> str:
        return f"{self.worst:g}:{self.best:g}"

    @classmethod
    def parse(cls, text: str) -> "Scale":
        try:
            worst, best = map(float, text.split(":"))
        except ValueError:
            raise InputError(
                f"the scale {text!r} is not WORST:BEST. Write it as 0:9, 0:100 or 5:1."
            ) from None
        return cls(worst, best)

    @property
    def span(self) -> float:
        return abs(self.best - self.worst)

    @property
    def poor(self) -> float:
        """The best rating that counts as poor: 60 on a condition index, else as far up the scale as 4 is on 0–9."""
        if self == INDEX:
            return 60.0
        rating = self.worst + (self.best - self.worst) * 4 / 9
        return float(round(rating)) if self.span >= 3 else round(rating, 2)

    def condition(self, ratings: Floats | float) -> Floats:
        return np.asarray(
            (np.asarray(ratings, dtype=float) - self.worst) / (self.best - self.worst)
        )

    def rating(self, condition: Floats) -> Floats:
        return np.asarray(self.worst + condition * (self.best - self.worst))

    def check(self, rating: float, what: str) -> None:
        if not 0 <= self.condition(rating) <= 1:
            raise InputError(f"the {what} {rating:g} is outside the rating scale, {self}.")


NBI = Scale(0, 9)
INDEX = Scale(0, 100)


def guess_scale(ratings: Floats) -> Scale | None:
    """The usual scale that the ratings fill. Short scales run either way, so they cannot be guessed."""
    if np.quantile(ratings, 0.9, method="lower") > 10:
        return INDEX
    top = np.quantile(
        ratings[ratings <= 10], 0.999, method="inverted_cdf"
    )  # One slip in thousands sets no scale.
    top = top if top > 7 else ratings[ratings <= 10].max()
    return Scale(0, 10) if top > 9 else NBI if top > 7 else None
