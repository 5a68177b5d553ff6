"""The hub's inspections as one Parquet file, and with its model."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd

from spanwatch_host.forecast import ForecastModel, Funding, Inspections, Scale, load_model
from spanwatch_host.forecast.inventory.reading.counties import with_county_names
from spanwatch_host.hub.services.forecasts.jobs import Files, Planning
from spanwatch_shared.atomic import atomic_path
from spanwatch_shared.errors import InputError

FORMAT = 1
YEARS_AHEAD = 15


@dataclass(frozen=True, eq=False)
class Inventory:
    inspections: Inspections
    model: ForecastModel

    @classmethod
    def load(cls, files: Files) -> "Inventory":
        return cls(load_inspections(files.inspections), load_model(files.model))

    @property
    def usual_until(self) -> int:
        last = self.inspections.last_year
        return min(max(last, date.today().year) + YEARS_AHEAD, last + 100)


def funding_of(asked: Planning) -> Funding:
    costs = {
        name: cost
        for name in ("cost_poor", "cost_fair")
        if (cost := getattr(asked, name)) is not None
    }
    return Funding(asked.budget, objective=asked.objective, start=asked.start, **costs)


def save_inspections(inspections: Inspections, path: Path) -> None:
    table = inspections.table.copy(deep=False)
    scale = inspections.scale
    table.attrs = {
        "format": FORMAT,
        "scale": [scale.worst, scale.best],
        "grades": list(scale.grades),
        "columns": dict(inspections.mapping),
    }
    with atomic_path(path) as draft:
        table.to_parquet(draft)


def load_inspections(path: Path) -> Inspections:
    try:
        table = pd.read_parquet(path)
        facts = table.attrs
        table.attrs = {}
        if facts["format"] > FORMAT:
            raise InputError(f"{path} was written by a newer Spanwatch. Upgrade this one.")
    except (ValueError, KeyError, FileNotFoundError) as error:
        raise InputError(
            f"{path} is damaged or missing. Import the inspections again, with `replace`."
        ) from error
    worst, best = facts["scale"]
    scale = Scale(worst, best, tuple(facts.get("grades", ())))
    read = Inspections.from_table(with_county_names(table), scale)
    return Inspections(read.table, read.scale, mapping=facts["columns"])
