from dataclasses import replace
from datetime import date
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.special import expit

from spanwatch_host.forecast import (
    Funding,
    Question,
    fit,
    outlook,
    plan_repairs,
    what_if,
)
from spanwatch_host.forecast.planning.budgets import Budgets
from spanwatch_host.forecast.planning.options import NEVER, Options
from spanwatch_host.forecast.planning.scheduling import schedule
from spanwatch_shared.errors import InputError
from tests.known_decay import WORLDS, poor_shares

NEXT_YEAR = date.today().year + 1
QUESTION, FUNDING = Question(NEXT_YEAR + 9), Funding(4e6)


@pytest.fixture(scope="module")
def plan(model, inventory):
    return plan_repairs(model, inventory, QUESTION, FUNDING, alarmed={"SIM-0009", "unknown"})


def random_options(rng, structures, years):
    """Structures of very different sizes, each of which turns poor at its own pace, also after a repair."""
    ahead = np.arange(years + 1)
    pace = rng.uniform(0.2, 0.8, (structures, 1))
    untouched = expit(pace * (ahead - rng.uniform(-5, 15, (structures, 1))))
    repaired = expit(pace * ahead[:-1] - 4)
    area = rng.lognormal(6, 0.8, structures)
    weight = area * rng.lognormal(0, rng.choice([0, 1]), structures)
    weight /= weight.sum()
    funding = Funding(0, cost_poor=rng.uniform(500, 4000))
    today = weight @ untouched[:, 0]
    return Options(2030 + ahead[:-1], funding, area, weight, today, untouched[:, 1:], repaired)


def spending(options, chosen):
    repairs = options.repairs(chosen)
    return np.bincount(repairs.year, repairs.cost, len(options.years))


@pytest.mark.parametrize(("seed", "budget"), [(0, 2e6), (1, 4e6), (2, 8e6)])
def test_a_schedule_keeps_to_each_budget_and_is_near_the_exact_optimum(seed, budget):
    options = random_options(np.random.default_rng(seed), 50, 8)
    idle = options.shares(np.full((50, 2), NEVER))

    def gain(chosen):
        spared = idle - options.shares(chosen)
        return spared.sum() + options.end_years * spared[-1]

    choices = [(year, NEVER) for year in range(8)]
    choices += [pair for pair in combinations(range(8), 2) if pair[1] - pair[0] >= 5]
    alone = [
        np.where(np.arange(50)[:, None] == structure, choice, NEVER)
        for structure in range(50)
        for choice in choices
    ]
    yearly = np.transpose([spending(options, each) / budget for each in alone])
    one_each = np.repeat(np.eye(50), len(choices), axis=1)
    best = milp(
        [-gain(each) for each in alone],
        constraints=[LinearConstraint(yearly, ub=1), LinearConstraint(one_each, ub=1)],
        integrality=1,
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0.02},
    )
    chosen = schedule(options, budget)
    assert spending(options, chosen).max() <= budget
    assert gain(chosen) > 0.95 * -best.mip_dual_bound


@pytest.mark.parametrize("seed", range(12))
def test_more_money_is_never_worse_at_the_end_or_on_average(seed):
    rng = np.random.default_rng(seed)
    options = random_options(rng, rng.choice([1, 4, 15, 60]), rng.choice([1, 3, 8, 15, 25]))
    everything = 1000 * options.area.sum()
    far_apart = everything * 10 ** rng.uniform(-3, 1, 5)
    close = everything / len(options.years) * rng.uniform(0.9, 1.1, 6)
    amounts = np.sort([0, *far_apart, *close, 1e17])
    budgets = Budgets(options)
    outcomes = [budgets.at(amount) for amount in amounts]
    assert (np.diff([each.shares[-1] for each in outcomes]) <= 0).all()
    assert (np.diff([each.shares.mean() for each in outcomes]) <= 0).all()
    assert outcomes[-1].shares.mean() < outcomes[0].shares.mean()
    for amount, each in zip(amounts, outcomes, strict=True):
        assert spending(options, each.chosen).max() <= amount
        first, second = each.chosen[each.chosen[:, 1] != NEVER].T
        assert ((first != NEVER) & (second - first >= 5)).all()
    # What else was asked before makes no difference.
    np.testing.assert_array_equal(Budgets(options).at(amounts[6]).chosen, outcomes[6].chosen)


def test_ample_money_repairs_twice_and_goes_on_buying_more(model, inventory):
    plan = plan_repairs(model, inventory, Question(NEXT_YEAR + 14), Funding(32e6))
    shares = plan.outlook.pivot(index="year", columns="budget", values="poor_share")
    shares = shares[[16e6, 32e6, 64e6]]
    assert shares.iloc[-1].is_monotonic_decreasing
    assert shares.mean().diff().max() < 0
    assert shares.iloc[-1][32e6] < 0.02
    again = plan.works[plan.works["second_repair"]]
    assert len(again) > 50
    assert set(again["id"]) == set(plan.works.loc[plan.works["id"].duplicated(), "id"])


@pytest.mark.parametrize("threshold", [4, 6.5, 7, 8])
def test_a_usual_repair_leaves_every_component_better_than_poor(model, inventory, threshold):
    question = replace(QUESTION, threshold=threshold)
    plan = plan_repairs(model, inventory, question, FUNDING)
    assert min(plan.basis.repair_to) > threshold
    assert len(plan.works)
    worst = inventory.newest["id"][inventory.ratings.argmin()]
    curves = what_if(model, inventory, worst, replace(question, scenarios=["repair"]))
    assert (curves.loc[curves["year"] == NEXT_YEAR, "mean"] > threshold).all()


def test_alarms_lead_and_each_year_keeps_to_the_budget(plan):
    assert plan.works[["id", "action"]][:2].to_numpy().tolist() == [
        ["SIM-0009", "inspect"],
        ["unknown", "inspect"],
    ]
    repairs = plan.works[2:]
    assert not repairs.duplicated(["id", "second_repair"]).any()
    assert set(repairs["year"]) == set(range(NEXT_YEAR, NEXT_YEAR + 10))
    assert repairs.groupby("year")["cost"].sum().between(3e6, 4e6).all()
    np.testing.assert_allclose(
        repairs["cost"], repairs["area_m2"] * 1000 * (1 + repairs["chance_poor"]), rtol=0.005
    )


def test_more_money_buys_more_and_none_is_doing_nothing(plan, model, inventory):
    shares = plan.outlook.pivot(index="year", columns="budget", values="poor_share")
    assert shares[[0, 2e6, 4e6, 8e6]].mean().diff().max() < 0
    idle = outlook(model, inventory, replace(QUESTION, scenarios=["do_nothing"])).set_index("year")[
        "poor_share"
    ]
    np.testing.assert_allclose(shares[0], idle[shares.index], atol=2e-4)


def test_the_holding_budget_holds_and_a_fifth_less_does_not(plan, model, inventory):
    for budget, holds in ((plan.holding_budget, True), (0.8 * plan.holding_budget, False)):
        again = plan_repairs(model, inventory, QUESTION, Funding(budget)).outlook
        shares = again.loc[again["budget"] == budget, "poor_share"].tolist()
        assert (shares[-1] <= shares[0]) == holds


def test_a_plan_beats_worst_first_where_the_true_decay_is_known():
    world = WORLDS["steady wear"]
    inspections, true, pace = world.history(800, 2024, seed=5)
    model = fit(inspections)
    for objective, most in (("area", 0.97), ("traffic", 0.7)):
        ours, theirs = poor_shares(
            world, model, inspections, true, pace, Funding(8e6, objective=objective)
        )
        assert ours < most * theirs


@pytest.mark.parametrize(
    ("question", "funding", "message"),
    [
        ({}, {"budget": -1}, "`budget` is -1"),
        ({}, {"cost_poor": float("nan")}, "`cost_poor` is nan"),
        ({}, {"objective": "speed"}, "no `objective`"),
        ({}, {"start": 2020}, "reach 2024"),
        ({"until": NEXT_YEAR - 1}, {}, f"starts in {NEXT_YEAR}"),
        ({"threshold": 9}, {}, "no repair can help"),
        ({"repair_to": 4}, {}, "still poor"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(model, inventory, question, funding, message):
    with pytest.raises(InputError, match=message):
        plan_repairs(model, inventory, replace(QUESTION, **question), replace(FUNDING, **funding))


def test_a_works_what_if_does_nothing_until_the_repair_and_after_it(plan, model, inventory):
    work = plan.works[plan.works["year"] == NEXT_YEAR + 4].iloc[0]
    question = replace(QUESTION, repair_year=work["year"], repair_to=8, repair_base="do_nothing")
    curves = what_if(model, inventory, work["id"], question)
    for _, rows in curves.groupby("component", observed=True):
        mean = rows.pivot(index="year", columns="scenario", values="mean")
        before, after = mean[mean.index < work["year"]], mean[mean.index >= work["year"]]
        assert before["repair"].equals(before["do_nothing"])
        assert (
            after["repair"].iloc[0] == 8 > after["repair"].iloc[-1] > after["do_nothing"].iloc[-1]
        )
        assert after["repair"].is_monotonic_decreasing
