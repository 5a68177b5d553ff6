"""The paper's model: a rating from a structure's age and description, by screening, encoding and a WOA-ELM."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from spanwatch_host.forecast.inventory.fields import CATEGORIES, MEASURES
from spanwatch_host.forecast.learning.elm import Elm, fit_woa_elm
from spanwatch_host.forecast.learning.encoding import Encoder
from spanwatch_host.forecast.learning.screening import screen
from spanwatch_shared.arrays import Floats

FACTORS = ("age", "maintained", *MEASURES, *CATEGORIES)
_MEMBERS = 5


@dataclass(frozen=True)
class AgeModel:
    """Where no structure has two inspections, older structures stand in for the future of younger ones."""

    encoder: Encoder
    """Age is its first column."""
    elm: Elm

    @classmethod
    def fit(cls, rows: pd.DataFrame, rng: Generator) -> "AgeModel":
        """An ensemble: side by side, the members' hidden layers are one wider machine."""
        encoder = screened_encoder(rows)
        inputs = encoder.encode(rows)
        condition = rows["condition"].to_numpy()
        members = [
            fit_woa_elm(inputs, condition, rng, owners=encoder.owners)[0] for _ in range(_MEMBERS)
        ]
        hidden = np.vstack([member.hidden for member in members]).astype(np.float32)
        output = np.concatenate([member.output for member in members]).astype(np.float32) / _MEMBERS
        return cls(encoder, Elm("sigmoid", hidden, output))

    def condition(self, rows: pd.DataFrame) -> Floats:
        return self.elm.predict(self.encoder.encode(rows))

    def predict(self, rows: pd.DataFrame, years: int) -> Floats:
        """(rows, years + 1): how the modelled condition changes as each structure ages 0, 1, … years, unmaintained."""
        age = self.encoder.measures[0]
        inputs = self.encoder.encode(rows.assign(maintained=0.0))
        start = rows["age"].fillna(age.mean)
        conditions = np.empty((len(rows), years + 1), np.float32)
        for year in range(years + 1):
            inputs[:, :1] = age.encode(start + year)
            conditions[:, year] = self.elm.predict(inputs)
        return conditions - conditions[:, :1]


def screened_encoder(rows: pd.DataFrame) -> Encoder:
    """Of the factors that pass screening. Age stays too, because without it nothing changes with time."""
    kept = {factor.factor for factor in screen(rows, "condition", FACTORS) if factor.kept} | {"age"}
    return Encoder.fit(rows, [name for name in FACTORS if name in kept])
