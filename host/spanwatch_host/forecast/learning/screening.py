"""Which factors bear on a rating: a statistical coefficient and mutual information, either of which may admit one.

SciPy and scikit-learn take a second to import, and most forecasts screen nothing, so they are imported late.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inventory.fields import CATEGORIES
from spanwatch_shared.arrays import Ints

THRESHOLD = 0.2
ALWAYS_KEPT = ("maintained",)


@dataclass(frozen=True)
class Screened:
    factor: str
    measure: str
    association: float
    information: float
    kept: bool


def screen(rows: pd.DataFrame, target: str, factors: Sequence[str]) -> list[Screened]:
    """The factors that vary, strongest first."""
    found = []
    for name in factors:
        known = rows[[name, target]].dropna()
        if known[name].nunique() > 1:
            measure, strength = association(known[name], known[target])
            shared = information(known[name], known[target])
            kept = name in ALWAYS_KEPT or max(abs(strength), shared) >= THRESHOLD
            found.append(Screened(name, measure, strength, shared, kept))
    return sorted(found, key=lambda factor: -max(abs(factor.association), factor.information))


def association(first: "pd.Series[Any]", second: "pd.Series[Any]") -> tuple[str, float]:
    """Pearson's r of two quantities, eta squared of a category and a quantity, or Cramér's V of two categories."""
    from scipy.stats import contingency

    known = first.notna() & second.notna()
    first, second = sorted(
        (first[known], second[known]), key=lambda column: column.name not in CATEGORIES
    )
    measure = (
        "Cramér's V"
        if second.name in CATEGORIES
        else "eta squared"
        if first.name in CATEGORIES
        else "Pearson"
    )
    if min(first.nunique(), second.nunique()) < 2:
        return measure, 0.0
    if second.name in CATEGORIES:
        return measure, float(contingency.association(_counts(first, second)))
    if first.name in CATEGORIES:
        return measure, float(second.groupby(_bins(first)).transform("mean").var() / second.var())
    return measure, float(first.corr(second))


def information(first: "pd.Series[Any]", second: "pd.Series[Any]") -> float:
    """Mutual information beyond what chance gives, on the scale of a correlation (Linfoot's coefficient)."""
    from sklearn.metrics import mutual_info_score

    counts = _counts(first, second)
    chance = (counts.shape[0] - 1) * (counts.shape[1] - 1) / (2 * len(first))
    nats = mutual_info_score(None, None, contingency=counts) - chance
    return float(np.sqrt(1 - np.exp(-2 * max(nats, 0))))


def _bins(column: "pd.Series[Any]") -> Ints:
    count = int(np.clip(len(column) ** (1 / 3) * 0.75, 2, 16))
    if column.name not in CATEGORIES and column.nunique() > count:
        column = (column.rank(pct=True) * count // 1).clip(upper=count - 1)
    return pd.factorize(column)[0]


def _counts(first: "pd.Series[Any]", second: "pd.Series[Any]") -> Ints:
    from scipy.stats import contingency

    return np.asarray(contingency.crosstab(_bins(first), _bins(second)).count)
