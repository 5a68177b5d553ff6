"""The guard against a worse detector: the size that holds, and the words for a result that does not."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, Literal, TypeAlias, TypeVar

from spanwatch_host.networks.pruning.detector import CLEARLY_WORSE_AUC
from spanwatch_host.running.progress import Progress

_Made = TypeVar("_Made")
AnomalyOrigin: TypeAlias = Literal["given", "made-up"]


@dataclass(frozen=True)
class Aucs:
    """A detector's AUC on two sets of anomalies, so that the figure which is reported has not chosen the size."""

    choosing: float
    reported: float


AucsByOrigin: TypeAlias = Mapping[AnomalyOrigin, Aucs]
"""A size holds only if it does so on each set of anomalies."""


@dataclass(frozen=True)
class Attempt(Generic[_Made]):
    made: _Made
    size: float
    """The share of the parameters that was asked for or, if none was, that was kept."""
    aucs: AucsByOrigin
    cost: str = ""
    """A sentence on what a device needs for it."""


@dataclass(frozen=True)
class Verdict(Generic[_Made]):
    result: Attempt[_Made]
    size_that_holds: float | None = None
    """If the result is a clearly worse detector, the first larger size that was found not to be."""
    warning: str | None = None


def guard(
    before: AucsByOrigin,
    asked: Attempt[_Made],
    attempt: Callable[[float], Attempt[_Made]] | None,
    progress: Progress,
    *,
    is_size_free: bool = False,
) -> Verdict[_Made]:
    """Double a free size until it holds. If the result tests clearly worse, say so and name a size that does not.

    `attempt` prunes to a size, and gives the whole model for 1. It is None where the aim is loss: no size is then sought.
    """

    def loss(each: Attempt[_Made], auc: Callable[[Aucs], float]) -> str | None:
        """Describe the first test on which an attempt is clearly worse, if there is one."""
        for origin, base in before.items():
            now = auc(each.aucs[origin])
            if now < auc(base) - CLEARLY_WORSE_AUC:
                return f"the AUC on the {origin} anomalies falls from {auc(base):.3f} to {now:.3f}"
        return None

    def grown(each: Attempt[_Made], auc: Callable[[Aucs], float]) -> Attempt[_Made]:
        while attempt and each.size < 1 and (lost := loss(each, auc)):
            progress(f"At size {each.size:.2g}, {lost}")
            each = attempt(min(1.0, rounded_up(2 * each.size)))
        return each

    choosing = attrgetter("choosing")
    reported = attrgetter("reported")
    result = grown(asked, choosing) if is_size_free else asked
    if result is not asked and result.size == 1:
        return Verdict(
            result,
            warning="The model was not pruned, because each smaller size was a worse detector: "
            f"at size {asked.size:g}, {loss(asked, choosing)}. Give a size to prune it all the same.",
        )
    lost = loss(result, reported)
    if lost is None:
        return Verdict(result)

    worse = f"The result is a worse detector: {lost}."
    if attempt is None:
        advice = (
            "It was pruned for loss. Prune all layers for separation to find a size that holds."
        )
        return Verdict(result, warning=f"{worse} {advice}")
    holding = grown(result, reported)
    if loss(holding, reported):
        return Verdict(
            result, warning=f"{worse} No size holds in this form, not even the whole model."
        )
    if holding.size == 1:
        advice = "Of the sizes that were tried, only the whole model holds."
    else:
        aucs = " and ".join(
            f"{each.reported:.3f} on the {origin} anomalies"
            for origin, each in holding.aucs.items()
        )
        advice = f"Size {holding.size:g} holds, with an AUC of {aucs}."
    return Verdict(result, holding.size, f"{worse} {advice} {holding.cost}".rstrip())


def rounded_up(size: float) -> float:
    """Round a size up to one that is easy to type."""
    return math.ceil(round(size * 1000, 6)) / 1000
