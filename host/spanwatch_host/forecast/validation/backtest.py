"""Forecast from a past year with only what was known then, and score it on what the inspectors found later."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spanwatch_host.forecast.answers.curves import BATCH, curves_of
from spanwatch_host.forecast.answers.question import Question
from spanwatch_host.forecast.inventory.fields import KEY
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.fitting import LEAST_PAIRS
from spanwatch_host.forecast.models.history import history_of, is_successor, latest
from spanwatch_host.forecast.models.model import ForecastModel, fit
from spanwatch_host.forecast.validation import rivals
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.errors import InputError

OURS = "WOA-ELM"
METHODS = (OURS, "same as last time", "Markov chain", "gradient boosting")
HORIZONS = (2, 5, 10)
LEAST_CASES = 10


@dataclass(frozen=True)
class Score:
    component: str
    horizon: int
    cases: int
    rebuilt: int
    """Further structures, not scored: the rating at the origin was their predecessor's."""
    rmse: dict[str, float]
    coverage: float
    """The share of outcomes inside the 80% interval."""

    @property
    def winner(self) -> str:
        return min(self.rmse, key=self.rmse.__getitem__)


@dataclass(frozen=True)
class Backtest:
    origin: int
    window: int
    age_based: bool
    scores: list[Score]
    forecasts: pd.DataFrame
    """Every forecast made at the origin, by each method, whether or not an inspection came to score it."""

    def verdict(self) -> list[str]:
        lost = [
            f"{score.winner[0].upper()}{score.winner[1:]} beats {OURS} for {score.component} at +{score.horizon} "
            f"years: RMSE {score.rmse[score.winner]:.3f} against {score.rmse[OURS]:.3f}."
            for score in self.scores
            if score.winner != OURS
        ]
        lines = lost or [f"{OURS} has the lowest RMSE for every component at every horizon."]
        if self.age_based:
            lines.append(
                f"Up to {self.origin} there was too little history, so the age-based model stood in."
            )
        if rebuilt := max(score.rebuilt for score in self.scores):
            lines.append(
                f"Not scored: up to {rebuilt:,} structures whose rating at the origin was their predecessor's."
            )
        return lines

    def summary(self) -> dict[str, object]:
        scores = [{**vars(score), "winner": score.winner} for score in self.scores]
        return {
            "origin": self.origin,
            "window": self.window,
            "scores": scores,
            "verdict": self.verdict(),
        }


@one_thread()
def backtest(
    inspections: Inspections,
    *,
    origin: int | None = None,
    horizons: Sequence[int] = HORIZONS,
    window: int | None = None,
    seed: int = 0,
) -> Backtest:
    """Each structure inspected in the `window` years that end at the origin is forecast, and scored on its last
    inspection in the `window` years that end at each horizon. By default the window is the inspection cycle.
    """
    if len(inspections) == inspections.structures:
        raise InputError(
            "a back-test needs structures that were inspected twice, and none was. Add other years' files."
        )
    origin = _usual_origin(inspections) if origin is None else origin
    past = inspections.until(origin)
    if not len(past) or origin >= inspections.last_year:
        first = inspections.table["year"].min()
        raise InputError(
            f"a back-test needs inspections up to {origin} and after; these span {first}–{inspections.last_year}."
        )
    if not horizons or min(horizons) < 1:
        raise InputError("a horizon is a number of years, from 1.")
    window = window or max(
        2, int(np.quantile(origin - past.in_service().newest["year"], 0.9, method="lower")) + 1
    )
    model = fit(past, seed=seed)
    question = Question(origin + max(horizons), ["as_before"])
    question.check(model, past)
    made = [
        _forecast(model, past, name, question, origin, window, seed) for name in past.components
    ]
    forecasts = pd.concat(made, ignore_index=True)
    scores = [
        score
        for component, table in zip(past.components, made, strict=True)
        for score in _scores(table, inspections, component, origin, sorted(set(horizons)), window)
    ]
    if not scores:
        raise InputError(
            f"fewer than {LEAST_CASES} structures were inspected both in {origin - window + 1}–{origin} and "
            f"{' or '.join(map(str, horizons))} years later. Choose another `origin`, `horizons` or `window`."
        )
    return Backtest(
        origin, window, any(part.age_based for part in model.components.values()), scores, forecasts
    )


def _usual_origin(inspections: Inspections) -> int:
    """Halfway through the history but at most ten years back, or later if most structures had no history by then."""
    years = inspections.table["year"]
    last = inspections.last_year
    middle = last - int(np.clip((last - years.quantile(0.01)) // 2, 1, max(HORIZONS)))
    seen = inspections.table["year"].groupby(inspections.structure).cumcount()
    for year in range(middle, last - 1):
        if ((seen == 1) & (years <= year)).sum() >= 0.8 * ((seen == 0) & (years <= year)).sum():
            return year
    return middle


def _forecast(
    model: ForecastModel,
    past: Inspections,
    component: str,
    question: Question,
    origin: int,
    window: int,
    seed: int,
) -> pd.DataFrame:
    history = history_of(past, component)
    scale = model.scale
    others: dict[str, rivals.Baseline] = {METHODS[1]: rivals.same_as_last_time}
    if history["step"].count() >= LEAST_PAIRS:
        others[METHODS[2]] = rivals.markov_chain(
            history, int(scale.span) if model.whole_numbers else 20
        )
        others[METHODS[3]] = rivals.gradient_boosting(history, seed)
    tables = []
    for batch in past.batches(BATCH):
        for curves in curves_of(
            model, batch, Question(question.until, question.scenarios, [component])
        ):
            band = curves.band
            future = curves.inspected[:, None] + np.arange(band.mean.shape[1]) > origin
            last = (
                latest(history_of(batch, component))
                .set_index("structure")
                .reindex(curves.structure)
            )
            row, ahead = np.nonzero(
                curves.wanted & future & (last["year"].to_numpy() > origin - window)[:, None]
            )
            if not len(row):
                continue
            start = last.iloc[row]
            year = curves.inspected[row] + ahead
            since = year - start["year"].to_numpy(int)
            ends = scale.rating(np.array([band.low[row, ahead], band.high[row, ahead]]))
            table = batch.newest.loc[curves.structure[row], KEY].assign(
                component=component,
                rated=year - since,
                built_then=start["built"].to_numpy(),
                year=year,
                chance_poor=band.chance[row, ahead],
                low=ends.min(axis=0),
                high=ends.max(axis=0),
            )
            table[OURS] = scale.rating(band.mean[row, ahead])
            tables.append(
                table.assign(
                    **{name: scale.rating(rival(start, since)) for name, rival in others.items()}
                )
            )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _scores(
    forecasts: pd.DataFrame,
    inspections: Inspections,
    component: str,
    origin: int,
    horizons: Sequence[int],
    window: int,
) -> list[Score]:
    if forecasts.empty:
        return []
    found = inspections.table[[*KEY, "year", "built", component]].dropna(subset=component)
    joined = found[found["year"] > origin].merge(forecasts, on=[*KEY, "year"])
    scores = []
    for horizon in horizons:
        end = origin + horizon
        cases = joined[joined["year"].between(end - window + 1, end)].drop_duplicates(
            KEY, keep="last"
        )
        rebuilt = is_successor(
            *(cases[name].to_numpy() for name in ("built", "rated", "built_then"))
        )
        cases = cases[~rebuilt]
        if len(cases) >= LEAST_CASES:
            truth = cases[component]
            rmse = {
                name: float(np.sqrt(((cases[name] - truth) ** 2).mean()))
                for name in METHODS
                if name in cases
            }
            covered = truth.between(cases["low"] - 1e-4, cases["high"] + 1e-4).mean()
            scores.append(
                Score(component, horizon, len(cases), int(rebuilt.sum()), rmse, float(covered))
            )
    return scores
