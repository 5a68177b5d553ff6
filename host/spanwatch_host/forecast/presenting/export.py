"""Forecasts, plans and inventories as CSV, written as they come and whole or not at all."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from spanwatch_host.forecast.answers.question import Question
from spanwatch_host.forecast.answers.tables import predict_in_batches
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_host.forecast.planning.repair_plan import RepairPlan
from spanwatch_host.running.threads import read_ahead
from spanwatch_shared.atomic import atomic_path
from spanwatch_shared.spreadsheet import as_text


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

    return Written(_write_csv(read_ahead(counted()), path), dict((+notes).most_common()))


def write_inspections(inspections: Inspections, path: Path) -> None:
    """A row per inspection, under headings that `read_inspections` knows, without the columns that hold nothing."""
    table = inspections.table
    _write_csv(
        [table[[name for name in table if (table[name].notna() & (table[name] != "")).any()]]], path
    )


def write_plan(plan: RepairPlan, path: Path) -> None:
    _write_csv([plan.works], path)


def _write_csv(tables: Iterable[pd.DataFrame], path: Path) -> int:
    """Tables with the same columns, one after another. Returns the number of rows."""
    rows = 0
    with atomic_path(path) as draft, draft.open("wb") as file:
        for table in tables:
            if not file.tell():
                file.write(f"{','.join(table.columns)}\n".encode())
            columns = [_column(table[name]) for name in table]
            quoted = any(needs_quotes for _, needs_quotes in columns)
            options = pyarrow.csv.WriteOptions(
                include_header=False,
                batch_size=1 << 14,
                quoting_style="needed" if quoted else "none",
            )
            pyarrow.csv.write_csv(
                pa.table([cells for cells, _ in columns], list(table.columns)), file, options
            )
            rows += len(table)
    return rows


def _column(column: "pd.Series[float]") -> tuple[pa.Array, bool]:
    """Each distinct value is spelled once: that is most of the cost of a CSV file, and ratings repeat."""
    if pd.api.types.is_numeric_dtype(column):
        distinct = pa.array(column).dictionary_encode()
        return distinct.dictionary.cast(pa.string()).take(distinct.indices), False
    names = column.astype("category").cat
    texts = [as_text(name) for name in names.categories.tolist()]
    codes = names.codes.to_numpy()
    needs_quotes = not set("".join(texts)).isdisjoint(',"\r\n')
    return pa.array(texts, pa.string()).take(pa.array(codes, mask=codes < 0)), needs_quotes
