"""A simulated inventory, for demos, tests and benchmarks. No real bridge is in it."""

from datetime import date

import numpy as np
import pandas as pd
from numpy.random import Generator

from spanwatch_host.forecast.inventory.inspections import MAX_INSPECTIONS, Inspections
from spanwatch_host.forecast.inventory.scale import NBI, Scale
from spanwatch_shared.errors import InputError

_PARTS = ("deck", "superstructure", "substructure")
_WEAR_PER_YEAR = np.array([0.012, 0.009, 0.007])
_MATERIALS = {"concrete": 1.0, "prestressed concrete": 0.8, "steel": 1.2, "timber": 1.7}
_REGIONS = {"coast": 1.35, "plain": 0.85, "upland": 1.0}
_DESIGNS = ("slab", "girder", "box girder", "truss")


def simulate_inspections(
    bridges: int = 500,
    *,
    years: int = 20,
    last_year: int | None = None,
    scale: Scale = NBI,
    seed: int = 0,
) -> Inspections:
    """Each bridge is inspected every other year, and rated in whole numbers on a scale of up to 20 steps.

    Its parts wear at a pace set by material, region, traffic and chance, fastest when new. The worse a part is, the
    likelier its repair. Inspectors scatter. The last year is by default the one before this.
    """
    if bridges < 1 or not 1 <= years <= 100 or bridges * years > 2 * MAX_INSPECTIONS:
        raise InputError(
            f"simulate 1 to 100 years of at least one bridge, and at most {MAX_INSPECTIONS:,} inspections."
        )
    rng = np.random.default_rng(seed)
    last_year = date.today().year - 1 if last_year is None else last_year
    first_year = last_year - years + 1
    stock = _stock(bridges, first_year, rng)
    pace = stock["material"].map(_MATERIALS).to_numpy(float) * stock["region"].map(
        _REGIONS
    ).to_numpy(float)
    pace *= (stock["traffic"].to_numpy() / 4000) ** 0.1 * rng.lognormal(0, 0.25, bridges)
    wear = (pace[:, None] * _WEAR_PER_YEAR * rng.lognormal(0, 0.15, (bridges, 3))).astype(
        np.float32
    )
    condition = np.full((bridges, 3), 0.98, np.float32)
    repaired = np.full(bridges, -np.inf)
    cycle = rng.integers(2, size=bridges)
    built = stock["built"].to_numpy()
    tables = []
    for year in range(built.min(), last_year + 1):
        shock, luck = rng.random((2, bridges, 3), np.float32)
        condition -= (
            (built < year)[:, None] * wear * 2 * shock * (0.7 + 5 * np.maximum(condition - 0.75, 0))
        )
        fixed = luck < np.clip((0.62 - condition) * 0.6, 0, 0.5)
        condition[fixed] = rng.uniform(0.72, 0.92, fixed.sum())
        repaired[np.nonzero(fixed)[0]] = year
        if year >= first_year:
            due = np.flatnonzero((cycle == year % 2) | (years == 1))
            seen = np.clip(condition[due] + rng.normal(0, 0.008, (len(due), 3)), 0, 1)
            ratings = scale.rating(seen).round(0 if 2 <= scale.span <= 20 else 2)
            worst = ratings[np.arange(len(due)), seen.argmin(axis=1)]
            parts = dict(zip(_PARTS, ratings.T, strict=True))
            tables.append(
                stock.iloc[due].assign(
                    year=year, overall=worst, **parts, maintained=year - repaired[due] < 2
                )
            )
    rows = pd.concat(tables, ignore_index=True)
    del tables
    return Inspections.from_table(rows, scale)


def _stock(bridges: int, first_year: int, rng: Generator) -> pd.DataFrame:
    spans = rng.geometric(0.45, bridges)
    span_m = rng.lognormal(3, 0.45, bridges).round(1)
    lanes = rng.choice([1, 2, 4, 6], bridges, p=[0.1, 0.6, 0.23, 0.07])
    return pd.DataFrame(
        {
            "id": pd.Categorical(
                [f"SIM-{number:0{max(4, len(str(bridges)))}}" for number in range(1, bridges + 1)]
            ),
            "built": first_year - rng.integers(0, 70, bridges),
            "length_m": (span_m * spans).round(1),
            "width_m": (lanes * 3.6 + rng.uniform(1, 4, bridges)).round(1),
            "span_m": span_m,
            "spans": spans,
            "lanes": lanes,
            "traffic": np.ceil(lanes * rng.lognormal(7.3, 1, bridges)),
            "region": _draw(tuple(_REGIONS), [0.25, 0.45, 0.3], bridges, rng),
            "material": _draw(tuple(_MATERIALS), [0.38, 0.27, 0.3, 0.05], bridges, rng),
            "design": _draw(_DESIGNS, [0.3, 0.45, 0.2, 0.05], bridges, rng),
        }
    )


def _draw(
    names: tuple[str, ...], shares: list[float], count: int, rng: Generator
) -> "pd.Categorical[str]":
    return pd.Categorical.from_codes(rng.choice(len(names), count, p=shares), pd.Index(names))
