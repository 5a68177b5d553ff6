"""The whale optimisation algorithm (Mirjalili and Lewis, 2016), a whole pod at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from spanwatch_shared.arrays import Floats

WHALES = 20
ITERATIONS = 50


@dataclass(frozen=True)
class Optimum:
    position: Floats
    cost: float
    progress: Floats
    """The best cost at the start and after each iteration."""


def minimise(
    costs: Callable[[Floats], Floats],
    lower: Floats,
    upper: Floats,
    rng: Generator,
    *,
    whales: int = WHALES,
    iterations: int = ITERATIONS,
    start: Floats | None = None,
) -> Optimum:
    """Search the box. `costs` takes positions (whales, dimensions); one whale begins at `start`, if given."""
    pod = rng.uniform(lower, upper, (whales, len(lower)))
    if start is not None:
        pod[0] = start
    best = pod[0]
    progress = [np.inf]
    for iteration in range(iterations + 1):
        if iteration:
            pod = np.clip(
                _swim(pod, best, 2 * (1 - (iteration - 1) / iterations), rng), lower, upper
            )
        found = np.fmin(costs(pod), np.inf)
        if found.min() < progress[-1]:
            best = pod[found.argmin()]
        progress.append(min(progress[-1], float(found.min())))
    return Optimum(best, progress[-1], np.array(progress[1:]))


def _swim(pod: Floats, best: Floats, reach: float, rng: Generator) -> Floats:
    """Half the whales spiral round the best. The rest encircle it or, on a long step, search round another."""
    step, pull, turn, choice = rng.random((4, len(pod), 1))
    step = reach * (2 * step - 1)
    turn = 2 * turn - 1
    target = np.where(np.abs(step) < 1, best, pod[rng.integers(len(pod), size=len(pod))])
    encircled = target - step * np.abs(2 * pull * target - pod)
    spiralled = best + np.abs(best - pod) * (np.exp(turn) * np.cos(2 * np.pi * turn))
    return np.asarray(np.where(choice < 0.5, encircled, spiralled))
