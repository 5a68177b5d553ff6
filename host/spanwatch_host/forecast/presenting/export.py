"""Forecasts, plans and inventories as CSV, written as they come and whole or not at all."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from spanwatch_host.forecast.answers.question import Question
from spanwatch_host.forecast.answers.tables import predict_in_batches
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_host.forecast.planning.repair_plan import RepairPlan
from spanwatch_host.reporting.csv_files import write_frames
from spanwatch_host.running.threads import read_ahead


@dataclass(frozen=True)
class Written:
    rows: int
    notes: dict[str, int]
    """How many rows carry each note."""


def write_forecast(
    model: ForecastModel, inspections: Inspections, question: Question, path: Path
) -> Written:
    notes: Counter[str] = Counter()

    def counted() -> Iterator[pd.DataFrame]:
        for table in predict_in_batches(model, inspections, question):
            for text, count in table["note"].value_counts().items():
                notes.update(dict.fromkeys(filter(None, str(text).split("; ")), count))
            yield table

    return Written(write_frames(path, read_ahead(counted())), dict((+notes).most_common()))


def write_inspections(inspections: Inspections, path: Path) -> None:
    """A row per inspection, under headings that `read_inspections` knows, without the columns that hold nothing."""
    table = inspections.table
    filled = [name for name in table if (table[name].notna() & (table[name] != "")).any()]
    write_frames(path, [table[filled]])


def write_plan(plan: RepairPlan, path: Path) -> None:
    write_frames(path, [plan.works])
