"""A rating scale. Models work on the condition: 0 at a scale's worst rating and 1 at its best."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

HOW_TO_WRITE = (
    "Write it as 0:9, 5:1 or D:A, or list every grade, as in poor:fair:good or IV:III:II:I."
)
_GRADE_COUNTS = range(3, 22)
"""As many as a model treats as whole ratings."""


@dataclass(frozen=True)
class Scale:
    worst: float
    best: float
    grades: tuple[str, ...] = ()
    """The ratings' names, where they are letters or words. The first is the best, and counts as 1."""

    def __post_init__(self) -> None:
        if self.worst == self.best or not math.isfinite(self.best - self.worst):
            raise InputError(f"a scale needs two different ends, and {self} has not.")
        if self.grades and (self.worst, self.best) != (len(self.grades), 1):
            raise InputError(f"the grades {self} count from {len(self.grades)} to 1.")

    def __str__(self) -> str:
        return ":".join(reversed(self.grades)) or f"{self.worst:g}:{self.best:g}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scale) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[float | str, ...]:
        return (self.worst, self.best, *(grade.casefold() for grade in self.grades))

    @classmethod
    def parse(cls, text: str) -> "Scale":
        """Read two numbers (`5:1`), A and another letter (`D:A`) or every grade (`poor:fair:good`), the worst first."""
        parts = [" ".join(part.split()) for part in text.split(":")]
        if len(parts) > 2 and all(parts) and any(map(str.isalpha, text)):
            return cls._of_grades(parts)
        # Other pairs of letters are as often initials (`P:G`) or Roman numerals (`V:I`).
        if re.fullmatch("A:[A-Z]|[A-Z]:A", ":".join(parts).upper()):
            first, last = (ord(part.upper()) for part in parts)
            step = 1 if first < last else -1
            return cls._of_grades([chr(letter) for letter in range(first, last + step, step)])
        try:
            worst, best = map(float, parts)
        except ValueError:
            raise InputError(f"the scale {text!r} is not WORST:BEST. {HOW_TO_WRITE}") from None
        return cls(worst, best)

    @classmethod
    def _of_grades(cls, worst_first: Sequence[str]) -> "Scale":
        count = len(worst_first)
        if count not in _GRADE_COUNTS or len(set(map(str.casefold, worst_first))) < count:
            raise InputError(
                f"a scale needs {_GRADE_COUNTS[0]} to {_GRADE_COUNTS[-1]} grades, each named once, "
                f"and {':'.join(worst_first)} has not."
            )
        return cls(count, 1, tuple(reversed(worst_first)))

    def label(self, rating: float) -> str:
        """Write a rating for a reader: a grade with its number, as in `C (3)`, and any other as its number."""
        if rating in range(1, len(self.grades) + 1):
            return f"{self.grades[int(rating) - 1]} ({rating:g})"
        return f"{rating:g}"

    @property
    def ends(self) -> str:
        """The words that follow "rated from"."""
        if not self.grades:
            return f"{self.worst:g} (worst) to {self.best:g}"
        numbers = ", ".join(f"{grade} = {place}" for place, grade in enumerate(self.grades, 1))
        return f"{self.grades[-1]} (worst) to {self.grades[0]}, counted as {numbers}"

    @property
    def span(self) -> float:
        return abs(self.best - self.worst)

    @property
    def poor(self) -> float:
        """The best rating that counts as poor: 60 on a condition index, else as far up the scale as 4 is on 0–9."""
        if self == INDEX:
            return 60.0
        if self.grades and self.span < 3:
            return float(self.worst)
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
            numbers = f", which counts from {self.worst:g} to 1" if self.grades else ""
            raise InputError(f"the {what} {rating:g} is outside the rating scale, {self}{numbers}.")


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
