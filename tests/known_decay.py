"""Simulated inventories whose true decay is known, and whose worst bridges get repaired. They share no code with the
product's simulator."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from spanwatch_host.forecast import Inspections, Question, Scale, plan_repairs, predict


@dataclass(frozen=True)
class World:
    """Decks only. A repair comes in any year with the chance `repair`, once the true rating is under `trigger`."""

    rate: float = 0.1
    """Ninths of the scale a year, on average."""
    jumps: bool = False
    """Whole ratings are lost at random, as in a Markov chain."""
    trigger: float = 4.5
    repair: float = 0.5
    scatter: float = 0.0
    cycle: int = 2
    best: int = 9
    quickening: float = 0.0
    """The share by which wear grows for each rating lost below 7."""

    def wear(self, true, pace, rng):
        mean = self.rate * pace * (1 + self.quickening * np.maximum(7 - true, 0))
        return np.maximum(
            true - (rng.random(true.shape) < mean if self.jumps else rng.gamma(4, mean / 4)), 0
        )

    def rated(self, true):
        return (true * self.best / 9).round(0 if self.best == 9 else 1)

    def history(self, bridges, last_year, seed=0):
        """Twenty years of inspections, and each bridge's true rating and pace at the last."""
        rng = np.random.default_rng(seed)
        steel = rng.random(bridges) < 0.5
        pace = np.where(steel, 1.3, 0.7) * rng.lognormal(-0.005, 0.1, bridges)
        stock = pd.DataFrame(
            {
                "id": [f"K{number:05}" for number in range(bridges)],
                "built": last_year - 20 - rng.integers(0, 70, bridges),
                "material": np.where(steel, "steel", "concrete"),
                "length_m": rng.lognormal(3.4, 0.7, bridges).round(1),
                "width_m": 12.0,
                "traffic": rng.lognormal(8, 1.2, bridges).round(),
            }
        )
        true, tables = np.full(bridges, 9.0), []
        for year in range(last_year - 90, last_year + 1):
            true = np.where(stock["built"] < year, self.wear(true, pace, rng), true)
            true = np.where((true < self.trigger) & (rng.random(bridges) < self.repair), 8.0, true)
            if last_year - year <= 20 and (last_year - year) % self.cycle == 0:
                seen = (true + rng.normal(0, self.scatter, bridges)).clip(0, 9)
                tables.append(stock.assign(year=year, deck=self.rated(seen)))
        return (
            Inspections.from_table(pd.concat(tables, ignore_index=True), Scale(0, self.best)),
            true,
            pace,
        )

    def future(self, true, pace, years, repaired_after=None, repair_to=8.0, seed=1):
        """(bridges, years): true ratings on 0–9, with each bridge repaired that many years on, or never.

        `repaired_after` has a row for each round of repairs.
        """
        rng, ratings = np.random.default_rng(seed), []
        for ahead in range(1, years + 1):
            true = self.wear(true, pace, rng)
            if repaired_after is not None:
                is_due = (np.atleast_2d(repaired_after) == ahead).any(axis=0)
                true = np.where(is_due, np.maximum(true, repair_to), true)
            ratings.append(true)
        return np.column_stack(ratings)


WORLDS = {
    "steady wear": World(),
    "repairs at once": World(repair=1, trigger=4),
    "rare repairs": World(repair=0.1),
    "Markov chain": World(jumps=True, repair=0.7, trigger=3.5),
    "inspectors scatter": World(scatter=0.3),
    "inspected every 10 years": World(cycle=10, rate=0.06, trigger=3.8),
    "index 0–100": World(best=100, scatter=0.15, rate=0.08),
    "wear quickens": World(quickening=0.1, rate=0.08, repair=0.25),
    "wear slows": World(quickening=-0.1, repair=0.25),
}


def recovered(world, model, inspections, true, pace, years=10):
    """The forecast fall under `do_nothing` over the true one: of all bridges, and of the tenth that are rated worst."""
    until, start = inspections.last_year + years, inspections.newest["deck"].to_numpy()
    forecast = predict(model, inspections, Question(until, ["do_nothing"]))
    fall = (start - forecast.loc[forecast["year"] == until, "mean"].to_numpy()) * 9 / world.best
    real = true - np.mean(
        [world.future(true, pace, years, seed=seed)[:, -1] for seed in range(20)], axis=0
    )
    worst = start <= np.quantile(start, 0.1)
    return fall.mean() / real.mean(), fall[worst].mean() / real[worst].mean()


def worst_first(rating, cost, budget):
    """Those that a year's budget pays for, in order of rating. An infinite cost leaves a bridge out."""
    chosen = []
    for bridge in np.argsort(rating, kind="stable"):
        if cost[bridge] <= budget:
            chosen.append(bridge)
            budget -= cost[bridge]
    return chosen


def poor_shares(world, model, inspections, true, pace, funding, years=20):
    """The true poor share over the years, under a plan made today and under worst-first with the same money.

    Both pay `funding.cost_fair` for any square metre, so that neither gains by the costs that the plan assumes.
    """
    newest, funding = (
        inspections.newest,
        replace(funding, start=inspections.last_year + 1, cost_poor=funding.cost_fair),
    )
    area = (newest["length_m"] * newest["width_m"]).to_numpy()
    question = Question(
        inspections.last_year + years,
        threshold=world.rated(np.array(4)),
        repair_to=world.rated(np.array(8)),
    )
    works = plan_repairs(model, inspections, question, funding).works.astype({"id": str})
    planned = works.pivot(index="second_repair", columns="id", values="year")
    planned = planned.reindex(columns=newest["id"].astype(str)).to_numpy() - inspections.last_year
    usual = np.full(len(true), np.nan)
    for year in range(1, years + 1):
        cost = np.where(np.isnan(usual), area * funding.cost_fair, np.inf)
        usual[worst_first(newest["deck"].to_numpy(), cost, funding.budget)] = year
    weight = area if funding.objective == "area" else newest["traffic"].to_numpy()

    def share(repairs):
        futures = [
            world.rated(world.future(true, pace, years, repairs, seed=seed)) for seed in range(5)
        ]
        return np.average(
            np.mean(np.array(futures) <= question.threshold, axis=(0, 2)), weights=weight
        )

    return share(planned), share(usual)
