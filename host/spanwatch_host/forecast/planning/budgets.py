"""The schedule for any budget, such that more money is never worse.

The scheduler is not exact, so by itself it can do worse with a little more. Budgets therefore have a fixed order of
precedence, which does not depend on the one that is asked for. First come 1, 2, 5, 10, 20, …, each held to be no worse
than the one before. Then each gap is split at a round amount, whose outcome is held between those of the gap's ends,
and so on down to three figures. Any two budgets have an amount between them against which both were held.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count

import numpy as np

from spanwatch_host.forecast.planning.options import NEVER, Options
from spanwatch_host.forecast.planning.scheduling import schedule
from spanwatch_shared.arrays import Floats, Ints

_FIGURES = 3
_END_EMPHASES = (4, 16, 64)
"""Ample money repairs early, at some cost to the last year. Then the end's value is raised by these factors in turn."""
_HOLDING_TOLERANCE = Decimal("1.04")


@dataclass(frozen=True)
class Outcome:
    """A schedule, and the poor share that it leaves in each year."""

    chosen: Ints
    shares: Floats

    def is_no_worse_than(self, other: "Outcome") -> bool:
        """Compare by what a plan's headline shows: the share in the last year, and its mean over the years."""
        at_end = self.shares[-1] <= other.shares[-1]
        return bool(at_end and self.shares.mean() <= other.shares.mean())


class Budgets:
    """Schedules one set of options at any yearly budget, and remembers what it has found."""

    def __init__(self, options: Options) -> None:
        self._options = options
        cost = options.first_repairs.cost
        self._least_exponent = math.floor(math.log10(cost.min()))
        funding = options.funding
        dearest = options.area * max(funding.cost_poor, funding.cost_fair)
        self._ample = float(np.sum(dearest + 0.01))
        self._found = {Decimal(0): self._outcome(np.full((len(cost), 2), NEVER))}

    def at(self, budget: float) -> Outcome:
        """Schedule for the budget, rounded down to three figures."""
        asked = Decimal(str(float(budget)))
        low, _ = self._search(lambda amount: amount > asked, lambda low, _high: low == asked)
        return self._found[low]

    def holding(self) -> float | None:
        """Find the least budget, to 4%, whose plan ends no worse than it starts. None if there is none."""

        def holds(amount: Decimal) -> bool:
            return bool(self._found[amount].shares[-1] <= self._options.today)

        if holds(Decimal(0)):
            return 0.0
        _, high = self._search(holds, lambda low, high: high <= _HOLDING_TOLERANCE * low)
        return None if high is None else float(high)

    def _search(
        self,
        is_above: Callable[[Decimal], bool],
        is_near: Callable[[Decimal, Decimal], bool],
    ) -> tuple[Decimal, Decimal | None]:
        """Narrow down to the amounts on either side of a point. There is no upper one beyond ample money."""
        low = Decimal(0)
        for high in self._steps():
            if low and is_near(low, high):
                return low, high
            self._settle(high, low, None)
            if is_above(high):
                break
            low = high
        else:
            return low, None
        while not is_near(low, high) and (middle := _round_amount_between(low, high)):
            self._settle(middle, low, high)
            if is_above(middle):
                high = middle
            else:
                low = middle
        return low, high

    def _steps(self) -> Iterator[Decimal]:
        """Count 1, 2, 5, 10, … from under the cheapest repair, up to what repairs everything in one year."""
        for exponent in count(self._least_exponent):
            for digit in (1, 2, 5):
                amount = Decimal(digit).scaleb(exponent)
                yield amount
                if amount >= self._ample:
                    return

    def _settle(self, amount: Decimal, low: Decimal, high: Decimal | None) -> None:
        """Schedule for an amount, with an outcome between those of its neighbours."""
        if amount in self._found:
            return
        self._found[amount] = self._found[low]
        for options in self._attempts():
            found = self._outcome(schedule(options, float(amount)))
            if high is not None:
                found = self._held_to(found, self._found[high])
            if found.is_no_worse_than(self._found[low]):
                self._found[amount] = found
                return

    def _attempts(self) -> Iterator[Options]:
        yield self._options
        for emphasis in _END_EMPHASES:
            yield replace(self._options, end_years=emphasis * self._options.end_years)

    def _held_to(self, found: Outcome, upper: Outcome) -> Outcome:
        """Leave out the last repairs, as few as will do, of a schedule that by luck beats that of more money."""
        if upper.is_no_worse_than(found):
            return found
        repairs = self._options.repairs(found.chosen)
        order = np.lexsort((self._options.weight[repairs.structure], -repairs.year))

        def without(number: int) -> Outcome:
            chosen = found.chosen.copy()
            dropped = order[:number]
            chosen[repairs.structure[dropped], repairs.is_second[dropped]] = NEVER
            return self._outcome(chosen)

        def is_held(number: int) -> bool:
            return upper.is_no_worse_than(without(number))

        return without(bisect_left(range(len(order)), True, key=is_held))

    def _outcome(self, chosen: Ints) -> Outcome:
        return Outcome(chosen.astype(np.int8), self._options.shares(chosen))


def _round_amount_between(low: Decimal, high: Decimal) -> Decimal | None:
    """Choose the amount of fewest figures that is nearest the middle, if there is one of up to three."""
    if not low:
        return None
    for figures in range(1, _FIGURES + 1):
        unit = Decimal(1).scaleb(low.adjusted() + 1 - figures)
        middle = ((low + high) / 2).quantize(unit)
        if low < middle < high:
            return middle
    return None
