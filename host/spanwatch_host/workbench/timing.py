"""The CPU time of a method's own work, whatever ran before it in the process."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.training.fit import Rows, Training, fit, new_network
from spanwatch_host.running.threads import one_thread

_Result = TypeVar("_Result")


@one_thread()
def timed(job: Callable[[], _Result]) -> tuple[_Result, float]:
    start = time.process_time()
    return job(), time.process_time() - start


def timed_fit(
    network: Graph, rows: Rows, settings: Training, rng: Generator
) -> tuple[Graph, float]:
    # The first epoch of a shape loads TensorFlow and compiles, so one is run and thrown away.
    fit(network, rows, replace(settings, epochs=min(1, settings.epochs)), np.random.default_rng(0))
    return timed(lambda: fit(network, rows, settings, rng))


def timed_training(rows: Rows, settings: Training, rng: Generator) -> tuple[Graph, float]:
    return timed_fit(new_network(rows.training.shape[1], settings, rng), rows, settings, rng)
