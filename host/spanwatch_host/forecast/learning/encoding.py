"""Factors as numbers: mean filling, min-max scaling and one-hot encoding, all learnt from training rows only."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inventory.fields import CATEGORIES
from spanwatch_shared.arrays import Floats, Ints, Mask

MAX_LEVELS = 60
"""A category's commonest values get a column each; the rest count as average."""


@dataclass(frozen=True)
class MeasureEncoder:
    name: str
    low: float
    high: float
    mean: float

    def encode(self, column: "pd.Series[float]") -> Floats:
        """Outside the training range, a value counts as the range's end."""
        values = np.nan_to_num(column.to_numpy(float), nan=self.mean).clip(self.low, self.high)
        return np.asarray((values[:, None] - self.low) / (self.high - self.low), dtype=np.float32)

    def is_new(self, column: "pd.Series[float]") -> Mask:
        values = column.to_numpy(float)
        return np.asarray((values < self.low) | (values > self.high))


@dataclass(frozen=True)
class Category:
    name: str
    seen: list[str]
    """Commonest first."""
    shares: list[float]
    """Of the values that have a column. Together they stand in for any other value, or none."""

    def encode(self, column: "pd.Series[str]") -> Floats:
        count = len(self.shares)
        rows = np.vstack([np.eye(count), self.shares]).astype(np.float32)
        codes = column.astype("category").cat.set_categories(self.seen[:count]).cat.codes.to_numpy()
        return np.asarray(rows[codes])

    def is_new(self, column: "pd.Series[str]") -> Mask:
        return (column.notna() & ~column.isin(self.seen)).to_numpy()


@dataclass(frozen=True)
class Encoder:
    measures: list[MeasureEncoder]
    categories: list[Category]

    @classmethod
    def fit(cls, rows: pd.DataFrame, factors: Sequence[str], *, least_values: int = 2) -> "Encoder":
        """Factors with fewer distinct values than `least_values` are left out."""
        measures = []
        categories = []
        for name in factors:
            column = rows[name].dropna()
            if column.nunique() < least_values:
                continue
            if name in CATEGORIES:
                counts = sorted(
                    (
                        (-count, str(level))
                        for level, count in column.value_counts().items()
                        if count
                    )
                )
                common = np.array([-count for count, _ in counts[:MAX_LEVELS]])
                categories.append(
                    Category(name, [level for _, level in counts], (common / common.sum()).tolist())
                )
            else:
                measures.append(
                    MeasureEncoder(
                        name, float(column.min()), float(column.max()), float(column.mean())
                    )
                )
        return cls(measures, categories)

    @property
    def factors(self) -> list[MeasureEncoder | Category]:
        return [*self.measures, *self.categories]

    @property
    def owners(self) -> Ints:
        """For each encoded column, its factor's place in `factors`."""
        widths = [1] * len(self.measures) + [len(category.shares) for category in self.categories]
        return np.repeat(np.arange(len(widths)), widths)

    def encode(self, rows: pd.DataFrame) -> Floats:
        """(rows, columns), within 0–1."""
        blocks = [factor.encode(rows[factor.name]) for factor in self.factors]
        return np.hstack([np.empty((len(rows), 0), np.float32), *blocks])

    def doubts(self, rows: pd.DataFrame) -> dict[str, Mask]:
        """The rows that are unlike the training rows, by the note that says how."""
        notes: dict[str, Mask] = {}
        for factor in self.factors:
            column = rows[factor.name]
            new = (
                f"unseen {factor.name}"
                if isinstance(factor, Category)
                else f"{factor.name} outside the training range"
            )
            notes |= {f"no {factor.name}": column.isna().to_numpy(), new: factor.is_new(column)}
        return notes
