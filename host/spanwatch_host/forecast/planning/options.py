"""The repairs that a plan can choose from: what each would gain and cost, and what a choice of them leaves poor."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spanwatch_host.forecast.answers.question import Question, next_year
from spanwatch_host.forecast.answers.tables import chances
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_host.forecast.planning.funding import Funding
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.errors import InputError

NEVER = -1
MAX_PLAN_YEARS = 50
YEARS_BETWEEN_REPAIRS = 5
"""The least, so that ample money does not close one structure for works year after year."""
_SHARE_DECIMALS = 6
_LEAST_GAIN_YEARS = 0.05
"""A repair that spares its structure less time in poor condition is not made, whatever money is left."""


@dataclass(frozen=True)
class Offers:
    """A repair of each structure in each year: (structures, years). The gain is 0 where none can be made."""

    years: slice
    """Places in the plan's years, up to its end."""
    gain: Floats
    cost: Floats

    def within(self, budget: float) -> tuple[Floats, Floats]:
        """Copy the gains and costs, with no gain for a repair that a year's budget cannot pay for."""
        return np.where(self.cost <= budget, self.gain, 0), np.copy(self.cost)

    @cached_property
    def best_buys(self) -> list[tuple[Ints, Floats]]:
        """For each year, the structures that gain, in falling order of gain for the money, and their costs."""
        ranked: list[tuple[Ints, Floats]] = []
        for gains, costs in zip(self.gain.T, self.cost.T, strict=True):
            order = np.flatnonzero(gains > 0).astype(np.int32)
            order = order[np.argsort(-gains[order] / costs[order])]
            ranked.append((order, costs[order]))
        return ranked


@dataclass(frozen=True)
class Repairs:
    """The chosen repairs, with an item for each."""

    structure: Ints
    year: Ints
    """A place in the plan's years."""
    is_second: Ints
    chance_poor: Floats
    """In that year, without this repair."""
    cost: Floats


@dataclass(frozen=True)
class Options:
    """How each structure fares with and without repairs. Arrays are (structures,) or (structures, years)."""

    years: Ints
    funding: Funding
    area: Floats
    weight: Floats
    """Each structure's share of the objective."""
    today: float
    """The expected poor share in the year before the first."""
    untouched: Floats
    """The chance of poor without a repair."""
    repaired: Floats
    """The same 0, 1, … years after one."""
    end_years: float = 5
    """The last year's state counts for so many years more, since the next plan inherits it."""

    @classmethod
    def of(
        cls, model: ForecastModel, inspections: Inspections, question: Question, funding: Funding
    ) -> "Options":
        """Forecast every structure, untouched and repaired."""
        years = _plan_years(inspections, question, funding)
        if funding.objective == "traffic" and not inspections.newest["traffic"].sum() > 0:
            raise InputError(
                "these inspections give no traffic. Name its column, or plan for the `objective` area."
            )
        question = Question(
            question.until, ["do_nothing"], None, question.threshold, None, question.repair_to
        )
        untouched = _chances(model, inspections, question, np.append(years[0] - 1, years))
        ratings = repaired_ratings(model, inspections, question)
        newest = inspections.newest.assign(year=years[0], repaired=np.nan, rebuilt=np.nan)
        newest = newest.assign(
            **{name: newest[name] * 0 + rating for name, rating in ratings.items()}
        )
        repaired = _chances(
            model, replace(inspections, table=newest), replace(question, until=years[-1] + 1), years
        )
        measure = inspections.usual(funding.objective)
        weight = measure / measure.sum()
        today = float((weight @ untouched[:, 0]).round(_SHARE_DECIMALS))
        area = inspections.usual("area")
        return cls(years, funding, area, weight, today, untouched[:, 1:], repaired)

    def select(self, rows: Ints) -> "Options":
        """Keep some structures, with the weights that they have among all."""
        # Sums and maxima over a few years are several times quicker where each year's values lie together.
        return replace(
            self,
            area=self.area[rows],
            weight=self.weight[rows],
            untouched=np.asfortranarray(self.untouched[rows]),
            repaired=np.asfortranarray(self.repaired[rows]),
        )

    @cached_property
    def first_repairs(self) -> Offers:
        return self._offers(self.untouched)

    def second_repairs(self, first: int) -> Offers:
        """Value a further repair of each structure, after one in the year at the place `first`."""
        after = _after_repair(self.untouched, self.repaired, first)
        return self._offers(after[:, YEARS_BETWEEN_REPAIRS:])

    def shares(self, chosen: Ints) -> Floats:
        """Give the expected poor share in each year. `chosen` is (structures, 2): places in `years`, or `NEVER`."""
        chance = self.untouched.copy()
        for years in chosen.T:
            for year in np.unique(years[years != NEVER]):
                rows = np.flatnonzero(years == year)
                chance[rows, year:] = _after_repair(self.untouched[rows], self.repaired[rows], year)
        return np.asarray(np.einsum("s,sy->y", self.weight, chance).round(_SHARE_DECIMALS))

    def repairs(self, chosen: Ints) -> Repairs:
        """List the chosen repairs, each with its cost."""
        structure, is_second = np.nonzero(chosen != NEVER)
        year = chosen[structure, is_second]
        untouched = self.untouched[structure, year]
        worn = self.repaired[structure, year - chosen[structure, 0]]
        chance = np.where(is_second, np.minimum(untouched, worn), untouched).astype(float)
        return Repairs(structure, year, is_second, chance, self._cost(self.area[structure], chance))

    @cached_property
    def _left(self) -> Floats:
        """The expected years in poor condition from a repair in each year on."""
        left = np.empty_like(self.untouched)
        for year in range(len(self.years)):
            chance = _after_repair(self.untouched, self.repaired, year)
            left[:, year] = chance.sum(axis=1) + self.end_years * chance[:, -1]
        return left

    def _offers(self, chance: Floats) -> Offers:
        """Value repairs in the plan's last years, for which `chance` is that of poor without them."""
        start = len(self.years) - chance.shape[1]
        to_the_end = np.cumsum(chance[:, ::-1], axis=1)[:, ::-1]
        spared = to_the_end + self.end_years * chance[:, -1:] - self._left[:, start:]
        spared[spared < _LEAST_GAIN_YEARS] = 0
        cost = self._cost(self.area[:, None], chance.astype(float))
        return Offers(slice(start, len(self.years)), self.weight[:, None] * spared, cost)

    def _cost(self, area: Floats, chance_poor: Floats) -> Floats:
        funding = self.funding
        unit = funding.cost_fair + (funding.cost_poor - funding.cost_fair) * chance_poor
        return np.maximum((area * unit).round(2), 0.01)


def repaired_ratings(
    model: ForecastModel, inspections: Inspections, question: Question
) -> dict[str, float]:
    """Give each component's rating after a repair, which is always better than poor.

    By default it is what the history's repairs made of a component that had just become poor.
    """
    scale = model.scale
    poor = scale.condition(question.poor_on(scale))
    if question.repair_to is not None:
        if scale.condition(question.repair_to) <= poor:
            raise InputError(
                f"`repair_to` is {question.repair_to:g}, which is still poor. Give a better rating."
            )
        return dict.fromkeys(inspections.components, question.repair_to)
    if poor >= 1:
        raise InputError(
            f"the `threshold` is the best rating, {scale.best:g}, so no repair can help. Give a worse one."
        )
    ratings = {}
    for name in inspections.components:
        level, slope = model.of(name).repair
        reached = np.clip(level + slope * poor, question.least_repaired(model), 1)
        ratings[name] = round(float(scale.rating(reached)), 0 if model.whole_numbers else 1)
    if "overall" in ratings and "overall" not in model.components and len(ratings) > 1:
        ratings["overall"] = np.nan  # It is the lowest of the others.
    return ratings


def _plan_years(inspections: Inspections, question: Question, funding: Funding) -> Ints:
    first = funding.start or max(next_year(), inspections.last_year + 1)
    if first <= inspections.last_year:
        raise InputError(
            f"`start` is {first}, but the inspections reach {inspections.last_year}. Start later."
        )
    last = first + MAX_PLAN_YEARS - 1
    if not first <= question.until <= last:
        raise InputError(
            f"the plan starts in {first}, so `until` can be {first} to {last}, not {question.until}."
        )
    return np.arange(first, question.until + 1)


def _chances(
    model: ForecastModel, inspections: Inspections, question: Question, years: Ints
) -> Floats:
    found = np.zeros((inspections.structures, len(years)), np.float32)
    for _, structure, chance in chances(model, inspections, question, years):
        found[structure] = chance
    return found


def _after_repair(untouched: Floats, repaired: Floats, year: int) -> Floats:
    """Give the chance of poor from a repair in `year` on. A repair makes no structure worse."""
    return np.minimum(untouched[:, year:], repaired[:, : untouched.shape[1] - year])
