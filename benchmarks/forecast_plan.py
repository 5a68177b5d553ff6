"""On simulated inventories whose true decay is known: the decay recovered, and the plan beside worst-first.

python -m benchmarks.forecast_plan
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.forecast_speed import command
from spanwatch_host.forecast import Funding, Inspections, Question, fit
from spanwatch_host.forecast.answers.question import next_year
from spanwatch_host.forecast.planning.budgets import Budgets
from spanwatch_host.forecast.planning.options import Options
from tests.known_decay import WORLDS, poor_shares, recovered, worst_first

BRIDGES, YEARS, LAST_YEAR = 1500, 20, 2024
_REPLANNED = ("steady wear", "Markov chain", "index 0–100")


def replanned_share(world, model, inspections, true, pace, funding, planned, seed):
    """Every bridge is inspected each year, and that year's repairs chosen afresh. They cost what the bridge needs."""
    rng, newest, shares = np.random.default_rng(seed), inspections.newest, []
    area, poor = inspections.usual("area"), float(world.rated(np.array(4)))
    for year in range(LAST_YEAR + 1, LAST_YEAR + YEARS + 1):
        rating, true = world.rated(true), world.wear(true, pace, rng)
        cost = area * np.where(world.rated(true) <= poor, funding.cost_poor, funding.cost_fair)
        order = rating
        if planned:  # In the plan's order, for as long as the money lasts.
            seen = Inspections.from_table(
                newest.assign(year=year - 1, deck=rating), inspections.scale
            )
            question = Question(
                year + YEARS - 1, threshold=poor, repair_to=float(world.rated(np.array(8)))
            )
            asked = Funding(funding.budget, objective=funding.objective, start=year)
            budgets = Budgets(Options.of(model, seen, question, asked))
            chosen = budgets.at(funding.budget).chosen[:, 0]
            order, cost = chosen, np.where(chosen < 0, np.inf, cost)
        repaired = worst_first(order, cost, funding.budget)
        true[repaired] = np.maximum(true[repaired], 8)
        shares.append(
            np.average(world.rated(true) <= poor, weights=inspections.usual(funding.objective))
        )
    return np.mean(shares)


def report_worlds(seeds: int) -> None:
    decays, plans = [], []
    for (name, world), seed in product(WORLDS.items(), range(seeds)):
        inspections, true, pace = world.history(BRIDGES, LAST_YEAR, seed=100 + seed)
        known = world, fit(inspections), inspections, true, pace
        decays.append([name, *recovered(*known)])
        # The budget repairs this share of the deck area each year, if that is not yet poor.
        for objective, share in (("area", 0.01), ("area", 0.02), ("traffic", 0.01)):
            funding = Funding(share * 1000 * inspections.usual("area").sum(), objective=objective)
            plans.append(["once", objective, share, name, *poor_shares(*known, funding, YEARS)])
            if name in _REPLANNED and not seed:
                shares = (
                    replanned_share(*known, funding, planned, seed) for planned in (True, False)
                )
                plans.append(["yearly", objective, share, name, *shares])
    print(f"The forecast fall over the true fall in ten years, {seeds} seeds")
    decay = pd.DataFrame(decays, columns=["world", "all", "worst tenth"])
    print(decay.groupby("world", sort=False).agg(["min", "max"]).round(2).to_string())
    print(f"The true poor share, as a mean over {YEARS} years")
    keys = ["decided", "objective", "budget", "world"]
    table = pd.DataFrame(plans, columns=[*keys, "plan", "worst-first"]).groupby(keys).mean()
    print(table.assign(ratio=table["plan"] / table["worst-first"]).round(4).to_string())


def report_speed(bridges: int) -> None:
    print(f"{bridges:,} simulated bridges, {YEARS} years")
    with tempfile.TemporaryDirectory() as name:
        inventory, model, out = (
            Path(name, each) for each in ("inventory.csv", "model.swf", "plan.csv")
        )
        command("simulate", "--bridges", bridges, "--years", 10, "--out", inventory)
        command("fit", inventory, "--out", model)
        command(
            "plan",
            model,
            inventory,
            "--budget",
            10_000 * bridges,
            "--until",
            next_year() + YEARS - 1,
            "--out",
            out,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2, help="0 times the plan only")
    parser.add_argument("--bridges", type=int, default=5000)
    options = parser.parse_args()
    if options.seeds:
        report_worlds(options.seeds)
    report_speed(options.bridges)


if __name__ == "__main__":
    main()
