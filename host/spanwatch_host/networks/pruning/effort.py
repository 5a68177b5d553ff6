"""How many rows and generations a search can afford. It counts multiplications, so a seed gives one result."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.layers.weighted import WeightedLayer
from spanwatch_host.networks.pruning.fitness import Anomalies, DetectionRows, fitness
from spanwatch_host.networks.pruning.refit import MOST_SAMPLES
from spanwatch_host.networks.pruning.settings import ALL_LAYER_GENERATIONS, Evolution
from spanwatch_host.networks.training.fit import Rows
from spanwatch_shared.arrays import Floats

_SEARCH_SAMPLES = 2500
_FINALISTS = 5
_FEWEST_ROWS = 48
_FEWEST_GENERATIONS = 3
_SEARCH_WORK = 5e11
_CANDIDATE_WORK = 1.5e9
_FINALISTS_WORK = 3e11
_REFIT_WORK = 1e11
"""In multiplications, of which a core does some 4e10 in a second."""
_STEP_WORK = 2e6
"""What Python spends on each step of a recurrent layer, however few the rows."""
_LARGEST_TENSOR = 40_000_000


@dataclass(frozen=True)
class Effort:
    inputs: Floats
    """Training rows to refit to, in random order."""
    validation: Floats
    """Held-out rows to choose a finalist by: on the training rows, a wide last layer would always look best."""
    search_rows: int = _SEARCH_SAMPLES
    search_samples: int = _SEARCH_SAMPLES
    generations: int = ALL_LAYER_GENERATIONS
    finalists: int = _FINALISTS
    anomalies: Anomalies | None = None
    """To tell from the held-out rows. Without them, the search aims at loss."""
    search_anomalies: Anomalies | None = None
    """Those of them that the search sees."""

    @property
    def judges(self) -> Floats:
        """The held-out rows that the search sees."""
        return self.validation[: self.search_rows]

    def quick_fitness(self, candidate: Graph) -> float:
        """Judge a candidate on the rows that the search sees."""
        return fitness(candidate, self.judges, self.search_anomalies)

    def fitness(self, candidate: Graph) -> float:
        """Judge a finalist on all the held-out rows."""
        return fitness(candidate, self.validation, self.anomalies)


def plan_effort(whole: Graph, typical: Graph, rows: Rows, rng: Generator) -> Effort:
    """`typical` is the network at about the size that is sought."""
    effort = _affordable_effort(whole, typical, rows, rng)
    if not isinstance(rows, DetectionRows):
        return effort
    order = rng.permutation(len(rows.anomalous))

    def against(held_out: Floats) -> Anomalies:
        drawn = order[: max(len(held_out), effort.search_rows)]
        return Anomalies(whole, held_out, rows.anomalous[drawn], rows.kinds[drawn])

    return replace(
        effort, anomalies=against(effort.validation), search_anomalies=against(effort.judges)
    )


def _affordable_effort(whole: Graph, typical: Graph, rows: Rows, rng: Generator) -> Effort:
    row = rows.training[0]

    def drawn(refitted: int, judged: int) -> tuple[Floats, Floats]:
        first, second = (rng.permutation(len(each)) for each in (rows.training, rows.validation))
        return rows.training[first[:refitted]], rows.validation[second[:judged]]

    if whole.is_dense:
        positions = row.size // whole.dense_layers[0].input_width
        return Effort(
            *drawn(-(-MOST_SAMPLES // positions), len(rows.validation)),
            -(-_SEARCH_SAMPLES // positions),
        )
    shapes = typical.shapes(row)
    row_work = typical.work(row)
    whole_work = whole.work(row)

    def refit_work(count: int, samples: int, passes: int) -> float:
        total = float(count * row_work * (1 + (passes - 1) * typical.is_recurrent))
        for node in typical.nodes:
            if isinstance(layer := node.layer, WeightedLayer):
                shape = node.shape_as_read(shapes[node.inputs[0]])
                seen = min(count * layer.position_count(shape), max(samples, count))
                repeats = passes if layer.is_recurrent else 1
                total += (passes + 1) * _STEP_WORK * layer.sequential_steps(shape)
                for width, columns in (each.matrix.shape for each in layer.linear_maps()):
                    least = min(seen, width)
                    total += repeats * (
                        seen * width * (least / 2 + columns + 60)
                        + 3 * least**2 * (least / 3 + columns)
                    )
        return total

    def most_rows(limit: int, fits: Callable[[int], bool]) -> int:
        while limit > _FEWEST_ROWS and not fits(limit):
            limit = max(_FEWEST_ROWS, limit * 4 // 5)
        return limit

    largest = max(math.prod(shape) for shape in shapes.values())
    refitted = most_rows(
        min(len(rows.training), MOST_SAMPLES),
        lambda count: (
            max(refit_work(count, MOST_SAMPLES, 2), count * whole_work) <= _REFIT_WORK
            and count * largest <= _LARGEST_TENSOR
        ),
    )

    def candidate_work(count: int) -> float:
        return refit_work(count, _SEARCH_SAMPLES, 1) + min(count, len(rows.validation)) * row_work

    searched = most_rows(
        min(refitted, _SEARCH_SAMPLES),
        lambda count: candidate_work(count) <= max(_CANDIDATE_WORK, 2 * candidate_work(1)),
    )
    generations = _SEARCH_WORK / (candidate_work(searched) * Evolution.population) - 1
    finalists = (
        _FINALISTS_WORK / (refit_work(refitted, MOST_SAMPLES, 2) + refitted / 2 * row_work) - 1
    )
    return Effort(
        *drawn(refitted, max(searched, refitted // 2)),
        search_rows=searched,
        generations=int(np.clip(generations, _FEWEST_GENERATIONS, ALL_LAYER_GENERATIONS)),
        finalists=int(np.clip(finalists, 1, _FINALISTS)),
    )
