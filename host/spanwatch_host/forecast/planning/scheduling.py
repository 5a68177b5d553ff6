"""Which structure to repair in which year, for the most gain within each year's budget.

It is a generalised assignment problem, with too many choices to solve whole while someone waits. So HiGHS solves its
linear relaxation, which gives what money is worth in each year. The years are then filled in turn, as knapsacks in
which a repair is worth what it gains over the structure's best later year at those prices.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from spanwatch_shared.arrays import Floats, Ints

NEVER = -1
_PRICED = 400
"""So many structures stand for all in the relaxation."""
_TRIED_FIRST = 4


def schedule(gain: Floats, cost: Floats, budget: float) -> Ints:
    """Each structure's year, or `NEVER`. `gain` and `cost` are (structures, years)."""
    chosen = np.full(len(gain), NEVER)
    gain = np.where(cost <= budget, gain, 0)
    rows = _candidates(gain, cost, budget)
    if not len(rows):
        return chosen
    gain = gain[rows] / gain.max()
    cost = cost[rows] / budget
    surplus = np.maximum(gain - _prices(gain, cost) * cost, 0)
    for year in range(gain.shape[1]):
        worth = gain[:, year] - surplus[:, year + 1 :].max(axis=1, initial=0)
        free = np.flatnonzero((chosen[rows] == NEVER) & (worth > 0))
        chosen[rows[free[_knapsack(worth[free], cost[free, year])]]] = year
    return chosen


def _candidates(gain: Floats, cost: Floats, budget: float) -> Ints:
    """Those that are, in some year, among the best buys that twice the whole plan's money would pay for."""
    wanted = np.zeros(len(gain), bool)
    for gains, costs in zip(gain.T, cost.T, strict=True):
        order = np.flatnonzero(gains > 0)
        order = order[np.argsort(-gains[order] / costs[order], kind="stable")]
        wanted[order[np.cumsum(costs[order]) <= 2 * budget * gain.shape[1]]] = True
    return np.flatnonzero(wanted)


def _prices(gain: Floats, cost: Floats) -> Floats:
    """What one more budget would gain in each year, to first order."""
    if len(gain) > _PRICED:  # Equal slices of the total cost, in order of gain for the money.
        order = np.argsort((gain / cost).max(axis=1), kind="stable")
        total = np.cumsum(cost[order, 0])
        sample = order[np.searchsorted(total, (np.arange(_PRICED) + 0.5) / _PRICED * total[-1])]
        size = total[-1] / _PRICED / cost[sample, :1]
        gain = gain[sample] * size
        cost = cost[sample] * size
    structure, year = np.nonzero(gain > 0)
    each = np.arange(len(year))
    years = gain.shape[1]
    entries = np.append(cost[structure, year], np.ones(len(each)))
    limits = sparse.csc_array((entries, (np.append(year, years + structure), np.tile(each, 2))))
    found = linprog(
        -gain[structure, year], limits, np.ones(limits.shape[0]), options={"presolve": False}
    )
    return np.asarray(-found.ineqlin.marginals[:years])


def _knapsack(worth: Floats, cost: Floats) -> Ints:
    """The items to take for a cost of at most 1: the best buys first, or one large item and then the best buys.

    SciPy's `milp` gained under 1% on this, took twice as long, and wrote to standard output.
    """
    order = np.argsort(-worth / cost, kind="stable")
    fitting = int(np.searchsorted(np.cumsum(cost[order]), 1, "right"))
    passed = range(fitting, min(fitting + _TRIED_FIRST, len(order)))
    orders = [order, *(np.append(order[at], np.delete(order, at)) for at in passed)]
    return max((_filled(each, cost) for each in orders), key=lambda taken: worth[taken].sum())


def _filled(order: Ints, cost: Floats) -> Ints:
    taken = [order[:0]]
    room = 1.0
    while len(order := order[cost[order] <= room]):
        count = np.searchsorted(np.cumsum(cost[order]), room, "right")
        taken.append(order[:count])
        room = room - cost[order[:count]].sum()
        order = order[count:]
    return np.concatenate(taken)
