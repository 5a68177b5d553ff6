"""The paper's experiment: WOA-ELM beside four other learners, on ten splits that keep each bridge on one side."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from spanwatch_host.forecast.answers.tables import records
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.learning.elm import ACTIVATIONS, NEURONS, fit_elm, fit_woa_elm
from spanwatch_host.forecast.learning.encoding import Encoder
from spanwatch_host.forecast.learning.screening import Screened, association, screen
from spanwatch_host.forecast.models.history import history_of
from spanwatch_host.forecast.models.paper import FACTORS, screened_encoder
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

PAPER_ROWS = 539
MAX_ROWS = 20_000
LEAST_STRUCTURES = 25
SPLITS = 10
SWEPT_NEURONS = (5, 10, 15, 20, 25, 30)
METRICS = ("MAE", "MRE", "RMSE", "R")
OURS = "WOA-ELM"
LITERAL = "WOA-ELM, no gains"
UNSCREENED = "WOA-ELM, all factors"
METHODS = (OURS, "ELM", "BPNN", "DT", "SVM", LITERAL, UNSCREENED)


@dataclass(frozen=True)
class PaperExperiment:
    component: str
    rows: int
    predictions: pd.DataFrame
    """`split`, `observed` and a column for each of `METHODS`: every test row, in ratings."""
    sweep: pd.DataFrame
    """`activation`, `neurons`, `rmse`: plain ELMs, validated inside the training rows."""
    progress: Floats
    """(splits, iterations + 1): WOA's best training RMSE."""
    screening: list[Screened]
    """Of all the rows, for the reader. Each split screens its own training rows."""
    associations: pd.DataFrame
    sample: pd.DataFrame

    def metrics(self) -> pd.DataFrame:
        """`method`, `split` and `METRICS`."""
        return pd.DataFrame(
            {
                "method": method,
                "split": split,
                **measure(rows["observed"].to_numpy(), rows[method].to_numpy()),
            }
            for method in METHODS
            for split, rows in self.predictions.groupby("split")
        )

    def summary(self) -> dict[str, dict[str, float]]:
        """For each method, each metric's mean and standard deviation over the splits, and the best split's RMSE."""
        return {
            str(method): {
                **{name: float(splits[name].mean()) for name in METRICS},
                **{f"{name}_sd": float(splits[name].std()) for name in METRICS},
                "RMSE_best": float(splits["RMSE"].min()),
            }
            for method, splits in self.metrics().groupby("method", sort=False)
        }

    def figures(self) -> dict[str, object]:
        screening = [vars(factor) for factor in self.screening]
        return {
            "rows": self.rows,
            "methods": self.summary(),
            "screening": screening,
            "sweep": records(self.sweep),
        }


def comparable(inspections: Inspections) -> list[str]:
    """The components that enough structures have; or else the first, so that `compare` can say what it lacks."""
    counts = inspections.newest.dropna(subset="built").count()
    return [name for name in inspections.components if counts[name] >= LEAST_STRUCTURES] or [
        inspections.components[0]
    ]


@one_thread()
def compare(
    inspections: Inspections,
    component: str,
    *,
    rows: int = PAPER_ROWS,
    activation: str = "sigmoid",
    neurons: int = NEURONS,
    seed: int = 0,
) -> PaperExperiment:
    """On a random sample of `rows` ratings of known age, or on all if there are fewer."""
    if component not in inspections.components:
        raise InputError(
            f"these inspections rate {', '.join(inspections.components)}, but not {component}."
        )
    rng = np.random.default_rng(seed)
    scale = inspections.scale
    sample = history_of(inspections, component).dropna(subset="age")
    sample = sample.sample(min(len(sample), rows, MAX_ROWS), random_state=rng)
    if sample["structure"].nunique() < LEAST_STRUCTURES or sample["age"].nunique() < 3:
        raise InputError(
            f"a comparison needs {component} ratings of {LEAST_STRUCTURES} or more structures of different ages, with "
            f"the year built; the sample has {sample['structure'].nunique()} structures."
        )
    predictions = []
    sweeps = []
    progress = []
    for split in range(SPLITS):
        train, test = split_by_structure(sample, rng)
        conditions, errors = _predict_by_all(train, test, activation, neurons, rng)
        ratings = {
            name: scale.rating(np.clip(condition, 0, 1)) for name, condition in conditions.items()
        }
        predictions.append(
            pd.DataFrame(
                {"split": split, "observed": scale.rating(test["condition"].to_numpy()), **ratings}
            )
        )
        progress.append(errors * scale.span)
        sweeps += [(kind, count, rmse * scale.span) for kind, count, rmse in _sweep(train, rng)]
    sweep = pd.DataFrame(sweeps, columns=["activation", "neurons", "rmse"])
    screening = screen(sample, "condition", FACTORS)
    sample = sample.assign(rating=scale.rating(sample["condition"].to_numpy()))
    names = ["rating", *(factor.factor for factor in screening)]
    associations = [
        [association(sample[first], sample[second])[1] for second in names] for first in names
    ]
    return PaperExperiment(
        component,
        len(sample),
        pd.concat(predictions, ignore_index=True),
        sweep.groupby(["activation", "neurons"], sort=False).mean().reset_index(),
        np.array(progress),
        screening,
        pd.DataFrame(associations, names, names),
        sample[names],
    )


def measure(observed: Floats, predicted: Floats) -> dict[str, float]:
    """MRE is in percent, over the ratings that are not 0. R is 0 where either side does not vary."""
    errors = predicted - observed
    rated = observed != 0
    varies = np.ptp(observed) > 0 and np.ptp(predicted) > 0
    return {
        "MAE": float(np.abs(errors).mean()),
        "MRE": float(100 * np.abs(errors[rated] / observed[rated]).sum() / max(rated.sum(), 1)),
        "RMSE": float(np.sqrt((errors**2).mean())),
        "R": float(np.corrcoef(observed, predicted)[0, 1]) if varies else 0.0,
    }


def split_by_structure(rows: pd.DataFrame, rng: Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Four fifths of the structures, and the rest."""
    structures = rows["structure"].unique()
    held = rows["structure"].isin(rng.choice(structures, round(len(structures) / 5), replace=False))
    return rows[~held], rows[held]


def _predict_by_all(
    train: pd.DataFrame, test: pd.DataFrame, activation: str, neurons: int, rng: Generator
) -> tuple[dict[str, Floats], Floats]:
    encoder = screened_encoder(train)
    everything = Encoder.fit(train, FACTORS)
    inputs = encoder.encode(train)
    unseen = encoder.encode(test)
    condition = train["condition"].to_numpy()
    tuned, progress = fit_woa_elm(
        inputs, condition, rng, owners=encoder.owners, activation=activation, neurons=neurons
    )
    literal, _ = fit_woa_elm(inputs, condition, rng, activation=activation, neurons=neurons)
    unscreened, _ = fit_woa_elm(
        everything.encode(train),
        condition,
        rng,
        owners=everything.owners,
        activation=activation,
        neurons=neurons,
    )
    conditions = {
        OURS: tuned.predict(unseen),
        "ELM": fit_elm(inputs, condition, rng, activation=activation, neurons=neurons).predict(
            unseen
        ),
        LITERAL: literal.predict(unseen),
        UNSCREENED: unscreened.predict(everything.encode(test)),
    }
    seed = int(rng.integers(2**31))
    mean = condition.mean()
    deviation = condition.std() + 1e-9
    rivals = {
        "BPNN": MLPRegressor(
            hidden_layer_sizes=[neurons], solver="lbfgs", alpha=1, max_iter=200, random_state=seed
        ),
        "DT": DecisionTreeRegressor(
            min_samples_leaf=max(2, min(10, len(condition) // 20)), random_state=seed
        ),
        "SVM": SVR(),
    }
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", ConvergenceWarning
        )  # The limit on iterations is the net's early stopping.
        for name, rival in rivals.items():
            conditions[name] = mean + deviation * rival.fit(
                inputs, (condition - mean) / deviation
            ).predict(unseen)
    return conditions, progress


def _sweep(rows: pd.DataFrame, rng: Generator) -> Iterator[tuple[str, int, float]]:
    train, held = split_by_structure(rows, rng)
    encoder = screened_encoder(train)
    inputs = encoder.encode(train)
    unseen = encoder.encode(held)
    for activation in ACTIVATIONS:
        for neurons in SWEPT_NEURONS:
            elm = fit_elm(
                inputs, train["condition"].to_numpy(), rng, activation=activation, neurons=neurons
            )
            yield (
                activation,
                neurons,
                measure(held["condition"].to_numpy(), np.clip(elm.predict(unseen), 0, 1))["RMSE"],
            )
