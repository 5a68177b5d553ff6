"""From inspection records to a forecast in one call."""

import warnings
from collections.abc import Mapping, Sequence

import pandas as pd

from spanwatch_host.forecast.answers.question import SCENARIOS, Question
from spanwatch_host.forecast.answers.tables import predict
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.inventory.reading import Paths, read_inspections
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_host.forecast.models.model import fit


def forecast_condition(
    inspections: Paths | pd.DataFrame | Inspections,
    *,
    until: int,
    scenarios: Sequence[str] = SCENARIOS,
    components: Sequence[str] | None = None,
    threshold: float | None = None,
    repair_year: int | None = None,
    repair_to: float | None = None,
    columns: Mapping[str, str] | None = None,
    scale: str | tuple[float, float] | tuple[str, ...] | Scale | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Fit a model on inspections, and forecast each structure's ratings.

    Args:
        inspections: Files, folders, globs or a DataFrame, with an id, a year and a rating.
        until: The last calendar year to forecast.
        scenarios: Any of `as_before`, `do_nothing` and `repair`; all by default.
        components: Such as `deck`; by default all that are rated.
        threshold: The rating that counts as poor; by default 4 on a scale of 0–9, and 60 on 0–100.
        repair_year: The year of the repair in that scenario; by default next year.
        repair_to: The rating after that repair; by default what past repairs achieved.
        columns: The heading of each field that is not recognised, as in `{"id": "Nummer"}`.
        scale: The worst and the best rating, as `(4, 1)`, `"4:1"` or `"D:A"`, or every grade, as `"poor:fair:good"`.
            Grades are forecast as numbers, from 1 for the best.
        seed: The same seed and inspections give the same forecast.

    Returns:
        A row for each structure, component, scenario and year: the `mean` rating, its 80% interval from `low` to
        `high`, and `chance_poor`, from 0 to 1. `attrs["account"]` says which columns were used and passed over, and
        which rows were dropped.

    Warns:
        UserWarning: A column was passed over, or `scale` was followed against what a file suggests.

    Raises:
        InputError: The inspections cannot be read or are too few to fit on, or an argument is out of range.

    Examples:
        >>> sw.forecast(["MD17.txt", "MD22.txt"], until=2040, scenarios="do_nothing")
    """
    question = Question(until, scenarios, components, threshold, repair_year, repair_to)
    if not isinstance(inspections, Inspections):
        if isinstance(scale, tuple):
            scale = ":".join(map(str, scale))
        if isinstance(scale, str):
            scale = Scale.parse(scale)
        inspections = read_inspections(inspections, columns=columns, scale=scale)
        for source in inspections.sources:
            for remark in source.remarks:
                warnings.warn(f"{source.file}: {remark}", stacklevel=2)
    forecast = predict(fit(inspections, seed=seed), inspections, question)
    forecast.attrs["account"] = "\n".join(inspections.account())
    return forecast
