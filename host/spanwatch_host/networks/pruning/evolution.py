"""A genetic search over masks on pymoo, with fitness memoised and no mask twice in a population."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.config import Config
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination

from spanwatch_host.networks.pruning.settings import Evolution
from spanwatch_shared.arrays import Floats, Mask

Loss: TypeAlias = Callable[[Mask], Floats]
"""From masks of shape (count, genes) to a loss for each, or to a row of objectives that starts with it."""
Variation: TypeAlias = Callable[[Mask, Mask], Mask]
"""From two arrays of parents to their children."""

_BROODS = (2, 8, 32)
"""Children are bred in these multiples of the population until enough of them are new."""

Config.warnings["not_compiled"] = False


class Search:
    """One generation at a time, so that the caller can watch it, or change the loss under it."""

    def __init__(
        self,
        first: Mask,
        loss: Loss,
        vary: Variation,
        settings: Evolution,
        rng: Generator,
        *,
        objectives: int = 1,
    ) -> None:
        self._loss = loss
        self._vary = vary
        self._settings = settings
        self._rng = rng
        self._memo: dict[bytes, float | list[float]] = {}
        self._tournament = settings.tournament or 2
        self.evaluations = 0
        self._algorithm = (GA if objectives == 1 else NSGA2)(
            pop_size=settings.population, eliminate_duplicates=False
        )
        problem = Problem(n_var=first.shape[1], n_obj=objectives, xl=0, xu=1, vtype=bool)
        self._algorithm.setup(problem, termination=NoTermination(), seed=int(rng.integers(2**31)))
        self._algorithm.tell(infills=self._evaluated(first))
        self._survive(first[:0])

    @property
    def converged(self) -> bool:
        return (
            max(Counter(self.losses.tolist()).values())
            > self._settings.same_fitness * self._settings.population
        )

    def step(self) -> bool:
        """Breed and select once. False if the population can give no new child."""
        children = self._breed()
        self._survive(children)
        return len(children) > 0

    def change_loss(self, loss: Loss) -> None:
        self._loss = loss
        self._memo = {}
        self._algorithm.pop = self._evaluated(self.masks)
        self._survive(self.masks[:0])

    def _survive(self, children: Mask) -> None:
        self._algorithm.tell(
            infills=self._evaluated(children) if len(children) else Population.empty()
        )
        ranked = list(self._algorithm.pop)
        if isinstance(self._algorithm, NSGA2):
            ranked.sort(
                key=lambda individual: (individual.get("rank"), -individual.get("crowding"))
            )
        self.masks: Mask = np.array([individual.X for individual in ranked])
        """The population, best first."""
        self.losses: Floats = np.array([individual.F[0] for individual in ranked])

    def _evaluated(self, masks: Mask) -> Any:
        keys = _packed(masks)
        new = {key: place for place, key in enumerate(keys) if key not in self._memo}
        if new:
            self._memo.update(zip(new, self._loss(masks[list(new.values())]).tolist(), strict=True))
            self.evaluations += len(new)
        return Population.new(
            X=masks, F=np.array([self._memo[key] for key in keys]).reshape(len(keys), -1)
        )

    def _breed(self) -> Mask:
        wanted = self._settings.population
        present = set(_packed(self.masks))
        children: dict[bytes, Mask] = {}
        for brood in _BROODS:
            # The population is sorted, so the lowest place drawn wins a tournament.
            entrants = self._rng.integers(
                len(self.masks), size=(2, brood * wanted // 2, self._tournament)
            )
            mothers, fathers = self.masks[entrants.min(axis=2)]
            bred = self._vary(mothers, fathers)
            children.update(
                (key, child)
                for key, child in zip(_packed(bred), bred, strict=True)
                if key not in present
            )
            if len(children) >= wanted:
                break
        return np.array(list(children.values())[:wanted], dtype=bool).reshape(
            -1, self.masks.shape[1]
        )


def _packed(masks: Mask) -> list[bytes]:
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    return list(packed.view(f"V{packed.shape[1]}").ravel().tolist())
