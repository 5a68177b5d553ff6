"""Forecasts beside what the nodes say. An open alarm flags its bridge for inspection, and changes no number."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from spanwatch_host import forecast
from spanwatch_host.forecast.answers.question import IDLE_REPAIR
from spanwatch_host.forecast.inventory.fields import PARTS
from spanwatch_host.forecast.inventory.merging import lowest_part
from spanwatch_host.forecast.presenting.bridge_phrases import whereabouts
from spanwatch_host.forecast.presenting.plots import curve_figure
from spanwatch_host.hub.services.forecasts.inventory import Inventory
from spanwatch_host.hub.services.forecasts.search import found_in


@dataclass(frozen=True)
class Bridge:
    past: pd.DataFrame
    curves: pd.DataFrame
    components: list[str]
    """The whole, and those that the last inspection rated. `curves` may hold only one."""
    scale: forecast.Scale
    question: forecast.Question
    _drawn: dict[str, str] = field(default_factory=dict)

    @property
    def threshold(self) -> float:
        return self.question.poor_on(self.scale)

    @property
    def facts(self) -> dict[str, Any]:
        """Of the last inspection."""
        return forecast.records(self.past.tail(1))[0]

    @property
    def assumptions(self) -> str:
        return f"{whereabouts(self.facts)}. {self.question.assumptions(self.scale)}".removeprefix(
            ". "
        )

    @property
    def ever_rated(self) -> list[str]:
        return [name for name in forecast.COMPONENTS if self.past[name].notna().any()]

    def inspections(self) -> list[dict[str, Any]]:
        return forecast.records(self.past[["year", *self.ever_rated, "maintained"]])

    def last_rating(self, component: str) -> str:
        """Say how it was last rated. An overall rating that is the lowest component's is told as that."""
        last = self.past[self.past[component].notna()].iloc[-1]
        rating = last[component]
        year = last["year"]
        if component != "overall":
            return f"The {component} was rated {self.scale.label(rating)} in {year}."
        if rating != lowest_part(last.to_frame().T, self.scale)[0]:
            return f"The structure was rated {self.scale.label(rating)} overall in {year}."
        lowest = " and the ".join(name for name in PARTS if last[name] == rating)
        return f"The structure's lowest rating in {year} was {self.scale.label(rating)}, for the {lowest}."

    def ends(self) -> list[dict[str, Any]]:
        """The last year of each curve."""
        return forecast.records(self.curves[self.curves["year"] == self.curves["year"].max()])

    @property
    def repair_is_idle(self) -> bool:
        return bool(self.curves["note"].str.contains(IDLE_REPAIR, regex=False).any())

    def figure(self, component: str) -> Figure:
        return dashed(curve_figure(self.curves, self.past, component, self.scale, self.threshold))

    def figure_json(self, component: str) -> str:
        if component not in self._drawn:
            self._drawn[component] = as_json(self.figure(component))
        return self._drawn[component]


@lru_cache(maxsize=32)
def bridge(
    inventory: Inventory, structure: str, jurisdiction: str | None, question: forecast.Question
) -> Bridge:
    """Forecast one structure. A component that it lacks, or an empty name, stands for the whole, as it is ranked."""
    chosen = inventory.inspections.select([structure], jurisdiction)
    past = chosen.table
    rated = list(chosen.components)
    is_culvert = past[rated].iloc[-1].dropna().index.tolist() == ["culvert"]
    has_one_part = len(rated) == 1 or (is_culvert and "overall" not in rated)
    if not has_one_part:
        past = past.assign(
            overall=past["overall"].mask(past["overall"].isna(), lowest_part(past, chosen.scale))
        )
        rated = list(dict.fromkeys(["overall", *rated]))
    current = [name for name in rated if pd.notna(past[name].iloc[-1])]
    if not question.components:
        question = replace(question, components=rated)
    elif question.components[0] not in current:
        question = replace(question, components=current[:1])
    curves = forecast.what_if(inventory.model, chosen, structure, question)
    return Bridge(past, curves, current, chosen.scale, question)


def flagged_first(
    ranking: pd.DataFrame, alarmed: Collection[str], search: str, groups: Collection[str]
) -> pd.DataFrame:
    """The structures in alarm, and then those of the groups. `rank` is the forecast's own order within a group."""
    places = ranking.groupby("group", observed=True).cumcount() + 1
    table = ranking.assign(needs_inspection=ranking["id"].isin(alarmed), rank=places)
    is_alarmed = table["needs_inspection"].to_numpy()
    is_listed = is_alarmed | table["group"].isin(groups).to_numpy()
    table = table[is_listed & found_in(ranking, search, is_alarmed)]
    return table.sort_values("needs_inspection", ascending=False, kind="stable")


def matching(works: pd.DataFrame, search: str) -> pd.DataFrame:
    """Keep the rows of a plan that a search finds."""
    return works[found_in(works, search, (works["action"] == "inspect").to_numpy())]


def dashed(figure: Figure) -> Figure:
    """So that scenarios differ by more than colour."""
    dashes = dict(zip(forecast.SCENARIOS, ("solid", "dash", "dashdot"), strict=True))
    for trace in figure.data:
        if trace.name in dashes:
            trace.line.dash = dashes[trace.name]
            trace.name = trace.name.replace("_", " ")
    return figure


def as_json(figure: Figure) -> str:
    """The page brings its own template."""
    return str(figure.update_layout(template=None).to_json())
