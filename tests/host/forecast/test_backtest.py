from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from spanwatch_host.forecast import Inspections, Scale, read_inspections, simulate_inspections
from spanwatch_host.forecast.validation.backtest import OURS, backtest
from spanwatch_shared.errors import InputError


@pytest.fixture(scope="module")
def decks():
    inventory = simulate_inspections(600, last_year=2024, scale=Scale(0, 100))
    return Inspections.from_table(
        inventory.table.drop(columns=["overall", "superstructure", "substructure"]), inventory.scale
    )


@pytest.fixture(scope="module")
def result(decks):
    return backtest(decks, origin=2016, horizons=[2, 8])


def test_forecasts_beat_the_last_rating_and_their_intervals_hold(result, decks):
    for score in result.scores:
        assert score.rmse[OURS] < 0.95 * score.rmse["same as last time"]
        # Far intervals allow for a drift in upkeep, which the simulator lacks.
        assert 0.73 < score.coverage < (0.87 if score.horizon == 2 else 0.95)
    before, after = (decks.until(year).newest["deck"] for year in (2016, 2024))
    assert result.scores[1].rmse["same as last time"] == pytest.approx(
        np.sqrt(((after - before) ** 2).mean())
    )


def test_the_verdict_names_a_baseline_that_wins(result):
    lost = replace(
        result, scores=[replace(result.scores[0], rmse={OURS: 2.0, "Markov chain": 1.0})]
    )
    assert lost.verdict() == [
        "Markov chain beats WOA-ELM for deck at +2 years: RMSE 1.000 against 2.000."
    ]


def test_changing_the_rows_after_the_origin_changes_no_forecast(result, decks):
    table = decks.table.astype({"material": str, "id": str})
    later = table["year"] > 2016
    table.loc[later, ["deck", "built", "length_m", "maintained"]] = [13.0, 2017, 5.0, 1]
    table.loc[later, "material"] = "adobe"
    newcomers = table[later].assign(id="A" + table["id"])
    changed = backtest(
        Inspections.from_table(pd.concat([table, newcomers]), decks.scale),
        origin=2016,
        horizons=[2, 8],
    )
    pd.testing.assert_frame_equal(
        changed.forecasts.astype({"id": str}),
        result.forecasts.astype({"id": str}),
        check_exact=True,
    )
    assert changed.scores != result.scores


def test_later_works_in_a_file_of_a_column_per_year_change_no_forecast(decks, tmp_path):
    wide = decks.table.pivot(index="id", columns="year", values="deck").join(
        decks.newest.set_index("id")[["built", "material"]]
    )
    wide = wide.assign(repaired=np.nan).astype({"material": str})
    wide.loc[wide.index[:100], "built"] = 2018

    def forecasts():
        wide.to_csv(tmp_path / "wide.csv")
        return backtest(
            read_inspections(tmp_path / "wide.csv"), origin=2016, horizons=[8]
        ).forecasts

    before = forecasts()
    wide.loc[wide.index[:100], ["built", "material"]] = [2021, "adobe"]
    wide.loc[wide.index[50:300], "repaired"] = 2017
    wide[list(range(2017, 2025))] *= 0.5
    pd.testing.assert_frame_equal(forecasts(), before, check_exact=True)


def test_an_origin_without_a_past_or_a_future_is_refused(decks):
    for origin in (1990, 2024):
        with pytest.raises(InputError, match="span 2005–2024"):
            backtest(decks, origin=origin)


def test_one_inspection_of_each_structure_is_refused_for_that_cause(decks):
    with pytest.raises(InputError, match="inspected twice"):
        backtest(Inspections.from_table(decks.newest, decks.scale))
