"""Which factors bear on a rating: a statistical coefficient and mutual information, either of which may admit one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inspections import CATEGORIES
from spanwatch_shared.arrays import Floats, Ints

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
    known = first.notna() & second.notna()
    first, second = sorted((first[known], second[known]), key=lambda column: column.name not in CATEGORIES)
    measure = "Cramér's V" if second.name in CATEGORIES else "eta squared" if first.name in CATEGORIES else "Pearson"
    if min(first.nunique(), second.nunique()) < 2:
        return measure, 0.0
    if second.name in CATEGORIES:
        joint = _joint(_bins(first), _bins(second))
        expected = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        return measure, float(np.sqrt(((joint - expected) ** 2 / expected).sum() / (min(joint.shape) - 1)))
    if first.name in CATEGORIES:
        return measure, float(second.groupby(_bins(first)).transform("mean").var() / second.var())
    return measure, float(first.corr(second))


def information(first: "pd.Series[Any]", second: "pd.Series[Any]") -> float:
    """Mutual information beyond what chance gives, on the scale of a correlation (Linfoot's coefficient)."""
    joint = _joint(_bins(first), _bins(second))
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    chance = (joint.shape[0] - 1) * (joint.shape[1] - 1) / (2 * len(first))
    nats = (joint[seen] * np.log(joint[seen] / expected[seen])).sum() - chance
    return float(np.sqrt(1 - np.exp(-2 * max(nats, 0))))


def _bins(column: "pd.Series[Any]") -> Ints:
    count = int(np.clip(len(column) ** (1 / 3) * 0.75, 2, 16))
    if column.name not in CATEGORIES and column.nunique() > count:
        column = (column.rank(pct=True) * count // 1).clip(upper=count - 1)
    return pd.factorize(column)[0]


def _joint(first: Ints, second: Ints) -> Floats:
    counts = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(counts, (first, second), 1)
    return counts / len(first)
