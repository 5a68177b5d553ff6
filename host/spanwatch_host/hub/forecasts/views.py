"""Forecasts beside what the nodes say. An open alarm flags its bridge for inspection, and changes no number."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from spanwatch_host import forecast
from spanwatch_host.forecast.plots import curve_figure
from spanwatch_host.hub.forecasts.inventory import Inventory


@dataclass(frozen=True)
class Bridge:
    past: pd.DataFrame
    curves: pd.DataFrame
    components: list[str]
    """Those that the last inspection rated. `curves` may hold only one."""
    scale: forecast.Scale
    threshold: float
    _drawn: dict[str, str] = field(default_factory=dict)

    @property
    def ever_rated(self) -> list[str]:
        return [name for name in forecast.COMPONENTS if self.past[name].notna().any()]

    def inspections(self) -> list[dict[str, Any]]:
        return forecast.records(self.past[["year", *self.ever_rated, "maintained"]])

    def ends(self) -> list[dict[str, Any]]:
        """The last year of each curve."""
        return forecast.records(self.curves[self.curves["year"] == self.curves["year"].max()])

    def figure(self, component: str) -> Figure:
        return dashed(curve_figure(self.curves, self.past, component, self.scale, self.threshold))

    def figure_json(self, component: str) -> str:
        if component not in self._drawn:
            self._drawn[component] = as_json(self.figure(component))
        return self._drawn[component]


@lru_cache(maxsize=32)
def bridge(inventory: Inventory, structure: str, jurisdiction: str | None, question: forecast.Question) -> Bridge:
    """A component that the last inspection lacks, as when a culvert has replaced the bridge, stands for its first."""
    chosen = inventory.inspections.select([structure], jurisdiction)
    current = [name for name in chosen.components if chosen.newest[name].notna().any()]
    if question.components and question.components[0] not in current:
        question = replace(question, components=current[:1])
    curves = forecast.what_if(inventory.model, chosen, structure, question)
    threshold = chosen.scale.poor if question.threshold is None else question.threshold
    return Bridge(chosen.table, curves, current, chosen.scale, threshold)


def flagged_first(ranking: pd.DataFrame, alarmed: Collection[str], search: str = "") -> pd.DataFrame:
    """`rank` is the forecast's own order."""
    table = ranking.assign(needs_inspection=ranking["id"].isin(alarmed), rank=ranking.index + 1)
    if search := search.strip():
        ids, names = (
            table[name].astype("str").str.contains(search, case=False, regex=False) for name in ("id", "name")
        )
        table = table[ids | names]
    return table.sort_values("needs_inspection", ascending=False, kind="stable")


def dashed(figure: Figure) -> Figure:
    """So that scenarios differ by more than colour."""
    dashes = dict(zip(forecast.SCENARIOS, ("solid", "dash", "dashdot"), strict=True))
    for trace in figure.data:
        if trace.name in dashes:
            trace.line.dash, trace.name = dashes[trace.name], trace.name.replace("_", " ")
    return figure


def as_json(figure: Figure) -> str:
    """The page brings its own template."""
    return str(figure.update_layout(template=None).to_json())
