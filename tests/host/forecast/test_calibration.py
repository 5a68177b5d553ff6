"""The chance of poor and the interval come from one distribution, which held-out years correct."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from spanwatch_host.forecast import Inspections, Question, Scale, fit, predict, simulate_inspections
from spanwatch_host.forecast.models.calibration import Calibration, Drift
from spanwatch_host.forecast.models.spread import Spread

INDEX = Scale(0, 100)


@pytest.fixture(scope="module", params=[(Scale(0, 9), 12), (INDEX, 12), (Scale(0, 9), 1)], ids=str)
def fitted(request):
    scale, years = request.param
    inspections = simulate_inspections(120, years=years, last_year=2024, scale=scale)
    return fit(inspections), inspections


@settings(max_examples=8, deadline=None, derandomize=True)
@given(share=st.floats(0.2, 0.85), repair_year=st.integers(2026, 2040), foreign=st.booleans())
def test_an_interval_agrees_with_its_chance_of_poor(fitted, share, repair_year, foreign):
    model, inspections = fitted
    if foreign:
        parts = {
            name: replace(part, jurisdictions=["MD"]) for name, part in model.components.items()
        }
        model = replace(model, components=parts)
        inspections = Inspections.from_table(
            inspections.table.assign(jurisdiction="DE"), model.scale
        )
    threshold = round(share * model.scale.best)
    question = Question(2040, threshold=threshold, repair_year=repair_year)
    forecast = predict(model, inspections, question)
    for end, level in (("low", 0.1), ("high", 0.9)):
        rows = forecast[forecast[end] != forecast["mean"]]
        assert (rows.loc[rows["chance_poor"] > level, end] <= threshold).all()
        assert (rows.loc[rows["chance_poor"] < level, end] > threshold).all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(level=st.floats(-2, 2), slope=st.floats(0.3, 2), mean=st.floats(0.45, 0.8))
def test_a_calibrated_interval_leaves_a_tenth_of_the_chance_beyond_each_end(level, slope, mean):
    errors = np.random.default_rng(0).normal(0, 0.05, 500)
    ones = np.ones(len(errors))
    spread = Spread.fit(ones, ones.astype(int), errors, ones, 1)
    calibration = Calibration(0.6, level, slope)

    def scatter(poor):
        forecast = np.array([[mean]])
        return spread.about(forecast, ones[:1], np.array([[1]]), np.array([0.1]), poor, calibration)

    ends = scatter(0.6)
    assert scatter(ends.low.item()).chance.item() == pytest.approx(0.1, abs=1e-3)
    assert scatter(ends.high.item()).chance.item() == pytest.approx(0.9, abs=1e-3)


def test_calibration_agrees_with_a_logistic_regression():
    rng = np.random.default_rng(0)
    said = rng.uniform(0.01, 0.9, 20_000)
    found = rng.random(len(said)) < said / 2
    log_odds = np.log(said / (1 - said))[:, None]
    expected = LogisticRegression().fit(log_odds, found).predict_proba(log_odds)[:, 1]
    calibration = Calibration.fit(0.5, said, found, np.ones(len(said)))
    np.testing.assert_allclose(calibration.chance(said), expected, atol=0.005)


def test_one_odd_year_is_no_drift():
    year = np.repeat(np.arange(2020, 2025), 100)
    ahead = np.full(len(year), 2)
    assert Drift.fit(np.where(year == 2022, 0.05, 0), ahead, year).rate == pytest.approx(
        0, abs=1e-9
    )
    assert Drift.fit(np.full(len(year), 0.01), ahead, year).rate == pytest.approx(0.005)


def test_held_out_years_improve_the_forecast_where_wear_keeps_slowing():
    rng = np.random.default_rng(0)
    years = np.arange(2000, 2021)
    falls = np.linspace(2, 0, len(years)) * rng.exponential(size=(400, len(years)))
    ratings = rng.uniform(65, 100, (400, 1)) - falls.cumsum(axis=1)
    wide = pd.DataFrame(ratings, [f"B{number}" for number in range(400)], years)
    table = wide.rename_axis(index="id", columns="year").stack().rename("overall").reset_index()
    # Work on record keeps the later years out of the wear, which is the least that is forecast.
    table["maintained"] = (table["year"] > 2006).astype(float)
    past = Inspections.from_table(table[table["year"] <= 2015], INDEX)
    model = fit(past)
    part = model.of("overall")
    plain = replace(part, as_before=replace(part.as_before, drift=Drift(), calibration=None))

    def errors(component):
        chosen = replace(model, components={"overall": component})
        end = predict(chosen, past, Question(2020, ["as_before"])).query("year == 2020")
        found = wide.loc[end["id"], 2020].to_numpy()
        return np.mean((end["mean"] - found) ** 2), np.mean(
            (end["chance_poor"] - (found <= 60)) ** 2
        )

    assert (np.array(errors(part)) < 0.8 * np.array(errors(plain))).all()


def test_two_far_editions_have_no_years_to_hold_out():
    inspections = simulate_inspections(1000, last_year=2024)
    editions = inspections.where(inspections.table["year"].isin([2013, 2014, 2023, 2024]))
    for part in fit(editions).components.values():
        assert part.as_before.far_apart
        assert part.as_before.drift == Drift()
