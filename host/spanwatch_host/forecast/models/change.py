"""The default forecaster's core: an ELM for the change in condition over the years after an inspection.

Each hidden unit is a sigmoid of what was known at the inspection, times 1 − exp(−years/τ) with a τ of its own. So
the change starts from nothing, is smooth in time, and one matrix product gives every horizon. WOA chooses how sharply
the units see each input, the range of τ and the ridge, for the least error on structures left out of the fit.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from spanwatch_host.forecast.inventory.fields import CATEGORIES, MEASURES
from spanwatch_host.forecast.learning import woa
from spanwatch_host.forecast.learning.encoding import Encoder
from spanwatch_host.forecast.models.history import horizons_vary
from spanwatch_shared.arrays import Floats, Ints

INPUTS = ("condition", "rank", "age", "trend", "fallen", "others", "work", "weakest")
"""A model of format 1 has all but the last two."""
LASTING_INPUTS = INPUTS[:3]
"""The others describe an inspection, so they are unknown where the starting point is itself a forecast."""
FOLDS = 5
SEARCHES = 3
MEMBERS_PER_SEARCH = 2
UNITS = 96
"""Of each member of the ensemble."""
SEARCH_UNITS = 48
SEARCH_PAIRS = 8000
SEARCH_ITERATIONS = 15
_CACHED_ROWS = 256
_LEAST_KNOWN = 0.1
_RIDGES = np.logspace(-1, 4.5, 12)
_USUAL_SETTLING_YEARS = 10.0
USUAL_SETTINGS = np.append(np.full(len(INPUTS), -0.7), [np.log(_USUAL_SETTLING_YEARS), 1.5])
"""The middle of the search: logarithms of each input's gain, of the middle τ and of the ridge."""

_Columns = pd.DataFrame | dict[str, Floats]


@dataclass(frozen=True)
class Inputs:
    """Standardises `INPUTS`. Rank is the place among the training ratings, which spreads them where they crowd."""

    conditions: Floats
    ranks: Floats
    ages: Floats
    """The usual age at each of `conditions`."""
    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats

    @classmethod
    def fit(cls, rows: pd.DataFrame) -> "Inputs":
        condition = rows["condition"].to_numpy()
        age = rows["age"].to_numpy()
        conditions = np.unique(np.quantile(condition, np.linspace(0, 1, 41)))
        ordered = np.sort(condition)
        ranks = (
            np.searchsorted(ordered, conditions) + np.searchsorted(ordered, conditions, "right")
        ) / (2 * len(condition))
        known = np.isfinite(age)
        nearness = np.exp(-(((conditions[:, None] - condition[known]) / 0.03) ** 2)) + 1e-9
        ages = (
            nearness @ age[known] / nearness.sum(axis=1)
            if known.any()
            else np.zeros(len(conditions))
        )
        draft = cls(conditions, ranks, ages, *np.zeros((4, len(INPUTS))))
        raw = pd.DataFrame(draft._raw(rows))
        # The few rows that have such an input are no sample of those that will have it later.
        raw.loc[:, raw.notna().mean() < _LEAST_KNOWN] = np.nan
        low, high = raw.quantile([0.002, 0.998]).fillna(0).to_numpy()
        raw = raw.clip(low, high, axis=1)
        deviation = raw.std().to_numpy()
        mean = raw.mean().fillna(0).to_numpy()
        return replace(
            draft, low=low, high=high, mean=mean, deviation=np.where(deviation > 1e-9, deviation, 1)
        )

    def of(self, rows: _Columns) -> Floats:
        standard = (
            self._raw(rows)[:, : len(self.mean)].clip(self.low, self.high) - self.mean
        ) / self.deviation
        return np.asarray(np.nan_to_num(standard), dtype=np.float32)

    def ages_of(self, rows: _Columns) -> Floats:
        age, condition = (np.asarray(rows[name], dtype=float) for name in ("age", "condition"))
        return np.where(np.isnan(age), np.interp(condition, self.conditions, self.ages), age)

    def with_ages(self, rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
        """Training rows, each missing age taken from a row of like condition.

        An age is often missing because the structure was replaced later. One fixed filling would let the units
        recognise such rows, and so learn the future.
        """
        condition = rows["condition"].to_numpy()
        age = rows["age"].to_numpy(float, copy=True)
        missing = np.isnan(age)
        donors = np.flatnonzero(~missing)
        if not len(donors):
            return rows
        donors = donors[np.argsort(condition[donors], kind="stable")]
        first, last = (
            np.searchsorted(condition[donors], condition[missing], side)
            for side in ("left", "right")
        )
        age[missing] = age[
            donors[rng.integers(np.maximum(first - 20, 0), np.minimum(last + 20, len(donors)))]
        ]
        return rows.assign(age=age)

    def _raw(self, rows: _Columns) -> Floats:
        condition = np.asarray(rows["condition"], dtype=float)
        trend, fallen, others, work, weakest = (
            np.asarray(rows[name], dtype=float) if name in rows else condition * np.nan
            for name in INPUTS[3:]
        )
        rank = np.interp(condition, self.conditions, self.ranks)
        return np.column_stack(
            [
                condition,
                rank,
                np.sqrt(self.ages_of(rows)),
                np.arcsinh(trend * 200),
                np.arcsinh(fallen * 30),
                others,
                work,
                weakest,
            ]
        )


@dataclass(frozen=True)
class HiddenLayer:
    weights: Floats
    """(inputs, units)"""
    thresholds: Floats
    settling_years: Floats

    def units(self, inputs: Floats) -> Floats:
        sums = inputs @ self.weights
        sums += self.thresholds
        return np.asarray(np.tanh(sums, out=sums))

    def growth(self, years: int) -> Floats:
        """(years + 1, units): how far each unit has come, 0, 1, … years after the inspection."""
        return _growth(np.arange(years + 1)[:, None], self.settling_years).astype(np.float32)


@dataclass(frozen=True)
class Change:
    inputs: Inputs
    layer: HiddenLayer
    output: Floats
    encoder: Encoder
    effects: Floats
    """What size, region, material and the like add: one weight for each encoded column, after its mean."""
    effect_means: Floats
    steps: int = 0
    """The span of a scale of whole ratings, and 0 for any other."""

    def predict(self, rows: _Columns, years: int) -> Floats:
        """(rows, years + 1): the change in condition, 0, 1, … years after each inspection.

        A model of `LASTING_INPUTS` also starts from means. Its units have seen nothing between whole ratings, so a
        mean that lies there is a mix of its two neighbours.
        """
        if not self.steps or self.layer.weights[len(LASTING_INPUTS) :].any():
            return self._at(rows, years)
        below, share = np.divmod(np.asarray(rows["condition"], dtype=float) * self.steps + 1e-4, 1)
        codes, kinds = pd.factorize(
            below + 1j * np.nan_to_num(np.asarray(rows["age"], dtype=float), nan=-1)
        )
        kinds = np.asarray(kinds)
        age = np.where(kinds.imag < 0, np.nan, kinds.imag)
        lower, upper = (
            self._at({"age": age, "condition": (kinds.real + up) / self.steps}, years)
            for up in (0, 1)
        )
        return np.asarray(lower[codes] + share.astype(np.float32)[:, None] * (upper - lower)[codes])

    def _at(self, rows: _Columns, years: int) -> Floats:
        weights = np.ascontiguousarray((self.layer.growth(years) * self.output).T)
        parts = np.array_split(inputs := self.inputs.of(rows), 1 + len(inputs) // _CACHED_ROWS)
        return np.concatenate([self.layer.units(part) @ weights for part in parts])

    def effect(self, rows: pd.DataFrame, years: int) -> Floats:
        """What the description adds to that. It holds only for the owners whose history it was learnt from."""
        effect = (
            (self.encoder.encode(rows) - self.effect_means)
            @ self.effects
            * ~np.asarray(rows.get("foreign", False))
        )
        return np.outer(effect, _growth(np.arange(years + 1), _USUAL_SETTLING_YEARS))


@dataclass(frozen=True)
class Examples:
    rows: pd.DataFrame
    """The starting inspections."""
    years: Ints
    change: Floats
    fold: Ints
    weight: Floats

    def where(self, keep: Ints) -> "Examples":
        return Examples(
            self.rows.iloc[keep],
            self.years[keep],
            self.change[keep],
            self.fold[keep],
            self.weight[keep],
        )

    def by_fold(self) -> tuple["Examples", Ints]:
        """Sorted by fold, and where each fold begins and ends."""
        order = np.argsort(self.fold, kind="stable")
        return self.where(order), np.searchsorted(self.fold[order], np.arange(FOLDS + 1))


def seeing_only(names: Sequence[str], settings: Floats) -> Floats:
    """The settings with no gain for the other inputs."""
    return np.asarray(
        np.where([name in names for name in INPUTS] + [True, True], settings, -np.inf)
    )


def search_settings(
    examples: Examples, inputs: Inputs, rng: Generator, names: Sequence[str] = INPUTS
) -> Floats:
    sample, edges = examples.where(rng.permutation(len(examples.years))[:SEARCH_PAIRS]).by_fold()
    standard = inputs.of(sample.rows)
    root = np.sqrt(sample.weight)
    change = (sample.change * root).astype(np.float32)
    draw = _Draw.of(standard, sample.years, SEARCH_UNITS, rng)

    def error(settings: Floats) -> float:
        design = _design(draw.layer(seeing_only(names, settings)), standard, sample.years, root)
        return float(_Folds.of(design, change, edges).errors(np.exp(settings[-1])).sum())

    start = USUAL_SETTINGS
    reach = np.append(np.full(len(INPUTS), 2.5), [1.2, 3.5])
    reach[-2] *= horizons_vary(sample.years)
    unit = np.ones(len(start))
    found = woa.minimise(
        lambda pod: np.array([error(start + reach * whale) for whale in pod]),
        -unit,
        unit,
        rng,
        iterations=SEARCH_ITERATIONS,
        start=0 * unit,
    )
    return seeing_only(names, start + reach * found.position)


def fit_change(
    examples: Examples, inputs: Inputs, settings: Floats, steps: int, rng: Generator
) -> tuple[Change, Floats]:
    """The model, and its prediction of each example from a fit that left the example's structure out.

    `settings` has a row for each search. The members are solved for one by one and averaged, as one wide layer.
    """
    ordered, edges = examples.by_fold()
    standard = inputs.of(ordered.rows)
    root = np.sqrt(ordered.weight)
    layers = [
        _Draw.of(standard, ordered.years, UNITS, rng).layer(found)
        for found in [*settings] * MEMBERS_PER_SEARCH
    ]
    fits = [
        _ridge(_design(layer, standard, ordered.years, root), ordered.change * root, edges)
        for layer in layers
    ]
    layer = HiddenLayer(*map(np.hstack, zip(*map(astuple, layers), strict=True)))
    output = np.concatenate([weights for weights, _ in fits]) / len(fits)
    left_out = np.mean([predicted for _, predicted in fits], axis=0)
    encoder = Encoder.fit(ordered.rows, [*MEASURES, *CATEGORIES])
    encoded = encoder.encode(ordered.rows)
    means = encoded.mean(axis=0)
    design = (encoded - means) * (root * _growth(ordered.years, _USUAL_SETTLING_YEARS))[
        :, None
    ].astype(np.float32)
    effects, added = _ridge(design, ordered.change * root - left_out, edges, caution=1)
    predicted = np.empty(len(left_out))
    predicted[np.argsort(examples.fold, kind="stable")] = (left_out + added) / root
    return Change(inputs, layer, output, encoder, effects, means, steps), predicted


@dataclass(frozen=True)
class _Draw:
    """The random part of a layer. Each unit turns at a training row, so none is wasted where there are no bridges."""

    directions: Floats
    centres: Floats
    paces: Floats

    @classmethod
    def of(cls, inputs: Floats, years: Ints, units: int, rng: Generator) -> "_Draw":
        """At a single horizon, units of different pace could cancel there and nowhere else, so all get the same."""
        centres = inputs[rng.integers(len(inputs), size=units)].T
        return cls(
            rng.standard_normal(centres.shape),
            centres,
            rng.uniform(-1.2, 1.2, units) * horizons_vary(years),
        )

    def layer(self, settings: Floats) -> HiddenLayer:
        weights = self.directions * np.exp(settings[:-2, None])
        thresholds = -(weights * self.centres).sum(axis=0)
        constant = (
            len(thresholds) // 12
        )  # Units that are always on carry the change that all structures share.
        weights[:, :constant] = 0
        thresholds[:constant] = 10
        return HiddenLayer(
            weights.astype(np.float32),
            thresholds.astype(np.float32),
            np.exp(settings[-2] + self.paces),
        )


@dataclass(frozen=True)
class _Folds:
    """Each fold's Gram matrix of design and target, from which every cross-validated fit and its error follow."""

    grams: Floats
    moments: Floats
    squares: Floats

    @classmethod
    def of(cls, design: Floats, target: Floats, edges: Ints) -> "_Folds":
        parts = list(zip(np.split(design, edges[1:-1]), np.split(target, edges[1:-1]), strict=True))
        grams = np.array([rows.T @ rows for rows, _ in parts], dtype=float)
        moments = np.array([wanted @ rows for rows, wanted in parts], dtype=float)
        return cls(grams, moments, np.array([wanted @ wanted for _, wanted in parts], dtype=float))

    def left_out(self, ridge: float) -> Floats:
        """(folds, columns): the weights fitted without each fold."""
        grams = self.grams.sum(axis=0) - self.grams + ridge * np.eye(self.grams.shape[1])
        return np.linalg.solve(grams, (self.moments.sum(axis=0) - self.moments)[..., None])[..., 0]

    def errors(self, ridge: float) -> Floats:
        """Each fold's summed squared error, under the weights fitted without it."""
        weights = self.left_out(ridge)
        fitted = (self.grams @ weights[..., None])[..., 0]
        return np.asarray(self.squares + (weights * (fitted - 2 * self.moments)).sum(axis=1))


def _ridge(
    design: Floats, target: Floats, edges: Ints, *, caution: float = 0
) -> tuple[Floats, Floats]:
    """The weights, and each row's prediction without its fold.

    The ridge is the strongest that validates within `caution` standard errors of the best.
    """
    folds = _Folds.of(design, target.astype(np.float32), edges)
    errors = np.array([folds.errors(ridge) for ridge in _RIDGES])
    excess = errors - errors[errors.sum(axis=1).argmin()]
    ridge = _RIDGES[
        excess.mean(axis=1) <= caution * excess.std(axis=1, ddof=1) / np.sqrt(FOLDS)
    ].max()
    weights = np.linalg.solve(
        folds.grams.sum(axis=0) + ridge * np.eye(design.shape[1]), folds.moments.sum(axis=0)
    )
    parts = zip(
        np.split(design, edges[1:-1]), folds.left_out(ridge).astype(np.float32), strict=True
    )
    return weights.astype(np.float32), np.concatenate([rows @ fitted for rows, fitted in parts])


def _design(layer: HiddenLayer, inputs: Floats, years: Ints, root_weight: Floats) -> Floats:
    design = layer.units(inputs)
    design *= root_weight[:, None]
    design *= layer.growth(int(years.max()))[years]
    return design


def _growth(years: Ints, settling_years: Floats | float) -> Floats:
    return np.asarray(-np.expm1(-years / settling_years))
