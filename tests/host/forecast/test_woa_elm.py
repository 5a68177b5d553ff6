import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics

from spanwatch_host.forecast.learning import woa
from spanwatch_host.forecast.learning.elm import fit_elm, fit_woa_elm
from spanwatch_host.forecast.learning.encoding import Encoder
from spanwatch_host.forecast.learning.screening import association, screen
from spanwatch_host.forecast.models.history import history_of, pairs_of
from spanwatch_host.forecast.models.transitions import yearly_transitions
from spanwatch_host.forecast.validation.compare import measure, split_by_structure


def sphere(x):
    return (x**2).sum(axis=1)


def rastrigin(x):
    return (x**2 - 10 * np.cos(2 * np.pi * x) + 10).sum(axis=1)


def ackley(x):
    return (
        20
        + np.e
        - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(axis=1)))
        - np.exp(np.cos(2 * np.pi * x).mean(axis=1))
    )


def camel(pod):
    x, y = pod.T
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2


@pytest.mark.parametrize(
    ("function", "size", "bound", "least"),
    [
        (sphere, 30, 100, 0),
        (rastrigin, 30, 5.12, 0),
        (ackley, 30, 32, 0),
        # WOA is drawn to the origin, so minima that lie elsewhere are the harder check.
        (camel, 2, 5, -1.0316285),
        (lambda x: sphere(x - [3, -2, 1]), 3, 10, 0),
    ],
)
def test_woa_finds_the_minima_of_standard_functions(function, size, bound, least):
    limits = np.full(size, float(bound))
    runs = [
        woa.minimise(function, -limits, limits, np.random.default_rng(seed), iterations=500)
        for seed in range(5)
    ]
    assert np.median([run.cost for run in runs]) == pytest.approx(least, abs=5e-3)
    assert all(
        (np.diff(run.progress) <= 0).all() and function(run.position[None]) == run.cost
        for run in runs
    )


@pytest.mark.parametrize(
    ("name", "function"), [("sigmoid", expit), ("sine", np.sin), ("hardlim", lambda x: x >= 0)]
)
def test_elm_is_the_least_squares_fit_of_its_hidden_layer(name, function):
    rng = np.random.default_rng(0)
    inputs, targets = rng.random((80, 4)), rng.random(80)
    elm = fit_elm(inputs, targets, rng, activation=name, neurons=8)
    hidden = function(inputs @ elm.hidden[:, :-1].T + elm.hidden[:, -1]).astype(float)
    np.testing.assert_allclose(
        elm.predict(inputs), hidden @ np.linalg.lstsq(hidden, targets, None)[0], atol=1e-6
    )


def test_woa_elm_finds_a_steep_factor_among_idle_ones():
    rng = np.random.default_rng(0)
    inputs = rng.random((800, 10))
    targets = np.exp(-12 * inputs[:, 0])
    tuned, progress = fit_woa_elm(inputs[:400], targets[:400], rng, owners=np.arange(10))
    plain = fit_elm(inputs[:400], targets[:400], rng)
    errors = [measure(targets[400:], elm.predict(inputs[400:]))["RMSE"] for elm in (tuned, plain)]
    assert errors[0] < 0.6 * errors[1]
    assert progress[-1] == pytest.approx(
        measure(targets[:400], tuned.predict(inputs[:400]))["RMSE"], rel=0.05
    )


def test_encoding_is_learnt_from_the_training_rows_alone():
    train = pd.DataFrame(
        {"age": [10, 20, 30, np.nan], "material": ["steel", "steel", "steel", "timber"]}
    )
    test = pd.DataFrame({"age": [15, 90, np.nan], "material": ["timber", "glass", None]})
    encoded = Encoder.fit(train, ["age", "material"]).encode(test)
    np.testing.assert_allclose(encoded, [[0.25, 0, 1], [1, 0.75, 0.25], [0.5, 0.75, 0.25]])


def test_associations_agree_with_scipy(inventory):
    rows = inventory.table
    assert association(rows["built"], rows["deck"]) == (
        "Pearson",
        pytest.approx(stats.pearsonr(rows["built"], rows["deck"])[0]),
    )
    cramer = stats.contingency.association(pd.crosstab(rows["region"], rows["material"]))
    assert association(rows["region"], rows["material"])[1] == pytest.approx(cramer)
    f = stats.f_oneway(
        *(group for _, group in rows.groupby("region", observed=True)["deck"])
    ).statistic
    assert association(rows["deck"], rows["region"]) == (
        "eta squared",
        pytest.approx(2 * f / (2 * f + len(rows) - 3)),
    )


def test_screening_keeps_a_curved_factor_and_maintenance_but_not_noise():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.uniform(-1, 1, (539, 2)), columns=["span_m", "width_m"])
    rows = rows.assign(
        maintained=rng.integers(2, size=539),
        condition=rows["span_m"] ** 2 + rng.normal(0, 0.1, 539),
    )
    found = {
        factor.factor: factor
        for factor in screen(rows, "condition", ["span_m", "width_m", "maintained"])
    }
    assert {name for name, factor in found.items() if factor.kept} == {"span_m", "maintained"}
    assert abs(found["span_m"].association) < 0.2


def test_metrics_agree_with_scikit_learn():
    observed, predicted = np.random.default_rng(0).uniform(50, 100, (2, 40))
    assert measure(observed, predicted) == pytest.approx(
        {
            "MAE": metrics.mean_absolute_error(observed, predicted),
            "MRE": 100 * metrics.mean_absolute_percentage_error(observed, predicted),
            "RMSE": metrics.root_mean_squared_error(observed, predicted),
            "R": stats.pearsonr(observed, predicted)[0],
        }
    )


def test_no_bridge_is_on_both_sides_of_a_split(inventory):
    train, test = split_by_structure(history_of(inventory, "deck"), np.random.default_rng(0))
    assert (train["structure"].nunique(), test["structure"].nunique()) == (240, 60)
    assert not set(train["structure"]) & set(test["structure"])


def test_pairs_are_every_two_inspections_of_one_structure(inventory):
    history = history_of(inventory, "deck")
    pairs = pairs_of(history, np.random.default_rng(0), 10**6)
    assert len(set(zip(pairs.start, pairs.end, strict=True))) == 300 * 45
    assert (pairs.start < pairs.end).all()
    assert (
        history["structure"].to_numpy()[pairs.start] == history["structure"].to_numpy()[pairs.end]
    ).all()


def test_the_markov_chain_is_recovered_from_inspections_years_apart():
    yearly = np.array([[0.8, 0.0, 0.2], [0.1, 0.9, 0.0], [0.0, 0.05, 0.95]])
    counts = np.zeros((6, 3, 3))
    counts[[2, 5]] = [1000 * np.linalg.matrix_power(yearly, gap) for gap in (2, 5)]
    np.testing.assert_allclose(yearly_transitions(counts), yearly, atol=0.01)
