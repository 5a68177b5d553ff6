"""Which structure to repair in which years, for the most gain within each year's budget.

It is a generalised assignment problem, with too many choices to solve whole while someone waits. So the dual of its
linear relaxation is solved, which gives what money is worth in each year. The years are then filled in turn, as
knapsacks in which a repair is worth what it gains over the structure's best later choice at those prices.
"""

import numpy as np
from scipy.optimize import minimize

from spanwatch_host.forecast.planning.options import NEVER, YEARS_BETWEEN_REPAIRS, Offers, Options
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats, Ints

_PRICED = 200
"""So many structures stand for all in the relaxation."""
_SMOOTHING = 0.01
"""In the relaxation, choices that differ by this share of a structure's best gain are nearly as likely."""
_PRICING_STEPS = 40
_TRIED_FIRST = 4


def schedule(options: Options, budget: float) -> Ints:
    """Choose the years of each structure's first and second repair: (structures, 2), as places or `NEVER`."""
    chosen = np.full((len(options.area), 2), NEVER)
    rows = _candidates(options.first_repairs, budget)
    if len(rows):
        options = options.select(rows)
        with one_thread():
            prices = _prices(options, budget)
        chosen[rows] = _fill_years(options, budget, prices)
    return chosen


def _fill_years(options: Options, budget: float, prices: Floats) -> Ints:
    """Spend each year's budget in turn. Once a structure is chosen, its row offers its second repair."""
    gain, cost = options.first_repairs.within(budget)
    for year in range(gain.shape[1]):
        later = options.second_repairs(year)
        again, again_cost = later.within(budget)
        prospect = (again - prices[later.years] * again_cost).max(axis=1, initial=0)
        gain[:, year] += np.where(gain[:, year] > 0, prospect, 0)
    surplus = gain - prices * cost
    chosen = np.full((len(gain), 2), NEVER)
    for year in range(gain.shape[1]):
        worth = gain[:, year] - surplus[:, year + 1 :].max(axis=1, initial=0)
        free = np.flatnonzero((chosen[:, 1] == NEVER) & (worth > 0))
        taken = free[_knapsack(worth[free], cost[free, year] / budget)]
        is_first = chosen[taken, 0] == NEVER
        chosen[taken[~is_first], 1] = year
        taken = taken[is_first]
        chosen[taken, 0] = year
        later = options.select(taken).second_repairs(year)
        gain[taken] = 0
        gain[taken, later.years], cost[taken, later.years] = later.within(budget)
        surplus[taken] = gain[taken] - prices * cost[taken]
    return chosen


def _candidates(offers: Offers, budget: float) -> Ints:
    """Find those that are, in some year, among the best buys that twice the whole plan's money would pay for."""
    structures, years = offers.gain.shape
    wanted = np.zeros(structures, bool)
    for order, costs in offers.best_buys:
        is_affordable = costs <= budget
        count = np.searchsorted(np.cumsum(costs[is_affordable]), 2 * budget * years, side="right")
        wanted[order[is_affordable][:count]] = True
    return np.flatnonzero(wanted)


def _prices(options: Options, budget: float) -> Floats:
    """Estimate what one more unit of money would gain in each year."""
    gain, cost = options.first_repairs.within(budget)
    years = gain.shape[1]
    yields = (gain / cost).max(axis=1)
    order = np.argsort(-yields, kind="stable")
    total = np.cumsum(cost[order, 0])
    marginal = yields[order[min(np.searchsorted(total, budget * years), len(order) - 1)]]
    unit = max(marginal, float(np.median(yields)))
    stands_for = np.ones(len(gain))
    if len(gain) > _PRICED:  # Equal slices of the total cost, in order of gain for the money.
        sample = order[np.searchsorted(total, (np.arange(_PRICED) + 0.5) / _PRICED * total[-1])]
        stands_for = total[-1] / _PRICED / cost[sample, 0]
        options = options.select(sample)
        gain = gain[sample]
        cost = cost[sample]

    # By structure and pair of years; in budgets, and in `unit` for a budget.
    first, second = np.triu_indices(years, YEARS_BETWEEN_REPAIRS)
    seconds = [options.second_repairs(year).within(budget) for year in range(years)]
    again, again_cost = np.concatenate(seconds, axis=2)
    is_offered = again.any(axis=0)
    first = first[is_offered]
    second = second[is_offered]
    again = again[:, is_offered] / (unit * budget)
    again_cost = again_cost[:, is_offered] / budget
    gain = gain / (unit * budget)
    cost = cost / budget
    softness = _SMOOTHING * gain.max(axis=1, keepdims=True)
    alone = np.where(gain > 0, gain, -np.inf)
    again = np.where(again > 0, again, -np.inf)

    def dual(prices: Floats) -> tuple[float, Floats]:
        once = alone - prices * cost
        twice = once[:, first] + again - prices[second] * again_cost
        surplus = np.hstack([once, twice, np.zeros_like(softness)]) / softness
        best = surplus.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(surplus - best, -30))
        total_odds = odds.sum(axis=1, keepdims=True)
        taken = odds * (stands_for[:, None] / total_odds)
        taken_twice = taken[:, years:-1]
        spent = (taken[:, :years] * cost).sum(axis=0)
        spent += np.bincount(first, (taken_twice * cost[:, first]).sum(axis=0), years)
        spent += np.bincount(second, (taken_twice * again_cost).sum(axis=0), years)
        value = stands_for @ (softness * (best + np.log(total_odds))).ravel()
        return float(value + prices.sum()), 1 - spent

    found = minimize(
        dual,
        np.linspace(1, 0.5, years) * marginal / unit,
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * years,
        options={"maxiter": _PRICING_STEPS},
    )
    return np.asarray(found.x * unit)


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
