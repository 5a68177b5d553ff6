"""Finds the drop at which a score reaches a limit, in few trials."""

import math
from collections.abc import Callable

LEAST_DROP = 0.0005
GREATEST_DROP = 0.4
MARGIN = 1.2
"""At the least drop itself, the state comes only half of the time. So it is confirmed, and timed, at this multiple."""
_STEP = 1.25


class Search:
    """Tries drops that lie whole steps apart, each once, and interpolates between the two around a limit."""

    def __init__(self, score_at: Callable[[float], float], guess: float) -> None:
        self._score_at = score_at
        self._origin = guess * math.sqrt(_STEP)
        self._scores: dict[int, float] = {}

    def least(self, limit: float, *, up_to: float = GREATEST_DROP) -> float | None:
        """Find the least drop whose score is over `limit`.

        Give None if none is, `up_to` that size, or if the score is over it without any drop, and so tells nothing.
        """
        under = max((step for step, score in self._scores.items() if score <= limit), default=0)
        step = min((step for step, score in self._scores.items() if score > limit), default=under)
        while self._score(step) <= limit:
            if self._drop(step) >= up_to:
                return None
            step += 1
        while self._score(step - 1) > limit:
            step -= 1
            if self._drop(step) <= LEAST_DROP:
                return None
        low = _straightened(self._score(step - 1))
        high = _straightened(self._score(step))
        drop = self._drop(step - 1 + (_straightened(limit) - low) / (high - low))
        return drop if drop <= up_to else None

    def _drop(self, step: float) -> float:
        return float(self._origin * _STEP**step)

    def _score(self, step: int) -> float:
        if step not in self._scores:
            self._scores[step] = self._score_at(self._drop(step))
        return self._scores[step]


def _straightened(score: float) -> float:
    """Scores fade exponentially under 1, and are in proportion to the drop over it."""
    return math.log(max(score, 1e-3))
