"""What owners ask of a model: forecasts, a what-if, a ranked list and the network's outlook, each as a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from spanwatch_host.forecast.answers.curves import BATCH, Curves, curves_of, structure_curves
from spanwatch_host.forecast.answers.question import SCENARIOS, Question
from spanwatch_host.forecast.inventory.fields import COMPONENTS, KEY, WHEREABOUTS
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.errors import InputError

FORECAST_COLUMNS = (
    "id", "component", "scenario", "year", "mean", "low", "high",
    "chance_poor", "years_to_poor", "jurisdiction", "note", "poor_year",
)  # fmt: skip
GROUPS = ("not_poor", "poor", "left_out")
"""The ranked list's parts: by the last rating, and the structures whose inspections stopped long before the others'."""
_FAR_AHEAD = "further ahead than the history reaches"
ASSUMES_REPAIR = "assumes a repair, as like structures had"
_ROWS_AT_ONCE = 2_000_000


def predict(model: ForecastModel, inspections: Inspections, question: Question) -> pd.DataFrame:
    """`FORECAST_COLUMNS`, for every year after each structure's last inspection. For one bridge, `select` it first."""
    tables = list(predict_in_batches(model, inspections, question))
    # Each batch has categories of its own, which `concat` would spell out in every row.
    texts = {
        name: union_categoricals([table.pop(name) for table in tables]) for name in (*KEY, "note")
    }
    return pd.concat(tables, ignore_index=True).assign(**texts)[list(FORECAST_COLUMNS)]


def predict_in_batches(
    model: ForecastModel, inspections: Inspections, question: Question
) -> Iterator[pd.DataFrame]:
    """The same, some thousands of structures at a time."""
    for batch, _, all_curves in _batches(model, inspections, question, curves_of):
        if not all_curves:
            continue
        notes: dict[str, int] = {}
        parts = [_long(model, curves, notes) for curves in all_curves]
        order = np.argsort(np.concatenate([part["structure"] for part in parts]), kind="stable")
        columns = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
        table = pd.DataFrame(columns, copy=False)
        for name, names in (
            ("component", COMPONENTS),
            ("scenario", SCENARIOS),
            ("note", list(notes)),
        ):
            table[name] = pd.Categorical.from_codes(table[name], pd.Index(names, dtype="str"))
        for name in KEY:
            table[name] = (
                batch.newest[name].cat.remove_unused_categories().array.take(columns["structure"])
            )
        yield table[list(FORECAST_COLUMNS)].astype({"poor_year": "Int64"})


def what_if(
    model: ForecastModel,
    inspections: Inspections,
    structure_id: str,
    question: Question,
    jurisdiction: str | None = None,
) -> pd.DataFrame:
    """One structure's forecast under each scenario, with the question's repair year, repaired rating and threshold."""
    chosen = inspections.select([structure_id], jurisdiction)
    if chosen.structures > 1:
        places = ", ".join(chosen.newest["jurisdiction"].astype(str))
        raise InputError(
            f"the id {structure_id!r} is in {places}. Say which `jurisdiction` is meant."
        )
    return predict(model, chosen, question)


def rank(
    model: ForecastModel, inspections: Inspections, question: Question, *, left_out: bool = False
) -> pd.DataFrame:
    """The structures of each of `GROUPS` in turn, the likeliest to be poor in the question's last year first.

    `rating`, `mean` and `chance_poor` are the whole structure's, and `component` is its likeliest to be poor. The
    scenario is the question's first. The last group is there only with `left_out`.
    """
    question = replace(question, scenarios=question.scenarios[:1])
    inspections = inspections if left_out else inspections.in_service()
    tables = []
    for _, first, all_curves in _batches(model, inspections, question, structure_curves):
        for curves in all_curves:
            end = curves.at_end(curves.band.mean)
            structure = first + curves.structure
            notes = {ASSUMES_REPAIR: curves.at_end(curves.assumes_repair) > 0}
            notes |= curves.notes | {_FAR_AHEAD: question.until - curves.rated > curves.reach}
            codes, texts = _note_codes(notes, len(end))
            figures = {
                "component": pd.Categorical.from_codes(curves.weakest, pd.Index(COMPONENTS)),
                "inspected": curves.inspected,
                "rating": _ratings(model, curves.start),
                "mean": _ratings(model, end),
                "chance_poor": curves.at_end(curves.band.chance).round(3),
                "years_to_poor": curves.years_to_poor,
                "poor_year": curves.poor_year,
                "note": pd.array(texts, dtype="str").take(codes),
                "group": np.where(
                    inspections.overdue[structure] & left_out, 2, curves.start <= curves.poor
                ),
                "condition": end,
            }
            tables.append(pd.DataFrame(figures, structure))
    ranked = pd.concat(tables).sort_values(
        ["group", "chance_poor", "condition"], ascending=[True, False, True]
    )
    ranked = inspections.newest.loc[ranked.index, ["id", "jurisdiction", *WHEREABOUTS]].join(ranked)
    groups = pd.Categorical.from_codes(ranked["group"], pd.Index(GROUPS))
    return (
        ranked.drop(columns="condition")
        .assign(group=groups)
        .astype({"poor_year": "Int64"})
        .reset_index(drop=True)
    )


def outlook(model: ForecastModel, inspections: Inspections, question: Question) -> pd.DataFrame:
    """By scenario and year: the expected `poor_share` of the deck area in service, and number of `poor_structures`.

    Structures are judged as `rank` judges them. An unknown length or width counts as the median.
    There is no `repair` scenario, which would repair every structure at once: `plan_repairs` has that.
    """
    inspections = inspections.in_service()
    years = np.arange(inspections.last_year + 1, question.until + 1)
    if not len(years):
        raise InputError(
            f"the outlook starts after the newest inspection, in {inspections.last_year + 1}. End it later."
        )
    question.check(model, inspections)
    if not (scenarios := [name for name in SCENARIOS[:2] if name in question.scenarios]):
        raise InputError(
            "no owner repairs every structure at once. `spanwatch forecast plan` shows what a budget buys."
        )
    areas = inspections.usual("area")
    poor_area, poor_count, total = np.zeros((3, len(scenarios), len(years)))
    for scenario, structure, chance in chances(
        model, inspections, replace(question, scenarios=scenarios), years
    ):
        poor_area[scenarios.index(scenario)] += areas[structure] @ chance
        poor_count[scenarios.index(scenario)] += chance.sum(axis=0)
        total[scenarios.index(scenario)] += areas[structure].sum()
    index = pd.MultiIndex.from_product([scenarios, years.tolist()], names=["scenario", "year"])
    figures = {
        "poor_share": (poor_area / total).ravel().round(4),
        "poor_structures": poor_count.ravel().round(1),
    }
    return pd.DataFrame(figures, index).reset_index()


def chances(
    model: ForecastModel, inspections: Inspections, question: Question, years: Ints
) -> Iterator[tuple[str, Ints, Floats]]:
    """For each scenario and batch: rows of `newest`, and each one's chance of being poor in each of the years."""
    for _, first, all_curves in _batches(
        model, inspections, question, partial(structure_curves, chance_only=True)
    ):
        for curves in all_curves:
            ahead = np.maximum(years - curves.inspected[:, None], 0)
            yield (
                curves.scenario,
                first + curves.structure,
                np.take_along_axis(curves.band.chance, ahead, axis=1),
            )


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Any of these tables as JSON can hold it: plain values, and None for what is missing."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [{str(name): value for name, value in row.items()} for row in rows]


def _batches(
    model: ForecastModel,
    inspections: Inspections,
    question: Question,
    forecast: Callable[[ForecastModel, Inspections, Question], Iterable[Curves]],
) -> Iterator[tuple[Inspections, int, list[Curves]]]:
    """Each batch, the number of its first structure, and its curves."""
    question.check(model, inspections)
    curves = len(inspections.components) * len(question.scenarios)
    years = question.until - int(inspections.newest["year"].median())
    answered = False
    first = 0
    for batch in inspections.batches(min(BATCH, _ROWS_AT_ONCE // (curves * max(years, 1)))):
        with one_thread():
            found = list(forecast(model, batch, question))
        answered |= bool(found)
        yield batch, first, found
        first += batch.structures
    if not answered:
        raise InputError(
            "No structure asked for is still rated on these components. Choose others with `components`."
        )


def _long(model: ForecastModel, curves: Curves, notes: dict[str, int]) -> dict[str, Floats | Ints]:
    """A row for each wanted year. `notes` gathers the texts that the note codes stand for."""
    band = curves.band
    wanted = curves.wanted
    row, ahead = np.nonzero(wanted)
    year = curves.inspected[row] + ahead
    codes, texts = _note_codes(curves.notes, len(curves.rated))
    yearly = [
        (lifted, text, far)
        for text in texts
        for lifted in ("", ASSUMES_REPAIR)
        for far in ("", _FAR_AHEAD)
    ]
    shared = np.array(
        [notes.setdefault(_joined(each), len(notes)) for each in yearly], dtype=np.int32
    )
    ends = _ratings(model, band.low[wanted]), _ratings(model, band.high[wanted])
    low, high = ends if model.scale.best > model.scale.worst else ends[::-1]
    return {
        "structure": curves.structure[row],
        "component": np.full(len(row), COMPONENTS.index(curves.component), np.int8),
        "scenario": np.full(len(row), SCENARIOS.index(curves.scenario), np.int8),
        "year": year,
        "mean": _ratings(model, band.mean[wanted]),
        "low": low,
        "high": high,
        "chance_poor": band.chance[wanted].round(3),
        "years_to_poor": curves.years_to_poor[row],
        "note": shared[
            4 * codes[row]
            + 2 * curves.assumes_repair[wanted]
            + (year - curves.rated[row] > curves.reach)
        ],
        "poor_year": curves.poor_year[row],
    }


def _note_codes(notes: dict[str, Mask], count: int) -> tuple[Ints, list[str]]:
    """Each structure's notes, as a place in a list of their distinct combinations."""
    bits = sum(
        (rows.astype(np.int64) << bit for bit, rows in enumerate(notes.values())),
        np.zeros(count, np.int64),
    )
    combinations, codes = np.unique(bits, return_inverse=True)
    held = (
        [note for bit, note in enumerate(notes) if each >> bit & 1]
        for each in combinations.tolist()
    )
    return codes, list(map(_joined, held))


def _joined(notes: Sequence[str]) -> str:
    return "; ".join(filter(None, notes))


def _ratings(model: ForecastModel, condition: Floats) -> Floats:
    return model.scale.rating(condition.astype(float)).round(2 if model.scale.span > 5 else 3)
