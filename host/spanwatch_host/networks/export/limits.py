"""Limits on an exported model's bytes and RAM, and the share of a network that keeps to them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from spanwatch_host.networks.export.micro import arena_bytes
from spanwatch_host.networks.graph import Graph
from spanwatch_host.running.progress import Progress
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_Made = TypeVar("_Made")

_CLOSE_ENOUGH = 1.03
"""The search for a size ends when a count of parameters that fits is within this ratio of one that does not."""
_AIM = 0.98
"""A pruned network has other widths than a cut one of its size, so its file may be a little larger."""
_LEAST_CUT = 0.95
"""A network that proves too large is made again with at most this share of its parameters."""


@dataclass(frozen=True)
class Excess:
    ratio: float
    """What the model takes, over what it may."""
    words: str


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_bytes: int | None = None
    """For the file, or for the TFLite model that a header or a bundle holds."""
    max_ram: int | None = None
    """For TFLite Micro's arena, in bytes."""

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and limit < 1:
                raise InputError(f"`{name}` must be 1 or more; it is {limit}.")

    def excess(self, model: bytes) -> Excess | None:
        """Return the first limit that the model breaks, if there is one."""
        if self.max_bytes and len(model) > self.max_bytes:
            words = f"{len(model):,} bytes, and the limit is {self.max_bytes:,}"
            return Excess(len(model) / self.max_bytes, words)
        if self.max_ram and (arena := arena_bytes(model)) > self.max_ram:
            words = f"an arena of {arena:,} bytes, and the limit is {self.max_ram:,}"
            return Excess(arena / self.max_ram, words)
        return None

    def require(self, model: bytes) -> None:
        if excess := self.excess(model):
            raise InputError(
                f"The model takes {excess.words}. "
                "Give healthy data and `qat`, and it is pruned and quantised to fit."
            )


NO_LIMITS = Limits()


def within_limits(
    network: Graph,
    examples: Floats,
    limits: Limits,
    make: Callable[[float | None], tuple[_Made, bytes]],
    progress: Progress,
) -> tuple[_Made, bytes]:
    """Return about the largest integer model that keeps to the limits.

    `make` prunes the network to a share of its parameters, or not at all for None, and returns a result and its TFLite
    file. That is slow, so the share is first sought on networks that are only cut, and quantised on `examples`.
    """
    if limits == NO_LIMITS:
        return make(None)
    from spanwatch_host.networks.export.integers import by_ranges
    from spanwatch_host.networks.graph.units import UnitGroups
    from spanwatch_host.networks.pruning.all_layers import Budget

    groups = UnitGroups(network, examples[0])
    total = network.parameter_count
    least = groups.parameter_count(np.ones_like(groups.widths))

    def rough_excess(count: int) -> Excess | None:
        cut = network if count == total else Budget(network, count / total, groups).typical()
        return limits.excess(by_ranges(cut, examples[:2]))

    def refusal(excess: Excess) -> InputError:
        return InputError(f"Even the smallest form of this model takes {excess.words}.")

    count = total
    if excess := rough_excess(total):
        progress(f"By estimate, the whole model takes {excess.words}")
        if excess := rough_excess(least):
            raise refusal(excess)
        fitting = _largest(least, total, fits=lambda each: not rough_excess(each))
        count = max(least, int(_AIM * fitting))
    while True:
        made, tflite = make(None if count == total else count / total)
        if not (excess := limits.excess(tflite)):
            return made, tflite
        if count == least:
            raise refusal(excess)
        progress(f"It takes {excess.words}; pruning further")
        # Parameters go with the square of the widths, and the arena with the widths.
        count = max(least, int(count * min(_LEAST_CUT, excess.ratio**-2)))


def _largest(fitting: int, too_many: int, fits: Callable[[int], bool]) -> int:
    while too_many > fitting * _CLOSE_ENOUGH + 1:
        middle = max(fitting + 1, math.isqrt(fitting * too_many))
        if fits(middle):
            fitting = middle
        else:
            too_many = middle
    return fitting
