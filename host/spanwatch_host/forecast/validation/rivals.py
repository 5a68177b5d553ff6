"""What a forecaster has to beat. Each takes a history and gives the condition of some of its rows, some years on."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from spanwatch_host.forecast.models.change import Inputs
from spanwatch_host.forecast.models.fitting import MAX_PAIRS
from spanwatch_host.forecast.models.history import MAX_HORIZON, pairs_of
from spanwatch_host.forecast.models.transitions import powers, yearly_transitions
from spanwatch_shared.arrays import Floats, Ints

Baseline: TypeAlias = Callable[[pd.DataFrame, Ints], Floats]


def same_as_last_time(rows: pd.DataFrame, years: Ints) -> Floats:
    return rows["condition"].to_numpy()


def markov_matrix(history: pd.DataFrame, steps: int) -> Floats:
    """A yearly chain between `steps + 1` states, repairs included."""
    state = np.round(history["condition"].to_numpy() * steps).astype(int)
    follows = np.flatnonzero(history["step"].notna())
    gaps = np.minimum(history["year"].diff().to_numpy()[follows], MAX_HORIZON).astype(int)
    counts = np.zeros((MAX_HORIZON + 1, steps + 1, steps + 1))
    np.add.at(counts, (gaps, state[follows - 1], state[follows]), 1)
    return yearly_transitions(counts)


def markov_chain(history: pd.DataFrame, steps: int) -> Baseline:
    condition = history["condition"].to_numpy()
    yearly = markov_matrix(history, steps)
    state = np.round(condition * steps).astype(int)
    # Each state stands for the mean of its ratings, or for its middle if it has none.
    value = (np.bincount(state, condition, steps + 1) + 1e-9 * np.linspace(0, 1, steps + 1)) / (
        np.bincount(state, minlength=steps + 1) + 1e-9
    )

    def predict(rows: pd.DataFrame, years: Ints) -> Floats:
        now = rows["condition"].to_numpy()
        change = powers(yearly, int(years.max())) @ value - value
        return np.asarray(np.clip(now + change[years, np.round(now * steps).astype(int)], 0, 1))

    return predict


def gradient_boosting(history: pd.DataFrame, seed: int) -> Baseline:
    """On rating, age and horizon. A missing age is filled, since it may be missing for what happened later."""
    rng = np.random.default_rng(seed)
    pairs = pairs_of(history, rng, MAX_PAIRS)
    start = history.iloc[pairs.start]
    end = history.iloc[pairs.end]
    inputs = Inputs.fit(start)

    def features(rows: pd.DataFrame, years: Ints) -> Floats:
        return np.column_stack([rows["condition"], inputs.ages_of(rows), years])

    trees = HistGradientBoostingRegressor(
        max_depth=4, max_iter=200, learning_rate=0.05, random_state=seed
    )
    apart = end["year"].to_numpy() - start["year"].to_numpy()
    trees.fit(
        features(inputs.with_ages(start, rng), apart),
        end["condition"].to_numpy() - start["condition"].to_numpy(),
    )
    return lambda rows, years: np.clip(
        rows["condition"].to_numpy() + trees.predict(features(rows, years)), 0, 1
    )
