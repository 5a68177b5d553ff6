"""From inspection records to a forecast in one call."""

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
    scale: str | tuple[float, float] | Scale | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Fit a model on the inspections, and forecast each structure's ratings up to the year `until`.

    `inspections` is files, folders, globs or a table with an id, a year and a rating. `columns` maps fields to
    headings that are not recognised, and `scale` is the worst and the best rating, where the ratings do not tell them.
    The answer has a row for each structure, component, scenario and year: the `mean` rating, its 80% interval from
    `low` to `high`, and the chance that it is `threshold` or worse. Its `attrs["account"]` says which columns were
    used and passed over, and which rows were dropped.

    >>> forecast_condition(["MD17.txt", "MD22.txt"], until=2040, scenarios="do_nothing")
    """
    question = Question(until, scenarios, components, threshold, repair_year, repair_to)
    if not isinstance(inspections, Inspections):
        scale = (
            Scale.parse(scale)
            if isinstance(scale, str)
            else Scale(*scale)
            if isinstance(scale, tuple)
            else scale
        )
        inspections = read_inspections(inspections, columns=columns, scale=scale)
    forecast = predict(fit(inspections, seed=seed), inspections, question)
    forecast.attrs["account"] = "\n".join(inspections.account())
    return forecast
