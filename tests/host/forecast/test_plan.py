from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from spanwatch_host.forecast import Funding, Question, fit, outlook, plan_repairs, what_if
from spanwatch_host.forecast.planning.repair_plan import Options
from spanwatch_host.forecast.planning.scheduling import NEVER, schedule
from spanwatch_shared.errors import InputError
from tests.known_decay import WORLDS, poor_shares

NEXT_YEAR = date.today().year + 1
QUESTION, FUNDING = Question(NEXT_YEAR + 9), Funding(4e6)


@pytest.fixture(scope="module")
def plan(model, inventory):
    return plan_repairs(model, inventory, QUESTION, FUNDING, alarmed={"SIM-0009", "unknown"})


@pytest.mark.parametrize("seed", range(3))
def test_a_schedule_keeps_to_each_budget_and_is_near_the_exact_optimum(seed):
    rng = np.random.default_rng(seed)
    cost = rng.lognormal(0, 0.7, (60, 1)) * np.linspace(1, 1.3, 4)
    gain = cost[:, :1] * rng.random((60, 4)).cumsum(axis=1)[:, ::-1]
    chosen = schedule(gain, cost, 10)
    rows = np.flatnonzero(chosen != NEVER)
    assert np.bincount(chosen[rows], cost[rows, chosen[rows]]).max() <= 10
    yearly, once = np.tile(np.eye(4), 60) * cost.ravel(), np.repeat(np.eye(60), 4, axis=1)
    limits = [LinearConstraint(yearly, ub=10), LinearConstraint(once, ub=1)]
    best = milp(
        -gain.ravel(),
        constraints=limits,
        integrality=1,
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0.01},
    )
    assert gain[rows, chosen[rows]].sum() > 0.96 * -best.mip_dual_bound


def test_alarms_lead_and_each_year_keeps_to_the_budget(plan):
    assert plan.works[["id", "action"]][:2].to_numpy().tolist() == [
        ["SIM-0009", "inspect"],
        ["unknown", "inspect"],
    ]
    repairs = plan.works[2:]
    assert repairs["id"].is_unique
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


def test_a_holding_budget_is_found_where_unlimited_money_would_repair_too_early():
    years, untouched = np.arange(2030, 2034), np.tile([0.5, 0.6, 0.7, 0.8], (8, 1))
    repaired = np.tile([0, 0, 0, 0.5], (8, 1))
    gain = np.tile([2.1, 2.09, 1.5, 0.8], (8, 1))
    options = Options(years, np.full(8, 1 / 8), 0.2, untouched, repaired, gain, np.ones((8, 4)), {})
    assert options.shares(options.choose(100))[-1] > options.today
    assert options.holding_budget(options.choose) == pytest.approx(2, rel=0.05)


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
